package exlonggen.solver;

import java.io.IOException;
import java.io.InputStream;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Collection;
import java.util.HashMap;
import java.util.Map;
import java.util.Properties;
import java.util.stream.Collectors;
import java.util.stream.Stream;

/** The project's bundles of messages, in their default language. Its other settings may hold secrets. */
final class Messages {
    private final Map<String, String> texts = new HashMap<>();

    Messages(Path folder) throws IOException {
        try (Stream<Path> files = Files.walk(folder)) {
            for (Path file : files.filter(Messages::isBundle).sorted().collect(Collectors.toList())) {
                Properties bundle = new Properties();
                try (InputStream in = Files.newInputStream(file)) {
                    bundle.load(in);
                } catch (IllegalArgumentException malformed) {
                    continue;
                }
                bundle.stringPropertyNames().forEach(key -> texts.put(key, bundle.getProperty(key)));
            }
        }
    }

    private static boolean isBundle(Path file) {
        return Files.isRegularFile(file)
                && file.getFileName().toString().matches("(?i)[a-z-]*(messages?|errors?)\\.properties");
    }

    /** Of those that are keys. */
    Collection<String> of(Collection<String> keys) {
        return keys.stream().filter(texts::containsKey).map(texts::get).collect(Collectors.toList());
    }
}
