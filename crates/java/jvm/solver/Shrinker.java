package exlonggen.solver;

import java.lang.reflect.Type;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Collections;
import java.util.Comparator;
import java.util.HashSet;
import java.util.LinkedHashSet;
import java.util.List;
import java.util.Set;
import java.util.function.Function;
import java.util.function.UnaryOperator;

/** Turns a program that reaches a throw into the plainest one that still does. */
final class Shrinker {
    private static final int MAX_RUNS = 2500;
    private static final int RUNS_AT_END = 30;
    private static final long MAX_WORK = 6_000_000;
    private static final long SLOW_NANOS = 100_000_000;
    /** How long the runs that are sluggish may take together, before other entries are no longer tried. */
    private static final long SLUGGISH_NANOS = 5_000_000, MAX_SLUGGISH_NANOS = 600_000_000;

    private static final int ENTRIES_TRIED = 6;
    private static final int TRIES_PER_ENTRY = 24;
    private static final int TRIES_PER_MOCK = 3;
    private static final long[] DAYS_TRIED = {1, 100, 1000, 10_000};

    private final Goal goal;
    private final Catalog catalog;
    private final Generator generator;
    private final Mutator mutator;
    private final Stubbings stubbings;
    private final Gaps gaps;
    private final Function<Program, Run> runner;
    private int runsLeft;
    private long workLeft = MAX_WORK;
    private long sluggishNanos;
    private Run best;
    private int cost = Integer.MAX_VALUE;

    Shrinker(
            Goal goal,
            Catalog catalog,
            Generator generator,
            Mutator mutator,
            Stubbings stubbings,
            Gaps gaps,
            Function<Program, Run> runner,
            boolean isQuick) {
        this.goal = goal;
        this.catalog = catalog;
        this.generator = generator;
        this.mutator = mutator;
        this.stubbings = stubbings;
        this.gaps = gaps;
        this.runner = runner;
        runsLeft = isQuick ? MAX_RUNS / 40 : MAX_RUNS;
    }

    /** Null if the program does not reach the throw again. */
    Run shrink(Program found) {
        if (!offer(found)) {
            return null;
        }
        mutator.forget();
        simplify();
        if (Mocks.ARE_AVAILABLE && goal.catches().failedByChance(best)) {
            runsLeft = Math.max(runsLeft, 2 * RUNS_AT_END);
            workLeft = Math.max(workLeft, MAX_WORK / 4);
            withMockedCollaborators(best.program).stream().anyMatch(this::failOnPurpose);
        }
        List<EntryPoints.Entry> entries = new ArrayList<>(goal.entries.list);
        entries.sort(Comparator.comparingInt(entry -> Cost.of(entry, goal)));
        for (EntryPoints.Entry entry : entries.subList(0, Math.min(ENTRIES_TRIED, entries.size()))) {
            for (int tries = 0, reached = 0;
                    tries < (sluggishNanos > MAX_SLUGGISH_NANOS ? 0 : TRIES_PER_ENTRY)
                            && reached < 2
                            && Cost.of(entry, goal) + 8 < cost;
                    tries++) {
                generator.start(goal, best.program);
                generator.plainness = tries % 4 == 0 ? 100 : 60;
                reached += compete(
                                tries % 3 == 2 || reached > 0
                                        ? answered(generator.program(entry), entry)
                                        : mutator.enter(best.program, entry))
                        ? 1
                        : 0;
            }
        }
        // What a reader would notice first must not stay for want of runs.
        runsLeft = Math.max(runsLeft, RUNS_AT_END);
        workLeft = Math.max(workLeft, MAX_WORK / 10);
        removeDetours();
        for (int i = best.program.steps.size() - 2; i >= 0; i = Math.min(i, best.program.steps.size() - 1) - 1) {
            offer(best.program.without(i));
        }
        return Producers.inPlaceOfOddText(best, goal, catalog, generator, runner);
    }

    /** With what its mocks lack, if it is nearer to the throw than the best so far. */
    private Program answered(Program start, EntryPoints.Entry entry) {
        boolean isNearer = best.entered >= 0
                && entry.depth < goal.entries.depths.getOrDefault(catalog.code.owners.get(best.entered), 0);
        Program program = start;
        for (int tries = 0;
                isNearer && !best.mocks.isUnused() && program != null && tries < TRIES_PER_MOCK && runsLeft-- > 0;
                tries++) {
            Run run = runner.apply(program);
            if (goal.isMetBy(run)) {
                break;
            }
            program = gaps.filled(goal, run);
        }
        return program;
    }

    /** The program, and then with a mock for each object in turn that its `try` block calls. */
    private List<Program> withMockedCollaborators(Program program) {
        List<Program> choices = new ArrayList<>(Collections.singleton(program));
        for (Node node : program.nodes()) {
            for (int i = node.op != null && node.op.hasReceiver ? 1 : 0; i < node.operands.length; i++) {
                Class<?> type = Types.erase(node.slot(i));
                boolean isCalled = goal.catches().tries(type) || catalog.collaborators.isUsuallyMocked(type);
                if (isCalled && !node.operands[i].isMock() && Collaborators.canMock(type) && !goal.isAbout(type)) {
                    choices.add(program.replace(node, node.with(i, catalog.mock(node.slot(i)))));
                }
            }
        }
        return choices;
    }

    /** Has one of its mocks fail, after such answers as the code lacks before that. False if it misses the throw. */
    private boolean failOnPurpose(Program start) {
        Program program = start;
        for (int tries = 0; program != null && tries < TRIES_PER_MOCK; tries++) {
            Run run = runner.apply(program);
            Program filled = gaps.filled(goal, run);
            generator.start(goal, program);
            generator.plainness = 100;
            if (compete(stubbings.withFailure(run)) && !goal.catches().failedByChance(best)) {
                return true;
            }
            program = filled != null ? filled : program;
        }
        return false;
    }

    /** Simplifies another way to the throw, and keeps the better. False if it is none. */
    private boolean compete(Program rival) {
        Run held = best;
        int heldCost = cost;
        cost = Integer.MAX_VALUE;
        boolean reaches = rival != null && offer(rival);
        if (reaches) {
            simplify();
        }
        if (cost >= heldCost) {
            best = held;
            cost = heldCost;
        }
        return reaches;
    }

    /** Takes a program if it is plainer and reaches the throw. */
    private boolean offer(Program program) {
        if (runsLeft <= 0 || workLeft <= 0 || Cost.of(program) >= cost) {
            return false;
        }
        long start = Watchdog.time();
        Run run = runner.apply(program);
        runsLeft--;
        // Only a run that is slow in a library is charged by its time, so that the rest stay repeatable.
        long nanos = Watchdog.time() - start;
        sluggishNanos += nanos > SLUGGISH_NANOS ? Math.min(nanos, SLOW_NANOS) : 0;
        workLeft -= nanos > SLOW_NANOS ? MAX_WORK / 40 : run.work;
        if (!goal.isMetBy(run) || Types.NOWHERE.equals(run.program.home())) {
            return false;
        }
        int own = Cost.of(run.program) + Cost.of(run, goal, catalog);
        if (own >= cost || !goal.given.isEmpty() && goal.given.contains(run.program.shape())) {
            return false;
        }
        best = run;
        cost = own;
        return true;
    }

    private void simplify() {
        for (int before = Integer.MAX_VALUE; cost < before; ) {
            before = cost;
            removeDetours();
            offer(Program.of(Collections.emptyList(), best.program.last()));
            for (int i = best.program.steps.size() - 2; i >= 0; i = Math.min(i, best.program.steps.size() - 1) - 1) {
                Program shorter = best.program.without(i);
                // The step may only have used up what a string holds.
                if (!offer(shorter) && best.program.steps.size() <= 3) {
                    shorter.nodes().stream()
                            .filter(node -> node.value instanceof String)
                            .anyMatch(text -> offer(shorter.replace(text, Node.literal(""))));
                }
            }
            simplifyLastCall();
            for (int fromEnd = 0; fromEnd < best.program.size(); fromEnd++) {
                Node node = best.program.nodes().get(best.program.size() - 1 - fromEnd);
                if (node.kind == Node.Kind.ARRAY && shorten(node)
                        || Stubbings.halves(node, catalog).stream()
                                .anyMatch(half -> offer(best.program.replace(node, half)))) {
                    continue;
                }
                for (int i = 0; i < node.operands.length; i++) {
                    if (simplifyOperand(node, i)) {
                        fromEnd = Math.min(fromEnd, best.program.size()) - 1;
                        break;
                    }
                }
            }
            simplifyLetters();
        }
    }

    /** An object that the test already has needs no getter. */
    private void removeDetours() {
        for (int at = 0; at < best.program.size() - 1; at++) {
            Node node = best.program.nodes().get(at);
            Object value = best.values.get(node);
            for (Node earlier : best.program.nodes().subList(0, value == null ? 0 : at)) {
                if (best.values.get(earlier) == value
                        && (offer(best.program.replace(node, earlier)) || unchain(node, earlier))) {
                    at--;
                    break;
                }
            }
        }
    }

    /** A call that gives its receiver as a more general type may need no cast as a statement of its own. */
    private boolean unchain(Node call, Node receiver) {
        Program program = best.program;
        return call.type != receiver.type
                && call.op != null
                && call.op.hasReceiver
                && call.operands[0] == receiver
                && !program.steps.contains(call)
                && offer(program.replace(call, receiver).insert(program.stepOf(call), Arrays.asList(call)));
    }

    /** Tries the entries of the same name on the same receiver. */
    private void simplifyLastCall() {
        for (EntryPoints.Entry entry : goal.entries.list) {
            Node last = best.program.last();
            if (entry.op != last.op
                    && entry.op.name().equals(last.op.name())
                    && Cost.of(entry.op) <= Cost.of(last.op)) {
                generator.start(goal, best.program);
                generator.plainness = 100;
                offerInstead(last, mutator.carryOver(last, entry.op, null));
            }
        }
    }

    /** For strings that have to agree, as an option's name does with the argument that uses it. */
    private void simplifyLetters() {
        List<Node> strings = Lists.filtered(
                best.program.nodes(), node -> node.value instanceof String && Cost.ofLiteral(node.value) > 0);
        if (strings.size() < 2) {
            return;
        }
        strings.forEach(word -> Arrays.asList(Literals.PLAIN_TEXT, "a")
                .forEach(plain -> editAll(text -> text.replace((String) word.value, plain))));
        strings.stream()
                .flatMapToInt(node -> ((String) node.value).chars())
                .distinct()
                .limit(24)
                .forEach(letter -> {
                    for (String plain : Arrays.asList("", "a", "b")) {
                        editAll(text -> text.equals(Literals.PLAIN_TEXT)
                                ? text
                                : text.replace(String.valueOf((char) letter), plain));
                    }
                });
    }

    private void editAll(UnaryOperator<String> edit) {
        Program program = best.program;
        for (Node node : best.program.nodes()) {
            program = node.value instanceof String
                    ? program.replace(node, Node.literal(edit.apply((String) node.value)))
                    : program;
        }
        offer(program);
    }

    private boolean shorten(Node array) {
        for (int size = array.operands.length; size > 0; size /= 2) {
            for (int start = 0; start + size <= array.operands.length; start += size) {
                List<Node> elements = new ArrayList<>(Arrays.asList(array.operands));
                elements.subList(start, start + size).clear();
                if (offer(best.program.replace(array, array.with(elements.toArray(new Node[0]))))) {
                    return true;
                }
            }
        }
        return false;
    }

    private boolean simplifyOperand(Node parent, int index) {
        Node old = parent.operands[index];
        Class<?> slot = Types.boxed(Types.erase(parent.slot(index)));
        boolean isReceiver = index == 0 && parent.op != null && parent.op.hasReceiver;
        if (parent.op != null && Jdk.CONCAT.equals(parent.op.member) && "x".equals(old.value)) {
            return false;
        }
        Fixture fixture = best.program.fixture();
        for (Op member : fixture == null ? new ArrayList<Op>() : fixture.giving(parent.slot(index), old.isMock())) {
            if (member.kind == Op.Kind.FIELD && offer(best.program.replace(old, Node.call(member)))) {
                return true;
            }
        }
        // A real service would bring its own collaborators into the test.
        if (old.isMock() && (isReceiver || catalog.collaborators.isUsuallyMocked(old.type))) {
            return false;
        }
        for (long days : goal.wantsRelativeDates ? DAYS_TRIED : new long[0]) {
            for (Node date : Dates.around(slot, days, catalog)) {
                if (!isReceiver && offer(best.program.replace(parent, parent.with(index, date)))) {
                    return true;
                }
            }
        }
        if (old.value != null && !(old.value instanceof Class)) {
            List<Object> values = Literals.simpler(old.value);
            values.add(
                    0,
                    parent.kind == Node.Kind.BLANK_ARRAY
                            ? Cost.PLAIN_LENGTH
                            : slot.isInstance("") ? Literals.PLAIN_TEXT : old.value);
            values.add(1, slot.isInstance(1) ? 1 : old.value);
            return values.stream()
                            .anyMatch(value ->
                                    offer(best.program.replace(parent, parent.with(index, Node.literal(value)))))
                    || simplifyTogether(old.value);
        }
        for (Node inner : Program.collect(old, new LinkedHashSet<>())) {
            if (inner != old
                    && !inner.isNull()
                    && slot.isAssignableFrom(Types.boxed(inner.type))
                    && offer(best.program.replace(old, inner))) {
                return true;
            }
        }
        Object value = best.values.get(old);
        if ((value == null ? !old.isNull() && best.values.containsKey(old) : Literals.isLiteral(value.getClass()))
                && offer(best.program.replace(old, Node.literal(value)))) {
            return true;
        }
        for (Node plain : PlainObjects.values(slot, value, catalog, generator)) {
            if (offer(best.program.replace(old, plain))
                    || index > 0
                            && old == parent.operands[0]
                            && offer(best.program.replace(parent, parent.with(index, plain)))) {
                return true;
            }
        }
        generator.start(goal, best.program);
        generator.plainness = 100;
        if (old.is(Op.Kind.STUB) && Collaborators.canMock(old.type) && tryMock(old, parent.slot(index))) {
            return true;
        }
        for (Op maker : PlainObjects.makers(slot, old, value, fixture, goal, catalog)) {
            boolean mayBeCheaper = Cost.of(maker) < Cost.of(new Program(Collections.singletonList(old)));
            if (mayBeCheaper
                    && (offerInstead(old, generator.call(maker, null, parent.slot(index), 1))
                            || maker.parameters.length > 0 && offerInstead(old, mutator.carryOver(old, maker, null)))) {
                return true;
            }
        }
        Node plain = isReceiver ? old : generator.value(parent.slot(index), null, 1);
        return !isReceiver && (offerInstead(old, plain) || offerInstead(parent, parent.with(index, plain)));
    }

    /** In place of an anonymous class, with the answers that the code asks for. */
    private boolean tryMock(Node stub, Type slot) {
        if (Stub.isFunction(stub.type) || goal.isAbout(stub.type)) {
            return false;
        }
        Set<String> called = new HashSet<>();
        runner.apply(stubbings.inPlaceOf(best.program, stub, slot, method -> true))
                .mocks
                .calls
                .forEach(call -> called.add(call.signature()));
        return offer(stubbings.inPlaceOf(best.program, stub, slot, own -> called.contains(Catalog.signature(own))));
    }

    private boolean offerInstead(Node old, Node plain) {
        List<Node> steps = generator.takeSteps();
        return plain != null && offer(best.program.replace(old, plain).insert(best.program.stepOf(old), steps));
    }

    /** For a value that has to be the same in two places. */
    private boolean simplifyTogether(Object value) {
        List<Node> twins = Lists.filtered(best.program.nodes(), node -> value.equals(node.value));
        return twins.size() > 1
                && Literals.simpler(value).stream().limit(4).anyMatch(plainer -> {
                    Program program = best.program;
                    for (Node twin : twins) {
                        program = program.replace(twin, Node.literal(plainer));
                    }
                    return offer(program);
                });
    }
}
