//! A system with neither seccomp nor Landlock, as far as our child processes can tell.

use nix::libc;
use seccompiler::{BpfProgram, SeccompAction, SeccompFilter};

/// The filter holds for one thread and its children, so `work` gets a thread of its own.
pub fn without_containment(work: impl FnOnce() + Send) {
    let calls = [libc::SYS_seccomp, libc::SYS_landlock_create_ruleset].map(|call| (call, Vec::new()));
    let (refuse, architecture) = (SeccompAction::Errno(libc::ENOSYS as u32), std::env::consts::ARCH.try_into());
    let filter = SeccompFilter::new(calls.into(), SeccompAction::Allow, refuse, architecture.unwrap()).unwrap();
    std::thread::scope(|scope| {
        scope.spawn(|| {
            seccompiler::apply_filter(&BpfProgram::try_from(filter).unwrap()).unwrap();
            work();
        });
    });
}
