package exlonggen;

import java.io.File;
import java.io.IOException;
import java.io.InputStream;
import java.net.JarURLConnection;
import java.net.URL;
import java.net.URLClassLoader;
import java.nio.ByteBuffer;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.Paths;
import java.util.ArrayList;
import java.util.Collections;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.jar.JarEntry;
import java.util.jar.JarFile;
import java.util.stream.Collectors;
import java.util.stream.Stream;

/**
 * Makes each catch clause of a class file tell {@link Probe} what it caught.
 *
 * <p>The exception table is pointed at a few new instructions after the method's last, which call the probe and jump
 * to the clause. No instruction moves, so nothing else in the method needs to change.
 */
final class Catches extends ClassFile {
    /** The classes in which the frameworks catch what a test expects. */
    private static final String[] ASSERTIONS = {
        "org/junit/Assert",
        "org/junit/internal/runners/statements/ExpectException",
        "org/junit/rules/ExpectedException$ExpectedExceptionStatement",
        "org/junit/jupiter/api/AssertThrows",
        "org/junit/jupiter/api/AssertThrowsExactly",
        "org/testng/Assert",
        "org/assertj/core/api/ThrowableAssert",
    };
    private static final int DUP = 0x59;
    private static final int LDC_W = 0x13;
    private static final int INVOKESTATIC = 0xb8;
    private static final int GOTO_W = 0xc8;
    private static final int MAX_U2 = 0xffff;

    private final boolean isAssertion;
    private int probe;

    private Catches(byte[] bytes, boolean isAssertion) {
        super(bytes);
        this.isAssertion = isAssertion;
    }

    /** A class that we cannot read, or that would grow too large, stays as it is; its catches then prove nothing. */
    static byte[] watch(byte[] bytes, boolean isAssertion) {
        try {
            Catches catches = new Catches(bytes, isAssertion);
            byte[] watched = catches.rewrite();
            return catches.probe == 0 ? bytes : watched;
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
                URL original = loader.findResource(name + ".class");
                if (original != null) {
                    copyPackageIfSigned(original, name.substring(0, name.lastIndexOf('/') + 1), output);
                    Path copy = copy(original.openStream(), new File(output, name + ".class"));
                    Files.write(copy, watch(Files.readAllBytes(copy), true));
                }
            }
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
    ByteBuffer rewriteCode(ByteBuffer code, int access, String name, String descriptor) {
        StackMap frames = new StackMap(pool, thisClass, access, name, descriptor);
        int maxStack = code.getChar();
        int maxLocals = code.getChar();
        Bytes instructions = new Bytes().add(take(code, code.getInt()));
        List<int[]> handlers = new ArrayList<>();
        for (int left = code.getChar(); left > 0; left--) {
            handlers.add(new int[] {code.getChar(), code.getChar(), code.getChar(), code.getChar()});
        }
        Map<Integer, ByteBuffer> attributes = readAttributes(code);
        Map<Integer, Integer> detours = new LinkedHashMap<>();
        Bytes table = new Bytes().u2(handlers.size());
        for (int[] handler : handlers) {
            int clause = handler[2];
            boolean isFinally = handler[3] == 0;
            if (!isFinally && !detours.containsKey(clause)) {
                detours.put(clause, instructions.size());
                int line = lineOf(clause, attributes.get(pool.indexOf("LineNumberTable")));
                addDetour(instructions, clause, isAssertion ? Probe.ASSERTION : sourceFile + ":" + line);
            }
            table.u2(handler[0]).u2(handler[1]).u2(isFinally ? clause : detours.get(clause)).u2(handler[3]);
        }
        if (detours.isEmpty() || instructions.size() > MAX_U2) {
            return code;
        }
        attributes.computeIfPresent(pool.indexOf("StackMapTable"), (key, old) -> frames.withCopies(old, detours));
        Bytes out = new Bytes().u2(Math.max(maxStack, 3)).u2(maxLocals).u4(instructions.size());
        writeAttributes(attributes, out.add(instructions.array()).add(table.array()));
        return ByteBuffer.wrap(out.array());
    }

    private void addDetour(Bytes instructions, int clause, String site) {
        if (probe == 0) {
            probe = pool.addMethod("exlonggen/Probe", "caught", "(Ljava/lang/Throwable;Ljava/lang/String;)V");
        }
        instructions.u1(DUP).u1(LDC_W).u2(pool.addString(site)).u1(INVOKESTATIC).u2(probe);
        int distance = clause - instructions.size();
        instructions.u1(GOTO_W).u4(distance);
    }

    private static int lineOf(int instruction, ByteBuffer lines) {
        int nearest = -1;
        int line = 0;
        for (int at = 2; lines != null && at < lines.limit(); at += 4) {
            if (lines.getChar(at) <= instruction && lines.getChar(at) > nearest) {
                nearest = lines.getChar(at);
                line = lines.getChar(at + 2);
            }
        }
        return line;
    }
}
