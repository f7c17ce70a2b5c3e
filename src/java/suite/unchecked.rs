//! Tests that nothing compiles or runs: for each throw, the model's most promising one.

use std::sync::Arc;

use exlong_base::{Budget, Result};

use super::asking::TASK;
use super::goal::{Excuse, Goal, Writer};
use super::placing::{Guest, Layout};
use super::{Models, Plan};
use crate::java::Project;
use crate::java::guard::Prospect;
use crate::java::repair::{Checked, Proposal};
use crate::refine::FileChange;
use crate::{Origin, Status};

impl Project {
    pub(super) fn write_unchecked(
        &self,
        plan: &Plan,
        goals: &mut [Goal],
        models: &mut dyn Models,
        budget: &Budget,
    ) -> Result<Vec<FileChange>> {
        let total = goals.len();
        for (at, goal) in goals.iter_mut().enumerate() {
            let path =
                plan.path.clone().or_else(|| self.pool.install(|| self.nearest_paths(goal.throw)).into_iter().next());
            let Some(path) = path else {
                goal.excuse = Some(Excuse::Untestable(super::goal::NO_ENTRY.into()));
                continue;
            };
            let aim = goal.aim.insert(Arc::new(self.aim(path, &plan.query, None)?)).clone();
            if budget.is_spent() {
                continue;
            }
            let generator = models.generator()?;
            if total > 1 {
                self.progress.step(TASK, at, total);
            }
            match generator.most_promising(self, &aim.task, total == 1, budget)? {
                Ok(candidate) => {
                    let doubt = if candidate.prospect == Prospect::Misses {
                        ", and its values do not seem to reach the throw"
                    } else {
                        ""
                    };
                    let proposal = Proposal {
                        aim,
                        origin: Origin::Model,
                        draft: candidate.draft,
                        has_fixture: candidate.has_fixture,
                    };
                    let (class, fault) = (candidate.class, format!("has not been compiled or run{doubt}"));
                    goal.kept = Some(Checked { proposal, class, status: Status::Unchecked, fault, verdict: None });
                }
                Err((Status::Skipped, reason)) => goal.excuse = Some(Excuse::Untestable(reason)),
                Err((_, reason)) => (goal.was_answered, goal.exhausted) = (true, vec![(Writer::Model, reason)]),
            }
        }
        if total > 1 {
            self.progress.step(TASK, total, total);
        }
        budget.fail_if_interrupted()?;
        let kept = goals.iter().enumerate().filter_map(|(key, goal)| Some((key, goal.kept.as_ref()?)));
        let guests =
            kept.filter(|_| plan.places).map(|(key, kept)| Guest { key, proposal: &kept.proposal, is_apart: false });
        let seating = Layout::new(self, plan, None).seat(&guests.collect::<Vec<_>>())?;
        seating.refused.iter().for_each(|(_, reason)| self.progress.notice(format!("a test {reason}")));
        Ok(seating.close(goals))
    }
}
