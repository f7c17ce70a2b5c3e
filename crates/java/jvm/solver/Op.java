package exlonggen.solver;

import java.lang.reflect.Constructor;
import java.lang.reflect.Executable;
import java.lang.reflect.Field;
import java.lang.reflect.Member;
import java.lang.reflect.Method;
import java.lang.reflect.Modifier;
import java.lang.reflect.Type;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Collections;
import java.util.List;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import java.util.stream.Collectors;

/** Something that a test can do: call a constructor or a method, read or assign a field, or make a stub. */
final class Op {
    enum Kind {
        CONSTRUCTOR,
        METHOD,
        FIELD,
        ASSIGNMENT,
        STUB
    }

    /** An operation that has blocked so often is given up. */
    private static final int MAX_STALLS = 8;

    final Kind kind;
    final Member member;
    /** The class through which source code reaches it. */
    final Class<?> owner;
    /** The receiver comes first. */
    final Type[] parameters;

    final Class<?>[] erased;
    final Type result;
    final Class<?> type;
    final boolean hasReceiver;
    /** See `Types.home`. */
    final String home;

    final boolean isDeprecated;
    /** Null outside the code under test. */
    final CompiledMethod body;

    final Stub stub;
    private volatile int stalls;
    /** The literal arguments with which it has blocked. */
    private final Set<List<Object>> stalled = ConcurrentHashMap.newKeySet();

    private String[] names;

    Op(Kind kind, Member member, Class<?> owner, CompiledMethod body) {
        this.member = member;
        this.owner = owner;
        this.body = body;
        stub = null;
        this.kind = kind;
        hasReceiver = kind != Kind.CONSTRUCTOR && !Modifier.isStatic(member.getModifiers());
        List<Type> all = new ArrayList<>(hasReceiver ? Collections.singletonList(owner) : Collections.emptyList());
        if (kind == Kind.FIELD) {
            result = ((Field) member).getGenericType();
        } else if (kind == Kind.ASSIGNMENT) {
            result = void.class;
            all.add(((Field) member).getGenericType());
        } else {
            result = kind == Kind.METHOD
                    ? ((Method) member).getGenericReturnType()
                    : Types.applied(owner, owner.getTypeParameters());
            Collections.addAll(all, parametersOf((Executable) member));
        }
        parameters = all.toArray(new Type[0]);
        erased = all.stream().map(Types::erase).toArray(Class<?>[]::new);
        type = Types.erase(result);
        home = Types.both(Types.home(owner), Types.home(member.getModifiers(), member.getDeclaringClass()));
        isDeprecated = body != null && body.isDeprecated()
                || owner.isAnnotationPresent(Deprecated.class)
                || member instanceof Field && ((Field) member).isAnnotationPresent(Deprecated.class);
    }

    Op(Stub stub) {
        this.stub = stub;
        kind = Kind.STUB;
        member = stub.constructor;
        owner = type = stub.type;
        result = Types.applied(owner, owner.getTypeParameters());
        body = null;
        hasReceiver = isDeprecated = false;
        parameters = stub.parameters();
        erased = Arrays.stream(parameters).map(Types::erase).toArray(Class<?>[]::new);
        home = stub.home();
    }

    /** The generic signature of an inner class's constructor leaves out the outer object. */
    static Type[] parametersOf(Executable member) {
        Type[] generic = member.getGenericParameterTypes();
        return generic.length == member.getParameterCount() ? generic : member.getParameterTypes();
    }

    String name() {
        return member instanceof Constructor ? "<init>" : member.getName();
    }

    /** Of an operand, counting the receiver. Null if it is not known. */
    String parameterName(int index) {
        if (names == null) {
            names = new String[parameters.length];
            for (int i = hasReceiver ? 1 : 0; body != null && i < names.length; i++) {
                names[i] = body.parameterName(i - (hasReceiver ? 1 : 0));
            }
        }
        return names[index];
    }

    /** Whether it gives an object like its receiver, as a builder's methods do. */
    boolean isFluent() {
        return hasReceiver && type != Object.class && (owner.isAssignableFrom(type) || type.isAssignableFrom(owner));
    }

    private static List<Object> literals(Node call) {
        return Arrays.stream(call.operands)
                .map(operand -> operand.value != null ? operand.value : operand.op)
                .collect(Collectors.toList());
    }

    void stall(Node call) {
        stalled.add(literals(call));
        stalls++;
    }

    boolean wouldStall(Node call) {
        return stalls > 0 && (stalls >= MAX_STALLS || stalled.contains(literals(call)));
    }

    boolean isUsable(String packageName) {
        return Types.allows(home, packageName) && stalls < MAX_STALLS;
    }

    @Override
    public String toString() {
        return stub != null ? stub.toString() : kind + " " + member;
    }
}
