//! The built copy of a project in our cache. The tool is asked again only when more than Java sources have changed.

use std::collections::BTreeSet;
use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::locate::{Site, Tool};
use super::stamps::{self, Stamps};
use super::tool::{Question, out_of_time, write_file};
use super::{BuiltCopy, Jdk, Module, Sources, gradle, maven, plain};
use crate::contain::{copy_project, key_of};
use crate::java::jvm::Compiler;
use crate::refine::Budget;
use crate::{Error, Progress, Result, caches, checksum, storage};

/// Raised whenever the state's form, or what the tools are asked, changes.
const VERSION: u32 = 4;
/// Reports, logs and our own output. Outside `src` they are taken to have no part in a build.
const INCIDENTAL: [&str; 11] = ["md", "html", "svg", "log", "diff", "patch", "jsonl", "out", "iml", "part", "swp"];

#[derive(Serialize, Deserialize)]
struct State {
    /// Of all that the answer depends on, other than files of the project and libraries.
    key: String,
    files: Stamps,
    libraries: String,
    modules: Vec<Module>,
}

/// A place for one copy. While one process uses it, another that has other sources takes the next.
struct Slot<'a> {
    folder: PathBuf,
    site: &'a Site,
    jdk: &'a Jdk,
    budget: &'a Budget,
    progress: &'a Progress,
}

pub(super) fn modules(site: &Site, jdk: &Jdk, budget: &Budget, progress: &Progress) -> Result<Vec<Module>> {
    let files = stamps::of_project(site)?;
    let asked = format!("{VERSION} {} {site:?}", env!("CARGO_PKG_VERSION"));
    let key = key_of([asked, jdk.identity(), stamps::of_settings()]);
    let builds = caches::BUILDS.open()?;
    let failed = |error| Error::io("write", &builds, error).with_hint("set EXLONG_GEN_CACHE to a folder of yours");
    let builds = builds.canonicalize().map_err(failed)?;
    let name = key_of([site.original.join(&site.start).as_os_str().as_encoded_bytes()]);
    let mut number = 0;
    loop {
        let slot = Slot { folder: builds.join(format!("slot-{name}-{number}")), site, jdk, budget, progress };
        let lock = File::create(slot.folder.with_extension("lock")).map_err(failed)?;
        slot.wait_for(&lock)?;
        let state = slot.state().filter(|state| state.key == key);
        let is_fresh =
            state.as_ref().is_some_and(|state| changes(&state.files, &files).iter().all(|path| is_incidental(path)));
        let is_same = state.as_ref().is_some_and(|state| state.files == files);
        let state = if !is_same && lock.unlock().is_ok() && lock.try_lock().is_ok() {
            let state = slot.update(slot.state().filter(|state| state.key == key), &key, files)?;
            // Dates it, so that no other process trims it away between the two locks.
            lock.set_modified(std::time::SystemTime::now()).ok();
            lock.unlock().map_err(failed)?;
            state
        } else if let Some(state) = state.filter(|_| is_fresh) {
            state
        } else {
            number += 1;
            continue;
        };
        slot.wait_for(&lock)?;
        let (original, tree, derived) = (site.original.clone(), slot.tree(), slot.derived());
        let copy = Arc::new(BuiltCopy { original, tree, derived, files: state.files, _lock: Some(lock) });
        return Ok(state.modules.into_iter().map(|module| Module { copy: copy.clone(), ..module }).collect());
    }
}

impl Slot<'_> {
    /// It has the original's name, which Gradle takes for the project's.
    fn tree(&self) -> PathBuf {
        self.folder.join("copy").join(self.site.original.file_name().unwrap_or("project".as_ref()))
    }

    fn derived(&self) -> PathBuf {
        self.folder.join("derived")
    }

    fn state_file(&self) -> PathBuf {
        self.folder.join("state.json")
    }

    /// Takes a shared lock, once another process has finished building here.
    fn wait_for(&self, lock: &File) -> Result<()> {
        while matches!(lock.try_lock_shared(), Err(std::fs::TryLockError::WouldBlock)) {
            self.budget.fail_if_interrupted()?;
            if self.budget.is_spent() {
                return Err(out_of_time());
            }
            std::thread::sleep(Duration::from_millis(50));
        }
        Ok(())
    }

    fn state(&self) -> Option<State> {
        let state: State = serde_json::from_slice(&std::fs::read(self.state_file()).ok()?).ok()?;
        let has_jdks = state.modules.iter().all(|module| module.jdk.java().is_file());
        (has_jdks && self.tree().is_dir() && state.libraries == self.libraries(&state.modules)).then_some(state)
    }

    fn libraries(&self, modules: &[Module]) -> String {
        let entries = modules.iter().flat_map(|module| module.main.class_path.iter().chain(&module.run.class_path));
        let outside: BTreeSet<_> = entries.filter(|entry| !entry.starts_with(&self.folder)).cloned().collect();
        // What was built counts too, so that damage to it is mended by building again.
        let outputs = modules.iter().flat_map(|module| module.main.outputs.iter().chain(&module.test.outputs));
        stamps::of_libraries(outside.into_iter()) + &key_of(outputs.map(|output| checksum::of_tree(output)))
    }

    fn update(&self, old: Option<State>, key: &str, files: Stamps) -> Result<State> {
        std::fs::remove_file(self.state_file()).ok();
        let modules = match old {
            Some(old) if self.refresh(&old, &files)? => old.modules,
            _ => self.rebuild().map_err(|error| self.in_users_terms(error))?,
        };
        let state = State { key: key.into(), files, libraries: self.libraries(&modules), modules };
        storage::write_atomically(&self.state_file(), |file| {
            let written = serde_json::to_writer(std::io::BufWriter::new(file), &state);
            written.map_err(|error| Error::io("write", &self.state_file(), error.into()))
        })?;
        caches::trim();
        Ok(state)
    }

    /// Brings the copy up to date with javac alone. False if it takes the tool, which has the last word on errors.
    fn refresh(&self, old: &State, files: &Stamps) -> Result<bool> {
        let (tree, changes) = (self.tree(), changes(&old.files, files));
        let sources: Vec<_> = changes.iter().filter(|path| !is_incidental(path)).collect();
        let is_in = |set: &Sources, path: &str| {
            is_source(path) && set.roots.iter().any(|root| tree.join(path).starts_with(root))
        };
        // Other modules may have been compiled against, or given a jar of, a module's main classes.
        let is_ours = |path: &str| {
            old.modules
                .iter()
                .any(|module| is_in(&module.test, path) || old.modules.len() == 1 && is_in(&module.main, path))
        };
        let is_plain = matches!(self.site.tool, Tool::Javac(_));
        if !sources.iter().all(|path| !is_plain && files.contains_key(**path) && is_ours(path)) {
            return Ok(false);
        }
        for path in &changes {
            match std::fs::read(self.site.original.join(path)) {
                Ok(bytes) => write_file(&tree.join(path), &bytes)?,
                Err(_) => drop(std::fs::remove_file(tree.join(path))),
            }
        }
        for module in &old.modules {
            let sets = [&module.main, &module.test];
            let Some(first) = sets.iter().position(|set| sources.iter().any(|path| is_in(set, path))) else { continue };
            self.progress.detail(format!("compiling the changed sources of {}", self.site.original.display()));
            std::fs::remove_dir_all(self.derived()).ok();
            let mut compiler = Compiler::start(&module.jdk, self.budget)?;
            for set in &sets[first..] {
                let own: Vec<_> = files.keys().filter(|path| is_in(set, path)).map(|path| tree.join(path)).collect();
                if !compiler.compile(set, &own, &set.outputs[0])?.is_empty() {
                    return Ok(false);
                }
            }
        }
        Ok(true)
    }

    fn rebuild(&self) -> Result<Vec<Module>> {
        let (original, tree, desk) = (&self.site.original, self.tree(), self.folder.join("desk"));
        std::fs::remove_dir_all(&self.folder).ok();
        copy_project(original, &tree, self.site.needless())?;
        std::fs::create_dir(&desk).map_err(|error| Error::io("create", &desk, error))?;
        let start = super::normalized(&tree.join(&self.site.start));
        let question = Question { tree: &tree, start: &start, desk: &desk, jdk: self.jdk, budget: self.budget };
        let ask = || match &self.site.tool {
            Tool::Maven(wanted) => maven::ask(&question, wanted),
            Tool::Gradle => gradle::ask(&question),
            Tool::Javac(layout) => plain::build(&question, layout),
        };
        match self.site.tool {
            Tool::Maven(_) => self.progress.notice("building a copy of the project with Maven; the result is cached"),
            Tool::Gradle => self.progress.notice("building a copy of the project with Gradle; the result is cached"),
            Tool::Javac(_) => self.progress.detail("compiling a copy of the project"),
        }
        let repository = original.ancestors().map(|folder| folder.join(".git")).find(|git| git.is_dir());
        match (ask(), repository) {
            // Some builds take their version from the history, which is otherwise not worth copying.
            (Err(error), Some(git)) if mentions_git(&error) => {
                copy_project(&git, &tree.join(".git"), |_| false)?;
                let modules = ask();
                std::fs::remove_dir_all(tree.join(".git")).ok();
                modules
            }
            (modules, _) => modules,
        }
    }

    fn in_users_terms(&self, error: Error) -> Error {
        error.with_replaced(&self.tree().to_string_lossy(), &self.site.original.to_string_lossy())
    }
}

fn mentions_git(error: &Error) -> bool {
    let text = error.to_string().to_lowercase();
    text.split(|c: char| !c.is_ascii_alphabetic()).any(|word| ["git", "jgit", "grgit", "jgitver"].contains(&word))
}

/// The files that were added, changed or removed.
fn changes<'a>(old: &'a Stamps, new: &'a Stamps) -> BTreeSet<&'a str> {
    old.keys().chain(new.keys()).filter(|path| old.get(*path) != new.get(*path)).map(String::as_str).collect()
}

fn is_source(path: &str) -> bool {
    path.ends_with(".java") && !path.ends_with("module-info.java")
}

fn is_incidental(path: &str) -> bool {
    let is_report = Path::new(path).extension().is_some_and(|extension| INCIDENTAL.iter().any(|own| extension == *own));
    is_report && !path.split('/').any(|folder| ["src", "test", "resources"].contains(&folder))
}
