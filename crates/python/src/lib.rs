//! Pytest tests for Python code. All that needs Python is done by the worker in `worker/`; this side finds the
//! project, shares out the time, talks to the model and reports.

mod asking;
mod copy;
mod cover;
mod interpreter;
mod job;
mod manager;
mod outcome;
mod prompt;
mod repair;
mod schedule;
mod scope;
mod tools;
mod worker;

pub use cover::{cover, measure};
#[doc(hidden)]
pub use interpreter::describe_interpreter;
pub use job::Job;
pub use outcome::{Covered, ModuleResult};
pub use repair::{Repair, Repaired, repair};
