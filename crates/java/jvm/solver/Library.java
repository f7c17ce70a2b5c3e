package exlonggen.solver;

import java.lang.reflect.Method;
import java.util.Arrays;
import java.util.List;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;

/** Calls by name into the project's own copy of a library, such as Mockito, against which we are not compiled. */
final class Library {
    private static final Map<List<Object>, List<Method>> METHODS = new ConcurrentHashMap<>();

    private Library() {}

    /** Null if the tests do not have it. */
    static Class<?> find(String name) {
        try {
            Class<?> found = Class.forName(name, false, Library.class.getClassLoader());
            return Types.home(found) == null ? found : null;
        } catch (ClassNotFoundException | LinkageError missing) {
            return null;
        }
    }

    /** `target` is an object, or the class of a static method. */
    static Object call(Object target, String name, Object... arguments) throws ReflectiveOperationException {
        for (Method method : methods(target instanceof Class ? (Class<?>) target : target.getClass(), name)) {
            Class<?>[] parameters = method.getParameterTypes();
            boolean fits = parameters.length == arguments.length;
            for (int i = 0; fits && i < parameters.length; i++) {
                fits = arguments[i] == null || Types.boxed(parameters[i]).isInstance(arguments[i]);
            }
            if (fits) {
                return method.invoke(target, arguments);
            }
        }
        throw new NoSuchMethodException(name);
    }

    static List<Method> methods(Class<?> type, String name) {
        return METHODS.computeIfAbsent(Arrays.asList(type, name), key -> {
            List<Method> named = Lists.filtered(
                    Lists.sorted(type.getMethods()), method -> method.getName().equals(name));
            named.forEach(method -> method.setAccessible(true));
            return named;
        });
    }
}
