package exlonggen;

import java.util.ArrayList;
import java.util.Collections;
import java.util.List;
import java.util.Locale;

/** One run of one test method, under a class loader and in a thread of its own. */
final class SingleTest implements Framework.Listener {
    private static final List<Framework> FRAMEWORKS = Framework.available();
    private static final int MAX_CATCHES = 32;

    private final ProjectClasses project;
    private final Json request;
    private final int target;
    private Framework.Outcome outcome;
    private Throwable failure;

    SingleTest(ProjectClasses project, Json request) {
        this.project = project;
        this.request = request;
        target = request.number("throw");
    }

    Json run() throws InterruptedException {
        Globals globals = new Globals();
        Probe.reset();
        Probe.replaceWith(request.has("replace") ? this::replacement : null);
        Thread thread = new Thread(this::runTest, "main");
        thread.setContextClassLoader(project.freshLoader());
        Surroundings.INSTANCE.enter(project, request);
        thread.start();
        thread.join(Math.max(1, request.number("millis")));
        Json surroundings = Surroundings.INSTANCE.leave();
        if (thread.isAlive()) {
            return new Json().with("stuck", Throwables.framesDownToTest(thread.getStackTrace(), project));
        }
        Json report = report(Probe.take()).with("read_input", Channel.inputWasRead());
        report.with("surroundings", surroundings).with("clean", globals.restore(project));
        return report.with("left_threads", globals.hasNewThreads());
    }

    private Throwable replacement(Probe.Hit hit) {
        boolean isChosen = hit.statement == target && request.<Long>list("replace").contains((long) hit.ordinal);
        return isChosen ? Throwables.lookalike(hit.object, request.list("declared")) : hit.object;
    }

    private void runTest() {
        try {
            Class<?> testClass = Thread.currentThread().getContextClassLoader().loadClass(request.text("class"));
            for (Framework framework : FRAMEWORKS) {
                if (outcome == null) {
                    framework.run(testClass, this);
                }
            }
            Thread.interrupted();
            Surroundings.INSTANCE.runExitTasks();
        } catch (ClassNotFoundException absent) {
            outcome = null;
        } catch (Throwable escaped) {
            ended("", "", Framework.Outcome.FAILED, escaped);
        }
    }

    private Json report(Probe.Record record) {
        List<Json> catches = new ArrayList<>();
        List<Probe.Catch> all = new ArrayList<>(record.catches);
        for (int index = 0; index < all.size(); index++) {
            Probe.Catch caught = all.get(index);
            List<Integer> ordinals = new ArrayList<>();
            caught.hits.stream().filter(hit -> hit.statement == target).forEach(hit -> ordinals.add(hit.ordinal));
            if (!ordinals.isEmpty() || index >= all.size() - MAX_CATCHES) {
                Json thrown = Throwables.describe(caught.object, record, project);
                catches.add(new Json().with("site", caught.site).with("ordinals", ordinals).with("thrown", thrown));
            }
        }
        Probe.Hit first = record.firstHits.get(target);
        return new Json()
                .with("outcome", outcome == null ? null : outcome.name().toLowerCase(Locale.ROOT))
                .with("failure", Throwables.describe(failure, record, project))
                .with("target", first == null ? null : Throwables.describe(first.object, record, project))
                .with("catches", catches);
    }

    @Override
    public boolean wants(String testClass, String method) {
        return testClass.equals(request.text("class")) && method.equals(request.text("method"));
    }

    @Override
    public List<String> excludedGroups() {
        return Collections.emptyList();
    }

    @Override
    public void started(String testClass, String method) {}

    @Override
    public synchronized void ended(String testClass, String method, Framework.Outcome own, Throwable thrown) {
        if (outcome == null || own.compareTo(outcome) > 0) {
            outcome = own;
            failure = thrown;
        }
    }
}
