package exlonggen;

import java.nio.ByteBuffer;
import java.nio.charset.StandardCharsets;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.HashMap;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;

/** The constants of a class file (JVMS 4.4), to which more can be added. Texts keep their bytes, one a char. */
final class ConstantPool {
    private static final int UTF8 = 1;
    private static final int CLASS = 7;
    private static final int STRING = 8;
    private static final int FIELD = 9;
    private static final int METHOD = 10;
    private static final int NAME_AND_TYPE = 12;
    /** The size of a constant by its tag; -1 for a tag that means nothing. */
    private static final int[] SIZES = {-1, -1, -1, 4, 4, 8, 8, 2, 2, 4, 4, 4, 4, -1, -1, 3, 2, 4, 4, 2, 2};

    /** The constants that were read, and where in them each starts. */
    private final ByteBuffer read;

    private final Map<Integer, Integer> offsets = new LinkedHashMap<>();
    private final Bytes added = new Bytes();
    private final Map<Integer, String> texts = new HashMap<>();
    private final Map<String, Integer> indexes = new HashMap<>();
    private int count;

    ConstantPool(ByteBuffer in) {
        count = in.getChar();
        int start = in.position();
        for (int index = 1; index < count; index++) {
            offsets.put(index, in.position() - start);
            int tag = in.get();
            if (tag == UTF8) {
                String text = new String(ClassFile.take(in, in.getChar()), StandardCharsets.ISO_8859_1);
                texts.put(index, text);
                indexes.put(text, index);
            } else if (ClassFile.take(in, SIZES[tag]).length == 8) {
                index++;
            }
        }
        read = ByteBuffer.wrap(Arrays.copyOfRange(in.array(), start, in.position()));
    }

    String text(int index) {
        return texts.get(index);
    }

    String className(int index) {
        return text(operand(index, 0));
    }

    /** The string literals. */
    List<String> strings() {
        List<String> strings = new ArrayList<>();
        for (int index : offsets.keySet()) {
            if (read.get(offsets.get(index)) == STRING) {
                strings.add(text(operand(index, 0)));
            }
        }
        return strings;
    }

    /**
     * Leads these members, given as {@code owner.name}, to static methods of those names in {@code hooks}. A static
     * method's reference is changed in place. For a field, and a method of {@code Runtime}, it gives the index of a new
     * one by that of the old, for the instructions to be changed.
     */
    Map<Integer, Integer> redirect(String[] members, String hooks) {
        Map<Integer, Integer> replacements = new HashMap<>();
        for (int index : offsets.keySet()) {
            int tag = read.get(offsets.get(index));
            if (tag != FIELD && tag != METHOD) {
                continue;
            }
            String owner = className(operand(index, 0));
            String name = text(operand(operand(index, 1), 0));
            String type = text(operand(operand(index, 1), 1));
            if (!Arrays.asList(members).contains(owner + "." + name)) {
                continue;
            } else if (tag == FIELD) {
                replacements.put(index, addMethod(hooks, name, "()" + type));
            } else if (owner.equals("java/lang/Runtime")) {
                replacements.put(index, addMethod(hooks, name, "(L" + owner + ";" + type.substring(1)));
            } else {
                read.putChar(offsets.get(index) + 1, (char) addClass(hooks));
            }
        }
        return replacements;
    }

    private int operand(int index, int position) {
        return read.getChar(offsets.get(index) + 1 + 2 * position);
    }

    /** 0 if there is no such text. */
    int indexOf(String text) {
        return indexes.getOrDefault(text, 0);
    }

    int addString(String text) {
        return add(new Bytes().u1(STRING).u2(addText(text)));
    }

    int addClass(String name) {
        return add(new Bytes().u1(CLASS).u2(addText(name)));
    }

    int addMethod(String owner, String name, String descriptor) {
        int member = add(new Bytes().u1(NAME_AND_TYPE).u2(addText(name)).u2(addText(descriptor)));
        return add(new Bytes().u1(METHOD).u2(addClass(owner)).u2(member));
    }

    byte[] bytes() {
        return new Bytes().u2(count).add(read.array()).add(added.array()).array();
    }

    private int addText(String text) {
        return add(new Bytes().u1(UTF8).u2(text.length()).add(text.getBytes(StandardCharsets.ISO_8859_1)));
    }

    private int add(Bytes constant) {
        added.add(constant.array());
        return count++;
    }
}
