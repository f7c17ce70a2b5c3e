package exlonggen.solver;

import java.lang.annotation.Annotation;
import java.lang.reflect.Constructor;
import java.lang.reflect.Field;
import java.lang.reflect.Modifier;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Comparator;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.regex.Pattern;

/** Tells what a person would mock from what they would build, and what a container injects into a class. */
final class Collaborators {
    private static final String[] BEAN = {
        "Component",
        "Service",
        "Repository",
        "Controller",
        "RestController",
        "Configuration",
        "Named",
        "Singleton",
        "Stateless",
        "ApplicationScoped",
        "RequestScoped",
        "Dependent"
    };
    private static final String[] INJECTED = {"Autowired", "Inject", "Resource", "EJB", "PersistenceContext"};
    private static final Pattern ROLE = Pattern.compile(".*(Service|Repository|Repo|Dao|DAO|Client|Gateway|Manager"
            + "|Template|Mapper|Provider|Publisher|Producer|Sender|Store|UseCase|Port|Facade|DataSource)(Impl)?");
    /** The parts of the JDK that stand for the outside. The rest are values. */
    private static final Pattern JDK_OUTSIDE = Pattern.compile("javax\\..*|java\\.(sql\\..*|net\\.http\\..*"
            + "|security\\.Principal|util\\.concurrent\\.(\\w*Executor\\w*|Future|locks\\.Lock))");

    private final Catalog catalog;
    private final Map<Class<?>, Boolean> known = new HashMap<>();

    Collaborators(Catalog catalog) {
        this.catalog = catalog;
    }

    static boolean isBean(Class<?> type) {
        for (Annotation annotation : type.getAnnotations()) {
            if (Annotations.has(annotation.annotationType(), "Component")) {
                return true;
            }
        }
        return Annotations.has(type, BEAN);
    }

    /** Whether it works on data, so that a test does not ask it for a value to pass elsewhere. */
    static boolean isService(Class<?> type) {
        return isBean(type)
                || type.isInterface() && ROLE.matcher(type.getSimpleName()).matches();
    }

    /** Whether it is a library's interface to another process. */
    static boolean isClient(Class<?> type) {
        return type.isInterface()
                && !Types.isUnderTest(type)
                && type.getSimpleName().endsWith("Client");
    }

    /** Whether Mockito could, and the type is none of the JDK's values. */
    static boolean canMock(Class<?> type) {
        Class<?> parent = type.getSuperclass();
        return Mocks.ARE_AVAILABLE
                && !type.isPrimitive()
                && !type.isArray()
                && !type.isEnum()
                && !Stub.isSealed(type)
                && (parent == null || !parent.getName().equals("java.lang.Record"))
                && !Types.NOWHERE.equals(Types.home(type))
                && (!Types.isJdk(type)
                        || Modifier.isAbstract(type.getModifiers())
                                && JDK_OUTSIDE.matcher(type.getName()).matches());
    }

    /** Whether a test mocks it as a rule: it is a service of some kind, or there is no other way to have one. */
    boolean isUsuallyMocked(Class<?> type) {
        Boolean isUsual = known.get(type);
        if (isUsual == null) {
            isUsual = canMock(type)
                    && !Throwable.class.isAssignableFrom(type)
                    && !Annotations.has(type, "Entity", "Embeddable", "Document", "ConfigurationProperties")
                    && (isBean(type)
                            || ROLE.matcher(type.getSimpleName()).matches()
                            || catalog.makers(type).stream().allMatch(maker -> maker.hasReceiver)
                                    && (Modifier.isAbstract(type.getModifiers())
                                            || catalog.makers(type).isEmpty())
                            || Modifier.isAbstract(type.getModifiers())
                                    && catalog.subtypes(type).stream().anyMatch(Collaborators::isBean));
            known.put(type, isUsual);
        }
        return isUsual;
    }

    /** The fields that a container sets, those of superclasses too. */
    static List<Field> injectedFields(Class<?> type) {
        List<Field> fields = new ArrayList<>();
        for (Class<?> owner = type; owner != null; owner = owner.getSuperclass()) {
            for (Field field : owner.getDeclaredFields()) {
                if ((field.getModifiers() & (Modifier.STATIC | Modifier.FINAL)) == 0
                        && (Annotations.has(field, INJECTED) || hasInjectedSetter(field))) {
                    fields.add(field);
                }
            }
        }
        return fields;
    }

    private static boolean hasInjectedSetter(Field field) {
        return Arrays.stream(field.getDeclaringClass().getDeclaredMethods())
                .anyMatch(method -> method.getName().equalsIgnoreCase("set" + field.getName())
                        && Annotations.has(method, INJECTED));
    }

    /** The one that `@InjectMocks` takes. Null for an abstract class. */
    static Constructor<?> largestConstructor(Class<?> type) {
        return Lists.sorted(type.getDeclaredConstructors()).stream()
                .filter(own -> !own.isSynthetic() && !Modifier.isAbstract(type.getModifiers()))
                .max(Comparator.comparingInt(Constructor::getParameterCount))
                .orElse(null);
    }
}
