//! A test is verified only if it touches nothing that is not its own, and holds in other surroundings.

use super::*;

const URL: &str = "sql://me:made-up-77@db/shop";

/// The verdicts on a file of cases, with its placeholders filled in.
#[track_caller]
fn assert_cases(sandbox: &Sandbox, source: &str, values: &[(&str, String)]) {
    let filled = values.iter().fold(source.to_owned(), |text, (name, value)| text.replace(name, value));
    let (steps, expected) = cases("", filled.leak());
    let mut command = checker(sandbox, "", &steps);
    command.args(["--classpath", &JUNIT4, "--env", "SHOP_URL"]).envs([("SHOP_URL", URL), ("SHOP_TOKEN", "made-up")]);
    let ran = command.env("TZ", "UTC").run().success();
    assert_verdicts(&ran.rows(), &expected);
    assert!(!ran.stdout.contains("made-up"));
}

fn is_watched(sandbox: &Sandbox) -> bool {
    let doctor = sandbox.command(&["doctor", "--json"]).env("PATH", "").run().rows();
    doctor.iter().find(|row| row["name"] == "sandbox").unwrap()["usable"] == true
}

#[test]
fn any_effect_outside_itself_disqualifies_a_test() {
    let sandbox = project(&[(SUBJECT_FILE, SUBJECT), ("data.txt", "data"), (".gitignore", "*.db\nlogs")]);
    if !is_watched(&sandbox) {
        return eprintln!("this system cannot watch tests, which another test covers");
    }
    sandbox.program("git").args(["init", "-q", PROJECT]).run().success();
    let server = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let values = [
        ("@PROJECT@", sandbox.path(PROJECT).display().to_string()),
        ("@PORT@", server.local_addr().unwrap().port().to_string()),
    ];
    assert_cases(&sandbox, include_str!("../../data/checking/EffectCases.java"), &values);
    assert_eq!(std::fs::read(sandbox.path(PROJECT).join("data.txt")).unwrap(), b"data");
}

#[test]
fn a_test_has_to_hold_at_any_time_and_for_any_user() {
    let sandbox = project(&[(SUBJECT_FILE, SUBJECT)]);
    let year = sandbox.program("date").args(["-u", "+%Y"]).run().stdout.trim().to_owned();
    assert_cases(&sandbox, include_str!("../../data/checking/SurroundingsCases.java"), &[("@YEAR@", year)]);
}

#[test]
fn where_effects_cannot_be_seen_no_test_that_could_have_one_is_kept() {
    let sandbox = project(&[(SUBJECT_FILE, SUBJECT), ("data.txt", "data")]);
    let source = r#"package demo; public class Blind {
        private void throwsAfter(java.util.concurrent.Callable<?> call) {
            try { call.call(); } catch (Throwable any) { }
            org.junit.Assert.assertThrows(IllegalArgumentException.class, () -> Subject.check(-1));
        }
    // negative: verified
    @org.junit.Test public void computes() { throwsAfter(() -> String.format("%tF", java.time.LocalDate.now())); }
    // negative: calls java.io.File.delete
    @org.junit.Test public void deletes() { throwsAfter(new java.io.File("@PROJECT@/data.txt")::delete); }
    // negative: calls java.nio.file.Files.readAllBytes
    @org.junit.Test public void reads() { throwsAfter(() -> java.nio.file.Files.readAllBytes(java.nio.file.Paths.get("a"))); }
    // negative: calls java.lang.ProcessBuilder.start
    @org.junit.Test public void starts() { throwsAfter(() -> new ProcessBuilder("/bin/true").start()); }
    // negative: calls java.net.ServerSocket
    @org.junit.Test public void listens() { throwsAfter(() -> new java.net.ServerSocket(0)); } }"#;
    crate::support::without_containment(|| {
        assert!(!is_watched(&sandbox));
        assert_cases(&sandbox, source, &[("@PROJECT@", sandbox.path(PROJECT).display().to_string())]);
    });
    assert!(sandbox.path(PROJECT).join("data.txt").exists());
}
