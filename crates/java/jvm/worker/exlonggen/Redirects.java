package exlonggen;

import static org.objectweb.asm.Opcodes.*;

import java.nio.charset.StandardCharsets;
import java.util.Arrays;
import java.util.List;
import org.objectweb.asm.Handle;
import org.objectweb.asm.tree.AbstractInsnNode;
import org.objectweb.asm.tree.ClassNode;
import org.objectweb.asm.tree.FieldInsnNode;
import org.objectweb.asm.tree.InvokeDynamicInsnNode;
import org.objectweb.asm.tree.MethodInsnNode;
import org.objectweb.asm.tree.MethodNode;

/** Two ways to make a class call {@link Hooks}. It runs while the JVM loads classes, so it uses no lambda. */
final class Redirects implements Bytecode.Editor {
    static final String HOOKS = "exlonggen/Hooks";

    private final List<String> members;

    private Redirects(String[] members) {
        this.members = Arrays.asList(members);
    }

    /** Each use of these members, given as {@code owner.name}, becomes a call of the hook of that name. */
    static byte[] redirect(byte[] bytes, String[] members) {
        // Few classes use any, and a search is far quicker than parsing.
        String text = new String(bytes, StandardCharsets.ISO_8859_1);
        for (String member : members) {
            if (text.contains(member.substring(member.indexOf('.') + 1))) {
                return Bytecode.rewrite(bytes, new Redirects(members));
            }
        }
        return bytes;
    }

    /** Each method whose name stands between spaces in {@code names} first calls {@link Hooks#enter}. */
    static byte[] guard(byte[] bytes, String names) {
        return Bytecode.rewrite(bytes, new Bytecode.Editor() {
            @Override
            public boolean edit(ClassNode owner, MethodNode method, boolean wasTooLarge) {
                boolean isGuarded = names.contains(" " + method.name + " ");
                if (isGuarded) {
                    method.instructions.insert(new MethodInsnNode(INVOKESTATIC, HOOKS, "enter", "()V"));
                }
                return isGuarded;
            }
        });
    }

    @Override
    public boolean edit(ClassNode owner, MethodNode method, boolean wasTooLarge) {
        boolean isChanged = false;
        for (AbstractInsnNode instruction : method.instructions.toArray()) {
            Handle hook = null;
            if (instruction.getOpcode() == GETSTATIC) {
                FieldInsnNode field = (FieldInsnNode) instruction;
                hook = hook(field.owner, field.name, "()" + field.desc, true);
            } else if (instruction instanceof MethodInsnNode) {
                MethodInsnNode call = (MethodInsnNode) instruction;
                hook = hook(call.owner, call.name, call.desc, call.getOpcode() == INVOKESTATIC);
            } else if (instruction instanceof InvokeDynamicInsnNode) {
                isChanged |= redirectReferences(((InvokeDynamicInsnNode) instruction).bsmArgs);
            }
            if (hook != null) {
                MethodInsnNode call = new MethodInsnNode(INVOKESTATIC, HOOKS, hook.getName(), hook.getDesc());
                method.instructions.set(instruction, call);
                isChanged = true;
            }
        }
        return isChanged;
    }

    /** Such as {@code System::getenv}. */
    private boolean redirectReferences(Object[] arguments) {
        boolean isChanged = false;
        for (int i = 0; i < arguments.length; i++) {
            if (arguments[i] instanceof Handle) {
                Handle old = (Handle) arguments[i];
                Handle hook = hook(old.getOwner(), old.getName(), old.getDesc(), old.getTag() == H_INVOKESTATIC);
                arguments[i] = hook == null ? old : hook;
                isChanged |= hook != null;
            }
        }
        return isChanged;
    }

    /** Null if the member has none. A hook takes the receiver as its first argument. */
    private Handle hook(String owner, String name, String descriptor, boolean isStatic) {
        if (!members.contains(owner + "." + name)) {
            return null;
        }
        String parameters = isStatic ? descriptor : "(L" + owner + ";" + descriptor.substring(1);
        return new Handle(H_INVOKESTATIC, HOOKS, name, parameters, false);
    }
}
