package exlonggen.solver;

import java.lang.reflect.Modifier;
import java.util.ArrayList;
import java.util.List;

/** A method or a constructor in a class file. */
final class Routine {
    /** A row of the exception table, with indices of instructions. */
    static final class Handler {
        int start;
        int end;
        int target;
        /** In the constant pool; 0 for `finally`. */
        int type;

        int edge;
    }

    final ClassFile file;
    final int access;
    final String name;
    final String descriptor;
    final String signature;
    final boolean isDeprecated;
    /** Where the content of its Code attribute starts, or 0. */
    final int start;

    final List<Handler> handlers = new ArrayList<>();
    /** The edge of entering it. Its other edges follow, up to `endEdge`. */
    int edge = -1;

    int endEdge = -1;
    private final int attributes;
    private Instruction[] code;
    private int[] indices;

    Routine(ClassFile file, int at) {
        this.file = file;
        access = file.u2(at);
        name = file.text(file.u2(at + 2));
        descriptor = file.text(file.u2(at + 4));
        signature = name + descriptor;
        attributes = at + 6;
        isDeprecated = !file.attributes(attributes, "Deprecated").isEmpty();
        List<Integer> bodies = file.attributes(attributes, "Code");
        start = bodies.isEmpty() ? 0 : bodies.get(0);
    }

    ClassFile.Reference reference() {
        return new ClassFile.Reference(file.name, name, descriptor);
    }

    /** The simple name of each parameter's type. */
    List<String> simpleParameters() {
        List<String> parameters = ClassFile.parameters(descriptor);
        parameters.replaceAll(Routine::simpleName);
        return parameters;
    }

    private static String simpleName(String descriptor) {
        if (descriptor.startsWith("[")) {
            return simpleName(descriptor.substring(1)) + "[]";
        }
        int primitive = "ZBSCIJFD".indexOf(descriptor);
        return primitive >= 0
                ? "boolean byte short char int long float double".split(" ")[primitive]
                : descriptor.replaceAll("^L(.*[/$])?|;", "");
    }

    boolean isStatic() {
        return Modifier.isStatic(access);
    }

    boolean isConstructor() {
        return name.equals("<init>");
    }

    boolean isInitializer() {
        return name.equals("<clinit>");
    }

    boolean isSynthetic() {
        return (access & 0x1000) != 0;
    }

    /** The simple name of its first annotation, or "". */
    String annotation() {
        for (int at : file.attributes(attributes, "RuntimeVisibleAnnotations")) {
            return file.text(file.u2(at + 2)).replaceAll(".*/|;", "");
        }
        return "";
    }

    int codeLength() {
        return start == 0 ? 0 : file.bytes.getInt(start + 4);
    }

    List<Integer> codeAttributes(String wanted) {
        int table = start + 8 + codeLength();
        return start == 0 ? new ArrayList<>() : file.attributes(table + 2 + 8 * file.u2(table), wanted);
    }

    /** The index of the instruction at an offset, or their number at the end. */
    int indexAt(int offset) {
        return indices[offset];
    }

    Instruction[] code() {
        if (code == null) {
            decode();
        }
        return code;
    }

    private void decode() {
        List<Instruction> read = new ArrayList<>();
        indices = new int[codeLength() + 1];
        for (int offset = 0; offset < codeLength(); offset += read.get(read.size() - 1).length) {
            indices[offset] = read.size();
            read.add(new Instruction(file, start + 8, offset));
        }
        indices[codeLength()] = read.size();
        code = read.toArray(new Instruction[0]);
        for (Instruction instruction : code) {
            for (int i = 0; i < instruction.targets.length; i++) {
                instruction.targets[i] = indices[instruction.targets[i]];
            }
        }
        int table = start + 8 + codeLength();
        for (int i = 0, at = table + 2; start != 0 && i < file.u2(table); i++, at += 8) {
            Handler handler = new Handler();
            handler.start = indices[file.u2(at)];
            handler.end = indices[file.u2(at + 2)];
            handler.target = indices[file.u2(at + 4)];
            handler.type = file.u2(at + 6);
            handlers.add(handler);
        }
    }

    /** Null if the class was compiled without the names of locals. */
    String parameterName(int index) {
        int slot = isStatic() ? 0 : 1;
        for (String earlier : ClassFile.parameters(descriptor).subList(0, index)) {
            slot += earlier.equals("J") || earlier.equals("D") ? 2 : 1;
        }
        for (int table : codeAttributes("LocalVariableTable")) {
            for (int i = 0, at = table + 2; i < file.u2(table); i++, at += 10) {
                if (file.u2(at) == 0 && file.u2(at + 8) == slot) {
                    return file.text(file.u2(at + 4));
                }
            }
        }
        return null;
    }
}
