package exlonggen.solver;

import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.function.Consumer;
import java.util.function.Function;

/** Takes a program that has reached its goal through the steps that make it a solution. */
final class Finisher {
    private static final int MAX_REPLAYS = 6;

    private final Catalog catalog;
    private final Fixtures fixtures;
    private final Generator generator;
    private final Mutator mutator;
    private final Stubbings stubbings;
    private final Gaps gaps;
    private final Seeds seeds;
    private final Runs runs;
    private final Consumer<Solution> listener;
    private final Map<Goal, Integer> failedReplays = new HashMap<>();

    Finisher(
            Catalog catalog,
            Fixtures fixtures,
            Generator generator,
            Mutator mutator,
            Stubbings stubbings,
            Gaps gaps,
            Seeds seeds,
            Runs runs,
            Consumer<Solution> listener) {
        this.catalog = catalog;
        this.fixtures = fixtures;
        this.generator = generator;
        this.mutator = mutator;
        this.stubbings = stubbings;
        this.gaps = gaps;
        this.seeds = seeds;
        this.runs = runs;
        this.listener = listener;
    }

    /** Whether another program for this goal is worth the time. */
    boolean hasPatience(Goal goal) {
        return failedReplays.getOrDefault(goal, 0) < MAX_REPLAYS << goal.timesGivenUp;
    }

    Placement placement(Goal goal, Function<Program, Run> runner) {
        return new Placement(goal, catalog, fixtures, generator, stubbings, gaps, runner);
    }

    /** For a `@Valid`, which takes no search. */
    void sendInvalidRequest(Goal goal) {
        report(goal, null, placement(goal, runs::execute).invalidRequest(), runs::execute);
    }

    /** Simplifies a solution, and reports it if it works from a fresh start, and again after that. */
    void finish(Goal goal, Program found) {
        goal.prepare();
        // If it cannot be printed, that is not tried for ever.
        failedReplays.merge(goal, 1, Integer::sum);
        Function<Program, Run> runner = runs::execute;
        Run run = new Shrinker(goal, catalog, generator, mutator, stubbings, gaps, runner, false).shrink(found);
        if (run == null || !repeats(goal, run.program)) {
            // Earlier runs have left static state behind, on which the solution may rest.
            runs.renewLoader();
            runner = program -> runs.execute(program, runs.loader.fresh());
            boolean isSteady = repeats(goal, found);
            Program start =
                    isSteady ? found : Program.of(found.steps, found.last().with(found.last().operands));
            run = new Shrinker(goal, catalog, generator, mutator, stubbings, gaps, runner, true).shrink(start);
            run = run != null && (isSteady ? repeats(goal, run.program) : callsTwice(run.program)) ? run : null;
        }
        if (run == null) {
            goal.wasUnsteady = true;
            return;
        }
        report(goal, run.program, placement(goal, runner).apply(run), runner);
    }

    /** `found` is the solution before it was placed. Nothing is reported if `placed` is null. */
    private void report(Goal goal, Program found, Run placed, Function<Program, Run> runner) {
        if (placed == null) {
            return;
        }
        Fixture home = placed.program.fixture() != null
                ? placed.program.fixture()
                : fixtures.homes(goal.subjectOf(placed), goal).stream()
                        .findFirst()
                        .orElse(null);
        placed = new ReadableLiterals(goal, catalog, runner, home, seeds.words(goal), placed).apply();
        generator.start(goal, placed.program);
        generator.plainness = 100;
        listener.accept(new Solution(goal, placed, home, catalog, generator, runs.loader, runner));
        failedReplays.remove(goal);
        goal.isOpen = false;
        goal.found = found;
        goal.placed = placed.program;
        goal.isGiven = true;
        if (!(placed.program.fixture() instanceof ExistingFixture)
                && !placed.program.last().is(Op.Kind.REQUEST)) {
            // If it is asked again, this was refused, and dates of the other kind may do better.
            goal.wantsRelativeDates = goal.readsClock && !Dates.isRelative(found);
            goal.given.add(found.shape());
            goal.givenEntries.add(found.last().op);
        }
    }

    /** As a test of a static registry does. It works once in a JVM, which is all that a build asks of it. */
    private static boolean callsTwice(Program program) {
        Op called = program.last().op;
        return program.setUp().stream().anyMatch(step -> step.op == called);
    }

    private boolean repeats(Goal goal, Program program) {
        ProjectLoader fresh = runs.loader.fresh();
        List<Class<?>> thrown = new ArrayList<>();
        for (int i = 0; i < 3; i++) {
            Run run = runs.execute(program, fresh);
            if (!goal.isMetBy(run) || run.program != program) {
                return false;
            }
            thrown.add(run.thrown.getClass());
        }
        return thrown.stream().distinct().count() == 1;
    }
}
