//! Merges imports into a file. A name whose import would clash, or change what the file means, is qualified instead.

use std::collections::{BTreeSet, HashSet};

use super::Draft;
use super::method::{ParsedMethod, is_simple_name};
use crate::analysis::source::{Import, SourceFile};
use crate::analysis::syntax::NodeExt;
use crate::analysis::text::Edit;

pub(super) struct Merger<'f, F> {
    file: &'f SourceFile,
    /// Whether the class has a member of this name, which would hide a static import.
    is_member: F,
    /// The simple names in the file's classes, and in the drafts so far.
    used: HashSet<String>,
    added: BTreeSet<Import>,
}

impl<'f, F: Fn(&str) -> bool> Merger<'f, F> {
    pub fn new(file: &'f SourceFile, is_member: F) -> Self {
        let classes = file.syntax.root().parts().into_iter().filter(|node| node.field("body").is_some());
        let names = classes.flat_map(NodeExt::descendants).filter(|&(node, _)| is_simple_name(node));
        let used = names.map(|(node, _)| file.syntax.text_of(node).to_owned()).collect();
        Self { file, is_member, used, added: BTreeSet::new() }
    }

    /// The draft's method, with names that mean in this file what they did in the draft.
    pub fn admit(&mut self, draft: &Draft) -> Result<String, String> {
        let (method, mut edits) = (ParsedMethod::new(&draft.method)?, Vec::new());
        for import in &draft.imports {
            let is_use = |node: &tree_sitter::Node| method.syntax.text_of(*node) == import.simple_name();
            let uses: Vec<_> = method.simple_names().filter(is_use).collect();
            if !uses.is_empty() {
                let spelling = self.spelling(import);
                edits.extend(uses.iter().map(|node| Edit { range: node.byte_range(), text: spelling.clone() }));
            }
        }
        self.used.extend(method.simple_names().map(|node| method.syntax.text_of(node).to_owned()));
        Ok(method.edited(&edits))
    }

    fn all(&self) -> impl Iterator<Item = &Import> {
        self.file.imports.iter().chain(&self.added)
    }

    /// Adds the import if that is needed and safe.
    fn spelling(&mut self, import: &Import) -> String {
        let (owner, simple) = import.name.rsplit_once('.').unwrap_or(("", &import.name));
        let is_hidden = import.is_static && (self.is_member)(simple);
        let has_rival = self.all().any(|other| other.names(simple) && other != import);
        let is_covered = |other: &Import| other.on_demand && other.name == owner && other.is_static >= import.is_static;
        let is_implicit = !import.is_static && ["java.lang", &*self.file.package].contains(&owner);
        let is_there =
            self.all().any(|other| other == import) || (!has_rival && (is_implicit || self.all().any(is_covered)));
        if is_there && !is_hidden {
            return simple.into();
        }
        // Some files write `Assert.assertEquals`.
        let class = Import::single(owner, false);
        let prefers_class = import.is_static
            && self.file.imports.contains(&class)
            && !self.file.imports.iter().any(|other| other.is_static && other.name.starts_with(owner));
        if !(is_hidden || has_rival || prefers_class || self.used.contains(simple)) {
            self.added.insert(import.clone());
            simple.into()
        } else if import.is_static {
            format!("{}.{simple}", self.spelling(&class))
        } else {
            import.name.clone()
        }
    }

    /// Each new import goes beside the one of its kind that is most like it, in the order of the alphabet.
    pub fn edits(self, has_static_last: bool) -> Vec<Edit> {
        let (syntax, top) = (&self.file.syntax, self.file.syntax.root().parts());
        let nodes = top.iter().filter(|node| node.kind() == "import_declaration");
        let present: Vec<_> = nodes.zip(&self.file.imports).collect();
        // A comment after a statement stays on its line.
        let after = |node: &tree_sitter::Node| {
            let rest = syntax.text[node.end_byte()..].split('\n').next().unwrap_or_default();
            node.end_byte() + if rest.trim().is_empty() || rest.trim().starts_with("//") { rest.len() } else { 0 }
        };
        let mut edits = Vec::new();
        for is_static in [!has_static_last, has_static_last] {
            let line = |import: &Import| format!("import {}{};", if is_static { "static " } else { "" }, import.name);
            let new = self.added.iter().filter(|import| import.is_static == is_static);
            let kin: Vec<_> = present.iter().filter(|(_, import)| import.is_static == is_static).collect();
            let mut block = Vec::new();
            for import in new {
                let shared =
                    |other: &Import| other.name.bytes().zip(import.name.bytes()).take_while(|(a, b)| a == b).count();
                let before =
                    kin.iter().filter(|(_, other)| other.name < import.name).max_by_key(|(_, other)| &other.name);
                let next =
                    kin.iter().filter(|(_, other)| other.name > import.name).min_by_key(|(_, other)| &other.name);
                match next.into_iter().chain(before).max_by_key(|(_, other)| shared(other)) {
                    Some((node, other)) if other.name < import.name => {
                        edits.push(Edit::insert(after(node), format!("\n{}", line(import))));
                    }
                    Some((node, _)) => edits.push(Edit::insert(node.start_byte(), line(import) + "\n")),
                    None => block.push(line(import)),
                }
            }
            let package = top.iter().find(|node| node.kind() == "package_declaration");
            let (first, last) = (present.first().map(|pair| pair.0), present.last().map(|pair| pair.0));
            edits.extend((!block.is_empty()).then(|| block.join("\n")).map(|block| match (first, last.or(package)) {
                (Some(first), _) if is_static != has_static_last => Edit::insert(first.start_byte(), block + "\n\n"),
                (_, Some(last)) => Edit::insert(after(last), format!("\n\n{block}")),
                _ => Edit::insert(0, block + "\n\n"),
            }));
        }
        edits
    }
}
