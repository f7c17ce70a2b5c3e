//! Mistakes, odd files and limits.

use super::{project, run, stack, text};

const SOURCE: &str = "package p;\n\npublic class A {\n    public void f(String s) {\n        if (s.equals(\"café\")) {\n            throw new E1();\n        }\n    }\n\
    \x20   public void f(int n) { throw new E1(); }\n    public void g() { h(); }\n    private void h() { throw new E2(); }\n}\n";

#[test]
fn a_wrong_query_lists_what_could_be_meant() {
    let sandbox = project(&[("A.java", SOURCE)]);
    let cases: [(&str, &[&str]); 8] = [
        ("--method f --exception E1", &["ambiguous", "p.A.f(String)  A.java:4", "p.A.f(int)  A.java:9"]),
        ("--method gg --exception E2", &["no method `gg`", "p.A.g()  A.java:10"]),
        ("--method g --exception E1", &["cannot throw E1", "E2  A.java:11"]),
        ("--class B --method g", &["no class `B`", "p.A  A.java"]),
        ("--throw A.java:7", &["no such throw", "E1  A.java:6"]),
        ("--exception E1", &["no method or throw is named"]),
        ("--method g --test-name a;b", &["not a Java method name"]),
        ("--method g --project missing", &["missing"]),
    ];
    for (flags, phrases) in cases {
        run(&sandbox, &format!("prompt {flags}")).failure(2, phrases);
    }
}

#[test]
fn there_are_several_ways_to_say_which() {
    let sandbox = project(&[("A.java", SOURCE)]);
    let cases = [
        ("--method p.A#f(java.lang.String)", "6"),
        ("--method f --throw A.java:9", "9"),
        ("--method h --class A", "10 11"),
    ];
    for (flags, lines) in cases {
        assert_eq!(
            stack(&run(&sandbox, &format!("prompt --json {flags}")).success().rows()[0], "line").join(" "),
            lines
        );
    }
}

#[test]
fn the_way_a_file_was_saved_changes_nothing() {
    let utf16 = format!("\u{feff}{SOURCE}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let variants: [Vec<u8>; 7] = [
        SOURCE.into(),
        SOURCE.replace('\n', "\r\n").into(),
        SOURCE.replace('\n', "\r").into(),
        format!("\u{feff}{SOURCE}").into(),
        SOURCE.chars().map(|c| c as u8).collect(),
        SOURCE.replace("    ", "\t").into(),
        utf16,
    ];
    let sandbox = project(&[]);
    let outputs = variants.map(|bytes| {
        sandbox.write("mes données/à b/A.java", bytes);
        sandbox.run(&["prompt", "--json", "--project", "mes données", "--throw", "à b/A.java:6"]).success().stdout
    });
    assert!(outputs[0].contains("café") && outputs.iter().all(|output| *output == outputs[0]), "{outputs:#?}");
}

#[test]
fn a_file_that_cannot_be_used_is_named_and_passed_over() {
    let deep = format!("class D {{ int n = {}1{}; }}", "(".repeat(50_000), ")".repeat(50_000));
    let (large, noise) = (" ".repeat(5 << 20), "{ ( < \" \0 class ".repeat(20_000));
    let sandbox = project(&[
        ("A.java", SOURCE),
        ("B.java", "class B {\n void f( }\n"),
        ("D.java", &deep),
        ("L.java", &large),
        ("N.java", &noise),
    ]);
    let ran = run(&sandbox, "targets --json").success();
    assert_eq!(ran.rows().len(), 4);
    for notice in [
        "B.java: syntax error on line 2",
        "D.java: line 1 is nested more than 2000",
        "L.java: it is larger than 4 MiB",
        "N.java: syntax",
    ] {
        assert!(ran.stderr.contains(notice), "{}", ran.stderr);
    }
    run(&sandbox, "targets --project B.java").failure(2, &["no Java source that can be parsed"]);
}

#[test]
fn extreme_code_within_the_limits_is_analysed() {
    let repeat = |count: usize, pattern: &str| {
        (0..count).map(|n| pattern.replace('#', &n.to_string()).replace('@', &(n + 1).to_string())).collect::<String>()
    };
    let bodies = [
        format!("int k = n{};", " + 1".repeat(1900)),
        repeat(1500, "if (n == #) return; else ") + ";",
        repeat(200, "n = n * n + n; "),
        repeat(40, "for (int i# = 0; i# < n; i#++) try { ") + &"} finally { g(); }".repeat(40),
        format!("switch (n) {{ {} }}", repeat(1000, "case #: n = @; break; ")),
        "m0(n);".to_owned(),
    ];
    let methods: String = bodies
        .iter()
        .enumerate()
        .map(|(n, body)| format!("void f{n}(int n) {{ {body} if (n < 0) throw new E(); }}\n"))
        .collect();
    let chain = repeat(2000, "private void m#(int n) { m@(n + X); }\n");
    let source = format!(
        "class A extends B {{ static final int X = Y, Y = X; void g() {{ }} {methods} {chain} }} class B extends A {{ }}"
    );
    let rows = run(&project(&[("A.java", &source)]), "targets --json").success().rows();
    assert_eq!(rows.iter().map(|row| text(row, "method")).collect::<Vec<_>>(), ["f0", "f1", "f2", "f3", "f4", "f5"]);
}
