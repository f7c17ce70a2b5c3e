//! Simple names that mean something of the project's in a test class, as `Exception` does beside a class of that name.

use std::collections::HashMap;

use crate::analysis::source::{Import, SourceFile};
use crate::analysis::symbols::{ClassId, Symbols};
use crate::analysis::text::Edit;
use crate::generate::edit::{Draft, ParsedMethod};

/// The qualified name of the class that each means.
pub(crate) struct Shadows(HashMap<String, String>);

impl Shadows {
    /// For a test in `package`, and in this file and class if they exist.
    pub(super) fn new(symbols: &Symbols, package: &str, file: &SourceFile, class: Option<ClassId>) -> Self {
        let top_level = |package: &str| -> Vec<_> {
            let is_there = |&own: &ClassId| symbols[own].outer.is_none() && *symbols[own].package == *package;
            symbols.class_ids().filter(|&own| symbols[own].file.is_some()).filter(is_there).collect()
        };
        let named = |class: ClassId| (symbols[class].name.to_string(), symbols.qualified_name(class));
        let (on_demand, single): (Vec<&Import>, _) = file.imports.iter().partition(|import| import.on_demand);
        let owners = class.into_iter().flat_map(|class| &symbols[class].ancestors);
        let members = owners.flat_map(|&owner| symbols[owner].nested.iter().copied());
        // A later one hides an earlier.
        let names = (on_demand.iter().flat_map(|import| top_level(&import.name)).chain(top_level(package)).map(named))
            .chain(single.iter().map(|import| (import.simple_name().into(), import.name.clone())))
            .chain(members.filter(|&member| !symbols[member].is_local).map(named));
        Self(names.collect())
    }

    /// How the test spells a class of `java.lang`.
    pub fn of_java_lang(&self, simple: &str) -> String {
        if self.0.contains_key(simple) { format!("java.lang.{simple}") } else { simple.into() }
    }

    /// The draft, with the full name of each class that it imports and that is shadowed.
    pub fn avoided_by(&self, draft: Draft) -> Draft {
        let is_shadowed = |import: &&Import| {
            !import.is_static && self.0.get(import.simple_name()).is_some_and(|meant| *meant != import.name)
        };
        let (shadowed, kept): (Vec<_>, Vec<_>) = draft.imports.iter().partition(is_shadowed);
        let Some(method) = (!shadowed.is_empty()).then(|| ParsedMethod::new(&draft.method).ok()).flatten() else {
            return draft;
        };
        let edits = method.simple_names().filter_map(|node| {
            let import = shadowed.iter().find(|import| import.names(method.syntax.text_of(node)))?;
            Some(Edit { range: node.byte_range(), text: import.name.clone() })
        });
        let method = method.edited(&edits.collect::<Vec<_>>());
        Draft { needs: draft.needs.clone(), ..Draft::new(method, kept.into_iter().cloned()) }
    }
}
