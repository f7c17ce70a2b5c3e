//! The test class that a new test belongs in, and what a model is shown of it.

use std::path::Path;

use exlong_base::{Error, Result};

use super::shadows::Shadows;
use super::{Framework, Style, is_test_method};
use crate::analysis::query::is_identifier;
use crate::analysis::source::SourceFile;
use crate::analysis::symbols::{Access, ClassId, MethodId};
use crate::analysis::syntax::{NodeExt, dedented, is_class_declaration};
use crate::{Project, Query};

pub(crate) struct Destination {
    pub package: String,
    pub name: String,
    /// The top-level class under test.
    pub subject: String,
    /// What the printed class is called, so that saving it overwrites no test.
    pub free_name: String,
    /// The class without its comments and tests.
    pub context: String,
    /// The class with no member at all.
    pub bare_context: String,
    /// The class, if the project has it.
    pub class: Option<ClassId>,
    pub style: Style,
    pub shadows: Shadows,
}

impl Destination {
    pub fn qualified_name(&self) -> String {
        self.qualified(&self.name)
    }

    pub fn qualified(&self, name: &str) -> String {
        if self.package.is_empty() { name.into() } else { format!("{}.{name}", self.package) }
    }
}

impl Project {
    pub(crate) fn destination(&self, entry: MethodId, query: &Query) -> Result<Destination> {
        let symbols = &self.symbols;
        let top_level = symbols.enclosing(symbols[entry].class).last().unwrap_or(symbols[entry].class);
        let source = symbols.file_of(top_level).expect("an entry method is in the project");
        let subject = &*symbols[top_level].name;
        let given = query.test_file.as_deref().map(|path| self.read_test_file(path)).transpose()?;
        let (name, existing) = match &given {
            Some((name, file)) => (name.clone(), file.as_ref()),
            None => match self.conventional_class(entry, subject, source, query) {
                Some(class) => (symbols[class].name.to_string(), symbols.file_of(class)),
                None => (format!("{subject}Test"), None),
            },
        };
        let package = existing.map(|file| &file.package).or(query.package.as_ref()).unwrap_or(&source.package).clone();
        let style = self.style(query.framework, existing, source);
        let find = |name: &str| {
            symbols.find_qualified(format!("{package}.{name}").trim_start_matches('.'), existing.unwrap_or(source))
        };
        let alternatives =
            (1..).map(|n| format!("{subject}Exception{}Test", if n == 1 { String::new() } else { n.to_string() }));
        let free_name = std::iter::once(name.clone())
            .chain(alternatives)
            .find(|name| given.is_some() || find(name).is_none())
            .unwrap_or_default();
        let name = if existing.is_some() { name } else { free_name.clone() };
        let bare_context = bare_class(&format!("{package}.{name}"), style.framework, false);
        let context = existing.map_or_else(|| bare_context.clone(), context_of);
        let (class, bare) =
            (existing.and_then(|_| find(&name)), SourceFile::parse(String::new(), bare_context.clone()));
        let bare = bare.map_err(|reason| Error::input(format!("cannot make the test class {name}: {reason}")))?;
        Ok(Destination {
            class,
            shadows: Shadows::new(symbols, &package, existing.unwrap_or(&bare), class),
            package,
            name,
            subject: subject.into(),
            free_name,
            context,
            bare_context,
            style,
        })
    }

    /// The class's name, and its file if that exists.
    fn read_test_file(&self, path: &Path) -> Result<(String, Option<SourceFile>)> {
        let name =
            path.file_name().and_then(|name| name.to_str()?.strip_suffix(".java")).filter(|name| is_identifier(name));
        let name = name.ok_or_else(|| {
            Error::input(format!("{} does not name a Java class", path.display()))
                .with_hint("give --test-file a path such as src/test/java/demo/CountingTest.java")
        })?;
        let read = |file: std::path::PathBuf| {
            SourceFile::read(&file, String::new(), None)
                .map_err(|reason| Error::input(format!("cannot use {}: {reason}", path.display())))
        };
        let file =
            [path.to_owned(), self.root.join(path)].into_iter().find(|file| file.exists()).map(read).transpose()?;
        Ok((name.to_owned(), file.filter(|file| !file.syntax.classes.is_empty())))
    }

    fn conventional_class(
        &self,
        entry: MethodId,
        subject: &str,
        source: &SourceFile,
        query: &Query,
    ) -> Option<ClassId> {
        let symbols = &self.symbols;
        let names = [
            format!("{subject}Test"),
            format!("{subject}Tests"),
            format!("Test{subject}"),
            format!("{subject}TestCase"),
        ];
        let is_public = symbols[entry].modifiers.access == Access::Public
            && symbols.enclosing(symbols[entry].class).all(|class| symbols[class].modifiers.access == Access::Public);
        let ranked = symbols
            .class_ids()
            .filter(|&class| symbols[class].outer.is_none() && !symbols[class].modifiers.is_abstract)
            .filter_map(|class| {
                let rank = names.iter().position(|name| **name == *symbols[class].name)?;
                let file = symbols.file_of(class).filter(|file| file.is_test)?;
                // In another package, the name may be that of another class.
                let is_ours = file.package == source.package
                    || (is_public
                        && symbols.find_class(subject, symbols.class_scope(class))
                            == symbols.enclosing(symbols[entry].class).last());
                let fits = is_ours
                    && query.package.as_ref().is_none_or(|package| *package == file.package)
                    && query.framework.zip(Framework::of_file(file)).is_none_or(|(wanted, used)| wanted == used);
                fits.then(|| ((file.package != source.package, usize::MAX - file.nearness(source), rank), class))
            });
        ranked.min().map(|(_, class)| class)
    }

    /// Whether the destination already has a method of this name.
    pub(crate) fn is_taken(&self, destination: &Destination, method: &str) -> bool {
        destination.class.is_some_and(|class| !self.symbols.overloads(class, method).is_empty())
    }
}

/// A test class with no member.
pub(crate) fn bare_class(qualified_name: &str, framework: Framework, with_assertions: bool) -> String {
    let (package, name) = qualified_name.rsplit_once('.').unwrap_or(("", qualified_name));
    let header = if package.is_empty() { String::new() } else { format!("package {package};\n\n") };
    let assertions =
        if with_assertions { format!("import static {}.*;\n\n", framework.assertions()) } else { String::new() };
    format!("{header}{assertions}import {}.Test;\n\npublic class {name} {{\n}}", framework.package())
}

/// The file without its comments and test methods, and without the lines that they leave empty.
fn context_of(file: &SourceFile) -> String {
    const GAP: char = '\0';
    let syntax = &file.syntax;
    let (mut kept, mut from) = (String::new(), 0);
    for (node, _) in syntax.root().descendants() {
        let is_nested_tests = || is_class_declaration(node.kind()) && syntax.annotations(node).contains(&"Nested");
        if node.start_byte() >= from && (node.is_extra() || is_test_method(syntax, node) || is_nested_tests()) {
            kept += &syntax.text[from..node.start_byte()];
            kept.push(GAP);
            from = node.end_byte();
        }
    }
    kept += &syntax.text[from..];
    let is_leftover = |line: &&str| line.contains(GAP) && line.replace(GAP, "").trim().is_empty();
    let mut lines: Vec<String> = Vec::new();
    for line in dedented(&kept, &(0..kept.len())).lines().filter(|line| !is_leftover(line)) {
        let line = line.replace(&format!(" {GAP}"), "").replace(GAP, " ").trim_end().to_owned();
        let follows_blank = lines.last().is_none_or(String::is_empty);
        if follows_blank && line.trim() == "}" {
            lines.pop();
        }
        if !(follows_blank && line.is_empty()) {
            lines.push(line);
        }
    }
    lines.join("\n").trim().to_owned()
}
