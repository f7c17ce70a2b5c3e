package exlonggen.solver;

import exlonggen.Json;
import java.util.ArrayDeque;
import java.util.ArrayList;
import java.util.Deque;
import java.util.HashMap;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.function.BooleanSupplier;
import java.util.function.Function;

/** Gives each open goal turns at running programs, until it is reached or has stopped coming nearer. */
final class Search {
    interface Listener {
        void found(Solution solution);

        void failed(Throwable fault);
    }

    /** In units of fuel, so that the same seed gives the same tests on a busy machine. */
    private static final long TURN = 60_000;

    /** Code that is slow in a library, as in making a key, must not keep the other goals waiting. */
    private static final long TURN_NANOS = 500_000_000L;

    private static final long PATIENCE = 40_000_000;
    /** Bounds what fuel does not see: the time that is spent in libraries. */
    private static final long PATIENCE_NANOS = 2_500_000_000L;
    /** After so much work the classes are loaded anew, in case a run has spoilt their static state. */
    private static final long LOADER_LIFE = 24_000_000;

    private static final int CHILDREN = 16;
    private static final int MAX_NODES = 80;
    private static final int MAX_GAPS = 6;
    private static final int MAX_SEARCH_REPLAYS = 6;

    final Archive archive;
    private final Catalog catalog;
    private final Randomness random;
    private final ObjectPool pool;
    private final Generator generator;
    private final Mutator mutator;
    private final Stubbings stubbings;
    private final Gaps gaps;
    private final Fixtures fixtures;
    private final Seeds seeds;
    private final Listener listener;
    private final Map<Integer, Goal> goals = new HashMap<>();
    private final Deque<Goal> queue = new ArrayDeque<>();
    /** Programs that have reached a goal, and wait to be simplified. */
    private final Map<Goal, Program> reached = new LinkedHashMap<>();

    private final Map<Goal, Integer> failedReplays = new HashMap<>();
    private ProjectLoader loader;
    private long work;
    private long loaderStart;
    private boolean wasNovel;
    private BooleanSupplier isTurnOver;

    Search(Catalog catalog, ProjectLoader loader, List<String> hosts, boolean mayCreate, long seed, Listener listener) {
        this.catalog = catalog;
        this.loader = loader;
        this.listener = listener;
        random = new Randomness(seed);
        archive = new Archive(catalog.code.owners.size(), random);
        pool = new ObjectPool(catalog, random);
        generator = new Generator(catalog, pool, random);
        stubbings = new Stubbings(catalog, generator, random);
        gaps = new Gaps(catalog, generator, stubbings, random);
        mutator = new Mutator(catalog, generator, stubbings, random);
        fixtures = new Fixtures(catalog, hosts, mayCreate, program -> new Run(program, this.loader, Trace.FUEL));
        seeds = new Seeds(catalog, generator, random);
    }

    Goal goal(int statement) {
        return goals.computeIfAbsent(statement, key -> new Goal(statement, catalog, fixtures));
    }

    void open(List<Goal> wanted) {
        goals.values().forEach(goal -> goal.isOpen = false);
        queue.clear();
        reached.clear();
        for (Goal goal : wanted) {
            goal.isOpen = true;
            goal.refuse();
            goal.idleWork = goal.idleNanos = 0;
            queue.add(goal);
        }
    }

    /** Whether it was still coming nearer, or had patience left, when the search was stopped. */
    boolean isPending(Goal goal) {
        return queue.contains(goal);
    }

    /** May be called again after its thread was abandoned. */
    void run(BooleanSupplier isStopped) {
        while (!queue.isEmpty() && !isStopped.getAsBoolean()) {
            Goal goal = queue.poll();
            if (!goal.isOpen) {
                continue;
            }
            queue.add(goal);
            if (work - loaderStart > LOADER_LIFE) {
                renewLoader();
            }
            guarded(goal::prepare);
            long startWork = work;
            long startTime = Watchdog.time();
            isTurnOver = () -> Watchdog.time() - startTime > TURN_NANOS || isStopped.getAsBoolean();
            if (goal.validated >= 0) {
                guarded(() -> report(goal, null, placement(goal, this::execute).invalidRequest(), this::execute));
            }
            boolean hasEntries = goal.validated < 0 && goal.entries != null && !goal.entries.list.isEmpty();
            while (hasEntries && work - startWork < TURN && goesOn(goal)) {
                work += Run.OVERHEAD;
                guarded(() -> attempt(goal));
            }
            goal.turns++;
            while (!reached.isEmpty() && !isStopped.getAsBoolean()) {
                Goal next = reached.keySet().iterator().next();
                guarded(() -> finish(next, reached.remove(next)));
            }
            if (goal.isOpen && (!hasEntries || isDry(goal, work - startWork, Watchdog.time() - startTime))) {
                // It stays open, since a run for another goal may yet reach it.
                queue.removeLast();
                goal.timesGivenUp++;
            }
        }
    }

    private boolean goesOn(Goal goal) {
        return !reached.containsKey(goal) && !isTurnOver.getAsBoolean();
    }

    /** Reflection fails in many ways on a class whose libraries are missing. That costs one attempt. */
    private void guarded(Runnable step) {
        try {
            step.run();
        } catch (RuntimeException | LinkageError | StackOverflowError fault) {
            Trace.focus = -1;
            work += TURN / 4;
            listener.failed(fault);
        } catch (OutOfMemoryError leak) {
            renewLoader();
        }
    }

    private void renewLoader() {
        loader = loader.fresh();
        loaderStart = work;
    }

    private boolean isDry(Goal goal, long spentWork, long spentNanos) {
        long progress = 0;
        for (int edge : goal.levels().keySet()) {
            progress += archive.improvements(edge);
        }
        goal.idleWork = progress == goal.progress ? goal.idleWork + spentWork : 0;
        goal.idleNanos = progress == goal.progress ? goal.idleNanos + spentNanos : 0;
        goal.progress = progress;
        int doublings = Math.min(goal.timesGivenUp, 10);
        return goal.idleWork > PATIENCE << doublings || goal.idleNanos > PATIENCE_NANOS << doublings;
    }

    private void attempt(Goal goal) {
        if (goal.found != null) {
            // What failed its check was its form, so it may do in another.
            Program earlier = goal.found;
            goal.found = null;
            explore(goal, usable(goal, earlier));
            return;
        }
        if (goal.seeds == null && goal.turns >= 3) {
            goal.seeds = seeds.of(goal);
        }
        if (goal.seeds != null && !goal.nearMisses.isEmpty()) {
            Json test = goal.nearMisses.poll();
            for (Program seed : NearMisses.read(test.text("name"), test.text("source"), catalog, generator, goal)) {
                seed.nodes().forEach(node -> goal.hints.add(node.value));
                goal.seeds.addFirst(seed);
            }
        }
        int edge = goal.turns == 0 || random.percent(15)
                ? -1
                : random.percent(20) ? neighbouringEdge(goal) : nearestEdge(goal);
        if (goal.seeds != null && !goal.seeds.isEmpty()) {
            explore(goal, goal.seeds.poll());
        } else if (edge >= 0) {
            climb(goal, edge, usable(goal, archive.pick(edge)));
        } else {
            for (int i = 0; i < CHILDREN && goesOn(goal); i++) {
                generator.start(goal, null);
                explore(
                        goal,
                        generator.program(
                                random.percent(75) ? random.early(goal.entries.list) : random.any(goal.entries.list)));
            }
        }
    }

    private Placement placement(Goal goal, Function<Program, Run> runner) {
        return new Placement(goal, catalog, fixtures, generator, stubbings, gaps, runner);
    }

    /** The program, on another fixture if the goal can no longer use its own. */
    private Program usable(Goal goal, Program program) {
        Fixture own = program.fixture();
        return goal.refused.contains(own)
                ? placement(goal, this::execute).moved(program, fixtures.forSearch(own.subject, goal))
                : program;
    }

    /** An edge on the way that some run has come to: near the throw, and not yet worked on too often. */
    private int nearestEdge(Goal goal) {
        int best = -1;
        double least = Double.MAX_VALUE;
        for (Map.Entry<Integer, Integer> level : goal.levels().entrySet()) {
            int edge = level.getKey();
            if (archive.isSeen(edge) && level.getValue() < least) {
                double score = level.getValue()
                        + (archive.isTaken(edge) ? 1 : 0)
                        + Math.log1p(archive.picks(edge))
                        + 3 * random.nextDouble();
                best = score < least ? edge : best;
                least = Math.min(least, score);
            }
        }
        return best;
    }

    /** An edge in the code around the way, since new behaviour there gives new values to the guard. */
    private int neighbouringEdge(Goal goal) {
        int found = -1;
        for (int tries = 0; tries < 12 && (found < 0 || archive.isTaken(found)); tries++) {
            CompiledMethod method = random.early(goal.neighbours);
            int edge = method.edge + random.nextInt(method.endEdge - method.edge);
            found = archive.isSeen(edge) ? edge : found;
        }
        return found;
    }

    /** Tries changes of a program, and goes on from any that comes nearer to an edge. */
    private void climb(Goal goal, int edge, Program parent) {
        float distance = observe(goal, parent, edge);
        boolean keepsCalls = random.percent(40);
        long end = work + 2 * TURN;
        for (int left = CHILDREN; left > 0 && work < end && goesOn(goal); left--) {
            Run run = explore(goal, mutator.mutate(goal, parent, keepsCalls));
            if (run == null) {
                continue;
            }
            float own = Trace.distances[edge];
            if (own < distance
                    || own == distance
                            && run.work < TURN / 8
                            && (wasNovel || run.program.size() < parent.size() + 6 && random.percent(12))) {
                left = own < distance || wasNovel ? CHILDREN : left;
                parent = run.program;
                distance = observe(goal, parent, edge);
            }
        }
    }

    private float observe(Goal goal, Program program, int edge) {
        Trace.focus = edge;
        Run run = execute(program);
        Trace.focus = -1;
        mutator.observe(run, goal.changers.of(edge));
        return Trace.distances[edge];
    }

    private Run execute(Program program) {
        return execute(program, loader);
    }

    private Run execute(Program program, ProjectLoader in) {
        // Loading the project's classes may run long loops outside their initialisers.
        int fuel = in == loader ? Trace.FUEL : 20 * Trace.FUEL;
        Run run = new Run(program, in, fuel);
        if (Trace.readUnordered && !run.statements.isEmpty()) {
            Trace.reverses = true;
            List<Integer> otherwise = new Run(program, in, fuel).statements;
            Trace.reverses = false;
            // Once more, since `Trace` has to tell of the run that is given.
            run = new Run(program, in, fuel);
            run.restsOnOrder = run.statements.retainAll(otherwise);
        }
        work += run.work;
        Runtime heap = Runtime.getRuntime();
        if (run.thrown instanceof OutOfMemoryError && heap.totalMemory() - heap.freeMemory() > heap.maxMemory() / 2) {
            renewLoader();
        }
        return run;
    }

    /** Runs a program, and again with what it was seen to lack. Gives the last run; null if that came to nothing. */
    private Run explore(Goal goal, Program program) {
        Run run = learnFrom(goal, program);
        for (int left = MAX_GAPS; left > 0 && run != null && !reached.containsKey(goal); left--) {
            Program filled = gaps.filled(goal, run);
            if (filled == null || random.percent(15)) {
                break;
            }
            run = learnFrom(goal, filled);
        }
        return run;
    }

    private Run learnFrom(Goal goal, Program program) {
        if (program == null || program.size() > MAX_NODES) {
            return null;
        }
        Run run = execute(program);
        boolean hasEntered = Trace.hits[goal.places.get(0).method.edge] > 0;
        goal.failedStart = run.failedStart != null ? run.failedStart : goal.failedStart;
        if (Trace.unsafeCall != null) {
            goal.unsafeCall = Trace.unsafeCall;
            goal.unsafeRuns += hasEntered ? 1 : 0;
        } else if (hasEntered) {
            goal.entered++;
        }
        if (!run.isValid || Types.NOWHERE.equals(run.program.home())) {
            return null;
        }
        if ((hasEntered || goal.entered == 0) && random.percent(goal.turns < 2 ? 100 : 3)) {
            goal.obstacles.add(run, catalog.code);
        }
        wasNovel = archive.add(run);
        pool.learn(run, wasNovel && run.work < TURN / 4);
        for (int statement : Trace.throwers) {
            Goal thrower = goals.get(statement);
            if (thrower != null && thrower.isOpen) {
                thrower.wasUnordered |= run.restsOnOrder;
                thrower.wasCaught |= !run.restsOnOrder && !run.statements.contains(statement);
                if (thrower.isMetBy(run)
                        && (thrower.given.isEmpty() || !thrower.given.contains(run.program.shape()))
                        && failedReplays.getOrDefault(thrower, 0) < MAX_SEARCH_REPLAYS << thrower.timesGivenUp) {
                    reached.putIfAbsent(thrower, run.program);
                }
            }
        }
        return run;
    }

    /** Simplifies a solution, and reports it if it works from a fresh start, and again after that. */
    private void finish(Goal goal, Program found) {
        goal.prepare();
        // If it cannot be printed, that is not tried for ever.
        failedReplays.merge(goal, 1, Integer::sum);
        Function<Program, Run> runner = this::execute;
        Run run = new Shrinker(goal, catalog, generator, mutator, gaps, runner, false).shrink(found);
        if (run == null || !repeats(goal, run.program)) {
            // Earlier runs have left static state behind, on which the solution may rest.
            renewLoader();
            runner = program -> execute(program, loader.fresh());
            boolean isSteady = repeats(goal, found);
            Program start =
                    isSteady ? found : Program.of(found.steps, found.last().with(found.last().operands));
            run = new Shrinker(goal, catalog, generator, mutator, gaps, runner, true).shrink(start);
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
                : fixtures.existing(goal.subjectOf(placed)).stream()
                        .filter(own -> !goal.refused.contains(own))
                        .findFirst()
                        .orElse(null);
        placed = new ReadableLiterals(goal, catalog, runner, home, seeds.words(goal), placed).apply();
        generator.start(goal, placed.program);
        generator.plainness = 100;
        listener.found(new Solution(goal, placed, catalog, generator, loader, runner));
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
        ProjectLoader fresh = loader.fresh();
        List<Class<?>> thrown = new ArrayList<>();
        for (int i = 0; i < 3; i++) {
            Run run = execute(program, fresh);
            if (!goal.isMetBy(run) || run.program != program) {
                return false;
            }
            thrown.add(run.thrown.getClass());
        }
        return thrown.stream().distinct().count() == 1;
    }
}
