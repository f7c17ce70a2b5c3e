//! The build's own JVM, its checks and its formatter.

use super::*;

const CHECKSTYLE: &str = r#"<!DOCTYPE module PUBLIC "-//Checkstyle//DTD Checkstyle Configuration 1.3//EN"
    "https://checkstyle.org/dtds/configuration_1_3.dtd"><module name="Checker">
    <module name="LineLength"><property name="max" value="72"/></module>
    <module name="RegexpSingleline"><property name="format" value="Legacy\."/>
        <property name="message" value="Do not call Legacy"/></module></module>"#;
const UNTIDY: &str = "package shop;

import org.junit.jupiter.api.Test;

class StockTest {
  @Test
  void  failsAlready( ) { throw new AssertionError(\"this line was too long before\"); }
}
";

fn throwing_if(name: &str, condition: &str) -> String {
    format!(
        "package shop;\npublic class {name} {{ public static void check() {{\nif ({condition})\n\
         throw new IllegalStateException(); }} }}"
    )
}

#[test]
fn what_only_maven_shows_is_not_written_and_a_red_build_is_no_obstacle() {
    let checkstyle = bound(
        "org.apache.maven.plugins:maven-checkstyle-plugin:3.6.0",
        "<goals><goal>check</goal></goals>",
        "<configLocation>checkstyle.xml</configLocation><includeTestSourceDirectory>true</includeTestSourceDirectory>",
    );
    let sandbox = project(&[
        ("pom.xml", &pom("all", &[JUPITER], &build("", &checkstyle))),
        ("checkstyle.xml", CHECKSTYLE),
        (".mvn/maven.config", "--quiet"),
        ("src/main/java/module-info.java", "module shop { exports shop; }"),
        ("src/main/java/shop/Stock.java", &guarded("Stock")),
        ("src/main/java/shop/Legacy.java", &guarded("Legacy")),
        ("src/main/java/shop/Named.java", &throwing_if("Named", "!Named.class.getModule().isNamed()")),
        ("src/test/java/shop/StockTest.java", UNTIDY),
    ]);
    let ran = suite(&sandbox).run().success();
    assert_left(&ran, "Named", &["fails under Maven", "nothing was thrown"]);
    assert_left(&ran, "Legacy", &["is rejected by checkstyle:check", "Do not call Legacy"]);
    assert_written(&ran, "Stock", "StockTest.java");
    let text = read(&sandbox, "src/test/java/shop/StockTest.java");
    let long: Vec<_> = text.lines().filter(|line| line.len() > 72).collect();
    assert!(matches!(long[..], [old] if UNTIDY.contains(old)) && text.contains("Stock.set(-1)"), "{text}");
    assert_eq!(sandbox.list("project/src/test/java/shop"), ["StockTest.java"]);
}

#[test]
fn the_formatter_shapes_only_the_new_lines_and_error_prone_judges_them() {
    let spotless = bound(
        "com.diffplug.spotless:spotless-maven-plugin:2.44.5",
        "<phase>validate</phase><goals><goal>check</goal></goals>",
        "<java><includes><include>src/test/**/*.java</include></includes>
        <googleJavaFormat><style>AOSP</style></googleJavaFormat></java>",
    );
    let error_prone = format!(
        "</release><compilerArgs><arg>-XDcompilePolicy=simple</arg><arg>-Xplugin:ErrorProne</arg></compilerArgs>
        <annotationProcessorPaths><path>{}</path></annotationProcessorPaths>",
        coordinates("com.google.errorprone:error_prone_core:2.31.0")
    );
    let packages = ["api", "code", "comp", "file", "main", "model", "parser", "processing", "tree", "util"];
    let opened = packages.map(|name| format!("--add-opens=jdk.compiler/com.sun.tools.javac.{name}=ALL-UNNAMED\n"));
    let libraries = [JUPITER, "com.google.errorprone:error_prone_annotations:2.31.0"];
    let banned =
        guarded("Banned").replace("public static", "@com.google.errorprone.annotations.DoNotCall public static");
    let sandbox = project(&[
        ("pom.xml", &pom("all", &libraries, &build("", &spotless).replace("</release>", &error_prone))),
        (".mvn/jvm.config", &opened.concat()),
        ("src/main/java/shop/Banned.java", &banned),
        ("src/main/java/shop/Stock.java", &guarded("Stock")),
        ("src/main/java/shop/Shelf.java", &guarded("Shelf")),
        ("src/test/java/shop/StockTest.java", &UNTIDY.replace("throw new AssertionError", "System.out.println")),
    ]);
    let before = read(&sandbox, "src/test/java/shop/StockTest.java");
    let ran = suite(&sandbox).run().success();
    assert_left(&ran, "Banned", &["is rejected by compiler:testCompile", "[DoNotCall]"]);
    for class in ["Stock", "Shelf"] {
        assert_written(&ran, class, &format!("{class}Test.java"));
        let text = read(&sandbox, &format!("src/test/java/shop/{class}Test.java"));
        assert!(text.contains("\n        IllegalArgumentException e =\n                assertThrows("), "{text}");
    }
    let after = read(&sandbox, "src/test/java/shop/StockTest.java");
    let mut lines = after.lines();
    assert!(before.lines().all(|old| lines.any(|line| line == old)), "{after}");
}
