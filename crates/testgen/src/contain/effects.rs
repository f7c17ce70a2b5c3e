//! All that a contained process touches outside itself, and the one rule that says what of it no test may do.
//!
//! A test may rest on the project's files that Git does not ignore, the build's output, the runtime and the libraries,
//! and its own temporary files. It may change only the last.

use std::collections::HashSet;
use std::ffi::OsString;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use serde::Serialize;

use super::access::{Place, Places};

/// Beyond these, more of one run's effects tell nothing new.
const MOST_EFFECTS: usize = 256;
/// Runtimes and frameworks keep these for themselves. Each is the start of a name.
const HOUSEKEEPING: &str = "__pycache__ .pytest_cache pytest-cache-files- .hypothesis .coverage .benchmarks \
    .attach_pid .java_pid hsperfdata_ .hotspotrc .hotspot_compiler";
/// The same, in the home and in the temporary folder.
const HOME_HOUSEKEEPING: [&str; 6] =
    [".cache/matplotlib", ".config/matplotlib", ".cache/fontconfig", ".cache/JNA", ".java/fonts", ".local/lib"];
const TEMPORARY_HOUSEKEEPING: [&str; 4] = ["pytest", "pymp-", "jna", "surefire"];
/// Folders of tools, which code that walks a project does not come for.
const TOOL_FOLDERS: &str = ".git .hg .svn .jj .idea .vscode .gradle .mypy_cache .ruff_cache .tox .venv venv .DS_Store";
const CODE_ENDINGS: [&str; 7] = ["py", "pyc", "pyi", "pth", "so", "jar", "class"];
const DEVICES: [&str; 7] =
    ["/dev/null", "/dev/zero", "/dev/full", "/dev/stdout", "/dev/stderr", "/dev/fd", "/proc/self"];

/// Something that disqualifies a test.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct Effect {
    pub kind: EffectKind,
    /// Completes "the test ...".
    pub text: String,
    /// The call was refused, so the code may have failed where it would not for the user.
    pub is_refused: bool,
    /// It only looked for this absolute path, which the machine does not have. A test may name such a path itself.
    pub absent: Option<String>,
    /// It only read or looked at this file of the project, which a contained process had made. Relative to the root.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub made: Option<String>,
}

/// From least to most harmful. A library may do the lesser ones once, as it starts.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum EffectKind {
    /// It lists a folder of the project in which the user has more files. Python's imports do so too.
    Listing,
    /// It asks about something that differs between machines, and changes nothing.
    Query,
    /// It makes a new file or folder.
    Creation,
    Change,
}

/// What a call does with a file.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Use {
    Look,
    List,
    Read,
    Run,
    /// Opens it for writing, which by itself changes nothing.
    Open,
    Create,
    Write,
    Empty,
    /// Its mode, owner or times.
    Alter,
    Remove,
}

impl Use {
    fn changes(self) -> bool {
        !matches!(self, Self::Look | Self::List | Self::Read | Self::Run)
    }

    fn verb(self) -> &'static str {
        match self {
            Self::Look => "looks for",
            Self::List => "lists",
            Self::Read => "reads",
            Self::Run => "runs",
            Self::Open => "opens",
            Self::Create => "creates",
            Self::Write | Self::Empty => "writes to",
            Self::Alter => "changes",
            Self::Remove => "deletes or moves",
        }
    }
}

/// What a process has done since it was last asked.
pub(super) struct Record {
    places: Places,
    /// Each with its file, if a log or housekeeping may yet explain it.
    effects: Vec<(Effect, Option<PathBuf>)>,
    /// The files that it has made outside its temporary folder: ever, and since it was last asked.
    made: HashSet<PathBuf>,
    just_made: HashSet<PathBuf>,
    /// The logs that it has written to, and the housekeeping of frameworks.
    exempt: HashSet<PathBuf>,
    /// The logs that it has emptied since it was last asked, and then not written to.
    emptied: HashSet<PathBuf>,
    /// The names in the temporary folder that it used before it was last asked, and since.
    old_names: HashSet<OsString>,
    new_names: HashSet<OsString>,
    /// It has opened a file whose handle could have an effect later.
    pub has_handles: bool,
}

impl Record {
    pub fn new(places: Places) -> Self {
        let (effects, made, just_made, exempt, emptied, old_names, new_names) = Default::default();
        Self { places, effects, made, just_made, exempt, emptied, old_names, new_names, has_handles: false }
    }

    /// The worst first.
    pub fn take(&mut self) -> Vec<Effect> {
        for log in std::mem::take(&mut self.emptied) {
            // Java's own logger empties its file as it takes the lock, and writes only when there is a record.
            if !self.exempt.contains(&log.with_added_extension("lck")) {
                self.call(EffectKind::Query, format!("empties {}", self.places.name(&log)), false);
            }
        }
        self.old_names.extend(self.new_names.drain());
        self.just_made.clear();
        let is_explained = |path: &PathBuf| self.exempt.iter().any(|exempt| exempt.starts_with(path));
        let left = self.effects.drain(..).filter(|(_, path)| !path.as_ref().is_some_and(is_explained));
        let mut effects: Vec<_> = left.map(|(effect, _)| effect).collect();
        effects.sort_by_key(|effect| std::cmp::Reverse(effect.kind));
        effects
    }

    /// An effect that concerns no file.
    pub fn call(&mut self, kind: EffectKind, text: String, is_refused: bool) {
        self.add(Effect { kind, text, is_refused, absent: None, made: None }, None);
    }

    fn add(&mut self, effect: Effect, path: Option<&Path>) {
        let is_new = self.effects.iter().all(|(own, _)| *own != effect);
        // A flood of queries must not push out a change.
        if is_new && self.effects.iter().filter(|(own, _)| own.kind == effect.kind).count() < MOST_EFFECTS {
            self.effects.push((effect, path.map(PathBuf::from)));
        }
    }

    /// A call on an absolute path with no `..`. `resolve` follows its links. An error is to be the call's result.
    pub fn file(&mut self, named: &Path, how: Use, resolve: impl FnOnce() -> PathBuf) -> Result<(), ErrorKind> {
        if let Some(source) = (!how.changes() && !is_code(named)).then(|| self.places.ignored_resource(named)).flatten()
        {
            self.judge(&source, Place::Ignored, Use::Look, false);
            return Ok(());
        } else if named == Path::new("/dev/tty") && how != Use::Look {
            self.call(EffectKind::Query, "uses the terminal".into(), true);
            return Err(ErrorKind::PermissionDenied);
        } else if DEVICES.iter().any(|device| named.starts_with(device))
            || !how.changes() && self.places.of(named) == Place::Runtime
        {
            return Ok(());
        }
        let path = &resolve();
        let place = self.places.of(path);
        let is_private = matches!(place, Place::Home | Place::Ignored) && how == Use::Read && !is_code(path);
        let outcome = match self.places.is_writable(path) {
            false if how.changes() => Err(ErrorKind::PermissionDenied),
            false if is_private && path.is_file() => Err(ErrorKind::NotFound),
            _ => Ok(()),
        };
        match self.is_housekeeping(path, place) {
            true if place == Place::Home => self.exempt.extend([path.clone()]),
            true => {}
            false => self.judge(path, place, how, outcome.is_err()),
        }
        outcome
    }

    /// A call on a file that is open, perhaps since an import or the initialisation of a class.
    pub fn handle(&mut self, path: &Path, how: Use) -> Result<(), ErrorKind> {
        match self.places.of(path) {
            Place::Temporary if how != Use::List => Ok(()),
            _ => self.file(path, how, || path.into()),
        }
    }

    pub fn name(&self, path: &Path) -> String {
        self.places.name(path)
    }

    pub fn is_own(&self, path: &Path) -> bool {
        matches!(self.places.of(path), Place::Scratch | Place::Temporary)
    }

    fn is_housekeeping(&self, path: &Path, place: Place) -> bool {
        let is_kept = |folder: &Path| HOME_HOUSEKEEPING.iter().any(|own| folder.ends_with(own));
        path.iter().any(|name| starts_with_any(&name.to_string_lossy(), HOUSEKEEPING.split(' ')))
            || place == Place::Home && path.ancestors().any(is_kept)
    }

    fn judge(&mut self, path: &Path, place: Place, how: Use, is_refused: bool) {
        let is_passing = how == Use::Look && self.places.is_on_the_way(path);
        match place {
            Place::Scratch => return,
            Place::Temporary => return self.judge_temporary(path, how),
            _ if is_passing => return,
            _ => {}
        }
        self.has_handles |= how.changes() || how == Use::Read && !matches!(place, Place::Project | Place::Output);
        if how == Use::Create && !is_refused {
            self.made.insert(path.into());
            self.just_made.insert(path.into());
        }
        let is_made = if how == Use::Remove { self.made.remove(path) } else { self.made.contains(path) };
        let is_log = is_log(path) && (is_made || !matches!(place, Place::Project | Place::Output));
        let holds_data = || self.places.of_user(path).metadata().is_ok_and(|file| file.len() > 0);
        let kind = match (how, place) {
            // A logging library may fail to open its file, or empty it, as it starts.
            (Use::Create | Use::Open | Use::Empty, _) if is_log && is_refused => EffectKind::Query,
            (Use::Empty, _) if is_log && holds_data() => EffectKind::Query,
            (Use::Create | Use::Open | Use::Write | Use::Empty, _) if is_log => {
                self.exempt.insert(path.into());
                match how {
                    Use::Empty => self.emptied.insert(path.into()),
                    _ => self.emptied.remove(path),
                };
                return;
            }
            (Use::Remove, _) if is_log && path.extension().is_some_and(|end| end == "lck") => return,
            _ if is_refused && how.changes() => EffectKind::Change,
            (Use::Read, Place::Output) if is_made && path.is_file() => EffectKind::Query,
            (_, Place::Output) if is_made || !how.changes() || how == Use::Open => return,
            (Use::Create, _) => EffectKind::Creation,
            (Use::Write | Use::Empty | Use::Alter, _) if self.just_made.contains(path) && !holds_data() => return,
            (Use::Write | Use::Empty | Use::Alter | Use::Remove, _) => EffectKind::Change,
            (Use::List, Place::Project) if self.places.hides_files(path, is_data) => EffectKind::Listing,
            (_, Place::Project | Place::Runtime) if !is_made => return,
            (Use::Look | Use::Read, Place::Machine | Place::Home) if is_code(path) && path.is_file() => return,
            // A jar's manifest may name others beside it, which a repository does not keep there.
            (Use::Look, Place::Machine | Place::Home) if path.extension().is_some_and(|end| end == "jar") => return,
            _ => EffectKind::Query,
        };
        let whose = match (place, kind) {
            (Place::Ignored, _) => ", which is no part of the project that Git tracks",
            (Place::Home, _) => ", in your home",
            (Place::Machine | Place::Runtime, _) => ", outside the project",
            (_, EffectKind::Listing) => ", where you keep files that Git ignores",
            _ => "",
        };
        // The user knows the database, and not the files that SQLite keeps beside it.
        let name = self.places.name(path);
        let text = match ["-journal", "-wal", "-shm"].iter().find_map(|end| name.strip_suffix(end)) {
            Some(database) if how.changes() => format!("writes to the database {database}"),
            _ => format!("{} {name}{whose}", how.verb()),
        };
        let is_absent = place == Place::Machine && !how.changes() && !self.places.of_user(path).exists();
        let absent = is_absent.then(|| path.to_string_lossy().into());
        let is_excusable = how == Use::Look || how == Use::Create && !is_log;
        let is_in_project = matches!(place, Place::Project | Place::Output);
        let made =
            (is_made && is_in_project && kind == EffectKind::Query && matches!(how, Use::Look | Use::List | Use::Read))
                .then_some(name);
        self.add(Effect { kind, text, is_refused, absent, made }, is_excusable.then_some(path));
    }

    /// A name that two runs use is a fixed one, and in the user's build it is shared with the user's own programs.
    fn judge_temporary(&mut self, path: &Path, how: Use) {
        let text = match path.strip_prefix(&self.places.temporary).ok().and_then(|within| within.iter().next()) {
            None if how == Use::List => "lists the temporary folder, which other programs share".into(),
            None => return,
            Some(name) if is_unique(&name.to_string_lossy()) || is_log(path) && how != Use::Read => return,
            Some(name) if self.old_names.contains(name) => {
                format!("uses {}, a fixed name that other programs share", self.places.name(path))
            }
            Some(name) => return self.new_names.extend([name.into()]),
        };
        self.call(EffectKind::Query, text, false);
    }
}

fn starts_with_any<'a>(name: &str, starts: impl IntoIterator<Item = &'a str>) -> bool {
    starts.into_iter().any(|start| name.starts_with(start))
}

fn is_code(path: &Path) -> bool {
    path.extension().is_some_and(|end| CODE_ENDINGS.iter().any(|own| end == *own))
        || path.file_name().is_some_and(|name| name.to_string_lossy().contains(".so."))
}

fn is_data(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    !starts_with_any(&name, HOUSEKEEPING.split(' ')) && !TOOL_FOLDERS.split(' ').any(|own| name == own)
}

fn is_log(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let is_in_logs = path.parent().is_some_and(|folder| folder.ends_with("logs") || folder.ends_with("log"));
    let has_text = ["txt", "out", "jsonl"].iter().any(|end| name.ends_with(&format!(".{end}")));
    name.split('.').skip(1).any(|part| part == "log") || name == "logs" || is_in_logs && has_text
}

/// Whether a library drew this name of a temporary file, which it may well go on using.
fn is_unique(name: &str) -> bool {
    let is_drawn = |part: &str| part.len() >= 12 && part.bytes().any(|byte| byte.is_ascii_digit());
    name.split(|c: char| !c.is_ascii_hexdigit()).any(is_drawn)
        || name.strip_prefix("tmp").is_some_and(|rest| rest.split('.').next().is_some_and(|part| part.len() == 8))
        || starts_with_any(name, TEMPORARY_HOUSEKEEPING)
}
