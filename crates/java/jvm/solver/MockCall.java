package exlonggen.solver;

import java.lang.reflect.Method;
import java.util.Optional;

/** A call that a mock got during a run. */
final class MockCall {
    /** The expression that gives the mock. */
    final Node mock;

    final Object instance;
    /** Of the run's own loader. */
    final Method method;

    final Object[] arguments;
    final Object result;
    final boolean isStubbed;
    /** The mock's method has been called before. */
    final boolean isRepeated;
    /** The index of the step that made it. */
    final int step;

    MockCall(
            Node mock,
            Object instance,
            Method method,
            Object[] arguments,
            Object result,
            boolean isStubbed,
            boolean isRepeated,
            int step) {
        this.mock = mock;
        this.instance = instance;
        this.method = method;
        this.arguments = arguments;
        this.result = result;
        this.isStubbed = isStubbed;
        this.isRepeated = isRepeated;
        this.step = step;
    }

    String signature() {
        return Catalog.signature(method);
    }

    /** Whether the code got Mockito's default answer. */
    boolean isUnanswered() {
        return !isStubbed && method.getReturnType() != void.class;
    }

    boolean gaveNothing() {
        return isUnanswered() && (result == null || Optional.empty().equals(result));
    }
}
