package exlonggen.solver;

import java.lang.reflect.Member;
import java.lang.reflect.Modifier;
import java.util.Arrays;
import java.util.HashSet;
import java.util.List;
import java.util.Set;

/** How far a program is from the test that a person would write. Less is better. */
final class Cost {
    static final int PLAIN_LENGTH = 4;
    private static final int CALL = 10;
    private static final int STEP = 6;
    /** More than a plain object, so that a null stays only where it matters. */
    private static final int NULL = 32;
    /** An object that is passed twice suggests that this matters. */
    private static final int REUSE = 14;

    private static final int CAST = 5;
    private static final int FRAME = 7;
    private static final int CHANGES_SHARED = 60;
    private static final int GIVEN_BEFORE = 80;
    /** More than it takes to have a mock fail. */
    private static final int BY_CHANCE = 90;
    /** The constants and classes that a person reaches for first. */
    private static final List<String> USUAL =
            Arrays.asList("DEFAULT", "INSTANCE", "ROOT", "UTC", "Object", "ArrayList", "HashMap", "HashSet");

    private static final List<Member> TEXT_OPERATIONS =
            Arrays.asList(Jdk.GET_BYTES, Jdk.TO_CHAR_ARRAY, Jdk.UTF_8, Jdk.CONCAT);

    private Cost() {}

    static int of(Op op) {
        if (op.member != null && TEXT_OPERATIONS.contains(op.member)) {
            return op.kind == Op.Kind.FIELD ? 1 : 5;
        } else if (op.fixture != null) {
            boolean isOwn = !Types.isJdk(op.type) || op.fixture.mocks.contains(op) || Literals.isLiteral(op.type);
            return op.kind == Op.Kind.METHOD ? CALL - 1 + 2 * op.parameters.length : isOwn ? 3 : CALL + 2;
        }
        int cost = CALL + 2 * op.parameters.length + (op.home != null ? 20 : 0) + (op.isDeprecated ? 8 : 0);
        switch (op.kind) {
            case MOCK:
                return Modifier.isAbstract(op.type.getModifiers()) || Collaborators.isBean(op.type)
                        ? CALL + 6
                        : 4 * CALL;
            case STUBBING:
                return CALL * (op.parameters.length - 1);
            case FIELD:
                return cost + (USUAL.contains(op.name()) ? -2 : 1);
            case STUB:
                boolean mayBeMock = Collaborators.canMock(op.type) && !Stub.isFunction(op.type);
                return cost + (mayBeMock ? 4 * CALL : CALL) + 8 * op.stub.methods.size() + 4 * op.stub.failing();
            case ASSIGNMENT:
                return cost + CALL;
            case METHOD:
                // A person takes the factory of the class itself, and not a look-alike in a mix-in or a helper.
                boolean isForeign = !op.hasReceiver && !Types.isJdk(op.type) && !op.owner.isAssignableFrom(op.type);
                return cost + (op.name().matches("(?i).*random.*") ? CALL : isForeign ? 2 : 1);
            default:
                return cost + (Types.isJdk(op.owner) && !USUAL.contains(op.owner.getSimpleName()) ? 1 : 0);
        }
    }

    static int of(EntryPoints.Entry entry, Goal goal) {
        return of(entry.op) + FRAME * entry.depth + (goal.givenEntries.contains(entry.op) ? GIVEN_BEFORE : 0);
    }

    static int of(Program program) {
        int cost = STEP * program.steps.size();
        for (Node node : program.nodes()) {
            if (node.op != null) {
                cost += of(node.op);
            } else if (node.kind == Node.Kind.LITERAL) {
                cost += ofLiteral(node.value);
            } else if (node.kind == Node.Kind.ARRAY) {
                cost += 4 + (node.operands.length == 0 ? 4 : 2 * node.operands.length);
            } else {
                int length = (Integer) node.operands[0].value;
                cost += (node.type.getComponentType().isPrimitive() || length == 0 ? 5 : NULL)
                        - (length == PLAIN_LENGTH ? 1 + ofLiteral(length) : 0);
            }
        }
        for (Node argument : program.last().operands) {
            cost += argument.isNull() ? 2 * NULL : 0;
        }
        Set<Node> used = new HashSet<>();
        for (Node node : program.nodes()) {
            for (int i = 0; i < node.operands.length; i++) {
                boolean isArgument = i > 0 || node.op == null || !node.op.hasReceiver;
                boolean isObject = !node.operands[i].isName() && !node.operands[i].isMock();
                // Where anything would do, a person passes a string.
                cost += node.operands[i].value instanceof Character && Types.erase(node.slot(i)) == Object.class
                        ? 1
                        : 0;
                cost += !used.add(node.operands[i]) && isArgument && isObject ? REUSE : 0;
            }
        }
        for (Node step : program.setUp()) {
            cost += step.op != null && (step.op.hasReceiver ? step.operands[0].isConstant() : step.type == void.class)
                    ? CHANGES_SHARED
                    : 0;
        }
        return cost;
    }

    /** Of a run that reached the goal, beyond that of its program: the farther its last call is, the more. */
    static int of(Run run, Goal goal, Catalog catalog) {
        CodeMap code = catalog.code;
        int depth = run.entered < 0 ? 0 : goal.entries.depths.getOrDefault(code.owners.get(run.entered), 6);
        String home = run.program.home();
        int casts = new Printer(run, catalog, new JavaText(home == null ? goal.packageName : home, code), 8).casts;
        // A call that gives null only hides it.
        long hidden = run.values.entrySet().stream()
                .filter(own -> own.getValue() == null && !own.getKey().type.isPrimitive())
                .filter(own -> !run.program.steps.contains(own.getKey()))
                .count();
        return FRAME * depth
                + 3 * NULL * (int) hidden
                + CAST * casts
                + (goal.catches().failedByChance(run) ? BY_CHANCE : 0)
                + Dates.cost(run.program, goal.wantsRelativeDates)
                + (goal.givenEntries.contains(run.program.last().op) ? GIVEN_BEFORE : 0);
    }

    static int ofLiteral(Object value) {
        if (value == null) {
            return NULL;
        } else if (value instanceof Class) {
            return value == String.class ? 0 : 2;
        } else if (value.equals(Literals.plain(Types.unboxed(value.getClass())))) {
            return 0;
        } else if (value instanceof String) {
            String text = (String) value;
            return text.isEmpty()
                    ? 3
                    : 1
                            + text.chars()
                                    .map(character -> 1 + ofCharacter(character))
                                    .sum();
        } else if (value instanceof Character) {
            return 1 + ofCharacter((Character) value);
        } else if (value instanceof Boolean) {
            return 1;
        }
        double number = ((Number) value).doubleValue();
        double size = Math.abs(number);
        if (Double.isNaN(number) || JavaText.limit(value) != null && size > Short.MAX_VALUE + 1) {
            return 14;
        }
        int digits = (int) value.toString().chars().filter(digit -> digit > '0').count();
        return (int) Math.min(40, 1 + 2 * Math.log1p(size) + digits) + (number < 0 ? 1 : 0);
    }

    private static int ofCharacter(int character) {
        return character == 'a' || character == '1'
                ? 0
                : character < 128 && Character.isLetterOrDigit(character)
                        ? 1
                        : character >= ' ' && character < 127 || character == '\n' ? 2 : character == 0xe9 ? 3 : 4;
    }
}
