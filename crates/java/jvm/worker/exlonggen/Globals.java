package exlonggen;

import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.Locale;
import java.util.Properties;
import java.util.TimeZone;

/** The state of the JVM that a fresh class loader does not renew, as it was before a test. */
final class Globals {
    private static final long GRACE_MILLIS = 50;
    private static final int MAX_THREADS = 64;

    private final TimeZone zone = TimeZone.getDefault();
    private final Locale locale = Locale.getDefault();
    private final Locale display = Locale.getDefault(Locale.Category.DISPLAY);
    private final Locale format = Locale.getDefault(Locale.Category.FORMAT);
    private final Properties properties = (Properties) System.getProperties().clone();
    private final Thread.UncaughtExceptionHandler handler = Thread.getDefaultUncaughtExceptionHandler();
    private final List<Thread> threads = threads();

    /** False if the test left a thread behind, which only the end of this JVM can stop. */
    boolean restore(ProjectClasses project) throws InterruptedException {
        System.setProperties(properties);
        TimeZone.setDefault(zone);
        Locale.setDefault(locale);
        Locale.setDefault(Locale.Category.DISPLAY, display);
        Locale.setDefault(Locale.Category.FORMAT, format);
        Thread.setDefaultUncaughtExceptionHandler(handler);
        Channel.muteSystemStreams();
        for (Thread thread : threads()) {
            if (!threads.contains(thread) && !isIdleHelper(thread, project)) {
                thread.join(GRACE_MILLIS);
                if (thread.isAlive() && !isIdleHelper(thread, project)) {
                    return false;
                }
            }
        }
        return threads().size() <= MAX_THREADS;
    }

    /** Even an idle one may have work scheduled. */
    boolean hasNewThreads() {
        return !threads.containsAll(threads());
    }

    /** Libraries and the JDK start pools and cleaners on first use, and would again in a new JVM. */
    private static boolean isIdleHelper(Thread thread, ProjectClasses project) {
        return thread.isDaemon()
                && thread.getState() != Thread.State.RUNNABLE
                && Arrays.stream(thread.getStackTrace()).noneMatch(frame -> project.has(frame.getClassName()));
    }

    private static List<Thread> threads() {
        ThreadGroup root = Thread.currentThread().getThreadGroup();
        while (root.getParent() != null) {
            root = root.getParent();
        }
        Thread[] all = new Thread[2 * root.activeCount() + 8];
        return new ArrayList<>(Arrays.asList(all).subList(0, root.enumerate(all)));
    }
}
