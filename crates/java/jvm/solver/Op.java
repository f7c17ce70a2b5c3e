package exlonggen.solver;

import java.lang.reflect.Constructor;
import java.lang.reflect.Executable;
import java.lang.reflect.Field;
import java.lang.reflect.Member;
import java.lang.reflect.Method;
import java.lang.reflect.Modifier;
import java.lang.reflect.Parameter;
import java.lang.reflect.Type;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Collections;
import java.util.List;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import java.util.stream.Collectors;

/** Something that a test can do: call a constructor or a method, read or assign a field, or use a test double. */
final class Op {
    enum Kind {
        CONSTRUCTOR,
        METHOD,
        FIELD,
        ASSIGNMENT,
        STUB,
        MOCK,
        /** Takes a mock, and what one of its methods is to give or throw; before that, perhaps, its first answer. */
        STUBBING,
        /** Gives the test's temporary folder. */
        FOLDER,
        REQUEST
    }

    static final Class<?> SETTER = Library.find("org.springframework.test.util.ReflectionTestUtils");
    /** An operation that has blocked so often is given up. */
    private static final int MAX_STALLS = 8;

    final Kind kind;
    /** Null if no declaration stands for it. */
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
    /** The fixture whose field or helper it is, or through which it is sent. */
    Fixture fixture;

    Request request;
    /** A stubbing makes its method throw. */
    boolean fails;

    private String label;
    /** Has the names of its parameters. */
    private CompiledMethod compiled;

    private volatile int stalls;
    /** The literal arguments with which it has blocked. */
    private final Set<List<Object>> stalled = ConcurrentHashMap.newKeySet();

    private String[] names;

    Op(Kind kind, Member member, Class<?> owner, CompiledMethod body) {
        this.member = member;
        this.owner = owner;
        this.body = compiled = body;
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
        home = Types.both(
                Types.home(owner), isSetting() ? null : Types.home(member.getModifiers(), member.getDeclaringClass()));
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

    private Op(Kind kind, Member member, Class<?> owner, Type result, Type... parameters) {
        this.kind = kind;
        this.member = member;
        this.owner = owner;
        this.result = result;
        this.parameters = parameters;
        type = Types.erase(result);
        erased = Arrays.stream(parameters).map(Types::erase).toArray(Class<?>[]::new);
        hasReceiver = kind == Kind.STUBBING;
        home = kind == Kind.MOCK
                ? Types.home(owner)
                : hasReceiver ? Types.home(member.getModifiers(), member.getDeclaringClass()) : null;
        isDeprecated = false;
        body = null;
        stub = null;
    }

    /** `declared` is null for one that is still to be written. */
    static Op field(Fixture fixture, String name, Type type, Field declared) {
        Op op = new Op(Kind.FIELD, declared, fixture.subject, type);
        op.fixture = fixture;
        op.label = name;
        return op;
    }

    static Op helper(Fixture fixture, Method method, CompiledMethod compiled) {
        Op op = new Op(
                Kind.METHOD, method, method.getDeclaringClass(), method.getGenericReturnType(), parametersOf(method));
        op.fixture = fixture;
        return op.namedAs(compiled);
    }

    static Op mock(Class<?> type) {
        Op op = new Op(Kind.MOCK, null, type, type);
        op.label = "mock of " + type.getName();
        return op;
    }

    static Op stubbing(Method method, Class<?> mocked, boolean fails, int answers) {
        Type[] parameters = Arrays.copyOf(new Type[] {mocked, Object.class, Object.class}, 1 + answers);
        Op op = new Op(Kind.STUBBING, method, mocked, void.class, parameters);
        op.fails = fails;
        return op;
    }

    static Op folder() {
        Op op = new Op(Kind.FOLDER, null, Path.class, Path.class);
        op.label = "tempDir";
        return op;
    }

    static Op request(Fixture fixture, Request request, int variables) {
        Type[] parameters = Collections.nCopies(variables, Object.class).toArray(new Type[0]);
        Op op = new Op(Kind.REQUEST, null, fixture.subject, void.class, parameters);
        op.fixture = fixture;
        op.request = request;
        op.label = request.toString();
        return op;
    }

    Op namedAs(CompiledMethod method) {
        compiled = method != null ? method : compiled;
        return this;
    }

    /** Whether it gives a private `@Value` field its value, as Spring's tests do with `ReflectionTestUtils`. */
    boolean isSetting() {
        return kind == Kind.ASSIGNMENT
                && Modifier.isPrivate(member.getModifiers())
                && Annotations.has((Field) member, "Value")
                && SETTER != null;
    }

    /** Whether it reads a static field, whose object other tests see too. */
    boolean isShared() {
        return kind == Kind.FIELD && member != null && Modifier.isStatic(member.getModifiers());
    }

    /** The generic signature of an inner class's constructor leaves out the outer object. */
    static Type[] parametersOf(Executable member) {
        Type[] generic = member.getGenericParameterTypes();
        return generic.length == member.getParameterCount() ? generic : member.getParameterTypes();
    }

    String name() {
        return label != null ? label : member instanceof Constructor ? "<init>" : member.getName();
    }

    /** Of an operand, counting the receiver. Null if it is not known. */
    String parameterName(int index) {
        if (names == null) {
            names = new String[parameters.length];
            for (int first = hasReceiver ? 1 : 0, i = first; i < names.length; i++) {
                names[i] = compiled != null ? compiled.parameterName(i - first) : reflectedName(i - first);
            }
        }
        return names[index];
    }

    private String reflectedName(int index) {
        if (kind == Kind.ASSIGNMENT) {
            return name();
        } else if (kind != Kind.METHOD && kind != Kind.CONSTRUCTOR || Types.isJdk(owner)) {
            return null;
        }
        for (CompiledMethod own : Library.compiled(member.getDeclaringClass(), name())) {
            if (own.signature.equals(Catalog.signature((Executable) member)) && own.parameterName(index) != null) {
                return own.parameterName(index);
            }
        }
        Parameter[] all = ((Executable) member).getParameters();
        boolean isSetter = all.length == 1 && name().matches("set[A-Z].*");
        return all[index].isNamePresent()
                ? all[index].getName()
                : isSetter ? JavaText.uncapitalised(name().substring("set".length())) : null;
    }

    /** Whether it gives an object like its receiver, as a builder's methods do. */
    boolean isFluent() {
        return kind != Kind.STUBBING
                && hasReceiver
                && type != Object.class
                && (owner.isAssignableFrom(type) || type.isAssignableFrom(owner));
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

    void giveUp() {
        stalls = MAX_STALLS;
    }

    boolean wouldStall(Node call) {
        return stalls > 0 && (stalls >= MAX_STALLS || stalled.contains(literals(call)));
    }

    boolean isUsable(String packageName) {
        return Types.allows(home, packageName) && stalls < MAX_STALLS;
    }

    @Override
    public String toString() {
        return stub != null ? stub.toString() : kind + " " + (label != null ? label : member) + (fails ? " fails" : "");
    }
}
