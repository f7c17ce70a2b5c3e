//! The same of Gradle.

use super::*;

const SCRIPT: &str = "plugins { id 'java'; id 'checkstyle'; id 'jacoco' }
repositories { mavenCentral() }
dependencies { testImplementation 'org.junit.jupiter:junit-jupiter:5.11.4'
    testRuntimeOnly 'org.junit.platform:junit-platform-launcher' }
test { useJUnitPlatform(); filter { includeTestsMatching '*Spec' }; systemProperty 'key', shopKey }
tasks.withType(Test) { finalizedBy jacocoTestReport }";
const CHECKSTYLE: &str = r#"<!DOCTYPE module PUBLIC "-//Checkstyle//DTD Checkstyle Configuration 1.3//EN"
    "https://checkstyle.org/dtds/configuration_1_3.dtd"><module name="Checker"><module name="RegexpSingleline">
    <property name="format" value="Legacy\."/><property name="message" value="Do not call Legacy"/></module></module>"#;
const FILTERED_OUT: &str = "package shop; import org.junit.jupiter.api.*; class StockTest {
    @Test void negative() { Assertions.assertThrows(IllegalArgumentException.class, () -> Stock.set(-1)); } }";
/// Gradle gives a test 512 MB.
const HEAP: &str = "package shop; public class Heap { public static void check() {
    if (Runtime.getRuntime().maxMemory() > 700_000_000) throw new IllegalStateException(); } }";

#[test]
#[ignore = "needs Gradle on PATH"]
fn gradle_has_the_last_word() {
    let sandbox = project(&[
        ("build.gradle", SCRIPT),
        ("settings.gradle", ""),
        (".gitignore", "gradle.properties"),
        ("gradle.properties", "shopKey=made-up-1"),
        ("config/checkstyle/checkstyle.xml", CHECKSTYLE),
        ("src/main/java/shop/Stock.java", &guarded("Stock")),
        ("src/main/java/shop/Legacy.java", &guarded("Legacy")),
        ("src/main/java/shop/Heap.java", HEAP),
        ("src/test/java/shop/StockTest.java", FILTERED_OUT),
    ]);
    commit(&sandbox);
    let ran = suite(&sandbox).run().success();
    assert_written(&ran, "Stock", "StockExceptionSpec.java");
    assert_left(&ran, "Legacy", &["is rejected by :checkstyleTest", "Do not call Legacy"]);
    assert_left(&ran, "Heap", &[]);
    assert_eq!(holders(&sandbox, "made-up"), [""; 0]);
}
