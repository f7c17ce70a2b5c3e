//! Pytest tests for Python code. All that needs Python is done by the worker in `python/`; this side finds the
//! project, shares out the time, talks to the model and reports.

mod asking;
mod copy;
mod cover;
mod interpreter;
mod outcome;
mod prompt;
mod repair;
mod scope;
mod worker;

pub(crate) use asking::{Models, Writer};
pub(crate) use cover::{Job, cover};
pub(crate) use interpreter::describe_interpreter;
pub(crate) use repair::repair;
pub(crate) use scope::{Scope, Wanted};
