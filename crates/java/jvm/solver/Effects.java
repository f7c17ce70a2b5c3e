package exlonggen.solver;

import exlonggen.Json;
import java.io.File;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Paths;
import java.util.Arrays;
import java.util.List;

/** What this process has touched outside itself, as the parent that watches its system calls judges it. */
final class Effects {
    private static final String LINK = "/.exlong-gen/effects";
    static final boolean ARE_SEEN = read() != null;
    private static final List<String> ORIGINAL = listWorkingFolder();

    private Effects() {}

    /** The worst since the last call, as words that follow "the test". Null if there is none, or nobody watches. */
    static String take() {
        String text = ARE_SEEN ? read() : null;
        List<Json> effects = Json.parse("{\"all\":" + text + "}").list("all");
        return effects.isEmpty() ? null : effects.get(0).text("text");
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

    private static void remove(File file) {
        File[] children = Files.isSymbolicLink(file.toPath()) ? null : file.listFiles();
        Arrays.stream(children == null ? new File[0] : children).forEach(Effects::remove);
        file.delete();
    }

    private static String read() {
        try {
            return Files.readSymbolicLink(Paths.get(LINK)).toString();
        } catch (IOException unwatched) {
            return null;
        }
    }
}
