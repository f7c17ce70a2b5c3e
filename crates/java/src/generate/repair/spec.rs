//! A task, with what it takes to phrase a test for it away from the project.

use exlong_base::Result;

use super::Parts;
use super::expected::Dialect;
use crate::analysis::paths::Path;
use crate::analysis::testing::{Destination, Style};
use crate::generate::edit::{AssertJForm, Assertions, CodeStyle, Draft};
use crate::generate::prompt::Task;
use crate::verify::build::Module;
use crate::{Framework, Project, Query};

pub(crate) struct TestSpec {
    pub task: Task,
    pub code_style: CodeStyle,
    pub dialect: Dialect,
    /// How code spells a call of the entry: a constructor by the name of its class.
    pub callee: String,
    /// The constant strings in the throw statement.
    pub constants: Vec<String>,
}

impl TestSpec {
    /// Where there is a `module`, its class path overrules what the sources suggest about the framework.
    pub(crate) fn new(project: &Project, path: Path, query: &Query, module: Option<&Module>) -> Result<Self> {
        project.pool.install(|| {
            let mut task = Task::new(project, path, query)?;
            if let Some(module) = module {
                let mut offered: Vec<_> =
                    Framework::ALL.into_iter().filter(|&own| jar_version(module, own).is_some()).collect();
                if offered.iter().any(|&own| !module.run.is_idle(own)) {
                    offered.retain(|&own| !module.run.is_idle(own));
                }
                if query.framework.is_none()
                    && !offered.is_empty()
                    && !offered.contains(&task.destination.style.framework)
                {
                    task = Task::new(project, task.path, &Query { framework: Some(offered[0]), ..query.clone() })?;
                }
                let style = &mut task.destination.style;
                let version = jar_version(module, style.framework).filter(|version| !version.is_empty());
                style.has_assert_throws = version
                    .map_or(style.has_assert_throws, |version| style.framework.has_assert_throws(&version))
                    && module.test.release().is_none_or(|release| release >= 8);
            }
            let entry = &project.symbols[task.path.entry()];
            let callee = if entry.is_constructor() { &project.symbols[entry.class].name } else { &entry.name };
            let (code_style, constants) =
                (code_style(project, &task.destination, &task.path), project.constant_arguments(task.path.throw));
            let Style { framework, has_assert_throws } = task.destination.style;
            let has_lambdas = module.map_or(has_assert_throws, |own| own.test.release().is_none_or(|level| level >= 8));
            // With nothing to go by, AssertJ still reads better than `try` and `fail`.
            let fallback =
                (!has_assert_throws && module.is_some()).then_some(Assertions::AssertJ(AssertJForm::ThrownBy));
            // The nearest tests may be those of another module.
            let is_there = |artifact: &str| module.is_none_or(|module| has_jar(module, artifact));
            let assertions = code_style.assertions.or(fallback).filter(|own| own.artifact().is_none_or(is_there));
            let assertions = match assertions.unwrap_or(Assertions::Framework) {
                Assertions::AssertJ(_) if !has_lambdas => Assertions::AssertJ(AssertJForm::AssertThrows),
                own => own,
            };
            let version = module.and_then(|module| jar_version(module, framework)).unwrap_or_default();
            let has_instance_of = framework == Framework::Junit5 && version[..] >= [5, 8][..];
            let assertj = module.and_then(|module| version_of(module, &["assertj-core"])).filter(|own| !own.is_empty());
            let has_satisfying = assertj.is_none_or(|version| version[..] >= [3, 6][..]);
            let dialect = Dialect { framework, has_assert_throws, has_instance_of, has_satisfying, assertions };
            Ok(Self { task, code_style, dialect, callee: callee.to_string(), constants })
        })
    }

    /// In the framework and the style of its class, unless the user has named the test.
    pub fn phrase(&self, parts: &Parts) -> Draft {
        let name = self.task.test_name.clone().unwrap_or_else(|| self.code_style.prefixed(&parts.name));
        let shadows = &self.task.destination.shadows;
        let is_general = |name: &str| matches!(name, "Exception" | "Throwable");
        let throws = parts.throws.clone().map(|own| if is_general(&own) { shadows.of_java_lang(&own) } else { own });
        let parts = Parts { name, throws, ..parts.clone() };
        shadows.avoided_by(parts.draft(self.dialect, &self.code_style))
    }
}

/// Those of the destination, else of the tests nearest to it, else of the code under test.
fn code_style(project: &Project, destination: &Destination, path: &Path) -> CodeStyle {
    let symbols = &project.symbols;
    let subject = symbols.file_of(symbols[path.entry()].class).unwrap_or(&symbols[project.throws[path.throw].file]);
    let mut tests: Vec<_> = symbols.files.iter().filter(|file| file.is_test).collect();
    tests.sort_by_cached_key(|file| std::cmp::Reverse((file.nearness(subject), file.package == subject.package)));
    let own = destination.class.and_then(|class| symbols.file_of(class));
    CodeStyle::of(own.into_iter().chain(tests).chain([subject]))
}

/// `None` if the module's tests lack the framework; empty if its jar's name tells no version.
fn jar_version(module: &Module, framework: Framework) -> Option<Vec<u32>> {
    let artifacts: &[&str] = match framework {
        Framework::Junit5 => &["junit-jupiter-api", "junit-platform-console-standalone"],
        Framework::Junit4 => &["junit", "junit4"],
        Framework::Testng => &["testng"],
    };
    version_of(module, artifacts)
}

/// Whether the module's tests have a jar whose name starts so.
pub(crate) fn has_jar(module: &Module, artifact: &str) -> bool {
    let mut names = module.test.class_path.iter().filter_map(|jar| jar.file_name()?.to_str());
    names.any(|name| name.starts_with(artifact))
}

pub(crate) fn version_of(module: &Module, artifacts: &[&str]) -> Option<Vec<u32>> {
    let names = module.test.class_path.iter().filter_map(|jar| jar.file_name()?.to_str()?.strip_suffix(".jar"));
    let versions = names.flat_map(|name| artifacts.iter().filter_map(|artifact| name.strip_prefix(artifact)));
    versions.map(|rest| (rest, crate::analysis::testing::version_numbers(rest.trim_start_matches('-')))).find_map(
        |(rest, version)| (rest.is_empty() || rest.starts_with('-') && !version.is_empty()).then_some(version),
    )
}
