import com.sun.source.tree.CompilationUnitTree;
import com.sun.source.tree.MethodTree;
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
 * Removes from the folder in the first argument each test that expects an exception, by itself or through a helper,
 * and each that a further argument names as {@code Class.method}. Prints how many methods went.
 */
public final class RemoveTests {
    private static final Pattern EXPECTS = Pattern.compile(
        "assertThrows|expectThrows|ThrownBy|catchThrowable|assertThat\\w*Exception|expected\\w* = |\\.expect\\("
            + "|try \\{(?s:(?!catch).)*\\bfail\\((?s:.)*catch \\(");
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

    private RemoveTests() {}

    public static void main(String[] arguments) throws IOException {
        List<Method> methods = methodsIn(Path.of(arguments[0]));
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
        List<String> named = List.of(arguments);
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
        System.out.println(doomed.size());
    }

    /** Latin-1 makes each offset that of a byte, whatever the encoding is. */
    private static List<Method> methodsIn(Path folder) throws IOException {
        JavaCompiler compiler = ToolProvider.getSystemJavaCompiler();
        List<Method> methods = new ArrayList<>();
        try (Stream<Path> paths = Files.walk(folder);
            StandardJavaFileManager files = compiler.getStandardFileManager(null, null, StandardCharsets.ISO_8859_1)) {
            List<Path> sources = paths.filter(path -> path.toString().endsWith(".java")).toList();
            JavacTask task = (JavacTask) compiler.getTask(
                null, files, ignored -> {}, null, null, files.getJavaFileObjectsFromPaths(sources));
            SourcePositions positions = Trees.instance(task).getSourcePositions();
            for (CompilationUnitTree unit : task.parse()) {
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
        return methods;
    }
}
