//! Which throws are found, and by which paths.

use super::{FACTORIAL, project, run, stack, text};
use crate::support::Ran;

/// The rows of `throw` statements.
fn plain(ran: &Ran) -> Vec<serde_json::Value> {
    ran.rows().into_iter().filter(|row| row["kind"] == "throw").collect()
}

/// Each row as `line exception stack [guard]`.
#[track_caller]
fn assert_targets(source: &str, expected: &[&str]) {
    let ran = run(&project(&[("A.java", source)]), "targets --json").success();
    let describe = |row: &serde_json::Value| {
        let path = if row["method"].is_null() { "-".to_owned() } else { stack(row, "method").join(">") };
        format!("{} {} {path} [{}]", row["line"], text(row, "exception"), text(row, "guard"))
    };
    assert_eq!(plain(&ran).iter().map(describe).collect::<Vec<_>>(), expected, "{}", ran.stderr);
}

#[test]
fn a_row_has_the_documented_fields() {
    let rows = project(&[]).run(&["targets", "--json", "--project", FACTORIAL, "--exception", "ArithmeticException"]);
    let rows = plain(&rows.success());
    let file = "src/main/java/demo/Counting.java";
    let frame =
        |method, line| serde_json::json!({"class": "demo.Counting", "method": method, "file": file, "line": line});
    let expected = serde_json::json!({
        "id": format!("{file}:23@demo.Counting.arrangements(int, int)"), "kind": "throw", "file": file, "line": 23,
        "exception": "ArithmeticException", "class": "demo.Counting", "method": "arrangements",
        "signature": "arrangements(int, int)", "stack": [frame("arrangements", 17), frame("checkFits", 23)], "guard": "n > 20",
    });
    assert_eq!(rows, [expected]);
}

#[test]
fn every_kind_of_declaration_is_searched() {
    assert_targets(
        "class A { static { if (Boolean.getBoolean(\"x\")) throw new Error(); }
           int size; { if (size < 0) throw new AssertionError(); }
           enum E { X { void f() { throw new E1(); } }; void f() { } public void g() { f(); } }
           interface I { default void f(int n) { if (n > 0) throw new E2(); } }
           record R(int n) { R { if (n < 0) throw new E3(); } }
           private static class Hidden { void f() { throw new E4(); } }
           Runnable later() { return () -> { throw new E5(); }; }
           void local(RuntimeException e) { new Object() { void f() { throw e; } }; }
           private void unused() { throw new E6(); /* throw new E7(); */ } }",
        &[
            "1 Error - []",
            "2 AssertionError - []",
            "3 E1 g>f []",
            "4 E2 f [n > 0]",
            "5 E3 <init> [n < 0]",
            "6 E4 - []",
            "7 E5 - []",
            "8 RuntimeException - []",
            "9 E6 - []",
        ],
    );
}

#[test]
fn the_exception_is_the_static_type() {
    assert_targets(
        "import java.io.*; import java.util.function.*; class A {
           void a() throws Exception { throw error(1); }
           void b(Reader in) throws Exception { try { in.read(); } catch (EOFException | FileNotFoundException e) { throw e; } }
           void c(Supplier<? extends IllegalStateException> s) { throw s.get(); }
           void d(Exception e) throws Throwable { var cause = e.getCause(); throw cause; }
           void e(Exception e) { throw (ArithmeticException) e; }
           IOException error(long n) { return null; } Error error(String s) { return null; } }",
        &["2 IOException a []", "3 IOException b []", "4 IllegalStateException c []", "5 Throwable d []", "6 ArithmeticException e []"],
    );
}

#[test]
fn overloads_are_told_apart() {
    assert_targets(
        "class A { private void f(long n) { throw new Widened(); }
           private void f(Integer n) { throw new Boxed(); }
           private void f(Object o) { throw new General(); }
           private void f(String s, int... rest) { throw new Variadic(); }
           void a(int n) { f(n); } void b(java.util.List<Integer> l) { f(l.get(0)); }
           void c() { f(\"s\"); } void d() { f(\"s\", 1, 2); } }",
        &["1 Widened a>f []", "2 Boxed b>f []", "3 General c>f []", "4 Variadic d>f []"],
    );
}

#[test]
fn a_path_ends_where_it_is_caught_or_impossible() {
    assert_targets(
        "class A { private void f(int n) { if (n < 0) throw new NumberFormatException(); }
           void caught(int n) { try { f(n); } catch (IllegalArgumentException e) { } }
           void other(int n) { try { f(n); } catch (IllegalStateException e) { } }
           void again(int n) { try { f(n); } catch (RuntimeException e) { throw e; } }
           void never() { f(5); } void always() { f(-5); } }",
        &[
            "1 NumberFormatException other>f [n < 0]",
            "1 NumberFormatException again>f [n < 0]",
            "1 NumberFormatException always>f []",
            "4 RuntimeException again []",
        ],
    );
}

#[test]
fn calls_reach_overriding_methods_and_superclass_constructors() {
    assert_targets(
        "interface Shape { void scale(int n); }
         class Box implements Shape { public void scale(int n) { if (n == 0) throw new E1(); } }
         class A { private A(int n) { if (n > 9) throw new E2(); }
           static class B extends A { B(int k) { super(k + 1); } }
           static void grow(Shape s, int by) { s.scale(by); } }",
        &["2 E1 scale [n == 0]", "2 E1 grow>scale [s instanceof Box && by == 0]", "3 E2 <init>><init> [k + 1 > 9]"],
    );
}

#[test]
fn substituted_arguments_keep_their_meaning() {
    assert_targets(
        "import java.util.*; class A { static boolean none(int[] a) { return a.length == 0; }
           static boolean blank(String s) { return s == null; } static boolean blank(int[] a) { return a == null; }
           private void packed(int... all) { if (none(all)) throw new E1(); } void a(int n) { packed(n); }
           private void text(String s) { if (blank(s)) throw new E2(); } void b() { text(null); }
           <K> void c(Object o) { for (Map.Entry<K, K> e : ((Map<K, K>) o).entrySet()) if (e.getKey() == null) throw new E3(); }
           interface S<T> { void f(T t); } static class N implements S<Number> { public void f(Number n) { throw new E4(); } }
           void d(S<String> s) { s.f(null); } }",
        &[
            "3 E1 a>packed [none(new int[] {n})]",
            "4 E2 b>text [blank((String) null)]",
            "5 E3 c [((Map<?, ?>) o).entrySet().stream().anyMatch(e -> e.getKey() == null)]",
            "6 E4 f []",
        ],
    );
}

#[test]
fn java_21_patterns_become_tests_and_casts() {
    assert_targets(
        "class A { record P(int x, Object y) { }
           int f(Object o, String @Deprecated ... rest) { return switch (o) {
             case A.P(int x, String y) when x > y.length() -> throw new E1();
             case final Integer i -> i;
             case null, default -> throw new E2(); }; } }",
        &[
            "3 E1 f [o instanceof P && ((P) o).y instanceof String && ((P) o).x > ((String) ((P) o).y).length()]",
            "5 E2 f [(!(o instanceof P) || !(((P) o).y instanceof String) || ((P) o).x <= ((String) ((P) o).y).length()) && !(o instanceof Integer)]",
        ],
    );
}

#[test]
fn modules_may_repeat_a_class_and_tests_are_no_targets() {
    let helper = "package p; class H { static void f() { throw new E(); } }";
    let user = "package p; public class U { void g() { H.f(); } }";
    let test = "package p; class T { void t() { throw new Error(); } }";
    let sandbox = project(&[
        ("a/src/main/java/p/H.java", helper),
        ("b/src/main/java/p/H.java", helper),
        ("b/src/main/java/p/U.java", user),
        ("b/src/test/java/p/T.java", test),
        ("b/pom.xml", ""),
        ("b/target/generated/p/H.java", helper),
    ]);
    let rows = plain(&run(&sandbox, "targets --json").success());
    let found: Vec<_> = rows.iter().map(|row| (&text(row, "file")[..1], text(row, "method"))).collect();
    assert_eq!(found, [("a", "f"), ("b", "f"), ("b", "g")]);
}

#[test]
fn a_named_method_is_found_beyond_the_cap_on_entries() {
    let callers: String = (0..30).map(|n| format!("void m{n}(int n) {{ f(n); }}\n")).collect();
    let sandbox = project(&[(
        "A.java",
        &format!("class A {{ private void f(int n) {{ if (n < 0) throw new E(); }}\n{callers}}}"),
    )]);
    assert_eq!(plain(&run(&sandbox, "targets --json").success()).len(), 8);
    assert_eq!(stack(&plain(&run(&sandbox, "targets --json --method m29").success())[0], "method"), ["m29", "f"]);
}
