//! Tests without a model: a search over calls and values, run by reflection in a contained JVM.
//!
//! The search, in `jvm/solver`, reads the compiled classes. What takes the sources is done here: names and style.

mod drafts;
mod hosts;
mod name;
mod solution;

use std::collections::{BTreeSet, HashMap, HashSet};
use std::time::Duration;

use exlong_base::{Budget, Result};
use exlong_completion::dataset::TargetKind;
use exlong_testgen::contain::{NoReply, Process};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::analysis::code::Op;
use crate::analysis::guard::print_guard;
use crate::analysis::symbols::{FieldId, MethodId};
use crate::verify::jvm::{Runtime, Workspace};
use crate::{Project, ReasonCode};
pub(crate) use hosts::Hosts;
pub(crate) use solution::Solution;
use solution::{Entry, Find};

const MAIN_CLASS: &str = "exlonggen.solver.Main";
/// A huge allocation is to fail at once, and to cost only its own run.
const FLAGS: [&str; 3] = ["-Xmx512m", "-XX:-ExitOnOutOfMemoryError", "-XX:MaxJavaStackTraceDepth=16"];
/// What the search gets, after its time is up, to say where it stands.
const GRACE: Duration = Duration::from_secs(2);
/// How often one search may lose its process to a call that never ends, and to anything else.
const MAX_STALLS: usize = 12;
const MAX_CRASHES: usize = 2;
/// A reason quotes no longer one.
const LONGEST_GUARD: usize = 160;

/// Searches in one module, for one group of throws after another. What it finds for a group does not rest on the groups
/// that it had before, so any solver may take any group.
pub(crate) struct Solver {
    runtime: Runtime,
    /// Made when it is first needed, as the process is.
    workspace: Option<Workspace>,
    process: Option<Process>,
    hosts: Hosts,
    /// The method that every test has to call, if the user named one.
    entry: Option<MethodId>,
    /// How each process ended that we did not end.
    pub crashes: Vec<String>,
    group: Group,
}

/// What is kept from one search to the next, until another group begins.
#[derive(Default)]
struct Group {
    seed: u64,
    /// By throw, a model's tests to start from: each as the name of its class and its source.
    near_misses: HashMap<usize, Vec<(String, String)>>,
    /// The process that runs now has been told of it.
    is_begun: bool,
    /// The calls that never ended, which later processes leave alone.
    stuck: Vec<String>,
    given: HashSet<(usize, Option<String>, Vec<String>, String)>,
}

/// How long a search goes on for a throw to which it comes no nearer.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Effort {
    Quick,
    Thorough,
}

/// A throw that a search ended without.
#[derive(Debug, Clone, Deserialize)]
pub(crate) struct Unsolved {
    pub throw: usize,
    /// For the user; it starts in lower case.
    pub reason: String,
    #[serde(default)]
    pub code: ReasonCode,
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum Reply {
    Found(Box<Find>),
    Done(Vec<Unsolved>),
    Stuck(String),
    Fault(String),
}

/// How one process's part in a search ended.
enum End {
    Done(Vec<Unsolved>),
    Stuck,
    Lost(NoReply),
}

impl Solver {
    pub fn new(runtime: Runtime, hosts: Hosts, entry: Option<MethodId>) -> Self {
        let (workspace, process, crashes, group) = Default::default();
        Self { runtime, workspace, process, hosts, entry, crashes, group }
    }

    /// Forgets all that earlier searches have learnt.
    pub fn begin(&mut self, seed: u64, near_misses: HashMap<usize, Vec<(String, String)>>) {
        self.group = Group { seed, near_misses, ..Group::default() };
    }

    /// Searches until each throw is solved or has stopped coming nearer, or the budget is spent; Ctrl-C is no error.
    /// `found` gets at most one solution for each throw, at once, and the search goes on while it works.
    ///
    /// A throw of the group that is asked for again gets another solution.
    pub fn solve(
        &mut self,
        project: &Project,
        throws: &[usize],
        effort: Effort,
        budget: &Budget,
        mut found: impl FnMut(Solution) -> Result<()>,
    ) -> Result<Vec<Unsolved>> {
        let mut open: BTreeSet<_> = throws.iter().copied().collect();
        let mut left = Vec::new();
        open.retain(|&throw| match &self.runtime.throws[throw] {
            Ok(_) if project.symbols[project.throws[throw].file].syntax.is_compact => {
                let reason = "it is in a compact source file, which no test can name".into();
                left.push(Unsolved { throw, reason, code: ReasonCode::Unsupported });
                false
            }
            Ok(_) => true,
            Err(reason) => {
                left.push(Unsolved { throw, reason: reason.clone(), code: ReasonCode::Unsupported });
                false
            }
        });
        let (mut stalls, mut crashes) = (0, 0);
        let mut reason = ReasonCode::NoTime.because("the time ran out before the solver got to it");
        while !open.is_empty() && !budget.is_spent() && stalls <= MAX_STALLS && crashes <= MAX_CRASHES {
            let mut process = match self.process.take() {
                Some(process) => process,
                None => self.launch()?,
            };
            match self.search(project, &mut process, &mut open, effort, budget, &mut found)? {
                End::Done(unsolved) => {
                    self.process = Some(process);
                    left.extend(unsolved.into_iter().filter(|unsolved| open.remove(&unsolved.throw)));
                }
                End::Stuck => {
                    stalls += 1;
                    reason = ReasonCode::Timeout.because("too many of the calls that the solver tried never ended");
                }
                End::Lost(NoReply::TimedOut) => {
                    reason = ReasonCode::NoTime.because("the time ran out while the solver was at work")
                }
                End::Lost(no_reply) => {
                    crashes += 1;
                    project.progress.detail(format!("the solver's JVM failed: {no_reply}\n{}", process.output()));
                    reason = ReasonCode::Crashed.because(format!("the solver's JVM failed: {no_reply}"));
                    self.crashes.push(reason.text.clone());
                }
            }
        }
        left.extend(open.into_iter().map(|throw| Unsolved { throw, reason: reason.text.clone(), code: reason.code }));
        Ok(left)
    }

    fn launch(&mut self) -> Result<Process> {
        let workspace = match &mut self.workspace {
            Some(used) => used.reset().map(|()| used)?,
            none => none.insert(Workspace::new(&self.runtime)?),
        };
        let mut process = self.runtime.launch_with(workspace, &[self.runtime.solver_classes()?], &FLAGS, MAIN_CLASS)?;
        process.send(&json!({
            "main": self.runtime.main_classes().to_string_lossy(),
            "tests": self.runtime.test_classes().to_string_lossy(),
            "release": self.runtime.module.test.release().unwrap_or(8),
            "hosts": self.hosts.classes,
            "may_create": self.hosts.may_create.then_some(true),
            "hidden": &*self.runtime.hidden_packages,
        }));
        self.group.is_begun = false;
        Ok(process)
    }

    /// Takes what is solved out of `open`.
    fn search(
        &mut self,
        project: &Project,
        process: &mut Process,
        open: &mut BTreeSet<usize>,
        effort: Effort,
        budget: &Budget,
        found: &mut impl FnMut(Solution) -> Result<()>,
    ) -> Result<End> {
        let with_seeds = |&throw: &usize| {
            let mut problem = problem(project, throw, self.entry);
            let tests = self.group.near_misses.remove(&throw).into_iter().flatten();
            problem["near_misses"] = tests.map(|(name, source)| json!({"name": name, "source": source})).collect();
            problem
        };
        let mut throws = Vec::from_iter(open.iter());
        // A library may have several checks for each plain throw, and those should not use up its time.
        throws.sort_by_key(|&&throw| project.throws[throw].kind() != TargetKind::Throw);
        let problems: Vec<_> = throws.into_iter().map(with_seeds).collect();
        let Group { seed, stuck, is_begun, .. } = &mut self.group;
        let begin = (!*is_begun).then(|| json!({"seed": *seed as u32, "stuck": stuck}));
        // A process that takes over from a lost one must not make the same choices.
        (*seed, *is_begun) = (seed.wrapping_add(1), true);
        let millis = budget.left().as_millis().min(i32::MAX as u128) as u32;
        process.send(&json!({"begin": begin, "throws": problems, "effort": effort, "millis": millis}));
        let patience = budget.extended(GRACE);
        loop {
            match process.receive(&patience) {
                // The search may be far ahead of the checks, which also take time.
                Ok(Reply::Found(_)) if patience.is_spent() => return Ok(End::Lost(NoReply::TimedOut)),
                Ok(Reply::Found(find)) => {
                    let solution = project.pool.install(|| find.solution(project));
                    let Find { throw, test_class, set_up, call, .. } = &solution.find;
                    if self.group.given.insert((*throw, test_class.clone(), set_up.clone(), call.clone())) {
                        open.remove(throw);
                        found(solution)?;
                    }
                }
                Ok(Reply::Fault(fault)) => project.progress.detail(format!("the solver passed over {fault}")),
                Ok(Reply::Done(unsolved)) => return Ok(End::Done(unsolved)),
                Ok(Reply::Stuck(call)) => {
                    project.progress.detail(format!("the solver leaves out {call}, which did not end"));
                    self.group.stuck.push(call);
                    return Ok(End::Stuck);
                }
                Err(no_reply) => return Ok(End::Lost(no_reply)),
            }
        }
    }
}

/// A throw, with its guard and the constants that this names.
fn problem(project: &Project, throw: usize, entry: Option<MethodId>) -> Value {
    let (symbols, mut fields) = (&project.symbols, BTreeSet::new());
    let guard = project.pool.install(|| {
        let (method, conditions) = solution::conditions(project, throw)?;
        for condition in &conditions {
            condition.any(&mut |part| {
                if let Op::Field(field, Some(_)) = part.op {
                    fields.insert(field);
                }
                false
            });
        }
        let guard = project.guard(&project.start_of_path(throw, method)?)?;
        Some(print_guard(symbols, method, &guard)).filter(|text| (1..=LONGEST_GUARD).contains(&text.len()))
    });
    let named =
        |field: FieldId| json!({"class": symbols[symbols[field].class].binary_name, "name": &*symbols[field].name});
    let (entry, constants) =
        (entry.map(|entry| Entry::of(project, entry)), Vec::from_iter(fields.into_iter().map(named)));
    let validated = project.validated_parameter(throw);
    let validated =
        validated.map(|(handler, index)| json!({"handler": Entry::of(project, handler), "parameter": index}));
    json!({"throw": throw, "entry": entry, "guard": guard, "constants": constants, "validated": validated})
}
