//! Compiling and running tests in a contained JVM, on an instrumented copy of the project.
//!
//! The worker in `java/worker` reports what happened. The conclusions are drawn here.

mod asserting;
mod check;
mod compiler;
mod instrument;
mod observed;
mod runner;
mod runtime;
mod script;
mod suite;
mod surroundings;
mod verdict;
mod workspace;

pub(super) use check::{Jvm, Trial};
pub(super) use compiler::{CompileError, Compiler};
pub(super) use observed::{StackFrame, Thrown};
pub(super) use runner::{Outcome, TestRun, ThrowRun, top_level};
pub(super) use runtime::Runtime;
pub(super) use suite::{Baseline, SuiteRun};
pub(super) use verdict::{Defect, Verdict};
pub(super) use workspace::Workspace;

/// How `Defect::Died` starts where the JVM was not asked to end.
pub(super) const CRASHES: &str = "crashes the JVM";
