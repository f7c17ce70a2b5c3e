package exlonggen;

import java.io.IOException;
import java.io.InputStream;
import java.lang.reflect.InvocationTargetException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.Paths;
import java.util.ArrayDeque;
import java.util.ArrayList;
import java.util.Collection;
import java.util.Deque;
import java.util.HashMap;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.TreeSet;

/** What a module's descriptor means for tests that run on the class path. By reflection, since JDK 8 has no modules. */
final class Modules {
    private static final String API = "java.lang.module.";

    private Modules() {}

    /** Lets {@code ServiceLoader} find what the module provides. */
    static void registerServices(String descriptor, String classes) throws IOException, ReflectiveOperationException {
        for (Object provides : all(read(descriptor), "provides")) {
            Path registry = Paths.get(classes, "META-INF", "services", (String) get(provides, "service"));
            if (!Files.exists(registry)) {
                List<String> providers = new ArrayList<>();
                all(provides, "providers").forEach(name -> providers.add((String) name));
                Files.createDirectories(registry.getParent());
                Files.write(registry, providers);
            }
        }
    }

    /** Writes, one on each line, the packages of the JDK and of the required modules that this one cannot name. */
    static void listHidden(String descriptor, List<String> classPath, String file)
            throws IOException, ReflectiveOperationException {
        Class<?> finders = Class.forName(API + "ModuleFinder");
        Map<Object, Object> known = new HashMap<>();
        addAll(finders.getMethod("ofSystem").invoke(null), known);
        // Any other library stays on the class path, which the tests read.
        Set<Object> named = new HashSet<>(known.keySet());
        for (String entry : classPath) {
            Object paths = new Path[] {Paths.get(entry)};
            try {
                addAll(finders.getMethod("of", Path[].class).invoke(null, paths), known);
            } catch (InvocationTargetException noModule) {
                continue;
            }
        }
        Object own = read(descriptor);
        named.addAll(required(own, known, false));
        Set<Object> readable = required(own, known, true);
        Set<String> hidden = new TreeSet<>();
        for (Object name : named) {
            Object module = known.get(name);
            if (module == null || (Boolean) get(module, "isAutomatic")) {
                continue;
            }
            all(module, "packages").forEach(one -> hidden.add((String) one));
            for (Object exports : all(module, "exports")) {
                Collection<?> targets = all(exports, "targets");
                if (readable.contains(name) && (targets.isEmpty() || targets.contains(get(own, "name")))) {
                    hidden.remove(get(exports, "source"));
                }
            }
        }
        Files.write(Paths.get(file), hidden);
    }

    /** The names of all the modules that one needs, or only of those that it reads. */
    private static Set<Object> required(Object own, Map<Object, Object> known, boolean onlyRead)
            throws ReflectiveOperationException {
        Set<Object> names = new HashSet<>();
        Deque<Object> pending = new ArrayDeque<>();
        for (Object module = own; module != null; module = pending.poll()) {
            for (Object requires : all(module, "requires")) {
                boolean isPassedOn = get(requires, "modifiers").toString().contains("TRANSITIVE");
                Object name = get(requires, "name");
                if ((!onlyRead || module == own || isPassedOn) && names.add(name) && known.containsKey(name)) {
                    pending.add(known.get(name));
                }
            }
        }
        return names;
    }

    private static void addAll(Object finder, Map<Object, Object> known) throws ReflectiveOperationException {
        Object references = Class.forName(API + "ModuleFinder").getMethod("findAll").invoke(finder);
        for (Object reference : (Collection<?>) references) {
            Object module = Class.forName(API + "ModuleReference").getMethod("descriptor").invoke(reference);
            known.putIfAbsent(get(module, "name"), module);
        }
    }

    private static Object read(String descriptor) throws IOException, ReflectiveOperationException {
        try (InputStream stream = Files.newInputStream(Paths.get(descriptor))) {
            return Class.forName(API + "ModuleDescriptor").getMethod("read", InputStream.class).invoke(null, stream);
        }
    }

    private static Collection<?> all(Object owner, String name) throws ReflectiveOperationException {
        return (Collection<?>) get(owner, name);
    }

    private static Object get(Object owner, String name) throws ReflectiveOperationException {
        return owner.getClass().getMethod(name).invoke(owner);
    }
}
