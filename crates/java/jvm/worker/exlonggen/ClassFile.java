package exlonggen;

import java.nio.ByteBuffer;
import java.util.LinkedHashMap;
import java.util.Map;

/** A class file whose methods can be given other code. */
abstract class ClassFile {
    final ConstantPool pool;
    final int thisClass;
    /** With the folders of its package. */
    final String sourceFile;

    private final ByteBuffer in;
    private final int afterPool;
    private final int methods;
    private final int attributes;

    ClassFile(byte[] bytes) {
        in = ByteBuffer.wrap(bytes);
        take(in, 8);
        pool = new ConstantPool(in);
        afterPool = in.position();
        take(in, 2);
        thisClass = in.getChar();
        take(in, 2);
        take(in, 2 * in.getChar());
        skipMembers();
        methods = in.position();
        skipMembers();
        attributes = in.position();
        ByteBuffer source = readAttributes(in).get(pool.indexOf("SourceFile"));
        String name = pool.className(thisClass);
        sourceFile = name.substring(0, name.lastIndexOf('/') + 1) + (source == null ? "" : pool.text(source.getChar()));
    }

    /** The content of a method's new Code attribute, which may be the old one. */
    abstract ByteBuffer rewriteCode(ByteBuffer code, int access, String name, String descriptor);

    byte[] rewrite() {
        Bytes rest = new Bytes().add(in.array(), afterPool, methods + 2);
        ByteBuffer from = ByteBuffer.wrap(in.array(), methods, attributes - methods);
        for (int left = from.getChar(); left > 0; left--) {
            int access = from.getChar();
            int name = from.getChar();
            int descriptor = from.getChar();
            Map<Integer, ByteBuffer> own = readAttributes(from);
            int code = pool.indexOf("Code");
            if (own.containsKey(code)) {
                own.put(code, rewriteCode(own.get(code), access, pool.text(name), pool.text(descriptor)));
            }
            writeAttributes(own, rest.u2(access).u2(name).u2(descriptor));
        }
        rest.add(in.array(), attributes, in.limit());
        return new Bytes().add(in.array(), 0, 8).add(pool.bytes()).add(rest.array()).array();
    }

    private void skipMembers() {
        for (int left = in.getChar(); left > 0; left--) {
            take(in, 6);
            readAttributes(in);
        }
    }

    /** By the index of their names. */
    static Map<Integer, ByteBuffer> readAttributes(ByteBuffer from) {
        Map<Integer, ByteBuffer> attributes = new LinkedHashMap<>();
        for (int left = from.getChar(); left > 0; left--) {
            attributes.put((int) from.getChar(), ByteBuffer.wrap(take(from, from.getInt())));
        }
        return attributes;
    }

    static void writeAttributes(Map<Integer, ByteBuffer> attributes, Bytes out) {
        out.u2(attributes.size());
        for (Map.Entry<Integer, ByteBuffer> attribute : attributes.entrySet()) {
            out.u2(attribute.getKey()).u4(attribute.getValue().limit()).add(attribute.getValue().array());
        }
    }

    static byte[] take(ByteBuffer from, int count) {
        byte[] bytes = new byte[count];
        from.get(bytes);
        return bytes;
    }
}
