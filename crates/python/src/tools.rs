//! Packages that the worker needs and the project does not. They go into our cache, never into the user's environment.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use exlong_base::{Budget, Error, Result};
use exlong_testgen::contain::{Process, cached_folder, find_program, key_of};
use serde::Deserialize;

use crate::interpreter::Installation;

const DOWNLOAD_TIME: Duration = Duration::from_secs(180);

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Tool {
    Coverage,
    /// For a project whose tests `manage.py` runs.
    PytestDjango,
}

impl Tool {
    /// The last releases that run on Python 3.9.
    fn requirements(self) -> &'static [&'static str] {
        match self {
            Self::Coverage => &["coverage==7.10.7"],
            Self::PytestDjango => &["pytest-django==4.11.1", "pytest==8.4.2"],
        }
    }

    fn description(self) -> &'static str {
        match self {
            Self::Coverage => "coverage.py 7 or later",
            Self::PytestDjango => "pytest-django",
        }
    }

    /// The folder to import it from. The first use downloads it, with the user's settings for pip or uv.
    pub fn folder(self, python: &Installation) -> Result<PathBuf> {
        let key = key_of(self.requirements().iter().copied().chain([python.tag.as_str()]));
        let folder = cached_folder("python-tool", &key, |part| self.install(python, part))?;
        std::path::absolute(&folder).map_err(|error| Error::io("read", &folder, error))
    }

    fn install(self, python: &Installation, folder: &Path) -> Result<()> {
        let lacking = || {
            let (shown, what) = (python.executable.display(), self.description());
            Error::environment(format!("{shown} lacks {what}, and it cannot be put into exlong-gen's cache"))
        };
        let by_hand = format!("install {} in that environment", self.requirements().join(" and "));
        let mut command = installer(python).ok_or_else(|| lacking().with_hint(format!("install uv, or {by_hand}")))?;
        // A setting or a module in the project's folder must have no say in what is installed.
        command.args(["--only-binary", ":all:", "--target"]).arg(".").current_dir(folder);
        command.args(self.requirements());
        let mut process = Process::trusted(command)?;
        if !process.wait(&Budget::of(DOWNLOAD_TIME)).is_some_and(|status| status.success()) {
            let cause = process.output().trim().lines().last().unwrap_or("the download took too long").to_owned();
            return Err(lacking().with_source(cause).with_hint(format!("run once with a network, or {by_hand}")));
        }
        Ok(())
    }
}

/// The environments that uv makes have no pip.
fn installer(python: &Installation) -> Option<Command> {
    let mut command = Command::new(if python.has_pip { python.executable.clone() } else { find_program("uv")? });
    if python.has_pip {
        command.args(["-B", "-m", "pip", "install", "--disable-pip-version-check", "--no-user", "--retries=1"]);
    } else {
        command.args(["pip", "install", "--compile-bytecode", "--python"]).arg(&python.executable);
    }
    Some(command)
}
