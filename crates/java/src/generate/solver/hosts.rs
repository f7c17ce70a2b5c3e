//! The test classes whose fixtures the solver may use. It runs their set-up, so the build has to run that too.

use crate::analysis::source::SourceFile;
use crate::analysis::symbols::ClassId;
use crate::verify::build::Build;
use crate::verify::jvm::{Baseline, Outcome, top_level};
use crate::{Framework, Project, Query};

/// The starts of the annotations, and the library, that may keep a class from running.
const GATES: [&str; 7] =
    ["@Disabled", "@Enabled", "@Ignore", "@Tag", "@Category", "enabled = false", "org.testcontainers."];

#[derive(Clone)]
pub(crate) struct Hosts {
    /// Binary names.
    pub(super) classes: Vec<String>,
    /// A new class may be given a fixture.
    pub(super) may_create: bool,
}

impl Hosts {
    pub fn new(project: &Project, build: &Build, module: usize, query: &Query, baseline: &Baseline) -> Self {
        let (symbols, patterns) = (&project.symbols, build.modules[module].run.patterns());
        let is_run = |name: &str, file: &SourceFile| {
            let mut own = baseline.tests.iter().filter(|test| top_level(&test.class) == name).peekable();
            match own.peek() {
                Some(_) => own.any(|test| test.outcome == Outcome::Passed),
                None => !GATES.iter().any(|gate| file.syntax.text.contains(gate)),
            }
        };
        let is_host = |&class: &ClassId| {
            let (own, file) = (&symbols[class], symbols.file_of(class));
            file.is_some_and(|file| {
                file.is_test
                    && own.outer.is_none()
                    && !own.modifiers.is_abstract
                    && build.module_of(&file.path) == Some(module)
                    && patterns.suits(&own.binary_name)
                    && query.test_file.as_ref().is_none_or(|named| named.file_stem() == Some((*own.name).as_ref()))
                    && query.framework.is_none_or(|wanted| Framework::of_file(file) == Some(wanted))
                    && is_run(&own.binary_name, file)
            })
        };
        let classes = symbols.class_ids().filter(is_host).map(|class| symbols[class].binary_name.clone()).collect();
        Self { classes, may_create: query.test_file.is_none() }
    }
}
