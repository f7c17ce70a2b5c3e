//! The tests of a project that expect an exception.

use tree_sitter::Node;

use super::Skip;
use crate::Project;
use crate::analysis::source::SourceFile;
use crate::analysis::symbols::{ClassId, MethodId};
use crate::analysis::syntax::NodeExt;
use crate::analysis::testing::{Expectation, expectations, is_test_method};

pub(super) struct ExceptionalTest<'a> {
    pub method: MethodId,
    pub file: &'a SourceFile,
    pub span: std::ops::Range<usize>,
    /// At least one.
    pub expectations: Vec<Expectation>,
}

/// In the order of files and lines.
pub(super) fn exceptional_tests(project: &Project) -> Vec<ExceptionalTest<'_>> {
    let symbols = &project.symbols;
    let test = |method: MethodId| {
        let file = symbols.file_of(symbols[method].class).filter(|file| file.is_test)?;
        let span = symbols[method].span.clone()?;
        let node = Some(file.syntax.node(&span)).filter(|&node| is_test_method(&file.syntax, node))?;
        let expectations = expectations(&file.syntax, node);
        (!expectations.is_empty()).then_some(ExceptionalTest { method, file, span, expectations })
    };
    let mut tests: Vec<_> = symbols.method_ids().filter_map(test).collect();
    tests.sort_by_key(|test| (&test.file.path, test.span.start));
    tests
}

impl ExceptionalTest<'_> {
    pub fn node(&self) -> Node<'_> {
        self.file.syntax.node(&self.span)
    }

    pub fn class(&self, project: &Project) -> ClassId {
        project.symbols[self.method].class
    }

    /// `demo.CountingTest#rejectsNegatives`, after its module's folder if it has one.
    pub fn name(&self, project: &Project) -> String {
        let (symbols, path) = (&project.symbols, &self.file.path);
        let module = path.split_once("src/").map_or("", |(module, _)| module);
        format!("{module}{}#{}", symbols[self.class(project)].binary_name, symbols[self.method].name)
    }

    /// Whether the method could answer a prompt: alone in its file's class, it must still run.
    pub fn check(&self, project: &Project) -> Result<(), Skip> {
        let (symbols, syntax) = (&project.symbols, &self.file.syntax);
        let classes: Vec<_> = symbols.enclosing(self.class(project)).map(|class| &symbols[class]).collect();
        let Some((top_level, nested)) = classes.split_last() else { return Err(Skip::Unreadable) };
        let declarations = classes.iter().map(|class| syntax.node(&class.span)).chain([self.node()]);
        // TestNG says these things in the elements of `@Test`.
        let element = |node: Node, key: &str| {
            let mut parts = node.part("modifiers")?.descendants().map(|(part, _)| part);
            parts.find(|&part| syntax.field_text(part, "key") == key).map(|pair| syntax.field_text(pair, "value"))
        };
        let is_off = |node: Node| {
            syntax.annotations(node).iter().any(|name| matches!(*name, "Disabled" | "Ignore"))
                || element(node, "enabled") == Some("false")
        };
        let has_only_tests = |node: Node| {
            let is_test =
                |member: Node| is_test_method(syntax, member) || syntax.annotations(member).contains(&"Nested");
            node.field("superclass").is_none() && node.members().into_iter().all(is_test)
        };
        if declarations.into_iter().any(is_off) {
            Err(Skip::Disabled)
        } else if !symbols[self.method].parameters.is_empty() {
            Err(Skip::Parameters)
        } else if ["dependsOnMethods", "dependsOnGroups"].iter().any(|key| element(self.node(), key).is_some()) {
            Err(Skip::OtherTests)
        } else if top_level.modifiers.is_abstract
            || self.file.path.rsplit('/').next() != Some(&format!("{}.java", top_level.name))
            || !nested.iter().all(|class| has_only_tests(syntax.node(&class.span)))
        {
            Err(Skip::OtherClass)
        } else {
            Ok(())
        }
    }
}
