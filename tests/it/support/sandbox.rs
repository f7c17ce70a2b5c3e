//! A scratch folder in which the binary runs with caches of its own.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::Value;
use tempfile::TempDir;

use super::hub::MockHub;

/// The files of a model, an adapter or a project, by their relative paths.
pub type Files = BTreeMap<String, Vec<u8>>;

enum Network {
    Offline,
    Mock(String),
    Real,
}

pub struct Sandbox {
    folder: TempDir,
    network: Network,
}

impl Sandbox {
    /// Offline, with empty caches.
    pub fn new() -> Self {
        // So that our own pyproject.toml is not taken for that of a project in here.
        std::fs::write(Path::new(env!("CARGO_TARGET_TMPDIR")).join("CACHEDIR.TAG"), "").unwrap();
        Self { folder: tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap(), network: Network::Offline }
    }

    /// Shares the compiled programs that run tests with other such sandboxes, since compiling them takes seconds.
    pub fn with_shared_workers(self) -> Self {
        let shared = Path::new(env!("CARGO_TARGET_TMPDIR")).join("workers");
        [&shared, &self.path("cache")].iter().for_each(|folder| std::fs::create_dir_all(folder).unwrap());
        #[cfg(unix)]
        std::os::unix::fs::symlink(shared, self.path("cache/workers")).unwrap();
        self
    }

    pub fn with_hub(hub: &MockHub) -> Self {
        Self { network: Network::Mock(hub.url()), ..Self::new() }
    }

    /// For real models. Their download is kept in the user's hub cache.
    pub fn with_real_hub() -> Self {
        Self { network: Network::Real, ..Self::new() }
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        let path = self.path(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, content).unwrap();
    }

    pub fn write_folder(&self, folder: &str, files: &Files) {
        files.iter().for_each(|(name, content)| self.write(&format!("{folder}/{name}"), content));
    }

    /// The binary, run in this folder, with `cache` as its cache and `hf` as the hub's home.
    pub fn command(&self, arguments: &[&str]) -> Command {
        let mut command = self.program(env!("CARGO_BIN_EXE_exlong-gen"));
        command.args(arguments);
        command
    }

    /// Another program, in the surroundings that `command` gives the binary.
    pub fn program(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        command.current_dir(self.folder.path()).env("EXLONG_GEN_CACHE", self.path("cache"));
        // The tests keep every core busy already.
        command.env_remove("EXLONG_GEN_API_KEY").env("EXLONG_GEN_JOBS", "1");
        if matches!(self.network, Network::Real) {
            return command;
        }
        for name in std::env::vars_os().filter_map(|(name, _)| name.into_string().ok()) {
            let is_proxy = name.to_lowercase().ends_with("_proxy");
            if is_proxy || ["HF_", "HUGGING", "TRANSFORMERS_"].iter().any(|prefix| name.starts_with(prefix)) {
                command.env_remove(name);
            }
        }
        command.env("HF_HOME", self.path("hf"));
        match &self.network {
            Network::Mock(url) => command.env("HF_ENDPOINT", url),
            _ => command.env("HF_HUB_OFFLINE", "1"),
        };
        command
    }

    /// The library takes its caches from the environment, so a test of it starts itself again in a sandbox.
    /// That second run gets `true`, and is to do the work. The first has then seen it pass.
    pub fn enter(prepare: impl FnOnce() -> Self) -> bool {
        const MARK: &str = "EXLONG_GEN_TEST_IN_SANDBOX";
        if std::env::var_os(MARK).is_some() {
            return true;
        }
        let (sandbox, test) = (prepare(), std::thread::current());
        let mut again = sandbox.program(std::env::current_exe().unwrap());
        let ran = again.args(["--exact", test.name().unwrap()]).env(MARK, "1").run();
        assert!(ran.code == Some(0) && ran.stdout.contains("1 passed"), "{}{}", ran.stdout, ran.stderr);
        false
    }

    pub fn run(&self, arguments: &[&str]) -> Ran {
        self.command(arguments).run()
    }

    /// Runs the binary where no file can grow past 50 or 100 kB, depending on the shell's unit.
    #[cfg(unix)]
    pub fn with_full_disk(&self, arguments: &[&str]) -> Ran {
        let script = r#"trap '' XFSZ; ulimit -f 100; exec "$0" "$@""#;
        self.program("sh").args(["-c", script, env!("CARGO_BIN_EXE_exlong-gen")]).args(arguments).run()
    }

    /// Every file below a folder of the sandbox, relative to it and sorted.
    pub fn list(&self, folder: &str) -> Vec<String> {
        let root = self.path(folder);
        let entries = ignore::WalkBuilder::new(&root).standard_filters(false).build().filter_map(Result::ok);
        let relative = |path: &Path| path.strip_prefix(&root).unwrap().to_string_lossy().into_owned();
        let mut names: Vec<_> = entries.filter(|entry| !entry.path().is_dir()).map(|e| relative(e.path())).collect();
        names.sort();
        names
    }
}

pub trait Run {
    fn run(&mut self) -> Ran;
}

impl Run for Command {
    fn run(&mut self) -> Ran {
        let output = self.output().unwrap();
        let text = |bytes: Vec<u8>| String::from_utf8(bytes).unwrap();
        Ran { code: output.status.code(), stdout: text(output.stdout), stderr: text(output.stderr) }
    }
}

/// What a run gave.
#[derive(Debug)]
pub struct Ran {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Ran {
    #[track_caller]
    pub fn success(self) -> Self {
        assert_eq!(self.code, Some(0), "{}", self.stderr);
        self
    }

    /// It ended with this code and one error, and said all of these things.
    #[track_caller]
    pub fn failure(self, code: i32, phrases: &[&str]) -> Self {
        assert_eq!(self.code, Some(code), "{}", self.stderr);
        assert_eq!(self.stderr.lines().filter(|line| line.starts_with("error:")).count(), 1, "{}", self.stderr);
        assert!(!self.stderr.contains("panicked"), "{}", self.stderr);
        for phrase in phrases {
            assert!(self.stderr.contains(phrase), "expected '{phrase}' in: {}", self.stderr);
        }
        self
    }

    /// Standard output as JSON Lines.
    pub fn rows(&self) -> Vec<Value> {
        self.stdout.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }
}
