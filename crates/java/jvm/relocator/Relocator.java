package exlonggen;

import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Paths;
import java.util.Arrays;
import java.util.Collections;
import java.util.zip.Deflater;
import java.util.zip.ZipEntry;
import java.util.zip.ZipFile;
import java.util.zip.ZipOutputStream;
import org.objectweb.asm.ClassReader;
import org.objectweb.asm.ClassWriter;
import org.objectweb.asm.Opcodes;
import org.objectweb.asm.commons.ClassRemapper;
import org.objectweb.asm.commons.Remapper;

/** Moves a library to another package, so that it can share a class path with the project's own version of it. */
public final class Relocator extends Remapper {
    private final String from;
    private final String to;

    private Relocator(String from, String to) {
        super(Opcodes.ASM9);
        this.from = from.replace('.', '/');
        this.to = to.replace('.', '/');
    }

    /** The arguments are the old package, the new one, the jar to write, and the jars to read. */
    public static void main(String[] arguments) throws IOException {
        Relocator relocator = new Relocator(arguments[0], arguments[1]);
        try (ZipOutputStream out = new ZipOutputStream(Files.newOutputStream(Paths.get(arguments[2])))) {
            // Each JVM that we start reads it.
            out.setLevel(Deflater.NO_COMPRESSION);
            for (String jar : Arrays.copyOfRange(arguments, 3, arguments.length)) {
                relocator.copy(jar, out);
            }
        }
    }

    private void copy(String file, ZipOutputStream out) throws IOException {
        try (ZipFile jar = new ZipFile(file)) {
            for (ZipEntry entry : Collections.list(jar.entries())) {
                if (entry.getName().startsWith(from) && entry.getName().endsWith(".class")) {
                    ClassWriter writer = new ClassWriter(0);
                    ClassReader reader = new ClassReader(jar.getInputStream(entry));
                    reader.accept(new ClassRemapper(writer, this), ClassReader.SKIP_DEBUG);
                    out.putNextEntry(new ZipEntry(map(entry.getName())));
                    out.write(writer.toByteArray());
                }
            }
        }
    }

    @Override
    public String map(String name) {
        return name.replace(from, to);
    }
}
