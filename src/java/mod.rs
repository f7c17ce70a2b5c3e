//! Everything that knows Java: from sources to targets, prompts and tests. Nothing here knows a tensor.

mod build;
mod code;
mod conduct;
mod edit;
mod guard;
mod jvm;
mod method_end;
mod mine;
mod paths;
mod project;
mod prompt;
mod query;
mod repair;
mod select;
mod solver;
mod source;
mod statement;
mod suite;
mod symbols;
mod syntax;
mod target;
mod testing;
mod trace;
mod write;

pub(crate) use conduct::{Conduct, Entry, Ledger};
pub(crate) use guard::Prospect;
pub(crate) use method_end::{MethodEnd, test_in_answer};
pub(crate) use mine::{Observations, Prompting, import, raw_examples};
pub use project::Project;
pub(crate) use prompt::Task;
pub use query::{Context, Query};
pub(crate) use suite::{Findings, HAS_TEST, Models, Plan, Scope, no_framework};
pub use target::{Frame, Target};
pub use testing::Framework;
pub(crate) use write::Drill;
pub(crate) use write::{Asker, Attempt, Form, SAMPLES_AT_ONCE, Variation, promise};
