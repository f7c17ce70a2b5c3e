package exlonggen.solver;

import java.lang.reflect.Constructor;
import java.lang.reflect.Field;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Comparator;
import java.util.HashMap;
import java.util.IdentityHashMap;
import java.util.List;
import java.util.Map;
import java.util.function.Function;

/** Moves a solution into the test class where it belongs, and into the form that the tests there have. */
final class Placement {
    private static final int MAX_GAPS = 4;

    private final Goal goal;
    private final Catalog catalog;
    private final Fixtures fixtures;
    private final Generator generator;
    private final Stubbings stubbings;
    private final Gaps gaps;
    private final Function<Program, Run> runner;

    Placement(
            Goal goal,
            Catalog catalog,
            Fixtures fixtures,
            Generator generator,
            Stubbings stubbings,
            Gaps gaps,
            Function<Program, Run> runner) {
        this.goal = goal;
        this.catalog = catalog;
        this.fixtures = fixtures;
        this.generator = generator;
        this.stubbings = stubbings;
        this.gaps = gaps;
        this.runner = runner;
    }

    /** The first that works of: a request, a call on the class's own fixture, and a call that needs no fixture. */
    Run apply(Run found) {
        Run placed = withoutChanceNulls(placed(withDefaultsSpelt(found)));
        Run ordered = placed.mocks.calls.isEmpty() ? null : met(inOrderOfCalls(placed));
        return ordered != null ? ordered : placed;
    }

    /** A property that is null only because nothing set it must not be what tells two ids apart, or reach a mock. */
    private Run withoutChanceNulls(Run found) {
        Run run = found.mocks.isUnused() ? null : met(found.program);
        for (Reference field : run == null ? new ArrayList<Reference>() : gaps.propertiesRead()) {
            for (Node owner : Gaps.lacking(run, field)) {
                boolean isId = field.name.matches("id|.*Id");
                for (int number = 1;
                        number <= (isId ? 2 : 1) && run.program.nodes().contains(owner);
                        number++) {
                    plain(run.program);
                    Run set = met(gaps.withValue(run, owner, field.name, number));
                    boolean decides = number == 2;
                    run = set != null && (decides || nullsShown(set) < nullsShown(run)) ? set : run;
                    number += set != null ? 1 : 0;
                }
            }
        }
        return run == null ? found : run;
    }

    /** How many a mock is given, or the message holds. */
    private static long nullsShown(Run run) {
        long passed = run.mocks.calls.stream()
                .flatMap(call -> Arrays.stream(call.arguments))
                .filter(argument -> argument == null)
                .count();
        return passed + (String.valueOf(Evidence.message(run.thrown)).matches(".+null.*") ? 1 : 0);
    }

    /** With the stubbings after the rest of the set-up, and in the order in which the code meets them. */
    private static Program inOrderOfCalls(Run run) {
        List<Node> steps = new ArrayList<>(run.program.setUp());
        List<String> called = new ArrayList<>();
        run.mocks.calls.forEach(call -> called.add(call.method.getName()));
        steps.sort(Comparator.comparingInt(step -> step.is(Op.Kind.STUBBING) ? called.indexOf(step.op.name()) : -1));
        return Program.of(steps, run.program.last());
    }

    private Run placed(Run run) {
        Class<?> subject = goal.subjectOf(run);
        boolean isInNew = run.program.fixture() instanceof NewFixture;
        for (Fixture home : fixtures.homes(subject, goal)) {
            Run request = home.mockMvc == null || goal.avoidsRequests ? null : asRequest(run, home);
            Run call = request != null ? request : tidied(met(moved(run.program, home)));
            if (call != null && (request != null || isInNew || Cost.of(call.program) <= Cost.of(run.program))) {
                return call;
            }
        }
        Run alone = isInNew && fixtures.hasTestClass(subject) ? tidied(met(moved(run.program, null))) : null;
        return alone != null ? alone : run;
    }

    /** Null if it does not reach the goal. */
    private Run met(Program program) {
        Run run = program == null ? null : runner.apply(program);
        return run != null && goal.isMetBy(run) && !Types.NOWHERE.equals(run.program.home()) ? run : null;
    }

    private Run asRequest(Run call, Fixture home) {
        Program moved = moved(call.program, home);
        for (Node request : new Requests(catalog, home).standingFor(moved.last(), call)) {
            Run run = answered(Program.of(moved.setUp(), request));
            if (run != null) {
                return run;
            }
        }
        return null;
    }

    /** For a `@Valid`: a request that breaks one constraint. Null if there is none. */
    Run invalidRequest() {
        CompiledMethod handler = goal.places.get(0).method;
        Class<?> subject = Types.topLevel(catalog.load(handler.file.name));
        List<Fixture> homes = fixtures.usable(subject, goal);
        homes.add(fixtures.created(subject));
        for (Fixture home : Lists.filtered(homes, own -> own != null && own.mockMvc != null)) {
            Node request =
                    goal.refused.contains(home) ? null : new Requests(catalog, home).invalid(handler, goal.validated);
            Run run = request == null ? null : answered(Program.of(new ArrayList<>(), request));
            if (run != null) {
                return run;
            }
        }
        return null;
    }

    /** The controller's `@ModelAttribute` methods run first, and may need answers of their own. */
    private Run answered(Program request) {
        Program program = request;
        for (int tries = 0; program != null && tries <= MAX_GAPS; tries++) {
            Run run = runner.apply(program);
            if (goal.isMetBy(run)) {
                return tidied(run);
            }
            List<MockCall> open = Lists.filtered(run.mocks.calls, MockCall::gaveNothing);
            plain(program);
            program = open.isEmpty() ? null : stubbings.withSomething(program, open.get(open.size() - 1));
        }
        return null;
    }

    private void plain(Program beside) {
        generator.start(goal, beside);
        generator.plainness = 100;
    }

    /** Without the steps that the fixture makes needless. Null for null. */
    private Run tidied(Run run) {
        for (int i = run == null ? -1 : run.program.steps.size() - 2; i >= 0; i--) {
            Run shorter = met(run.program.without(i));
            run = shorter != null && shorter.program.steps.size() == run.program.steps.size() - 1 ? shorter : run;
        }
        return run == null ? null : withDefaultsSpelt(onOwnSubject(run));
    }

    /** With the fixture's object under test in place of a second one. */
    private Run onOwnSubject(Run run) {
        Fixture home = run.program.fixture();
        for (Node node : run.program.nodes()) {
            boolean isSecond = home != null && node.is(Op.Kind.CONSTRUCTOR) && node.type == home.subject;
            for (Op member :
                    isSecond && node != run.program.last() ? home.giving(node.type, false) : new ArrayList<Op>()) {
                Run own = member.kind == Op.Kind.FIELD ? met(run.program.replace(node, Node.call(member))) : null;
                if (own != null) {
                    return own;
                }
            }
        }
        return run;
    }

    /** A reader should see that the repository finds nothing, and not have to know Mockito's defaults. */
    private Run withDefaultsSpelt(Run run) {
        for (int i = 0; i < Math.min(run.mocks.calls.size(), 2 * MAX_GAPS); i++) {
            MockCall call = run.mocks.calls.get(i);
            if (call.isUnanswered() && decides(run, call)) {
                plain(run.program);
                Run spelt = met(stubbings.withDefault(run.program, call));
                run = spelt != null ? spelt : run;
            }
        }
        return run;
    }

    private boolean decides(Run found, MockCall call) {
        Program program = found.program;
        for (int tries = 0; tries < MAX_GAPS; tries++) {
            plain(program);
            Program other = stubbings.withSomething(program, call);
            Run run = other == null ? null : runner.apply(other);
            // Otherwise the answer could not be made, which tells nothing.
            if (run != null && run.isValid && run.program == other) {
                return !goal.isMetBy(run) || !run.statements.equals(found.statements);
            }
        }
        return call.gaveNothing();
    }

    /** With the mocks and the object under test of another fixture, or of none. */
    Program moved(Program program, Fixture home) {
        plain(null);
        generator.fixture = home;
        Node last = program.last();
        Map<Node, Node> done = new IdentityHashMap<>();
        Map<Class<?>, Node> mocks = new HashMap<>();
        Map<Op, Node> members = new HashMap<>();
        for (Node node : Lists.filtered(program.nodes(), Node::isMock)) {
            List<Op> own = home == null ? new ArrayList<>() : home.giving(node.type, true);
            own.sort((a, b) ->
                    Boolean.compare(b.name().equals(node.op.name()), a.name().equals(node.op.name())));
            Node other = node.op.fixture == home || own.isEmpty() && node.op.fixture == null
                    ? node
                    : members.computeIfAbsent(
                            node.op, key -> own.isEmpty() ? catalog.mock(node.generic()) : Node.call(own.get(0)));
            done.put(node, other);
            mocks.putIfAbsent(node.type, other);
        }
        for (Node node : program.nodes()) {
            boolean isForeign = node.op != null && node.op.fixture != null && node.op.fixture != home;
            boolean isTested = last.op.hasReceiver && node.isSameAs(last.operands[0]);
            List<Op> own = home == null || node.op == null ? new ArrayList<>() : home.giving(node.type, false);
            own.removeIf(member -> member.kind != Op.Kind.FIELD || member.isShared());
            if (node.is(Op.Kind.FOLDER)) {
                own.removeIf(member -> !Annotations.has((Field) member.member, "TempDir"));
            }
            if (done.containsKey(node) || node.op != null && node.op.fixture == home && home != null) {
                continue;
            } else if (!own.isEmpty() && (isTested || isForeign || node.type == Path.class && node.isName())) {
                done.put(node, Node.call(own.get(0)));
            } else if (isForeign) {
                done.put(
                        node,
                        members.computeIfAbsent(
                                node.op, key -> isTested ? built(node, mocks) : generator.value(key.result, null, 2)));
            }
        }
        List<Node> steps = generator.takeSteps();
        program.steps.forEach(step -> steps.add(step.rewritten(done, false)));
        return new Program(steps);
    }

    /** The object under test, from its constructor and these mocks. */
    private Node built(Node tested, Map<Class<?>, Node> mocks) {
        Constructor<?> constructor = Collaborators.largestConstructor(tested.type);
        Op op = constructor == null ? null : catalog.op(constructor, tested.type);
        Node call = op == null ? generator.value(tested.type, null, 2) : generator.call(op, null, null, 1);
        for (int i = 0; op != null && i < op.erased.length; i++) {
            call = mocks.containsKey(op.erased[i]) ? call.with(i, mocks.get(op.erased[i])) : call;
        }
        return call;
    }
}
