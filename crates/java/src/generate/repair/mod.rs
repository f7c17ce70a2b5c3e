//! From a draft to a verdict: checking it, mending it by rule, and tidying it once it is verified.

mod expected;
mod fixes;
mod parts;
mod polish;
mod spec;
mod years;

use std::sync::Arc;
use std::time::Duration;

use exlong_base::Result;
use exlong_testgen::{Origin, Status};

use super::edit::Draft;
use super::model::Standalone;
use crate::ReasonCode;
use crate::verify::jvm::{Defect, Jvm, Trial, Verdict};
pub(crate) use expected::Expected;
pub(crate) use fixes::mechanical_fixes;
pub(crate) use parts::Parts;
pub(crate) use spec::{TestSpec, has_jar, version_of};

const REFLECTION: [&str; 5] =
    [".setAccessible(", ".getDeclaredField", ".getDeclaredMethod", ".getDeclaredConstructor", "Unsafe.class"];
/// Of a compiler's errors, the first few say what the rest do.
const MOST_ERRORS: usize = 3;

/// A test for a throw, and who wrote it.
#[derive(Clone)]
pub(crate) struct Proposal {
    pub spec: Arc<TestSpec>,
    pub origin: Origin,
    pub draft: Draft,
    /// It may use the fields and helpers of its test class.
    pub has_fixture: bool,
}

/// A proposal, and how far it got.
#[derive(Clone)]
pub(crate) struct Checked {
    pub proposal: Proposal,
    pub class: Standalone,
    pub status: Status,
    /// Completes "the test ...". It is empty for a verified test.
    pub fault: String,
    pub code: ReasonCode,
    pub verdict: Option<Verdict>,
}

impl Checked {
    pub fn is_verified(&self) -> bool {
        self.status == Status::Verified
    }

    pub fn without_text(self) -> Self {
        let proposal = Proposal { draft: self.proposal.draft.with_method(String::new()), ..self.proposal };
        Self { proposal, class: Standalone::default(), ..self }
    }

    pub fn hung(&self) -> bool {
        self.verdict.as_ref().is_some_and(|verdict| matches!(verdict.defect, Some(Defect::TimedOut(_))))
    }

    /// More is nearer to a verified test.
    pub fn nearness(&self) -> impl Ord + use<> {
        let stage = [Status::Compiles, Status::Passes, Status::Verified].iter().position(|&own| own == self.status);
        (stage, self.verdict.as_ref().is_some_and(|verdict| verdict.thrown.is_some()))
    }

    /// What a model is told, and what the report shows.
    pub fn diagnostic(&self) -> String {
        let Some(Defect::DoesNotCompile(errors)) = self.verdict.as_ref().and_then(|verdict| verdict.defect.as_ref())
        else {
            return format!("The test {}", self.fault);
        };
        let line = |number: u32| self.class.source.lines().nth((number as usize).wrapping_sub(1)).unwrap_or_default();
        let errors = errors
            .iter()
            .take(MOST_ERRORS)
            .map(|error| format!("\n{}\nerror: {}", line(error.line).trim(), error.message));
        format!("The test does not compile:{}", errors.collect::<String>())
    }
}

pub(crate) struct Checker {
    pub jvm: Jvm,
    pub timeout: Duration,
}

impl Checker {
    /// A test that holds only in the present year gets a second chance, with its years counted from the clock.
    pub fn check(&mut self, proposal: Proposal) -> Result<Checked> {
        let checked = self.check_as_written(proposal)?;
        if let Some(Verdict { defect: Some(Defect::Dated { year, .. }), .. }) = &checked.verdict
            && let Some(draft) = years::made_relative(&checked.proposal.draft, *year)
        {
            let draft = checked.proposal.spec.task.destination.shadows.avoided_by(draft);
            let relative = self.check_as_written(Proposal { draft, ..checked.proposal.clone() })?;
            return Ok(if relative.is_verified() { relative } else { checked });
        }
        Ok(checked)
    }

    fn check_as_written(&mut self, proposal: Proposal) -> Result<Checked> {
        let task = &proposal.spec.task;
        let refused = |class, fault| {
            Ok(Checked {
                proposal: proposal.clone(),
                class,
                status: Status::Broken,
                fault,
                code: ReasonCode::NoTestFound,
                verdict: None,
            })
        };
        let class = match task.destination.standalone(&proposal.draft, proposal.has_fixture) {
            Ok(class) => class,
            Err(reason) => {
                let class = Standalone { test: proposal.draft.method.clone(), ..Standalone::default() };
                return refused(class, format!("is not Java: {reason}"));
            }
        };
        if REFLECTION.iter().any(|mark| class.test.contains(mark)) {
            return refused(class, "uses reflection, where it must call only what its package can see".into());
        }
        if let Some(package) = self.jvm.runtime.hidden_packages.iter().find(|own| proposal.draft.names_package(own)) {
            return refused(class, format!("uses {package}, which the project's module does not read"));
        }
        let verdict = self.jvm.check(&Trial {
            class: &task.destination.qualified(&task.destination.free_name),
            source: &class.source,
            method: &class.name,
            throw: task.path.throw,
            timeout: self.timeout,
            is_varied: true,
        })?;
        let status = match &verdict.defect {
            None => Status::Verified,
            Some(Defect::DoesNotCompile(_)) => Status::Broken,
            Some(Defect::Flaky(_)) => Status::Compiles,
            Some(_) if verdict.passed => Status::Passes,
            Some(_) => Status::Compiles,
        };
        let fault = verdict.defect.as_ref().map(Defect::to_string).unwrap_or_default();
        let code = verdict.defect.as_ref().map(Defect::code).unwrap_or_default();
        Ok(Checked { proposal, class, status, fault, code, verdict: Some(verdict) })
    }
}
