//! What tells that a file has changed since a build.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use exlong_base::Result;
use exlong_testgen::contain::{key_of, project_files};
use rayon::prelude::*;

use super::contents::Contents;
use super::environment::user_settings;
use super::slashed;

/// A larger file is known by its size and time, not its content.
const MAX_HASHED_BYTES: u64 = 1 << 20;
const TOOL_VARIABLES: [&str; 6] =
    ["MAVEN_OPTS", "MAVEN_ARGS", "MAVEN_CONFIG", "GRADLE_OPTS", "GRADLE_USER_HOME", "JAVA_OPTS"];

/// By path, relative to the project and with `/`.
pub(super) type Stamps = BTreeMap<String, String>;

pub(super) fn of_project(root: &Path, contents: &Contents) -> Result<Stamps> {
    let entries = project_files(root, contents.left_out())?;
    let files = entries.par_iter().filter(|entry| !entry.file_type().is_some_and(|kind| kind.is_dir()));
    Ok(files
        .map(|file| (slashed(file.path().strip_prefix(root).unwrap_or(file.path())), of_content(file.path())))
        .collect())
}

/// Of the user's own settings for Maven and Gradle.
pub(super) fn of_settings() -> String {
    let is_setting = |name: &str| TOOL_VARIABLES.contains(&name) || name.starts_with("ORG_GRADLE_PROJECT_");
    let variables: BTreeMap<_, _> =
        std::env::vars_os().filter(|(name, _)| name.to_str().is_some_and(is_setting)).collect();
    key_of([format!("{variables:?}"), of_libraries(user_settings().into_iter())])
}

/// Of jars and folders that lie outside the copy. A snapshot may be replaced, and a repository emptied.
pub(super) fn of_libraries(entries: impl Iterator<Item = PathBuf>) -> String {
    let walk = |entry| ignore::WalkBuilder::new(entry).standard_filters(false).sort_by_file_name(Ord::cmp).build();
    let files = entries.flat_map(walk).flatten().filter(|file| file.path().is_file());
    key_of(files.map(|file| format!("{} {}", file.path().display(), of_metadata(file.path()))))
}

fn of_content(file: &Path) -> String {
    let is_small = file.metadata().is_ok_and(|metadata| metadata.is_file() && metadata.len() <= MAX_HASHED_BYTES);
    match is_small.then(|| std::fs::read(file)) {
        Some(Ok(bytes)) => key_of([bytes]),
        _ if file.is_dir() => of_libraries([file.to_owned()].into_iter()),
        _ => of_metadata(file),
    }
}

fn of_metadata(file: &Path) -> String {
    format!("{:?}", file.metadata().map(|metadata| (metadata.len(), metadata.modified().ok())).ok())
}
