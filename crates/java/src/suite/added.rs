//! Which targets a change has added or altered. One that was only moved, reformatted or near an edit is neither.

use std::collections::{BTreeSet, HashSet};

use exlong_base::Result;
use tree_sitter::Node;

use super::since::Changes;
use crate::Project;
use crate::analysis::syntax::{NodeExt, Syntax, is_class_declaration};
use crate::analysis::text::decode;

/// A target, or what looks like one in an earlier revision.
struct Site<'a> {
    /// The file's present path; empty if it is gone.
    file: &'a str,
    /// The name of its method, and the parameters.
    method: (String, String),
    /// Its own code and the conditions around it.
    code: Vec<String>,
}

/// Indices into `Project::throws`.
pub(super) fn added_throws(project: &Project, changes: &Changes) -> Result<BTreeSet<usize>> {
    let file_of = |throw: usize| &project.symbols[project.throws[throw].file];
    let throws = (0..project.throws.len()).filter(|&throw| changes.include(&file_of(throw).path));
    let mut new: Vec<_> = throws
        .map(|throw| (throw, Site::new(&file_of(throw).path, &file_of(throw).syntax, project.statement(throw))))
        .collect();
    // Of two that read the same, the old one is that whose lines Git finds unchanged.
    new.sort_by_key(|(throw, site)| changes.touch(site.file, project.lines(*throw)));
    let names: HashSet<_> =
        new.iter().map(|&(throw, _)| kind_and_name(&file_of(throw).syntax, project.statement(throw))).collect();

    let mut old = Vec::new();
    for (earlier, present) in changes.earlier_files().filter(|_| !new.is_empty()) {
        let encoding = project.encodings.get(present).map(String::as_str);
        let Ok(syntax) = Syntax::parse(decode(&changes.earlier_text(earlier)?, encoding)) else { continue };
        let nodes = syntax.root().descendants().map(|(node, _)| node);
        let nodes = nodes.filter(|&node| names.contains(&kind_and_name(&syntax, node)));
        old.extend(nodes.map(|node| Site::new(present, &syntax, node)));
    }
    // In its place; in a method that has moved to another file; or moved within its file.
    let places: [fn(&Site, &Site) -> bool; 3] =
        [|a, b| a.file == b.file && a.method == b.method, |a, b| a.method == b.method, |a, b| a.file == b.file];
    for is_near in places {
        new.retain(|(_, site)| {
            let same = old.iter().position(|own| is_near(own, site) && own.code == site.code);
            same.map(|at| old.swap_remove(at)).is_none()
        });
    }
    Ok(new.into_iter().map(|(throw, _)| throw).collect())
}

fn kind_and_name<'s>(syntax: &'s Syntax, node: Node) -> (u16, &'s str) {
    (node.kind_id(), syntax.field_text(node, "name"))
}

impl<'a> Site<'a> {
    fn new(file: &'a str, syntax: &Syntax, node: Node) -> Self {
        let field = |owner: Node, name: &str| owner.field(name).map(|part| tokens(syntax, part)).unwrap_or_default();
        let (mut code, mut method, mut inner) = (vec![tokens(syntax, node)], Default::default(), node);
        code.extend(early_exit_before(node).map(|exit| field(exit, "condition")));
        while let Some(outer) = inner.parent().filter(|outer| !is_class_declaration(outer.kind())) {
            let is_in = |name| outer.field(name) == Some(inner);
            match outer.kind() {
                "if_statement" if is_in("alternative") => code.push(format!("!{}", field(outer, "condition"))),
                "if_statement" | "while_statement" | "for_statement" | "switch_expression" if !is_in("condition") => {
                    code.push(field(outer, "condition"));
                }
                "ternary_expression" if !is_in("condition") => code.push(field(outer, "condition")),
                "switch_block_statement_group" | "switch_rule" | "catch_clause" => {
                    let heads = outer.parts().into_iter();
                    let heads = heads.filter(|part| matches!(part.kind(), "switch_label" | "catch_formal_parameter"));
                    code.extend(heads.map(|head| tokens(syntax, head)));
                }
                "formal_parameter" => code.push(field(outer, "name")),
                "field_declaration" => {
                    code.extend(outer.fields("declarator").into_iter().map(|own| field(own, "name")))
                }
                "method_declaration" | "constructor_declaration" | "compact_constructor_declaration" => {
                    method = (field(outer, "name"), field(outer, "parameters"));
                    break;
                }
                _ => {}
            }
            inner = outer;
        }
        Self { file, method, code }
    }
}

/// In `if (isValid) return; throw ...`, the `if` is the throw's guard.
fn early_exit_before(throw: Node) -> Option<Node> {
    let mut earlier = std::iter::successors(throw.prev_named_sibling(), Node::prev_named_sibling);
    let earlier = earlier.find(|node| !node.is_extra()).filter(|_| throw.kind() == "throw_statement")?;
    let body = earlier.field("consequence")?;
    let last = if body.kind() == "block" { body.parts().pop()? } else { body };
    matches!(last.kind(), "return_statement" | "continue_statement" | "break_statement").then_some(earlier)
}

/// Without layout and comments.
fn tokens(syntax: &Syntax, node: Node) -> String {
    let leaves = node.descendants().map(|(part, _)| part).filter(|part| part.child_count() == 0 && !part.is_extra());
    leaves.flat_map(|leaf| syntax.text_of(leaf).lines().map(str::trim_start)).collect::<Vec<_>>().join(" ")
}
