//! Which lines have changed since a Git revision.

use std::collections::HashMap;
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};
use std::process::Command;

use exlong_base::{Error, Result};

/// By path from the project's folder.
pub(super) struct Changes {
    root: PathBuf,
    /// The commit that is compared with.
    base: String,
    lines: HashMap<String, Vec<RangeInclusive<u32>>>,
    /// The path that each changed file had in that commit, and the one that it has now; that is empty if it is gone.
    earlier: Vec<(String, String)>,
}

impl Changes {
    /// Those of the working tree since it parted from `revision`, untracked files included.
    pub fn since(root: &Path, revision: &str) -> Result<Self> {
        let hint = "give --since a commit, branch or tag of this repository; a shallow clone may have to fetch it";
        let commit = git(root, &["rev-parse", "--verify", "--end-of-options", &format!("{revision}^{{commit}}")]);
        let commit = commit.map_err(|error| error.with_hint(hint))?;
        let base = match git(root, &["merge-base", commit.trim(), "HEAD"]) {
            // To compare with the revision itself would count other people's later changes as one's own.
            Err(_) if git(root, &["rev-parse", "--is-shallow-repository"])?.trim() == "true" => {
                return Err(Error::input(format!("this shallow clone does not show where it parted from {revision}"))
                    .with_hint(
                        "fetch the history with `git fetch --unshallow`; in CI, set fetch-depth or GIT_DEPTH to 0",
                    ));
            }
            found => found.unwrap_or(commit),
        };
        let diff = ["diff", "--no-ext-diff", "--no-textconv", "--no-color", "--relative", "-M", base.trim()];
        let (mut changes, mut earlier) = (HashMap::new(), Vec::new());
        // With -z no path is quoted. Each record is a status and a path, or for a renamed file two paths.
        let listing = git(root, &[&diff[..], &["--name-status", "-z", "--", "*.java"]].concat())?;
        let mut fields = listing.split('\0');
        while let Some(status) = fields.next().filter(|status| !status.is_empty()) {
            let paths: Vec<_> = fields.by_ref().take(if status.starts_with(['R', 'C']) { 2 } else { 1 }).collect();
            if let (Some(&before), Some(&now), false) =
                (paths.first(), paths.last(), status.starts_with(['A', 'C', 'U']))
            {
                earlier.push((before.to_owned(), if status == "D" { "" } else { now }.to_owned()));
            }
            let options = ["-U0", "--text", "--ignore-space-at-eol", "--"];
            let patch = git(root, &[&["--literal-pathspecs"][..], &diff, &options, &paths].concat())?;
            changes.extend(paths.last().map(|&path| (path.to_owned(), patch.lines().filter_map(new_lines).collect())));
        }
        let untracked = git(root, &["ls-files", "--others", "--exclude-standard", "-z", "--", "*.java"])?;
        changes.extend(untracked.split_terminator('\0').map(|path| (path.to_owned(), vec![1..=u32::MAX])));
        Ok(Self { root: root.into(), base: base.trim().into(), lines: changes, earlier })
    }

    pub fn include(&self, path: &str) -> bool {
        self.lines.contains_key(path)
    }

    /// Each as its earlier path and its present one.
    pub fn earlier_files(&self) -> impl Iterator<Item = (&str, &str)> {
        self.earlier.iter().map(|(before, now)| (&**before, &**now))
    }

    pub fn earlier_text(&self, path: &str) -> Result<Vec<u8>> {
        git_bytes(&self.root, &["cat-file", "blob", &format!("{}:./{path}", self.base)])
    }

    pub fn touch(&self, path: &str, lines: RangeInclusive<u32>) -> bool {
        let overlaps = |changed: &RangeInclusive<u32>| changed.start() <= lines.end() && lines.start() <= changed.end();
        self.lines.get(path).is_some_and(|changed| changed.iter().any(overlaps))
    }
}

/// From `@@ -1,2 +3,4 @@`. Where lines were only removed it ends before it starts, and overlaps only what is around it.
fn new_lines(header: &str) -> Option<RangeInclusive<u32>> {
    let new = header.strip_prefix("@@ -")?.split(' ').nth(1)?.strip_prefix('+')?;
    let (start, count) = new.split_once(',').unwrap_or((new, "1"));
    let (start, count): (u32, u32) = (start.parse().ok()?, count.parse().ok()?);
    Some(if count == 0 { start + 1..=start } else { start..=start + count - 1 })
}

fn git(root: &Path, arguments: &[&str]) -> Result<String> {
    git_bytes(root, arguments).map(|output| String::from_utf8_lossy(&output).into_owned())
}

fn git_bytes(root: &Path, arguments: &[&str]) -> Result<Vec<u8>> {
    let output = Command::new("git").args(arguments).current_dir(root).output();
    let output =
        output.map_err(|error| Error::environment("--since needs git, which cannot be run").with_source(error))?;
    if !output.status.success() {
        let said = String::from_utf8_lossy(&output.stderr).trim().to_owned();
        return Err(Error::input(format!("git cannot compare {} with that revision", root.display())).with_source(said));
    }
    Ok(output.stdout)
}
