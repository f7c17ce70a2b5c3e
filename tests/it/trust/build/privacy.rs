//! What the build and its tests get of the user's files and variables.

use super::*;

/// It takes the commit from a resource that a plugin makes.
const REVISION: &str = r#"package shop; public class Revision {
    public static void shorten(int digits) throws Exception {
    java.util.Properties all = new java.util.Properties();
    try (java.io.InputStream in = Revision.class.getResourceAsStream("/git.properties")) { all.load(in); }
    if (digits > all.getProperty("git.commit.id").length()) throw new IllegalArgumentException("too many"); } }"#;
/// The new test goes into this class, so it passes only in a JVM that is as it should be.
const REVISION_TEST: &str = r#"package shop;
import static org.junit.jupiter.api.Assertions.*;
import org.junit.jupiter.api.*;
class RevisionTest {
    @BeforeEach void hasNothingOfTheUsers() throws Exception {
        assertFalse((System.getenv() + " " + System.getProperties()).contains("made".concat("-up")));
        assertNotEquals("USERS_HOME", System.getProperty("user.home"));
        assertEquals(System.getProperty("user.home"), System.getenv("HOME"));
        org.mockito.Mockito.mock(Revision.class);
    }
    @Test void tidiesUp() { new java.io.File("PRECIOUS").delete(); }
}
"#;

#[cfg(target_os = "linux")]
#[test]
fn plugins_get_the_history_and_neither_tests_nor_the_cache_get_a_secret() {
    let plugins = [
        bound(
            "io.github.git-commit-id:git-commit-id-maven-plugin:8.0.2",
            "<goals><goal>revision</goal></goals>",
            "<generateGitPropertiesFile>true</generateGitPropertiesFile>",
        ),
        bound("org.jacoco:jacoco-maven-plugin:0.8.13", "<goals><goal>prepare-agent</goal></goals>", ""),
    ];
    let surefire = "<forkCount>0</forkCount><systemPropertyVariables><a>${env.SHOP_KEY}</a><b>${env.MAVEN_KEY}</b>
        </systemPropertyVariables>";
    let filtering = "<build><filters><filter>keys.properties</filter></filters><resources><resource>
        <directory>src/main/resources</directory><filtering>true</filtering></resource></resources>";
    let build = build(surefire, &plugins.concat()).replace("<build>", filtering);
    let sandbox = project(&[
        ("pom.xml", &pom("all", &[JUPITER, "org.mockito:mockito-core:5.20.0"], &build)),
        (".gitignore", ".env\n/dumps\nkeys.properties\ngenerated/"),
        (".env", "TOKEN=made-up-1"),
        ("dumps/users.sql", "made-up-2"),
        ("keys.properties", "key=made-up-3"),
        ("src/main/resources/app.properties", "key=${key}\nother=${env.MAVEN_KEY}"),
        ("src/main/java/shop/generated/Base.java", "package shop.generated; public class Base {}"),
        ("src/main/java/shop/Revision.java", &REVISION.replace("Revision {", "Revision extends shop.generated.Base {")),
    ]);
    sandbox.write("precious", "");
    let test = REVISION_TEST.replace("PRECIOUS", &sandbox.path("precious").to_string_lossy());
    let home = std::env::home_dir().unwrap();
    sandbox.write("project/src/test/java/shop/RevisionTest.java", test.replace("USERS_HOME", &home.to_string_lossy()));
    commit(&sandbox);
    let remote = ["-C", "project", "remote", "add", "origin", "https://me:made-up-4@example.invalid/shop.git"];
    sandbox.program("git").args(remote).run().success();

    let ran = suite(&sandbox).env("SHOP_KEY", "made-up-5").env("MAVEN_KEY", "made-up-6").run().success();
    assert_written(&ran, "Revision", "/RevisionTest.java");
    assert!(sandbox.path("precious").exists() && !ran.stderr.contains("made-up"), "{}", ran.stderr);
    assert_eq!(holders(&sandbox, "made-up"), [""; 0]);
}

#[test]
fn a_variable_that_the_build_needs_is_asked_for_and_never_stored() {
    let build = build("<argLine>-Dlevel=${env.SHOP_LEVEL}</argLine>", "");
    let build = build.replace("</release>", "</release><compilerArgs><arg>${env.SHOP_LEVEL}x</arg></compilerArgs>");
    let sandbox =
        project(&[("pom.xml", &pom("all", &[JUNIT4], &build)), ("src/main/java/shop/Stock.java", &guarded("Stock"))]);
    sandbox.write("steps.jsonl", "");
    let run = |more: &[&str]| {
        let mut command = sandbox.command(&["check-tests", "steps.jsonl", "--project", "project"]);
        command.args(more).env("SHOP_LEVEL", "-Alevel=made-up").run()
    };
    run(&[]).failure(3, &["does not build", "--env SHOP_LEVEL"]);
    run(&["--env", "SHOP_LEVEL"]).success();
    assert_eq!(holders(&sandbox, "made-up"), [""; 0]);
}
