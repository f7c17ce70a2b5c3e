package exlonggen.solver;

import java.time.*;
import java.time.temporal.Temporal;
import java.time.temporal.TemporalAmount;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Date;
import java.util.List;
import java.util.regex.Pattern;

/** Dates that are relative to the present, for code that compares with the clock. A fixed one would pass one day. */
final class Dates {
    private static final Pattern READS_CLOCK = Pattern.compile("java\\.(time\\..*#now\\((Ljava/time/ZoneId;)?\\)"
            + "|lang\\.System#currentTimeMillis|util\\.(Date|GregorianCalendar)#<init>\\(\\)"
            + "|util\\.Calendar#getInstance).*");
    private static final List<Class<?>> IN_DAYS =
            Arrays.asList(LocalDate.class, LocalDateTime.class, ZonedDateTime.class, OffsetDateTime.class);
    /** More than a relative date costs. */
    private static final int UNWANTED = 70;
    /** From 2001 to 2286, in seconds. */
    private static final long FIRST_SECOND = 1_000_000_000L, LAST_SECOND = 10_000_000_000L;

    private Dates() {}

    static boolean readsClock(Reference call) {
        return READS_CLOCK.matcher(call.owner + "#" + call.signature()).matches() || takesSystemClock(call);
    }

    static boolean takesSystemClock(Reference call) {
        return call.owner.equals("java.time.Clock") && call.name.startsWith("system");
    }

    /** Those that can stand for a `type`, so many days or the like after the present and before it. */
    static List<Node> around(Class<?> type, long amount, Catalog catalog) {
        List<Node> found = new ArrayList<>();
        for (String shift : Arrays.asList("plus", "minus")) {
            for (Class<?> own : IN_DAYS) {
                if (stands(own, type)) {
                    found.add(call(catalog, own, shift + "Days", call(catalog, own, "now"), Node.literal(amount)));
                }
            }
            if (type == Year.class || type == YearMonth.class) {
                String name = shift + (type == Year.class ? "Years" : "Months");
                found.add(call(catalog, type, name, call(catalog, type, "now"), Node.literal(amount)));
            }
            boolean isLong = Types.unboxed(type) == long.class;
            if (isLong || type == Date.class || stands(Instant.class, type)) {
                Node instant = Node.call(
                        catalog.op(Jdk.method(Instant.class, shift, TemporalAmount.class), Instant.class),
                        call(catalog, Instant.class, "now"),
                        call(catalog, Duration.class, "ofDays", Node.literal(amount)));
                if (isLong) {
                    found.add(call(catalog, Instant.class, "toEpochMilli", instant));
                    found.add(call(catalog, Instant.class, "getEpochSecond", instant));
                } else {
                    found.add(type == Date.class ? call(catalog, Date.class, "from", instant) : instant);
                }
            }
        }
        return found;
    }

    private static boolean stands(Class<?> own, Class<?> wanted) {
        return wanted.getName().startsWith("java.time.") && wanted.isAssignableFrom(own);
    }

    /** A first operand of the class itself is the receiver. */
    private static Node call(Catalog catalog, Class<?> owner, String name, Node... operands) {
        Class<?>[] parameters = Arrays.stream(operands)
                .map(operand -> operand.type)
                .filter(type -> type != owner)
                .toArray(Class<?>[]::new);
        return Node.call(catalog.op(Jdk.method(owner, name, parameters), owner), operands);
    }

    private static boolean isPresent(Node node) {
        return node.op != null && Types.isJdk(node.op.owner) && node.op.name().equals("now");
    }

    static boolean isRelative(Program program) {
        return program.nodes().stream().anyMatch(Dates::isPresent);
    }

    /** What a program costs for dates of the kind that is not wanted, and for the very present, which is a race. */
    static int cost(Program program, boolean wantsRelative) {
        int cost = 0;
        for (Node node : program.nodes()) {
            cost += (wantsRelative ? isFixed(node) : isPresent(node)) ? UNWANTED : 0;
            for (Node operand : node.operands) {
                cost += isPresent(operand) && !isShift(node) ? UNWANTED / 2 : 0;
            }
        }
        return cost;
    }

    private static boolean isFixed(Node node) {
        if (node.value instanceof Long) {
            long value = (Long) node.value;
            return value >= FIRST_SECOND && value < LAST_SECOND
                    || value >= 1000 * FIRST_SECOND && value < 1000 * LAST_SECOND;
        }
        return node.op != null
                && Types.isJdk(node.op.owner)
                && (Temporal.class.isAssignableFrom(node.type) && node.type != LocalTime.class
                        || node.type == Date.class)
                && Program.collect(node, new java.util.HashSet<>()).stream().noneMatch(Dates::isPresent);
    }

    /** By whole days at least, which a slow machine cannot use up. */
    private static boolean isShift(Node node) {
        if (node.op == null || !Types.isJdk(node.op.owner) || !node.op.name().matches("(plus|minus).*")) {
            return false;
        }
        Node amount = node.operands[1];
        amount = amount.op != null && amount.op.name().equals("ofDays") ? amount.operands[0] : amount;
        return amount.value instanceof Long && !amount.value.equals(0L);
    }
}
