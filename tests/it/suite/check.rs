//! `suite --check` as a gate for a pull request.

use serde_json::{Value, json};

use super::{ACCOUNT, ACCOUNT_FILE, ACCOUNT_TEST, TEST_FILE, bank, command, commit, git};
use crate::support::{Run, Sandbox};

fn sarif(sandbox: &Sandbox) -> Value {
    serde_json::from_slice::<Value>(&std::fs::read(sandbox.path("out.sarif")).unwrap()).unwrap()["runs"][0].take()
}

#[test]
fn an_added_check_fails_until_its_test_is_written() {
    let sandbox = bank();
    commit(&sandbox);
    let check = "if (amount < 0) throw new IllegalArgumentException(\"negative\");\n        if (closed)";
    sandbox.write(ACCOUNT_FILE, ACCOUNT.replace("if (closed)", check));
    let gate = || command(&sandbox, "suite --check --since HEAD --sarif out.sarif --model no/such").run();

    let ran = gate();
    let place = "src/main/java/bank/Account.java";
    assert_eq!(ran.code, Some(1), "{}", ran.stderr);
    assert!(ran.stdout.starts_with(&format!("{place}:16: untested: IllegalArgumentException")), "{}", ran.stdout);
    assert_eq!(git(&sandbox, "status --short").trim(), format!("M {place}"));
    let run = sarif(&sandbox);
    let [result] = &run["results"].as_array().unwrap()[..] else { panic!("{run}") };
    let location = &result["locations"][0]["physicalLocation"];
    assert_eq!(json!([location["artifactLocation"]["uri"], location["region"]["startLine"]]), json!([place, 16]));
    assert_eq!(result["message"]["text"], "No test asserts this IllegalArgumentException, thrown when amount < 0.");
    assert_eq!(run["tool"]["driver"]["rules"][result["ruleIndex"].as_u64().unwrap() as usize]["id"], result["ruleId"]);

    command(&sandbox, "suite --since HEAD --strategy solver --write --sarif out.sarif").run().success();
    assert_eq!(sarif(&sandbox)["results"], json!([]));
    assert!(gate().success().stdout.starts_with("added or changed  1\nasserted          1\n"));
}

#[test]
fn only_what_is_new_or_changed_counts() {
    let sandbox = bank();
    commit(&sandbox);
    // With no class path, a run that finds something to check stops at once.
    let finds = |file: &str, text: &str| {
        sandbox.write(file, text);
        let ran = sandbox.run(&["suite", "--check", "--since", "HEAD", "--project", "project"]);
        assert!(ran.code == Some(0) || ran.stderr.contains("has no pom.xml"), "{}", ran.stderr);
        ran.code != Some(0)
    };
    let guarded = "if (closed) throw new IllegalStateException(SHUT + \"ed\");";
    let edits = [
        ("balance -= amount", "balance -= amount + 0", false),
        (guarded, "if ( closed ) { // Why.\r\n throw new IllegalStateException(\n SHUT + \"ed\"); }", false),
        ("int take(", "int withdraw(", false),
        ("if (closed)", "if (closed && amount > 0)", true),
        ("IllegalStateException", "SecurityException", true),
        ("{ closed = true; }", &format!("{{ {guarded} closed = true; }}"), true),
        ("{ closed = true; }", &format!("{{\n{guarded} // exlong-gen: ignore\n}}"), false),
    ];
    for (old, new, counts) in edits {
        assert_eq!(finds(ACCOUNT_FILE, &ACCOUNT.replace(old, new)), counts, "{new}");
    }
    std::fs::remove_file(sandbox.path(ACCOUNT_FILE)).unwrap();
    assert!(!finds("project/src/main/java/moved/Account.java", &ACCOUNT.replace("package bank", "package moved")));
    assert!(finds("project/src/main/java/Unread.java", "class Unread { void f( }"));
}

#[test]
fn a_test_that_cannot_run_here_gives_a_warning() {
    let sandbox = bank();
    let test = r#"@Test public void testClosed() throws Exception {
        Account account = new Account(System.getenv("DATABASE").length());
        account.close();
        org.junit.Assert.assertThrows(IllegalStateException.class, () -> account.take(1));
    }"#;
    sandbox.write(TEST_FILE, ACCOUNT_TEST.replace("// Grüße", test));
    let ran = command(&sandbox, "suite --check --method take --sarif out.sarif").run().success();
    assert!(ran.stdout.contains(":16: warning: IllegalStateException: AccountTest.testClosed"), "{}", ran.stdout);
    assert_eq!(sarif(&sandbox)["results"][0]["level"], "warning");
    let ran = command(&sandbox, "suite --check --json").run();
    let codes: Vec<_> = ran.rows().iter().map(|row| row["reason_code"].clone()).collect();
    assert_eq!(json!([ran.code, codes]), json!([1, ["untested", "unrun_test", "already_tested", "untested"]]));
}
