package exlonggen.solver;

import java.lang.reflect.Executable;
import java.lang.reflect.Type;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.regex.Matcher;
import java.util.stream.Collectors;

/** Writes a program as Java statements and one last call. */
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
    /** How many it took; one of a receiver, or to a raw type, counts as several. */
    int casts;

    final JavaText words;
    final int release;
    final Catalog catalog;
    /** Null if the program uses none. */
    final Fixture fixture;

    private final Map<Node, List<StubbingPrinter>> stubbings = new HashMap<>();
    private final Map<Node, Integer> uses = new HashMap<>();
    private final Map<Node, Code> variables = new HashMap<>();
    private final Map<Node, String> roles = new HashMap<>();
    /** The type as which a node is passed; null if it is used in several places, other than to fill it. */
    private final Map<Node, Type> slots = new HashMap<>();

    private final Node last;

    Printer(Run run, Catalog catalog, JavaText words, int release) {
        this.catalog = catalog;
        this.words = words;
        this.release = release;
        Program program = run.program;
        last = program.last();
        fixture = program.fixture();
        if (fixture != null) {
            words.reserve(fixture.fieldNames());
        }
        for (Node node : program.nodes()) {
            if (node.is(Op.Kind.STUBBING)) {
                stubbings.put(node, StubbingPrinter.of(node, run, this));
                stubbings.get(node).forEach(own -> own.arguments()
                        .forEach(named -> uses.merge(named, 1, Integer::sum)));
            }
            for (int i = 0; i < node.operands.length; i++) {
                uses.merge(node.operands[i], 1, Integer::sum);
                if (i > 0
                        || node.op == null
                        || !node.op.hasReceiver
                        || !node.op.name().matches("add|put")) {
                    slots.put(node.operands[i], slots.containsKey(node.operands[i]) ? null : node.slot(i));
                }
                if (node.op != null && node.op.parameterName(i) != null) {
                    roles.put(node.operands[i], node.op.parameterName(i));
                }
            }
        }
        if (last.op.hasReceiver) {
            roles.remove(last.operands[0]);
        }
        for (Node step : program.setUp()) {
            if (stubbings.containsKey(step)) {
                stubbings.get(step).forEach(own -> statements.add(own.print() + ";"));
            } else if (uses.containsKey(step) || step.is(Op.Kind.FIELD) || step.op == null) {
                uses.merge(step, 2, Integer::sum);
                operand(step, null, true);
            } else if (!variables.containsKey(step)) {
                String text = expression(step, null).text;
                statements.add(text + ";");
            }
        }
        call = expression(last, null).text;
    }

    boolean isLast(Node node) {
        return node == last;
    }

    boolean isUsedOnce(Node node) {
        return uses.get(node) == 1;
    }

    /** Takes note of the checked exceptions of a call, as the compiler sees it. */
    void declare(Node node, Op seen) {
        if (node == last) {
            callThrows = checked(seen, callThrows);
        } else {
            setUpThrows = checked(seen, setUpThrows);
        }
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
    static boolean isData(Node node) {
        return node.isName()
                || (node.op == null
                                || Types.isJdk(node.op.owner)
                                        && !node.is(Op.Kind.STUB)
                                        && !node.is(Op.Kind.MOCK)
                                        && checked(node.op, null) == null)
                        && Arrays.stream(node.operands).allMatch(Printer::isData);
    }

    Code operand(Node node, Type place, boolean needsVariable) {
        Code code = variables.get(node);
        if (code != null) {
            return code;
        }
        // A collection is filled before it is passed, and takes its type from there.
        Type later = node.is(Op.Kind.CONSTRUCTOR) && Types.isJdk(node.type) ? slots.get(node) : null;
        Type wanted = place == null && later != null && words.canName(later) && Types.arguments(later).length > 0
                ? later
                : place;
        code = expression(node, wanted);
        if (node.isName()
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
                && !node.is(Op.Kind.MOCK)
                && (uses.get(node) == 1 || wanted.equals(slots.get(node)))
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

    Code cast(Code code, Type type) {
        casts += Types.isRaw(type) && code.type != null ? 20 : 1;
        boolean isLoose =
                code.text.startsWith("-") && !Types.erase(type).isPrimitive() || code.text.matches("[\\w.]+ [-+] 1");
        return new Code(
                "(" + words.type(nameable(type)) + ") " + (isLoose ? "(" + code.text + ")" : code.text),
                nameable(type));
    }

    static boolean fits(Code code, Type wanted) {
        if (code.type == null || Types.erase(wanted).isPrimitive()) {
            return code.type == null || Literals.isLiteral(code.erased());
        }
        return Types.isAssignable(code.erased().isPrimitive() ? Types.boxed(code.erased()) : code.type, wanted);
    }

    Code fitted(Node node, Type wanted) {
        Code code = operand(node, wanted, !isData(node));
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
            return array(node, elements(node, node.type.getComponentType()));
        } else if (node.is(Op.Kind.REQUEST)) {
            callThrows = "Exception";
            return new Code(node.op.request.print(node, this), void.class);
        } else if (node.is(Op.Kind.MOCK)) {
            Type type = words.canName(node.generic()) ? node.generic() : node.type;
            return new Code(
                    words.member("org.mockito.Mockito", "mock") + "(" + words.literal(node.type, false) + ")", type);
        } else if (node.is(Op.Kind.FOLDER) || node.is(Op.Kind.FIELD) && node.op.fixture != null) {
            return new Code(node.op.name(), node.op.result);
        } else if (Jdk.CONCAT.equals(node.op.member)) {
            String start = operand(node.operands[0], String.class, false).text;
            return new Code(start + " + " + operand(node.operands[1], String.class, false).text, String.class);
        }
        return new CallPrinter(node, this).print(wanted);
    }

    List<Code> elements(Node array, Type wanted) {
        List<Code> elements = new ArrayList<>();
        for (Node element : array.operands) {
            Code code = operand(element, wanted, Arrays.asList(last.operands).contains(array) && !isData(element));
            elements.add(fits(code, array.type.getComponentType()) ? code : cast(code, array.type.getComponentType()));
        }
        return elements;
    }

    Code array(Node node, List<Code> elements) {
        String inside = join(elements);
        inside = node.type == byte[].class || node.type == short[].class
                ? inside.replaceAll("\\((byte|short)\\) (?=-?\\d)", "")
                : inside;
        return new Code("new " + words.type(node.type) + (elements.isEmpty() ? " {}" : " {" + inside + "}"), node.type);
    }

    static String join(List<Code> codes) {
        return codes.stream().map(code -> code.text).collect(Collectors.joining(", "));
    }
}
