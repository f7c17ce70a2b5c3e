package witness;

import java.util.Arrays;
import java.util.Collections;
import java.util.HashSet;
import java.util.IdentityHashMap;
import java.util.Map;
import java.util.Set;
import java.util.function.BiConsumer;

/** The tests' side of suite.py's own check of `verified`, which shares no code with the product's. */
public final class Witness {
    private Witness() {}

    /** What a test expects to throw. */
    public interface Call {
        void run() throws Throwable;
    }

    /**
     * Passes on what the call throws only if the statement at each of {@code places} threw that very object. Otherwise
     * the assertion around it, of whatever library, sees no exception and fails.
     */
    public static void run(String places, Call call) throws Throwable {
        Map<Throwable, Set<String>> throwers = Collections.synchronizedMap(new IdentityHashMap<>());
        BiConsumer<String, Throwable> listener =
            (place, thrown) -> throwers.computeIfAbsent(thrown, key -> new HashSet<>()).add(place);
        // The code under test cannot see the tests' classes when it is compiled.
        System.getProperties().put("witness", listener);
        try {
            call.run();
        } catch (Throwable caught) {
            Set<String> seen = throwers.getOrDefault(caught, Collections.emptySet());
            if (seen.containsAll(Arrays.asList(places.split(" ")))) {
                throw caught;
            }
            System.err.println(caught + " was not thrown at " + places + " but at " + seen);
        } finally {
            System.getProperties().remove("witness");
        }
    }
}
