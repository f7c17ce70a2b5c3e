package exlonggen.solver;

import java.io.ByteArrayOutputStream;
import java.io.DataOutputStream;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.util.HashMap;
import java.util.Map;

/** A part of a class file that is being written. */
class Bytes extends ByteArrayOutputStream {
    Bytes u1(int value) {
        write(value);
        return this;
    }

    Bytes u2(int value) {
        return u1(value >> 8).u1(value);
    }

    Bytes u4(int value) {
        return u2(value >> 16).u2(value);
    }

    Bytes add(Bytes other) {
        write(other.buf, 0, other.count);
        return this;
    }

    Bytes copy(ClassFile file, int from, int to) {
        write(file.bytes.array(), from, to - from);
        return this;
    }

    /** The entries that are added to a constant pool. */
    static final class Pool extends Bytes {
        int next;
        private final Map<String, Integer> known = new HashMap<>();

        Pool(int next) {
            this.next = next;
        }

        int text(String text) {
            return known.computeIfAbsent("text " + text, key -> {
                try {
                    new DataOutputStream(u1(1)).writeUTF(text);
                } catch (IOException tooLong) {
                    throw new UncheckedIOException(tooLong);
                }
                return next++;
            });
        }

        private int entry(int tag, int value) {
            return known.computeIfAbsent(tag + " " + value, key -> {
                if (tag == 7) {
                    u1(tag).u2(value);
                } else {
                    u1(tag).u4(value);
                }
                return next++;
            });
        }

        int integer(int value) {
            return entry(3, value);
        }

        int type(String name) {
            return entry(7, text(name.replace('.', '/')));
        }

        int field(String owner, String name, String descriptor) {
            return entry(9, type(owner) << 16 | entry(12, text(name) << 16 | text(descriptor)));
        }

        int interfaceMethod(String owner, String name, String descriptor) {
            return entry(11, type(owner) << 16 | entry(12, text(name) << 16 | text(descriptor)));
        }

        int method(String owner, String name, String descriptor) {
            return entry(10, type(owner) << 16 | entry(12, text(name) << 16 | text(descriptor)));
        }
    }
}
