package exlonggen.solver;

import java.lang.reflect.Executable;
import java.lang.reflect.Modifier;
import java.lang.reflect.Type;
import java.lang.reflect.TypeVariable;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.regex.Matcher;
import java.util.stream.Collectors;

/** Writes a program as Java statements and one last call. Where generic types do not work out, it casts to raw ones. */
final class Printer {
    /** A longer argument or receiver gets a variable. */
    private static final int MAX_INLINE = 72;

    /** An expression and its static type, which is null for `null`. */
    static final class Code {
        final String text;
        final Type type;

        Code(String text, Type type) {
            this.text = text;
            this.type = type;
        }

        Class<?> erased() {
            return type == null ? null : Types.erase(type);
        }
    }

    final List<String> statements = new ArrayList<>();
    final String call;
    /** `Exception`, `Throwable`, or null if nothing checked is thrown. */
    String setUpThrows;

    String callThrows;
    /** How many it took; one to a raw type counts as several. */
    int casts;

    private final JavaText words;
    private final int release;
    private final Map<Node, Integer> uses = new HashMap<>();
    private final Map<Node, Code> variables = new HashMap<>();
    private final Map<Node, String> roles = new HashMap<>();
    private final Node last;

    Printer(Program program, JavaText words, int release) {
        this.words = words;
        this.release = release;
        last = program.last();
        for (Node node : program.nodes()) {
            for (int i = 0; i < node.operands.length; i++) {
                uses.merge(node.operands[i], 1, Integer::sum);
                if (node.op != null && node.op.parameterName(i) != null) {
                    roles.put(node.operands[i], node.op.parameterName(i));
                }
            }
        }
        for (Node step : program.setUp()) {
            if (uses.containsKey(step) || step.is(Op.Kind.FIELD) || step.op == null) {
                uses.merge(step, 2, Integer::sum);
                operand(step, null, true);
            } else if (!variables.containsKey(step)) {
                String text = expression(step, null).text;
                statements.add(text + ";");
            }
        }
        call = expression(last, null).text;
    }

    private static String checked(Op op, String known) {
        for (Class<?> thrown :
                op.member instanceof Executable ? ((Executable) op.member).getExceptionTypes() : new Class<?>[0]) {
            if (!RuntimeException.class.isAssignableFrom(thrown)
                    && !Error.class.isAssignableFrom(thrown)
                    && !"Throwable".equals(known)) {
                known = Exception.class.isAssignableFrom(thrown) ? "Exception" : "Throwable";
            }
        }
        return known;
    }

    /** Whether it is data, which may stand inside the assertion: nothing of the project runs for it. */
    private static boolean isData(Node node) {
        return node.isConstant()
                || (node.op == null
                                || Types.isJdk(node.op.owner)
                                        && !node.is(Op.Kind.STUB)
                                        && checked(node.op, null) == null)
                        && Arrays.stream(node.operands).allMatch(Printer::isData);
    }

    private Code operand(Node node, Type wanted, boolean needsVariable) {
        Code code = variables.get(node);
        if (code != null) {
            return code;
        }
        code = expression(node, wanted);
        if (node.isConstant()
                || !needsVariable
                        && uses.get(node) == 1
                        && code.text.length() <= MAX_INLINE
                        && !node.is(Op.Kind.STUB)) {
            return code;
        }
        Type type = nameable(code.type);
        boolean isGeneral = wanted != null
                && !Types.hasVariable(wanted)
                && Types.erase(wanted).isInterface()
                && Types.isJdk(Types.erase(type))
                && !node.is(Op.Kind.STUB)
                && uses.get(node) == 1
                && Types.isAssignable(type, wanted)
                && Types.arguments(wanted).length > 0;
        type = isGeneral ? nameable(Types.as(type, Types.erase(wanted))) : type;
        String name = words.variable(Types.erase(type), roles.get(node));
        String value = node.kind == Node.Kind.ARRAY && type instanceof Class
                ? code.text.substring(code.text.indexOf('{'))
                : code.text;
        statements.add((release < 8 ? "final " : "") + words.type(type) + " " + name + " = " + value + ";");
        variables.put(node, new Code(name, type));
        return variables.get(node);
    }

    /** The type, or the nearest one above it that the test can write. */
    private Type nameable(Type type) {
        if (words.canName(type)) {
            return type;
        }
        return Types.ancestors(Types.erase(type)).stream()
                .filter(ancestor -> ancestor != Object.class && words.canName(ancestor))
                .findFirst()
                .orElse(Object.class);
    }

    private Code cast(Code code, Class<?> type) {
        casts += Types.isRaw(type) && code.type != null ? 5 : 1;
        boolean isLoose = code.text.startsWith("-") && !type.isPrimitive() || code.text.matches("[\\w.]+ [-+] 1");
        return new Code(
                "(" + words.type(nameable(type)) + ") " + (isLoose ? "(" + code.text + ")" : code.text),
                nameable(type));
    }

    private static boolean fits(Code code, Type wanted) {
        if (code.type == null || Types.erase(wanted).isPrimitive()) {
            return code.type == null || Literals.isLiteral(code.erased());
        }
        return Types.isAssignable(code.erased().isPrimitive() ? Types.boxed(code.erased()) : code.type, wanted);
    }

    Code fitted(Node node, Type wanted) {
        Code code = operand(node, wanted, !node.isConstant());
        return fits(code, wanted) ? code : cast(code, Types.erase(wanted));
    }

    private Code expression(Node node, Type wanted) {
        if (node.kind == Node.Kind.LITERAL) {
            boolean isClass = node.value instanceof Class;
            return new Code(
                    words.literal(node.value, false),
                    isClass ? Types.applied(Class.class, Types.boxed((Class<?>) node.value)) : node.type);
        } else if (node.kind == Node.Kind.BLANK_ARRAY) {
            String length = words.literal(node.operands[0].value, true);
            return new Code(
                    "new " + words.type(node.type).replaceFirst("\\[", "[" + Matcher.quoteReplacement(length)),
                    node.type);
        } else if (node.kind == Node.Kind.ARRAY) {
            return array(node, elements(node, node.type.getComponentType(), false));
        }
        return call(node, wanted);
    }

    private List<Code> elements(Node array, Type wanted, boolean isAsserted) {
        List<Code> elements = new ArrayList<>();
        for (Node element : array.operands) {
            Code code = operand(
                    element, wanted, (isAsserted || Arrays.asList(last.operands).contains(array)) && !isData(element));
            elements.add(fits(code, array.type.getComponentType()) ? code : cast(code, array.type.getComponentType()));
        }
        return elements;
    }

    private Code array(Node node, List<Code> elements) {
        String inside = join(elements);
        inside = node.type == byte[].class || node.type == short[].class
                ? inside.replaceAll("\\((byte|short)\\) (?=-?\\d)", "")
                : inside;
        return new Code("new " + words.type(node.type) + (elements.isEmpty() ? " {}" : " {" + inside + "}"), node.type);
    }

    static String join(List<Code> codes) {
        return codes.stream().map(code -> code.text).collect(Collectors.joining(", "));
    }

    /** The operation as the receiver's static type declares it, or null if that takes a cast. */
    private Op seenFrom(Code receiver, Op op) {
        if (!words.canName(receiver.erased())) {
            return null;
        } else if (op.kind == Op.Kind.METHOD) {
            return Overloads.seenIn(receiver.erased(), op, words.packageName);
        }
        boolean isInherited =
                op.home == null || Types.packageOf(receiver.erased()).equals(words.packageName);
        return isInherited && op.member.getDeclaringClass().isAssignableFrom(receiver.erased()) ? op : null;
    }

    private static Code parenthesised(Code code) {
        return new Code("(" + code.text + ")", code.type);
    }

    private Code call(Node node, Type wanted) {
        Op op = node.op;
        Code receiver = null;
        if (op.hasReceiver) {
            Node object = node.operands[0];
            // With no variable to say otherwise, the compiler infers a type that nothing fits for a bounded variable.
            boolean isBounded = object.op != null
                    && Types.any(
                            object.op.result,
                            part -> part instanceof TypeVariable && Types.erase(part) != Object.class);
            receiver = operand(
                    object, null, isBounded || node == last && (!isData(object) || object.is(Op.Kind.CONSTRUCTOR)));
            Op seen = seenFrom(receiver, op);
            receiver = seen != null ? receiver : parenthesised(cast(receiver, op.owner));
            op = seen != null ? seen : op;
        }
        if (node == last) {
            callThrows = checked(op, null);
        } else {
            setUpThrows = checked(op, setUpThrows);
        }
        return call(node, op, receiver, wanted);
    }

    private Code call(Node node, Op op, Code receiver, Type wanted) {
        Type seen = receiver == null ? Object.class : Types.as(receiver.type, op.member.getDeclaringClass());
        boolean isRaw = Types.isRaw(seen);
        Map<Type, Type> bindings = Types.bindings(seen);
        List<TypeVariable<?>> free = new ArrayList<>();
        if (op.member instanceof Executable) {
            free.addAll(Arrays.asList(((Executable) op.member).getTypeParameters()));
            free.addAll(op.kind == Op.Kind.METHOD ? new ArrayList<>() : Arrays.asList(op.owner.getTypeParameters()));
        }
        if (wanted != null && !free.isEmpty() && !(op.result instanceof TypeVariable)) {
            Types.unify(op.result, wanted, bindings);
        }
        if (op.kind == Op.Kind.STUB) {
            return new StubPrinter(node, this, words, release).print(bindings);
        }

        int first = op.hasReceiver ? 1 : 0;
        int count = op.parameters.length;
        Node tail = count > first ? node.operands[count - 1] : null;
        boolean isPacked = tail != null
                && op.member instanceof Executable
                && ((Executable) op.member).isVarArgs()
                && tail.kind == Node.Kind.ARRAY
                && uses.get(tail) == 1;
        List<Code> arguments = new ArrayList<>();
        List<Type> parameters = new ArrayList<>();
        for (int i = first; i < count; i++) {
            Type parameter = isRaw ? op.erased[i] : op.parameters[i];
            boolean isSpread = isPacked && i == count - 1;
            parameter = isSpread ? Types.element(parameter) : parameter;
            Node given = node.operands[i];
            if (given.op != null
                    && given.operands.length == 0
                    && Types.hasVariable(given.op.result)
                    && i == count - 1) {
                // It takes its type from its place, and so can say nothing of it.
                free.forEach(variable -> bindings.putIfAbsent(variable, Types.usual(variable)));
            }
            Type expected = Types.substitute(parameter, bindings);
            for (Code code : isSpread
                    ? elements(tail, expected, node == last)
                    : Arrays.asList(operand(given, expected, node == last && !isData(given)))) {
                arguments.add(code);
                parameters.add(parameter);
                infer(parameter, code, free, bindings);
            }
        }
        for (TypeVariable<?> variable : free) {
            bindings.putIfAbsent(variable, Types.usual(variable));
        }
        boolean isUnchecked = false;
        boolean isErased = isRaw
                || free.stream().anyMatch(variable -> Arrays.stream(variable.getBounds())
                        .anyMatch(bound -> Types.isRaw(bindings.get(variable))
                                || !Types.isAssignable(bindings.get(variable), Types.substitute(bound, bindings))));
        for (int i = 0; i < arguments.size(); i++) {
            Type parameter = Types.substitute(parameters.get(i), bindings);
            Code argument = arguments.get(i);
            if (!fits(argument, parameter)) {
                boolean isOfReceiver = receiver != null
                        && !isRaw
                        && Types.any(parameters.get(i), part -> part instanceof TypeVariable && !free.contains(part));
                if (isOfReceiver) {
                    receiver = Types.isRaw(receiver.type)
                            ? receiver
                            : parenthesised(
                                    cast(receiver, Types.isRaw(receiver.erased()) ? receiver.erased() : op.owner));
                    isErased = true;
                }
                Class<?> erased = Types.erase(parameters.get(i));
                arguments.set(i, isOfReceiver && fits(argument, erased) ? argument : cast(argument, erased));
                isUnchecked = true;
            }
            isUnchecked |= Types.arguments(parameter).length > 0
                    && argument.type != null
                    && Types.isRaw(Types.as(argument.type, Types.erase(parameter)));
        }
        if (op.member instanceof Executable) {
            Overloads overloads =
                    new Overloads((Executable) op.member, receiver == null ? op.owner : receiver.erased());
            if (isPacked && !overloads.choosesSpread(erased(arguments))) {
                List<Code> elements = arguments.subList(count - first - 1, arguments.size());
                Code array = array(tail, elements);
                elements.clear();
                arguments.add(array);
                isPacked = false;
            }
            if (!isPacked) {
                disambiguate(
                        arguments,
                        Arrays.copyOfRange(op.erased, first, count),
                        overloads,
                        ((Executable) op.member).isVarArgs());
            }
        }
        Type result = isErased || isUnchecked ? op.type : Types.substitute(op.result, bindings);
        result = Types.isLower(result)
                ? Object.class
                : Types.hasVariable(result) ? Types.erase(result) : Types.bound(result);
        return new Code(spell(op, receiver, arguments, result), result);
    }

    /** Learns what a method's type variables stand for from one argument. */
    private static void infer(Type parameter, Code argument, List<TypeVariable<?>> free, Map<Type, Type> bindings) {
        if (argument.type != null) {
            Map<Type, Type> own = new HashMap<>();
            Types.unify(parameter, argument.type, own);
            own.keySet().retainAll(free);
            own.forEach((variable, type) -> bindings.merge(
                    variable,
                    type,
                    (old, next) ->
                            parameter != variable || Types.isAssignable(next, old) ? old : Types.erase(variable)));
        }
    }

    private static Class<?>[] erased(List<Code> arguments) {
        return arguments.stream().map(Code::erased).toArray(Class<?>[]::new);
    }

    /** Casts as few arguments as it takes for the compiler to choose this overload. */
    private void disambiguate(List<Code> arguments, Class<?>[] parameters, Overloads overloads, boolean isVariadic) {
        int end = arguments.size() - 1;
        if (isVariadic && arguments.get(end).type == null) {
            arguments.set(end, cast(arguments.get(end), parameters[end]));
        }
        Class<?>[] given = erased(arguments);
        if (overloads.chooses(given)) {
            return;
        }
        Class<?>[] exact = parameters.clone();
        for (int i = end; i >= 0; i--) {
            exact[i] = given[i];
            if (!overloads.chooses(exact)) {
                exact[i] = parameters[i];
                arguments.set(i, cast(arguments.get(i), parameters[i]));
            }
        }
    }

    private String spell(Op op, Code receiver, List<Code> arguments, Type result) {
        if (op.kind != Op.Kind.CONSTRUCTOR) {
            String target = receiver == null ? words.type(op.owner) : receiver.text;
            return target + "." + op.name()
                    + (op.kind == Op.Kind.FIELD
                            ? ""
                            : op.kind == Op.Kind.ASSIGNMENT ? " = " + join(arguments) : "(" + join(arguments) + ")");
        }
        String diamond = Types.arguments(result).length > 0 && release >= 8 && words.canName(result) ? "<>" : "";
        if (op.owner.isMemberClass() && !Modifier.isStatic(op.owner.getModifiers())) {
            Code outer = arguments.get(0);
            return (outer.text.startsWith("(") ? parenthesised(outer) : outer).text + ".new " + op.owner.getSimpleName()
                    + diamond + "(" + join(arguments.subList(1, arguments.size())) + ")";
        }
        return "new " + words.type(op.owner) + diamond + "(" + join(arguments) + ")";
    }
}
