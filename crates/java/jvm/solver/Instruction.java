package exlonggen.solver;

/** One instruction of a method (JVMS 6). */
final class Instruction {
    static final int NOP = 0, ACONST_NULL = 1, SIPUSH = 17, LDC = 18, LDC_W = 19, LDC2_W = 20, ILOAD = 21, ALOAD = 25;
    static final int IALOAD = 46, SALOAD = 53, ISTORE = 54, ASTORE = 58, IASTORE = 79, AASTORE = 83, SASTORE = 86;
    static final int POP = 87,
            SWAP = 95,
            POP2 = 88,
            DUP = 89,
            DUP2 = 92,
            IINC = 132,
            LCMP = 148,
            DCMPG = 152,
            IFEQ = 153;
    static final int IF_ICMPEQ = 159, IF_ACMPEQ = 165, IF_ACMPNE = 166, GOTO = 167, JSR = 168, RET = 169;
    static final int TABLESWITCH = 170, LOOKUPSWITCH = 171, IRETURN = 172, ARETURN = 176, RETURN = 177;
    static final int GETSTATIC = 178, PUTSTATIC = 179, GETFIELD = 180, PUTFIELD = 181, INVOKEVIRTUAL = 182;
    static final int INVOKESPECIAL = 183, INVOKESTATIC = 184, INVOKEINTERFACE = 185, INVOKEDYNAMIC = 186;
    static final int NEW = 187, NEWARRAY = 188, ANEWARRAY = 189, ATHROW = 191, CHECKCAST = 192, INSTANCEOF = 193;
    static final int WIDE = 196, MULTIANEWARRAY = 197, IFNULL = 198, IFNONNULL = 199, GOTO_W = 200, JSR_W = 201;
    static final int INEG = 116, ARRAYLENGTH = 190;
    private static final int[] NONE = {};

    final int offset;
    /** Of a load or a store, the form that takes an operand. */
    int opcode;

    int length = 1;
    /** A local's number, or an index into the constant pool. */
    int operand;
    /** Where it may jump: offsets at first, then indices. A switch has its default last. */
    int[] targets = NONE;

    int[] cases = NONE;
    /** What it pushes or names. */
    Object constant;

    ClassFile.Reference reference;
    /** The first of its edges, if it chooses: falling through and then jumping, or those of `targets`. */
    int edge = -1;
    /** Of a call of `Probe.thrown`, the number of the throw statement. */
    int statement = -1;

    Instruction(ClassFile file, int code, int offset) {
        this.offset = offset;
        int at = code + offset;
        opcode = file.u1(at);
        if (opcode >= 2 && opcode <= 8) {
            constant = opcode - 3;
        } else if (opcode == 9 || opcode == 10) {
            constant = opcode - 9L;
        } else if (opcode >= 11 && opcode <= 13) {
            constant = opcode - 11f;
        } else if (opcode == 14 || opcode == 15) {
            constant = opcode - 14d;
        } else if (opcode == 16 || opcode == SIPUSH) {
            length = opcode - 14;
            constant = opcode == SIPUSH ? (int) file.bytes.getShort(at + 1) : (int) file.bytes.get(at + 1);
        } else if (opcode == LDC) {
            length = 2;
            constant = file.constant(file.u1(at + 1));
        } else if (opcode == LDC_W
                || opcode == LDC2_W
                || opcode == NEW
                || opcode == ANEWARRAY
                || opcode == CHECKCAST
                || opcode == INSTANCEOF
                || opcode == MULTIANEWARRAY) {
            length = opcode == MULTIANEWARRAY ? 4 : 3;
            constant = file.constant(file.u2(at + 1));
        } else if (isLoad() || isStore() || opcode == RET || opcode == NEWARRAY) {
            length = 2;
            operand = file.u1(at + 1);
        } else if (opcode > ALOAD && opcode < IALOAD || opcode > ASTORE && opcode < IASTORE) {
            int general = opcode < IALOAD ? ILOAD : ISTORE;
            operand = (opcode - general - 5) % 4;
            opcode = general + (opcode - general - 5) / 4;
        } else if (opcode == IINC) {
            length = 3;
        } else if (opcode == WIDE) {
            opcode = file.u1(at + 1);
            operand = file.u2(at + 2);
            length = opcode == IINC ? 6 : 4;
        } else if (isConditional() || opcode == GOTO || opcode == JSR) {
            length = 3;
            targets = new int[] {offset + file.bytes.getShort(at + 1)};
        } else if (opcode == GOTO_W || opcode == JSR_W) {
            length = 5;
            targets = new int[] {offset + file.bytes.getInt(at + 1)};
        } else if (isSwitch()) {
            readSwitch(file, code);
        } else if (opcode >= GETSTATIC && opcode <= INVOKEDYNAMIC) {
            length = opcode >= INVOKEINTERFACE ? 5 : 3;
            operand = file.u2(at + 1);
            reference = file.reference(operand);
        }
    }

    private void readSwitch(ClassFile file, int code) {
        int at = code + (offset + 4 & ~3);
        boolean isTable = opcode == TABLESWITCH;
        int first = file.bytes.getInt(at + 4);
        cases = new int[isTable ? file.bytes.getInt(at + 8) - first + 1 : first];
        targets = new int[cases.length + 1];
        for (int i = 0; i < cases.length; i++) {
            cases[i] = isTable ? first + i : file.bytes.getInt(at + 8 + 8 * i);
            targets[i] = offset + file.bytes.getInt(at + 12 + (isTable ? 4 : 8) * i);
        }
        targets[cases.length] = offset + file.bytes.getInt(at);
        length = at - code - offset + (isTable ? 12 + 4 * cases.length : 8 + 8 * cases.length);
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

    boolean isSwitch() {
        return opcode == TABLESWITCH || opcode == LOOKUPSWITCH;
    }

    boolean isCall() {
        return opcode >= INVOKEVIRTUAL && opcode <= INVOKEINTERFACE;
    }

    boolean fallsThrough() {
        return !(opcode == GOTO || opcode == GOTO_W || opcode >= RET && opcode <= RETURN || opcode == ATHROW);
    }

    boolean mayThrow() {
        return isCall()
                || opcode == ATHROW
                || opcode == CHECKCAST
                || opcode >= IALOAD && opcode <= SALOAD
                || opcode >= IASTORE && opcode <= SASTORE;
    }
}
