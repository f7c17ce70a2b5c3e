package exlonggen;

import java.nio.ByteBuffer;
import java.util.ArrayList;
import java.util.HashSet;
import java.util.List;
import java.util.Set;
import org.objectweb.asm.ClassReader;
import org.objectweb.asm.ClassTooLargeException;
import org.objectweb.asm.ClassWriter;
import org.objectweb.asm.MethodTooLargeException;
import org.objectweb.asm.Opcodes;
import org.objectweb.asm.tree.AbstractInsnNode;
import org.objectweb.asm.tree.ClassNode;
import org.objectweb.asm.tree.InsnList;
import org.objectweb.asm.tree.MethodNode;

/** Reads and rewrites class files of any version. It runs while the JVM loads classes, so it uses no lambda. */
public final class Bytecode {
    /** The offset of the minor and the major version. */
    private static final int VERSION = 4;

    private static final int STRING_TAG = 8;

    /** Changes one method. The method's frames must stay true: computing new ones would load the project's classes. */
    public interface Editor {
        /** False if it changed nothing. {@code wasTooLarge} is set on a second try, which should add less. */
        boolean edit(ClassNode owner, MethodNode method, boolean wasTooLarge);
    }

    private Bytecode() {}

    /** ASM refuses a version that is newer than itself, so it is shown an older one. */
    public static ClassReader reader(byte[] bytes) {
        ByteBuffer copy = ByteBuffer.wrap(bytes.clone());
        return new ClassReader(copy.putInt(VERSION, Math.min(copy.getChar(VERSION + 2), Opcodes.V25)).array());
    }

    /** Gives {@code bytes} itself if nothing changed. A method or a class that would grow too large stays as it is. */
    public static byte[] rewrite(byte[] bytes, Editor editor) {
        return rewrite(bytes, 0, editor);
    }

    /** The options are those of {@link ClassReader#accept}. */
    static byte[] rewrite(byte[] bytes, int options, Editor editor) {
        ClassReader reader = reader(bytes);
        Set<String> tooLarge = new HashSet<>();
        Set<String> skipped = new HashSet<>();
        while (true) {
            ClassNode owner = new ClassNode();
            reader.accept(owner, options);
            boolean isChanged = false;
            for (MethodNode method : owner.methods) {
                String signature = method.name + method.desc;
                if (method.instructions.size() > 0 && !skipped.contains(signature)) {
                    isChanged |= editor.edit(owner, method, tooLarge.contains(signature));
                }
            }
            if (!isChanged) {
                return bytes;
            }
            try {
                ClassWriter writer = new ClassWriter(reader, 0);
                owner.accept(writer);
                return withVersionOf(bytes, writer.toByteArray());
            } catch (MethodTooLargeException overflow) {
                String signature = overflow.getMethodName() + overflow.getDescriptor();
                if (!tooLarge.add(signature) && !skipped.add(signature)) {
                    return bytes;
                }
            } catch (ClassTooLargeException overflow) {
                return bytes;
            }
        }
    }

    /** Gives a class the version back that {@link #reader} hid. */
    static byte[] withVersionOf(byte[] original, byte[] rewritten) {
        System.arraycopy(original, VERSION, rewritten, VERSION, Integer.BYTES);
        return rewritten;
    }

    /** Empties {@code probe}. None goes before a {@code new}, which frames name by the label in front of it. */
    public static void insertProbe(MethodNode method, AbstractInsnNode instruction, InsnList probe) {
        if (instruction.getOpcode() != Opcodes.NEW) {
            method.instructions.insertBefore(instruction, probe);
        }
        probe.clear();
    }

    /** Where the constant pool's entries with a tag in this range start (JVMS 4.4). */
    public static List<Integer> constants(ClassReader reader, int firstTag, int lastTag) {
        List<Integer> offsets = new ArrayList<>();
        for (int index = 1; index < reader.getItemCount(); index++) {
            int offset = reader.getItem(index);
            if (offset > 0 && reader.readByte(offset - 1) >= firstTag && reader.readByte(offset - 1) <= lastTag) {
                offsets.add(offset);
            }
        }
        return offsets;
    }

    /** The string literals of a class. */
    static List<String> strings(byte[] bytes) {
        ClassReader reader = reader(bytes);
        char[] buffer = new char[reader.getMaxStringLength()];
        List<String> strings = new ArrayList<>();
        for (int offset : constants(reader, STRING_TAG, STRING_TAG)) {
            strings.add(reader.readUTF8(offset, buffer));
        }
        return strings;
    }
}
