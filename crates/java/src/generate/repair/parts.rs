//! A test as its set-up, one throwing call and an exception: read from any method, and written in the project's style.

use tree_sitter::Node;

use super::expected::{Dialect, Expected, indented};
use crate::Framework;
use crate::analysis::source::Import;
use crate::analysis::syntax::{NodeExt, dedented};
use crate::analysis::testing::expectations;
use crate::generate::edit::{CodeStyle, Draft, ParsedMethod};

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub(crate) struct Parts {
    pub name: String,
    /// Those beside `@Test`.
    pub annotations: Vec<String>,
    pub parameters: String,
    /// Statements, each from column 0.
    pub set_up: Vec<String>,
    /// An expression that can stand as a statement.
    pub call: String,
    pub expected: Expected,
    /// What the method declares.
    pub throws: Option<String>,
    pub imports: Vec<Import>,
}

impl Parts {
    /// A reading for each call of `callee` in the draft, the last first, with all that runs before it as the set-up.
    /// Whatever the draft asserts is left behind.
    pub fn around_calls(draft: &Draft, callee: &str, exception: &str) -> Vec<Self> {
        let Ok(method) = ParsedMethod::new(&draft.method) else { return Vec::new() };
        let (syntax, steps) = (&method.syntax, method.statements().into_iter().flat_map(|own| steps(&method, own)));
        let is_callee = |node: &Node| match node.kind() {
            "method_invocation" => syntax.field_text(*node, "name") == callee,
            "object_creation_expression" => {
                node.field("type").is_some_and(|ty| syntax.dotted_name(ty).rsplit('.').next() == Some(callee))
            }
            _ => false,
        };
        let code = |node: Node| dedented(&syntax.text, &node.byte_range());
        let declared = method.node().part("throws").and_then(|clause| syntax.text_of(clause).strip_prefix("throws"));
        let (mut set_up, mut readings) = (Vec::new(), Vec::new());
        for step in steps {
            let call = step.descendants().map(|(node, _)| node).find(is_callee);
            readings.extend(call.map(|call| Self {
                name: method.name().into(),
                set_up: set_up.clone(),
                call: code(call),
                expected: Expected { exception: exception.into(), ..Expected::default() },
                throws: declared.map(|types| types.trim().into()),
                imports: draft.imports.iter().cloned().collect(),
                ..Self::default()
            }));
            if !is_assertion(syntax.text_of(step)) {
                set_up.push(
                    code(step)
                        + if step.kind().ends_with("statement") || step.kind().ends_with("declaration") {
                            ""
                        } else {
                            ";"
                        },
                );
            }
        }
        readings.reverse();
        readings
    }

    /// Whether later code uses a variable that this statement of the set-up declares.
    pub fn needs_declaration(&self, at: usize) -> bool {
        let declared = self.set_up[at].split_once('=').and_then(|(left, _)| left.trim_end().rsplit_once(' '));
        declared
            .is_some_and(|(_, name)| self.set_up[at + 1..].iter().chain([&self.call]).any(|code| mentions(code, name)))
    }

    pub fn draft(&self, dialect: Dialect, style: &CodeStyle) -> Draft {
        let Self { name, parameters, set_up, call, .. } = self;
        let is_free = |name: &&str| !set_up.iter().chain([call]).any(|code| mentions(code, name));
        let variable = ["e", "thrown", "expected"].into_iter().find(is_free).unwrap_or("$thrown");
        let mut body: String = set_up.iter().map(|statement| indented(statement) + "\n").collect();
        body += if style.has_paragraphs && !set_up.is_empty() { "\n" } else { "" };
        body += &indented(&self.expected.statements(call, variable, dialect));
        let throws = self.throws.as_ref().map(|types| format!(" throws {types}")).unwrap_or_default();
        let is_public = style.is_public == Some(true) || dialect.framework != Framework::Junit5;
        let modifier = if is_public { "public " } else { "" };
        let annotations: String = self.annotations.iter().map(|own| format!("{own}\n")).collect();

        let mut ours = dialect.imports();
        ours.push(Import::single(format!("{}.Test", dialect.framework.package()), false));
        let theirs = self.imports.iter().filter(|import| !ours.iter().any(|own| own.names(import.simple_name())));
        let method = format!("@Test\n{annotations}{modifier}void {name}({parameters}){throws} {{\n{body}\n}}");
        Draft::new(method, theirs.chain(&ours).cloned())
    }
}

/// What a statement runs, without the `try` or the assertion that expects an exception around it.
fn steps<'t>(method: &'t ParsedMethod, statement: Node<'t>) -> Vec<Node<'t>> {
    let is_here = |start: usize| statement.byte_range().contains(&start);
    if !expectations(&method.syntax, method.node()).iter().any(|expectation| is_here(expectation.code.start)) {
        return vec![statement];
    }
    let lambda = statement.descendants().map(|(node, _)| node).find(|node| node.kind() == "lambda_expression");
    match (if statement.kind() == "try_statement" { Some(statement) } else { lambda }).and_then(|own| own.field("body"))
    {
        Some(block) if block.kind() == "block" => block.parts(),
        body => vec![body.unwrap_or(statement)],
    }
}

fn mentions(code: &str, name: &str) -> bool {
    code.split(|c: char| !c.is_alphanumeric() && !matches!(c, '_' | '$')).any(|word| word == name)
}

fn is_assertion(statement: &str) -> bool {
    let callee = statement.split('(').next().unwrap_or_default().rsplit('.').next().unwrap_or_default();
    callee == "fail" || (callee.starts_with("assert") && !callee.contains(' '))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parts(body: &str) -> Vec<Parts> {
        Parts::around_calls(&Draft::new(format!("@Test void t() {{ {body} }}"), []), "take", "Oops")
    }

    #[test]
    fn every_form_of_test_gives_the_same_parts() {
        let forms = [
            "A a = new A(); a.open(); assertThrows(E.class, () -> a.take(1));",
            "A a = new A(); E e = Assertions.assertThrows(E.class, () -> { a.open(); a.take(1); }); check(e);",
            "try { A a = new A(); a.open(); int n = a.take(1); fail(); } catch (E e) {}",
            "A a = new A(); assertNotNull(a); a.open(); Assert.assertEquals(2, a.take(1));",
            "A a = new A(); a.open(); assertThatThrownBy(() -> a.take(1)).isInstanceOf(E.class);",
        ];
        for form in forms {
            let [Parts { set_up, call, .. }] = &parts(form)[..] else { panic!("{form}") };
            assert_eq!((set_up.join(" ").as_str(), call.as_str()), ("A a = new A(); a.open();", "a.take(1)"), "{form}");
        }
    }
}
