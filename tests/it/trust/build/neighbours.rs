//! Existing tests that are slow or flaky, or that cannot be run here.

use super::*;

/// What Spring's own class does, as far as a stack shows it.
const SPRING: &str = "package org.springframework.boot; public class SpringApplication {
    public static void run() throws Exception { Thread.sleep(11000); } }";
const OLD_TESTS: &str = r#"package shop; import org.junit.*; import static org.junit.Assert.*;
@FixMethodOrder(org.junit.runners.MethodSorters.NAME_ASCENDING) public class OldTest {
    static boolean isWithNewTests() { return OldTest.class.getResource("StockTest.class") != null; }
    @Test public void a() throws Exception { if (isWithNewTests()) Thread.sleep(600000); }
    @Test public void b() throws Exception {
        new java.io.FileOutputStream("OUTSIDE").close();
        assertThrows(IllegalArgumentException.class, () -> Shelf.set(-1));
    }
    @Test public void c() throws Exception {
        if (!isWithNewTests()) org.springframework.boot.SpringApplication.run();
        assertThrows(IllegalArgumentException.class, () -> Till.set(-1));
    }
}"#;

#[cfg(target_os = "linux")]
#[test]
fn a_slow_test_is_no_victim_and_one_that_cannot_run_is_not_repeated() {
    let sandbox = project(&[
        (".editorconfig", "root = true\n[*.java]\nmax_line_length = 70"),
        ("src/test/java/org/springframework/boot/SpringApplication.java", SPRING),
    ]);
    for name in ["Stock", "Shelf", "Till"] {
        sandbox.write(&format!("project/src/main/java/shop/{name}.java"), guarded(name));
    }
    let tests = OLD_TESTS.replace("OUTSIDE", &sandbox.path("outside").to_string_lossy());
    sandbox.write("project/src/test/java/shop/OldTest.java", tests);

    let ran = suite(&sandbox).args(["--classpath", &crate::support::jars::JUNIT4]).run().success();
    assert_written(&ran, "Stock", "StockTest.java");
    assert!(read(&sandbox, "src/test/java/shop/StockTest.java").lines().all(|line| line.len() <= 70));
    assert_left(&ran, "Shelf", &["OldTest.b seems to test it already", "outside"]);
    assert!(ran.stderr.contains("containment stops existing tests in shop.OldTest"), "{}", ran.stderr);
    assert_left(&ran, "Till", &["already has a test: OldTest.c"]);
}
