package exlonggen.solver;

import java.lang.reflect.Type;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.stream.Collectors;

/** What a test class gives each of its tests: mocks, the object under test, values and helper methods. */
abstract class Fixture {
    /** The fixture as one run has it. */
    static final class Instance {
        /** Null for a class that does not exist yet. */
        Object test;

        final Map<Op, Object> values = new HashMap<>();
        final List<AutoCloseable> resources = new ArrayList<>();
    }

    /** The top-level class under test. */
    final Class<?> subject;

    final String packageName;
    final List<Op> members = new ArrayList<>();
    final Set<Op> mocks = new HashSet<>();
    /** Stands for the setting up, which is blamed if that never ends. */
    final Node start;
    /** Null if requests cannot be sent. It is no member, since only a request may use it. */
    Op mockMvc;
    /** Setting it up takes too long to search with it, so a solution is moved to it afterwards. */
    boolean isSlow;

    Fixture(Class<?> subject, String packageName) {
        this.subject = subject;
        this.packageName = packageName;
        start = Node.call(Op.field(this, "set-up of " + subject.getName(), Object.class, null));
    }

    /** Its binary name; null for a class that is still to be written. */
    abstract String testClass();

    abstract void open(Instance instance, Run run) throws ReflectiveOperationException;

    /** The `MockMvc` of a run. */
    abstract Object mockMvc(Instance instance, ProjectLoader loader) throws ReflectiveOperationException;

    /** The names that a test's variables must not hide. */
    List<String> fieldNames() {
        return members.stream().map(Op::name).collect(Collectors.toList());
    }

    /** Whether a test that calls a method of this class belongs here. */
    boolean serves(Class<?> called) {
        Class<?> top = Types.topLevel(called);
        return top.isAssignableFrom(subject) || subject.isAssignableFrom(top);
    }

    /** The members that can stand for a type: its mocks, or else the others. */
    List<Op> giving(Type wanted, boolean isMock) {
        Class<?> type = Types.erase(wanted);
        return Lists.filtered(
                members,
                member -> type != Object.class
                        && mocks.contains(member) == isMock
                        && !Literals.isLiteral(member.type)
                        && type.isAssignableFrom(member.type)
                        && (Types.hasVariable(wanted) || Types.isAssignable(member.result, wanted)));
    }
}
