package exlonggen.solver;

import java.lang.reflect.Field;
import java.lang.reflect.GenericArrayType;
import java.lang.reflect.Method;
import java.lang.reflect.ParameterizedType;
import java.lang.reflect.Type;
import java.lang.reflect.WildcardType;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.HashMap;
import java.util.HashSet;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.Set;
import java.util.TreeSet;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import java.util.stream.Collectors;

/** The words of one test: literals, the names of types with their imports, and the names of variables. */
final class JavaText {
    private static final String KEYWORDS =
            "abstract assert boolean break byte case catch char class const continue default do"
                    + " double else enum extends false final finally float for goto if implements import"
                    + " instanceof int interface long native new null package private protected public record"
                    + " return short static strictfp super switch synchronized this throw throws transient true"
                    + " try var void volatile while yield java javax org com e exception thrown tempDir";
    private static final Pattern WORD = Pattern.compile("[A-Z]+(?![a-z])[0-9]*|[A-Z]?[a-z]+[0-9]*");

    final String packageName;
    final Set<String> imports = new TreeSet<>();
    final Set<String> staticImports = new TreeSet<>();
    private final CodeMap code;
    private final Map<String, String> meanings = new HashMap<>();
    private final Set<String> variables = new HashSet<>(Arrays.asList(KEYWORDS.split(" ")));
    private final Map<Object, Op> constants = new HashMap<>();

    JavaText(String packageName, CodeMap code) {
        this.packageName = packageName;
        this.code = code;
        // The test's own annotation.
        meanings.put("Test", "");
    }

    /** From now on, the values of these fields are written by their names. */
    void nameConstants(List<Op> fields, ProjectLoader loader) {
        for (Op field : fields) {
            try {
                Object value = field.isUsable(packageName) ? ((Field) loader.member(field)).get(null) : null;
                // 0 and 1 turn up for many other reasons.
                if (value != null && Literals.isLiteral(value.getClass()) && Cost.ofLiteral(value) > 1) {
                    constants.put(value, field);
                }
            } catch (ReflectiveOperationException | LinkageError | Trace.Abort unreadable) {
                // Its value will do.
            }
        }
    }

    /** No variable gets one of these names. */
    void reserve(List<String> names) {
        variables.addAll(names);
    }

    /** A static method, by its simple name. */
    String member(String owner, String name) {
        staticImports.add(owner + "." + name);
        return name;
    }

    /** `ownerId` and `OWNER_ID` both give `OwnerId`. */
    static String capitalised(String name) {
        StringBuilder text = new StringBuilder();
        for (Matcher word = WORD.matcher(name); word.find(); ) {
            text.append(Character.toUpperCase(word.group().charAt(0)))
                    .append(word.group().substring(1).toLowerCase(Locale.ROOT));
        }
        return text.toString();
    }

    static String uncapitalised(String name) {
        return Character.toLowerCase(name.charAt(0)) + name.substring(1);
    }

    boolean canName(Type type) {
        return !Types.any(
                        type,
                        part -> !(part instanceof WildcardType)
                                && !Types.allows(Types.home(Types.erase(part)), packageName))
                && !Types.hasVariable(type);
    }

    String type(Type type) {
        if (type instanceof WildcardType) {
            Type bound = Types.bound(type);
            return Types.isLower(type)
                    ? "? super " + type(bound)
                    : bound == Object.class ? "?" : "? extends " + type(bound);
        } else if (type instanceof GenericArrayType || Types.erase(type).isArray()) {
            return type(Types.element(type)) + "[]";
        } else if (type instanceof ParameterizedType && Types.arguments(type).length > 0) {
            return type(Types.erase(type))
                    + Arrays.stream(Types.arguments(type)).map(this::type).collect(Collectors.joining(", ", "<", ">"));
        }
        Class<?> own = Types.erase(type);
        String simple = own.getSimpleName();
        if (own.isPrimitive()) {
            return simple;
        } else if (own.getDeclaringClass() != null) {
            return type(own.getDeclaringClass()) + "." + simple;
        }
        String home = Types.packageOf(own);
        boolean isShadowed = !home.equals(packageName)
                && code.classes.containsKey(packageName.isEmpty() ? simple : packageName + "." + simple);
        if (isShadowed
                || !meanings.computeIfAbsent(simple, key -> own.getName()).equals(own.getName())) {
            return own.getName();
        }
        // Even one that takes no import, since the class that the test goes into may give the name another meaning.
        imports.add(own.getName());
        return simple;
    }

    /** A new variable for an object of this class, which is passed as the parameter `role`, if that is not null. */
    String variable(Class<?> type, String role) {
        String simple = type.getSimpleName().replace("[]", "Array").replaceFirst("(?<=.)Impl$", "");
        List<String> words = new ArrayList<>();
        for (Matcher word = WORD.matcher(simple); word.find(); ) {
            words.add(word.group());
        }
        List<String> choices = new ArrayList<>();
        if (role != null && role.length() > 3 && role.matches("[a-z][A-Za-z]*")) {
            choices.add(role);
        }
        for (int from = words.size() - 1; from >= 0 && !type.isPrimitive() && type != Object.class; from--) {
            String name =
                    words.get(from).toLowerCase(Locale.ROOT) + String.join("", words.subList(from + 1, words.size()));
            choices.add(
                    simple.length() <= 20 && words.size() > 1 && from == 0 && role == null ? 0 : choices.size(), name);
        }
        choices.removeIf(name -> name.length() < 3 || name.matches("impl|base|utils?"));
        if (choices.isEmpty()) {
            choices.add("value");
        }
        for (String prefix : Arrays.asList("other", "third", "fourth")) {
            choices.add(prefix + capitalised(choices.get(0)));
        }
        for (int number = 2; ; number++) {
            for (String name : choices) {
                if (variables.add(name)) {
                    return name;
                }
            }
            choices.add(choices.get(0) + number);
        }
    }

    /** Names for the parameters of a stub's method. They hide no variable, since none is this short. */
    static List<String> parameters(Method method) {
        List<String> names = new ArrayList<>();
        for (int i = 0; i < method.getParameterCount(); i++) {
            names.add(
                    method.getParameterCount() > 4
                            ? "p" + i
                            : method.getParameterCount() == 1 ? "x" : "abcd".substring(i, i + 1));
        }
        return names;
    }

    /** The name of the constant that has this value, if it is the largest or the least of its type. */
    static String limit(Object value) {
        String name = value.equals(Integer.MAX_VALUE)
                        || value.equals(Long.MAX_VALUE)
                        || value.equals(Short.MAX_VALUE)
                        || value.equals(Byte.MAX_VALUE)
                        || value.equals(Double.MAX_VALUE)
                        || value.equals(Float.MAX_VALUE)
                ? "MAX_VALUE"
                : value.equals(Integer.MIN_VALUE)
                                || value.equals(Long.MIN_VALUE)
                                || value.equals(Short.MIN_VALUE)
                                || value.equals(Byte.MIN_VALUE)
                        ? "MIN_VALUE"
                        : null;
        double number = value instanceof Number ? ((Number) value).doubleValue() : 0;
        return Double.isNaN(number)
                ? "NaN"
                : Double.isInfinite(number) ? (number > 0 ? "POSITIVE" : "NEGATIVE") + "_INFINITY" : name;
    }

    /** With `isAssigned`, its type is known from its place, as in an array's initialiser. */
    String literal(Object value, boolean isAssigned) {
        if (value instanceof Class) {
            return type((Class<?>) value) + ".class";
        } else if (value == null || value instanceof Boolean) {
            return String.valueOf(value);
        }
        for (int offset : value instanceof Integer || value instanceof Long ? new int[] {0, 1, -1} : new int[] {0}) {
            Object base = offset == 0
                    ? value
                    : Literals.convert(((Number) value).longValue() - offset, Types.unboxed(value.getClass()));
            Op constant = constants.get(base);
            if (constant != null
                    && (offset == 0 || Math.abs(((Number) base).longValue()) > 2 && limit(value) == null)) {
                return type(constant.owner) + "." + constant.name() + (offset == 0 ? "" : offset > 0 ? " + 1" : " - 1");
            }
        }
        if (value instanceof String || value instanceof Character) {
            return quoted(value.toString(), value instanceof String ? '"' : '\'');
        } else if (limit(value) != null) {
            return type(value.getClass()) + "." + limit(value);
        } else if (value instanceof Byte || value instanceof Short) {
            return (isAssigned ? "" : "(" + Types.unboxed(value.getClass()) + ") ") + value;
        }
        return value + (value instanceof Long ? "L" : value instanceof Float ? "f" : "");
    }

    /** In ASCII, so that it means the same in any encoding. */
    private static String quoted(String text, char quote) {
        StringBuilder out = new StringBuilder().append(quote);
        for (char character : text.toCharArray()) {
            int escape = "\\\n\r\t\b\f".indexOf(character);
            if (escape >= 0 || character == quote) {
                out.append('\\').append(escape < 0 ? quote : "\\nrtbf".charAt(escape));
            } else if (character < ' ' || character > '~') {
                out.append(String.format("\\u%04x", (int) character));
            } else {
                out.append(character);
            }
        }
        return out.append(quote).toString();
    }
}
