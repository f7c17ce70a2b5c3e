//! CodeBLEU: the mean of two n-gram scores, the match of syntax trees, and the match of data flow.

use std::collections::HashSet;
use std::sync::LazyLock;

use fancy_regex::{Captures, Regex};
use tree_sitter::{Node, Parser, Tree};

use super::data_flow::data_flow;
use super::ngrams::{precision, weighted_recall};

/// A deeper tree counts as having no structure.
const MAX_NESTING: usize = 200;

pub(super) fn code_bleu(reference: &[&str], test: &[&str]) -> f64 {
    let (wanted, given) = (Code::parse(reference), Code::parse(test));
    let shapes: HashSet<_> = given.shapes().into_iter().collect();
    let syntax = share(&wanted.shapes(), |shape| shapes.contains(shape));
    let mut edges = given.edges();
    let takes = |edge: &String| edges.iter().position(|own| own == edge).map(|at| edges.swap_remove(at)).is_some();
    let flow = share(&wanted.edges(), takes);
    let parts = [Some(precision(reference, test)), Some(weighted_recall(reference, test)), syntax, flow];
    parts.iter().flatten().sum::<f64>() / parts.iter().flatten().count() as f64
}

/// There is none of nothing.
fn share(wanted: &[String], mut is_found: impl FnMut(&String) -> bool) -> Option<f64> {
    (!wanted.is_empty()).then(|| wanted.iter().filter(|item| is_found(item)).count() as f64 / wanted.len() as f64)
}

struct Code {
    text: String,
    tree: Option<Tree>,
}

impl Code {
    /// As in exLong the tokens are first put on one line, so a line comment takes all that follows it.
    fn parse(tokens: &[&str]) -> Self {
        static LITERAL_OR_COMMENT: LazyLock<Regex> = LazyLock::new(|| {
            Regex::new(r#"("(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*')|/\*.*?\*/|//.*"#).expect("the pattern is valid")
        });
        let keep_literal = |found: &Captures| found.get(1).map_or(" ", |literal| literal.as_str()).to_owned();
        let text = LITERAL_OR_COMMENT.replace_all(&tokens.join(" "), keep_literal).into_owned();
        let mut parser = Parser::new();
        parser.set_language(&tree_sitter_java::LANGUAGE.into()).expect("the grammar suits this tree-sitter");
        let tree = parser.parse(&text, None).filter(|tree| is_within(tree.root_node(), MAX_NESTING));
        Self { text, tree }
    }

    /// The root, and each node that has children, without its names and literals.
    fn shapes(&self) -> Vec<String> {
        let (mut shapes, mut pending) = (Vec::new(), Vec::from_iter(self.tree.as_ref().map(Tree::root_node)));
        while let Some(node) = pending.pop() {
            shapes.push(node.to_sexp());
            pending.extend(node.children(&mut node.walk()).filter(|child| child.child_count() > 0));
        }
        shapes
    }

    fn edges(&self) -> Vec<String> {
        self.tree.as_ref().and_then(|tree| data_flow(&self.text, tree.root_node())).unwrap_or_default()
    }
}

fn is_within(node: Node, depth: usize) -> bool {
    depth > 0 && node.children(&mut node.walk()).all(|child| is_within(child, depth - 1))
}
