//! Finds the test method in a model's answer, whatever prose, fences or class surround it.

use std::ops::Range;

use super::edit::ParsedMethod;
use crate::analysis::syntax::dedented;

/// A stop rule: whether an answer has just reached the closing brace of its test method.
pub fn is_method_end(answer: &str, added: &str) -> bool {
    added.contains('}') && is_finished(answer)
}

fn is_finished(answer: &str) -> bool {
    // A prompt may end inside the method, and then the answer has no header.
    find_test_method(answer).is_some() || (!answer.contains("void") && closing_brace(answer, 0).is_some())
}

/// The first complete test method, from its first annotation or modifier to its closing brace.
pub(crate) fn find_test_method(answer: &str) -> Option<Range<usize>> {
    let mut from = 0;
    while let Some(found) = answer[from..].find("void") {
        let keyword = from + found;
        let Some(header) = Header::at(answer, keyword) else {
            from = keyword + "void".len();
            continue;
        };
        let start = from + declaration_start(&answer[from..keyword]);
        from = closing_brace(answer, header.body)? + 1;
        if header.is_test(&answer[start..keyword]) {
            return Some(start..from);
        }
    }
    None
}

/// The test method of an answer's first fenced block: the one of this name, else the first. Failing that, the block.
pub(crate) fn test_in_answer(answer: &str, name: Option<&str>) -> String {
    let answer = answer.replace("\r\n", "\n");
    let opened =
        answer.split_once("```java").or_else(|| answer.split_once("```\n").filter(|(before, _)| !before.contains('{')));
    let code = opened.map_or(answer.as_str(), |(_, rest)| rest).split("```").next().unwrap_or_default();
    let spans = std::iter::successors(find_test_method(code), |last| {
        find_test_method(&code[last.end..]).map(|next| last.end + next.start..last.end + next.end)
    });
    let mut methods = spans.map(|span| dedented(code, &span)).peekable();
    let first = methods.peek().cloned();
    let named = name.and_then(|name| methods.find(|method| method_name(method).as_deref() == Some(name)));
    named.or(first).unwrap_or_else(|| code.trim().to_owned())
}

/// `None` unless the text is a method.
pub(crate) fn method_name(method: &str) -> Option<String> {
    Some(ParsedMethod::new(method).ok()?.name().to_owned())
}

/// `void name(parameters) throws Types {`
struct Header<'a> {
    name: &'a str,
    parameters: &'a str,
    /// Just after the opening brace.
    body: usize,
}

impl<'a> Header<'a> {
    fn at(answer: &'a str, keyword: usize) -> Option<Self> {
        let line = answer[..keyword].rsplit('\n').next()?;
        if line.ends_with(is_name_part) || line.contains("//") || line.trim_start().starts_with('*') {
            return None;
        }
        let rest = answer[keyword + "void".len()..].strip_prefix(char::is_whitespace)?;
        let (name, rest) = rest.split_once('(')?;
        let (signature, body) = rest.split_once('{')?;
        let (parameters, throws) = signature.rsplit_once(')')?;
        let (name, throws) = (name.trim(), throws.trim());
        let throws_types = throws.starts_with("throws") && !throws.contains([';', '`']);
        let well_formed = !name.is_empty() && name.chars().all(is_name_part) && !parameters.contains([';', '`']);
        (well_formed && (throws.is_empty() || throws_types)).then_some(Self {
            name,
            parameters,
            body: answer.len() - body.len(),
        })
    }

    /// Set-up methods, helpers and an echo of the method under test are passed over.
    fn is_test(&self, modifiers: &str) -> bool {
        let mut annotations = modifiers.split('@').skip(1).filter_map(|text| text.split(['(', ' ', '\n']).next());
        let is_helper = ["@Before", "@After", "@Override", "private", "static"].iter().any(|m| modifiers.contains(m));
        annotations
            .any(|name| name.trim_end().ends_with("Test") && !name.starts_with("Before") && !name.starts_with("After"))
            || (!is_helper && self.parameters.trim().is_empty() && !matches!(self.name, "setUp" | "tearDown"))
    }
}

fn is_name_part(c: char) -> bool {
    c.is_alphanumeric() || c == '_' || c == '$'
}

/// Where the annotations and modifiers that end `text` begin.
fn declaration_start(text: &str) -> usize {
    let word_starts = text.char_indices().filter(|&(at, c)| {
        c == '@' || (c.is_ascii_lowercase() && !text[..at].ends_with(|before| is_name_part(before) || before == '@'))
    });
    word_starts.map(|(at, _)| at).find(|&at| only_modifiers(&text[at..])).unwrap_or(text.len())
}

fn only_modifiers(mut text: &str) -> bool {
    const MODIFIERS: [&str; 6] = ["public", "protected", "private", "static", "final", "synchronized"];
    loop {
        text = text.trim_start();
        if text.is_empty() {
            return true;
        } else if let Some(annotation) = text.strip_prefix('@') {
            text = annotation.trim_start_matches(|c| is_name_part(c) || c == '.').trim_start();
            if text.starts_with('(') {
                let Some(close) = closing(text, 1, b'(', b')') else { return false };
                text = &text[close + 1..];
            }
        } else if text.starts_with("//") || text.starts_with("/*") {
            let Some(end) = skip_literal_or_comment(text.as_bytes(), 0) else { return false };
            text = &text[end..];
        } else if let Some(rest) = MODIFIERS.iter().find_map(|modifier| text.strip_prefix(modifier)) {
            text = rest;
        } else {
            return false;
        }
    }
}

fn closing_brace(code: &str, from: usize) -> Option<usize> {
    closing(code, from, b'{', b'}')
}

/// The bracket that closes one which was opened before `from`.
fn closing(code: &str, from: usize, open: u8, close: u8) -> Option<usize> {
    let (code, mut at, mut depth) = (code.as_bytes(), from, 0usize);
    while at < code.len() {
        if code[at] == close {
            if depth == 0 {
                return Some(at);
            }
            depth -= 1;
        } else if code[at] == open {
            depth += 1;
        }
        at = skip_literal_or_comment(code, at)?;
    }
    None
}

/// The end of the literal, comment or other single byte at `at`; `None` if the text ends first.
fn skip_literal_or_comment(code: &[u8], at: usize) -> Option<usize> {
    let (opening, end, is_literal): (usize, &[u8], bool) = match &code[at..] {
        [b'"', b'"', b'"', ..] => (3, b"\"\"\"", true),
        [b'"', ..] => (1, b"\"", true),
        [b'\'', ..] => (1, b"'", true),
        [b'/', b'/', ..] => (2, b"\n", false),
        [b'/', b'*', ..] => (2, b"*/", false),
        _ => return Some(at + 1),
    };
    let mut at = at + opening;
    while at < code.len() {
        // A quote that the model never closed ends with its line.
        if code[at..].starts_with(end) || (opening == 1 && code[at] == b'\n') {
            return Some(at + end.len());
        }
        at += if is_literal && code[at] == b'\\' { 2 } else { 1 };
    }
    None
}

#[cfg(test)]
mod tests {
    use super::*;

    const METHODS: [&str; 7] = [
        "@Test\npublic void a() {\n    f();\n}",
        "@Test(expected = X.class) public void b() throws IOException, a.B { if (x) { f(\"}\\\"}\", '}', '\\''); } }",
        "@Test(expectedExceptions = {A.class, B.class})\n@SuppressWarnings({\"x)\"})\nvoid c() {\n    // }\n    /* } */\n}",
        "@Test\nvoid d() {\n    f(\"\"\"\n        } \" \\\"\"\" }\n        \"\"\");\n}",
        "@ParameterizedTest\n@ValueSource(ints = {1, 2})\nvoid é(int n) {\n    f(() -> { g(); });\n}",
        "public void testPlain() {\n    new X() { public void run() { } };\n}",
        "@org.junit.Test // it's a test\npublic void g()\n{\n}",
    ];
    const SURROUNDINGS: [(&str, &str); 6] = [
        ("", ""),
        (" ```java\n", "\n```"),
        ("Here's a \"test {of sorts}; to avoid (some) void trouble, it's public:\n```java\n", "\n```\nThat's it }"),
        ("```java\nimport a.B;\npublic class T {\n    @Before public void init() { x = 1; }\n", "\n}\n```"),
        ("```java\npublic void push(int x) { }\n```\nUse `@Test` on void methods:\n```java\n", ""),
        ("// void old() {\n/**\n * void doc() {\n */\n", "\n@Test void second() { }"),
    ];

    #[test]
    fn finds_the_method_and_stops_exactly_at_its_end() {
        for method in METHODS {
            for (before, after) in SURROUNDINGS {
                let answer = format!("{before}{method}{after}");
                assert_eq!(find_test_method(&answer).map(|range| &answer[range]), Some(method), "in {answer}");
                let stop = answer.match_indices('}').map(|(at, _)| at + 1).find(|&end| is_finished(&answer[..end]));
                assert_eq!(stop, Some(before.len() + method.len()), "in {answer}");
            }
        }
    }

    #[test]
    fn stops_when_the_prompt_opened_the_method() {
        assert!(!is_finished("    if (x) { f(); }"));
        assert!(is_finished("    if (x) { f(); }\n}"));
    }
}
