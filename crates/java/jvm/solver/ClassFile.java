package exlonggen.solver;

import java.io.ByteArrayInputStream;
import java.io.DataInputStream;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.nio.ByteBuffer;
import java.util.ArrayList;
import java.util.List;

/** A class file (JVMS 4), read as far as the solver needs. No bytecode library is in every JDK. */
final class ClassFile {
    /** A field or a method, as an instruction names it. */
    static final class Reference {
        final String owner;
        final String name;
        final String descriptor;

        Reference(String owner, String name, String descriptor) {
            this.owner = owner;
            this.name = name;
            this.descriptor = descriptor;
        }

        String signature() {
            return name + descriptor;
        }

        /** For the user: `File.delete`, or `new Socket`. */
        String spelling() {
            String simple = owner.substring(owner.lastIndexOf('.') + 1);
            return name.equals("<init>") ? "new " + simple : simple + "." + name;
        }
    }

    /** The operand of a class literal, a cast or an `instanceof`. */
    static final class TypeName {
        final String name;

        TypeName(String name) {
            this.name = name;
        }
    }

    final ByteBuffer bytes;
    final int poolCount;
    final int poolEnd;
    /** With dots, as all class names are here. */
    final String name;

    final String superName;
    final int access;
    final List<Routine> methods = new ArrayList<>();
    final List<String> interfaces = new ArrayList<>();
    final List<Reference> fields = new ArrayList<>();
    private final int[] entries;
    private final String[] texts;
    private final List<Integer> bootstraps = new ArrayList<>();

    ClassFile(byte[] data) {
        bytes = ByteBuffer.wrap(data);
        poolCount = u2(8);
        entries = new int[poolCount];
        texts = new String[poolCount];
        int at = 10;
        for (int index = 1; index < poolCount; index++) {
            entries[index] = at + 1;
            int tag = data[at];
            boolean isWide = tag == 5 || tag == 6;
            boolean isShort = tag == 7 || tag == 8 || tag == 16 || tag == 19 || tag == 20;
            at += tag == 1 ? 3 + u2(at + 1) : isWide ? 9 : isShort ? 3 : tag == 15 ? 4 : 5;
            index += isWide ? 1 : 0;
        }
        poolEnd = at;
        access = u2(at);
        name = className(u2(at + 2));
        superName = u2(at + 4) == 0 ? "" : className(u2(at + 4));
        for (int i = 0; i < u2(at + 6); i++) {
            interfaces.add(className(u2(at + 8 + 2 * i)));
        }
        at += 8 + 2 * u2(at + 6);
        int left = u2(at);
        for (at += 2; left > 0; left--) {
            fields.add(new Reference(name, text(u2(at + 2)), text(u2(at + 4))));
            at = skipAttributes(at + 6);
        }
        int count = u2(at);
        for (at += 2; count > 0; count--) {
            methods.add(new Routine(this, at));
            at = skipAttributes(at + 6);
        }
        for (int table : attributes(at, "BootstrapMethods")) {
            for (int i = 0, entry = table + 2; i < u2(table); i++, entry += 4 + 2 * u2(entry + 2)) {
                bootstraps.add(entry);
            }
        }
    }

    int u1(int at) {
        return bytes.get(at) & 0xff;
    }

    int u2(int at) {
        return bytes.getChar(at);
    }

    private int skipAttributes(int at) {
        int left = u2(at);
        for (at += 2; left > 0; left--) {
            at += 6 + bytes.getInt(at + 2);
        }
        return at;
    }

    /** Where the content of each attribute of this name starts, in the table at `at`. */
    List<Integer> attributes(int at, String wanted) {
        List<Integer> found = new ArrayList<>();
        int left = u2(at);
        for (at += 2; left > 0; left--, at += 6 + bytes.getInt(at + 2)) {
            if (text(u2(at)).equals(wanted)) {
                found.add(at + 6);
            }
        }
        return found;
    }

    String text(int index) {
        if (texts[index] == null) {
            int at = entries[index];
            try {
                texts[index] = new DataInputStream(new ByteArrayInputStream(bytes.array(), at, 2 + u2(at))).readUTF();
            } catch (IOException malformed) {
                throw new UncheckedIOException(malformed);
            }
        }
        return texts[index];
    }

    String className(int index) {
        return text(u2(entries[index])).replace('/', '.');
    }

    /** Of a dynamic call, the owner is empty. */
    Reference reference(int index) {
        int at = entries[index];
        int nameAndType = entries[u2(at + 2)];
        String owner = u1(at - 1) == 18 ? "" : className(u2(at));
        return new Reference(owner, text(u2(nameAndType)), text(u2(nameAndType + 2)));
    }

    /** A number, a string, a `TypeName`, the `Reference` of a method handle, or null for any other kind. */
    Object constant(int index) {
        int at = entries[index];
        switch (at == 0 ? 0 : u1(at - 1)) {
            case 3:
                return bytes.getInt(at);
            case 4:
                return bytes.getFloat(at);
            case 5:
                return bytes.getLong(at);
            case 6:
                return bytes.getDouble(at);
            case 7:
                return new TypeName(className(index));
            case 8:
                return text(u2(at));
            case 15:
                return reference(u2(at + 1));
            default:
                return null;
        }
    }

    /** Every field and method that it uses. */
    List<Reference> references() {
        List<Reference> all = new ArrayList<>();
        for (int index = 1; index < poolCount; index++) {
            if (entries[index] != 0 && u1(entries[index] - 1) >= 9 && u1(entries[index] - 1) <= 11) {
                all.add(reference(index));
            }
        }
        return all;
    }

    /** The static arguments of a dynamic call. */
    List<Object> bootstrapArguments(int index) {
        int at = bootstraps.get(u2(entries[index]));
        List<Object> arguments = new ArrayList<>();
        for (int i = 0; i < u2(at + 2); i++) {
            arguments.add(constant(u2(at + 4 + 2 * i)));
        }
        return arguments;
    }

    Routine method(String signature) {
        for (Routine method : methods) {
            if (method.signature.equals(signature)) {
                return method;
            }
        }
        return null;
    }

    String packageName() {
        return name.substring(0, Math.max(0, name.lastIndexOf('.')));
    }

    /** The descriptor of each parameter. */
    static List<String> parameters(String descriptor) {
        List<String> parameters = new ArrayList<>();
        for (int start = 1, end = 1; descriptor.charAt(start) != ')'; start = end) {
            while (descriptor.charAt(end) == '[') {
                end++;
            }
            end = 1 + (descriptor.charAt(end) == 'L' ? descriptor.indexOf(';', end) : end);
            parameters.add(descriptor.substring(start, end));
        }
        return parameters;
    }
}
