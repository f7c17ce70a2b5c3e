//! Puts test methods into a class as its authors would have, and changes nothing that is there.

mod assertions;
mod code_style;
mod formatted;
mod imports;
mod limit;
mod method;
mod naming;
mod needs;
#[cfg(test)]
mod tests;
mod wrap;

use std::collections::{BTreeSet, HashSet};

use serde::{Deserialize, Serialize};
use tree_sitter::Node;

use crate::analysis::source::{Import, SourceFile};
use crate::analysis::syntax::NodeExt;
use crate::analysis::text::Edit;
pub(crate) use assertions::{AssertJForm, Assertions};
pub(crate) use code_style::CodeStyle;
pub(crate) use formatted::{method_ranges, with_new_lines_formatted};
pub(crate) use limit::LineLimit;
pub(crate) use method::ParsedMethod;
pub(crate) use naming::{Outcome, TestName};
pub(crate) use needs::ClassNeeds;

/// A test method that belongs to no file yet.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct Draft {
    /// From column 0, indented by fours.
    pub method: String,
    /// What its simple names mean, unless that is a class of its package or of `java.lang`.
    pub(crate) imports: BTreeSet<Import>,
    #[serde(default)]
    pub needs: ClassNeeds,
    /// For where its own name is taken, or another new test has it too.
    #[serde(default)]
    pub other_names: Vec<String>,
}

impl Draft {
    /// `method`, with those of `imports` that it uses.
    pub(crate) fn new(method: String, imports: impl IntoIterator<Item = Import>) -> Self {
        let words: HashSet<_> = method.split(|c: char| !c.is_alphanumeric() && !matches!(c, '_' | '$')).collect();
        let imports = imports.into_iter().filter(|import| !import.on_demand && words.contains(import.simple_name()));
        Self { imports: imports.collect(), method, needs: ClassNeeds::default(), other_names: Vec::new() }
    }

    /// Whether it imports a class of the package, or spells one out.
    pub(crate) fn names_package(&self, package: &str) -> bool {
        let is_member = |name: &str| {
            let rest = name.strip_prefix(package).and_then(|rest| rest.strip_prefix('.'));
            rest.is_some_and(|rest| rest.starts_with(char::is_uppercase))
        };
        let is_spelt = |method: ParsedMethod| {
            let mut nodes = method.node().descendants().map(|(node, _)| node);
            nodes.any(|node| {
                matches!(node.kind(), "field_access" | "scoped_type_identifier")
                    && is_member(method.syntax.text_of(node))
            })
        };
        self.imports.iter().any(|import| is_member(&import.name))
            || self.method.contains(package) && ParsedMethod::new(&self.method).is_ok_and(is_spelt)
    }

    pub(crate) fn with_method(&self, method: String) -> Self {
        let (needs, other_names) = (self.needs.clone(), self.other_names.clone());
        Self { needs, other_names, ..Self::new(method, self.imports.iter().cloned()) }
    }
}

pub(crate) struct Insertion {
    pub edits: Vec<Edit>,
    /// For each draft, its name and its text from column 0 once they fit the file.
    pub methods: Vec<(String, String)>,
}

/// Appends `drafts` to the class of that name, else to the first. `is_inherited` knows the methods that the file does
/// not show. The error says why it cannot be done.
pub(crate) fn insert(
    file: &SourceFile,
    class: &str,
    drafts: &[&Draft],
    code_style: &CodeStyle,
    is_inherited: impl Fn(&str) -> bool,
) -> Result<Insertion, String> {
    let (syntax, class) = (&file.syntax, top_level_class(file, class).ok_or("the test file has no class")?);
    let mut taken: HashSet<_> =
        class.members().into_iter().map(|member| syntax.field_text(member, "name").to_owned()).collect();
    let mut imports = imports::Merger::new(file, |name| taken.contains(name) || is_inherited(name));
    let qualified: Vec<_> = drafts.iter().map(|draft| imports.admit(draft)).collect::<Result<_, _>>()?;
    let (needed, annotation) = needs::missing(syntax, class, drafts, &mut imports)?;
    let mut edits = imports.edits(code_style.has_static_imports_last);
    edits.extend(annotation);

    let parsed: Vec<_> = qualified.iter().map(|method| ParsedMethod::new(method)).collect::<Result<_, _>>()?;
    let mut methods = Vec::new();
    for (at, method) in parsed.iter().enumerate() {
        // Of two that share a name, each takes the first that tells it from the other.
        let rivals = (0..parsed.len()).filter(|&other| other != at && parsed[other].name() == method.name());
        let is_shared = |name: &String| {
            rivals.clone().any(|rival| name == method.name() || drafts[rival].other_names.contains(name))
        };
        let choices = std::iter::once(method.name().to_owned()).chain(drafts[at].other_names.iter().cloned());
        let numbered = (2..).map(|number| format!("{}{number}", method.name()));
        let mut names = choices.clone().filter(|name| !is_shared(name)).chain(choices).chain(numbered);
        let name = names.find(|name| !is_inherited(name) && taken.insert(name.clone())).unwrap_or_default();
        methods.push((name.clone(), method.renamed(&name)));
    }
    let all = needed.iter().chain(methods.iter().map(|(_, method)| method));
    let block: Vec<_> = all.map(|member| code_style.laid_out(member)).collect();
    edits.extend((!block.is_empty()).then(|| at_end_of(class, &syntax.text, &block.join("\n\n"))));
    Ok(Insertion { edits, methods })
}

pub(crate) fn top_level_class<'f>(file: &'f SourceFile, name: &str) -> Option<Node<'f>> {
    let classes: Vec<_> = file.syntax.root().parts().into_iter().filter(|node| node.field("body").is_some()).collect();
    classes.iter().find(|&&class| file.syntax.field_text(class, "name") == name).or(classes.first()).copied()
}

/// After the last line with anything on it, so that a blank line before the closing brace stays where it is.
fn at_end_of(class: Node, text: &str, members: &str) -> Edit {
    let brace = class.end_byte() - 1;
    let last = text[..brace].trim_end().len();
    let gap = if text[..last].ends_with('{') { "\n" } else { "\n\n" };
    match text[last..brace].find('\n') {
        Some(line_end) => Edit::insert(last + line_end, format!("{gap}{members}")),
        None => Edit::insert(brace, format!("{gap}{members}\n")),
    }
}
