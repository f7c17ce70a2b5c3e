package exlonggen.solver;

import static org.objectweb.asm.Opcodes.*;

import java.util.ArrayList;
import java.util.Arrays;
import java.util.Collections;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import org.objectweb.asm.Type;

/**
 * Reads a compiled test as if it had no jumps, and gives the calls that it makes. Its helpers, fields and lambdas are
 * followed, so that the result needs nothing of the test class. Whatever is not understood is made up.
 */
final class TestReader {
    private static final int MAX_DEPTH = 4;
    private static final int MAX_STEPS = 200;
    private static final int MAX_INSTRUCTIONS = 4000;
    private static final int MAX_ELEMENTS = 64;
    private static final List<Class<?>> PRIMITIVE_ARRAYS = Arrays.asList(
            boolean.class, char.class, float.class, double.class, byte.class, short.class, int.class, long.class);

    /** A value on the stack. It is unknown while it has no node. */
    private static final class Cell {
        Node node;

        Cell(Node node) {
            this.node = node;
        }
    }

    private final ClassFile test;
    private final Map<String, ClassFile> tests;
    private final Catalog catalog;
    private final Generator generator;
    private final Map<String, Cell> fields = new HashMap<>();
    private final List<Node> steps = new ArrayList<>();
    private int instructionsLeft;

    private TestReader(ClassFile test, Catalog catalog, Generator generator) {
        this.test = test;
        tests = catalog.tests.classes;
        this.catalog = catalog;
        this.generator = generator;
    }

    /** A program for each test of the class, inherited ones included. */
    static List<Program> read(ClassFile test, Catalog catalog, Generator generator, Goal goal) {
        List<CompiledMethod> methods = new ArrayList<>();
        for (ClassFile file = test; file != null; file = catalog.tests.classes.get(file.superName)) {
            methods.addAll(0, file.methods());
        }
        generator.start(goal, null);
        generator.plainness = 100;
        TestReader setUp = new TestReader(test, catalog, generator);
        methods.stream().filter(CompiledMethod::isInitializer).forEach(setUp::start);
        test.methods().stream().filter(CompiledMethod::isConstructor).limit(1).forEach(setUp::start);
        methods.stream()
                .filter(method -> method.annotations.stream().anyMatch(name -> name.startsWith("Before"))
                        || method.name.equals("setUp"))
                .forEach(setUp::start);
        List<Program> programs = new ArrayList<>();
        for (CompiledMethod method : methods) {
            if (TestClasses.isTest(method)) {
                TestReader reader = new TestReader(test, catalog, generator);
                reader.fields.putAll(setUp.fields);
                reader.steps.addAll(setUp.steps.subList(0, Math.min(setUp.steps.size(), MAX_STEPS / 2)));
                reader.start(method);
                programs.add(new Program(reader.steps));
            }
        }
        return programs;
    }

    private void start(CompiledMethod method) {
        instructionsLeft = MAX_INSTRUCTIONS;
        follow(method, new ArrayList<>(), 0);
    }

    private static Cell pop(List<Cell> stack) {
        return stack.isEmpty() ? new Cell(null) : stack.remove(stack.size() - 1);
    }

    private static List<Cell> pop(List<Cell> stack, int count) {
        List<Cell> popped = new ArrayList<>();
        while (popped.size() < count) {
            popped.add(0, pop(stack));
        }
        return popped;
    }

    /** Gives what the method returns first. */
    private Cell follow(CompiledMethod method, List<Cell> arguments, int depth) {
        Map<Integer, Cell> locals = new HashMap<>();
        for (int i = 0; i < arguments.size(); i++) {
            locals.put(method.localOf(i), arguments.get(i));
        }
        List<Cell> stack = new ArrayList<>();
        for (Instruction instruction : method.code) {
            int opcode = instruction.opcode;
            if (--instructionsLeft < 0 || steps.size() > MAX_STEPS) {
                break;
            } else if (opcode >= IRETURN && opcode < RETURN) {
                return pop(stack);
            } else if (instruction.isLoad()) {
                stack.add(locals.getOrDefault(instruction.operand, new Cell(null)));
            } else if (instruction.isStore()) {
                locals.put(instruction.operand, pop(stack));
            } else if (instruction.isCall() || opcode == INVOKEDYNAMIC) {
                call(instruction, stack, depth);
            } else if (instruction.reference != null) {
                access(instruction, stack);
            } else {
                compute(instruction, stack);
            }
        }
        return new Cell(null);
    }

    private void access(Instruction instruction, List<Cell> stack) {
        Reference field = instruction.reference;
        boolean isOwn = tests.containsKey(field.owner);
        Cell value = instruction.opcode == PUTFIELD || instruction.opcode == PUTSTATIC ? pop(stack) : null;
        List<Cell> object = pop(stack, instruction.opcode >= GETFIELD ? 1 : 0);
        if (value != null) {
            fields.put(field.name, value);
        } else {
            stack.add(
                    isOwn
                            ? fields.getOrDefault(field.name, new Cell(null))
                            : new Cell(node(catalog.op(field), object)));
        }
    }

    private void compute(Instruction instruction, List<Cell> stack) {
        int opcode = instruction.opcode;
        Object constant = instruction.constant;
        String name = Instruction.className(constant);
        Class<?> named = name == null || tests.containsKey(name.replaceAll("^\\[+L|;", "")) ? null : catalog.load(name);
        if (opcode >= ACONST_NULL && opcode <= LDC) {
            Object value = name != null ? named : constant;
            boolean isUsable = value instanceof String
                    ? Hints.isAllowed((String) value)
                    : value instanceof Number || value instanceof Class;
            stack.add(new Cell(isUsable || opcode == ACONST_NULL ? Node.literal(value) : null));
        } else if (opcode == NEWARRAY || opcode == ANEWARRAY) {
            Node length = pop(stack).node;
            Class<?> element = opcode == NEWARRAY ? PRIMITIVE_ARRAYS.get(instruction.operand - 4) : named;
            boolean isKnown =
                    element != null && length != null && length.value instanceof Integer && (Integer) length.value >= 0;
            stack.add(new Cell(isKnown ? Node.blankArray(Types.arrayOf(element), (Integer) length.value) : null));
        } else if (opcode >= IASTORE && opcode <= SASTORE) {
            List<Cell> operands = pop(stack, 3);
            store(operands.get(0), operands.get(1).node, operands.get(2));
        } else if (opcode == DUP || opcode == DUP2) {
            Cell top = pop(stack);
            Collections.addAll(stack, top, top);
        } else if (opcode > DUP && opcode < DUP2) {
            List<Cell> top = pop(stack, 2);
            Collections.addAll(stack, top.get(1), top.get(0), top.get(1));
        } else if (opcode == POP
                || opcode == POP2
                || opcode == ATHROW
                || instruction.isSwitch()
                || instruction.isConditional()) {
            pop(stack, opcode >= IF_ICMPEQ && opcode <= IF_ACMPNE ? 2 : 1);
        } else if (opcode >= IALOAD && opcode <= SALOAD) {
            Node array = pop(stack, 2).get(0).node;
            stack.add(new Cell(
                    array != null && array.kind == Node.Kind.ARRAY && array.operands.length > 0
                            ? array.operands[0]
                            : null));
        } else if (opcode > SWAP && opcode < IINC || instruction.isComparison()) {
            boolean negates = opcode >= INEG && opcode < INEG + 4;
            stack.add(pop(stack, negates ? 1 : 2).get(0));
        } else if (opcode == NEW || opcode == INSTANCEOF || opcode == ARRAYLENGTH || opcode == MULTIANEWARRAY) {
            pop(stack, opcode == NEW ? 0 : 1);
            stack.add(new Cell(null));
        }
    }

    private void store(Cell array, Node index, Cell element) {
        Node old = array.node;
        if (old == null
                || old.op != null
                || old.operands.length == 0
                || index == null
                || !(index.value instanceof Integer)) {
            return;
        }
        Class<?> type = old.type.getComponentType();
        if (old.kind == Node.Kind.BLANK_ARRAY) {
            Node[] blanks = new Node[Math.min(MAX_ELEMENTS, (Integer) old.operands[0].value)];
            Arrays.setAll(blanks, i -> Node.literal(type.isPrimitive() ? Literals.convert(0, type) : null));
            old = Node.array(type, blanks);
        }
        int at = (Integer) index.value;
        array.node = at >= 0 && at < old.operands.length ? old.with(at, fitted(element, type)) : old;
    }

    private void call(Instruction instruction, List<Cell> stack, int depth) {
        Reference callee = instruction.reference;
        boolean hasReceiver = instruction.opcode != INVOKESTATIC && instruction.opcode != INVOKEDYNAMIC;
        List<Cell> operands = pop(stack, Type.getArgumentCount(callee.descriptor) + (hasReceiver ? 1 : 0));
        Reference body = instruction.callee;
        Cell result = new Cell(null);
        if (body != null && tests.containsKey(body.owner)) {
            CompiledMethod own =
                    instruction.opcode == INVOKEVIRTUAL ? catalog.tests.resolve(test.name, body.signature()) : null;
            own = own != null ? own : catalog.tests.resolve(body.owner, body.signature());
            Cell returned = own == null || depth >= MAX_DEPTH ? result : follow(own, operands, depth + 1);
            result = instruction.isCall() ? returned : result;
        } else if (instruction.opcode == INVOKEDYNAMIC) {
            result.node = body == null ? concatenation(instruction.bootstrapArguments, operands) : null;
        } else if (callee.name.equals("<init>")) {
            operands.get(0).node = step(catalog.op(callee), operands.subList(1, operands.size()));
        } else if (callee.name.equals("valueOf")
                && callee.owner.startsWith("java.lang.")
                && callee.descriptor.matches("\\(.\\).*")
                && !callee.owner.endsWith("String")) {
            result.node = fitted(operands.get(0), Types.unboxed(catalog.load(callee.owner)));
        } else {
            result.node = step(catalog.op(callee), operands);
        }
        if (!callee.descriptor.endsWith(")V")) {
            stack.add(result);
        }
    }

    private static Node concatenation(List<Object> recipe, List<Cell> parts) {
        if (recipe.isEmpty() || !(recipe.get(0) instanceof String)) {
            return null;
        }
        String text = (String) recipe.get(0);
        for (Cell part : parts) {
            int at = text.indexOf('\u0001');
            Object value = part.node == null || part.node.value == null ? "a" : part.node.value;
            text = at < 0 ? text : text.substring(0, at) + value + text.substring(at + 1);
        }
        return Hints.isAllowed(text) ? Node.literal(text) : null;
    }

    private Node step(Op op, List<Cell> operands) {
        Node node = node(op, operands);
        if (node != null) {
            steps.add(node);
        }
        return node;
    }

    /** Null for a library's operations, among which are the assertions. */
    private Node node(Op op, List<Cell> cells) {
        if (op == null || op.erased.length != cells.size() || !Types.isUnderTest(op.owner) && !Jdk.isHarmless(op)) {
            return null;
        }
        Node[] operands = new Node[cells.size()];
        for (int i = 0; i < operands.length; i++) {
            boolean isReceiver = i == 0 && op.hasReceiver;
            if (isReceiver && cells.get(0).node == null && !Types.isUnderTest(op.owner)) {
                return null;
            }
            operands[i] = fitted(cells.get(i), op.erased[i]);
            if (isReceiver && operands[0].isNull()) {
                return null;
            }
        }
        return Node.call(op, operands);
    }

    /** The cell's node as a value of that type. The JVM has only `int` for the small primitives. */
    private Node fitted(Cell cell, Class<?> type) {
        if (cell.node == null || cell.node.type == void.class) {
            cell.node = generator.value(type, null, 2);
            steps.addAll(generator.takeSteps());
        }
        Object value = cell.node.value;
        if (cell.node.kind != Node.Kind.LITERAL) {
            return cell.node;
        }
        Object converted = type.isPrimitive() ? Literals.convert(value, type) : value;
        return Node.literal(converted == null && type.isPrimitive() ? Literals.plain(type) : converted);
    }
}
