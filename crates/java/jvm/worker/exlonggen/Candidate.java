package exlonggen;

import java.lang.annotation.Annotation;
import java.util.HashMap;
import java.util.HashSet;
import java.util.Map;
import java.util.Set;
import java.util.regex.Pattern;
import org.objectweb.asm.ClassWriter;
import org.objectweb.asm.Opcodes;
import org.objectweb.asm.commons.ClassRemapper;
import org.objectweb.asm.commons.SimpleRemapper;

/**
 * The compiled classes of a test that is to be checked, and the loader for each run of it.
 *
 * <p>As a rule each run has a fresh loader. A Spring context takes seconds to start and serves only the classes that it
 * was started with, so tests that have one all share a loader, as they would in a build. A loader defines a name only
 * once, so each such candidate gets a name of its own.
 */
final class Candidate {
    private static final String SUFFIX = "_exlongCandidate";
    private static final Pattern RENAMED = Pattern.compile(SUFFIX + "\\d+");
    private static final String SPRING_TESTS = "org.springframework.test.context.";

    private static ProjectClasses.Loader shared;
    private static int count;

    final ProjectClasses classes;
    /** The binary name under which it runs. */
    final String testClass;

    final boolean hasContext;

    Candidate(ProjectClasses project, Map<String, byte[]> compiled, String name) {
        hasContext = hasContext(project.with(compiled), name);
        String suffix = hasContext ? SUFFIX + ++count : "";
        classes = project.with(hasContext ? renamed(compiled, suffix) : compiled);
        testClass = renamed(name, suffix);
    }

    ProjectClasses.Loader loader() {
        if (!hasContext) {
            return new ProjectClasses.Loader(classes);
        } else if (shared == null) {
            shared = new ProjectClasses.Loader(classes);
        }
        shared.classes = classes;
        return shared;
    }

    /** A class's name as it would be in a build. */
    static String ownName(String name) {
        return RENAMED.matcher(name).replaceAll("");
    }

    private static boolean hasContext(ProjectClasses classes, String name) {
        if (ClassLoader.getSystemResource(SPRING_TESTS.replace('.', '/') + "TestContext.class") == null) {
            return false;
        }
        try {
            return asksForContext(new ProjectClasses.Loader(classes).loadClass(name), new HashSet<>());
        } catch (ClassNotFoundException | LinkageError | RuntimeException leftToTheRun) {
            return false;
        }
    }

    /** By an annotation of its own, of a superclass, of a class around it, or of one of those annotations. */
    private static boolean asksForContext(Class<?> type, Set<Class<?>> seen) {
        if (type == null || !seen.add(type)) {
            return false;
        }
        for (Annotation annotation : type.getDeclaredAnnotations()) {
            if (annotation.toString().contains(SPRING_TESTS) || asksForContext(annotation.annotationType(), seen)) {
                return true;
            }
        }
        return asksForContext(type.getSuperclass(), seen) || asksForContext(type.getEnclosingClass(), seen);
    }

    private static String renamed(String name, String suffix) {
        int nested = name.indexOf('$');
        return nested < 0 ? name + suffix : name.substring(0, nested) + suffix + name.substring(nested);
    }

    private static Map<String, byte[]> renamed(Map<String, byte[]> compiled, String suffix) {
        Map<String, String> names = new HashMap<>();
        for (String name : compiled.keySet()) {
            names.put(name.replace('.', '/'), renamed(name, suffix).replace('.', '/'));
        }
        Map<String, byte[]> classes = new HashMap<>();
        compiled.forEach((name, bytes) -> {
            ClassWriter writer = new ClassWriter(0);
            Bytecode.reader(bytes).accept(new ClassRemapper(writer, new SimpleRemapper(Opcodes.ASM9, names)), 0);
            classes.put(renamed(name, suffix), Bytecode.withVersionOf(bytes, writer.toByteArray()));
        });
        return classes;
    }
}
