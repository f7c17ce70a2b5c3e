//! Exceptions and stacks as the worker saw them.

use std::fmt;

use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct StackFrame {
    /// `demo.Outer$Inner`
    pub class: String,
    /// As the JVM names it: `<init>`, `lambda$parse$0`.
    pub method: String,
    /// Without its folder.
    pub file: String,
    pub line: u32,
    pub in_test: bool,
}

impl fmt::Display for StackFrame {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "at {}.{}({}:{})", self.class, self.method, self.file, self.line)
    }
}

/// An exception.
#[derive(Debug, Clone, PartialEq, Eq, Deserialize)]
pub(crate) struct Thrown {
    /// The binary name.
    pub class: String,
    /// Nearest first, as far as `Throwable`.
    pub supertypes: Box<[String]>,
    pub message: Option<String>,
    /// Where it was made: innermost first, as far as the test.
    pub frames: Vec<StackFrame>,
    /// The module's throw statements that threw this very object.
    pub throws: Box<[usize]>,
    pub cause: Option<Box<Thrown>>,
}

impl Thrown {
    /// The simple names of its class and of each superclass.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        let all = std::iter::once(&self.class).chain(&self.supertypes);
        all.map(|name| name.rsplit(['.', '$']).next().unwrap_or(name))
    }

    /// Itself, then each cause.
    pub(super) fn chain(&self) -> impl Iterator<Item = &Self> {
        std::iter::successors(Some(self), |thrown| thrown.cause.as_deref())
    }

    /// Whether a target threw it, or one of its causes.
    pub(super) fn is_caused_by(&self, throw: usize) -> bool {
        self.chain().any(|link| link.throws.contains(&throw))
    }

    /// Whether a framework made it, to say that an assertion does not hold.
    pub(super) fn is_failed_assertion(&self) -> bool {
        self.throws.is_empty() && self.names().any(|name| name == "AssertionError" || name == "TestException")
    }
}

impl fmt::Display for Thrown {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.class)?;
        self.message.iter().try_for_each(|message| write!(f, ": {}", message.trim()))
    }
}
