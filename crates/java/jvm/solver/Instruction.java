package exlonggen.solver;

import static org.objectweb.asm.Opcodes.*;

import exlonggen.Probe;
import java.util.Arrays;
import java.util.List;
import java.util.function.ToIntFunction;
import java.util.stream.IntStream;
import java.util.stream.Stream;
import org.objectweb.asm.Handle;
import org.objectweb.asm.Type;
import org.objectweb.asm.tree.*;

/** One instruction of a method, with what the search knows about it. */
final class Instruction {
    private static final int[] NONE = {};
    /** What the instructions from `iconst_m1` to `dconst_1` push. */
    private static final Object[] SMALL_CONSTANTS = {-1, 0, 1, 2, 3, 4, 5, 0L, 1L, 0f, 1f, 2f, 0d, 1d};

    final int opcode;
    /** A local's number, or the kind of a primitive array. */
    int operand;
    /** The indices of the instructions to which it may jump. A switch has its default last. */
    int[] targets = NONE;

    int[] cases = NONE;
    /** What it pushes or names: a number, a string, a `Type` and the like. */
    Object constant;

    Reference reference;
    /** What it calls, or the body of the lambda that it makes. */
    Reference callee;
    /** The static arguments of a dynamic call. */
    List<Object> bootstrapArguments;
    /** The first of its edges, if it chooses: falling through and then jumping, or those of `targets`. */
    int edge = -1;
    /** Of a call of `Probe.thrown`, the number of the target. */
    int statement = -1;

    Instruction(AbstractInsnNode node, ToIntFunction<LabelNode> indexOf) {
        opcode = node.getOpcode();
        if (opcode >= ICONST_M1 && opcode <= DCONST_1) {
            constant = SMALL_CONSTANTS[opcode - ICONST_M1];
        } else if (opcode == BIPUSH || opcode == SIPUSH) {
            constant = ((IntInsnNode) node).operand;
        } else if (opcode == LDC) {
            constant = ((LdcInsnNode) node).cst;
        } else if (node instanceof TypeInsnNode) {
            constant = Type.getObjectType(((TypeInsnNode) node).desc);
        } else if (opcode == MULTIANEWARRAY) {
            constant = Type.getType(((MultiANewArrayInsnNode) node).desc);
        } else if (opcode == NEWARRAY) {
            operand = ((IntInsnNode) node).operand;
        } else if (node instanceof VarInsnNode) {
            operand = ((VarInsnNode) node).var;
        } else if (node instanceof JumpInsnNode) {
            targets = new int[] {indexOf.applyAsInt(((JumpInsnNode) node).label)};
        } else if (opcode == TABLESWITCH) {
            TableSwitchInsnNode table = (TableSwitchInsnNode) node;
            cases = IntStream.rangeClosed(table.min, table.max).toArray();
            targets = Stream.concat(table.labels.stream(), Stream.of(table.dflt))
                    .mapToInt(indexOf)
                    .toArray();
        } else if (opcode == LOOKUPSWITCH) {
            LookupSwitchInsnNode table = (LookupSwitchInsnNode) node;
            cases = table.keys.stream().mapToInt(key -> key).toArray();
            targets = Stream.concat(table.labels.stream(), Stream.of(table.dflt))
                    .mapToInt(indexOf)
                    .toArray();
        } else if (node instanceof FieldInsnNode) {
            FieldInsnNode field = (FieldInsnNode) node;
            reference = new Reference(field.owner, field.name, field.desc);
        } else if (node instanceof MethodInsnNode) {
            MethodInsnNode call = (MethodInsnNode) node;
            callee = reference = new Reference(call.owner, call.name, call.desc);
        } else if (opcode == INVOKEDYNAMIC) {
            InvokeDynamicInsnNode call = (InvokeDynamicInsnNode) node;
            reference = new Reference("", call.name, call.desc);
            bootstrapArguments = Arrays.asList(call.bsmArgs);
            if (call.bsmArgs.length > 1 && call.bsmArgs[1] instanceof Handle) {
                Handle body = (Handle) call.bsmArgs[1];
                callee = new Reference(body.getOwner(), body.getName(), body.getDesc());
            }
        }
    }

    /** The name that `Class.forName` takes, or null if the constant is no class. */
    static String className(Object constant) {
        return constant instanceof Type ? ClassFile.dotted(((Type) constant).getInternalName()) : null;
    }

    boolean isLoad() {
        return opcode >= ILOAD && opcode <= ALOAD;
    }

    boolean isStore() {
        return opcode >= ISTORE && opcode <= ASTORE;
    }

    boolean isConditional() {
        return opcode >= IFEQ && opcode <= IF_ACMPNE || opcode == IFNULL || opcode == IFNONNULL;
    }

    /** Of two `long`s, `float`s or `double`s. */
    boolean isComparison() {
        return opcode >= LCMP && opcode <= DCMPG;
    }

    boolean isSwitch() {
        return opcode == TABLESWITCH || opcode == LOOKUPSWITCH;
    }

    boolean isCall() {
        return opcode >= INVOKEVIRTUAL && opcode <= INVOKEINTERFACE;
    }

    boolean callsProbe(String name) {
        return isCall() && reference.name.equals(name) && reference.owner.equals(Probe.class.getName());
    }

    boolean fallsThrough() {
        return !(opcode == GOTO || opcode >= RET && opcode <= RETURN || opcode == ATHROW);
    }

    boolean mayThrow() {
        return isCall()
                || opcode == ATHROW
                || opcode == CHECKCAST
                || opcode >= IALOAD && opcode <= SALOAD
                || opcode >= IASTORE && opcode <= SASTORE;
    }
}
