package exlonggen.solver;

import java.util.ArrayList;
import java.util.Arrays;
import java.util.Collections;
import java.util.LinkedHashSet;
import java.util.List;
import java.util.Locale;

/** Invents and varies numbers, characters and strings. */
final class Literals {
    static final String PLAIN_TEXT = "abc";
    private static final int MAX_TEXT = 300;
    private static final List<Long> SMALL = Arrays.asList(1L, 0L, -1L, 2L, 3L, 4L, 5L, 10L, -2L, 8L, 16L, 100L);
    private static final List<Long> EDGES = Arrays.asList(
            (long) Integer.MAX_VALUE,
            (long) Integer.MIN_VALUE,
            Long.MAX_VALUE,
            Long.MIN_VALUE,
            1000L,
            127L,
            128L,
            255L,
            256L,
            65_536L,
            -100L,
            1L << 31,
            1L << 30,
            Integer.MAX_VALUE - 1L,
            1L << 62);
    private static final List<Double> FRACTIONS = Arrays.asList(
            0.5,
            Double.NaN,
            Double.POSITIVE_INFINITY,
            -0.5,
            1.5,
            Double.NEGATIVE_INFINITY,
            Double.MAX_VALUE,
            1e-9,
            1e10);
    private static final String CHARACTERS =
            "ab1 0-,.:=\"\\\n%A_/$#{}[]()<>'&+*?;@!|~\r\t\0zZ9\u00e9\u20ac\ud800\uffff";
    private static final List<String> WORDS = Arrays.asList(
            PLAIN_TEXT,
            "",
            "a",
            " ",
            "b",
            "1",
            "ab",
            "abd",
            "0",
            "-1",
            "a b",
            "1.5",
            "true",
            "UTF-8",
            "a,b",
            "a:b",
            "a=b",
            "a.b",
            "99999999999999999999",
            "java.lang.String",
            "toString",
            "MD5",
            "UTC",
            "2000-01-01");
    /** A part of a parameter's name, and a value that the JDK knows for it. */
    private static final String[][] BY_NAME = {
        {"charset", "UTF-8"},
        {"encoding", "UTF-8"},
        {"algorithm", "MD5"},
        {"algorithm", "HmacMD5"},
        {"class", "java.lang.String"},
        {"zone", "UTC"},
        {"lang", "en"},
        {"locale", "en"}
    };

    private final Randomness random;
    Hints hints;
    /** The literals of the program at hand, which new ones may repeat or build on. */
    final List<Object> nearby = new ArrayList<>();

    Literals(Randomness random) {
        this.random = random;
    }

    static boolean isLiteral(Class<?> type) {
        return type == String.class || Types.unboxed(type).isPrimitive();
    }

    /** The value as a `type`, which is primitive; null if it is no number or character. */
    static Object convert(Object value, Class<?> type) {
        Object given = value instanceof Character ? (Object) (int) (Character) value : value;
        if (!(given instanceof Number)) {
            return value instanceof Boolean && type == boolean.class ? value : null;
        }
        Number number = (Number) given;
        switch (type.getName()) {
            case "boolean":
                return number.longValue() != 0;
            case "byte":
                return number.byteValue();
            case "short":
                return number.shortValue();
            case "char":
                return (char) number.intValue();
            case "int":
                return number.intValue();
            case "long":
                return number.longValue();
            case "float":
                return number.floatValue();
            default:
                return number.doubleValue();
        }
    }

    /** What a person writes where the value does not matter. */
    static Object plain(Class<?> type) {
        return type == String.class
                ? PLAIN_TEXT
                : convert(type == char.class ? 'a' : type == boolean.class ? 0 : 1, type);
    }

    /** `type` is primitive, or `String`. The parameter's name may be null. */
    Object any(Class<?> type, String name) {
        if (type == String.class) {
            for (String[] known : BY_NAME) {
                if (name != null && name.toLowerCase(Locale.ROOT).contains(known[0]) && random.percent(35)) {
                    return known[1];
                }
            }
            return text();
        } else if (type == boolean.class) {
            return random.nextBoolean();
        } else if (type == char.class || type == byte.class && random.percent(60)) {
            return convert(character(), type);
        }
        boolean isFloating = type == double.class || type == float.class;
        return convert(isFloating && random.percent(35) ? random.early(FRACTIONS) : number(), type);
    }

    private Number number() {
        int choice = random.nextInt(100);
        Object near = random.any(nearby);
        Number base = choice < 25
                ? random.early(hints.numbers)
                : choice >= 35
                        ? null
                        : near instanceof String
                                ? (Number) ((String) near).length()
                                : near instanceof Number ? (Number) near : null;
        if (base instanceof Double || base instanceof Float) {
            return base.doubleValue() + random.nextInt(3) - 1;
        } else if (base != null) {
            return base.longValue() + random.nextInt(3) - 1;
        }
        return choice < 85 ? random.early(SMALL) : choice < 95 ? random.early(EDGES) : random.nextInt(2100);
    }

    private char character() {
        int choice = random.nextInt(100);
        Object source = choice < 35
                ? random.early(hints.numbers)
                : choice < 45 ? random.early(hints.texts) : choice < 60 ? random.any(nearby) : null;
        if (source instanceof Integer && (Integer) source > 8 && (Integer) source <= Character.MAX_VALUE) {
            return (char) (int) (Integer) source;
        } else if (source instanceof Character) {
            return (Character) source;
        }
        String from = source instanceof String && !((String) source).isEmpty() ? (String) source : CHARACTERS;
        return choice >= 92 ? (char) (' ' + random.nextInt(95)) : from.charAt(random.nextInt(from.length()));
    }

    private String token() {
        int choice = random.nextInt(100);
        Object token = choice < 35
                ? random.early(hints.texts)
                : choice < 50 ? random.any(nearby) : choice < 65 ? random.early(WORDS) : null;
        return token instanceof String
                ? (String) token
                : choice >= 97 ? String.valueOf(number()) : String.valueOf(character());
    }

    private String text() {
        if (random.percent(35)) {
            return random.early(WORDS);
        }
        StringBuilder text = new StringBuilder(token());
        while (random.percent(45)) {
            text.append(token());
        }
        return text.length() > MAX_TEXT ? PLAIN_TEXT : text.toString();
    }

    /** A value of the same type, likely near it. */
    Object vary(Object value) {
        if (value instanceof String) {
            String text = edit((String) value);
            return text.length() > MAX_TEXT ? value : text;
        } else if (value instanceof Boolean) {
            return !(Boolean) value;
        }
        Class<?> type = Types.unboxed(value.getClass());
        if (random.percent(55)) {
            return any(type, null);
        }
        long step = (random.nextBoolean() ? 1 : -1)
                * (random.percent(60) ? 1L : 1L << random.nextInt(random.percent(70) ? 7 : 40));
        return add(value, step);
    }

    private static Object add(Object value, Number step) {
        Class<?> type = Types.unboxed(value.getClass());
        return type == double.class || type == float.class
                ? convert(((Number) value).doubleValue() + step.doubleValue(), type)
                : convert((Long) convert(value, long.class) + step.longValue(), type);
    }

    private String edit(String text) {
        int start = random.percent(25) ? text.length() : random.percent(15) ? 0 : random.nextInt(text.length() + 1);
        int end = Math.min(text.length(), start + 1 + (random.percent(70) ? 0 : random.nextInt(text.length() + 1)));
        String before = text.substring(0, start);
        switch (random.nextInt(12)) {
            case 0:
                return before;
            case 1:
                return before + text.substring(end);
            case 2:
                return text.substring(0, end) + text.substring(start);
            case 3:
                return text();
            case 4:
                return before + character() + text.substring(end);
            case 5:
                return before + token() + text.substring(end);
            case 6:
                return random.percent(30) ? text + text : token() + text + (random.nextBoolean() ? token() : "");
            case 7:
                return text + text.substring(random.nextInt(start + 1), end);
            case 8:
                return before + text.substring(random.nextInt(text.length() + 1));
            default:
                return before + token() + text.substring(start);
        }
    }

    /** A value that may turn a comparison round, on the guess that `value` was one side of it. */
    Object toward(Object value, Trace.Comparison comparison) {
        boolean swaps = random.percent(30) && !(comparison.right instanceof RegexSampler);
        Object from = swaps ? comparison.right : comparison.left;
        Object to = swaps ? comparison.left : comparison.right;
        if (value instanceof String) {
            String text =
                    toward((String) value, from, to instanceof RegexSampler ? ((RegexSampler) to).sample(random) : to);
            return text.length() > MAX_TEXT ? value : text;
        } else if (value instanceof Boolean || !(from instanceof Number)) {
            return vary(value);
        }
        Number gap = from instanceof Double
                ? (Number) ((Double) to - (Double) from)
                : (Number) (((Number) to).longValue() - ((Number) from).longValue());
        Object moved = add(
                value,
                random.percent(80)
                        ? gap
                        : gap instanceof Double ? (Number) (-gap.doubleValue()) : (Number) (-gap.longValue()));
        return add(moved, random.percent(50) ? 0 : random.nextBoolean() ? 1 : -1);
    }

    private String toward(String text, Object from, Object to) {
        if (from instanceof String) {
            String old = (String) from;
            String wanted = (String) to;
            return replace(text, old, random.percent(50) ? wanted : random.nextBoolean() ? wanted + old : old + wanted);
        }
        long old = ((Number) from).longValue();
        long wanted = ((Number) to).longValue() + (random.percent(70) ? 0 : random.nextBoolean() ? 1 : -1);
        if (text.contains(Long.toString(old)) && random.percent(50)) {
            return replace(text, Long.toString(old), Long.toString(wanted));
        } else if (wanted > 8
                && wanted <= Character.MAX_VALUE
                && (isEnd(old) || text.indexOf((int) old) >= 0)
                && random.percent(85)) {
            String character = String.valueOf((char) wanted);
            return isEnd(old)
                    ? text + character
                    : replace(
                            text, String.valueOf((char) old), random.percent(70) ? character : character + (char) old);
        }
        long length = text.length() + wanted - old;
        if (length < 0 || length > MAX_TEXT) {
            return edit(text);
        }
        StringBuilder resized = new StringBuilder(text);
        while (resized.length() < length) {
            resized.append(text.isEmpty() ? 'a' : text.charAt(text.length() - 1));
        }
        return resized.substring(0, (int) length);
    }

    /** Whether it is what a reader gives at the end of its input. */
    static boolean isEnd(long character) {
        return character == -1 || character == 0 || character == Character.MAX_VALUE;
    }

    /** Replaces one occurrence, or if there is none, inserts. */
    private String replace(String text, String old, String replacement) {
        int at = text.indexOf(old, random.nextInt(text.length() + 1));
        at = at < 0 ? text.lastIndexOf(old) : at;
        int start = at < 0 ? random.nextInt(text.length() + 1) : at;
        return text.substring(0, start) + replacement + text.substring(start + (at < 0 ? 0 : old.length()));
    }

    /** Values of the same type, the plainest first. */
    static List<Object> simpler(Object value) {
        Class<?> type = Types.unboxed(value.getClass());
        List<Object> values = new ArrayList<>(Collections.singleton(plain(type)));
        if (Cost.ofLiteral(value) == 0) {
            return values;
        } else if (value instanceof String) {
            String text = (String) value;
            Collections.addAll(values, "a", "");
            for (int size = Math.max(1, text.length() / 2); size > 0; size = size == 3 ? 2 : size == 2 ? 1 : size / 2) {
                for (int start = 0; start + size <= text.length(); start += size > 4 ? size : 1) {
                    values.add(text.substring(0, start) + text.substring(start + size));
                }
            }
            for (int i = 0; i < text.length(); i++) {
                for (char plain :
                        (text.charAt(i) > 126 ? "a1!\u00e9" : text.charAt(i) < ' ' ? "a1 !" : "a1").toCharArray()) {
                    values.add(text.replace(text.charAt(i), plain));
                    values.add(text.substring(0, i) + plain + text.substring(i + 1));
                }
            }
        } else if (value instanceof Character) {
            "b1 !\n\u00e9".chars().forEach(plain -> values.add((char) plain));
        } else if (value instanceof Number) {
            long whole = ((Number) value).longValue();
            List<Number> numbers =
                    new ArrayList<>(Arrays.asList(0, -1, 2, 3, 4, 5, 10, -2, 100, -10, 1000, -100, 0.5, 1.5));
            for (long unit = 1_000_000_000_000_000_000L; unit > 0; unit /= 10) {
                if (Math.abs(whole / unit) > 0) {
                    Collections.addAll(numbers, whole / unit * unit, (whole / unit + Long.signum(whole)) * unit);
                }
            }
            Collections.addAll(
                    numbers,
                    Integer.MAX_VALUE,
                    Integer.MIN_VALUE,
                    Long.MAX_VALUE,
                    Long.MIN_VALUE,
                    whole / 10,
                    whole / 2);
            numbers.forEach(number -> values.add(convert(number, type)));
        }
        return new ArrayList<>(new LinkedHashSet<>(values));
    }
}
