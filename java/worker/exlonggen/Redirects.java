package exlonggen;

import java.nio.ByteBuffer;
import java.nio.charset.StandardCharsets;
import java.util.Collections;
import java.util.List;

/** Two ways to make a class call our hooks. It runs while the JVM loads classes, so it uses no lambda. */
final class Redirects {
    private static final int NOP = 0;
    private static final int GETSTATIC = 0xb2;
    private static final int INVOKESTATIC = 0xb8;
    /** A call and a {@code nop}, so that a switch keeps its padding. */
    private static final int PROLOGUE = 4;

    private Redirects() {}

    /**
     * Each use of these static members, given as {@code owner.name}, becomes a call of the method of that name in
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
            private final List<Integer> fields = pool.redirect(members, hooks);

            @Override
            ByteBuffer rewriteCode(ByteBuffer code, int access, String name, String descriptor) {
                // Only a few short classes of the JDK have such fields, and no operand of theirs looks like this.
                for (int at = 8; !fields.isEmpty() && at + 2 < 8 + code.getInt(4); at++) {
                    if (code.get(at) == (byte) GETSTATIC && fields.contains((int) code.getChar(at + 1))) {
                        code.put(at, (byte) INVOKESTATIC);
                    }
                }
                return code;
            }
        }.rewrite();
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
