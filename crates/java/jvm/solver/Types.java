package exlonggen.solver;

import java.lang.invoke.MethodType;
import java.lang.reflect.Array;
import java.lang.reflect.GenericArrayType;
import java.lang.reflect.Modifier;
import java.lang.reflect.ParameterizedType;
import java.lang.reflect.Type;
import java.lang.reflect.TypeVariable;
import java.lang.reflect.WildcardType;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Collections;
import java.util.HashMap;
import java.util.HashSet;
import java.util.LinkedHashSet;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.function.Predicate;

/** Java's rules for generic types and access, as far as making and printing calls needs them. */
final class Types {
    /** No test can name it, in any package. */
    static final String NOWHERE = "<nowhere>";
    /** Those that the project's module does not read. It is filled before any class is looked at. */
    static final Set<String> HIDDEN_PACKAGES = new HashSet<>();

    private static final class Applied implements ParameterizedType {
        private final Class<?> raw;
        private final Type[] arguments;

        Applied(Class<?> raw, Type[] arguments) {
            this.raw = raw;
            this.arguments = Arrays.copyOf(arguments, arguments.length, Type[].class);
        }

        @Override
        public Type[] getActualTypeArguments() {
            return arguments.clone();
        }

        @Override
        public Type getRawType() {
            return raw;
        }

        @Override
        public Type getOwnerType() {
            return raw.getDeclaringClass();
        }
    }

    private static final class Wildcard implements WildcardType {
        private final Type bound;
        private final boolean isLower;

        Wildcard(Type bound, boolean isLower) {
            this.bound = bound;
            this.isLower = isLower;
        }

        @Override
        public Type[] getUpperBounds() {
            return new Type[] {isLower ? Object.class : bound};
        }

        @Override
        public Type[] getLowerBounds() {
            return isLower ? new Type[] {bound} : new Type[0];
        }
    }

    private static final ClassValue<String> HOMES = new ClassValue<String>() {
        @Override
        protected String computeValue(Class<?> type) {
            if (type.isArray()) {
                return get(type.getComponentType());
            }
            try {
                boolean isHidden = type.isSynthetic()
                        || type.getCanonicalName() == null
                        || HIDDEN_PACKAGES.contains(packageOf(type))
                        || isJdk(type) && !type.isPrimitive() && !type.getName().matches("(javax?|org)\\..*");
                String outer = type.getDeclaringClass() == null ? null : get(type.getDeclaringClass());
                return isHidden ? NOWHERE : both(outer, home(type.getModifiers(), type));
            } catch (LinkageError incomplete) {
                return NOWHERE;
            }
        }
    };

    private Types() {}

    static boolean isJdk(Class<?> type) {
        return type.getClassLoader() == null
                || type.getClassLoader() == ClassLoader.getSystemClassLoader().getParent();
    }

    static boolean isUnderTest(Class<?> type) {
        return type.getClassLoader() instanceof ProjectLoader;
    }

    static Class<?> topLevel(Class<?> type) {
        return type.getEnclosingClass() == null ? type : topLevel(type.getEnclosingClass());
    }

    static String packageOf(Class<?> type) {
        return type.getName().substring(0, Math.max(0, type.getName().lastIndexOf('.')));
    }

    /** The one package from which a class can be named: null if any will do, or `NOWHERE`. */
    static String home(Class<?> type) {
        return HOMES.get(type);
    }

    /** Likewise for a member of `owner`. */
    static String home(int modifiers, Class<?> owner) {
        if (Modifier.isPublic(modifiers)) {
            return isUnderTest(owner) && packageOf(owner).isEmpty() ? "" : null;
        }
        return Modifier.isPrivate(modifiers) || !isUnderTest(owner) ? NOWHERE : packageOf(owner);
    }

    static String both(String first, String second) {
        return first == null ? second : second == null || first.equals(second) ? first : NOWHERE;
    }

    static boolean allows(String home, String packageName) {
        return home == null || home.equals(packageName);
    }

    static Class<?> boxed(Class<?> type) {
        return type.isPrimitive() ? MethodType.methodType(type).wrap().returnType() : type;
    }

    static Class<?> unboxed(Class<?> type) {
        if (type == Integer.class || type == String.class) {
            return type == String.class ? type : int.class;
        }
        return type.getClassLoader() == null && type != Void.class
                ? MethodType.methodType(type).unwrap().returnType()
                : type;
    }

    static Class<?> arrayOf(Class<?> element) {
        return Array.newInstance(element, 0).getClass();
    }

    static Class<?> erase(Type type) {
        if (type instanceof Class) {
            return (Class<?>) type;
        } else if (type instanceof ParameterizedType) {
            return (Class<?>) ((ParameterizedType) type).getRawType();
        } else if (type instanceof GenericArrayType) {
            return arrayOf(erase(element(type)));
        }
        return erase(
                type instanceof WildcardType
                        ? ((WildcardType) type).getUpperBounds()[0]
                        : ((TypeVariable<?>) type).getBounds()[0]);
    }

    /** What a person puts for a type variable that nothing decides. */
    static Class<?> usual(Type variable) {
        Class<?> bound = erase(variable);
        return bound == Comparable.class
                ? String.class
                : bound == Throwable.class || bound == Exception.class ? RuntimeException.class : bound;
    }

    static Type element(Type array) {
        return array instanceof GenericArrayType
                ? ((GenericArrayType) array).getGenericComponentType()
                : erase(array).getComponentType();
    }

    static Type[] arguments(Type type) {
        return type instanceof ParameterizedType ? ((ParameterizedType) type).getActualTypeArguments() : new Type[0];
    }

    static Type applied(Class<?> raw, Type... arguments) {
        return arguments.length == 0 ? raw : new Applied(raw, arguments);
    }

    static boolean isRaw(Type type) {
        return type instanceof Class && ((Class<?>) type).getTypeParameters().length > 0;
    }

    static boolean isLower(Type type) {
        return type instanceof WildcardType && ((WildcardType) type).getLowerBounds().length > 0;
    }

    /** A wildcard's bound, or any other type as it is. */
    static Type bound(Type type) {
        if (!(type instanceof WildcardType)) {
            return type;
        }
        return bound(
                (isLower(type) ? ((WildcardType) type).getLowerBounds() : ((WildcardType) type).getUpperBounds())[0]);
    }

    static boolean any(Type type, Predicate<Type> test) {
        return test.test(type)
                || type instanceof GenericArrayType && any(element(type), test)
                || type instanceof WildcardType && any(bound(type), test)
                || type instanceof ParameterizedType
                        && Arrays.stream(arguments(type)).anyMatch(part -> any(part, test));
    }

    static boolean hasVariable(Type type) {
        return any(type, part -> part instanceof TypeVariable);
    }

    static Type substitute(Type type, Map<Type, Type> bindings) {
        if (type instanceof Class || bindings.isEmpty()) {
            return type;
        } else if (type instanceof ParameterizedType) {
            Type[] arguments = arguments(type);
            Arrays.setAll(arguments, i -> substitute(arguments[i], bindings));
            return applied(erase(type), arguments);
        } else if (type instanceof GenericArrayType) {
            Type element = bound(substitute(element(type), bindings));
            return element instanceof Class ? arrayOf((Class<?>) element) : (GenericArrayType) () -> element;
        } else if (type instanceof WildcardType) {
            Type bound = substitute(bound(type), bindings);
            return bound instanceof WildcardType ? bound : new Wildcard(bound, isLower(type));
        }
        return bindings.getOrDefault(type, type);
    }

    /** The class, its superclasses, then its interfaces. */
    static Set<Class<?>> ancestors(Class<?> type) {
        List<Class<?>> all = new ArrayList<>();
        for (Class<?> next = type; next != null; next = next.getSuperclass()) {
            all.add(next);
        }
        for (int i = 0; i < all.size(); i++) {
            Collections.addAll(all, all.get(i).getInterfaces());
        }
        return new LinkedHashSet<>(all);
    }

    /** What the variables of a type's own class stand for. */
    static Map<Type, Type> bindings(Type type) {
        Map<Type, Type> bindings = new HashMap<>();
        Type[] arguments = arguments(type);
        for (int i = 0; i < arguments.length; i++) {
            bindings.put(erase(type).getTypeParameters()[i], arguments[i]);
        }
        return bindings;
    }

    /** The type as an instance of `ancestor`, or null if it is none. */
    static Type as(Type type, Class<?> ancestor) {
        Class<?> raw = erase(type);
        if (!ancestor.isAssignableFrom(raw)) {
            return null;
        } else if (raw == ancestor) {
            return type;
        } else if (isRaw(type) || ancestor.getTypeParameters().length == 0) {
            return ancestor;
        }
        List<Type> parents = new ArrayList<>(Arrays.asList(raw.getGenericInterfaces()));
        parents.add(raw.getGenericSuperclass());
        for (Type parent : parents) {
            if (parent != null && ancestor.isAssignableFrom(erase(parent))) {
                return as(substitute(parent, bindings(type)), ancestor);
            }
        }
        return ancestor;
    }

    /** Binds those variables of `pattern` that are still free to what stands in their place in `given`. */
    static void unify(Type pattern, Type given, Map<Type, Type> bindings) {
        pattern = bound(pattern);
        if (pattern instanceof TypeVariable) {
            Type value = bound(given) instanceof Class ? boxed(erase(bound(given))) : bound(given);
            boolean isOpen = given instanceof WildcardType && value == Object.class;
            if (!isOpen && !hasVariable(value) && erase(pattern).isAssignableFrom(erase(value))) {
                bindings.putIfAbsent(pattern, value);
            }
            return;
        }
        given = bound(given);
        if (pattern instanceof GenericArrayType && erase(given).isArray()) {
            unify(element(pattern), element(given), bindings);
        } else if (pattern instanceof ParameterizedType) {
            Type below = as(given, erase(pattern));
            Type above = below != null ? pattern : as(pattern, erase(given));
            Type[] patterns = arguments(above);
            Type[] values = arguments(below != null ? below : given);
            for (int i = 0; i < Math.min(patterns.length, values.length); i++) {
                unify(patterns[i], values[i], bindings);
            }
        }
    }

    static boolean same(Type first, Type second) {
        if (first instanceof WildcardType || second instanceof WildcardType) {
            return first instanceof WildcardType
                    && second instanceof WildcardType
                    && isLower(first) == isLower(second)
                    && same(bound(first), bound(second));
        }
        Type[] firsts = arguments(first);
        Type[] seconds = arguments(second);
        boolean isSame = erase(first) == erase(second) && firsts.length == seconds.length;
        for (int i = 0; isSame && i < firsts.length; i++) {
            isSame = same(firsts[i], seconds[i]);
        }
        return isSame;
    }

    /** Between references. A raw type goes to any form of its class, unchecked. */
    static boolean isAssignable(Type from, Type to) {
        if (to instanceof WildcardType) {
            return isLower(to) && isAssignable(from, bound(to));
        }
        Type seen = as(from, erase(to));
        Type[] given = arguments(seen);
        Type[] wanted = arguments(to);
        boolean fits = seen != null;
        for (int i = 0; fits && i < Math.min(given.length, wanted.length); i++) {
            if (!(wanted[i] instanceof WildcardType)) {
                fits = same(given[i], wanted[i]);
            } else if (isLower(wanted[i])) {
                fits = isAssignable(bound(wanted[i]), given[i]);
            } else {
                fits = isAssignable(isLower(given[i]) ? Object.class : bound(given[i]), bound(wanted[i]));
            }
        }
        return fits;
    }

    static String descriptor(Class<?> result, Class<?>[] parameters) {
        return MethodType.methodType(result, parameters).toMethodDescriptorString();
    }
}
