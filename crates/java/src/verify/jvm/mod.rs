//! Compiling and running tests in a contained JVM, on an instrumented copy of the project.
//!
//! The worker in `java/worker` reports what happened. The conclusions are drawn here.

mod asserting;
mod check;
mod compiler;
mod embedded;
mod instrument;
mod observed;
mod runner;
mod runtime;
mod script;
mod signatures;
mod suite;
mod surroundings;
mod verdict;
mod workspace;

pub(crate) use check::{Jvm, Trial};
pub(crate) use compiler::{CompileError, Compiler};
pub(crate) use observed::{StackFrame, Thrown};
pub(crate) use runner::{Outcome, TestRun, ThrowRun, top_level};
pub(crate) use runtime::Runtime;
pub use script::run_checks;
pub(crate) use suite::{Baseline, ChangedSuite, SuiteRun};
pub(crate) use verdict::{Defect, Verdict};
pub(crate) use workspace::Workspace;
