//! Containment on Linux: a seccomp filter whose calls we answer, a network namespace, and Landlock behind both.

mod calls;
mod files;
mod network;
mod restrict;
mod supervisor;
mod task;
#[cfg(test)]
mod tests;

use std::io;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::sync::{Arc, Mutex};

use super::access::Places;
use super::confine::{Protection, Scope};
use super::effects::Record;
use super::{Access, Scratch};

/// Tries each means on a real child, since a container or a security module may forbid what the kernel has.
pub(super) fn probe() -> Protection {
    let sees_a_call = |protection: Protection| {
        let scratch = Scratch::new().ok()?;
        let record = Arc::new(Mutex::new(Record::new(Places::new(&Access::default(), &scratch))));
        let mut command = Command::new("/bin/sh");
        command.args(["-c", "test -e /exlong-gen-probe"]).env_clear().stderr(Stdio::null());
        spawn(&mut command, scratch.path(), &record, protection, Scope::Test).ok()?.wait().ok()?;
        let effects = record.lock().ok()?.take();
        effects.iter().find(|effect| effect.text.contains("/exlong-gen-probe")).map(drop)
    };
    let network = std::thread::spawn(restrict::forbid_sockets).join().is_ok_and(|outcome| outcome.is_ok());
    let plain = Protection { writes: restrict::write_rules(&[]).is_some(), network, ..Protection::default() };
    let watched = [true, false].map(|loopback| Protection { writes: true, effects: true, loopback, ..plain });
    watched.into_iter().find(|&protection| sees_a_call(protection).is_some()).unwrap_or(plain)
}

/// A filter passes from a thread to its children, so a thread that ends at once takes it on.
pub(super) fn spawn(
    command: &mut Command,
    writable: &Path,
    record: &Arc<Mutex<Record>>,
    protection: Protection,
    scope: Scope,
) -> io::Result<Child> {
    let has_loopback = protection.loopback && scope == Scope::Test;
    if scope == Scope::Test {
        restrict::before_exec(command, has_loopback, restrict::write_rules(&[writable]));
    }
    // It is started first, so that it does not inherit the filter that it serves.
    let allows_sockets = has_loopback || scope == Scope::Build;
    let supervisor = protection.effects.then(|| supervisor::start(record.clone(), scope, allows_sockets));
    let spawn = || {
        match supervisor {
            Some(supervisor) => supervisor.send(calls::watch_this_thread()?).map_err(io::Error::other)?,
            None if protection.network && scope == Scope::Test => restrict::forbid_sockets()?,
            None => {}
        }
        command.spawn()
    };
    std::thread::scope(|scope| scope.spawn(spawn).join().expect("spawning does not panic"))
}
