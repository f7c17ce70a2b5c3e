package exlonggen;

import java.nio.charset.StandardCharsets;
import java.util.Arrays;
import java.util.regex.Pattern;
import org.objectweb.asm.Opcodes;
import org.objectweb.asm.tree.AbstractInsnNode;
import org.objectweb.asm.tree.ClassNode;
import org.objectweb.asm.tree.FieldInsnNode;
import org.objectweb.asm.tree.InvokeDynamicInsnNode;
import org.objectweb.asm.tree.MethodInsnNode;
import org.objectweb.asm.tree.MethodNode;

/** Sees whether a run may have drawn random numbers, and so has to be repeated often. */
public final class Chance {
    /** A generator's type, or such a method's name. */
    private static final Pattern USE = Pattern.compile("java/[a-z/]+\\w*Random|\\.(random|shuffle)\\(");
    /** The same among the constants of a class. */
    private static final Pattern MENTION = Pattern.compile("java/[a-z/]+\\w*Random|\\x06random|\\x07shuffle");

    private static volatile boolean wasUsed;

    private Chance() {}

    /** The probe. */
    public static void use() {
        wasUsed = true;
    }

    /** Whether a probe has run since the last call. */
    static boolean take() {
        boolean was = wasUsed;
        wasUsed = false;
        return was;
    }

    /** A class, with a probe before each instruction that makes, calls or passes on a generator. */
    static byte[] watch(byte[] bytes) {
        boolean isMentioned = MENTION.matcher(new String(bytes, StandardCharsets.ISO_8859_1)).find();
        return isMentioned ? Bytecode.rewrite(bytes, Chance::addProbes) : bytes;
    }

    /** A method that is too large for them gets one at its start. */
    private static boolean addProbes(ClassNode owner, MethodNode method, boolean wasTooLarge) {
        boolean isAny = false;
        for (AbstractInsnNode instruction : method.instructions.toArray()) {
            if (USE.matcher(named(instruction)).find() && !(isAny && wasTooLarge)) {
                MethodInsnNode probe = new MethodInsnNode(Opcodes.INVOKESTATIC, "exlonggen/Chance", "use", "()V");
                method.instructions.insertBefore(wasTooLarge ? method.instructions.getFirst() : instruction, probe);
                isAny = true;
            }
        }
        return isAny;
    }

    private static String named(AbstractInsnNode instruction) {
        if (instruction instanceof MethodInsnNode) {
            MethodInsnNode call = (MethodInsnNode) instruction;
            return call.owner + "." + call.name + call.desc;
        } else if (instruction instanceof FieldInsnNode) {
            return ((FieldInsnNode) instruction).desc;
        } else if (instruction instanceof InvokeDynamicInsnNode) {
            return Arrays.toString(((InvokeDynamicInsnNode) instruction).bsmArgs);
        }
        return "";
    }
}
