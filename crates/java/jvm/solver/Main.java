package exlonggen.solver;

import exlonggen.Channel;
import exlonggen.Json;
import java.io.IOException;
import java.nio.file.Paths;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.HashSet;
import java.util.List;
import java.util.Set;

/**
 * The solver's process. The first request describes the project. Each later one lists throws and gives a time, and is
 * answered by `found` for each that is solved, and then by `done` with the rest. With `begin` it starts afresh.
 */
public final class Main implements Search.Listener {
    private final Set<String> faults = new HashSet<>();
    private final int release;
    private final Json project;
    private final CodeMap code;
    private final TestClasses tests;
    private final Messages messages;
    private final ProjectLoader declarations;
    private Catalog catalog;
    private Search search;

    private Main(Json project) throws IOException {
        this.project = project;
        Types.HIDDEN_PACKAGES.addAll(project.list("hidden"));
        code = new CodeMap(Paths.get(project.text("main")));
        tests = new TestClasses(Paths.get(project.text("tests")), code);
        declarations = new ProjectLoader(code, tests, false);
        messages = new Messages(Paths.get(project.text("main")));
        release = project.number("release");
    }

    /** Nothing that an earlier search has learnt may reach the new one, since another process might have had it. */
    private void begin(Json group) {
        catalog = new Catalog(code, tests, messages, declarations, new HashSet<>(group.list("stuck")));
        List<String> hosts = project.list("hosts");
        boolean mayCreate = project.has("may_create");
        search = new Search(catalog, declarations.fresh(), hosts, mayCreate, group.number("seed"), this);
    }

    @Override
    public void found(Solution solution) {
        Channel.send(new Json().with("found", solution.toJson(release)));
    }

    @Override
    public void failed(Throwable fault) {
        String place = Arrays.toString(fault.getStackTrace());
        if (faults.size() < 10 && faults.add(place)) {
            Channel.send(new Json().with("fault", fault + " at " + place));
        }
    }

    public static void main(String[] arguments) {
        try {
            Channel.muteSystemStreams();
            Main main = new Main(Channel.receive());
            for (Json request = Channel.receive(); request != null; request = Channel.receive()) {
                long deadline = System.nanoTime() + 1_000_000L * request.number("millis");
                if (request.has("begin")) {
                    main.begin(request.object("begin"));
                }
                main.solve(request.list("throws"), request.text("effort").equals("thorough"), deadline);
            }
        } catch (Watchdog.Stuck stuck) {
            Channel.send(new Json().with("stuck", Watchdog.current.op.toString()));
        } catch (Throwable fault) {
            Channel.abort(fault);
        }
        Runtime.getRuntime().halt(0);
    }

    /** A constructor may have more parameters than its source says, before those. */
    private CompiledMethod find(Json wanted) {
        ClassFile file = catalog.code.classes.get(wanted.text("class"));
        List<String> types = wanted.list("parameters");
        for (int extra = 0; file != null && extra <= 1; extra++) {
            for (CompiledMethod method : file.methods()) {
                List<String> own = method.simpleParameters();
                if (method.name.equals(wanted.text("name"))
                        && own.size() == types.size() + extra
                        && own.subList(extra, own.size()).equals(types)) {
                    return method;
                }
            }
        }
        return null;
    }

    private void solve(List<Json> wanted, boolean isThorough, long deadline)
            throws InterruptedException, Watchdog.Stuck {
        List<Goal> goals = new ArrayList<>();
        for (Json problem : wanted) {
            Goal goal = search.goal(problem.number("throw"));
            Json validated = problem.object("validated");
            if (validated != null && find(validated.object("handler")) != null) {
                goal.standAt(find(validated.object("handler")), validated.number("parameter"));
            }
            goal.guard = problem.text("guard");
            goal.nearMisses.addAll(problem.list("near_misses"));
            goal.namedConstants.clear();
            for (Json field : problem.<Json>list("constants")) {
                Op constant = catalog.op(new Reference(field.text("class"), field.text("name"), ""));
                if (constant != null) {
                    goal.namedConstants.add(constant);
                }
            }
            CompiledMethod entry = problem.has("entry") ? find(problem.object("entry")) : null;
            if (entry != null) {
                goal.insistOn(entry);
            }
            goals.add(goal);
        }
        search.open(goals, isThorough);
        Watchdog.run(() -> search.run(() -> System.nanoTime() - deadline > 0), (thread, fault) -> Channel.abort(fault));
        List<Json> left = new ArrayList<>();
        for (Goal goal : goals) {
            if (goal.isOpen) {
                left.add(new Json()
                        .with("throw", goal.statement)
                        .with(
                                "reason",
                                new Reason(goal, search.archive, catalog).text()
                                        + (search.isPending(goal) && goal.turns > 0 ? ", and the time ran out" : "")));
            }
        }
        Channel.send(new Json().with("done", left));
    }
}
