package exlonggen.solver;

import java.time.Instant;
import java.time.LocalDate;
import java.time.LocalDateTime;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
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
        {"url", "https://example.com"},
        {"phone", "5550100123"},
        {"id", "id-1"}
    };

    /** All are past, so that none compares otherwise one day. */
    private static final String[] DAYS = {"2020-01-15", "2019-01-01", "2021-12-31"};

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

    /** Dates or an id, in place of one that is made of ones or lies at the end of time. */
    static List<Node> instead(Node node, Catalog catalog) {
        List<Node> usual = new ArrayList<>();
        if (node.op == null
                || !Types.isJdk(node.op.owner)
                || !Arrays.stream(node.operands).allMatch(own -> own.value instanceof Number)
                || node.op.name().equals("now")) {
            return usual;
        } else if (node.type == UUID.class) {
            usual.add(call(catalog, UUID.class, "fromString", String.class, "00000000-0000-0000-0000-000000000001"));
        }
        for (String day : DAYS) {
            String time = node.type == Instant.class ? "T10:00:00Z" : node.type == LocalDateTime.class ? "T10:00" : "";
            if (!time.isEmpty() || node.type == LocalDate.class) {
                usual.add(call(catalog, node.type, "parse", CharSequence.class, day + time));
            }
        }
        return usual;
    }

    private static Node call(Catalog catalog, Class<?> owner, String name, Class<?> parameter, String text) {
        return Node.call(catalog.op(Jdk.method(owner, name, parameter), owner), Node.literal(text));
    }
}
