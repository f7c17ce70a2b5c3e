package demo;

import static org.junit.Assert.*;

import java.time.*;
import java.util.*;
import org.junit.Test;

/** What a test may take for granted of the time, the zone, the locale, the variables and the order of sets. */
public class SurroundingsCases {
    private static class Strict { static final int LENGTH = System.getenv("SHOP_UNSET").length(); }
    private static class Given { static final String HOST = System.getenv("SHOP_URL").split("@")[1]; }
    /** It stands for a rare draw, by failing only in a late run. */
    private static class Chance { static boolean isLucky() { return Math.random() >= 0 && !"user99".equals(System.getProperty("user.name")); } }

    private static void throwsIf(boolean holds) { assertThrows(IllegalArgumentException.class, () -> Subject.check(holds ? -1 : 1)); }

    // negative: verified
    @Test public void isRelative() { throwsIf(LocalDate.now().plusDays(2).isAfter(LocalDate.now()) && new Date().getTime() > 0); }
    // negative: depends on the clock
    @Test public void pinsTheYear() { throwsIf(Calendar.getInstance().get(Calendar.YEAR) < @YEAR@ + 30); }
    // negative: depends on the clock
    @Test public void pinsTheWeekday() { throwsIf(Year.now().getValue() <= @YEAR@ || LocalDate.now().getDayOfWeek() != DayOfWeek.FRIDAY); }
    // negative: depends on the clock
    @Test public void pinsTheHour() { throwsIf(Year.now().getValue() <= @YEAR@ || LocalTime.now().getHour() != 13); }
    // negative: depends on the clock
    @Test public void pinsTheMillisecond() { throwsIf(System.currentTimeMillis() < (@YEAR@ - 1960) * 31_557_600_000L); }
    // negative: depends on the zone, the locale
    @Test public void pinsTheZone() { throwsIf(TimeZone.getDefault().getOffset(0) != 19_800_000); }
    // negative: locale tr-TR
    @Test public void pinsTheLocale() { throwsIf("title".toUpperCase().equals("TITLE")); }
    // negative: verified
    @Test public void takesAnyOrder() { throwsIf(new TreeSet<>(Set.of(1, 2, 3)).first() == 1); }
    // negative: depends on the order of Set.of
    @Test public void pinsAnOrder() { throwsIf(Set.of(1, 2, 3, 4, 5).iterator().next() != 3); }
    // negative: depends on the machine's processors or memory
    @Test public void pinsTheCores() {
        switch ("a".hashCode()) { case 1: case 2: case 3: return; default: }
        switch ("a".hashCode()) { case 1: case 5000: return; default: }
        throwsIf(Runtime.getRuntime().availableProcessors() < 200);
    }
    // negative: depends on the machine's processors or memory
    @Test public void pinsTheHeap() { throwsIf(Runtime.getRuntime().maxMemory() < 2_000_000_000L); }
    // negative: is flaky
    @Test public void isLucky() { throwsIf(Chance.isLucky()); }
    // negative: verified
    @Test public void takesAnyValue() { throwsIf(Integer.parseInt(System.getenv().getOrDefault("SHOP_LIMIT", "9")) >= 0); }
    // negative: depends on the variable SHOP_TOKEN
    @Test public void needsItUnset() { throwsIf(System.getenv("SHOP_TOKEN") == null); }
    // negative: depends on the variable SHOP_MODE
    @Test public void needsAnotherValue() { throwsIf(!"live".equals(new HashMap<>(System.getenv()).get("SHOP_MODE"))); }
    // negative: pass --env SHOP_UNSET
    @Test public void cannotStart() { throwsIf(Strict.LENGTH > 0); }
    // negative: verified
    @Test public void startsWithWhatIsGiven() { throwsIf(Given.HOST != null); }
    // negative: depends on the variable SHOP_URL
    @Test public void pinsWhatIsGiven() { throwsIf(Given.HOST.equals("db/shop")); }
    // negative: java.lang.IllegalStateException at
    @Test public void repeatsWhatIsGiven() { throw new IllegalStateException(System.getenv("SHOP_URL").substring(4)); }
}
