//! A Git repository for a copy, from which plugins take a version or a commit.

use std::path::{Path, PathBuf};

use exlong_base::Result;
use exlong_base::storage::{canonical, repository_of};
use exlong_testgen::contain::copy_project;

use super::environment::read;
use super::write_file;

/// The only settings without which the history cannot be read. The others may hold credentials, or run programs.
const FORMAT_SETTINGS: [(&str, &str); 3] =
    [("core", "repositoryformatversion"), ("extensions", "objectformat"), ("extensions", "refstorage")];

/// Makes `git` a repository with the references of the one around `project`, whose objects it reads where they are.
pub(super) fn copy(project: &Path, git: &Path) -> Result<()> {
    let Some((own, common)) = folders(project) else { return Ok(()) };
    for (from, name) in [(&common, "packed-refs"), (&common, "shallow"), (&own, "HEAD"), (&own, "index")] {
        if let Ok(bytes) = std::fs::read(from.join(name)) {
            write_file(&git.join(name), &bytes)?;
        }
    }
    for name in ["refs", "reftable"].into_iter().filter(|name| common.join(name).is_dir()) {
        copy_project(&common.join(name), &git.join(name), |_| false)?;
    }
    write_file(&git.join("objects/info/alternates"), format!("{}\n", common.join("objects").display()).as_bytes())?;
    let config = read(&common.join("config"));
    let kept = FORMAT_SETTINGS.iter().filter_map(|(section, key)| {
        let line = config.lines().map(str::trim).find(|line| line.to_lowercase().starts_with(key))?;
        Some(format!("[{section}]\n\t{line}\n"))
    });
    write_file(&git.join("config"), kept.collect::<String>().as_bytes())
}

/// That of the working tree, and the one that it shares with other working trees.
fn folders(project: &Path) -> Option<(PathBuf, PathBuf)> {
    let top = repository_of(project)?;
    let git = top.join(".git");
    let own = if git.is_dir() { git } else { top.join(read(&git).strip_prefix("gitdir:")?.trim()) };
    let common = canonical(own.join(read(&own.join("commondir")).trim())).ok()?;
    Some((own, common))
}
