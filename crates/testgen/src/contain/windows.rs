//! Containment on Windows: a job object ends a child's own children with it, and a low integrity level keeps them from
//! writing to the user's files. Nothing here restricts the network.

use std::io;
use std::os::windows::io::{AsRawHandle, FromRawHandle, OwnedHandle};
use std::os::windows::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::ptr::{from_mut, from_ref, null, null_mut};

use windows_sys::Win32::Foundation::{HANDLE, NTSTATUS};
use windows_sys::Win32::Security::{
    SECURITY_MANDATORY_LABEL_AUTHORITY, SID, SID_AND_ATTRIBUTES, SetTokenInformation, TOKEN_ADJUST_DEFAULT,
    TOKEN_MANDATORY_LABEL, TokenIntegrityLevel,
};
use windows_sys::Win32::System::JobObjects::{
    AssignProcessToJobObject, CreateJobObjectW, JOB_OBJECT_LIMIT_DIE_ON_UNHANDLED_EXCEPTION,
    JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE, JOBOBJECT_EXTENDED_LIMIT_INFORMATION, JobObjectExtendedLimitInformation,
    SetInformationJobObject,
};
use windows_sys::Win32::System::SystemServices::{SE_GROUP_INTEGRITY, SECURITY_MANDATORY_LOW_RID, SID_REVISION};
use windows_sys::Win32::System::Threading::{CREATE_NEW_PROCESS_GROUP, CREATE_SUSPENDED, OpenProcessToken};

use super::confine::{Protection, stops_writes};

// The standard library does not give out the child's thread, which `ResumeThread` would need.
#[link(name = "ntdll")]
unsafe extern "system" {
    fn NtResumeProcess(process: HANDLE) -> NTSTATUS;
}

/// A job whose processes die when our handle closes, as it does however we die.
pub(super) struct Group(OwnedHandle);

impl Group {
    /// The child waits for [`start`](Self::start), so that it can do nothing outside the job. Ctrl-C reaches only us.
    pub fn for_command(command: &mut Command) -> io::Result<Self> {
        command.creation_flags(CREATE_SUSPENDED | CREATE_NEW_PROCESS_GROUP);
        let mut limits = JOBOBJECT_EXTENDED_LIMIT_INFORMATION::default();
        limits.BasicLimitInformation.LimitFlags =
            JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE | JOB_OBJECT_LIMIT_DIE_ON_UNHANDLED_EXCEPTION;
        // SAFETY: the handle is new, and is checked before it is used. The size is that of the structure.
        unsafe {
            let handle = CreateJobObjectW(null(), null());
            check((!handle.is_null()).into())?;
            let (job, size) = (Self(OwnedHandle::from_raw_handle(handle)), size_of_val(&limits) as u32);
            check(SetInformationJobObject(handle, JobObjectExtendedLimitInformation, from_ref(&limits).cast(), size))?;
            Ok(job)
        }
    }

    pub fn start(&self, child: &mut Child) -> io::Result<()> {
        let process = child.as_raw_handle();
        // SAFETY: both handles are open.
        let started = unsafe {
            check(AssignProcessToJobObject(self.0.as_raw_handle(), process)).map(|()| NtResumeProcess(process))
        };
        let resumed = |status| if status < 0 { Err(io::Error::other(format!("status {status:#x}"))) } else { Ok(()) };
        started.and_then(resumed).inspect_err(|_| drop(child.kill()))
    }
}

fn check(succeeded: i32) -> io::Result<()> {
    if succeeded == 0 { Err(io::Error::last_os_error()) } else { Ok(()) }
}

/// Tries it on a real child, since not every file system keeps integrity labels.
pub(super) fn probe() -> Protection {
    let writes = stops_writes(|_, folders| {
        let mut command = Command::new("cmd.exe");
        command.args(["/d", "/c", "mkdir"]).args(folders).stdout(Stdio::null()).stderr(Stdio::null());
        let group = Group::for_command(&mut command)?;
        let mut child = spawn(&mut command, true)?;
        group.start(&mut child).and_then(|()| child.wait()).map(drop)
    });
    Protection { writes, ..Protection::default() }
}

/// Lets a process of low integrity write to an empty folder, and to all that is put there. [`probe`] sees a failure.
pub(super) fn open_to_tests(folder: &Path) {
    Command::new("icacls.exe").arg(folder).args(["/setintegritylevel", "(OI)(CI)L"]).output().ok();
}

/// `command` belongs to a [`Group`], so the child has not yet run.
pub(super) fn spawn(command: &mut Command, is_lowered: bool) -> io::Result<Child> {
    let mut child = command.spawn()?;
    if is_lowered {
        lower_integrity(&child).inspect_err(|_| drop(child.kill()))?;
    }
    Ok(child)
}

fn lower_integrity(child: &Child) -> io::Result<()> {
    let mut low = SID {
        Revision: SID_REVISION as u8,
        SubAuthorityCount: 1,
        IdentifierAuthority: SECURITY_MANDATORY_LABEL_AUTHORITY,
        SubAuthority: [SECURITY_MANDATORY_LOW_RID as u32],
    };
    let level = SID_AND_ATTRIBUTES { Sid: from_mut(&mut low).cast(), Attributes: SE_GROUP_INTEGRITY as u32 };
    let (label, mut token) = (TOKEN_MANDATORY_LABEL { Label: level }, null_mut());
    // SAFETY: the child's handle is open, the token is new, and the label and its SID outlast the call.
    unsafe {
        check(OpenProcessToken(child.as_raw_handle(), TOKEN_ADJUST_DEFAULT, &mut token))?;
        let (token, size) = (OwnedHandle::from_raw_handle(token), size_of_val(&label) as u32);
        check(SetTokenInformation(token.as_raw_handle(), TokenIntegrityLevel, from_ref(&label).cast(), size))
    }
}
