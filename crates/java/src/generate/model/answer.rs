//! A test from a model that wrote the whole method itself.

use super::class::draft;
use super::names::Names;
use super::{Candidate, bind_last_method, reachability};
use crate::analysis::guard::Reachability;
use crate::analysis::source::SourceFile;
use crate::analysis::syntax::{NodeExt, dedented};
use crate::analysis::testing::Destination;
use crate::analysis::text::Edit;
use crate::generate::edit::ParsedMethod;
use crate::generate::method_end::find_test_method;
use crate::generate::prompt::Task;
use crate::{Framework, Project};

/// The error says why the answer is of no use.
pub(crate) fn candidate_from_answer(project: &Project, task: &Task, answer: &str) -> Result<Candidate, String> {
    project.pool.install(|| {
        let (destination, answer) = (&task.destination, answer.replace("\r\n", "\n"));
        let framework = destination.style.framework;
        let span = find_test_method(&answer).ok_or("the model's answer holds no complete test method")?;
        let test = completed(&dedented(&answer, &span), task.test_name.as_deref(), destination)
            .map_err(|reason| format!("the model's test is not Java: {reason}"))?;
        let file = SourceFile::parse(String::new(), destination.context.clone())?;
        let names = Names::new(&project.symbols, file, task.path.entry(), framework);
        let draft = draft(&names, &test)?;
        let class = destination.standalone(&draft, true)?;
        let body = bind_last_method(project, class.source.clone(), None);
        let reachability = body.map_or(Reachability::Misses, |body| reachability(project, task, &body));
        Ok(Candidate { draft, has_fixture: true, class, reachability })
    })
}

/// Adds what a framework needs in order to run the method, and the `throws` clause that exLong adds.
fn completed(method: &str, name: Option<&str>, destination: &Destination) -> Result<String, String> {
    let (method, framework) = (ParsedMethod::new(method)?, destination.style.framework);
    let declaration = method.node();
    let is_marked = method.syntax.annotations(declaration).iter().any(|annotation| annotation.ends_with("Test"));
    let edits = [
        (!is_marked).then(|| Edit::insert(declaration.start_byte(), "@Test\n")),
        method.making_public(true).filter(|_| framework != Framework::Junit5),
        name.map(|name| method.renaming(name)),
        declaration.part("throws").is_none().then(|| method.declaring(&destination.shadows.of_java_lang("Exception"))),
    ];
    Ok(method.edited(&edits.into_iter().flatten().collect::<Vec<_>>()))
}
