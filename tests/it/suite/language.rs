//! Java that is new, names that mean something else, and files that cannot be read.

use super::{command, outline};
use crate::support::jars::JUNIT4;
use crate::support::{Run, Sandbox};

fn project(files: &[(&str, &str)]) -> Sandbox {
    let sandbox = Sandbox::new().with_shared_workers();
    files.iter().for_each(|(path, text)| sandbox.write(&format!("project/src/{path}.java"), text));
    sandbox
}

const JAVA_25: [(&str, &str); 2] = [
    (
        "main/java/post/Parcel",
        "package post;
        import module java.base;
        public class Parcel {
            public sealed interface Size permits Flat, Tube, Cube {}
            public record Flat(int grams, int sheets) implements Size {}
            public record Tube() implements Size {}
            public record Cube() implements Size {}
            Parcel(int count) {}
            public Parcel(List<String> items) {
                int count = items.size();
                if (count == 0) throw new NoSuchElementException();
                this(count);
            }
            public static int price(Size size) {
                return switch (size) {
                    case Parcel.Flat(final int grams, _) when grams > 500 -> throw new ArithmeticException();
                    case Tube _, Cube _ -> throw new UnsupportedOperationException();
                    case null, default -> 1;
                };
            }
            public static void weigh(String text) {
                try { Integer.parseInt(text); } catch (NumberFormatException _) { throw new InputMismatchException(); }
            }
        }",
    ),
    (
        "main/java/Script",
        "int limit = 3;
        record Step(int n) { Step { if (n < 0) throw new IllegalArgumentException(); } }
        void main() { if (limit < 0) throw new EmptyStackException(); }",
    ),
];

#[test]
fn java_25_is_read() {
    let ran = project(&JAVA_25).run(&["targets", "--json", "--project", "project"]).success();
    let row = |row: &serde_json::Value| {
        ["exception", "method", "guard"].map(|key| row[key].as_str().unwrap_or_default()).join(" ").trim().to_owned()
    };
    let rows: Vec<_> = ran.rows().iter().map(row).collect();
    assert_eq!((rows.len(), &*ran.stderr), (6, ""), "{rows:#?}");
    assert_eq!(rows[..2], ["IllegalArgumentException", "EmptyStackException"]);
    assert!(rows[2].starts_with("NoSuchElementException") && rows[2].ends_with("items.size() == 0"), "{rows:#?}");
    assert!(rows[3].contains("grams") && rows[3].ends_with("> 500"), "{rows:#?}");
    assert!(rows[4].contains("Tube || size instanceof"), "{rows:#?}");
}

#[test]
#[ignore = "needs JAVA_HOME to be a JDK 25"]
fn java_25_gets_tests() {
    let ran = command(&project(&JAVA_25), "suite --strategy solver --json").run().success();
    let wanted = ["2 skipped", "3 skipped", "11 verified", "16 verified", "17 verified", "22 verified"];
    assert_eq!(outline(&ran.rows()), wanted, "{}", ran.stdout);
}

#[test]
fn shadowed_names_are_spelt_out_and_a_file_that_is_passed_over_is_in_the_table() {
    let sandbox = project(&[
        ("main/java/law/Exception", "package law; public class Exception {}"),
        ("main/java/law/Override", "package law; public class Override {}"),
        ("main/java/law/Test", "package law; public class Test {}"),
        ("main/java/law/Brief", "package law; public class Brief {}"),
        (
            "main/java/law/Court",
            "package law;
            public class Court {
                public static abstract class Judge { public abstract int rule(); }
                public Court() throws java.io.IOException {}
                public void hear(Judge judge) { if (judge.rule() == 7) throw new java.lang.IllegalStateException(); }
                public void file(Brief brief, Test test) { if (brief != null && test != null) throw new SecurityException(); }
            }",
        ),
        ("test/java/law/IllegalStateException", "package law; class IllegalStateException {}"),
        ("test/java/other/Brief", "package other; public class Brief {}"),
        (
            "test/java/law/CourtTest",
            "package law;\nimport org.junit.*;\nimport other.Brief;\npublic class CourtTest {
                static class SecurityException {}
                @org.junit.Test public void isThere() { Assert.assertNotNull(new Brief()); }\n}\n",
        ),
    ]);
    // javac compiles it, and we do not read a file of this size.
    sandbox
        .write("project/src/main/java/law/Deep.java", format!("package law; class Deep {{}}{}", " ".repeat(5 << 20)));
    let table = command(&sandbox, "suite --strategy solver --write").run().success().stdout;
    for line in ["Passed over:\nsrc/main/java/law/Deep.java: it is larger", "reached after     2\n", "passed over 1"] {
        assert!(table.contains(line), "{table}");
    }

    let sources = sandbox.list("project/src").into_iter().map(|path| format!("project/src/{path}"));
    sandbox.program("javac").args(["-cp", &JUNIT4, "-d", "classes"]).args(sources).run().success();
    let class_path = std::env::join_paths(["classes", &JUNIT4]).unwrap();
    let mut junit = sandbox.program("java");
    let printed = junit.arg("-cp").arg(class_path).args(["org.junit.runner.JUnitCore", "law.CourtTest"]).run().stdout;
    assert!(printed.contains("OK (3 tests)"), "{printed}");
}
