package exlonggen.solver;

import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.lang.reflect.Executable;
import java.lang.reflect.Member;
import java.lang.reflect.Method;
import java.nio.charset.Charset;
import java.nio.charset.StandardCharsets;
import java.util.Arrays;
import java.util.Collections;
import java.util.Comparator;
import java.util.Formatter;
import java.util.List;
import java.util.regex.Pattern;
import java.util.stream.Collectors;

/** The part of the JDK that any test may use. All is in Java 8, and none reads a clock, a file or the network. */
final class Jdk {
    private static final Pattern WORTH_CALLING =
            Pattern.compile("add|put|remove|clear|get|iterator|listIterator|next|previous"
                    + "|hasNext|entrySet|keySet|values|setValue|close|flush"
                    + "|read|write|append|flip|setIndex|toString|count|run|call"
                    + "|apply.*|accept|test|compare");
    private static final Pattern HARMLESS_CLASS =
            Pattern.compile("java\\.(lang\\.(String.*|Integer|Long|Short|Byte|Double|Float"
                    + "|Character|Boolean|Object|Enum|Iterable|CharSequence|Appendable|AutoCloseable"
                    + "|.*Exception|.*Error)"
                    + "|util\\.(?!Timer|Scanner|ServiceLoader|ResourceBundle)[A-Z].*"
                    + "|util\\.(regex|function|stream|concurrent\\.atomic)\\..*"
                    + "|(math|time|text|nio\\.charset)\\..*|nio\\.[A-Za-z]*Buffer"
                    + "|io\\.(String|ByteArray|CharArray|Buffered|Data|Pushback|InputStream|OutputStream"
                    + "|Reader|Writer|Closeable).*)");
    private static final Pattern UNSTEADY =
            Pattern.compile("now|setDefault|getDefault|system.*|random.*|shuffle|getInstance"
                    + "|wait|notify.*|parallel.*|printStackTrace");

    static final Method GET_BYTES = method(String.class, "getBytes", Charset.class);
    static final Method TO_CHAR_ARRAY = method(String.class, "toCharArray");
    static final Method CONCAT = method(String.class, "concat", String.class);
    static final Method EMPTY_LIST = method(Collections.class, "emptyList");
    static final Member UTF_8 = parse("java.nio.charset.StandardCharsets.UTF_8");
    static final Member NEW_OBJECT = parse("new java.lang.Object()");
    static final Member STRING_OF_CHARS = parse("new java.lang.String(char[])");

    private Jdk() {}

    static Method method(Class<?> owner, String name, Class<?>... parameters) {
        try {
            return owner.getMethod(name, parameters);
        } catch (NoSuchMethodException missing) {
            throw new IllegalStateException(missing);
        }
    }

    /** The rows of `jdk-values.txt` that have a rank, the plainest first. */
    static List<Member> makers() {
        return new BufferedReader(
                        new InputStreamReader(Jdk.class.getResourceAsStream("jdk-values.txt"), StandardCharsets.UTF_8))
                .lines()
                .filter(row -> !row.isEmpty() && Character.isDigit(row.charAt(0)))
                .sorted(Comparator.comparing(row -> row.charAt(0)))
                .map(row -> parse(row.split("\\|")[1].trim()))
                .collect(Collectors.toList());
    }

    /** Such as `new java.io.File(String)`, `java.util.List.iterator()` or `java.util.Locale.ROOT`. */
    private static Member parse(String text) {
        String path = text.split("\\(")[0];
        boolean isConstructor = path.startsWith("new ");
        int dot = path.lastIndexOf('.');
        try {
            Class<?> owner = Class.forName(isConstructor ? path.substring("new ".length()) : path.substring(0, dot));
            if (path.equals(text)) {
                return owner.getField(path.substring(dot + 1));
            }
            for (Executable member : isConstructor ? owner.getConstructors() : owner.getDeclaredMethods()) {
                if ((isConstructor || path.endsWith("." + member.getName())) && text.endsWith(parameterList(member))) {
                    return member;
                }
            }
            throw new NoSuchMethodException(text);
        } catch (ReflectiveOperationException missing) {
            throw new IllegalStateException(missing);
        }
    }

    private static String parameterList(Executable member) {
        return Arrays.stream(member.getParameterTypes())
                .map(Class::getSimpleName)
                .collect(Collectors.joining(", ", "(", ")"));
    }

    /** On an object that a test already has. */
    static boolean isWorthCalling(Method method) {
        Class<?> owner = method.getDeclaringClass();
        boolean isOld = owner.isInterface()
                ? !method.isDefault() || method.getName().equals("remove")
                : !owner.getName().startsWith("java.nio") || method.getName().equals("flip");
        return WORTH_CALLING.matcher(method.getName()).matches()
                && isOld
                && owner != String.class
                && HARMLESS_CLASS.matcher(owner.getName()).matches();
    }

    /** Whether a call that an existing test makes may be copied. */
    static boolean isHarmless(Op op) {
        String name = op.owner.getName();
        boolean readsClock =
                op.kind == Op.Kind.CONSTRUCTOR && op.erased.length == 0 && name.matches(".*(Date|Calendar|Random)");
        boolean opensFile = op.owner == Formatter.class && op.kind == Op.Kind.CONSTRUCTOR && op.erased.length > 0;
        return HARMLESS_CLASS.matcher(name).matches()
                && !UNSTEADY.matcher(op.name()).matches()
                && !readsClock
                && !opensFile;
    }
}
