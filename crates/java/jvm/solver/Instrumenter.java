package exlonggen.solver;

import static org.objectweb.asm.Opcodes.*;

import exlonggen.Bytecode;
import java.util.Set;
import java.util.regex.Pattern;
import org.objectweb.asm.Type;
import org.objectweb.asm.tree.AbstractInsnNode;
import org.objectweb.asm.tree.InsnList;
import org.objectweb.asm.tree.InsnNode;
import org.objectweb.asm.tree.IntInsnNode;
import org.objectweb.asm.tree.LdcInsnNode;
import org.objectweb.asm.tree.MethodInsnNode;
import org.objectweb.asm.tree.MethodNode;

/** Puts calls of `Trace` into a method. They leave the stack as it was and add no jumps, so its frames stay true. */
final class Instrumenter {
    private static final String TRACE = Type.getInternalName(Trace.class);
    private static final String OBJECT = "Ljava/lang/Object;";
    /** The most that a probe pushes. */
    private static final int EXTRA_STACK = 4;

    private static final Pattern COMPARES = Pattern.compile("(equals|equalsIgnoreCase|contentEquals|startsWith|endsWith"
            + "|contains|containsKey|indexOf|lastIndexOf|compareTo|get|split)\\(L[^;]*;\\).*");
    private static final Pattern ITERATES = Pattern.compile("(iterator|stream)\\(\\).*");
    /** The JDK's calls that allocate as much as their last argument says. */
    private static final Pattern ALLOCATES = Pattern.compile("java\\.(util\\.Arrays\\.copyOf\\(\\[[^I]*I?I\\)"
            + "|\\w+\\.(String(Builder|Buffer|Writer)?|ArrayList|ByteArrayOutputStream|\\w+Buffer)"
            + "\\.(<init>|repeat|allocate|ensureCapacity|setLength)\\(I\\)).*");

    private static final String COMPILES = "java.util.regex.Pattern.compile(Ljava/lang/String;)";

    private final CompiledMethod method;
    private final Set<String> underTest;
    /** What is to come before the instruction at hand. Inserting it empties it. */
    private final InsnList probes = new InsnList();

    private Instrumenter(CompiledMethod method, Set<String> underTest) {
        this.method = method;
        this.underTest = underTest;
    }

    /** A method that is too large for all its probes does without those of its branches. */
    static byte[] instrument(ClassFile file, Set<String> underTest) {
        return file.methods().isEmpty()
                ? file.bytes
                : Bytecode.rewrite(file.bytes, (owner, node, wasTooLarge) -> {
                    CompiledMethod method = file.method(node.name + node.desc);
                    new Instrumenter(method, underTest).edit(node, !wasTooLarge && !method.isInitializer());
                    return true;
                });
    }

    private void edit(MethodNode node, boolean withBranches) {
        int index = 0;
        for (AbstractInsnNode own : node.instructions.toArray()) {
            if (own.getOpcode() < 0) {
                continue;
            }
            Instruction instruction = method.code[index];
            if (withBranches) {
                observeHandler(index);
            }
            guard(index);
            if (withBranches) {
                observe(index);
            }
            Bytecode.insertProbe(node, own, probes);
            if (instruction.statement >= 0 || withBranches && instruction.isComparison()) {
                node.instructions.remove(own);
            } else if (instruction.callsProbe("failure")) {
                ((MethodInsnNode) own).owner = TRACE;
            }
            index++;
        }
        if (method.isInitializer()) {
            call("startInitializer", "");
        } else {
            call("enter", "I", method.edge);
        }
        node.instructions.insert(probes);
        node.maxStack += EXTRA_STACK;
    }

    private Instrumenter add(int opcode) {
        probes.add(new InsnNode(opcode));
        return this;
    }

    /** The numbers are its last arguments. The others are on the stack. */
    private Instrumenter call(String name, String parameters, int... numbers) {
        for (int number : numbers) {
            probes.add(number <= Short.MAX_VALUE ? new IntInsnNode(SIPUSH, number) : new LdcInsnNode(number));
        }
        probes.add(new MethodInsnNode(INVOKESTATIC, TRACE, name, "(" + parameters + ")V"));
        return this;
    }

    /** The probes that every method needs. */
    private void guard(int index) {
        Instruction instruction = method.code[index];
        int opcode = instruction.opcode;
        UnsafeCall unsafeCall = instruction.reference == null
                ? null
                : UnsafeCall.of(instruction.reference, underTest.contains(instruction.reference.owner));
        String called =
                instruction.isCall() ? instruction.reference.owner + "." + instruction.reference.signature() : "";
        if (instruction.statement >= 0) {
            // This takes the place of `Probe.thrown`, whose first argument is dropped.
            add(DUP).call("thrown", OBJECT + "I", instruction.statement)
                    .add(SWAP)
                    .add(POP);
        } else if (instruction.isCall() && Initializers.readsVariable(instruction.reference)) {
            add(DUP).call("variable", OBJECT);
        } else if (unsafeCall != null) {
            call("unsafeCall", "II", unsafeCall.ordinal(), Trace.numberOf(instruction.reference));
        } else if (method.isInitializer()) {
            if (opcode == RETURN) {
                call("endInitializer", "");
            }
        } else if (opcode == NEWARRAY
                || opcode == ANEWARRAY
                || ALLOCATES.matcher(called).matches()) {
            add(DUP).call("allocate", "I");
        } else if (called.startsWith(COMPILES)) {
            add(DUP).call("compile", OBJECT);
        } else if (opcode == GOTO && instruction.targets[0] <= index) {
            call("step", "");
        }
    }

    private void observeHandler(int index) {
        for (CompiledMethod.Handler handler : method.handlers) {
            // A `finally` guards itself, and would catch its own probe's `Abort` for ever.
            if (handler.target == index && !handler.isFinally) {
                call("caught", "I", handler.edge);
                return;
            }
        }
    }

    private void observe(int index) {
        Instruction instruction = method.code[index];
        int opcode = instruction.opcode;
        int edge = instruction.edge;
        if (instruction.isSwitch()) {
            add(DUP).call("select", "II", edge);
        } else if (opcode == IFNULL || opcode == IFNONNULL) {
            add(DUP).add(ACONST_NULL).call("same", OBJECT + OBJECT + "II", opcode - IFNULL, edge);
        } else if (opcode == IF_ACMPEQ || opcode == IF_ACMPNE) {
            add(DUP2).call("same", OBJECT + OBJECT + "II", opcode - IF_ACMPEQ, edge);
        } else if (instruction.isConditional() && opcode >= IF_ICMPEQ) {
            add(DUP2).call("branch", "IIII", opcode - IF_ICMPEQ, edge);
        } else if (instruction.isConditional()) {
            boolean isWide = index > 0 && method.code[index - 1].isComparison();
            add(DUP).call(isWide ? "branchOnWide" : "branch", "III", opcode - IFEQ, edge);
        } else if (instruction.isComparison()) {
            // This takes the place of the comparison.
            String name = opcode == LCMP ? "compare" : opcode % 2 == 1 ? "compareOrLess" : "compareOrGreater";
            String descriptor = opcode == LCMP ? "(JJ)I" : opcode <= FCMPG ? "(FF)I" : "(DD)I";
            probes.add(new MethodInsnNode(INVOKESTATIC, TRACE, name, descriptor));
        } else if (instruction.isCall() && instruction.reference.owner.startsWith("java.")) {
            observeJdkCall(opcode, instruction.reference.signature());
        }
    }

    private void observeJdkCall(int opcode, String signature) {
        if (opcode != INVOKESTATIC && COMPARES.matcher(signature).matches()) {
            add(DUP2).call("match", OBJECT + OBJECT);
        } else if (opcode == INVOKEINTERFACE && ITERATES.matcher(signature).matches()) {
            // The verifier takes any object for an interface.
            probes.add(new MethodInsnNode(INVOKESTATIC, TRACE, "inOrder", "(" + OBJECT + ")" + OBJECT));
        } else if (signature.equals("indexOf(I)I") || signature.equals("lastIndexOf(I)I")) {
            add(DUP2).call("search", OBJECT + "I");
        } else if (signature.startsWith("matcher(Ljava/lang/CharSequence;)")
                || signature.equals("matches(Ljava/lang/String;)Z")) {
            add(DUP2).call("matchPattern", OBJECT + OBJECT);
        }
    }
}
