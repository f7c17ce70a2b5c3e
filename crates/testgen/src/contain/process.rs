//! A child process, with all that it starts, that cannot outlive us or block us.

use std::ffi::OsString;
use std::fmt;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::path::PathBuf;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender, SyncSender};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use exlong_base::{Budget, Error, Result};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::access::Places;
use super::confine::{self, Scope};
use super::effects::Record;
use super::output::Output;
use super::{Access, Effect, Group, Scratch, Secrets};

const MAX_REPLY_BYTES: u64 = 64 << 20;
/// A child that is this many replies ahead of us waits.
const MAX_WAITING_REPLIES: usize = 1024;
/// How often we look whether the child has ended. Its pipes do not tell, since its own children may hold them.
const PATIENCE: Duration = Duration::from_millis(20);

/// Requests go to its standard input and replies come from its standard output, one JSON object a line.
/// Whatever else it prints is kept, capped, as [`output`](Self::output). Dropping it kills it and its children.
pub struct Process {
    child: Child,
    group: Option<Group>,
    requests: Option<Sender<Vec<u8>>>,
    replies: Receiver<Vec<u8>>,
    output: Arc<Mutex<Output>>,
    readers: [JoinHandle<()>; 2],
    record: Option<Arc<Mutex<Record>>>,
    secrets: Secrets,
}

/// Why no reply came. The process is dead in either case.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum NoReply {
    TimedOut,
    Ended(ExitStatus),
}

impl fmt::Display for NoReply {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::TimedOut => f.write_str("it ran out of time"),
            Self::Ended(status) => write!(f, "it ended with {status}"),
        }
    }
}

impl Process {
    /// With all of [`Protection::available`](super::Protection::available). It starts in the scratch folder
    /// unless the command names another, and its home and its temporary files are there. Of our variables it gets
    /// only those of the runtime and of `access`.
    pub fn confined(mut command: Command, scratch: &Scratch, access: &Access) -> Result<Self> {
        if command.get_current_dir().is_none() {
            command.current_dir(scratch.path());
        }
        #[cfg(target_os = "macos")]
        if super::Protection::available().writes {
            command = super::macos::sandboxed(&command, scratch.path());
        }
        let own: Vec<_> = command.get_envs().map(|(name, value)| (name.to_owned(), value.map(Into::into))).collect();
        command.env_clear().envs(access.variables.with_runtime());
        for (name, value) in own {
            match value {
                Some::<OsString>(value) => command.env(name, value),
                None => command.env_remove(name),
            };
        }
        command.envs(scratch.variables());
        Self::watched(command, scratch, access, Scope::Test)
    }

    /// For a build tool, which keeps the environment of the command, its caches and the network. Each process of it that
    /// has the [`TEST_MARK`](super::TEST_MARK) is contained, and can connect only to the tool. Its standard input is empty.
    pub fn build(command: Command, scratch: &Scratch, access: &Access) -> Result<Self> {
        let mut process = Self::watched(command, scratch, access, Scope::Build)?;
        process.close_input();
        Ok(process)
    }

    fn watched(command: Command, scratch: &Scratch, access: &Access, scope: Scope) -> Result<Self> {
        let record = Arc::new(Mutex::new(Record::new(Places::new(access, scratch))));
        let mut process = Self::start(command, |command| confine::spawn(command, scratch, &record, scope))?;
        (process.record, process.secrets) = (Some(record), access.secrets.clone());
        Ok(process)
    }

    /// What it has done since the last call that no test may do, the worst first. The first call also has its start.
    /// There are none where [`Protection::effects`](super::Protection::effects) is missing.
    pub fn effects(&self) -> Vec<Effect> {
        self.record.as_ref().map(|record| lock(record).take()).unwrap_or_default()
    }

    /// For the user's own tools, which may download and keep caches. Its standard input is empty.
    pub fn trusted(command: Command) -> Result<Self> {
        let mut process = Self::trusted_with_input(command)?;
        process.close_input();
        Ok(process)
    }

    pub fn trusted_with_input(command: Command) -> Result<Self> {
        Self::start(command, Command::spawn)
    }

    fn start(mut command: Command, spawn: impl FnOnce(&mut Command) -> io::Result<Child>) -> Result<Self> {
        let program = command.get_program().to_owned();
        let failed = |error| Error::environment(format!("cannot start {}", program.display())).with_source(error);
        command.env_remove(exlong_base::ApiKey::VARIABLE);
        let group = Group::for_command(&mut command).map_err(failed)?;
        let mut child =
            spawn(command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped())).map_err(failed)?;
        #[cfg(windows)]
        group.start(&mut child).map_err(failed)?;
        let pipes = (child.stdin.take(), child.stdout.take(), child.stderr.take());
        let (Some(mut stdin), Some(stdout), Some(stderr)) = pipes else { unreachable!("all three are piped") };

        let (requests, unsent) = mpsc::channel::<Vec<u8>>();
        thread::spawn(move || unsent.iter().try_for_each(|line| stdin.write_all(&line)));
        let (sender, replies) = mpsc::sync_channel(MAX_WAITING_REPLIES);
        let output = Arc::<Mutex<Output>>::default();
        let (of_stdout, of_stderr) = (output.clone(), output.clone());
        let readers = [
            thread::spawn(move || read_replies(stdout, &sender, &of_stdout)),
            thread::spawn(move || read_output(stderr, &of_stderr)),
        ];
        let (group, requests) = (Some(group), Some(requests));
        Ok(Self { child, group, requests, replies, output, readers, record: None, secrets: Secrets::default() })
    }

    /// Never blocks. If the process is dead, the next `receive` says so.
    pub fn send(&mut self, request: &impl Serialize) {
        let mut line = serde_json::to_vec(request).expect("a request is plain data");
        line.push(b'\n');
        if let Some(requests) = &self.requests {
            requests.send(line).ok();
        }
    }

    pub fn close_input(&mut self) {
        self.requests = None;
    }

    /// The next reply. When the budget is spent, the process is killed.
    pub fn receive<T: DeserializeOwned>(&mut self, budget: &Budget) -> Result<T, NoReply> {
        self.poll(budget)?.ok_or_else(|| {
            self.kill();
            NoReply::TimedOut
        })
    }

    /// The next reply, or `None` if there is none within the budget; the process then goes on.
    /// A line that is no `T` counts as output.
    pub fn poll<T: DeserializeOwned>(&mut self, budget: &Budget) -> Result<Option<T>, NoReply> {
        let mut ended = None;
        loop {
            let left = if budget.is_interrupted() { Duration::ZERO } else { budget.left() };
            let problem = match self.replies.recv_timeout(left.min(PATIENCE)) {
                Ok(line) => match self.parse(&line) {
                    Ok(reply) => return Ok(Some(reply)),
                    Err(_) => {
                        lock(&self.output).push(&line);
                        None
                    }
                },
                Err(problem) => Some(problem),
            };
            match (problem, ended) {
                (Some(_), Some(status)) => return Err(NoReply::Ended(status)),
                (Some(problem), None) => {
                    // Its last replies may still be in the pipe, so look once more.
                    ended = self.child.try_wait().ok().flatten().inspect(|_| self.kill());
                    if problem == RecvTimeoutError::Disconnected && ended.is_none() {
                        thread::sleep(Duration::from_millis(2));
                    }
                }
                (None, _) => {}
            }
            if left.is_zero() && ended.is_none() {
                return Ok(None);
            }
        }
    }

    fn parse<T: DeserializeOwned>(&self, line: &[u8]) -> serde_json::Result<T> {
        if self.secrets.is_empty() {
            return serde_json::from_slice(line);
        }
        let mut reply = serde_json::from_slice(line)?;
        self.secrets.redact_json(&mut reply);
        serde_json::from_value(reply)
    }

    /// Its status, or `None` if it still runs when the budget is spent. Replies count as output.
    pub fn wait(&mut self, budget: &Budget) -> Option<ExitStatus> {
        #[derive(serde::Deserialize)]
        enum Nothing {}
        match self.poll::<Nothing>(budget) {
            Err(NoReply::Ended(status)) => Some(status),
            _ => None,
        }
    }

    /// Standard error, and the lines of standard output that were no reply.
    pub fn output(&self) -> String {
        self.secrets.redact(&lock(&self.output).text())
    }

    pub fn kill(&mut self) {
        let Some(group) = self.group.take() else { return };
        drop(group);
        self.child.kill().and_then(|()| self.child.wait()).ok();
        let give_up = Instant::now() + 10 * PATIENCE;
        while !self.readers.iter().all(JoinHandle::is_finished) && Instant::now() < give_up {
            thread::sleep(Duration::from_millis(1));
        }
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.kill();
    }
}

fn lock<T>(shared: &Mutex<T>) -> MutexGuard<'_, T> {
    shared.lock().unwrap_or_else(PoisonError::into_inner)
}

fn read_replies(stdout: impl Read, replies: &SyncSender<Vec<u8>>, output: &Mutex<Output>) {
    let mut reader = BufReader::with_capacity(1 << 16, stdout);
    loop {
        let mut line = Vec::new();
        match reader.by_ref().take(MAX_REPLY_BYTES).read_until(b'\n', &mut line) {
            Ok(0) | Err(_) => return,
            Ok(_) if line == b"\n" => {}
            Ok(_) if line[0] != b'{' => lock(output).push(&line),
            Ok(_) if replies.send(line).is_err() => return,
            Ok(_) => {}
        }
    }
}

fn read_output(mut stderr: impl Read, output: &Mutex<Output>) {
    let mut buffer = vec![0; 1 << 16];
    while let Ok(count @ 1..) = stderr.read(&mut buffer) {
        lock(output).push(&buffer[..count]);
    }
}

/// Where a program is on `PATH`.
pub fn find_program(name: &str) -> Option<PathBuf> {
    let endings: &[&str] = if cfg!(windows) { &[".exe", ".cmd", ".bat"] } else { &[""] };
    let folders = std::env::var_os("PATH")?;
    let mut paths = std::env::split_paths(&folders)
        .flat_map(|folder| endings.iter().map(move |end| folder.join([name, end].concat())));
    std::path::absolute(paths.find(|path| path.is_file())?).ok()
}
