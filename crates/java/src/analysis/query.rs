//! Which test is wanted.

use std::path::PathBuf;

use exlong_base::{Error, Result};
use exlong_testgen::Exclusions;

use crate::Framework;

/// Picks a throw statement and the method to reach it from, and says where its test belongs.
#[derive(Debug, Clone, Default)]
pub struct Query {
    /// A simple or qualified name.
    pub class: Option<String>,
    /// `name`, `Class.name` or `name(int, String)`. A constructor is `<init>`, or the name of its class.
    pub method: Option<String>,
    /// A simple or qualified name.
    pub exception: Option<String>,
    /// `FILE:LINE`, where the end of the file's path is enough.
    pub throw: Option<String>,
    /// A file with a Java stack trace, which takes the place of the static call path.
    pub stack_trace: Option<PathBuf>,
    /// Files whose targets are left out of lists and suites, as are generated code and what is under an ignore comment.
    pub exclude: Exclusions,
    pub test_name: Option<String>,
    /// The test class that the test is for. It need not exist.
    pub test_file: Option<PathBuf>,
    /// By default, that of the project's tests, or else of its build file.
    pub framework: Option<Framework>,
    /// The package that the test has to be in.
    #[doc(hidden)]
    pub package: Option<String>,
}

/// What a prompt shows beside the method under test. All but the first are exLong's ablations.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Default, serde::Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Context {
    /// The stack, the guard and a related test.
    #[default]
    Full,
    NoStack,
    /// Neither the stack nor the guard.
    NoGuard,
    MethodOnly,
}

impl Context {
    pub(crate) fn shows_guard(self) -> bool {
        matches!(self, Self::Full | Self::NoStack)
    }
}

impl Query {
    /// The nearest throw of `exception` that `method` can reach.
    pub fn new(method: impl Into<String>, exception: impl Into<String>) -> Self {
        Self { method: Some(method.into()), exception: Some(exception.into()), ..Self::default() }
    }

    pub(crate) fn check(&self) -> Result<()> {
        match &self.test_name {
            Some(name) if !is_identifier(name) => Err(Error::input(format!("{name:?} is not a Java method name"))
                .with_hint("give --test-name a name such as rejectsNegativeNumbers")),
            _ => Ok(()),
        }
    }
}

const KEYWORDS: &str = "abstract assert boolean break byte case catch char class const continue default do double else \
    enum extends false final finally float for goto if implements import instanceof int interface long native new null \
    package private protected public return short static strictfp super switch synchronized this throw throws \
    transient true try void volatile while _";

pub(crate) fn is_identifier(name: &str) -> bool {
    name.starts_with(|first: char| !first.is_numeric())
        && name.chars().all(|c| c.is_alphanumeric() || c == '_' || c == '$')
        && !KEYWORDS.split(' ').any(|keyword| keyword == name)
}
