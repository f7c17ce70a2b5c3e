package exlonggen;

import java.io.ByteArrayOutputStream;
import java.io.File;
import java.io.IOException;
import java.io.OutputStream;
import java.io.StringWriter;
import java.net.URI;
import java.nio.charset.Charset;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.HashMap;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.Set;
import java.util.stream.Collectors;
import javax.lang.model.SourceVersion;
import javax.tools.Diagnostic;
import javax.tools.DiagnosticCollector;
import javax.tools.FileObject;
import javax.tools.ForwardingJavaFileManager;
import javax.tools.JavaCompiler;
import javax.tools.JavaFileManager;
import javax.tools.JavaFileObject;
import javax.tools.SimpleJavaFileObject;
import javax.tools.StandardJavaFileManager;
import javax.tools.StandardLocation;
import javax.tools.ToolProvider;

/** The JDK's compiler, kept warm. */
final class Javac {
    private static final int MAX_ERRORS = 100;

    private JavaCompiler compiler;
    /** By the class path and options, for which each has its jars open. */
    private final Map<List<?>, InMemory> managers = new HashMap<>();

    static final class Result {
        final List<Json> errors = new ArrayList<>();
        /** By binary name, with their catches watched. Empty if they went to a folder. */
        final Map<String, byte[]> classes = new HashMap<>();
    }

    /** Compiles {@code files} into the folder {@code output}, or else {@code source} in memory. */
    Result compile(Json request) throws IOException {
        if (compiler == null) {
            compiler = ToolProvider.getSystemJavaCompiler();
        }
        Result result = new Result();
        List<String> options = request.list("options");
        if (request.has("output")) {
            try (StandardJavaFileManager files = open(request)) {
                files.setLocation(StandardLocation.CLASS_OUTPUT, Arrays.asList(new File(request.text("output"))));
                run(files, options, files.getJavaFileObjectsFromStrings(request.<String>list("files")), result);
            }
            return result;
        }
        List<?> key = Arrays.asList(request.list("class_path"), options);
        if (!managers.containsKey(key)) {
            managers.put(key, new InMemory(open(request)));
        }
        InMemory files = managers.get(key);
        files.classes = result.classes;
        run(files, options, Arrays.asList(new Source(request.text("path"), request.text("source"))), result);
        result.classes.replaceAll((name, bytes) -> CatchProbes.watch(bytes, false));
        return result;
    }

    private StandardJavaFileManager open(Json request) throws IOException {
        Charset encoding = request.has("encoding") ? Charset.forName(request.text("encoding")) : null;
        StandardJavaFileManager files = compiler.getStandardFileManager(null, Locale.ROOT, encoding);
        List<File> path = request.<String>list("class_path").stream().map(File::new).collect(Collectors.toList());
        files.setLocation(StandardLocation.CLASS_PATH, path);
        files.setLocation(StandardLocation.SOURCE_PATH, new ArrayList<File>());
        return files;
    }

    private void run(
            JavaFileManager files, List<String> options, Iterable<? extends JavaFileObject> sources, Result result) {
        DiagnosticCollector<JavaFileObject> diagnostics = new DiagnosticCollector<>();
        StringWriter printed = new StringWriter();
        try {
            if (compiler.getTask(printed, files, diagnostics, options, null, sources).call()) {
                return;
            }
        } catch (RuntimeException | StackOverflowError crash) {
            printed.append(crash.toString());
        }
        boolean warningsFail = diagnostics.getDiagnostics().stream()
                .anyMatch(diagnostic -> "compiler.err.warnings.and.werror".equals(diagnostic.getCode()));
        for (Diagnostic<? extends JavaFileObject> diagnostic : diagnostics.getDiagnostics()) {
            Diagnostic.Kind kind = diagnostic.getKind();
            boolean counts = kind == Diagnostic.Kind.ERROR || warningsFail && kind != Diagnostic.Kind.NOTE;
            if (counts && result.errors.size() < MAX_ERRORS) {
                result.errors.add(describe(diagnostic));
            }
        }
        if (result.errors.isEmpty()) {
            result.errors.add(new Json().with("message", "javac failed: " + Throwables.shortened(printed.toString())));
        }
    }

    private static Json describe(Diagnostic<? extends JavaFileObject> diagnostic) {
        return new Json()
                .with("file", diagnostic.getSource() == null ? "" : diagnostic.getSource().getName())
                .with("line", Math.max(0, diagnostic.getLineNumber()))
                .with("start", Math.max(0, diagnostic.getStartPosition()))
                .with("end", Math.max(0, diagnostic.getEndPosition()))
                .with("code", String.valueOf(diagnostic.getCode()))
                .with("message", Throwables.shortened(diagnostic.getMessage(Locale.ROOT)));
    }

    private static final class Source extends SimpleJavaFileObject {
        private final String text;

        Source(String path, String text) {
            super(new File(path).toURI(), Kind.SOURCE);
            this.text = text;
        }

        @Override
        public CharSequence getCharContent(boolean ignoreEncodingErrors) {
            return text;
        }
    }

    /** Keeps the classes that are written, and the listing of each package, since the class path never changes. */
    private static final class InMemory extends ForwardingJavaFileManager<StandardJavaFileManager> {
        Map<String, byte[]> classes;
        private final Map<List<?>, List<JavaFileObject>> listings = new HashMap<>();

        InMemory(StandardJavaFileManager files) {
            super(files);
        }

        @Override
        public Iterable<JavaFileObject> list(Location place, String name, Set<JavaFileObject.Kind> kinds, boolean deep)
                throws IOException {
            if (SourceVersion.latest() == SourceVersion.RELEASE_8) {
                // Its entries of a jar can be read only once.
                return super.list(place, name, kinds, deep);
            }
            List<?> key = Arrays.asList(place, name, new ArrayList<>(kinds), deep);
            if (!listings.containsKey(key)) {
                List<JavaFileObject> listing = new ArrayList<>();
                super.list(place, name, kinds, deep).forEach(listing::add);
                listings.put(key, listing);
            }
            return listings.get(key);
        }

        @Override
        public JavaFileObject getJavaFileForOutput(
                Location place, String name, JavaFileObject.Kind kind, FileObject sibling) {
            URI uri = new File(name.replace('.', '/') + kind.extension).toURI();
            return new SimpleJavaFileObject(uri, kind) {
                @Override
                public OutputStream openOutputStream() {
                    return new ByteArrayOutputStream() {
                        @Override
                        public void close() {
                            if (getKind() == Kind.CLASS) {
                                classes.put(name, toByteArray());
                            }
                        }
                    };
                }
            };
        }
    }
}
