//! What a build's own settings mean for the new tests.

use super::*;
use crate::checking::builds::{JUPITER, plugin, pom};

const COIN: &str = "package core; public class Coin {
    public static void check(int cents) { if (cents < 0) throw new IllegalArgumentException(); } }";
const PURSE: &str = "package app; public class Purse { public void add(int cents) { core.Coin.check(cents - 1); }
    public void lose(Object where) { if (where != null) throw new IllegalStateException(); } }";

/// `app` needs `core`. Each has a `module-info`, and its own version and settings of Surefire. `bare` has no JUnit, and
/// `old` has Jupiter's API with no engine, so that its Surefire runs only JUnit 4.
fn four_modules() -> Sandbox {
    let sandbox = Sandbox::new().with_shared_workers();
    let build = |version: &str, settings: &str| {
        let compiler = plugin("maven-compiler-plugin:3.13.0", "<release>11</release>");
        let surefire = plugin(&format!("maven-surefire-plugin:{version}"), settings);
        format!("<build><plugins>{compiler}{surefire}</plugins></build>")
    };
    let modules = ["core", "app", "bare", "old"].map(|name| format!("<module>{name}</module>")).concat();
    let modules = &format!("<packaging>pom</packaging><modules>{modules}</modules>");
    let both = ["junit:junit:4.13.2", JUPITER];
    let only_tests = "<includes><include>**/*Tests.java</include></includes>";
    for (path, text) in [
        ("pom.xml", &*pom("all", &[], modules)),
        ("core/pom.xml", &pom("core", &[JUPITER], &build("3.5.2", only_tests))),
        ("core/src/main/java/module-info.java", "module core { requires java.logging; exports core; }"),
        ("core/src/main/java/core/Coin.java", COIN),
        ("core/src/test/java/core/CoinTest.java", "package core; class CoinTest { }"),
        ("app/pom.xml", &pom("app", &["demo:core:1", JUPITER], &build("2.12.4", ""))),
        ("app/src/main/java/module-info.java", "module app { requires core; requires java.xml; }"),
        ("app/src/main/java/app/Purse.java", PURSE),
        ("bare/pom.xml", &pom("bare", &[], &build("3.5.2", ""))),
        ("bare/src/main/java/Bare.java", "class Bare { void fail() { throw new Error(); } }"),
        ("old/pom.xml", &pom("old", &both, &build("2.22.2", ""))),
        ("old/src/main/java/Old.java", "class Old { void fail() { throw new IllegalStateException(); } }"),
    ] {
        sandbox.write(&format!("project/{path}"), text);
    }
    sandbox
}

#[test]
fn new_tests_keep_to_what_maven_compiles_and_runs() {
    let sandbox = four_modules();
    let run = |line: &str| sandbox.run(&format!("{line} --project project --json").split(' ').collect::<Vec<_>>());

    let ran = run("suite --strategy solver").success();
    let files: Vec<_> = ran.rows().iter().filter_map(|row| row["test_file"].as_str().map(String::from)).collect();
    assert_eq!(
        files,
        ["core/src/test/java/core/CoinExceptionTests.java", "old/src/test/java/OldTest.java"],
        "{}",
        ran.stderr
    );
    let throws: Vec<_> = ran.rows().into_iter().filter(|row| row["kind"] == "throw").collect();
    assert!(throws[1]["reason"].as_str().unwrap().starts_with("its module has no test framework; add org.junit"));
    assert_eq!([0, 1].map(|row| throws[row]["reason_code"].clone()), ["rejected_by_build", "no_framework"]);
    assert!(throws[0]["reason"].as_str().unwrap().ends_with("2.22 or later, not 2.12.4"), "{}", ran.stdout);

    // The throw is in one module, and the method and so its test in the other.
    let row = run("--method add --exception IllegalArgumentException --strategy solver").success().rows().remove(0);
    assert_eq!([&row["status"], &row["file"]], ["verified", "core/src/main/java/core/Coin.java"]);
    assert!(row["source"].as_str().unwrap().starts_with("package app;"), "{row}");

    sandbox.write("result.jsonl", row.to_string());
    let scores = run("eval result.jsonl").success().rows().remove(0);
    assert_eq!(scores["top1"]["throw_cov"], 100.0, "{scores}");

    // `core` requires java.logging, and does not pass it on.
    for (class, status) in [("javax.xml.XMLConstants", "verified"), ("java.util.logging.Level", "broken")] {
        let call = format!("assertThrows(IllegalStateException.class, () -> new Purse().lose({class}.class));");
        sandbox.write_folder(class, &crate::support::parrot::parrot(&format!("@Test void t() {{ {call} }}"), ""));
        let ask = "--method lose --exception IllegalStateException --strategy model --rounds 0";
        let row = run(&format!("{ask} --model {class}")).rows().remove(0);
        assert_eq!(row["status"], status, "{row}");
        assert_eq!(row["reason"].as_str().is_some_and(|why| why.contains("does not read")), status == "broken");
    }
}

/// In Shift JIS the second byte of this message is a backslash, so that the file parses in no other encoding.
#[test]
fn sources_are_read_in_the_encoding_of_the_build() {
    let sandbox = Sandbox::new().with_shared_workers();
    let compiler = plugin("maven-compiler-plugin:3.13.0", "<release>11</release><encoding>Shift_JIS</encoding>");
    let build = format!("<build><plugins>{compiler}{}</plugins></build>", plugin("maven-surefire-plugin:3.5.2", ""));
    let table = r#"package core; public class Table { static void open(String name) { if (name.equals("表")) throw new Error(); } }"#;
    sandbox.write("project/pom.xml", pom("all", &[JUPITER], &build));
    sandbox.write("project/src/main/java/core/Coin.java", COIN);
    sandbox.write("project/src/main/java/core/Table.java", encoding_rs::SHIFT_JIS.encode(table).0);
    let rows = sandbox.run(&["suite", "--project", "project", "--strategy", "solver", "--json"]).success().rows();
    assert_eq!(outline(&rows), ["2 verified", "1 verified"]);
    assert_eq!(rows[1]["guard"], r#"name.equals("\u8868")"#);
}
