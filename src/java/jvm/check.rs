//! Checking one test in a warm JVM.

use std::time::Duration;

use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::asserting::{Sites, weakness};
use super::compiler::{Compiled, MAIN_CLASS, failed, options, receive, texts};
use super::verdict::Run;
use super::{Defect, Outcome, Runtime, StackFrame, Verdict, Workspace, top_level};
use crate::Result;
use crate::contain::{Process, Silence};
use crate::java::Project;
use crate::java::build::Build;
use crate::refine::Budget;

/// A cold compiler on a busy machine is no fault of the test.
const COMPILE_LIMIT: Duration = Duration::from_secs(120);
/// What a JVM gets, beyond a test's limit, to say where the test is stuck.
const GRACE: Duration = Duration::from_secs(3);
/// What the first run in a JVM gets for loading the framework.
const WARM_UP: Duration = Duration::from_secs(2);

/// Libraries may keep the classes of past tests, and no later test should pay for that.
const RUNS_PER_PROCESS: usize = 2000;
/// It has the constructs of a usual test, so that compiling it loads most of javac.
const WARM_UP_SOURCE: &str = "class WarmUp { @Deprecated void run() { Runnable call = () -> String.valueOf(1); } }";

/// A test to check.
#[derive(Debug, Clone, Copy)]
pub(in crate::java) struct Trial<'a> {
    /// The binary name: `demo.CountingTest`, or `demo.CountingTest$Nested`.
    pub class: &'a str,
    /// The whole file. It hides any existing class of its name.
    pub source: &'a str,
    pub method: &'a str,
    /// An index into `Project::throws`.
    pub throw: usize,
    /// For each run.
    pub timeout: Duration,
    /// How often it has to pass. `verified` takes [`Trial::RUNS`].
    pub runs: usize,
}

impl Trial<'_> {
    pub const RUNS: usize = 3;
}

/// Checks the tests of one module. A test that ends or spoils its process costs a new one, and nothing else.
pub(in crate::java) struct Jvm {
    pub runtime: Runtime,
    workspace: Workspace,
    process: Option<Process>,
    /// How many tests the process has run, and whether one has left a thread in it.
    runs: usize,
    is_spoilt: bool,
    /// Only its Ctrl-C flag counts.
    budget: Budget,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum Reply {
    Stuck { stuck: Vec<StackFrame> },
    Ran(Box<Run>),
}

impl Jvm {
    /// The budget limits the instrumenting. After that, only its Ctrl-C flag ends a check.
    pub fn start(project: &Project, build: &Build, module: usize, budget: &Budget) -> Result<Self> {
        let runtime = Runtime::prepare(project, build, module, budget)?;
        let workspace = Workspace::new(&runtime)?;
        let budget = Budget::new(None, budget.interrupt.clone());
        let mut jvm = Self { runtime, workspace, process: None, runs: 0, is_spoilt: false, budget };
        jvm.process()?;
        Ok(jvm)
    }

    /// An error is Ctrl-C, or a JVM that cannot run at all; never a fault of the test.
    pub fn check(&mut self, trial: &Trial) -> Result<Verdict> {
        let mut verdict = self.compile_and_run(trial)?;
        if self.is_spoilt || self.runs >= RUNS_PER_PROCESS {
            self.process = None;
        }
        // Here it harms a copy. In the user's build it would harm the project.
        if let Some(file) = verdict.defect.is_none().then(|| self.workspace.harmed()).flatten() {
            verdict.defect = Some(Defect::Unportable(format!("changes or deletes {}", file.display())));
        }
        if verdict.compiles() && !self.workspace.reset()? {
            self.process = None;
        }
        // A new JVM starts while the caller thinks.
        self.process()?;
        Ok(verdict)
    }

    fn compile_and_run(&mut self, trial: &Trial) -> Result<Verdict> {
        let declared = match &self.runtime.throws[trial.throw] {
            Ok(names) => names.clone(),
            Err(reason) => return Ok(Verdict::of(Defect::Unobservable(reason.clone()))),
        };
        let mut sites = Sites::new(&self.runtime.module.test.roots);
        sites.replace(&path_of(trial.class), trial.source);
        if let Err(defect) = self.compile(trial)? {
            return Ok(Verdict::of(defect));
        }
        let first = match self.run(trial, None)? {
            Ok(run) => run,
            Err(defect) => return Ok(Verdict::of(defect)),
        };
        let (passed, arrived) = (first.outcome == Some(Outcome::Passed), first.arrived(trial.throw).cloned());
        let (thrown, defect) = match first.judge(trial.throw, &declared, &mut sites) {
            Err(defect) => (first.target.clone(), Some(defect)),
            Ok(asserted) => {
                let ordinals: Vec<_> = asserted.iter().flat_map(|caught| caught.ordinals.clone()).collect();
                let thrown = asserted[0].thrown.clone();
                let defect = match weakness(trial.source, trial.method, &thrown, &declared) {
                    Some(reason) => Some(Defect::NotAsserted(reason)),
                    None => self.confirm(trial, &declared, &ordinals, &mut sites)?.err(),
                };
                (Some(thrown), defect)
            }
        };
        Ok(Verdict { defect, passed, thrown, arrived })
    }

    /// The remaining runs, and one that must fail, in which the target throws a supertype of what was asserted.
    fn confirm(
        &mut self,
        trial: &Trial,
        declared: &[String],
        ordinals: &[u32],
        sites: &mut Sites,
    ) -> Result<Result<(), Defect>> {
        for _ in 1..trial.runs {
            let run = self.run(trial, None)?;
            if let Err(defect) = run.and_then(|run| run.judge(trial.throw, declared, sites).map(drop)) {
                return Ok(Err(Defect::Flaky(defect.into())));
            }
        }
        Ok(match self.run(trial, Some((ordinals, declared)))? {
            Ok(run) if run.outcome == Some(Outcome::Failed) => Ok(()),
            Ok(_) => Err(Defect::NotAsserted("it would also pass if another type were thrown".into())),
            Err(defect) => Err(defect),
        })
    }

    fn compile(&mut self, trial: &Trial) -> Result<Result<(), Defect>> {
        let path = path_of(trial.class);
        let request = self.compile_request(&path, trial.source);
        // A thread that an earlier test left unnoticed may have ended the JVM, so a new one gets a second try.
        let was_used = self.runs > 0;
        let errors = match self.ask::<Compiled>(&request, COMPILE_LIMIT)? {
            Ok(compiled) => compiled.errors,
            Err(silence) => {
                let process = self.process.take().expect("it was just asked");
                self.runs = 0;
                return match silence {
                    Silence::TimedOut => Ok(Err(Defect::TimedOut(Vec::new()))),
                    _ if was_used => self.compile(trial),
                    _ => Err(failed(&process, silence)),
                };
            }
        };
        let errors: Vec<_> = errors.into_iter().map(|error| error.located(&path, trial.source)).collect();
        Ok(if errors.is_empty() { Ok(()) } else { Err(Defect::DoesNotCompile(errors)) })
    }

    fn compile_request(&self, path: &str, source: &str) -> Value {
        let (module, tests) = (&self.runtime.module, &self.runtime.module.test);
        let mut options = options(tests);
        // What other processors generate is compiled already, and merely looking for them takes long.
        if !source.contains("lombok") {
            options.retain(|option| !option.starts_with("-proc:"));
            options.push("-proc:none");
        }
        let own = [self.runtime.test_classes(), self.runtime.main_classes()];
        let libraries = tests
            .class_path
            .iter()
            .filter(|entry| !tests.outputs.contains(entry) && !module.main.outputs.contains(entry));
        let file = tests.roots.first().unwrap_or(&module.folder).join(path);
        json!({"do": "compile", "class_path": texts(own.iter().chain(libraries)), "options": options,
            "path": file.to_string_lossy(), "source": source})
    }

    /// `replace` has the runs of the target that throw a lookalike, and the names of the type that it must not have.
    fn run(&mut self, trial: &Trial, replace: Option<(&[u32], &[String])>) -> Result<Result<Run, Defect>> {
        let limit =
            trial.timeout.min(Duration::from_secs(86_400)) + if self.runs > 0 { Duration::ZERO } else { WARM_UP };
        let (ordinals, declared) = replace.unzip();
        let request = json!({"do": "trial", "class": trial.class, "method": trial.method, "throw": trial.throw,
            "millis": limit.as_millis() as u64, "replace": ordinals, "declared": declared});
        let reply = self.ask(&request, limit + GRACE)?;
        self.runs += 1;
        let output = match &reply {
            Ok(Reply::Ran(run)) => {
                self.is_spoilt |= !run.clean;
                String::new()
            }
            _ => self.process.take().map(|process| process.output()).unwrap_or_default(),
        };
        Ok(match reply {
            Ok(Reply::Ran(run)) => Ok(*run),
            Ok(Reply::Stuck { stuck }) => Err(Defect::TimedOut(stuck)),
            Err(Silence::TimedOut) => Err(Defect::TimedOut(Vec::new())),
            Err(Silence::Ended(status)) => Err(Defect::Died(cause_of_death(&output, status))),
        })
    }

    fn ask<T: DeserializeOwned>(&mut self, request: &Value, limit: Duration) -> Result<Result<T, Silence>> {
        let budget = self.budget.at_most(limit);
        let process = self.process()?;
        process.send(request);
        receive(process, &budget)
    }

    fn process(&mut self) -> Result<&mut Process> {
        if self.process.is_none() {
            let mut process = self.runtime.launch(&self.workspace, &[], MAIN_CLASS)?;
            process.send(&self.runtime.open_request(&[]));
            process.send(&json!({"do": "warm", "with": self.compile_request("WarmUp.java", WARM_UP_SOURCE)}));
            (self.process, self.runs, self.is_spoilt) = (Some(process), 0, false);
        }
        Ok(self.process.as_mut().expect("it was just started"))
    }
}

pub(super) fn cause_of_death(output: &str, status: std::process::ExitStatus) -> String {
    match output.contains("java.lang.OutOfMemoryError") {
        true => "runs out of memory".into(),
        false => format!("ends the JVM ({status})"),
    }
}

/// From the source root.
fn path_of(class: &str) -> String {
    top_level(class).replace('.', "/") + ".java"
}
