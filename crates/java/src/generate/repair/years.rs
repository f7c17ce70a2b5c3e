//! Years in a test, written so that they move with the clock.

use crate::analysis::source::Import;
use crate::analysis::syntax::NodeExt;
use crate::analysis::text::Edit;
use crate::generate::edit::{Draft, ParsedMethod};

/// Further from the present than a lifetime and more, a number is taken for no year.
const MOST_YEARS_APART: i32 = 200;

/// `None` if it names no year.
pub(super) fn made_relative(draft: &Draft, present: i32) -> Option<Draft> {
    let method = ParsedMethod::new(&draft.method).ok()?;
    let nodes = method.node().field("body")?.descendants().map(|(node, _)| node);
    let edits = nodes.filter(|node| node.kind() == "decimal_integer_literal").filter_map(|node| {
        let apart = method.syntax.text_of(node).trim_end_matches(['l', 'L']).parse::<i32>().ok()? - present;
        let stands_alone = matches!(node.parent()?.kind(), "argument_list" | "variable_declarator");
        let sum = format!("Year.now().getValue() {} {}", if apart < 0 { '-' } else { '+' }, apart.abs());
        let text = match apart {
            0 => "Year.now().getValue()".into(),
            _ if stands_alone => sum,
            _ => format!("({sum})"),
        };
        (apart.abs() <= MOST_YEARS_APART).then(|| Edit { range: node.byte_range(), text })
    });
    let edits: Vec<_> = edits.collect();
    let imports = draft.imports.iter().cloned().chain([Import::single("java.time.Year", false)]);
    (!edits.is_empty()).then(|| Draft::new(method.edited(&edits), imports))
}
