//! The solver's abilities and its reasons. In the sources, a comment after each throw lists what its test has to
//! hold, joined by ` & `, or after `left:` what its reason has to.

use serde_json::Value;

use super::command;
use crate::support::jars::{JUNIT4, MOCKITO, OLD_ASM, SPRING, VALIDATION};
use crate::support::{Run, Sandbox};

macro_rules! source {
    ($name:literal) => {
        ($name, include_str!(concat!("../../data/solver/", $name, ".java")))
    };
}

fn shop(sources: &[(&str, &str)]) -> Sandbox {
    let sandbox = Sandbox::new().with_shared_workers();
    for (name, text) in sources {
        let part = if name.ends_with("Test") { "test" } else { "main" };
        sandbox.write(&format!("project/src/{part}/java/shop/{name}.java"), text);
    }
    sandbox
}

fn solve(sources: &[(&str, &str)]) -> Vec<Value> {
    solve_with(sources, &JUNIT4)
}

fn solve_with(sources: &[(&str, &str)], class_path: &str) -> Vec<Value> {
    let line = ["suite", "--strategy", "solver", "--json", "--project", "project", "--classpath", class_path];
    let rows = shop(sources).command(&line).run().rows();
    let mut faults = Vec::new();
    for (name, text) in sources {
        for (at, line) in
            text.lines().enumerate().filter(|(_, line)| line.contains("throw ") || line.contains("@Valid"))
        {
            let is_own =
                |row: &&Value| row["line"] == at + 1 && row["file"] == format!("src/main/java/shop/{name}.java");
            let (row, wanted) = (rows.iter().find(is_own).unwrap(), line.split_once(" // ").unwrap().1);
            let holds = |field: &str, part: &str| row[field].as_str().is_some_and(|text| text.contains(part));
            let is_right = match wanted.strip_prefix("left: ") {
                Some(reason) => {
                    row["status"] != "verified" && holds("reason", reason) && row["reason_code"].is_string()
                }
                None => row["status"] == "verified" && wanted.split(" & ").all(|part| holds("test", part)),
            };
            if !is_right {
                faults.push(format!("{name}:{} wants {wanted}\n  {} {}", at + 1, row["reason"], row["test"]));
            }
        }
    }
    assert!(faults.is_empty(), "{}", faults.join("\n"));
    rows
}

#[test]
fn finds_values_states_stubs_and_inputs() {
    solve(&[source!("Values"), source!("Basket"), source!("Stock"), source!("Orders"), source!("OrdersTest")]);
}

#[test]
fn starts_from_the_fixture_of_a_class_or_makes_one() {
    let rows = solve_with(&[source!("Accounts"), source!("AccountsTest"), source!("Billing")], &MOCKITO);
    let files = |name: &str| {
        let own = rows.iter().filter(|row| row["test"].as_str().is_some_and(|test| test.contains(name)));
        own.map(|row| row["test_file"].as_str().unwrap()).collect::<Vec<_>>()
    };
    assert_eq!(files("accounts."), ["src/test/java/shop/AccountsTest.java"; 6]);
    assert_eq!(files("billing."), ["src/test/java/shop/BillingTest.java"]);
}

#[test]
fn the_set_up_of_a_class_that_the_build_does_not_run_is_left_alone() {
    let test = "package shop; import org.junit.*; @Ignore public class TillTest {
        private Till unused; @Before public void open() { unused = new Till(); } @Test public void sums() {} }";
    let source = "package shop; public class Till { public void take(int sum) {
        if (sum < 0) throw new ArithmeticException(); // Till till = new Till();
    } }";
    let rows = solve(&[("Till", source), ("TillTest", test)]);
    assert_eq!(rows[0]["test_file"], "src/test/java/shop/TillExceptionTest.java");
}

#[test]
fn an_empty_test_file_gets_the_test() {
    let source = "package shop; public class Till { public void take() {
        throw new ArithmeticException(); // till.take()
    } }";
    assert_eq!(solve(&[("Till", source), ("TillTest", "")])[0]["test_file"], "src/test/java/shop/TillTest.java");
}

#[test]
fn tests_a_controller_through_requests() {
    solve_with(&[source!("Notes")], &format!("{}:{}:{}", *MOCKITO, *SPRING, *VALIDATION));
}

#[test]
fn outlasts_hazards_and_says_why_it_left_a_throw() {
    solve(&[source!("Hazards")]);
}

#[test]
fn leans_on_no_date_or_order_and_names_what_a_guard_asks_of_the_machine() {
    solve(&[source!("Surroundings")]);
}

#[test]
fn any_number_of_jobs_gives_the_same_tests() {
    let sandbox =
        shop(&[source!("Values"), source!("Basket"), source!("Stock"), source!("Orders"), source!("OrdersTest")]);
    let diff =
        |jobs| command(&sandbox, &format!("suite --strategy solver --fresh --jobs {jobs}")).run().success().stdout;
    let alone = diff(1);
    assert!(alone.matches("@Test").count() > 20, "{alone}");
    assert_eq!(alone, diff(3));
}

#[test]
fn calls_the_method_that_was_asked_for() {
    let source = "package shop; public class Till {
        public static void check(int sum) { if (sum < 0) throw new ArithmeticException(); }
        public static void refund(String reason, int sum) { if (reason.equals(\"broken\")) check(-sum); } }";
    let line = "--method refund --exception ArithmeticException --strategy solver";
    let printed = command(&shop(&[("Till", source)]), line).run().success().stdout;
    assert!(printed.contains("Till.refund(\"broken\", 1)"), "{printed}");
}

#[test]
fn a_number_in_a_throw_is_not_taken_for_another_throws() {
    let source = |name: &str, number: u32| {
        format!(
            "package shop; public class {name} {{ public static void check(int sum) {{
                if (sum < 0) throw new ArithmeticException(\"ab\".substring({number})); // {name}.check(-1)
            }} }}"
        )
    };
    solve(&[("First", &source("First", 1)), ("Second", &source("Second", 0))]);
}

/// In ASM 3 `ClassVisitor` is an interface, and its tree is in another jar.
#[test]
fn a_project_has_its_own_asm_and_no_other() {
    let source = r#"package shop; public class Weaver {
        public static void own(int sum) {
            boolean isOwn = org.objectweb.asm.ClassVisitor.class.isInterface();
            if (isOwn && sum == 7001) throw new IllegalStateException();
        }
        public static void other(int sum) {
            try { Class.forName("org.objectweb.asm.tree.ClassNode"); }
            catch (ClassNotFoundException absent) { if (sum == 7002) throw new ArithmeticException(); }
        } }"#;
    let class_path = format!("{}:{}", *JUNIT4, *OLD_ASM);
    let sandbox = shop(&[("Weaver", source)]);
    let line = ["suite", "--strategy", "solver", "--json", "--project", "project", "--classpath", &class_path];
    let rows = sandbox.command(&line).run().success().rows();
    assert_eq!(rows.iter().map(|row| &row["status"]).collect::<Vec<_>>(), ["verified"; 2], "{rows:?}");
}

#[test]
fn an_exception_whose_type_is_inferred_leaves_its_file_watched() {
    let source = "package shop; public class Generic {
        @SuppressWarnings(\"unchecked\")
        private static <T extends RuntimeException> T unchecked(Throwable cause) { return (T) cause; }
        public static void check(int sum) {
            if (sum < 0) throw unchecked(new ArithmeticException()); // Generic.check(-1)
        }
        public static void small(int sum) {
            if (sum * 3 == 21003) throw new IllegalStateException(); // Generic.small(7001)
        } }";
    solve(&[("Generic", source)]);
}

/// Each of these branches takes 10 bytes, and 10 more with its probe. A method may have 65,535.
#[test]
fn a_method_that_is_too_large_for_its_probes_still_runs() {
    let branches: String = (1000..5000).map(|number| format!("if (sum == {number}) steps++; ")).collect();
    let source = format!(
        "package shop; public class Huge {{ public static void check(int sum) {{ int steps = 0; {branches}
            if (sum < 0) throw new ArithmeticException(); // Huge.check(-1)
        }}
        public static void small(int sum) {{
            if (sum * 3 == 21003) throw new IllegalStateException(); // Huge.small(7001)
        }} }}"
    );
    solve(&[("Huge", &source)]);
}
