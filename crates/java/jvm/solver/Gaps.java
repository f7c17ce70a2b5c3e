package exlonggen.solver;

import java.lang.reflect.Field;
import java.util.ArrayList;
import java.util.Collections;
import java.util.List;

/** Supplies what a run was seen to lack: a mock's answer or failure, or a property that was null. No branch leads to those. */
final class Gaps {
    private final Catalog catalog;
    private final Generator generator;
    private final Stubbings stubbings;
    private final Randomness random;

    Gaps(Catalog catalog, Generator generator, Stubbings stubbings, Randomness random) {
        this.catalog = catalog;
        this.generator = generator;
        this.stubbings = stubbings;
        this.random = random;
    }

    /** The program of the run that has just ended, with one gap filled. Null if none is seen. */
    Program filled(Goal goal, Run run) {
        boolean metNull = run.thrown instanceof NullPointerException;
        List<MockCall> calls = run.mocks.calls;
        boolean mayFail = calls.stream()
                .anyMatch(call -> !call.isStubbed && goal.catches().tries(call));
        if (mayFail && !goal.isMetBy(run) && random.percent(60)) {
            generator.start(goal, run.program);
            generator.plainness = 80;
            return stubbings.withFailure(run);
        } else if (run.thrown == null || !metNull && calls.isEmpty()) {
            return null;
        }
        Collections.reverse(calls = Lists.filtered(calls, MockCall::isUnanswered));
        MockCall call = calls.stream()
                .filter(own -> !metNull || own.gaveNothing())
                .findFirst()
                .orElse(null);
        generator.start(goal, run.program);
        generator.plainness = 80;
        Program set = metNull && (call == null || random.nextBoolean()) ? withProperty(run) : null;
        return set != null || call == null ? set : stubbings.withSomething(run.program, call);
    }

    /** The fields that getters gave in the run that has just ended, the last first. */
    List<Reference> propertiesRead() {
        List<Reference> fields = new ArrayList<>();
        for (int i = Trace.seenCount - 1; i >= 0; i--) {
            fields.add(catalog.code.owners.get(Trace.seen[i]).gets());
        }
        return Lists.filtered(fields, field -> field != null);
    }

    /** The objects of a test in which a field is null. */
    static List<Node> lacking(Run run, Reference field) {
        return Lists.filtered(run.program.nodes(), node -> !node.isConstant() && isNull(run.values.get(node), field));
    }

    private Program withProperty(Run run) {
        for (Reference field : propertiesRead()) {
            Node owner = random.any(lacking(run, field));
            Program changed = owner == null ? null : withValue(run, owner, field.name, null);
            if (changed != null) {
                return changed;
            }
        }
        return null;
    }

    private static boolean isNull(Object object, Reference field) {
        for (Class<?> type = object == null ? null : object.getClass(); type != null; type = type.getSuperclass()) {
            try {
                if (type.getName().equals(field.owner)) {
                    Field own = type.getDeclaredField(field.name);
                    own.setAccessible(true);
                    return own.get(object) == null;
                }
            } catch (ReflectiveOperationException inherited) {
                return false;
            }
        }
        return false;
    }

    /** Through the builder that made the object, or else its setter. With no `number`, the value is a new one. */
    Program withValue(Run run, Node owner, String property, Integer number) {
        Program program = run.program;
        boolean isBuilt =
                owner.op != null && owner.op.hasReceiver && owner.op.name().equals("build");
        Op step = isBuilt ? setter(owner.operands[0].type, property) : null;
        if (step != null && step.isFluent()) {
            Node built = owner.with(0, call(step, owner.operands[0], number));
            return program.replace(owner, built).insert(program.stepOf(owner), generator.takeSteps());
        }
        Op setter = setter(catalog.classOf(run.values.get(owner)), property);
        if (setter == null || owner.isMock()) {
            return null;
        }
        Node call = call(setter, owner, number);
        return program.insert(program.stepOf(owner), Program.of(generator.takeSteps(), call).steps);
    }

    private Node call(Op setter, Node receiver, Integer number) {
        Node call = generator.call(setter, receiver, null, 1);
        Node given = call.operands[1];
        return number != null && given.value instanceof Number
                ? call.with(1, Node.literal(Literals.convert(number, given.type)))
                : call;
    }

    private Op setter(Class<?> type, String property) {
        return catalog.methods(type).stream()
                .filter(op -> op.kind == Op.Kind.METHOD && op.parameters.length == 2)
                .filter(op -> op.name().replaceFirst("^(set|with)(?=[A-Z])", "").equalsIgnoreCase(property))
                .filter(op -> op.isUsable(generator.goal.packageName))
                .findFirst()
                .orElse(null);
    }
}
