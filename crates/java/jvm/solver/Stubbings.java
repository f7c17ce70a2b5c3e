package exlonggen.solver;

import java.lang.reflect.Method;
import java.lang.reflect.Type;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Collections;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.function.Predicate;

/** Gives answers to the calls that a program's mocks were seen to get, so that no other call is ever stubbed. */
final class Stubbings {
    /** The exceptions that a test cannot or would not make, each with the subclass that tests throw for it. */
    private static final String[][] CONCRETE = {
        {"org.springframework.dao.DataAccessException", "org.springframework.dao.DataAccessResourceFailureException"},
        {
            "org.springframework.security.core.AuthenticationException",
            "org.springframework.security.authentication.BadCredentialsException"
        },
        {"org.springframework.mail.MailException", "org.springframework.mail.MailSendException"},
        {"com.fasterxml.jackson.core.JsonProcessingException", "com.fasterxml.jackson.core.JsonParseException"},
        {"java.lang.Exception", "java.lang.RuntimeException"},
        {"java.lang.Throwable", "java.lang.RuntimeException"}
    };

    private final Catalog catalog;
    private final Generator generator;
    private final Randomness random;

    Stubbings(Catalog catalog, Generator generator, Randomness random) {
        this.catalog = catalog;
        this.generator = generator;
        this.random = random;
    }

    /** With any answer to the call, or a failure that the code on the way catches. Null if there is none. */
    Program withAny(Program program, MockCall call) {
        List<Class<?>> failures = failures(call);
        boolean isVoid = call.method.getReturnType() == void.class;
        boolean isLater = call.isRepeated && !isVoid && random.percent(60);
        if (!failures.isEmpty() && (isVoid || random.percent(35))) {
            Class<?> kind = random.early(failures);
            return with(program, call, kind, generator.value(kind, null, 2), true, isLater);
        }
        Type result = resultOf(call);
        return isVoid ? null : with(program, call, result, generator.value(result, null, 1), false, isLater);
    }

    /** With the failure of one of a run's calls, best one that the goal's `try` block makes. Null if none can fail. */
    Program withFailure(Run run) {
        List<MockCall> calls =
                Lists.filtered(run.mocks.calls, call -> !failures(call).isEmpty());
        List<MockCall> tried = Lists.filtered(calls, generator.goal.catches()::tries);
        Collections.reverse(calls = tried.isEmpty() ? calls : tried);
        MockCall call = random.early(calls);
        if (call == null) {
            return null;
        }
        Class<?> kind = failures(call).get(0);
        return with(run.program, call, kind, generator.value(kind, null, 2), true, false);
    }

    /** With a mock in place of an anonymous class, and a stubbing for each of its methods that is wanted. */
    Program inPlaceOf(Program program, Node anonymous, Type slot, Predicate<Method> isWanted) {
        Stub stub = anonymous.op.stub;
        Node mock = catalog.mock(Types.erase(slot) == stub.type ? slot : stub.type);
        List<Node> steps = new ArrayList<>();
        for (int i = 0, next = stub.constructor.getParameterCount(); i < stub.methods.size(); i++) {
            Class<?> failure = stub.failures.get(i);
            Op op = catalog.stubbing(stub.methods.get(i), stub.type, failure != null, 1);
            int answer = stub.answers(i) ? next++ : -1;
            if (op != null && isWanted.test(stub.methods.get(i)) && (failure != null || answer >= 0)) {
                Node given = failure != null ? generator.value(failure, null, 2) : anonymous.operands[answer];
                Type[] slots = {stub.type, failure != null ? failure : anonymous.slot(answer)};
                steps.addAll(generator.takeSteps());
                steps.add(Node.call(op, slots, new Node[] {mock, given}));
            }
        }
        return program.replace(anonymous, mock).insert(program.stepOf(anonymous), steps);
    }

    /** With an answer that is not the default: an object for null, a full `Optional`, true for false. */
    Program withSomething(Program program, MockCall call) {
        Type result = resultOf(call);
        Node answer;
        if (Types.erase(result) == Optional.class) {
            Type[] element = Types.arguments(result).length > 0 ? Types.arguments(result) : new Type[] {Object.class};
            Node content = generator.value(element[0], null, 2);
            answer = Node.call(optional("of", Object.class), element, new Node[] {content});
        } else {
            answer = call.result instanceof Boolean ? Node.literal(true) : generator.value(result, null, 2);
        }
        return with(program, call, result, answer, false, false);
    }

    /** With the default answer spelt out. Null if it has no plain spelling. */
    Program withDefault(Program program, MockCall call) {
        Object value = call.result;
        Node answer = value == null || Literals.isLiteral(value.getClass())
                ? Node.literal(value)
                : value instanceof Optional
                        ? Node.call(optional("empty"))
                        : call.method.getReturnType() == List.class
                                ? Node.call(catalog.op(Jdk.EMPTY_LIST, null))
                                : null;
        return answer == null ? null : with(program, call, resultOf(call), answer, false, false);
    }

    private Op optional(String name, Class<?>... parameters) {
        return catalog.op(Jdk.method(Optional.class, name, parameters), Optional.class);
    }

    /** With `isLater`, the first call keeps the answer that it has. */
    private Program with(Program program, MockCall call, Type slot, Node answer, boolean fails, boolean isLater) {
        List<Node> added = generator.takeSteps();
        Method method = declared(call);
        Node old = program.setUp().stream()
                .filter(step -> step.is(Op.Kind.STUBBING)
                        && step.op.member.equals(method)
                        && step.operands[0].isSameAs(call.mock))
                .findFirst()
                .orElse(null);
        boolean keepsFirst = isLater && old != null && (old.operands.length > 2 || !old.op.fails);
        Op op = catalog.stubbing(method, call.mock.type, fails, keepsFirst ? 2 : 1);
        // A mock of the fixture need not be in the program yet. Any other is, unless a change has dropped it.
        if (op == null || call.mock.op.fixture == null && !program.nodes().contains(call.mock)) {
            return null;
        } else if (keepsFirst) {
            Type[] slots = {call.mock.type, old.slot(1), slot};
            added.add(Node.call(op, slots, new Node[] {call.mock, old.operands[1], answer}));
        } else {
            added.add(Node.call(op, new Type[] {call.mock.type, slot}, new Node[] {call.mock, answer}));
        }
        List<Node> steps = new ArrayList<>(program.insert(Math.min(call.step, program.steps.size() - 1), added).steps);
        steps.remove(old);
        return new Program(steps);
    }

    /** A stubbing with two answers, with only one or the other. */
    static List<Node> halves(Node stubbing, Catalog catalog) {
        List<Node> halves = new ArrayList<>();
        for (int i = 1; stubbing.is(Op.Kind.STUBBING) && stubbing.operands.length > 2 && i <= 2; i++) {
            Op op = catalog.stubbing((Method) stubbing.op.member, stubbing.op.owner, stubbing.op.fails && i == 2, 1);
            Type[] slots = {stubbing.slot(0), stubbing.slot(i)};
            halves.add(Node.call(op, slots, new Node[] {stubbing.operands[0], stubbing.operands[i]}));
        }
        return halves;
    }

    private Method declared(MockCall call) {
        Class<?> owner = catalog.load(call.method.getDeclaringClass().getName());
        String name = call.method.getName();
        return owner == null
                ? null
                : (Method) catalog.declared(owner, name, call.signature().substring(name.length()));
    }

    /** As the mock's type and the call's arguments decide it. */
    private Type resultOf(MockCall call) {
        Method method = declared(call);
        if (method == null) {
            return Object.class;
        }
        Map<Type, Type> bindings = new HashMap<>();
        Type[] parameters = method.getGenericParameterTypes();
        for (int i = 0; i < parameters.length && method.getTypeParameters().length > 0; i++) {
            Object argument = call.arguments[i];
            if (argument instanceof Class) {
                Class<?> named = catalog.load(((Class<?>) argument).getName());
                Types.unify(parameters[i], Types.applied(Class.class, named == null ? Object.class : named), bindings);
            } else if (argument != null) {
                Types.unify(parameters[i], catalog.classOf(argument), bindings);
            }
        }
        bindings.putAll(Types.bindings(Types.as(call.mock.generic(), method.getDeclaringClass())));
        return Types.bound(Types.substitute(method.getGenericReturnType(), bindings));
    }

    /** What the call can throw that a handler on the way to the goal catches. */
    private List<Class<?>> failures(MockCall call) {
        Method method = declared(call);
        List<Class<?>> declared = Arrays.asList(method == null ? new Class<?>[0] : method.getExceptionTypes());
        List<Class<?>> kinds = new ArrayList<>();
        for (CompiledMethod own : generator.goal.entries.depths.keySet()) {
            for (CompiledMethod.Handler handler : own.handlers) {
                Class<?> kind = handler.isFinally ? null : catalog.load(concrete(handler.type));
                boolean isOnTheWay = kind != null && generator.goal.levels().containsKey(handler.edge);
                if (isOnTheWay
                        && (RuntimeException.class.isAssignableFrom(kind)
                                || declared.stream().anyMatch(checked -> checked.isAssignableFrom(kind)))) {
                    kinds.add(kind);
                } else if (isOnTheWay) {
                    Lists.filtered(declared, kind::isAssignableFrom)
                            .forEach(checked -> kinds.add(catalog.load(concrete(checked.getName()))));
                }
            }
        }
        return Lists.filtered(kinds, kind -> kind != null);
    }

    private static String concrete(String exception) {
        return Arrays.stream(CONCRETE)
                .filter(pair -> pair[0].equals(exception))
                .map(pair -> pair[1])
                .findFirst()
                .orElse(exception);
    }
}
