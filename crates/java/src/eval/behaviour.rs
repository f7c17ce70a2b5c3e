//! What a generated test does when it is compiled and run, in the terms of exLong's run-time metrics.

use std::collections::{BTreeMap, HashMap};
use std::path::Path;
use std::time::Duration;

use exlong_base::digest::Digest;
use exlong_base::{Budget, Result};
use exlong_completion::dataset::{Target, TestClass};
use exlong_testgen::{RunJournal, RunKey};
use serde::{Deserialize, Serialize};
use serde_json::json;
use tree_sitter::Node;

use crate::Project;
use crate::analysis::source::SourceFile;
use crate::analysis::symbols::ClassId;
use crate::analysis::syntax::{NodeExt, Syntax, is_class_declaration};
use crate::analysis::testing::{expectations, is_test_method};
use crate::analysis::text::{Edit, edited};
use crate::generate::edit::ParsedMethod;
use crate::generate::method_end::method_name;
use crate::verify::build::Build;
use crate::verify::jvm::{Defect, Jvm, Thrown, Trial};

/// A test to be scored.
pub(crate) struct Entry<'a> {
    pub target: &'a Target,
    pub class: Option<&'a TestClass>,
    pub test: &'a str,
    /// A whole class with the test in it, which takes the place of `class`.
    pub source: Option<&'a str>,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(crate) struct Behaviour {
    pub compiles: bool,
    /// It says that it expects the target's exception.
    pub expects: bool,
    pub passes: bool,
    /// The exception that reached it came from the target.
    pub covers: bool,
    /// The first of these that it lacks, in words.
    pub reason: Option<String>,
}

/// The tests that have been run, by a digest of each with its project's sources. Samples and runs repeat one another a
/// great deal, and an interrupted evaluation goes on from here.
pub(crate) struct BehaviourCache {
    known: HashMap<String, Result<Behaviour, String>>,
    journal: RunJournal<(String, Result<Behaviour, String>)>,
}

impl BehaviourCache {
    /// `settings` tells one evaluation from another.
    pub fn open(settings: &str) -> Result<Self> {
        let (journal, entries) = RunJournal::open(&RunKey::default(), &format!("eval 1 {settings}"))?;
        Ok(Self { known: entries.into_iter().collect(), journal })
    }

    pub fn len(&self) -> usize {
        self.known.len()
    }

    /// The next evaluation runs every test anew.
    pub fn close(self) {
        self.journal.discard();
    }
}

/// A test in its file.
struct Placed {
    source: String,
    class: String,
    method: String,
    expected: Vec<String>,
}

/// For each entry its behaviour, or why no test of its target can be run.
pub(crate) fn behaviours(
    project: &Project,
    entries: &[Entry],
    class_path: Option<&str>,
    variables: &exlong_testgen::Variables,
    timeout: Duration,
    cache: &mut BehaviourCache,
    budget: &Budget,
) -> Result<Vec<Result<Behaviour, String>>> {
    let build = Build::discover(project, class_path, variables, budget)?.ok_or_else(|| Build::why_none(project))?;
    let reread = project.as_built(&build, budget)?;
    let project = reread.as_ref().unwrap_or(project);
    let mut behaviours =
        vec![Err("the project has no such file with a throw, or does not build it".to_owned()); entries.len()];
    let mut modules = BTreeMap::new();
    for (number, entry) in entries.iter().enumerate() {
        let Some((throw, is_exact)) = throw_of(project, entry.target) else { continue };
        let file = &project.symbols[project.throws[throw].file].path;
        let Some(module) = build.module_of(file) else { continue };
        let caller = caller_of(project, entry).unwrap_or(file);
        let (_, work) = modules
            .entry((module, build.module_of(caller)))
            .or_insert_with(|| (build.joined(caller, file), Vec::new()));
        work.push((number, throw, is_exact));
    }
    let (task, total, mut done) =
        (format!("running tests in {}", project.name()), modules.values().map(|(_, work)| work.len()).sum(), 0);
    let sources = Digest::of_parts(project.symbols.files.iter().map(|file| &file.syntax.text)).hex();
    for ((module, caller), (joined, work)) in modules {
        let (build, module) = joined.as_ref().zip(caller).unwrap_or((&build, module));
        let mut jvm = Jvm::start(project, build, module, budget)?;
        for (number, throw, is_exact) in work {
            budget.fail_if_interrupted()?;
            let entry = &entries[number];
            let Entry { target, class, test, source } = entry;
            let key = json!([project.name(), sources, target.id, target.exception, class, test, source]);
            let key = Digest::of(key.to_string()).hex();
            if !cache.known.contains_key(&key) {
                let line = (key.clone(), entry.behaviour(&mut jvm, throw, is_exact, timeout)?);
                cache.journal.append(&line)?;
                cache.known.extend([line]);
            }
            behaviours[number] = cache.known[&key].clone();
            done += 1;
            project.progress.step(&task, done, total);
        }
    }
    Ok(behaviours)
}

/// A file of the module that the test belongs to, which may depend on that of the throw.
fn caller_of<'a>(project: &'a Project, entry: &Entry<'a>) -> Option<&'a String> {
    let (symbols, file) = (&project.symbols, &entry.target.stack.first()?.file);
    let is_its = |&class: &ClassId| entry.class.is_some_and(|own| own.class == symbols[class].binary_name);
    let homes: Vec<_> = symbols.class_ids().filter(is_its).filter_map(|class| symbols.file_of(class)).collect();
    Some(match homes[..] {
        [only] => &only.path,
        _ => file,
    })
}

/// The target's throw statement, and `true`. exLong's targets are the lines that make an exception, which may hold
/// none: then it is another of that file, and `false`.
fn throw_of(project: &Project, target: &Target) -> Option<(usize, bool)> {
    let path = |throw: usize| &project.symbols[project.throws[throw].file].path;
    let in_file = |&throw: &usize| Path::new(path(throw)).ends_with(&target.file);
    let mut throws: Vec<_> = (0..project.throws.len()).filter(in_file).collect();
    throws.sort_by_key(|&throw| *path(throw) != target.file);
    let of_kind = throws.iter().copied().filter(|&throw| project.throws[throw].kind() == target.kind);
    let on_line = of_kind.filter(|&throw| project.lines(throw).contains(&target.line));
    // Two on one line differ in their ids.
    let is_named = |&throw: &usize| target.id.starts_with(&format!("{}@", project.throw_id(throw)));
    let exact = on_line.clone().find(is_named).or_else(|| on_line.clone().next());
    exact.map(|throw| (throw, true)).or(throws.first().map(|&throw| (throw, false)))
}

impl Entry<'_> {
    fn behaviour(
        &self,
        jvm: &mut Jvm,
        throw: usize,
        is_exact: bool,
        timeout: Duration,
    ) -> Result<Result<Behaviour, String>> {
        let Some(Placed { source, class, method, expected }) = self.placed() else {
            let reason = if self.test.is_empty() { "there is no test" } else { "it is not a Java method" };
            return Ok(Ok(Behaviour { reason: Some(reason.into()), ..Behaviour::default() }));
        };
        let verdict =
            jvm.check(&Trial { class: &class, source: &source, method: &method, throw, timeout, is_varied: false })?;
        if let Some(Defect::Unobservable(reason)) = verdict.defect {
            return Ok(Err(reason));
        }
        let is_targets = |thrown: &&Thrown| {
            let top = thrown.frames.first().zip(self.target.stack.last());
            (is_exact && thrown.throws.contains(&throw))
                || top.is_some_and(|(top, own)| top.class == own.class && top.line == own.line)
        };
        let arrived = verdict.arrived.as_ref().filter(is_targets);
        // With no prompt to name the exception, a test may name its class in place of the throw's static type.
        let actual = arrived.filter(|_| self.source.is_some()).and_then(|thrown| thrown.names().next());
        // A request's test names a status or a cause, and no exception that it expects.
        let in_request =
            |thrown: &Thrown| thrown.frames.iter().any(|frame| frame.class.ends_with(".TestDispatcherServlet"));
        let expects = verdict.is_verified() && arrived.is_some_and(in_request)
            || expected.iter().any(|name| *name == self.target.exception || Some(name.as_str()) == actual);
        let (compiles, passes, covers) = (verdict.compiles(), verdict.passed, arrived.is_some());
        let reason = match &verdict.defect {
            _ if compiles && !expects => Some(format!("it does not expect {}", self.target.exception)),
            _ if passes && covers => None,
            defect => Some(defect.as_ref().map_or("it covers another throw".into(), |defect| format!("it {defect}"))),
        };
        Ok(Ok(Behaviour { compiles, expects, passes, covers, reason }))
    }

    fn placed(&self) -> Option<Placed> {
        let method = method_name(self.test)?;
        let source = match self.source {
            Some(source) => source.to_owned(),
            None => in_context(self.test, self.class?)?,
        };
        let file = SourceFile::parse(String::new(), source).ok()?;
        let syntax = &file.syntax;
        let is_it = |&node: &Node| node.kind() == "method_declaration" && syntax.field_text(node, "name") == method;
        let members = syntax.classes.iter().flat_map(|class| syntax.node(class).members());
        let declaration =
            members.filter(is_it).max_by_key(|&node| (is_test_method(syntax, node), node.start_byte()))?;
        let classes =
            std::iter::successors(declaration.parent(), Node::parent).filter(|node| is_class_declaration(node.kind()));
        let mut names: Vec<_> = classes.map(|class| syntax.field_text(class, "name")).collect();
        names.reverse();
        let class = format!("{}.{}", file.package, names.join("$")).trim_start_matches('.').to_owned();
        let expectations =
            expectations(syntax, declaration).into_iter().filter(|_| is_test_method(syntax, declaration));
        let expected = expectations.flat_map(|expectation| expectation.exceptions).collect();
        Some(Placed { source: syntax.text.clone(), class, method, expected })
    }
}

/// The class with the method at its end. As in exLong, it may throw any exception, and nothing else is mended.
fn in_context(method: &str, class: &TestClass) -> Option<String> {
    let context = Syntax::parse(class.context.clone()).ok()?;
    let name = class.class.rsplit(['.', '$']).next()?;
    let classes = context.classes.iter().map(|span| context.node(span));
    let end =
        classes.clone().find(|&node| context.field_text(node, "name") == name).or(classes.clone().next())?.end_byte()
            - 1;
    let method = ParsedMethod::new(method).ok()?;
    // A method that declares `Throwable` may need it.
    let declared = method.node().part("throws").map(|clause| method.syntax.text_of(clause)["throws".len()..].trim());
    let edit = method.declaring(&declared.map_or("Exception".into(), |own| format!("{own}, Exception")));
    Some(edited(&context.text, &[Edit::insert(end, format!("\n{}\n", method.edited(&[edit])))]))
}
