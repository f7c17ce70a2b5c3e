//! Keeps an answer out of its own prompt.

use std::collections::HashSet;

use tree_sitter::Node;

use super::Skip;
use super::found::ExceptionalTest;
use crate::Project;
use crate::analysis::symbols::MethodId;
use crate::analysis::syntax::{NodeExt, Syntax, dedented};
use crate::analysis::testing::expectations;
use crate::generate::prompt::Task;

pub(super) struct Answer<'a> {
    project: &'a Project,
    /// From column 0.
    pub source: String,
    /// Its statements, without comments or white space.
    body: String,
    names: HashSet<&'a str>,
    /// How a test spells a call of the method under test.
    subject: &'a str,
}

impl<'a> Answer<'a> {
    pub fn new(project: &'a Project, test: &'a ExceptionalTest, task: &Task) -> Self {
        let (syntax, entry) = (&test.file.syntax, &project.symbols[task.path.entry()]);
        let statements = test.node().field("body").map(NodeExt::parts).unwrap_or_default();
        Self {
            project,
            source: dedented(&syntax.text, &test.span),
            body: statements.into_iter().map(|statement| compact(syntax, statement)).collect(),
            names: names(syntax, test.node()).collect(),
            subject: if entry.is_constructor() { &project.symbols[entry.class].name } else { &entry.name },
        }
    }

    /// What a copy of the test has too, whatever its name, layout, package or project.
    pub fn key(&self, task: &Task) -> String {
        let class = task.target.class.rsplit('.').next().unwrap_or_default();
        format!("{class} {} {} {}", self.subject, task.target.exception, self.body)
    }

    pub fn is_in(&self, prompt: &str) -> bool {
        prompt.split_whitespace().collect::<String>().contains(&self.body)
    }

    /// Takes out the related tests and the members of the test class that give it away.
    /// It is a leak if the answer, or the rest of the class, needs such a member.
    pub fn hide_in(&self, task: &mut Task) -> Result<(), Skip> {
        task.related.retain(|&(test, _)| !self.is_shown_by_test(test));
        let mut context = Syntax::parse(task.destination.context.clone()).map_err(|_| Skip::Unreadable)?;
        let mut removed = HashSet::new();
        loop {
            let members = context.classes.iter().flat_map(|class| context.node(class).members());
            // A helper that calls a removed one would not compile, and is as telling.
            let is_telling = |&member: &Node| {
                member.kind() == "method_declaration"
                    && (self.is_shown_by(&context, member)
                        || names(&context, member).any(|name| removed.contains(name)))
            };
            let Some(member) = members.into_iter().find(is_telling) else { break };
            if !context.annotations(member).iter().all(|name| *name == "SuppressWarnings") {
                return Err(Skip::Leak);
            }
            removed.insert(context.field_text(member, "name").to_owned());
            let rest = [context.text[..member.start_byte()].trim_end(), &context.text[member.end_byte()..]].concat();
            context = Syntax::parse(rest).map_err(|_| Skip::Unreadable)?;
        }
        if names(&context, context.root()).chain(self.names.iter().copied()).any(|name| removed.contains(name)) {
            return Err(Skip::Leak);
        }
        task.destination.context = context.text;
        Ok(())
    }

    /// The method has the answer's statements, or expects an exception of the method under test itself.
    fn is_shown_by(&self, syntax: &Syntax, method: Node) -> bool {
        let mut expected = expectations(syntax, method).into_iter();
        let calls_subject =
            |code: &str| code.split(|c: char| !c.is_alphanumeric() && c != '_').any(|w| w == self.subject);
        compact(syntax, method).contains(&self.body) || expected.any(|own| calls_subject(&syntax.text[own.code]))
    }

    /// A test that looks ordinary may leave the expecting to a helper of its class.
    fn is_shown_by_test(&self, test: MethodId) -> bool {
        let symbols = &self.project.symbols;
        let declaration = |method: MethodId| {
            let syntax = &symbols.file_of(symbols[method].class).filter(|file| file.is_test)?.syntax;
            Some((syntax, syntax.node(symbols[method].span.as_ref()?)))
        };
        let Some((syntax, node)) = declaration(test) else { return false };
        let owners: Vec<_> = symbols.enclosing(symbols[test].class).collect();
        let named =
            names(syntax, node).flat_map(|name| owners.iter().flat_map(|&class| symbols.overloads(class, name)));
        let mut helpers = named.filter_map(declaration);
        self.is_shown_by(syntax, node) || helpers.any(|(syntax, helper)| !expectations(syntax, helper).is_empty())
    }
}

fn compact(syntax: &Syntax, node: Node) -> String {
    let leaves = node.descendants().filter(|(node, _)| node.child_count() == 0 && !node.is_extra());
    leaves.flat_map(|(leaf, _)| syntax.text_of(leaf).split_whitespace()).collect()
}

/// The methods that some code calls or refers to.
fn names<'a>(syntax: &'a Syntax, node: Node<'a>) -> impl Iterator<Item = &'a str> {
    node.descendants().filter_map(|(node, _)| match node.kind() {
        "method_invocation" => Some(syntax.field_text(node, "name")),
        "method_reference" => node.parts().pop().map(|name| syntax.text_of(name)),
        _ => None,
    })
}
