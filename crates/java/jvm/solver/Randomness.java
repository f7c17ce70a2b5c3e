package exlonggen.solver;

import java.util.List;
import java.util.Random;
import java.util.function.Predicate;

/** The search's one source of random choices. */
final class Randomness extends Random {
    private static final long serialVersionUID = 1;

    Randomness(long seed) {
        super(seed);
    }

    boolean percent(int chance) {
        return nextInt(100) < chance;
    }

    /** Null if there is none. */
    <T> T any(List<T> choices) {
        return choices.isEmpty() ? null : choices.get(nextInt(choices.size()));
    }

    <T> T any(List<T> choices, Predicate<T> test) {
        for (int tries = 0; tries < 4 && !choices.isEmpty(); tries++) {
            T choice = any(choices);
            if (test.test(choice)) {
                return choice;
            }
        }
        return any(Lists.filtered(choices, test));
    }

    /** The earlier, the likelier. */
    <T> T early(List<T> choices) {
        return choices.isEmpty() ? null : choices.get((int) Math.pow(choices.size() + 1, nextDouble()) - 1);
    }
}
