package exlonggen.solver;

import exlonggen.Json;
import java.util.ArrayDeque;
import java.util.Deque;
import java.util.HashMap;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.function.BooleanSupplier;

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

    private static final long QUICK_PATIENCE = 2_000_000;
    /** The goals of a thorough search share it, since each learns from the others' runs. */
    private static final long PATIENCE = 32_000_000;
    /** However many they are. A goal that other inputs are unlikely to reach gets no more. */
    private static final long LEAST_PATIENCE = 4_000_000;
    /** Bounds what fuel does not see: the time that is spent in libraries. */
    private static final long PATIENCE_NANOS = 2_500_000_000L;

    private static final int CHILDREN = 16;
    private static final int MAX_NODES = 80;
    private static final int MAX_GAPS = 6;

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
    private final Runs runs;
    private final Finisher finisher;
    private final Map<Integer, Goal> goals = new HashMap<>();
    private final Deque<Goal> queue = new ArrayDeque<>();
    /** Programs that have reached a goal, and wait to be simplified. */
    private final Map<Goal, Program> reached = new LinkedHashMap<>();

    private long patience;
    private boolean wasNovel;
    private BooleanSupplier isTurnOver;

    Search(Catalog catalog, ProjectLoader loader, List<String> hosts, boolean mayCreate, long seed, Listener listener) {
        this.catalog = catalog;
        runs = new Runs(loader);
        this.listener = listener;
        random = new Randomness(seed);
        archive = new Archive(catalog.code.owners.size(), random);
        pool = new ObjectPool(catalog, random);
        generator = new Generator(catalog, pool, random);
        stubbings = new Stubbings(catalog, generator, random);
        gaps = new Gaps(catalog, generator, stubbings, random);
        mutator = new Mutator(catalog, generator, stubbings, random);
        fixtures = new Fixtures(catalog, hosts, mayCreate, program -> new Run(program, runs.loader, Trace.FUEL));
        seeds = new Seeds(catalog, generator, random);
        finisher = new Finisher(catalog, fixtures, generator, mutator, stubbings, gaps, seeds, runs, listener::found);
    }

    Goal goal(int statement) {
        return goals.computeIfAbsent(statement, key -> new Goal(statement, catalog, fixtures));
    }

    void open(List<Goal> wanted, boolean isThorough) {
        patience = isThorough ? Math.max(PATIENCE / wanted.size(), LEAST_PATIENCE) : QUICK_PATIENCE;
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
            runs.renewOldLoader();
            guarded(goal::prepare);
            long startWork = runs.work;
            long startTime = Watchdog.time();
            isTurnOver = () -> Watchdog.time() - startTime > TURN_NANOS || isStopped.getAsBoolean();
            if (goal.validated >= 0) {
                guarded(() -> finisher.sendInvalidRequest(goal));
            }
            boolean hasEntries = goal.validated < 0 && goal.entries != null && !goal.entries.list.isEmpty();
            while (hasEntries && runs.work - startWork < TURN && goesOn(goal)) {
                runs.work += Run.OVERHEAD;
                guarded(() -> attempt(goal));
            }
            goal.turns++;
            while (!reached.isEmpty() && !isStopped.getAsBoolean()) {
                Goal next = reached.keySet().iterator().next();
                guarded(() -> finisher.finish(next, reached.remove(next)));
            }
            if (goal.isOpen && (!hasEntries || isDry(goal, runs.work - startWork, Watchdog.time() - startTime))) {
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
            runs.work += TURN / 4;
            listener.failed(fault);
        } catch (OutOfMemoryError leak) {
            runs.renewLoader();
        }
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
        return goal.idleWork > patience << doublings
                || goal.idleNanos > PATIENCE_NANOS << doublings
                || goal.idleWork > LEAST_PATIENCE << doublings
                        && Catalog.orElse(new Reason(goal, archive, catalog)::isBeyondInputs, false);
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

    /** The program, on another fixture if the goal can no longer use its own. */
    private Program usable(Goal goal, Program program) {
        Fixture own = program.fixture();
        return goal.refused.contains(own)
                ? finisher.placement(goal, runs::execute).moved(program, fixtures.forSearch(own.subject, goal))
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
        long end = runs.work + 2 * TURN;
        for (int left = CHILDREN; left > 0 && runs.work < end && goesOn(goal); left--) {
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
        Run run = runs.execute(program);
        Trace.focus = -1;
        mutator.observe(run, goal.changers.of(edge));
        return Trace.distances[edge];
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
        Run run = runs.execute(program);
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
                        && finisher.hasPatience(thrower)) {
                    reached.putIfAbsent(thrower, run.program);
                }
            }
        }
        return run;
    }
}
