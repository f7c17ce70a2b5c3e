package exlonggen.solver;

import exlonggen.Probe;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Collection;
import java.util.Collections;
import java.util.LinkedHashSet;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.concurrent.CopyOnWriteArrayList;
import java.util.regex.Pattern;

/**
 * What the instrumented code reports during one run: the edges that it took, how near it came to the others, the
 * values that it compared, and what it threw. An edge is one outcome of a branch, a handler, or a method's start.
 */
public final class Trace {
    /** Ends a run. Code that catches it meets it again at its next probe. */
    static final class Abort extends Error {
        private static final long serialVersionUID = 1;

        Abort() {
            super(null, null, false, false);
        }
    }

    /** Two values that were compared, either of which might be put in the other's place. */
    static final class Comparison {
        final Object left;
        final Object right;

        Comparison(Object left, Object right) {
            this.left = left;
            this.right = right;
        }
    }

    static final Abort ABORT = new Abort();
    static final int FUEL = 60_000;
    private static final int MAX_ARRAY = 1 << 20;
    private static final int MAX_PATTERN = 8000;
    static final int MAX_THREADS = 150;
    private static final int MAX_COMPARISONS = 96;
    /** A switch with more cases reports only the one that was taken. */
    private static final int MAX_CASES = 16;
    /** What `Set.of` and `Map.of` give, and the views of such a map. */
    private static final Pattern UNORDERED =
            Pattern.compile("java\\.util\\.(ImmutableCollections\\$.*|AbstractMap\\$1)");

    private static final ThreadLocal<int[]> FUEL_OF_THREAD = ThreadLocal.withInitial(() -> new int[] {FUEL / 10});

    static Thread runner;
    static int fuel;
    static boolean isAborted;
    /** Lazy initialisation may take far longer than a run, and must not be cut short. */
    static int initializers;

    /** What the run did, or was about to do, that no test may. */
    static String unsafeCall;
    /** Its last call on a file that was let through, for {@link Effects} to judge. */
    static String fileCall;
    /** The last variable that an initialiser asked for in vain. */
    static String unsetVariable;

    private static final List<String> CALLS = new CopyOnWriteArrayList<>();
    /** Whether the run went through a collection whose order differs between JVMs, and whether to turn that round. */
    static boolean readUnordered;

    static boolean reverses;
    static boolean namesPaths;
    static boolean hasDoubleFailed;
    private static boolean madeTemporary;
    static int firstMethod;
    static final List<Object> thrown = new ArrayList<>();
    static final List<Integer> throwers = new ArrayList<>();

    static int[][] cases;
    static float[] distances;
    static int[] hits;
    static int[] seen;
    static int seenCount;

    /** While an edge is in focus, comparisons are recorded, and the nearest at that edge is kept apart. */
    static int focus = -1;

    static Comparison atFocus;
    static final List<Comparison> comparisons = new ArrayList<>();
    private static Number wideLeft = 0;
    private static Number wideRight = 0;
    private static double wideGap;

    private Trace() {}

    static void prepare(int edges) {
        cases = new int[edges][];
        distances = new float[edges];
        hits = new int[edges];
        seen = new int[edges];
        Arrays.fill(distances, Float.POSITIVE_INFINITY);
    }

    static void reset(int allowance) {
        while (seenCount > 0) {
            int edge = seen[--seenCount];
            distances[edge] = Float.POSITIVE_INFINITY;
            hits[edge] = 0;
        }
        fuel = allowance;
        isAborted = madeTemporary = namesPaths = readUnordered = hasDoubleFailed = false;
        initializers = 0;
        unsafeCall = fileCall = unsetVariable = null;
        atFocus = null;
        thrown.clear();
        throwers.clear();
        comparisons.clear();
    }

    static Abort abort() {
        isAborted = true;
        fuel = 0;
        return ABORT;
    }

    /** Whether the probe that calls this is to be recorded. */
    private static boolean counts() {
        if (Thread.currentThread() != runner) {
            // A thread that a run has left behind, such as a poller, would take the processor from the search.
            if (Thread.currentThread() instanceof Watchdog.Watched
                    || --FUEL_OF_THREAD.get()[0] < 0) {
                throw ABORT;
            }
            return false;
        } else if (initializers > 0) {
            return false;
        } else if (--fuel < 0) {
            throw abort();
        }
        return true;
    }

    private static void near(int edge, float distance) {
        if (distance < distances[edge]) {
            if (distances[edge] == Float.POSITIVE_INFINITY) {
                seen[seenCount++] = edge;
            }
            distances[edge] = distance;
        }
    }

    private static void take(int edge) {
        near(edge, 0);
        hits[edge]++;
    }

    private static void record(Object left, Object right) {
        if (comparisons.size() == MAX_COMPARISONS) {
            // Every other one goes, so that the latest are the most.
            int[] index = {0};
            comparisons.removeIf(old -> index[0]++ % 2 == 0);
        }
        comparisons.add(new Comparison(left, right));
    }

    private static void record(Number left, Number right, int missed, float distance) {
        if (missed == focus && distance < distances[missed]) {
            atFocus = new Comparison(left, right);
        }
        record(left, right);
    }

    /** `relation` counts from `ifeq`: ==, !=, <, >=, >, <=. Gives the edge that was not taken. */
    private static int decide(int sign, int relation, int edge) {
        boolean holds = (relation < 2 ? sign == 0 : relation < 4 ? sign < 0 : sign > 0) == (relation % 2 == 0);
        take(holds ? edge + 1 : edge);
        return holds ? edge : edge + 1;
    }

    public static void step() {
        counts();
    }

    public static void enter(int edge) {
        if (counts()) {
            firstMethod = firstMethod < 0 ? edge : firstMethod;
            take(edge);
        }
    }

    public static void caught(int edge) {
        if (!isAborted && Thread.currentThread() == runner && initializers == 0) {
            take(edge);
        }
    }

    public static void branch(int value, int relation, int edge) {
        branch(value, 0, relation, edge);
    }

    public static void branch(int left, int right, int relation, int edge) {
        if (counts()) {
            int missed = decide(Integer.compare(left, right), relation, edge);
            float distance = 1 + Math.abs((long) left - right);
            if (focus >= 0 && (missed == focus || right != 0 || left != 0 && left != 1)) {
                record(left, right, missed, distance);
            }
            near(missed, distance);
        }
    }

    public static void branchOnWide(int sign, int relation, int edge) {
        if (counts()) {
            int missed = decide(sign, relation, edge);
            float distance = wideGap < Float.MAX_VALUE ? 1 + (float) wideGap : Float.MAX_VALUE;
            if (focus >= 0) {
                record(wideLeft, wideRight, missed, distance);
            }
            near(missed, distance);
        }
    }

    public static int compare(long left, long right) {
        wideGap = Math.abs((double) left - right);
        if (focus >= 0) {
            wideLeft = left;
            wideRight = right;
        }
        return Long.compare(left, right);
    }

    public static int compareOrLess(double left, double right) {
        wideGap = Math.abs(left - right);
        if (focus >= 0) {
            wideLeft = left;
            wideRight = right;
        }
        return left > right ? 1 : left == right ? 0 : -1;
    }

    public static int compareOrGreater(double left, double right) {
        return compareOrLess(left, right) == 0 ? 0 : left < right ? -1 : 1;
    }

    public static int compareOrLess(float left, float right) {
        return compareOrLess((double) left, right);
    }

    public static int compareOrGreater(float left, float right) {
        return compareOrGreater((double) left, right);
    }

    public static void same(Object left, Object right, int relation, int edge) {
        if (counts()) {
            near(decide(left == right ? 0 : 1, relation, edge), 1);
        }
    }

    public static void select(int value, int edge) {
        if (counts()) {
            int[] keys = cases[edge];
            int found = Arrays.binarySearch(keys, value);
            take(edge + (found < 0 ? keys.length : found));
            near(edge + keys.length, 1);
            for (int i = 0; i < keys.length && (keys.length <= MAX_CASES || hits[edge + Math.max(found, 0)] < 2); i++) {
                float distance = 1 + Math.abs((long) value - keys[i]);
                if (focus >= 0 && i != found) {
                    record(value, keys[i], edge + i, distance);
                }
                near(edge + i, distance);
            }
        }
    }

    /** Before `equals`, `startsWith`, a look-up and the like. Only the JDK's own collections are looked into. */
    public static void match(Object receiver, Object argument) {
        if (focus < 0 || !(argument instanceof String || argument instanceof Character) || !counts()) {
            return;
        }
        String kind = receiver == null ? "" : receiver.getClass().getName();
        if (receiver instanceof String || receiver instanceof Character) {
            record(receiver.toString(), argument.toString());
        } else if (kind.startsWith("java.util.") && !kind.contains("Collections$")) {
            Object keys = receiver instanceof Map ? ((Map<?, ?>) receiver).keySet() : receiver;
            Object[] known = keys instanceof Collection ? ((Collection<?>) keys).toArray() : new Object[0];
            for (int i = 0; i < known.length; i += 1 + known.length / 8) {
                if (known[i] instanceof String || known[i] instanceof Character) {
                    record(argument.toString(), known[i].toString());
                }
            }
        }
    }

    public static void search(Object text, int character) {
        match(text, (char) character);
    }

    public static void matchPattern(Object receiver, Object argument) {
        if (focus >= 0 && argument instanceof String && counts()) {
            if (receiver instanceof Pattern) {
                record(argument, new RegexSampler(receiver.toString()));
            } else if (receiver instanceof String) {
                record(receiver, new RegexSampler((String) argument));
            }
        }
    }

    public static void thrown(Object exception, int statement) {
        if (counts() && exception != null && thrown.size() < 256) {
            thrown.add(exception);
            throwers.add(statement);
        }
    }

    /** Takes the place of `Probe.failure`. */
    public static Throwable failure(Throwable exception, String types, String probed) {
        boolean isOwn = Thread.currentThread() == runner;
        boolean wasReported = isOwn && thrown.stream().anyMatch(earlier -> earlier == exception);
        return Probe.isFailure(exception, types, probed, wasReported) ? exception : null;
    }

    public static void allocate(int length) {
        if (counts()) {
            fuel -= Math.min(Math.max(length, 0), MAX_ARRAY) >> 8;
            if (length > MAX_ARRAY) {
                throw abort();
            }
        }
    }

    /** The JDK takes quadratic time over a pattern of plain text. */
    public static void compile(Object pattern) {
        if (pattern != null && ((String) pattern).length() > MAX_PATTERN && counts()) {
            throw abort();
        }
    }

    /** Before `iterator` and `stream`, with their receiver, which it replaces. */
    public static Object inOrder(Object receiver) {
        if (!(receiver instanceof Set)
                || !UNORDERED.matcher(receiver.getClass().getName()).matches()) {
            return receiver;
        }
        readUnordered = true;
        List<Object> elements = new ArrayList<>((Collection<?>) receiver);
        Collections.reverse(elements);
        return reverses && initializers == 0 ? new LinkedHashSet<>(elements) : receiver;
    }

    /** What `unsafeCall` is to be given for a call. */
    static synchronized int numberOf(Reference call) {
        if (!CALLS.contains(call.spelling())) {
            CALLS.add(call.spelling());
        }
        return CALLS.indexOf(call.spelling());
    }

    public static void unsafeCall(int ordinal, int call) {
        UnsafeCall met = UnsafeCall.values()[ordinal];
        madeTemporary |= CALLS.get(call).contains(".createTemp");
        boolean isJudged =
                met == UnsafeCall.WRITE || met == UnsafeCall.DATABASE || met == UnsafeCall.REMOVE && madeTemporary;
        boolean usesFile = !namesPaths && (met == UnsafeCall.READ || isJudged && Effects.ARE_SEEN);
        if (initializers > 0 && met != UnsafeCall.EXIT
                || met == UnsafeCall.THREAD && Thread.activeCount() < MAX_THREADS) {
            return;
        } else if (!usesFile) {
            unsafeCall = met.description + " (" + CALLS.get(call) + ")";
            throw abort();
        } else if (fileCall == null) {
            // Those so far are of earlier runs, and of the search itself.
            Effects.take();
        }
        fileCall = CALLS.get(call);
    }

    public static void variable(Object name) {
        if (initializers > 0 && name != null && System.getenv((String) name) == null) {
            unsetVariable = (String) name;
        }
    }

    public static void startInitializer() {
        initializers += Thread.currentThread() == runner ? 1 : 0;
    }

    public static void endInitializer() {
        initializers -= Thread.currentThread() == runner ? 1 : 0;
    }
}
