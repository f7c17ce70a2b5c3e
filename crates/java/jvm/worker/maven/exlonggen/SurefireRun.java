package exlonggen;

import java.io.File;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.Paths;
import java.util.Collections;
import java.util.List;
import java.util.stream.Collectors;
import java.util.stream.Stream;

/** Changes one execution of Surefire just before it starts: fewer classes, a contained fork, and reports for us. */
final class SurefireRun {
    private static final String NODE = "org.codehaus.plexus.util.xml.Xpp3Dom";

    private final MavenModule module;
    private final MavenObject mojo;
    private final Json request;
    private final MavenObject settings;

    SurefireRun(MavenModule module, MavenObject mojo, Json request) throws ReflectiveOperationException {
        this.module = module;
        this.mojo = mojo;
        this.request = request;
        settings = mojo.call("getConfiguration");
    }

    void configure(List<String> classes) throws ReflectiveOperationException, IOException {
        narrowTo(classes);
        contain();
        String execution = Integer.toHexString(mojo.call("getExecutionId").text().hashCode());
        set("reportsDirectory", request.object("reports").text(module.folder()) + "/" + execution);
        set("testFailureIgnore", "true");
        set("redirectTestOutputToFile", "true");
        set("skipAfterFailureCount", "0");
        for (String name : new String[] {"disableXmlReport", "failIfNoTests", "failIfNoSpecifiedTests"}) {
            set(name, "false");
        }
        // These put other names into the reports, or wait for a debugger.
        for (String name : new String[] {"statelessTestsetReporter", "reportNameSuffix", "debugForkedProcess"}) {
            remove(name);
        }
        mojo.call("setConfiguration", settings.value);
    }

    /** By more excludes, since {@code -Dtest} would take the place of the build's own filters. */
    private void narrowTo(List<String> classes) throws ReflectiveOperationException, IOException {
        MavenObject excludes = parameter("excludes");
        if (excludes.call("getChildren").items().isEmpty()) {
            String own = module.expand(excludes.call("getValue").text());
            excludes.call("setValue", (Object) null);
            // Surefire's default, which any exclude replaces.
            add(excludes, "exclude", own != null ? own : "**/*$*");
        }
        Path folder = Paths.get(module.project.call("getBuild").call("getTestOutputDirectory").text());
        for (String name : topLevelClasses(folder)) {
            if (!classes.contains(name)) {
                // A dot in the name matches the separator in the path.
                add(excludes, "exclude", "%regex[" + name + "([$].*)?[.]class]");
            }
        }
    }

    private static List<String> topLevelClasses(Path folder) throws IOException {
        if (!Files.isDirectory(folder)) {
            return Collections.emptyList();
        }
        try (Stream<Path> files = Files.walk(folder)) {
            return files.map(file -> folder.relativize(file).toString().replace(File.separatorChar, '.'))
                    .filter(name -> name.matches("[\\p{L}\\w.]+\\.class"))
                    .map(name -> name.substring(0, name.lastIndexOf('.')))
                    .collect(Collectors.toList());
        }
    }

    private void contain() throws ReflectiveOperationException {
        scrub(settings);
        if ("0".equals(module.setting(settings, "forkCount"))) {
            set("forkCount", "1");
        }
        if (String.valueOf(module.setting(settings, "forkMode")).matches("never|none")) {
            set("forkMode", "once");
        }
        MavenObject line = parameter("argLine");
        String own = module.expand(line.call("getValue").text()) == null ? "" : line.call("getValue").text();
        for (String flag : request.object("flags").<String>list(module.folder())) {
            own += " \"" + flag + "\"";
        }
        line.call("setValue", own);

        MavenObject variables = parameter("environmentVariables");
        MavenObject excluded = parameter("excludedEnvironmentVariables");
        for (String name : request.<String>list("private_names")) {
            if (variables.call("getChild", name).value != null) {
                continue;
            } else if (excluded.value != null) {
                excluded.call("setValue", (Object) null);
                add(excluded, "name", name);
            } else {
                // Before 3.0 a variable can only be overwritten, and not with nothing. This is a valid JVM option.
                add(variables, name, "-Dwithheld");
            }
        }
        for (String pair : request.<String>list("environment")) {
            String[] parts = pair.split("=", 2);
            MavenObject present = variables.call("getChild", parts[0]);
            if (present.value == null) {
                add(variables, parts[0], parts[1]);
            } else {
                present.call("setValue", parts[1]);
            }
        }
    }

    /** Takes out what the build has copied from a place that tests must not see. */
    private void scrub(MavenObject element) throws ReflectiveOperationException {
        String value = element.call("getValue").text();
        for (String secret : request.<String>list("private_values")) {
            if (value != null && value.contains(secret)) {
                value = value.replace(secret, "");
                element.call("setValue", value);
            }
        }
        for (MavenObject child : element.call("getChildren").items()) {
            scrub(child);
        }
    }

    /** It holds null if this version of Surefire has no such parameter. */
    private MavenObject parameter(String name) throws ReflectiveOperationException {
        boolean isKnown = mojo.call("getMojoDescriptor").call("getParameterMap").call("get", name).value != null;
        if (isKnown && settings.call("getChild", name).value == null) {
            add(settings, name, null);
        }
        return settings.call("getChild", name);
    }

    private void set(String name, String value) throws ReflectiveOperationException {
        parameter(name).call("setValue", value);
    }

    private void remove(String name) throws ReflectiveOperationException {
        List<MavenObject> children = settings.call("getChildren").items();
        for (int at = children.size() - 1; at >= 0; at--) {
            if (children.get(at).call("getName").text().equals(name)) {
                settings.call("removeChild", at);
            }
        }
    }

    private void add(MavenObject parent, String name, String value) throws ReflectiveOperationException {
        MavenObject child = settings.make(NODE, name);
        child.call("setValue", value);
        parent.call("addChild", child.value);
    }
}
