package shop;

import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Clock;
import java.time.Instant;
import java.util.HashSet;
import java.util.Set;

/** A service with injected fields and no test class, and others that need a clock, a file or a second call. */
public class Billing {
    @java.lang.annotation.Retention(java.lang.annotation.RetentionPolicy.RUNTIME)
    public @interface Inject {}

    public interface PaymentGateway {
        int balance(String account);

        void close();
    }

    @Inject
    private PaymentGateway gateway;

    private StringBuilder log;

    public void charge() {
        if (gateway.balance("main") > 900) throw new ArithmeticException("over the limit"); // given(gateway.balance("main")).willReturn(901); & () -> billing.charge()
    }

    public void report() {
        if (log.length() > 0) throw new IllegalStateException(); // left: `log` is null at Billing.java:32, and nothing sets it
    }
}

class Offers {
    private static final Set<String> CODES = new HashSet<>();
    private final Clock clock;

    Offers(Clock clock) {
        this.clock = clock;
    }

    void accept(Instant deadline) {
        if (deadline != null && clock.instant().isAfter(deadline)) throw new IllegalStateException("too late"); // Clock.fixed(Instant.parse("2020
    }

    static void load(Path file) throws IOException {
        if (Files.isRegularFile(file) && Files.size(file) == 0) throw new IOException("empty file"); // (@TempDir Path tempDir) & Files.write(tempDir.resolve("data.txt"), "".getBytes(
    }

    static void add(String code) {
        if (!CODES.add(code)) throw new IllegalArgumentException("duplicate"); // Offers.add("code"); & () -> Offers.add("code")
    }

    private static StringBuilder audit;

    static void close(String reason) {
        try {
            audit.append("closed");
        } catch (RuntimeException e) {
            throw e; // left: from a missing set-up
        }
    }

    static String issue(int seat) {
        return "Ticket v1." + seat + "." + Integer.toHexString(("v1." + seat).hashCode());
    }

    static void read(String ticket) {
        String[] parts = ticket.substring("Ticket ".length()).split("\\.");
        if (!parts[0].equals("v1")) return;
        if (!parts[2].equals(Integer.toHexString(("v1." + parts[1]).hashCode()))) throw new SecurityException("forged"); // Offers.issue(1) + "x"
    }
}

class Receipts {
    interface Mailer {
        void send(Object receipt) throws IOException;

        void close();
    }

    static class BrokenMailer implements Mailer {
        private int[] queue = {};

        public void send(Object receipt) {
            queue[0]++;
        }

        public void close() {}
    }

    private final Mailer mailer;

    Receipts(Mailer mailer) {
        this.mailer = mailer;
    }

    void send(long orderId) {
        try {
            mailer.send(orderId);
        } catch (Exception e) {
            throw new IllegalStateException("cannot send it to '" + hashCode() + "'", e); // sendWithOrderId_whenMailerFails_ & willThrow(new  & hasMessageContaining("cannot send it")
        }
    }

    void send(String receipt) {
        try {
            mailer.send(receipt);
        } catch (IOException e) {
            throw new IllegalStateException(e); // sendWithReceipt_whenMailerFails_
        }
    }

    static int amount(String text) {
        try {
            return Integer.parseInt(text);
        } catch (NumberFormatException e) {
            throw new IllegalArgumentException("no amount", e); // whenTextIsMalformed & amount("invalid") & hasCauseInstanceOf(NumberFormatException.class)
        }
    }
}
