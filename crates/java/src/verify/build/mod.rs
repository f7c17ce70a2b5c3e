//! How a project is compiled and how its tests are run, as its build tool says. The tool works on a copy in our cache.

mod class_path;
mod contents;
mod description;
mod environment;
mod gradle;
mod history;
mod jdk;
mod locate;
mod maven;
mod patterns;
mod private;
mod reports;
mod stamps;
mod store;
mod tool;
mod verify;

use std::collections::BTreeMap;
use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use exlong_base::storage::normalized;
use exlong_base::{Budget, Result};
use exlong_testgen::Variables;
use exlong_testgen::contain::{Protection, Scratch};
use serde::{Deserialize, Serialize};

use crate::generate::edit::LineLimit;
use crate::{Framework, Project};
pub(crate) use exlong_base::storage::slashed;
pub(crate) use jdk::Jdk;
pub(crate) use jdk::QUICK_START;
pub(crate) use patterns::Patterns;
pub(crate) use reports::{Failure, Report, ReportedTest, StepKind};
pub(crate) use tool::{out_of_time, write_file};
pub(crate) use verify::{Request, Verifier};

/// A project that has been built.
pub(crate) struct Build {
    /// That of the `Project`.
    root: PathBuf,
    pub modules: Vec<Module>,
    pub variables: Variables,
}

/// Sources that are compiled together, and their tests. Every path is absolute, and none is in the user's project.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Module {
    pub folder: PathBuf,
    pub jdk: Jdk,
    pub main: Sources,
    pub test: Sources,
    pub run: TestSettings,
    /// The build has no test framework that we can write for, so this one was put on the class path:
    /// `group:artifact:version`. The user has to add it before the build can compile a test of ours.
    pub missing_framework: Option<String>,
    #[serde(skip)]
    pub copy: Arc<BuiltCopy>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Sources {
    pub roots: Vec<PathBuf>,
    /// The folders of classes and resources. Java's classes are in the first.
    pub outputs: Vec<PathBuf>,
    pub class_path: Vec<PathBuf>,
    /// Java's name for it.
    pub encoding: Option<String>,
    /// No build names an encoding, so each file was read as it seemed to be saved, and is UTF-8 in the copy.
    #[serde(default)]
    pub is_recoded: bool,
    /// They are tests, and are compiled into the module of the main sources if that has a `module-info`.
    #[serde(default)]
    pub joins_module: bool,
    /// For javac: the language level, the processors and the warnings.
    pub options: Vec<String>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct TestSettings {
    pub flags: Vec<String>,
    /// Each is `name=value`.
    pub environment: Vec<String>,
    /// The working directory, if it is not the module's folder.
    pub folder: Option<PathBuf>,
    pub class_path: Vec<PathBuf>,
    /// Patterns for the files of test classes; with no includes, all are.
    pub includes: Vec<String>,
    pub excludes: Vec<String>,
    pub excluded_groups: Vec<String>,
    /// Gradle's patterns for the names of the classes or methods to run.
    class_names: Vec<String>,
    /// For each other setting that may keep a test from running, what to change.
    filters: Vec<String>,
    /// Where the tool keeps what it adds to a test's JVM.
    tool_folders: Vec<PathBuf>,
    /// The frameworks whose tests compile but are never run, each with the remedy.
    idle_frameworks: BTreeMap<String, String>,
}

/// The copy of a project in which its tool has run.
#[derive(Default)]
pub(crate) struct BuiltCopy {
    pub original: PathBuf,
    pub tree: PathBuf,
    /// A folder for what is made from the copy. It is emptied when the copy changes.
    pub derived: PathBuf,
    /// What tells each of the original's files from a changed one, by its relative path.
    pub files: BTreeMap<String, String>,
    /// How long the tool took to build it.
    pub build_time: Duration,
    source: Option<Source>,
    /// It keeps other processes from changing the copy.
    _lock: Option<File>,
    /// It holds a copy that must not be cached.
    _scratch: Option<Scratch>,
}

/// What a copy is made of.
struct Source {
    site: locate::Site,
    contents: contents::Contents,
}

impl Build {
    /// `None` if there is no JDK, or neither a build file nor a class path; [`why_none`](Self::why_none) says which.
    /// A project that does not compile is an error. Its tests are not run, so they may fail.
    pub fn discover(
        project: &Project,
        class_path: Option<&str>,
        variables: &Variables,
        budget: &Budget,
    ) -> Result<Option<Self>> {
        let Some(jdk) = Jdk::find().ok() else { return Ok(None) };
        let sites = match class_path {
            Some(class_path) => vec![locate::plain(project, class_path::expand(class_path, &project.progress)?)],
            None => locate::sites(project),
        };
        if sites.is_empty() {
            return Ok(None);
        }
        let mut modules = Vec::new();
        for site in sites {
            modules.extend(store::modules(site, &jdk, variables, budget, &project.progress)?);
        }
        if !Protection::available().is_complete() {
            project.progress.notice(format!("on this system {}", Protection::available()));
        }
        Ok(Some(Self { root: project.root.clone(), modules, variables: variables.clone() }))
    }

    /// Why `discover` gave `None`, with the remedy as its hint.
    pub fn why_none(project: &Project) -> exlong_base::Error {
        Jdk::find().err().unwrap_or_else(|| {
            exlong_base::Error::environment(format!("{} has no pom.xml or Gradle script", project.root.display()))
                .with_hint("give --classpath the project's libraries and its test framework")
        })
    }

    /// The index of the module that compiles a file, which is relative to the project and need not exist yet.
    pub fn module_of(&self, file: &str) -> Option<usize> {
        let file = self.root.join(file);
        let depth = |module: &Module| {
            let file = module.copy.in_tree(&file)?;
            let roots = module.main.roots.iter().chain(&module.test.roots);
            roots.filter(|root| file.starts_with(root)).map(|root| root.components().count()).max()
        };
        let depths = self.modules.iter().enumerate().filter_map(|(index, module)| Some((depth(module)?, index)));
        depths.max().map(|(_, index)| index)
    }

    /// The encoding in which a file is compiled, if the build names one.
    pub fn encoding_of(&self, file: &str) -> Option<&str> {
        let module = &self.modules[self.module_of(file)?];
        let path = module.copy.in_tree(&self.root.join(file))?;
        let is_test = module.test.roots.iter().any(|root| path.starts_with(root));
        if is_test { &module.test } else { &module.main }.encoding.as_deref()
    }

    /// The build in which the module of `caller` can test a throw in `callee`, a file of another module that it depends
    /// on, by taking over that module's main sources. They get its settings, so the encodings must agree.
    pub fn joined(&self, caller: &str, callee: &str) -> Option<Self> {
        let places = [self.module_of(caller)?, self.module_of(callee)?];
        let [own, other] = places.map(|module| &self.modules[module]);
        // Gradle may give a module its neighbours as jars.
        let is_others = |entry: &PathBuf| {
            other.main.outputs.contains(entry) || entry.parent() == Some(&other.folder.join("build/libs"))
        };
        if places[0] == places[1]
            || !own.test.class_path.iter().any(is_others)
            || own.main.encoding != other.main.encoding
        {
            return None;
        }
        let mut modules = self.modules.clone();
        let Sources { roots, outputs, class_path, .. } = std::mem::take(&mut modules[places[1]].main);
        let main = &mut modules[places[0]].main;
        main.roots.extend(roots);
        main.outputs.extend(outputs);
        main.class_path.extend(class_path);
        Some(Self { root: self.root.clone(), modules, variables: self.variables.clone() })
    }

    /// Where a module's new test classes belong, relative to the project and with `/`.
    /// It starts with `..` if the project is only a part of the module.
    pub fn test_root(&self, module: usize) -> Option<String> {
        let module = &self.modules[module];
        let roots = module.test.roots.iter().filter_map(|root| root.strip_prefix(&module.copy.tree).ok());
        let roots: Vec<_> = roots.map(|root| module.copy.original.join(root)).collect();
        let root = roots.iter().find(|root| root.is_dir()).or(roots.first())?;
        let (steps, shared) = self.root.ancestors().enumerate().find(|(_, above)| root.starts_with(above))?;
        Some(slashed(&PathBuf::from("../".repeat(steps)).join(root.strip_prefix(shared).ok()?)))
    }
}

impl Module {
    /// That of its folder.
    pub fn name(&self) -> String {
        self.folder.file_name().unwrap_or_default().to_string_lossy().into()
    }

    /// That of the configuration of Checkstyle that is nearest to it.
    pub fn line_limit(&self) -> Option<LineLimit> {
        let scripts = &self.copy.source.as_ref()?.contents.scripts;
        let is_named = |path: &&String| {
            path.to_lowercase().contains("check") || path.rsplit('/').next().is_some_and(|name| scripts.contains(name))
        };
        let files = self.copy.files.keys().filter(|path| path.ends_with(".xml") && scripts.contains("checkstyle"));
        let limits = files.filter(is_named).filter_map(|path| {
            let file = self.copy.tree.join(path);
            let nearness = file.iter().zip(&self.folder).take_while(|(a, b)| a == b).count();
            Some((nearness, locate::with_xml(&file, LineLimit::of_checkstyle)??))
        });
        limits
            .max_by_key(|&(nearness, _)| nearness)
            .map(|(_, limit)| limit)
            .or(scripts.contains("google_checks.xml").then_some(LineLimit::GOOGLE))
    }
}

impl TestSettings {
    /// The flag for the agent that Mockito would attach itself, by means that containment refuses.
    pub fn agent_flag(&self) -> Option<String> {
        let is_agent =
            |jar: &&PathBuf| jar.file_name().is_some_and(|name| name.to_string_lossy().starts_with("byte-buddy-agent"));
        self.class_path.iter().find(is_agent).map(|jar| format!("-javaagent:{}", jar.display()))
    }

    /// Whether the build is known to compile this framework's tests and never run them.
    pub fn is_idle(&self, framework: Framework) -> bool {
        self.idle_remedy(framework).is_some()
    }

    /// Whether anything but a class's name may keep a test in this framework from running.
    pub fn may_leave_out(&self, framework: impl FnOnce() -> Option<Framework>) -> bool {
        !self.filters.is_empty() || !self.idle_frameworks.is_empty() && framework().is_some_and(|own| self.is_idle(own))
    }

    /// What to change, for a test that the build has passed over.
    pub fn remedy(&self, class: &str, framework: Option<Framework>) -> String {
        let of_framework = framework.and_then(|framework| self.idle_remedy(framework));
        let remedies: Vec<_> = self.filters.iter().chain(of_framework).map(String::as_str).collect();
        match remedies[..] {
            [] if !self.patterns().takes(class) => "add the class to its includes, or to your suite class".into(),
            [] => "look at the filters of its tests".into(),
            _ => remedies.join("; and "),
        }
    }

    fn idle_remedy(&self, framework: Framework) -> Option<&String> {
        self.idle_frameworks.get(match framework {
            Framework::Junit4 => "junit4",
            Framework::Junit5 => "junit5",
            Framework::Testng => "testng",
        })
    }
}

impl BuiltCopy {
    /// Whether Maven or Gradle built it.
    pub fn has_tool(&self) -> bool {
        self.source.as_ref().is_some_and(|source| !matches!(source.site.tool, locate::Tool::Javac(_)))
    }

    /// Where one of the user's files is in the copy.
    pub fn in_tree(&self, file: &Path) -> Option<PathBuf> {
        Some(self.tree.join(normalized(file).strip_prefix(&self.original).ok()?))
    }
}

impl Sources {
    /// The Java version of the sources, if the build names one.
    pub fn release(&self) -> Option<u32> {
        let level = self.options.windows(2).find(|pair| pair[0] == "--release" || pair[0] == "-source")?;
        level[1].trim_start_matches("1.").parse().ok()
    }
}
