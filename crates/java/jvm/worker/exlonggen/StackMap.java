package exlonggen;

import java.lang.reflect.Modifier;
import java.nio.ByteBuffer;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;

/** The types that the verifier expects at the jump targets of one method (JVMS 4.7.4). */
final class StackMap {
    private static final int UNINITIALIZED_THIS = 6;
    private static final int OBJECT = 7;
    private static final int UNINITIALIZED = 8;
    private static final int SAME_LOCALS_ONE_ITEM = 64;
    private static final int SAME_LOCALS_ONE_ITEM_EXTENDED = 247;
    private static final int SAME_EXTENDED = 251;
    private static final int FULL = 255;

    private final ConstantPool pool;
    private final String descriptor;
    private List<byte[]> locals = new ArrayList<>();

    StackMap(ConstantPool pool, int thisClass, int access, String name, String descriptor) {
        this.pool = pool;
        this.descriptor = descriptor;
        if (!Modifier.isStatic(access)) {
            locals.add(name.equals("<init>") ? new byte[] {UNINITIALIZED_THIS} : object(thisClass));
        }
    }

    /** The table with a copy of the frame at each key of {@code copies} at its value. The values rise past the end. */
    ByteBuffer withCopies(ByteBuffer table, Map<Integer, Integer> copies) {
        addParameters();
        Map<Integer, byte[]> frames = new HashMap<>();
        int count = table.getChar();
        int offset = -1;
        for (int left = count; left > 0; left--) {
            int kind = table.get() & 0xff;
            offset += 1 + (kind < SAME_LOCALS_ONE_ITEM_EXTENDED ? kind % SAME_LOCALS_ONE_ITEM : table.getChar());
            List<byte[]> stack = readFrame(kind, table);
            if (copies.containsKey(offset)) {
                Bytes frame = new Bytes();
                locals.forEach(frame.u2(locals.size())::add);
                stack.forEach(frame.u2(stack.size())::add);
                frames.put(offset, frame.array());
            }
        }
        Bytes out = new Bytes().u2(count + copies.size()).add(table.array(), 2, table.limit());
        for (Map.Entry<Integer, Integer> copy : copies.entrySet()) {
            out.u1(FULL).u2(copy.getValue() - offset - 1).add(frames.get(copy.getKey()));
            offset = copy.getValue();
        }
        return ByteBuffer.wrap(out.array());
    }

    /** The table of a method whose instructions have all moved by {@code distance}. */
    static ByteBuffer shifted(ByteBuffer table, int distance) {
        int count = table.getChar();
        Bytes out = new Bytes().u2(count);
        for (int frame = 0; frame < count; frame++) {
            int kind = table.get() & 0xff;
            boolean isShort = kind < SAME_LOCALS_ONE_ITEM_EXTENDED;
            int offset = isShort ? kind % SAME_LOCALS_ONE_ITEM : table.getChar();
            kind = !isShort ? kind : kind < SAME_LOCALS_ONE_ITEM ? SAME_EXTENDED : SAME_LOCALS_ONE_ITEM_EXTENDED;
            out.u1(kind).u2(offset + (frame == 0 ? distance : 0));
            for (int list = 0; list < (kind == FULL ? 2 : 1); list++) {
                int size = kind == SAME_LOCALS_ONE_ITEM_EXTENDED ? 1 : Math.max(0, kind - SAME_EXTENDED);
                if (kind == FULL) {
                    size = table.getChar();
                    out.u2(size);
                }
                for (byte[] type : readTypes(table, size)) {
                    if (type[0] == UNINITIALIZED) {
                        out.u1(UNINITIALIZED).u2(ByteBuffer.wrap(type).getChar(1) + distance);
                    } else {
                        out.add(type);
                    }
                }
            }
        }
        return ByteBuffer.wrap(out.array());
    }

    /** Brings the locals up to date, and gives the stack. */
    private List<byte[]> readFrame(int kind, ByteBuffer table) {
        if (kind == FULL) {
            locals = readTypes(table, table.getChar());
            return readTypes(table, table.getChar());
        } else if (kind <= SAME_LOCALS_ONE_ITEM_EXTENDED) {
            return readTypes(table, kind < SAME_LOCALS_ONE_ITEM ? 0 : 1);
        } else if (kind < SAME_EXTENDED) {
            locals.subList(locals.size() - (SAME_EXTENDED - kind), locals.size()).clear();
        } else {
            locals.addAll(readTypes(table, kind - SAME_EXTENDED));
        }
        return new ArrayList<>();
    }

    private static List<byte[]> readTypes(ByteBuffer table, int count) {
        List<byte[]> types = new ArrayList<>();
        while (types.size() < count) {
            types.add(ClassFile.take(table, table.get(table.position()) >= OBJECT ? 3 : 1));
        }
        return types;
    }

    private void addParameters() {
        for (int start = 1, end; descriptor.charAt(start) != ')'; start = end + 1) {
            end = start;
            while (descriptor.charAt(end) == '[') {
                end++;
            }
            end = descriptor.charAt(end) == 'L' ? descriptor.indexOf(';', end) : end;
            if (descriptor.charAt(start) == '[') {
                locals.add(object(pool.addClass(descriptor.substring(start, end + 1))));
            } else if (descriptor.charAt(start) == 'L') {
                locals.add(object(pool.addClass(descriptor.substring(start + 1, end))));
            } else {
                // The tags 2, 3 and 4 are float, double and long; 1 is any other primitive.
                locals.add(new byte[] {(byte) ("FDJ".indexOf(descriptor.charAt(start)) + 2)});
            }
        }
    }

    private static byte[] object(int classIndex) {
        return new Bytes().u1(OBJECT).u2(classIndex).array();
    }
}
