package exlonggen.solver;

import java.nio.charset.StandardCharsets;
import java.util.ArrayList;
import java.util.Collections;
import java.util.LinkedHashSet;
import java.util.List;
import java.util.Set;
import java.util.stream.Collectors;
import java.util.stream.Stream;

/** What the shrinker tries in the place of an object. */
final class PlainObjects {
    private static final int MAKERS_TRIED = 5;

    private PlainObjects() {}

    /** `value` is that of the node that they are to replace. */
    static List<Node> values(Class<?> slot, Object value, Catalog catalog, Generator generator) {
        List<Node> plain = new ArrayList<>();
        Stream.of(Literals.PLAIN_TEXT, 1, "")
                .filter(slot::isInstance)
                .forEach(literal -> plain.add(Node.literal(literal)));
        if (slot == Object.class) {
            plain.add(Node.call(catalog.op(Jdk.NEW_OBJECT, Object.class)));
        } else if (slot.isArray()) {
            plain.add(
                    slot.getComponentType().isPrimitive()
                            ? Node.blankArray(slot, Cost.PLAIN_LENGTH)
                            : Node.array(slot.getComponentType()));
        }
        if (value instanceof byte[] || value instanceof char[]) {
            String text = value instanceof char[]
                    ? new String((char[]) value)
                    : new String((byte[]) value, StandardCharsets.UTF_8);
            plain.add(generator.characters(value.getClass().getComponentType(), text));
        }
        return plain;
    }

    /** The cheapest ways to make an object for a slot, or another of the class that `value` has. */
    static Set<Op> makers(Class<?> slot, Node old, Object value, Fixture fixture, Goal goal, Catalog catalog) {
        List<List<Op>> sources =
                new ArrayList<>(Collections.singleton(slot == Object.class ? new ArrayList<>() : catalog.makers(slot)));
        if (value != null) {
            Class<?> own = catalog.classOf(value);
            sources.add(catalog.makers(own));
            if (Types.home(own) != null) {
                sources.add(goal.entries.creators(own).stream()
                        .map(entry -> entry.op)
                        .filter(op -> op.type.isAssignableFrom(own))
                        .collect(Collectors.toList()));
            }
        }
        if (old.op != null && old.op.hasReceiver) {
            sources.add(Lists.filtered(
                    catalog.methods(old.op.owner),
                    op -> op != old.op && op.name().equals(old.op.name())));
        }
        if (fixture != null) {
            sources.add(0, fixture.giving(slot, false));
        }
        sources.add(catalog.stubs(slot));
        Set<Op> makers = new LinkedHashSet<>();
        for (List<Op> source : sources) {
            source.stream()
                    .filter(op -> op.isUsable(goal.packageName))
                    .limit(MAKERS_TRIED)
                    .forEach(makers::add);
        }
        return makers;
    }
}
