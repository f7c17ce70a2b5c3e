package exlonggen.solver;

import exlonggen.Json;
import java.lang.annotation.Annotation;
import java.lang.reflect.Field;
import java.lang.reflect.Method;
import java.lang.reflect.Modifier;
import java.lang.reflect.Type;
import java.math.BigDecimal;
import java.time.temporal.Temporal;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Collection;
import java.util.Collections;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.UUID;
import java.util.stream.Collectors;

/** An object as the body or the form of a request, filled in so that it meets its constraints, or all but one. */
final class Payload {
    private static final int MAX_DEPTH = 3;
    private static final String[] REQUIRED = {"NotNull", "NotBlank", "NotEmpty"};

    private final boolean isValidated;
    private boolean isToBreak;
    /** The constraint that it broke, in words for a name. */
    String violation;

    Payload(boolean isValidated, boolean isToBreak) {
        this.isValidated = isValidated;
        this.isToBreak = isToBreak;
    }

    /** As a URL would hold it; null for an object with parts. */
    static String scalar(Object value) {
        boolean isScalar = Literals.isLiteral(value.getClass())
                || value instanceof Number
                || value instanceof UUID
                || value instanceof Temporal;
        return value instanceof Enum ? ((Enum<?>) value).name() : isScalar ? value.toString() : null;
    }

    String json(Object value, Type type) {
        Object tree = tree(value, type, 0);
        return tree instanceof String ? (String) tree : text(tree);
    }

    Map<String, String> form(Object value, Class<?> type) {
        Map<String, String> form = new LinkedHashMap<>();
        Object tree = tree(value, type, 0);
        if (tree instanceof Map) {
            ((Map<?, ?>) tree).forEach((name, own) -> form.put((String) name, scalar(own)));
        }
        form.values().removeIf(text -> text == null);
        return form;
    }

    private static String text(Object tree) {
        if (tree instanceof Map) {
            return ((Map<?, ?>) tree)
                    .entrySet().stream()
                            .map(entry -> text(entry.getKey().toString()) + ":" + text(entry.getValue()))
                            .collect(Collectors.joining(",", "{", "}"));
        } else if (tree instanceof List) {
            return ((List<?>) tree).stream().map(Payload::text).collect(Collectors.joining(",", "[", "]"));
        }
        String field = new Json().with("", tree).toString();
        return field.substring("{\"\":".length(), field.length() - 1);
    }

    /** Maps, lists and scalars. A null object is taken for an empty one. */
    private Object tree(Object value, Type type, int depth) {
        if (value instanceof Number || value instanceof Boolean) {
            return value;
        } else if (value != null && scalar(value) != null) {
            return scalar(value);
        } else if (Collection.class.isAssignableFrom(Types.erase(type))) {
            Type element = Types.arguments(type).length > 0 ? Types.bound(Types.arguments(type)[0]) : String.class;
            List<Object> elements = new ArrayList<>();
            if (value != null) {
                ((Collection<?>) value).forEach(own -> elements.add(tree(own, element, depth + 1)));
            } else {
                elements.add(tree(usual(Types.erase(element), "value", Collections.emptyList()), element, depth + 1));
            }
            return elements;
        }
        Map<String, Object> properties = new LinkedHashMap<>();
        Class<?> owner = value != null ? value.getClass() : Types.erase(type);
        for (; depth < MAX_DEPTH && owner != null && !Types.isJdk(owner); owner = owner.getSuperclass()) {
            for (Field field : owner.getDeclaredFields()) {
                if (!Modifier.isStatic(field.getModifiers()) && !Annotations.has(field, "JsonIgnore")) {
                    add(field, value, properties, depth);
                }
            }
        }
        return properties;
    }

    private void add(Field field, Object owner, Map<String, Object> properties, int depth) {
        List<Annotation> annotations = new ArrayList<>(Arrays.asList(field.getAnnotations()));
        for (Method getter : field.getDeclaringClass().getDeclaredMethods()) {
            if (getter.getName().equalsIgnoreCase("get" + field.getName())) {
                Collections.addAll(annotations, getter.getAnnotations());
            }
        }
        String renamed = Annotations.text(Annotations.find(annotations, "JsonProperty"), "value");
        String name = renamed.isEmpty() ? field.getName() : renamed;
        Object value = read(field, owner);
        boolean isEmpty = value == null
                || value instanceof Collection && ((Collection<?>) value).isEmpty()
                || field.getType().isPrimitive()
                        && Literals.convert(0, field.getType()).equals(value);
        boolean isRequired = Annotations.find(annotations, REQUIRED) != null
                && !field.getType().isPrimitive();
        Object wrong = isToBreak && !isRequired ? unusual(field.getType(), annotations) : null;
        if (isToBreak && (isRequired || wrong != null)) {
            isToBreak = false;
            value = wrong;
            violation = JavaText.capitalised(name) + (wrong == null ? "IsMissing" : "IsInvalid");
        } else if (isValidated
                && (isRequired || field.getType().isPrimitive() && limit(annotations, "Min", "Positive") != null)
                && (isEmpty || Literals.PLAIN_TEXT.equals(value))) {
            value = usual(field.getType(), name, annotations);
            properties.put(name, tree(value, field.getGenericType(), depth + 1));
            return;
        } else if (isEmpty) {
            return;
        }
        if (value != null) {
            properties.put(name, tree(value, field.getGenericType(), depth + 1));
        }
    }

    private static Object read(Field field, Object owner) {
        try {
            field.setAccessible(true);
            return owner == null ? null : field.get(owner);
        } catch (ReflectiveOperationException | RuntimeException closed) {
            return null;
        }
    }

    /** Null if there is no such constraint. One without a value counts as 1. */
    private static Long limit(List<Annotation> annotations, String... names) {
        Annotation found = Annotations.find(annotations, names);
        String value = Annotations.text(found, "value");
        return found == null ? null : value.isEmpty() ? 1 : new BigDecimal(value).longValue();
    }

    private static int size(List<Annotation> annotations, String attribute, int otherwise) {
        Object size = Annotations.value(Annotations.find(annotations, "Size", "Length"), attribute);
        return size == null ? otherwise : (Integer) size;
    }

    /** A scalar that meets the constraints; null for a type with parts. */
    static Object usual(Class<?> type, String name, List<Annotation> annotations) {
        Long least = limit(annotations, "Min", "DecimalMin", "Positive");
        if (type == String.class) {
            String pattern = Annotations.text(Annotations.find(annotations, "Pattern"), "regexp");
            String text = UsualValues.text(Annotations.find(annotations, "Email") != null ? "email" : name);
            for (int seed = 0; seed < 20 && !pattern.isEmpty() && !text.matches(pattern); seed++) {
                text = new RegexSampler(pattern).sample(new Randomness(seed));
            }
            while (text.length() < Math.min(size(annotations, "min", 0), 200)) {
                text += "x";
            }
            return text.substring(0, Math.min(text.length(), size(annotations, "max", text.length())));
        } else if (Literals.isLiteral(type) || type == BigDecimal.class) {
            return Literals.convert(
                    Math.max(1, least == null ? 1 : least), type == BigDecimal.class ? int.class : Types.unboxed(type));
        } else if (type.isEnum()) {
            return Arrays.stream(type.getDeclaredFields())
                    .filter(Field::isEnumConstant)
                    .map(Field::getName)
                    .findFirst()
                    .orElse(null);
        }
        boolean isFuture = Annotations.find(annotations, "Future", "FutureOrPresent") != null;
        String day = (isFuture ? 2999 : 2020) + "-01-15";
        switch (type.getName()) {
            case "java.time.LocalDate":
                return day;
            case "java.time.LocalTime":
                return "10:00:00";
            case "java.time.LocalDateTime":
                return day + "T10:00:00";
            case "java.time.Instant":
            case "java.time.OffsetDateTime":
            case "java.time.ZonedDateTime":
            case "java.util.Date":
                return day + "T10:00:00Z";
            default:
                return type == UUID.class ? new UUID(0, 1) : null;
        }
    }

    /** A value that breaks one of the constraints, or null. */
    private static Object unusual(Class<?> type, List<Annotation> annotations) {
        Long least = limit(annotations, "Min", "DecimalMin", "Positive");
        Long most = Annotations.find(annotations, "Max") == null ? null : limit(annotations, "Max");
        if (type != String.class) {
            return least != null ? (Object) (least - 1) : most != null ? (Object) (most + 1) : null;
        }
        return Annotations.find(annotations, "Email") != null
                ? "not-an-email"
                : size(annotations, "min", 0) > 0 ? "" : Annotations.find(annotations, "Pattern") != null ? "?" : null;
    }
}
