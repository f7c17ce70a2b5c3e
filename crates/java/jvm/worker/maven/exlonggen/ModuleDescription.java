package exlonggen;

import java.util.ArrayList;
import java.util.Arrays;
import java.util.HashMap;
import java.util.List;
import java.util.Locale;
import java.util.Map;

/** How a module is compiled and how its tests are started, gathered while Maven compiles it. */
final class ModuleDescription extends MavenModule {
    /** It has Maven's components. */
    private final MavenObject container;
    private final Toolchains toolchains;
    private final Json module = new Json();
    /** Of the tests' libraries, by artifact. */
    private final Map<String, String> versions = new HashMap<>();
    private List<Object> testClassPath = new ArrayList<>();

    ModuleDescription(MavenObject session, MavenObject project, MavenObject container) {
        super(session, project);
        this.container = container;
        toolchains = new Toolchains(new MavenModule(session, project), container);
    }

    void noteStep(MavenObject mojo) throws ReflectiveOperationException {
        String goal = mojo.call("getGoal").text();
        String plugin = mojo.call("getArtifactId").text();
        if (plugin.equals("maven-compiler-plugin")) {
            noteCompilation(mojo, goal.equals("testCompile"));
        } else if (plugin.equals("maven-toolchains-plugin") && goal.equals("toolchain")) {
            toolchains.noteSelection(mojo.call("getConfiguration"));
        }
    }

    private void noteCompilation(MavenObject mojo, boolean isTest) throws ReflectiveOperationException {
        module.with("folder", folder());
        // Further executions compile a module descriptor, or classes for later JDKs.
        if (module.has(isTest ? "test" : "main") && !mojo.call("getExecutionId").text().startsWith("default-")) {
            return;
        }
        MavenObject settings = mojo.call("getConfiguration");
        // The tests' compiler comes last, and so wins if it is named too.
        String compiler = toolchains.compiler(settings);
        if (compiler != null) {
            module.with("jdk", compiler);
        }
        String kind = isTest ? "Test" : "";
        String output = project.call("getBuild").call("get" + kind + "OutputDirectory").text();
        MavenObject classPath = project.call(isTest ? "getTestClasspathElements" : "getCompileClasspathElements");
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
            testClassPath = copy(classPath);
            for (MavenObject artifact : project.call("getArtifacts").items()) {
                versions.put(artifact.call("getArtifactId").text(), artifact.call("getVersion").text());
            }
        }
    }

    private List<String> options(MavenObject settings, boolean isTest) throws ReflectiveOperationException {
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

    private List<String> processorPath(MavenObject settings) throws ReflectiveOperationException {
        List<String> coordinates = new ArrayList<>();
        for (MavenObject path : settings.call("getChild", "annotationProcessorPaths").call("getChildren").items()) {
            String name = setting(path, "groupId") + ":" + setting(path, "artifactId");
            String version = setting(path, "version");
            if (version == null) {
                version = project.call("getManagedVersionMap").call("get", name + ":jar").call("getVersion").text();
            }
            coordinates.add(name + ":" + version);
        }
        return resolve(coordinates);
    }

    /** Null for a module that compiles no Java. */
    Json finish() throws ReflectiveOperationException {
        if (!module.has("folder")) {
            return null;
        }
        MavenObject plugin = project.call("getPlugin", "org.apache.maven.plugins:maven-surefire-plugin");
        MavenObject settings = plugin.call("getExecutionsAsMap").call("get", "default-test").call("getConfiguration");
        settings = settings.value != null ? settings : plugin.call("getConfiguration");
        List<String> flags = new ArrayList<>(Arrays.asList("-Dbasedir=" + folder()));
        if (!"false".equals(setting(settings, "enableAssertions"))) {
            flags.add("-ea");
        }
        pairs(settings, "systemPropertyVariables").forEach(pair -> flags.add("-D" + pair));
        for (MavenObject property : settings.call("getChild", "systemProperties").call("getChildren").items()) {
            if (setting(property, "name") != null && setting(property, "value") != null) {
                flags.add("-D" + setting(property, "name") + "=" + setting(property, "value"));
            }
        }
        testClassPath.addAll(children(settings, "additionalClasspathElements"));
        Json run = new Json()
                .with("flags", flags)
                .with("flag_line", settingOrProperty(settings, "argLine"))
                .with("environment", pairs(settings, "environmentVariables"))
                .with("folder", setting(settings, "workingDirectory"))
                .with("class_path", testClassPath)
                .with("tool_folders", Arrays.asList(property("settings.localRepository")));
        new SurefireFilters(this, plugin, settings).describe(run, versions);
        module.with("run", run);
        addMissingLibraries(versions);
        return module;
    }

    /** Surefire brings JUnit's launcher and engine itself. A module with no framework gets one from us. */
    private void addMissingLibraries(Map<String, String> present) throws ReflectiveOperationException {
        List<String> wanted = new ArrayList<>();
        String jupiter = present.get("junit-jupiter-api");
        boolean hasJunit3 = present.getOrDefault("junit", "").startsWith("3.");
        if (jupiter != null) {
            wanted.add("org.junit.jupiter:junit-jupiter-engine:" + jupiter);
            wanted.add("org.junit.platform:junit-platform-launcher:" + present.get("junit-platform-commons"));
        } else if (hasJunit3 || !present.containsKey("junit") && !present.containsKey("testng")) {
            String[] framework = System.getenv(hasJunit3 ? "EXLONG_GEN_JUNIT4" : "EXLONG_GEN_JUNIT5").split(" ");
            try {
                module.with("extras", resolve(Arrays.asList(framework))).with("missing_framework", framework[0]);
            } catch (ReflectiveOperationException cannotBeFetched) {
                // The other modules do without it.
                module.with("extras", wanted);
            }
            return;
        }
        wanted.removeIf(coordinates -> present.containsKey(coordinates.split(":")[1]));
        module.with("extras", resolve(wanted));
    }

    /** The jars of these artifacts and of all that they need, from the project's own repositories. */
    private List<String> resolve(List<String> coordinates) throws ReflectiveOperationException {
        List<String> jars = new ArrayList<>();
        if (coordinates.isEmpty()) {
            return jars;
        }
        MavenObject collect = session.make("org.eclipse.aether.collection.CollectRequest");
        collect.call("setRepositories", project.call("getRemoteProjectRepositories").value);
        for (String one : coordinates) {
            Object artifact = session.make("org.eclipse.aether.artifact.DefaultArtifact", one).value;
            Object dependency = session.make("org.eclipse.aether.graph.Dependency", artifact, "runtime").value;
            collect.call("addDependency", dependency);
        }
        Object request = session.make("org.eclipse.aether.resolution.DependencyRequest", collect.value, null).value;
        MavenObject system = container.call("lookup", "org.eclipse.aether.RepositorySystem");
        MavenObject result = system.call("resolveDependencies", session.call("getRepositorySession").value, request);
        for (MavenObject artifact : result.call("getArtifactResults").items()) {
            jars.add(artifact.call("getArtifact").call("getFile").text());
        }
        return jars;
    }

    private static List<Object> copy(MavenObject list) {
        return new ArrayList<>((List<?>) list.value);
    }
}
