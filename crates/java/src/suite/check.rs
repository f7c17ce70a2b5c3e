//! `suite --check`: the targets that no test asserts, as a gate for CI.

use exlong_base::{Error, Result};

use super::since::Changes;
use super::work::Work;
use super::{GeneratedTest, Suite};
use crate::analysis::source::PassedOver;
use crate::analysis::symbols::MethodId;
use crate::mine::expected_throws;
use crate::verify::build::Build;
use crate::verify::jvm::Runtime;
use crate::{Job, Project, ReasonCode};

/// What a result means for the project as it stands.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Standing {
    Asserted,
    /// It may well have a test, which cannot be run or watched here.
    InDoubt,
    Untested,
}

impl GeneratedTest {
    pub(super) fn standing(&self) -> Standing {
        match self.reason_code {
            Some(ReasonCode::AlreadyTested) => Standing::Asserted,
            Some(ReasonCode::UnrunTest | ReasonCode::NotBuilt | ReasonCode::Unsupported) => Standing::InDoubt,
            _ => Standing::Untested,
        }
    }
}

impl Suite {
    /// The targets that none of the project's own tests asserts, less those whose tests cannot be run here.
    pub fn untested(&self) -> impl Iterator<Item = &GeneratedTest> {
        self.tests.iter().filter(|test| test.standing() == Standing::Untested)
    }

    /// Gives the summary and the report the figures of a check, which looks for no test.
    pub(crate) fn into_check(mut self, job: &Job) -> Self {
        let with = |standing| self.tests.iter().filter(move |test| test.standing() == standing);
        let mut summary = String::new();
        for (standing, label) in [(Standing::InDoubt, "warning"), (Standing::Untested, "untested")] {
            for GeneratedTest { target, reason, .. } in with(standing) {
                let (file, line, exception) = (&target.file, target.line, super::results::described(target));
                let reason = super::results::one_line(reason.as_deref().unwrap_or_default());
                summary += &format!("{file}:{line}: {label}: {exception}: {reason}\n");
                summary.extend((!target.guard.is_empty()).then(|| format!("    when {}\n", target.guard)));
            }
        }
        let figures = [
            (if job.since.is_some() { "added or changed" } else { "targets" }, self.tests.len()),
            ("asserted", with(Standing::Asserted).count()),
            ("cannot tell here", with(Standing::InDoubt).count()),
            ("untested", with(Standing::Untested).count()),
        ];
        summary.extend(figures.map(|(label, count)| format!("\n{label:<18}{count}")));
        self.summary = summary.trim_start().into();
        self.report.figures = figures.map(|(label, count)| (label.into(), count.to_string())).into();
        self.report.table.clear();
        for (item, test) in self.report.items.iter_mut().zip(&self.tests) {
            match test.standing() {
                Standing::Untested => item.badge = "untested".into(),
                Standing::InDoubt => item.badge = "warning".into(),
                Standing::Asserted => {}
            }
        }
        self
    }
}

impl Work<'_> {
    /// Settles the goals that the module's own tests leave open.
    pub fn mark_untested(&mut self, runtime: &Runtime) {
        let (project, symbols) = (self.project, &self.project.symbols);
        let elsewhere = |method: MethodId| {
            let file = symbols.file_of(symbols[method].class)?;
            (self.build.module_of(&file.path) != Some(self.module)).then_some(&file.path)
        };
        let others = project.pool.install(|| expected_throws(project, elsewhere));
        for goal in self.goals.iter_mut().filter(|goal| goal.skipped.is_none()) {
            // No test could ever satisfy the check for such a target.
            if let Err(why) = &runtime.throws[goal.throw] {
                goal.skipped = Some(ReasonCode::Unsupported.because(why));
                continue;
            }
            goal.skipped = Some(match others.iter().find(|(.., throws)| throws.contains(&goal.throw)) {
                Some((method, file, _)) => ReasonCode::UnrunTest.because(format!(
                    "{} in {file} seems to test it, but is not run with this module's tests",
                    symbols[*method].name
                )),
                None if goal.spec.is_none() => {
                    ReasonCode::Untested.because(format!("no test asserts it, and {}", super::goal::NO_ENTRY))
                }
                None => ReasonCode::Untested.because("no test asserts it"),
            });
        }
    }
}

/// Whether only a build can tell that a job whose sources show no target has none.
pub(super) fn needs_build(project: &Project, job: &Job) -> Result<bool> {
    let Some(revision) = &job.since else {
        return Ok(job.check && !unread_files(project, job)?.is_empty() || project.may_hide_targets(&job.query));
    };
    let (changes, filter) = (Changes::since(&project.root, revision)?, job.query.exclude.compile(&project.root)?);
    let mut files = project.files_using_libraries().filter(|file| !filter.leaves_out(&file.path, || false));
    Ok(files.any(|file| changes.include(&file.path)) || job.check && !unread_files(project, job)?.is_empty())
}

/// A check must not pass because it could not read a file that the build compiles.
pub(super) fn refuse_unread_files(project: &Project, job: &Job, build: &Build) -> Result<()> {
    let unread = if job.check { unread_files(project, job)? } else { Vec::new() };
    unread.into_iter().find(|file| build.module_of(&file.path).is_some()).map_or(Ok(()), |file| {
        Err(Error::input(format!("cannot check {}", file.text)).with_hint("mend it, or leave it out with --exclude"))
    })
}

fn unread_files<'p>(project: &'p Project, job: &Job) -> Result<Vec<&'p PassedOver>> {
    let changes = job.since.as_ref().map(|revision| Changes::since(&project.root, revision)).transpose()?;
    let filter = job.query.exclude.compile(&project.root)?;
    let is_chosen =
        |path: &str| changes.as_ref().is_none_or(|own| own.include(path)) && !filter.leaves_out(path, || false);
    Ok(project
        .passed_over
        .iter()
        .filter(|file| !file.is_test && !file.path.is_empty() && is_chosen(&file.path))
        .collect())
}
