//! Breaks the lines of a method that are too long, where a person would.

use std::ops::Range;

use tree_sitter::Node;

use super::{LineLimit, ParsedMethod};
use crate::analysis::syntax::NodeExt;
use crate::analysis::text::{Edit, edited};

/// No test has so many, and each costs a parse.
const MOST_BREAKS: usize = 200;
/// A string is not cut to leave less than this on a line.
const SHORTEST_PIECE: usize = 8;

/// Space between two tokens that may become a line's end.
struct Gap {
    range: Range<usize>,
    /// Lower is better: outer expressions are broken before inner ones.
    rank: usize,
    /// The start of the expression, on whose line the indentation builds.
    owner: usize,
}

/// `method` is indented as in its file, where one level is `indent`. A line that cannot be broken stays.
pub(super) fn wrapped(method: &str, indent: &str, limit: LineLimit) -> String {
    let mut text = method.to_owned();
    for _ in 0..MOST_BREAKS {
        let Ok(parsed) = ParsedMethod::new(&text) else { break };
        let wrapper = Wrapper { parsed: &parsed, text: &text, continuation: indent.repeat(2), limit };
        let starts = std::iter::once(0).chain(text.match_indices('\n').map(|(at, _)| at + 1));
        let long = starts.zip(text.split('\n')).filter(|(_, line)| !limit.admits(line));
        let edit = long.filter_map(|(at, line)| wrapper.shorten(at..at + line.len())).next();
        let Some(edit) = edit else { break };
        text = edited(&text, &[edit]);
    }
    text
}

/// Its offsets are those of `text`.
struct Wrapper<'a> {
    parsed: &'a ParsedMethod,
    text: &'a str,
    continuation: String,
    limit: LineLimit,
}

impl Wrapper<'_> {
    /// The best break after which the rest fits too; else a cut in a long string; else the best break.
    fn shorten(&self, line: Range<usize>) -> Option<Edit> {
        let code = line.end - self.text[line.clone()].trim_start().len();
        let is_of_use = |gap: &Gap| {
            let moves_left = self.margin(gap.owner).len() + line.start < gap.range.end;
            gap.range.start > code
                && gap.range.end < line.end
                && moves_left
                && self.fits(line.start..gap.range.start, "")
        };
        let mut gaps: Vec<_> = self.gaps().filter(is_of_use).collect();
        gaps.sort_by_key(|gap| (gap.rank, std::cmp::Reverse(gap.range.start)));
        let rest_fits = |gap: &&Gap| self.limit.admits(&(self.margin(gap.owner) + &self.text[gap.range.end..line.end]));
        let outermost = gaps.first().map(|gap| gap.rank);
        let is_shallow = |gap: &&Gap| outermost.is_some_and(|rank| gap.rank <= rank + 4);
        match gaps.iter().filter(is_shallow).find(rest_fits).or(gaps.first()) {
            Some(gap) => Some(Edit { range: gap.range.clone(), text: format!("\n{}", self.margin(gap.owner)) }),
            None => self.cut_string(line),
        }
    }

    fn fits(&self, range: Range<usize>, end: &str) -> bool {
        self.limit.admits(&format!("{}{end}", &self.text[range]))
    }

    /// That of a line which continues the one at `offset`.
    fn margin(&self, offset: usize) -> String {
        let line = &self.text[self.text[..offset].rfind('\n').map_or(0, |end| end + 1)..];
        format!("{}{}", &line[..line.len() - line.trim_start_matches([' ', '\t']).len()], self.continuation)
    }

    fn range(&self, node: Node) -> Range<usize> {
        node.start_byte() - ParsedMethod::OFFSET..node.end_byte() - ParsedMethod::OFFSET
    }

    fn gaps(&self) -> impl Iterator<Item = Gap> {
        let owners = self.parsed.node().descendants().map(|(node, _)| node);
        owners.flat_map(move |owner| {
            let depth = std::iter::successors(Some(owner), Node::parent).filter(is_level).count();
            let children: Vec<_> = owner.children(&mut owner.walk()).collect();
            let gap = |pair: &[Node]| {
                let reluctance = match (owner.kind(), pair[0].kind(), pair[1].kind()) {
                    (_, _, ")" | "}" | "block") => return None,
                    ("argument_list" | "array_initializer" | "annotation_argument_list", ",", _) => 0,
                    ("binary_expression" | "ternary_expression", ..) if !pair[1].is_named() => 0,
                    ("method_declaration", _, "throws") => 0,
                    ("method_invocation", "method_invocation" | "object_creation_expression", ".") => 1,
                    ("argument_list" | "array_initializer" | "annotation_argument_list", "(" | "{", _) => 1,
                    ("lambda_expression", "->", _) => 2,
                    ("variable_declarator" | "assignment_expression", "=", _) => 3,
                    _ => return None,
                };
                let range = self.range(pair[0]).end..self.range(pair[1]).start;
                Some(Gap { range, rank: 2 * depth + reluctance, owner: self.range(owner).start })
            };
            children.windows(2).filter_map(gap).collect::<Vec<_>>()
        })
    }

    /// Makes `"a b"` into `"a "` and `+ "b"`, where that means the same without parentheses.
    fn cut_string(&self, line: Range<usize>) -> Option<Edit> {
        let is_free = |node: &Node| {
            node.parent().is_some_and(|parent| match parent.kind() {
                "binary_expression" => self.parsed.syntax.field_text(parent, "operator") == "+",
                kind => ["argument_list", "array_initializer", "variable_declarator"].contains(&kind),
            })
        };
        let nodes = self.parsed.node().descendants().map(|(node, _)| node);
        let mut strings = nodes.filter(|node| node.kind() == "string_literal").filter(is_free);
        let string = strings.find(|&node| {
            let range = self.range(node);
            let is_within = line.start <= range.start && range.end <= line.end;
            is_within && !self.text[range.clone()].starts_with("\"\"\"") && !self.fits(line.start..range.end, "));")
        })?;
        let (start, end) = (self.range(string).start, self.range(string).end);
        let mut escape_end = start;
        let cuts = self.text[start..end].char_indices().map(|(at, _)| start + at).filter(|&at| {
            let is_free = at >= escape_end;
            if is_free && self.text[at..].starts_with('\\') {
                escape_end = at + escape_length(&self.text[at..]);
            }
            is_free
        });
        let is_possible = |&at: &usize| at > start + SHORTEST_PIECE && at + 1 < end && self.fits(line.start..at, "\"");
        let cuts: Vec<_> = cuts.filter(is_possible).collect();
        let at = *cuts.iter().rfind(|&&at| self.text[..at].ends_with(' ')).or(cuts.last())?;
        let whole =
            std::iter::successors(Some(string), |node| node.parent().filter(|own| own.kind() == "binary_expression"));
        Some(Edit::insert(at, format!("\"\n{}+ \"", self.margin(self.range(whole.last()?).start))))
    }
}

/// Of the escape with which the text starts: `\n`, `\101` or `\u00e9`.
fn escape_length(text: &str) -> usize {
    let run = |belongs: fn(&u8) -> bool| text.bytes().skip(1).take_while(belongs).count();
    match run(|byte| *byte == b'u') {
        0 => 1 + run(u8::is_ascii_digit).clamp(1, 3),
        marks => 5 + marks,
    }
}

fn is_level(node: &Node) -> bool {
    ["argument_list", "array_initializer", "parenthesized_expression", "block"].contains(&node.kind())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn within(columns: usize, body: &str) -> String {
        let text = wrapped(&format!("  void t() {{\n    {body}\n  }}"), "  ", LineLimit { columns, tab: 8 });
        text.lines().skip(1).take_while(|line| *line != "  }").collect::<Vec<_>>().join("\n")
    }

    #[test]
    fn an_outer_expression_is_broken_first() {
        let body = "Oops e = assertThrows(Oops.class, () -> Plain.of(1, 2).add(3, 4));";
        assert_eq!(within(80, body), format!("    {body}"));
        assert_eq!(within(60, body), "    Oops e = assertThrows(Oops.class,\n        () -> Plain.of(1, 2).add(3, 4));");
        let narrow = "    Oops e = assertThrows(\n        Oops.class,\n        \
            () -> Plain.of(1, 2)\n            .add(3, 4));";
        assert_eq!(within(30, body), narrow);
    }

    #[test]
    fn a_string_is_cut_between_words_and_never_within_an_escape() {
        let expected = "    assertEquals(\n        \"the amount must not \"\n            + \"be negative\",\n        e.getMessage());";
        assert_eq!(within(31, "assertEquals(\"the amount must not be negative\", e.getMessage());"), expected);
        let escapes = within(32, &format!("check(\"{}\");", r"\u00e9".repeat(6)));
        assert!(escapes.lines().all(|line| line.len() <= 32), "{escapes}");
        assert_eq!(escapes.matches(r"\u00e9").count(), 6, "{escapes}");
        let receiver = "\"a receiver would need parentheses\".trim();";
        assert_eq!(within(30, receiver), format!("    {receiver}"));
    }
}
