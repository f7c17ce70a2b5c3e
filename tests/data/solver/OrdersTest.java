package shop;

import org.junit.Before;
import org.junit.Test;

public class OrdersTest {
    private Orders orders;

    private static Orders signedIn(String password) {
        Orders orders = new Orders();
        orders.signIn(password);
        return orders;
    }

    @Before
    public void signIn() {
        orders = signedIn("correct horse");
    }

    @Test
    public void cancels() {
        orders.cancel(7);
    }
}
