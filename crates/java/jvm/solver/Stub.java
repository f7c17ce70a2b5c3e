package exlonggen.solver;

import java.io.IOException;
import java.lang.reflect.Constructor;
import java.lang.reflect.Method;
import java.lang.reflect.Modifier;
import java.lang.reflect.Type;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Collections;
import java.util.Comparator;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.function.IntFunction;

/**
 * A lambda or an anonymous class. Each of its methods throws, or gives one value. As an operation it takes the
 * arguments of the superclass's constructor, and then those values.
 */
final class Stub {
    /** A longer one is no test that a person would want. */
    private static final int MAX_METHODS = 6;

    private static final ClassValue<Boolean> FUNCTIONS = new ClassValue<Boolean>() {
        @Override
        protected Boolean computeValue(Class<?> type) {
            return abstractMethods(type).size() == 1;
        }
    };

    final Class<?> type;
    final Constructor<?> constructor;
    final List<Method> methods;
    /** For each method, what it throws, or null. */
    final List<Class<?>> failures;

    final int number;

    private Stub(Class<?> type, Constructor<?> constructor, List<Method> methods, List<Class<?>> failures, int number) {
        this.type = type;
        this.constructor = constructor;
        this.methods = methods;
        this.failures = failures;
        this.number = number;
    }

    /** The stubs of an abstract type. The first throws nothing. */
    static List<Stub> of(Class<?> type) {
        List<Stub> stubs = new ArrayList<>();
        boolean isOpen = Modifier.isAbstract(type.getModifiers())
                && !Modifier.isFinal(type.getModifiers())
                && !isSealed(type)
                && !Enum.class.isAssignableFrom(type)
                && (!type.isMemberClass() || Modifier.isStatic(type.getModifiers()));
        List<Method> methods = isOpen ? abstractMethods(type) : Collections.emptyList();
        Constructor<?> constructor = Arrays.stream((type.isInterface() ? Object.class : type).getDeclaredConstructors())
                .filter(own -> !own.isSynthetic() && !Types.NOWHERE.equals(home(own)))
                .min(Comparator.<Constructor<?>>comparingInt(Constructor::getParameterCount)
                        .thenComparing(Object::toString))
                .orElse(null);
        if (!isOpen || constructor == null || methods.size() > MAX_METHODS) {
            return stubs;
        }
        List<Class<?>> none = Collections.nCopies(methods.size(), null);
        stubs.add(new Stub(type, constructor, methods, none, 0));
        for (int i = 0; i < methods.size(); i++) {
            List<Class<?>> kinds = new ArrayList<>();
            for (Class<?> declared : methods.get(i).getExceptionTypes()) {
                kinds.add(declared.isAssignableFrom(IOException.class) ? IOException.class : declared);
            }
            boolean isGeneric =
                    Arrays.stream(methods.get(i).getGenericExceptionTypes()).anyMatch(Types::hasVariable);
            kinds.removeIf(kind -> isGeneric || maker(kind) == null);
            Collections.addAll(kinds, IllegalStateException.class, IllegalArgumentException.class);
            if (methods.size() == 1) {
                Collections.addAll(kinds, UnsupportedOperationException.class, AssertionError.class);
            }
            for (Class<?> kind : kinds) {
                List<Class<?>> one = new ArrayList<>(none);
                one.set(i, kind);
                stubs.add(new Stub(type, constructor, methods, one, stubs.size()));
            }
        }
        List<Class<?>> all = new ArrayList<>();
        methods.forEach(method -> all.add(
                Arrays.asList(method.getExceptionTypes()).contains(IOException.class) ? IOException.class : null));
        if (Collections.frequency(all, IOException.class) > 1) {
            stubs.add(new Stub(type, constructor, methods, all, stubs.size()));
        }
        return stubs;
    }

    /** Whether a lambda can stand for it. */
    static boolean isFunction(Class<?> type) {
        return type.isInterface() && FUNCTIONS.get(type);
    }

    static boolean isSealed(Class<?> type) {
        try {
            return (Boolean) Class.class.getMethod("isSealed").invoke(type);
        } catch (ReflectiveOperationException olderJdk) {
            return false;
        }
    }

    /** A subclass may use a protected constructor from anywhere. */
    private static String home(Constructor<?> constructor) {
        int modifiers = constructor.getModifiers();
        return Modifier.isProtected(modifiers) ? null : Types.home(modifiers, constructor.getDeclaringClass());
    }

    /** The constructor of an exception that takes a message, or else nothing. */
    static Constructor<?> maker(Class<?> exception) {
        return Arrays.stream(exception.getConstructors())
                .filter(own -> own.getParameterCount() == 0
                        || Arrays.equals(own.getParameterTypes(), new Class<?>[] {String.class}))
                .filter(own -> !Modifier.isAbstract(exception.getModifiers()) && Types.home(exception) == null)
                .max(Comparator.comparingInt(Constructor::getParameterCount))
                .orElse(null);
    }

    static List<Method> abstractMethods(Class<?> type) {
        Map<String, Method> nearest = new LinkedHashMap<>();
        List<Class<?>> ancestors = new ArrayList<>(Types.ancestors(type));
        ancestors.add(type.isInterface() ? 0 : ancestors.size(), Object.class);
        for (Class<?> ancestor : ancestors) {
            for (Method method : Lists.sorted(ancestor.getDeclaredMethods())) {
                boolean isInherited =
                        !Modifier.isStatic(method.getModifiers()) && !Modifier.isPrivate(method.getModifiers());
                if (isInherited && (!type.isInterface() || Modifier.isPublic(method.getModifiers()))) {
                    nearest.merge(
                            method.getName() + Arrays.toString(method.getParameterTypes()),
                            method,
                            (first, later) -> first.getDeclaringClass() == ancestor && first.isBridge()
                                            || ancestor.isInterface()
                                                    && first.getDeclaringClass().isInterface()
                                                    && first.getDeclaringClass() != ancestor
                                                    && first.getDeclaringClass().isAssignableFrom(ancestor)
                                    ? later
                                    : first);
                }
            }
        }
        List<Method> methods = new ArrayList<>(nearest.values());
        methods.removeIf(method -> !Modifier.isAbstract(method.getModifiers()));
        return methods;
    }

    /** How many of its methods throw. */
    int failing() {
        return failures.size() - Collections.frequency(failures, null);
    }

    boolean answers(int method) {
        return failures.get(method) == null && methods.get(method).getReturnType() != void.class;
    }

    Type[] parameters() {
        List<Type> parameters = new ArrayList<>(Arrays.asList(Op.parametersOf(constructor)));
        Type self = Types.applied(type, type.getTypeParameters());
        for (int i = 0; i < methods.size(); i++) {
            if (answers(i)) {
                Method method = methods.get(i);
                parameters.add(Types.substitute(
                        method.getGenericReturnType(), Types.bindings(Types.as(self, method.getDeclaringClass()))));
            }
        }
        return parameters.toArray(new Type[0]);
    }

    String home() {
        String home = Types.both(Types.home(type), home(constructor));
        for (Method method : methods) {
            if (!Modifier.isProtected(method.getModifiers())) {
                home = Types.both(home, Types.home(method.getModifiers(), method.getDeclaringClass()));
            }
            home = Types.both(home, Types.home(method.getReturnType()));
            for (Class<?> parameter : method.getParameterTypes()) {
                home = Types.both(home, Types.home(parameter));
            }
        }
        return home;
    }

    /** For the constructor that `StubClass` defines. */
    Object[] arguments(Object[] operands, ProjectLoader loader) {
        int given = constructor.getParameterCount();
        Object[] results = new Object[methods.size()];
        for (int i = 0, next = given; i < results.length; i++) {
            results[i] = answers(i) ? operands[next++] : null;
            Class<?> wanted = Types.boxed(methods.get(i).getReturnType());
            if (results[i] != null && Types.isJdk(wanted) && !wanted.isInstance(results[i])) {
                throw new ClassCastException();
            }
        }
        Object[] arguments = Arrays.copyOf(operands, given + 1);
        arguments[given] = (IntFunction<Object>) method -> {
            Trace.step();
            return failures.get(method) == null
                    ? results[method]
                    : Stub.<RuntimeException>raise(failures.get(method), loader);
        };
        return arguments;
    }

    @SuppressWarnings("unchecked")
    private static <T extends Throwable> Object raise(Class<?> kind, ProjectLoader loader) throws T {
        Object exception;
        try {
            Constructor<?> maker = maker(loader.own(kind));
            exception = maker.getParameterCount() == 0 ? maker.newInstance() : maker.newInstance("failed");
        } catch (ReflectiveOperationException unusable) {
            throw Trace.abort();
        }
        Trace.hasDoubleFailed = true;
        throw (T) exception;
    }

    @Override
    public String toString() {
        return "stub " + number + " of " + type.getName();
    }
}
