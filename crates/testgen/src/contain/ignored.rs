//! The files of a project that Git ignores. They are the developer's own: secrets, databases, dumps.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::{Arc, Mutex, PoisonError};

use exlong_base::storage::{canonical, repository_of};
use ignore::gitignore::{Gitignore, GitignoreBuilder};

/// It is cheap to clone.
#[derive(Clone, Default)]
pub struct Ignored(Option<Arc<Repository>>);

struct Repository {
    /// The project as it was named, and as it really is.
    named: PathBuf,
    root: PathBuf,
    top: PathBuf,
    /// With their folders. No pattern applies to these.
    tracked: HashSet<PathBuf>,
    /// `info/exclude`, and the user's own file.
    excludes: [Gitignore; 2],
    by_folder: Mutex<HashMap<PathBuf, Arc<Gitignore>>>,
}

impl Ignored {
    /// Nothing is ignored outside a repository, or where the repository ignores the whole project.
    pub fn of(project: &Path) -> Self {
        let repository = Repository::around(project);
        Self(repository.filter(|found| !found.ignores(&found.root, true)).map(Arc::new))
    }

    /// `path` is below the project, and need not exist.
    pub fn covers(&self, path: &Path) -> bool {
        self.0.as_ref().is_some_and(|repository| {
            let path = path.strip_prefix(&repository.named).map_or(path.into(), |within| repository.root.join(within));
            // What does not exist may be either.
            path.starts_with(&repository.root) && repository.ignores(&path, !path.is_file())
        })
    }
}

impl Repository {
    fn around(project: &Path) -> Option<Self> {
        let root = canonical(project).ok()?;
        let top = repository_of(&root)?.to_owned();
        let git = |arguments: &[&str]| {
            let mut command = Command::new("git");
            command.args(["-c", "core.fsmonitor=false"]).args(arguments).current_dir(&root).stdin(Stdio::null());
            String::from_utf8_lossy(&command.output().map(|output| output.stdout).unwrap_or_default()).into_owned()
        };
        let mut tracked = HashSet::new();
        for file in git(&["ls-files", "-z", "--recurse-submodules"]).split_terminator('\0') {
            root.join(file).ancestors().all(|path| tracked.insert(path.to_owned()));
        }
        let exclude = root.join(git(&["rev-parse", "--git-path", "info/exclude"]).trim_end());
        let excludes = [patterns(&top, &exclude), GitignoreBuilder::new(&top).build_global().0];
        Some(Self { named: project.into(), root, top, tracked, excludes, by_folder: Mutex::default() })
    }

    /// Nothing below an ignored folder can be taken back.
    fn ignores(&self, path: &Path, is_folder: bool) -> bool {
        let mut steps = path.ancestors().take_while(|step| *step != self.top);
        !self.tracked.contains(path) && steps.any(|step| self.matches(step, is_folder || step != path))
    }

    fn matches(&self, path: &Path, is_folder: bool) -> bool {
        let mut known = self.by_folder.lock().unwrap_or_else(PoisonError::into_inner);
        let folders = path.ancestors().skip(1).take_while(|folder| folder.starts_with(&self.top));
        let read = |folder: &PathBuf| Arc::new(patterns(folder, &folder.join(".gitignore")));
        let nearest_first: Vec<_> =
            folders.map(|folder| known.entry(folder.into()).or_insert_with_key(read).clone()).collect();
        let all = nearest_first.iter().map(Arc::as_ref).chain(&self.excludes);
        all.map(|file| file.matched(path, is_folder))
            .find(|found| !found.is_none())
            .is_some_and(|found| found.is_ignore())
    }
}

/// One line that is no pattern does not spoil the others.
fn patterns(folder: &Path, file: &Path) -> Gitignore {
    let mut builder = GitignoreBuilder::new(folder);
    let text = exlong_base::text::decode(&std::fs::read(file).unwrap_or_default());
    text.lines().for_each(|line| drop(builder.add_line(None, line)));
    builder.build().unwrap_or_else(|_| Gitignore::empty())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn patterns_hold_for_files_that_are_absent_and_not_for_those_that_are_tracked() {
        let folder = tempfile::tempdir().unwrap();
        let at = |path: &str| folder.path().join(path);
        let files = [
            (".gitignore", &b"\xef\xbb\xbf*.db\r\n# gr\xfc\xdfe\r\ndata/\r\n/scratch\r\n"[..]),
            ("app/.gitignore", b"!keep.db"),
            ("app/fixture.db", b""),
            ("scratch/dev.db", b""),
        ];
        for (path, bytes) in files {
            std::fs::create_dir_all(at(path).parent().unwrap()).unwrap();
            std::fs::write(at(path), bytes).unwrap();
        }
        assert!(!Ignored::of(&at("app")).covers(&at("app/dev.db")));
        for arguments in [&["init", "-q"][..], &["add", "-f", "app/fixture.db"]] {
            assert!(Command::new("git").args(arguments).current_dir(folder.path()).status().unwrap().success());
        }
        let ignored = Ignored::of(&at("app"));
        let paths = ["dev.db", "data", "data/keep.db", "keep.db", "fixture.db", "main.py"];
        assert_eq!(paths.map(|path| ignored.covers(&at("app").join(path))), [true, true, true, false, false, false]);
        assert!(!Ignored::of(&at("scratch")).covers(&at("scratch/dev.db")));
    }
}
