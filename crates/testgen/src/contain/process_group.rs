//! On Unix, what ends a child's own children with it.

use std::io;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};

use nix::sys::signal::{Signal, killpg};

/// A process group, led by a shell that kills it when our end of a pipe closes, as it does however we die.
pub(super) struct Group(Child);

impl Group {
    pub fn for_command(command: &mut Command) -> io::Result<Self> {
        let mut shell = Command::new("/bin/sh");
        shell.args(["-c", "trap '' HUP INT TERM; read line; kill -s KILL 0"]).current_dir("/").process_group(0);
        let leader = shell.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).spawn()?;
        command.process_group(leader.id() as i32);
        Ok(Self(leader))
    }
}

impl Drop for Group {
    fn drop(&mut self) {
        killpg(nix::unistd::Pid::from_raw(self.0.id() as i32), Signal::SIGKILL).ok();
        self.0.wait().ok();
    }
}
