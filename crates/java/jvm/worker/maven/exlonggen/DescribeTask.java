package exlonggen;

import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;

/** Watches {@code test-compile}, and writes down each module. */
final class DescribeTask implements MavenSpy.Task {
    private final Map<String, ModuleDescription> begun = new HashMap<>();
    private final List<Json> modules = new ArrayList<>();
    private final MavenObject container;

    DescribeTask(MavenObject container) {
        this.container = container;
    }

    @Override
    public void onEvent(String type, MavenObject event) throws ReflectiveOperationException {
        MavenObject session = event.call("getSession");
        if (type.equals("SessionStarted")) {
            for (MavenObject project : session.call("getProjects").items()) {
                for (MavenObject plugin : project.call("getBuildPlugins").items()) {
                    String name = plugin.call("getArtifactId").text();
                    PluginGoals.remove(plugin, (execution, goal) -> PluginGoals.addsNothing(name, goal));
                }
            }
        } else if (type.equals("MojoSucceeded")) {
            descriptionOf(event).noteStep(event.call("getMojoExecution"));
        } else if (type.equals("ProjectSucceeded")) {
            Json module = descriptionOf(event).finish();
            if (module != null) {
                modules.add(module);
            }
        }
    }

    @Override
    public Json answer() {
        return new Json().with("modules", modules);
    }

    private ModuleDescription descriptionOf(MavenObject event) throws ReflectiveOperationException {
        ModuleDescription fresh = new ModuleDescription(event.call("getSession"), event.call("getProject"), container);
        return begun.computeIfAbsent(fresh.folder(), folder -> fresh);
    }
}
