package exlonggen.solver;

import exlonggen.Json;
import java.lang.reflect.Type;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Collection;
import java.util.List;
import java.util.Optional;
import java.util.function.Function;

/** A program that reaches a goal, and what it is about the program that does so. */
final class Solution {
    private final Goal goal;
    private final Run run;
    /** That of the class which it goes into, or null. */
    private final Fixture home;

    private final Catalog catalog;
    private final Generator generator;
    private final ProjectLoader loader;
    private final Function<Program, Run> runner;

    Solution(
            Goal goal,
            Run run,
            Fixture home,
            Catalog catalog,
            Generator generator,
            ProjectLoader loader,
            Function<Program, Run> runner) {
        this.goal = goal;
        this.run = run;
        this.home = home;
        this.catalog = catalog;
        this.generator = generator;
        this.loader = loader;
        this.runner = runner;
    }

    Json toJson(int release) {
        Node last = run.program.last();
        CompiledMethod entry = run.entered < 0 ? goal.places.get(0).method : catalog.code.owners.get(run.entered);
        String packageName = packageName(entry);
        JavaText text = new JavaText(packageName, catalog.code);
        text.nameConstants(goal.namedConstants, loader);
        if (home != null) {
            text.reserve(home.fieldNames());
        }
        Printer printer = new Printer(run, catalog, text, release);
        Class<?> exception = catalog.classOf(run.thrown);
        while (!Types.allows(Types.home(exception), packageName)) {
            exception = exception.getSuperclass();
        }
        Evidence evidence = new Evidence(goal, run, catalog);
        Class<?> cause = evidence.cause(text);
        Fixture fixture = run.program.fixture();
        boolean isRequest = last.is(Op.Kind.REQUEST);
        Json json = new Json()
                .with("throw", goal.statement)
                .with("package", packageName)
                .with("set_up", printer.statements)
                .with("call", printer.call)
                .with("exception", text.type(exception))
                .with("set_up_throws", printer.setUpThrows)
                .with("call_throws", printer.callThrows)
                .with("message", evidence.whole)
                .with("message_stretch", evidence.stretch)
                .with("message_part", evidence.part)
                .with("wording", evidence.wording)
                .with("properties", evidence.properties(exception, text))
                .with("message_elsewhere", evidence.elsewhere)
                .with("cause", cause == null ? null : text.type(cause))
                .with("failure", failure())
                .with("wrapper", run.wrapper == null ? null : text.type(run.wrapper))
                .with("test_class", fixture == null ? null : fixture.testClass())
                .with("fixture", fixture instanceof NewFixture ? ((NewFixture) fixture).toJson(text, isRequest) : null)
                .with("uses_folder", run.program.nodes().stream().anyMatch(node -> node.is(Op.Kind.FOLDER)))
                .with(
                        "entry",
                        new Json()
                                .with("class", entry.file.name)
                                .with("name", entry.name)
                                .with("parameters", entry.simpleParameters()))
                .with("called", isRequest ? entry.name : last.is(Op.Kind.METHOD) ? last.op.name() : "<init>")
                .with("causes", isRequest ? new ArrayList<>() : causes())
                .with("stubbed", stubbed())
                .with("after", after());
        if (run.response != null) {
            String message = evidence.whole != null
                    ? evidence.whole
                    : evidence.part != null ? evidence.part : evidence.elsewhere;
            json.with("matchers", Request.expectations(run.response, message, text))
                    .with("status", Request.statusName(run.response.status))
                    .with("violation", last.op.request.violation);
        }
        return json.with("imports", text.imports).with("static_imports", text.staticImports);
    }

    /** What the `try` block failed with of itself, and the parameter that made it. Null if it did not. */
    private Json failure() {
        if (goal.validated >= 0 || !goal.catches().failedUnasked(run)) {
            return null;
        }
        Node last = run.program.last();
        int culprit = last.is(Op.Kind.REQUEST) ? -1 : goal.catches().culprit(run) - (last.op.hasReceiver ? 1 : 0);
        Throwable cause = run.thrown.getCause();
        return new Json()
                .with("exception", cause == null ? null : catalog.classOf(cause).getSimpleName())
                .with("parameter", culprit < 0 ? null : culprit);
    }

    /** The stubbed call that came last before the throw, and what it did. Null if there is none. */
    private Json stubbed() {
        List<MockCall> calls = Lists.filtered(run.mocks.calls, call -> !(call.instance instanceof Throwable));
        MockCall call = calls.isEmpty() ? null : calls.get(calls.size() - 1);
        for (Node step : call == null ? new ArrayList<Node>() : run.program.setUp()) {
            if (step.is(Op.Kind.STUBBING) && step.op.name().equals(call.method.getName())) {
                Object result = call.result;
                boolean isEmpty = result == null
                        || Optional.empty().equals(result)
                        || result instanceof Collection && ((Collection<?>) result).isEmpty();
                Object outcome =
                        step.op.fails ? "fails" : isEmpty ? "empty" : result instanceof Boolean ? result : "other";
                Type[] contents = Types.arguments(step.slot(1));
                Class<?> sought = step.op.fails
                        ? step.operands[step.operands.length - 1].type
                        : Types.erase(contents.length == 1 ? contents[0] : step.slot(1));
                return new Json()
                        .with("mock", step.operands[0].type.getSimpleName())
                        .with("method", step.op.name())
                        .with("outcome", outcome.toString())
                        .with(
                                "sought",
                                !step.op.fails && Types.isJdk(sought) || sought.isArray()
                                        ? null
                                        : sought.getSimpleName());
            }
        }
        return null;
    }

    /** That of the class which it tests, unless something in it can be named only in another. */
    private String packageName(CompiledMethod entry) {
        String only = run.program.home();
        boolean isPublic =
                Types.home(run.program.last().op.owner) == null && Types.home(catalog.classOf(run.thrown)) == null;
        return only != null ? only : isPublic ? entry.file.packageName() : goal.packageName;
    }

    /** The arguments of the last call in whose place a plain value would not do. */
    private List<Json> causes() {
        Node last = run.program.last();
        List<Json> causes = new ArrayList<>();
        int first = last.op.hasReceiver ? 1 : 0;
        for (int i = first; i < last.operands.length; i++) {
            Node plain = generator.value(last.slot(i), null, 1);
            Program other = Program.of(run.program.setUp(), last.with(i, plain)).insert(0, generator.takeSteps());
            boolean isPlain = last.operands[i].kind == Node.Kind.LITERAL && Cost.ofLiteral(last.operands[i].value) == 0;
            if (!isPlain && !goal.isMetBy(runner.apply(other))) {
                causes.add(new Json().with("parameter", i - first).with("flaw", flaw(last.operands[i])));
            }
        }
        return causes;
    }

    private static String flaw(Node node) {
        Object value = node.value;
        if (node.isNull()) {
            return "null";
        } else if (node.kind == Node.Kind.ARRAY && node.operands.length > 0) {
            return Arrays.stream(node.operands).anyMatch(Node::isNull) ? "null_element" : "other";
        } else if ("".equals(value)
                || node.kind == Node.Kind.ARRAY
                || node.kind == Node.Kind.BLANK_ARRAY && node.operands[0].value.equals(0)) {
            return "empty";
        } else if (value instanceof String && ((String) value).matches(" +")) {
            return "blank";
        } else if (value instanceof Number) {
            double number = ((Number) value).doubleValue();
            return Double.isNaN(number)
                    ? "nan"
                    : Double.isInfinite(number) ? "infinite" : number < 0 ? "negative" : number == 0 ? "zero" : "large";
        }
        return node.is(Op.Kind.STUB) && node.op.stub.failing() > 0 ? "failing" : "other";
    }

    /** The last method that the set-up calls on the receiver, or null. */
    private String after() {
        Node last = run.program.last();
        String name = null;
        for (Node step : run.program.setUp()) {
            boolean isOnReceiver = last.op.hasReceiver
                    && step.op != null
                    && step.op.hasReceiver
                    && step.operands[0].isSameAs(last.operands[0]);
            name = isOnReceiver ? step.op.name() : name;
        }
        return name;
    }
}
