package exlonggen;

import java.lang.reflect.Constructor;
import java.lang.reflect.Executable;
import java.lang.reflect.Method;
import java.util.ArrayList;
import java.util.List;

/** One of Maven's objects, whose class we do not have at compile time. A call on null gives null. */
final class MavenObject {
    final Object value;

    MavenObject(Object value) {
        this.value = value;
    }

    MavenObject call(String name, Object... arguments) throws ReflectiveOperationException {
        if (value == null) {
            return this;
        }
        Method method = fitting(value.getClass().getMethods(), name, arguments);
        method.setAccessible(true);
        return new MavenObject(method.invoke(value, arguments));
    }

    /** A new object of a class that this object's loader knows. */
    MavenObject make(String className, Object... arguments) throws ReflectiveOperationException {
        Constructor<?> constructor = fitting(type(className).getConstructors(), className, arguments);
        return new MavenObject(constructor.newInstance(arguments));
    }

    Class<?> type(String className) throws ClassNotFoundException {
        return value.getClass().getClassLoader().loadClass(className);
    }

    String text() {
        return value == null ? null : value.toString();
    }

    /** Of a collection or an array. */
    List<MavenObject> items() {
        List<MavenObject> items = new ArrayList<>();
        if (value instanceof Object[]) {
            for (Object item : (Object[]) value) {
                items.add(new MavenObject(item));
            }
        } else if (value != null) {
            ((Iterable<?>) value).forEach(item -> items.add(new MavenObject(item)));
        }
        return items;
    }

    private static <T extends Executable> T fitting(T[] all, String name, Object[] arguments)
            throws NoSuchMethodException {
        for (T one : all) {
            boolean fits = one.getName().equals(name) && one.getParameterCount() == arguments.length;
            for (int index = 0; fits && index < arguments.length; index++) {
                Class<?> type = one.getParameterTypes()[index];
                Class<?> boxed = type == int.class ? Integer.class : type;
                fits = arguments[index] == null || boxed.isInstance(arguments[index]);
            }
            if (fits) {
                return one;
            }
        }
        throw new NoSuchMethodException(name);
    }
}
