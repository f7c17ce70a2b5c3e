package exlonggen.solver;

import java.lang.reflect.Method;
import java.lang.reflect.Modifier;
import java.lang.reflect.Type;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.Map;

/** Writes a stub as a lambda or an anonymous class, with four spaces for each level of indentation. */
final class StubPrinter {
    private final Node node;
    private final Stub stub;
    private final Printer printer;
    private final JavaText words;
    private final int release;
    private int nextOperand;

    StubPrinter(Node node, Printer printer) {
        this.node = node;
        this.printer = printer;
        words = printer.words;
        release = printer.release;
        stub = node.op.stub;
    }

    /** `bindings` holds what its place says of its class's type variables. */
    Printer.Code print(Map<Type, Type> bindings) {
        Type[] arguments = Arrays.stream(stub.type.getTypeParameters())
                .map(variable -> bindings.getOrDefault(variable, Types.usual(variable)))
                .toArray(Type[]::new);
        Type type = Types.applied(stub.type, arguments);
        type = words.canName(type) && Arrays.stream(arguments).noneMatch(Types::isRaw) && answersFit(type)
                ? type
                : stub.type;
        List<Printer.Code> given = new ArrayList<>();
        for (; nextOperand < stub.constructor.getParameterCount(); nextOperand++) {
            given.add(printer.fitted(
                    node.operands[nextOperand], within(type, node.op.parameters[nextOperand], stub.type)));
        }
        boolean isLambda = release >= 8
                && stub.type.isInterface()
                && !stub.type.isAnnotation()
                && stub.methods.size() == 1
                && stub.methods.get(0).getTypeParameters().length == 0;
        return new Printer.Code(isLambda ? lambda(type) : anonymous(type, given), type);
    }

    private boolean answersFit(Type type) {
        for (int i = stub.constructor.getParameterCount(); i < node.operands.length; i++) {
            Class<?> wanted = Types.boxed(Types.erase(within(type, node.op.parameters[i], stub.type)));
            if (!node.operands[i].isNull() && !wanted.isAssignableFrom(Types.boxed(node.operands[i].type))) {
                return false;
            }
        }
        return true;
    }

    /** A type that a member of `declaring` mentions, as the stub's class sees it. */
    private static Type within(Type stubType, Type mentioned, Class<?> declaring) {
        Type seen = Types.substitute(mentioned, Types.bindings(Types.as(stubType, declaring)));
        return Types.isRaw(stubType) || Types.hasVariable(seen)
                ? Types.erase(Types.isRaw(stubType) ? mentioned : seen)
                : seen;
    }

    private Type within(Type stubType, Type mentioned, Method method) {
        Type seen = within(stubType, mentioned, method.getDeclaringClass());
        return method.getTypeParameters().length > 0 ? Types.erase(seen) : seen;
    }

    /** The statement that throws, or null. */
    private String failure(int method) {
        Class<?> kind = stub.failures.get(method);
        return kind == null
                ? null
                : "throw new " + words.type(kind)
                        + (Stub.maker(kind).getParameterCount() == 0 ? "();" : "(\"failed\");");
    }

    private String answer(Type type, int index) {
        Method method = stub.methods.get(index);
        return stub.answers(index)
                ? printer.fitted(node.operands[nextOperand++], within(type, method.getGenericReturnType(), method)).text
                : null;
    }

    private String lambda(Type type) {
        String names = String.join(", ", JavaText.parameters(stub.methods.get(0)));
        String answer = answer(type, 0);
        String body = answer != null ? answer : failure(0) == null ? "{}" : "{\n    " + failure(0) + "\n}";
        return (stub.methods.get(0).getParameterCount() == 1 ? names : "(" + names + ")") + " -> " + body;
    }

    private String anonymous(Type type, List<Printer.Code> arguments) {
        List<String> members = new ArrayList<>();
        for (int i = 0; i < stub.methods.size(); i++) {
            Method method = stub.methods.get(i);
            List<String> parameters = JavaText.parameters(method);
            for (int j = 0; j < parameters.size(); j++) {
                parameters.set(
                        j,
                        words.type(within(type, method.getGenericParameterTypes()[j], method)) + " "
                                + parameters.get(j));
            }
            Class<?> kind = stub.failures.get(i);
            boolean isChecked = kind != null
                    && !RuntimeException.class.isAssignableFrom(kind)
                    && !Error.class.isAssignableFrom(kind);
            String answer = answer(type, i);
            String statement = answer != null ? "return " + answer + ";" : failure(i);
            String access = Modifier.toString(method.getModifiers() & (Modifier.PUBLIC | Modifier.PROTECTED));
            members.add("    @" + words.type(Override.class) + "\n    " + (access.isEmpty() ? "" : access + " ")
                    + words.type(within(type, method.getGenericReturnType(), method))
                    + " " + method.getName() + "(" + String.join(", ", parameters) + ")"
                    + (isChecked ? " throws " + words.type(kind) : "")
                    + (statement == null ? " {}\n" : " {\n        " + statement + "\n    }\n"));
        }
        return "new " + words.type(type) + "(" + Printer.join(arguments) + ") {"
                + (members.isEmpty() ? "" : "\n" + String.join("\n", members)) + "}";
    }
}
