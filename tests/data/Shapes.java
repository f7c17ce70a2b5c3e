package shapes;

import java.io.IOException;
import java.io.Reader;
import java.util.*;
import java.util.function.Function;

/** A throw behind each kind of parameter and receiver that a scaffold must write. */
public class Shapes<T extends Comparable<T>> {
    public enum Mode { FAST, SLOW }

    public interface Source { int read(char[] into); void close(); }

    /** Has the name of the framework's annotation. */
    public static class Test {}

    public static final class Options {
        private final int size;
        private Options(int size) { this.size = size; }
        public static Builder builder() { return new Builder(); }
        public int half() { if (size % 2 != 0) throw new IllegalStateException(); return size / 2; }

        public static final class Builder {
            private int size;
            public Builder size(int value) { size = value; return this; }
            public Options build() { return new Options(size); }
        }
    }

    public abstract static class Base<V> {
        protected Base(long id) { if (id < 0) throw new IllegalArgumentException(); }
        abstract V make(List<V> from);
        public void check(V value) { if (value == null) throw new NullPointerException(); }
    }

    public class Inner {
        public void run(byte b, short s, float f, char c) { if (b > s) throw new Secret(); }
    }

    private static class Secret extends RuntimeException {}

    private boolean open;

    public Shapes(T first) throws IOException {}

    public void open(Reader in) throws IOException { open = true; }

    public void use(T value, Map<String, ? extends Number> map) { if (open) throw new IllegalStateException(); }

    public static void pick(Object value) { if (value == null) throw new IllegalArgumentException(); }
    public static void pick(String value) {}
    public static void pick(int value) {}

    public static void join(String first, int[]... rest) { if (rest.length > 1) throw new IllegalArgumentException(); }

    public static <E extends Enum<E>> void of(Class<E> type, Mode mode, Test test) throws IOException {
        if (mode == Mode.SLOW) throw new IOException();
    }

    /** ObjectInput has many methods, which our table of the JDK does not list. */
    public static void load(java.io.ObjectInput in, java.io.DataInput data, Appendable out, byte[] bytes, char[] text) {
        if (bytes.length > text.length) throw new IllegalArgumentException();
    }

    public static void all(Function<String, Integer> f, Source source, Options options, Collection<Mode> modes) {
        if (modes.isEmpty()) throw new NoSuchElementException();
    }
}
