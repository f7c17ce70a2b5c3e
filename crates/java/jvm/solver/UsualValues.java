package exlonggen.solver;

import java.time.Instant;
import java.time.LocalDate;
import java.time.LocalDateTime;
import java.util.Arrays;
import java.util.Locale;
import java.util.UUID;

/** What a person writes for a value that does not matter. */
final class UsualValues {
    /** The end of a name, and a value for it. The hosts are those reserved for examples. */
    private static final String[][] TEXTS = {
        {"email", "user@example.com"},
        {"emailaddress", "user@example.com"},
        {"username", "alice"},
        {"firstname", "Alice"},
        {"lastname", "Smith"},
        {"phone", "5550100123"},
        {"id", "id-1"}
    };

    private UsualValues() {}

    static String text(String name) {
        return Arrays.stream(TEXTS)
                .filter(row -> name.equalsIgnoreCase(row[0])
                        || name.endsWith(JavaText.capitalised(row[0]))
                        || row[0].length() > 2 && name.toLowerCase(Locale.ROOT).endsWith(row[0]))
                .map(row -> row[1])
                .findFirst()
                .orElse(name);
    }

    /** A date or an id in place of one that is made of ones. Null for anything else. */
    static Node instead(Node node, Catalog catalog) {
        if (node.op == null || !Arrays.stream(node.operands).allMatch(own -> own.value instanceof Number)) {
            return null;
        } else if (node.op.owner == Instant.class && node.operands.length == 1) {
            return Node.call(
                    catalog.op(Jdk.method(Instant.class, "parse", CharSequence.class), Instant.class),
                    Node.literal("2020-01-15T10:00:00Z"));
        } else if (node.op.owner == UUID.class && node.operands.length == 2) {
            return Node.call(
                    catalog.op(Jdk.method(UUID.class, "fromString", String.class), UUID.class),
                    Node.literal("00000000-0000-0000-0000-000000000001"));
        } else if ((node.op.owner == LocalDate.class || node.op.owner == LocalDateTime.class)
                && node.op.name().equals("of")) {
            Node[] parts = Arrays.asList(2020, 1, 15, 10, 0, 0, 0).stream()
                    .map(Node::literal)
                    .toArray(Node[]::new);
            return node.with(Arrays.copyOf(parts, node.operands.length));
        }
        return null;
    }
}
