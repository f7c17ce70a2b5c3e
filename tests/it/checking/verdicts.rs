//! What is verified, and what is not.

use super::*;

#[test]
fn only_a_test_that_asserts_the_targets_own_exception_is_verified() {
    let sandbox = project(&[(SUBJECT_FILE, SUBJECT)]);
    let (mut steps, mut expected) = cases("", include_str!("../../data/checking/Junit4Cases.java"));
    let junit3 = "package demo; public class Old extends junit.framework.TestCase {
        public void testIt() { try { Subject.check(-1); fail(); } catch (IllegalArgumentException e) { } } }";
    steps.extend([
        check(&throw("negative"), junit3, "testIt"),
        check(&throw("negative"), &junit3.replace("check", "chuck"), "testIt"),
    ]);
    expected.extend(["verified", "does not compile: cannot find symbol symbol: method chuck(int)"]);
    let rows = with_junit4(&sandbox, &steps).success().rows();
    assert_verdicts(&rows, &expected);
    assert_eq!(rows[0]["message"], "negative é");
}

#[test]
fn what_a_test_does_to_its_jvm_costs_no_other_test() {
    let sandbox = project(&[(SUBJECT_FILE, SUBJECT), ("data.txt", "data")]);
    let (steps, expected) = cases("", include_str!("../../data/checking/HazardCases.java"));
    assert_verdicts(&with_junit4(&sandbox, &steps).success().rows(), &expected);
    assert_eq!(std::fs::read(sandbox.path(PROJECT).join("data.txt")).unwrap(), b"data");
}

/// No JVM would load such a class, so it comes as a resource, and the test looks at what became of it.
#[test]
fn a_class_file_from_a_future_jdk_gets_its_probes_and_keeps_its_version() {
    let source = r#"package demo; public class Reader { @org.junit.Test public void reads() throws Exception {
        java.net.URI file = Reader.class.getResource("/Future.class").toURI();
        byte[] bytes = java.nio.file.Files.readAllBytes(java.nio.file.Paths.get(file));
        org.junit.Assert.assertEquals(120, bytes[7]);
        org.junit.Assert.assertTrue(new String(bytes, "ISO-8859-1").contains("exlonggen/Probe"));
        try { Subject.check(-1); org.junit.Assert.fail(); } catch (IllegalArgumentException e) { } } }"#;
    let sandbox = project(&[(SUBJECT_FILE, SUBJECT), ("src/test/java/Helper.java", "class Helper {}")]);
    sandbox.write("Future.java", "class Future { void run() { try { run(); } catch (Error e) { } } }");
    Command::new("javac").arg(sandbox.path("Future.java")).run().success();
    let mut class = std::fs::read(sandbox.path("Future.class")).unwrap();
    class[7] = 120;
    write(&sandbox, "src/test/resources/Future.class", class);
    let rows = with_junit4(&sandbox, &[check(&throw("negative"), source, "reads")]).success().rows();
    assert_verdicts(&rows, &["verified"]);
}
