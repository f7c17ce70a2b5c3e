//! Which test framework a project uses, and whether its version has `assertThrows`.

use std::path::Path;

use crate::Project;
use crate::analysis::source::{BUILD_FILES, Import, SourceFile, read_text};

/// A Java test framework.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Framework {
    Junit4,
    Junit5,
    Testng,
}

impl Framework {
    /// In the order in which ties are decided.
    pub(crate) const ALL: [Self; 3] = [Self::Junit5, Self::Testng, Self::Junit4];

    pub(crate) fn package(self) -> &'static str {
        match self {
            Self::Junit4 => "org.junit",
            Self::Junit5 => "org.junit.jupiter.api",
            Self::Testng => "org.testng.annotations",
        }
    }

    /// The class with `assertThrows` and `fail`.
    pub(crate) fn assertions(self) -> &'static str {
        match self {
            Self::Junit4 => "org.junit.Assert",
            Self::Junit5 => "org.junit.jupiter.api.Assertions",
            Self::Testng => "org.testng.Assert",
        }
    }

    pub(crate) fn has_assert_throws(self, version: &[u32]) -> bool {
        match self {
            Self::Junit4 => version >= &[4, 13][..],
            Self::Junit5 => true,
            Self::Testng => version >= &[6, 9, 5][..],
        }
    }

    pub(crate) fn of_import(import: &Import) -> Option<Self> {
        let prefixes = [
            ("org.junit.jupiter", Self::Junit5),
            ("org.junit.platform", Self::Junit5),
            ("org.testng", Self::Testng),
            ("org.junit", Self::Junit4),
            ("junit.", Self::Junit4),
        ];
        prefixes.into_iter().find(|(prefix, _)| import.name.starts_with(prefix)).map(|(_, framework)| framework)
    }

    pub(crate) fn of_file(file: &SourceFile) -> Option<Self> {
        let annotation = file.imports.iter().filter(|import| import.names("Test")).find_map(Self::of_import);
        annotation.or_else(|| {
            Self::ALL.into_iter().find(|&own| file.imports.iter().any(|import| Self::of_import(import) == Some(own)))
        })
    }
}

/// How a test is written here.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Style {
    pub framework: Framework,
    /// The framework has it, and the language level has lambdas.
    pub has_assert_throws: bool,
}

impl Project {
    /// By the destination class, else the tests of the module of `source`, else its build files.
    pub(super) fn style(
        &self,
        chosen: Option<Framework>,
        destination: Option<&SourceFile>,
        source: &SourceFile,
    ) -> Style {
        let tests: Vec<_> = self.symbols.files.iter().filter(|file| file.is_test).collect();
        let module = source.path.split_once("src/main/").map_or("", |(module, _)| module);
        let by_tests = |prefix: &str| {
            let used: Vec<_> = tests
                .iter()
                .filter(|file| file.path.starts_with(prefix))
                .filter_map(|file| Framework::of_file(file))
                .collect();
            let count = |framework: &Framework| used.iter().filter(|used| *used == framework).count();
            Framework::ALL.into_iter().rev().max_by_key(count).filter(|_| !used.is_empty())
        };
        let builds = build_files(&self.root.join(&source.path));
        let framework = chosen
            .or_else(|| Framework::of_file(destination?))
            .or_else(|| by_tests(module))
            .or_else(|| builds.iter().find_map(|build| declared_framework(build)))
            .or_else(|| by_tests(""))
            .unwrap_or(Framework::Junit5);
        let build = builds.concat();
        let is_used = || {
            tests
                .iter()
                .any(|file| Framework::of_file(file) == Some(framework) && file.syntax.text.contains("assertThrows("))
        };
        let is_in_version = match framework {
            Framework::Junit5 => true,
            Framework::Junit4 => {
                version(&build, "junit").map_or_else(is_used, |version| framework.has_assert_throws(&version))
            }
            Framework::Testng => version(&build, "testng").is_none_or(|version| framework.has_assert_throws(&version)),
        };
        Style { framework, has_assert_throws: is_in_version && has_lambdas(&build) }
    }
}

/// The build files above a source file, nearest first, without comments, spaces or quotes.
fn build_files(source: &Path) -> Vec<String> {
    let repository = source.ancestors().position(|folder| folder.join(".git").exists()).map_or(usize::MAX, |at| at + 1);
    let names = BUILD_FILES.iter().chain(&["gradle/libs.versions.toml", "gradle.properties"]);
    let files = source.ancestors().take(repository).flat_map(|folder| names.clone().map(|name| folder.join(name)));
    let compact = |text: String| {
        let outside_comments: String =
            text.split("<!--").map(|part| part.split_once("-->").map_or(part, |(_, rest)| rest)).collect();
        let lines =
            outside_comments.lines().filter(|line| !line.trim_start().starts_with(['/', '#']) || line.contains('>'));
        lines
            .flat_map(|line| line.chars().filter(|c| !c.is_whitespace() && !matches!(c, '"' | '\'')).chain(['\n']))
            .collect::<String>()
            .replace(">\n", ">")
    };
    files.filter_map(|file| read_text(&file).ok()).map(compact).collect()
}

fn declared_framework(build: &str) -> Option<Framework> {
    let marks = [
        ("jupiter", Framework::Junit5),
        ("useJUnitPlatform", Framework::Junit5),
        ("testng", Framework::Testng),
        ("useTestNG", Framework::Testng),
        ("junit", Framework::Junit4),
    ];
    marks.into_iter().find(|(mark, _)| build.contains(mark)).map(|(_, framework)| framework)
}

/// The first value that follows `key`, with a property replaced by its own value.
fn value_after<'a>(build: &'a str, key: &str) -> Option<&'a str> {
    let raw = |key: &str| build.split_once(key)?.1.split(['<', '\n', ')', ',']).next();
    let value = raw(key)?;
    let Some(property) = value.strip_prefix('$').map(|name| name.trim_matches(['{', '}'])) else { return Some(value) };
    raw(&format!("<{property}>")).or_else(|| raw(&format!("{property}=")))
}

fn version(build: &str, artifact: &str) -> Option<Vec<u32>> {
    let keys = [
        format!(">{artifact}</artifactId><version>"),
        format!("{artifact}:{artifact}:"),
        format!("name:{artifact},version:"),
        format!("\n{artifact}="),
    ];
    keys.iter().filter_map(|key| value_after(build, key)).map(version_numbers).find(|version| !version.is_empty())
}

pub(crate) fn version_numbers(version: &str) -> Vec<u32> {
    version
        .trim_start_matches("JavaVersion.VERSION_")
        .split(['.', '_', '-'])
        .map_while(|part| part.parse().ok())
        .collect()
}

fn has_lambdas(build: &str) -> bool {
    let keys = [
        "<maven.compiler.testSource>",
        "<testSource>",
        "<maven.compiler.release>",
        "<release>",
        "<maven.compiler.source>",
        "<source>",
        "sourceCompatibility=",
    ];
    let level = keys
        .iter()
        .filter_map(|key| value_after(build, key))
        .find_map(|level| version_numbers(level).into_iter().find(|&part| part > 1));
    level.is_none_or(|level| level >= 8)
}
