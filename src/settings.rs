//! A project's checked-in settings: `exlong-gen.toml`, or `[tool.exlong-gen]` in `pyproject.toml`.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use exlong_base::storage::{canonical, repository_of};
use exlong_base::text;
use toml::{Table, Value};

use crate::{Error, Exclusions, Result};

const FILE: &str = "exlong-gen.toml";
const PYPROJECT: &str = "pyproject.toml";
const VERSION: i64 = 1;
const MOST_BYTES: u64 = 1 << 20;

/// The flags that a file may set, besides `exclude`. Whoever can open a pull request can change the file, so a new flag
/// is refused until it is listed here.
const ALLOWED: [&str; 19] = [
    "since",
    "framework",
    "strategy",
    "rounds",
    "time-limit",
    "test-timeout",
    "jobs",
    "model",
    "adapter",
    "device",
    "precision",
    "threads",
    "temperature",
    "top-k",
    "top-p",
    "max-new-tokens",
    "samples",
    "seed",
    "context",
];

/// What only the person who runs the command may decide.
fn why_refused(key: &str) -> Option<&'static str> {
    Some(match key {
        _ if key.starts_with("endpoint") => "a file in a repository must not send your code to a server",
        "env" => "a file in a repository must not hand over your variables",
        "python" | "classpath" => "a file in a repository must not choose a program to run",
        "write" | "report" | "export" | "sarif" => "a file in a repository must not make a command write files",
        "no-verify" => "a file in a repository must not switch off the checks",
        _ => return None,
    })
}

/// The defaults that a project gives the flags of the commands that write tests.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct ProjectSettings {
    pub file: PathBuf,
    /// For `Query::exclude` or `python::Job::exclude`.
    pub exclude: Exclusions,
    /// By a flag's name, its value as the command line spells it. The path of a model or an adapter is made absolute.
    pub values: BTreeMap<String, String>,
}

impl ProjectSettings {
    /// The nearest in the project's folder or above it, as far as the top of its Git repository.
    pub fn find(project: impl AsRef<Path>) -> Result<Option<Self>> {
        let Ok(path) = canonical(project) else { return Ok(None) };
        let start = path.parent().filter(|_| path.is_file()).unwrap_or(&path);
        let top = repository_of(start).unwrap_or(start);
        let mut folders = start.ancestors().take_while(|folder| folder.starts_with(top));
        folders.find_map(|folder| Self::in_folder(folder).transpose()).transpose()
    }

    fn in_folder(folder: &Path) -> Result<Option<Self>> {
        let read = |name: &str| {
            let file = folder.join(name);
            let settings = if file.is_file() { Self::read(&file) } else { Ok(None) };
            settings.map_err(|cause| {
                let error = Error::input(format!("cannot use the settings in {}", file.display()));
                cause.hint().into_iter().fold(error, Error::with_hint).with_source(cause)
            })
        };
        match (read(FILE)?, read(PYPROJECT)?) {
            (Some(_), Some(_)) => {
                Err(Error::input(format!("{} has settings in both {FILE} and {PYPROJECT}", folder.display()))
                    .with_hint("keep them in one of the two"))
            }
            (own, python) => Ok(own.or(python)),
        }
    }

    fn read(file: &Path) -> Result<Option<Self>> {
        let text = text::decode(&text::read_at_most(file, MOST_BYTES)?);
        let is_own = file.ends_with(FILE);
        if !is_own && !text.contains("exlong") {
            return Ok(None);
        }
        // The parser's own account quotes the line, and the file may be a link to a private one.
        let mut table = text.parse::<Table>().map_err(|error| {
            let before = text.get(..error.span().map_or(0, |span| span.start)).unwrap_or_default();
            Error::input(format!("line {} is not TOML: {}", before.matches('\n').count() + 1, error.message()))
        })?;
        let tools = table.get_mut("tool").and_then(Value::as_table_mut);
        match tools.and_then(|tools| tools.remove("exlong-gen").or_else(|| tools.remove("exlong_gen"))) {
            Some(Value::Table(own)) if !is_own || table.len() == 1 => Self::from_table(file, own).map(Some),
            Some(_) => Err(Error::input("[tool.exlong-gen] has to be one table, with all the settings")),
            None if is_own => Self::from_table(file, table).map(Some),
            None => Ok(None),
        }
    }

    fn from_table(file: &Path, mut table: Table) -> Result<Self> {
        if let Some(version) = table.remove("version").filter(|version| version.as_integer() != Some(VERSION)) {
            return Err(Error::input(format!("its version is {version}, and this program reads version {VERSION}")));
        }
        let folder = file.parent().unwrap_or(file);
        let mut settings = Self { file: file.into(), exclude: Exclusions::default(), values: BTreeMap::new() };
        for (key, value) in table {
            let key = key.replace('_', "-");
            if let Some(why) = why_refused(&key) {
                return Err(Error::input(format!("`{key}` cannot be set there: {why}"))
                    .with_hint(format!("remove it, and give --{key} on the command line")));
            } else if key == "exclude" {
                for glob in value.as_array().map_or(std::slice::from_ref(&value), Vec::as_slice) {
                    let mistake = || Error::input("`exclude` takes a list of patterns, such as [\"**/legacy/**\"]");
                    settings.exclude.add_in(folder, glob.as_str().ok_or_else(mistake)?)?;
                }
                continue;
            } else if !ALLOWED.contains(&&*key) {
                return Err(Error::input(format!("`{}` is no setting", key.escape_debug()))
                    .with_hint(format!("the settings are exclude, {}", ALLOWED.join(", "))));
            }
            let text = match value {
                Value::String(name) if matches!(&*key, "model" | "adapter") && is_path(folder, &name) => {
                    folder.join(name).display().to_string()
                }
                Value::String(text) => text,
                Value::Integer(_) | Value::Float(_) => value.to_string(),
                _ => return Err(Error::input(format!("`{key}` takes one number, or one word in quotes"))),
            };
            if settings.values.insert(key.clone(), text).is_some() {
                return Err(Error::input(format!("`{key}` is set twice")));
            }
        }
        Ok(settings)
    }
}

/// A preset wins over a folder of the same name, as it does on the command line.
fn is_path(folder: &Path, name: &str) -> bool {
    name != "none" && crate::models::Preset::named(name).is_none() && folder.join(name).exists()
}
