//! The built copy of a project in our cache. The tool is asked again only when more than Java sources have changed.

use std::collections::BTreeSet;
use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use exlong_base::{Budget, Error, Progress, Result, caches, checksum, lock, storage};
use exlong_testgen::Variables;
use exlong_testgen::contain::{Scratch, Secrets, copy_project, key_of};
use serde::{Deserialize, Serialize};

use super::contents::Contents;
use super::environment::{Environment, words};
use super::locate::{Site, Tool};
use super::private::PrivateValues;
use super::stamps::{self, Stamps};
use super::tool::{BuildQuery, out_of_time, write_file};
use super::{BuiltCopy, Jdk, Module, Source, Sources, class_path, gradle, maven};
use crate::verify::jvm::Compiler;

/// Raised whenever the state's form, or what the tools are asked, changes.
const VERSION: u32 = 7;
/// Reports, logs and our own output. Outside `src` they are taken to have no part in a build.
const INCIDENTAL: [&str; 11] = ["md", "html", "svg", "log", "diff", "patch", "jsonl", "out", "iml", "part", "swp"];

#[derive(Serialize, Deserialize)]
struct State {
    /// Of all that the answer depends on, other than files of the project and libraries.
    key: String,
    files: Stamps,
    libraries: String,
    #[serde(flatten)]
    built: Built,
}

#[derive(Serialize, Deserialize)]
struct Built {
    modules: Vec<Module>,
    /// The ignored files that the tool was given.
    needed: BTreeSet<PathBuf>,
    time: Duration,
}

/// A place for one copy. While one process uses it, another that has other sources takes the next.
struct Slot<'a> {
    folder: PathBuf,
    site: &'a Site,
    contents: &'a Contents,
    /// Those of `--env` that the tool gets.
    variables: &'a Variables,
    jdk: &'a Jdk,
    budget: &'a Budget,
    progress: &'a Progress,
}

/// A build may write a value of `--env` anywhere, so one that needs such a variable is made outside the cache.
pub(super) fn modules(
    site: Site,
    jdk: &Jdk,
    variables: &Variables,
    budget: &Budget,
    progress: &Progress,
) -> Result<Vec<Module>> {
    let (mut contents, none) = (Contents::of(&site)?, &Variables::default());
    let files = stamps::of_project(&site.original, &contents)?;
    let slot =
        Slot { folder: PathBuf::new(), site: &site, contents: &contents, variables: none, jdk, budget, progress };
    let may_need = !matches!(site.tool, Tool::Javac(_)) && variables.names().next().is_some();
    let is_named = may_need && words(&contents.scripts).any(|word| variables.names().any(|name| name == word));
    let (built, copy) = match (!is_named).then(|| cached(&slot, files.clone())) {
        Some(Ok(found)) => found,
        Some(Err(error)) if !may_need || budget.is_spent() => return Err(error),
        _ => {
            let scratch = Scratch::new()?;
            let slot = Slot { folder: scratch.path().join("build"), variables, ..slot };
            (slot.rebuild()?, BuiltCopy { _scratch: Some(scratch), ..slot.copy(files) })
        }
    };
    contents.needed = built.needed;
    let copy = Arc::new(BuiltCopy { build_time: built.time, source: Some(Source { site, contents }), ..copy });
    Ok(built.modules.into_iter().map(|module| Module { copy: copy.clone(), ..module }).collect())
}

/// In the first slot of the cache that can be had, which is otherwise like `any`.
fn cached(any: &Slot, files: Stamps) -> Result<(Built, BuiltCopy)> {
    let site = any.site;
    let asked = format!("{VERSION} {} {site:?} {:?}", env!("CARGO_PKG_VERSION"), any.contents.needed);
    let key = key_of([asked, any.jdk.identity(), stamps::of_settings()]);
    let builds = caches::BUILDS.open()?;
    let failed = |error| Error::io("write", &builds, error).with_hint("set EXLONG_GEN_CACHE to a folder of yours");
    let builds = storage::canonical(&builds).map_err(failed)?;
    let name = key_of([site.original.join(&site.start).as_os_str().as_encoded_bytes()]);
    let mut number = 0;
    loop {
        let slot = Slot { folder: builds.join(format!("slot-{name}-{number}")), ..*any };
        let lock = File::create(slot.folder.with_extension("lock")).map_err(failed)?;
        slot.wait_for(&lock)?;
        let state = slot.state().filter(|state| state.key == key);
        let is_fresh =
            state.as_ref().is_some_and(|state| changes(&state.files, &files).iter().all(|path| is_incidental(path)));
        let is_same = state.as_ref().is_some_and(|state| state.files == files);
        // Where nothing can be locked, no later slot would be any better.
        let is_ours = || {
            lock.unlock().ok();
            lock::exclusive(&lock).unwrap_or(true)
        };
        let state = if !is_same && is_ours() {
            let state = slot.update(slot.state().filter(|state| state.key == key), &key, files)?;
            // Dates it, so that no other process trims it away between the two locks.
            lock.set_modified(std::time::SystemTime::now()).ok();
            lock.unlock().ok();
            state
        } else if let Some(state) = state.filter(|_| is_fresh) {
            state
        } else {
            number += 1;
            continue;
        };
        slot.wait_for(&lock)?;
        return Ok((state.built, BuiltCopy { _lock: Some(lock), ..slot.copy(state.files) }));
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

    fn copy(&self, files: Stamps) -> BuiltCopy {
        let (original, tree, derived) = (self.site.original.clone(), self.tree(), self.derived());
        BuiltCopy { original, tree, derived, files, ..BuiltCopy::default() }
    }

    fn state_file(&self) -> PathBuf {
        self.folder.join("state.json")
    }

    /// Takes a shared lock, once another process has finished building here.
    fn wait_for(&self, lock: &File) -> Result<()> {
        if lock::wait_to_share(lock, self.budget) {
            return Ok(());
        }
        self.budget.fail_if_interrupted().and(Err(out_of_time()))
    }

    fn state(&self) -> Option<State> {
        let state: State = serde_json::from_slice(&std::fs::read(self.state_file()).ok()?).ok()?;
        let has_jdks = state.built.modules.iter().all(|module| module.jdk.java().is_file());
        (has_jdks && self.tree().is_dir() && state.libraries == self.libraries(&state.built)).then_some(state)
    }

    fn libraries(&self, Built { modules, needed, .. }: &Built) -> String {
        let entries = modules.iter().flat_map(|module| module.main.class_path.iter().chain(&module.run.class_path));
        let outside: BTreeSet<_> = entries.filter(|entry| !entry.starts_with(&self.folder)).cloned().collect();
        // What was built counts too, so that damage to it is mended by building again.
        let outputs = modules.iter().flat_map(|module| module.main.outputs.iter().chain(&module.test.outputs));
        stamps::of_libraries(outside.into_iter().chain(needed.clone()))
            + &key_of(outputs.map(|output| checksum::of_tree(output)))
    }

    fn update(&self, old: Option<State>, key: &str, files: Stamps) -> Result<State> {
        std::fs::remove_file(self.state_file()).ok();
        let built = match old {
            Some(old) if self.refresh(&old, &files)? => old.built,
            _ => self.rebuild()?,
        };
        let state = State { key: key.into(), files, libraries: self.libraries(&built), built };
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
            old.built
                .modules
                .iter()
                .any(|module| is_in(&module.test, path) || old.built.modules.len() == 1 && is_in(&module.main, path))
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
        for module in &old.built.modules {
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

    fn rebuild(&self) -> Result<Built> {
        let kept = match self.variables.names().next() {
            None => "the result is cached",
            Some(_) => "it needs --env, so the result is not cached",
        };
        match self.site.tool {
            Tool::Maven(_) => self.progress.notice(format!("building a copy of the project with Maven; {kept}")),
            Tool::Gradle => self.progress.notice(format!("building a copy of the project with Gradle; {kept}")),
            Tool::Javac(_) => self.progress.detail("compiling a copy of the project"),
        }
        let (mut contents, environment) = (self.contents.clone(), Environment::new(self.variables));
        let has_tool = !matches!(self.site.tool, Tool::Javac(_));
        loop {
            let start = Instant::now();
            match self.ask(&contents, &environment) {
                Ok(modules) => return Ok(Built { modules, needed: contents.needed, time: start.elapsed() }),
                Err(error) if self.budget.is_spent() => return Err(error),
                Err(error) if has_tool && contents.add_those_named_in(&error.to_string()) => {}
                Err(error) => return Err(self.in_users_terms(error, &contents, &environment)?),
            }
        }
    }

    fn ask(&self, contents: &Contents, environment: &Environment) -> Result<Vec<Module>> {
        let (original, tree, desk) = (&self.site.original, &self.tree(), &self.folder.join("desk"));
        std::fs::remove_dir_all(&self.folder).ok();
        copy_project(original, tree, contents.left_out())?;
        std::fs::create_dir(desk).map_err(|error| Error::io("create", desk, error))?;
        let (start, jdk, budget) = (&super::normalized(&tree.join(&self.site.start)), self.jdk, self.budget);
        let query = BuildQuery { tree, start, desk, jdk, environment, containment: None, budget };
        let answer = match &self.site.tool {
            Tool::Javac(layout) => return class_path::build(&query, layout),
            Tool::Maven(wanted) => contents.supply(tree).and_then(|_supplied| maven::ask(&query, wanted)),
            Tool::Gradle => contents.supply(tree).and_then(|_supplied| gradle::ask(&query)),
        };
        // The raw answer, and what a failed build has made, may hold private values.
        std::fs::remove_dir_all(if answer.is_ok() { desk } else { &self.folder }).ok();
        let (mut modules, private) = (answer?, PrivateValues::of(original, contents, environment)?);
        modules.iter_mut().try_for_each(|module| private.remove_from(module, contents))?;
        Ok(modules)
    }

    fn in_users_terms(&self, error: Error, contents: &Contents, environment: &Environment) -> Result<Error> {
        let original = &self.site.original;
        if error.kind() != exlong_base::ErrorKind::Environment {
            return Ok(error);
        }
        let error = error.with_replaced(&self.tree().to_string_lossy(), &original.to_string_lossy());
        let (text, private) = (error.to_string(), PrivateValues::of(original, contents, environment)?);
        let redacted = private.replaced(&Secrets::of(self.variables.iter(), original).redact(&text), "<private>");
        let error = error.with_replaced(&text, &redacted);
        let wanted = environment.wanted(&contents.scripts, &text);
        if wanted.is_empty() || matches!(self.site.tool, Tool::Javac(_)) {
            return Ok(error);
        }
        let (flags, otherwise) = (wanted.join(" --env "), error.hint().unwrap_or("mend the build").to_owned());
        Ok(error.with_hint(format!(
            "the build did not get your variables: pass --env {flags} if it needs that; else {otherwise}"
        )))
    }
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
