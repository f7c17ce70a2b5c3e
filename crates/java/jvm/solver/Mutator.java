package exlonggen.solver;

import java.lang.reflect.Type;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Collections;
import java.util.HashMap;
import java.util.List;
import java.util.Map;

/** Makes programs that differ a little from one that has run. Each change gives null where it does not apply. */
final class Mutator {
    private static final int MAX_ELEMENTS = 40;

    private final Catalog catalog;
    private final Generator generator;
    private final Stubbings stubbings;
    private final Randomness random;
    /** Of the parent's run: the class of each object, and what was compared. */
    private final Map<Node, Class<?>> classes = new HashMap<>();

    private List<Trace.Comparison> comparisons = Collections.emptyList();
    private Trace.Comparison atFocus;
    /** What changes the fields that the branch in focus tests. */
    private List<Op> changers = Collections.emptyList();

    private List<MockCall> mockCalls = Collections.emptyList();

    Mutator(Catalog catalog, Generator generator, Stubbings stubbings, Randomness random) {
        this.stubbings = stubbings;
        this.catalog = catalog;
        this.generator = generator;
        this.random = random;
    }

    /** Takes note of the run that has just ended. */
    void observe(Run run, List<Op> changersOfFocus) {
        changers = changersOfFocus;
        classes.clear();
        run.values.forEach((node, value) -> classes.put(node, value == null ? null : catalog.classOf(value)));
        comparisons = new ArrayList<>(Trace.comparisons);
        // The latest tell where the input was refused.
        Collections.reverse(comparisons);
        atFocus = Trace.atFocus;
        mockCalls = new ArrayList<>(run.mocks.calls);
        Collections.reverse(mockCalls);
    }

    void forget() {
        classes.clear();
    }

    /** With `keepsCalls`, only values change, which is what gets a parser further. */
    Program mutate(Goal goal, Program parent, boolean keepsCalls) {
        generator.start(goal, parent);
        generator.plainness /= 2;
        Program child = parent;
        for (int tries = 0; tries < 12 && (child == parent || random.percent(30)); tries++) {
            Program changed = keepsCalls && tries < 6 ? varyLiteral(child) : change(child);
            generator.takeSteps();
            child = changed == null ? child : changed;
        }
        return child;
    }

    private Program change(Program program) {
        if (!changers.isEmpty() && random.percent(25)) {
            return move(program, random.early(changers));
        }
        if (!mockCalls.isEmpty() && random.percent(30)) {
            return stubbings.withAny(program, random.early(mockCalls));
        }
        int choice = random.nextInt(100);
        if (choice < 38) {
            return choice == 0 ? passProduced(program) : varyLiteral(program);
        } else if (choice < 66) {
            return choice < 54 ? renewOperand(program) : addCall(program);
        } else if (choice < 78) {
            return choice < 73 ? resizeArray(program) : shareOperand(program);
        } else if (choice < 90) {
            return choice < 83 ? changeOverload(program) : choice < 87 ? dropCall(program) : repeatCall(program);
        }
        return choice < 97 ? enter(program, random.early(generator.goal.entries.list)) : callResult(program);
    }

    private Program passProduced(Program program) {
        Node last = program.last();
        Node old = random.any(Arrays.asList(last.operands), operand -> operand.type == String.class);
        Node produced = old == null ? null : random.any(Producers.beside(last, catalog, generator));
        return produced == null || last.op.hasReceiver && old == last.operands[0]
                ? null
                : replace(program, old, random.nextBoolean() ? produced : Producers.spoilt(produced, catalog));
    }

    private Class<?> classOf(Node node) {
        Class<?> seen = classes.get(node);
        return seen != null ? seen : node.type;
    }

    /** Replaces a node, after the steps that the replacement needs. */
    private Program replace(Program program, Node old, Node replacement) {
        if (replacement == null) {
            return null;
        }
        return program.replace(old, replacement).insert(program.stepOf(old), generator.takeSteps());
    }

    private Trace.Comparison comparison() {
        return atFocus != null && random.percent(30)
                ? atFocus
                : random.percent(45)
                        ? null
                        : random.nextBoolean() ? random.early(comparisons) : random.any(comparisons);
    }

    private Program varyLiteral(Program program) {
        Trace.Comparison comparison = comparison();
        List<Node> literals =
                Lists.filtered(program.nodes(), node -> node.value != null && !(node.value instanceof Class));
        Collections.reverse(literals);
        Node node = comparison == null || random.percent(40)
                ? null
                : random.any(literals, literal -> resembles(literal.value, comparison.left));
        node = node != null ? node : random.nextBoolean() ? random.early(literals) : random.any(literals);
        if (node == null) {
            return null;
        }
        Object value = comparison == null
                ? generator.literals.vary(node.value)
                : generator.literals.toward(node.value, comparison);
        Program changed = program.replace(node, Node.literal(value));
        if (random.percent(15)) {
            for (Node twin : literals) {
                changed = twin.value.equals(node.value) ? changed.replace(twin, Node.literal(value)) : changed;
            }
        }
        return changed;
    }

    private static boolean resembles(Object value, Object compared) {
        if (value instanceof String) {
            String text = (String) value;
            return compared instanceof String
                    ? text.contains((String) compared)
                    : text.indexOf(((Number) compared).intValue()) >= 0
                            || Literals.isEnd(((Number) compared).longValue())
                            || text.length() == ((Number) compared).intValue();
        }
        return Literals.convert(compared, double.class) != null
                && Literals.convert(compared, double.class).equals(Literals.convert(value, double.class));
    }

    private Node anyCall(Program program) {
        return program.last().operands.length > 0 && random.percent(40)
                ? program.last()
                : random.any(program.nodes(), node -> node.operands.length > 0 && node.kind != Node.Kind.BLANK_ARRAY);
    }

    private Program renewOperand(Program program) {
        Node parent = anyCall(program);
        if (parent == null) {
            return null;
        }
        int index = parent.is(Op.Kind.STUBBING) ? parent.operands.length - 1 : random.nextInt(parent.operands.length);
        Node old = parent.operands[index];
        Node operand;
        if (index == 0 && parent.op != null && parent.op.hasReceiver) {
            operand = generator.object(random.percent(70) ? classOf(old) : parent.slot(0), 1);
        } else {
            operand = generator.value(parent.slot(index), parent.op == null ? null : parent.op.parameterName(index), 1);
        }
        if (operand != null && !operand.isNull() && old.kind != Node.Kind.LITERAL && random.percent(50)) {
            return replace(program, old, operand);
        }
        return operand == null ? null : replace(program, parent, parent.with(index, operand));
    }

    /** Passes an object or a value that the program already has. */
    private Program shareOperand(Program program) {
        Node parent = anyCall(program);
        if (parent == null) {
            return null;
        }
        int index = random.nextInt(parent.operands.length);
        Node other = existing(
                program.nodes().subList(0, program.nodes().indexOf(parent)),
                parent.slot(index),
                Collections.singletonList(parent.operands[index]));
        return other == null ? null : program.replace(parent, parent.with(index, other));
    }

    private Node existing(List<Node> nodes, Type slot, List<Node> taken) {
        Class<?> wanted = Types.boxed(Types.erase(slot));
        Node found = random.any(
                nodes,
                node -> !node.isNull()
                        && node.type != void.class
                        && wanted.isAssignableFrom(Types.boxed(classOf(node)))
                        && !taken.contains(node));
        return found != null && found.kind == Node.Kind.LITERAL ? Node.literal(found.value) : found;
    }

    private Program resizeArray(Program program) {
        Node array = random.any(program.nodes(), node -> node.kind == Node.Kind.ARRAY);
        if (array == null) {
            return null;
        }
        List<Node> elements = new ArrayList<>(Arrays.asList(array.operands));
        if (!elements.isEmpty() && random.percent(35)) {
            elements.remove(random.nextInt(elements.size()));
        } else {
            Trace.Comparison comparison = comparison();
            boolean isLength = comparison != null
                    && comparison.left.equals(elements.size())
                    && (Integer) comparison.right < MAX_ELEMENTS;
            do {
                Node twin = random.percent(35) ? random.any(elements) : null;
                Node element = twin == null
                        ? generator.value(array.slot(0), null, 1)
                        : Program.of(Collections.emptyList(), twin).copy().last();
                elements.add(random.nextBoolean() ? elements.size() : random.nextInt(elements.size() + 1), element);
            } while (isLength && elements.size() < (Integer) comparison.right);
        }
        return replace(program, array, array.with(elements.toArray(new Node[0])));
    }

    /** Calls a method that may change one of the objects, or the static state that the guard reads. */
    private Program addCall(Program program) {
        int end = program.steps.size() - 1;
        Op changer = random.percent(12)
                ? random.any(generator.goal.changers.near(), op -> !op.hasReceiver && op.kind == Op.Kind.METHOD)
                : null;
        if (changer != null) {
            Node call = generator.call(changer, null, null, 1);
            return program.insert(random.nextInt(end + 1), Program.of(generator.takeSteps(), call).steps);
        }
        Node subject = random.any(
                objects(program),
                node -> node != program.last()
                        && node.op != null
                        && !node.type.isPrimitive()
                        && !node.type.isArray()
                        && !Literals.isLiteral(node.type)
                        && (!Types.isJdk(classOf(node)) || random.percent(40)));
        Op op = subject == null ? null : generator.changer(classOf(subject), subject.isConstant());
        return op == null ? null : addCall(program, op, subject);
    }

    /** Those that a call could change. The fixture's may matter unnamed, since its mocks return them. */
    private List<Node> objects(Program program) {
        List<Node> objects = new ArrayList<>(program.nodes());
        for (Op member : program.fixture() == null ? Collections.<Op>emptyList() : program.fixture().members) {
            if (member.kind == Op.Kind.FIELD && !member.isShared() && !Types.isJdk(member.type)) {
                objects.add(Node.call(member));
            }
        }
        objects.removeIf(Node::isMock);
        return objects;
    }

    private Program move(Program program, Op changer) {
        Node subject = random.any(
                objects(program),
                node -> changer.hasReceiver
                        && node != program.last()
                        && node.op != null
                        && changer.owner.isAssignableFrom(classOf(node))
                        && generator.mayChange(changer, node.isConstant()));
        return subject == null ? null : addCall(program, changer, subject);
    }

    private Program addCall(Program program, Op op, Node subject) {
        int end = program.steps.size() - 1;
        Node call = reusing(program, op, subject, 20);
        if (!program.nodes().contains(subject)) {
            return program.insert(0, Program.of(generator.takeSteps(), call).steps);
        } else if (op.isFluent()
                && op.type.isAssignableFrom(subject.type)
                && (subject.isConstant() || random.percent(75))) {
            return replace(program, subject, call);
        }
        int first = program.stepOf(subject);
        int at = random.nextBoolean()
                ? first + (program.steps.get(first) == subject ? 1 : 0)
                : random.nextBoolean() ? end : first + random.nextInt(end - first + 1);
        return program.insert(at, Program.of(generator.takeSteps(), call).steps);
    }

    /** A new call, of whose arguments so many in a hundred are taken from the program. */
    private Node reusing(Program program, Op op, Node receiver, int share) {
        Node call = generator.call(op, receiver, null, random.nextInt(2));
        List<Node> nodes = program.nodes().subList(0, program.size() - 1);
        for (int i = op.hasReceiver ? 1 : 0; call != null && i < op.parameters.length; i++) {
            Node known = random.percent(share) ? existing(nodes, call.slot(i), Arrays.asList(call.operands)) : null;
            call = known == null ? call : call.with(i, known);
        }
        return call;
    }

    /** A call of `op` that keeps, in their order, those operands of `old` that fit. */
    Node carryOver(Node old, Op op, Node receiver) {
        List<Node> left = new ArrayList<>(Arrays.asList(old.operands));
        if (receiver == null && op.hasReceiver) {
            receiver = random.any(left, operand -> !operand.isNull() && op.owner.isAssignableFrom(operand.type));
        }
        Node call = generator.call(op, receiver, null, 1);
        left.remove(receiver);
        for (int i = op.hasReceiver ? 1 : 0; call != null && i < op.parameters.length; i++) {
            for (Node operand : left) {
                boolean fits = operand.isNull()
                        ? !op.erased[i].isPrimitive()
                        : Types.boxed(op.erased[i]).isAssignableFrom(Types.boxed(operand.type));
                if (fits && random.percent(Math.max(85, generator.plainness))) {
                    call = call.with(i, operand);
                    left.remove(operand);
                    break;
                }
            }
        }
        return call;
    }

    private Program changeOverload(Program program) {
        Node old = random.any(
                program.nodes(),
                node -> node.op != null
                        && node != program.last()
                        && !node.isMock()
                        && !node.type.isPrimitive()
                        && !node.type.isArray());
        if (old == null) {
            return null;
        }
        List<Op> others = old.is(Op.Kind.STUB) ? catalog.stubs(old.type) : catalog.makers(old.type);
        Op op = random.any(others, other -> other.isUsable(generator.goal.packageName));
        return op == null ? null : replace(program, old, carryOver(old, op, null));
    }

    private Program dropCall(Program program) {
        if (program.steps.size() > 1 && random.percent(60)) {
            return program.without(random.nextInt(program.steps.size() - 1));
        }
        Node link =
                random.any(program.nodes(), node -> node != program.last() && node.op != null && node.op.isFluent());
        return link == null ? null : program.replace(link, link.operands[0]);
    }

    private Program repeatCall(Program program) {
        int index = random.nextInt(program.steps.size());
        Node step = program.steps.get(index);
        List<Node> copies = new ArrayList<>();
        do {
            Node[] operands = step.operands.clone();
            Arrays.setAll(
                    operands,
                    i -> operands[i].kind == Node.Kind.LITERAL ? Node.literal(operands[i].value) : operands[i]);
            copies.add(step.with(operands));
        } while (random.percent(35));
        return program.insert(index, copies);
    }

    /** Ends with a call of an entry: after the last call, or in its place. */
    Program enter(Program program, EntryPoints.Entry entry) {
        if (entry == null) {
            return null;
        }
        Node last = program.last();
        boolean lastReturned = classes.containsKey(last);
        Node receiver = null;
        if (entry.op.hasReceiver) {
            receiver = existing(
                    program.nodes().subList(0, program.size() - (lastReturned ? 0 : 1)),
                    entry.receiver,
                    Collections.emptyList());
            receiver = receiver == null ? generator.receiver(entry) : receiver;
            if (receiver == null) {
                return null;
            }
        }
        Node call = random.percent(65) && receiver != last
                ? carryOver(last, entry.op, receiver)
                : reusing(program, entry.op, receiver, 65);
        List<Node> steps = new ArrayList<>(lastReturned && random.percent(40) ? program.steps : program.setUp());
        steps.addAll(generator.takeSteps());
        return call == null ? null : Program.of(steps, call);
    }

    /** Calls any method of what the last call gave, which finds the objects that have no maker. */
    private Program callResult(Program program) {
        Node last = program.last();
        Class<?> type = classes.get(last);
        Op op = type == null
                ? null
                : random.any(catalog.methods(type), method -> method.isUsable(generator.goal.packageName));
        Node call = op == null ? null : generator.call(op, last, null, 0);
        return call == null
                ? null
                : Program.of(program.setUp(), call).insert(program.steps.size() - 1, generator.takeSteps());
    }
}
