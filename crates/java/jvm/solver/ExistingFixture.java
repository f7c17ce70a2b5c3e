package exlonggen.solver;

import java.io.File;
import java.lang.reflect.Constructor;
import java.lang.reflect.Field;
import java.lang.reflect.Member;
import java.lang.reflect.Method;
import java.lang.reflect.Modifier;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Collections;
import java.util.List;
import java.util.Set;
import java.util.WeakHashMap;
import java.util.regex.Pattern;

/** The fixture of one of the project's test classes, set up as its framework would. No Spring context is started. */
final class ExistingFixture extends Fixture {
    private static final String[] MOCK_BEAN = {"MockBean", "MockitoBean", "InjectMock"};
    private static final String[] ONCE = {"BeforeAll", "BeforeClass"};
    private static final String[] BEFORE = {"BeforeEach", "Before", "BeforeMethod"};
    private static final String[] AFTER = {"AfterEach", "After", "AfterMethod"};
    private static final String[] AFTER_ALL = {"AfterAll", "AfterClass"};
    private static final Pattern TOOL = Pattern.compile(
            "org\\.(junit|testng|mockito|assertj|hamcrest|slf4j|springframework\\.test\\.web)\\..*"
                    + "|java\\.lang\\.(AutoCloseable|Object|Class)|java\\.util\\.((stream|logging)\\..*|Random)");

    private final Class<?> test;
    private final Catalog catalog;
    /** Superclasses' first. */
    private final List<Field> fields = new ArrayList<>();

    private final List<Method> methods = new ArrayList<>();
    private final boolean needsMockito;
    private final Set<ProjectLoader> started = Collections.newSetFromMap(new WeakHashMap<>());

    ExistingFixture(Class<?> test, Class<?> subject, Catalog catalog) {
        super(subject, Types.packageOf(test));
        this.test = test;
        this.catalog = catalog;
        for (Class<?> owner = test; Types.isUnderTest(owner); owner = owner.getSuperclass()) {
            fields.addAll(0, Lists.filtered(Arrays.asList(owner.getDeclaredFields()), field -> !field.isSynthetic()));
            List<Method> own = Lists.sorted(owner.getDeclaredMethods());
            own.removeIf(
                    method -> method.isSynthetic() || methods.stream().anyMatch(later -> overrides(later, method)));
            methods.addAll(0, own);
        }
        needsMockito = fields.stream().anyMatch(field -> Annotations.has(field, "Mock", "Spy", "InjectMocks"))
                && !catalog.tests.mentions(test.getName(), "org.mockito.MockitoAnnotations");
        isSlow = catalog.tests.mentions(test.getName(), "org.springframework.test.web.servlet.setup.MockMvcBuilders");
        for (Field field : Lists.filtered(fields, this::isVisible)) {
            Op op = Op.field(this, field.getName(), field.getGenericType(), field);
            if (field.getType() == Request.MOCK_MVC) {
                mockMvc = op;
            } else if (!TOOL.matcher(field.getType().getName()).matches()) {
                members.add(op);
            }
        }
        for (Method method : Lists.filtered(methods, this::isVisible)) {
            CompiledMethod body =
                    catalog.tests.resolve(method.getDeclaringClass().getName(), Catalog.signature(method));
            if (body != null
                    && body.annotations.isEmpty()
                    && !Types.isJdk(method.getReturnType())
                    && !TOOL.matcher(method.getReturnType().getName()).matches()
                    && catalog.tests.onlyMakes(body)) {
                members.add(Op.helper(this, method, body));
            }
        }
    }

    private static boolean overrides(Method later, Method earlier) {
        return !Modifier.isPrivate(earlier.getModifiers())
                && Catalog.signature(later).equals(Catalog.signature(earlier));
    }

    private boolean isVisible(Member member) {
        int access = member.getModifiers();
        return member.getDeclaringClass() == test
                || Modifier.isProtected(access)
                || Types.allows(Types.home(access, member.getDeclaringClass()), packageName);
    }

    /** A container gives it real beans, such as a database, that we cannot stand in for. */
    boolean needsContainer() {
        boolean hasBeans = fields.stream().anyMatch(field -> Annotations.has(field, "Autowired", "Inject"));
        return hasBeans
                && !Annotations.has(test, "WebMvcTest")
                && fields.stream()
                        .noneMatch(field -> Annotations.has(field, MOCK_BEAN) || Annotations.has(field, "Mock"));
    }

    /** Keeps the members that a trial gave a value, and tells which are mocks. */
    void learn(Run trial) {
        members.removeIf(member -> member.kind == Op.Kind.FIELD && trial.fixture.values.get(member) == null);
        // What is stubbed on a static mock would outlast the test.
        members.removeIf(member -> trial.fixtureMocks.contains(member) && member.isShared());
        mocks.addAll(Lists.filtered(members, trial.fixtureMocks::contains));
    }

    @Override
    String testClass() {
        return test.getName();
    }

    @Override
    List<String> fieldNames() {
        List<String> names = new ArrayList<>();
        fields.forEach(field -> names.add(field.getName()));
        return names;
    }

    @Override
    void open(Instance instance, Run run) throws ReflectiveOperationException {
        ProjectLoader loader = run.loader;
        // What is set up for a whole class and has to be undone, such as a static mock, must not outlast a run.
        List<Method> endings = Lists.filtered(methods, own -> isStatic(own) && Annotations.has(own, AFTER_ALL));
        endings.forEach(method -> instance.resources.add(() -> call(method, null, run)));
        boolean isFirst = started.add(loader) || !endings.isEmpty();
        for (Method method : Lists.filtered(methods, own -> isFirst && isStatic(own) && Annotations.has(own, ONCE))) {
            call(method, null, run);
        }
        Constructor<?> constructor = loader.own(test).getDeclaredConstructor();
        constructor.setAccessible(true);
        Object self = instance.test = constructor.newInstance();
        if (needsMockito) {
            Library.call(Library.find("org.mockito.MockitoAnnotations"), "initMocks", self);
        }
        for (Field field : fields) {
            if (Annotations.has(field, MOCK_BEAN)) {
                loader.own(field).set(self, Mocks.create(loader.own(field.getType())));
            } else if (Annotations.has(field, "TempDir")) {
                loader.own(field).set(self, folder(field.getType(), run));
            }
        }
        for (Field field : fields) {
            if (Annotations.has(field, "Autowired", "Inject") && Types.isUnderTest(field.getType())) {
                loader.own(field).set(self, beans(self, loader).get(field.getType()));
            }
        }
        for (Method method : methods) {
            boolean isOld = method.getAnnotations().length == 0 && method.getParameterCount() == 0;
            if (Annotations.has(method, AFTER)
                    || !isStatic(method) && Annotations.has(method, AFTER_ALL)
                    || isOld && method.getName().equals("tearDown")) {
                instance.resources.add(0, () -> call(method, self, run));
            }
        }
        for (Method method : methods) {
            boolean isOld = method.getAnnotations().length == 0 && method.getParameterCount() == 0;
            if (Annotations.has(method, BEFORE)
                    || !isStatic(method) && Annotations.has(method, ONCE)
                    || isOld && method.getName().equals("setUp")) {
                call(method, self, run);
            }
        }
        for (Op member : members) {
            if (member.kind == Op.Kind.FIELD) {
                instance.values.put(member, loader.own((Field) member.member).get(self));
            }
        }
    }

    private static boolean isStatic(Method method) {
        return Modifier.isStatic(method.getModifiers());
    }

    private static Object folder(Class<?> type, Run run) {
        return type == Path.class
                ? run.folder()
                : type == File.class ? run.folder().toFile() : null;
    }

    private static void call(Method method, Object self, Run run) throws ReflectiveOperationException {
        Object[] arguments = Arrays.stream(method.getParameterTypes())
                .map(type -> folder(type, run))
                .toArray();
        run.loader.own(method).invoke(self, arguments);
    }

    private Beans beans(Object self, ProjectLoader loader) throws ReflectiveOperationException {
        Beans beans = new Beans(catalog, loader);
        for (Field field : Lists.filtered(fields, own -> Annotations.has(own, MOCK_BEAN))) {
            beans.add(field.getType(), loader.own(field).get(self));
        }
        return beans;
    }

    @Override
    Object mockMvc(Instance instance, ProjectLoader loader) throws ReflectiveOperationException {
        Object own = loader.own((Field) mockMvc.member).get(instance.test);
        if (own != null) {
            return own;
        }
        Beans beans = beans(instance.test, loader);
        List<Object> advice = new ArrayList<>();
        for (Class<?> type : catalog.controllerAdvice()) {
            advice.add(beans.get(type));
        }
        return Request.standalone(beans.get(subject), advice);
    }
}
