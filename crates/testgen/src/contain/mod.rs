//! Child processes that run code which nobody has read, and the folders in which they work. It knows no language.
//!
//! The aim is to stop accidents. It is no defence against code that sets out to escape.

#[cfg_attr(not(target_os = "linux"), allow(dead_code, reason = "only Linux reports system calls"))]
mod access;
mod confine;
#[cfg_attr(not(target_os = "linux"), allow(dead_code, reason = "only Linux reports system calls"))]
mod effects;
mod embedded;
mod ignored;
#[cfg(target_os = "linux")]
mod linux;
#[cfg(target_os = "macos")]
mod macos;
mod output;
mod process;
#[cfg(unix)]
mod process_group;
mod scratch;
mod secrets;
#[cfg(all(test, unix))]
mod tests;
mod variables;
#[cfg(windows)]
mod windows;

#[cfg(unix)]
use process_group::Group;
#[cfg(windows)]
use windows::Group;

pub use access::Access;
pub use confine::{Protection, TEST_MARK, limited};
pub use effects::{Effect, EffectKind};
pub use embedded::{cached_folder, key_of, unpack};
pub use ignored::Ignored;
pub use process::{NoReply, Process, find_program};
pub use scratch::{Scratch, copy_project, link, project_files};
pub use secrets::Secrets;
pub use variables::Variables;
