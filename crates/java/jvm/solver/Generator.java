package exlonggen.solver;

import java.io.Serializable;
import java.lang.reflect.Modifier;
import java.lang.reflect.Type;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Date;
import java.util.HashMap;
import java.util.List;
import java.util.Map;

/** Makes expressions of a wanted type, and whole programs that end in a call of an entry. */
final class Generator {
    private static final int MAX_DEPTH = 4;
    private static final int TURNS_BEFORE_INTRUDING = 40;
    /** What is given for a parameter that takes anything. */
    private static final List<Class<?>> ANYTHING = Arrays.asList(
            String.class,
            Integer.class,
            Object.class,
            Double.class,
            byte[].class,
            Long.class,
            List.class,
            Boolean.class,
            Character.class,
            Object[].class,
            Map.class,
            int[].class,
            char[].class,
            Date.class);

    private static final List<Class<?>> CLASSES = Arrays.asList(
            String.class,
            Object.class,
            Integer.class,
            int.class,
            List.class,
            Number.class,
            String[].class,
            Runnable.class,
            void.class,
            Map.class,
            Thread.State.class,
            Math.class,
            Deprecated.class);

    final Literals literals;
    Goal goal;
    /** The one whose members may be used, or null. */
    Fixture fixture;
    /** Out of a hundred values, how many are the plain one for their type. */
    int plainness;

    private final Catalog catalog;
    private final ObjectPool pool;
    private final Randomness random;
    /** The steps that have to come before the expressions made so far. */
    private List<Node> before = new ArrayList<>();

    Generator(Catalog catalog, ObjectPool pool, Randomness random) {
        this.catalog = catalog;
        this.pool = pool;
        this.random = random;
        literals = new Literals(random);
    }

    /** Starts on something for a goal, beside a program or none. */
    void start(Goal next, Program beside) {
        goal = next;
        fixture = beside == null ? null : beside.fixture();
        literals.hints = next.hints;
        literals.nearby.clear();
        if (beside != null) {
            beside.nodes().stream().filter(node -> node.value != null).forEach(node -> literals.nearby.add(node.value));
        }
        before.clear();
        plainness = 20 + 20 * random.nextInt(3);
    }

    List<Node> takeSteps() {
        List<Node> taken = before;
        before = new ArrayList<>();
        return taken;
    }

    /** Null if no receiver could be made. */
    Program program(EntryPoints.Entry entry) {
        fixture = goal.fixtureFor(entry);
        // Setting it up makes each run slower, so it is left to the end unless it has the collaborators.
        if (fixture != null && plainness < 100 && !random.percent(fixture.mocks.isEmpty() ? 10 : 90)) {
            fixture = null;
        }
        Node call = call(entry.op, entry.op.hasReceiver ? receiver(entry) : null, null, 0);
        return call == null ? null : Program.of(takeSteps(), call);
    }

    Node receiver(EntryPoints.Entry entry) {
        Class<?> type = entry.receiver;
        EntryPoints.Entry creator = random.any(
                entry.creators, own -> own.op.type.isAssignableFrom(type) || type.isAssignableFrom(own.op.type));
        creator = creator == null || random.percent(8) ? random.any(entry.creators) : creator;
        Node node = creator == null ? object(type, 1) : plainness < 100 && random.percent(50) ? pooled(type) : null;
        if (node == null && creator != null) {
            node = call(creator.op, creator.op.hasReceiver ? receiver(creator) : null, null, 1);
            node = node == null || plainness == 100 ? node : prepared(node, type, 1);
        }
        return node;
    }

    /** A call with new arguments, and a new receiver unless one is given. `wanted` may be null. */
    Node call(Op op, Node receiver, Type wanted, int depth) {
        Map<Type, Type> bindings = new HashMap<>();
        if (wanted != null && !(op.result instanceof Class)) {
            Types.unify(op.result, wanted, bindings);
        }
        Node[] operands = new Node[op.parameters.length];
        if (op.hasReceiver) {
            operands[0] = receiver != null
                    ? receiver
                    : object(
                            Types.substitute(Types.applied(op.owner, op.owner.getTypeParameters()), bindings),
                            depth + 1);
            if (operands[0] == null) {
                return null;
            }
            Class<?> declaring = op.member.getDeclaringClass();
            if (declaring.getTypeParameters().length > 0 && declaring.isAssignableFrom(operands[0].type)) {
                Types.unify(Types.applied(declaring, declaring.getTypeParameters()), operands[0].generic(), bindings);
            }
        }
        Type[] slots = op.parameters.clone();
        for (int i = op.hasReceiver ? 1 : 0; i < slots.length; i++) {
            slots[i] = Types.substitute(slots[i], bindings);
            operands[i] = value(slots[i], op.parameterName(i), depth + 1);
        }
        return Node.call(op, slots, operands);
    }

    /** `depth` is 1 for an argument of the call that is meant to throw. */
    Node value(Type slot, String name, int depth) {
        Type wanted = Types.bound(slot);
        Class<?> type = Types.erase(wanted);
        boolean isPlain = random.percent(depth > 1 ? (plainness + 100) / 2 - (plainness < 100 ? 15 : 0) : plainness);
        Node date = goal.readsClock ? relativeDate(type, isPlain) : null;
        if (date != null) {
            return date;
        } else if (goal.usesFiles && plainness < 100 && TempFiles.fits(type, name) && random.percent(50)) {
            return TempFiles.any(type, this, catalog, random);
        } else if (!type.isPrimitive() && !isPlain && random.percent(depth > 1 ? 8 : 18)) {
            return Node.literal(null);
        } else if (Literals.isLiteral(type)) {
            if (type == String.class && !isPlain && random.percent(1)) {
                return Node.call(
                        catalog.op(Jdk.STRING_OF_CHARS, String.class), Node.blankArray(char[].class, length()));
            }
            Object value = isPlain ? Literals.plain(Types.unboxed(type)) : literals.any(Types.unboxed(type), name);
            literals.nearby.add(value);
            return Node.literal(value);
        } else if (type.isArray()) {
            return array(Types.element(wanted), isPlain, depth);
        } else if (type == Class.class
                || type.getName().startsWith("java.lang.reflect.")
                        && type.isAssignableFrom(Class.class)
                        && (isPlain || random.percent(60))) {
            return classLiteral(wanted, isPlain);
        }
        boolean takesText = type == CharSequence.class || type == Comparable.class || type == Serializable.class;
        if (type == Object.class || type == Number.class || takesText && (isPlain || random.percent(85))) {
            Class<?> chosen =
                    isPlain ? null : random.percent(35) ? random.early(goal.hints.classes) : random.early(ANYTHING);
            if (chosen != Object.class || type != Object.class) {
                boolean fits = chosen != null && chosen != type && type.isAssignableFrom(chosen) && depth < MAX_DEPTH;
                return value(fits ? chosen : type == Number.class ? Integer.class : String.class, name, depth);
            }
        }
        // The code may ask for a library's subclass, as of an exception, which no other list has.
        Class<?> named = isPlain || depth >= MAX_DEPTH || Types.isUnderTest(type) || !random.percent(25)
                ? null
                : random.any(goal.hints.classes, own -> !Types.isJdk(own) && type.isAssignableFrom(own));
        wanted = named == null || named == type ? wanted : named;
        Node node = mock(wanted, false);
        node = node != null ? node : object(wanted, depth);
        node = node != null ? node : mock(wanted, true);
        return node == null ? Node.literal(null) : node;
    }

    /** The fixture's mock of a type or a new one, as often as a person would take one; else null. */
    private Node mock(Type wanted, boolean isLastResort) {
        Class<?> type = Types.erase(wanted);
        Op own = fixture == null ? null : random.any(fixture.giving(wanted, true));
        if (own != null && (plainness == 100 || random.percent(90))) {
            return Node.call(own);
        } else if (!Collaborators.canMock(type)
                || goal.isAbout(type)
                || Throwable.class.isAssignableFrom(type) && !isLastResort) {
            return null;
        }
        boolean isLong = Modifier.isAbstract(type.getModifiers()) && !Stub.isFunction(type);
        // A library's class has no probes, which would lead the search to arguments that its constructor takes.
        boolean isOpaque = !Types.isUnderTest(type) && goal.turns > TURNS_BEFORE_INTRUDING / 4;
        boolean isTried = goal.turns > 1 && goal.catches().tries(type);
        int chance = catalog.collaborators.isUsuallyMocked(type) && (isLong || !Types.isJdk(type))
                ? Math.max(80, plainness)
                : plainness == 100 ? 0 : isTried ? 30 : isLong || isOpaque ? 12 : 0;
        Node node = isLastResort || random.percent(chance) ? catalog.mock(wanted) : null;
        return node != null && node.op.isUsable(goal.packageName) ? node : null;
    }

    /** Now and then one that can stand for a `type`; else null. */
    private Node relativeDate(Class<?> type, boolean isPlain) {
        if (!random.percent(Literals.isLiteral(type) ? 15 : 50)) {
            return null;
        }
        Number constant = isPlain || random.nextBoolean() ? null : random.early(goal.hints.numbers);
        long amount = constant == null ? 1 : Math.abs(constant.longValue() % 100_000) + 1;
        return random.any(Dates.around(type, amount, catalog));
    }

    private int length() {
        return Math.abs((Integer) literals.any(int.class, null) % 100_000);
    }

    private Node classLiteral(Type wanted, boolean isPlain) {
        Class<?> bound = Types.arguments(wanted).length == 0 ? Object.class : Types.erase(Types.arguments(wanted)[0]);
        List<Class<?>> choices = new ArrayList<>(CLASSES);
        if (bound != Object.class) {
            choices.addAll(0, catalog.subtypes(bound));
        }
        if (!isPlain) {
            choices.addAll(random.nextBoolean() ? 0 : choices.size(), goal.hints.classes);
            choices.add(catalog.load(random.any(goal.neighbours).file.name));
        }
        choices.removeIf(choice -> choice == null
                || !Types.allows(Types.home(choice), goal.packageName)
                || bound != Object.class && !bound.isAssignableFrom(choice));
        return Node.literal(isPlain && !choices.isEmpty() ? choices.get(0) : random.any(choices));
    }

    private Node array(Type element, boolean isPlain, int depth) {
        Class<?> type = Types.erase(element);
        if (!Types.allows(Types.home(type), goal.packageName)) {
            return Node.literal(null);
        } else if ((type == byte.class || type == char.class) && random.percent(isPlain ? 50 : 65)) {
            return characters(type, isPlain ? Literals.PLAIN_TEXT : (String) literals.any(String.class, null));
        } else if (type.isPrimitive() && isPlain || !isPlain && random.percent(type.isPrimitive() ? 35 : 4)) {
            return Node.blankArray(Types.arrayOf(type), isPlain ? Cost.PLAIN_LENGTH : length());
        }
        Node[] elements = new Node[isPlain ? 1 : depth > MAX_DEPTH ? 0 : random.nextInt(4)];
        Arrays.setAll(elements, i -> value(element, null, depth + (type.isArray() || type == Object.class ? 1 : 0)));
        return Node.array(Types.bound(element), elements);
    }

    /** The bytes or the characters of a string. */
    Node characters(Class<?> element, String text) {
        return element == char.class
                ? Node.call(catalog.op(Jdk.TO_CHAR_ARRAY, String.class), Node.literal(text))
                : Node.call(
                        catalog.op(Jdk.GET_BYTES, String.class),
                        Node.literal(text),
                        Node.call(catalog.op(Jdk.UTF_8, null)));
    }

    private Node pooled(Class<?> type) {
        Program recipe = pool.any(type, goal.packageName, fixture);
        if (recipe == null) {
            return null;
        }
        before.addAll(recipe.setUp());
        return recipe.last();
    }

    /** Never the literal `null`; null if there is no way. */
    Node object(Type wanted, int depth) {
        Class<?> type = Types.erase(wanted);
        if (type == String.class) {
            return Node.literal(literals.any(type, null));
        }
        boolean isPlainest = plainness == 100;
        int reuse = type == Object.class || isPlainest
                ? 0
                : depth >= MAX_DEPTH ? 100 : Types.isJdk(type) ? 12 : depth > 1 ? 65 : 45;
        Op member = fixture == null ? null : random.any(fixture.giving(wanted, false));
        boolean takesMember = member != null
                && (isPlainest && !Types.isJdk(type) || random.percent(fixture.serves(type) ? 85 : 35))
                && (depth < MAX_DEPTH || member.parameters.length == 0);
        Node node = takesMember ? call(member, null, wanted, depth) : random.percent(reuse) ? pooled(type) : null;
        if (node == null && depth <= MAX_DEPTH + 1) {
            Op maker = maker(type, depth);
            node = maker == null ? null : call(maker, null, wanted, depth);
        }
        node = node == null ? pooled(type) : node;
        return node == null || isPlainest || depth >= MAX_DEPTH ? node : prepared(node, node.type, depth);
    }

    private Op maker(Class<?> type, int depth) {
        List<Op> makers = catalog.makers(type);
        boolean isAbstract = Modifier.isAbstract(type.getModifiers());
        if (isAbstract && (makers.isEmpty() || random.percent(plainness == 100 ? 10 : 25))) {
            List<Op> stubs = catalog.stubs(type);
            Op stub =
                    stubs.isEmpty() ? null : random.percent(Math.max(40, plainness)) ? stubs.get(0) : random.any(stubs);
            if (stub != null && stub.isUsable(goal.packageName)) {
                return stub;
            }
        }
        for (int tries = 0; tries < 6; tries++) {
            Op maker = depth > 2 || random.percent(Math.max(50, plainness)) ? random.early(makers) : random.any(makers);
            if (maker != null && maker.isUsable(goal.packageName) && (depth < MAX_DEPTH || !maker.hasReceiver)) {
                return maker;
            }
        }
        return random.any(makers, maker -> maker.isUsable(goal.packageName));
    }

    /** The object after a few calls that may change it, or that give a changed one. */
    private Node prepared(Node node, Class<?> type, int depth) {
        boolean isFillable = Types.isJdk(type) && node.is(Op.Kind.CONSTRUCTOR) && node.operands.length == 0;
        while ((isFillable || !Types.isJdk(type)) && random.percent(goal.turns < 2 ? 15 : 35)) {
            Op op = changer(type, node.isConstant());
            Node call = op == null ? null : call(op, node, null, depth);
            if (call == null) {
                break;
            } else if (op.isFluent() && op.type.isAssignableFrom(type)) {
                node = call;
            } else {
                before.add(call);
            }
        }
        return node;
    }

    /** A method that may change an object. A shared one is only asked for changed copies. */
    Op changer(Class<?> type, boolean isShared) {
        Op op = goal.turns < 2 || random.percent(45)
                ? null
                : random.nextBoolean() ? random.early(goal.changers.near(type)) : random.any(goal.changers.near(type));
        if (op == null) {
            op = random.any(
                    catalog.methods(type),
                    method -> method.isUsable(goal.packageName)
                            && (method.isFluent() || catalog.changesState(method) || random.percent(3)));
        }
        return op == null || !mayChange(op, isShared) ? null : op;
    }

    boolean mayChange(Op op, boolean isShared) {
        // Setting a field that is not public is a last resort, since it makes states that no user could.
        boolean isTooEarly = op.kind == Op.Kind.ASSIGNMENT && op.home != null && goal.turns < TURNS_BEFORE_INTRUDING;
        return !isTooEarly && (!isShared || op.isFluent());
    }
}
