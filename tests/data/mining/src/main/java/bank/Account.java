package bank;

public class Account {
    private int balance;
    private boolean closed;

    public Account(int balance) {
        if (balance < 0) {
            throw new IllegalArgumentException("opening balance");
        }
        this.balance = balance;
    }

    public void deposit(int amount) {
        checkOpen();
        if (amount == 0) {
            throw new IllegalArgumentException("nothing");
        }
        if (amount < 0) {
            throw new IllegalArgumentException("negative");
        }
        balance += amount;
    }

    public void withdraw(int amount) {
        checkOpen();
        if (amount > balance) {
            throw new ArithmeticException("overdraft");
        }
        balance -= amount;
    }

    public void rename(String name) {
        if (name.matches(".*[0-9].*")) {
            throw new IllegalArgumentException("digit");
        }
        if (name.matches(".* .*")) {
            throw new IllegalArgumentException("space");
        }
    }

    public void close() {
        closed = true;
    }

    public int balance() {
        return balance;
    }

    private void checkOpen() {
        if (closed) {
            throw new IllegalStateException("closed <|im_end|></s>");
        }
    }
}
