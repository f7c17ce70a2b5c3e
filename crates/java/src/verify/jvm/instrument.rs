//! The edits that make a source file tell the probe of each throw, and of each entry to a method that holds one.
//! A call or an annotation that throws is only set on lines of its own, which changes no type. The worker finds it by
//! those lines in the class file, probes it there, and moves every line back.

use std::collections::BTreeMap;
use std::ops::Range;

use serde_json::{Value, json};
use tree_sitter::Node;

use crate::Project;
use crate::analysis::source::SourceFile;
use crate::analysis::symbols::{FileId, MethodId, Type};
use crate::analysis::syntax::{NodeExt, Syntax};
use crate::analysis::text::Edit;
use crate::analysis::throws::Trigger;

const PROBE: &str = "exlonggen.Probe";

/// What one file needs.
#[derive(Default)]
pub(super) struct Probes {
    pub edits: Vec<Edit>,
    /// For the worker's `CheckProbes`, if it has any work here.
    pub marks: Option<Value>,
}

/// The probes of each file that `is_wanted`, and the methods whose entry is probed, by the number that each reports.
pub(super) fn probes(
    project: &Project,
    is_wanted: impl Fn(FileId) -> bool,
) -> (BTreeMap<FileId, Probes>, Vec<MethodId>) {
    let throws = project.throws.iter().enumerate().filter(|(_, throw)| is_wanted(throw.file));
    let mut holders: Vec<_> =
        throws.clone().flat_map(|(_, throw)| throw.methods.iter().map(|&method| (throw.file, method))).collect();
    holders.sort();
    holders.dedup();
    let mut edits: BTreeMap<_, Vec<_>> = BTreeMap::new();
    // An entry comes first where a body starts with a throw.
    for (number, &(file, method)) in holders.iter().enumerate() {
        let span = project.symbols[method].span.as_ref().filter(|_| !must_start_with_check(project, file, method));
        edits
            .entry(file)
            .or_default()
            .extend(span.and_then(|span| at_entry(&project.symbols[file].syntax, span, number)));
    }
    let mut marks: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for (index, throw) in throws {
        let (syntax, edits) = (&project.symbols[throw.file].syntax, edits.entry(throw.file).or_default());
        if matches!(throw.trigger, Trigger::Statement(_)) {
            edits.extend(at_throw(syntax, project.statement(index), index).into_iter().flatten());
        }
        marks.entry(throw.file).or_default().extend(mark(project, index));
    }
    let files = edits.into_iter().map(|(file, mut edits)| {
        let marks = marks.remove(&file).filter(|marks| !marks.is_empty());
        let marks = marks.map(|marks| set_apart(&project.symbols[file], marks, &mut edits));
        (file, Probes { edits, marks })
    });
    (files.collect(), holders.into_iter().map(|(_, method)| method).collect())
}

/// The text within which javac will put a target's code, and how the worker knows that code.
fn mark(project: &Project, index: usize) -> Option<(Range<usize>, Value)> {
    let (symbols, throw) = (&project.symbols, &project.throws[index]);
    let syntax = &symbols[throw.file].syntax;
    match &throw.trigger {
        Trigger::Call(call) | Trigger::Statement(Some(call)) => {
            let node = syntax.invocation_at(call.at)?;
            let (name, arguments) = (node.field("name")?, node.field("arguments")?);
            let types = call.exceptions.iter().map(|ty| symbols.common_exception(std::slice::from_ref(ty)));
            let types: Vec<_> = types.map(|ty| symbols.simple_name(&ty)).collect();
            let (argument, fails_at) = call.failing_argument.map(|(index, value)| (index, u8::from(value))).unzip();
            let mark = json!({"throw": index, "call": syntax.text_of(name), "types": types.join(" "),
                "argument": argument, "fails_at": fails_at});
            Some((name.start_byte()..arguments.start_byte() + 1, mark))
        }
        Trigger::NonNull(names) => {
            // A record's component is a field too, whose checks may be anywhere in the class.
            let is_scope = |node: &Node| node.kind().ends_with("_declaration") && node.kind() != "field_declaration";
            let scope = std::iter::successors(project.statement(index).parent(), Node::parent).find(is_scope)?;
            let names: Vec<_> = names.iter().map(|name| &**name).collect();
            Some((scope.byte_range(), json!({"throw": index, "variables": names})))
        }
        Trigger::Statement(None) | Trigger::Validated(_) => None,
    }
}

/// For the worker's `Requests`: a line for each target that is a parameter which Spring validates.
pub(super) fn validated_parameters(project: &Project) -> String {
    let symbols = &project.symbols;
    let line = |throw: usize| {
        let (handler, parameter) = project.validated_parameter(throw)?;
        let name = |ty: &Type| (!matches!(ty, Type::Variable(..))).then(|| symbols.simple_name(ty));
        let (class, method) = (&symbols[symbols[handler].class].binary_name, &*symbols[handler].name);
        let types: Vec<_> = symbols[handler].parameters.iter().map(|parameter| name(&parameter.ty)).collect();
        let line = json!({"throw": throw, "class": class, "method": method, "types": types, "parameter": parameter});
        Some(format!("{line}\n"))
    };
    (0..project.throws.len()).filter_map(line).collect()
}

/// Breaks the line before and after each mark's text, and tells the worker of the lines as they then are.
fn set_apart(file: &SourceFile, marks: Vec<(Range<usize>, Value)>, edits: &mut Vec<Edit>) -> Value {
    let mut breaks: Vec<_> = marks.iter().flat_map(|(span, _)| [span.start, span.end]).collect();
    breaks.sort_unstable();
    breaks.dedup();
    // The spaces keep it from pairing with a lone carriage return.
    edits.extend(breaks.iter().map(|&at| Edit::insert(at, " \n ")));
    let ends: Vec<_> = file.syntax.text.match_indices('\n').map(|(at, _)| at).collect();
    let line = |at: usize| 1 + ends.partition_point(|&end| end < at) + breaks.partition_point(|&own| own <= at);
    let placed = marks.into_iter().map(|(span, mut mark)| {
        (mark["first"], mark["last"]) = (line(span.start).into(), line(span.end - 1).into());
        mark
    });
    let name = file.path.rsplit('/').next().unwrap_or_default();
    json!({"file": format!("{}/{name}", file.package.replace('.', "/")).trim_start_matches('/'),
        "added_lines": breaks.iter().map(|&at| line(at)).collect::<Vec<_>>(), "marks": placed.collect::<Vec<_>>()})
}

/// Lombok adds a null check for `@NonNull` unless the method starts with one of its own, which a probe would hide.
fn must_start_with_check(project: &Project, file: FileId, method: MethodId) -> bool {
    let (file, method) = (&project.symbols[file], &project.symbols[method]);
    let parameters = method.span.as_ref().map(|span| file.syntax.field_text(file.syntax.node(span), "parameters"));
    file.uses_lombok && parameters.unwrap_or_default().matches("NonNull").count() > method.null_checks.len()
}

fn at_entry(syntax: &Syntax, method: &Range<usize>, number: usize) -> Option<Edit> {
    let body = syntax.node(method).field("body").filter(|body| matches!(body.kind(), "block" | "constructor_body"))?;
    // Before Java 25 nothing may come before such a call.
    let call = body.parts().into_iter().next().filter(|first| first.kind() == "explicit_constructor_invocation");
    let at = call.map_or(body.start_byte() + 1, |call| call.end_byte());
    Some(Edit::insert(at, format!("{PROBE}.entered({number});")))
}

fn at_throw(syntax: &Syntax, statement: Node, index: usize) -> Option<[Edit; 2]> {
    let expression = *statement.parts().first()?;
    let mut bare = expression;
    while bare.kind() == "parenthesized_expression" {
        bare = *bare.parts().first()?;
    }
    Some(match bare.kind() {
        // javac knows which checked exceptions a catch parameter can hold only if it is thrown by its bare name.
        "identifier" => [
            Edit::insert(
                statement.start_byte(),
                format!("{{{PROBE}.thrown({PROBE}.MARK + {index}, {});", syntax.text_of(bare)),
            ),
            Edit::insert(statement.end_byte(), "}"),
        ],
        // It throws a NullPointerException that no statement made, and the probe would change its type.
        "null_literal" => return None,
        _ => [
            Edit::insert(expression.start_byte(), format!(" {PROBE}.thrown({PROBE}.MARK + {index}, ")),
            Edit::insert(expression.end_byte(), ")"),
        ],
    })
}
