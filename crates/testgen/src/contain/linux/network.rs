//! A contained process may talk to itself and its own children, and to nobody else.

use std::collections::HashSet;
use std::ffi::{CString, OsStr};
use std::net::{IpAddr, SocketAddr};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use nix::errno::Errno;
use nix::libc;

use super::files;
use super::task::Task;
use crate::contain::effects::{EffectKind, Record, Use};

const DNS_PORT: u16 = 53;
/// The C library asks these about users, and libuuid the last for an id. Both do without them.
const OPTIONAL_SERVICES: [&str; 5] =
    ["/var/run/nscd", "/run/nscd", "/run/systemd/userdb", "/var/lib/sss", "/run/uuidd"];
const LOOKS_UP: &str = "looks up a host name";
pub(super) const LISTS_INTERFACES: &str = "asks for the machine's network interfaces";

pub(super) struct Network {
    allows_sockets: bool,
    /// The sockets that the processes have bound, as `socket:[inode]`, and their abstract names.
    own: HashSet<PathBuf>,
}

enum Address {
    Internet(SocketAddr),
    File(PathBuf),
    Abstract(PathBuf),
}

impl Network {
    pub fn new(allows_sockets: bool) -> Self {
        Self { allows_sockets, own: HashSet::new() }
    }

    pub fn socket(&self, record: &mut Record, task: &Task) -> Result<(), Errno> {
        let (text, is_allowed) = match task.number(0) {
            libc::AF_UNIX => return Ok(()),
            libc::AF_INET | libc::AF_INET6 if self.allows_sockets => return Ok(()),
            libc::AF_NETLINK => (LISTS_INTERFACES, self.allows_sockets),
            _ => ("opens a socket", false),
        };
        record.call(EffectKind::Query, text.into(), !is_allowed);
        if is_allowed { Ok(()) } else { Err(Errno::EACCES) }
    }

    pub fn listen(&mut self, task: &Task) {
        self.own.extend(task.handle(task.number(0)));
    }

    pub fn bind(&mut self, record: &mut Record, task: &Task) -> Result<(), Errno> {
        match address(task, task.arguments[1], task.number(2)) {
            Some(Address::Internet(address)) if address.port() != 0 || !is_local(address.ip()) => {
                record.call(EffectKind::Query, format!("listens on {address}, which may be taken"), false);
            }
            Some(Address::File(path)) => files::note(record, &path, Use::Create)?,
            Some(Address::Abstract(name)) => self.own.extend([name]),
            _ => {}
        }
        Ok(())
    }

    /// The address is in a `msghdr`, with which an `mmsghdr` starts too.
    pub fn send_message(&self, record: &mut Record, task: &Task) -> Result<(), Errno> {
        let Some(header) = task.bytes(task.arguments[1], 12) else { return Ok(()) };
        let (place, len) = (bytemuck::pod_read_unaligned(&header[..8]), bytemuck::pod_read_unaligned(&header[8..]));
        self.connect(record, task, place, len)
    }

    pub fn connect(&self, record: &mut Record, task: &Task, place: u64, len: i32) -> Result<(), Errno> {
        let (kind, text) = match address(task, place, len) {
            None => return Ok(()),
            Some(Address::Internet(address)) if address.port() == DNS_PORT => (EffectKind::Query, LOOKS_UP.into()),
            Some(Address::Internet(address)) if is_local(address.ip()) && self.is_own_port(task, address.port()) => {
                return Ok(());
            }
            // Sorting the addresses of `localhost` connects a datagram socket to each, and sends nothing.
            Some(Address::Internet(address))
                if is_local(address.ip()) && place == task.arguments[1] && is_udp(task) =>
            {
                return Err(Errno::ECONNREFUSED);
            }
            Some(Address::Internet(address)) => (EffectKind::Change, format!("connects to {address}")),
            Some(Address::Abstract(name)) if self.own.contains(&name) => return Ok(()),
            Some(Address::File(path)) if record.is_own(&path) => return Ok(()),
            Some(Address::File(path)) if OPTIONAL_SERVICES.iter().any(|own| path.starts_with(own)) => {
                return Err(Errno::ENOENT);
            }
            Some(Address::File(path)) if path.starts_with("/run/systemd/resolve") => {
                (EffectKind::Query, LOOKS_UP.into())
            }
            Some(Address::File(path) | Address::Abstract(path)) => {
                (EffectKind::Change, format!("connects to the socket {}", record.name(&path)))
            }
        };
        record.call(kind, text, true);
        Err(Errno::ECONNREFUSED)
    }

    fn is_own_port(&self, task: &Task, port: u16) -> bool {
        let (ending, tables) = (format!(":{port:04X}"), if is_udp(task) { ["udp", "udp6"] } else { ["tcp", "tcp6"] });
        let is_own = |row: &str| match row.split_whitespace().collect::<Vec<_>>()[..] {
            [_, local, _, _, _, _, _, _, _, inode, ..] => {
                local.ends_with(&ending) && self.own.contains(Path::new(&format!("socket:[{inode}]")))
            }
            _ => false,
        };
        let read = |table| std::fs::read_to_string(task.entry(format!("net/{table}"))).unwrap_or_default();
        tables.into_iter().any(|table| read(table).lines().any(is_own))
    }
}

fn is_local(address: IpAddr) -> bool {
    address.is_loopback() || address.is_unspecified()
}

fn is_udp(task: &Task) -> bool {
    let (socket, mut protocol) = (task.entry(format!("fd/{}", task.number(0))), [0u8; 32]);
    let socket = CString::new(socket.as_os_str().as_bytes()).expect("it is letters and digits");
    // SAFETY: Both names are C strings, and the buffer has the length that is given.
    unsafe { libc::getxattr(socket.as_ptr(), c"system.sockprotoname".as_ptr(), protocol.as_mut_ptr().cast(), 32) };
    protocol.starts_with(b"UDP")
}

fn address(task: &Task, place: u64, len: i32) -> Option<Address> {
    let bytes = task.bytes(place, usize::try_from(len).ok()?.min(size_of::<libc::sockaddr_storage>()))?;
    let (family, rest) = bytes.split_first_chunk()?;
    let internet = |ip: IpAddr| Address::Internet((ip.to_canonical(), u16::from_be_bytes([rest[0], rest[1]])).into());
    Some(match (i32::from(u16::from_ne_bytes(*family)), rest) {
        (libc::AF_INET, _) => internet((*rest.get(2..)?.first_chunk::<4>()?).into()),
        (libc::AF_INET6, _) => internet((*rest.get(6..)?.first_chunk::<16>()?).into()),
        (libc::AF_UNIX, [0, name @ ..]) => Address::Abstract(OsStr::from_bytes(name).into()),
        (libc::AF_UNIX, [_, ..]) => {
            let path = OsStr::from_bytes(rest.split(|&byte| byte == 0).next()?);
            Address::File(task.handle(libc::AT_FDCWD)?.join(path))
        }
        _ => return None,
    })
}
