package exlonggen.solver;

import java.util.ArrayList;
import java.util.HashMap;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;

/** Ways to make objects that are known to work, by the class that the object turned out to have. */
final class ObjectPool {
    private static final int PER_CLASS = 32;
    private static final int MAX_NODES = 30;

    private final Catalog catalog;
    private final Randomness random;
    private final Map<Class<?>, List<Program>> recipes = new LinkedHashMap<>();
    /** The classes that have recipes, under each of their ancestors. */
    private final Map<Class<?>, List<Class<?>>> kinds = new HashMap<>();

    ObjectPool(Catalog catalog, Randomness random) {
        this.catalog = catalog;
        this.random = random;
    }

    /** Keeps the objects of a run that did something new, and those of a class that is still rare. */
    void learn(Run run, boolean isNovel) {
        Program program = run.program;
        for (Node node : program.nodes()) {
            Object value = node.op == null || node.isMock() ? null : run.values.get(node);
            if (value == null
                    || Literals.isLiteral(value.getClass())
                    || value.getClass().isArray()) {
                continue;
            }
            Class<?> type = catalog.classOf(value);
            List<Program> known = recipes.get(type);
            boolean isCommon = Types.isJdk(type) && Types.isJdk(node.op.owner) && !isNovel;
            if (isCommon || known != null && !isNovel && (known.size() >= 4 || node.isConstant())) {
                continue;
            }
            Program recipe = program.slice(node, program.steps.size() - 1, catalog);
            if (recipe.size() > MAX_NODES || Types.NOWHERE.equals(recipe.home())) {
                continue;
            } else if (known == null) {
                known = new ArrayList<>();
                recipes.put(type, known);
                Types.ancestors(type).forEach(ancestor -> kinds.computeIfAbsent(ancestor, key -> new ArrayList<>())
                        .add(type));
            }
            if (known.size() < PER_CLASS) {
                known.add(recipe);
            } else {
                known.set(2 + random.nextInt(PER_CLASS - 2), recipe);
            }
        }
    }

    /** A copy of a recipe that can be used in a package and with a fixture, or null. Its last step is the object. */
    Program any(Class<?> type, String packageName, Fixture fixture) {
        List<Class<?>> known = kinds.get(type);
        if (known == null) {
            return null;
        }
        Program recipe =
                random.any(recipes.get(recipes.containsKey(type) && random.percent(50) ? type : random.any(known)));
        boolean fits =
                recipe.fixture() == null ? Types.allows(recipe.home(), packageName) : recipe.fixture() == fixture;
        return fits ? recipe.copy() : null;
    }
}
