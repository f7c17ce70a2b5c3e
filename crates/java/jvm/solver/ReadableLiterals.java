package exlonggen.solver;

import java.nio.file.Path;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.function.Function;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import java.util.stream.Stream;

/** The last changes to the literals of a solution, which make it no simpler but tell its reader more. */
final class ReadableLiterals {
    private static final Pattern VAGUE_NAME =
            Pattern.compile("(?i)(?!id$|url$|key$|tag$).{0,3}|.*(str|string|seq|sequence|object|input|source)[0-9]?");

    private static final Pattern QUALIFIER = Pattern.compile("^(Test|Default|Valid|Some|Sample|Example|Existing)");
    private static final Pattern SPECIAL = Pattern.compile(".*(Invalid|Bad|Wrong|Empty|Blank|Max|Min|Expected).*");

    private static final Pattern COMPLAINT =
            Pattern.compile("(?i)\\b(?:(unknown|unrecogni[sz]ed|unsupported)|invalid|illegal|malformed|not valid)\\b");

    private final Goal goal;
    private final Catalog catalog;
    private final Function<Program, Run> runner;
    /** The test class that it goes into, or null. */
    private final Fixture home;
    /** What the existing tests pass, by the name of the parameter. */
    private final Map<String, String> words;

    /** The strings that only stand for their parameters. */
    private final Set<Object> named = new HashSet<>(Arrays.asList(Literals.PLAIN_TEXT));

    private Run best;

    ReadableLiterals(
            Goal goal,
            Catalog catalog,
            Function<Program, Run> runner,
            Fixture home,
            Map<String, String> words,
            Run found) {
        this.goal = goal;
        this.catalog = catalog;
        this.runner = runner;
        this.home = home;
        this.words = words;
        best = found;
    }

    Run apply() {
        for (int fromEnd = best.program.size(); fromEnd > 0; fromEnd--) {
            Node node = at(fromEnd);
            if (node.value instanceof Integer || node.value instanceof Long) {
                moveToBoundary(node);
            }
            if (UsualValues.instead(node, catalog).stream()
                    .anyMatch(usual -> take(best.program.replace(node, usual)))) {
                continue;
            }
            for (int i = 0; node.op != null && i < node.operands.length; i++) {
                if (node.is(Op.Kind.STUB) && !Printer.isData(node.operands[i]) && !node.op.erased[i].isPrimitive()) {
                    // An answer that nobody asks for.
                    take(best.program.replace(at(fromEnd), at(fromEnd).with(i, Node.literal(null))));
                } else if (node.operands[i].value != null) {
                    name(at(fromEnd), i);
                }
            }
        }
        markRefusedText();
        return best;
    }

    /** A string that is refused for what it says should not look like a good one. */
    private void markRefusedText() {
        Throwable cause = best.thrown.getCause();
        String message = String.valueOf(Evidence.message(best.thrown));
        Matcher complaint = COMPLAINT.matcher(message);
        boolean isParsed = goal.catches().failedUnasked(best);
        int culprit = goal.catches().culprit(best);
        List<Node> refused = culprit >= 0
                ? Arrays.asList(best.program.last().operands[culprit])
                : Lists.filtered(
                        best.program.nodes(),
                        node -> named.contains(node.value) && message.contains((String) node.value));
        if (refused.size() != 1 || "".equals(refused.get(0).value) || !isParsed && !complaint.find()) {
            return;
        }
        boolean isUnknown = !isParsed && complaint.group(1) != null;
        String word =
                cause instanceof ClassNotFoundException ? "com.example.Missing" : isUnknown ? "unknown" : "invalid";
        Run run = with(refused.get(0), Node.literal(word));
        best = run != null && classOf(run.thrown.getCause()).equals(classOf(cause)) ? run : best;
    }

    private static String classOf(Throwable cause) {
        return cause == null ? "" : cause.getClass().getName();
    }

    /** A change leaves the nodes after it in their places. */
    private Node at(int fromEnd) {
        return best.program.nodes().get(Math.max(0, best.program.size() - fromEnd));
    }

    /** Null if the program no longer reaches the throw. */
    private Run met(Program program) {
        Run run = runner.apply(program);
        boolean isWhole = run.program == program && !Types.NOWHERE.equals(program.home());
        return goal.isMetBy(run) && isWhole ? run : null;
    }

    private Run with(Node old, Node replacement) {
        return met(best.program.replace(old, replacement));
    }

    private boolean take(Program program) {
        Run run = met(program);
        best = run == null ? best : run;
        return run != null;
    }

    /** A value that does not matter becomes the test class's constant, the tests' usual word, or its own name. */
    private void name(Node call, int index) {
        Node old = call.operands[index];
        String name = roleOf(call, index);
        if (old.value instanceof String && ((String) old.value).matches("[ab1]")) {
            // It may be there only to differ from another.
            if (name != null
                    && best.program.nodes().stream().anyMatch(node -> node != old && node.value instanceof String)) {
                take(best.program.replace(old, Node.literal("other")));
            }
            return;
        }
        if (old.value != null
                && name != null
                && name.matches("id|.*(Id|By)")
                && (old.value.equals(0L) || old.value.equals(0))) {
            // It is only to differ from another, and no row has the id 0.
            take(best.program.replace(old, Node.literal(Literals.convert(2, old.type))));
            return;
        } else if (name == null || old.value == null || old.value instanceof Boolean || Cost.ofLiteral(old.value) > 0) {
            return;
        }
        List<Node> choices = new ArrayList<>();
        constantsFor(name, old.type).forEach(constant -> choices.add(Node.call(constant)));
        if (old.value instanceof String && !VAGUE_NAME.matcher(name).matches()) {
            Stream.of(words.get(name), UsualValues.text(name))
                    .filter(word -> word != null)
                    .forEach(word -> choices.add(Node.literal(word)));
        }
        for (Node choice : choices) {
            // It may have to agree with the same value elsewhere.
            Program together = best.program;
            for (Node twin : Lists.filtered(together.nodes(), node -> old.value.equals(node.value))) {
                together = together.replace(twin, choice.with());
            }
            if (take(best.program.replace(call, call.with(index, choice))) || take(together)) {
                if (name.equals(choice.value) && !name.equals("key")) {
                    named.add(name);
                }
                return;
            }
        }
    }

    /** What an operand is to its call, as a name or a word for it. Null if that is not known. */
    private static String roleOf(Node call, int index) {
        String name = call.op.name();
        if (call.is(Op.Kind.REQUEST)) {
            return call.op.request.variable(index);
        } else if (call.op.owner == Path.class) {
            return "data.txt";
        } else if (call.is(Op.Kind.STUBBING)) {
            return name.matches("get[A-Z].*") ? JavaText.uncapitalised(name.substring("get".length())) : null;
        } else if (Types.isJdk(call.op.owner) && name.matches("put|singletonMap")) {
            return index == call.operands.length - 1 ? "value" : "key";
        }
        String own = call.op.parameterName(index);
        boolean isMessage = call.is(Op.Kind.CONSTRUCTOR)
                && Throwable.class.isAssignableFrom(call.type)
                && call.operands[index].type == String.class
                && (own == null || own.matches("msg|message|s"));
        return isMessage ? "simulated failure" : own;
    }

    /** The one that is named as the parameter is, or else the only one whose name ends so. */
    private List<Op> constantsFor(String parameter, Class<?> type) {
        String wanted = JavaText.capitalised(parameter);
        Function<Op, String> name = constant ->
                QUALIFIER.matcher(JavaText.capitalised(constant.name())).replaceFirst("");
        List<Op> near = Lists.filtered(
                home == null ? new ArrayList<>() : home.members,
                member -> member.kind == Op.Kind.FIELD
                        && Types.unboxed(member.type) == type
                        && name.apply(member).endsWith(wanted)
                        && !SPECIAL.matcher(name.apply(member)).matches());
        return near.size() == 1
                ? near
                : Lists.filtered(near, member -> name.apply(member).equals(wanted));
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
