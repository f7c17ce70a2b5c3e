package shop;

import java.io.FileOutputStream;
import java.io.IOException;
import java.math.BigInteger;
import java.util.concurrent.Semaphore;

public class Hazards {
    private static int calls;

    public static void risky(int choice) throws InterruptedException {
        if (choice == 0) while (true) {}
        if (choice == 1) System.exit(1);
        if (choice == 2) new StringBuilder(Integer.MAX_VALUE - 9).append(new long[1 << 30]);
        if (choice == 3) Thread.sleep(Long.MAX_VALUE);
        if (choice == -1) risky(choice);
        if (choice == 7001) throw new IllegalArgumentException(); // risky(7001)
    }

    public static void block(int choice) {
        if (choice == 1) new Semaphore(0).acquireUninterruptibly();
        if (choice == 7002) throw new IllegalArgumentException(); // block(7002)
    }

    public static void spin() {
        check(BigInteger.TEN.pow(100_000_000).intValue());
    }

    public static void check(int number) {
        if (String.valueOf(number).equals("7003")) throw new IllegalArgumentException(); // check(7003)
    }

    public static void count() {
        if (++calls > 500) throw new IllegalStateException(); // left: not repeatably
    }

    public static void save() throws IOException {
        new FileOutputStream("saved").close();
        throw new IllegalStateException(); // left: saved (new FileOutputStream)
    }

    public static void audit(int number) throws IOException {
        new FileOutputStream("audit.log", true).close();
        if (number == 7004) throw new IllegalStateException(); // audit(7004)
    }

    public static void spool(int number) throws IOException {
        java.io.File.createTempFile("spool", null).delete();
        if (number == 7005) throw new IllegalStateException(); // spool(7005)
    }

    public static void remove(java.io.File file) {
        if (file.getPath().equals(".")) throw new IllegalArgumentException(); // left: a file that exists
        file.delete();
    }

    public static void quiet() {
        try {
            throw new IllegalStateException(); // left: always caught
        } catch (IllegalStateException ignored) {
            return;
        }
    }

    private static void unused() {
        throw new IllegalStateException(); // left: no method that a test can call
    }

    public static void never(int number) {
        if (number % 2 == 2) throw new IllegalStateException(); // left: no input that was tried made `number % 2 == 2` true
    }

    public static final class Sealed {
        private Sealed() {}

        public void open() {
            throw new IllegalStateException(); // left: could not make the receiver
        }
    }
}
