package exlonggen.solver;

import exlonggen.solver.Printer.Code;
import java.lang.reflect.Method;
import java.lang.reflect.Type;
import java.lang.reflect.TypeVariable;
import java.lang.reflect.WildcardType;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Collection;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.function.IntPredicate;
import java.util.stream.IntStream;

/** Writes the stubbing of a mock, with the arguments that the call was seen to get where the test has them. */
final class StubbingPrinter {
    private static final int MAX_LINE = 100;
    private static final List<Class<?>> WITH_OWN_MATCHER =
            Arrays.asList(String.class, List.class, Set.class, Map.class, Collection.class);

    private final Node node;
    private final Method method;
    private final Printer printer;
    private final JavaText words;
    private final List<MockCall> calls;
    /** For each argument, the expression of the test that gives it in every call, or null. */
    private final Node[] arguments;
    /** The range of the node's operands that it answers with. */
    private final int first;

    private final int end;

    private StubbingPrinter(Node node, Run run, Printer printer, List<MockCall> calls, int first, int end) {
        this.node = node;
        this.printer = printer;
        this.calls = calls;
        this.first = first;
        this.end = end;
        words = printer.words;
        method = (Method) node.op.member;
        arguments = new Node[method.getParameterCount()];
        Arrays.setAll(arguments, index -> isVariadic(index) ? null : source(index, run));
        // Matchers are not worth having only for the nulls that an overload passes on.
        IntPredicate isNull =
                index -> !isVariadic(index) && calls.stream().allMatch(call -> call.arguments[index] == null);
        if (!arguments().isEmpty()
                && !isOverloaded()
                && IntStream.range(0, arguments.length).allMatch(isNull.or(index -> arguments[index] != null))) {
            Arrays.setAll(arguments, index -> arguments[index] != null ? arguments[index] : Node.literal(null));
        }
    }

    /** One for each statement. Two answers get one each if their calls can be told apart by their arguments. */
    static List<StubbingPrinter> of(Node node, Run run, Printer printer) {
        Object mock = run.values.get(node.operands[0]);
        String signature = Catalog.signature((Method) node.op.member);
        List<MockCall> calls = Lists.filtered(
                run.mocks.calls,
                call -> call.instance == mock && call.signature().equals(signature));
        StubbingPrinter whole = new StubbingPrinter(node, run, printer, calls, 1, node.operands.length);
        if (node.operands.length == 2 || calls.size() < 2 || whole.isExact()) {
            return Arrays.asList(whole);
        }
        List<StubbingPrinter> apart = Arrays.asList(
                new StubbingPrinter(node, run, printer, calls.subList(0, 1), 1, 2),
                new StubbingPrinter(node, run, printer, calls.subList(1, calls.size()), 2, 3));
        return apart.stream().allMatch(StubbingPrinter::isExact) ? apart : Arrays.asList(whole);
    }

    /** The expressions of the test that it names once more. */
    List<Node> arguments() {
        return Lists.filtered(Arrays.asList(arguments), argument -> argument != null);
    }

    private boolean isExact() {
        return arguments().size() == arguments.length;
    }

    private boolean isVariadic(int index) {
        return method.isVarArgs() && index == arguments.length - 1;
    }

    private Node source(int index, Run run) {
        Object value = calls.isEmpty() ? null : calls.get(0).arguments[index];
        if (value == null || !calls.stream().allMatch(call -> isSame(value, call.arguments[index]))) {
            return null;
        }
        int step = run.program.steps.indexOf(node);
        List<Node> known = new ArrayList<>(Arrays.asList(run.program.last().operands));
        for (Node other : run.program.nodes()) {
            // To name it here must not move it before a step that changes it.
            if (other.isName() || run.program.stepOf(other) < step) {
                known.add(other);
            }
        }
        for (Node other : known) {
            if (isSame(value, other.kind == Node.Kind.LITERAL ? other.value : run.values.get(other))) {
                return other;
            }
        }
        boolean isSpelt = value instanceof Boolean
                || value instanceof String
                        && printer.catalog
                                .code
                                .owners
                                .get(Math.max(0, run.entered))
                                .spells(value)
                || run.program.last().is(Op.Kind.REQUEST)
                        && run.program.last().op.request.holds(value);
        return isSpelt ? Node.literal(value) : printer.catalog.constant(value, words.packageName);
    }

    private static boolean isSame(Object value, Object other) {
        return value == other || Literals.isLiteral(value.getClass()) && value.equals(other);
    }

    String print() {
        printer.declare(node, node.op);
        String mock = printer.operand(node.operands[0], node.operands[0].generic(), true).text;
        boolean isBehavioural = printer.catalog.tests.usesGiven(printer.fixture);
        boolean isPlain = method.getReturnType() != void.class;
        List<String> answers = new ArrayList<>();
        for (int i = first; i < end; i++) {
            Node given = node.operands[i];
            // Mockito takes a stubbing within another for an unfinished one.
            Code answer = printer.operand(given, node.slot(i), given.op != null && given.op.fixture != null);
            boolean fails = node.op.fails && i == node.operands.length - 1;
            isPlain &= fails || isTypeKnown(answer, node.slot(i));
            answers.add((fails ? "Throw(" : "Return(") + answer.text + ")");
        }
        String call = "." + method.getName() + "(" + matchers() + ")";
        String owner = isBehavioural ? "org.mockito.BDDMockito" : "org.mockito.Mockito";
        String start = isBehavioural ? "given" : "when";
        String link = isBehavioural ? "will" : isPlain ? "then" : "do";
        String outcome = link + String.join("." + link, answers);
        if (!isPlain) {
            words.member(owner, outcome.substring(0, outcome.indexOf('(')));
            return outcome + "." + start + "(" + mock + ")" + call;
        }
        String condition = words.member(owner, start) + "(" + mock + call + ")";
        return condition + (condition.length() + outcome.length() > MAX_LINE ? "\n        ." : ".") + outcome;
    }

    /** Whether the compiler would take the answer for the call's result. */
    private static boolean isTypeKnown(Code answer, Type result) {
        return answer.type == null
                || !Types.any(result, part -> part instanceof WildcardType || part instanceof TypeVariable)
                        && Printer.fits(answer, result);
    }

    private String matchers() {
        List<String> texts = new ArrayList<>();
        for (int i = 0; i < arguments.length; i++) {
            Type wanted = method.getGenericParameterTypes()[i];
            String exact = arguments[i] == null
                    ? null
                    : printer.operand(arguments[i], Types.hasVariable(wanted) ? null : wanted, false).text;
            texts.add(exact == null ? any(i) : isExact() ? exact : matcher("eq", exact));
        }
        return String.join(", ", texts);
    }

    private String any(int index) {
        Class<?> type = method.getParameterTypes()[index];
        if (isVariadic(index)) {
            return matcher("any", Mocks.MATCHES_ARRAYS ? words.literal(type, false) : "");
        }
        boolean isPresent = !calls.isEmpty() && calls.stream().allMatch(call -> call.arguments[index] != null);
        if (isPresent && method.getGenericParameterTypes()[index] instanceof TypeVariable) {
            Class<?> seen = printer.catalog.classOf(calls.get(0).arguments[index]);
            boolean isAlways = calls.stream().allMatch(call -> printer.catalog.classOf(call.arguments[index]) == seen);
            type = isAlways && words.canName(seen) ? seen : type;
        }
        Class<?> plain = Types.unboxed(type);
        if (type.isPrimitive() || isPresent && (plain.isPrimitive() || WITH_OWN_MATCHER.contains(type))) {
            return matcher("any" + JavaText.capitalised(plain.getSimpleName()), "");
        }
        boolean isVague = type == Object.class || Types.isRaw(type) || !isPresent;
        return !words.canName(type) || isVague && !isOverloaded()
                ? matcher("any", "")
                : matcher(isPresent ? "any" : "nullable", words.literal(type, false));
    }

    private boolean isOverloaded() {
        return Arrays.stream(node.operands[0].type.getMethods())
                .anyMatch(other -> other.getName().equals(method.getName())
                        && !other.isBridge()
                        && other.getParameterCount() == method.getParameterCount()
                        && !Arrays.equals(other.getParameterTypes(), method.getParameterTypes()));
    }

    private String matcher(String name, String argument) {
        return words.member("org.mockito.ArgumentMatchers", name) + "(" + argument + ")";
    }
}
