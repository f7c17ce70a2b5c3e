//! Child processes that run code which nobody has read, and the folders in which they work. It knows no language.
//!
//! The aim is to stop accidents. It is no defence against code that sets out to escape.

mod access;
mod confine;
mod effects;
mod embedded;
mod ignored;
#[cfg(target_os = "linux")]
mod linux;
mod output;
mod process;
mod scratch;
mod secrets;
#[cfg(all(test, unix))]
mod tests;
mod variables;

pub(crate) use access::Access;
pub(crate) use confine::{Protection, TEST_MARK, limited};
pub(crate) use effects::{Effect, EffectKind};
pub(crate) use embedded::{cached_folder, key_of, unpack};
pub(crate) use ignored::Ignored;
pub(crate) use process::{Process, Silence, find_program};
pub(crate) use scratch::{Scratch, copy_project, link, project_files};
pub(crate) use secrets::Secrets;
pub use variables::Variables;
