package exlonggen;

import java.io.ByteArrayOutputStream;

/** Part of a class file, being written. */
final class Bytes {
    private final ByteArrayOutputStream out = new ByteArrayOutputStream();

    Bytes u1(int value) {
        out.write(value);
        return this;
    }

    Bytes u2(int value) {
        if (value >>> 16 != 0) {
            throw new IllegalStateException("too large for a class file");
        }
        return u1(value >>> 8).u1(value);
    }

    Bytes u4(int value) {
        return u2(value >>> 16).u2(value & 0xffff);
    }

    Bytes add(byte[] bytes) {
        return add(bytes, 0, bytes.length);
    }

    Bytes add(byte[] bytes, int start, int end) {
        out.write(bytes, start, end - start);
        return this;
    }

    int size() {
        return out.size();
    }

    byte[] array() {
        return out.toByteArray();
    }
}
