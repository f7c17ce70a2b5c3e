package exlonggen;

import java.nio.ByteBuffer;
import java.nio.charset.StandardCharsets;
import java.util.HashMap;
import java.util.Map;

/** The constants of a class file (JVMS 4.4), to which more can be added. Texts keep their bytes, one a char. */
final class ConstantPool {
    private static final int UTF8 = 1;
    private static final int CLASS = 7;
    private static final int STRING = 8;
    private static final int METHOD = 10;
    private static final int NAME_AND_TYPE = 12;
    /** The size of a constant by its tag; -1 for a tag that means nothing. */
    private static final int[] SIZES = {-1, -1, -1, 4, 4, 8, 8, 2, 2, 4, 4, 4, 4, -1, -1, 3, 2, 4, 4, 2, 2};

    private final Bytes entries = new Bytes();
    private final Map<Integer, String> texts = new HashMap<>();
    private final Map<String, Integer> indexes = new HashMap<>();
    private final Map<Integer, Integer> classNames = new HashMap<>();
    private int count;

    ConstantPool(ByteBuffer in) {
        count = in.getChar();
        int start = in.position();
        for (int index = 1; index < count; index++) {
            int tag = in.get();
            if (tag == UTF8) {
                String text = new String(Catches.take(in, in.getChar()), StandardCharsets.ISO_8859_1);
                texts.put(index, text);
                indexes.put(text, index);
            } else if (tag == CLASS) {
                classNames.put(index, (int) in.getChar());
            } else if (Catches.take(in, SIZES[tag]).length == 8) {
                index++;
            }
        }
        entries.add(in.array(), start, in.position());
    }

    String text(int index) {
        return texts.get(index);
    }

    String className(int index) {
        return text(classNames.get(index));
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
        return new Bytes().u2(count).add(entries.array()).array();
    }

    private int addText(String text) {
        return add(new Bytes().u1(UTF8).u2(text.length()).add(text.getBytes(StandardCharsets.ISO_8859_1)));
    }

    private int add(Bytes constant) {
        entries.add(constant.array());
        return count++;
    }
}
