package shop;

import java.io.File;
import java.time.Instant;
import java.time.LocalDate;
import java.util.Date;
import java.util.Map;
import java.util.NoSuchElementException;
import java.util.Set;

public class Surroundings {
    private static final Set<String> NEEDED = Set.of("user", "realm");
    private static final boolean FROZEN = "yes".equals(System.getenv("SHOP_FROZEN"));

    public static void deliver(LocalDate day) {
        if (day.isAfter(LocalDate.now())) throw new IllegalArgumentException(); // LocalDate.now().plusDays(1L)
    }

    public static void redeem(Instant expiry) {
        if (Instant.now().isAfter(expiry)) throw new IllegalStateException(); // Instant.now().minus(Duration.ofDays(1L))
    }

    public static void hire(Date start) {
        if (start.after(new Date())) throw new IllegalArgumentException(); // Date.from(Instant.now().plus(
    }

    public static void book(LocalDate day) {
        if (day.isAfter(LocalDate.now().plusDays(30))) throw new IllegalArgumentException(); // LocalDate.now().plusDays(31L)
    }

    public static void archive(LocalDate day) {
        if (day.getDayOfMonth() == 1) throw new IllegalArgumentException(); // archive(LocalDate.parse("2019-01-01"))
    }

    public static void renew(int year) {
        if (year == java.time.Year.now().getValue()) throw new IllegalArgumentException(); // renew(Year.now().getValue())
    }

    public static void login(Map<String, String> form) {
        for (String key : NEEDED) {
            if (form.containsKey(key)) continue;
            if (key.equals("user")) throw new SecurityException(); // "realm"
            throw new NoSuchElementException(); // "user"
        }
    }

    public static void sell() {
        if (FROZEN) throw new IllegalStateException(); // left: System.getenv("SHOP_FROZEN")
    }

    public static void forget() {
        File cart = new File(System.getProperty("user.home"), ".exlong-gen-test-cart");
        if (cart.exists() && !cart.delete()) throw new IllegalStateException(); // left: looks for ~/.exlong-gen-test-cart
    }
}
