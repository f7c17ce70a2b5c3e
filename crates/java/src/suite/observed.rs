//! What the existing tests were seen to do, as the way to a throw and the tests to show beside it.

use std::sync::Arc;

use exlong_base::Result;
use rayon::prelude::*;

use super::work::Work;
use crate::analysis::paths::Path;
use crate::analysis::symbols::MethodId;
use crate::analysis::syntax::dedented;
use crate::analysis::testing::{MAX_RELATED, expectations};
use crate::generate::repair::TestSpec;
use crate::verify::jvm::{Baseline, StackFrame};
use crate::{Project, ReasonCode};

/// Of the tests that enter a method, so many with the shortest stacks are looked at.
const MOST_STACKS: usize = 40;

impl Work<'_> {
    /// Skips the goals that a test already has, and gives the others their specs.
    pub fn choose_paths(&mut self, baseline: &Baseline) -> Result<()> {
        let (project, plan, module) = (self.project, self.plan, &self.build.modules[self.module]);
        let choose_path = |goal: &mut super::Goal| {
            let asserts = |test: &&crate::verify::jvm::TestRun| {
                test.throws.iter().any(|run| run.throw == goal.throw && run.asserted)
            };
            if let Some(test) = baseline.passing().find(asserts).filter(|_| plan.path.is_none()) {
                let class = test.class.rsplit('.').next().unwrap_or_default();
                goal.skipped =
                    Some(ReasonCode::AlreadyTested.because(format!("it already has a test: {class}.{}", test.method)));
                return Ok(());
            }
            let mut seen = seen_ways(project, goal.throw, baseline);
            if let Some(wanted) = &plan.path {
                seen.retain(|(path, _)| path.entry() == wanted.entry());
            }
            let real = seen.first().map(|(path, _)| path.clone()).filter(|_| plan.job.query.stack_trace.is_none());
            let path = real.or(plan.path.clone()).or_else(|| project.nearest_paths(goal.throw).into_iter().next());
            let Some(path) = path else { return Ok(()) };

            let mut spec = TestSpec::new(project, path, &plan.job.query, Some(module))?;
            seen.sort_by_key(|(path, (_, source))| (path.entry() != spec.task.path.entry(), source.len()));
            let mut related: Vec<(MethodId, String)> = Vec::new();
            for test in seen.into_iter().map(|(_, test)| test).chain(spec.task.related) {
                if related.len() < MAX_RELATED && related.iter().all(|(other, _)| *other != test.0) {
                    related.push(test);
                }
            }
            spec.task.related = related;
            goal.spec = Some(Arc::new(spec));
            Ok(())
        };
        project.pool.install(|| self.goals.par_iter_mut().try_for_each(choose_path))
    }

    /// Describes each kept test by the way that it was seen to take.
    pub fn take_real_paths(&mut self) -> Result<()> {
        let project = self.project;
        for at in 0..self.goals.len() {
            let goal = &self.goals[at];
            let Some(task) = goal.kept.as_ref().map(|kept| &kept.proposal.spec.task) else { continue };
            let path = project.pool.install(|| project.path_of_stack(&goal.stack, goal.throw));
            let Some(path) = path.filter(|path| path.entry() == task.path.entry()) else { continue };
            let spec = (path.frames != task.path.frames)
                .then(|| self.spec_along(path, &task.destination.package, task.destination.class))
                .transpose()?;
            self.goals[at].has_real_path = true;
            if let Some((kept, spec)) = self.goals[at].kept.as_mut().zip(spec) {
                kept.proposal.spec = spec;
            }
        }
        Ok(())
    }
}

/// The paths by which ordinary tests entered a method that holds the throw, shortest first, each with its test.
fn seen_ways(project: &Project, throw: usize, baseline: &Baseline) -> Vec<(Path, (MethodId, String))> {
    let holders = project.throws[throw].methods.iter();
    let mut stacks: Vec<_> = holders.flat_map(|&method| baseline.entering(method)).map(|(_, stack)| stack).collect();
    stacks.sort_by_key(|stack| stack.len());
    let way = |stack: &&[StackFrame]| {
        let path = project.path_of_stack(stack, throw).filter(|path| project.guard(path).is_some());
        path.zip(ordinary_test(project, stack.first()?))
    };
    stacks.iter().take(MOST_STACKS).filter_map(way).collect()
}

fn ordinary_test(project: &Project, frame: &StackFrame) -> Option<(MethodId, String)> {
    let symbols = &project.symbols;
    let class = symbols.class_ids().find(|&class| symbols[class].binary_name == frame.class)?;
    let (test, syntax) = (*symbols.declared(class, &frame.method).first()?, &symbols.file_of(class)?.syntax);
    let span = symbols[test].span.as_ref()?;
    let is_ordinary = crate::analysis::testing::is_test_method(syntax, syntax.node(span))
        && expectations(syntax, syntax.node(span)).is_empty();
    is_ordinary.then(|| (test, dedented(&syntax.text, span)))
}
