package exlonggen;

import java.nio.ByteBuffer;
import java.nio.charset.StandardCharsets;
import java.util.Collections;
import java.util.Map;

/** Two ways to make a class call our hooks. It runs while the JVM loads classes, so it uses no lambda. */
final class Redirects {
    private static final int NOP = 0;
    private static final int GETSTATIC = 0xb2;
    private static final int INVOKEVIRTUAL = 0xb6;
    private static final int INVOKESTATIC = 0xb8;
    private static final int IINC = 0x84;
    private static final int TABLESWITCH = 0xaa;
    private static final int LOOKUPSWITCH = 0xab;
    private static final int WIDE = 0xc4;
    /** Of each instruction, by its opcode (JVMS 6.5). */
    private static final String LENGTHS = "11111111111111112323322222111111111111111111111111111122222111111111"
            + "11111111111111111111111111111111111111111111111111111111111111113111"
            + "111111111111111113333333333333333211111111333333355323113311143355";
    /** Where the instructions start in a Code attribute. It is a multiple of four, as a switch's padding needs. */
    private static final int CODE = 8;
    /** A call and a {@code nop}, so that a switch keeps its padding. */
    private static final int PROLOGUE = 4;

    private Redirects() {}

    /**
     * Each use of these members, given as {@code owner.name}, becomes a call of the method of that name in
     * {@code hooks}. No instruction moves. Null if the class uses none.
     */
    static byte[] redirect(byte[] bytes, String[] members, String hooks) {
        String text = new String(bytes, StandardCharsets.ISO_8859_1);
        boolean mayUse = false;
        for (String member : members) {
            mayUse |= text.contains(member.substring(member.indexOf('.') + 1));
        }
        if (!mayUse) {
            return null;
        }
        return new ClassFile(bytes) {
            private final Map<Integer, Integer> calls = pool.redirect(members, hooks);

            @Override
            ByteBuffer rewriteCode(ByteBuffer code, int access, String name, String descriptor) {
                for (int at = CODE; !calls.isEmpty() && at < CODE + code.getInt(4); at += length(code, at)) {
                    int opcode = code.get(at) & 0xff;
                    boolean isUse = opcode == GETSTATIC || opcode == INVOKEVIRTUAL;
                    Integer call = isUse ? calls.get((int) code.getChar(at + 1)) : null;
                    if (call != null) {
                        code.put(at, (byte) INVOKESTATIC).putChar(at + 1, (char) (int) call);
                    }
                }
                return code;
            }
        }.rewrite();
    }

    private static int length(ByteBuffer code, int at) {
        int table = at + 4 & ~3;
        switch (code.get(at) & 0xff) {
            case TABLESWITCH:
                return table + 12 + 4 * (code.getInt(table + 8) - code.getInt(table + 4) + 1) - at;
            case LOOKUPSWITCH:
                return table + 8 + 8 * code.getInt(table + 4) - at;
            case WIDE:
                return (code.get(at + 1) & 0xff) == IINC ? 6 : 4;
            default:
                return LENGTHS.charAt(code.get(at) & 0xff) - '0';
        }
    }

    /** Each method whose name stands between spaces in {@code names} first calls {@code enter} in {@code hooks}. */
    static byte[] guard(byte[] bytes, String names, String hooks) {
        return new ClassFile(bytes) {
            private final int enter = pool.addMethod(hooks, "enter", "()V");

            @Override
            ByteBuffer rewriteCode(ByteBuffer code, int access, String name, String descriptor) {
                if (!names.contains(" " + name + " ")) {
                    return code;
                }
                Bytes out = new Bytes().add(take(code, 4));
                byte[] instructions = take(code, code.getInt());
                out.u4(PROLOGUE + instructions.length).u1(INVOKESTATIC).u2(enter).u1(NOP).add(instructions);
                int handlers = code.getChar();
                out.u2(handlers);
                for (int field = 0; field < 4 * handlers; field++) {
                    out.u2(code.getChar() + (field % 4 == 3 ? 0 : PROLOGUE));
                }
                int table = pool.indexOf("StackMapTable");
                ByteBuffer frames = readAttributes(code).get(table);
                writeAttributes(
                        frames == null
                                ? Collections.emptyMap()
                                : Collections.singletonMap(table, StackMap.shifted(frames, PROLOGUE)),
                        out);
                return ByteBuffer.wrap(out.array());
            }
        }.rewrite();
    }
}
