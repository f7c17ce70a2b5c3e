package exlonggen.solver;

import exlonggen.solver.Printer.Code;
import java.lang.reflect.Executable;
import java.lang.reflect.Modifier;
import java.lang.reflect.Type;
import java.lang.reflect.TypeVariable;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Collections;
import java.util.HashMap;
import java.util.List;
import java.util.Map;

/** Writes one call, inferring its type variables as the compiler will, or else casting to raw types. */
final class CallPrinter {
    private final Node node;
    private final Printer printer;
    private final JavaText words;
    private final int first;
    /** As the receiver's static type declares it. */
    private Op op;

    private Code receiver;
    /** The receiver's type is raw, so that the generic signature does not count. */
    private boolean isRaw;
    /** The variadic arguments are given one by one. */
    private boolean isSpread;
    /** The variables that this call decides, and what is known of them and of the receiver's. */
    private final List<TypeVariable<?>> free = new ArrayList<>();

    private final Map<Type, Type> bindings = new HashMap<>();
    private final List<Code> arguments = new ArrayList<>();
    /** Of each argument. */
    private final List<Type> parameters = new ArrayList<>();

    CallPrinter(Node node, Printer printer) {
        this.node = node;
        this.printer = printer;
        words = printer.words;
        op = node.op;
        first = op.hasReceiver ? 1 : 0;
    }

    /** `wanted` is the type of its place, or null. */
    Code print(Type wanted) {
        if (op.hasReceiver) {
            printReceiver(node.operands[0]);
        }
        printer.declare(node, op);
        if (op.member instanceof Executable) {
            Collections.addAll(free, ((Executable) op.member).getTypeParameters());
        }
        if (op.kind == Op.Kind.CONSTRUCTOR) {
            Collections.addAll(free, op.owner.getTypeParameters());
        }
        if (wanted != null && (!free.isEmpty() || op.kind == Op.Kind.STUB) && !(op.result instanceof TypeVariable)) {
            Types.unify(op.result, wanted, bindings);
        }
        if (op.kind == Op.Kind.STUB) {
            return new StubPrinter(node, printer).print(bindings);
        }
        for (int i = first; i < node.operands.length; i++) {
            printArgument(i);
        }
        bindTheRest();
        boolean isChecked = fitArguments() && !isRaw && free.stream().allMatch(this::isWithinBounds);
        if (op.member instanceof Executable) {
            chooseOverload();
        }
        Type result = isChecked ? Types.substitute(op.result, bindings) : op.type;
        result = Types.isLower(result)
                ? Object.class
                : Types.hasVariable(result) ? Types.erase(result) : Types.bound(result);
        return new Code(spell(result), result);
    }

    private void printReceiver(Node object) {
        // With no variable to say otherwise, the compiler infers a type that nothing fits for a bounded variable.
        boolean isBounded =
                Types.any(object.generic(), part -> part instanceof TypeVariable && Types.erase(part) != Object.class);
        boolean isInAssertion = printer.isLast(node) && (!Printer.isData(object) || object.is(Op.Kind.CONSTRUCTOR));
        receiver = printer.operand(object, null, isBounded || isInAssertion);
        Op seen = seenFromReceiver();
        if (seen == null) {
            castReceiver(op.owner);
        } else {
            op = seen;
        }
        Type declaring = Types.as(receiver.type, op.member.getDeclaringClass());
        isRaw = Types.isRaw(declaring);
        bindings.putAll(Types.bindings(declaring));
    }

    /** Null if it takes a cast. */
    private Op seenFromReceiver() {
        if (!words.canName(receiver.erased())) {
            return null;
        } else if (op.kind == Op.Kind.METHOD) {
            return Overloads.seenIn(receiver.erased(), op, words.packageName);
        }
        boolean isInherited =
                op.home == null || Types.packageOf(receiver.erased()).equals(words.packageName);
        return isInherited && op.member.getDeclaringClass().isAssignableFrom(receiver.erased()) ? op : null;
    }

    private void castReceiver(Class<?> type) {
        Code cast = printer.cast(receiver, type);
        printer.casts += 2;
        receiver = new Code("(" + cast.text + ")", cast.type);
    }

    private boolean isVariadic() {
        return op.member instanceof Executable && ((Executable) op.member).isVarArgs();
    }

    private void printArgument(int index) {
        Node given = node.operands[index];
        boolean isFinal = index == node.operands.length - 1;
        isSpread = isFinal && isVariadic() && given.kind == Node.Kind.ARRAY && printer.isUsedOnce(given);
        Type declared = isRaw ? op.erased[index] : op.parameters[index];
        Type parameter = isSpread ? Types.element(declared) : declared;
        if (isFinal && given.op != null && given.operands.length == 0 && Types.hasVariable(given.op.result)) {
            // It takes its type from its place, and so can say nothing of it.
            bindTheRest();
        }
        Type expected = Types.substitute(parameter, bindings);
        List<Code> codes = isSpread
                ? printer.elements(given, expected)
                : Arrays.asList(printer.operand(given, expected, printer.isLast(node) && !Printer.isData(given)));
        for (Code code : codes) {
            arguments.add(code);
            parameters.add(parameter);
            infer(parameter, code);
        }
    }

    private void infer(Type parameter, Code argument) {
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

    private void bindTheRest() {
        free.forEach(variable -> bindings.putIfAbsent(variable, Types.usual(variable)));
    }

    private boolean isWithinBounds(TypeVariable<?> variable) {
        Type value = bindings.get(variable);
        return Arrays.stream(variable.getBounds())
                .allMatch(bound -> bound == Object.class
                        || !Types.isRaw(value) && Types.isAssignable(value, Types.substitute(bound, bindings)));
    }

    /** Casts what does not fit. False if the call is then unchecked, which erases its result. */
    private boolean fitArguments() {
        boolean isChecked = true;
        for (int i = 0; i < arguments.size(); i++) {
            Type parameter = Types.substitute(parameters.get(i), bindings);
            Code argument = arguments.get(i);
            if (Printer.fits(argument, parameter)) {
                isChecked &= Types.arguments(parameter).length == 0
                        || argument.type == null
                        || !Types.isRaw(Types.as(argument.type, Types.erase(parameter)));
                continue;
            }
            boolean isOfReceiver = receiver != null
                    && Types.any(parameters.get(i), part -> part instanceof TypeVariable && !free.contains(part));
            if (isOfReceiver && !Types.isRaw(receiver.type)) {
                castReceiver(Types.isRaw(receiver.erased()) ? receiver.erased() : op.member.getDeclaringClass());
            }
            Class<?> erased = Types.erase(parameters.get(i));
            arguments.set(
                    i, isOfReceiver && Printer.fits(argument, erased) ? argument : printer.cast(argument, erased));
            isChecked = false;
        }
        return isChecked;
    }

    private Class<?>[] givenTypes() {
        return arguments.stream().map(Code::erased).toArray(Class<?>[]::new);
    }

    /** Casts as few arguments as it takes for the compiler to choose this overload. */
    private void chooseOverload() {
        Overloads overloads = new Overloads((Executable) op.member, receiver == null ? op.owner : receiver.erased());
        Class<?>[] exact = Arrays.copyOfRange(op.erased, first, op.erased.length);
        int end = exact.length - 1;
        if (isSpread && overloads.choosesSpread(givenTypes())) {
            return;
        } else if (isSpread) {
            List<Code> elements = arguments.subList(end, arguments.size());
            Code array = printer.array(node.operands[first + end], elements);
            elements.clear();
            arguments.add(array);
        } else if (isVariadic() && arguments.get(end).type == null) {
            arguments.set(end, printer.cast(arguments.get(end), exact[end]));
        }
        Class<?>[] given = givenTypes();
        for (int i = overloads.chooses(given) ? -1 : end; i >= 0; i--) {
            Class<?> parameter = exact[i];
            exact[i] = given[i];
            if (!overloads.chooses(exact)) {
                exact[i] = parameter;
                Type full = Types.substitute(op.parameters[first + i], bindings);
                boolean isSpelt = arguments.get(i).type == null && !isRaw && Types.erase(full) == parameter;
                arguments.set(i, printer.cast(arguments.get(i), isSpelt && words.canName(full) ? full : parameter));
            }
        }
    }

    private String spell(Type result) {
        String all = Printer.join(arguments);
        if (op.isSetting()) {
            return words.type(Op.SETTER) + ".setField(" + receiver.text + ", \"" + op.name() + "\", " + all + ")";
        } else if (op.kind != Op.Kind.CONSTRUCTOR) {
            String owner = op.fixture != null ? "" : (receiver == null ? words.type(op.owner) : receiver.text) + ".";
            String member = owner + op.name();
            return member
                    + (op.kind == Op.Kind.FIELD ? "" : op.kind == Op.Kind.ASSIGNMENT ? " = " + all : "(" + all + ")");
        }
        String diamond =
                Types.arguments(result).length > 0 && printer.release >= 8 && words.canName(result) ? "<>" : "";
        if (!op.owner.isMemberClass() || Modifier.isStatic(op.owner.getModifiers())) {
            return "new " + words.type(op.owner) + diamond + "(" + all + ")";
        }
        String outer = arguments.get(0).text;
        String rest = Printer.join(arguments.subList(1, arguments.size()));
        return (outer.startsWith("(") ? "(" + outer + ")" : outer) + ".new " + op.owner.getSimpleName() + diamond + "("
                + rest + ")";
    }
}
