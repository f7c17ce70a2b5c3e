//! Makes a model's verified test read as a person's would. Each step is kept only if the test is still verified.

use exlong_base::Result;

use super::{Checked, Checker, Parts, Proposal};
use crate::analysis::guard::string_literal;
use crate::analysis::source::Import;
use crate::verify::jvm::Thrown;

/// Each costs a check, and a set-up longer than this is rarely mere clutter.
const MOST_REMOVALS: usize = 8;

impl Checker {
    pub fn check_and_polish(&mut self, proposal: Proposal) -> Result<Checked> {
        let first = self.check(proposal)?;
        let Proposal { spec, draft, .. } = &first.proposal;
        let thrown = first.verdict.as_ref().and_then(|verdict| verdict.thrown.as_ref());
        let Some(thrown) = thrown.filter(|_| first.is_verified()) else { return Ok(first) };
        // Our phrasing must not check less than the model's did.
        let is_message_lost = |parts: &Parts| parts.expected.message.is_none() && draft.method.contains("Message(");
        let mut readings = first.readings(thrown);
        readings.retain(|parts| !is_message_lost(parts) && !draft.method.contains("Cause("));

        let mut verified = |parts: &Parts, has_fixture: bool| {
            let proposal = Proposal { draft: spec.phrase(parts), has_fixture, ..first.proposal.clone() };
            let is_same = (&proposal.draft, has_fixture) == (draft, first.proposal.has_fixture);
            let checked = if is_same { Ok(first.clone()) } else { self.check(proposal) };
            checked.map(|checked| checked.is_verified().then_some(checked))
        };
        for mut parts in readings {
            let Some(mut best) = verified(&parts, first.proposal.has_fixture)? else { continue };
            for at in (0..parts.set_up.len()).rev().take(MOST_REMOVALS) {
                let mut shorter = parts.clone();
                shorter.set_up.remove(at);
                if !parts.needs_declaration(at)
                    && let Some(checked) = verified(&shorter, best.proposal.has_fixture)?
                {
                    (parts, best) = (shorter, checked);
                }
            }
            if best.proposal.has_fixture {
                best = verified(&parts, false)?.unwrap_or(best);
            }
            if parts.throws.take().is_some() {
                best = verified(&parts, best.proposal.has_fixture)?.unwrap_or(best);
            }
            return Ok(best);
        }
        Ok(first)
    }
}

impl Checked {
    /// The test, cut after each call of the entry and asserting what the target was seen to throw.
    pub(super) fn readings(&self, thrown: &Thrown) -> Vec<Parts> {
        const MOST_READINGS: usize = 3;
        let Proposal { spec, draft, .. } = &self.proposal;
        let (top_level, nested) = thrown.class.split_at(thrown.class.find('$').unwrap_or(thrown.class.len()));
        let import = Import::single(top_level, false);
        let exception = format!("{}{}", import.simple_name(), nested.replace('$', "."));
        let mut readings = Parts::around_calls(draft, &spec.callee, &exception);
        readings.truncate(MOST_READINGS);
        for parts in &mut readings {
            parts.expected.message =
                thrown.message.as_ref().filter(|own| spec.constants.contains(own)).map(|own| string_literal(own));
            parts.imports.retain(|other| !other.names(import.simple_name()));
            parts.imports.push(import.clone());
        }
        readings
    }
}
