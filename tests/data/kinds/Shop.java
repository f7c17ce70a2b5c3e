package demo;

import static java.util.Objects.requireNonNull;

import java.util.*;
import lombok.*;
import org.apache.commons.lang3.Validate;

public class Shop {
    private final Map<String, String> items = new HashMap<>();
    private final String name;
    private boolean open = true;

    public Shop() { this("shop"); }
    public Shop(String name) { this(requireNonNull(name, "name"), 0); } // prologue
    private Shop(String name, long unused) { this.name = name; }

    public String item(String id) {
        return Optional.ofNullable(items.get(id))
                .orElseThrow(() -> new NoSuchElementException("no " + id.trim())); // lambda
    }
    public static int first(int[] n) { return Arrays.stream(n).min().orElseThrow(IllegalStateException::new); } // reference
    public static String only(Optional<String> s) { return s.orElseThrow(); } // bare
    public static String once(Optional<String> s) { return s.orElseThrow(() -> { throw new Error(); }); } // once

    public void pair(String a, String b) { items.put(requireNonNull(a), requireNonNull(b)); } // pair
    public void trimmed(String a) { items.remove(requireNonNull(a.trim(), "never")); } // argument
    public void label(String text) { items.put(Validate.notBlank(text), name); } // blank
    public void count(int n) { Rules.isTrue(n == 4711, "count"); items.clear(); } // count
    public void code(String code) { Rules.code(code); items.clear(); } // code
    public void close() { checkOpen(); open = false; } // state
    public void quit(int n) { if (n > 3) Rules.fail("quit"); items.clear(); } // fail
    public int parse(String s) { if (s.isEmpty()) throw error("empty"); return Integer.parseInt(s); } // thrown
    public void wrapped(long before, String s) {
        try {
            synchronized (this) { items.remove(requireNonNull(s)); } // caught
        } catch (NullPointerException e) {
            throw new IllegalArgumentException(before + " " + s); // wrapper
        }
    }
    public void remove(@NonNull String id) { items.remove(id); } // parameter
    public void drop(@NonNull String id) { if (id == null) throw new Error(); items.clear(); } // explicit
    public void work(int n) { store(n); new Item(name).getTitle(); }

    private void checkOpen() { if (!open) throw new IllegalStateException("closed"); } // closed
    private void store(int n) { if (n < 0) throw new ArithmeticException(); items.clear(); } // store
    private Error error(String text) { throw new Error(text); } // error

    static class Rules {
        static void isTrue(boolean ok, String text) { if (!ok) fail(text); }
        static void fail(String text) { throw new IllegalArgumentException(text); } // helper
        static void code(String code) { if (code.isEmpty()) throw new NullPointerException("code"); } // own
    }

    @Data
    public static class Item {
        @NonNull private String title; // field
        private int stock;
    }
}
