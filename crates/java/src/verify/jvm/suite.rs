//! What the existing tests do, and what changed tests do among them.

use std::collections::{HashMap, HashSet};
use std::path::PathBuf;
use std::sync::Arc;

use exlong_base::{Budget, Error, Result, storage};
use exlong_testgen::contain::{NoReply, project_files};
use serde_json::json;

use super::asserting::Sites;
use super::compiler::{Compiled, MAIN_CLASS, compile_request, failed, receive, texts};
use super::runner::{Progression, Runner, test_classes};
use super::{CompileError, Outcome, Runtime, StackFrame, TestRun, Workspace, top_level};
use crate::analysis::symbols::MethodId;
use crate::analysis::text::decode;
use crate::verify::build::slashed;

/// The number is the version of its form.
const BASELINE_FILE: &str = "baseline-2.json";

/// A run of a module's tests as they are.
#[derive(Debug, Clone)]
pub(crate) struct Baseline {
    pub tests: Vec<TestRun>,
    /// The classes that the time did not reach. Asking again goes on with them.
    pub pending: Vec<String>,
    holders: Arc<[MethodId]>,
}

/// A run of a module's tests with some files changed.
#[derive(Debug, Clone, Default)]
pub(crate) struct SuiteRun {
    /// If there are any, nothing was run. A changed file is named as it was given.
    pub errors: Vec<CompileError>,
    pub tests: Vec<TestRun>,
    /// The classes that the time did not reach.
    pub classes_left: usize,
}

impl Baseline {
    /// The passing tests that entered a method which holds a throw, each with its stack from the test down.
    pub fn entering(&self, method: MethodId) -> impl Iterator<Item = (&TestRun, &[StackFrame])> {
        let number = self.holders.iter().position(|&holder| holder == method);
        self.passing().filter_map(move |test| {
            Some((test, &test.entries.iter().find(|entry| Some(entry.method) == number)?.stack[..]))
        })
    }

    pub fn passing(&self) -> impl Iterator<Item = &TestRun> {
        self.tests.iter().filter(|test| test.outcome == Outcome::Passed)
    }

    /// What kept a test from showing here what it does in the user's build, if anything did.
    pub fn why_unrun(&self, class: &str, method: &str, needs_docker: bool) -> Option<String> {
        let own = self.tests.iter().find(|test| test.class == class && test.method == method);
        if own.is_none() && self.pending.iter().any(|own| own == top_level(class)) {
            return Some("the time did not reach it".into());
        }
        let is_set_up = |test: &&TestRun| test.method.is_empty() && [class, top_level(class)].contains(&&*test.class);
        let test = own.or_else(|| self.tests.iter().find(is_set_up))?;
        let failure = test.failure.as_deref().unwrap_or_default().lines().next().unwrap_or_default();
        match (test.outcome, &test.refusal) {
            (Outcome::Passed, _) => None,
            (Outcome::TimedOut | Outcome::Died, _) => Some(format!("it {failure}")),
            (_, Some(refusal)) => Some(format!("it {refusal}")),
            _ if needs_docker && test.method.is_empty() => Some("it needs Docker".into()),
            (Outcome::Failed, _) if !test.has_failed_assertion => Some(format!("it ends in {failure}")),
            _ => None,
        }
    }
}

impl SuiteRun {
    /// The tests that fail now and passed in the baseline, and the classes that fail now as a whole.
    /// One that ran out of time has not failed, since the machine may be busy.
    pub fn regressions(&self, baseline: &Baseline) -> Vec<&TestRun> {
        let passed: HashSet<_> =
            baseline.passing().flat_map(|test| [(&*test.class, &*test.method), (&*test.class, "")]).collect();
        let failed_before: HashSet<_> =
            baseline.tests.iter().filter(|test| test.method.is_empty()).map(|test| &*test.class).collect();
        let is_new = |test: &&TestRun| {
            passed.contains(&(&test.class, &test.method))
                && !(test.method.is_empty() && failed_before.contains(&*test.class))
        };
        self.tests
            .iter()
            .filter(|test| matches!(test.outcome, Outcome::Failed | Outcome::Died))
            .filter(is_new)
            .collect()
    }
}

/// A module's tests with some files changed, ready to run.
pub(crate) struct ChangedSuite<'a> {
    /// If they could not be compiled, the run that says so.
    runner: Result<Runner<'a>, SuiteRun>,
    state: Progression,
}

impl ChangedSuite<'_> {
    /// Runs the top-level classes of these binary names, or else all, in the JVM of any earlier call. The result has the
    /// tests of those calls too.
    pub fn run(&mut self, only: Option<Vec<String>>, budget: &Budget) -> Result<SuiteRun> {
        let runner = match &mut self.runner {
            Ok(runner) => runner,
            Err(unrun) => return Ok(unrun.clone()),
        };
        let all = || test_classes(runner.runtime, &[runner.first[0].clone(), runner.runtime.test_classes()]);
        self.state.pending.extend(only.map_or_else(all, |classes| Ok(classes.into()))?);
        runner.run(&mut self.state, budget)?;
        Ok(SuiteRun { errors: Vec::new(), tests: self.state.tests.clone(), classes_left: self.state.pending.len() })
    }
}

impl Runtime {
    /// Runs the existing tests, in JVMs of their own, unless that has been done. A test that hangs or ends its JVM is
    /// the only one lost.
    pub fn baseline(&self, budget: &Budget) -> Result<Baseline> {
        let mut state = match self.stored_baseline() {
            Some(state) => state,
            None => Progression { pending: test_classes(self, &[self.test_classes()])?, ..Progression::default() },
        };
        state.retry_slow_tests(budget);
        if !state.pending.is_empty() {
            let (workspace, sites) = (Workspace::new(self)?, Sites::new(&self.module.test.roots));
            let task = "running the existing tests";
            let mut runner = Runner {
                runtime: self,
                workspace,
                process: None,
                first: Vec::new(),
                sites,
                skip: HashSet::new(),
                traces_entries: true,
                task,
            };
            let outcome = runner.run(&mut state, budget);
            let file = self.folder.join(BASELINE_FILE);
            storage::write_atomically(&file, |out| {
                serde_json::to_writer(std::io::BufWriter::new(out), &state)
                    .map_err(|error| Error::io("write", &file, error.into()))
            })?;
            outcome?;
        }
        Ok(Baseline { tests: state.tests, pending: state.pending.into(), holders: self.holders.clone() })
    }

    /// Compiles changed or new test files, each given as its path in the project and its bytes as they would be saved.
    /// Tests that hung or ended their JVM in the baseline are left out of its runs.
    pub fn with_changes(&self, changed: &[(&str, &[u8])], budget: &Budget) -> Result<ChangedSuite<'_>> {
        let (workspace, mut sites) = (Workspace::new(self)?, Sites::new(&self.module.test.roots));
        let first = vec![workspace.scratch.path().join("classes")];
        let runner = match self.compile_changed(changed, &workspace, &first[0], &mut sites, budget)? {
            None => Err(SuiteRun { classes_left: changed.len().max(1), ..SuiteRun::default() }),
            Some(errors) if !errors.is_empty() => Err(SuiteRun { errors, ..SuiteRun::default() }),
            Some(_) => {
                let old = self.stored_baseline().into_iter().flat_map(|state| state.tests);
                let skip = old.filter(|test| test.outcome > Outcome::Failed).map(|test| test.name()).collect();
                let task = "running the tests together";
                Ok(Runner { runtime: self, process: None, workspace, first, sites, skip, traces_entries: false, task })
            }
        };
        Ok(ChangedSuite { runner, state: Progression::default() })
    }

    fn stored_baseline(&self) -> Option<Progression> {
        serde_json::from_slice(&std::fs::read(self.folder.join(BASELINE_FILE)).ok()?).ok()
    }

    /// `None` if the time ran out.
    fn compile_changed(
        &self,
        changed: &[(&str, &[u8])],
        workspace: &Workspace,
        output: &PathBuf,
        sites: &mut Sites,
        budget: &Budget,
    ) -> Result<Option<Vec<CompileError>>> {
        std::fs::create_dir(output).map_err(|error| Error::io("create", output, error))?;
        let (tests, mut files) = (&self.module.test, HashMap::new());
        let in_workspace = |path: &PathBuf| PathBuf::from(workspace.moved(&path.to_string_lossy()));
        for &(name, bytes) in changed {
            let path = self.module.copy.in_tree(&self.project_root.join(name));
            let path = path.ok_or_else(|| Error::input(format!("{name} is outside the build")))?;
            let source = decode(bytes, tests.encoding.as_deref());
            sites.replace(name, &source);
            let saved = if tests.is_recoded { source.as_bytes() } else { bytes };
            files.insert(workspace.write(&in_workspace(&path), saved)?, (name.to_owned(), source));
        }
        // A new method may clash with one of a subclass.
        let parents: Vec<_> =
            files.keys().filter_map(|path| Some(format!("extends {}", path.file_stem()?.to_str()?))).collect();
        for root in tests.roots.iter().map(in_workspace).filter(|root| root.is_dir() && !parents.is_empty()) {
            for file in project_files(&root, |_| false)?
                .iter()
                .map(|file| file.path())
                .filter(|path| path.extension().is_some_and(|end| end == "java"))
            {
                let source = decode(&std::fs::read(file).unwrap_or_default(), tests.encoding.as_deref());
                if parents.iter().any(|words| source.contains(words)) {
                    files.entry(file.into()).or_insert((slashed(file.strip_prefix(&root).unwrap_or(file)), source));
                }
            }
        }
        if files.is_empty() {
            return Ok(Some(Vec::new()));
        }

        let mut process = self.launch(workspace, &[], MAIN_CLASS)?;
        process.send(&compile_request(tests, &files.keys().cloned().collect::<Vec<_>>(), output));
        process.send(&json!({"do": "watch", "folders": texts([output]), "class_path": [], "output": ""}));
        let mut errors = Vec::new();
        for _ in 0..2 {
            match receive::<Compiled>(&mut process, budget)? {
                Ok(compiled) => errors.extend(compiled.errors),
                Err(NoReply::TimedOut) => return Ok(None),
                Err(no_reply) => return Err(failed(&process, no_reply)),
            }
        }
        let located = |error: CompileError| match files.get(&PathBuf::from(&error.file)) {
            Some((name, source)) => error.located(name, source),
            None => error,
        };
        Ok(Some(errors.into_iter().map(located).collect()))
    }
}
