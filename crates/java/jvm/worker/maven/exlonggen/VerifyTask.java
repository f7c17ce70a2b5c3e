package exlonggen;

import java.io.File;
import java.io.IOException;
import java.io.RandomAccessFile;
import java.nio.charset.StandardCharsets;
import java.nio.file.Paths;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.HashSet;
import java.util.List;
import java.util.Set;

/**
 * Steers a run of {@code test}: the formatters come first, then the wanted test classes, and then the checks, those of
 * later phases too. It writes down the steps that fail.
 */
final class VerifyTask implements MavenSpy.Task {
    private static final List<String> EARLY_PHASES = Arrays.asList(
            "validate",
            "initialize",
            "generate-sources",
            "process-sources",
            "generate-resources",
            "process-resources",
            "compile",
            "process-classes",
            "generate-test-sources",
            "process-test-sources",
            "generate-test-resources",
            "process-test-resources",
            "test-compile",
            "process-test-classes",
            "test");
    private static final List<String> LATE_PHASES = Arrays.asList(
            "prepare-package",
            "package",
            "pre-integration-test",
            "integration-test",
            "post-integration-test",
            "verify");
    /** Within a phase, Maven runs the executions in the order of their priorities. */
    private static final int LAST = 1000;

    private static final String FORMATTING = "exlong-gen-format";
    /** The step in which Maven fetches plugins. To skip it is to do without those that only judge. */
    private static final String RESOLVING = "Maven";

    private static final int MOST_OUTPUT_BYTES = 8 << 20;

    private final Json request;
    private final File log;
    /** The ids of the checks that were moved, and of all the steps that have started. */
    private final Set<String> checks = new HashSet<>();

    private final Set<String> started = new HashSet<>();
    private final List<Json> failures = new ArrayList<>();
    private long stepStart;
    private boolean hasStepFailed;

    VerifyTask(Json request) {
        this.request = request;
        log = new File(request.text("log"));
    }

    @Override
    public void onEvent(String type, MavenObject event) throws ReflectiveOperationException, IOException {
        MavenObject session = event.call("getSession");
        MavenModule module = new MavenModule(session, event.call("getProject"));
        MavenObject mojo = event.call("getMojoExecution");
        if (type.equals("SessionStarted")) {
            for (MavenObject project : session.call("getProjects").items()) {
                for (MavenObject plugin : project.call("getBuildPlugins").items()) {
                    arrange(new MavenModule(session, project), plugin);
                }
            }
        } else if (type.equals("ProjectStarted")) {
            hasStepFailed = false;
        } else if (type.equals("MojoStarted")) {
            stepStart = log.length();
            started.add(idOfStep(module, mojo));
            if (isSurefire(mojo.call("getArtifactId").text())) {
                new SurefireRun(module, mojo, request).configure(classesOf(module));
            }
        } else if (type.equals("MojoFailed")) {
            noteFailure(idOfStep(module, mojo), kindOf(module, mojo), event, outputSince(stepStart));
        } else if (type.equals("ProjectFailed") && !hasStepFailed) {
            noteFailure(idOf(module, RESOLVING), "setup", event, "");
        }
    }

    @Override
    public Json answer() {
        checks.removeAll(request.list("skip"));
        return new Json().with("failures", failures).with("has_checked_all", started.containsAll(checks));
    }

    private String kindOf(MavenModule module, MavenObject mojo) throws ReflectiveOperationException {
        if (isSurefire(mojo.call("getArtifactId").text())) {
            return "tests";
        } else if (mojo.call("getExecutionId").text().equals(FORMATTING)) {
            return "format";
        }
        String goal = mojo.call("getGoal").text();
        return checks.contains(idOfStep(module, mojo)) || PluginGoals.isNamedLikeCheck(goal) ? "check" : "other";
    }

    private void arrange(MavenModule module, MavenObject plugin) throws ReflectiveOperationException {
        String name = plugin.call("getArtifactId").text();
        boolean isJudged = holdsChanges(module) && !request.list("skip").contains(idOf(module, RESOLVING));
        if (isJudged && request.list("stages").contains("format")) {
            addFormatting(module, plugin);
        }
        PluginGoals.remove(plugin, (execution, goal) -> PluginGoals.isUnrelated(name, goal));
        if (isJudged) {
            moveChecks(module, plugin);
        }
        PluginGoals.remove(
                plugin,
                (execution, goal) -> request.list("skip").contains(idOf(module, name, goal, execution))
                        || (isSurefire(name)
                                ? classesOf(module).isEmpty()
                                : !isJudged && PluginGoals.isAboutStyle(name, goal)));
    }

    private boolean holdsChanges(MavenModule module) throws ReflectiveOperationException {
        String folder = module.folder();
        return request.<String>list("files").stream()
                .anyMatch(file -> Paths.get(file).startsWith(folder));
    }

    /** With the settings of the execution that checks the format, if there is one. */
    private void addFormatting(MavenModule module, MavenObject plugin) throws ReflectiveOperationException {
        String goal = PluginGoals.formatting(plugin);
        if (goal == null) {
            return;
        }
        MavenObject execution = plugin.make("org.apache.maven.model.PluginExecution");
        execution.call("setConfiguration", plugin.call("getConfiguration").value);
        for (MavenObject own : plugin.call("getExecutions").items()) {
            if (own.call("getConfiguration").value != null) {
                execution.call("setConfiguration", own.call("getConfiguration").value);
            }
        }
        bind(plugin, execution, FORMATTING, goal, "validate", -LAST);
    }

    /** They come after the tests, so that one which fails does not hide how the tests fare. */
    private void moveChecks(MavenModule module, MavenObject plugin) throws ReflectiveOperationException {
        String name = plugin.call("getArtifactId").text();
        for (MavenObject execution : plugin.call("getExecutions").items()) {
            String phase = execution.call("getPhase").text();
            boolean isLate = LATE_PHASES.contains(phase);
            boolean isBound = phase == null || isLate || EARLY_PHASES.contains(phase);
            String id = execution.call("getId").text();
            List<String> staying = new ArrayList<>();
            for (String goal : PluginGoals.of(execution)) {
                if (isBound && PluginGoals.isKnownCheck(name, goal) || isLate && PluginGoals.isNamedLikeCheck(goal)) {
                    bind(plugin, execution.call("clone"), id + "-" + goal, goal, "test", LAST);
                    checks.add(idOf(module, name, goal, id + "-" + goal));
                } else {
                    staying.add(goal);
                }
            }
            execution.call("setGoals", staying);
        }
    }

    private static void bind(
            MavenObject plugin, MavenObject execution, String id, String goal, String phase, int priority)
            throws ReflectiveOperationException {
        execution.call("setId", id);
        execution.call("setGoals", new ArrayList<>(Arrays.asList(goal)));
        execution.call("setPhase", phase);
        execution.call("setPriority", priority);
        plugin.call("addExecution", execution.value);
        plugin.call("flushExecutionMap");
    }

    private void noteFailure(String id, String kind, MavenObject event, String output)
            throws ReflectiveOperationException {
        hasStepFailed = true;
        String message =
                String.valueOf(event.call("getException").call("getMessage").text());
        failures.add(new Json()
                .with("id", id)
                .with("kind", kind)
                .with("message", message.replaceFirst("^Failed to execute goal .*?on project \\S+: ", ""))
                .with("output", output));
    }

    private String outputSince(long start) throws IOException {
        try (RandomAccessFile file = new RandomAccessFile(log, "r")) {
            byte[] bytes = new byte[(int) Math.min(file.length() - start, MOST_OUTPUT_BYTES)];
            file.seek(start);
            file.readFully(bytes);
            return new String(bytes, StandardCharsets.UTF_8);
        }
    }

    private List<String> classesOf(MavenModule module) throws ReflectiveOperationException {
        Json classes = request.object("classes");
        return classes.list(module.folder());
    }

    private static boolean isSurefire(String plugin) {
        return plugin.equals("maven-surefire-plugin");
    }

    private static String idOfStep(MavenModule module, MavenObject mojo) throws ReflectiveOperationException {
        String plugin = mojo.call("getArtifactId").text();
        return idOf(
                module,
                plugin,
                mojo.call("getGoal").text(),
                mojo.call("getExecutionId").text());
    }

    private static String idOf(MavenModule module, String plugin, String goal, String execution)
            throws ReflectiveOperationException {
        return idOf(module, PluginGoals.nameOf(plugin, goal) + " " + execution);
    }

    /** Its first word is the name by which users know the step. */
    private static String idOf(MavenModule module, String step) throws ReflectiveOperationException {
        return step + " " + module.folder();
    }
}
