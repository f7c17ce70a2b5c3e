package exlonggen;

import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;

/** Watches {@code test-compile}, and writes down each module. */
final class Describing implements MavenSpy.Task {
    private final Map<String, Description> begun = new HashMap<>();
    private final List<Json> modules = new ArrayList<>();
    private final Reflected container;

    Describing(Reflected container) {
        this.container = container;
    }

    @Override
    public void onEvent(String type, Reflected event) throws ReflectiveOperationException {
        Reflected session = event.call("getSession");
        if (type.equals("SessionStarted")) {
            for (Reflected project : session.call("getProjects").items()) {
                for (Reflected plugin : project.call("getBuildPlugins").items()) {
                    String name = plugin.call("getArtifactId").text();
                    Goals.remove(plugin, (execution, goal) -> Goals.addsNothing(name, goal));
                }
            }
        } else if (type.equals("MojoSucceeded")) {
            descriptionOf(event).noteCompilation(event.call("getMojoExecution"));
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

    private Description descriptionOf(Reflected event) throws ReflectiveOperationException {
        Description fresh = new Description(event.call("getSession"), event.call("getProject"), container);
        return begun.computeIfAbsent(fresh.folder(), folder -> fresh);
    }
}
