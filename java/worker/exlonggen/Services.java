package exlonggen;

import java.io.IOException;
import java.io.InputStream;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.Paths;
import java.util.Arrays;
import java.util.Collection;
import java.util.List;

/** Lets {@code ServiceLoader} find on the class path what a module's descriptor provides. */
final class Services {
    private Services() {}

    /** By reflection, since JDK 8 has no modules. */
    static void register(List<String> descriptors, String classes) throws IOException, ReflectiveOperationException {
        for (String file : descriptors) {
            Object module;
            try (InputStream stream = Files.newInputStream(Paths.get(file))) {
                Class<?> type = Class.forName("java.lang.module.ModuleDescriptor");
                module = type.getMethod("read", InputStream.class).invoke(null, stream);
            } catch (ClassNotFoundException oldJdk) {
                return;
            }
            for (Object provides : (Collection<?>) get(module, "provides")) {
                Path registry = Paths.get(classes, "META-INF", "services", (String) get(provides, "service"));
                if (!Files.exists(registry)) {
                    Files.createDirectories(registry.getParent());
                    Files.write(registry, Arrays.asList(((List<?>) get(provides, "providers")).toArray(new String[0])));
                }
            }
        }
    }

    private static Object get(Object owner, String name) throws ReflectiveOperationException {
        return owner.getClass().getMethod(name).invoke(owner);
    }
}
