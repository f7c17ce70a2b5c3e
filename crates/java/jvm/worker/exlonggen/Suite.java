package exlonggen;

import java.lang.reflect.Modifier;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.HashMap;
import java.util.HashSet;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.Set;
import java.util.regex.Pattern;

/** Runs test classes one after another under the system's class loader, as a build does, and reports each step. */
final class Suite implements Framework.Listener {
    /** The methods in which frameworks start an application for the tests. */
    private static final Pattern STARTING = Pattern.compile("org[.]springframework[.].*[.](loadContext|refresh)"
            + "|org[.]springframework[.]boot[.]SpringApplication[.]run"
            + "|io[.](quarkus|micronaut)[.].*[.](start|doJavaStart)");
    private static final long LOOK_EVERY_MILLIS = 1000;
    /** A prompt shows only a few related tests, and a method at the heart of a library is entered by thousands. */
    private static final int TESTS_PER_WAY = 8;

    private final ProjectClasses project;
    private final Json request;
    private final Set<String> skipped;
    /** What has been said of the current test, so that its thousand invocations do not say it again. */
    private final Set<String> reported = new HashSet<>();
    private final Map<String, Integer> ways = new HashMap<>();
    private String current = "";

    Suite(ProjectClasses project, Json request) {
        this.project = project;
        this.request = request;
        skipped = new HashSet<>(request.list("skip"));
    }

    void run() {
        Probe.keepStacks(request.number("methods"));
        Requests.watch(project, false);
        List<Framework> frameworks = Framework.available();
        Thread tests = Thread.currentThread();
        Thread watcher = new Thread(() -> reportStarts(tests), "exlong-gen start watcher");
        watcher.setDaemon(true);
        watcher.start();
        takeRefusal();
        for (String name : request.<String>list("classes")) {
            Channel.send(new Json().with("event", "class"));
            Probe.reset();
            try {
                Class<?> testClass = ClassLoader.getSystemClassLoader().loadClass(name);
                if (!Modifier.isAbstract(testClass.getModifiers())) {
                    frameworks.forEach(framework -> framework.run(testClass, this));
                }
            } catch (Throwable escaped) {
                ended(name, "", Framework.Outcome.FAILED, escaped);
            }
            Thread.interrupted();
        }
        Channel.send(new Json().with("event", "done"));
    }

    /** The time that an application takes to start does not count against a test. */
    private static void reportStarts(Thread tests) {
        while (true) {
            try {
                Thread.sleep(LOOK_EVERY_MILLIS);
            } catch (InterruptedException byTest) {
                continue;
            }
            if (isStartingApplication(tests)) {
                Channel.send(new Json().with("event", "starting"));
            }
        }
    }

    static boolean isStartingApplication(Thread thread) {
        return Arrays.stream(thread.getStackTrace())
                .map(frame -> frame.getClassName() + "." + frame.getMethodName())
                .anyMatch(method -> STARTING.matcher(method).matches());
    }

    /** The first call that containment has refused since this was last asked, or null. */
    private static String takeRefusal() {
        List<Json> effects = Channel.takeEffects();
        for (Json effect : effects == null ? new ArrayList<Json>() : effects) {
            if (effect.toString().contains("\"is_refused\":true")) {
                return effect.text("text");
            }
        }
        return null;
    }

    @Override
    public boolean wants(String testClass, String method) {
        return !skipped.contains(testClass + "#" + method);
    }

    @Override
    public List<String> excludedGroups() {
        return request.list("excluded_groups");
    }

    @Override
    public synchronized void started(String testClass, String method) {
        Channel.send(new Json().with("event", "started").with("class", testClass).with("method", method));
    }

    @Override
    public synchronized void ended(String testClass, String method, Framework.Outcome outcome, Throwable failure) {
        Probe.Record record = Probe.take();
        if (!current.equals(testClass + "#" + method)) {
            current = testClass + "#" + method;
            reported.clear();
        }
        List<Json> entries = new ArrayList<>();
        record.entries.forEach((holder, place) -> {
            if (reported.add("entry " + holder) && outcome == Framework.Outcome.PASSED && isNews(holder, place)) {
                entries.add(new Json().with("method", holder).with("stack", Throwables.ownFrames(place, project)));
            }
        });
        Channel.send(new Json()
                .with("event", "ended")
                .with("class", testClass)
                .with("method", method)
                .with("outcome", outcome.name().toLowerCase(Locale.ROOT))
                .with("failure", Throwables.describe(failure, record, project))
                .with("refusal", takeRefusal())
                .with("throws", throwsOf(record))
                .with("entries", entries));
    }

    /** Whether few tests so far have entered a method by way of the one that this test called. */
    private boolean isNews(int holder, Throwable place) {
        StackTraceElement[] stack = place.getStackTrace();
        int at = stack.length - 1;
        while (at > 0 && (!project.has(stack[at].getClassName()) || project.isTest(stack[at].getClassName()))) {
            at--;
        }
        String called = stack.length == 0 ? "" : stack[at].getClassName() + "." + stack[at].getMethodName();
        return ways.merge(holder + " " + called, 1, Integer::sum) <= TESTS_PER_WAY;
    }

    /** Each statement that ran, once for each site that caught its exception, or else once with no site. */
    private List<Json> throwsOf(Probe.Record record) {
        List<Json> all = new ArrayList<>();
        Map<Integer, Probe.Hit> uncaught = new LinkedHashMap<>(record.firstHits);
        for (Probe.Catch caught : record.catches) {
            for (Probe.Hit hit : caught.hits) {
                uncaught.remove(hit.statement);
                addThrow(all, hit.place != null ? hit : record.firstHits.get(hit.statement), caught.site);
            }
        }
        uncaught.values().forEach(hit -> addThrow(all, hit, null));
        return all;
    }

    private void addThrow(List<Json> all, Probe.Hit hit, String site) {
        if (hit.place != null && reported.add(hit.statement + " " + site)) {
            all.add(new Json()
                    .with("throw", hit.statement)
                    .with("exception", hit.object.getClass().getName())
                    .with("site", site)
                    .with("stack", Throwables.ownFrames(hit.place, project)));
        }
    }
}
