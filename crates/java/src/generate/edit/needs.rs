//! The fields, set-up and runner that new tests need of their class.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use tree_sitter::Node;

use super::Draft;
use super::imports::Merger;
use crate::analysis::source::Import;
use crate::analysis::syntax::{NodeExt, Syntax};
use crate::analysis::text::Edit;

const START: &str = "class $ { ";
const END: &str = "\n}";

/// What a test needs its class to have. The class gets each once, however many of its tests need it.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct ClassNeeds {
    /// It would change how the tests run that an existing class has.
    pub is_fixture: bool,
    pub annotation: Option<String>,
    /// Fields and methods, each from column 0.
    pub members: Vec<String>,
    pub imports: BTreeSet<Import>,
}

/// The members that `class` lacks, and the edit that annotates it.
pub(super) fn missing(
    syntax: &Syntax,
    class: Node,
    drafts: &[&Draft],
    imports: &mut Merger<impl Fn(&str) -> bool>,
) -> Result<(Vec<String>, Option<Edit>), String> {
    let mut taken: BTreeSet<_> = class.members().into_iter().map(|old| name_of(syntax, old).to_owned()).collect();
    let (mut members, mut annotation) = (Vec::new(), None);
    // Where two differ, as a set-up that also builds a MockMvc does, the larger serves both.
    let mut needs: Vec<_> = drafts.iter().map(|draft| &draft.needs).collect();
    needs.sort_by_key(|own| std::cmp::Reverse(own.members.len()));
    for own in needs {
        for member in &own.members {
            let parsed = Syntax::parse(format!("{START}{member}{END}"))?;
            let declared = parsed.node(&parsed.classes[0]).members().pop().ok_or("a member is not Java")?;
            if taken.insert(name_of(&parsed, declared).to_owned()) {
                let text = imports.admit_all(&parsed, &own.imports);
                members.push(text[START.len()..text.len() - END.len()].to_owned());
            }
        }
        let is_there = |text: &&String| syntax.annotations(class).iter().any(|old| text[1..].starts_with(old));
        if let Some(text) = own.annotation.as_ref().filter(|text| annotation.is_none() && !is_there(text)) {
            let text = imports.admit_all(&Syntax::parse(format!("{text}\n{START}{END}"))?, &own.imports);
            annotation = Some(Edit::insert(class.start_byte(), &text[..text.len() - START.len() - END.len()]));
        }
    }
    Ok((members, annotation))
}

/// Of a method or a field.
fn name_of<'s>(syntax: &'s Syntax, member: Node) -> &'s str {
    syntax.field_text(member.field("declarator").unwrap_or(member), "name")
}
