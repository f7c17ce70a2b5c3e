package witness;

import java.util.Collections;
import java.util.HashSet;
import java.util.IdentityHashMap;
import java.util.Map;
import java.util.Set;
import java.util.function.BiConsumer;
import org.junit.jupiter.api.Assertions;
import org.junit.jupiter.api.function.Executable;

/** The tests' side of suite.py's own check of `verified`, which shares no code with the product's. */
public final class Witness {
    private Witness() {}

    /** JUnit's assertion, and that the statement at each of {@code places} threw the very object that it caught. */
    public static <T extends Throwable> T assertThrows(String places, Class<T> type, Executable call) {
        Map<Throwable, Set<String>> throwers = Collections.synchronizedMap(new IdentityHashMap<>());
        BiConsumer<String, Throwable> listener =
            (place, thrown) -> throwers.computeIfAbsent(thrown, key -> new HashSet<>()).add(place);
        // The code under test cannot see the tests' classes when it is compiled.
        System.getProperties().put("witness", listener);
        try {
            T caught = Assertions.assertThrows(type, call);
            Set<String> seen = throwers.getOrDefault(caught, Collections.emptySet());
            for (String place : places.split(" ")) {
                Assertions.assertTrue(seen.contains(place), "not thrown at " + place + " but at " + seen);
            }
            return caught;
        } finally {
            System.getProperties().remove("witness");
        }
    }
}
