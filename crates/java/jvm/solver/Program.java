package exlonggen.solver;

import java.util.ArrayList;
import java.util.Collections;
import java.util.HashSet;
import java.util.IdentityHashMap;
import java.util.LinkedHashSet;
import java.util.List;
import java.util.Map;
import java.util.Set;

/** A test in the making: expressions that are evaluated in order, the last of which is meant to throw. */
final class Program {
    final List<Node> steps;
    private List<Node> nodes;

    Program(List<Node> steps) {
        this.steps = steps;
    }

    static Program of(List<Node> before, Node last) {
        List<Node> steps = new ArrayList<>(before);
        steps.add(last);
        return new Program(steps);
    }

    Node last() {
        return steps.get(steps.size() - 1);
    }

    List<Node> setUp() {
        return steps.subList(0, steps.size() - 1);
    }

    /** Each once, in the order of evaluation. */
    List<Node> nodes() {
        if (nodes == null) {
            Set<Node> found = new LinkedHashSet<>();
            steps.forEach(step -> collect(step, found));
            nodes = new ArrayList<>(found);
        }
        return nodes;
    }

    static Set<Node> collect(Node node, Set<Node> found) {
        if (!found.contains(node)) {
            for (Node operand : node.operands) {
                collect(operand, found);
            }
            found.add(node);
        }
        return found;
    }

    int size() {
        return nodes().size();
    }

    /** The fixture that it uses, or null. */
    Fixture fixture() {
        for (Node node : nodes()) {
            if (node.op != null && node.op.fixture != null) {
                return node.op.fixture;
            }
        }
        return null;
    }

    /** See `Types.home`. */
    String home() {
        Fixture fixture = fixture();
        String home = fixture == null ? null : fixture.packageName;
        for (Node node : nodes()) {
            if (node.op != null && node.op.fixture != null && node.op.fixture != fixture) {
                return Types.NOWHERE;
            } else if (node.op != null) {
                home = Types.both(home, node.op.home);
            } else if (node.kind != Node.Kind.LITERAL || node.value instanceof Class) {
                home = Types.both(home, Types.home(node.value == null ? node.type : (Class<?>) node.value));
            }
        }
        return home;
    }

    /** The index of the step in which a node is evaluated. */
    int stepOf(Node node) {
        Set<Node> found = new HashSet<>();
        int index = 0;
        while (!collect(steps.get(index), found).contains(node)) {
            index++;
        }
        return index;
    }

    Program replace(Node old, Node replacement) {
        Map<Node, Node> done = new IdentityHashMap<>();
        done.put(old, replacement);
        return rewritten(done, false);
    }

    Program copy() {
        return rewritten(new IdentityHashMap<>(), true);
    }

    private Program rewritten(Map<Node, Node> done, boolean copies) {
        List<Node> others = new ArrayList<>(steps);
        others.replaceAll(step -> step.rewritten(done, copies));
        return new Program(others);
    }

    Program insert(int index, List<Node> more) {
        List<Node> others = new ArrayList<>(steps);
        others.addAll(index, more);
        return new Program(others);
    }

    Program without(int index) {
        List<Node> others = new ArrayList<>(steps);
        others.remove(index);
        return new Program(others);
    }

    /** What it takes to make `node` as it is after `count` steps: those of them that may change it or its parts. */
    Program slice(Node node, int count, Catalog catalog) {
        Set<Node> parts = collect(node, new HashSet<>());
        List<Node> kept = new ArrayList<>();
        for (int i = count - 1; i >= 0; i--) {
            Node step = steps.get(i);
            Node subject = step;
            while (subject.op != null
                    && subject.op.hasReceiver
                    && (subject == step || !parts.contains(subject) && subject.op.isFluent())) {
                subject = subject.operands[0];
            }
            if (subject != step && parts.contains(subject) && !parts.contains(step) && catalog.changesState(step.op)) {
                kept.add(step);
                collect(step, parts);
            }
        }
        Collections.reverse(kept);
        return of(kept, node);
    }

    /** The same for two programs that differ only in their strings' letters, or in numbers of the same size. */
    String shape() {
        StringBuilder shape = new StringBuilder();
        for (Node node : nodes()) {
            String text = String.valueOf(node.op != null ? node.op : node.value);
            shape.append(
                    node.value instanceof String
                            ? text.replaceAll("[A-Za-z]+", "a")
                            : node.value instanceof Number ? text.replaceAll("[1-9]|(?<=[0-9])0", "1") : text);
        }
        return shape.toString();
    }
}
