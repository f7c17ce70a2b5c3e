//! What writing tests takes in any language: a session with its model, the order of the writers, the loop that
//! generates, checks and repairs, contained processes, resuming, changes to files, and reports.

mod change;
pub mod contain;
pub mod exclude;
pub mod jobs;
mod journal;
mod key;
mod options;
mod outcome;
pub mod repair_loop;
mod report;
mod session;
pub mod strategy;

pub use change::{Changes, FileChange};
pub use contain::Variables;
pub use exclude::Exclusions;
pub use journal::RunJournal;
pub use key::RunKey;
pub use options::RunOptions;
pub use outcome::{Origin, Status};
pub use report::{Item, Report, Section};
pub use session::{LazyModel, Session};
pub use strategy::Strategy;
