package exlonggen.solver;

import java.util.ArrayList;
import java.util.Arrays;
import java.util.Comparator;
import java.util.List;
import java.util.function.Predicate;

/** Copies of lists. */
final class Lists {
    private Lists() {}

    static <T> List<T> filtered(List<T> items, Predicate<T> test) {
        List<T> kept = new ArrayList<>(items);
        kept.removeIf(test.negate());
        return kept;
    }

    /** Reflection's own order changes from run to run. */
    static <T> List<T> sorted(T[] members) {
        List<T> list = new ArrayList<>(Arrays.asList(members));
        list.sort(Comparator.comparing(Object::toString));
        return list;
    }
}
