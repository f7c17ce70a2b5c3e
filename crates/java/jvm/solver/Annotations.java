package exlonggen.solver;

import java.lang.annotation.Annotation;
import java.lang.reflect.AnnotatedElement;
import java.util.Arrays;
import java.util.List;

/** Annotations by their simple names, which is how `javax` and `jakarta`, or two test frameworks, are alike. */
final class Annotations {
    private Annotations() {}

    /** Null if it has none of these. */
    static Annotation find(AnnotatedElement element, String... names) {
        return find(Arrays.asList(element.getAnnotations()), names);
    }

    static Annotation find(List<Annotation> all, String... names) {
        for (Annotation annotation : all) {
            if (Arrays.asList(names).contains(annotation.annotationType().getSimpleName())) {
                return annotation;
            }
        }
        return null;
    }

    static boolean has(AnnotatedElement element, String... names) {
        return find(element, names) != null;
    }

    /** Null if there is no such annotation or attribute. */
    static Object value(Annotation annotation, String attribute) {
        try {
            return annotation == null
                    ? null
                    : annotation.annotationType().getMethod(attribute).invoke(annotation);
        } catch (ReflectiveOperationException absent) {
            return null;
        }
    }

    /** The first value that one of these attributes has, or "". */
    static String text(Annotation annotation, String... attributes) {
        for (String attribute : attributes) {
            Object value = value(annotation, attribute);
            Object[] values = value instanceof Object[] ? (Object[]) value : new Object[] {value};
            if (values.length > 0 && values[0] != null && !values[0].equals("")) {
                return values[0].toString();
            }
        }
        return "";
    }
}
