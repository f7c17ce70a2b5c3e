//! Merges imports into a file. A name whose import would clash, or change what the file means, is qualified instead.

use std::collections::{BTreeSet, HashSet};

use tree_sitter::Node;

use super::Draft;
use super::method::{ParsedMethod, is_simple_name};
use crate::analysis::source::{Import, SourceFile};
use crate::analysis::syntax::{NodeExt, Syntax};
use crate::analysis::text::{Edit, edited};

/// Classes, each with others through which a file may import its static methods.
const ALSO_THROUGH: [(&str, &[&str]); 6] = [
    ("org.mockito.ArgumentMatchers", &["org.mockito.Mockito", "org.mockito.BDDMockito"]),
    ("org.mockito.Mockito", &["org.mockito.BDDMockito"]),
    ("org.assertj.core.api.Assertions", &["org.assertj.core.api.AssertionsForClassTypes"]),
    ("org.hamcrest.CoreMatchers", &["org.hamcrest.Matchers", "org.hamcrest.core.Is"]),
    ("org.hamcrest.Matchers", &["org.hamcrest.CoreMatchers", "org.hamcrest.core.StringContains"]),
    ("org.hamcrest.MatcherAssert", &["org.junit.Assert"]),
];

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
        let method = ParsedMethod::new(&draft.method)?;
        let edits = self.respelt(&method.syntax, method.simple_names().collect(), &draft.imports);
        Ok(method.edited(&edits))
    }

    /// Likewise for the whole of some text.
    pub fn admit_all(&mut self, syntax: &Syntax, imports: &BTreeSet<Import>) -> String {
        let names = syntax.root().descendants().map(|(node, _)| node).filter(|&node| is_simple_name(node));
        edited(&syntax.text, &self.respelt(syntax, names.collect(), imports))
    }

    fn respelt(&mut self, syntax: &Syntax, names: Vec<Node>, imports: &BTreeSet<Import>) -> Vec<Edit> {
        let mut edits = Vec::new();
        for import in imports {
            let uses: Vec<_> = names.iter().filter(|&&node| syntax.text_of(node) == import.simple_name()).collect();
            if !uses.is_empty() {
                let spelling = self.spelling(import);
                edits.extend(uses.iter().map(|node| Edit { range: node.byte_range(), text: spelling.clone() }));
            }
        }
        self.used.extend(names.iter().map(|&node| syntax.text_of(node).to_owned()));
        edits
    }

    fn all(&self) -> impl Iterator<Item = &Import> {
        self.file.imports.iter().chain(&self.added)
    }

    /// Adds the import if that is needed and safe.
    fn spelling(&mut self, import: &Import) -> String {
        let (owner, simple) = import.name.rsplit_once('.').unwrap_or(("", &import.name));
        let is_hidden = import.is_static && (self.is_member)(simple);
        let others = ALSO_THROUGH.iter().filter(|(class, _)| *class == owner).flat_map(|(_, others)| *others);
        let is_through = |class: &&str| {
            let by_name = format!("{class}.{simple}");
            let has_all = |other: &Import| other.on_demand && other.name == *class && !class.contains(".core.");
            self.all().any(|other| other.is_static && (other.name == by_name || has_all(other)))
        };
        if import.is_static && !is_hidden && others.clone().any(is_through) {
            return simple.into();
        }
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
        let after = |node: &Node| {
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
