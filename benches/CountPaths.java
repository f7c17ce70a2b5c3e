import com.sun.source.tree.AnnotationTree;
import com.sun.source.tree.AssignmentTree;
import com.sun.source.tree.BlockTree;
import com.sun.source.tree.ClassTree;
import com.sun.source.tree.CompilationUnitTree;
import com.sun.source.tree.CompoundAssignmentTree;
import com.sun.source.tree.ExpressionStatementTree;
import com.sun.source.tree.ExpressionTree;
import com.sun.source.tree.IdentifierTree;
import com.sun.source.tree.MemberSelectTree;
import com.sun.source.tree.MethodInvocationTree;
import com.sun.source.tree.MethodTree;
import com.sun.source.tree.ReturnTree;
import com.sun.source.tree.ThrowTree;
import com.sun.source.tree.Tree;
import com.sun.source.tree.VariableTree;
import com.sun.source.util.JavacTask;
import com.sun.source.util.TreePath;
import com.sun.source.util.TreePathScanner;
import com.sun.source.util.Trees;
import java.io.IOException;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.regex.Pattern;
import java.util.stream.Stream;
import javax.lang.model.element.Element;
import javax.lang.model.element.ElementKind;
import javax.lang.model.element.Modifier;
import javax.tools.JavaCompiler;
import javax.tools.StandardJavaFileManager;
import javax.tools.ToolProvider;

/**
 * Lists the places where a project decides to fail, as javac resolves them, for applications.py. It shares no code with
 * the product.
 *
 * <p>Arguments: the project, and its class path. Each row has a kind, a file, and a first and a last line.
 * Lombok does not run, so that its generated throws do not count; the errors that this causes are ignored.
 */
public final class CountPaths extends TreePathScanner<Void, Void> {
    private static final Set<String> CHECKING_CLASSES = Set.of("Preconditions", "Verify", "Assert", "Validate");
    private static final Pattern CHECKS_OF_OBJECTS = Pattern.compile("requireNonNull|check\\w*Index\\w*");
    private static final Pattern LOGGING = Pattern.compile("(?i)(this\\.)?log(ger)?\\.(trace|debug|info|warn|error)");
    private static final Pattern ASSIGNS_FIELDS =
        Pattern.compile("@(lombok\\.)?(Data|Value|Setter|With|Builder|(All|Required)ArgsConstructor)\\b");

    private final Path root;
    private final Trees trees;
    private final Map<Element, Boolean> ownChecks = new HashMap<>();

    private CountPaths(Path root, Trees trees) {
        this.root = root;
        this.trees = trees;
    }

    public static void main(String[] arguments) throws IOException {
        Path root = Path.of(arguments[0]).toAbsolutePath();
        JavaCompiler compiler = ToolProvider.getSystemJavaCompiler();
        try (Stream<Path> paths = Files.walk(root.resolve("src/main/java"));
            StandardJavaFileManager files = compiler.getStandardFileManager(null, null, StandardCharsets.UTF_8)) {
            List<Path> sources = paths.filter(path -> path.toString().endsWith(".java")).sorted().toList();
            List<String> options = List.of("-proc:none", "-XDshould-stop.ifError=FLOW", "-cp", arguments[1]);
            JavacTask task = (JavacTask) compiler.getTask(
                null, files, ignored -> {}, options, null, files.getJavaFileObjectsFromPaths(sources));
            Iterable<? extends CompilationUnitTree> units = task.parse();
            task.analyze();
            CountPaths counter = new CountPaths(root, Trees.instance(task));
            units.forEach(unit -> counter.scan(unit, null));
        }
    }

    @Override
    public Void visitThrow(ThrowTree statement, Void unused) {
        print("throw", statement, statement);
        return super.visitThrow(statement, unused);
    }

    @Override
    public Void visitMethodInvocation(MethodInvocationTree call, Void unused) {
        if (isAbsent(call) || isCheck(getCurrentPath())) {
            print(isAbsent(call) ? "absent" : "check", call, call.getMethodSelect());
        }
        return super.visitMethodInvocation(call, unused);
    }

    /** On a parameter of a method with a body, or on a field that generated code assigns. */
    @Override
    public Void visitAnnotation(AnnotationTree annotation, Void unused) {
        Element type = trees.getElement(new TreePath(getCurrentPath(), annotation.getAnnotationType()));
        TreePath declaration = getCurrentPath().getParentPath().getParentPath();
        if (String.valueOf(type).equals("lombok.NonNull") && declaration.getLeaf() instanceof VariableTree variable) {
            Tree owner = declaration.getParentPath().getLeaf();
            boolean isStatic = variable.getModifiers().getFlags().contains(Modifier.STATIC);
            boolean isAssigned = owner instanceof ClassTree own
                && (own.getKind() == Tree.Kind.RECORD
                    || ASSIGNS_FIELDS.matcher(own.getModifiers() + " " + variable.getModifiers()).find());
            if (isAssigned && !isStatic || owner instanceof MethodTree method && method.getBody() != null) {
                print("annotation", annotation, annotation);
            }
        }
        return null;
    }

    /** A record's generated constructor repeats its components. */
    @Override
    public Void visitMethod(MethodTree method, Void unused) {
        long end = trees.getSourcePositions().getEndPosition(getCurrentPath().getCompilationUnit(), method);
        return end < 0 ? null : super.visitMethod(method, unused);
    }

    private void print(String kind, Tree first, Tree last) {
        CompilationUnitTree unit = getCurrentPath().getCompilationUnit();
        System.out.printf(
            "%s\t%s\t%d\t%d%n",
            kind,
            root.relativize(Path.of(unit.getSourceFile().toUri())),
            unit.getLineMap().getLineNumber(trees.getSourcePositions().getStartPosition(unit, first)),
            unit.getLineMap().getLineNumber(trees.getSourcePositions().getEndPosition(unit, last)));
    }

    /** By its name, since the receiver's type may be one that only Lombok would give. */
    private static boolean isAbsent(MethodInvocationTree call) {
        return call.getMethodSelect() instanceof MemberSelectTree select
            && select.getIdentifier().toString().matches("(getOr|or)ElseThrow");
    }

    private boolean isCheck(TreePath call) {
        Element method = trees.getElement(call);
        if (method == null || method.getKind() != ElementKind.METHOD) {
            return false;
        }
        TreePath source = trees.getPath(method);
        if (source == null) {
            Element owner = method.getEnclosingElement();
            return method.getModifiers().contains(Modifier.STATIC)
                    && CHECKING_CLASSES.contains(owner.getSimpleName().toString())
                || owner.toString().equals("java.util.Objects")
                    && CHECKS_OF_OBJECTS.matcher(method.getSimpleName()).matches();
        }
        // A method that calls itself is no check because of that.
        if (ownChecks.putIfAbsent(method, false) == null) {
            ownChecks.put(method, new Body(source).onlyValidates());
        }
        return ownChecks.get(method);
    }

    /** A method of the project is a check if it can fail, has no other effect, and returns nothing or an argument. */
    private final class Body extends TreePathScanner<Void, Void> {
        private final TreePath path;
        private final MethodTree method;
        private boolean canFail;
        private boolean doesMore;

        Body(TreePath path) {
            this.path = path;
            this.method = (MethodTree) path.getLeaf();
        }

        boolean onlyValidates() {
            BlockTree body = method.getBody();
            // One that only throws is a placeholder, such as for an unsupported operation.
            if (body == null || body.getStatements().stream().anyMatch(ThrowTree.class::isInstance)) {
                return false;
            }
            scan(new TreePath(path, body), null);
            return canFail && !doesMore;
        }

        @Override
        public Void visitThrow(ThrowTree statement, Void unused) {
            canFail = true;
            return null;
        }

        @Override
        public Void visitReturn(ReturnTree statement, Void unused) {
            ExpressionTree value = statement.getExpression();
            if (value instanceof MethodInvocationTree call && !call.getArguments().isEmpty() && validates(call)) {
                value = call.getArguments().get(0);
            }
            Element returned = value instanceof IdentifierTree ? element(value) : null;
            doesMore |= value != null && (returned == null || returned.getKind() != ElementKind.PARAMETER);
            return null;
        }

        @Override
        public Void visitExpressionStatement(ExpressionStatementTree statement, Void unused) {
            ExpressionTree action = statement.getExpression();
            if (action instanceof MethodInvocationTree call) {
                doesMore |= !validates(call) && !LOGGING.matcher(call.getMethodSelect().toString()).matches();
            } else if (action instanceof AssignmentTree assignment) {
                doesMore |= !isLocal(assignment.getVariable());
            } else if (action instanceof CompoundAssignmentTree assignment) {
                doesMore |= !isLocal(assignment.getVariable());
            } else {
                doesMore |= !getCurrentPath().getParentPath().getLeaf().getKind().equals(Tree.Kind.FOR_LOOP);
            }
            return null;
        }

        private boolean validates(MethodInvocationTree call) {
            boolean validates = isAbsent(call) || isCheck(new TreePath(getCurrentPath(), call));
            canFail |= validates;
            return validates;
        }

        private boolean isLocal(ExpressionTree place) {
            Element variable = element(place);
            return variable != null && variable.getKind() == ElementKind.LOCAL_VARIABLE;
        }

        private Element element(ExpressionTree expression) {
            return trees.getElement(new TreePath(getCurrentPath(), expression));
        }
    }
}
