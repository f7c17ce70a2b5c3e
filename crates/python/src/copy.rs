//! Which of the project's files the worker gets. Of those that Git ignores it gets what a build made in a package, and
//! later, one by one, those without which an import fails.

use std::path::{Component, Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};

use exlong_base::{Result, text};
use exlong_testgen::contain::{Ignored, copy_project};

use crate::scope::is_environment_or_cache;

/// More than this is a data set, and no file of settings.
const MOST_SUPPLIED_BYTES: u64 = 1 << 20;
const MOST_SEARCHED_FILES: usize = 20_000;

pub(crate) struct ProjectCopy {
    pub original: PathBuf,
    pub path: PathBuf,
    /// The ignored files and folders that it has from the start.
    pub outputs: Vec<PathBuf>,
    /// Those that it lacks, in the original.
    left_out: Vec<PathBuf>,
}

/// An extension module, a package's metadata, or the version that a build writes.
fn is_built(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let is_in_package = path.with_file_name("__init__.py").exists();
    [".so", ".pyd", ".dylib", ".egg-info", ".dist-info"].iter().any(|end| name.ends_with(end))
        || is_in_package && name.strip_suffix(".py").is_some_and(|stem| stem.trim_matches('_') == "version")
}

impl ProjectCopy {
    /// `named` are files that the user asked for, which are copied even if Git ignores them.
    pub fn new(original: &Path, path: PathBuf, named: &[String]) -> Result<Self> {
        let ignored = Ignored::of(original);
        let named: Vec<_> = named.iter().map(|file| original.join(file)).collect();
        let found = Arc::new(Mutex::new((Vec::<PathBuf>::new(), Vec::new())));
        let noted = found.clone();
        copy_project(original, &path, move |file| {
            if is_environment_or_cache(file) {
                return true;
            }
            let (outputs, left_out) = &mut *noted.lock().unwrap_or_else(PoisonError::into_inner);
            if !ignored.covers(file) || outputs.iter().any(|output| file.starts_with(output)) {
                return false;
            } else if is_built(file) || named.iter().any(|own| own == file) {
                outputs.push(file.to_owned());
                return false;
            }
            let is_left_out = !named.iter().any(|own| own.starts_with(file));
            left_out.extend(is_left_out.then(|| file.to_owned()));
            is_left_out
        })?;
        let (outputs, left_out) = std::mem::take(&mut *found.lock().unwrap_or_else(PoisonError::into_inner));
        let outputs = outputs.iter().filter_map(|file| Some(path.join(file.strip_prefix(original).ok()?))).collect();
        Ok(Self { original: original.into(), path, outputs, left_out })
    }

    /// For a worker that has no project.
    pub fn empty(path: PathBuf) -> Self {
        Self { original: path.clone(), path, outputs: Vec::new(), left_out: Vec::new() }
    }

    pub fn lacks_files(&self) -> bool {
        !self.left_out.is_empty()
    }

    /// The Python files that it lacks, relative to the root.
    pub fn absent_sources(&self) -> Vec<String> {
        let below = |top: &PathBuf| {
            let mut walk = ignore::WalkBuilder::new(top);
            walk.standard_filters(false).filter_entry(|entry| !is_environment_or_cache(entry.path()));
            walk.build().flatten().take(MOST_SEARCHED_FILES).map(ignore::DirEntry::into_path)
        };
        let sources =
            self.left_out.iter().flat_map(below).filter(|file| file.extension().is_some_and(|end| end == "py"));
        sources.filter_map(|file| Some(file.strip_prefix(&self.original).ok()?.to_str()?.to_owned())).collect()
    }

    /// A file that was left out, if it is text: the values in any other could not be kept out of the tests.
    pub fn supply(&self, name: &str) -> Option<Vec<u8>> {
        let file = self.original.join(name);
        let is_within = Path::new(name).components().all(|part| matches!(part, Component::Normal(_)));
        let is_wanted = is_within && file.is_file() && self.left_out.iter().any(|top| file.starts_with(top));
        is_wanted.then(|| text::read_at_most(&file, MOST_SUPPLIED_BYTES).ok())?.filter(|bytes| !bytes.contains(&0))
    }
}
