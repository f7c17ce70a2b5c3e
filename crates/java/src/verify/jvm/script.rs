//! The checker by itself, driven by rows of JSON. The tests and the benchmark of checking use it.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::time::{Duration, Instant};

use exlong_base::{Budget, Cancel, Error, Result};
use exlong_testgen::Variables;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Jvm, TestRun, Trial};
use crate::Project;
use crate::verify::build::Build;

/// A throw is named as `targets` names it: `FILE:LINE`, and `FILE:LINE.2` for the second on its line.
#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum Step {
    Check {
        throw: String,
        class: String,
        method: String,
        source: String,
        seconds: Option<f64>,
    },
    /// `of` is any file of the module.
    Baseline {
        of: String,
    },
    Suite {
        of: String,
        changed: HashMap<String, String>,
        only: Option<Vec<String>>,
    },
}

/// Gives `report` a row for each step of a script, which has a JSON object for each.
pub fn run_checks(
    project: &Project,
    class_path: Option<&str>,
    variables: &Variables,
    script: &str,
    cancel: &Cancel,
    mut report: impl FnMut(Value) -> Result<()>,
) -> Result<()> {
    let steps: Result<Vec<Step>, _> = serde_json::Deserializer::from_str(script).into_iter().collect();
    let steps = &steps.map_err(|error| Error::input("cannot read the script").with_source(error))?;
    let budget = &Budget::new(None, cancel.clone());
    let build = Build::discover(project, class_path, variables, budget)?.ok_or_else(|| Build::why_none(project))?;
    let reread = project.as_built(&build, budget)?;
    let project = reread.as_ref().unwrap_or(project);
    let ids: Vec<_> = (0..project.throws.len()).map(|throw| project.target(throw, None).id).collect();
    let mut jvms = HashMap::new();
    for step in steps {
        let (Step::Check { throw: place, .. } | Step::Baseline { of: place } | Step::Suite { of: place, .. }) = step;
        let unknown = || Error::input(format!("the build has no {place}"));
        let module = build.module_of(place.split(':').next().unwrap_or(place)).ok_or_else(unknown)?;
        let jvm = match jvms.entry(module) {
            Entry::Occupied(entry) => entry.into_mut(),
            Entry::Vacant(entry) => entry.insert(Jvm::start(project, &build, module, budget)?),
        };
        let start = Instant::now();
        let mut row = match step {
            Step::Check { throw, class, method, source, seconds } => {
                let throw = ids.iter().position(|id| id == throw).ok_or_else(unknown)?;
                let timeout = Duration::try_from_secs_f64(seconds.unwrap_or(10.0)).unwrap_or_default();
                let verdict = jvm.check(&Trial { class, source, method, throw, timeout, is_varied: true })?;
                let defect = verdict.defect.as_ref().map(ToString::to_string);
                let is_verified = verdict.is_verified();
                let message = verdict.thrown.and_then(|thrown| thrown.message);
                json!({"method": method, "verified": is_verified, "defect": defect, "message": message})
            }
            Step::Baseline { .. } => {
                let baseline = jvm.runtime.baseline(budget)?;
                let entering = |&method| {
                    let stacks =
                        baseline.entering(method).map(|(_, stack)| stack.iter().map(ToString::to_string).collect());
                    (project.symbols.signature(method), stacks.collect::<Vec<Vec<_>>>())
                };
                let entries: HashMap<_, _> = jvm.runtime.holders.iter().map(entering).collect();
                json!({"tests": described(&baseline.tests, &ids), "entries": entries})
            }
            Step::Suite { changed, only, .. } => {
                let changed: Vec<_> = changed.iter().map(|(path, source)| (path.as_str(), source.as_bytes())).collect();
                let baseline = jvm.runtime.baseline(budget)?;
                let run = jvm.runtime.with_changes(&changed, budget)?.run(only.clone(), budget)?;
                let errors: Vec<_> = run.errors.iter().map(ToString::to_string).collect();
                let regressions: Vec<_> = run.regressions(&baseline).into_iter().map(TestRun::name).collect();
                json!({"errors": errors, "tests": described(&run.tests, &ids), "regressions": regressions})
            }
        };
        row["seconds"] = start.elapsed().as_secs_f64().into();
        report(row)?;
    }
    Ok(())
}

fn described(tests: &[TestRun], ids: &[String]) -> Value {
    let describe = |test: &TestRun| {
        let asserted: HashMap<_, _> = test.throws.iter().map(|run| (&ids[run.throw], run.asserted)).collect();
        (test.name(), json!({"outcome": test.outcome, "failure": test.failure, "asserted": asserted}))
    };
    Value::Object(tests.iter().map(describe).collect())
}
