//! What of a project goes into a copy that is built.
//!
//! Of the files that Git ignores, only code is copied. The build's settings, and the history, are there only while the
//! tool runs.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use exlong_base::{Error, Result};
use exlong_testgen::contain::{Ignored, Scratch, copy_project, link, project_files};

use super::environment::read;
use super::locate::{Site, Tool};
use super::{history, write_file};

const CODE_ENDINGS: [&str; 7] = ["java", "kt", "kts", "groovy", "scala", "gradle", "jar"];
const TOOL_FILES: [&str; 9] = [
    "pom.xml",
    "lombok.config",
    "extensions.xml",
    "mvnw",
    "mvnw.cmd",
    "maven-wrapper.properties",
    "gradlew",
    "gradlew.bat",
    "gradle-wrapper.properties",
];
/// The tools read these without being told to.
const SETTINGS: [&str; 4] = ["gradle.properties", "local.properties", "maven.config", "jvm.config"];
/// An ignored folder is searched for code if it lies in one of these, or a script names it.
const CODE_FOLDERS: [&str; 3] = ["src", ".mvn", "gradle"];
/// A larger file that a script names is more likely a dump that the script excludes.
const MAX_SETTINGS_BYTES: u64 = 1 << 20;

/// It is cheap to clone.
#[derive(Clone)]
pub(super) struct Contents {
    original: PathBuf,
    is_left_out: Arc<dyn Fn(&Path) -> bool + Send + Sync>,
    /// The text of the POMs and the Gradle scripts.
    pub scripts: Arc<str>,
    /// The outermost files and folders that Git ignores and that are not copied.
    withheld: Arc<[PathBuf]>,
    /// Those of them that the tool gets.
    pub needed: BTreeSet<PathBuf>,
}

/// The history and the ignored files that a copy has until this is dropped.
pub(super) struct Supplied {
    places: Vec<PathBuf>,
    _files: Scratch,
}

impl Contents {
    pub fn of(site: &Site) -> Result<Self> {
        let (root, ignored, needless) = (site.original.clone(), Ignored::of(&site.original), site.needless());
        let is_private = ignored.clone();
        let tracked = project_files(&root, move |path| needless(path) || is_private.covers(path))?;
        let scripts = tracked.iter().map(|file| file.path()).filter(|path| is_script(path));
        let scripts: Arc<str> = scripts.map(|path| read(path) + "\n").collect::<String>().into();

        let source_folders: BTreeSet<_> = match &site.tool {
            Tool::Javac(layout) => {
                let files = layout.main_files.iter().chain(&layout.test_files);
                files.flat_map(|file| file.ancestors().skip(1)).map(|folder| root.join(folder)).collect()
            }
            _ => BTreeSet::new(),
        };
        let (top, text) = (root.clone(), scripts.clone());
        let is_withheld = move |path: &Path| {
            let may_hold_code = |folder: &Path| {
                let name = name_of(folder);
                CODE_FOLDERS.contains(&&*name) || ignored.covers(folder) && mentions(&text, &name)
            };
            let is_searched = || {
                path.ancestors().take_while(|above| *above != top).any(may_hold_code) || source_folders.contains(path)
            };
            ignored.covers(path) && !if path.is_dir() { is_searched() } else { is_code(path) }
        };
        let (is_withheld, needless) = (Arc::new(is_withheld), Arc::new(site.needless()));
        let withheld = Arc::new(Mutex::new(Vec::new()));
        let (found, is_held, is_needless) = (withheld.clone(), is_withheld.clone(), needless.clone());
        project_files(&root, move |path| {
            is_needless(path) || is_held(path) && found.lock().map(|mut found| found.push(path.to_owned())).is_ok()
        })?;
        let withheld: Arc<[PathBuf]> = withheld.lock().map(|found| found.as_slice().into()).unwrap_or_default();

        let is_setting = |path: &&PathBuf| {
            let is_small = path.metadata().is_ok_and(|file| file.is_file() && file.len() <= MAX_SETTINGS_BYTES);
            is_small && (SETTINGS.contains(&&*name_of(path)) || mentions(&scripts, &name_of(path)))
        };
        let needed = withheld.iter().filter(is_setting).cloned().collect();
        let is_left_out = Arc::new(move |path: &Path| needless(path) || is_withheld(path));
        Ok(Self { original: root, is_left_out, scripts, withheld, needed })
    }

    /// For [`project_files`].
    pub fn left_out(&self) -> impl Fn(&Path) -> bool + Send + Sync + 'static {
        let is_left_out = self.is_left_out.clone();
        move |path| is_left_out(path)
    }

    /// Whether the tool's error names more ignored files, which it then gets.
    pub fn add_those_named_in(&mut self, error: &str) -> bool {
        let count = self.needed.len();
        // A bare word, such as `data`, may be in any message.
        let is_named = |path: &&PathBuf| {
            let name = name_of(path);
            mentions(error, &name) && (name.contains('.') || error.contains(&format!("/{name}")))
        };
        self.needed.extend(self.withheld.iter().filter(is_named).cloned());
        self.needed.len() > count
    }

    /// By links to a temporary folder, so that not even a kill leaves them in `tree`.
    pub fn supply(&self, tree: &Path) -> Result<Supplied> {
        let files = Scratch::new()?;
        let (store, git) = (files.path().to_owned(), tree.join(".git"));
        let mut supplied = Supplied { places: vec![git.clone()], _files: files };
        history::copy(&self.original, &git)?;
        for path in self.needed.iter().filter(|path| path.exists()) {
            let Ok(relative) = path.strip_prefix(&self.original) else { continue };
            let (stored, place) = (store.join("ignored").join(relative), tree.join(relative));
            match std::fs::read(path) {
                Ok(bytes) => write_file(&stored, &bytes)?,
                Err(_) if path.is_dir() => copy_project(path, &stored, |_| false)?,
                Err(_) => continue,
            }
            link(&stored, &place).map_err(|error| Error::io("write", &place, error))?;
            supplied.places.push(place);
        }
        Ok(supplied)
    }
}

impl Drop for Supplied {
    fn drop(&mut self) {
        for place in &self.places {
            std::fs::remove_file(place).or_else(|_| std::fs::remove_dir_all(place)).ok();
        }
    }
}

fn name_of(path: &Path) -> std::borrow::Cow<'_, str> {
    path.file_name().unwrap_or_default().to_string_lossy()
}

fn is_script(path: &Path) -> bool {
    let name = name_of(path);
    name == "pom.xml" || name == "maven.config" || name.ends_with(".gradle") || name.ends_with(".gradle.kts")
}

fn is_code(path: &Path) -> bool {
    path.extension().is_some_and(|own| CODE_ENDINGS.iter().any(|end| own == *end))
        || TOOL_FILES.contains(&&*name_of(path))
}

/// As a whole name: `${env.HOME}` and `System.env` do not mention `.env`.
fn mentions(text: &str, name: &str) -> bool {
    let is_within = |c: char| c.is_alphanumeric() || matches!(c, '_' | '-' | '.');
    text.match_indices(name).any(|(at, _)| {
        let rest = &text[at + name.len()..];
        !text[..at].ends_with(is_within) && !rest.strip_prefix('.').unwrap_or(rest).starts_with(is_within)
    })
}
