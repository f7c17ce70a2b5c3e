package exlonggen.solver;

import static org.objectweb.asm.Opcodes.*;

import java.util.Arrays;
import java.util.HashSet;
import java.util.LinkedHashSet;
import java.util.List;
import java.util.Set;
import java.util.regex.Pattern;

/** The calls that make a branch depend on the machine and not on a test's input, which a reason names. */
final class EnvironmentCalls {
    private static final Pattern ASKS_MACHINE = Pattern.compile("java\\.lang\\.(System#(getenv|getProperty|console)"
            + "|Boolean#getBoolean|Integer#getInteger|Long#getLong|Runtime#(availableProcessors|\\w+Memory))"
            + "|java\\.util\\.(Locale|TimeZone)#getDefault|java\\.time\\.ZoneId#systemDefault");
    /** In methods, fields and variables. */
    private static final int MAX_STEPS = 4;

    /** As a user would write them, the nearest to the branch first. */
    final Set<String> calls = new LinkedHashSet<>();

    private final CodeMap code;
    private final Set<List<Object>> seen = new HashSet<>();

    EnvironmentCalls(CodeMap code) {
        this.code = code;
    }

    /** Follows the value that an instruction takes back through its expression, and to where its parts were set. */
    void behind(CompiledMethod method, int index) {
        behind(method, index, 0);
    }

    private void behind(CompiledMethod method, int index, int steps) {
        Instruction[] all = method.code;
        if (steps > MAX_STEPS || !seen.add(Arrays.asList(method, index))) {
            return;
        }
        for (int i = index - 1; i >= 0 && !endsExpression(all[i]); i--) {
            Instruction own = all[i];
            if (own.isCall()) {
                note(method, i);
                CompiledMethod callee = code.resolve(own.reference.owner, own.reference.signature());
                for (int j = 0; callee != null && j < callee.code.length; j++) {
                    Instruction inner = callee.code[j];
                    if (inner.isConditional() || inner.opcode >= IRETURN && inner.opcode <= ARETURN) {
                        behind(callee, j, steps + 1);
                    }
                }
            } else if (own.isLoad()) {
                for (int j = 0; j < i; j++) {
                    if (all[j].isStore() && all[j].operand == own.operand) {
                        behind(method, j, steps + 1);
                    }
                }
            } else if (own.opcode == GETFIELD || own.opcode == GETSTATIC) {
                code.writersOf(own.reference.name).forEach(writer -> behindField(own.reference, writer, steps + 1));
            }
        }
    }

    private void behindField(Reference field, CompiledMethod writer, int steps) {
        for (int i = 0; i < writer.code.length; i++) {
            Instruction put = writer.code[i];
            if ((put.opcode == PUTFIELD || put.opcode == PUTSTATIC)
                    && put.reference.name.equals(field.name)
                    && put.reference.owner.equals(field.owner)) {
                behind(writer, i, steps);
            }
        }
    }

    private static boolean endsExpression(Instruction instruction) {
        return instruction.isStore()
                || instruction.targets.length > 0
                || !instruction.fallsThrough()
                || instruction.opcode == PUTFIELD
                || instruction.opcode == PUTSTATIC
                || instruction.opcode == POP
                || instruction.isCall()
                        && instruction.reference.descriptor.endsWith("V")
                        && !instruction.reference.name.equals("<init>");
    }

    /** Takes the call at `index`, if it asks the machine. */
    void note(CompiledMethod method, int index) {
        Reference call = method.code[index].reference;
        boolean takesName = ASKS_MACHINE.matcher(call.owner + "#" + call.name).matches();
        if (takesName || Dates.readsClock(call) || UnsafeCall.of(call, true) != null) {
            int first = index - (call.descriptor.startsWith("(Ljava/lang/String;Ljava") ? 2 : 1);
            Object name = takesName && first >= 0 ? method.code[first].constant : null;
            calls.add(call.spelling() + (name instanceof String ? "(\"" + name + "\")" : "()"));
        }
    }
}
