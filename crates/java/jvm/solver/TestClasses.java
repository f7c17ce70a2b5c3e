package exlonggen.solver;

import java.io.IOException;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.Collections;
import java.util.HashMap;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.regex.Pattern;

/** The project's compiled tests, and which of their members a new test may use. */
final class TestClasses {
    private static final Pattern TEST_NAME = Pattern.compile(".*(Tests?|TestCase|IT|ITCase|Spec)(\\$.*)?|.*\\$\\d.*");
    private static final Pattern ASSERTS = Pattern.compile(
            "(org\\.(junit|testng|assertj|hamcrest|springframework\\.test\\.web)"
                    + "|junit|com\\.google\\.common\\.truth)\\..*");
    private static final int MAX_METHODS = 60;

    final Map<String, ClassFile> classes;
    private final Map<String, Boolean> usersOfGiven = new HashMap<>();
    private final Map<CompiledMethod, Boolean> makers = new HashMap<>();

    TestClasses(Path folder, CodeMap code) throws IOException {
        classes = CodeMap.read(folder);
        classes.keySet().removeAll(code.classes.keySet());
    }

    /** The factories, builders and fakes: the classes that hold no tests. */
    List<ClassFile> helpers() {
        List<ClassFile> helpers = new ArrayList<>();
        for (ClassFile file : classes.values()) {
            ClassFile outer = classes.getOrDefault(file.name.split("\\$")[0], file);
            if (!TEST_NAME.matcher(file.name).matches()
                    && outer.methods().stream().noneMatch(TestClasses::isTest)) {
                helpers.add(file);
            }
        }
        return helpers;
    }

    static boolean isTest(CompiledMethod method) {
        return method.annotations.stream().anyMatch(name -> name.endsWith("Test") || name.startsWith("Test"))
                || method.name.startsWith("test") && method.descriptor.equals("()V");
    }

    /** Null if no test class declares it. */
    CompiledMethod resolve(String owner, String signature) {
        for (ClassFile file = classes.get(owner); file != null; file = classes.get(file.superName)) {
            if (file.method(signature) != null) {
                return file.method(signature);
            }
        }
        return null;
    }

    /** Whether it only makes objects. The tests have no probes, so nothing would stop it if it did more. */
    boolean onlyMakes(CompiledMethod start) {
        return makers.computeIfAbsent(start, key -> {
            List<CompiledMethod> reached = new ArrayList<>(Collections.singleton(start));
            Set<CompiledMethod> seen = new HashSet<>(reached);
            for (int i = 0; i < reached.size(); i++) {
                for (Instruction instruction : reached.get(i).code) {
                    Reference call = instruction.callee;
                    CompiledMethod own = call == null ? null : resolve(call.owner, call.signature());
                    if (own != null && seen.add(own)) {
                        reached.add(own);
                    } else if (own == null && call != null && !isHarmless(call) || reached.size() > MAX_METHODS) {
                        return false;
                    }
                }
            }
            return true;
        });
    }

    private static boolean isHarmless(Reference call) {
        return UnsafeCall.of(call, false) == null
                && !ASSERTS.matcher(call.owner).matches()
                && !call.owner.startsWith("java.lang.reflect.")
                && !call.name.startsWith("getResource");
    }

    /** Whether a class or one above it names this, which is the start of a qualified name. */
    boolean mentions(String test, String name) {
        for (ClassFile file = classes.get(test); file != null; file = classes.get(file.superName)) {
            if (file.mentions(name)) {
                return true;
            }
        }
        return false;
    }

    /** Whether stubbings are written with `given`: by the fixture's class if it has any, else by most classes. */
    boolean usesGiven(Fixture fixture) {
        String test = fixture == null ? null : fixture.testClass();
        return usersOfGiven.computeIfAbsent(test, key -> {
            int own = test == null ? 0 : vote(test);
            return (own != 0
                            ? own
                            : classes.keySet().stream().mapToInt(this::vote).sum())
                    > 0;
        });
    }

    private int vote(String test) {
        return mentions(test, "org.mockito.BDDMockito") ? 1 : mentions(test, "org.mockito.stubbing") ? -1 : 0;
    }
}
