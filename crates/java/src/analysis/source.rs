//! Finds a project's Java files, and reads them as their authors saved them.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use exlong_base::storage::{canonical, slashed};
use exlong_base::{Error, Progress, Result};
use rayon::prelude::*;
use tree_sitter::Node;

use super::symbols::LombokConfig;
use super::syntax::{NodeExt, Syntax};
use super::text::decode;

const MAX_FILE_BYTES: u64 = 4 << 20;
pub(crate) const BUILD_FILES: [&str; 3] = ["pom.xml", "build.gradle", "build.gradle.kts"];

pub(crate) struct SourceFile {
    /// Relative to the project, with `/`.
    pub path: String,
    pub syntax: Syntax,
    pub package: String,
    pub imports: Vec<Import>,
    pub is_test: bool,
    pub uses_lombok: bool,
    pub lombok: LombokConfig,
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, serde::Serialize, serde::Deserialize)]
pub(crate) struct Import {
    /// Without any `.*`.
    pub name: String,
    pub is_static: bool,
    pub on_demand: bool,
    /// The name is that of a module, all of whose packages are imported on demand.
    pub is_module: bool,
}

impl Import {
    pub fn single(name: impl Into<String>, is_static: bool) -> Self {
        Self { name: name.into(), is_static, on_demand: false, is_module: false }
    }

    pub fn simple_name(&self) -> &str {
        self.name.rsplit('.').next().unwrap_or_default()
    }

    /// Whether it imports `simple` by name.
    pub fn names(&self, simple: &str) -> bool {
        !self.on_demand && self.name.strip_suffix(simple).is_some_and(|rest| rest.ends_with('.'))
    }
}

impl SourceFile {
    /// The error says why the text cannot be used.
    pub fn parse(path: String, text: String) -> Result<Self, String> {
        let syntax = Syntax::parse(text)?;
        let (mut package, mut imports) = (String::new(), Vec::new());
        for node in syntax.root().parts() {
            let name =
                || node.parts().into_iter().find(|p| p.kind().ends_with("identifier")).map(|p| syntax.dotted_name(p));
            match node.kind() {
                "package_declaration" => package = name().unwrap_or_default(),
                "import_declaration" => imports.extend(name().map(|name| Import {
                    name,
                    is_static: node.part("static").is_some(),
                    on_demand: node.part("asterisk").or(node.part("module")).is_some(),
                    is_module: node.part("module").is_some(),
                })),
                _ => {}
            }
        }
        let is_test = is_test(&path, &package, &imports);
        let uses_lombok = syntax.text.contains("lombok");
        Ok(Self { path, syntax, package, imports, is_test, uses_lombok, lombok: LombokConfig::default() })
    }

    pub fn read(file: &Path, path: String, encoding: Option<&str>) -> Result<Self, String> {
        let size = file.metadata().map_err(|error| error.to_string())?.len();
        if size > MAX_FILE_BYTES {
            return Err(format!("it is larger than {} MiB", MAX_FILE_BYTES >> 20));
        }
        let source = Self::parse(path, read_source(file, encoding).map_err(|error| error.to_string())?)?;
        Ok(if source.uses_lombok { Self { lombok: LombokConfig::above(file), ..source } } else { source })
    }

    /// The annotation of a declaration that has this package and this name.
    pub fn annotation<'t>(&self, declaration: Node<'t>, package: &str, name: &str) -> Option<Node<'t>> {
        let is_it = |qualified: &str| qualified.rsplit_once('.') == Some((package, name));
        let is_imported = || match self.imports.iter().find(|import| import.names(name)) {
            Some(import) => is_it(&import.name),
            None => self.imports.iter().any(|import| import.on_demand && import.name == package),
        };
        declaration.part("modifiers")?.parts().into_iter().find(|&annotation| {
            let written = self.syntax.field_text(annotation, "name");
            is_it(written) || written == name && is_imported()
        })
    }

    /// How many leading folders two files share. Those of one module share the most.
    pub fn nearness(&self, other: &SourceFile) -> usize {
        self.path.split('/').zip(other.path.split('/')).take_while(|(a, b)| a == b).count()
    }
}

fn is_test(path: &str, package: &str, imports: &[Import]) -> bool {
    let folder = path.rsplit_once('/').map_or("", |(folder, _)| folder);
    let source_root: Vec<_> = folder.strip_suffix(&package.replace('.', "/")).unwrap_or(folder).split('/').collect();
    let source_set = source_root.windows(2).rev().find(|pair| pair[0] == "src").map(|pair| pair[1]);
    let uses_framework =
        |import: &Import| ["org.junit", "org.testng", "junit."].iter().any(|p| import.name.starts_with(p));
    match source_set {
        Some("main") => false,
        Some(set) if set == "it" || set.starts_with("test") || set.ends_with("Test") || set.ends_with("-test") => true,
        _ => source_root.iter().any(|name| matches!(*name, "test" | "tests")) || imports.iter().any(uses_framework),
    }
}

pub(crate) fn read_text(path: &Path) -> std::io::Result<String> {
    read_source(path, None)
}

fn read_source(path: &Path, encoding: Option<&str>) -> std::io::Result<String> {
    // Java allows a final Ctrl-Z.
    Ok(decode(&std::fs::read(path)?, encoding).trim_end_matches('\u{1a}').to_owned())
}

/// A file or a folder that could not be read.
pub(crate) struct PassedOver {
    /// Empty for a folder.
    pub path: String,
    /// Its path, and why.
    pub text: String,
    pub is_test: bool,
}

/// The project's folder, its files in the order of their paths, and those that cannot be used, each named in a notice.
pub(crate) fn read_project(
    path: &Path,
    encodings: &HashMap<String, String>,
    progress: &Progress,
) -> Result<(PathBuf, Vec<SourceFile>, Vec<PassedOver>)> {
    let mut passed_over = Vec::new();
    let hint = "give --project a folder with Java sources, or one .java file; for Python, use `exlong-gen cover`";
    let absolute = canonical(path).map_err(|error| Error::io("open the project", path, error).with_hint(hint))?;
    let (root, paths) = match absolute.parent() {
        Some(folder) if absolute.is_file() => (folder.to_owned(), vec![absolute.clone()]),
        _ => (absolute.clone(), java_files(&absolute, &mut passed_over)),
    };
    let read =
        |file: &PathBuf| {
            let path = slashed(file.strip_prefix(&root).unwrap_or(file));
            SourceFile::read(file, path.clone(), encodings.get(&path).map(String::as_str)).map_err(|reason| {
                PassedOver { text: format!("{path}: {reason}"), is_test: is_test(&path, "", &[]), path }
            })
        };
    let results: Vec<_> = paths.par_iter().map(read).collect();
    let files: Vec<_> =
        results.into_iter().filter_map(|file| file.map_err(|file| passed_over.push(file)).ok()).collect();
    passed_over.iter().for_each(|file| progress.notice(format!("passing over {}", file.text)));
    if files.is_empty() {
        let which = if paths.is_empty() { "" } else { " that can be parsed" };
        return Err(Error::input(format!("{} has no Java source{which}", path.display())).with_hint(hint));
    }
    Ok((root, files, passed_over))
}

fn java_files(root: &Path, passed_over: &mut Vec<PassedOver>) -> Vec<PathBuf> {
    let is_build_output = |entry: &ignore::DirEntry| {
        ["target", "build", "out", "bin"].iter().any(|name| entry.file_name() == *name)
            && BUILD_FILES.iter().any(|build| entry.path().with_file_name(build).is_file())
    };
    let mut walk = ignore::WalkBuilder::new(root);
    walk.parents(false).git_global(false).follow_links(true).sort_by_file_name(Ord::cmp);
    let entries = walk.filter_entry(move |entry| !is_build_output(entry)).build();
    let entries = entries.filter_map(|entry| {
        entry
            .map_err(|error| {
                passed_over.push(PassedOver { text: error.to_string(), is_test: false, path: String::new() })
            })
            .ok()
    });
    let is_java = |path: &PathBuf| path.extension().is_some_and(|extension| extension == "java") && path.is_file();
    entries.map(ignore::DirEntry::into_path).filter(is_java).collect()
}
