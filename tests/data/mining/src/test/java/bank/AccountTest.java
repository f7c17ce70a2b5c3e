package bank;

import static org.junit.Assert.assertEquals;
import static org.junit.Assert.assertThrows;
import static org.junit.Assert.fail;

import org.junit.Ignore;
import org.junit.Rule;
import org.junit.Test;
import org.junit.rules.ExpectedException;

public class AccountTest {
    @Rule
    public ExpectedException thrown = ExpectedException.none();

    private final Account account = new Account(10);

    @Test
    public void deposits() {
        account.deposit(5);
        assertEquals(15, account.balance());
    }

    @Test
    public void depositsTwice() {
        account.deposit(5);
        account.deposit(6);
        assertEquals(21, account.balance());
    }

    @Test(expected = IllegalArgumentException.class)
    public void byAnnotation() {
        new Account(-1);
    }

    @Test
    public void byLambda() {
        assertThrows(IllegalArgumentException.class, () -> account.deposit(-3));
    }

    @Test
    public void byLambdaAgain() {
        // The same under another name.
        assertThrows(IllegalArgumentException.class,
                () -> account.deposit(-3));
    }

    @Test
    public void byRule() {
        account.close();
        thrown.expect(IllegalStateException.class);
        account.withdraw(1);
    }

    @Test
    public void byCatch() {
        try {
            account.withdraw(11);
            fail();
        } catch (ArithmeticException e) {
            assertEquals("overdraft", e.getMessage());
        }
    }

    @Test
    public void onlyARunTells() {
        assertThrows(IllegalArgumentException.class, () -> account.rename("a b"));
    }

    @Test
    public void thrownByTheJvm() {
        assertThrows(NullPointerException.class, () -> account.rename(null));
    }

    @Ignore
    @Test(expected = IllegalArgumentException.class)
    public void disabled() {
        new Account(-2);
    }
}
