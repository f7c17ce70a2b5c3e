package exlonggen.solver;

import exlonggen.Bytecode;
import java.nio.charset.StandardCharsets;
import java.util.ArrayList;
import java.util.List;
import org.objectweb.asm.ClassReader;
import org.objectweb.asm.tree.ClassNode;

/** A compiled class, as far as the solver needs it. */
final class ClassFile {
    /** The tags of the constant pool's references to fields, methods and methods of interfaces. */
    private static final int FIELD_TAG = 9, INTERFACE_METHOD_TAG = 11;

    final byte[] bytes;
    /** With dots, as all class names are here. */
    final String name;

    final String superName;
    final int access;
    final List<String> interfaces = new ArrayList<>();
    private final List<Reference> fields = new ArrayList<>();
    private List<CompiledMethod> methods;

    ClassFile(byte[] bytes) {
        this.bytes = bytes;
        ClassReader reader = Bytecode.reader(bytes);
        access = reader.getAccess();
        name = dotted(reader.getClassName());
        superName = reader.getSuperName() == null ? "" : dotted(reader.getSuperName());
        for (String parent : reader.getInterfaces()) {
            interfaces.add(dotted(parent));
        }
    }

    static String dotted(String internalName) {
        return internalName.replace('/', '.');
    }

    /** Members are read on first use, since most test classes are never needed. */
    private void readMembers() {
        if (methods == null) {
            methods = new ArrayList<>();
            ClassNode node = new ClassNode();
            try {
                Bytecode.reader(bytes).accept(node, ClassReader.SKIP_FRAMES);
            } catch (RuntimeException damaged) {
                // The JVM will not load it either.
                return;
            }
            node.fields.forEach(field -> fields.add(new Reference(name, field.name, field.desc)));
            node.methods.forEach(method -> methods.add(new CompiledMethod(this, method)));
        }
    }

    List<Reference> fields() {
        readMembers();
        return fields;
    }

    List<CompiledMethod> methods() {
        readMembers();
        return methods;
    }

    /** Every field and method that it uses. */
    List<Reference> references() {
        ClassReader reader = Bytecode.reader(bytes);
        char[] buffer = new char[reader.getMaxStringLength()];
        List<Reference> all = new ArrayList<>();
        for (int offset : Bytecode.constants(reader, FIELD_TAG, INTERFACE_METHOD_TAG)) {
            int member = reader.getItem(reader.readUnsignedShort(offset + 2));
            String owner = reader.readClass(offset, buffer);
            all.add(new Reference(owner, reader.readUTF8(member, buffer), reader.readUTF8(member + 2, buffer)));
        }
        return all;
    }

    CompiledMethod method(String signature) {
        for (CompiledMethod method : methods()) {
            if (method.signature.equals(signature)) {
                return method;
            }
        }
        return null;
    }

    /** Whether this is in its constant pool, as a part of a name. */
    boolean mentions(String name) {
        return holds(name.replace('.', '/'));
    }

    boolean holds(String text) {
        return new String(bytes, StandardCharsets.ISO_8859_1).contains(text);
    }

    String packageName() {
        return name.substring(0, Math.max(0, name.lastIndexOf('.')));
    }
}
