//! What `suite` does to a project.

use std::process::Stdio;

use super::*;

/// What plain javac and JUnit say of these test classes.
fn junit(sandbox: &Sandbox, encoding: &str, classes: &[&str]) -> String {
    let path = format!("classes:{}", *JUNIT4);
    let files = sandbox.list("project/src").into_iter().map(|file| format!("project/src/{file}"));
    sandbox.program("javac").args(["-encoding", encoding, "-cp", &path, "-d", "classes"]).args(files).run().success();
    sandbox.program("java").args(["-cp", &path, "org.junit.runner.JUnitCore"]).args(classes).run().stdout
}

#[test]
fn the_diff_applies_keeps_every_byte_and_leaves_nothing_to_add() {
    let sandbox = bank();
    let saved = encoding_rs::WINDOWS_1252.encode(&ACCOUNT_TEST.replace('\n', "\r\n")).0.into_owned();
    sandbox.write(TEST_FILE, &saved);
    commit(&sandbox);
    let ran = command(&sandbox, "suite --strategy solver --report report.html").output().unwrap();
    let table = String::from_utf8(ran.stderr).unwrap();
    for line in
        ["reached before    1 (25%)", "new, by solver    2", "reached after     3 (75%)", "Account.java:21 Unsupp"]
    {
        assert!(table.contains(line), "{table}");
    }
    assert_eq!((ran.status.code(), git(&sandbox, "status --porcelain").as_str()), (Some(0), ""));
    assert!(std::fs::read_to_string(sandbox.path("report.html")).unwrap().contains("balance &lt; 0"));

    sandbox.write("patch", ran.stdout);
    git(&sandbox, "apply ../patch");
    let patched = std::fs::read(sandbox.path(TEST_FILE)).unwrap();
    let mut lines = patched.split_inclusive(|&byte| byte == b'\n');
    assert!(lines.clone().all(|line| line.ends_with(b"\r\n") && !line.starts_with(b" ")));
    assert!(saved.split_inclusive(|&byte| byte == b'\n').all(|old| lines.any(|line| line == old)));
    let text = String::from_utf8_lossy(&patched);
    assert!(text.contains(r#"assertEquals("negative \"balance\" \u20ac", e.getMessage());"#), "{text}");
    assert!(text.contains(r#"assertEquals("closed", e.getMessage());"#), "{text}");
    assert_eq!(text.matches("\tpublic void test").count(), 4, "{text}");
    assert!(junit(&sandbox, "ISO-8859-1", &["bank.AccountTest"]).contains("OK (4 tests)"));

    git(&sandbox, "checkout -q .");
    let ran = command(&sandbox, "suite --strategy solver --write --json").run().success();
    assert_eq!(outline(&ran.rows()), ["9 verified", "16 verified", "17 skipped", "21 skipped"]);
    assert_eq!(ran.rows()[2]["reason_code"], "already_tested");
    assert!(ran.stderr.contains("going on with 2 tests"), "{}", ran.stderr);
    assert_eq!(std::fs::read(sandbox.path(TEST_FILE)).unwrap(), patched);

    assert!(command(&sandbox, "suite --strategy solver --write").run().success().stdout.contains("before    3"));
    assert_eq!(std::fs::read(sandbox.path(TEST_FILE)).unwrap(), patched);
}

#[test]
fn a_test_moves_out_of_a_class_that_would_not_run_it_and_one_that_pollutes_is_withdrawn() {
    let sandbox = bank();
    let junit3 = "package bank; public class AccountTest extends junit.framework.TestCase { \
                  public void worksAsIs() {} public void testNothingBroke() { assertFalse(Fuse.blown); } \
                  public static junit.framework.Test suite() { \
                  return junit.framework.TestSuite.createTest(AccountTest.class, \"testNothingBroke\"); } }";
    sandbox.write(TEST_FILE, junit3);
    let fuse = "package bank; public class Fuse { static boolean blown;\n\
                public static void blow() { blown = true; throw new IllegalStateException(); } }";
    sandbox.write("project/src/main/java/bank/Fuse.java", fuse);
    let rows = command(&sandbox, "suite --strategy solver --write --json").run().success().rows();
    assert_eq!(outline(&rows), ["9 verified", "16 verified", "17 verified", "21 skipped", "2 passes"]);
    assert!(rows[4]["reason"].as_str().unwrap().ends_with("makes bank.AccountTest.testNothingBroke fail"));
    assert_eq!([0, 4].map(|row| rows[row]["reason_code"].as_str()), [None, Some("breaks_other_test")]);

    assert_eq!(sandbox.list("project/src/test/java/bank"), ["AccountExceptionTest.java", "AccountTest.java"]);
    assert_eq!(std::fs::read_to_string(sandbox.path(TEST_FILE)).unwrap(), junit3);
    let created = std::fs::read_to_string(sandbox.path(&TEST_FILE.replace("Test.", "ExceptionTest."))).unwrap();
    assert!(created.starts_with("/* Copyright nobody. */\npackage bank;\n\nimport static"), "{created}");
    assert!(junit(&sandbox, "UTF-8", &["bank.AccountExceptionTest", "bank.AccountTest"]).contains("OK (4 tests)"));
}

#[test]
fn since_takes_the_changed_methods_and_new_files() {
    let sandbox = bank();
    commit(&sandbox);
    sandbox.write_folder("model", &crate::support::parrot::parrot("@Test public void t() {}", ""));
    let lines =
        |revision: &str| command(&sandbox, &format!("suite --no-verify --model model --json --since {revision}")).run();
    assert_eq!(lines("HEAD").success().stdout, "");
    sandbox.write(ACCOUNT_FILE, ACCOUNT.replace("        this.balance = balance;\n", "").replace('\n', "\r\n"));
    sandbox.write("project/src/main/java/Neu ä.java", "class N { void f() { throw new Error(); } }");
    assert_eq!(outline(&lines("HEAD").success().rows()), ["1 unchecked", "9 unchecked"]);
    lines("nowhere").failure(2, &["a commit, branch or tag"]);
}

#[cfg(unix)]
#[test]
fn an_interrupted_run_writes_nothing_and_loses_no_test() {
    use std::io::{BufRead, BufReader};

    let sandbox = bank();
    let mut child = command(&sandbox, "suite --strategy solver --write -v").stderr(Stdio::piped()).spawn().unwrap();
    let mut lines = BufReader::new(child.stderr.take().unwrap()).lines().map_while(Result::ok);
    assert!(lines.any(|line| line.ends_with("is verified")));
    sandbox.program("kill").args(["-INT", &child.id().to_string()]).run().success();
    assert!(lines.any(|line| line.contains("every verified test is kept")));
    assert_eq!(child.wait().unwrap().code(), Some(130));
    assert_eq!(std::fs::read_to_string(sandbox.path(TEST_FILE)).unwrap(), ACCOUNT_TEST);

    let ran = command(&sandbox, "suite --strategy solver --json").run().success();
    assert!(ran.stderr.contains("from an earlier run"), "{}", ran.stderr);
    assert_eq!(outline(&ran.rows())[..2], ["9 verified", "16 verified"]);
}

#[test]
fn mistakes_are_named_before_any_work() {
    let sandbox = bank();
    let run = |line: &str| sandbox.run(&line.split(' ').collect::<Vec<_>>());
    run("suite --project project").failure(3, &["--classpath"]);
    run("suite --project project --report project").failure(2, &["is a folder"]);
    run("suite --project project --time-limit 0").failure(2, &["above 0"]);
    run("suite --project project --class Acount").failure(2, &["bank.Account"]);
    run("suite --project project --no-verify --strategy solver").failure(2, &["has to run the code"]);
}
