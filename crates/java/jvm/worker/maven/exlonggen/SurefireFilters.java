package exlonggen;

import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.Map;

/** The settings that may keep Surefire from running a test, each with its remedy. Whether one does, a run shows. */
final class SurefireFilters {
    private static final List<String> DEFAULT_INCLUDES =
            Arrays.asList("**/Test*.java", "**/*Test.java", "**/*Tests.java", "**/*TestCase.java");

    private final MavenModule module;
    private final MavenObject plugin;
    private final MavenObject settings;
    private final List<String> remedies = new ArrayList<>();

    SurefireFilters(MavenModule module, MavenObject plugin, MavenObject settings) {
        this.module = module;
        this.plugin = plugin;
        this.settings = settings;
    }

    /** {@code libraries} has the versions of the tests' libraries, by artifact. */
    void describe(Json run, Map<String, String> libraries) throws ReflectiveOperationException {
        noteSkipping();
        List<String> includes = module.children(settings, "includes");
        List<String> excludes = module.children(settings, "excludes");
        String only = module.settingOrProperty(settings, "test");
        if (only != null) {
            remedies.add("Surefire runs only <test>" + only + "</test>; add the class to that, or remove it");
            includes = Arrays.asList(only.replaceAll("#[^,]*", ""));
            excludes.clear();
        } else if (includes.isEmpty() && module.setting(settings, "includesFile") == null) {
            includes = DEFAULT_INCLUDES;
        }
        List<String> suites = module.children(settings, "suiteXmlFiles");
        if (!suites.isEmpty()) {
            remedies.add("add the whole class to " + suites.get(0));
        }
        String groups = module.settingOrProperty(settings, "groups");
        if (groups != null) {
            remedies.add("Surefire runs only <groups>" + groups + "</groups>; put the class into one, or remove that");
        }
        String excluded = module.settingOrProperty(settings, "excludedGroups");
        if (excluded != null && excluded.matches(".*[!&(*].*")) {
            remedies.add("look at Surefire's <excludedGroups>");
        }
        String[] others = {"includesFile", "excludesFile", "includeJUnit5Engines", "excludeJUnit5Engines"};
        for (String name : others) {
            if (settings.call("getChild", name).value != null) {
                remedies.add("look at Surefire's <" + name + ">");
            }
        }
        if (plugin.call("getExecutions").items().size() > 1) {
            remedies.add("look at the filters of Surefire's executions");
        }
        String[] excludedNames = excluded == null ? new String[0] : excluded.split("[,|\\s]+");
        run.with("includes", includes)
                .with("excludes", excludes)
                .with("excluded_groups", Arrays.asList(excludedNames))
                .with("idle_frameworks", idleFrameworks(libraries))
                .with("filters", remedies);
    }

    private void noteSkipping() throws ReflectiveOperationException {
        for (String name : new String[] {"skipTests", "skip", "skipExec"}) {
            if ("true".equals(module.setting(settings, name))) {
                remedies.add("Surefire's <" + name + "> is true; remove it");
            }
        }
        for (String name : new String[] {"skipTests", "maven.test.skip", "maven.test.skip.exec"}) {
            if ("true".equals(module.property(name))) {
                remedies.add("the property " + name + " is true; remove it");
            }
        }
        String phase = plugin.call("getExecutionsAsMap")
                .call("get", "default-test")
                .call("getPhase")
                .text();
        if (!"test".equals(phase)) {
            remedies.add("bind Surefire's execution default-test to the phase test");
        }
    }

    /** Surefire takes one provider, and the JUnit Platform's runs the other frameworks only through their engines. */
    private Json idleFrameworks(Map<String, String> libraries) throws ReflectiveOperationException {
        Json idle = new Json();
        List<String> own = new ArrayList<>();
        for (MavenObject dependency : plugin.call("getDependencies").items()) {
            own.add(dependency.call("getArtifactId").text());
        }
        String version = String.valueOf(plugin.call("getVersion").text());
        boolean hasApi = libraries.containsKey("junit-platform-commons");
        boolean hasOwnEngine = own.stream().anyMatch(name -> name.endsWith("-engine"));
        // From 3.0.0-M4 on Surefire fetches a missing Jupiter engine, and from M5 on the vintage one with it.
        boolean fetchesEngine = !version.matches("2\\..*|3\\.0\\.0-M[1-3]");
        if (own.stream().anyMatch(name -> name.contains("surefire"))) {
            remedies.add("look at the provider among Surefire's dependencies");
        } else if (version.matches("2\\.(1?\\d|2[01])(\\D.*)?")) {
            idle.with("junit5", "use maven-surefire-plugin 2.22 or later, not " + version);
        } else if (hasOwnEngine || libraries.containsKey("junit-platform-engine") || hasApi && fetchesEngine) {
            if (fetchesEngine
                    && !version.equals("3.0.0-M4")
                    && !hasOwnEngine
                    && libraries.containsKey("junit-jupiter-api")
                    && !libraries.containsKey("junit-jupiter-engine")) {
                own.add("junit-vintage-engine");
            }
            for (String[] engine : new String[][] {{"junit4", "junit-vintage-engine"}, {"testng", "testng-engine"}}) {
                if (!libraries.containsKey(engine[1]) && !own.contains(engine[1])) {
                    idle.with(engine[0], "add " + engine[1] + " to the test dependencies");
                }
            }
        } else {
            if (hasApi) {
                idle.with("junit5", "add junit-jupiter-engine to the test dependencies");
            }
            if (libraries.containsKey("testng")) {
                idle.with(
                        "junit4",
                        "add the provider surefire-junit47 to Surefire's dependencies, beside surefire-testng");
            }
        }
        return idle;
    }
}
