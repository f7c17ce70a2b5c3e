package exlonggen.solver;

import java.util.ArrayList;
import java.util.List;
import java.util.function.Function;
import java.util.regex.Pattern;

/** Strings that the class under test makes itself, such as a token that it later reads. */
final class Producers {
    private static final int MAX_PRODUCERS = 4;
    /** Letters that only fill a place, or a checksum. */
    private static final Pattern ODD = Pattern.compile("[a1]{4}|(?=[a-f]*\\d)(?=\\d*[a-f])[a-f\\d]{6}");

    private Producers() {}

    /** Calls on the receiver of `last`, or on its class, with new arguments. */
    static List<Node> beside(Node last, Catalog catalog, Generator generator) {
        List<Node> calls = new ArrayList<>();
        for (CompiledMethod method :
                last.op.body == null ? new ArrayList<CompiledMethod>() : last.op.body.file.methods()) {
            Op op = method.descriptor.endsWith(")Ljava/lang/String;") && !method.name.matches("toString|get.*")
                    ? catalog.op(method.reference())
                    : null;
            if (op != null
                    && !op.name().equals(last.op.name())
                    && op.isUsable(generator.goal.packageName)
                    && (last.op.hasReceiver || !op.hasReceiver)
                    && calls.size() < MAX_PRODUCERS) {
                calls.add(generator.call(op, op.hasReceiver ? last.operands[0] : null, null, 1));
            }
        }
        return calls;
    }

    /** A string that only a search would think of gives way to a real one, a spoilt one, or a real one's start. */
    static Run inPlaceOfOddText(
            Run best, Goal goal, Catalog catalog, Generator generator, Function<Program, Run> runner) {
        Program program = best.program;
        List<Program> choices = new ArrayList<>();
        for (Node text : program.last().operands) {
            String old = text.value instanceof String ? (String) text.value : "";
            generator.start(goal, program);
            generator.plainness = 100;
            List<Node> produced = ODD.matcher(old).find() ? beside(program.last(), catalog, generator) : null;
            for (Node own : produced != null && generator.takeSteps().isEmpty() ? produced : new ArrayList<Node>()) {
                choices.add(program.replace(text, own));
                choices.add(program.replace(text, spoilt(own, catalog)));
                Object sample =
                        runner.apply(Program.of(program.setUp(), own)).values.get(own);
                for (int end = sample == null ? 0 : Math.min(old.length(), ((String) sample).length());
                        end > 2;
                        end--) {
                    String start = ((String) sample).substring(0, end);
                    // What the code does not spell out may be a secret.
                    if (own.op.body != null && own.op.body.file.holds(start)) {
                        choices.add(program.replace(text, Node.literal(start + old.substring(end))));
                    }
                }
            }
        }
        return choices.stream().map(runner).filter(goal::isMetBy).findFirst().orElse(best);
    }

    /** With a letter added, which is how a person spoils a token. */
    static Node spoilt(Node text, Catalog catalog) {
        return Node.call(catalog.op(Jdk.CONCAT, String.class), text, Node.literal("x"));
    }
}
