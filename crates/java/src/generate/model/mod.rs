//! From a model's text to a test class: the scaffold that guides small models, the choice among samples, and imports.

mod answer;
mod ask;
mod class;
mod factories;
mod fixture;
mod hints;
mod jdk_values;
pub(crate) mod names;
mod on_the_way;
pub(crate) mod scaffold;
#[cfg(test)]
mod tests;
pub(crate) mod values;

use super::edit::Draft;
use super::prompt::Task;
use crate::Project;
use crate::analysis::code::{Body, bind_test};
use crate::analysis::guard::Reachability;
use crate::analysis::source::SourceFile;
use crate::analysis::symbols::ClassId;
use crate::analysis::syntax::NodeExt;
pub(crate) use ask::{Asker, Attempt, Form, Variation, fitted_prompt, rank};
pub(crate) use class::Standalone;

/// A test, ready to print.
pub(crate) struct Candidate {
    pub draft: Draft,
    /// It may use the fields and helpers of its test class.
    pub has_fixture: bool,
    pub class: Standalone,
    /// What its literals say about reaching the throw.
    pub reachability: Reachability,
}

/// The draft, with the imports that the project's files suggest for the names that lack one.
pub(crate) fn with_imports(project: &Project, task: &Task, draft: &Draft) -> Option<Draft> {
    let mut file = SourceFile::parse(String::new(), task.destination.context.clone()).ok()?;
    file.imports.extend(draft.imports.iter().cloned());
    let names = names::Names::new(&project.symbols, file, task.path.entry(), task.destination.style.framework);
    class::draft(&names, &draft.method).ok()
}

/// The code of the last method of the first class in `source`, which is a whole file. It sees the fields of `owner`.
fn bind_last_method(project: &Project, source: String, owner: Option<ClassId>) -> Option<Body> {
    let file = SourceFile::parse(String::new(), source).ok()?;
    let class = file.syntax.node(file.syntax.classes.first()?);
    Some(bind_test(&project.symbols, &project.constants, (&file, owner), class.members().pop()?))
}

fn reachability(project: &Project, task: &Task, test: &Body) -> Reachability {
    project.analyses.reachability(&project.symbols, test, task.path.entry(), &task.path.conditions)
}
