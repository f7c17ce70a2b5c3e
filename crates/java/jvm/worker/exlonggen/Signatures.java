package exlonggen;

import java.io.Closeable;
import java.io.DataInputStream;
import java.io.File;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.Paths;
import java.util.ArrayDeque;
import java.util.ArrayList;
import java.util.Deque;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.TreeMap;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import java.util.stream.Collectors;
import java.util.stream.Stream;
import java.util.zip.ZipEntry;
import java.util.zip.ZipFile;
import org.objectweb.asm.ClassReader;
import org.objectweb.asm.Opcodes;
import org.objectweb.asm.tree.ClassNode;
import org.objectweb.asm.tree.FieldNode;
import org.objectweb.asm.tree.InnerClassNode;
import org.objectweb.asm.tree.MethodNode;

/** The declarations of a module's compiled classes, and of the classes that those name. None is loaded. */
final class Signatures implements Closeable {
    private static final int TEXT_TAG = 1;
    /** A class's name, alone or within a descriptor. */
    private static final Pattern NAME = Pattern.compile("L([^;<>()\\s]+)[;<]|^([^;<>()\\s\\[]+)$");

    private final List<Path> folders = new ArrayList<>();
    private final List<ZipFile> jars = new ArrayList<>();
    private final Map<String, Optional<ClassNode>> classes = new HashMap<>();

    private Signatures(List<String> classPath) {
        for (String entry : classPath) {
            try {
                if (new File(entry).isDirectory()) {
                    folders.add(Paths.get(entry));
                } else {
                    jars.add(new ZipFile(entry));
                }
            } catch (IOException noJar) {
                // A build may name a folder that it never made.
                continue;
            }
        }
    }

    /** In the order of their names, so that a class comes before those in it. */
    static List<Json> read(Json request) throws IOException {
        List<String> classPath = new ArrayList<>(request.list("outputs"));
        classPath.addAll(request.list("class_path"));
        try (Signatures signatures = new Signatures(classPath)) {
            Deque<String> wanted = new ArrayDeque<>();
            for (String output : request.<String>list("outputs")) {
                addNamesIn(Paths.get(output), wanted);
            }
            CompiledChecks checks = new CompiledChecks(signatures, request.text("actions"));
            Map<String, Json> described = new TreeMap<>();
            while (!wanted.isEmpty()) {
                ClassNode own = signatures.find(wanted.pop());
                if (own != null && !described.containsKey(own.name)) {
                    described.put(own.name, describe(own, checks, wanted));
                }
            }
            return described.values().stream().filter(own -> own.has("name")).collect(Collectors.toList());
        }
    }

    /** Whatever may be a class's name among the constants of a folder's classes. */
    private static void addNamesIn(Path folder, Deque<String> names) throws IOException {
        try (Stream<Path> files = Files.isDirectory(folder) ? Files.walk(folder) : Stream.empty()) {
            for (Path file : files.filter(own -> own.toString().endsWith(".class")).collect(Collectors.toList())) {
                try {
                    byte[] bytes = Files.readAllBytes(file);
                    ClassReader reader = Bytecode.reader(bytes);
                    names.add(reader.getClassName());
                    for (int at : Bytecode.constants(reader, TEXT_TAG, TEXT_TAG)) {
                        Matcher name = NAME.matcher(new String(bytes, at + 2, reader.readUnsignedShort(at), "UTF-8"));
                        while (name.find()) {
                            String found = name.group(name.group(1) != null ? 1 : 2);
                            if (found.contains("/") && !found.contains(".") && !found.startsWith("/")) {
                                names.add(found);
                            }
                        }
                    }
                } catch (IOException | RuntimeException resource) {
                    continue;
                }
            }
        }
    }

    /** Null for a class of the JDK, and for one that cannot be read. */
    ClassNode find(String name) {
        return classes.computeIfAbsent(name, this::parse).orElse(null);
    }

    private Optional<ClassNode> parse(String name) {
        try {
            byte[] bytes = name.startsWith("java/") ? null : bytesOf(name + ".class");
            if (bytes == null) {
                return Optional.empty();
            }
            ClassNode node = new ClassNode();
            Bytecode.reader(bytes).accept(node, ClassReader.SKIP_DEBUG | ClassReader.SKIP_FRAMES);
            return Optional.of(node).filter(own -> own.name.equals(name));
        } catch (IOException | RuntimeException unreadable) {
            return Optional.empty();
        }
    }

    /** Every release in a multi-release jar has the same public members, so the base serves. */
    private byte[] bytesOf(String path) throws IOException {
        for (Path folder : folders) {
            if (Files.isRegularFile(folder.resolve(path))) {
                return Files.readAllBytes(folder.resolve(path));
            }
        }
        for (ZipFile jar : jars) {
            ZipEntry entry = jar.getEntry(path);
            if (entry != null) {
                byte[] bytes = new byte[(int) entry.getSize()];
                try (DataInputStream in = new DataInputStream(jar.getInputStream(entry))) {
                    in.readFully(bytes);
                }
                return bytes;
            }
        }
        return null;
    }

    /** Empty for a local class. Adds the classes without which it cannot be understood to {@code wanted}. */
    private static Json describe(ClassNode own, CompiledChecks checks, Deque<String> wanted) {
        InnerClassNode nesting = own.innerClasses.stream()
                .filter(inner -> inner.name.equals(own.name))
                .findFirst()
                .orElse(new InnerClassNode(own.name, null, null, own.access));
        if (own.outerClass != null || own.superName == null || (own.access & Opcodes.ACC_SYNTHETIC) != 0) {
            return new Json();
        }
        List<String> parents = new ArrayList<>(own.interfaces);
        parents.add(0, own.superName);
        wanted.addAll(parents);
        if (nesting.outerName != null) {
            wanted.add(nesting.outerName);
        }
        List<Json> fields = new ArrayList<>();
        for (FieldNode field : own.fields) {
            if ((field.access & Opcodes.ACC_SYNTHETIC) == 0) {
                fields.add(member(field.name, field.access, field.signature != null ? field.signature : field.desc));
            }
        }
        List<Json> methods = new ArrayList<>();
        for (MethodNode method : own.methods) {
            boolean isHidden = (method.access & (Opcodes.ACC_SYNTHETIC | Opcodes.ACC_PRIVATE)) != 0;
            if (!isHidden && !method.name.equals("<clinit>")) {
                String signature = method.signature != null ? method.signature : method.desc;
                boolean takesOuter = method.name.equals("<init>")
                        && method.signature == null
                        && nesting.outerName != null
                        && (nesting.access & Opcodes.ACC_STATIC) == 0;
                Json check = checks.describe(own, method);
                wanted.addAll(check == null ? new ArrayList<String>() : check.<String>list("exceptions"));
                wanted.addAll(method.exceptions);
                signature = takesOuter ? signature.replaceFirst("L[^;]*;", "") : signature;
                methods.add(member(method.name, method.access, signature)
                        .with("throws", method.exceptions)
                        .with("check", check));
            }
        }
        String plain = parents.stream().map(parent -> "L" + parent + ";").collect(Collectors.joining());
        return member(own.name, nesting.access, own.signature != null ? own.signature : plain)
                .with("outer", nesting.outerName)
                .with("fields", fields)
                .with("methods", methods);
    }

    private static Json member(String name, int access, String signature) {
        return new Json().with("name", name).with("access", access).with("signature", signature);
    }

    @Override
    public void close() throws IOException {
        for (ZipFile jar : jars) {
            jar.close();
        }
    }
}
