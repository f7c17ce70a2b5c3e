package shop;

import java.util.ArrayList;
import java.util.Iterator;
import java.util.List;
import java.util.NoSuchElementException;

public final class Basket implements Iterable<String> {
    private final List<String> items = new ArrayList<>();
    private final boolean strict;
    private boolean closed;
    public int discount;

    private Basket(boolean strict) { this.strict = strict; }

    public static Builder builder() { return new Builder(); }

    public static final class Builder {
        private boolean strict;
        private Builder() {}
        public Builder strict() { strict = true; return this; }
        public Basket build() { return new Basket(strict); }
    }

    public void close() { closed = true; }

    public void add(String item) {
        if (closed) throw new IllegalStateException("closed"); // addThrowsWhenClosed & basket.close();
        if (strict && items.contains(item)) throw new IllegalArgumentException("The item is already there"); // .strict() & ThrowsWhenItemIsAlreadyThere
        if (items.size() == 3) throw new IndexOutOfBoundsException(); // basket.add(
        items.add(item);
    }

    public void total() {
        if (discount > 100) throw new IllegalStateException(); // basket.discount =
    }

    @Override
    public Iterator<String> iterator() {
        return new Iterator<String>() {
            public boolean hasNext() { return false; }
            public String next() { throw new NoSuchElementException(); } // Iterator<String> iterator = & iterator.next()
        };
    }
}
