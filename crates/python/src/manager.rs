//! Projects whose packages uv or Poetry manages: where their environment is, and how to add to it.

use std::path::{Path, PathBuf};
use std::process::Command;

use exlong_base::storage::{path_from_env, repository_of};
use exlong_base::{Budget, text};
use exlong_testgen::contain::{Process, find_program};

use crate::worker::START_UP;

pub(crate) struct Manager {
    tool: Tool,
    /// The project's folder, or that of the workspace which it is a member of.
    folder: PathBuf,
}

#[derive(Clone, Copy, PartialEq)]
enum Tool {
    Uv,
    Poetry,
}

impl Manager {
    pub fn of(root: &Path) -> Option<Self> {
        let has_table = |folder: &Path, name: &str| read(&folder.join("pyproject.toml")).contains(name);
        let found = |tool, folder: &Path| Self { tool, folder: folder.into() };
        let top = repository_of(root);
        let mut above = root.ancestors().take_while(|folder| top.is_none_or(|top| folder.starts_with(top)));
        if root.join("uv.lock").is_file() {
            Some(found(Tool::Uv, root))
        } else if root.join("poetry.lock").is_file() || has_table(root, "[tool.poetry") {
            Some(found(Tool::Poetry, root))
        } else {
            above.find(|folder| has_table(folder, "[tool.uv.workspace]")).map(|folder| found(Tool::Uv, folder))
        }
    }

    /// It need not exist. None is made.
    pub fn environment(&self) -> Option<PathBuf> {
        if self.tool == Tool::Uv {
            return Some(self.folder.join(path_from_env("UV_PROJECT_ENVIRONMENT").unwrap_or(".venv".into())));
        }
        // Its name depends on Poetry's settings and version. A project's own plugins would be code from the project.
        let mut command = Command::new(find_program("poetry")?);
        command
            .args(["env", "info", "--path", "--no-plugins", "--no-ansi", "--no-interaction"])
            .current_dir(&self.folder);
        let mut process = Process::trusted(command).ok()?;
        process.wait(&Budget::of(START_UP)).filter(|status| status.success())?;
        process.output().lines().map(PathBuf::from).find(|folder| folder.is_absolute() && folder.is_dir())
    }

    fn install_command(&self, requirements: &[String]) -> String {
        let (lock, install, add) = match self.tool {
            Tool::Uv => ("uv.lock", "uv sync --all-groups --all-extras", "uv add --dev"),
            Tool::Poetry => ("poetry.lock", "poetry install --all-groups", "poetry add --group dev"),
        };
        let locked = read(&self.folder.join(lock));
        match requirements.iter().all(|name| locked.lines().any(|line| line == format!("name = \"{name}\""))) {
            true => install.into(),
            false => format!("{add} {}", quoted(requirements)),
        }
    }
}

/// What gives the project's interpreter these packages, in the terms of the tool that made its environment.
pub(crate) fn install_command(python: &Path, root: &Path, requirements: &[String]) -> String {
    let is_from_uv = |folder: &Path| read(&folder.join("pyvenv.cfg")).lines().any(|line| line.starts_with("uv ="));
    let (shown, listed) = (python.display(), quoted(requirements));
    let is_in_charge = |manager: &Manager| {
        let own = manager.environment().and_then(|folder| std::path::absolute(folder).ok());
        own.is_none_or(|folder| !folder.exists() || python.starts_with(folder))
    };
    match Manager::of(root).filter(is_in_charge) {
        Some(manager) => manager.install_command(requirements),
        // Such an environment has no pip.
        None if python.ancestors().nth(2).is_some_and(is_from_uv) => {
            format!("uv pip install --python {shown} {listed}")
        }
        None => format!("{shown} -m pip install {listed}"),
    }
}

fn quoted(requirements: &[String]) -> String {
    let quoted = requirements.iter().map(|name| if name.contains('>') { format!("'{name}'") } else { name.clone() });
    quoted.collect::<Vec<_>>().join(" ")
}

fn read(file: &Path) -> String {
    text::decode(&text::read_at_most(file, 64 << 20).unwrap_or_default())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn hints_are_in_the_terms_of_the_projects_tool() {
        let cases = [
            ("app/setup.py", "", "PYTHON -m pip install pytest"),
            ("app/.venv/pyvenv.cfg", "home = /usr\nuv = 0.9.0\n", "uv pip install --python PYTHON pytest"),
            ("app/uv.lock", "name = \"pytest-cov\"\n", "uv add --dev pytest"),
            ("app/uv.lock", "name = \"pytest\"\r\n", "uv sync --all-groups --all-extras"),
            ("pyproject.toml", "[tool.uv.workspace]\nmembers = ['app']", "uv add --dev pytest"),
            ("app/pyproject.toml", "[tool.poetry.dependencies]", "poetry add --group dev pytest"),
            ("app/poetry.lock", "name = \"pytest\"\n", "poetry install --all-groups"),
        ];
        for (file, content, expected) in cases {
            let folder = tempfile::tempdir().unwrap();
            exlong_base::storage::write(&folder.path().join(file), content).unwrap();
            let (root, python) = (folder.path().join("app"), folder.path().join("app/.venv/bin/python"));
            let command = install_command(&python, &root, &["pytest".into()]);
            assert_eq!(command.replace(python.to_str().unwrap(), "PYTHON"), expected);
        }
    }
}
