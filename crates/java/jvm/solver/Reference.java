package exlonggen.solver;

/** A field or a method, as an instruction names it. */
final class Reference {
    /** With dots. Of a dynamic call, it is empty. */
    final String owner;

    final String name;
    final String descriptor;

    Reference(String owner, String name, String descriptor) {
        this.owner = ClassFile.dotted(owner);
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
