//! The paths that a project's tests are seen to take.

use std::collections::HashMap;

use exlong_base::{Budget, Result};
use exlong_completion::dataset::Trace;
use exlong_testgen::Variables;

use super::found::ExceptionalTest;
use super::inferred::expected_of;
use super::{Route, Skip};
use crate::Project;
use crate::analysis::paths::Path;
use crate::verify::build::Build;
use crate::verify::jvm::{Baseline, Outcome, Runtime, ThrowRun};

/// A run of a project's tests. The default has seen nothing.
#[derive(Default)]
pub(crate) struct Observations {
    /// By the path of each file that a module compiles, an index into `baselines`.
    modules: HashMap<String, usize>,
    baselines: Vec<Baseline>,
}

impl Observations {
    /// Builds a copy and runs its tests. With no JDK or no build it says so, and sees nothing.
    pub(crate) fn of(
        project: &mut Project,
        class_path: Option<&str>,
        variables: &Variables,
        budget: &Budget,
    ) -> Result<Observations> {
        let Some(build) = Build::discover(project, class_path, variables, budget)? else {
            project.progress.notice(format!("taking traces from the call graph, since {}", Build::why_none(project)));
            return Ok(Observations::default());
        };
        if let Some(reread) = project.as_built(&build, budget)? {
            *project = reread;
        }
        let (mut observations, mut places) = (Observations::default(), HashMap::new());
        let modules: Vec<_> =
            project.symbols.files.iter().filter_map(|file| Some((file, build.module_of(&file.path)?))).collect();
        for &(_, module) in modules.iter().filter(|(file, _)| file.is_test) {
            if !places.contains_key(&module) && !budget.is_spent() {
                places.insert(module, observations.baselines.len());
                observations.baselines.push(Runtime::prepare(project, &build, module, budget)?.baseline(budget)?);
            }
        }
        budget.fail_if_interrupted()?;
        if budget.is_spent() {
            project.progress.notice("the time is up, so the tests that have not run get traces from the call graph");
        }
        let place = |&(file, module): &(&crate::analysis::source::SourceFile, usize)| {
            Some((file.path.clone(), *places.get(&module)?))
        };
        observations.modules = modules.iter().filter_map(place).collect();
        Ok(observations)
    }
}

impl Observations {
    /// That of the first throw which the test asserts. `None` if the test has not been run.
    pub(super) fn route(&self, project: &Project, test: &ExceptionalTest) -> Option<Result<Route, Skip>> {
        let symbols = &project.symbols;
        let (class, method) = (&symbols[test.class(project)].binary_name, &*symbols[test.method].name);
        let baseline = &self.baselines[*self.modules.get(&test.file.path)?];
        let run = baseline.tests.iter().find(|run| run.class == *class && run.method == method)?;
        let route = |thrown: &ThrowRun| {
            let actual = thrown.exception.rsplit(['.', '$']).next()?;
            let is_named = test.expectations.iter().any(|own| own.exceptions.iter().any(|name| name == actual));
            let supertype = test.expectations.iter().find_map(|own| expected_of(project, own, thrown.throw));
            let exception = supertype.filter(|_| !is_named).unwrap_or(actual).to_owned();
            Some(Route { path: project.path_of_stack(&thrown.stack, thrown.throw)?, exception, trace: Trace::Real })
        };
        Some(match run.outcome {
            Outcome::Passed => run.throws.iter().filter(|thrown| thrown.asserted).find_map(route).ok_or(Skip::NoThrow),
            Outcome::Skipped => Err(Skip::Disabled),
            _ => Err(Skip::Fails),
        })
    }

    /// Whether the throw is in another module than the test.
    pub(super) fn is_beyond(&self, project: &Project, test: &ExceptionalTest, route: &Route) -> bool {
        self.modules.get(&test.file.path)
            != self.modules.get(&project.symbols[project.throws[route.path.throw].file].path)
    }

    /// The shortest way by which a passing test entered the throw's method, of those that can lead on to the throw.
    pub(super) fn path_to(&self, project: &Project, throw: usize) -> Option<Path> {
        let own = &project.throws[throw];
        let baseline = &self.baselines[*self.modules.get(&project.symbols[own.file].path)?];
        let mut stacks: Vec<_> =
            own.methods.iter().flat_map(|&method| baseline.entering(method)).map(|(_, stack)| stack).collect();
        stacks.sort_by_key(|stack| stack.iter().filter(|frame| !frame.in_test).count());
        let mut paths = stacks.into_iter().take(MAX_STACKS).filter_map(|stack| project.path_of_stack(stack, throw));
        paths.find(|path| project.guard(path).is_some())
    }
}

/// Hundreds of tests may enter one method, and mostly in the same way.
const MAX_STACKS: usize = 8;
