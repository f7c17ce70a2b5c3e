package exlonggen.solver;

import exlonggen.Channel;
import exlonggen.Json;
import java.io.File;
import java.nio.file.Files;
import java.util.Arrays;
import java.util.List;

/** What this process has touched outside itself, as the parent that watches its system calls judges it. */
final class Effects {
    static final boolean ARE_SEEN = Channel.takeEffects() != null;
    private static final List<String> ORIGINAL = listWorkingFolder();

    private Effects() {}

    /** The worst since the last call, as words that follow "the test". Null if there is none, or nobody watches. */
    static String take() {
        List<Json> effects = ARE_SEEN ? Channel.takeEffects() : null;
        return effects == null || effects.isEmpty() ? null : effects.get(0).text("text");
    }

    /** Later runs must not find the files that one with an effect has left in the working folder. */
    static void undo() {
        for (String name : listWorkingFolder()) {
            if (!ORIGINAL.contains(name)) {
                remove(new File(name));
            }
        }
    }

    private static List<String> listWorkingFolder() {
        String[] names = new File(".").list();
        return Arrays.asList(names == null ? new String[0] : names);
    }

    static void remove(File file) {
        File[] children = Files.isSymbolicLink(file.toPath()) ? null : file.listFiles();
        Arrays.stream(children == null ? new File[0] : children).forEach(Effects::remove);
        file.delete();
    }
}
