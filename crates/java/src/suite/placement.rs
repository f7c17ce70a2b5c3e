//! Which file each test goes into, and what the files then hold.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use exlong_base::storage::canonical;
use exlong_base::{Error, Result};
use exlong_testgen::FileChange;

use super::Plan;
use super::goal::Goal;
use crate::Project;
use crate::analysis::source::SourceFile;
use crate::analysis::symbols::ClassId;
use crate::analysis::syntax::NodeExt;
use crate::analysis::text::{Edit, Editable, edited};
use crate::generate::edit::{
    Draft, LineLimit, ParsedMethod, insert, method_ranges, top_level_class, with_new_lines_formatted,
};
use crate::generate::model::Standalone;
use crate::generate::repair::Proposal;
use crate::verify::build::{Build, Patterns, slashed};

/// Where a module keeps its tests.
pub(super) struct Layout<'a> {
    pub project: &'a Project,
    /// Relative to the project. Without a build it follows from where each source file is.
    test_root: Option<String>,
    encoding: Option<String>,
    patterns: Option<Patterns>,
    /// What Checkstyle is known to allow.
    line_limit: Cell<Option<LineLimit>>,
    /// The file that the user has named.
    pub named: Option<String>,
}

/// A test on its way into a file.
#[derive(Clone, Copy)]
pub(super) struct NewTest<'a> {
    /// The caller's own number for it.
    pub key: usize,
    pub proposal: &'a Proposal,
    /// It goes into a class for exceptional tests, since the usual one did not suit it.
    pub is_apart: bool,
}

pub(super) struct Slot {
    pub key: usize,
    pub file: String,
    /// Qualified.
    pub class: String,
    pub method: String,
    /// From column 0.
    pub text: String,
    pub lines: RangeInclusive<u32>,
}

#[derive(Default)]
pub(super) struct Placement {
    pub changes: Vec<FileChange>,
    pub slots: Vec<Slot>,
    /// Each with the reason why its file cannot take it.
    pub refused: Vec<(usize, String)>,
}

impl Placement {
    pub fn extend(&mut self, other: Self) {
        self.changes.extend(other.changes);
        self.slots.extend(other.slots);
        self.refused.extend(other.refused);
    }

    /// Tells each goal where its test is, and under which name.
    pub fn close(self, goals: &mut [Goal]) -> Vec<FileChange> {
        for Slot { key, file, class, method, text, .. } in self.slots {
            goals[key].place = Some((file, format!("{}.{method}", class.rsplit('.').next().unwrap_or_default())));
            let Some(kept) = &mut goals[key].kept else { continue };
            let named = ParsedMethod::new(&kept.proposal.draft.method)
                .map(|own| kept.proposal.draft.with_method(own.renamed(&method)));
            let alone = named
                .and_then(|draft| kept.proposal.spec.task.destination.standalone(&draft, kept.proposal.has_fixture));
            kept.class = alone.unwrap_or_else(|_| Standalone { name: method, test: text, ..kept.class.clone() });
        }
        self.changes
    }
}

impl<'a> Layout<'a> {
    pub fn new(project: &'a Project, plan: &Plan, module: Option<(&Build, usize)>) -> Self {
        let named = plan.job.query.test_file.as_ref().map(|path| {
            let outside = std::path::absolute(path).ok().filter(|own| own.exists() || own.starts_with(&project.root));
            let file = outside.map(|own| canonical(&own).unwrap_or(own)).unwrap_or_else(|| project.root.join(path));
            file.strip_prefix(&project.root).map_or_else(|_| file.to_string_lossy().into_owned(), slashed)
        });
        let encoding = module.and_then(|(build, module)| build.modules[module].test.encoding.clone());
        let patterns = module.map(|(build, module)| build.modules[module].run.patterns());
        let test_root = module.and_then(|(build, module)| build.test_root(module));
        let line_limit = module.and_then(|(build, module)| build.modules[module].line_limit()).into();
        Self { project, test_root, encoding, patterns, line_limit, named }
    }

    /// Whether that is stricter than it was.
    pub fn keep_within(&self, limit: LineLimit) -> bool {
        let known = self.line_limit.get();
        self.line_limit.set(LineLimit::strictest(known.into_iter().chain([limit])));
        self.line_limit.get() != known
    }

    /// Whether the goal's test could go into a class apart, and is not there yet.
    pub fn can_move(&self, goal: &Goal) -> bool {
        self.named.is_none()
            && !goal.is_apart
            && goal
                .kept
                .as_ref()
                .is_some_and(|kept| !kept.proposal.has_fixture && !kept.proposal.draft.needs.is_fixture)
    }

    /// Places the tests of the goals that have these indices.
    pub fn place_kept(&self, goals: &[Goal], keys: &[usize]) -> Result<Placement> {
        let new_test = |&key: &usize| {
            Some(NewTest { key, proposal: &goals[key].kept.as_ref()?.proposal, is_apart: goals[key].is_apart })
        };
        self.place(&keys.iter().filter_map(new_test).collect::<Vec<_>>())
    }

    /// Gives the new lines of a file the form that they have in `formatted`.
    pub fn reformat(&self, change: &mut FileChange, slots: &mut [Slot], formatted: &[u8]) {
        let mut methods: Vec<_> =
            slots.iter().filter(|slot| slot.file == change.path).map(|slot| slot.method.clone()).collect();
        methods.sort();
        methods.dedup();
        let (methods, encoding) = (Vec::from_iter(methods.iter().map(String::as_str)), self.encoding.as_deref());
        change.after = with_new_lines_formatted(change, formatted, &methods, encoding);
        let text = Editable::new(&change.after, encoding).text;
        let line = |offset: usize| text[..offset].matches('\n').count() as u32 + 1;
        for (method, range) in methods.iter().zip(method_ranges(&change.path, &text, &methods).unwrap_or_default()) {
            let own = slots.iter_mut().filter(|slot| slot.file == change.path && slot.method == *method);
            own.for_each(|slot| slot.lines = line(range.start)..=line(range.end));
        }
    }

    pub fn place(&self, new_tests: &[NewTest]) -> Result<Placement> {
        let mut by_file: BTreeMap<_, Vec<_>> = BTreeMap::new();
        new_tests.iter().for_each(|new_test| by_file.entry(self.home(new_test)).or_default().push(*new_test));
        let mut placement = Placement::default();
        for (path, new_tests) in by_file {
            let file = self.project.root.join(&path);
            let before = file
                .exists()
                .then(|| std::fs::read(&file))
                .transpose()
                .map_err(|error| Error::io("read", &file, error))?;
            match self.fill(&path, before.as_deref(), &new_tests) {
                Ok((after, slots)) => {
                    placement.slots.extend(slots);
                    placement.changes.push(FileChange { path, before, after });
                }
                Err(reason) => placement.refused.extend(
                    new_tests.iter().map(|new_test| (new_test.key, format!("cannot go into {path}: {reason}"))),
                ),
            }
        }
        Ok(placement)
    }

    fn home(&self, new_test: &NewTest) -> String {
        let (symbols, task) = (&self.project.symbols, &new_test.proposal.spec.task);
        let destination = &task.destination;
        let test_root = self.test_root.clone().unwrap_or_else(|| {
            let module = task.target.file.split_once("src/main/").map(|(module, _)| format!("{module}src/test/java"));
            module.unwrap_or_else(|| "test".into())
        });
        let new = |usual: &str| {
            let name = self.patterns.as_ref().map_or(usual.into(), |own| own.name_for(&destination.package, usual));
            let parts = [&*test_root].into_iter().chain(destination.package.split('.')).filter(|part| !part.is_empty());
            parts.map(|part| format!("{part}/")).collect::<String>() + &name + ".java"
        };
        let existing = destination.class.and_then(|class| symbols.file_of(class)).map(|file| file.path.clone());
        match (&self.named, new_test.is_apart) {
            (Some(path), _) => path.clone(),
            // A runner would change how the tests of an existing class run.
            _ if new_test.proposal.draft.needs.is_fixture => new(&destination.free_name),
            (None, true) => new(&format!("{}ExceptionTest", destination.subject)),
            (None, false) => existing.unwrap_or_else(|| new(&destination.name)),
        }
    }

    /// The error says why the file cannot take tests.
    fn fill(&self, path: &str, before: Option<&[u8]>, new_tests: &[NewTest]) -> Result<(Vec<u8>, Vec<Slot>), String> {
        let (symbols, spec) = (&self.project.symbols, &new_tests[0].proposal.spec);
        let name = path.rsplit('/').next().unwrap_or(path).trim_end_matches(".java");
        let saved = before.map(|bytes| Editable::new(bytes, self.encoding.as_deref()));
        let (saved, text) = match saved.filter(|saved| !saved.text.is_empty()) {
            Some(saved) => (saved.clone(), saved.text),
            None => self.new_file(name, new_tests[0].proposal),
        };
        let file = SourceFile::parse(path.into(), text.trim_end_matches('\u{1a}').into())?;
        let class = format!("{}.{name}", file.package).trim_start_matches('.').to_owned();

        // Where one exception passes several throw statements, one test serves them all.
        let unnamed = |draft: &Draft| ParsedMethod::new(&draft.method).map(|method| method.renamed("test"));
        let bodies: Vec<_> = new_tests.iter().map(|new_test| unnamed(&new_test.proposal.draft)).collect();
        let first_like = |at: usize| bodies.iter().position(|body| *body == bodies[at]).unwrap_or(at);
        let distinct: Vec<_> = (0..new_tests.len()).filter(|&at| first_like(at) == at).collect();
        let drafts: Vec<_> = distinct.iter().map(|&at| &new_tests[at].proposal.draft).collect();

        let known = symbols.find_qualified(&class, &file);
        let is_kin = |other: ClassId| known.is_some_and(|own| symbols[other].ancestors.contains(&own));
        let kin: Vec<_> = symbols.class_ids().filter(|&other| is_kin(other)).collect();
        let is_inherited = |method: &str| kin.iter().any(|&class| !symbols.overloads(class, method).is_empty());
        let mut code_style = spec.code_style.clone();
        let limits = [self.line_limit.get(), LineLimit::of_editorconfig(&self.project.root.join(path))];
        code_style.line_limit = LineLimit::strictest(limits.into_iter().flatten());
        let mut insertion = insert(&file, name, &drafts, &code_style, is_inherited)?;
        let after = SourceFile::parse(path.into(), edited(&file.syntax.text, &insertion.edits))?;
        if saved.text.is_empty() {
            insertion.edits = vec![Edit::insert(0, &after.syntax.text)];
        }

        let members = top_level_class(&after, name).map(NodeExt::members).unwrap_or_default();
        let added = &members[members.len().saturating_sub(drafts.len())..];
        let slot = |(at, new_test): (usize, &NewTest)| {
            let at = distinct.binary_search(&first_like(at)).ok()?;
            let ((method, text), node) = (insertion.methods[at].clone(), added.get(at)?);
            let lines = node.position().line..=node.end_position().row as u32 + 1;
            Some(Slot { key: new_test.key, file: path.into(), class: class.clone(), method, text, lines })
        };
        let slots =
            new_tests.iter().enumerate().map(slot).collect::<Option<_>>().ok_or("its class cannot hold methods")?;
        Ok((saved.with_edits(&insertion.edits), slots))
    }

    /// How to save it and what it starts with: the line ends and the licence header of the class under test.
    fn new_file(&self, name: &str, first: &Proposal) -> (Editable, String) {
        let (project, task) = (self.project, &first.spec.task);
        let subject = &project.symbols[project.throws[task.path.throw].file];
        let bytes = std::fs::read(project.root.join(&subject.path)).unwrap_or_default();
        let code = subject.syntax.root().parts().first().map_or(0, |node| node.start_byte());
        let header = Some(&subject.syntax.text[..code]).filter(|header| {
            !subject.package.is_empty()
                && ["licen", "copyright"].iter().any(|word| header.to_lowercase().contains(word))
        });
        let package = Some(&task.destination.package).filter(|package| !package.is_empty());
        let package = package.map(|package| format!("package {package};\n\n")).unwrap_or_default();
        let modifier = if first.draft.method.contains("public void ") { "public " } else { "" };
        let text = format!("{}{package}{modifier}class {name} {{\n}}\n", header.unwrap_or_default());
        (Editable::new(&bytes, self.encoding.as_deref()).blank_like(), text)
    }
}
