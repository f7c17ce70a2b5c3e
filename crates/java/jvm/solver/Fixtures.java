package exlonggen.solver;

import java.util.ArrayList;
import java.util.Collections;
import java.util.Comparator;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.function.Function;
import java.util.regex.Pattern;

/** Finds the fixtures for each class under test, and tries them. So it must not be asked while a run is being read. */
final class Fixtures {
    private static final int TRIALS = 4;
    private static final long SLOW_NANOS = 40_000_000;
    private static final long USELESS_NANOS = 2_000_000_000;

    private final Catalog catalog;
    /** The test classes that may take a new test. */
    private final List<String> hosts;

    private final boolean allowsNew;
    private final Function<Program, Run> runner;
    private final Map<Class<?>, List<String>> named = new HashMap<>();
    private final Map<Class<?>, List<Fixture>> existing = new HashMap<>();
    private final Map<Class<?>, Optional<NewFixture>> created = new HashMap<>();

    Fixtures(Catalog catalog, List<String> hosts, boolean allowsNew, Function<Program, Run> runner) {
        this.catalog = catalog;
        this.hosts = hosts;
        this.allowsNew = allowsNew;
        this.runner = runner;
    }

    /** The test classes that are named after a class, the nearest first. */
    private List<String> named(Class<?> subject) {
        return named.computeIfAbsent(subject, this::findNamed);
    }

    private List<String> findNamed(Class<?> subject) {
        String name = Pattern.quote(subject.getSimpleName().replaceFirst("(?<=.)Impl$", ""));
        Pattern pattern = Pattern.compile("(.*\\.)?(Test" + name + "(Impl)?|" + name
                + "(Impl)?(Unit|Exception|Web|Mvc|WebMvc|Mock|Mockito)?(Tests?|TestCase))");
        String home = Types.packageOf(subject);
        List<String> found = Lists.filtered(
                hosts,
                test -> pattern.matcher(test).matches()
                        && catalog.load(test) != null
                        && (Types.packageOf(catalog.load(test)).equals(home)
                                || catalog.tests.mentions(test, subject.getName())));
        found.sort(Comparator.comparing((String test) -> !test.startsWith(subject.getName()))
                .thenComparing(String::length));
        return found;
    }

    boolean hasTestClass(Class<?> subject) {
        return !named(subject).isEmpty();
    }

    /** Those of the project's own classes that work here, and on which no solution for the goal has been refused. */
    List<Fixture> usable(Class<?> subject, Goal goal) {
        return Lists.filtered(existing(subject), fixture -> !goal.refused.contains(fixture));
    }

    /** Those of the classes that a test may go into, the best first. */
    List<Fixture> homes(Class<?> subject, Goal goal) {
        List<Fixture> homes = usable(subject, goal);
        if (!hasTestClass(subject) && created(subject) != null) {
            homes.add(created(subject));
        }
        return homes;
    }

    private List<Fixture> existing(Class<?> subject) {
        List<Fixture> found = existing.get(subject);
        if (found == null) {
            found = new ArrayList<>();
            // If a trial never ends, it is not made again.
            existing.put(subject, found);
            for (String test : named(subject)) {
                ExistingFixture fixture =
                        Catalog.orElse(() -> new ExistingFixture(catalog.load(test), subject, catalog), null);
                boolean hasMembers = fixture != null && (!fixture.members.isEmpty() || fixture.mockMvc != null);
                if (hasMembers && !fixture.needsContainer() && works(fixture)) {
                    found.add(fixture);
                }
            }
        }
        return found;
    }

    /** Null if the class needs none, or cannot have one. */
    NewFixture created(Class<?> subject) {
        if (allowsNew && created.putIfAbsent(subject, Optional.empty()) == null) {
            NewFixture fixture = Catalog.orElse(() -> NewFixture.of(subject, catalog), null);
            created.put(subject, Optional.ofNullable(fixture).filter(this::works));
        }
        return allowsNew ? created.get(subject).orElse(null) : null;
    }

    private boolean works(Fixture fixture) {
        long nanos = Long.MAX_VALUE;
        for (int i = 0; i < TRIALS && nanos > SLOW_NANOS && !catalog.isStuck(fixture.start.op); i++) {
            long start = Watchdog.time();
            Run trial = runner.apply(Program.of(Collections.emptyList(), fixture.start));
            nanos = Watchdog.time() - start;
            if (!trial.isValid || i > 0 && nanos > USELESS_NANOS) {
                return false;
            } else if (i == 0 && fixture instanceof ExistingFixture) {
                ((ExistingFixture) fixture).learn(trial);
            }
            if (fixture.isSlow) {
                return true;
            }
        }
        fixture.isSlow = nanos > SLOW_NANOS && fixture instanceof ExistingFixture;
        return nanos != Long.MAX_VALUE;
    }

    /** The best that is quick enough to search with, or null. */
    Fixture forSearch(Class<?> subject, Goal goal) {
        Fixture own = usable(subject, goal).stream()
                .filter(fixture -> !fixture.isSlow)
                .findFirst()
                .orElse(null);
        if (own != null && !own.giving(subject, false).isEmpty()) {
            return own;
        }
        NewFixture fresh = created(subject);
        return fresh == null || own != null && !own.mocks.isEmpty() && !fresh.injectsFields() ? own : fresh;
    }
}
