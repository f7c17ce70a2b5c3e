package exlonggen.solver;

import java.lang.management.ManagementFactory;
import java.lang.management.ThreadMXBean;
import java.util.concurrent.atomic.AtomicBoolean;

/** Runs the search on a thread of its own, and ends the runs that no probe can: those stuck outside the project. */
final class Watchdog {
    /** A thread that runs the search, or that did until it was abandoned. */
    static final class Watched extends Thread {
        Watched(Runnable work) {
            super(null, work, "search", 1 << 20);
            setDaemon(true);
        }
    }

    /** A run could not be ended, so that the process has to. */
    static final class Stuck extends Exception {
        private static final long serialVersionUID = 1;
    }

    private static final long TICK_MILLIS = 10;
    private static final int TICKS_TO_INTERRUPT = 5;
    private static final int TICKS_TO_ABANDON = 30;
    /** How much longer an initialiser or a fixture may wait. */
    private static final int TICKS_TO_START = 1000;

    private static final long MAX_RUN_NANOS = 1_000_000_000L;
    private static final long MAX_INITIALIZER_NANOS = 15_000_000_000L;
    private static final ThreadMXBean THREADS = ManagementFactory.getThreadMXBean();

    /** Odd while code under test runs. */
    static volatile long phase;
    /** The call that is being made, which is blamed if it never ends. */
    static Node current;
    /** The call is into a framework, which is slow the first time. */
    static volatile boolean isPatient;

    private Watchdog() {}

    /** The processor time of this thread, so that a busy machine changes no decision. */
    static long time() {
        return THREADS.isCurrentThreadCpuTimeSupported() ? THREADS.getCurrentThreadCpuTime() : System.nanoTime();
    }

    /** Calls `work` again on a new thread whenever one is abandoned, until it returns. */
    static void run(Runnable work, Thread.UncaughtExceptionHandler failed) throws InterruptedException, Stuck {
        AtomicBoolean wasStopped = new AtomicBoolean();
        Thread thread;
        do {
            thread = Trace.runner = new Watched(work);
            thread.setUncaughtExceptionHandler((ended, error) -> {
                // Being stopped may take effect just after the run, where nothing catches it.
                wasStopped.set(error.getClass().getName().equals("java.lang.ThreadDeath"));
                if (ended == Trace.runner && !wasStopped.get()) {
                    failed.uncaughtException(ended, error);
                }
            });
            phase += phase % 2;
            thread.start();
        } while (!watch(thread) || wasStopped.getAndSet(false));
    }

    /** Up to Java 19 a thread can be stopped wherever it is, which saves what the search has learnt. */
    private static boolean stop(Thread thread) {
        Trace.abort();
        current.op.stall(current);
        try {
            Thread.class.getMethod("stop").invoke(thread);
            return true;
        } catch (ReflectiveOperationException removed) {
            return false;
        }
    }

    @SuppressWarnings("deprecation") // `Thread.getId` has no successor before Java 19.
    private static boolean watch(Thread thread) throws InterruptedException, Stuck {
        long watched = -1;
        long since = 0;
        boolean wasStarting = false;
        for (int idle = 0; thread.isAlive(); thread.join(TICK_MILLIS)) {
            long now = phase;
            boolean isStarting = Trace.initializers > 0 || isPatient;
            long time =
                    THREADS.isThreadCpuTimeSupported() ? THREADS.getThreadCpuTime(thread.getId()) : System.nanoTime();
            if (THREADS.getThreadCount() > 3 * Trace.MAX_THREADS) {
                throw new Stuck();
            } else if (now != watched || now % 2 == 0 || wasStarting && !isStarting) {
                watched = now;
                since = time;
                idle = 0;
            } else if (time - since > (isStarting ? MAX_INITIALIZER_NANOS : MAX_RUN_NANOS)) {
                // The second time, it has outlived being stopped.
                if (Trace.isAborted && idle < 0 || !stop(thread)) {
                    throw new Stuck();
                }
                since = time;
                idle = -1;
            } else if (thread.getState() != Thread.State.RUNNABLE) {
                int grace = isStarting ? TICKS_TO_START : 0;
                if (++idle == grace + TICKS_TO_INTERRUPT) {
                    Trace.abort();
                    current.op.stall(current);
                    thread.interrupt();
                } else if (idle >= grace + TICKS_TO_ABANDON) {
                    current.op.stall(current);
                    return false;
                }
            }
            wasStarting = isStarting;
        }
        return true;
    }
}
