package exlonggen.solver;

import exlonggen.Json;
import java.util.ArrayDeque;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Collection;
import java.util.Deque;
import java.util.HashMap;
import java.util.HashSet;
import java.util.LinkedHashMap;
import java.util.LinkedHashSet;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.function.Predicate;

/** A throw statement that is to be reached: what the code says of the way there, and how the search has fared. */
final class Goal {
    private static final int MAX_ENTRIES = 24;
    private static final int MAX_NEIGHBOURS = 60;

    final int statement;
    String packageName;
    List<CodeMap.Place> places;
    /** The index of the handler's parameter that Spring has to reject; -1 if it is a place in the code. */
    int validated = -1;
    /** Null until `prepare`. */
    EntryPoints entries;
    /** The constants of the methods on the way, and of those that they call, nearest first. */
    final Hints hints = new Hints();
    /** The methods on the way and those that they call, nearest first. */
    List<CompiledMethod> neighbours;
    /** The fields that its guard names, which are printed in place of their values. */
    final List<Op> namedConstants = new ArrayList<>();

    final StateChangers changers;

    boolean isOpen;
    int turns;
    /** The work since it last came nearer, the processor time that this took, and the mark by which that is told. */
    long idleWork;

    long idleNanos;
    long progress;
    /** How often the search has given it up. Each time doubles its patience. */
    int timesGivenUp;

    boolean wasCaught;
    boolean wasUnsteady;
    boolean wasRisky;
    boolean wasAccident;
    /** Of its runs that entered its method, how many met an unsafe call, and how many did not. */
    int unsafeRuns;

    int entered;
    /** What the last unsafe call does, and its name. */
    String unsafeCall;
    /** Why a class that one of its runs needed could not be initialised. */
    String failedStart;

    boolean wasUnordered;
    boolean readsClock;
    boolean usesFiles;
    boolean wantsRelativeDates;
    /** Existing tests that have yet to be tried; null until they are read. */
    Deque<Program> seeds;
    /** A model's tests that have yet to be read, each with its class's `name` and its `source`. */
    final Deque<Json> nearMisses = new ArrayDeque<>();
    /** The solutions that were given, and their last calls. */
    final Set<String> given = new HashSet<>();

    final Set<Op> givenEntries = new HashSet<>();
    boolean isGiven;

    /** The fixtures on which a solution failed its check, and whether a request did. */
    final Set<Fixture> refused = new HashSet<>();

    boolean avoidsRequests;
    /** The last solution, as it was before it was moved to a test class, and after. */
    Program found;

    Program placed;
    final Obstacles obstacles = new Obstacles();
    /** The condition under which it throws, as Java; null if that is not known. */
    String guard;

    private final Catalog catalog;
    private final Fixtures fixtures;
    private CompiledMethod required;
    private Map<Integer, Integer> levels;
    private Catches catches;

    Goal(int statement, Catalog catalog, Fixtures fixtures) {
        this.fixtures = fixtures;
        this.statement = statement;
        this.catalog = catalog;
        changers = new StateChangers(catalog, this);
        places = catalog.code.placesOf(statement);
        packageName = places.isEmpty() ? "" : places.get(0).method.file.packageName();
    }

    /** For a `@Valid`, which has no instruction of its own. */
    void standAt(CompiledMethod handler, int parameter) {
        validated = parameter;
        places = Arrays.asList(new CodeMap.Place(handler, 0));
        packageName = handler.file.packageName();
    }

    /** Reads the code around it. This waits for its first turn, so that a large project's first tests come soon. */
    void prepare() {
        if (entries != null) {
            return;
        }
        Set<CompiledMethod> holders = new LinkedHashSet<>();
        places.forEach(place -> holders.add(place.method));
        entries = new EntryPoints(catalog, packageName, holders, MAX_ENTRIES, 2);
        Set<CompiledMethod> near = new LinkedHashSet<>();
        for (CompiledMethod method : entries.depths.keySet()) {
            if (near.size() < MAX_NEIGHBOURS) {
                near.addAll(withCallees(withCallees(Arrays.asList(method))));
            }
        }
        neighbours = new ArrayList<>(near);
        neighbours.forEach(method -> hints.read(method, catalog));
        readsClock = neighbours.stream().anyMatch(method -> calls(method, Dates::readsClock));
        usesFiles = neighbours.stream().anyMatch(method -> calls(method, UnsafeCall::usesFile));
        for (CompiledMethod holder : holders) {
            readsClock |= holder.file.methods().stream().anyMatch(method -> calls(method, Dates::takesSystemClock));
            holder.file.methods().stream()
                    .filter(method -> method.isInitializer() || method.isConstructor())
                    .forEach(method -> hints.read(method, catalog));
        }
        wantsRelativeDates = readsClock;
    }

    private static boolean calls(CompiledMethod method, Predicate<Reference> isWanted) {
        return Arrays.stream(method.code).anyMatch(own -> own.isCall() && isWanted.test(own.reference));
    }

    /** From now on only a test that calls this method will do. */
    void insistOn(CompiledMethod method) {
        prepare();
        required = method;
        List<EntryPoints.Entry> own = Lists.filtered(entries.list, entry -> entry.op.body == method);
        entries.list.clear();
        entries.list.addAll(
                own.isEmpty() ? new EntryPoints(catalog, packageName, Arrays.asList(method), 1, 2).list : own);
        hints.read(method, catalog);
    }

    /** The one to search with, or null. */
    Fixture fixtureFor(EntryPoints.Entry entry) {
        Class<?> subject = Types.topLevel(entry.receiver != null ? entry.receiver : entry.op.owner);
        return Types.isUnderTest(subject) ? fixtures.forSearch(subject, this) : null;
    }

    /** The top-level class that a solution tests. */
    Class<?> subjectOf(Run run) {
        Node last = run.program.last();
        Object receiver = last.op.hasReceiver ? run.values.get(last.operands[0]) : null;
        Class<?> own = receiver == null ? last.op.owner : catalog.classOf(receiver);
        boolean isOwn = catalog.code.classes.containsKey(own.getName()) || run.entered < 0;
        return Types.topLevel(isOwn ? own : catalog.load(catalog.code.owners.get(run.entered).file.name));
    }

    /** Whether a class holds the throw, and so must not be mocked. */
    boolean isAbout(Class<?> type) {
        return places.stream().anyMatch(place -> place.method.file.name.equals(type.getName()));
    }

    /** The last solution failed its check, so the next one leans on less. */
    void refuse() {
        if (placed != null && validated >= 0) {
            refused.add(placed.fixture());
        } else if (placed != null && placed.last().is(Op.Kind.REQUEST)) {
            avoidsRequests = true;
        } else if (placed != null && placed.fixture() instanceof ExistingFixture) {
            refused.add(placed.fixture());
        } else {
            found = null;
        }
        placed = null;
    }

    /** Only after `prepare`. */
    Catches catches() {
        return catches = catches != null ? catches : new Catches(this, catalog);
    }

    boolean isMetBy(Run run) {
        if (validated >= 0) {
            return run.isValid && run.response != null && run.thrown != null && Request.isViolation(run.thrown);
        } else if (!run.statements.contains(statement) || required != null && run.entered != required.edge) {
            return false;
        }
        if (entries != null && catches().restsOnMissingSetUp(run)) {
            wasAccident = true;
            return false;
        }
        Fixture fixture = run.program.fixture();
        Class<?> subject = fixture == null && run.mocks.isUnused() ? null : subjectOf(run);
        if (fixture != null && (refused.contains(fixture) || !fixture.serves(subject))
                || subject != null
                        && run.program.nodes().stream().anyMatch(own -> own.isMock() && own.type == subject)) {
            return false;
        }
        // If its guard were ever lost, such a test would change its owner's files.
        boolean isRisky = run.entered >= 0
                && catalog.code.mayWrite(catalog.code.owners.get(run.entered))
                && run.namesExistingFile();
        wasRisky |= isRisky;
        return !isRisky;
    }

    private Set<CompiledMethod> withCallees(Collection<CompiledMethod> methods) {
        Set<CompiledMethod> all = new LinkedHashSet<>(methods);
        methods.forEach(method -> all.addAll(catalog.code.callees(method)));
        return all;
    }

    /** For each edge from which the throw can be reached, how many more choices and calls lie between them. */
    Map<Integer, Integer> levels() {
        if (levels == null) {
            levels = new LinkedHashMap<>();
            Map<CompiledMethod, List<int[]>> exits = new HashMap<>();
            places.forEach(place -> exits.computeIfAbsent(place.method, key -> new ArrayList<>())
                    .add(new int[] {place.index, 0}));
            for (CompiledMethod method : entries.depths.keySet()) {
                int level = measure(method, exits.getOrDefault(method, new ArrayList<>()));
                for (CodeMap.Place call : entries.callers.get(method)) {
                    exits.computeIfAbsent(call.method, key -> new ArrayList<>()).add(new int[] {call.index, level + 1});
                }
            }
        }
        return levels;
    }

    /** Spreads levels backwards from some instructions, and gives that of the method's start. */
    private int measure(CompiledMethod method, List<int[]> exits) {
        Instruction[] code = method.code;
        int far = 1 << 20;
        int[] level = new int[code.length + 1];
        Arrays.fill(level, far);
        exits.forEach(exit -> level[exit[0]] = Math.min(level[exit[0]], exit[1]));
        for (boolean changed = true; changed; ) {
            changed = false;
            for (int i = code.length - 1; i >= 0; i--) {
                int next = code[i].fallsThrough() ? level[i + 1] : far;
                for (int target : code[i].targets) {
                    next = Math.min(next, level[target]);
                }
                next += code[i].edge >= 0 ? 1 : 0;
                for (CompiledMethod.Handler handler : method.handlers) {
                    if (handler.start <= i && i < handler.end && code[i].mayThrow()) {
                        next = Math.min(next, level[handler.target] + 1);
                    }
                }
                changed |= next < level[i];
                level[i] = Math.min(level[i], next);
            }
        }
        levels.put(method.edge, level[0]);
        method.handlers.forEach(handler -> levels.put(handler.edge, level[handler.target]));
        for (int i = 0; i < code.length; i++) {
            int edge = code[i].edge;
            if (code[i].isConditional()) {
                levels.put(edge++, level[i + 1]);
            }
            for (int j = 0; edge >= 0 && j < code[i].targets.length; j++) {
                levels.put(edge + j, level[code[i].targets[j]]);
            }
        }
        levels.values().removeIf(value -> value >= far);
        return level[0];
    }
}
