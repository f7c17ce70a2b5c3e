//! What a project's own tests say about a new one: its class, its framework, and the tests most like it.

mod destination;
mod expectation;
mod framework;
mod related;
mod shadows;

pub(crate) use destination::{Destination, bare_class};
pub(crate) use expectation::{Expectation, expectations};
pub use framework::Framework;
pub(crate) use framework::{Style, version_numbers};
pub(crate) use related::MAX_RELATED;
pub(crate) use related::OrdinaryTest;

use tree_sitter::Node;

use super::syntax::Syntax;

pub(crate) fn is_test_method(syntax: &Syntax, node: Node) -> bool {
    const MARKS: [&str; 6] = ["Test", "ParameterizedTest", "RepeatedTest", "TestFactory", "TestTemplate", "Theory"];
    let is_junit3 = || {
        syntax.field_text(node, "name").starts_with("test")
            && syntax.text_of(node).starts_with("public void")
            && syntax.field_text(node, "parameters") == "()"
    };
    node.kind() == "method_declaration"
        && (syntax.annotations(node).iter().any(|name| MARKS.contains(name)) || is_junit3())
}
