//! The edits that make a source file tell the probe of each throw, and of each entry to a method that holds one.
//! No line moves.

use std::collections::BTreeMap;

use tree_sitter::Node;

use crate::Project;
use crate::analysis::symbols::{FileId, MethodId};
use crate::analysis::syntax::{NodeExt, Syntax};
use crate::analysis::text::Edit;

const PROBE: &str = "exlonggen.Probe";

/// The edits of each file that `is_wanted`, and the methods whose entry is probed, by the number that each reports.
pub(super) fn probes(
    project: &Project,
    is_wanted: impl Fn(FileId) -> bool,
) -> (BTreeMap<FileId, Vec<Edit>>, Vec<MethodId>) {
    let throws = project.throws.iter().enumerate().filter(|(_, throw)| is_wanted(throw.file));
    let mut holders: Vec<_> =
        throws.clone().flat_map(|(_, throw)| throw.methods.iter().map(|&method| (throw.file, method))).collect();
    holders.sort();
    holders.dedup();
    let mut edits: BTreeMap<_, Vec<_>> = BTreeMap::new();
    // An entry comes first where a body starts with a throw.
    for (number, &(file, method)) in holders.iter().enumerate() {
        let span = project.symbols[method].span.as_ref();
        edits
            .entry(file)
            .or_default()
            .extend(span.and_then(|span| at_entry(&project.symbols[file].syntax, span, number)));
    }
    for (index, throw) in throws {
        let syntax = &project.symbols[throw.file].syntax;
        edits
            .entry(throw.file)
            .or_default()
            .extend(at_throw(syntax, project.statement(index), index).into_iter().flatten());
    }
    (edits, holders.into_iter().map(|(_, method)| method).collect())
}

fn at_entry(syntax: &Syntax, method: &std::ops::Range<usize>, number: usize) -> Option<Edit> {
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
