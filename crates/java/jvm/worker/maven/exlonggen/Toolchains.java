package exlonggen;

import java.io.File;
import java.util.HashMap;
import java.util.List;
import java.util.Map;

/** Which javac a module is compiled with, if that is not the one of the JDK that runs Maven. */
final class Toolchains {
    private static final String OF_MAVEN_3 = "org.apache.maven.toolchain.ToolchainManager";
    private static final String OF_MAVEN_4 = "org.apache.maven.api.services.ToolchainManager";

    private final MavenModule module;
    private final MavenObject container;
    /** What the toolchains plugin asked for. */
    private Map<String, String> ofBuild = new HashMap<>();

    Toolchains(MavenModule module, MavenObject container) {
        this.module = module;
        this.container = container;
    }

    void noteSelection(MavenObject settings) throws ReflectiveOperationException {
        ofBuild = requirements(settings.call("getChild", "toolchains"), "jdk");
    }

    /** In the order of the compiler plugin, whose settings these are. Null where the JDK in use serves. */
    String compiler(MavenObject settings) throws ReflectiveOperationException {
        String executable = module.setting(settings, "executable");
        boolean forks = "true".equals(module.setting(settings, "fork"));
        if (forks && executable != null && new File(executable).isAbsolute()) {
            return executable;
        }
        Map<String, String> own = requirements(settings, "jdkToolchain");
        if (Boolean.TRUE.equals(container.call("hasComponent", OF_MAVEN_3).value)) {
            MavenObject manager = container.call("lookup", OF_MAVEN_3);
            String found = first(manager, module.session, own);
            return found != null
                    ? found
                    : javacOf(manager.call("getToolchainFromBuildContext", "jdk", module.session.value));
        }
        if (own.isEmpty() && ofBuild.isEmpty()) {
            return null;
        }
        // Maven 4 tells only a running plugin which toolchain was chosen, so the same choice is made again.
        MavenObject session = module.session.call("getSession");
        MavenObject manager = session.call("getService", session.type(OF_MAVEN_4));
        String found = first(manager, session, own);
        return found != null ? found : first(manager, session, ofBuild);
    }

    private Map<String, String> requirements(MavenObject settings, String name) throws ReflectiveOperationException {
        Map<String, String> requirements = new HashMap<>();
        for (String pair : module.pairs(settings, name)) {
            requirements.put(pair.split("=", 2)[0], pair.split("=", 2)[1]);
        }
        return requirements;
    }

    private static String first(MavenObject manager, MavenObject session, Map<String, String> requirements)
            throws ReflectiveOperationException {
        if (requirements.isEmpty()) {
            return null;
        }
        List<MavenObject> matching =
                manager.call("getToolchains", session.value, "jdk", requirements).items();
        return matching.isEmpty() ? null : javacOf(matching.get(0));
    }

    private static String javacOf(MavenObject toolchain) throws ReflectiveOperationException {
        return toolchain.call("findTool", "javac").text();
    }
}
