package exlonggen.solver;

import java.util.ArrayDeque;
import java.util.ArrayList;
import java.util.Collections;
import java.util.Comparator;
import java.util.Deque;
import java.util.HashMap;
import java.util.HashSet;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.TreeMap;
import java.util.regex.Pattern;

/** The calls that the existing tests make, with their set-up, as programs to start from. No test is run. */
final class Seeds {
    private static final int CLASSES_PER_GOAL = 5;
    private static final int PER_OPERATION = 48;
    private static final int PER_GOAL = 240;
    private static final int MAX_NODES = 60;
    /** A value that reads as an ordinary one, and is not one that the reader made up. */
    private static final Pattern WORD =
            Pattern.compile("(?!abc$)(?!(?i).*(invalid|bad|wrong|unknown|null))[A-Za-z][\\w@. -]{2,24}");

    private static final Pattern TEST_NAME = Pattern.compile(".*\\.(Test)?|(Tests?|TestCase)$");

    private final Catalog catalog;
    private final Generator generator;
    private final Randomness random;
    /** For each test class, the classes that it uses, and their members. */
    private final Map<ClassFile, Set<String>> uses = new LinkedHashMap<>();

    private final Map<ClassFile, List<Program>> programs = new HashMap<>();
    private final Set<Program> handedOut = new HashSet<>();

    Seeds(Catalog catalog, Generator generator, Randomness random) {
        this.catalog = catalog;
        this.generator = generator;
        this.random = random;
    }

    private void index() {
        for (ClassFile test : catalog.tests.classes.values()) {
            Set<String> own = new HashSet<>();
            for (Reference used : test.references()) {
                own.add(used.owner + "." + used.name);
                own.add(used.owner);
            }
            uses.put(test, own);
        }
    }

    private double relevance(ClassFile test, Goal goal) {
        String subject = TEST_NAME.matcher(test.name).replaceAll("");
        double score = 0;
        for (Map.Entry<CompiledMethod, Integer> near : goal.entries.depths.entrySet()) {
            String owner = near.getKey().file.name;
            String simple = owner.substring(owner.lastIndexOf('.') + 1).split("\\$", 2)[0];
            Set<String> own = uses.get(test);
            double worth = (own.contains(owner + "." + near.getKey().name) ? 4 : own.contains(owner) ? 1 : 0)
                    + (subject.equals(simple) ? 6 : 0);
            score = Math.max(score, worth / (1 + near.getValue())) + worth / 1000;
        }
        return score;
    }

    /** Those of the test classes that are nearest to a goal. */
    private List<Program> near(Goal goal) {
        if (uses.isEmpty()) {
            index();
        }
        Map<ClassFile, Double> scores = new LinkedHashMap<>();
        uses.keySet().forEach(test -> scores.put(test, relevance(test, goal)));
        List<Program> found = new ArrayList<>();
        scores.keySet().stream()
                .filter(test -> scores.get(test) > 0)
                .sorted(Comparator.comparing(test -> -scores.get(test)))
                .limit(CLASSES_PER_GOAL)
                .forEach(test -> found.addAll(programs.computeIfAbsent(test, key -> read(test, goal))));
        return found;
    }

    /** By the name of a parameter, the word that the nearest tests pass for it most often. */
    Map<String, String> words(Goal goal) {
        Map<String, Map<String, Integer>> counts = new HashMap<>();
        Set<Node> seen = new HashSet<>();
        near(goal).forEach(seed -> seed.nodes().stream().filter(seen::add).forEach(call -> {
            for (int i = 0; call.op != null && i < call.operands.length; i++) {
                Object value = call.operands[i].value;
                if (value instanceof String && WORD.matcher((String) value).matches()) {
                    counts.computeIfAbsent(call.op.parameterName(i), key -> new TreeMap<>())
                            .merge((String) value, 1, Integer::sum);
                }
            }
        }));
        Map<String, String> words = new HashMap<>();
        counts.forEach((name, own) -> words.put(
                name,
                Collections.max(own.entrySet(), Map.Entry.comparingByValue()).getKey()));
        return words;
    }

    /** Those that no other goal has been given, the most promising first. Their literals become hints. */
    Deque<Program> of(Goal goal) {
        List<Program> found = near(goal);
        Map<String, Integer> depths = new HashMap<>();
        goal.entries.list.forEach(entry -> depths.putIfAbsent(entry.op.name() + entry.op.erased.length, entry.depth));
        found.sort(Comparator.comparingInt(
                seed -> depths.getOrDefault(seed.last().op.name() + seed.last().op.erased.length, 99)));
        found.stream().limit(PER_GOAL / 4).forEach(seed -> seed.nodes().forEach(node -> goal.hints.add(node.value)));
        Deque<Program> fresh = new ArrayDeque<>();
        found.stream().limit(PER_GOAL).filter(handedOut::add).forEach(fresh::add);
        return fresh;
    }

    private List<Program> read(ClassFile test, Goal goal) {
        Map<Op, List<Program>> byOperation = new LinkedHashMap<>();
        for (Program whole : TestReader.read(test, catalog, generator, goal)) {
            for (int i = 0; i < whole.steps.size(); i++) {
                Node call = whole.steps.get(i);
                Program seed = call.op.body == null && !call.op.hasReceiver ? null : whole.slice(call, i, catalog);
                if (seed != null
                        && seed.size() <= MAX_NODES
                        && seed.nodes().stream().anyMatch(node -> node.op != null && node.op.body != null)) {
                    byOperation
                            .computeIfAbsent(call.op, key -> new ArrayList<>())
                            .add(seed);
                }
            }
        }
        List<Program> kept = new ArrayList<>();
        byOperation.values().forEach(seeds -> Collections.shuffle(seeds, random));
        for (int rank = 0; rank < PER_OPERATION; rank++) {
            for (List<Program> seeds : byOperation.values()) {
                kept.addAll(seeds.subList(Math.min(rank, seeds.size()), Math.min(rank + 1, seeds.size())));
            }
        }
        return kept;
    }
}
