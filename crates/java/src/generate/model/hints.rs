//! The comments of a scaffold. Our adapter was trained on them, so a change here calls for training again.

use super::scaffold::parameter_list;
use crate::Project;
use crate::analysis::code::{Expr, Op, Operator};
use crate::analysis::guard::{localize, print_guard};
use crate::analysis::symbols::{MethodId, Symbols, Type};

/// A longer condition only distracts a small model.
const LONGEST_GUARD: usize = 160;
const LONGEST_NOTE: usize = 70;

/// What a model is told of one guard.
pub(super) struct Hints<'a> {
    project: &'a Project,
    entry: MethodId,
    guard: Vec<Expr>,
    /// The parameters that the guard needs to be there.
    pub not_null: Vec<usize>,
}

impl<'a> Hints<'a> {
    pub fn new(project: &'a Project, entry: MethodId, guard: &[Expr]) -> Self {
        let not_null = guard.iter().filter_map(parameter_not_null).collect();
        Self { project, entry, guard: readable(&project.symbols, guard), not_null }
    }

    pub fn whole(&self) -> Option<String> {
        self.last_of(self.entry, &self.guard, LONGEST_GUARD).map(|guard| format!("// throws when {guard}"))
    }

    /// To stand just before that parameter's value.
    pub fn on_parameter(&self, parameter: usize) -> Option<String> {
        let is_about = |term: &&Expr| term.any(&mut |part| matches!(part.op, Op::Local(local) if local == parameter));
        let own: Vec<_> = self.guard.iter().filter(is_about).cloned().collect();
        let name = &self.project.symbols[self.entry].parameters[parameter].name;
        self.last_of(self.entry, &own, LONGEST_GUARD).map(|condition| format!("// choose {name} so that {condition}"))
    }

    /// What a constructor or a set-up call needs, and what it does to the fields that `conditions` read.
    pub fn on_call(&self, method: MethodId, conditions: &[Expr]) -> Option<String> {
        let Project { symbols, analyses, bodies, .. } = self.project;
        let (own, summary) = (&symbols[method], analyses.summary(method)?);
        let needs = localize(symbols, analyses, (method, &bodies[method.0]), &summary.completes.chain(Operator::And));
        let reads_argument = |term: &Expr| term.any(&mut |part| matches!(part.op, Op::Local(_)));
        let mut needs = readable(symbols, &needs.unwrap_or_default());
        needs.retain(|term| reads_argument(term) && not_null(term).is_none());

        let is_read = |place: &Expr| conditions.iter().any(|term| term.any(&mut |part| part == place));
        // What every new object starts with is no help in choosing.
        let helps = |value: &Expr| reads_argument(value) || !own.is_constructor() && value.constant().is_some();
        let sets: Vec<_> = (summary.effects.written.iter())
            .filter(|(place, value)| is_read(place) && !value.has_unknown && helps(value))
            .map(|(place, value)| vec![place.clone(), with_values(symbols, value)])
            .map(|sides| Expr::new(Op::Binary(Operator::Equal), sides, Type::BOOLEAN))
            .collect();

        let said = [("needs", needs), ("makes", sets)].into_iter().filter_map(|(verb, terms)| {
            self.last_of(method, &terms, LONGEST_NOTE).map(|condition| format!(" {verb} {condition}"))
        });
        let said = said.collect::<Vec<_>>().join(" and");
        let name = if own.is_constructor() { format!("new {}", symbols[own.class].name) } else { own.name.to_string() };
        (!said.is_empty()).then(|| format!("// {name}{}{said}", parameter_list(self.project, method)))
    }

    /// As many conjuncts as fit. The last are the nearest to the throw, so they come first.
    fn last_of(&self, method: MethodId, terms: &[Expr], room: usize) -> Option<String> {
        let print = |terms: &[Expr]| print_guard(&self.project.symbols, method, terms);
        let kept = terms.iter().rev().fold(Vec::new(), |kept, term| {
            let more = [std::slice::from_ref(term), &kept].concat();
            if print(&more).len() <= room { more } else { kept }
        });
        (!kept.is_empty()).then(|| print(&kept))
    }
}

/// A small model that reads `x != null` writes null. So the mask sees to those, and the comments omit them.
fn readable(symbols: &Symbols, conjuncts: &[Expr]) -> Vec<Expr> {
    let shown = conjuncts.iter().filter(|term| parameter_not_null(term).is_none());
    shown.map(|term| with_values(symbols, term)).collect()
}

/// The model cannot look up what the project's constants stand for.
fn with_values(symbols: &Symbols, term: &Expr) -> Expr {
    match &term.op {
        Op::Field(field, Some(value))
            if !symbols[*field].is_enum_constant && symbols.is_main(symbols[*field].class) =>
        {
            Expr::literal(value.clone(), &term.ty)
        }
        _ => term.map(|operand| with_values(symbols, operand)),
    }
}

/// The `x` of `x != null`.
fn not_null(term: &Expr) -> Option<&Expr> {
    match (&term.op, term.operands.as_slice()) {
        (Op::Binary(Operator::NotEqual), [left, right]) if right.is_null() == Some(true) => Some(left.uncast()),
        _ => None,
    }
}

fn parameter_not_null(term: &Expr) -> Option<usize> {
    if let Op::Local(parameter) = not_null(term)?.op { Some(parameter) } else { None }
}
