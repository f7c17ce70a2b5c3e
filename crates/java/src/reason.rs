//! Why a throw has no verified test: a stable word for programs, and a sentence for people.

use serde::{Deserialize, Serialize};

/// Why a throw has no verified test. JSON spells it in snake case.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum ReasonCode {
    /// A test of the project asserts it.
    AlreadyTested,
    /// One seems to, and cannot be run here.
    UnrunTest,
    /// No test asserts it, and none was looked for.
    Untested,
    /// No method that a test can call was seen to lead to it.
    NoEntry,
    /// The build does not compile its file.
    NotBuilt,
    /// Its module has no test framework.
    NoFramework,
    /// No test of it can be written or checked by the means at hand.
    Unsupported,
    /// Its test has been neither compiled nor run.
    Unchecked,
    NoTime,
    /// The model or the solver gave nothing that could be a test.
    #[default]
    NoTestFound,
    DoesNotCompile,
    /// The framework does not take the method for a test, or skips it.
    NotRun,
    /// No exception reaches the test.
    ThrowsNothing,
    /// One does, but not that of the target.
    WrongException,
    AssertionFailed,
    /// The test would pass without the throw.
    WeakAssertion,
    Flaky,
    Timeout,
    /// It ends or crashes the JVM, or fills its memory.
    Crashed,
    /// It touches something outside itself.
    SideEffect,
    /// It fails at another time, in another zone or locale, or on another machine.
    EnvironmentDependent,
    /// It passes alone, but not in its test class.
    FailsInClass,
    BreaksOtherTest,
    /// Maven or Gradle fails it, does not run it, or has a check that objects.
    RejectedByBuild,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(crate) struct Reason {
    pub code: ReasonCode,
    pub text: String,
}

impl ReasonCode {
    /// As JSON spells it.
    pub fn name(self) -> String {
        serde_json::json!(self).as_str().unwrap_or_default().into()
    }

    pub(crate) fn because(self, text: impl Into<String>) -> Reason {
        Reason { code: self, text: text.into() }
    }
}
