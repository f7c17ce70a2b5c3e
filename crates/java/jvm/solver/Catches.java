package exlonggen.solver;

import exlonggen.Probe;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.HashSet;
import java.util.List;
import java.util.Set;

/** The `catch` blocks that lead straight to a goal, and the calls whose failure they catch. */
final class Catches {
    final List<CompiledMethod.Handler> handlers = new ArrayList<>();
    private final Set<Reference> tried = new HashSet<>();
    /** Where a null has been met that the test did not pass. */
    private final Set<StackTraceElement> unsetAt = new HashSet<>();

    private final Catalog catalog;

    Catches(Goal goal, Catalog catalog) {
        this.catalog = catalog;
        for (CodeMap.Place place : goal.places) {
            for (CompiledMethod.Handler handler : place.method.handlers) {
                if (!handler.isFinally && goal.levels().getOrDefault(handler.edge, 1) == 0) {
                    handlers.add(handler);
                    addCalls(place.method, handler.start, handler.end);
                }
            }
        }
    }

    /** With those of the helpers in its own class. */
    private void addCalls(CompiledMethod method, int start, int end) {
        for (Instruction instruction : Arrays.copyOfRange(method.code, start, end)) {
            Reference call = instruction.reference;
            if (instruction.isCall() && tried.add(call)) {
                CompiledMethod helper =
                        call.owner.equals(method.file.name) ? method.file.method(call.signature()) : null;
                if (helper != null) {
                    addCalls(helper, 0, helper.code.length);
                }
            }
        }
    }

    /** Whether a `try` block calls a method of this type. */
    boolean tries(Class<?> type) {
        return tried.stream().anyMatch(call -> call.owner.equals(type.getName()));
    }

    boolean tries(MockCall call) {
        return tried.stream().anyMatch(own -> own.name.equals(call.method.getName()));
    }

    private static boolean isBroad(CompiledMethod.Handler handler) {
        return handler.type.matches("java\\.lang\\.(Exception|RuntimeException|Throwable)");
    }

    /** The class as which one of them catches an exception. Null if that says nothing of it. */
    Class<?> caughtAs(Class<?> exception) {
        return handlers.stream()
                .filter(handler -> !isBroad(handler))
                .<Class<?>>map(handler -> catalog.load(handler.type))
                .filter(type -> type != null && type.isAssignableFrom(exception))
                .findFirst()
                .orElse(null);
    }

    private static Throwable caught(Run run) {
        return run.thrown.getCause() != null ? run.thrown.getCause() : run.thrown;
    }

    /** Whether the `try` block failed of itself: neither by a test double, nor at a target that it passes on. */
    boolean failedUnasked(Run run) {
        return !handlers.isEmpty() && !run.hasDoubleFailed && run.statements.size() < 2;
    }

    /** Whether a reader could not tell why the `try` block failed, as when a library trips over a mock. */
    boolean failedByChance(Run run) {
        return failedUnasked(run)
                && (!run.mocks.isUnused()
                        || handlers.stream().anyMatch(Catches::isBroad)
                        || Arrays.stream(run.program.last().operands).anyMatch(Node::isNull));
    }

    /** Whether a broad one got a `NullPointerException` that does not need a null from the test. */
    boolean restsOnMissingSetUp(Run run) {
        Throwable caught = caught(run);
        if (caught.getClass() != NullPointerException.class
                || handlers.stream().noneMatch(Catches::isBroad)
                || run.values.containsValue(caught)) {
            return false;
        }
        StackTraceElement site =
                Arrays.stream(Probe.stackOf(caught)).findFirst().orElse(null);
        if (Arrays.stream(run.program.last().operands).noneMatch(Node::isNull)) {
            unsetAt.add(site);
        }
        return unsetAt.contains(site);
    }

    /** The index among the last call's operands of the string that made the `try` block fail, or -1. */
    int culprit(Run run) {
        List<Node> operands = Arrays.asList(run.program.last().operands);
        List<Node> texts = Lists.filtered(operands, node -> node.value instanceof String && failedUnasked(run));
        for (Throwable thrown : Arrays.asList(caught(run), run.thrown)) {
            String message = String.valueOf(Evidence.message(thrown));
            List<Node> quoted = Lists.filtered(texts, node -> message.contains((String) node.value));
            texts = quoted.isEmpty() ? texts : quoted;
        }
        return texts.size() == 1 ? operands.indexOf(texts.get(0)) : -1;
    }
}
