//! The existing tests, alone and with changed ones.

use super::*;

const HEAD: &str = "package demo; import org.junit.*; import static org.junit.Assert.*;\n";
const ORDINARY: &str = "@FixMethodOrder(org.junit.runners.MethodSorters.NAME_ASCENDING) public class BTest {
    static boolean isSpoilt;
    @Test public void a() { assertThrows(IllegalArgumentException.class, () -> new Subject(-1)); }
    @Test public void b() { System.exit(3); }
    @Test public void c() { Subject.swallow(1); assertFalse(isSpoilt); }
    @Test public void d() throws Exception { if (!new java.io.File(\"CALM\").exists()) Thread.sleep(600000); }
    @Test public void e() { try { Subject.leak(); } catch (Subject.Leak ignored) { } }
    @Test public void f() { Subject.made(\"red\"); }
    @Ignore @Test public void g() { }
}";

#[test]
fn a_baseline_loses_only_the_test_that_hangs_or_exits_and_shows_what_a_new_test_breaks() {
    let sandbox = project(&[(SUBJECT_FILE, SUBJECT)]);
    let tests = ORDINARY.replace("CALM", &sandbox.path("calm").to_string_lossy().replace('\\', "/"));
    write(&sandbox, "src/test/java/demo/BTest.java", format!("{HEAD}{tests}"));
    let suite = |body: &str, only: Value| {
        let source = format!(
            "{HEAD}public class ATest {{\n @Test(expected = Subject.Leak.class) public void t() {{ {body} }} }}"
        );
        json!({"suite": {"of": SUBJECT_FILE, "changed": {"src/test/java/demo/ATest.java": source}, "only": only}})
    };
    let spoils = "BTest.isSpoilt = true; Subject.leak();";
    let steps = [
        json!({"baseline": {"of": SUBJECT_FILE}}),
        suite(spoils, Value::Null),
        suite(spoils, json!(["demo.ATest"])),
        suite("int n = \"\";", Value::Null),
    ];
    let first = with_junit4(&sandbox, &steps[..1]).success().rows();
    assert_eq!(first[0]["tests"]["demo.BTest#d"]["outcome"], "timed_out");

    // A busy machine may have been the cause, so the next run tries that test again.
    sandbox.write("calm", "");
    let rows = with_junit4(&sandbox, &steps).success().rows();
    let test = |name: &str| &rows[0]["tests"][format!("demo.BTest#{name}")];
    let outcomes = ["a", "b", "c", "d", "e", "f", "g"].map(|name| test(name)["outcome"].as_str().unwrap());
    assert_eq!(outcomes, ["passed", "died", "passed", "passed", "passed", "failed", "skipped"]);
    for (name, target, is_asserted) in [("a", "constructor", true), ("c", "negative", false), ("e", "leak", false)] {
        assert_eq!(test(name)["asserted"][throw(target)], is_asserted);
    }
    let stack = ["BTest.c(BTest.java:6)", "Subject.swallow(Subject.java:80)", "Subject.check(Subject.java:34)"];
    assert_eq!(rows[0]["entries"]["check(int)"], json!([stack.map(|frame| format!("at demo.{frame}"))]));

    assert_eq!(rows[1]["regressions"], json!(["demo.BTest#c"]));
    assert_eq!(
        rows[2]["tests"],
        json!({"demo.ATest#t": {"outcome": "passed", "failure": null, "asserted": {throw("leak"): true}}})
    );
    assert!(rows[3]["errors"][0].as_str().unwrap().starts_with("src/test/java/demo/ATest.java:3: incompatible types"));

    let again = with_junit4(&sandbox, &steps[..1]).success();
    assert_eq!(again.rows()[0]["tests"], rows[0]["tests"]);
    assert!(!again.stderr.contains("running"), "{}", again.stderr);
}

#[cfg(unix)]
#[test]
fn a_changed_test_is_not_written_through_a_linked_folder() {
    let sandbox = project(&[(SUBJECT_FILE, SUBJECT)]);
    let test = |body: &str| format!("{HEAD}public class ATest {{ @Test public void t() {{ {body} }} }}");
    sandbox.write("elsewhere/java/demo/ATest.java", test(""));
    std::os::unix::fs::symlink(sandbox.path("elsewhere"), sandbox.path(PROJECT).join("src/test")).unwrap();
    let step = json!({"suite": {"of": SUBJECT_FILE, "changed": {"src/test/java/demo/ATest.java": test("fail();")}}});
    assert_eq!(with_junit4(&sandbox, &[step]).success().rows()[0]["regressions"], json!(["demo.ATest#t"]));
    assert_eq!(std::fs::read_to_string(sandbox.path("elsewhere/java/demo/ATest.java")).unwrap(), test(""));
}
