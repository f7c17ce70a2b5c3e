import com.sun.source.tree.CompilationUnitTree;
import com.sun.source.tree.MethodTree;
import com.sun.source.tree.ThrowTree;
import com.sun.source.util.JavacTask;
import com.sun.source.util.SourcePositions;
import com.sun.source.util.TreeScanner;
import com.sun.source.util.Trees;
import java.io.IOException;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.Comparator;
import java.util.HashSet;
import java.util.List;
import java.util.Set;
import java.util.regex.Pattern;
import java.util.stream.Stream;
import javax.lang.model.element.Modifier;
import javax.tools.JavaCompiler;
import javax.tools.StandardJavaFileManager;
import javax.tools.ToolProvider;

/**
 * Changes the Java files of a folder for the benchmarks, and prints how many places it changed. They are read as
 * Latin-1, which makes each offset that of a byte whatever the encoding is.
 *
 * <p>{@code remove-tests FOLDER [Class.method...]} removes those tests, and each that expects an exception by itself or
 * through a helper. {@code mark-throws FOLDER} makes each throw statement tell {@code Witness} what it throws.
 */
public final class Rewrite {
    private static final Pattern EXPECTS = Pattern.compile(
        "assertThrows|expectThrows|ThrownBy|catchThrowable|assertThat\\w*Exception|expected\\w* = |\\.expect\\("
            + "|\\bintercept\\(|status\\(\\)\\.is(BadReq|NotFound|Conflict|Forbidden|Unauth|[45]xx|Internal)"
            + "|try \\{(?s:(?!catch).)*\\bfail\\((?s:.)*catch \\("
            // A catch that neither fails nor throws accepts the exception.
            + "|catch \\([^)]*\\) \\{(?![^}]*\\b(fail\\(|throw ))");
    private static final Pattern TEST = Pattern.compile("@(Parameterized|Repeated)?Test");

    private record Method(Path file, int start, int end, String name, String code, boolean isTest, Set<Modifier> flags) {
        boolean calls(Method helper) {
            boolean sees = file.equals(helper.file) || !helper.flags.contains(Modifier.PRIVATE);
            return sees && Pattern.compile("\\b" + Pattern.quote(helper.name) + "\\(").matcher(code).find();
        }

        String id() {
            return file.getFileName().toString().replace(".java", ".") + name;
        }
    }

    private Rewrite() {}

    public static void main(String[] arguments) throws IOException {
        JavaCompiler compiler = ToolProvider.getSystemJavaCompiler();
        try (Stream<Path> paths = Files.walk(Path.of(arguments[1]));
            StandardJavaFileManager files = compiler.getStandardFileManager(null, null, StandardCharsets.ISO_8859_1)) {
            List<Path> sources = paths.filter(path -> path.toString().endsWith(".java")).toList();
            JavacTask task = (JavacTask) compiler.getTask(
                null, files, ignored -> {}, null, null, files.getJavaFileObjectsFromPaths(sources));
            SourcePositions positions = Trees.instance(task).getSourcePositions();
            List<Method> methods = new ArrayList<>();
            int throwCount = 0;
            for (CompilationUnitTree unit : task.parse()) {
                if (arguments[0].equals("mark-throws")) {
                    throwCount += markThrows(unit, positions);
                } else {
                    addMethods(unit, positions, methods);
                }
            }
            System.out.println(throwCount + removeTests(methods, List.of(arguments)));
        }
    }

    private static int markThrows(CompilationUnitTree unit, SourcePositions positions) throws IOException {
        Path file = Path.of(unit.getSourceFile().toUri());
        List<ThrowTree> statements = new ArrayList<>();
        new TreeScanner<Void, Void>() {
            @Override
            public Void visitThrow(ThrowTree statement, Void unused) {
                statements.add(0, statement);
                return null;
            }
        }.scan(unit, null);
        StringBuilder text = new StringBuilder(Files.readString(file, StandardCharsets.ISO_8859_1));
        for (ThrowTree statement : statements) {
            long start = positions.getStartPosition(unit, statement);
            // Rethrowing a final parameter needs no wider `throws` clause.
            text.insert((int) positions.getEndPosition(unit, statement), """
                 } catch (final Throwable $t) { Object $w = System.getProperties().get("witness"); if ($w != null) \
                ((java.util.function.BiConsumer<String, Throwable>) $w).accept("%s:%d", $t); throw $t; } }"""
                .formatted(file.getFileName(), unit.getLineMap().getLineNumber(start)));
            text.insert((int) start, "{ try { ");
        }
        Files.writeString(file, text, StandardCharsets.ISO_8859_1);
        return statements.size();
    }

    private static int removeTests(List<Method> methods, List<String> named) throws IOException {
        Set<Method> expecting = new HashSet<>();
        List<Method> found = methods.stream().filter(method -> EXPECTS.matcher(method.code).find()).toList();
        while (expecting.addAll(found)) {
            List<Method> helpers = found.stream().filter(method -> !method.isTest).toList();
            List<String> names = found.stream().filter(Method::isTest).map(Method::name).toList();
            found = methods.stream()
                .filter(method -> helpers.stream().anyMatch(method::calls)
                    || method.code.contains("@Override") && names.contains(method.name))
                .toList();
        }
        List<Method> doomed = methods.stream()
            .filter(method -> method.isTest && (expecting.contains(method) || named.contains(method.id())))
            .sorted(Comparator.comparing(Method::start).reversed())
            .toList();
        for (Method method : doomed) {
            String text = Files.readString(method.file, StandardCharsets.ISO_8859_1);
            String before = text.substring(0, method.start).stripTrailing();
            if (before.endsWith("*/")) {
                before = before.substring(0, before.lastIndexOf("/*")).stripTrailing();
            }
            Files.writeString(method.file, before + text.substring(method.end), StandardCharsets.ISO_8859_1);
        }
        return doomed.size();
    }

    private static void addMethods(CompilationUnitTree unit, SourcePositions positions, List<Method> methods) {
        new TreeScanner<Void, Void>() {
            @Override
            public Void visitMethod(MethodTree method, Void unused) {
                methods.add(new Method(
                    Path.of(unit.getSourceFile().toUri()),
                    (int) positions.getStartPosition(unit, method),
                    (int) positions.getEndPosition(unit, method),
                    method.getName().toString(),
                    method.toString(),
                    TEST.matcher(method.getModifiers().toString()).find(),
                    method.getModifiers().getFlags()));
                return null;
            }
        }.scan(unit, null);
    }
}
