//! Repairs that need no model.

use exlong_testgen::Origin;

use super::{Checked, Proposal};
use crate::Project;
use crate::analysis::symbols::MethodId;
use crate::analysis::syntax::NodeExt;
use crate::analysis::text::Edit;
use crate::generate::edit::{Draft, ParsedMethod};
use crate::generate::model::with_imports;
use crate::generate::prompt::Task;
use crate::verify::jvm::{CompileError, Defect};

/// Less alike than this, a name is another name and not a slip.
const LEAST_LIKENESS: f64 = 0.85;

/// The likeliest first.
pub(crate) fn mechanical_fixes(project: &Project, failed: &Checked) -> Vec<Proposal> {
    let (Proposal { spec, draft, .. }, Some(verdict)) = (&failed.proposal, &failed.verdict) else {
        return Vec::new();
    };
    let drafts: Vec<_> = match (&verdict.defect, &verdict.thrown) {
        (Some(Defect::DoesNotCompile(errors)), _) => {
            let mended = project.pool.install(|| mended(project, &spec.task, draft, errors));
            // The error may be in an assertion, which we can write ourselves.
            let readings = super::Parts::around_calls(draft, &spec.callee, &spec.task.target.exception);
            let rephrased = readings.first().and_then(|parts| with_imports(project, &spec.task, &spec.phrase(parts)));
            mended.into_iter().chain(rephrased).collect()
        }
        // The values are right, so only the assertion is wrong: its type, its message or its place.
        (Some(_), Some(thrown)) => failed.readings(thrown).iter().map(|parts| spec.phrase(parts)).collect(),
        _ => Vec::new(),
    };
    let changed = drafts.into_iter().filter(|fixed| fixed != draft);
    changed.map(|draft| Proposal { draft, origin: Origin::Repair, ..failed.proposal.clone() }).collect()
}

/// With `throws`, with each unknown name replaced by the one that was meant, and with their imports.
fn mended(project: &Project, task: &Task, draft: &Draft, errors: &[CompileError]) -> Option<Draft> {
    let method = ParsedMethod::new(&draft.method).ok()?;
    let mut edits = Vec::new();
    if let Some(error) = errors.iter().find(|error| error.code.contains("unreported.exception")) {
        let general = if error.message.contains("Throwable") { "Throwable" } else { "Exception" };
        edits.push(method.declaring(&task.destination.shadows.of_java_lang(general)));
    }
    let mut unknown: Vec<_> = errors.iter().filter_map(unknown_symbol).collect();
    unknown.sort_unstable_by_key(|&(_, name)| name);
    unknown.dedup_by_key(|&mut (_, name)| name);
    for (kind, name) in unknown {
        let Some(meant) = nearest_name(project, task, &method, kind, name) else { continue };
        let uses = method.node().field("body")?.descendants().map(|(node, _)| node);
        let uses = uses.filter(|&node| {
            node.child_count() == 0 && node.kind().ends_with("identifier") && method.syntax.text_of(node) == name
        });
        edits.extend(uses.map(|node| Edit { range: node.byte_range(), text: meant.clone() }));
    }
    with_imports(project, task, &draft.with_method(method.edited(&edits)))
}

fn nearest_name(project: &Project, task: &Task, method: &ParsedMethod, kind: &str, name: &str) -> Option<String> {
    let symbols = &project.symbols;
    let classes = symbols.class_ids().filter(|&class| symbols.is_main(class) && !symbols[class].is_local);
    let declared = method.node().descendants().filter(|(node, _)| node.kind() == "variable_declarator");
    let fields = task.destination.class.into_iter().chain(classes.clone()).flat_map(|class| &symbols[class].fields);
    let is_callable = |&method: &MethodId| symbols.is_main(symbols[method].class) && symbols.is_entry(method);
    let known: Vec<&str> = match kind {
        "method" => symbols.method_ids().filter(is_callable).map(|method| &*symbols[method].name).collect(),
        "class" => classes.map(|class| &*symbols[class].name).collect(),
        _ => (declared.map(|(node, _)| method.syntax.field_text(node, "name")))
            .chain(fields.map(|&field| &*symbols[field].name))
            .chain(classes.map(|class| &*symbols[class].name))
            .collect(),
    };
    let likeness = |other: &str| strsim::jaro_winkler(&name.to_lowercase(), &other.to_lowercase());
    let scored = known.into_iter().filter(|&other| other != name).map(|other| (likeness(other), other));
    let best = scored.filter(|&(likeness, _)| likeness >= LEAST_LIKENESS).max_by(|a, b| a.0.total_cmp(&b.0));
    best.map(|(_, other)| other.into())
}

/// From javac's `symbol: method take(int)`.
fn unknown_symbol(error: &CompileError) -> Option<(&str, &str)> {
    let mut words = error.message.split_once("symbol:")?.1.split_whitespace();
    Some((words.next()?, words.next()?.split(['(', '<']).next()?))
}
