//! `cover`, under a real interpreter with pytest and coverage.py.

mod applications;
mod bad_input;
mod covering;
mod jobs;
mod last_word;
mod layouts;
mod leaving_out;
mod repairing;
mod trust;

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use crate::support::{Ran, Run, Sandbox};

static ENVIRONMENT: LazyLock<PathBuf> = LazyLock::new(|| environment("python-environment", &[]));

/// A virtual environment with pytest, coverage.py and these packages, made on the first run.
fn environment(name: &str, packages: &[&str]) -> PathBuf {
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join(name);
    if !folder.join("bin/coverage").exists() {
        Command::new("python3").args(["-m", "venv"]).arg(&folder).run().success();
        let mut pip = Command::new(folder.join("bin/pip"));
        pip.args(["install", "-q", "pytest==8.4.2", "coverage==7.10.7"]).args(packages).run().success();
    }
    folder
}

/// A Git repository in the folder `app`, with these files.
fn repository(files: &[(&str, &str)]) -> Sandbox {
    let sandbox = Sandbox::new();
    files.iter().for_each(|(name, text)| sandbox.write(&format!("app/{name}"), text));
    sandbox.program("git").args(["init", "-q", "app"]).run().success();
    sandbox
}

fn cover_command(sandbox: &Sandbox, arguments: &[&str]) -> Command {
    let mut command = sandbox.command(&["cover"]);
    command.args(arguments).env("VIRTUAL_ENV", &*ENVIRONMENT);
    command
}

fn cover(sandbox: &Sandbox, arguments: &[&str]) -> Ran {
    cover_command(sandbox, arguments).run()
}

/// A program of the environment, run in a folder of the sandbox.
fn tool(sandbox: &Sandbox, folder: &str, name: &str, arguments: &[&str]) -> Ran {
    let mut command = Command::new(ENVIRONMENT.join("bin").join(name));
    command.args(arguments).current_dir(sandbox.path(folder)).env("PYTHONDONTWRITEBYTECODE", "1").run()
}

/// With a copy of `tests/data/python/shop`.
fn with_shop() -> Sandbox {
    let (sandbox, data) = (Sandbox::new(), Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/data/python"));
    for file in ignore::Walk::new(&data).flatten().filter(|entry| entry.path().is_file()) {
        sandbox.write(file.path().strip_prefix(&data).unwrap().to_str().unwrap(), std::fs::read(file.path()).unwrap());
    }
    sandbox
}

#[test]
fn the_worker_judges_scripted_answers() {
    let tests = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/python");
    let ran = tool(&Sandbox::new(), "", "pytest", &["-q", "-p", "no:cacheprovider", tests]);
    assert_eq!(ran.code, Some(0), "{}", ran.stdout);
}
