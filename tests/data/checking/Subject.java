package demo;

import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Paths;
import java.util.concurrent.CompletableFuture;
import java.util.function.IntConsumer;

/** Each throw that the cases aim at is named in a comment. */
public class Subject {
    private static int calls;
    private final int size;

    public abstract static class Fault extends RuntimeException {}

    public static class Leak extends Fault {}

    public static class Broken {
        static {
            if (calls >= 0) throw new AssertionError("initialiser"); // initialiser
        }
    }

    public Subject() {
        this(0);
    }

    public Subject(int size) {
        super();
        if (size < 0) throw new IllegalArgumentException("size"); // constructor
        this.size = size;
    }

    public static void check(int n) {
        if (n < 0) throw new IllegalArgumentException("negative é"); // negative
        if (n > 9) throw new IllegalArgumentException("large"); // large
    }

    public static void twice(int n) {
        if (n == 1) throw new IllegalStateException(); else throw new IllegalStateException(); // twice
    }

    public void closed() {throw(new UnsupportedOperationException());} // closed

    public static void made(String text) {
        throw error(text); // made
    }

    private static IllegalStateException error(String text) {
        if (text == null) throw new IllegalStateException("no text"); // maker
        return new IllegalStateException(text);
    }

    public static void read() throws IOException {
        throw new IOException("read"); // read
    }

    public static void rethrow() throws IOException {
        try {
            read();
        } catch (Exception e) {
            throw (e); // rethrow
        }
    }

    public static void wrap() throws IOException {
        try {
            read();
        } catch (IOException e) {
            throw new IOException(e); // wrap
        }
    }

    public static void wrapInLibrary() throws Exception {
        CompletableFuture.runAsync(() -> check(-1), Runnable::run).get();
    }

    public static void swallow(int next) {
        try {
            check(-1);
        } catch (IllegalArgumentException ignored) {
            check(next);
        }
    }

    @SuppressWarnings("finally")
    public static void replace() {
        try {
            check(-1);
        } finally {
            throw new IllegalArgumentException("negative é");
        }
    }

    public static IntConsumer lambda() {
        return n -> {
            throw new ArithmeticException(); // lambda
        };
    }

    public static void leak() {
        throw new Leak(); // leak
    }

    public static void first() {
        if (calls++ == 0) throw new IllegalStateException(); // first
    }

    public static void save(String path) {
        try {
            Files.write(Paths.get(path), new byte[0]);
        } catch (IOException e) {
            throw new IllegalStateException(e); // save
        }
    }
}
