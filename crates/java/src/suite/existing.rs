//! The existing tests that our own run misjudges: those that the build does not run, and those that we cannot.

use std::collections::BTreeSet;

use exlong_base::{Budget, Result};
use exlong_testgen::contain;

use super::work::Work;
use crate::analysis::symbols::MethodId;
use crate::mine::expected_throws;
use crate::verify::build::{Request, Verifier, write_file};
use crate::verify::jvm::{Baseline, Outcome, TestRun, top_level};
use crate::{Framework, ReasonCode};

/// So many classes are named in a notice.
const MOST_NAMED: usize = 8;

impl Work<'_> {
    /// Marks as skipped the tests that assert a throw, but that the build does not run. The build is asked only if it
    /// has a setting that may leave them out.
    pub fn discount_idle_tests(&self, baseline: &mut Baseline, budget: &Budget) -> Result<()> {
        let (symbols, module) = (&self.project.symbols, self.module());
        let is_in_doubt = |test: &TestRun| {
            let framework = || {
                let class = symbols.class_ids().find(|&class| symbols[class].binary_name == test.class)?;
                Framework::of_file(symbols.file_of(class)?)
            };
            test.throws.iter().any(|run| run.asserted) && module.run.may_leave_out(framework)
        };
        let roots = baseline.passing().filter(|test| is_in_doubt(test));
        let classes: BTreeSet<_> =
            roots.map(|test| test.suite.clone().unwrap_or(top_level(&test.class).into())).collect();
        let Some(run) = self.run_by_build(classes, budget)? else { return Ok(()) };
        let mut idle = BTreeSet::new();
        for test in baseline.tests.iter_mut().filter(|test| test.outcome == Outcome::Passed && is_in_doubt(test)) {
            if !run.contains(&(top_level(&test.class).into(), test.method.clone())) {
                test.outcome = Outcome::Skipped;
                idle.insert(top_level(&test.class).to_owned());
            }
        }
        if !idle.is_empty() {
            let line = format!("your build does not run some tests of {}, so they do not count", listed(idle));
            self.project.progress.notice(line);
        }
        Ok(())
    }

    /// Each test of these classes that the build runs, as its top-level class and its method. `None` if it cannot say.
    fn run_by_build(&self, classes: BTreeSet<String>, budget: &Budget) -> Result<Option<BTreeSet<(String, String)>>> {
        let (module, progress) = (self.module(), &self.project.progress);
        let key = contain::key_of(classes.iter().chain([&module.folder.display().to_string()]));
        let file = module.copy.derived.join(format!("run-by-build-{key}.json"));
        if classes.is_empty() {
            return Ok(None);
        } else if let Some(run) = std::fs::read(&file).ok().and_then(|bytes| serde_json::from_slice(&bytes).ok()) {
            return Ok(Some(run));
        }
        let Some(verifier) = Verifier::new(self.build, self.module)? else { return Ok(None) };
        progress.notice(format!("asking {} which of the existing tests it runs", verifier.tool()));
        let request = Request { classes: [(self.module, classes)].into(), ..Request::default() };
        let report = verifier.run(&request, budget)?.and_then(|report| match report.failures.first() {
            Some(failure) => {
                progress.detail(format!("{}\n{}", failure.message, failure.output));
                Err(format!("{} fails", failure.step()))
            }
            None => Ok(report),
        });
        let report = report.inspect_err(|why| progress.notice(format!("taking them all to run, since {why}")));
        let Ok(report) = report else { return Ok(None) };
        let run = report.tests.iter().filter(|test| test.outcome != Outcome::Skipped);
        let run: BTreeSet<_> = run.map(|test| (top_level(&test.class).to_owned(), test.method().to_owned())).collect();
        write_file(&file, serde_json::json!(run).to_string().as_bytes())?;
        Ok(Some(run))
    }

    /// Leaves the goals that a test seems to have which cannot be run here, and names the tests that containment stops.
    pub fn respect_unrun_tests(&mut self, baseline: &Baseline) {
        let (project, symbols) = (self.project, &self.project.symbols);
        let stopped = baseline.tests.iter().filter_map(|test| Some((top_level(&test.class), test.refusal.as_ref()?)));
        if let Some((_, example)) = stopped.clone().next() {
            let classes = listed(stopped.map(|(class, _)| class.to_owned()).collect());
            project.progress.notice(format!("containment stops existing tests in {classes}; the first {example}"));
        }
        let why_unrun = |method: MethodId| {
            let (own, name) = (symbols[method].class, &*symbols[method].name);
            let file = symbols.file_of(own).filter(|file| self.build.module_of(&file.path) == Some(self.module));
            let mut hosts =
                symbols.class_ids().filter(|&class| class == own || symbols[class].ancestors.contains(&own));
            let needs_docker = file?.imports.iter().any(|import| import.name.starts_with("org.testcontainers."));
            hosts.find_map(|class| baseline.why_unrun(&symbols[class].binary_name, name, needs_docker))
        };
        for (method, why, throws) in project.pool.install(|| expected_throws(project, why_unrun)) {
            let name = format!("{}.{}", symbols[symbols[method].class].name, symbols[method].name);
            for goal in self.goals.iter_mut().filter(|goal| goal.skipped.is_none() && throws.contains(&goal.throw)) {
                let reason = format!("{name} seems to test it already, but cannot be run here: {why}");
                goal.skipped = Some(ReasonCode::UnrunTest.because(reason));
            }
        }
    }
}

fn listed(classes: BTreeSet<String>) -> String {
    let more = classes.len().saturating_sub(MOST_NAMED);
    let names = Vec::from_iter(classes.into_iter().take(MOST_NAMED)).join(", ");
    if more == 0 { names } else { format!("{names} and {more} more") }
}
