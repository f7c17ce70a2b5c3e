package exlonggen;

import java.io.File;
import java.io.IOException;
import java.io.InputStream;
import java.net.JarURLConnection;
import java.net.URL;
import java.net.URLClassLoader;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.Paths;
import java.util.Collections;
import java.util.HashSet;
import java.util.List;
import java.util.Set;
import java.util.function.UnaryOperator;
import java.util.jar.JarEntry;
import java.util.jar.JarFile;
import java.util.stream.Collectors;
import java.util.stream.Stream;
import org.objectweb.asm.Opcodes;
import org.objectweb.asm.tree.AbstractInsnNode;
import org.objectweb.asm.tree.ClassNode;
import org.objectweb.asm.tree.InsnList;
import org.objectweb.asm.tree.InsnNode;
import org.objectweb.asm.tree.LdcInsnNode;
import org.objectweb.asm.tree.LineNumberNode;
import org.objectweb.asm.tree.MethodInsnNode;
import org.objectweb.asm.tree.MethodNode;
import org.objectweb.asm.tree.TryCatchBlockNode;

/** Makes each catch clause of a class file tell {@link Probe} what it caught. */
final class CatchProbes implements Bytecode.Editor {
    /** The classes in which the frameworks catch what a test expects. */
    private static final String[] ASSERTIONS = {
        "org/junit/Assert",
        "org/junit/internal/runners/statements/ExpectException",
        "org/junit/rules/ExpectedException$ExpectedExceptionStatement",
        "org/junit/jupiter/api/AssertThrows",
        "org/junit/jupiter/api/AssertThrowsExactly",
        "org/testng/Assert",
        "org/assertj/core/api/ThrowableAssert",
        "org/springframework/test/web/servlet/assertj/MockMvcTester",
    };
    private static final String CAUGHT = "(Ljava/lang/Throwable;Ljava/lang/String;)V";

    private final boolean isAssertion;

    private CatchProbes(boolean isAssertion) {
        this.isAssertion = isAssertion;
    }

    /** A class that we cannot read, or that would grow too large, stays as it is; its catches then prove nothing. */
    static byte[] watch(byte[] bytes, boolean isAssertion) {
        try {
            return Bytecode.rewrite(bytes, new CatchProbes(isAssertion));
        } catch (RuntimeException unreadable) {
            return bytes;
        }
    }

    static void watchFolders(List<String> folders) throws IOException {
        for (String folder : folders) {
            try (Stream<Path> files = Files.walk(Paths.get(folder))) {
                for (Path file : files.filter(f -> f.toString().endsWith(".class")).collect(Collectors.toList())) {
                    if (Files.isRegularFile(file)) {
                        Files.write(file, watch(Files.readAllBytes(file), false));
                    }
                }
            }
        }
    }

    /** Writes watched copies of the assertions on a class path to a folder, which is to come before them. */
    static void watchAssertions(List<String> classPath, File output) throws IOException {
        try (URLClassLoader loader = new URLClassLoader(ProjectClasses.urls(classPath), null)) {
            for (String name : ASSERTIONS) {
                copyEdited(loader, name, output, bytes -> watch(bytes, true));
            }
            for (String name : Requests.WATCHED) {
                copyEdited(loader, name, output, bytes -> Bytecode.rewrite(bytes, Requests::addProbes));
            }
        }
    }

    private static void copyEdited(URLClassLoader loader, String name, File output, UnaryOperator<byte[]> edit)
            throws IOException {
        URL original = loader.findResource(name + ".class");
        if (original != null) {
            copyPackageIfSigned(original, name.substring(0, name.lastIndexOf('/') + 1), output);
            Path copy = copy(original.openStream(), new File(output, name + ".class"));
            Files.write(copy, edit.apply(Files.readAllBytes(copy)));
        }
    }

    /** A package's classes must all have the same signer, and Eclipse signs its JUnit. */
    private static void copyPackageIfSigned(URL member, String folder, File output) throws IOException {
        if (!member.getProtocol().equals("jar")) {
            return;
        }
        JarFile jar = ((JarURLConnection) member.openConnection()).getJarFile();
        if (jar.stream().anyMatch(entry -> entry.getName().matches("META-INF/[^/]*\\.SF"))) {
            for (JarEntry entry : Collections.list(jar.entries())) {
                if (entry.getName().matches(folder + "[^/.]*\\.class")) {
                    copy(jar.getInputStream(entry), new File(output, entry.getName()));
                }
            }
        }
    }

    /** Leaves a file that is there already. */
    private static Path copy(InputStream from, File to) throws IOException {
        try (InputStream stream = from) {
            if (!to.exists()) {
                Files.createDirectories(to.toPath().getParent());
                Files.copy(stream, to.toPath());
            }
        }
        return to.toPath();
    }

    @Override
    public boolean edit(ClassNode owner, MethodNode method, boolean wasTooLarge) {
        Set<AbstractInsnNode> clauses = new HashSet<>();
        for (TryCatchBlockNode block : method.tryCatchBlocks) {
            if (block.type != null) {
                clauses.add(block.handler);
            }
        }
        String folder = owner.name.substring(0, owner.name.lastIndexOf('/') + 1);
        String file = folder + (owner.sourceFile == null ? "" : owner.sourceFile);
        int line = 0;
        boolean startsClause = false;
        for (AbstractInsnNode node : method.instructions.toArray()) {
            startsClause |= clauses.contains(node);
            if (node instanceof LineNumberNode) {
                line = ((LineNumberNode) node).line;
            } else if (startsClause && node.getOpcode() >= 0) {
                InsnList probe = new InsnList();
                probe.add(new InsnNode(Opcodes.DUP));
                probe.add(new LdcInsnNode(isAssertion ? Probe.ASSERTION : file + ":" + line));
                probe.add(new MethodInsnNode(Opcodes.INVOKESTATIC, "exlonggen/Probe", "caught", CAUGHT));
                Bytecode.insertProbe(method, node, probe);
                startsClause = false;
            }
        }
        method.maxStack = Math.max(method.maxStack, 3);
        return !clauses.isEmpty();
    }
}
