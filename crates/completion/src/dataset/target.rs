//! What a test is for, as results and rows spell it.

use serde::{Deserialize, Serialize};

/// How a project decides to fail at some place.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum TargetKind {
    /// A `throw` statement.
    #[default]
    Throw,
    /// A call that throws when its condition fails.
    Check,
    /// `orElseThrow` and its like.
    Absent,
    /// Lombok's `@NonNull`, or `@Valid` on a parameter of a request handler.
    Annotation,
}

impl TargetKind {
    pub const ALL: [Self; 4] = [Self::Throw, Self::Check, Self::Absent, Self::Annotation];

    /// As JSON spells it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Throw => "throw",
            Self::Check => "check",
            Self::Absent => "absent",
            Self::Annotation => "annotation",
        }
    }
}

/// A place where the project decides to fail, and one method from which a test can reach it.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Target {
    /// Unique within the project.
    pub id: String,
    #[serde(default)]
    pub kind: TargetKind,
    /// Relative to the project, with `/`.
    pub file: String,
    /// Of the `throw` keyword, the call or the annotation, from 1.
    pub line: u32,
    /// The simple name of the static type that is thrown.
    pub exception: String,
    /// The entry method's class, or without one the throw's, as a stack trace names it.
    pub class: String,
    /// The entry method; `<init>` for a constructor. `None` if no test can get to the throw.
    pub method: Option<String>,
    /// The entry method with its parameter types, which tells overloads apart.
    pub signature: Option<String>,
    /// The entry first.
    pub stack: Vec<Frame>,
    /// A Java expression, valid at the start of the entry method, that holds when the throw is reached by this stack.
    pub guard: String,
}

/// A method on the way to a throw.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Frame {
    pub class: String,
    pub method: String,
    pub file: String,
    /// Of the next call, or of the throw.
    pub line: u32,
}
