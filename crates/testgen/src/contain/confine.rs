//! What the operating system can forbid a child, and show us of it.

use std::ffi::OsStr;
use std::fmt;
use std::io;
use std::process::{Child, Command};
use std::sync::{Arc, Mutex, OnceLock};

use super::Scratch;
use super::effects::Record;

/// The largest file that a [`limited`] command can write.
const MAX_FILE_BYTES: u64 = 1 << 30;
/// In a build's process, this variable marks one that runs tests.
pub const TEST_MARK: &str = "EXLONG_GEN_TEST=1";

/// What is in force for a confined process on this system.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Protection {
    /// It can create, change and delete files only in its scratch folder.
    pub writes: bool,
    /// It can reach no server but its own.
    pub network: bool,
    /// We see every file, process and socket that it touches.
    pub effects: bool,
    /// It has a loopback of its own. Otherwise it can open no socket.
    pub loopback: bool,
}

/// Which of a command's processes are contained.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Scope {
    /// All.
    Test,
    /// Those with the [`TEST_MARK`], and their children.
    Build,
}

impl Protection {
    pub fn available() -> Self {
        static FOUND: OnceLock<Protection> = OnceLock::new();
        #[cfg(target_os = "linux")]
        let probe = super::linux::probe;
        #[cfg(target_os = "macos")]
        let probe = super::macos::probe;
        #[cfg(windows)]
        let probe = super::windows::probe;
        #[cfg(not(any(target_os = "linux", target_os = "macos", windows)))]
        let probe = Self::default;
        *FOUND.get_or_init(probe)
    }

    pub fn is_complete(self) -> bool {
        self.effects && self.loopback
    }
}

impl fmt::Display for Protection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match (self.effects, self.loopback, self.writes, self.network) {
            (true, true, ..) => {
                "tests are watched in a scratch copy, with a loopback of their own and no writes outside"
            }
            (true, false, ..) => "tests are watched in a scratch copy, and can open no socket, not even a local one",
            (.., true, true) => "tests run in a scratch copy, with no network and no writes outside it",
            (.., true, false) => "tests run in a scratch copy and cannot write outside it, but can use the network",
            (.., false, true) => "tests run in a scratch copy with no network, but can write outside it",
            (.., false, false) => "tests run in a scratch copy, but can write outside it and use the network",
        })?;
        match self.effects {
            true => Ok(()),
            false => {
                f.write_str("; they cannot be watched, so no new one that uses files, processes or sockets is kept")
            }
        }
    }
}

/// A command for `program` that leaves no core dump, and cannot fill the disk with one file.
pub fn limited(program: impl AsRef<OsStr>) -> Command {
    if !cfg!(unix) {
        return Command::new(program);
    }
    let script = format!(r#"ulimit -c 0; ulimit -f {} 2>/dev/null; exec "$0" "$@""#, MAX_FILE_BYTES / 512);
    let mut command = Command::new("/bin/sh");
    command.arg("-c").arg(script).arg(program);
    command
}

#[cfg(target_os = "linux")]
pub(super) fn spawn(
    command: &mut Command,
    scratch: &Scratch,
    record: &Arc<Mutex<Record>>,
    scope: Scope,
) -> io::Result<Child> {
    super::linux::spawn(command, scratch.path(), record, Protection::available(), scope)
}

#[cfg(windows)]
pub(super) fn spawn(command: &mut Command, _: &Scratch, _: &Arc<Mutex<Record>>, scope: Scope) -> io::Result<Child> {
    super::windows::spawn(command, scope == Scope::Test && Protection::available().writes)
}

#[cfg(not(any(target_os = "linux", windows)))]
pub(super) fn spawn(command: &mut Command, _: &Scratch, _: &Arc<Mutex<Record>>, _: Scope) -> io::Result<Child> {
    command.spawn()
}

/// Whether a child makes the first of two folders, which is in its scratch folder, and not the second.
#[cfg(any(target_os = "macos", windows))]
pub(super) fn stops_writes(make_folders: impl FnOnce(&Scratch, &[std::path::PathBuf; 2]) -> io::Result<()>) -> bool {
    let (Ok(scratch), Ok(outside)) = (Scratch::new(), tempfile::tempdir()) else { return false };
    let folders = [scratch.temporary().join("probe"), outside.path().join("probe")];
    make_folders(&scratch, &folders).is_ok() && folders.map(|folder| folder.exists()) == [true, false]
}
