package exlonggen;

import java.lang.annotation.Annotation;
import java.lang.reflect.AnnotatedElement;
import java.lang.reflect.Method;
import java.util.ArrayList;
import java.util.List;

/** Runs tests in one framework. The implementations are compiled against the project's own version of it. */
interface Framework {
    /** Says which tests are wanted, and hears of them. A parameterised test starts and ends many times. */
    interface Listener {
        boolean wants(String testClass, String method);

        /** The tags, groups or categories whose tests the build leaves out. */
        List<String> excludedGroups();

        void started(String testClass, String method);

        /** The method is empty for a failure of the class as a whole. */
        void ended(String testClass, String method, Outcome outcome, Throwable failure);
    }

    enum Outcome {
        PASSED,
        SKIPPED,
        FAILED
    }

    /** Does nothing if the class has no tests of this framework. */
    void run(Class<?> testClass, Listener listener);

    /** Those that the project has. */
    static List<Framework> available() {
        List<Framework> frameworks = new ArrayList<>();
        for (String name : new String[] {"Junit4", "Junit5", "Testng"}) {
            try {
                frameworks.add((Framework) Class.forName("exlonggen." + name).getDeclaredConstructor().newInstance());
            } catch (ClassNotFoundException absent) {
                continue;
            } catch (ReflectiveOperationException broken) {
                throw new IllegalStateException(broken);
            }
        }
        return frameworks;
    }

    /** Whether the class, a superclass or one of their methods has an annotation. */
    static boolean uses(Class<?> testClass, Class<? extends Annotation> annotation) {
        List<AnnotatedElement> elements = new ArrayList<>();
        for (Class<?> type = testClass; type != null && type != Object.class; type = type.getSuperclass()) {
            elements.add(type);
            for (Method method : type.getDeclaredMethods()) {
                elements.add(method);
            }
        }
        return elements.stream().anyMatch(element -> element.isAnnotationPresent(annotation));
    }
}
