package exlonggen;

import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Paths;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.HashMap;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import org.apache.maven.eventspy.EventSpy;

/** A Maven extension that watches {@code test-compile} and writes down each module. It needs no plugin. */
public final class MavenSpy implements EventSpy {
    /** These judge or measure a build and add nothing to it. Without them Maven downloads and does much less. */
    private static final Pattern NEEDLESS = Pattern.compile(".*(apache-rat|checkstyle|enforcer|jacoco|cobertura|pmd"
            + "|spotbugs|findbugs|spotless|formatter|fmt|impsort|sortpom|license|animal-sniffer|japicmp|revapi"
            + "|modernizer|forbiddenapis|buildnumber|git-commit-id|git-build-hook|githook|remote-resources|javadoc"
            + "|site|artifact|dependency-check)(-maven)?(-plugin)?");
    private static final Pattern PROPERTY = Pattern.compile("[$@]\\{([^}]+)\\}");

    private final Map<String, Json> modules = new LinkedHashMap<>();
    private final Map<String, Map<String, String>> versions = new HashMap<>();
    private final Map<String, List<Object>> testClassPaths = new HashMap<>();
    private String fault;
    private Reflected session;
    private Reflected project;

    /** Maven makes it. */
    public MavenSpy() {}

    @Override
    public void init(Context context) {}

    @Override
    public synchronized void onEvent(Object anything) {
        if (!anything.getClass().getSimpleName().endsWith("ExecutionEvent")) {
            return;
        }
        try {
            Reflected event = new Reflected(anything);
            session = event.call("getSession");
            project = event.call("getProject");
            String type = event.call("getType").text();
            if (type.equals("SessionStarted")) {
                dropNeedlessPlugins();
            } else if (type.equals("MojoSucceeded")) {
                noteCompilation(event.call("getMojoExecution"));
            } else if (type.equals("ProjectSucceeded") && modules.containsKey(folder())) {
                noteTests(modules.get(folder()));
            }
        } catch (ReflectiveOperationException | RuntimeException problem) {
            fault = String.valueOf(problem.getCause() == null ? problem : problem.getCause());
        }
    }

    @Override
    public void close() throws Exception {
        Json answer = new Json().with("modules", modules.values()).with("fault", fault);
        Files.write(Paths.get(System.getenv("EXLONG_GEN_ANSWER")), answer.toString().getBytes(StandardCharsets.UTF_8));
    }

    private String folder() throws ReflectiveOperationException {
        return project.call("getBasedir").text();
    }

    private void dropNeedlessPlugins() throws ReflectiveOperationException {
        for (Reflected module : session.call("getProjects").items()) {
            for (Reflected plugin : module.call("getBuildPlugins").items()) {
                if (NEEDLESS.matcher(plugin.call("getArtifactId").text()).matches()) {
                    plugin.call("setExecutions", new ArrayList<>());
                }
            }
        }
    }

    private void noteCompilation(Reflected mojo) throws ReflectiveOperationException {
        String goal = mojo.call("getGoal").text();
        if (!mojo.call("getArtifactId").text().equals("maven-compiler-plugin")) {
            return;
        }
        boolean isTest = goal.equals("testCompile");
        Json module = modules.computeIfAbsent(folder(), folder -> new Json().with("folder", folder));
        // Further executions compile a module descriptor, or classes for later JDKs.
        if (module.has(isTest ? "test" : "main") && !mojo.call("getExecutionId").text().startsWith("default-")) {
            return;
        }
        Reflected settings = mojo.call("getConfiguration");
        String kind = isTest ? "Test" : "";
        String output = project.call("getBuild").call("get" + kind + "OutputDirectory").text();
        Reflected classPath = project.call(isTest ? "getTestClasspathElements" : "getCompileClasspathElements");
        module.with(isTest ? "test" : "main", new Json()
                .with("roots", copy(project.call("get" + kind + "CompileSourceRoots")))
                .with("generated", setting(settings, "generated" + kind + "SourcesDirectory"))
                .with("outputs", Arrays.asList(output))
                .with("class_path", copy(classPath))
                .with("processor_path", processorPath(settings))
                .with("encoding", setting(settings, "encoding"))
                .with("joins_module", isTest && !"false".equals(setting(settings, "useModulePath")))
                .with("options", options(settings, isTest)));
        if (isTest) {
            testClassPaths.put(folder(), copy(classPath));
            Map<String, String> own = versions.computeIfAbsent(folder(), folder -> new HashMap<>());
            for (Reflected artifact : project.call("getArtifacts").items()) {
                own.put(artifact.call("getArtifactId").text(), artifact.call("getVersion").text());
            }
        }
    }

    private List<String> options(Reflected settings, boolean isTest) throws ReflectiveOperationException {
        List<String> options = new ArrayList<>();
        for (String level : new String[] {"Release", "Source", "Target"}) {
            String own = isTest ? setting(settings, "test" + level) : null;
            String name = level.toLowerCase(Locale.ROOT);
            String value = own != null ? own : setting(settings, name);
            if (value != null && !options.contains("--release")) {
                options.addAll(Arrays.asList(name.equals("release") ? "--release" : "-" + name, value));
            }
        }
        String[][] switches = {
            {"parameters", "-parameters"},
            {"enablePreview", "--enable-preview"},
            {"failOnWarning", "-Werror"},
            {"showDeprecation", "-deprecation"}
        };
        for (String[] pair : switches) {
            if ("true".equals(setting(settings, pair[0]))) {
                options.add(pair[1]);
            }
        }
        options.addAll(children(settings, "compilerArgs"));
        String line = isTest ? setting(settings, "testCompilerArgument") : null;
        line = line != null ? line : setting(settings, "compilerArgument");
        if (line != null) {
            options.addAll(Arrays.asList(line.split("\\s+")));
        }
        // The older form, as in <Werror/>.
        List<String> named = pairs(settings, isTest ? "testCompilerArguments" : "compilerArguments");
        for (String pair : named.isEmpty() ? pairs(settings, "compilerArguments") : named) {
            if (pair.endsWith("=")) {
                options.add("-" + pair.substring(0, pair.length() - 1));
            }
        }
        if (setting(settings, "proc") != null) {
            options.add("-proc:" + setting(settings, "proc"));
        }
        if (!children(settings, "annotationProcessors").isEmpty()) {
            options.addAll(Arrays.asList("-processor", String.join(",", children(settings, "annotationProcessors"))));
        }
        return options;
    }

    private List<String> processorPath(Reflected settings) throws ReflectiveOperationException {
        List<String> coordinates = new ArrayList<>();
        for (Reflected path : settings.call("getChild", "annotationProcessorPaths").call("getChildren").items()) {
            String name = setting(path, "groupId") + ":" + setting(path, "artifactId");
            String version = setting(path, "version");
            if (version == null) {
                version = project.call("getManagedVersionMap").call("get", name + ":jar").call("getVersion").text();
            }
            coordinates.add(name + ":" + version);
        }
        return resolve(coordinates);
    }

    private void noteTests(Json module) throws ReflectiveOperationException {
        Reflected plugin = project.call("getPlugin", "org.apache.maven.plugins:maven-surefire-plugin");
        Reflected settings = plugin.call("getExecutionsAsMap").call("get", "default-test").call("getConfiguration");
        settings = settings.value != null ? settings : plugin.call("getConfiguration");
        List<String> flags = new ArrayList<>(Arrays.asList("-Dbasedir=" + folder()));
        if (!"false".equals(setting(settings, "enableAssertions"))) {
            flags.add("-ea");
        }
        pairs(settings, "systemPropertyVariables").forEach(pair -> flags.add("-D" + pair));
        for (Reflected property : settings.call("getChild", "systemProperties").call("getChildren").items()) {
            if (setting(property, "name") != null && setting(property, "value") != null) {
                flags.add("-D" + setting(property, "name") + "=" + setting(property, "value"));
            }
        }
        String line = setting(settings, "argLine");
        String groups = setting(settings, "excludedGroups");
        List<String> includes = children(settings, "includes");
        List<String> defaults = Arrays.asList("**/Test*.java", "**/*Test.java", "**/*Tests.java", "**/*TestCase.java");
        List<Object> classPath = testClassPaths.getOrDefault(folder(), new ArrayList<>());
        classPath.addAll(children(settings, "additionalClasspathElements"));
        String included = setting(settings, "groups") != null ? setting(settings, "groups") : expand("${groups}");
        module.with("jdk", toolchain()).with("run", new Json()
                .with("flags", flags)
                .with("flag_line", line != null ? line : expand("${argLine}"))
                .with("environment", pairs(settings, "environmentVariables"))
                .with("folder", setting(settings, "workingDirectory"))
                .with("class_path", classPath)
                .with("suites", children(settings, "suiteXmlFiles"))
                .with("idle_frameworks", idleFrameworks(plugin))
                .with("included_groups", included == null ? new ArrayList<>() : Arrays.asList(included))
                .with("includes", includes.isEmpty() ? defaults : includes)
                .with("excludes", children(settings, "excludes"))
                .with("excluded_groups", groups == null ? new ArrayList<>() : Arrays.asList(groups.split("[,|\\s]+"))));
        addMissingLibraries(module, versions.getOrDefault(folder(), new HashMap<>()));
    }

    /** Before 3.9, Maven's own choice of Surefire is one that knows nothing of JUnit 5, unless it gets a provider. */
    private static Json idleFrameworks(Reflected surefire) throws ReflectiveOperationException {
        String version = String.valueOf(surefire.call("getVersion").text());
        boolean isOld = version.matches("2\\.(1?\\d|2[01])(\\D.*)?");
        if (!isOld || !surefire.call("getDependencies").items().isEmpty()) {
            return new Json();
        }
        return new Json().with("junit5", "use maven-surefire-plugin 2.22 or later, not " + version);
    }

    /** Surefire brings JUnit's launcher and engine itself. A module with no framework is lent one. */
    private void addMissingLibraries(Json module, Map<String, String> present) throws ReflectiveOperationException {
        List<String> wanted = new ArrayList<>();
        String jupiter = present.get("junit-jupiter-api");
        boolean hasJunit3 = present.getOrDefault("junit", "").startsWith("3.");
        if (jupiter != null) {
            wanted.add("org.junit.jupiter:junit-jupiter-engine:" + jupiter);
            wanted.add("org.junit.platform:junit-platform-launcher:" + present.get("junit-platform-commons"));
        } else if (hasJunit3 || !present.containsKey("junit") && !present.containsKey("testng")) {
            String lent = System.getenv(hasJunit3 ? "EXLONG_GEN_JUNIT4" : "EXLONG_GEN_JUNIT5");
            try {
                module.with("extras", resolve(Arrays.asList(lent.split(" ")))).with("lent", lent.split(" ")[0]);
            } catch (ReflectiveOperationException cannotBeFetched) {
                // The other modules do without it.
                module.with("extras", wanted);
            }
            return;
        }
        wanted.removeIf(coordinates -> present.containsKey(coordinates.split(":")[1]));
        module.with("extras", resolve(wanted));
    }

    private String toolchain() throws ReflectiveOperationException {
        Reflected manager = session.call("getContainer").call("lookup", "org.apache.maven.toolchain.ToolchainManager");
        return manager.call("getToolchainFromBuildContext", "jdk", session.value).call("findTool", "javac").text();
    }

    /** The jars of these artifacts and of all that they need, from the project's own repositories. */
    private List<String> resolve(List<String> coordinates) throws ReflectiveOperationException {
        List<String> jars = new ArrayList<>();
        if (coordinates.isEmpty()) {
            return jars;
        }
        Reflected collect = session.make("org.eclipse.aether.collection.CollectRequest");
        collect.call("setRepositories", project.call("getRemoteProjectRepositories").value);
        for (String one : coordinates) {
            Object artifact = session.make("org.eclipse.aether.artifact.DefaultArtifact", one).value;
            Object dependency = session.make("org.eclipse.aether.graph.Dependency", artifact, "runtime").value;
            collect.call("addDependency", dependency);
        }
        Object request = session.make("org.eclipse.aether.resolution.DependencyRequest", collect.value, null).value;
        Reflected system = session.call("getContainer").call("lookup", "org.eclipse.aether.RepositorySystem");
        Reflected result = system.call("resolveDependencies", session.call("getRepositorySession").value, request);
        for (Reflected artifact : result.call("getArtifactResults").items()) {
            jars.add(artifact.call("getArtifact").call("getFile").text());
        }
        return jars;
    }

    private static List<Object> copy(Reflected list) {
        return new ArrayList<>((List<?>) list.value);
    }

    /** The value of an element of a plugin's configuration, else its default; null if both are empty. */
    private String setting(Reflected settings, String name) throws ReflectiveOperationException {
        Reflected element = settings.call("getChild", name);
        String value = expand(element.call("getValue").text());
        return value != null ? value : expand(element.call("getAttribute", "default-value").text());
    }

    private List<String> children(Reflected settings, String name) throws ReflectiveOperationException {
        List<String> values = new ArrayList<>();
        for (Reflected child : settings.call("getChild", name).call("getChildren").items()) {
            values.add(expand(child.call("getValue").text()));
        }
        values.removeIf(value -> value == null);
        return values;
    }

    /** Each as {@code name=value}. */
    private List<String> pairs(Reflected settings, String name) throws ReflectiveOperationException {
        List<String> pairs = new ArrayList<>();
        for (Reflected child : settings.call("getChild", name).call("getChildren").items()) {
            String value = expand(child.call("getValue").text());
            pairs.add(child.call("getName").text() + "=" + (value == null ? "" : value));
        }
        return pairs;
    }

    /** A property that nobody has set, such as the one for JaCoCo's agent, is empty. */
    private String expand(String text) throws ReflectiveOperationException {
        if (text == null) {
            return null;
        }
        Matcher property = PROPERTY.matcher(text);
        StringBuffer out = new StringBuffer();
        while (property.find()) {
            String value = property(property.group(1));
            value = value == null ? "" : PROPERTY.matcher(value).replaceAll("");
            property.appendReplacement(out, Matcher.quoteReplacement(value));
        }
        String expanded = property.appendTail(out).toString().trim();
        return expanded.isEmpty() ? null : expanded;
    }

    private String property(String name) throws ReflectiveOperationException {
        if (name.equals("project.build.directory")) {
            return project.call("getBuild").call("getDirectory").text();
        } else if (name.equals("settings.localRepository")) {
            return session.call("getLocalRepository").call("getBasedir").text();
        }
        String given = session.call("getUserProperties").call("getProperty", name).text();
        return given != null ? given : project.call("getProperties").call("getProperty", name).text();
    }
}
