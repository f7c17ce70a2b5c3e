//! The rule over effects, on real processes.

use std::process::Command;
use std::time::Duration;

use exlong_base::Budget;
use serde::Deserialize;
use serde_json::json;
use tempfile::TempDir;

use crate::contain::*;

/// Runs each request as Python, with one set of globals, and takes its own record.
const RUNNER: &str = r#"
import json, mmap, os, shutil, socket, sqlite3, subprocess, sys, tempfile, logging, encodings.idna
take = lambda: [effect["text"] for effect in json.loads(os.readlink("/.exlong-gen/effects"))]
for line in sys.stdin:
    take()
    error = None
    try:
        exec(json.loads(line))
    except Exception as caught:
        error = repr(caught)
    print(json.dumps({"effects": take(), "error": error}), flush=True)
"#;

#[derive(Debug, Deserialize)]
struct Ran {
    effects: Vec<String>,
    error: Option<String>,
}

struct Project {
    folder: TempDir,
    scratch: Scratch,
    access: Access,
    python: String,
}

impl Project {
    /// `None` where the system cannot watch, which the tests of the whole product cover.
    fn new() -> Option<Self> {
        Protection::available().is_complete().then_some(())?;
        let (folder, scratch) = (tempfile::tempdir().unwrap(), Scratch::new().unwrap());
        let files =
            ".gitignore data.txt kept.log dev.db real.log uploads/.keep uploads/a.db src/a.txt target/App.class";
        for name in files.split(' ') {
            let path = folder.path().join(name);
            std::fs::create_dir_all(path.parent().unwrap()).unwrap();
            std::fs::write(path, "*.db\nreal.log\ntarget\n").unwrap();
        }
        assert!(Command::new("git").args(["init", "-q"]).current_dir(folder.path()).status().unwrap().success());
        let copy = scratch.path().join("copy/app");
        let variables = Variables::from_iter([("TOKEN".to_owned(), "made-up-77".to_owned())]);
        let mut access = Access::new(folder.path(), &copy, &variables);
        let ignored = access.ignored.clone();
        copy_project(folder.path(), &copy, move |path| {
            ignored.covers(path) && !path.to_string_lossy().contains("target")
        })
        .unwrap();
        let asked = Command::new("python3").args(["-c", "import sys; print(sys.executable, sys.base_prefix)"]).output();
        let said = String::from_utf8(asked.unwrap().stdout).unwrap();
        let (python, prefix) = said.trim().split_once(' ').unwrap();
        (access.outputs, access.dependencies) = (vec![copy.join("target")], vec![prefix.into()]);
        Some(Self { folder, scratch, access, python: python.into() })
    }

    /// Each step is code, and the words of its worst effect, or nothing if it must have none and succeed.
    #[track_caller]
    fn assert_effects(&self, steps: &[(&str, &str)]) -> Vec<Ran> {
        let mut command = Command::new(&self.python);
        command.args(["-I", "-S", "-c", RUNNER]).current_dir(&self.access.copy).env("REAL", self.folder.path());
        let mut process = Process::confined(command, &self.scratch, &self.access).unwrap();
        let mut run = |&(code, words): &(&str, &str)| {
            process.send(&json!(code));
            let ran: Ran = process.receive(&soon()).unwrap_or_else(|_| panic!("{}", process.output()));
            match words {
                "" => assert!(ran.effects.is_empty() && ran.error.is_none(), "{code}: {ran:?}"),
                _ => assert!(ran.effects.first().is_some_and(|text| text.contains(words)), "{code}: {ran:?}"),
            }
            ran
        };
        steps.iter().map(&mut run).collect()
    }
}

fn soon() -> Budget {
    Budget::of(Duration::from_secs(60))
}

#[test]
fn ordinary_code_has_no_effects() {
    let Some(project) = Project::new() else { return };
    let steps = [
        "open('data.txt').read(); os.path.exists('missing.txt'); os.listdir('src'); os.path.realpath('.')",
        "with tempfile.TemporaryDirectory(prefix='a') as d: c = sqlite3.connect(d + '/a.db'); c.execute('create table t(x)'); c.close()",
        "with tempfile.TemporaryFile() as f: f.write(b'a'); f.flush(); mmap.mmap(f.fileno(), 1)",
        "os.makedirs('var/logs', exist_ok=True); log = open('var/logs/app.txt', 'a'); open('real.log', 'a').write('a')",
        "log.write('more'); log.flush(); os.path.exists('real.log')",
        "open('target/App.class').read(); open('target/report.xml', 'w').write('a'); os.mkdir('src/__pycache__')",
        "s = socket.create_server(('127.0.0.1', 0)); socket.create_connection(('localhost', s.getsockname()[1]))",
        "assert 'CARGO' not in os.environ and os.environ['TOKEN']; open(os.devnull, 'w')",
        "assert socket.socket(socket.AF_UNIX).connect_ex('/run/uuidd/request') == 2",
        "import ctypes; assert ctypes.CDLL(None).open(b'/var/lib/libuuid/clock.txt', os.O_RDWR | os.O_CREAT) == -1",
        "child = os.fork() or os._exit(0); os.kill(child, 9)",
    ];
    project.assert_effects(&steps.map(|code| (code, "")));
}

#[test]
fn each_use_of_a_file_that_is_not_the_tests_own_is_named() {
    let Some(project) = Project::new() else { return };
    let runs = project.assert_effects(&[
        ("open(os.environ['REAL'] + '/dev.db').read()", "reads dev.db, which"),
        ("os.remove(os.environ['REAL'] + '/data.txt')", "deletes or moves data.txt"),
        ("os.chmod(os.environ['REAL'] + '/data.txt', 0)", "changes data.txt"),
        (
            "os.symlink(os.environ['REAL'], os.environ['TMPDIR'] + '/l'); open('../../tmp/l/data.txt', 'w')",
            "opens data.txt",
        ),
        ("raise Exception(os.environ['TOKEN'], os.path.exists('dev.db'))", "looks for dev.db"),
        ("os.path.isdir('.git')", "looks for .git"),
        ("os.listdir('uploads')", "lists uploads"),
        ("os.path.exists(os.path.expanduser('~/.app/notes'))", "looks for ~/.app/notes, in your home"),
        ("os.path.exists('../sibling')", "sibling, outside the project"),
        ("open('out.txt', 'w').write('a')", "creates out.txt"),
        ("open('kept.log', 'a').write('a')", "writes to kept.log"),
        ("open('real.log', 'w')", "writes to real.log"),
        ("open('new.log', 'w').close()", "empties new.log"),
        ("open('real.log').read()", "reads real.log"),
        ("os.remove('target/App.class')", "deletes or moves target/App.class"),
        ("open('target/a', 'w').close(); open('target/a').read()", "reads target/a"),
        ("held = open('data.txt', 'r+b', buffering=0); open(os.environ['TMPDIR'] + '/fixed', 'w')", ""),
        ("held.write(b'a')", "writes to data.txt"),
        ("os.remove(os.environ['TMPDIR'] + '/fixed')", "uses $TMPDIR/fixed"),
        ("db = sqlite3.connect('dev.db')", "creates dev.db"),
        ("db.execute('delete from users')", "dev.db"),
        ("subprocess.run(['/bin/true'])", "true"),
    ]);
    assert!(runs[0].error.as_ref().unwrap().starts_with("FileNotFoundError"));
    assert_eq!(runs[4].error.as_deref(), Some("Exception('<TOKEN>', False)"));
    assert_eq!(std::fs::read(project.folder.path().join("data.txt")).unwrap(), b"*.db\nreal.log\ntarget\n");
}

#[test]
fn the_users_servers_and_processes_are_out_of_reach() {
    let Some(project) = Project::new() else { return };
    let server = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let _local = std::os::unix::net::UnixListener::bind(project.folder.path().join("db.sock")).unwrap();
    let (address, mut other) = (server.local_addr().unwrap(), Command::new("sleep").arg("60").spawn().unwrap());
    let runs = project.assert_effects(&[
        (&format!("socket.socket().connect(('127.0.0.1', {}))", address.port()), &format!("connects to {address}")),
        (&format!("socket.socket(type=2).sendto(b'a', ('127.0.0.1', {}))", address.port()), "connects to"),
        ("socket.socket(socket.AF_UNIX).connect(os.environ['REAL'] + '/db.sock')", "connects to the socket db.sock"),
        (&format!("os.kill({}, 9)", other.id()), "signals another process"),
        (&format!("socket.create_server(('127.0.0.1', {}))", address.port()), "may be taken"),
        ("socket.if_nameindex()", "network interfaces"),
    ]);
    assert_eq!(runs.iter().map(|ran| ran.error.is_some()).collect::<Vec<_>>(), [true, true, true, true, false, false]);
    assert!(other.try_wait().unwrap().is_none());
    other.kill().and_then(|()| other.wait()).unwrap();
}

#[test]
fn in_a_build_only_the_test_processes_are_contained() {
    let Some(Project { folder, scratch, access, .. }) = Project::new() else { return };
    let server = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let connect = format!("exec 3<>/dev/tcp/127.0.0.1/{}", server.local_addr().unwrap().port());
    let tests = format!("env -i bash -c 'echo a >by-test' || {connect}");
    let script = format!(r#"echo a >by-tool && {connect} && ! {TEST_MARK} bash -c "{tests}""#);
    let mut command = Command::new("bash");
    command.args(["-c", &script]).current_dir(folder.path());
    let mut process = Process::build(command, &scratch, &access).unwrap();
    assert!(process.wait(&soon()).unwrap().success(), "{}", process.output());
    assert!(folder.path().join("by-tool").exists() && !folder.path().join("by-test").exists());
    assert!(process.effects().iter().any(|effect| effect.text == "creates by-test" && effect.is_refused));
}
