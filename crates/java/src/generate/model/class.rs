//! A test in a class of its own, which compiles without the project's other tests.

use super::names::Names;
use crate::analysis::source::SourceFile;
use crate::analysis::syntax::{NodeExt, Syntax};
use crate::analysis::testing::Destination;
use crate::analysis::text::edited;
use crate::generate::edit::{CodeStyle, Draft, ParsedMethod, insert};

/// `method`, with the imports that it needs.
pub(super) fn draft(names: &Names, method: &str) -> Result<Draft, String> {
    let missing = names.missing_imports(&ParsedMethod::new(method)?.syntax);
    Ok(Draft::new(method.into(), missing.into_iter().chain(names.file.imports.iter().cloned())))
}

/// One test and the class around it.
#[derive(Debug, Clone, Default)]
pub(crate) struct Standalone {
    pub name: String,
    pub test: String,
    pub source: String,
}

impl Destination {
    /// The class is called `free_name`. With `has_fixture` it has the destination's fields and helpers.
    pub fn standalone(&self, draft: &Draft, has_fixture: bool) -> Result<Standalone, String> {
        let context = if has_fixture { &self.context } else { &self.bare_context };
        let file = SourceFile::parse(String::new(), context.clone())?;
        let mut insertion = insert(&file, &self.name, &[draft], &CodeStyle::of([&file]), |_| false)?;
        let source = renamed(&Syntax::parse(edited(context, &insertion.edits))?, &self.name, &self.free_name) + "\n";
        let (name, test) = insertion.methods.remove(0);
        Ok(Standalone { name, test, source })
    }
}

fn renamed(syntax: &Syntax, old: &str, new: &str) -> String {
    let mut text = syntax.text.clone();
    let uses = syntax
        .root()
        .descendants()
        .map(|(node, _)| node)
        .filter(|&node| node.kind().ends_with("identifier") && syntax.text_of(node) == old);
    // The same name in an import is that of the class which exists.
    let uses: Vec<_> =
        uses.filter(|node| syntax.classes.iter().any(|class| class.contains(&node.start_byte()))).collect();
    uses.iter().rev().for_each(|node| text.replace_range(node.byte_range(), new));
    text
}
