//! Whether a place that catches an exception would fail its test if there were none.

use std::collections::HashMap;
use std::path::PathBuf;

use exlong_base::text;
use tree_sitter::Node;

use super::Thrown;
use super::check::path_of;
use crate::analysis::source::{SourceFile, read_text};
use crate::analysis::syntax::{NodeExt, Syntax};

pub(super) const WITHOUT_EXCEPTION: &str = "it would also pass if nothing were thrown";
/// What a failed assertion would itself be caught as.
const CATCH_FAILURES: [&str; 3] = ["AssertionError", "Error", "Throwable"];

/// The sites of an exception that Spring was left to handle, and of one whose response had its status asserted.
pub(super) const RESPONSE: &str = "response";
pub(super) const STATUS: &str = "status";
/// It comes before a site that caught the exception only as the cause of a `ServletException`.
pub(super) const CAUSE: &str = "cause ";

/// Judges the sites that the probe reports: empty for a framework's assertion, `demo/SomeTest.java:12` for a `catch`,
/// or one of those above.
pub(super) struct Sites {
    test_roots: Vec<PathBuf>,
    files: HashMap<String, Option<Syntax>>,
}

impl Sites {
    pub fn new(test_roots: &[PathBuf]) -> Self {
        Self { test_roots: test_roots.into(), files: HashMap::new() }
    }

    /// A file that is not on disk, or not in this form.
    pub fn replace(&mut self, path: &str, source: &str) {
        if let Ok(file) = SourceFile::parse(path.into(), text::decode(source.as_bytes())) {
            let name = path.rsplit('/').next().unwrap_or(path);
            let in_package = format!("{}/{name}", file.package.replace('.', "/"));
            self.files.insert(in_package.trim_start_matches('/').into(), Some(file.syntax));
        }
    }

    fn syntax(&mut self, path: &str) -> Option<&Syntax> {
        let read = || Syntax::parse(self.test_roots.iter().find_map(|root| read_text(&root.join(path)).ok())?).ok();
        self.files.entry(path.into()).or_insert_with(read).as_ref()
    }

    /// Whether a test method calls anything like `getCause` or `hasRootCauseInstanceOf`.
    fn looks_at_cause(&mut self, (class, method): (&str, &str)) -> bool {
        let Some(syntax) = self.syntax(&path_of(class)) else { return false };
        let mut calls = parts_of_method(syntax, method).into_iter().filter(|node| node.kind() == "method_invocation");
        calls
            .any(|call| syntax.field_text(call, "name").contains("Cause") || syntax.field_text(call, "name") == "cause")
    }

    /// `test` is the binary name of the test's class, and its method.
    pub fn asserts(&mut self, site: &str, test: (&str, &str)) -> bool {
        if let Some(site) = site.strip_prefix(CAUSE) {
            return self.asserts(site, test) && self.looks_at_cause(test);
        }
        let Some((path, line)) = site.rsplit_once(':') else { return site.is_empty() || site == STATUS };
        let Some(syntax) = self.syntax(path) else { return false };
        let line = line.parse().unwrap_or(0);
        let is_there = |node: &Node| {
            node.kind() == "catch_clause"
                && node.field("body").is_some_and(|body| (node.position().line..=body.position().line).contains(&line))
        };
        let clauses: Vec<_> = syntax.root().descendants().map(|(node, _)| node).filter(is_there).collect();
        !clauses.is_empty() && clauses.into_iter().all(|clause| is_required(syntax, clause).unwrap_or(false))
    }
}

/// Whether the test fails unless this clause runs.
fn is_required(syntax: &Syntax, clause: Node) -> Option<bool> {
    let (attempt, handler) = (clause.parent()?, clause.field("body")?);
    let around = std::iter::successors(attempt.parent(), Node::parent).filter(|node| node.kind().starts_with("try_"));
    let own = attempt.parts().into_iter().filter(|other| other.kind() == "catch_clause");
    let mut clauses = around.flat_map(NodeExt::parts).filter(|node| node.kind() == "catch_clause").chain(own);
    if clauses.any(|clause| hides_failure(syntax, clause)) {
        return Some(false);
    }
    let mut later =
        std::iter::successors(attempt.next_named_sibling(), Node::next_named_sibling).filter(|node| !node.is_extra());
    let leaves =
        handler.parts().last().is_some_and(|last| matches!(last.kind(), "return_statement" | "continue_statement"));
    let assigned = handler.descendants().filter(|(node, _)| node.kind() == "assignment_expression");
    let assigned: Vec<_> = assigned.map(|(node, _)| syntax.field_text(node, "left")).collect();
    let asserts_assigned = |statement: Node| {
        syntax.text_of(statement).contains("assert") && assigned.iter().any(|name| mentions(syntax, statement, name))
    };
    Some(
        fails(syntax, attempt.field("body")?)
            || leaves && later.clone().any(|next| fails(syntax, next))
            || later.any(asserts_assigned),
    )
}

/// Whether a clause would catch `fail()` and do nothing about it.
fn hides_failure(syntax: &Syntax, clause: Node) -> bool {
    let Some((parameter, body)) = clause.part("catch_formal_parameter").zip(clause.field("body")) else { return false };
    let looks = |statement: Node| {
        let text = syntax.text_of(statement);
        (text.contains("assert") || text.contains("throw "))
            && mentions(syntax, statement, syntax.field_text(parameter, "name"))
    };
    CATCH_FAILURES.iter().any(|name| mentions(syntax, parameter, name)) && !fails(syntax, body) && !looks(body)
}

/// Whether a statement always ends in a failure.
fn fails(syntax: &Syntax, statement: Node) -> bool {
    match (statement.kind(), statement.parts().last()) {
        ("throw_statement", _) => true,
        ("block", Some(&last)) => fails(syntax, last),
        ("assert_statement", _) => statement.parts().first().is_some_and(|condition| condition.kind() == "false"),
        ("expression_statement", Some(&call)) if call.kind() == "method_invocation" => {
            let is_given = |literal| call.field("arguments").is_some_and(|arguments| arguments.part(literal).is_some());
            match syntax.field_text(call, "name") {
                "fail" | "failBecauseExceptionWasNotThrown" | "shouldHaveThrown" => true,
                "assertTrue" => is_given("false"),
                "assertFalse" => is_given("true"),
                _ => false,
            }
        }
        _ => false,
    }
}

fn mentions(syntax: &Syntax, node: Node, name: &str) -> bool {
    node.descendants().any(|(part, _)| part.kind().ends_with("identifier") && syntax.text_of(part) == name)
}

/// Every node of the methods with this name.
fn parts_of_method<'t>(syntax: &'t Syntax, method: &str) -> Vec<Node<'t>> {
    let is_it = |node: &Node| node.kind() == "method_declaration" && syntax.field_text(*node, "name") == method;
    let methods = syntax.root().descendants().map(|(node, _)| node).filter(is_it);
    methods.flat_map(NodeExt::descendants).map(|(node, _)| node).collect()
}

/// What a passing test's own text shows that it does not assert. `declared` names the throw's static type.
pub(super) fn weakness(source: &str, method: &str, thrown: &Thrown, declared: &[String]) -> Option<String> {
    let syntax = Syntax::parse(text::decode(source.as_bytes())).ok()?;
    let nodes = parts_of_method(&syntax, method);

    // AssertJ's `catchThrowableOfType` fails for another type, but gives null for none.
    let catches = |call: &&Node| {
        let name = syntax.field_text(**call, "name");
        call.kind() == "method_invocation"
            && name.starts_with("catch")
            && ["Throwable", "Exception"].iter().any(|kind| name.contains(kind))
    };
    let is_unused = |user: Node| match user.kind() {
        "variable_declarator" => {
            let is_variable =
                |node: &&Node| node.kind() == "identifier" && syntax.text_of(**node) == syntax.field_text(user, "name");
            nodes.iter().filter(is_variable).count() == 1
        }
        kind => kind == "expression_statement",
    };
    if nodes.iter().filter(catches).filter_map(Node::parent).any(is_unused) {
        return Some(WITHOUT_EXCEPTION.into());
    }

    // The run with a lookalike misses an abstract supertype, of which none can be made.
    let places = nodes.iter().filter(|node| matches!(node.kind(), "class_literal" | "catch_type"));
    let is_named = |name: &str| places.clone().any(|&place| mentions(&syntax, place, name));
    let depth = thrown.names().position(|name| declared.iter().any(|own| own == name)).unwrap_or(0);
    let (nearest, name) = thrown.names().enumerate().find(|(_, name)| is_named(name))?;
    (nearest > depth).then(|| format!("it expects only the supertype {name}"))
}
