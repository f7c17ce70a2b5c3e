package exlonggen.solver;

import java.io.*;
import java.lang.reflect.Member;
import java.lang.reflect.Method;
import java.math.BigDecimal;
import java.math.BigInteger;
import java.math.MathContext;
import java.net.URI;
import java.nio.ByteBuffer;
import java.nio.CharBuffer;
import java.nio.charset.Charset;
import java.nio.charset.StandardCharsets;
import java.nio.file.Paths;
import java.security.MessageDigest;
import java.text.DecimalFormat;
import java.text.DecimalFormatSymbols;
import java.text.FieldPosition;
import java.text.ParsePosition;
import java.text.SimpleDateFormat;
import java.time.*;
import java.util.*;
import java.util.concurrent.ArrayBlockingQueue;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.atomic.AtomicBoolean;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.concurrent.atomic.AtomicLong;
import java.util.concurrent.atomic.AtomicReference;
import java.util.regex.Pattern;
import java.util.stream.IntStream;
import java.util.stream.Stream;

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
    static final Method AS_LIST = method(Arrays.class, "asList", Object[].class);
    static final Member UTF_8 = member(StandardCharsets.class, "UTF_8");
    static final Member STRING_OF_CHARS = member(String.class, "new", char[].class);

    private Jdk() {}

    static Method method(Class<?> owner, String name, Class<?>... parameters) {
        return (Method) member(owner, name, parameters);
    }

    private static Member member(Class<?> owner, String name, Class<?>... parameters) {
        try {
            return name.equals("new")
                    ? owner.getConstructor(parameters)
                    : Character.isUpperCase(name.charAt(0)) ? owner.getField(name) : owner.getMethod(name, parameters);
        } catch (ReflectiveOperationException missing) {
            throw new IllegalStateException(missing);
        }
    }

    /** For a parameter of a more general type, the earlier ones are the plainer. */
    static List<Member> makers() {
        List<Member> all = new ArrayList<>(Arrays.asList(AS_LIST, UTF_8));
        for (Class<?> type : Arrays.asList(
                Object.class,
                ArrayList.class,
                HashSet.class,
                HashMap.class,
                TreeSet.class,
                TreeMap.class,
                LinkedList.class,
                LinkedHashMap.class,
                LinkedHashSet.class,
                ConcurrentHashMap.class,
                Properties.class,
                Vector.class,
                BitSet.class,
                StringWriter.class,
                StringBuilder.class,
                StringBuffer.class,
                ByteArrayOutputStream.class,
                CharArrayWriter.class,
                Formatter.class,
                AtomicInteger.class,
                AtomicLong.class,
                AtomicBoolean.class,
                AtomicReference.class,
                CompletableFuture.class,
                DecimalFormatSymbols.class)) {
            all.add(member(type, "new"));
        }
        for (Class<?> type : Arrays.asList(
                StringReader.class,
                StringBuilder.class,
                StringBuffer.class,
                File.class,
                SimpleDateFormat.class,
                DecimalFormat.class,
                StringTokenizer.class,
                RuntimeException.class,
                IOException.class,
                Error.class,
                UnsupportedOperationException.class,
                InterruptedException.class)) {
            all.add(member(type, "new", String.class));
        }
        for (Class<?> type :
                Arrays.asList(ParsePosition.class, FieldPosition.class, MathContext.class, ArrayBlockingQueue.class)) {
            all.add(member(type, "new", int.class));
        }
        Collections.addAll(
                all,
                member(Collections.class, "singleton", Object.class),
                member(Collections.class, "singletonMap", Object.class, Object.class),
                member(Collections.class, "emptyIterator"),
                member(Collections.class, "enumeration", Collection.class),
                member(List.class, "iterator"),
                member(ArrayList.class, "new", Collection.class),
                member(HashSet.class, "new", Collection.class),
                member(AbstractMap.SimpleEntry.class, "new", Object.class, Object.class),
                member(Optional.class, "of", Object.class),
                member(Optional.class, "empty"),
                member(Stream.class, "of", Object[].class),
                member(IntStream.class, "of", int[].class),
                member(CompletableFuture.class, "completedFuture", Object.class),
                member(BigInteger.class, "valueOf", long.class),
                member(BigInteger.class, "new", String.class),
                member(BigDecimal.class, "valueOf", double.class),
                member(BigDecimal.class, "new", String.class),
                member(BufferedReader.class, "new", Reader.class),
                member(BufferedWriter.class, "new", Writer.class),
                member(PrintWriter.class, "new", Writer.class),
                member(ByteArrayInputStream.class, "new", byte[].class),
                member(DataInputStream.class, "new", InputStream.class),
                member(DataOutputStream.class, "new", OutputStream.class),
                member(PrintStream.class, "new", OutputStream.class),
                member(ByteBuffer.class, "wrap", byte[].class),
                member(CharBuffer.class, "wrap", char[].class),
                member(Paths.class, "get", String.class, String[].class),
                member(StandardCharsets.class, "US_ASCII"),
                member(StandardCharsets.class, "UTF_16"),
                member(Locale.class, "ROOT"),
                member(Locale.class, "US"),
                member(Locale.class, "forLanguageTag", String.class),
                member(Pattern.class, "compile", String.class),
                member(Random.class, "new", long.class),
                member(UUID.class, "new", long.class, long.class),
                member(URI.class, "create", String.class),
                member(MessageDigest.class, "getInstance", String.class),
                member(Date.class, "new", long.class),
                member(GregorianCalendar.class, "new", int.class, int.class, int.class),
                member(TimeZone.class, "getTimeZone", String.class),
                member(Duration.class, "ofSeconds", long.class),
                member(Period.class, "ofDays", int.class),
                member(Instant.class, "ofEpochSecond", long.class),
                member(LocalDate.class, "of", int.class, int.class, int.class),
                member(LocalTime.class, "of", int.class, int.class),
                member(LocalDateTime.class, "of", int.class, int.class, int.class, int.class, int.class),
                member(ZonedDateTime.class, "of", LocalDateTime.class, ZoneId.class),
                member(OffsetDateTime.class, "of", LocalDateTime.class, ZoneOffset.class),
                member(ZoneOffset.class, "UTC"),
                member(Clock.class, "fixed", Instant.class, ZoneId.class),
                member(Class.class, "getMethod", String.class, Class[].class),
                member(Class.class, "getConstructor", Class[].class),
                member(Currency.class, "getInstance", Locale.class),
                member(ClassLoader.class, "getSystemClassLoader"));
        return all;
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
