//! Maven, Gradle and a plain class path.

use super::*;

pub const JUPITER: &str = "org.junit.jupiter:junit-jupiter-api:5.11.4";
const LOMBOK: &str = "org.projectlombok:lombok:1.18.42";
const LIBRARIES: [&str; 3] =
    ["org.testng:testng:7.5.1", "org.assertj:assertj-core:3.27.6", "org.mockito:mockito-core:5.20.0"];
/// It is saved as Latin-1.
const ACCOUNT: &str = "package bank; @lombok.Data public class Account { private int balance;
    public void close() { if (getBalance() != 0) throw new IllegalStateException(\"d\u{e9}bit \" + demo.Subject.class); } }";
const ACCOUNT_THROW: &str = "bank/src/main/java/bank/Account.java:2";
const ACCOUNT_TEST: &str = r#"package bank; import static org.junit.jupiter.api.Assertions.*; class Closing {
    @org.junit.jupiter.api.Test void closes() {
        assertEquals("a b", System.getProperty("flag"));
        assertEquals("set", System.getenv("VARIABLE"));
        assertNotNull(Account.class.getResource("/rates.txt"));
        lombok.val account = new Account();
        account.setBalance(1);
        assertThrows(IllegalStateException.class, account::close);
    } }"#;

pub fn coordinates(joined: &str) -> String {
    let elements = ["groupId", "artifactId", "version"].into_iter().zip(joined.split(':'));
    elements.map(|(name, value)| format!("<{name}>{value}</{name}>")).collect()
}

pub fn pom(name: &str, dependencies: &[&str], rest: &str) -> String {
    let parent = if name == "all" { String::new() } else { format!("<parent>{}</parent>", coordinates("demo:all:1")) };
    let dependencies: String =
        dependencies.iter().map(|one| format!("<dependency>{}</dependency>", coordinates(one))).collect();
    let own = coordinates(&format!("demo:{name}:1"));
    format!(
        "<project><modelVersion>4.0.0</modelVersion>{parent}{own}<dependencies>{dependencies}</dependencies>{rest}</project>"
    )
}

pub fn plugin(artifact: &str, configuration: &str) -> String {
    let name = coordinates(&format!("org.apache.maven.plugins:{artifact}"));
    format!("<plugin>{name}<configuration>{configuration}</configuration></plugin>")
}

/// `core` has `SUBJECT`, and `bank` needs it, Lombok, an encoding, a release and the tests' settings.
fn two_modules(scripts: &[(&str, &str)]) -> Sandbox {
    let sandbox = project(scripts);
    write(&sandbox, &format!("core/{SUBJECT_FILE}"), SUBJECT);
    write(&sandbox, "bank/src/main/java/bank/Account.java", ACCOUNT.chars().map(|c| c as u8).collect::<Vec<_>>());
    write(&sandbox, "bank/src/main/resources/rates.txt", "");
    sandbox
}

fn bank_cases(throw: &str) -> ([Value; 2], [&'static str; 2]) {
    let too_new = ACCOUNT_TEST.replace("setBalance(1)", "setBalance(java.util.List.of(1).size())");
    ([check(throw, ACCOUNT_TEST, "closes"), check(throw, &too_new, "closes")], ["verified", "method of(int)"])
}

#[cfg(unix)]
#[test]
fn maven_is_asked_once_and_its_settings_hold() {
    let compiler = |encoding: &str, release: u32, rest: &str| {
        plugin(
            "maven-compiler-plugin:3.13.0",
            &format!("<encoding>{encoding}</encoding><release>{release}</release>{rest}"),
        )
    };
    let processors =
        format!("<annotationProcessorPaths><path>{}</path></annotationProcessorPaths>", coordinates(LOMBOK));
    let surefire = r#"<argLine>@{argLine} -Dflag="a b"</argLine><environmentVariables><VARIABLE>set</VARIABLE></environmentVariables>
        <excludes><exclude>**/Slow*.java</exclude></excludes>"#;
    let build = |plugins: &[String]| format!("<build><plugins>{}</plugins></build>", plugins.concat());
    let bank = build(&[compiler("ISO-8859-1", 8, &processors), plugin("maven-surefire-plugin:3.5.2", surefire)]);
    let modules =
        "<packaging>pom</packaging><modules><module>core</module><module>bank</module><module>bare</module></modules>";
    let sandbox = two_modules(&[
        ("pom.xml", &pom("all", &[], modules)),
        ("mvnw", "#!/bin/sh\r\necho asked >>\"$MAVEN_ASKED\"\r\nexec mvn \"$@\"\r\n"),
        ("core/pom.xml", &pom("core", &[&[JUPITER][..], &LIBRARIES].concat(), &build(&[compiler("UTF-8", 8, "")]))),
        ("bank/pom.xml", &pom("bank", &["demo:core:1", JUPITER, LOMBOK], &bank)),
        ("bank/src/test/java/SlowTest.java", "class SlowTest { @org.junit.jupiter.api.Test void excluded() { } }"),
        ("bare/pom.xml", &pom("bare", &[], &build(&[compiler("UTF-8", 17, "")]))),
        ("bare/src/main/java/module-info.java", "module bare { uses Runnable; provides Runnable with bare.Task; }"),
        (
            "bare/src/main/java/bare/Task.java",
            "package bare; public class Task implements Runnable { public void run() {
            int n = switch (hashCode() & 0) { case 1 -> 1; default -> throw new IllegalStateException(); }; } }",
        ),
    ]);
    let run = |part, steps: &[Value]| checker(&sandbox, part, steps).env("MAVEN_ASKED", sandbox.path("asked")).run();
    let times_asked = || std::fs::read_to_string(sandbox.path("asked")).unwrap().lines().count();
    let files = sandbox.list(PROJECT);

    let service = "package bare; class Served { @org.junit.jupiter.api.Test void runs() { org.junit.jupiter.api.Assertions
        .assertThrows(IllegalStateException.class, java.util.ServiceLoader.load(Runnable.class).iterator().next()::run); } }";
    let (junit5, testng) =
        (cases("core/", JUNIT5_CASES), cases("core/", include_str!("../../data/checking/TestngCases.java")));
    let (bank, bare) = (bank_cases(ACCOUNT_THROW), check("bare/src/main/java/bare/Task.java:2", service, "runs"));
    let libraries = cases("core/", include_str!("../../data/checking/LibraryCases.java"));
    let ran = run("", &[&bank.0[..], &junit5.0, &testng.0, &libraries.0, &[bare]].concat()).success();
    assert_verdicts(&ran.rows(), &[&bank.1[..], &junit5.1, &testng.1, &libraries.1, &["verified"]].concat());
    assert_eq!(ran.rows()[0]["message"], "débit class demo.Subject");
    assert_eq!(sandbox.list(PROJECT), files);

    write(&sandbox, "bank/src/test/java/bank/ClosingTest.java", ACCOUNT_TEST.replace("Closing", "ClosingTest"));
    write(&sandbox, "report.html", "");
    let rows = run("", &[json!({"baseline": {"of": ACCOUNT_THROW}})]).success().rows();
    let passed = json!({"outcome": "passed", "failure": null, "asserted": {ACCOUNT_THROW: true}});
    assert_eq!((&rows[0]["tests"], times_asked()), (&json!({"bank.ClosingTest#closes": passed}), 1));

    // One module is built with those that it needs, and the error is Maven's own.
    write(&sandbox, "bare/src/main/java/bare/Task.java", "not wanted");
    write(&sandbox, "bank/src/test/java/BrokenTest.java", "class BrokenTest { Missing field; }");
    let file = format!("{PROJECT}/bank/src/test/java/BrokenTest.java:[1,");
    let ran = run("bank", &[]).failure(3, &["does not build. Maven says", &file, "cannot find symbol"]);
    assert!(!ran.stderr.contains("cache/builds"), "{}", ran.stderr);
}

#[test]
#[ignore = "needs Gradle on PATH"]
fn gradle_is_asked_in_either_language_and_its_settings_hold() {
    let core = format!(
        r#"plugins {{ `java-library` }}
        dependencies {{ testImplementation("{JUPITER}") }}
        tasks.withType<JavaCompile> {{ options.encoding = "UTF-8"; options.release.set(8) }}"#
    );
    let bank = format!(
        "apply plugin: 'java'
        dependencies {{ implementation project(':core'), '{LOMBOK}'; testImplementation '{JUPITER}'
            annotationProcessor '{LOMBOK}'; testAnnotationProcessor '{LOMBOK}' }}
        tasks.withType(JavaCompile) {{ options.encoding = 'ISO-8859-1'; options.compilerArgs += ['--release', '8'] }}
        test {{ useJUnitPlatform(); systemProperty 'flag', 'a b'; environment 'VARIABLE', 'set' }}"
    );
    let sandbox = two_modules(&[
        (
            "settings.gradle",
            "include 'core', 'bank'\ndependencyResolutionManagement { repositories { mavenCentral() } }",
        ),
        ("core/build.gradle.kts", &core),
        ("bank/build.gradle", &bank),
    ]);
    let files = sandbox.list(PROJECT);
    let (bank, junit5) = (bank_cases(ACCOUNT_THROW), cases("core/", JUNIT5_CASES));
    let rows = checker(&sandbox, "", &[&bank.0[..], &junit5.0].concat()).run().success().rows();
    assert_verdicts(&rows, &[&bank.1[..], &junit5.1].concat());
    assert_eq!(sandbox.list(PROJECT), files);

    write(&sandbox, "core/src/main/java/Broken.java", "class Broken { Missing field; }");
    checker(&sandbox, "", &[])
        .run()
        .failure(3, &["does not build. Gradle says", "Broken.java:1: error: cannot find symbol"]);
}

#[test]
fn what_is_missing_is_named() {
    let sandbox =
        project(&[(SUBJECT_FILE, SUBJECT), ("src/main/java/Needy.java", "class Needy { org.absent.Thing thing; }")]);
    let bare = || checker(&sandbox, "", &[]);
    bare().run().failure(3, &["has no pom.xml or Gradle script", "--classpath"]);
    bare().env("JAVA_HOME", sandbox.path("nowhere")).run().failure(3, &["has no bin/javac", "install a JDK"]);
    bare().args(["--classpath", "absent.jar"]).run().failure(2, &["names nothing that exists: absent.jar"]);
    let place = format!("{PROJECT}/src/main/java/Needy.java:1: package org.absent does not exist");
    with_junit4(&sandbox, &[]).failure(3, &[&place, "add the missing libraries"]);
}

#[test]
fn one_file_is_built_with_its_neighbours() {
    let caller = "\u{feff}package demo;\r\nclass Caller {\r\n static void call() { if (new Subject() != null) throw new Error(); } }";
    let sandbox = project(&[("demo/Subject.java", SUBJECT), ("demo/Caller.java", caller), ("other/Junk.java", "junk")]);
    let test =
        "package demo; public class T { @org.junit.Test(expected = Error.class) public void t() { Caller.call(); } }";
    let mut command = checker(&sandbox, "demo/Caller.java", &[check("Caller.java:3", test, "t")]);
    assert_verdicts(&command.args(["--classpath", &JUNIT4]).run().success().rows(), &["verified"]);
}
