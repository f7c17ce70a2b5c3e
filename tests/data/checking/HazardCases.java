package demo;

import static org.junit.Assert.*;

import java.io.File;
import java.util.*;
import org.junit.Test;

/** What a test may do to its JVM. A case that follows shows that it cost no other. */
public class HazardCases {
    private static void throwsAsItShould() { assertThrows(IllegalArgumentException.class, () -> Subject.check(-1)); }

    // negative: ends the JVM
    @Test public void exits() { throwsAsItShould(); System.exit(0); }
    // negative: runs out of memory
    @Test public void hoards() { List<long[]> all = new ArrayList<>(); while (true) all.add(new long[1 << 24]); }
    // negative: runs out of time at demo.HazardCases.spins
    @Test public void spins() { while (true) { } }
    // negative: reads standard input
    @Test public void reads() throws Exception { System.in.read(); throwsAsItShould(); }
    // negative: another exception, java.lang.StackOverflowError
    @Test public void recurses() { recurses(); }
    // negative: verified
    @Test public void floods() throws Exception {
        byte[] noise = new byte[1 << 20];
        Arrays.fill(noise, (byte) '{');
        for (int i = 0; i < 50; i++) System.out.write(noise);
        new java.io.FileOutputStream(java.io.FileDescriptor.out).write(noise);
        throwsAsItShould();
    }
    // negative: verified
    @Test public void spoilsGlobals() {
        assertNull(System.setProperty("spoilt", "yes"));
        assertNotEquals(Locale.KOREA, Locale.getDefault());
        Locale.setDefault(Locale.KOREA);
        System.out.close();
        Thread.currentThread().interrupt();
        throwsAsItShould();
    }
    // negative: throws nothing
    @Test public void leavesAThread() {
        new Thread(() -> { while (true) java.util.concurrent.locks.LockSupport.park(); }, "stray").start();
    }
    // negative: verified
    @Test public void findsNoThread() {
        assertTrue(Thread.getAllStackTraces().keySet().stream().noneMatch(thread -> thread.getName().equals("stray")));
        throwsAsItShould();
    }
    // negative: writes to data.txt
    @Test public void emptiesAFile() throws Exception {
        new java.io.FileOutputStream("data.txt").close();
    }
    // negative: verified
    @Test public void findsTheFile() { assertEquals(4, new File("data.txt").length()); throwsAsItShould(); }
}
