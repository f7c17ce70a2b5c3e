package exlonggen.solver;

import java.lang.reflect.Modifier;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.stream.Collectors;
import org.objectweb.asm.Opcodes;
import org.objectweb.asm.Type;
import org.objectweb.asm.tree.AbstractInsnNode;
import org.objectweb.asm.tree.LabelNode;
import org.objectweb.asm.tree.LocalVariableNode;
import org.objectweb.asm.tree.MethodNode;
import org.objectweb.asm.tree.TryCatchBlockNode;

/** A method or a constructor in a class file. */
final class CompiledMethod {
    /** A row of the exception table, with indices of instructions. */
    static final class Handler {
        final int start;
        final int end;
        final int target;
        final boolean isFinally;
        /** What it catches; null for a `finally`. */
        final String type;

        int edge;

        Handler(TryCatchBlockNode block, Map<LabelNode, Integer> indices) {
            start = indices.get(block.start);
            end = indices.get(block.end);
            target = indices.get(block.handler);
            isFinally = block.type == null;
            type = isFinally ? null : ClassFile.dotted(block.type);
        }
    }

    final ClassFile file;
    final int access;
    final String name;
    final String descriptor;
    final String signature;
    /** The simple names of its annotations. */
    final List<String> annotations = new ArrayList<>();
    /** Empty if it is abstract or native. */
    final Instruction[] code;

    final List<Handler> handlers = new ArrayList<>();
    /** The edge of entering it. Its other edges follow, up to `endEdge`. */
    int edge = -1;

    int endEdge = -1;
    /** By the number of its local. */
    private final Map<Integer, String> parameterNames = new HashMap<>();

    CompiledMethod(ClassFile file, MethodNode node) {
        this.file = file;
        access = node.access;
        name = node.name;
        descriptor = node.desc;
        signature = name + descriptor;
        if (node.visibleAnnotations != null) {
            node.visibleAnnotations.forEach(own -> annotations.add(simpleName(Type.getType(own.desc))));
        }
        List<AbstractInsnNode> instructions = new ArrayList<>();
        Map<LabelNode, Integer> indices = new HashMap<>();
        for (AbstractInsnNode part : node.instructions) {
            if (part instanceof LabelNode) {
                indices.put((LabelNode) part, instructions.size());
            } else if (part.getOpcode() >= 0) {
                instructions.add(part);
            }
        }
        code = new Instruction[instructions.size()];
        Arrays.setAll(code, i -> new Instruction(instructions.get(i), indices::get));
        node.tryCatchBlocks.forEach(block -> handlers.add(new Handler(block, indices)));
        for (int i = 0; node.localVariables != null && i < node.localVariables.size(); i++) {
            LocalVariableNode local = node.localVariables.get(i);
            if (indices.getOrDefault(local.start, -1) == 0) {
                parameterNames.put(local.index, local.name);
            }
        }
    }

    Reference reference() {
        return new Reference(file.name, name, descriptor);
    }

    /** The simple name of each parameter's type. */
    List<String> simpleParameters() {
        return Arrays.stream(Type.getArgumentTypes(descriptor))
                .map(CompiledMethod::simpleName)
                .collect(Collectors.toList());
    }

    private static String simpleName(Type type) {
        String name = type.getClassName();
        return name.substring(1 + Math.max(name.lastIndexOf('.'), name.lastIndexOf('$')));
    }

    /** Whether its code has this constant. */
    boolean spells(Object value) {
        return Arrays.stream(code).anyMatch(instruction -> value.equals(instruction.constant));
    }

    /** The field that it does nothing but return, or null. */
    Reference gets() {
        boolean isGetter = code.length == 3 && code[1].opcode == Opcodes.GETFIELD && code[2].opcode == Opcodes.ARETURN;
        return isGetter ? code[1].reference : null;
    }

    boolean isStatic() {
        return Modifier.isStatic(access);
    }

    boolean isConstructor() {
        return name.equals("<init>");
    }

    boolean isInitializer() {
        return name.equals("<clinit>");
    }

    boolean isSynthetic() {
        return (access & Opcodes.ACC_SYNTHETIC) != 0;
    }

    boolean isDeprecated() {
        return (access & Opcodes.ACC_DEPRECATED) != 0;
    }

    /** The number of the local that holds an argument. The receiver, if there is one, is argument 0. */
    int localOf(int argument) {
        int receivers = isStatic() ? 0 : 1;
        return Math.min(argument, receivers)
                + Arrays.stream(Type.getArgumentTypes(descriptor))
                        .limit(Math.max(0, argument - receivers))
                        .mapToInt(Type::getSize)
                        .sum();
    }

    /** Null if the class was compiled without the names of locals. */
    String parameterName(int index) {
        return parameterNames.get(localOf(index + (isStatic() ? 0 : 1)));
    }
}
