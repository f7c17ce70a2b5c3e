//! The thread that answers the watched calls of one process and of all that it starts.

use std::collections::HashMap;
use std::os::fd::{AsRawFd, OwnedFd};
use std::path::Path;
use std::sync::mpsc::{self, Sender};
use std::sync::{Arc, Mutex, PoisonError};

use nix::errno::Errno;
use nix::libc;
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use super::calls::{Call, PathAt};
use super::files;
use super::network::{LISTS_INTERFACES, Network};
use super::task::{Task, family};
use crate::contain::confine::{Scope, TEST_MARK};
use crate::contain::effects::{EffectKind, Record, Use};

/// A process that reads this link takes its own record, as a JSON list.
const EFFECTS_LINK: &str = "/.exlong-gen/effects";
/// From Linux 6.6 it lets the caller and us take turns on one processor.
const SYNC_WAKE_UP: u64 = 1;

struct Supervisor {
    scope: Scope,
    network: Network,
    /// The child that we started, and its process group. Until its `exec`, the calls are our own.
    first: Option<(u32, u32)>,
    /// In a build: whether each thread is one of a test process.
    is_test: HashMap<u32, bool>,
}

/// It serves the listener that it is sent, until no process is left.
pub(super) fn start(record: Arc<Mutex<Record>>, scope: Scope, allows_sockets: bool) -> Sender<OwnedFd> {
    let (sender, listener) = mpsc::channel();
    let mut supervisor =
        Supervisor { scope, network: Network::new(allows_sockets), first: None, is_test: HashMap::new() };
    std::thread::spawn(move || listener.recv().map(|listener| supervisor.serve(&listener, &record)));
    sender
}

impl Supervisor {
    fn serve(&mut self, listener: &OwnedFd, record: &Arc<Mutex<Record>>) {
        let listener = listener.as_raw_fd();
        // SAFETY: The request takes a number.
        unsafe { libc::ioctl(listener, libc::SECCOMP_IOCTL_NOTIF_SET_FLAGS, SYNC_WAKE_UP) };
        while let Some(call) = next_call(listener) {
            let task = Task { id: call.pid, arguments: call.data.args };
            // Its owner is gone, so it has left its process group to outlive the kill.
            if Arc::strong_count(record) == 1 && self.first.is_some() {
                kill(Pid::from_raw(task.id as i32), Signal::SIGKILL).ok();
            }
            let record = &mut record.lock().unwrap_or_else(PoisonError::into_inner);
            let (val, error, flags) = match Call::numbered(call.data.nr).map(|own| self.answer(record, &task, own)) {
                Some(Ok(Some(value))) => (value, 0, 0),
                Some(Err(errno)) => (0, -(errno as i32), 0),
                _ => (0, 0, libc::SECCOMP_USER_NOTIF_FLAG_CONTINUE as u32),
            };
            let answer = libc::seccomp_notif_resp { id: call.id, val, error, flags };
            // SAFETY: The request takes this type. It fails only if the caller has stopped waiting.
            unsafe { libc::ioctl(listener, libc::SECCOMP_IOCTL_NOTIF_SEND, &raw const answer) };
        }
    }

    /// `None` lets the kernel make the call.
    fn answer(&mut self, record: &mut Record, task: &Task, call: Call) -> Result<Option<i64>, Errno> {
        let is_contained = self.first.is_some() && (self.scope == Scope::Test || self.is_test(task.id));
        match call {
            Call::Bind | Call::Listen => self.network.listen(task),
            Call::Path(_, Use::Run) => {
                self.first = self.first.or_else(|| Some((task.id, family(task.id)?.1)));
                self.is_test.remove(&task.id);
            }
            _ => {}
        }
        let checked = match call {
            _ if !is_contained => Ok(()),
            Call::ReadLink(at) if task.path(at.path).is_some_and(|path| path == Path::new(EFFECTS_LINK)) => {
                return hand_over(record, task, at).map(Some);
            }
            Call::ReadLink(at) => files::by_path(record, task, at, Use::Look),
            Call::Open(at) => files::open(record, task, at),
            Call::Path(at, how) => files::by_path(record, task, at, how),
            Call::Move(from, how, to) => files::rename(record, task, from, how, to),
            Call::Handle(descriptor, how) => files::by_handle(record, task, descriptor, how),
            Call::Map if task.number(3) & libc::MAP_ANONYMOUS != 0 => Ok(()),
            Call::Map => files::by_handle(record, task, 4, Use::Write),
            // A test's files are thrown away, and waiting for the disk makes one on SQLite fifty times as slow.
            Call::Flush if task.handle(task.number(0)).is_some_and(|path| path.is_absolute()) => return Ok(Some(0)),
            Call::Flush => Ok(()),
            Call::Socket => self.network.socket(record, task),
            Call::Bind => self.network.bind(record, task),
            Call::Listen => Ok(()),
            Call::Connect(at) => self.network.connect(record, task, task.arguments[at], task.number(at + 1)),
            Call::SendMessage => self.network.send_message(record, task),
            Call::ListInterfaces => {
                record.call(EffectKind::Query, LISTS_INTERFACES.into(), false);
                Ok(())
            }
            Call::Kill if self.is_ours(task.number(0)) => Ok(()),
            Call::Kill => refuse(record, "signals another process".into()),
            Call::Privileged(name) => refuse(record, format!("calls {name}")),
            Call::Unavailable => Err(Errno::ENOSYS),
        };
        checked.map(|()| None)
    }

    fn is_test(&mut self, id: u32) -> bool {
        if let Some(&known) = self.is_test.get(&id) {
            return known;
        }
        let environment = std::fs::read(format!("/proc/{id}/environ")).unwrap_or_default();
        let has_mark = environment.split(|&byte| byte == 0).any(|pair| pair == TEST_MARK.as_bytes());
        let parent = family(id).map(|(parent, _)| parent).filter(|&parent| parent > 1 && parent != std::process::id());
        let is_test = has_mark || parent.is_some_and(|parent| self.is_test(parent));
        self.is_test.insert(id, is_test);
        is_test
    }

    /// Whether the target of a `kill` is one of the contained processes, or a group that one of them leads.
    fn is_ours(&self, target: i32) -> bool {
        let Some((first, group)) = self.first else { return false };
        let mut line = std::iter::successors(Some(target.unsigned_abs()), |&id| family(id).map(|(parent, _)| parent));
        target == 0 || line.any(|id| id == first || family(id).is_some_and(|(_, own)| own == group))
    }
}

/// `None` when no process is left.
fn next_call(listener: i32) -> Option<libc::seccomp_notif> {
    loop {
        let mut ready = libc::pollfd { fd: listener, events: libc::POLLIN, revents: 0 };
        // SAFETY: Both calls take the types that they are given, and zeroes are a valid, empty notification.
        unsafe {
            let mut call: libc::seccomp_notif = std::mem::zeroed();
            if libc::poll(&raw mut ready, 1, -1) > 0 && ready.revents & libc::POLLIN == 0 {
                return None;
            } else if ready.revents != 0 && libc::ioctl(listener, libc::SECCOMP_IOCTL_NOTIF_RECV, &raw mut call) == 0 {
                return Some(call);
            }
        }
    }
}

fn refuse(record: &mut Record, text: String) -> Result<(), Errno> {
    record.call(EffectKind::Change, text, true);
    Err(Errno::EPERM)
}

/// As many of the effects as fit, the worst first.
fn hand_over(record: &mut Record, task: &Task, at: PathAt) -> Result<i64, Errno> {
    let (mut effects, room) = (record.take(), task.number(at.path + 2).max(0) as usize);
    effects.iter_mut().for_each(|effect| effect.text.truncate(effect.text.floor_char_boundary(512)));
    for path in effects.iter_mut().flat_map(|effect| [&mut effect.absent, &mut effect.made]) {
        path.take_if(|path| path.len() > 512);
    }
    loop {
        let text = serde_json::to_vec(&effects).expect("effects are plain data");
        if text.len() < room {
            return task.store(task.arguments[at.path + 1], &text).then_some(text.len() as i64).ok_or(Errno::EFAULT);
        }
        effects.pop().ok_or(Errno::EINVAL)?;
    }
}
