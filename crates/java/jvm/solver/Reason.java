package exlonggen.solver;

import java.util.ArrayList;
import java.util.List;
import java.util.function.Predicate;

/** Why a goal has no solution. */
final class Reason {
    private static final int MAX_NAMED = 4;

    private final Goal goal;
    private final Archive archive;
    private final Catalog catalog;

    Reason(Goal goal, Archive archive, Catalog catalog) {
        this.goal = goal;
        this.archive = archive;
        this.catalog = catalog;
    }

    private boolean wasEntered() {
        return goal.places.stream().anyMatch(place -> archive.isTaken(place.method.edge));
    }

    /** The calls to the machine that decide the branches and handlers which no run took; empty if there are none. */
    private String outsideCalls(String lead) {
        EnvironmentCalls outside = new EnvironmentCalls(catalog.code);
        Predicate<Integer> isMissed = edge -> goal.levels().containsKey(edge) && !archive.isTaken(edge);
        for (CompiledMethod method : goal.entries.depths.keySet()) {
            if (!archive.isTaken(method.edge) || wasEntered() && goal.entries.depths.get(method) > 0) {
                continue;
            }
            Instruction[] code = method.code;
            for (int i = 0; i < code.length; i++) {
                if (code[i].isConditional() && (isMissed.test(code[i].edge) || isMissed.test(code[i].edge + 1))) {
                    outside.behind(method, i);
                }
                for (CompiledMethod.Handler handler : method.handlers) {
                    if (code[i].isCall() && handler.start <= i && i < handler.end && isMissed.test(handler.edge)) {
                        outside.note(method, i);
                    }
                }
            }
        }
        List<String> calls = new ArrayList<>(outside.calls);
        return calls.isEmpty() ? "" : lead + String.join(", ", calls.subList(0, Math.min(calls.size(), MAX_NAMED)));
    }

    private String unmetGuard() {
        boolean wasDecided = goal.levels().entrySet().stream()
                .anyMatch(level -> level.getValue() == 0
                        && archive.isSeen(level.getKey())
                        && goal.places.stream().noneMatch(place -> place.method.edge == level.getKey()));
        return !wasDecided && goal.obstacles.commonest() != null
                ? goal.obstacles.commonest()
                : "its method ran, but no input that was tried "
                        + (goal.guard == null ? "led to it" : "made `" + goal.guard + "` true");
    }

    private boolean meetsUnsafeCall() {
        return goal.unsafeCall != null && (goal.unsafeRuns > 20 && goal.unsafeRuns > goal.entered || !wasEntered());
    }

    private boolean isInUntakenCatch() {
        List<CompiledMethod.Handler> handlers = goal.catches().handlers;
        return !handlers.isEmpty() && handlers.stream().noneMatch(own -> archive.isTaken(own.edge));
    }

    /** Whether what stands in the way is something that other inputs seldom change. Only after a turn. */
    boolean isBeyondInputs() {
        return goal.wasRisky
                || goal.wasAccident
                || goal.wasUnordered
                || goal.wasUnsteady
                || goal.wasCaught
                || meetsUnsafeCall()
                || (wasEntered() ? isInUntakenCatch() || !outsideCalls("").isEmpty() : goal.failedStart != null);
    }

    /** In words for the user. */
    String text() {
        if (goal.places.isEmpty()) {
            return "the compiler removes it as dead code";
        } else if (goal.isGiven) {
            return "the solver found no other way to it";
        } else if (goal.entries == null && goal.turns > 0) {
            return "the solver cannot read the classes around it";
        } else if (goal.turns == 0) {
            return "the time ran out before the solver got to it";
        } else if (goal.validated >= 0) {
            return Request.MOCK_MVC == null || !Mocks.ARE_AVAILABLE
                    ? "only a request reaches it; add spring-test and Mockito to the test dependencies"
                    : "no request was found that breaks one of its constraints and gets as far as their check";
        } else if (goal.wasRisky) {
            return "it takes a file that exists, which the solver does not give to code that may change files";
        } else if (goal.wasAccident) {
            return "only a NullPointerException from a missing set-up made its try block fail";
        } else if (goal.wasUnordered) {
            return "it was reached, but only in one order of a Set.of or Map.of, which differs between JVMs";
        } else if (goal.wasUnsteady) {
            return "it was reached, but not repeatably from a fresh start";
        } else if (goal.wasCaught) {
            return "it was thrown, but always caught or wrapped before it got to the caller";
        } else if (goal.entries.list.isEmpty()) {
            return goal.entries.depths.keySet().stream().anyMatch(CompiledMethod::isInitializer)
                    ? "only a class's initialiser leads to it"
                    : "no method that a test can call leads to it";
        } else if (goal.failedStart != null && !wasEntered()) {
            return goal.failedStart;
        } else if (meetsUnsafeCall()) {
            return "the code on the way to it " + goal.unsafeCall + ", which the solver does not allow";
        } else if (wasEntered()) {
            return isInUntakenCatch()
                    ? "nothing that was tried made its try block fail" + outsideCalls("; it calls ")
                    : outsideCalls("").isEmpty()
                            ? unmetGuard()
                            : outsideCalls("its guard rests on ") + ", which a test's input did not decide";
        } else if (goal.obstacles.commonest() != null) {
            return goal.obstacles.commonest();
        } else if (goal.entries.depths.keySet().stream().anyMatch(method -> archive.isTaken(method.edge))) {
            return "its callers ran, but no input that was tried led to its method"
                    + outsideCalls("; the way there rests on ");
        }
        EntryPoints.Entry nearest = goal.entries.list.get(0);
        String needed = (nearest.receiver == null ? nearest.op.owner : nearest.receiver).getName();
        return !nearest.op.hasReceiver
                ? "no call that leads to it could be run"
                : "the solver could not make the receiver, a " + needed.substring(needed.lastIndexOf('.') + 1);
    }
}
