package exlonggen.solver;

import static exlonggen.solver.Instruction.*;

import java.util.Set;
import java.util.regex.Pattern;

/** Puts calls of `Trace` into a class. They leave the stack as it was and add no jumps, so its frames only move. */
final class Instrumenter {
    private static final String OBJECT = "Ljava/lang/Object;";
    private static final Pattern COMPARES = Pattern.compile("(equals|equalsIgnoreCase|contentEquals|startsWith|endsWith"
            + "|contains|containsKey|indexOf|lastIndexOf|compareTo|get|split)\\(L[^;]*;\\).*");
    private static final Pattern ITERATES = Pattern.compile("(iterator|stream)\\(\\).*");

    private final ClassFile file;
    private final Set<String> underTest;
    private final Bytes.Pool pool;
    /** For each instruction of the method at hand, where its probes now start, and where it does itself. */
    private int[] starts;

    private int[] own;

    private Instrumenter(ClassFile file, Set<String> underTest) {
        this.file = file;
        this.underTest = underTest;
        pool = new Bytes.Pool(file.poolCount);
    }

    static byte[] instrument(ClassFile file, Set<String> underTest) {
        Instrumenter instrumenter = new Instrumenter(file, underTest);
        Bytes rest = new Bytes();
        int copied = file.poolEnd;
        for (Routine method : file.methods) {
            Bytes code = method.start == 0 ? null : instrumenter.rewrite(method, !method.isInitializer());
            if (code == null && method.start != 0) {
                code = instrumenter.rewrite(method, false);
            }
            if (code != null) {
                rest.copy(file, copied, method.start - 4).u4(code.size()).add(code);
                copied = method.start + file.bytes.getInt(method.start - 4);
            }
        }
        rest.copy(file, copied, file.bytes.limit());
        if (instrumenter.pool.next > 0xffff) {
            return file.bytes.array();
        }
        Bytes all = new Bytes().copy(file, 0, 8).u2(instrumenter.pool.next).copy(file, 10, file.poolEnd);
        return all.add(instrumenter.pool).add(rest).toByteArray();
    }

    /** The content of the new Code attribute, or null if it would be too long. */
    private Bytes rewrite(Routine method, boolean withBranches) {
        Instruction[] code = method.code();
        Bytes[] probes = new Bytes[code.length];
        for (int i = 0; i < code.length; i++) {
            probes[i] = new Bytes();
        }
        for (Routine.Handler handler : method.handlers) {
            // A handler that guards itself would catch its own probe's `Abort` for ever.
            if (withBranches && handler.type != 0 && probes[handler.target].size() == 0) {
                call(push(probes[handler.target], handler.edge), "caught", "I");
            }
        }
        Bytes out = new Bytes();
        if (method.isInitializer()) {
            call(out, "startInitializer", "");
        } else {
            call(push(out, method.edge), "enter", "I");
        }
        starts = new int[code.length + 1];
        own = new int[code.length];
        int at = out.size();
        for (int i = 0; i < code.length; i++) {
            guard(method, code[i], probes[i]);
            if (withBranches) {
                observe(code, i, probes[i]);
            }
            starts[i] = at;
            own[i] = at + probes[i].size();
            at = own[i] + (withBranches && isComparison(code[i]) ? 3 : code[i].length);
            at += code[i].isSwitch() ? padding(own[i]) - padding(code[i].offset) : 0;
        }
        starts[code.length] = at;
        for (int i = 0; i < code.length; i++) {
            out.add(probes[i]);
            if (withBranches && isComparison(code[i])) {
                replaceComparison(code[i].opcode, out);
            } else if (code[i].statement >= 0) {
                out.u1(SWAP).u1(POP).u1(NOP);
            } else if (!move(method, i, out)) {
                return null;
            }
        }
        return at > 0xffff ? null : withTables(method, out);
    }

    private static int padding(int offset) {
        return 3 - offset % 4;
    }

    private static boolean isComparison(Instruction instruction) {
        return instruction.opcode >= LCMP && instruction.opcode <= DCMPG;
    }

    private Bytes push(Bytes out, int value) {
        return value <= Short.MAX_VALUE
                ? out.u1(SIPUSH).u2(value)
                : out.u1(LDC_W).u2(pool.integer(value));
    }

    private void call(Bytes out, String name, String parameters) {
        out.u1(INVOKESTATIC).u2(pool.method(Trace.class.getName(), name, "(" + parameters + ")V"));
    }

    private void replaceComparison(int opcode, Bytes out) {
        String name = opcode == LCMP ? "compare" : opcode % 2 == 1 ? "compareOrLess" : "compareOrGreater";
        String descriptor = opcode == LCMP ? "(JJ)I" : opcode <= LCMP + 2 ? "(FF)I" : "(DD)I";
        out.u1(INVOKESTATIC).u2(pool.method(Trace.class.getName(), name, descriptor));
    }

    /** The probes that every method needs. */
    private void guard(Routine method, Instruction instruction, Bytes out) {
        int opcode = instruction.opcode;
        Hazard hazard = instruction.reference == null
                ? null
                : Hazard.of(instruction.reference, underTest.contains(instruction.reference.owner));
        if (instruction.statement >= 0) {
            call(push(out.u1(DUP), instruction.statement), "thrown", OBJECT + "I");
        } else if (instruction.isCall() && Initializers.readsVariable(instruction.reference)) {
            call(out.u1(DUP), "variable", OBJECT);
        } else if (hazard != null) {
            call(push(push(out, hazard.ordinal()), Trace.numberOf(instruction.reference)), "hazard", "II");
        } else if (method.isInitializer()) {
            if (opcode == RETURN) {
                call(out, "endInitializer", "");
            }
        } else if (opcode == NEWARRAY || opcode == ANEWARRAY) {
            call(out.u1(DUP), "allocate", "I");
        } else if (opcode == GOTO && method.code()[instruction.targets[0]].offset <= instruction.offset) {
            call(out, "step", "");
        }
    }

    private void observe(Instruction[] code, int index, Bytes out) {
        Instruction instruction = code[index];
        int opcode = instruction.opcode;
        if (instruction.isSwitch()) {
            call(push(out.u1(DUP), instruction.edge), "select", "II");
        } else if (opcode == IFNULL || opcode == IFNONNULL) {
            call(
                    push(push(out.u1(DUP).u1(ACONST_NULL), opcode - IFNULL), instruction.edge),
                    "same",
                    OBJECT + OBJECT + "II");
        } else if (opcode == IF_ACMPEQ || opcode == IF_ACMPNE) {
            call(push(push(out.u1(DUP2), opcode - IF_ACMPEQ), instruction.edge), "same", OBJECT + OBJECT + "II");
        } else if (instruction.isConditional() && opcode >= IF_ICMPEQ) {
            call(push(push(out.u1(DUP2), opcode - IF_ICMPEQ), instruction.edge), "branch", "IIII");
        } else if (instruction.isConditional()) {
            boolean isWide = index > 0 && isComparison(code[index - 1]);
            call(push(push(out.u1(DUP), opcode - IFEQ), instruction.edge), isWide ? "branchOnWide" : "branch", "III");
        } else if (instruction.isCall() && instruction.reference.owner.startsWith("java.")) {
            String signature = instruction.reference.signature();
            if (opcode != INVOKESTATIC && COMPARES.matcher(signature).matches()) {
                call(out.u1(DUP2), "match", OBJECT + OBJECT);
            } else if (opcode == INVOKEINTERFACE && ITERATES.matcher(signature).matches()) {
                // The verifier takes any object for an interface.
                out.u1(INVOKESTATIC).u2(pool.method(Trace.class.getName(), "inOrder", "(" + OBJECT + ")" + OBJECT));
            } else if (signature.equals("indexOf(I)I") || signature.equals("lastIndexOf(I)I")) {
                call(out.u1(DUP2), "search", OBJECT + "I");
            } else if (signature.startsWith("matcher(Ljava/lang/CharSequence;)")
                    || signature.equals("matches(Ljava/lang/String;)Z")) {
                call(out.u1(DUP2), "matchPattern", OBJECT + OBJECT);
            }
        }
    }

    /** Writes an instruction at its new place. False if a jump no longer fits. */
    private boolean move(Routine method, int index, Bytes out) {
        Instruction instruction = method.code()[index];
        int[] targets = instruction.targets;
        if (targets.length == 0) {
            int from = method.start + 8 + instruction.offset;
            out.copy(file, from, from + instruction.length);
            return true;
        }
        out.u1(instruction.opcode);
        int last = starts[targets[targets.length - 1]] - own[index];
        if (instruction.length == 3) {
            out.u2(last);
            return last == (short) last;
        }
        int[] cases = instruction.cases;
        out.write(new byte[3], 0, instruction.isSwitch() ? padding(own[index]) : 0);
        out.u4(last);
        if (instruction.opcode == TABLESWITCH) {
            out.u4(cases[0]).u4(cases[cases.length - 1]);
        } else if (instruction.opcode == LOOKUPSWITCH) {
            out.u4(cases.length);
        }
        for (int i = 0; i < cases.length; i++) {
            (instruction.opcode == LOOKUPSWITCH ? out.u4(cases[i]) : out).u4(starts[targets[i]] - own[index]);
        }
        return true;
    }

    private Bytes withTables(Routine method, Bytes code) {
        Bytes out = new Bytes()
                .u2(file.u2(method.start) + 4)
                .u2(file.u2(method.start + 2))
                .u4(code.size())
                .add(code);
        out.u2(method.handlers.size());
        for (Routine.Handler handler : method.handlers) {
            out.u2(starts[handler.start])
                    .u2(starts[handler.end])
                    .u2(starts[handler.target])
                    .u2(handler.type);
        }
        out.u2(method.codeAttributes("StackMapTable").size());
        for (int table : method.codeAttributes("StackMapTable")) {
            Bytes frames = moveFrames(method, table);
            out.u2(file.u2(table - 6)).u4(frames.size()).add(frames);
        }
        return out;
    }

    /** Every frame is written in its extended form, which has room for any offset (JVMS 4.7.4). */
    private Bytes moveFrames(Routine method, int at) {
        int left = file.u2(at);
        Bytes out = new Bytes().u2(left);
        at += 2;
        for (int offset = -1, moved = -1; left > 0; left--) {
            int kind = file.u1(at++);
            offset += 1 + (kind < 128 ? kind % 64 : file.u2(at));
            at += kind < 128 ? 0 : 2;
            kind = kind < 64 ? 251 : kind < 128 ? 247 : kind;
            int place = starts[method.indexAt(offset)];
            out.u1(kind).u2(place - moved - 1);
            moved = place;
            if (kind == 255) {
                for (int part = 0; part < 2; part++) {
                    at = moveTypes(method, at + 2, file.u2(at), out.u2(file.u2(at)));
                }
            } else {
                at = moveTypes(method, at, kind == 247 ? 1 : Math.max(0, kind - 251), out);
            }
        }
        return out;
    }

    private int moveTypes(Routine method, int at, int count, Bytes out) {
        for (; count > 0; count--) {
            int tag = file.u1(at++);
            out.u1(tag);
            if (tag >= 7) {
                out.u2(tag == 8 ? own[method.indexAt(file.u2(at))] : file.u2(at));
                at += 2;
            }
        }
        return at;
    }
}
