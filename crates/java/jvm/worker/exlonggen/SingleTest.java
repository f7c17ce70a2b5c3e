package exlonggen;

import java.util.ArrayList;
import java.util.Collections;
import java.util.List;
import java.util.Locale;

/** One run of one test method, under a class loader and in a thread of its own. */
final class SingleTest implements Framework.Listener {
    private static final List<Framework> FRAMEWORKS = Framework.available();
    private static final int MAX_CATCHES = 32;
    private static final long LOOK_EVERY_MILLIS = 100;
    private static final long APPLICATION_MILLIS = 300_000;
    /** Each candidate with a configuration of its own leaves a context in the heap. */
    private static final String CACHED_CONTEXTS = "spring.test.context.cache.maxSize";

    private final Candidate candidate;
    private final ProjectClasses project;
    private final Json request;
    private final int target;
    private Framework.Outcome outcome;
    private Throwable failure;

    SingleTest(Candidate candidate, Json request) {
        this.candidate = candidate;
        project = candidate.classes;
        this.request = request;
        target = request.number("throw");
    }

    Json run() throws InterruptedException {
        Globals globals = new Globals();
        Probe.reset();
        Probe.replaceWith(request.has("replace") ? this::replacement : null);
        Thread thread = new Thread(this::runTest, "main");
        thread.setContextClassLoader(candidate.loader());
        Requests.watch(project, request.has("wrong_status"));
        if (candidate.hasContext) {
            System.getProperties().putIfAbsent(CACHED_CONTEXTS, "4");
        }
        Surroundings.INSTANCE.enter(project, request);
        thread.start();
        boolean startedApplication = await(thread);
        Json surroundings = Surroundings.INSTANCE.leave();
        if (thread.isAlive()) {
            return new Json().with("stuck", Throwables.framesDownToTest(thread.getStackTrace(), project));
        }
        Json report = report(Probe.take()).with("read_input", Channel.inputWasRead());
        // An application's threads live as long as its context, in a build too.
        report.with("surroundings", surroundings).with("clean", globals.restore(project) || startedApplication);
        return report.with("left_threads", globals.hasNewThreads()).with("has_context", candidate.hasContext);
    }

    /** The test's time starts again when an application has started. Says whether one did. */
    private boolean await(Thread thread) throws InterruptedException {
        long allowed = Math.max(1, request.number("millis"));
        long start = System.nanoTime();
        long deadline = allowed;
        boolean started = false;
        for (long spent = 0; thread.isAlive() && spent < deadline; spent = (System.nanoTime() - start) / 1_000_000) {
            if (candidate.hasContext && spent < APPLICATION_MILLIS && Suite.isStartingApplication(thread)) {
                started = true;
                deadline = spent + allowed;
                Channel.send(new Json().with("starting", true));
            }
            thread.join(Math.min(deadline - spent, LOOK_EVERY_MILLIS));
        }
        return started;
    }

    private Throwable replacement(Probe.Hit hit) {
        boolean isChosen = hit.statement == target && request.<Long>list("replace").contains((long) hit.ordinal);
        if (!isChosen) {
            return hit.object;
        }
        return request.has("declared")
                ? Throwables.lookalike(hit.object, request.list("declared"))
                : Throwables.unrelated(hit.object);
    }

    private void runTest() {
        try {
            Class<?> testClass = Thread.currentThread().getContextClassLoader().loadClass(candidate.testClass);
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
        return testClass.equals(candidate.testClass) && method.equals(request.text("method"));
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
