package exlonggen.solver;

import static org.objectweb.asm.Opcodes.*;

import java.lang.reflect.Constructor;
import java.util.function.IntFunction;
import org.objectweb.asm.ClassWriter;
import org.objectweb.asm.Type;
import org.objectweb.asm.commons.GeneratorAdapter;
import org.objectweb.asm.commons.Method;

/** Generates the class that stands for a stub while the search runs. */
final class StubClass {
    private static final Type ANSWERS = Type.getType(IntFunction.class);

    private StubClass() {}

    /** Defines a subclass whose constructor takes one more argument: the function that its methods ask. */
    static Constructor<?> define(Stub stub, ProjectLoader loader) {
        String name = (Types.isUnderTest(stub.type) ? "" : "stubs.") + stub.type.getName() + "$Stub" + stub.number;
        Type self = Type.getObjectType(name.replace('.', '/'));
        Type parent = Type.getType(stub.constructor.getDeclaringClass());
        String[] interfaces = stub.type.isInterface() ? new String[] {Type.getInternalName(stub.type)} : null;
        ClassWriter writer = new ClassWriter(ClassWriter.COMPUTE_MAXS);
        int access = ACC_PUBLIC | ACC_SUPER | ACC_SYNTHETIC;
        writer.visit(V1_8, access, self.getInternalName(), null, parent.getInternalName(), interfaces);
        writer.visitField(ACC_PRIVATE, "answers", ANSWERS.getDescriptor(), null, null);

        Method inherited = Method.getMethod(stub.constructor);
        Method own = new Method("<init>", inherited.getDescriptor().replace(")", ANSWERS + ")"));
        GeneratorAdapter code = new GeneratorAdapter(ACC_PUBLIC, own, null, null, writer);
        // The field is set first, since the parent's constructor may call the methods.
        code.loadThis();
        code.loadArg(stub.constructor.getParameterCount());
        code.putField(self, "answers", ANSWERS);
        code.loadThis();
        code.loadArgs(0, stub.constructor.getParameterCount());
        code.invokeConstructor(parent, inherited);
        code.returnValue();
        code.endMethod();

        for (int i = 0; i < stub.methods.size(); i++) {
            Method method = Method.getMethod(stub.methods.get(i));
            code = new GeneratorAdapter(ACC_PUBLIC, method, null, null, writer);
            code.loadThis();
            code.getField(self, "answers", ANSWERS);
            code.push(i);
            code.invokeInterface(ANSWERS, Method.getMethod("Object apply(int)"));
            code.unbox(method.getReturnType());
            code.returnValue();
            code.endMethod();
        }
        return loader.define(name, writer.toByteArray()).getConstructors()[0];
    }
}
