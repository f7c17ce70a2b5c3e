//! Containment on macOS: a sandbox profile. It forbids, but does not tell us what was tried.

use std::ffi::OsString;
use std::path::Path;
use std::process::Command;

use super::confine::{Protection, stops_writes};

/// A later rule wins. The folder is a parameter, so that its name needs no quoting.
const PROFILE: &str = r#"(version 1)
(allow default)
(deny file-write* network* signal appleevent-send lsopen)
(allow signal (target same-sandbox))
(allow file-write* (subpath (param "SCRATCH")) (subpath "/dev/fd")
    (literal "/dev/null") (literal "/dev/zero") (literal "/dev/dtracehelper"))"#;

/// Tries it on a real child, since a process that is in a sandbox already may not enter another.
pub(super) fn probe() -> Protection {
    let holds = stops_writes(|scratch, folders| {
        sandboxed(Command::new("/bin/mkdir").args(folders), scratch.path()).output().map(drop)
    });
    Protection { writes: holds, network: holds, ..Protection::default() }
}

/// The same program, arguments, folder and variables. `scratch` is canonical.
pub(super) fn sandboxed(command: &Command, scratch: &Path) -> Command {
    let (mut outer, mut parameter) = (Command::new("/usr/bin/sandbox-exec"), OsString::from("SCRATCH="));
    parameter.push(scratch);
    outer.args(["-p", PROFILE, "-D"]).arg(parameter).arg(command.get_program()).args(command.get_args());
    outer.current_dir(command.get_current_dir().unwrap_or(scratch));
    for (name, value) in command.get_envs() {
        match value {
            Some(value) => outer.env(name, value),
            None => outer.env_remove(name),
        };
    }
    outer
}
