//! From a project to verified tests in its files.

mod builds;
mod check;
mod language;
mod memory;
mod repair;
mod secrets;
mod solver;
mod writing;

use std::process::Command;

use serde_json::Value;

use crate::support::jars::JUNIT4;
use crate::support::{Run, Sandbox};

const ACCOUNT_FILE: &str = "project/src/main/java/bank/Account.java";
const TEST_FILE: &str = "project/src/test/java/bank/AccountTest.java";

const ACCOUNT: &str = r#"/* Copyright nobody. */
package bank;

public class Account {
    private static final String SHUT = "clos";
    private int balance; private boolean closed;

    public Account(int balance) throws java.io.IOException {
        if (balance < 0) throw new IllegalArgumentException("negative \"balance\" \u20ac");
        this.balance = balance;
    }

    public void close() { closed = true; }

    public int take(int amount) {
        if (closed) throw new IllegalStateException(SHUT + "ed");
        if (amount > balance) throw new ArithmeticException("short by " + (amount - balance));
        return balance -= amount;
    }

    private void unused() { throw new UnsupportedOperationException(); }
}
"#;

const ACCOUNT_TEST: &str = "package bank;

import org.junit.Test;

public class AccountTest {
\t// Grüße
\t@Test
\tpublic void testTake() throws Exception {
\t\tnew Account(5).take(1);
\t}

\t@Test(expected = ArithmeticException.class)
\tpublic void testTooMuch() throws Exception {
\t\tnew Account(5).take(6);
\t}
}
";

fn bank() -> Sandbox {
    let sandbox = Sandbox::new().with_shared_workers();
    sandbox.write(ACCOUNT_FILE, ACCOUNT);
    sandbox.write(TEST_FILE, ACCOUNT_TEST);
    sandbox
}

/// The binary on the project, with arguments that hold no spaces.
fn command(sandbox: &Sandbox, line: &str) -> Command {
    let mut command = sandbox.command(&line.split(' ').collect::<Vec<_>>());
    command.args(["--project", "project", "--classpath", &JUNIT4]);
    command
}

fn git(sandbox: &Sandbox, line: &str) -> String {
    let mut git = sandbox.program("git");
    git.args(["-C", "project", "-c", "user.name=test", "-c", "user.email=test@localhost"]);
    git.args(line.split(' ')).run().success().stdout
}

fn commit(sandbox: &Sandbox) {
    ["init -q", "add -A", "commit -qm work"].iter().for_each(|line| drop(git(sandbox, line)));
}

/// Each result as `line status`.
fn outline(rows: &[Value]) -> Vec<String> {
    rows.iter().map(|row| format!("{} {}", row["line"], row["status"].as_str().unwrap())).collect()
}
