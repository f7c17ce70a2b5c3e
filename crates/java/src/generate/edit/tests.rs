use super::*;
use crate::analysis::text::edited;

const METHOD: &str = "@Test\nvoid fails() {\n    assertThrows(Oops.class, () -> new Date());\n}";

fn draft(date: &str) -> Draft {
    let types = ["j.Test", "e.Oops", date, "never.Used"].map(|name| Import::single(name, false));
    Draft::new(METHOD.into(), types.into_iter().chain([Import::single("j.Assert.assertThrows", true)]))
}

fn with(text: &str, drafts: &[&Draft]) -> String {
    let file = SourceFile::parse(String::new(), text.into()).unwrap();
    let insertion = insert(&file, "T", drafts, &CodeStyle::of([&file]), |name| name == "fails2").unwrap();
    assert!(insertion.edits.iter().all(|edit| edit.range.is_empty()), "nothing that was there may change");
    edited(text, &insertion.edits)
}

#[test]
fn follows_the_layout_and_merges_imports_in_order() {
    let before = "package p;\n\nimport a.A; // why\nimport java.io.File;\n\nimport j.Test;\n\n\
        class T\n{\n\t@Test\n\tvoid fails()\n\t{\n\t} // last\n\n}\nclass U {}";
    let after = "package p;\n\nimport static j.Assert.assertThrows;\n\nimport a.A; // why\nimport e.Oops;\n\
        import java.io.File;\nimport java.util.Date;\n\nimport j.Test;\n\nclass T\n{\n\t@Test\n\tvoid fails()\n\t{\n\t} // last\n\n\
        \t@Test\n\tvoid fails3()\n\t{\n\t\tassertThrows(Oops.class, () -> new Date());\n\t}\n\n}\nclass U {}";
    assert_eq!(with(before, &[&draft("java.util.Date")]), after);
}

#[test]
fn fills_an_empty_class_on_one_line() {
    let after = "import static j.Assert.assertThrows;\n\nimport e.Oops;\nimport j.Test;\nimport x.Date;\n\nclass T {\n    \
        @Test\n    void fails() {\n        assertThrows(Oops.class, () -> new Date());\n    }\n}";
    assert_eq!(with("class T {}", &[&draft("x.Date")]), after);
}

#[test]
fn static_imports_come_last_where_the_neighbours_have_them_so() {
    let parsed = |text: &str| SourceFile::parse(String::new(), text.into()).unwrap();
    let code_style = CodeStyle::of([&parsed("import a.A;\nimport static b.B.c;\nclass Old {}")]);
    let text = "package p;\n\nclass T {\n}";
    let insertion = insert(&parsed(text), "T", &[&draft("x.Date")], &code_style, |_| false).unwrap();
    let after = edited(text, &insertion.edits);
    assert!(after.contains("import x.Date;\n\nimport static j.Assert.assertThrows;\n\nclass T"), "{after}");
}

#[test]
fn qualifies_what_would_clash_or_change_the_meaning_of_the_file() {
    let cases = [
        ("import java.sql.Date; class T {}", "new java.util.Date()"),
        ("import java.sql.*; class T { Date own; }", "new java.util.Date()"),
        ("import java.util.*; class T { Date own; }", "new Date()"),
        ("class T { class Oops {} }", "(e.Oops.class"),
        ("class T { void assertThrows() {} }", " Assert.assertThrows(Oops"),
        ("import j.Assert; class T {}", " Assert.assertThrows(Oops"),
        ("import static k.Other.assertThrows; import k.Assert; class T {}", " j.Assert.assertThrows(Oops"),
    ];
    for (before, expected) in cases {
        let after = with(before, &[&draft("java.util.Date")]);
        assert!(
            after.contains(expected) && after.contains("import java.util.Date") != before.contains("Date"),
            "{after}"
        );
    }
    let both = with("class T {}", &[&draft("java.util.Date"), &draft("java.sql.Date")]);
    assert!(both.contains("new Date()") && both.contains("new java.sql.Date()") && both.contains("fails3()"), "{both}");
}

#[test]
fn a_text_block_keeps_its_value() {
    let file = SourceFile::parse(String::new(), "class T {\n  T() {}\n}".into()).unwrap();
    let method = "void t() {\n    f(\"\"\"\n        a\n            b\n        \"\"\");\n}";
    let expected = "  void t() {\n    f(\"\"\"\n          a\n              b\n          \"\"\");\n  }";
    assert_eq!(CodeStyle::of([&file]).laid_out(method), expected);
}

#[test]
fn a_package_is_named_by_an_import_or_in_full_and_not_by_a_string() {
    assert!(draft("java.sql.Date").names_package("java.sql"));
    assert!(!draft("java.util.logging.Date").names_package("java.util"));
    let names = |code: &str| Draft::new(format!("void t() {{ {code} }}"), []).names_package("java.sql");
    assert!(names("new java.sql.Date(0);") && names("java.sql.Date.valueOf(\"\");"));
    assert!(!names("load(\"java.sql.Date\");"));
}
