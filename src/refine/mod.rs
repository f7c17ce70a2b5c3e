//! What writing tests takes in any language: the loop that generates, checks and repairs, the time that it may take,
//! the journal that lets it resume, the changes that it proposes, and its report.

mod change;
mod journal;
mod key;
mod outcome;
mod report;
mod run;

pub(crate) use change::{FileChange, diff};
pub(crate) use journal::RunJournal;
pub(crate) use key::RunKey;
pub use outcome::{Checking, Origin, Status, Strategy};
pub(crate) use report::{Item, Report, Section};
pub(crate) use run::{Author, Ruling, run};
