//! The work on one module: what its stages share.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use exlong_base::{Budget, Result};
use exlong_testgen::jobs::{self, lock};
use exlong_testgen::strategy::Writer;
use exlong_testgen::{RunJournal, RunKey};

use super::goal::{Entry, Goal};
use super::{Plan, fingerprint};
use crate::analysis::paths::Path;
use crate::analysis::symbols::{ClassId, MethodId};
use crate::analysis::testing::Destination;
use crate::generate::repair::{Checked, Checker, Proposal, TestSpec};
use crate::reason::Reason;
use crate::verify::build::{Build, Module};
use crate::verify::jvm::Defect;
use crate::{Project, Query};

/// It comes first, since a long reason is cut short.
const REMEMBERED: &str = "(remembered from an earlier run; --fresh tries again) ";

/// Everything but the JVMs, each of which belongs to one job.
pub(super) struct Work<'a> {
    pub project: &'a Project,
    pub plan: &'a Plan<'a>,
    pub build: &'a Build,
    pub module: usize,
    pub goals: &'a mut [Goal],
    pub earlier: &'a mut Option<EarlierRuns>,
    /// How each JVM of ours ended that crashed.
    pub crashes: &'a mut Vec<String>,
}

/// What earlier runs with the same settings have found.
pub(super) struct EarlierRuns {
    pub journal: RunJournal<Entry>,
    pub entries: Vec<Entry>,
    /// The fingerprint of the module that is being worked on.
    pub module_fingerprint: String,
}

impl EarlierRuns {
    pub fn open(project: &Project, plan: &Plan, key: &RunKey) -> Result<Self> {
        let subject = format!("suite 3 {:?} {:?} {:?}", project.root, plan.context, plan.job.query.framework);
        let (journal, entries) = RunJournal::open(key, &subject)?;
        Ok(Self { journal, entries, module_fingerprint: String::new() })
    }
}

impl Work<'_> {
    pub fn module(&self) -> &Module {
        &self.build.modules[self.module]
    }

    pub fn open_to(&self, writer: Writer) -> Vec<usize> {
        (0..self.goals.len()).filter(|&goal| self.goals[goal].is_open_to(writer)).collect()
    }

    /// The spec of a test in `package` that calls `entry`, which need not be the goal's own. It goes into the test
    /// class of that binary name, or else into the usual one.
    pub fn spec_through(
        &self,
        goal: usize,
        entry: MethodId,
        package: &str,
        class: Option<&str>,
    ) -> Result<Arc<TestSpec>> {
        let (project, Goal { throw, spec, .. }) = (self.project, &self.goals[goal]);
        let class =
            class.and_then(|name| project.symbols.class_ids().find(|&own| project.symbols[own].binary_name == name));
        let own = spec.as_ref().filter(|spec| spec.task.path.entry() == entry);
        let fits = |own: &Destination| own.package == package && class.is_none_or(|class| own.class == Some(class));
        if let Some(spec) = own.filter(|spec| fits(&spec.task.destination)) {
            return Ok(spec.clone());
        }
        let path = own
            .map(|spec| spec.task.path.clone())
            .or_else(|| project.pool.install(|| project.path_between(entry, *throw)));
        let frames = vec![(entry, project.symbols[entry].line)];
        self.spec_along(path.unwrap_or(Path { throw: *throw, frames, conditions: Vec::new() }), package, class)
    }

    pub fn spec_along(&self, path: Path, package: &str, class: Option<ClassId>) -> Result<Arc<TestSpec>> {
        let mut query = Query { package: Some(package.into()), ..self.plan.job.query.clone() };
        if class.is_some() && self.project.destination(path.entry(), &query)?.class != class {
            let file = class.and_then(|class| self.project.symbols.file_of(class));
            query.test_file = file.map(|file| self.project.root.join(&file.path));
        }
        Ok(Arc::new(TestSpec::new(self.project, path, &query, Some(self.module()))?))
    }

    /// Whether the goal now has its test, which is then on the disk.
    pub fn record(&mut self, goal: usize, checked: Checked) -> Result<bool> {
        let (project, goal) = (self.project, &mut self.goals[goal]);
        let (throw, Proposal { spec, origin, draft, has_fixture }) = (project.throw_id(goal.throw), &checked.proposal);
        let fault = if checked.is_verified() { "is verified" } else { &checked.fault };
        project.progress.detail(format!("{throw}: a test from the {} {fault}\n{}", origin.name(), checked.class.test));
        if checked.verdict.as_ref().and_then(|verdict| verdict.defect.as_ref()).is_some_and(Defect::is_crash) {
            self.crashes.push(format!("a test for {throw} {}", checked.fault));
        }
        if !checked.is_verified() {
            goal.attempts.push(checked);
            return Ok(false);
        }
        if let Some(earlier) = self.earlier {
            let entry = (spec.task.target.class.clone(), spec.task.target.signature.clone().unwrap_or_default());
            let package = spec.task.destination.package.clone();
            let found = Entry::Found {
                throw,
                entry,
                package,
                test_class: spec.task.destination.class.map(|class| project.symbols[class].binary_name.clone()),
                origin: *origin,
                draft: draft.clone(),
                has_fixture: *has_fixture,
            };
            earlier.journal.append(&found)?;
        }
        goal.kept = Some(checked);
        Ok(true)
    }

    pub fn give_up(&mut self, goal: usize, writer: Writer, reason: Reason) -> Result<()> {
        let goal = &mut self.goals[goal];
        goal.exhausted.push((writer, reason.clone()));
        // With no crash, a later run may get further.
        let Some(EarlierRuns { journal, module_fingerprint, .. }) =
            self.earlier.as_mut().filter(|_| self.crashes.is_empty())
        else {
            return Ok(());
        };
        journal.append(&Entry::GaveUp {
            throw: self.project.throw_id(goal.throw),
            writer,
            reason,
            fingerprint: module_fingerprint.clone(),
        })
    }

    /// Takes over what earlier runs found, checking each test again.
    pub fn resume(&mut self, checkers: &mut [Checker], budget: &Budget) -> Result<()> {
        if let Some(earlier) = self.earlier {
            earlier.module_fingerprint = fingerprint::of(self.project, &self.build.modules[self.module]);
        }
        let (project, Some(earlier)) = (self.project, &*self.earlier) else { return Ok(()) };
        let mut by_throw = HashMap::<_, Vec<_>>::new();
        for entry in earlier.entries.iter().rev() {
            let (Entry::Found { throw, .. } | Entry::GaveUp { throw, .. }) = entry;
            by_throw.entry(throw).or_default().push(entry);
        }
        let open = self.goals.iter().enumerate().filter(|(_, goal)| goal.is_open());
        let histories: Vec<_> =
            open.filter_map(|(at, goal)| Some((at, by_throw.remove(&project.throw_id(goal.throw))?))).collect();
        let kept = Mutex::new(Vec::new());
        jobs::for_each(checkers, histories.iter().collect(), |checker, (goal, entries)| {
            for entry in entries.iter().take_while(|_| !budget.is_spent()) {
                let checked = self.proposal_of(*goal, entry)?.map(|proposal| checker.check(proposal)).transpose()?;
                if let Some(checked) = checked.filter(Checked::is_verified) {
                    lock(&kept).push((*goal, checked));
                    break;
                }
            }
            Ok(())
        })?;
        let resumed = lock(&kept).drain(..).map(|(goal, checked)| self.goals[goal].kept = Some(checked)).count();
        for (goal, entries) in histories {
            for entry in entries {
                if let Entry::GaveUp { writer, reason, fingerprint, .. } = entry
                    && *fingerprint == earlier.module_fingerprint
                    && self.goals[goal].is_open_to(*writer)
                {
                    let reason = reason.code.because(format!("{REMEMBERED}{}", reason.text));
                    self.goals[goal].exhausted.push((*writer, reason));
                }
            }
        }
        if resumed > 0 {
            project.progress.notice(format!("going on with {resumed} tests from an earlier run; --fresh starts again"));
        }
        Ok(())
    }

    /// The test in a line of the journal, unless it has none or its method is gone.
    fn proposal_of(&self, goal: usize, line: &Entry) -> Result<Option<Proposal>> {
        let Entry::Found { entry: (class, signature), package, test_class, origin, draft, has_fixture, .. } = line
        else {
            return Ok(None);
        };
        let symbols = &self.project.symbols;
        let classes = symbols.class_ids().filter(|&own| symbols[own].binary_name == *class);
        let mut methods = classes.flat_map(|class| &symbols[class].methods);
        let Some(&entry) = methods.find(|&&method| symbols.signature(method) == *signature) else { return Ok(None) };
        let spec = self.spec_through(goal, entry, package, test_class.as_deref())?;
        Ok(Some(Proposal { spec, origin: *origin, draft: draft.clone(), has_fixture: *has_fixture }))
    }
}
