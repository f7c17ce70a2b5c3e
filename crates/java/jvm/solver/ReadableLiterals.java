package exlonggen.solver;

import java.util.function.Function;
import java.util.regex.Pattern;

/** The last changes to the literals of a solution, which make it no simpler but tell its reader more. */
final class ReadableLiterals {
    private static final Pattern VAGUE_NAME =
            Pattern.compile("(?i).{0,3}|.*(str|string|seq|sequence|object|input|source)[0-9]?");

    private final Goal goal;
    private final Function<Program, Run> runner;
    private Run best;

    ReadableLiterals(Goal goal, Function<Program, Run> runner, Run found) {
        this.goal = goal;
        this.runner = runner;
        best = found;
    }

    Run apply() {
        for (int at = 0; at < best.program.size(); at++) {
            Node node = best.program.nodes().get(at);
            if (node.value instanceof Integer || node.value instanceof Long) {
                moveToBoundary(node);
            }
            for (int i = 0; node.op != null && i < node.operands.length; i++) {
                nameString(best.program.nodes().get(at), i);
            }
        }
        return best;
    }

    /** Null if the program no longer reaches the throw. */
    private Run with(Node old, Node replacement) {
        Run run = runner.apply(best.program.replace(old, replacement));
        return goal.isMetBy(run) && run.program.size() == best.program.size() ? run : null;
    }

    /** A string whose value does not matter becomes the name of its parameter. */
    private void nameString(Node call, int index) {
        String name = call.op.parameterName(index);
        if (Literals.PLAIN_TEXT.equals(call.operands[index].value)
                && name != null
                && !VAGUE_NAME.matcher(name).matches()) {
            Run run = with(call, call.with(index, Node.literal(name)));
            best = run == null ? best : run;
        }
    }

    /** A number becomes the first that is refused, if the code has a constant for that. */
    private void moveToBoundary(Node number) {
        long refused = ((Number) number.value).longValue();
        long accepted = 0;
        Run nearest = best;
        while (Math.abs(refused) != 1 && (refused - accepted) / 2 != 0) {
            long middle = accepted + (refused - accepted) / 2;
            Run run = with(number, Node.literal(Literals.convert(middle, number.type)));
            nearest = run == null ? nearest : run;
            refused = run == null ? refused : middle;
            accepted = run == null ? middle : accepted;
        }
        for (Number constant : goal.hints.numbers) {
            best = constant.longValue() == accepted || constant.longValue() == refused ? nearest : best;
        }
    }
}
