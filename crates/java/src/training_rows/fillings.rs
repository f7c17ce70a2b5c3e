//! The texts that fit a scaffold's pattern, the plainest first. A cost says how far a choice is from plain.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, HashSet};
use std::ops::Range;
use std::rc::Rc;

use fancy_regex::Regex;
use regex_syntax::ast::{self, Ast, RepetitionKind, RepetitionRange};

use crate::generate::model::values::{ASCII, CHARACTER, COUNT, DECIMAL, INTEGER, SMALL, STRING};

/// Each byte costs 1.
const ODD: usize = 10;
/// Stand for the kinds of literal while a pattern is parsed.
const FIRST_MARK: u32 = 0xF0000;

enum Node {
    Text(String),
    All(Vec<Rc<Node>>),
    /// The cheapest first, each with what it costs more than that.
    Any(Vec<Costed>),
}

/// With a cost: unless it says otherwise, that of its cheapest text.
type Costed = (usize, Rc<Node>);

fn text(text: &str) -> Costed {
    (text.len(), Node::Text(text.into()).into())
}

fn all(parts: Vec<Costed>) -> Costed {
    (parts.iter().map(|part| part.0).sum(), Node::All(parts.into_iter().map(|part| part.1).collect()).into())
}

fn any(mut choices: Vec<Costed>) -> Costed {
    choices.sort_by_key(|choice| choice.0);
    let least = choices[0].0;
    (least, Node::Any(choices.into_iter().map(|(cost, node)| (cost - least, node)).collect()).into())
}

/// The values to try for each kind of literal: usual ones, then those near the literals of `code`, then rare ones.
fn literals(code: &str) -> [(&'static str, Costed); 7] {
    let matches = |pattern: &str| {
        let pattern = Regex::new(pattern).expect("the pattern is valid");
        pattern.find_iter(code).flatten().map(|found| found.as_str().to_owned()).take(5).collect::<Vec<_>>()
    };
    let numbers = matches(r"(?<![\w.])-?\d{1,7}(?=L?\b)").into_iter().filter_map(|number| number.parse::<i32>().ok());
    let numbers: Vec<_> =
        numbers.flat_map(|number| [number + 1, number, number - 1]).map(|number| number.to_string()).collect();
    // No value may name a host or a path.
    let is_harmless = |literal: &String| !literal.contains(['/', '.']) && !literal.contains("host");
    let characters: Vec<_> = matches(CHARACTER).into_iter().filter(is_harmless).collect();
    let mut strings: Vec<_> = matches(STRING).into_iter().filter(is_harmless).collect();
    strings.extend(characters.iter().map(|character| character.replace('\'', "\"")));
    let marks: Vec<_> = strings.iter().filter_map(|string| string.get(1..string.len() - 1)).take(2).collect();
    let around: Vec<_> = marks.iter().flat_map(|mark| [format!(r#""{mark}a""#), format!(r#""a{mark}""#)]).collect();
    let lengths = numbers.iter().filter_map(|number| number.parse::<usize>().ok()).filter(|&length| length <= 24);
    strings.extend(lengths.take(6).map(|length| format!(r#""{}""#, "1234567890".repeat(3).split_at(length).0)));
    strings.extend(around);
    let decimals: Vec<_> = numbers.iter().map(|number| format!("{number}.0")).collect();

    let pool = |pattern: &'static str, usual: &str, own: &[String], rare: &str| {
        let (whole, mut seen) = (Regex::new(&format!("^{pattern}$")).expect("the pattern is valid"), HashSet::new());
        let values = usual.split('|').chain(own.iter().map(String::as_str)).chain(rare.split('|'));
        let values = values.filter(|&value| whole.is_match(value).unwrap_or(false) && seen.insert(value));
        let cost = |place: usize| if place == 0 { 1 } else { ODD + place };
        (pattern, any(values.enumerate().map(|(place, value)| (cost(place), text(value).1)).collect()))
    };
    let rare = r#"" "|"1"|"abc"|"!!!!"|"-1"|"\\"|"\u4e00"|"abcdefghijklmnopqrst""#;
    [
        pool(STRING, r#""a"|"""#, &strings, rare),
        pool(ASCII, r#""a"|"""#, &strings, rare),
        pool(CHARACTER, "'a'", &characters, r"'1'|' '|'\n'|'\0'|'\u4e00'"),
        pool(DECIMAL, "1.0|-1.0|0.0|2.0", &decimals, "0.5"),
        pool(INTEGER, "1|-1|0|2", &numbers, "100|100000"),
        pool(SMALL, "1|-1|0|2", &numbers, "99"),
        pool(COUNT, "1|0|2", &numbers, "3|4|8|16|99"),
    ]
}

fn tree(ast: &Ast, literals: &[(&str, Costed)]) -> Option<Costed> {
    let each = |parts: &[Ast]| parts.iter().map(|part| tree(part, literals)).collect::<Option<Vec<_>>>();
    Some(match ast {
        Ast::Empty(_) => text(""),
        Ast::Literal(literal) => match u32::from(literal.c).checked_sub(FIRST_MARK) {
            Some(kind) => literals.get(kind as usize)?.1.clone(),
            None => text(&literal.c.to_string()),
        },
        Ast::Group(group) => tree(&group.ast, literals)?,
        Ast::Concat(concat) => all(each(&concat.asts)?),
        Ast::Alternation(alternation) => {
            let mut choices = each(&alternation.asts)?;
            let is_odd = |choice: &Costed| {
                let text = spell(&choice.1, &[]).text;
                text == "null" || text.starts_with('(') && text.ends_with(") null") || text.starts_with("new Piped")
            };
            // Short as they are, null and a broken pipe come just after the plainest object.
            let plainest = choices.iter().filter(|choice| !is_odd(choice)).map(|choice| choice.0).min();
            for choice in choices.iter_mut().filter(|choice| is_odd(choice)) {
                choice.0 = plainest.map_or(choice.0, |cost| cost + ODD / 2);
            }
            any(choices)
        }
        Ast::Repetition(repetition) => {
            let RepetitionKind::Range(RepetitionRange::Bounded(0, most)) = repetition.op.kind else { return None };
            // A further call or element counts as one odd choice, however long it is.
            let part = (ODD, tree(&repetition.ast, literals)?.1);
            any((0..=most as usize).map(|count| all(vec![part.clone(); count])).collect())
        }
        _ => return None,
    })
}

/// A text that fits a pattern, and the choices that it is made of.
#[derive(Clone, Default)]
pub(super) struct Filling {
    pub text: String,
    /// Each `Node::Any` that was met, with the part of the text that it gave.
    met: Vec<(Rc<Node>, Range<usize>)>,
}

impl Node {
    fn alternatives(&self) -> &[Costed] {
        if let Self::Any(alternatives) = self { alternatives } else { &[] }
    }
}

/// The text that takes `choices`, and then always the cheapest.
fn spell(root: &Rc<Node>, choices: &[usize]) -> Filling {
    let mut filling = Filling::default();
    filling.extend(root, choices);
    filling
}

impl Filling {
    fn extend(&mut self, node: &Rc<Node>, choices: &[usize]) {
        match &**node {
            Node::Text(part) => self.text += part,
            Node::All(parts) => parts.iter().for_each(|part| self.extend(part, choices)),
            Node::Any(alternatives) => {
                let (place, start) = (self.met.len(), self.text.len());
                self.met.push((node.clone(), start..start));
                self.extend(&alternatives[choices.get(place).copied().unwrap_or(0)].1, choices);
                self.met[place].1.end = self.text.len();
            }
        }
    }

    /// The texts that differ in one choice, the plainest first.
    pub fn neighbours(&self) -> Vec<String> {
        let mut found = Vec::new();
        for (node, span) in &self.met {
            let (before, after) = (&self.text[..span.start], &self.text[span.end..]);
            let swapped = |(cost, other): &Costed| (*cost, [before, &spell(other, &[]).text, after].concat());
            found.extend(node.alternatives().iter().map(swapped));
        }
        found.sort();
        let mut seen = HashSet::from([self.text.clone()]);
        found.into_iter().map(|(_, text)| text).filter(|text| seen.insert(text.clone())).collect()
    }
}

/// `code` is searched for literals that are worth trying.
pub(super) fn fillings(pattern: &str, code: &str) -> Option<impl Iterator<Item = Filling> + use<>> {
    let literals = literals(code);
    let marks = (FIRST_MARK..).filter_map(char::from_u32);
    let marked = literals
        .iter()
        .zip(marks)
        .fold(pattern.to_owned(), |text, ((kind, _), mark)| text.replace(kind, &mark.to_string()));
    let (_, root) = tree(&ast::parse::Parser::new().parse(&marked).ok()?, &literals)?;
    // Among equals, the one that departs from the cheapest latest comes first.
    let mut queue = BinaryHeap::from([Reverse((0, Vec::new()))]);
    Some(std::iter::from_fn(move || {
        let Reverse((cost, choices)): Reverse<(usize, Vec<usize>)> = queue.pop()?;
        let filling = spell(&root, &choices);
        for (at, (node, _)) in filling.met.iter().enumerate().skip(choices.len()) {
            for (choice, (more, _)) in node.alternatives().iter().enumerate().skip(1) {
                let mut choices = choices.clone();
                choices.resize(at, 0);
                choices.push(choice);
                queue.push(Reverse((cost + ODD.max(*more), choices)));
            }
        }
        Some(filling)
    }))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_odd_value_comes_before_two_and_every_text_fits_once() {
        let pattern = format!(r"f\((?:{STRING}|null), {INTEGER}\);(?: g\(\);){{0,1}}");
        let all: Vec<_> =
            fillings(&pattern, r#"n > 64 || s.equals("x") || s.equals("/etc")"#).unwrap().map(|own| own.text).collect();
        assert_eq!(all[..4], [r#"f("a", 1);"#, r#"f("a", 1); g();"#, r#"f("a", -1);"#, r#"f("", 1);"#]);
        let place = |text: &str| all.iter().position(|own| own == text).unwrap();
        assert!(place(r#"f("a", 65);"#).max(place(r#"f("x", 1);"#)) < place("f(null, -1);"));
        let whole = Regex::new(&format!("^{pattern}$")).unwrap();
        assert!(all.iter().all(|text| whole.is_match(text).unwrap() && !text.contains("etc")));
        assert_eq!(all.iter().collect::<HashSet<_>>().len(), all.len());
    }

    #[test]
    fn a_neighbour_differs_in_one_choice_and_keeps_the_others() {
        let pattern = r"f\((?:new A\((?:x|yy)\)|null), (?:true|false)\)";
        let filling = fillings(pattern, "").unwrap().find(|own| own.text == "f(new A(yy), false)").unwrap();
        let expected = ["f(new A(x), false)", "f(new A(yy), true)", "f(null, false)"];
        assert_eq!(filling.neighbours(), expected);
    }
}
