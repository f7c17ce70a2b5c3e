//! Which Python runs the project.

use std::path::{Path, PathBuf};

use super::worker::Worker;
use crate::contain::find_program;
use crate::storage::path_from_env;
use crate::{Error, Result};

const LOCAL_ENVIRONMENTS: [&str; 4] = [".venv", "venv", "env", ".env"];

/// The one that is named, else the active virtual environment's, the project's own, conda's, or the first on `PATH`.
/// Links are not followed: a virtual environment is known by the path that its interpreter is started under.
pub(super) fn find(named: Option<&Path>, root: &Path) -> Result<PathBuf> {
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
            let mut folders =
                path_from_env("VIRTUAL_ENV").into_iter().chain(local).chain(path_from_env("CONDA_PREFIX"));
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

/// What `cover` would use in the current folder, or why it could not run.
pub(crate) fn describe_interpreter() -> Result<String> {
    Worker::start(&find(None, Path::new("."))?, None).map(|worker| worker.description)
}
