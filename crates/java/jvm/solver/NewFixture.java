package exlonggen.solver;

import exlonggen.Json;
import java.lang.reflect.Constructor;
import java.lang.reflect.Field;
import java.lang.reflect.Modifier;
import java.lang.reflect.Type;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.stream.Collectors;

/** The fixture that a new test class gets: a `@Mock` for each collaborator, and `@InjectMocks` for their user. */
final class NewFixture extends Fixture {
    private final Constructor<?> constructor;
    /** Empty if the constructor takes the mocks, since Mockito then sets no field. */
    private final List<Field> injected;

    private final List<Constructor<?>> advice = new ArrayList<>();

    private NewFixture(Class<?> subject, Constructor<?> constructor, List<Field> injected) {
        super(subject, Types.packageOf(subject));
        this.constructor = constructor;
        this.injected = injected;
    }

    /** Null unless the class is given collaborators and nothing else, or is a controller. */
    static NewFixture of(Class<?> subject, Catalog catalog) {
        Constructor<?> constructor = subject.isEnum() ? null : Collaborators.largestConstructor(subject);
        if (!Mocks.ARE_AVAILABLE || constructor == null || Modifier.isPrivate(constructor.getModifiers())) {
            return null;
        }
        Op made = catalog.op(constructor, subject);
        List<Field> injected = Lists.filtered(
                constructor.getParameterCount() > 0 ? new ArrayList<>() : Collaborators.injectedFields(subject),
                field -> Collaborators.canMock(field.getType())
                        || field.getType().isInterface());
        NewFixture fixture = new NewFixture(subject, constructor, injected);
        for (int i = 0; made != null && i < made.parameters.length; i++) {
            Class<?> type = made.erased[i];
            boolean isService = Collaborators.isBean(subject) && Collaborators.canMock(type);
            if (!isService && !catalog.collaborators.isUsuallyMocked(type)) {
                return null;
            }
            fixture.addMock(made.parameterName(i), made.parameters[i]);
        }
        injected.forEach(field -> fixture.addMock(field.getName(), field.getGenericType()));
        if (Request.isController(subject)) {
            fixture.mockMvc = Op.field(fixture, "mockMvc", Request.MOCK_MVC, null);
            catalog.controllerAdvice().stream()
                    .map(Collaborators::largestConstructor)
                    .filter(own -> own != null && own.getParameterCount() == 0 && catalog.op(own, null) != null)
                    .filter(own -> catalog.op(own, null).isUsable(fixture.packageName))
                    .forEach(fixture.advice::add);
        }
        JavaText text = new JavaText(fixture.packageName, catalog.code);
        if (made == null
                || fixture.mocks.isEmpty() && fixture.mockMvc == null
                || !fixture.members.stream().allMatch(mock -> text.canName(mock.result))) {
            return null;
        }
        text.reserve(fixture.fieldNames());
        fixture.members.add(Op.field(fixture, text.variable(subject, null), subject, null));
        return fixture;
    }

    private void addMock(String name, Type type) {
        String own =
                name != null ? name : JavaText.uncapitalised(Types.erase(type).getSimpleName());
        Op mock = Op.field(this, own, type, null);
        members.add(mock);
        mocks.add(mock);
    }

    /** Whether only a container, or Mockito, can give the class its collaborators. */
    boolean injectsFields() {
        return !injected.isEmpty();
    }

    private Op tested() {
        return members.get(members.size() - 1);
    }

    @Override
    String testClass() {
        return null;
    }

    @Override
    void open(Instance instance, Run run) throws ReflectiveOperationException {
        Object[] made = new Object[mocks.size()];
        for (int i = 0; i < made.length; i++) {
            made[i] = Mocks.create(run.loader.own(members.get(i).type));
            instance.values.put(members.get(i), made[i]);
        }
        Object tested = run.loader.own(constructor).newInstance(Arrays.copyOf(made, constructor.getParameterCount()));
        for (int i = 0; i < injected.size(); i++) {
            run.loader.own(injected.get(i)).set(tested, made[i]);
        }
        instance.values.put(tested(), tested);
    }

    @Override
    Object mockMvc(Instance instance, ProjectLoader loader) throws ReflectiveOperationException {
        List<Object> made = new ArrayList<>();
        for (Constructor<?> own : advice) {
            made.add(loader.own(own).newInstance());
        }
        return Request.standalone(instance.values.get(tested()), made);
    }

    /** Its fields, and the statements that have to run before each test. */
    Json toJson(JavaText text, boolean sendsRequests) {
        List<String> fields = new ArrayList<>();
        for (Op member : members) {
            String declaration = "private " + text.type(member.result) + " " + member.name();
            if (mocks.isEmpty()) {
                fields.add(declaration.replace("private", "private final") + " = new " + text.type(subject) + "();");
            } else {
                String annotation = mocks.contains(member) ? "org.mockito.Mock" : "org.mockito.InjectMocks";
                fields.add("@" + text.type(Library.find(annotation)) + "\n" + declaration + ";");
            }
        }
        List<String> before = new ArrayList<>();
        if (sendsRequests) {
            fields.add("private " + text.type(Request.MOCK_MVC) + " mockMvc;");
            String handlers = advice.stream()
                    .map(own -> "new " + text.type(own.getDeclaringClass()) + "()")
                    .collect(Collectors.joining(", "));
            before.add("mockMvc = " + text.type(Request.BUILDERS) + ".standaloneSetup(" + tested().name() + ")"
                    + (advice.isEmpty() ? "" : ".setControllerAdvice(" + handlers + ")") + ".build();");
        }
        return new Json().with("fields", fields).with("before", before).with("has_mocks", !mocks.isEmpty());
    }
}
