package exlonggen;

import java.io.ByteArrayInputStream;
import java.io.File;
import java.io.IOException;
import java.io.InputStream;
import java.net.MalformedURLException;
import java.net.URL;
import java.nio.file.Files;
import java.security.CodeSigner;
import java.security.CodeSource;
import java.security.SecureClassLoader;
import java.util.ArrayList;
import java.util.Collections;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.concurrent.ConcurrentHashMap;

/** The classes of the project and of its tests, as opposed to those of its libraries. */
final class ProjectClasses {
    private final List<String> main;
    private final List<String> tests;
    private final Map<String, Optional<Definition>> onDisk;
    private final Map<String, Definition> candidate;

    private static final class Definition {
        final byte[] bytes;
        final String folder;

        Definition(byte[] bytes, String folder) {
            this.bytes = Chance.watch(bytes);
            this.folder = folder;
        }
    }

    /** Both are lists of folders. */
    ProjectClasses(List<String> main, List<String> tests) {
        this(main, tests, new ConcurrentHashMap<>(), Collections.emptyMap());
    }

    private ProjectClasses(
            List<String> main,
            List<String> tests,
            Map<String, Optional<Definition>> onDisk,
            Map<String, Definition> candidate) {
        this.main = main;
        this.tests = tests;
        this.onDisk = onDisk;
        this.candidate = candidate;
    }

    /** These classes, of which a candidate's hide any of the same name. */
    ProjectClasses with(Map<String, byte[]> classes) {
        Map<String, Definition> own = new HashMap<>();
        classes.forEach((name, bytes) -> own.put(name, new Definition(bytes, tests.get(0))));
        return new ProjectClasses(main, tests, onDisk, own);
    }

    boolean has(String name) {
        return find(name) != null;
    }

    /** As {@link #has}, for a class that is in use. It reads no file. */
    boolean isLoaded(String name) {
        return candidate.containsKey(name) || onDisk.getOrDefault(name, Optional.empty()).isPresent();
    }

    /** The string literals of one of these classes. */
    List<String> strings(String name) {
        return Bytecode.strings(find(name).bytes);
    }

    boolean isTest(String name) {
        return has(name) && tests.contains(find(name).folder);
    }

    /** It has copies of its own of these classes, and so fresh static fields. Libraries are shared. */
    static final class Loader extends SecureClassLoader {
        volatile ProjectClasses classes;

        Loader(ProjectClasses classes) {
            super(ClassLoader.getSystemClassLoader());
            this.classes = classes;
        }

        @Override
        protected Class<?> loadClass(String name, boolean resolve) throws ClassNotFoundException {
            synchronized (getClassLoadingLock(name)) {
                Class<?> loaded = findLoadedClass(name);
                Definition definition = loaded != null || name.startsWith("java.") ? null : classes.find(name);
                if (definition == null) {
                    return loaded != null ? loaded : super.loadClass(name, resolve);
                }
                CodeSource source = new CodeSource(url(definition.folder), (CodeSigner[]) null);
                return defineClass(name, definition.bytes, 0, definition.bytes.length, source);
            }
        }

        /** Spring reads the class file of a test that imports a configuration. */
        @Override
        public InputStream getResourceAsStream(String path) {
            Definition own = classes.candidate.get(path.replaceFirst("\\.class$", "").replace('/', '.'));
            return own == null ? super.getResourceAsStream(path) : new ByteArrayInputStream(own.bytes);
        }
    }

    static URL[] urls(List<String> classPath) {
        return classPath.stream().map(ProjectClasses::url).toArray(URL[]::new);
    }

    private static URL url(String path) {
        try {
            return new File(path).toURI().toURL();
        } catch (MalformedURLException impossible) {
            throw new IllegalArgumentException(impossible);
        }
    }

    private Definition find(String name) {
        Definition own = candidate.get(name);
        return own != null ? own : onDisk.computeIfAbsent(name, this::read).orElse(null);
    }

    private Optional<Definition> read(String name) {
        List<String> folders = new ArrayList<>(tests);
        folders.addAll(main);
        for (String folder : folders) {
            File file = new File(folder, name.replace('.', '/') + ".class");
            try {
                if (file.isFile()) {
                    return Optional.of(new Definition(Files.readAllBytes(file.toPath()), folder));
                }
            } catch (IOException unreadable) {
                throw new IllegalStateException(unreadable);
            }
        }
        return Optional.empty();
    }
}
