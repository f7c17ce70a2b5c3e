//! Child processes that run code which nobody has read, and the folders in which they work. It knows no language.
//!
//! The aim is to stop accidents. It is no defence against code that sets out to escape.

mod confine;
mod embedded;
mod output;
mod process;
mod scratch;
#[cfg(all(test, unix))]
mod tests;

pub(crate) use confine::{Protection, limited};
pub(crate) use embedded::{cached_folder, key_of, unpack};
pub(crate) use process::{Process, Silence, find_program};
pub(crate) use scratch::{Scratch, copy_project, project_files};
