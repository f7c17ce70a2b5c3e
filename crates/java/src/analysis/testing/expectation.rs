//! The ways in which a test says that it expects an exception.

use std::ops::Range;

use tree_sitter::Node;

use crate::analysis::syntax::{NodeExt, Syntax};

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Expectation {
    /// Simple names; any one will do. There is none where the type is a variable, or is left open.
    pub exceptions: Vec<String>,
    /// The code that has to throw.
    pub code: Range<usize>,
}

/// What a method expects, in source order.
pub(crate) fn expectations(syntax: &Syntax, method: Node) -> Vec<Expectation> {
    let Some(body) = method.field("body") else { return Vec::new() };
    let in_body = body.descendants().filter_map(|(node, _)| match node.kind() {
        "method_invocation" => of_call(syntax, node, body),
        "try_statement" | "try_with_resources_statement" => of_try(syntax, node),
        _ => None,
    });
    of_annotation(syntax, method, body).into_iter().chain(in_body).collect()
}

/// `@Test(expected = …)`, and TestNG's `expectedExceptions`.
fn of_annotation(syntax: &Syntax, method: Node, body: Node) -> Option<Expectation> {
    let mut pairs = method.part("modifiers")?.descendants().map(|(node, _)| node);
    let pair = pairs.find(|&pair| matches!(syntax.field_text(pair, "key"), "expected" | "expectedExceptions"))?;
    let exceptions = class_literals(syntax, pair.descendants().map(|(node, _)| node));
    (exceptions != ["None"]).then(|| Expectation { exceptions, code: body.byte_range() })
}

fn of_call(syntax: &Syntax, call: Node, body: Node) -> Option<Expectation> {
    let (name, arguments) = (syntax.field_text(call, "name"), call.field("arguments")?);
    let given = || class_literals(syntax, arguments.parts());
    let exceptions = match name {
        "assertThrows" | "assertThrowsExactly" | "expectThrows" | "catchThrowableOfType" => given(),
        "expect" | "expectMessage" | "expectCause" => {
            // Mocking libraries have an `expect` too, on a class or with no receiver, whose result is used.
            let rule = syntax.text_of(call.field("object")?).rsplit('.').next()?;
            let is_class = rule.starts_with(char::is_uppercase) && rule.contains(char::is_lowercase);
            let is_rule = !is_class && call.parent()?.kind() == "expression_statement";
            let exceptions = if name == "expect" { given() } else { Vec::new() };
            return is_rule.then(|| Expectation { exceptions, code: call.end_byte()..body.end_byte() });
        }
        "assertThatThrownBy" | "thenThrownBy" => instance_checks(syntax, later_calls(call)),
        "assertThatCode" | "thenCode" => {
            Some(instance_checks(syntax, later_calls(call))).filter(|found| !found.is_empty())?
        }
        "catchThrowable" | "catchException" => {
            let after = body.descendants().map(|(node, _)| node).filter(|node| node.end_byte() > call.end_byte());
            instance_checks(syntax, after)
        }
        "isThrownBy" => {
            let start = call.field("object")?;
            let by_name = named_in(syntax.field_text(start, "name"), &["assertThat", "then"]);
            by_name.map_or_else(|| class_literals(syntax, start.descendants().map(|(node, _)| node)), |name| vec![name])
        }
        _ => vec![named_in(name, &["catch"]).filter(|_| arguments.part("lambda_expression").is_some())?],
    };
    Some(Expectation { exceptions, code: arguments.byte_range() })
}

/// The type in AssertJ's `assertThatIOException` or `catchIOException`.
fn named_in(method: &str, prefixes: &[&str]) -> Option<String> {
    let name = prefixes.iter().find_map(|prefix| method.strip_prefix(prefix))?;
    name.ends_with("Exception").then(|| name.to_owned())
}

/// The calls chained to this one, as long as they speak of the same exception.
fn later_calls<'t>(call: Node<'t>) -> impl Iterator<Item = Node<'t>> {
    std::iter::successors(Some(call), |&inner| inner.parent().filter(|outer| outer.field("object") == Some(inner)))
}

/// The type in the first `isInstanceOf` or its like.
fn instance_checks<'t>(syntax: &Syntax, nodes: impl Iterator<Item = Node<'t>>) -> Vec<String> {
    const CHECKS: [&str; 4] = ["isInstanceOf", "isExactlyInstanceOf", "isInstanceOfAny", "isInstanceOfSatisfying"];
    let checks = nodes.filter(|&node| CHECKS.contains(&syntax.field_text(node, "name")));
    let first = checks.filter_map(|check| check.field("arguments")).min_by_key(Node::start_byte);
    first.map_or_else(Vec::new, |arguments| class_literals(syntax, arguments.parts()))
}

/// A `try` whose block fails at its end, or after which the test fails unless a `catch` has returned.
fn of_try(syntax: &Syntax, statement: Node) -> Option<Expectation> {
    let block = statement.field("body")?;
    let fails = |node: Node| is_failure(syntax, node);
    let fails_inside = block.descendants().map(|(node, _)| node).find(|&node| fails(node));
    let next = std::iter::successors(statement.next_named_sibling(), Node::next_named_sibling).find(|n| !n.is_extra());
    let accepts = |&clause: &Node| {
        let statements = clause.field("body").map(NodeExt::parts).unwrap_or_default();
        let returns = statements.last().is_some_and(|last| last.kind() == "return_statement");
        // `fail` in a `catch` is an ordinary test's way to report a surprise.
        let objects = statements.iter().any(|&own| fails(own) || own.kind() == "throw_statement");
        !objects && (fails_inside.is_some() || (returns && next.is_some_and(fails)))
    };
    let clauses = statement.parts().into_iter().filter(|part| part.kind() == "catch_clause").filter(accepts);
    let types = clauses.filter_map(|clause| clause.part("catch_formal_parameter")?.part("catch_type"));
    let exceptions: Vec<_> = types.flat_map(NodeExt::parts).map(|ty| simple_name(syntax, ty)).collect();
    let end = fails_inside.map_or(block.end_byte(), |failure| failure.start_byte());
    (!exceptions.is_empty()).then(|| Expectation { exceptions, code: statement.start_byte()..end })
}

fn is_failure(syntax: &Syntax, statement: Node) -> bool {
    let Some(&inner) = statement.parts().first() else { return false };
    match statement.kind() {
        "throw_statement" => syntax.field_text(inner, "type").starts_with("Assertion"),
        "expression_statement" if inner.kind() == "method_invocation" => match syntax.field_text(inner, "name") {
            "fail" | "failBecauseExceptionWasNotThrown" | "shouldHaveThrown" => true,
            "assertTrue" => inner.field("arguments").is_some_and(|arguments| arguments.part("false").is_some()),
            _ => false,
        },
        _ => false,
    }
}

fn class_literals<'t>(syntax: &Syntax, nodes: impl IntoIterator<Item = Node<'t>>) -> Vec<String> {
    let literals = nodes.into_iter().filter(|node| node.kind() == "class_literal");
    literals.filter_map(|literal| Some(simple_name(syntax, *literal.parts().first()?))).collect()
}

fn simple_name(syntax: &Syntax, ty: Node) -> String {
    syntax.dotted_name(ty).rsplit('.').next().unwrap_or_default().to_owned()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::generate::edit::ParsedMethod;

    /// Each expectation as its types, with `!` if its code holds the call of `boom`.
    fn found(annotation: &str, body: &str) -> String {
        let syntax = ParsedMethod::new(&format!("{annotation} void t() {{ {body} }}")).unwrap().syntax;
        let method = syntax.node(&syntax.classes[0]).members()[0];
        let show =
            |own: Expectation| own.exceptions.join("|") + if syntax.text[own.code].contains("boom") { "!" } else { "" };
        expectations(&syntax, method).into_iter().map(show).collect::<Vec<_>>().join(" ")
    }

    #[test]
    fn every_style_gives_its_exception_and_its_code() {
        assert_eq!(found("@Test(timeout = 1, expected = java.io.A.class)", "boom();"), "A!");
        assert_eq!(found("@Test(expectedExceptions = {A.class, B.class})", "boom();"), "A|B!");
        let cases = [
            ("assertThrows(A.class, () -> boom(B.class)); Assert.assertThrows(\"m\", B.class, x::other);", "A! B"),
            ("assertThrows(type, this::boom);", "!"),
            ("thrown.expect(A.class); thrown.expectMessage(\"m\"); boom();", "A! !"),
            ("boom(); this.thrown.expect(A.class); other();", "A"),
            ("try { boom(); fail(); } catch (A | B e) { } catch (C e) { fail(); }", "A|B!"),
            ("try (X x = boom()) { Assert.fail(\"m\"); } catch (final A e) { assertTrue(true); }", "A!"),
            ("try { boom(); } catch (A e) { return; } /* else */ throw new AssertionError();", "A!"),
            ("assertThatThrownBy(() -> boom()).hasMessage(\"m\").isInstanceOf(A.class);", "A!"),
            ("assertThatThrownBy(() -> boom()).isInstanceOf(A.class).cause().isInstanceOf(B.class);", "A!"),
            ("assertThatCode(() -> boom()).isExactlyInstanceOf(A.class);", "A!"),
            ("assertThatExceptionOfType(A.class).isThrownBy(() -> boom()).withMessage(\"m\");", "A!"),
            ("Assertions.assertThatIOException().isThrownBy(() -> boom());", "IOException!"),
            ("Throwable t = catchThrowable(() -> boom()); assertThat(t).isInstanceOf(A.class);", "A!"),
            ("catchThrowableOfType(() -> boom(), A.class); catchIOException(() -> boom());", "A! IOException!"),
        ];
        for (body, expected) in cases {
            assert_eq!(found("@Test", body), expected, "{body}");
        }
    }

    #[test]
    fn ordinary_tests_expect_nothing() {
        assert_eq!(found("@Test(expected = Test.None.class)", "boom();"), "");
        for body in [
            "try { boom(); } catch (A e) { fail(); }",
            "try { boom(); } catch (A e) { }",
            "try { if (boom()) fail(); } catch (A e) { throw new RuntimeException(e); }",
            "expect(mock.type()).andReturn(A.class); EasyMock.expect(mock.boom());",
            "assertThatCode(() -> boom()).doesNotThrowAnyException(); assertDoesNotThrow(() -> boom());",
            "String s = \"assertThrows(A.class, x)\"; // assertThrows(A.class, x)\n",
        ] {
            assert_eq!(found("@Test", body), "", "{body}");
        }
    }
}
