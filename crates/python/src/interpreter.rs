//! Which Python runs the project.

use std::path::{Path, PathBuf};
use std::process::Command;

use exlong_base::storage::path_from_env;
use exlong_base::{Budget, Error, Result};
use exlong_testgen::contain::{Process, find_program};
use serde::Deserialize;

use crate::manager::Manager;
use crate::worker::{START_UP, Worker};

const LOCAL_ENVIRONMENTS: [&str; 4] = [".venv", "venv", "env", ".env"];

/// The one that is named, else the active virtual environment's, uv's or Poetry's, the project's own, conda's, or the
/// first on `PATH`.
///
/// Links are not followed: a virtual environment is known by the path that its interpreter is started under.
pub(crate) fn find(named: Option<&Path>, root: &Path) -> Result<PathBuf> {
    let found = match named {
        Some(named) => {
            let on_path = || named.to_str().filter(|name| !name.contains('/')).and_then(find_program);
            in_environment(named).or_else(|| named.is_file().then(|| named.to_owned())).or_else(on_path).ok_or_else(
                || {
                    Error::input(format!("there is no Python at {}", named.display()))
                        .with_hint("give --python an interpreter, or the folder of a virtual environment")
                },
            )?
        }
        None => {
            let local = LOCAL_ENVIRONMENTS.iter().map(|name| root.join(name));
            let managed = std::iter::once_with(|| Manager::of(root)?.environment()).flatten();
            let active = path_from_env("VIRTUAL_ENV").into_iter();
            let mut folders = active.chain(managed).chain(local).chain(path_from_env("CONDA_PREFIX"));
            let on_path = || ["python3", "python"].into_iter().find_map(find_program);
            folders.find_map(|folder| in_environment(&folder)).or_else(on_path).ok_or_else(|| {
                Error::environment("python3 was not found").with_hint("install Python 3.9 or later, or use --python")
            })?
        }
    };
    std::path::absolute(&found).map_err(|error| Error::io("read", &found, error))
}

fn in_environment(folder: &Path) -> Option<PathBuf> {
    ["bin/python", "Scripts/python.exe"].into_iter().map(|name| folder.join(name)).find(|path| path.is_file())
}

/// Where an interpreter and its packages really are. A launcher such as pyenv's needs the user's environment to say.
#[derive(Deserialize)]
pub(crate) struct Installation {
    pub executable: PathBuf,
    prefixes: Vec<PathBuf>,
    path: Vec<PathBuf>,
    /// Where `pip install --user` puts packages, if the interpreter looks there.
    pub user_base: Option<PathBuf>,
    /// Interpreters with the same tag can share compiled packages.
    pub tag: String,
    pub has_pip: bool,
}

impl Installation {
    /// It runs none of the project's code. Even Python 2 must get through it, to be told that it is too old.
    const SCRIPT: &str = "import sys; sys.path[:] = filter(None, sys.path); \
        import json, os, site, sysconfig; print(json.dumps({\
        'tag': '%s-%s' % (sysconfig.get_config_var('SOABI') or sys.version.split()[0], sysconfig.get_platform()), \
        'has_pip': any(os.path.isdir(os.path.join(folder, 'pip')) for folder in sys.path), \
        'executable': sys.executable, 'prefixes': [sys.prefix, getattr(sys, 'base_prefix', sys.prefix)], \
        'path': sys.path, 'user_base': site.getuserbase() if site.ENABLE_USER_SITE else None}))";

    pub fn of(python: &Path, folder: &Path) -> Result<Self> {
        let mut command = Command::new(python);
        command
            .args(["-B", "-c", Self::SCRIPT])
            .current_dir(folder)
            .env_remove("PYTHONPATH")
            .env_remove("PYTHONINSPECT");
        let mut process = Process::trusted(command)?;
        let mut found: Self = process.receive(&Budget::of(START_UP)).map_err(|no_reply| {
            Error::environment(format!("{} does not work as a Python interpreter: {no_reply}", python.display()))
                .with_source(process.output().trim().to_owned())
                .with_hint("name the project's interpreter with --python")
        })?;
        found.path.extend(std::env::var_os("PYTHONPATH").iter().flat_map(std::env::split_paths));
        Ok(found)
    }

    /// The runtime and the libraries. An editable install of the project itself is neither.
    pub fn dependencies(&self, root: &Path) -> Vec<PathBuf> {
        let is_library =
            |folder: &&PathBuf| folder.is_absolute() && !folder.starts_with(root) && !root.starts_with(folder);
        self.prefixes.iter().filter(|own| *own != root).chain(self.path.iter().filter(is_library)).cloned().collect()
    }
}

/// What `cover` would use in the current folder, or why it could not run.
pub fn describe_interpreter() -> Result<String> {
    Worker::start(&find(None, Path::new("."))?, None, &Default::default()).map(|worker| worker.description)
}
