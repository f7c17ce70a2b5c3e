//! Which build a project's sources belong to. It may be above the folder that the user named, or below it.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use super::{normalized, slashed};
use crate::Project;
use crate::analysis::source::read_text;

const POM: &str = "pom.xml";
const GRADLE_SCRIPTS: [&str; 2] = ["build.gradle", "build.gradle.kts"];
const GRADLE_SETTINGS: [&str; 2] = ["settings.gradle", "settings.gradle.kts"];

/// One build.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Site {
    /// The folder that is copied.
    pub original: PathBuf,
    /// Where in it the tool starts.
    pub start: PathBuf,
    pub tool: Tool,
}

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Tool {
    /// With the modules that are wanted, or none for all.
    Maven(BTreeSet<String>),
    Gradle,
    Javac(Layout),
}

/// A project without a tool. Its sources are relative to it.
#[derive(Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Layout {
    pub class_path: Vec<PathBuf>,
    pub main_roots: BTreeSet<PathBuf>,
    pub test_roots: BTreeSet<PathBuf>,
    pub main_files: Vec<PathBuf>,
    pub test_files: Vec<PathBuf>,
    /// Of a project that is one file, which may lie anywhere: the outermost part of its package.
    pub only_package: Option<String>,
}

impl Site {
    /// Tells the files and folders that the copy does without.
    pub fn needless(&self) -> impl Fn(&Path) -> bool + Send + Sync + 'static {
        let (root, package) = match &self.tool {
            Tool::Javac(layout) => (self.original.clone(), layout.only_package.clone()),
            _ => Default::default(),
        };
        move |path| {
            let is_own = |package: &String| {
                path.ends_with(package) && !package.is_empty() || path.extension().is_some_and(|end| end == "java")
            };
            is_output(path) || path.parent() == Some(&root) && package.as_ref().is_some_and(|package| !is_own(package))
        }
    }
}

pub(super) fn sites(project: &Project) -> Vec<Site> {
    let main_files = project.symbols.files.iter().filter(|file| !file.is_test);
    let folders: BTreeSet<_> =
        main_files.filter_map(|file| Some(project.root.join(&file.path).parent()?.to_owned())).collect();
    let has_build = |folder: &&Path| has_any(folder, &[POM]) || is_gradle(folder);
    let nearest = match within_repository(&project.root).find(has_build) {
        Some(folder) => BTreeSet::from([folder]),
        None => {
            let below_root = |folder: &&Path| folder.starts_with(&project.root);
            folders
                .iter()
                .filter_map(|folder| folder.ancestors().take_while(below_root).filter(has_build).last())
                .collect()
        }
    };
    let sites = nearest.into_iter().map(|folder| {
        // A project with both often keeps a POM only for publishing; a wrapper shows which one its authors run.
        let prefers_gradle = has_any(folder, &["gradlew"]) && !has_any(folder, &["mvnw"]);
        match has_any(folder, &[POM]) && !(is_gradle(folder) && prefers_gradle) {
            true => maven(folder, &folders),
            false => gradle(folder),
        }
    });
    sites.collect::<BTreeSet<_>>().into_iter().collect()
}

pub(super) fn plain(project: &Project, class_path: Vec<PathBuf>) -> Site {
    let (mut layout, mut original) = (Layout { class_path, ..Layout::default() }, project.root.clone());
    let files = project.symbols.files.iter().filter(|file| !file.path.ends_with("module-info.java"));
    // An empty file names no package, so its folder would pass for a root.
    let files = files.filter(|file| !(file.is_test && file.syntax.text.trim().is_empty()));
    let located = files.map(|file| {
        let (path, package) = (project.root.join(&file.path), file.package.replace('.', "/"));
        let folder = path.parent().unwrap_or(&project.root);
        let depth = if folder.ends_with(&package) { Path::new(&package).iter().count() } else { 0 };
        (folder.ancestors().nth(depth).unwrap_or(folder).to_owned(), path.clone(), file.is_test)
    });
    let located: Vec<_> = located.collect();
    if let ([only], [(root, ..)]) = (&project.symbols.files[..], &located[..])
        && project.root.starts_with(root)
    {
        layout.only_package = only.package.split('.').next().map(String::from);
    }
    // One file of a package needs the others.
    for (root, ..) in &located {
        if original.starts_with(root) {
            original.clone_from(root);
        }
    }
    for (root, file, is_test) in located {
        let relative = |path: &Path| path.strip_prefix(&original).unwrap_or(path).to_owned();
        if is_test { &mut layout.test_roots } else { &mut layout.main_roots }.insert(relative(&root));
        if is_test { &mut layout.test_files } else { &mut layout.main_files }.push(relative(&file));
    }
    Site { start: PathBuf::new(), original, tool: Tool::Javac(layout) }
}

/// Whether a tool or an editor made this folder, so that a copy does without it.
fn is_output(path: &Path) -> bool {
    let Some((folder, name)) = path.parent().zip(path.file_name().and_then(|name| name.to_str())) else { return false };
    match name {
        "target" => has_any(folder, &[POM]),
        "build" => is_gradle(folder) || path.join("classes").is_dir() && path.join("tmp").is_dir(),
        "out" => path.join("production/classes").is_dir(),
        "bin" => path.join("main").is_dir() && has_any(folder, &[".classpath"]),
        ".gradle" | ".kotlin" | ".idea" | "node_modules" => true,
        _ => false,
    }
}

fn maven(module: &Path, source_folders: &BTreeSet<PathBuf>) -> Site {
    let mut reactor = module;
    for above in within_repository(module).skip(1) {
        if pom_paths(above, "module").iter().chain(&pom_paths(above, "subproject")).any(|listed| listed == reactor) {
            reactor = above;
        }
    }
    // The copy must also hold the parents that are found by their path, and the wrapper.
    let (mut original, mut child) = (reactor, reactor.to_owned());
    for _ in 0..16 {
        let parent = pom_paths(&child, "relativePath").pop().unwrap_or_else(|| normalized(&child.join("..")));
        if parent == child || pom_paths(&child, "parent").is_empty() || !has_any(&parent, &[POM]) {
            break;
        }
        original = original.ancestors().find(|above| parent.starts_with(above)).unwrap_or(original);
        child = parent;
    }
    let own_poms = source_folders.iter().filter_map(|folder| folder.ancestors().find(|above| has_any(above, &[POM])));
    let listed = |folder: &&Path| {
        let lists = |above: &Path| pom_paths(above, "module").iter().any(|listed| listed == folder);
        *folder == module || folder.ancestors().skip(1).any(lists)
    };
    let wanted = own_poms.collect::<BTreeSet<_>>().into_iter().filter(|_| reactor != module).filter(listed);
    let wanted = wanted.filter_map(|folder| folder.strip_prefix(reactor).ok()).map(slashed).collect();
    let start = reactor.strip_prefix(original).unwrap_or(Path::new("")).to_owned();
    Site { original: original.to_owned(), start, tool: Tool::Maven(wanted) }
}

fn gradle(folder: &Path) -> Site {
    let original = within_repository(folder).find(|above| has_any(above, &GRADLE_SETTINGS)).unwrap_or(folder);
    let start = folder.strip_prefix(original).unwrap_or(Path::new("")).to_owned();
    Site { original: original.to_owned(), start, tool: Tool::Gradle }
}

/// The folders that the elements of one name in a folder's POM lead to.
fn pom_paths(folder: &Path, element: &str) -> Vec<PathBuf> {
    let read = |pom: &roxmltree::Document| {
        let values = pom.descendants().filter(|node| node.tag_name().name() == element);
        let paths = values.map(|node| normalized(&folder.join(node.text().unwrap_or("").trim())));
        paths.map(|path| if path.is_file() { normalized(&path.join("..")) } else { path }).collect()
    };
    with_xml(&folder.join(POM), read).unwrap_or_default()
}

/// `None` if the file is missing or malformed.
pub(super) fn with_xml<T>(file: &Path, read: impl FnOnce(&roxmltree::Document) -> T) -> Option<T> {
    let (text, options) = (read_text(file).ok()?, roxmltree::ParsingOptions { allow_dtd: true, ..Default::default() });
    Some(read(&roxmltree::Document::parse_with_options(text.trim_start(), options).ok()?))
}

/// The folder and those above it, as far as the top of its repository.
fn within_repository(folder: &Path) -> impl Iterator<Item = &Path> {
    let top = folder.ancestors().position(|above| above.join(".git").exists());
    folder.ancestors().take(top.map_or(usize::MAX, |steps| steps + 1))
}

fn is_gradle(folder: &Path) -> bool {
    has_any(folder, &GRADLE_SCRIPTS) || has_any(folder, &GRADLE_SETTINGS)
}

fn has_any(folder: &Path, names: &[&str]) -> bool {
    names.iter().any(|name| folder.join(name).is_file())
}
