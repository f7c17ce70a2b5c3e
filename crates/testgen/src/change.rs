//! A proposed change to a user's file: shown as a diff, or written.

use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};

use exlong_base::storage::{canonical, repository_of, write_atomically};
use exlong_base::{Error, Result};
use similar::udiff::UnifiedHunkHeader;
use similar::{Algorithm, ChangeTag, capture_diff_slices, group_diff_ops};

const CONTEXT_LINES: usize = 3;

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct FileChange {
    /// Relative to the project, with `/`.
    pub path: String,
    /// `None` for a new file.
    pub before: Option<Vec<u8>>,
    pub after: Vec<u8>,
}

/// What a run would change in a project. Nothing has been written yet.
#[derive(Debug, Clone, Default)]
pub struct Changes {
    root: PathBuf,
    files: Vec<FileChange>,
    /// Why they must not be written, and the remedy.
    obstacle: Option<(String, String)>,
}

impl Changes {
    #[doc(hidden)]
    pub fn new(root: &Path, mut files: Vec<FileChange>, obstacle: Option<Error>) -> Self {
        files.retain(|file| file.before.as_ref() != Some(&file.after));
        let obstacle = obstacle.map(|error| (error.to_string(), error.hint().unwrap_or_default().into()));
        Self { root: root.into(), files, obstacle }
    }

    /// Relative to the project, with `/`.
    pub fn paths(&self) -> Vec<&str> {
        self.files.iter().map(|file| &*file.path).collect()
    }

    /// A patch for `git apply`, in the files' own encodings. Git reads its paths from the top of the repository, if
    /// the project is in one.
    pub fn diff(&self) -> Vec<u8> {
        let top = repository_of(&self.root);
        let inner = top.and_then(|top| self.root.strip_prefix(top).ok()).unwrap_or(Path::new(""));
        let prefix: String = inner.iter().map(|part| format!("{}/", part.to_string_lossy())).collect();
        let mut patch = Vec::new();
        self.files.iter().for_each(|file| file.append_diff(&format!("{prefix}{}", file.path), &mut patch));
        patch
    }

    /// Writes every file, or none if someone else has changed one meanwhile. Links and permissions stay.
    pub fn write(&self) -> Result<()> {
        let Self { root, files: changes, obstacle } = self;
        if let Some((message, hint)) = obstacle {
            return Err(Error::environment(message).with_hint(hint));
        }
        for change in changes {
            let path = root.join(&change.path);
            let now = match std::fs::read(&path) {
                Err(error) if error.kind() == ErrorKind::NotFound => None,
                read => Some(read.map_err(|error| Error::io("read", &path, error))?),
            };
            if now != change.before {
                return Err(Error::input(format!("{} changed during the run, so nothing was written", change.path))
                    .with_hint("run the same command again; it keeps the tests that it found"));
            }
        }
        changes.iter().try_for_each(|change| {
            let path = root.join(&change.path);
            let path = canonical(&path).unwrap_or(path);
            write_atomically(&path, |file| {
                let kept = path.metadata().map_or(Ok(()), |old| file.set_permissions(old.permissions()));
                kept.and_then(|()| file.write_all(&change.after)).map_err(|error| Error::io("write", &path, error))
            })
        })
    }
}

impl FileChange {
    fn append_diff(&self, path: &str, patch: &mut Vec<u8>) {
        let (old, new) = (quoted(&format!("a/{path}")), quoted(&format!("b/{path}")));
        let (mode, from) = if self.before.is_some() { ("", &*old) } else { ("new file mode 100644\n", "/dev/null") };
        patch.extend(format!("diff --git {old} {new}\n{mode}--- {from}\n+++ {new}\n").bytes());
        let [before, after] = [self.before.as_deref().unwrap_or_default(), &self.after]
            .map(|bytes| bytes.split_inclusive(|&byte| byte == b'\n').collect::<Vec<_>>());
        for hunk in group_diff_ops(capture_diff_slices(Algorithm::Patience, &before, &after), CONTEXT_LINES) {
            patch.extend(format!("{}\n", UnifiedHunkHeader::new(&hunk)).bytes());
            for line in hunk.iter().flat_map(|operation| operation.iter_changes(&before, &after)) {
                patch.push(match line.tag() {
                    ChangeTag::Equal => b' ',
                    ChangeTag::Delete => b'-',
                    ChangeTag::Insert => b'+',
                });
                patch.extend(line.value());
                if !line.value().ends_with(b"\n") {
                    patch.extend(b"\n\\ No newline at end of file\n");
                }
            }
        }
    }
}

/// As Git writes a path with unusual characters.
fn quoted(path: &str) -> String {
    let is_plain = |byte: u8| byte.is_ascii_graphic() && !b"\"\\".contains(&byte);
    let spelt =
        |byte: u8| if is_plain(byte) || byte == b' ' { char::from(byte).into() } else { format!("\\{byte:03o}") };
    if path.bytes().all(is_plain) {
        path.into()
    } else {
        format!("\"{}\"", path.bytes().map(spelt).collect::<String>())
    }
}

#[cfg(test)]
mod tests {
    use std::process::Command;

    use super::*;

    #[test]
    fn git_applies_the_diff_in_a_folder_of_a_repository() {
        let top = tempfile::tempdir().unwrap();
        let root = top.path().join("mödule one");
        std::fs::create_dir(&root).unwrap();
        assert!(Command::new("git").args(["init", "-q"]).current_dir(&top).status().unwrap().success());
        let change = |path: &str, before: Option<&[u8]>, after: &[u8]| {
            before.inspect(|bytes| std::fs::write(root.join(path), bytes).unwrap());
            FileChange { path: path.into(), before: before.map(Vec::from), after: after.into() }
        };
        let changes = [
            change("Latin.java", Some(b"\xe4\r\n{\r\n}"), b"\xe4\r\n{\r\nnew\r\n}"),
            change("Ends.java", Some(b"a\nb"), b"a\nb\nc\n"),
            change("new/A \"b\".java", None, b"class A {}\n"),
        ];
        std::fs::write(top.path().join("patch"), Changes::new(&root, changes.to_vec(), None).diff()).unwrap();
        assert!(Command::new("git").args(["apply", "../patch"]).current_dir(&root).status().unwrap().success());
        for change in changes {
            assert_eq!(std::fs::read(root.join(&change.path)).unwrap(), change.after);
        }
    }

    #[test]
    fn nothing_is_written_over_an_edit_made_meanwhile() {
        let root = tempfile::tempdir().unwrap();
        std::fs::write(root.path().join("B"), "theirs").unwrap();
        let change = |path: &str| FileChange { path: path.into(), before: None, after: "ours".into() };
        let error = Changes::new(root.path(), [change("A"), change("B")].into(), None).write().unwrap_err();
        assert!(error.to_string().starts_with("B changed"), "{error}");
        assert!(!root.path().join("A").exists());
        assert_eq!(std::fs::read(root.path().join("B")).unwrap(), b"theirs");
    }
}
