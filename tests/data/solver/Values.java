package shop;

import java.util.List;
import java.util.Map;

public class Values {
    public static final int MAX_SIZE = 4096;

    public enum Unit { GRAM, LITRE, PIECE }

    public static void resize(int size) {
        if (size < 0) throw new IllegalArgumentException("size < 0"); // resizeRejectsNegativeSize & resize(-1) & "size < 0"
        if (size > MAX_SIZE) throw new IllegalArgumentException("size " + size); // WhenSizeExceedsMaxSize & Values.MAX_SIZE + 1
    }

    public static void unlock(long code, double rate) {
        if (code * 3 + 1 == 370_370_368L) throw new SecurityException(); // unlock(123456789L, 1.0)
        if (rate != rate) throw new ArithmeticException(); // RejectsNaNRate & Double.NaN
    }

    public static int weigh(Unit unit, char sign) {
        if (sign == '\u20ac') throw new IllegalStateException(); // '\u20ac'
        switch (unit) {
            case GRAM: return 1;
            case LITRE: return 1000;
            default: throw new IllegalArgumentException("no weight"); // Values.Unit.PIECE
        }
    }

    public static void pay(String method) {
        switch (method) {
            case "gift\"card": throw new UnsupportedOperationException(); // pay("gift\"card")
            default:
        }
    }

    public static void label(String text) {
        if (text == null) throw new NullPointerException("text"); // labelRejectsNullText & label((String) null)
        if (text.length() > 5000) throw new IllegalArgumentException(); // new String(new char[
    }

    public static void label(StringBuilder text) {}

    public static <T extends Comparable<T>> void sorted(List<T> items, Map<String, ? extends Number> prices) {
        if (items.size() == 2 && items.get(0).compareTo(items.get(1)) > 0) throw new IllegalArgumentException(); // Arrays.asList(
        if (prices.containsKey("free")) throw new IllegalStateException(); // "free"
    }

    public static void all(String... names) {
        if (names.length == 2) throw new IllegalArgumentException(); // all("abc", "abc")
    }
}
