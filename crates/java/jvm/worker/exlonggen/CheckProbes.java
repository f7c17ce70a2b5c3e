package exlonggen;

import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.Paths;
import java.util.ArrayList;
import java.util.Comparator;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.function.Predicate;
import java.util.stream.Collectors;
import java.util.stream.Stream;
import org.objectweb.asm.ClassReader;
import org.objectweb.asm.Opcodes;
import org.objectweb.asm.Type;
import org.objectweb.asm.commons.AnalyzerAdapter;
import org.objectweb.asm.tree.AbstractInsnNode;
import org.objectweb.asm.tree.ClassNode;
import org.objectweb.asm.tree.FrameNode;
import org.objectweb.asm.tree.InsnList;
import org.objectweb.asm.tree.InsnNode;
import org.objectweb.asm.tree.LabelNode;
import org.objectweb.asm.tree.LdcInsnNode;
import org.objectweb.asm.tree.LineNumberNode;
import org.objectweb.asm.tree.MethodInsnNode;
import org.objectweb.asm.tree.MethodNode;
import org.objectweb.asm.tree.TryCatchBlockNode;

/**
 * Makes the targets that have no {@code throw} in the sources report to {@link Probe}. A call gets a handler around
 * its one instruction, so what its arguments throw is not taken for its own. The parent has marked each target by
 * setting it on lines of its own, and those lines are taken out again here.
 */
public final class CheckProbes implements Bytecode.Editor {
    /** How many instructions of a call's handler come before that of {@code Probe.failure}, and of {@code thrown}. */
    public static final int FAILURE = 3;

    public static final int THROWN = 6;

    private static final String PROBE = "exlonggen/Probe";
    private static final String THROWABLE = "java/lang/Throwable";

    /** By the path of the source from its root. */
    private final Map<String, Json> files = new HashMap<>();

    private final Path folder;

    /** An instruction as it was before any edit. */
    private static final class Step {
        AbstractInsnNode node;
        int line;
        /** The slots of the stack before it. */
        int depth;
        /** Null in a class file that is too old to have frames. */
        Object[] locals;
        /** The method's own blocks that cover it. */
        List<TryCatchBlockNode> blocks;
    }

    private CheckProbes(Path folder) {
        this.folder = folder;
    }

    static void probeFolder(String folder, List<Json> files) throws IOException {
        CheckProbes probes = new CheckProbes(Paths.get(folder));
        files.forEach(file -> probes.files.put(file.text("file"), file));
        try (Stream<Path> paths = files.isEmpty() ? Stream.empty() : Files.walk(probes.folder)) {
            for (Path path : paths.filter(own -> own.toString().endsWith(".class")).collect(Collectors.toList())) {
                Files.write(path, Bytecode.rewrite(Files.readAllBytes(path), ClassReader.EXPAND_FRAMES, probes));
            }
        }
    }

    @Override
    public boolean edit(ClassNode owner, MethodNode method, boolean wasTooLarge) {
        Json file = files.get(owner.name.substring(0, owner.name.lastIndexOf('/') + 1) + owner.sourceFile);
        if (file == null) {
            return false;
        }
        List<Step> steps = wasTooLarge ? new ArrayList<>() : steps(owner, method);
        for (int index = 0; index < steps.size(); index++) {
            if (steps.get(index).node instanceof MethodInsnNode) {
                probe(owner, method, steps, index, file.list("marks"));
            }
        }
        List<Long> added = file.list("added_lines");
        for (AbstractInsnNode node : method.instructions) {
            if (node instanceof LineNumberNode) {
                LineNumberNode number = (LineNumberNode) node;
                number.line -= (int) added.stream().filter(line -> line <= number.line).count();
            }
        }
        method.maxStack += 4;
        return true;
    }

    private static List<Step> steps(ClassNode owner, MethodNode method) {
        AnalyzerAdapter types = new AnalyzerAdapter(owner.name, method.access, method.name, method.desc, null);
        boolean hasFrames = (owner.version & 0xffff) >= Opcodes.V1_6;
        InsnList code = method.instructions;
        List<Step> steps = new ArrayList<>();
        int line = 0;
        for (AbstractInsnNode node : code) {
            if (node instanceof LineNumberNode) {
                line = ((LineNumberNode) node).line;
            } else if (node.getOpcode() >= 0) {
                Step step = new Step();
                step.node = node;
                step.line = line;
                step.depth = types.stack == null ? -1 : types.stack.size();
                if (node instanceof MethodInsnNode) {
                    int at = code.indexOf(node);
                    step.locals = hasFrames && types.locals != null ? frameTypes(types.locals) : null;
                    step.blocks = method.tryCatchBlocks.stream()
                            .filter(block -> code.indexOf(block.start) < at && at < code.indexOf(block.end))
                            .collect(Collectors.toList());
                }
                steps.add(step);
            }
            node.accept(types);
        }
        return steps;
    }

    /** A frame gives a long or a double one entry, and needs no object that is yet to be constructed. */
    private static Object[] frameTypes(List<Object> slots) {
        List<Object> types = new ArrayList<>();
        for (int slot = 0; slot < slots.size(); slot++) {
            Object type = slots.get(slot);
            types.add(type instanceof String || type instanceof Integer ? type : Opcodes.TOP);
            slot += Opcodes.LONG.equals(type) || Opcodes.DOUBLE.equals(type) ? 1 : 0;
        }
        return types.toArray();
    }

    private void probe(ClassNode owner, MethodNode method, List<Step> steps, int index, List<Json> marks) {
        Step step = steps.get(index);
        MethodInsnNode call = (MethodInsnNode) step.node;
        // Before Java 11, a private method of a neighbouring class is called through an accessor.
        Json mark = innermost(marks, step, own -> own.has("call")
                && (own.text("call").equals(call.name) || call.name.matches("access\\$\\d*00")));
        if (mark != null) {
            addHandler(owner, method, step, mark.number("throw"), mark.text("types"));
            AbstractInsnNode push = mark.has("argument") ? failingPush(steps, index, mark) : null;
            if (push != null) {
                method.instructions.insertBefore(push, new LdcInsnNode(Probe.MARK + mark.number("throw")));
                method.instructions.insertBefore(push, new InsnNode(Opcodes.POP));
            }
            return;
        }
        AbstractInsnNode before = index > 0 ? steps.get(index - 1).node : null;
        if (!(before instanceof LdcInsnNode) || !(((LdcInsnNode) before).cst instanceof String)) {
            return;
        }
        // Lombok's message starts with the variable's name, and once was nothing else.
        String[] words = ((String) ((LdcInsnNode) before).cst).split(" is marked ");
        mark = words.length == 0 ? null : innermost(marks, step, own -> own.list("variables").contains(words[0]));
        AbstractInsnNode next = steps.get(Math.min(index + 1, steps.size() - 1)).node;
        if (mark != null && call.name.equals("<init>") && next.getOpcode() == Opcodes.ATHROW) {
            method.instructions.insertBefore(next, report(mark.number("throw")));
        } else if (mark != null && words.length > 1 && call.name.matches("requireNonNull|checkNotNull")) {
            addHandler(owner, method, step, mark.number("throw"), "NullPointerException");
        }
    }

    private static Json innermost(List<Json> marks, Step step, Predicate<Json> fits) {
        return marks.stream()
                .filter(mark -> mark.number("first") <= step.line && step.line <= mark.number("last"))
                .filter(fits)
                .max(Comparator.comparingInt(mark -> mark.number("first")))
                .orElse(null);
    }

    /** Takes an exception from the stack, and leaves it there. */
    private static InsnList report(int target) {
        InsnList code = new InsnList();
        code.add(new LdcInsnNode(Probe.MARK + target));
        code.add(new InsnNode(Opcodes.SWAP));
        String descriptor = "(IL" + THROWABLE + ";)L" + THROWABLE + ";";
        code.add(new MethodInsnNode(Opcodes.INVOKESTATIC, PROBE, "thrown", descriptor));
        return code;
    }

    /** The handler comes after the method's own code, and throws again within the blocks that cover the call. */
    private void addHandler(ClassNode owner, MethodNode method, Step step, int target, String types) {
        LabelNode start = new LabelNode();
        LabelNode end = new LabelNode();
        LabelNode handler = new LabelNode();
        LabelNode handlerEnd = new LabelNode();
        InsnList code = method.instructions;
        code.insertBefore(step.node, start);
        code.insert(step.node, end);
        method.tryCatchBlocks.add(0, new TryCatchBlockNode(start, end, handler, THROWABLE));
        for (TryCatchBlockNode block : step.blocks) {
            method.tryCatchBlocks.add(new TryCatchBlockNode(handler, handlerEnd, block.handler, block.type));
        }

        String callee = ((MethodInsnNode) step.node).owner;
        String probed = owner.name + (Files.exists(folder.resolve(callee + ".class")) ? " " + callee : "");
        code.add(handler);
        code.add(new LineNumberNode(step.line, handler));
        if (step.locals != null) {
            code.add(new FrameNode(Opcodes.F_NEW, step.locals.length, step.locals, 1, new Object[] {THROWABLE}));
        }
        code.add(new InsnNode(Opcodes.DUP));
        code.add(new LdcInsnNode(types));
        code.add(new LdcInsnNode(probed.replace('/', '.')));
        String descriptor = "(L" + THROWABLE + ";Ljava/lang/String;Ljava/lang/String;)L" + THROWABLE + ";";
        code.add(new MethodInsnNode(Opcodes.INVOKESTATIC, PROBE, "failure", descriptor));
        code.add(report(target));
        code.add(new InsnNode(Opcodes.POP));
        code.add(new InsnNode(Opcodes.ATHROW));
        code.add(handlerEnd);
    }

    /** Where a call's boolean argument is a condition: the instruction that pushes the value at which it fails. */
    private static AbstractInsnNode failingPush(List<Step> steps, int call, Json mark) {
        Type[] parameters = Type.getArgumentTypes(((MethodInsnNode) steps.get(call).node).desc);
        int depth = steps.get(call).depth;
        for (int index = mark.number("argument"); index < parameters.length; index++) {
            depth -= parameters[index].getSize();
        }
        int last = call - 1;
        while (last >= 2 && steps.get(last).depth > depth) {
            last--;
        }
        // javac ends every condition with these three.
        boolean isCondition = last >= 2
                && steps.get(last).depth == depth
                && steps.get(last - 2).node.getOpcode() == Opcodes.ICONST_1
                && steps.get(last - 1).node.getOpcode() == Opcodes.GOTO
                && steps.get(last).node.getOpcode() == Opcodes.ICONST_0;
        return isCondition ? steps.get(last - 2 * mark.number("fails_at")).node : null;
    }
}
