//! Running a module's tests as its build would: in one JVM, under one class loader.

use std::collections::{HashMap, HashSet, VecDeque};
use std::path::PathBuf;
use std::time::Duration;

use exlong_base::{Budget, Result};
use exlong_testgen::contain::{NoReply, Process, project_files};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::asserting::Sites;
use super::check::cause_of_death;
use super::compiler::{MAIN_CLASS, failed, receive};
use super::{Runtime, StackFrame, Thrown, Workspace};
use crate::verify::build::slashed;

/// For one test method with all its parameters, and for the set-up of a class.
const TEST_LIMIT: Duration = Duration::from_secs(10);
/// What the first step in a JVM gets besides.
const START_LIMIT: Duration = Duration::from_secs(20);
/// For a test during which a framework starts an application, as Spring does its context.
const APPLICATION_LIMIT: Duration = Duration::from_secs(300);

/// From best to worst.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Outcome {
    Skipped,
    Passed,
    Failed,
    TimedOut,
    Died,
}

/// A test method, with all its parameters.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct TestRun {
    /// The binary name of the class that was run, which may inherit the method.
    pub class: String,
    /// Empty where the class failed as a whole.
    pub method: String,
    pub outcome: Outcome,
    pub failure: Option<String>,
    pub has_failed_assertion: bool,
    /// Of a test that did not pass: what containment refused it. It completes "the test ...".
    pub refusal: Option<String>,
    /// The class through which it was run, if that is another.
    pub suite: Option<String>,
    pub throws: Vec<ThrowRun>,
    pub(super) entries: Vec<Entry>,
}

/// A throw statement that a test ran.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct ThrowRun {
    /// An index into `Project::throws`.
    pub throw: usize,
    /// The binary name of what it threw.
    pub exception: String,
    /// The very object reached an assertion that would fail without it.
    pub asserted: bool,
    /// The frames of the tests and of the module, from the test down to the throw.
    pub stack: Vec<StackFrame>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) struct Entry {
    /// An index into `Runtime::holders`.
    pub method: usize,
    pub stack: Vec<StackFrame>,
}

/// How far a run of some classes has got.
#[derive(Debug, Default, Serialize, Deserialize)]
pub(super) struct Progression {
    pub tests: Vec<TestRun>,
    /// The first may have been begun.
    pub pending: VecDeque<String>,
    /// The tests that have had their second try, as `class#method`.
    #[serde(default)]
    pub retried: HashSet<String>,
}

impl Progression {
    /// A test may have run out of time only because the machine was busy, so a later run tries it once more.
    pub fn retry_slow_tests(&mut self, budget: &Budget) {
        if budget.left() < START_LIMIT + TEST_LIMIT {
            return;
        }
        let is_due = |test: &mut TestRun| test.outcome == Outcome::TimedOut && self.retried.insert(test.name());
        for test in self.tests.extract_if(.., is_due) {
            let class = top_level(&test.class);
            if !self.pending.iter().any(|own| own == class) {
                self.pending.push_back(class.into());
            }
        }
    }
}

#[derive(Deserialize)]
#[serde(tag = "event", rename_all = "snake_case")]
enum Event {
    /// The next class begins.
    Class,
    Started {
        class: String,
        method: String,
    },
    /// A framework is still starting an application.
    Starting,
    Ended(Box<Ended>),
    Done,
}

#[derive(Deserialize)]
struct Ended {
    class: String,
    method: String,
    outcome: Outcome,
    failure: Option<Thrown>,
    /// The first call that containment refused since the last test ended.
    refusal: Option<String>,
    throws: Vec<Caught>,
    entries: Vec<Entry>,
}

#[derive(Deserialize)]
struct Caught {
    throw: usize,
    exception: String,
    site: Option<String>,
    stack: Vec<StackFrame>,
}

/// One run of test classes, through as many JVMs as it takes.
pub(super) struct Runner<'a> {
    pub runtime: &'a Runtime,
    /// The JVM that has run all the classes so far, and can go on with more.
    pub process: Option<Process>,
    pub workspace: Workspace,
    /// Folders of classes that hide the built ones.
    pub first: Vec<PathBuf>,
    pub sites: Sites,
    /// As `class#method`, where an empty method stands for the class.
    pub skip: HashSet<String>,
    pub traces_entries: bool,
    pub task: &'a str,
}

impl Runner<'_> {
    /// Ends with classes still pending if the budget does.
    pub fn run(&mut self, state: &mut Progression, budget: &Budget) -> Result<()> {
        state.pending.retain(|class| !self.skip.contains(&format!("{class}#")));
        let total = state.pending.len();
        let mut outcome = Ok(());
        while !state.pending.is_empty() && !budget.is_spent() && outcome.is_ok() {
            outcome = self.run_in_one_jvm(state, total, budget);
        }
        self.runtime.progress.step(self.task, total, total);
        outcome.and_then(|()| budget.fail_if_interrupted())
    }

    fn run_in_one_jvm(&mut self, state: &mut Progression, total: usize, budget: &Budget) -> Result<()> {
        let name = |class: &str, method: &str| format!("{class}#{method}");
        let mut known: HashMap<_, _> = state.tests.iter().enumerate().map(|(at, test)| (test.name(), at)).collect();
        // A new JVM goes on where a lost one stopped, and no JVM meets a test again that has cost one.
        let is_done = |test: &&TestRun| self.process.is_none() || test.outcome > Outcome::Failed;
        let done = state.tests.iter().filter(is_done).map(TestRun::name);
        let (runtime, skip) = (self.runtime, self.skip.iter().cloned().chain(done).collect::<Vec<_>>());
        let was_used = self.process.is_some();
        let mut process =
            self.process.take().map_or_else(|| runtime.launch(&self.workspace, &self.first, MAIN_CLASS), Ok)?;
        process.send(&runtime.open_request(&self.first));
        process.send(&json!({"do": "suite", "classes": state.pending, "skip": skip,
            "methods": if self.traces_entries { runtime.holders.len() } else { 0 },
            "excluded_groups": runtime.module.run.excluded_groups}));

        let (mut has_begun, mut is_in_test, mut current) = (false, false, (String::new(), String::new()));
        // Mockito, and what is usually used with it, start within the first test.
        let mut first = runtime.mockito_warm_up();
        let (mut limit, mut extra) = (budget.at_most(START_LIMIT), START_LIMIT);
        let (mut application, mut last_refusal) = (budget.at_most(APPLICATION_LIMIT), None);
        let no_reply = loop {
            match receive(&mut process, &limit)? {
                Err(no_reply) => break no_reply,
                Ok(Event::Done) => {
                    state.pending.clear();
                    self.process = Some(process);
                    return Ok(());
                }
                Ok(Event::Starting) if !application.is_spent() => {
                    limit.deadline = limit.deadline.max(budget.at_most(TEST_LIMIT).deadline);
                }
                Ok(Event::Starting) => {}
                Ok(Event::Class) => {
                    application = budget.at_most(APPLICATION_LIMIT);
                    if std::mem::replace(&mut has_begun, true) {
                        state.pending.pop_front();
                    }
                    (is_in_test, limit) = (false, budget.at_most(TEST_LIMIT + std::mem::take(&mut extra)));
                    runtime.progress.step(self.task, total - state.pending.len(), total);
                }
                Ok(Event::Started { class, method }) => {
                    is_in_test = true;
                    if (&class, &method) != (&current.0, &current.1) {
                        (current, limit) = ((class, method), budget.at_most(TEST_LIMIT + std::mem::take(&mut first)));
                    }
                }
                Ok(Event::Ended(ended)) => {
                    is_in_test = false;
                    let mut test = self.test_run(*ended);
                    test.suite = state.pending.front().filter(|own| *own != top_level(&test.class)).cloned();
                    last_refusal = test.refusal.clone().or(last_refusal);
                    if test.refusal.is_none() && test.failure.as_deref().is_some_and(follows_failed_start) {
                        test.refusal.clone_from(&last_refusal);
                    }
                    match known.get(&test.name()) {
                        Some(&at) => state.tests[at].merge(test),
                        None => {
                            known.insert(test.name(), state.tests.len());
                            state.tests.push(test);
                        }
                    }
                }
            }
        };
        if budget.is_spent() {
            return Ok(());
        } else if !has_begun && was_used {
            // A thread that an earlier test left has ended it.
            return Ok(());
        } else if !has_begun {
            return Err(failed(&process, no_reply));
        }
        // Between the parameters of a slow test, it is still that test's fault.
        let is_tests_fault = is_in_test
            || no_reply == NoReply::TimedOut && state.pending.front().is_some_and(|class| current.0.starts_with(class));
        let (class, method) =
            if is_tests_fault { current } else { (state.pending.pop_front().unwrap_or_default(), String::new()) };
        // A runner that cannot leave a test out would meet it again for ever.
        if known.get(&name(&class, &method)).is_some_and(|&at| state.tests[at].outcome > Outcome::Failed) {
            state.pending.pop_front();
        }
        let (outcome, failure) = match no_reply {
            NoReply::TimedOut => (Outcome::TimedOut, format!("takes more than {} s", TEST_LIMIT.as_secs())),
            NoReply::Ended(status) => (Outcome::Died, cause_of_death(&process.output(), status).to_string()),
        };
        runtime.progress.detail(format!("{} {failure}", name(&class, &method).trim_end_matches('#')));
        let at = known.get(&name(&class, &method)).copied();
        let suite = state.pending.front().filter(|own| is_tests_fault && *own != top_level(&class)).cloned();
        let refusal = process.effects().into_iter().find(|effect| effect.is_refused).map(|effect| effect.text);
        let test = TestRun { failure: Some(failure), refusal, suite, ..TestRun::new(class, method, outcome) };
        match at {
            Some(at) => state.tests[at].merge(test),
            None => state.tests.push(test),
        }
        Ok(())
    }

    fn test_run(&mut self, ended: Ended) -> TestRun {
        let Ended { class, method, outcome, failure, refusal, throws, entries } = ended;
        let mut test = TestRun {
            has_failed_assertion: failure.as_ref().is_some_and(Thrown::is_failed_assertion),
            failure: failure.map(|thrown| thrown.to_string()),
            refusal: refusal.filter(|_| outcome != Outcome::Passed),
            entries,
            ..TestRun::new(class, method, outcome)
        };
        for Caught { throw, exception, site, stack } in throws {
            let asserted = outcome == Outcome::Passed
                && site.is_some_and(|site| self.sites.asserts(&site, (&test.class, &test.method)));
            test.add(ThrowRun { throw, exception, asserted, stack });
        }
        test
    }
}

impl TestRun {
    fn new(class: String, method: String, outcome: Outcome) -> Self {
        let (failure, has_failed_assertion, refusal, suite, throws, entries) = Default::default();
        Self { class, method, outcome, failure, has_failed_assertion, refusal, suite, throws, entries }
    }

    pub(super) fn name(&self) -> String {
        format!("{}#{}", self.class, self.method)
    }

    fn merge(&mut self, other: Self) {
        if other.outcome > self.outcome {
            (self.outcome, self.failure) = (other.outcome, other.failure);
            (self.has_failed_assertion, self.refusal) = (other.has_failed_assertion, other.refusal);
        }
        self.suite = self.suite.take().or(other.suite);
        other.throws.into_iter().for_each(|run| self.add(run));
        for entry in other.entries {
            if self.entries.iter().all(|own| own.method != entry.method) {
                self.entries.push(entry);
            }
        }
    }

    /// Each throw is listed once, and as asserted if it ever was.
    fn add(&mut self, run: ThrowRun) {
        match self.throws.iter_mut().find(|own| own.throw == run.throw) {
            Some(own) if run.asserted && !own.asserted => *own = run,
            Some(_) => {}
            None => self.throws.push(run),
        }
    }
}

/// A class or a context that could not start fails later tests too, which do not try again.
fn follows_failed_start(failure: &str) -> bool {
    ["Could not initialize class", "ApplicationContext failure threshold"].iter().any(|words| failure.contains(words))
}

/// Of a binary name.
pub(crate) fn top_level(class: &str) -> &str {
    class.split('$').next().unwrap_or(class)
}

/// The binary names of the classes in these folders that the build would look at for tests, in order.
pub(super) fn test_classes(runtime: &Runtime, folders: &[PathBuf]) -> Result<VecDeque<String>> {
    let (patterns, mut names) = (runtime.module.run.patterns(), Vec::new());
    for folder in folders {
        let files = project_files(folder, |_| false)?;
        let classes = files.iter().filter_map(|file| file.path().strip_prefix(folder).ok());
        let classes = classes
            .filter(|path| path.extension().is_some_and(|end| end == "class"))
            .map(|path| slashed(&path.with_extension("")).replace('/', "."));
        // A nested class is run by its outer one.
        names.extend(classes.filter(|name| patterns.takes(name) && !name.contains(['$', '-'])));
    }
    names.sort();
    names.dedup();
    Ok(names.into())
}
