//! Checking one test in a warm JVM.

use std::time::Duration;

use exlong_base::{Budget, Result};
use exlong_testgen::contain::{Effect, EffectKind, NoReply, Process};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::asserting::{Sites, weakness};
use super::compiler::{Compiled, MAIN_CLASS, failed, options, receive, texts};
use super::surroundings::{self, Variation};
use super::verdict::{Catch, NO_STATUS, Run};
use super::{Defect, Outcome, Runtime, StackFrame, Verdict, Workspace, top_level};
use crate::Project;
use crate::verify::build::Build;

/// A cold compiler on a busy machine is no fault of the test.
const COMPILE_LIMIT: Duration = Duration::from_secs(120);
/// What a JVM gets, beyond a test's limit, to say where the test is stuck.
const GRACE: Duration = Duration::from_secs(3);
/// What the first run in a JVM gets for loading the framework.
const WARM_UP: Duration = Duration::from_secs(2);
const THREAD_WAIT: Duration = Duration::from_secs(1);

/// Libraries may keep the classes of past tests, and no later test should pay for that.
const RUNS_PER_PROCESS: usize = 2000;
/// It has the constructs of a usual test, so that compiling it loads most of javac.
const WARM_UP_SOURCE: &str = "class WarmUp { @Deprecated void run() { Runnable call = () -> String.valueOf(1); } }";

/// A test to check.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Trial<'a> {
    /// The binary name: `demo.CountingTest`, or `demo.CountingTest$Nested`.
    pub class: &'a str,
    /// The whole file. It hides any existing class of its name.
    pub source: &'a str,
    pub method: &'a str,
    /// An index into `Project::throws`.
    pub throw: usize,
    /// For each run.
    pub timeout: Duration,
    /// It also has to pass in other surroundings, as `verified` demands.
    pub is_varied: bool,
}

/// Checks the tests of one module. A test that ends or spoils its process costs a new one, and nothing else.
pub(crate) struct Jvm {
    pub runtime: Runtime,
    /// Made when it is first needed, as the process is.
    workspace: Option<Workspace>,
    process: Option<Process>,
    /// How many tests the process has run, and whether one has left a thread in it.
    runs: usize,
    is_spoilt: bool,
    has_mockito: bool,
    /// Only its Ctrl-C flag counts.
    budget: Budget,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum Reply {
    Stuck {
        stuck: Vec<StackFrame>,
    },
    Ran(Box<Run>),
    /// The test is still starting its application, which does not count against it.
    Starting {
        #[serde(rename = "starting")]
        _is_so: bool,
    },
}

impl Jvm {
    /// The budget limits the instrumenting. After that, only its Ctrl-C flag ends a check.
    pub fn start(project: &Project, build: &Build, module: usize, budget: &Budget) -> Result<Self> {
        let mut jvm = Self::new(Runtime::prepare(project, build, module, budget)?, budget);
        jvm.warm_up().map(|()| jvm)
    }

    /// It has a process and a copy of the project of its own, once it is used.
    pub fn new(runtime: Runtime, budget: &Budget) -> Self {
        let budget = Budget::new(None, budget.cancel.clone());
        Self { runtime, workspace: None, process: None, runs: 0, is_spoilt: false, has_mockito: false, budget }
    }

    /// Starts its process, and does not wait for it.
    pub fn warm_up(&mut self) -> Result<()> {
        self.process().map(drop)
    }

    /// Whether the code under test gets a value that must be written nowhere.
    pub fn has_secrets(&mut self) -> Result<bool> {
        Ok(self.workspace()?.has_secrets())
    }

    /// An error is Ctrl-C, or a JVM that cannot run at all; never a fault of the test.
    pub fn check(&mut self, trial: &Trial) -> Result<Verdict> {
        let verdict = self.compile_and_run(trial)?;
        if self.is_spoilt || self.runs >= RUNS_PER_PROCESS {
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
        // Those of the compiler are not the test's.
        self.process()?.effects();
        let first = match self.run(trial, &Variation::default())? {
            Ok(run) => run,
            Err(defect) => return Ok(Verdict::of(defect)),
        };
        let (passed, arrived) = (first.outcome == Some(Outcome::Passed), first.arrived(trial.throw).cloned());
        let (thrown, defect) = match first.judge(trial, &declared, &mut sites) {
            Err(defect) => (first.target.clone(), Some(first.lacking_variable(&self.runtime).unwrap_or(defect))),
            Ok(asserted) => {
                let thrown = asserted[0].thrown.clone();
                let defect = match weakness(trial.source, trial.method, &thrown, &declared)
                    .filter(|_| !asserted[0].is_status())
                {
                    Some(reason) => Some(Defect::NotAsserted(reason)),
                    None => self.confirm(trial, &first, &declared, &asserted, &mut sites)?.err(),
                };
                (Some(thrown), defect)
            }
        };
        Ok(Verdict { defect, passed, thrown, arrived })
    }

    /// A run that must fail, in which the target throws a supertype of what was asserted; then those that must pass.
    fn confirm(
        &mut self,
        trial: &Trial,
        first: &Run,
        declared: &[String],
        asserted: &[&Catch],
        sites: &mut Sites,
    ) -> Result<Result<(), Defect>> {
        let ordinals: Vec<_> = asserted.iter().flat_map(|caught| caught.ordinals.clone()).collect();
        // One handler may give a whole family of exceptions the same status, so there the substitute is unrelated.
        let is_status = asserted.iter().all(|caught| caught.is_status());
        let unlike = Some(declared).filter(|_| !is_status);
        if is_status {
            match self.run(trial, &Variation { wrong_status: true, ..Variation::default() })? {
                Ok(run) if run.outcome != Some(Outcome::Failed) => {
                    return Ok(Err(Defect::NotAsserted(NO_STATUS.into())));
                }
                Ok(_) => {}
                Err(defect) => return Ok(Err(defect)),
            }
        }
        let variation = Variation { replace: Some(&ordinals), declared: unlike, ..Variation::default() };
        Ok(match self.run(trial, &variation)? {
            Ok(run) if run.outcome != Some(Outcome::Failed) => {
                Err(Defect::NotAsserted("it would also pass if another type were thrown".into()))
            }
            Ok(_) if trial.is_varied => {
                let runtime = self.runtime.clone();
                let mut lingers = false;
                let mut judged = |variation: &Variation| {
                    let run = self.run(trial, variation)?;
                    lingers |= run.as_ref().is_ok_and(|run| run.left_threads);
                    Ok(run.map(|run| (run.judge(trial, declared, sites).err(), run)))
                };
                match surroundings::vary(&runtime, first, trial.timeout, &mut judged)? {
                    Ok(()) if lingers => self.wait_for_threads(),
                    outcome => outcome,
                }
            }
            run => run.map(drop),
        })
    }

    /// For a test that leaves threads behind each time, which in a build would go on while other tests run.
    fn wait_for_threads(&mut self) -> Result<(), Defect> {
        std::thread::sleep(THREAD_WAIT);
        self.is_spoilt = true;
        let effect = self.process.as_ref().and_then(|process| process.effects().into_iter().next());
        effect.map_or(Ok(()), |effect| Err(Defect::Effect(format!("leaves a thread that {}", effect.text))))
    }

    fn compile(&mut self, trial: &Trial) -> Result<Result<(), Defect>> {
        let path = path_of(trial.class);
        let request = self.compile_request(&path, trial.source);
        // A thread that an earlier test left unnoticed may have ended the JVM, so a new one gets a second try.
        let was_used = self.runs > 0;
        let errors = match self.ask::<Compiled>(&request, COMPILE_LIMIT)? {
            Ok(compiled) => compiled.errors,
            Err(no_reply) => {
                let process = self.process.take().expect("it was just asked");
                return match no_reply {
                    NoReply::TimedOut => Ok(Err(Defect::TimedOut(Vec::new()))),
                    _ if was_used => self.compile(trial),
                    _ => Err(failed(&process, no_reply)),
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

    /// A library may look around as it starts. What a second run does not repeat was that, and does not count.
    fn run(&mut self, trial: &Trial, variation: &Variation) -> Result<Result<Run, Defect>> {
        let (mut run, mut effect) = self.run_once(trial, variation)?;
        if run.is_ok() && effect.as_ref().is_some_and(|effect| effect.kind <= EffectKind::Query) {
            (run, effect) = self.run_once(trial, variation)?;
        }
        // A library may remember the effect, and not repeat it for the next test.
        self.is_spoilt |= effect.as_ref().is_some_and(|effect| effect.kind > EffectKind::Query);
        if let Ok(run) = &mut run {
            run.effect = effect.map(|effect| effect.text);
        }
        Ok(run)
    }

    /// With its worst effect.
    fn run_once(&mut self, trial: &Trial, variation: &Variation) -> Result<(Result<Run, Defect>, Option<Effect>)> {
        let starts_mockito = !self.has_mockito && trial.source.contains("org.mockito");
        self.has_mockito |= starts_mockito;
        let extra = [(self.runs == 0, WARM_UP), (starts_mockito, self.runtime.mockito_warm_up())];
        let extra: Duration = extra.into_iter().filter(|&(applies, _)| applies).map(|(_, time)| time).sum();
        let limit = trial.timeout.min(Duration::from_secs(86_400)) + extra;
        let mut request = json!({"do": "test", "class": trial.class, "method": trial.method, "throw": trial.throw,
            "millis": limit.as_millis() as u64});
        request.as_object_mut().into_iter().for_each(|fields| fields.extend(variation.fields()));
        let mut reply = self.ask(&request, limit + GRACE)?;
        while let Ok(Reply::Starting { .. }) = reply {
            let budget = self.budget.at_most(limit + GRACE);
            reply = receive(self.process()?, &budget)?;
        }
        self.runs += 1;
        let is_set_up = |effect: &Effect| effect.absent.as_ref().is_some_and(|path| trial.source.contains(path));
        let mut effect = self.process()?.effects().into_iter().find(|effect| !is_set_up(effect));
        let output = match &reply {
            Ok(Reply::Ran(run)) => {
                self.is_spoilt |= !run.clean;
                effect = effect.or_else(|| run.surroundings.effect());
                String::new()
            }
            _ => self.process.take().map(|process| process.output()).unwrap_or_default(),
        };
        let run = match reply {
            Ok(Reply::Ran(run)) => Ok(*run),
            Ok(Reply::Stuck { stuck }) => Err(Defect::TimedOut(stuck)),
            Ok(Reply::Starting { .. }) | Err(NoReply::TimedOut) => Err(Defect::TimedOut(Vec::new())),
            Err(NoReply::Ended(status)) => Err(cause_of_death(&output, status)),
        };
        Ok((run, effect))
    }

    fn ask<T: DeserializeOwned>(&mut self, request: &Value, limit: Duration) -> Result<Result<T, NoReply>> {
        let budget = self.budget.at_most(limit);
        let process = self.process()?;
        process.send(request);
        receive(process, &budget)
    }

    fn workspace(&mut self) -> Result<&mut Workspace> {
        let workspace = self.workspace.take().map_or_else(|| Workspace::new(&self.runtime), Ok)?;
        Ok(self.workspace.insert(workspace))
    }

    fn process(&mut self) -> Result<&mut Process> {
        if self.process.is_none() {
            if self.runs > 0 {
                self.workspace()?.reset()?;
            }
            let runtime = self.runtime.clone();
            let mut process = runtime.launch_with(self.workspace()?, &[], &[&runtime.agent_flag()], MAIN_CLASS)?;
            process.send(&self.runtime.open_request(&[]));
            process.send(&json!({"do": "warm", "with": self.compile_request("WarmUp.java", WARM_UP_SOURCE)}));
            (self.process, self.runs, self.is_spoilt, self.has_mockito) = (Some(process), 0, false, false);
        }
        Ok(self.process.as_mut().expect("it was just started"))
    }
}

pub(super) fn cause_of_death(output: &str, status: std::process::ExitStatus) -> Defect {
    match output.contains("java.lang.OutOfMemoryError") {
        true => Defect::Died("runs out of memory".into()),
        // A signal, or `Channel.abort`.
        false if status.code().is_none_or(|code| code == 70) => Defect::Crashed(format!("crashes the JVM ({status})")),
        false => Defect::Died(format!("ends the JVM ({status})")),
    }
}

/// From the source root.
pub(super) fn path_of(class: &str) -> String {
    top_level(class).replace('.', "/") + ".java"
}
