//! Running some test classes with the user's own Maven or Gradle, in a clean copy.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::time::Duration;

use exlong_base::storage::canonical;
use exlong_base::{Budget, Error, Result};
use exlong_testgen::contain::{Access, Scratch, TEST_MARK, copy_project, project_files};
use serde_json::json;

use super::environment::Environment;
use super::locate::Tool;
use super::private::PrivateValues;
use super::reports::{self, Report};
use super::tool::{BuildQuery, REQUEST};
use super::{Build, BuiltCopy, Jdk, Source, gradle, maven, normalized, slashed, write_file};

/// A run that takes this much longer than the first build has met a test that hangs.
const PATIENCE: Duration = Duration::from_secs(900);
const MAX_COPIED_BYTES: u64 = 1 << 20;

/// What one run is to do.
#[derive(Clone, Default)]
pub(crate) struct Request<'a> {
    /// Relative to the project, each with its new bytes, or `None` to leave it as it is. The checks that may see these
    /// files are run.
    pub files: Vec<(&'a str, Option<&'a [u8]>)>,
    /// By module: the top-level classes to run, as far as the build's own filters let them.
    pub classes: BTreeMap<usize, BTreeSet<String>>,
    /// The project's formatters run first.
    pub formats: bool,
    /// The ids of steps to leave out.
    pub skip: BTreeSet<String>,
}

pub(crate) struct Verifier<'a> {
    build: &'a Build,
    built: &'a BuiltCopy,
    source: &'a Source,
    jdk: Jdk,
    environment: Environment,
    private: PrivateValues,
    scratch: Scratch,
    /// The clean copy, which is made anew for each run.
    tree: PathBuf,
}

impl<'a> Verifier<'a> {
    /// For the build that has this module. `None` with a class path, where there is no tool to ask.
    pub fn new(build: &'a Build, module: usize) -> Result<Option<Self>> {
        let built = &*build.modules[module].copy;
        let Some(source) = built.source.as_ref().filter(|_| built.has_tool()) else {
            return Ok(None);
        };
        let (environment, scratch) = (Environment::new(&build.variables), Scratch::new()?);
        let private = PrivateValues::of(&built.original, &source.contents, &environment)?;
        let tree = scratch.path().join("project").join(built.tree.file_name().unwrap_or_default());
        Ok(Some(Self { build, built, source, jdk: Jdk::find()?, environment, private, scratch, tree }))
    }

    pub fn tool(&self) -> &'static str {
        if self.source.site.tool == Tool::Gradle { "Gradle" } else { "Maven" }
    }

    /// The inner error says why the tool gave no report.
    pub fn run(&self, request: &Request, budget: &Budget) -> Result<Result<Report, String>> {
        let files: Vec<_> = request.files.iter().map(|(path, _)| self.in_copy(path)).collect::<Result<_>>()?;
        let desk = self.scratch.path().join("desk");
        self.copy_anew(&desk, &files)?;
        for (file, bytes) in files.iter().zip(&request.files).filter_map(|(file, (_, bytes))| Some((file, (*bytes)?))) {
            write_file(file, bytes)?;
        }
        let _supplied = self.source.contents.supply(&self.tree)?;
        let written = self.written(request, &files, &desk);
        write_file(&desk.join(REQUEST), written.to_string().as_bytes())?;

        let (access, start) = (self.access(), normalized(&self.tree.join(&self.source.site.start)));
        let limit = budget.at_most(PATIENCE + 4 * self.built.build_time);
        let query = BuildQuery {
            tree: &self.tree,
            start: &start,
            desk: &desk,
            jdk: &self.jdk,
            environment: &self.environment,
            containment: Some((&self.scratch, &access)),
            budget: &limit,
        };
        let answer = match &self.source.site.tool {
            Tool::Gradle => gradle::verify(&query),
            _ => maven::verify(&query, &self.wanted_modules(request, &start)),
        };
        budget.fail_if_interrupted()?;
        let clean = |text: &str| {
            let text = text.replace(&format!("{}{}", self.tree.display(), std::path::MAIN_SEPARATOR), "");
            self.private.replaced(&access.secrets.redact(&text), "<private>")
        };
        let mut report = match answer {
            Ok(report) => report,
            Err(_) if budget.is_spent() => return Ok(Err("the time ran out; raise --time-limit, or run again".into())),
            Err(_) if limit.is_spent() => return Ok(Err("it did not end, as if one of the tests hangs".into())),
            Err(error) => return Ok(Err(clean(&error.to_string()))),
        };
        for &module in request.classes.keys() {
            report.tests.extend(reports::of_surefire(&desk.join(format!("reports-{module}")), &self.folder_of(module)));
        }
        for test in &mut report.tests {
            test.module = self.built.tree.join(test.module.strip_prefix(&self.tree).unwrap_or(&test.module));
            test.failure = test.failure.as_deref().map(clean);
        }
        for failure in &mut report.failures {
            (failure.message, failure.output) = (clean(&failure.message), clean(&failure.output));
        }
        report.sources = files.iter().map(|file| std::fs::read(file).unwrap_or_default()).collect();
        Ok(Ok(report))
    }

    fn in_copy(&self, path: &str) -> Result<PathBuf> {
        let file = self.built.in_tree(&self.build.root.join(path));
        Ok(self.moved(&file.ok_or_else(|| Error::input(format!("{path} is outside the build")))?))
    }

    /// From the built copy to the clean one.
    fn moved(&self, path: &Path) -> PathBuf {
        path.strip_prefix(&self.built.tree).map_or(path.into(), |within| normalized(&self.tree.join(within)))
    }

    fn folder_of(&self, module: usize) -> PathBuf {
        self.moved(&self.build.modules[module].folder)
    }

    fn own_modules(&self) -> impl Iterator<Item = &super::Module> {
        self.build.modules.iter().filter(|module| module.copy.tree == self.built.tree)
    }

    /// A formatter writes to sources wherever they are, so links that lead to the user's own are replaced by copies.
    fn copy_anew(&self, desk: &Path, changed: &[PathBuf]) -> Result<()> {
        for folder in [&self.tree, desk, &self.scratch.home(), &self.scratch.temporary()] {
            std::fs::remove_dir_all(folder).ok();
            std::fs::create_dir_all(folder).map_err(|error| Error::io("create", folder, error))?;
        }
        copy_project(&self.built.original, &self.tree, self.source.contents.left_out())?;
        let roots = self.own_modules().flat_map(|module| module.main.roots.iter().chain(&module.test.roots));
        let sources: Vec<_> = roots.map(|root| self.moved(root)).chain(changed.iter().cloned()).collect();
        let mut pending = vec![(self.tree.clone(), Vec::new())];
        while let Some((folder, within)) = pending.pop() {
            for link in project_files(&folder, |_| false)?.iter().filter(|entry| entry.path_is_symlink()) {
                let link = link.path();
                let Some(target) = canonical(link).ok().filter(|own| !own.starts_with(&self.tree)) else {
                    continue;
                };
                let is_source = sources.iter().any(|own| own.starts_with(link) || link.starts_with(own));
                if target.is_dir() && is_source {
                    std::fs::remove_file(link).map_err(|error| Error::io("write", link, error))?;
                    // Links may lead in a circle.
                    if !within.contains(&target) {
                        copy_project(&target, link, |_| false)?;
                        pending.push((link.into(), [within.clone(), vec![target]].concat()));
                    }
                } else if let Ok(bytes) = exlong_base::text::read_at_most(&target, MAX_COPIED_BYTES) {
                    write_file(link, &bytes)?;
                }
            }
        }
        Ok(())
    }

    /// As our extension and our init script read it.
    fn written(&self, request: &Request, files: &[PathBuf], desk: &Path) -> serde_json::Value {
        let text = |path: &Path| path.to_string_lossy().into_owned();
        let folders = || request.classes.keys().map(|&module| text(&self.folder_of(module)));
        let reports = request.classes.keys().map(|module| text(&desk.join(format!("reports-{module}"))));
        let (home, temporary) = (text(&self.scratch.home()), text(&self.scratch.temporary()));
        let flags = request.classes.keys().map(|&module| {
            let ours = [format!("-Duser.home={home}"), format!("-Djava.io.tmpdir={temporary}")];
            ours.into_iter().chain(self.build.modules[module].run.agent_flag()).collect::<Vec<_>>()
        });
        let variables = self.scratch.variables().map(|(name, path)| format!("{name}={}", path.display()));
        let private = self.environment.private.iter().map(|(name, _)| name.as_str());
        json!({
            "files": files.iter().map(|file| text(file)).collect::<Vec<_>>(),
            "classes": folders().zip(request.classes.values()).collect::<BTreeMap<_, _>>(),
            "reports": folders().zip(reports).collect::<BTreeMap<_, _>>(),
            "stages": Vec::from_iter(request.formats.then_some("format")),
            "skip": request.skip,
            "log": text(&desk.join(maven::LOG)),
            "environment": variables.chain([TEST_MARK.into()]).collect::<Vec<_>>(),
            "flags": folders().zip(flags).collect::<BTreeMap<_, _>>(),
            "private_names": private.collect::<Vec<_>>(),
            "private_values": self.private.0,
        })
    }

    fn access(&self) -> Access {
        let mut access = Access::new(&self.built.original, &self.tree, &self.build.variables);
        access.dependencies.push(self.jdk.home.clone());
        for module in self.own_modules() {
            let libraries = module.run.class_path.iter().filter(|entry| !entry.starts_with(&self.built.tree));
            let tools = module.run.tool_folders.iter().chain([&module.jdk.home]);
            access.dependencies.extend(libraries.chain(tools).cloned());
            access.outputs.extend(["target", "build"].map(|name| self.moved(&module.folder).join(name)));
        }
        access.dependencies.sort();
        access.dependencies.dedup_by(|later, earlier| later.starts_with(earlier));
        access
    }

    /// As Maven's `--projects` takes them.
    fn wanted_modules(&self, request: &Request, start: &Path) -> BTreeSet<String> {
        let with_files = request.files.iter().filter_map(|(path, _)| self.build.module_of(path));
        let folders = request.classes.keys().copied().chain(with_files).map(|module| self.folder_of(module));
        let relative = |folder: PathBuf| {
            let steps = start.ancestors().position(|above| folder.starts_with(above)).unwrap_or(0);
            let within = folder.strip_prefix(start.ancestors().nth(steps).unwrap_or(start)).unwrap_or(&folder);
            Some(slashed(&PathBuf::from("../".repeat(steps)).join(within))).filter(|path| !path.is_empty())
        };
        folders.map(|folder| relative(folder).unwrap_or_else(|| ".".into())).collect()
    }
}
