//! How the authors of some files lay out and name their tests.

use super::naming::{Naming, TestName};
use super::wrap::wrapped;
use super::{Assertions, LineLimit, ParsedMethod};
use crate::analysis::source::SourceFile;
use crate::analysis::syntax::NodeExt;
use crate::analysis::testing::is_test_method;

/// More files than this tell nothing new.
const MOST_FILES: usize = 12;

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct CodeStyle {
    indent: String,
    has_brace_on_own_line: bool,
    /// `None` if there is no test to tell by.
    pub is_public: Option<bool>,
    naming: Naming,
    pub has_display_names: bool,
    /// A blank line ends a test's set-up.
    pub has_paragraphs: bool,
    /// `None` if no test asserts anything.
    pub assertions: Option<Assertions>,
    pub(super) has_static_imports_last: bool,
    pub line_limit: Option<LineLimit>,
}

impl Default for CodeStyle {
    fn default() -> Self {
        Self {
            indent: "    ".into(),
            has_brace_on_own_line: false,
            is_public: None,
            naming: Naming::default(),
            has_display_names: false,
            has_paragraphs: false,
            assertions: None,
            has_static_imports_last: false,
            line_limit: None,
        }
    }
}

impl CodeStyle {
    /// By the first of `files` that shows each part of it.
    pub fn of<'f>(files: impl IntoIterator<Item = &'f SourceFile>) -> Self {
        let (mut layout, mut naming, mut static_last) = (None, None, None);
        let (files, mut habits): (Vec<_>, _) = (files.into_iter().take(MOST_FILES).collect(), None);
        for SourceFile { syntax, imports, .. } in &files {
            let ends = imports.first().zip(imports.last()).filter(|(first, last)| first.is_static != last.is_static);
            static_last = static_last.or(ends.map(|(_, last)| last.is_static));
            let members = syntax.root().parts().into_iter().flat_map(NodeExt::members);
            let methods: Vec<_> = members.filter(|member| member.field("parameters").is_some()).collect();
            let margin = |node: tree_sitter::Node| {
                let line = syntax.text[..node.start_byte()].rsplit('\n').next();
                line.filter(|line| !line.is_empty() && line.trim().is_empty())
            };
            let braces =
                most(methods.iter().filter_map(|method| method.field("body")).map(|body| margin(body).is_some()));
            layout = layout.or(methods.iter().find_map(|&method| margin(method)).map(|indent| (indent, braces)));

            let tests = methods.iter().filter(|&&method| is_test_method(syntax, method));
            let is_public = tests
                .clone()
                .map(|test| test.part("modifiers").and_then(|all| all.part("visibility")?.part("public")).is_some());
            let names: Vec<_> = tests.clone().map(|&test| syntax.field_text(test, "name")).collect();
            naming = naming.or_else(|| most(is_public).zip(Naming::of(&names)));
            let is_described = most(tests.clone().map(|&test| syntax.annotations(test).contains(&"DisplayName")));
            let has_gap = |&test: &tree_sitter::Node| syntax.text_of(test).lines().any(|line| line.trim().is_empty());
            habits = habits.or(is_described.zip(most(tests.map(has_gap))));
        }
        Self {
            indent: layout.map_or(Self::default().indent, |(indent, _)| indent.into()),
            has_brace_on_own_line: layout.is_some_and(|(_, braces)| braces == Some(true)),
            is_public: naming.as_ref().map(|&(is_public, _)| is_public),
            naming: naming.map(|(_, naming)| naming).unwrap_or_default(),
            has_display_names: habits.is_some_and(|(is_described, _)| is_described),
            has_paragraphs: habits.is_some_and(|(_, has_gaps)| has_gaps),
            assertions: Assertions::of(&files),
            has_static_imports_last: static_last.unwrap_or(false),
            line_limit: None,
        }
    }

    /// As these authors would have it.
    pub fn name(&self, name: &TestName) -> String {
        self.naming.name(name)
    }

    /// With `test` before it, if their names have that.
    pub fn prefixed(&self, name: &str) -> String {
        self.naming.prefixed(name)
    }

    /// A method from column 0, as a member of a top-level class.
    pub fn laid_out(&self, method: &str) -> String {
        let mut method = method.to_owned();
        if let Some(parsed) = ParsedMethod::new(&method).ok().filter(|_| self.has_brace_on_own_line) {
            let brace = parsed.node().field("body").map_or(0, |body| body.start_byte());
            let range = parsed.syntax.text[..brace].trim_end().len()..brace;
            method = parsed.edited(&[crate::analysis::text::Edit { range, text: "\n".into() }]);
        }
        let mut is_in_text_block = false;
        let lines = method.lines().map(|line| {
            let code = line.trim_start_matches(' ');
            let spaces = line.len() - code.len();
            // Within a text block only a shift of every line leaves the string as it is.
            let levels = if is_in_text_block { 0 } else { spaces / 4 };
            is_in_text_block ^= line.matches("\"\"\"").count() % 2 == 1;
            if code.is_empty() { String::new() } else { self.indent.repeat(1 + levels) + &line[4 * levels..] }
        });
        let method = lines.collect::<Vec<_>>().join("\n");
        wrapped(&method, &self.indent, self.line_limit.unwrap_or(LineLimit::USUAL))
    }
}

/// Whether most are true, if there are any.
fn most(votes: impl Iterator<Item = bool>) -> Option<bool> {
    votes.map(|vote| if vote { 1 } else { -1 }).reduce(|a, b| a + b).map(|sum| sum > 0)
}
