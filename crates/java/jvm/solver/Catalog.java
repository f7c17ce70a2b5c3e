package exlonggen.solver;

import java.io.File;
import java.lang.reflect.Constructor;
import java.lang.reflect.Executable;
import java.lang.reflect.Field;
import java.lang.reflect.MalformedParameterizedTypeException;
import java.lang.reflect.Member;
import java.lang.reflect.Method;
import java.lang.reflect.Modifier;
import java.lang.reflect.Type;
import java.nio.file.Path;
import java.security.CodeSource;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Collections;
import java.util.Comparator;
import java.util.HashMap;
import java.util.HashSet;
import java.util.LinkedHashSet;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.Set;
import java.util.TreeMap;
import java.util.function.Supplier;
import java.util.regex.Pattern;

/** The operations that tests have: the ways to make each type, and what can be done to an object. */
final class Catalog {
    private static final int MAX_SUBTYPES = 60;
    private static final Pattern TEST_OUTPUT =
            Pattern.compile("(-tests|-test-fixtures)\\.jar$|/(test-classes|test|testFixtures)/$");

    final CodeMap code;
    final TestClasses tests;
    final Messages messages;
    final Collaborators collaborators = new Collaborators(this);
    private final ClassLoader declarations;
    /** The operations that never ended in earlier processes. */
    private final Set<String> stuck;

    private final Map<String, Optional<Class<?>>> classes = new HashMap<>();
    private final Map<String, List<String>> children = new HashMap<>();
    /** The methods and fields of each type, by its descriptor. */
    private final Map<String, List<Reference>> sources = new HashMap<>();

    private final Map<List<Object>, Op> ops = new HashMap<>();
    private final Map<String, Optional<Member>> members = new HashMap<>();
    private final Map<Class<?>, List<Op>> makers = new HashMap<>();
    private final Map<Class<?>, List<Op>> stubs = new HashMap<>();
    private final Map<Class<?>, List<Op>> methods = new HashMap<>();
    private final Map<Class<?>, List<Class<?>>> subtypes = new HashMap<>();
    private final List<Op> jdkMakers = new ArrayList<>();

    private List<Class<?>> controllerAdvice;

    Catalog(CodeMap code, TestClasses tests, Messages messages, ClassLoader declarations, Set<String> stuck) {
        this.stuck = stuck;
        this.code = code;
        this.tests = tests;
        this.messages = messages;
        this.declarations = declarations;
        List<ClassFile> files = new ArrayList<>(code.classes.values());
        files.addAll(tests.helpers());
        for (ClassFile file : files) {
            children.computeIfAbsent(file.superName, key -> new ArrayList<>()).add(file.name);
            file.interfaces.forEach(parent ->
                    children.computeIfAbsent(parent, key -> new ArrayList<>()).add(file.name));
            file.fields().forEach(field -> sources.computeIfAbsent(field.descriptor, key -> new ArrayList<>())
                    .add(field));
            for (CompiledMethod method : file.methods()) {
                String result = method.descriptor.substring(method.descriptor.indexOf(')') + 1);
                sources.computeIfAbsent(result, key -> new ArrayList<>()).add(method.reference());
            }
        }
        Jdk.makers().forEach(member -> jdkMakers.add(op(member, member.getDeclaringClass())));
        for (Reference helper : helpersInJars()) {
            sources.computeIfAbsent(helper.descriptor.replaceFirst(".*\\)", ""), key -> new ArrayList<>())
                    .add(helper);
        }
    }

    /** The factories and constants that the tests take from the tests of other modules. */
    private List<Reference> helpersInJars() {
        Map<String, Reference> found = new TreeMap<>();
        for (ClassFile test : tests.classes.values()) {
            String organisation = test.name.replaceFirst("^(\\w+\\.\\w+\\.).*", "$1");
            for (Reference used : test.references()) {
                boolean isElsewhere = used.owner.startsWith(organisation)
                        && !code.classes.containsKey(used.owner)
                        && !tests.classes.containsKey(used.owner);
                Class<?> owner = isElsewhere && !used.name.equals("<init>") ? load(used.owner) : null;
                CodeSource place =
                        owner == null ? null : owner.getProtectionDomain().getCodeSource();
                if (place != null
                        && TEST_OUTPUT.matcher(place.getLocation().getPath()).find()) {
                    found.put(used.owner + used.signature(), used);
                }
            }
        }
        return new ArrayList<>(found.values());
    }

    boolean isStuck(Op op) {
        return !stuck.isEmpty() && stuck.contains(op.toString());
    }

    /** A new one. */
    Node mock(Type type) {
        Op op = ops.computeIfAbsent(Arrays.asList(Op.Kind.MOCK, Types.erase(type)), key -> Op.mock(Types.erase(type)));
        return Node.call(op, new Type[] {type}, new Node[0]);
    }

    /** Null if no test can stub it. */
    Op stubbing(Method method, Class<?> mocked, boolean fails, int answers) {
        Op op = method == null
                ? null
                : ops.computeIfAbsent(
                        Arrays.asList(method, mocked, fails, answers),
                        key -> Op.stubbing(method, mocked, fails, answers));
        return op == null || Types.NOWHERE.equals(op.home) ? null : op;
    }

    /** The expression for a class or an enum's constant from any loader. Null for other values. */
    Node constant(Object value, String packageName) {
        Class<?> type = value instanceof Class ? load(((Class<?>) value).getName()) : classOf(value);
        if (type == null || !Types.allows(Types.home(type), packageName)) {
            return null;
        }
        return value instanceof Enum
                ? Node.call(op(declared(type, ((Enum<?>) value).name(), ""), type))
                : value instanceof Class ? Node.literal(type) : null;
    }

    List<Class<?>> controllerAdvice() {
        if (controllerAdvice == null) {
            controllerAdvice = new ArrayList<>();
            code.classes.values().stream()
                    .filter(file -> file.mentions("ControllerAdvice;"))
                    .map(file -> load(file.name))
                    .filter(type -> type != null && Annotations.has(type, "ControllerAdvice", "RestControllerAdvice"))
                    .forEach(controllerAdvice::add);
        }
        return controllerAdvice;
    }

    /** A class may mention another that is not on the class path, and then reflection fails on it. */
    static <T> T orElse(Supplier<T> reflect, T otherwise) {
        try {
            return reflect.get();
        } catch (LinkageError | TypeNotPresentException | MalformedParameterizedTypeException incomplete) {
            return otherwise;
        }
    }

    /** Null if there is none. */
    Class<?> load(String name) {
        return classes.computeIfAbsent(name, key -> {
                    try {
                        return Optional.of(Class.forName(name, false, declarations));
                    } catch (ClassNotFoundException | LinkageError missing) {
                        return Optional.empty();
                    }
                })
                .orElse(null);
    }

    /** The class of an object from any loader, or for a lambda, a stub or a mock the type that it implements. */
    Class<?> classOf(Object value) {
        Class<?> type = value instanceof Enum ? ((Enum<?>) value).getDeclaringClass() : value.getClass();
        if (type.getName().contains("$MockitoMock$")) {
            type = type.getSuperclass() == Object.class ? type.getInterfaces()[0] : type.getSuperclass();
        } else if (type.isSynthetic()) {
            type = type.getInterfaces().length > 0 ? type.getInterfaces()[0] : type.getSuperclass();
        }
        Class<?> declared = Types.isUnderTest(type) ? load(type.getName()) : type;
        return declared == null ? Object.class : declared;
    }

    /** Null if no test can use it. */
    Op op(Member member, Class<?> through) {
        return op(
                member instanceof Field
                        ? Op.Kind.FIELD
                        : member instanceof Method ? Op.Kind.METHOD : Op.Kind.CONSTRUCTOR,
                member,
                through);
    }

    private Op op(Op.Kind kind, Member member, Class<?> through) {
        if (member == null || member.isSynthetic()) {
            return null;
        }
        Class<?> declaring = member.getDeclaringClass();
        boolean isAbstract =
                member instanceof Constructor && (Modifier.isAbstract(declaring.getModifiers()) || declaring.isEnum());
        Class<?> owner = Types.home(declaring) == null ? declaring : through;
        CompiledMethod helper = member instanceof Field || !tests.classes.containsKey(declaring.getName())
                ? null
                : tests.resolve(declaring.getName(), signature((Executable) member));
        Op op = ops.computeIfAbsent(
                Arrays.asList(kind, member, owner),
                key -> orElse(() -> new Op(kind, member, owner, body(member)).namedAs(helper), null));
        return op == null
                        || isAbstract
                        || Types.NOWHERE.equals(op.home)
                        || isStuck(op)
                        || helper != null && !tests.onlyMakes(helper)
                ? null
                : op;
    }

    static String signature(Executable member) {
        return member instanceof Method
                ? member.getName() + Types.descriptor(((Method) member).getReturnType(), member.getParameterTypes())
                : "<init>" + Types.descriptor(void.class, member.getParameterTypes());
    }

    private CompiledMethod body(Member member) {
        ClassFile file = code.classes.get(member.getDeclaringClass().getName());
        return file == null || member instanceof Field ? null : file.method(signature((Executable) member));
    }

    /** The member that a class itself declares, or null. */
    Member declared(Class<?> type, String name, String descriptor) {
        return members.computeIfAbsent(
                        type.getName() + " " + name + descriptor,
                        key -> orElse(
                                () -> {
                                    boolean isField = !descriptor.startsWith("(");
                                    Member[] all = isField
                                            ? type.getDeclaredFields()
                                            : name.equals("<init>")
                                                    ? type.getDeclaredConstructors()
                                                    : type.getDeclaredMethods();
                                    return Arrays.stream(all)
                                            .filter(member -> member instanceof Constructor
                                                    || member.getName().equals(name))
                                            .filter(member -> isField
                                                    || signature((Executable) member)
                                                            .equals(name + descriptor))
                                            .findFirst();
                                },
                                Optional.empty()))
                .orElse(null);
    }

    /** A reference as a test can use it: a public method stands for those that override it. */
    Op op(Reference reference) {
        Class<?> type = load(reference.owner);
        Op found = null;
        for (Class<?> ancestor : type == null ? Collections.<Class<?>>emptySet() : Types.ancestors(type)) {
            Op op = op(
                    declared(ancestor, reference.name, reference.descriptor),
                    Types.NOWHERE.equals(Types.home(type)) ? ancestor : type);
            if (reference.name.equals("<init>")
                    || op != null && found == null && !op.hasReceiver
                    || op != null && op.hasReceiver && op.home == null) {
                return op;
            }
            found = found == null ? op : found;
        }
        return found;
    }

    /** The classes under test that extend a type, itself first. */
    List<Class<?>> subtypes(Class<?> type) {
        return subtypes.computeIfAbsent(type, key -> {
            Set<Class<?>> found = new LinkedHashSet<>(Collections.singleton(type));
            List<String> pending = new ArrayList<>(Collections.singleton(type.getName()));
            if (!Types.isUnderTest(type)) {
                children.keySet().stream()
                        .filter(name -> !code.classes.containsKey(name))
                        .sorted()
                        .filter(name -> load(name) != null && type.isAssignableFrom(load(name)))
                        .forEach(pending::add);
            }
            for (int i = 0; i < pending.size() && found.size() < MAX_SUBTYPES; i++) {
                for (String child : children.getOrDefault(pending.get(i), Collections.emptyList())) {
                    if (load(child) != null && found.add(load(child))) {
                        pending.add(child);
                    }
                }
            }
            return new ArrayList<>(found);
        });
    }

    /** Constructors, constants, factories, and methods of other objects. Those that take less come first. */
    List<Op> makers(Class<?> type) {
        return makers.computeIfAbsent(type, key -> {
            Set<Op> found = new LinkedHashSet<>();
            jdkMakers.stream().filter(op -> type.isAssignableFrom(op.type)).forEach(found::add);
            boolean isCommon = !found.isEmpty();
            // A library's real client would start threads, and try to connect.
            boolean isRemote = Collaborators.isClient(type) && Collaborators.canMock(type);
            for (Class<?> subtype :
                    type == Object.class || isRemote ? Collections.<Class<?>>emptyList() : subtypes(type)) {
                orElse(() -> found.addAll(ownMakers(subtype)), false);
                String descriptor = Types.descriptor(subtype, new Class<?>[0]).substring(2);
                for (Reference source : sources.getOrDefault(descriptor, Collections.emptyList())) {
                    found.add(isCommon && Types.isJdk(subtype) ? null : op(source));
                }
            }
            List<Op> usable = new ArrayList<>(found);
            usable.removeIf(op -> op == null
                    || !type.isAssignableFrom(op.type)
                    || op.hasReceiver && (type.isAssignableFrom(op.owner) || Collaborators.isService(op.owner)));
            if (usable.stream().anyMatch(op -> op.kind == Op.Kind.CONSTRUCTOR && op.home == null && op.type == type)) {
                // A getter only hands back what a constructor has made.
                usable.removeIf(op -> op.body != null && op.body.gets() != null);
            }
            usable.sort(Comparator.comparingInt(op -> Types.isJdk(op.owner) ? 0 : Cost.of(op) + 4 * op.erased.length));
            return usable;
        });
    }

    private List<Op> ownMakers(Class<?> type) {
        List<Member> found = new ArrayList<>(Lists.sorted(type.getDeclaredFields()));
        if (!Types.isJdk(type)) {
            found.addAll(Lists.sorted(type.getDeclaredMethods()));
        }
        found.removeIf(member -> !Modifier.isStatic(member.getModifiers()));
        if (!Types.isJdk(type) || Throwable.class.isAssignableFrom(type)) {
            found.addAll(Lists.sorted(type.getDeclaredConstructors()));
        }
        List<Op> own = new ArrayList<>();
        found.forEach(member -> own.add(op(member, type)));
        // No probe would stop a library from changing the file.
        own.removeIf(op -> op != null
                && op.body == null
                && Arrays.stream(op.erased).anyMatch(part -> part == File.class || part == Path.class));
        return own;
    }

    List<Op> stubs(Class<?> type) {
        return stubs.computeIfAbsent(
                type,
                key -> orElse(
                        () -> {
                            List<Op> found = new ArrayList<>();
                            Stub.of(type).forEach(stub -> found.add(new Op(stub)));
                            return found;
                        },
                        Collections.emptyList()));
    }

    /** What can be called on an object of this class, which may be one that no test can name. */
    List<Op> methods(Class<?> type) {
        return methods.computeIfAbsent(
                type,
                key -> orElse(
                        () -> {
                            List<Op> found = new ArrayList<>();
                            Set<String> seen = new HashSet<>();
                            Class<?> through = Types.NOWHERE.equals(Types.home(type)) ? null : type;
                            for (Class<?> ancestor : Types.ancestors(type)) {
                                for (Method method : Lists.sorted(ancestor.getDeclaredMethods())) {
                                    boolean isWanted = !Modifier.isStatic(method.getModifiers())
                                            && (!Types.isJdk(ancestor) || Jdk.isWorthCalling(method));
                                    Op op = isWanted ? op(method, through == null ? ancestor : through) : null;
                                    if (op != null
                                            && seen.add(
                                                    method.getName() + Arrays.toString(method.getParameterTypes()))) {
                                        found.add(op);
                                    }
                                }
                                for (Field field : Lists.sorted(
                                        Types.isUnderTest(ancestor) ? ancestor.getDeclaredFields() : new Field[0])) {
                                    if ((field.getModifiers() & (Modifier.STATIC | Modifier.FINAL)) == 0) {
                                        found.add(op(Op.Kind.ASSIGNMENT, field, through == null ? ancestor : through));
                                    }
                                }
                            }
                            found.removeIf(op -> op == null);
                            return found;
                        },
                        Collections.emptyList()));
    }

    boolean changesState(Op op) {
        return op.kind == Op.Kind.ASSIGNMENT
                || op.kind == Op.Kind.STUBBING
                || op.kind == Op.Kind.METHOD
                        && (op.body == null
                                ? CodeMap.CHANGES.matcher(op.name()).matches()
                                : code.changesState(op.body));
    }
}
