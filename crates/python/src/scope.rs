//! The project, and the files in it that the user named.

use std::path::{Path, PathBuf};

use exlong_base::storage::{self, slashed};
use exlong_base::{Error, Progress, Result, text};
use exlong_testgen::exclude;

use crate::Job;
use crate::cover::MOST_FILE_BYTES;

const PROJECT_FILES: [&str; 5] = ["pyproject.toml", "setup.py", "setup.cfg", "pytest.ini", "tox.ini"];
const TEST_FOLDERS: [&str; 3] = ["tests", "test", "testing"];
/// In a named folder these hold neither code to test nor tests.
const PASSED_OVER: [&str; 8] =
    ["docs", "build", "dist", "setup.py", "conftest.py", "noxfile.py", "__main__.py", "manage.py"];

/// What is looked for in a named folder.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Wanted {
    Code,
    Tests,
}

pub(crate) struct Scope {
    /// Canonical.
    pub root: PathBuf,
    /// Relative to the root, with `/`.
    pub files: Vec<String>,
    /// Those of them that the user named one by one.
    pub named: Vec<String>,
}

/// The project and the job's paths, all canonical. With no `project`, it is the nearest folder around the first path
/// that has a project's files.
pub(crate) fn locate(job: &Job) -> Result<(PathBuf, Vec<PathBuf>)> {
    let canonical = |path: &Path| storage::canonical(path).map_err(|error| Error::io("read", path, error));
    let project = job.project.as_deref().map(canonical).transpose()?;
    if let Some(file) = project.as_ref().filter(|project| !project.is_dir()) {
        return Err(Error::input(format!("{} is no folder", file.display())).with_hint("name the project's folder"));
    }
    let in_project = |path: &PathBuf| match &project {
        Some(project) if !path.exists() && project.join(path).exists() => canonical(&project.join(path)),
        _ => canonical(path).map_err(|error| with_advice(error, path)),
    };
    let paths = job.paths.iter().map(in_project).collect::<Result<Vec<_>>>()?;
    let first = paths.first().ok_or_else(|| Error::input("no Python file or folder is named"))?;
    Ok((project.unwrap_or_else(|| root_around(first)), paths))
}

impl Scope {
    pub fn new(job: &Job, wanted: Wanted, progress: &Progress) -> Result<Self> {
        let (root, paths) = locate(job)?;
        let filter = job.exclude.compile(&root)?;
        let (mut files, mut named, mut left_out) = (Vec::new(), Vec::new(), Vec::new());
        for path in &paths {
            for file in python_files(path, wanted)? {
                let relative = file.strip_prefix(&root).map_err(|_| {
                    Error::input(format!("{} is outside the project at {}", file.display(), root.display()))
                        .with_hint("name the folder that holds it with --project")
                })?;
                let relative = slashed(relative);
                if filter.leaves_out(&relative, || file != *path && is_generated(&file, path)) {
                    progress.detail(format!("leaving out {relative}"));
                    left_out.push(relative);
                    continue;
                }
                named.extend((file == *path).then(|| relative.clone()));
                if !files.contains(&relative) {
                    files.push(relative);
                }
            }
        }
        filter.name_unused(files.iter().chain(&left_out).map(String::as_str), progress);
        if files.is_empty() {
            return Err(Error::input("every named file is excluded or generated").with_hint(
                "look at --exclude and the project's settings; a generated file is tested if you name it by itself",
            ));
        } else if !left_out.is_empty() {
            progress.notice(format!("files left out as excluded or generated: {}; -v names them", left_out.len()));
        }
        Ok(Self { root, files, named })
    }

    /// That of its folder.
    pub fn name(&self) -> String {
        self.root.file_name().unwrap_or_default().to_string_lossy().into()
    }
}

/// By its opening comments, or by a folder below the one that the user named.
fn is_generated(file: &Path, named: &Path) -> bool {
    let text = text::decode(&text::read_at_most(file, MOST_FILE_BYTES).unwrap_or_default());
    let header: String =
        text.split_inclusive('\n').take_while(|line| line.trim().is_empty() || line.starts_with('#')).collect();
    exclude::is_generated(&slashed(file.strip_prefix(named).unwrap_or(file)), &header)
}

/// Pytest and coverage.py take names that are no paths.
fn with_advice(error: Error, path: &Path) -> Error {
    let name = path.to_string_lossy();
    match name.split_once("::") {
        Some((file, _)) => error.with_hint(format!("name the whole file, {file}")),
        None if name.contains('/') || name.ends_with(".py") => error,
        None => error.with_hint("give the path of a file or a folder, such as src/pkg, and not a module's name"),
    }
}

fn root_around(path: &Path) -> PathBuf {
    let start = if path.is_dir() { path } else { path.parent().unwrap_or(path) };
    let is_package = |folder: &Path| folder.join("__init__.py").exists();
    let holds =
        |folder: &Path, names: &[&str]| !is_package(folder) && names.iter().any(|name| folder.join(name).exists());
    let top = start.ancestors().find(|folder| !is_package(folder)).unwrap_or(start);
    let current = std::env::current_dir().and_then(storage::canonical).ok();
    let is_inner = ["src", "lib", "tests"].iter().any(|name| top.ends_with(name));
    let outer = top.parent().filter(|parent| is_inner || (top == start && Some(*parent) == current.as_deref()));
    let by_habit = || top.ancestors().take(2).find(|folder| holds(folder, &["tests", "requirements.txt", ".git"]));
    // A repository or a cache is no part of the project that it lies in.
    let limit = start.ancestors().find(|folder| holds(folder, &[".git", "CACHEDIR.TAG"]));
    let mut within = start.ancestors().take_while(|folder| limit.is_none_or(|limit| folder.starts_with(limit)));
    within.find(|folder| holds(folder, &PROJECT_FILES)).or_else(by_habit).or(outer).unwrap_or(top).to_owned()
}

/// What is neither the project's code nor its data, and may be huge.
pub(crate) fn is_environment_or_cache(path: &Path) -> bool {
    let is_named = ["__pycache__", "node_modules", ".tox", ".nox"].iter().any(|name| path.ends_with(name));
    is_named || ["pyvenv.cfg", "conda-meta", "CACHEDIR.TAG"].iter().any(|mark| path.join(mark).exists())
}

fn python_files(path: &Path, wanted: Wanted) -> Result<Vec<PathBuf>> {
    let is_python = |path: &Path| path.extension().is_some_and(|extension| extension == "py");
    if !path.is_dir() {
        if is_python(path) && path.is_file() {
            return Ok(vec![path.to_owned()]);
        }
        let hint = "name .py files or the folders that hold them; for Java, use `exlong-gen suite`";
        return Err(Error::input(format!("{} is not a Python file", path.display())).with_hint(hint));
    }
    let is_wanted = move |entry: &ignore::DirEntry| {
        let is_among = |names: &[&str]| names.iter().any(|name| entry.file_name() == *name);
        let is_module = entry.path().with_file_name("__init__.py").exists() && entry.file_name() == "build";
        (is_module || !is_among(&PASSED_OVER))
            && (wanted == Wanted::Tests || !is_among(&TEST_FOLDERS))
            && !is_environment_or_cache(entry.path())
    };
    let walk =
        ignore::WalkBuilder::new(path).parents(false).sort_by_file_name(Ord::cmp).filter_entry(is_wanted).build();
    let files = walk.flatten().filter(|entry| entry.file_type().is_some_and(|kind| kind.is_file()));
    let files: Vec<_> = files.map(ignore::DirEntry::into_path).filter(|file| is_python(file)).collect();
    if files.is_empty() {
        return Err(Error::input(format!("there is no Python code to test in {}", path.display()))
            .with_hint("name a package or a module; for Java, use `exlong-gen suite`"));
    }
    Ok(files)
}
