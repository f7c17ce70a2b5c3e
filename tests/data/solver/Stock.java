package shop;

import java.io.IOException;
import java.io.Reader;
import java.io.UncheckedIOException;
import java.util.function.Function;

public abstract class Stock {
    protected abstract int count(String item);

    public void check() {
        if (count("tea") < 0) throw new IllegalStateException(); // new Stock() { & return -1;
    }

    public static int load(Reader source) {
        try {
            return source.read();
        } catch (IOException e) {
            throw new UncheckedIOException(e); // loadThrowsWhenSourceFails & throw new IOException(
        }
    }

    public static int price(Function<String, Integer> prices) {
        try {
            return prices.apply("tea");
        } catch (IllegalStateException e) {
            throw e; // Function<String, Integer> prices = x -> {
        }
    }

    public static Runnable later(int days) {
        return () -> {
            if (days == 0) throw new IllegalStateException(); // Stock.later(0) & .run()
        };
    }
}
