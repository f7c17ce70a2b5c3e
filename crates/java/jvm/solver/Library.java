package exlonggen.solver;

import java.io.ByteArrayOutputStream;
import java.io.IOException;
import java.io.InputStream;
import java.lang.reflect.Method;
import java.util.Arrays;
import java.util.Collections;
import java.util.List;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;

/** Calls and reads the project's own copy of a library, such as Mockito, against which we are not compiled. */
final class Library {
    private static final Map<List<Object>, List<Method>> METHODS = new ConcurrentHashMap<>();

    private static final ClassValue<List<CompiledMethod>> COMPILED = new ClassValue<List<CompiledMethod>>() {
        @Override
        protected List<CompiledMethod> computeValue(Class<?> type) {
            return Types.isJdk(type) || Types.isUnderTest(type) ? Collections.emptyList() : read(type);
        }
    };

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

    /** The compiled methods of one of its classes that have this name. Those of the JDK differ between versions. */
    static List<CompiledMethod> compiled(Class<?> type, String name) {
        return Lists.filtered(COMPILED.get(type), method -> method.name.equals(name));
    }

    private static List<CompiledMethod> read(Class<?> type) {
        ByteArrayOutputStream bytes = new ByteArrayOutputStream();
        try (InputStream in = type.getResourceAsStream("/" + type.getName().replace('.', '/') + ".class")) {
            byte[] buffer = new byte[1 << 13];
            for (int count = in == null ? -1 : in.read(buffer); count >= 0; count = in.read(buffer)) {
                bytes.write(buffer, 0, count);
            }
            return new ClassFile(bytes.toByteArray()).methods();
        } catch (IOException | RuntimeException unreadable) {
            return Collections.emptyList();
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
