//! Which source files get no tests: those that the user excludes, and those that a tool has generated.

use std::path::{Path, PathBuf};

use exlong_base::{Error, Progress, Result};
use ignore::gitignore::{Gitignore, GitignoreBuilder};

/// Folders into which only tools write.
const GENERATED_FOLDERS: [&str; 5] = ["generated", "generated-sources", "generated-src", "src-gen", "__generated__"];
/// A header that says "generated" and one of these. The word alone is not enough: `gradle init` puts it on files that
/// are meant to be edited.
const WARNINGS: [&str; 7] =
    ["do not edit", "do not modify", "do not change", "don't edit", "don't modify", "will be lost", "be overwritten"];
const GENERATORS: [&str; 5] = ["by antlr", "by jooq", "by jflex", "by cup", "by django"];

/// Patterns for files to leave out, written as in `.gitignore`. A later one wins, and `!PATTERN` takes a file back,
/// even a generated one.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Exclusions(Vec<Pattern>);

#[derive(Debug, Clone, PartialEq, Eq)]
struct Pattern {
    /// What it is relative to, if not the project.
    folder: Option<PathBuf>,
    glob: String,
}

impl Exclusions {
    /// Relative to the project's folder.
    pub fn add(&mut self, glob: impl Into<String>) {
        self.0.push(Pattern { folder: None, glob: glob.into() });
    }

    /// Relative to a canonical folder, such as that of a settings file.
    pub fn add_in(&mut self, folder: &Path, glob: impl Into<String>) -> Result<()> {
        let pattern = Pattern { folder: Some(folder.into()), glob: glob.into() };
        pattern.compile(folder).map(|_| self.0.push(pattern))
    }

    /// `root` is canonical.
    #[doc(hidden)]
    pub fn compile(&self, root: &Path) -> Result<FileFilter> {
        let compiled = self.0.iter().map(|pattern| Ok((pattern.clone(), pattern.compile(root)?)));
        Ok(FileFilter { root: root.into(), patterns: compiled.collect::<Result<_>>()? })
    }
}

impl<S: Into<String>> FromIterator<S> for Exclusions {
    fn from_iter<I: IntoIterator<Item = S>>(globs: I) -> Self {
        Self(globs.into_iter().map(|glob| Pattern { folder: None, glob: glob.into() }).collect())
    }
}

impl Pattern {
    fn compile(&self, root: &Path) -> Result<Gitignore> {
        let folder = self.folder.as_deref().unwrap_or(root);
        let glob = if cfg!(windows) { self.glob.replace('\\', "/") } else { self.glob.clone() };
        let (negation, glob) = glob.split_at(usize::from(glob.starts_with('!')));
        // A shell completes a path as `./src` or from the root, which Git would not match.
        let anchored = glob.strip_prefix("./").or_else(|| Path::new(glob).strip_prefix(folder).ok()?.to_str());
        let line = anchored.map_or_else(|| format!("{negation}{glob}"), |path| format!("{negation}/{path}"));
        let mut builder = GitignoreBuilder::new(folder);
        builder.allow_unclosed_class(false).add_line(None, &line).and_then(|builder| builder.build()).map_err(|error| {
            Error::input(format!("`{}` is no pattern for files", self.glob))
                .with_source(error)
                .with_hint("write it as in .gitignore, such as '**/legacy/**'")
        })
    }
}

/// [`Exclusions`] for one project.
pub struct FileFilter {
    root: PathBuf,
    patterns: Vec<(Pattern, Gitignore)>,
}

impl FileFilter {
    /// `file` is relative to the project.
    pub fn leaves_out(&self, file: &str, is_generated: impl FnOnce() -> bool) -> bool {
        let last = self.patterns.iter().rev().find_map(|(_, compiled)| self.verdict(compiled, file));
        last.unwrap_or_else(is_generated)
    }

    /// A pattern that matches nothing is usually a typo. A settings file's may be meant for another module.
    pub fn name_unused<'f>(&self, files: impl Iterator<Item = &'f str> + Clone, progress: &Progress) {
        for (Pattern { glob, .. }, compiled) in self.patterns.iter().filter(|(pattern, _)| pattern.folder.is_none()) {
            if !files.clone().any(|file| self.verdict(compiled, file).is_some()) {
                progress.notice(format!("--exclude {glob} matches no source file in {}", self.root.display()));
            }
        }
    }

    fn verdict(&self, compiled: &Gitignore, file: &str) -> Option<bool> {
        let file = self.root.join(file);
        let matched = compiled.matched_path_or_any_parents(file.strip_prefix(compiled.path()).ok()?, false);
        (!matched.is_none()).then(|| matched.is_ignore())
    }
}

/// `folders` is the file's path up to its package, and `header` the comments before its code.
pub fn is_generated(folders: &str, header: &str) -> bool {
    let words = header.split_whitespace().filter(|word| !matches!(*word, "*" | "//" | "#"));
    let header = words.collect::<Vec<_>>().join(" ").to_lowercase();
    let says = |phrases: &[&str]| phrases.iter().any(|phrase| header.contains(phrase));
    folders.split('/').any(|folder| GENERATED_FOLDERS.contains(&folder))
        || header.contains("@generated")
        || header.contains("generated") && (says(&WARNINGS) || says(&GENERATORS))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn patterns_are_those_of_git() {
        let left_out = |globs: &[&str]| {
            let filter = Exclusions::from_iter(globs.iter().copied()).compile(Path::new("/p")).unwrap();
            let files = ["src/a/A.java", "src/a/b/BDto.java", "x/src/C.java"].into_iter().enumerate();
            files.filter(|(_, file)| filter.leaves_out(file, || false)).map(|(at, _)| at).collect::<Vec<_>>()
        };
        assert_eq!(left_out(&["*Dto.java"]), [1]);
        assert_eq!(left_out(&["**/b/**"]), [1]);
        assert_eq!(left_out(&["src"]), [0, 1, 2]);
        assert_eq!(left_out(&["./src/"]), [0, 1]);
        assert_eq!(left_out(&["/p/src/a/*.java"]), [0]);
        assert_eq!(left_out(&["src/a", "!A.java"]), [1]);
        assert!(Exclusions::from_iter(["[a"]).compile(Path::new("/p")).is_err());

        let mut above = Exclusions::default();
        above.add_in(Path::new("/p"), "core/old").unwrap();
        assert!(above.compile(Path::new("/p/core")).unwrap().leaves_out("old/A.java", || false));
        assert!(!above.compile(Path::new("/q")).unwrap().leaves_out("core/old/A.java", || false));
    }

    #[test]
    fn only_a_file_that_is_not_to_be_edited_counts_as_generated() {
        for header in [
            "// Generated by the protocol buffer compiler.  DO NOT EDIT!",
            "/* Autogenerated by Avro\n *\n * DO NOT\n * EDIT DIRECTLY */",
            "// Generated from Expr.g4 by ANTLR 4.13.1",
            "# Generated by Django 5.1 on 2025-01-01",
            "# @generated",
        ] {
            assert!(is_generated("src", header), "{header}");
        }
        for header in ["/* This source file was generated by the Gradle 'init' task */", "// Do not edit this licence"]
        {
            assert!(!is_generated("src", header), "{header}");
        }
        assert!(is_generated("src/generated/java", ""));
    }
}
