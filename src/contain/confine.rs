//! What the operating system can forbid a child.

use std::ffi::OsStr;
use std::fmt;
use std::io;
use std::path::Path;
use std::process::{Child, Command};
use std::sync::OnceLock;

/// The largest file that a [`limited`] command can write.
const MAX_FILE_BYTES: u64 = 1 << 30;

/// What is in force for a confined process on this system.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct Protection {
    /// It can create, change and delete files only in its scratch folder.
    pub writes: bool,
    /// It can open no socket.
    pub network: bool,
}

impl Protection {
    pub fn available() -> Self {
        static FOUND: OnceLock<Protection> = OnceLock::new();
        *FOUND.get_or_init(|| std::thread::spawn(|| restrict_this_thread(&[])).join().unwrap_or_default())
    }

    pub fn is_complete(self) -> bool {
        self.writes && self.network
    }
}

impl fmt::Display for Protection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match (self.writes, self.network) {
            (true, true) => "tests run in a scratch copy, with no network and no writes outside it",
            (true, false) => "tests run in a scratch copy and cannot write outside it, but can use the network",
            (false, true) => "tests run in a scratch copy with no network, but can write outside it",
            (false, false) => "tests run in a scratch copy, but can write outside it and use the network",
        })
    }
}

/// A command for `program` that leaves no core dump, and cannot fill the disk with one file.
pub(crate) fn limited(program: impl AsRef<OsStr>) -> Command {
    if !cfg!(unix) {
        return Command::new(program);
    }
    let script = format!(r#"ulimit -c 0; ulimit -f {} 2>/dev/null; exec "$0" "$@""#, MAX_FILE_BYTES / 512);
    let mut command = Command::new("/bin/sh");
    command.arg("-c").arg(script).arg(program);
    command
}

/// Restrictions pass from a thread to its children, so a thread that ends at once takes them on.
pub(super) fn spawn_confined(command: &mut Command, writable: &Path) -> io::Result<Child> {
    let expected = Protection::available();
    let spawn = || match restrict_this_thread(&[writable]) == expected {
        true => command.spawn(),
        false => Err(io::Error::other("the system refused to confine it")),
    };
    std::thread::scope(|scope| scope.spawn(spawn).join().expect("spawning does not panic"))
}

#[cfg(not(target_os = "linux"))]
fn restrict_this_thread(_writable: &[&Path]) -> Protection {
    Protection::default()
}

#[cfg(target_os = "linux")]
fn restrict_this_thread(writable: &[&Path]) -> Protection {
    Protection { writes: linux::forbid_writes(writable).unwrap_or(false), network: linux::forbid_sockets().is_ok() }
}

#[cfg(target_os = "linux")]
mod linux {
    use std::error::Error;
    use std::path::Path;

    use landlock::{
        ABI, Access, AccessFs, Ruleset, RulesetAttr, RulesetCreatedAttr, RulesetError, RulesetStatus, Scope,
        path_beneath_rules,
    };
    use nix::libc;
    use seccompiler::{BpfProgram, SeccompAction, SeccompFilter};

    /// Semaphores live in `/dev/shm`.
    const DEVICES: [&str; 4] = ["/dev/null", "/dev/zero", "/dev/full", "/dev/shm"];

    /// From Linux 6.12 it also forbids signals to other processes.
    pub fn forbid_writes(writable: &[&Path]) -> Result<bool, RulesetError> {
        let writes = AccessFs::from_write(ABI::V3);
        let status = Ruleset::default()
            .handle_access(writes)?
            .scope(Scope::from_all(ABI::V6))?
            .create()?
            .add_rules(path_beneath_rules(writable, writes))?
            .add_rules(path_beneath_rules(DEVICES, writes))?
            .restrict_self()?;
        Ok(status.ruleset != RulesetStatus::NotEnforced)
    }

    /// Local sockets too, since Docker listens on one. A `socketpair` reaches nobody, and stays allowed.
    pub fn forbid_sockets() -> Result<(), Box<dyn Error>> {
        let calls = [libc::SYS_socket, libc::SYS_io_uring_setup].map(|call| (call, Vec::new()));
        let refuse = SeccompAction::Errno(libc::EACCES as u32);
        let filter =
            SeccompFilter::new(calls.into(), SeccompAction::Allow, refuse, std::env::consts::ARCH.try_into()?)?;
        Ok(seccompiler::apply_filter(&BpfProgram::try_from(filter)?)?)
    }
}
