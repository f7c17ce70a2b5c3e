package exlonggen;

import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.regex.Pattern;

/** What the goals of well-known plugins are for. A pattern matches {@code checkstyle:check} and the like. */
final class PluginGoals {
    /** They judge or measure something that a new test has no part in, or set up the developer's repository. */
    private static final Pattern UNRELATED = Pattern.compile("(enforcer|japicmp|revapi|clirr|dependency-check|sortpom"
            + "|tidy|cobertura|git-build-hook|githook|duplicate-finder|ossindex|pitest):.*|artifact:check-buildplan"
            + "|site:attach-descriptor|git-code-format:install-hooks|jacoco:(check|report.*|merge)"
            + "|git-commit-id:validateRevision|failsafe:.*");
    /** They judge the sources or the classes, and those of the tests may be among them. */
    private static final Pattern CHECKS = Pattern.compile("(checkstyle|pmd|spotbugs|findbugs|apache-rat|spotless|fmt"
            + "|formatter|impsort|license|animal-sniffer|forbiddenapis|editorconfig|prettier|spring-javaformat)"
            + ":(check|cpd-check|testCheck|validate|check-file-header)|modernizer:modernizer"
            + "|dependency:analyze(-only)?|git-code-format:validate-code-format");
    private static final Pattern NAMES_OF_CHECKS = Pattern.compile("(.*-)?(check|lint|validate)");
    /** Each plugin with the goal that rewrites the sources. */
    private static final List<String> FORMATTERS = Arrays.asList(
            "spotless:apply",
            "spring-javaformat:apply",
            "fmt:format",
            "formatter:format",
            "googleformatter:format",
            "impsort:sort",
            "prettier:write",
            "git-code-format:format-code",
            "license:format");

    interface Choice {
        boolean takes(String execution, String goal) throws ReflectiveOperationException;
    }

    private PluginGoals() {}

    /** Whether the goal is known to make nothing that the sources or the tests need. */
    static boolean addsNothing(String plugin, String goal) {
        return isUnrelated(plugin, goal) || isAboutStyle(plugin, goal) || nameOf(plugin, goal).startsWith("jacoco:");
    }

    /** Whether it checks or formats. */
    static boolean isAboutStyle(String plugin, String goal) {
        String name = nameOf(plugin, goal);
        return isKnownCheck(plugin, goal) || FORMATTERS.contains(name) || name.equals("license:update-file-header");
    }

    static boolean isUnrelated(String plugin, String goal) {
        return UNRELATED.matcher(nameOf(plugin, goal)).matches();
    }

    static boolean isKnownCheck(String plugin, String goal) {
        return CHECKS.matcher(nameOf(plugin, goal)).matches();
    }

    static boolean isNamedLikeCheck(String goal) {
        return NAMES_OF_CHECKS.matcher(goal).matches();
    }

    /** Null if the plugin is no formatter. */
    static String formatting(MavenObject plugin) throws ReflectiveOperationException {
        String prefix = nameOf(plugin.call("getArtifactId").text(), "");
        // Two plugins are called license-maven-plugin, and only one has this goal.
        if (prefix.equals("license:") && !plugin.call("getGroupId").text().startsWith("com.mycila")) {
            return null;
        }
        return FORMATTERS.stream()
                .filter(name -> name.startsWith(prefix))
                .map(name -> name.substring(prefix.length()))
                .findFirst()
                .orElse(null);
    }

    static String nameOf(String plugin, String goal) {
        return plugin.replaceAll("^maven-|(-maven)?-plugin$", "") + ":" + goal;
    }

    static List<String> of(MavenObject execution) throws ReflectiveOperationException {
        List<String> goals = new ArrayList<>();
        execution.call("getGoals").items().forEach(goal -> goals.add(goal.text()));
        return goals;
    }

    /** An execution that is left with no goal goes too, so that Maven does not download its plugin. */
    static void remove(MavenObject plugin, Choice unwanted) throws ReflectiveOperationException {
        List<Object> kept = new ArrayList<>();
        for (MavenObject execution : plugin.call("getExecutions").items()) {
            List<String> goals = new ArrayList<>();
            for (String goal : of(execution)) {
                if (!unwanted.takes(execution.call("getId").text(), goal)) {
                    goals.add(goal);
                }
            }
            execution.call("setGoals", goals);
            if (!goals.isEmpty()) {
                kept.add(execution.value);
            }
        }
        plugin.call("setExecutions", kept);
        plugin.call("flushExecutionMap");
    }
}
