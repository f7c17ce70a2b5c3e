package exlonggen.solver;

import java.io.File;
import java.nio.file.Files;
import java.nio.file.OpenOption;
import java.nio.file.Path;
import java.util.regex.Pattern;

/** Paths in the test's temporary folder, for code that needs a file or a folder to be there. */
final class TempFiles {
    static final Op FOLDER = Op.folder();
    private static final Pattern NAMES_FILE = Pattern.compile("(?i).*(path|file|filename|dir|directory|folder)");

    private TempFiles() {}

    static boolean fits(Class<?> type, String name) {
        return type == Path.class
                || type == File.class
                || type == String.class
                        && name != null
                        && NAMES_FILE.matcher(name).matches();
    }

    /** The folder, a name in it, or a file with some content. */
    static Node any(Class<?> type, Generator generator, Catalog catalog, Randomness random) {
        Node path = Node.call(FOLDER);
        int choice = random.nextInt(10);
        if (choice > 1) {
            path = Node.call(
                    catalog.op(Jdk.method(Path.class, "resolve", String.class), Path.class),
                    path,
                    Node.literal(Literals.PLAIN_TEXT));
        }
        if (choice > 3) {
            path = Node.call(
                    catalog.op(Jdk.method(Files.class, "write", Path.class, byte[].class, OpenOption[].class), null),
                    path,
                    generator.characters(byte.class, (String) generator.literals.any(String.class, null)),
                    Node.array(OpenOption.class));
        }
        String conversion = type == File.class ? "toFile" : "toString";
        return type == Path.class ? path : Node.call(catalog.op(Jdk.method(Path.class, conversion), Path.class), path);
    }
}
