package exlonggen.solver;

import java.lang.reflect.Executable;
import java.lang.reflect.Method;
import java.lang.reflect.Modifier;
import java.lang.reflect.Type;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Collections;
import java.util.List;

/** Whether the compiler would choose a method, given the erased types of the arguments (JLS 15.12.2). */
final class Overloads {
    private static final String WIDENING = "byte short int long float double";

    private final Class<?>[] wanted;
    private final List<Executable> rivals = new ArrayList<>();

    /** `within` is the static type of the receiver, or the class that is named. */
    Overloads(Executable chosen, Class<?> within) {
        wanted = chosen.getParameterTypes();
        if (chosen instanceof Method) {
            Types.ancestors(within).forEach(ancestor -> Collections.addAll(rivals, ancestor.getDeclaredMethods()));
        } else {
            Collections.addAll(rivals, within.getDeclaredConstructors());
        }
        rivals.removeIf(rival -> !rival.getName().equals(chosen.getName())
                || rival.isSynthetic()
                || Modifier.isPrivate(rival.getModifiers())
                || Types.isJdk(rival.getDeclaringClass()) && !Modifier.isPublic(rival.getModifiers())
                || overrides(chosen, rival));
    }

    /** True too for the method itself. They have the same name. */
    private static boolean overrides(Executable own, Executable inherited) {
        Class<?> owner = own.getDeclaringClass();
        Type parent = Types.as(Types.applied(owner, owner.getTypeParameters()), inherited.getDeclaringClass());
        return Arrays.equals(own.getParameterTypes(), inherited.getParameterTypes())
                || parent != null
                        && Arrays.equals(
                                own.getParameterTypes(),
                                Arrays.stream(inherited.getGenericParameterTypes())
                                        .map(type -> Types.erase(Types.substitute(type, Types.bindings(parent))))
                                        .toArray());
    }

    /** The declaration of a method that the compiler finds in a receiver's static type, or null if it finds none. */
    static Op seenIn(Class<?> type, Op op, String packageName) {
        for (Class<?> ancestor : Types.ancestors(type)) {
            for (Method method : ancestor.getDeclaredMethods()) {
                if (method.getName().equals(op.name())
                        && !method.isSynthetic()
                        && !Modifier.isStatic(method.getModifiers())
                        && (overrides(method, (Method) op.member) || overrides((Method) op.member, method))) {
                    Op seen = new Op(Op.Kind.METHOD, method, type, op.body);
                    // A class in another package does not inherit what is private to this one.
                    boolean isInherited = seen.home == null
                            || Modifier.isProtected(method.getModifiers())
                            || Types.packageOf(type).equals(packageName);
                    return isInherited && Types.allows(seen.home, packageName) ? seen : null;
                }
            }
        }
        return op.member.getDeclaringClass() == Object.class ? op : null;
    }

    /** A null type is that of `null`. */
    private static boolean passes(Class<?> given, Class<?> parameter, boolean boxes) {
        if (given == null) {
            return !parameter.isPrimitive();
        } else if (given.isPrimitive() != parameter.isPrimitive()) {
            Class<?> converted = given.isPrimitive() ? Types.boxed(given) : Types.unboxed(given);
            return boxes && converted != given && passes(converted, parameter, false);
        } else if (!given.isPrimitive() || given == parameter) {
            return parameter.isAssignableFrom(given);
        }
        int from = WIDENING.indexOf(given == char.class ? "short" : given.getName());
        return from >= 0 && from < WIDENING.indexOf(parameter.getName());
    }

    private static boolean applies(Class<?>[] given, Class<?>[] parameters, boolean boxes) {
        boolean fits = given.length == parameters.length;
        for (int i = 0; fits && i < given.length; i++) {
            fits = passes(given[i], parameters[i], boxes);
        }
        return fits;
    }

    boolean chooses(Class<?>[] given) {
        boolean boxes = !applies(given, wanted, false);
        return rivals.stream()
                .map(Executable::getParameterTypes)
                .noneMatch(rival -> boxes && applies(given, rival, false)
                        || applies(given, rival, boxes) && !applies(wanted, rival, false));
    }

    /** With the elements of the last argument given one by one. */
    boolean choosesSpread(Class<?>[] given) {
        return !applies(given, wanted, true)
                && rivals.stream()
                        .noneMatch(rival -> applies(given, rival.getParameterTypes(), true)
                                || rival.isVarArgs()
                                        && applies(given, spread(rival.getParameterTypes(), given.length), true));
    }

    private static Class<?>[] spread(Class<?>[] parameters, int count) {
        Class<?>[] spread = Arrays.copyOf(parameters, Math.max(count, parameters.length - 1));
        Arrays.fill(spread, parameters.length - 1, spread.length, parameters[parameters.length - 1].getComponentType());
        return spread;
    }
}
