package exlonggen;

import java.net.InetAddress;
import java.net.UnknownHostException;
import java.util.Map;

/**
 * What {@link Agent} makes other classes call in place of the JDK's own members. The JDK's classes call it too, so it
 * is on the boot class path, alone, and can name no other class of ours.
 */
public abstract class Hooks {
    /** Set before any class is rewritten. */
    public static volatile Hooks present;

    /** For the one subclass. */
    protected Hooks() {}

    /** Since the epoch. */
    protected abstract long nanoseconds();

    /** Decides the order of {@code Set.of} and {@code Map.of}. */
    protected abstract int salt();

    protected abstract int processors();

    protected abstract long heap();

    protected abstract Map<String, String> variables();

    /** Says that a file, a process, the network or the machine's name is about to be used. */
    protected abstract void reachOutside(boolean mustStop);

    /** What the JVM would do as it ends: a file to delete, or a thread to start. */
    protected abstract void atExit(Object task, boolean isWanted);

    public static void add(String file) {
        present.atExit(file, true);
    }

    public static void add(Thread hook) {
        present.atExit(hook, true);
    }

    public static boolean remove(Thread hook) {
        present.atExit(hook, false);
        return true;
    }

    public static long currentTimeMillis() {
        return present.nanoseconds() / 1_000_000;
    }

    public static long getNanoTimeAdjustment(long seconds) {
        return present.nanoseconds() - seconds * 1_000_000_000;
    }

    public static long SALT32L() {
        return present.salt() & 0xffffffffL;
    }

    public static int SALT() {
        return present.salt();
    }

    public static boolean REVERSE() {
        return (present.salt() & 1) == 0;
    }

    public static int availableProcessors(Runtime runtime) {
        return present.processors();
    }

    public static long maxMemory(Runtime runtime) {
        return present.heap();
    }

    public static Map<String, String> getenv() {
        return present.variables();
    }

    public static String getenv(String name) {
        return present.variables().get(name);
    }

    /** The JDK remembers the answer, so the system is not asked each time. */
    public static InetAddress getLocalHost() throws UnknownHostException {
        present.reachOutside(false);
        return InetAddress.getLocalHost();
    }

    public static void enter() {
        present.reachOutside(true);
    }
}
