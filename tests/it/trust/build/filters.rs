//! Tests that Maven would compile and never run.

use super::*;

const OLD_TEST: &str = "package shop; import org.junit.Test; public class OldSpec {
    @Test(expected = IllegalArgumentException.class) public void negative() { Vintage.set(-1); } }";
const SUITE: &str = r#"<suite name="s"><test name="t"><classes><class name="shop.OldTest"/></classes></test></suite>"#;

#[test]
fn a_test_goes_where_maven_runs_it_or_is_not_written() {
    let testng = "org.testng:testng:7.5.1";
    let modules = [
        ("Vintage", &[JUPITER, JUNIT4][..], "<includes><include>%regex[.*Spec.*]</include></includes>"),
        ("Groups", &[JUPITER], "<groups>quick</groups>"),
        ("Skip", &[JUNIT4], "<skipTests>true</skipTests>"),
        ("Only", &[JUNIT4], "<test>SmokeTest</test>"),
        ("Listed", &[testng], "<suiteXmlFiles><suiteXmlFile>testng.xml</suiteXmlFile></suiteXmlFiles>"),
    ];
    let listed: String = modules.iter().map(|(name, ..)| format!("<module>{name}</module>")).collect();
    let sandbox = project(&[
        ("pom.xml", &pom("all", &[], &format!("<packaging>pom</packaging><modules>{listed}</modules>"))),
        ("Vintage/src/test/java/shop/OldSpec.java", OLD_TEST),
        ("Listed/testng.xml", SUITE),
        (
            "Listed/src/test/java/shop/OldTest.java",
            "package shop; import org.testng.annotations.Test; public class OldTest { @Test public void t() {} }",
        ),
    ]);
    for (name, libraries, settings) in modules {
        sandbox.write(&format!("project/{name}/pom.xml"), pom(name, libraries, &build(settings, "")));
        sandbox.write(&format!("project/{name}/src/main/java/shop/{name}.java"), guarded(name));
    }
    let files = sandbox.list("project").len();

    let ran = suite(&sandbox).run().success();
    // Without its engine the old test is never run, so the throw gets one in JUnit 5.
    assert_written(&ran, "Vintage", "VintageSpec.java");
    assert!(read(&sandbox, "Vintage/src/test/java/shop/VintageSpec.java").contains("org.junit.jupiter.api.Test"));
    assert!(ran.stderr.contains("does not run some tests of shop.OldSpec"), "{}", ran.stderr);
    for (class, remedy) in [
        ("Groups", "<groups>quick</groups>"),
        ("Skip", "<skipTests> is true"),
        ("Only", "<test>SmokeTest</test>"),
        ("Listed", "add the whole class to testng.xml"),
    ] {
        assert_left(&ran, class, &["is not run by Maven", remedy]);
    }
    assert_eq!(sandbox.list("project").len(), files + 1);
}
