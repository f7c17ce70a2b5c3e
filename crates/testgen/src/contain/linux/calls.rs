//! The system calls that we watch, and the filter that sends them to us.

use std::io;
use std::os::fd::{FromRawFd, OwnedFd};

use nix::libc::{self, *};
use seccompiler::{
    BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition, SeccompFilter, SeccompRule,
};

use super::restrict::checked;
use crate::contain::effects::Use;

/// It has one number on every architecture, which `libc` does not name on all.
const SYS_FCHMODAT2: i64 = 452;

/// Which arguments hold a path and the folder that it starts from.
#[derive(Clone, Copy)]
pub(super) struct PathAt {
    pub folder: Option<usize>,
    pub path: usize,
}

const fn plain(path: usize) -> PathAt {
    PathAt { folder: None, path }
}

const fn at(folder: usize) -> PathAt {
    PathAt { folder: Some(folder), path: folder + 1 }
}

/// Each number is the position of an argument.
#[derive(Clone, Copy)]
pub(super) enum Call {
    /// Its flags follow its path.
    Open(PathAt),
    Path(PathAt, Use),
    ReadLink(PathAt),
    /// What becomes of the first path; the second is made or replaced.
    Move(PathAt, Use, PathAt),
    Handle(usize, Use),
    /// A shared mapping that can be written to.
    Map,
    /// Waits for the disk.
    Flush,
    Socket,
    Bind,
    Listen,
    /// The address, which its length follows.
    Connect(usize),
    SendMessage,
    ListInterfaces,
    Kill,
    /// It would change the machine, if we run as root.
    Privileged(&'static str),
    /// It would get past the others. Programs do without it.
    Unavailable,
}

#[rustfmt::skip]
const CALLS: &[(i64, Call)] = {
    use {Call::*, Use::*};
    &[
        (SYS_read, Handle(0, Read)), (SYS_pread64, Handle(0, Read)), (SYS_readv, Handle(0, Read)),
        (SYS_preadv, Handle(0, Read)), (SYS_getdents64, Handle(0, List)),
        (SYS_write, Handle(0, Write)), (SYS_pwrite64, Handle(0, Write)), (SYS_writev, Handle(0, Write)),
        (SYS_pwritev, Handle(0, Write)), (SYS_pwritev2, Handle(0, Write)), (SYS_fallocate, Handle(0, Write)),
        (SYS_copy_file_range, Handle(2, Write)), (SYS_splice, Handle(2, Write)), (SYS_ftruncate, Handle(0, Empty)),
        (SYS_fchmod, Handle(0, Alter)), (SYS_fchown, Handle(0, Alter)), (SYS_fsetxattr, Handle(0, Alter)),
        (SYS_mmap, Map), (SYS_fsync, Flush), (SYS_fdatasync, Flush),
        (SYS_openat, Call::Open(at(0))), (SYS_readlinkat, ReadLink(at(0))),
        (SYS_newfstatat, Path(at(0), Look)), (SYS_statx, Path(at(0), Look)), (SYS_faccessat, Path(at(0), Look)),
        (SYS_faccessat2, Path(at(0), Look)), (SYS_statfs, Path(plain(0), Look)), (SYS_chdir, Path(plain(0), Look)),
        (SYS_execve, Path(plain(0), Run)), (SYS_execveat, Path(at(0), Run)),
        (SYS_mkdirat, Path(at(0), Create)), (SYS_mknodat, Path(at(0), Create)), (SYS_symlinkat, Path(at(1), Create)),
        (SYS_unlinkat, Path(at(0), Remove)), (SYS_truncate, Path(plain(0), Empty)),
        (SYS_fchmodat, Path(at(0), Alter)), (SYS_FCHMODAT2, Path(at(0), Alter)), (SYS_fchownat, Path(at(0), Alter)),
        (SYS_utimensat, Path(at(0), Alter)), (SYS_setxattr, Path(plain(0), Alter)),
        (SYS_lsetxattr, Path(plain(0), Alter)), (SYS_removexattr, Path(plain(0), Alter)),
        (SYS_renameat2, Move(at(0), Remove, at(2))), (SYS_linkat, Move(at(0), Use::Open, at(2))),
        (SYS_socket, Socket), (SYS_bind, Bind), (SYS_listen, Listen), (SYS_connect, Connect(1)),
        (SYS_sendto, Connect(4)), (SYS_sendmsg, SendMessage), (SYS_sendmmsg, SendMessage), (SYS_ioctl, ListInterfaces),
        (SYS_kill, Kill),
        (SYS_mount, Privileged("mount")), (SYS_umount2, Privileged("umount")), (SYS_reboot, Privileged("reboot")),
        (SYS_settimeofday, Privileged("settimeofday")), (SYS_clock_settime, Privileged("clock_settime")),
        (SYS_sethostname, Privileged("sethostname")), (SYS_swapoff, Privileged("swapoff")),
        (SYS_io_uring_setup, Unavailable), (SYS_openat2, Unavailable),
    ]
};

#[cfg(target_arch = "x86_64")]
#[rustfmt::skip]
const OLDER_CALLS: &[(i64, Call)] = {
    use {Call::*, Use::*};
    &[
        (SYS_open, Call::Open(plain(0))), (SYS_creat, Path(plain(0), Empty)), (SYS_readlink, ReadLink(plain(0))),
        (SYS_stat, Path(plain(0), Look)), (SYS_lstat, Path(plain(0), Look)), (SYS_access, Path(plain(0), Look)),
        (SYS_mkdir, Path(plain(0), Create)), (SYS_mknod, Path(plain(0), Create)), (SYS_symlink, Path(plain(1), Create)),
        (SYS_unlink, Path(plain(0), Remove)), (SYS_rmdir, Path(plain(0), Remove)), (SYS_chmod, Path(plain(0), Alter)),
        (SYS_chown, Path(plain(0), Alter)), (SYS_lchown, Path(plain(0), Alter)), (SYS_utime, Path(plain(0), Alter)),
        (SYS_utimes, Path(plain(0), Alter)), (SYS_futimesat, Path(at(0), Alter)),
        (SYS_rename, Move(plain(0), Remove, plain(1))), (SYS_renameat, Move(at(0), Remove, at(2))),
        (SYS_link, Move(plain(0), Use::Open, plain(1))), (SYS_sendfile, Handle(0, Write)), (SYS_getdents, Handle(0, List)),
    ]
};

/// `renameat` and `sendfile`, which `libc` does not name for every C library.
#[cfg(not(target_arch = "x86_64"))]
const OLDER_CALLS: &[(i64, Call)] = &[(38, Call::Move(at(0), Use::Remove, at(2))), (71, Call::Handle(0, Use::Write))];

impl Call {
    pub fn numbered(number: i32) -> Option<Self> {
        CALLS.iter().chain(OLDER_CALLS).find(|(own, _)| *own == i64::from(number)).map(|&(_, call)| call)
    }

    /// When it is worth the trip to us; with none, always.
    fn conditions(self) -> Vec<(usize, SeccompCmpOp, u64)> {
        let has = |argument, flag: i32| (argument, SeccompCmpOp::MaskedEq(flag as u64), flag as u64);
        match self {
            Self::Handle(descriptor, _) => vec![(descriptor, SeccompCmpOp::Gt, 2)],
            Self::Map => vec![has(2, PROT_WRITE), has(3, MAP_SHARED)],
            Self::Connect(address) => vec![(address + 1, SeccompCmpOp::Gt, 0)],
            Self::ListInterfaces => vec![(1, SeccompCmpOp::Eq, SIOCGIFCONF)],
            _ => Vec::new(),
        }
    }
}

fn program() -> Result<BpfProgram, seccompiler::BackendError> {
    let rules = |&(number, call): &(i64, Call)| {
        let condition = |(at, test, value)| SeccompCondition::new(at as u8, SeccompCmpArgLen::Dword, test, value);
        let conditions = call.conditions().into_iter().map(condition).collect::<Result<Vec<_>, _>>()?;
        Ok((number, if conditions.is_empty() { Vec::new() } else { vec![SeccompRule::new(conditions)?] }))
    };
    let rules = CALLS.iter().chain(OLDER_CALLS).map(rules).collect::<Result<_, seccompiler::BackendError>>()?;
    let architecture = std::env::consts::ARCH.try_into()?;
    let filter = SeccompFilter::new(rules, SeccompAction::Allow, SeccompAction::Trace(0), architecture)?;
    let mut program = BpfProgram::try_from(filter)?;
    // The library has no action for a listener, so tracing stood in for it.
    let returns = program.iter_mut().filter(|step| u32::from(step.code) == BPF_RET && step.k == SECCOMP_RET_TRACE);
    returns.for_each(|step| step.k = SECCOMP_RET_USER_NOTIF);
    Ok(program)
}

/// From now on, these calls of this thread and of its children wait for an answer through the descriptor.
pub(super) fn watch_this_thread() -> io::Result<OwnedFd> {
    let mut program = program().map_err(io::Error::other)?;
    let program = sock_fprog { len: program.len() as u16, filter: program.as_mut_ptr().cast() };
    // SAFETY: The program outlives the calls and has the kernel's layout. The descriptor is new, and ours alone.
    unsafe {
        checked(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0))?;
        let install = |flags: c_ulong| {
            let flags = flags | SECCOMP_FILTER_FLAG_NEW_LISTENER;
            checked(libc::syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, flags, &raw const program) as i32)
        };
        // From Linux 5.19 a signal does not interrupt a call that we have begun to answer.
        install(SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV).or_else(|_| install(0)).map(|own| OwnedFd::from_raw_fd(own))
    }
}
