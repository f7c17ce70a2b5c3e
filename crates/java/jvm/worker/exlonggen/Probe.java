package exlonggen;

import java.util.ArrayDeque;
import java.util.ArrayList;
import java.util.Deque;
import java.util.HashMap;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.function.Function;

/** What instrumented code calls. It knows which statement threw which object, and who caught it. */
public final class Probe {
    /** Added to a statement's number, so that the solver can tell that from the constants of the statement itself. */
    public static final int MARK = 0x5e700000;
    /** The site of a catch in one of a framework's assertions. */
    static final String ASSERTION = "";
    /** It comes before the site that caught an exception only as the cause of a servlet's. */
    private static final String CAUSE = "cause ";
    /** Only so many of the latest throws and catches are remembered, so that a loop cannot fill the memory. */
    private static final int REMEMBERED = 256;
    private static final int STACKS_PER_STATEMENT = 8;

    private static Record record = new Record();
    private static boolean[] entered = new boolean[0];
    private static boolean keepsStacks;
    private static Function<Hit, Throwable> replacer;

    private Probe() {}

    /** One run of a throw statement. */
    static final class Hit {
        final int statement;
        /** How often the statement had run before. */
        final int ordinal;
        final Throwable object;
        /** Its stack is that of the throw, or null. */
        final Throwable place;

        Hit(int statement, int ordinal, Throwable object, Throwable place) {
            this.statement = statement;
            this.ordinal = ordinal;
            this.object = object;
            this.place = place;
        }
    }

    /** The last place in a test, or in an assertion, that caught an object. */
    static final class Catch {
        final Throwable object;
        final String site;
        final List<Hit> hits;

        Catch(Throwable object, String site, List<Hit> hits) {
            this.object = object;
            this.site = site;
            this.hits = hits;
        }
    }

    /** All that happened between two calls of {@link #take}. */
    static final class Record {
        final Map<Integer, Hit> firstHits = new LinkedHashMap<>();
        final Map<Integer, Throwable> entries = new LinkedHashMap<>();
        final Deque<Catch> catches = new ArrayDeque<>();
        private final Map<Integer, Integer> counts = new HashMap<>();
        private final Deque<Hit> latestHits = new ArrayDeque<>();

        List<Hit> hitsOf(Throwable object) {
            List<Hit> hits = new ArrayList<>();
            for (Hit hit : latestHits) {
                if (hit.object == object) {
                    hits.add(hit);
                }
            }
            return hits;
        }
    }

    /** Stands between {@code throw} and its expression. */
    public static <T extends Throwable> T thrown(int marked, T object) {
        if (object != null) {
            Throwable substitute = note(marked - MARK, object);
            if (substitute != object) {
                throw Probe.<RuntimeException>unchecked(substitute);
            }
        }
        return object;
    }

    /** For a call that returns any {@code T extends RuntimeException}, which javac would else widen to Throwable. */
    public static RuntimeException thrown(int marked, RuntimeException object) {
        // Not by way of the other, so that both leave the same frames on a stack.
        Throwable substitute = object == null ? null : note(marked - MARK, object);
        if (substitute != object) {
            throw Probe.<RuntimeException>unchecked(substitute);
        }
        return object;
    }

    /** What left a check's call, if that is the check failing; else null. */
    public static synchronized Throwable failure(Throwable object, String types, String probed) {
        return isFailure(object, types, probed, !record.hitsOf(object).isEmpty()) ? object : null;
    }

    /**
     * Whether an exception is of one of the types that a check throws, and is not the JVM's own for a null in one of
     * the {@code probed} classes, all of whose throws report. Both are lists of names, parted by spaces.
     */
    public static boolean isFailure(Throwable object, String types, String probed, boolean wasReported) {
        if (object.getClass() == NullPointerException.class && !wasReported) {
            StackTraceElement[] stack = stackOf(object);
            if (stack.length > 0 && lists(probed, stack[0].getClassName())) {
                return false;
            }
        }
        for (Class<?> type = object.getClass(); type != null; type = type.getSuperclass()) {
            String name = type.getName();
            if (lists(types, name.substring(Math.max(name.lastIndexOf('.'), name.lastIndexOf('$')) + 1))) {
                return true;
            }
        }
        return false;
    }

    private static boolean lists(String names, String name) {
        return (" " + names + " ").contains(" " + name + " ");
    }

    /** The first statement of each method that holds a throw. */
    public static void entered(int method) {
        boolean[] seen = entered;
        if (method < seen.length && !seen[method]) {
            seen[method] = true;
            synchronized (Probe.class) {
                record.entries.put(method, new Throwable());
            }
        }
    }

    /** The first instruction of each catch clause of the tests; {@code site} is its file and line. */
    public static synchronized void caught(Throwable object, String site) {
        record.catches.removeIf(earlier -> earlier.object == object);
        remember(record.catches, new Catch(object, site, record.hitsOf(object)));
        if (unwrapped(object) != object) {
            caught(unwrapped(object), CAUSE + site);
        }
    }

    /** What the code threw, where a servlet's framework has wrapped it. */
    static synchronized Throwable unwrapped(Throwable object) {
        String name = object.getClass().getName();
        boolean isWrapper = name.endsWith("ServletException") && record.hitsOf(object).isEmpty();
        return isWrapper && object.getCause() != null ? unwrapped(object.getCause()) : object;
    }

    /** A mock of an exception gives null for its own. */
    public static StackTraceElement[] stackOf(Throwable object) {
        StackTraceElement[] stack = object.getStackTrace();
        return stack == null ? new StackTraceElement[0] : stack;
    }

    /** Forgets all that has happened. */
    public static void reset() {
        take();
    }

    static synchronized Record take() {
        Record taken = record;
        record = new Record();
        entered = new boolean[entered.length];
        return taken;
    }

    /** From now on, keeps the stack of each throw and of the first entry of each of so many methods. */
    static synchronized void keepStacks(int methods) {
        keepsStacks = true;
        entered = new boolean[methods];
    }

    /** From now on, each statement throws what {@code replacement} gives for its hit; null ends that. */
    static synchronized void replaceWith(Function<Hit, Throwable> replacement) {
        replacer = replacement;
    }

    /** Gives what is to be thrown. */
    static synchronized Throwable note(int statement, Throwable object) {
        int ordinal = record.counts.merge(statement, 1, Integer::sum) - 1;
        Throwable place = keepsStacks && ordinal < STACKS_PER_STATEMENT ? new Throwable() : null;
        Hit hit = new Hit(statement, ordinal, object, place);
        record.firstHits.putIfAbsent(statement, hit);
        remember(record.latestHits, hit);
        return replacer == null ? object : replacer.apply(hit);
    }

    private static <T> void remember(Deque<T> latest, T item) {
        if (latest.size() == REMEMBERED) {
            latest.removeFirst();
        }
        latest.addLast(item);
    }

    @SuppressWarnings("unchecked")
    private static <T extends Throwable> T unchecked(Throwable object) throws T {
        throw (T) object;
    }
}
