//! The prompt that our own adapter was trained on: the lines that lead to the throw, and nothing else.
//! It is an input format, so a change here calls for training again.

use super::wording::{Content, SourceFrame};
use crate::Context;

/// The lines shown up to the executed one, in the method that throws and in its callers.
const LINES_TO_THROW: usize = 5;
const LINES_TO_CALL: usize = 2;
/// Shown besides the entry: those nearest to the throw.
const CALLEES: usize = 2;
const LONGEST_LINE: usize = 110;
const MODIFIERS: [&str; 6] = ["public", "protected", "private", "static", "final", "synchronized"];

impl Content {
    pub fn brief(&self) -> String {
        let last = self.stack.len() - 1;
        let is_shown = |number: usize| number == 0 || self.context == Context::Full && number + CALLEES > last;
        let frames = self.stack.iter().enumerate().filter(|&(number, _)| is_shown(number));
        frames
            .map(|(number, frame)| frame.outline(if number == last { LINES_TO_THROW } else { LINES_TO_CALL }))
            .collect()
    }
}

impl SourceFrame {
    /// The signature, and the last `count` lines of code up to the executed one.
    fn outline(&self, count: usize) -> String {
        let is_code = |line: &&str| {
            let is_annotation = line.starts_with('@') && !line.contains(['{', ';']) && !line.ends_with(',');
            !(line.is_empty() || is_annotation || ["//", "/*", "*"].iter().any(|mark| line.starts_with(mark)))
        };
        let lines: Vec<_> = self.source.lines().take(self.line_offset + 1).map(str::trim).filter(is_code).collect();
        let (signature, body) =
            lines.split_at(lines.iter().position(|line| line.contains('{')).map_or(lines.len(), |at| at + 1));
        let skipped = body.len().saturating_sub(count);
        let mut text = condensed(&signature.join(" "), 2 * LONGEST_LINE) + if skipped > 0 { "...\n" } else { "" };
        for (number, line) in body.iter().enumerate().skip(skipped) {
            let is_other_throw = line.starts_with("throw ") && number + 1 < body.len();
            text += &condensed(if is_other_throw { "throw ...;" } else { line }, LONGEST_LINE);
        }
        text
    }
}

fn condensed(line: &str, most: usize) -> String {
    let line = line.replace("(final ", "(");
    let words: Vec<_> = line.split_whitespace().filter(|word| !MODIFIERS.contains(word)).collect();
    words.join(" ").chars().take(most).chain(['\n']).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_signature_and_the_last_lines_of_code_are_left() {
        let source = "@Override\npublic final int take(final int amount,\n        final String note) {\n    check();\n    \
            if (note == null) {\n        throw new NullPointerException(\"note\");\n    }\n\n    // No credit.\n    \
            if (amount  >  balance) {\n        throw new ArithmeticException();\n    }\n}";
        let frame = SourceFrame { method: "take".into(), source: source.into(), line_offset: 10 };
        let expected = "int take(int amount, String note) {\n...\nif (note == null) {\nthrow ...;\n}\n\
            if (amount > balance) {\nthrow new ArithmeticException();\n";
        assert_eq!(frame.outline(LINES_TO_THROW), expected);
        let one_line = SourceFrame { source: "void f() { throw e; }".into(), line_offset: 0, ..frame };
        assert_eq!(one_line.outline(LINES_TO_CALL), "void f() { throw e; }\n");
    }
}
