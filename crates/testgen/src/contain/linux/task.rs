//! A thread that waits for our answer to one of its calls.

use std::ffi::OsString;
use std::io::{IoSlice, IoSliceMut};
use std::os::unix::ffi::OsStringExt;
use std::path::PathBuf;

use nix::libc;
use nix::sys::uio::{RemoteIoVec, process_vm_readv, process_vm_writev};
use nix::unistd::Pid;

/// No page is smaller, and a read fails as a whole if it runs into one that is not mapped.
const PAGE: usize = 4096;

#[derive(Clone, Copy)]
pub(super) struct Task {
    pub id: u32,
    pub arguments: [u64; 6],
}

impl Task {
    /// An argument of C's type `int`.
    pub fn number(&self, argument: usize) -> i32 {
        self.arguments[argument] as i32
    }

    pub fn bytes(&self, address: u64, len: usize) -> Option<Vec<u8>> {
        let (mut bytes, remote) = (vec![0; len], RemoteIoVec { base: address as usize, len });
        let read = process_vm_readv(Pid::from_raw(self.id as i32), &mut [IoSliceMut::new(&mut bytes)], &[remote]);
        (read == Ok(len)).then_some(bytes)
    }

    pub fn store(&self, address: u64, bytes: &[u8]) -> bool {
        let remote = RemoteIoVec { base: address as usize, len: bytes.len() };
        process_vm_writev(Pid::from_raw(self.id as i32), &[IoSlice::new(bytes)], &[remote]) == Ok(bytes.len())
    }

    /// The C string that an argument points to.
    pub fn path(&self, argument: usize) -> Option<PathBuf> {
        let (start, mut path) = (self.arguments[argument], Vec::new());
        while path.len() <= libc::PATH_MAX as usize {
            let address = start.checked_add(path.len() as u64)?;
            let part = self.bytes(address, (PAGE - address as usize % PAGE).min(256))?;
            let end = part.iter().position(|&byte| byte == 0);
            path.extend(&part[..end.unwrap_or(part.len())]);
            if end.is_some() {
                return Some(OsString::from_vec(path).into());
            }
        }
        None
    }

    /// An entry of its folder in `/proc`.
    pub fn entry(&self, name: impl std::fmt::Display) -> PathBuf {
        format!("/proc/{}/{name}", self.id).into()
    }

    /// What a descriptor stands for: a path, or such a name as `socket:[123]`.
    pub fn handle(&self, descriptor: i32) -> Option<PathBuf> {
        let link =
            if descriptor == libc::AT_FDCWD { self.entry("cwd") } else { self.entry(format!("fd/{descriptor}")) };
        let name = link.read_link().ok()?.into_os_string().into_vec();
        Some(OsString::from_vec(name.strip_suffix(b" (deleted)").unwrap_or(&name).into()).into())
    }
}

/// The parent and the process group of a process or a thread.
pub(super) fn family(id: u32) -> Option<(u32, u32)> {
    let status = std::fs::read(format!("/proc/{id}/stat")).ok()?;
    let after_name = std::str::from_utf8(status.rsplit(|&byte| byte == b')').next()?).ok()?;
    let mut fields = after_name.split_whitespace().skip(1).map(|field| field.parse().ok());
    fields.next()?.zip(fields.next()?)
}
