//! What is wrong with a test, if anything.

use std::fmt;

use serde::Deserialize;

use super::asserting::{CAUSE, RESPONSE, STATUS, Sites, WITHOUT_EXCEPTION};
use super::surroundings::Asked;
use super::{CompileError, Outcome, StackFrame, Thrown, Trial};
use crate::ReasonCode;

pub(super) const NO_STATUS: &str = "it does not assert the status of the response";

#[derive(Debug, Clone)]
pub(crate) struct Verdict {
    /// `None` if the test is verified.
    pub defect: Option<Defect>,
    /// Its first run passed.
    pub passed: bool,
    /// What the target statement threw in the first run, if it ran.
    pub thrown: Option<Thrown>,
    /// The exception that reached the test or its assertion in the first run, whoever threw it.
    pub arrived: Option<Thrown>,
}

#[derive(Debug, Clone)]
pub(crate) enum Defect {
    DoesNotCompile(Vec<CompileError>),
    /// The framework does not take the method for a test, or skips it.
    NotRun(String),
    ThrowsNothing,
    /// The target ran, but the code under test caught its exception, and nothing reached the test.
    Swallowed,
    /// An exception of another type reached the test, from its set-up or from the call.
    ThrowsOther(Thrown),
    /// An exception of the right type reached the test, but not from the target.
    OtherStatement(Thrown),
    /// This reached the test, and the target's exception is only its cause.
    Wrapped(Thrown),
    /// The target's exception ended the test: it was thrown outside any assertion.
    Escapes(Thrown),
    /// An assertion failed, on the exception's type or message or on something else.
    Fails(Thrown),
    /// It passes, and would also if the target threw nothing or another type. The text says which.
    NotAsserted(String),
    /// A later run differed from the first, in this way.
    Flaky(Box<Defect>),
    /// Where it was, if we know.
    TimedOut(Vec<StackFrame>),
    /// It ended the JVM, or filled its memory.
    Died(String),
    /// The JVM ended without being asked to.
    Crashed(String),
    /// It fails at another time than the present, which is in `year`.
    Dated {
        year: i32,
        text: String,
    },
    /// It touches something outside itself.
    Effect(String),
    /// It rests on the machine's settings.
    Unportable(String),
    /// No test of this throw can be verified.
    Unobservable(String),
}

impl Verdict {
    pub(super) fn of(defect: Defect) -> Self {
        Self { defect: Some(defect), passed: false, thrown: None, arrived: None }
    }

    pub fn is_verified(&self) -> bool {
        self.defect.is_none()
    }

    pub fn compiles(&self) -> bool {
        !matches!(self.defect, Some(Defect::DoesNotCompile(_)))
    }
}

impl Defect {
    pub fn code(&self) -> ReasonCode {
        match self {
            Self::DoesNotCompile(_) => ReasonCode::DoesNotCompile,
            Self::NotRun(_) => ReasonCode::NotRun,
            Self::ThrowsNothing | Self::Swallowed => ReasonCode::ThrowsNothing,
            Self::ThrowsOther(_) | Self::OtherStatement(_) | Self::Wrapped(_) => ReasonCode::WrongException,
            Self::Escapes(_) | Self::Fails(_) => ReasonCode::AssertionFailed,
            Self::NotAsserted(_) => ReasonCode::WeakAssertion,
            Self::Flaky(_) => ReasonCode::Flaky,
            Self::TimedOut(_) => ReasonCode::Timeout,
            Self::Died(_) | Self::Crashed(_) => ReasonCode::Crashed,
            Self::Effect(_) => ReasonCode::SideEffect,
            Self::Dated { .. } | Self::Unportable(_) => ReasonCode::EnvironmentDependent,
            Self::Unobservable(_) => ReasonCode::Unsupported,
        }
    }

    /// In any of the test's runs.
    pub fn is_crash(&self) -> bool {
        matches!(self, Self::Crashed(_)) || matches!(self, Self::Flaky(later) if later.is_crash())
    }
}

/// It completes "the test ...".
impl fmt::Display for Defect {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let place = |frames: &[StackFrame]| frames.first().map(|frame| format!(" {frame}")).unwrap_or_default();
        match self {
            Self::DoesNotCompile(errors) => {
                f.write_str("does not compile")?;
                errors.iter().take(1).try_for_each(|error| {
                    write!(f, ": {}", error.message.split_whitespace().collect::<Vec<_>>().join(" "))
                })
            }
            Self::NotRun(reason) => write!(f, "is not run: {reason}"),
            Self::ThrowsNothing => f.write_str("throws nothing"),
            Self::Swallowed => f.write_str("runs the throw, but the code under test catches the exception"),
            Self::ThrowsOther(thrown) => write!(f, "throws another exception, {thrown}{}", place(&thrown.frames)),
            Self::OtherStatement(thrown) => {
                write!(f, "gets its exception from another statement, {thrown}{}", place(&thrown.frames))
            }
            Self::Wrapped(thrown) => write!(f, "gets the exception only as the cause of {thrown}"),
            Self::Escapes(thrown) => write!(f, "throws outside an assertion, {thrown}"),
            Self::Fails(thrown) => write!(f, "fails with {thrown}"),
            Self::NotAsserted(reason) => write!(f, "passes, but {reason}"),
            Self::Flaky(defect) => write!(f, "is flaky: in a later run it {defect}"),
            Self::TimedOut(frames) => write!(f, "runs out of time{}", place(frames)),
            Self::Died(text) | Self::Crashed(text) | Self::Effect(text) => f.write_str(text),
            Self::Unportable(text) | Self::Dated { text, .. } => f.write_str(text),
            Self::Unobservable(reason) => write!(f, "cannot be checked: {reason}"),
        }
    }
}

/// One run, as the worker reports it.
#[derive(Deserialize)]
pub(super) struct Run {
    /// `None` if no such test was found.
    pub outcome: Option<Outcome>,
    failure: Option<Thrown>,
    pub target: Option<Thrown>,
    /// The last place that caught each exception, in order.
    catches: Vec<Catch>,
    read_input: bool,
    /// The JVM can be used again.
    pub clean: bool,
    pub left_threads: bool,
    /// It ran in a Spring context, which it shares with other runs.
    pub has_context: bool,
    pub surroundings: Asked,
    /// The worst thing that it did outside itself.
    #[serde(skip)]
    pub effect: Option<String>,
}

#[derive(Deserialize)]
pub(super) struct Catch {
    site: String,
    /// Which of the target's runs threw it.
    pub ordinals: Vec<u32>,
    pub thrown: Thrown,
}

impl Catch {
    /// Whether the test met the exception only as the status of a response.
    pub fn is_status(&self) -> bool {
        self.site == STATUS
    }
}

impl Run {
    /// The assertions that got the target's exception, if the test passed. `declared` names the throw's static type.
    pub fn judge(&self, trial: &Trial, declared: &[String], sites: &mut Sites) -> Result<Vec<&Catch>, Defect> {
        let (throw, test) = (trial.throw, (trial.class, trial.method));
        let own: Vec<_> = self.catches.iter().filter(|caught| !caught.ordinals.is_empty()).collect();
        match (self.outcome, &self.failure) {
            _ if self.effect.is_some() => return Err(Defect::Effect(self.effect.clone().unwrap_or_default())),
            _ if self.read_input => return Err(Defect::Effect("reads standard input".into())),
            (None, _) => return Err(Defect::NotRun("its framework does not take the method for a test".into())),
            (Some(Outcome::Skipped), _) => return Err(Defect::NotRun("it is disabled, or an assumption fails".into())),
            (Some(Outcome::Passed), _) if own.is_empty() => {}
            (Some(Outcome::Passed), _) => {
                let lack = match &*own[0].site {
                    RESPONSE => NO_STATUS,
                    site if site.starts_with(CAUSE) => "it does not assert the cause of the servlet's exception",
                    _ => WITHOUT_EXCEPTION,
                };
                let asserted: Vec<_> = own.into_iter().filter(|caught| sites.asserts(&caught.site, test)).collect();
                return if asserted.is_empty() { Err(Defect::NotAsserted(lack.into())) } else { Ok(asserted) };
            }
            (_, Some(failure)) if failure.throws.contains(&throw) => return Err(Defect::Escapes(failure.clone())),
            (_, Some(failure)) if own.iter().any(|own| own.site == RESPONSE) && failure.is_caused_by(throw) => {
                return Err(Defect::Wrapped(failure.clone()));
            }
            (_, Some(failure)) if !own.is_empty() => return Err(Defect::Fails(failure.clone())),
            _ => {}
        }
        let compares = |failure: &&Thrown| {
            failure.message.as_ref().is_some_and(|text| text.contains("but was") || text.contains("but found"))
        };
        Err(match self.arrived(throw).cloned() {
            Some(thrown) if thrown.is_caused_by(throw) => Defect::Wrapped(thrown),
            Some(thrown) if thrown.names().any(|name| declared.iter().any(|own| own == name)) => {
                Defect::OtherStatement(thrown)
            }
            Some(thrown) => Defect::ThrowsOther(thrown),
            None if self.target.is_some() => Defect::Swallowed,
            None => self.failure.as_ref().filter(compares).cloned().map_or(Defect::ThrowsNothing, Defect::Fails),
        })
    }

    /// Whether any exception that reached the test, or a cause of one, is such a one.
    pub fn met(&self, is_such: impl Fn(&Thrown) -> bool) -> bool {
        let all = self.failure.iter().chain(self.catches.iter().map(|caught| &caught.thrown));
        all.flat_map(Thrown::chain).any(is_such)
    }

    /// The target's exception if it reached the test, and else the one that tells most.
    pub fn arrived(&self, throw: usize) -> Option<&Thrown> {
        let caught = self.catches.iter().rev().map(|caught| &caught.thrown);
        // JUnit 4 reports an unexpected exception inside one of its own.
        let is_report =
            |failure: &Thrown| failure.frames.first().is_some_and(|top| top.class.ends_with(".ExpectException"));
        let all = self.failure.iter().chain(caught);
        let mut real = all.filter(|thrown| !thrown.is_failed_assertion() && !is_report(thrown));
        real.clone().find(|thrown| thrown.throws.contains(&throw)).or_else(|| real.next())
    }
}
