package exlonggen.solver;

import java.lang.reflect.Constructor;
import java.lang.reflect.Field;
import java.util.LinkedHashMap;
import java.util.Map;

/** Wires the project's classes as a container would, from the mocks that a test class declares. */
final class Beans {
    private final Catalog catalog;
    private final ProjectLoader loader;
    private final Map<Class<?>, Object> made = new LinkedHashMap<>();

    Beans(Catalog catalog, ProjectLoader loader) {
        this.catalog = catalog;
        this.loader = loader;
    }

    void add(Class<?> type, Object bean) {
        made.put(type, bean);
    }

    /** Null for what only the real container has. If that matters, the check of the test shows it. */
    Object get(Class<?> wanted) throws ReflectiveOperationException {
        for (Map.Entry<Class<?>, Object> bean : made.entrySet()) {
            if (wanted.isAssignableFrom(bean.getKey())) {
                return bean.getValue();
            }
        }
        Class<?> type = !Types.isUnderTest(wanted)
                ? null
                : catalog.subtypes(wanted).stream()
                        .filter(own -> Collaborators.largestConstructor(own) != null && !own.isEnum())
                        .findFirst()
                        .orElse(null);
        if (type == null) {
            return wanted.isPrimitive() ? Literals.plain(wanted) : null;
        }
        // A cycle ends here.
        made.put(type, null);
        Constructor<?> constructor = Collaborators.largestConstructor(type);
        Object[] arguments = new Object[constructor.getParameterCount()];
        for (int i = 0; i < arguments.length; i++) {
            arguments[i] = get(constructor.getParameterTypes()[i]);
        }
        Object bean = loader.own(constructor).newInstance(arguments);
        made.put(type, bean);
        for (Field field : Collaborators.injectedFields(type)) {
            loader.own(field).set(bean, get(field.getType()));
        }
        return bean;
    }
}
