//! The targets that have no `throw` keyword: checks, `orElseThrow` and annotations.

use serde_json::{Value, json};

use crate::support::jars::{CHECKS, JUNIT4, SPRING};
use crate::support::{Ran, Run, Sandbox};

const SHOP: &str = include_str!("../data/kinds/Shop.java");
const SHOP_FILE: &str = "src/main/java/demo/Shop.java";

fn shop() -> Sandbox {
    let sandbox = Sandbox::new().with_shared_workers();
    sandbox.write(&format!("project/{SHOP_FILE}"), SHOP);
    sandbox
}

fn built(sandbox: &Sandbox, libraries: &str, arguments: &[&str]) -> Ran {
    let class_path = format!("{}:{libraries}", *JUNIT4);
    sandbox.run(&[arguments, &["--project", "project", "--classpath", &class_path]].concat()).success()
}

/// The comment that ends a row's line, and `.2` for the second target there.
fn name(source: &str, row: &Value) -> String {
    let line = source.lines().nth(row["line"].as_u64().unwrap() as usize - 1).unwrap();
    let is_second = row["id"].as_str().unwrap().split('@').next().unwrap().ends_with(".2");
    format!("{}{}", line.rsplit("// ").next().unwrap(), if is_second { ".2" } else { "" })
}

/// The id of the target with such a name.
fn id(file: &str, source: &str, name: &str) -> String {
    let (name, which) = name.split_at(name.find('.').unwrap_or(name.len()));
    format!("{file}:{}{which}", source.lines().position(|line| line.ends_with(&format!("// {name}"))).unwrap() + 1)
}

/// The first row of each target, as `name kind exception entry [guard]`.
fn listing(sandbox: &Sandbox, source: &str) -> Vec<String> {
    let mut rows = sandbox.run(&["targets", "--json", "--project", "project"]).success().rows();
    rows.dedup_by_key(|row| name(source, row));
    let describe = |row: &Value| {
        let [kind, exception, method, guard] =
            ["kind", "exception", "method", "guard"].map(|key| row[key].as_str().unwrap_or("-"));
        format!("{} {kind} {exception} {method} [{guard}]", name(source, row))
    };
    rows.iter().map(describe).collect()
}

#[test]
fn each_decision_to_fail_is_listed_once_with_its_guard() {
    let sandbox = shop();
    let expected = [
        "prologue check NullPointerException <init> [name == null]",
        "lambda absent NoSuchElementException item [items.get(id) == null]",
        "reference absent IllegalStateException first []",
        "bare absent NoSuchElementException only [!s.isPresent()]",
        "once throw Error once [!s.isPresent()]",
        "pair check NullPointerException pair [a == null]",
        "pair.2 check NullPointerException pair [a != null && b == null]",
        "argument check NullPointerException trimmed [a.trim() == null]",
        "blank check IllegalArgumentException label [text == null || text.trim().isEmpty()]",
        "count check IllegalArgumentException count [n != 4711]",
        "code check NullPointerException code [code.isEmpty()]",
        "state check IllegalStateException close [!open]",
        "fail check IllegalArgumentException quit [n > 3]",
        "thrown throw Error parse [s.isEmpty()]",
        "caught check NullPointerException - []",
        "wrapper throw IllegalArgumentException wrapped []",
        "parameter annotation NullPointerException remove [id == null]",
        "explicit throw Error drop [id == null]",
        "closed throw IllegalStateException close [!open]",
        "store throw ArithmeticException work [n < 0]",
        "error throw Error parse [s.isEmpty()]",
        "helper throw IllegalArgumentException fail []",
        "own throw NullPointerException code [code.isEmpty()]",
        "field annotation NullPointerException setTitle [title == null]",
    ];
    assert_eq!(listing(&sandbox, SHOP), expected);
    let prompt = |method| sandbox.run(&["prompt", "--project", "project", "--method", method]).success().stdout;
    assert!(prompt("item").contains("id.trim())); // lambda  // this line is executed"));
    assert!(prompt("setTitle").contains("is marked non-null but is null\");  // this line is executed"));
}

#[test]
fn only_the_failure_of_that_very_call_verifies_it() {
    let cases = [
        ("pair", "NullPointerException", r#"shop.pair(null, "b")"#, "verified"),
        ("pair", "NullPointerException", r#"shop.pair("a", null)"#, "another statement"),
        ("pair.2", "NullPointerException", r#"shop.pair("a", null)"#, "verified"),
        ("pair.2", "RuntimeException", r#"shop.pair("a", null)"#, "only the supertype"),
        ("argument", "NullPointerException", "shop.trimmed(null)", "at demo.Shop.trimmed(Shop.java:27)"),
        ("code", "NullPointerException", "shop.code(null)", "another statement"),
        ("lambda", "NullPointerException", "shop.item(null)", "another exception"),
        ("blank", "NullPointerException", "shop.label(null)", "verified"),
        ("caught", "IllegalArgumentException", "shop.wrapped(1, null)", "another exception"),
        ("field", "NullPointerException", "new Shop.Item(null)", "verified"),
        ("field", "NullPointerException", r#"new Shop.Item("a").setTitle(null)"#, "verified"),
    ];
    let step = |(target, exception, call, _): &(&str, &str, &str, &str)| {
        let source = format!(
            "package demo; public class T {{ Shop shop = new Shop(); @org.junit.Test public void t() {{
                org.junit.Assert.assertThrows({exception}.class, () -> {call}); }} }}"
        );
        json!({"check": {"throw": id(SHOP_FILE, SHOP, target), "class": "demo.T", "method": "t", "source": source}})
    };
    let sandbox = shop();
    sandbox.write("steps.jsonl", cases.iter().map(|case| format!("{}\n", step(case))).collect::<String>());
    let rows = built(&sandbox, &CHECKS, &["check-tests", "steps.jsonl"]).rows();
    assert_eq!(rows.len(), cases.len());
    for (row, case) in rows.iter().zip(cases) {
        assert!(row["defect"].as_str().unwrap_or("verified").contains(case.3), "{case:?}: {row}");
    }
}

#[test]
fn every_kind_gets_a_test_and_a_helpers_test_stands_for_one_caller() {
    let sandbox = shop();
    sandbox.write(
        "project/src/test/java/demo/ShopTest.java",
        "package demo;\n\npublic class ShopTest {\n    @org.junit.Test(expected = IllegalArgumentException.class)\n    \
         public void quits() {\n        new Shop().quit(4);\n    }\n}\n",
    );
    let ran = built(&sandbox, &CHECKS, &["suite", "--strategy", "solver", "--json", "--time-limit", "120"]);
    let left = ran.rows().into_iter().filter(|row| row["status"] != "verified");
    let left: Vec<_> = left.map(|row| (name(SHOP, &row), row["reason_code"] == "already_tested")).collect();
    let expected = [("argument", false), ("fail", true), ("caught", false), ("helper", true)];
    assert_eq!(left, expected.map(|(name, is_tested)| (name.to_owned(), is_tested)), "{}", ran.stderr);
    let words =
        |label| Vec::from_iter(ran.stderr.lines().find(|line| line.contains(label)).unwrap().split_whitespace());
    assert_eq!(words("annotation"), ["all", "throw", "check", "absent", "annotation"]);
    assert_eq!(words("targets  "), ["targets", "24", "9", "10", "3", "2"]);
}

#[test]
fn a_request_verifies_a_target_by_its_status_or_by_the_cause_of_its_failure() {
    const FILE: &str = "src/main/java/demo/Orders.java";
    let (orders, tests) = (include_str!("../data/kinds/Orders.java"), include_str!("../data/kinds/OrdersTest.java"));
    let sandbox = Sandbox::new().with_shared_workers();
    sandbox.write(&format!("project/{FILE}"), orders);
    sandbox.write("project/src/test/java/demo/OrdersTest.java", tests);
    let expected = [
        "missing absent Missing get []",
        "unhandled throw IllegalStateException crash []",
        "valid annotation MethodArgumentNotValidException add []",
        "other annotation MethodArgumentNotValidException add []",
    ];
    assert_eq!(listing(&sandbox, orders), expected);

    // Each test is headed by its target and its verdict.
    let case = |text: &'static str| {
        let (target, rest) = text.split_once(": ").unwrap();
        (
            id(FILE, orders, target),
            rest.split("void ").nth(1).unwrap().split('(').next().unwrap(),
            rest.lines().next().unwrap(),
        )
    };
    let cases: Vec<_> = tests.split("    // ").skip(1).map(case).collect();
    let check = |(throw, method, _): &(String, &str, &str)| json!({"check": {"throw": throw, "class": "demo.OrdersTest", "method": method, "source": tests, "seconds": 60}});
    let steps = cases.iter().map(check).chain([json!({"baseline": {"of": FILE}})]);
    sandbox.write("steps.jsonl", steps.map(|step| format!("{step}\n")).collect::<String>());
    let rows = built(&sandbox, &SPRING, &["check-tests", "steps.jsonl"]).rows();
    for (row, (throw, method, verdict)) in rows.iter().zip(&cases) {
        assert!(row["defect"].as_str().unwrap_or("verified").contains(verdict), "{row}, not {verdict}");
        // One run of an existing test cannot show these two faults.
        let counts = *verdict == "verified" || matches!(*method, "readsStatus" | "anyCause");
        let asserted = &rows[cases.len()]["tests"][format!("demo.OrdersTest#{method}")]["asserted"][throw];
        assert_eq!(*asserted == true, counts, "{method}");
    }
}

#[test]
fn a_build_shows_the_checks_and_the_signatures_of_libraries() {
    let library = r#"package lib; import java.util.*; public class Lib {
        public static class Bad extends IllegalArgumentException { }
        public interface Store<T> { Optional<T> findById(long id); }
        public static <T> T present(String name, T value) { if (value == null) throw new Bad(); return value; }
        public static void unless(boolean wrong) { if (wrong) refuse("wrong"); }
        public static RuntimeException refuse(String why) { throw new IllegalStateException(why); }
        public static int parse(String text) { unless(text.isEmpty()); return text.length(); }
        public static int least(int a, int b) { unless(a < 0); return a < b ? a : b; }
        public static void save(List<String> all) { unless(all.isEmpty()); all.clear(); } }"#;
    let source = r#"package demo; import lib.Lib; public class Use {
        public static class Item { void take(int n) { if (n > 9) throw new ArithmeticException(); sold += n; } int sold; } // take
        static void sell(Lib.Store<Item> store, int n) { store.findById(1).get().take(n + 1); }
        static int name(String name) { return Lib.present("name", name).length(); } // present
        static void size(int n) { Lib.unless(n == 77); Lib.parse("a"); Lib.least(n, 1); Lib.save(null); } // unless
        static void never(int n) { if (n == 1) throw Lib.refuse("one"); } // refuse
    }"#;
    let sandbox = Sandbox::new().with_shared_workers();
    sandbox.write("Lib.java", library);
    sandbox.write("project/src/main/java/demo/Use.java", source);
    sandbox.program("javac").args(["-d", "classes", "Lib.java"]).run().success();
    assert_eq!(listing(&sandbox, source).len(), 2);

    let classes = sandbox.path("classes").display().to_string();
    let run =
        |arguments: &[&str]| built(&sandbox, &classes, &[arguments, &["--strategy", "solver", "--json"]].concat());
    let describe = |row: &Value| {
        let [kind, exception, guard, status] =
            ["kind", "exception", "guard", "status"].map(|key| row[key].as_str().unwrap());
        format!("{} {kind} {exception} [{guard}] {status}", name(source, row))
    };
    let expected = [
        "take throw ArithmeticException [n > 9] verified",
        "present check Bad [name == null] verified",
        "unless check IllegalStateException [n == 77] verified",
        "refuse throw RuntimeException [n == 1] verified",
    ];
    assert_eq!(Vec::from_iter(run(&["suite"]).rows().iter().map(describe)), expected);
    // The sources alone show no target there.
    assert_eq!(describe(&run(&["--method", "name", "--exception", "Bad"]).rows()[0]), expected[1]);
    // Nor do they show the type that the library gives, through which this path leads.
    let sold = run(&["--method", "sell", "--exception", "ArithmeticException"]).rows().remove(0);
    assert_eq!(describe(&sold), "take throw ArithmeticException [n + 1 > 9] verified");
}
