//! What the kernel enforces by itself.

use std::ffi::CStr;
use std::io;
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;

use landlock::{ABI, Access, AccessFs, Ruleset, RulesetAttr, RulesetCreatedAttr, Scope, path_beneath_rules};
use nix::libc;
use seccompiler::{BpfProgram, SeccompAction, SeccompFilter};

/// Semaphores live in `/dev/shm`.
const DEVICES: [&str; 4] = ["/dev/null", "/dev/zero", "/dev/full", "/dev/shm"];

/// `None` without Landlock. From Linux 6.12 they also forbid signals to other processes.
pub(super) fn write_rules(writable: &[&Path]) -> Option<OwnedFd> {
    let writes = AccessFs::from_write(ABI::V3);
    let rules = Ruleset::default().handle_access(writes).ok()?.scope(Scope::from_all(ABI::V6)).ok()?.create().ok()?;
    let rules = rules.add_rules(path_beneath_rules(writable, writes)).ok()?;
    rules.add_rules(path_beneath_rules(DEVICES, writes)).ok()?.into()
}

/// For this thread and its children. Local sockets too, since Docker listens on one. A `socketpair` reaches nobody.
pub(super) fn forbid_sockets() -> io::Result<()> {
    let calls = [libc::SYS_socket, libc::SYS_io_uring_setup].map(|call| (call, Vec::new()));
    let refuse = SeccompAction::Errno(libc::EACCES as u32);
    let architecture = std::env::consts::ARCH.try_into().map_err(io::Error::other)?;
    let filter = SeccompFilter::new(calls.into(), SeccompAction::Allow, refuse, architecture);
    let program = filter.and_then(BpfProgram::try_from).map_err(io::Error::other)?;
    seccompiler::apply_filter(&program).map_err(io::Error::other)
}

/// The namespace comes first, since it takes writes that the rules forbid.
pub(super) fn before_exec(command: &mut Command, has_loopback: bool, rules: Option<OwnedFd>) {
    // SAFETY: Neither call has an argument or can fail.
    let [user, group] = unsafe { [libc::geteuid(), libc::getegid()] }.map(|id| format!("{id} {id} 1"));
    let restrict = move || {
        if has_loopback {
            enter_network_namespace(&user, &group)?;
        }
        let Some(rules) = &rules else { return Ok(()) };
        // SAFETY: Both calls take only numbers.
        unsafe {
            checked(libc::prctl(libc::PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0))?;
            checked(libc::syscall(libc::SYS_landlock_restrict_self, rules.as_raw_fd(), 0) as i32).map(drop)
        }
    };
    // SAFETY: The closure makes system calls alone: it allocates nothing and takes no lock.
    unsafe { command.pre_exec(restrict) };
}

/// Only root can do without a user namespace. The descriptors that are opened here close at the `exec`.
fn enter_network_namespace(user: &str, group: &str) -> io::Result<()> {
    // SAFETY: Each pointer is to a live value of the type that its call takes, and zeroes are a valid `ifreq`.
    unsafe {
        let write = |file: &CStr, text: &str| {
            let file = checked(libc::open(file.as_ptr(), libc::O_WRONLY | libc::O_CLOEXEC))?;
            checked(libc::write(file, text.as_ptr().cast(), text.len()) as i32)
        };
        if libc::unshare(libc::CLONE_NEWNET) != 0 {
            checked(libc::unshare(libc::CLONE_NEWUSER | libc::CLONE_NEWNET))?;
            write(c"/proc/self/setgroups", "deny")?;
            write(c"/proc/self/uid_map", user)?;
            write(c"/proc/self/gid_map", group)?;
        }
        let mut loopback: libc::ifreq = std::mem::zeroed();
        loopback.ifr_name[..2].copy_from_slice(&b"lo".map(|byte| byte as libc::c_char));
        loopback.ifr_ifru.ifru_flags = (libc::IFF_UP | libc::IFF_RUNNING) as libc::c_short;
        let socket = checked(libc::socket(libc::AF_INET, libc::SOCK_DGRAM | libc::SOCK_CLOEXEC, 0))?;
        checked(libc::ioctl(socket, libc::SIOCSIFFLAGS as _, &raw const loopback)).map(drop)
    }
}

pub(super) fn checked(result: i32) -> io::Result<i32> {
    if result < 0 { Err(io::Error::last_os_error()) } else { Ok(result) }
}
