package demo;

import static org.junit.Assert.*;

import java.io.*;
import java.net.*;
import java.nio.file.*;
import java.util.logging.*;
import org.junit.*;

/** What a test may touch outside itself, whatever it makes of the outcome. */
public class EffectCases {
    @Rule public org.junit.rules.TemporaryFolder own = new org.junit.rules.TemporaryFolder();

    private static void throwsAsItShould() { assertThrows(IllegalArgumentException.class, () -> Subject.check(-1)); }

    // negative: verified
    @Test public void usesItsOwnAndTheProjectsFiles() throws Exception {
        Files.copy(Paths.get("data.txt"), own.newFolder().toPath().resolve("copy"));
        assertFalse(new File("missing.txt").exists() || new File("/no/such/folder").exists());
        throwsAsItShould();
    }
    // negative: verified
    @Test public void logs() throws Exception {
        new File("logs").mkdirs();
        FileHandler handler = new FileHandler("logs/app.log", true);
        handler.publish(new LogRecord(Level.INFO, "started"));
        handler.close();
        throwsAsItShould();
    }
    // negative: verified
    @Test public void servesItself() throws Exception {
        try (ServerSocket server = new ServerSocket(0)) { new Socket("localhost", server.getLocalPort()).close(); }
        throwsAsItShould();
    }
    // negative: looks for ~/.app/notes, in your home
    @Test public void looksInTheHome() { new File(System.getProperty("user.home"), ".app/notes").exists(); throwsAsItShould(); }
    // negative: creates ~/.app, in your home
    @Test public void makesAFolder() { new File(System.getProperty("user.home"), ".app").mkdir(); throwsAsItShould(); }
    // negative: creates ~/.java
    @Test public void savesAPreference() { java.util.prefs.Preferences.userRoot().put("a", "b"); throwsAsItShould(); }
    // negative: creates ~/.java
    @Test public void savesItAgain() { java.util.prefs.Preferences.userRoot().put("a", "b"); throwsAsItShould(); }
    // negative: deletes or moves dev.db
    @Test public void deletesAnIgnoredFile() { new File("dev.db").delete(); throwsAsItShould(); }
    // negative: local.db, which is no part
    @Test public void looksForAnIgnoredResource() { assertNull(Subject.class.getResource("/local.db")); throwsAsItShould(); }
    // negative: deletes or moves dev.db
    @Test public void deletesAtExit() { new File("dev.db").deleteOnExit(); throwsAsItShould(); }
    // negative: creates saved
    @Test public void savesAtExit() { Runtime.getRuntime().addShutdownHook(new Thread(new File("saved")::mkdir)); throwsAsItShould(); }
    // negative: deletes or moves dev.db
    @Test public void deletesLater() {
        new java.util.Timer(true).schedule(new java.util.TimerTask() { public void run() { new File("dev.db").delete(); } }, 500);
        throwsAsItShould();
    }
    // negative: looks for .git
    @Test public void looksForTheRepository() { new File(".git").exists(); throwsAsItShould(); }
    // negative: deletes or moves data.txt
    @Test public void deletesTheRealFile() { assertFalse(new File("@PROJECT@/data.txt").delete()); throwsAsItShould(); }
    // negative: creates out.csv
    @Test public void litters() throws Exception { new File("out.csv").createNewFile(); throwsAsItShould(); }
    // negative: $TMPDIR/app.cache, a fixed name
    @Test public void sharesAName() { new File(System.getProperty("java.io.tmpdir"), "app.cache").delete(); throwsAsItShould(); }
    // negative: connects to 127.0.0.1:@PORT@
    @Test public void findsTheServerDown() { assertThrows(IOException.class, () -> new Socket("127.0.0.1", @PORT@)); throwsAsItShould(); }
    // negative: runs /
    @Test public void startsAProcess() throws Exception { new ProcessBuilder("/bin/true").start().waitFor(); throwsAsItShould(); }
    // negative: network interfaces
    @Test public void countsInterfaces() throws Exception { NetworkInterface.getNetworkInterfaces(); throwsAsItShould(); }
}
