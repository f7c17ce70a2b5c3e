package exlonggen.solver;

import java.lang.reflect.Method;
import java.lang.reflect.Proxy;
import java.util.ArrayList;
import java.util.IdentityHashMap;
import java.util.List;
import java.util.Map;

/** The mocks of one run, made and stubbed by the project's own Mockito, and the calls that they got. */
final class Mocks {
    private static final Class<?> MOCKITO = Library.find("org.mockito.Mockito");
    private static final Class<?> LISTENER = Library.find("org.mockito.listeners.InvocationListener");
    private static final Class<?> MATCHERS = Library.find("org.mockito.ArgumentMatchers");
    /** Mockito 2 or later. */
    static final boolean ARE_AVAILABLE = MOCKITO != null && MATCHERS != null;
    /** From Mockito 5 on, `any()` matches one variadic argument, and it takes the array's class to match all. */
    static final boolean MATCHES_ARRAYS = ARE_AVAILABLE
            && !Library.methods(Library.find("org.mockito.ArgumentMatcher"), "type")
                    .isEmpty();
    /** Mockito takes as long as so many probes. */
    private static final int FUEL = 150;

    private static final int MAX_COMPARED = 20;

    final List<MockCall> calls = new ArrayList<>();
    /** The index of the step that is running. */
    int step;

    private final Map<Object, Node> watched = new IdentityHashMap<>();
    private boolean isStubbing;

    static Object create(Class<?> type) throws ReflectiveOperationException {
        Trace.fuel -= FUEL;
        return Run.unrecorded(() -> Library.call(MOCKITO, "mock", type));
    }

    /** A spy is none: it runs real code. */
    static boolean isMock(Object value) throws ReflectiveOperationException {
        if (!ARE_AVAILABLE || value == null || Literals.isLiteral(value.getClass())) {
            return false;
        }
        Object details = Library.call(MOCKITO, "mockingDetails", new Object[] {value});
        return (Boolean) Library.call(details, "isMock") && !(Boolean) Library.call(details, "isSpy");
    }

    boolean isUnused() {
        return watched.isEmpty();
    }

    /** Records its calls from now on. */
    @SuppressWarnings("unchecked")
    void watch(Node node, Object mock) throws ReflectiveOperationException {
        if (watched.putIfAbsent(mock, node) != null) {
            return;
        }
        Object settings = Library.call(Library.call(MOCKITO, "mockingDetails", mock), "getMockCreationSettings");
        Object listener = Proxy.newProxyInstance(
                LISTENER.getClassLoader(), new Class<?>[] {LISTENER}, (self, method, arguments) -> {
                    if (method.getDeclaringClass() == Object.class) {
                        return method.invoke(this, arguments);
                    }
                    record(node, mock, arguments[0]);
                    return null;
                });
        ((List<Object>) Library.call(settings, "getInvocationListeners")).add(listener);
    }

    private void record(Node node, Object mock, Object report) throws ReflectiveOperationException {
        if (isStubbing || Thread.currentThread() != Trace.runner || Trace.initializers > 0) {
            return;
        }
        Trace.fuel -= FUEL;
        Object invocation = Library.call(report, "getInvocation");
        Method method = (Method) Library.call(invocation, "getMethod");
        Trace.hasDoubleFailed |= (Boolean) Library.call(report, "threwException");
        if (!method.getName().equals("toString")) {
            calls.add(new MockCall(
                    node,
                    mock,
                    method,
                    (Object[]) Library.call(invocation, "getRawArguments"),
                    Library.call(report, "getReturnedValue"),
                    Library.call(report, "getLocationOfStubbing") != null,
                    calls.stream()
                            .limit(MAX_COMPARED)
                            .anyMatch(own -> own.instance == mock && own.method.equals(method)),
                    step));
        }
    }

    /** For any arguments. Which ones the test names is decided when it is printed. The last answer lasts. */
    void stub(Object mock, Method method, Object[] answers, boolean fails) {
        Object answer = answers[answers.length - 1];
        Trace.fuel -= FUEL;
        isStubbing = true;
        try {
            if (!watched.containsKey(mock) || fails && answer == null) {
                throw Trace.abort();
            }
            Object stubber = answers.length > 1 ? Library.call(MOCKITO, "doReturn", answers[0]) : MOCKITO;
            stubber = fails
                    ? Library.call(stubber, "doThrow", new Object[] {new Throwable[] {(Throwable) answer}})
                    : Library.call(stubber, "doReturn", answer);
            Library.call(stubber, "when", mock);
            Class<?>[] parameters = method.getParameterTypes();
            Object[] arguments = new Object[parameters.length];
            for (int i = 0; i < arguments.length; i++) {
                if (MATCHES_ARRAYS && method.isVarArgs() && i == arguments.length - 1) {
                    Library.call(MATCHERS, "any", parameters[i]);
                } else {
                    Library.call(MATCHERS, "any");
                }
                arguments[i] = parameters[i].isPrimitive() ? Literals.convert(0, parameters[i]) : null;
            }
            method.invoke(mock, arguments);
        } catch (ReflectiveOperationException | RuntimeException misuse) {
            forgetMisuse();
            throw Trace.abort();
        } finally {
            isStubbing = false;
        }
    }

    private static void forgetMisuse() {
        try {
            Library.call(MOCKITO, "validateMockitoUsage");
        } catch (ReflectiveOperationException reported) {
            // Reporting it is what makes Mockito forget it.
        }
    }

    /** An inline mock whose calls refer to it is never collected otherwise. */
    void release() {
        try {
            for (Object mock : watched.keySet()) {
                Library.call(Library.call(MOCKITO, "framework"), "clearInlineMock", mock);
            }
        } catch (ReflectiveOperationException older) {
            // Its mocks are subclasses, which need no help.
        }
    }
}
