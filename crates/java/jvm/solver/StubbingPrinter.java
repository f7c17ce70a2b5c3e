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
    final Node[] arguments;

    StubbingPrinter(Node node, Run run, Printer printer) {
        this.node = node;
        this.printer = printer;
        words = printer.words;
        method = (Method) node.op.member;
        Object mock = run.values.get(node.operands[0]);
        String signature = Catalog.signature(method);
        calls = Lists.filtered(
                run.mocks.calls,
                call -> call.instance == mock && call.signature().equals(signature));
        arguments = new Node[method.getParameterCount()];
        Arrays.setAll(arguments, index -> isVariadic(index) ? null : source(index, run));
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
                || value instanceof String && printer.catalog.code.owners.get(Math.max(0, run.entered)).spells(value)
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
        Node given = node.operands[1];
        // Mockito takes a stubbing within another for an unfinished one.
        boolean mayStub = given.op != null && given.op.fixture != null;
        Code answer = printer.operand(given, node.slot(1), mayStub);
        String call = "." + method.getName() + "(" + matchers() + ")";
        boolean fails = node.op.fails;
        boolean isBehavioural = printer.catalog.tests.usesGiven(printer.fixture);
        String owner = isBehavioural ? "org.mockito.BDDMockito" : "org.mockito.Mockito";
        String start = isBehavioural ? "given" : "when";
        String verb = fails ? "Throw" : "Return";
        if (method.getReturnType() == void.class || !fails && !isTypeKnown(answer)) {
            return words.member(owner, (isBehavioural ? "will" : "do") + verb) + "(" + answer.text + ")." + start + "("
                    + mock + ")" + call;
        }
        String condition = words.member(owner, start) + "(" + mock + call + ")";
        String outcome = "." + (isBehavioural ? "will" : "then") + verb + "(" + answer.text + ")";
        return condition + (condition.length() + outcome.length() > MAX_LINE ? "\n        " : "") + outcome;
    }

    /** Whether the compiler would take the answer for the call's result. */
    private boolean isTypeKnown(Code answer) {
        Type result = node.slot(1);
        return answer.type == null
                || !Types.any(result, part -> part instanceof WildcardType || part instanceof TypeVariable)
                        && Printer.fits(answer, result);
    }

    private String matchers() {
        boolean isExact = Arrays.stream(arguments).allMatch(argument -> argument != null);
        List<String> texts = new ArrayList<>();
        for (int i = 0; i < arguments.length; i++) {
            String exact = arguments[i] == null ? null : printer.operand(arguments[i], null, false).text;
            texts.add(exact == null ? any(i) : isExact ? exact : matcher("eq", exact));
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
