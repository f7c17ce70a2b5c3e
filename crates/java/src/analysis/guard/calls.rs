//! What a call does to the state, and how a callee's terms are said in its caller's.

use super::flow::{Exit, Flow, Jump};
use super::{Analyses, Heap, Summary, library};
use crate::analysis::checks::{library_check, unwraps};
use crate::analysis::code::{Call, Expr, Op, Operator};
use crate::analysis::symbols::{Symbols, Type};

/// How many calls deep a result is written out in place of the call.
const MAX_INLINING: usize = 3;

impl Flow<'_> {
    pub fn call(&mut self, call: &Call, code: &Expr) -> Expr {
        let symbols = self.symbols;
        if let ("forEach", [source, action]) = (&*call.name, code.operands.as_slice())
            && let Op::Lambda(lambda) = &action.op
            && lambda.parameters.len() == 1
            && symbols.is_a(&source.ty, "Iterable")
        {
            let source = self.value(source);
            self.for_each(source, lambda);
            return self.unknown(&code.ty);
        }
        if unwraps(call, code) && exact_summary(symbols, self.analyses, call).is_none() {
            return self.unwrap(call, code);
        }
        let operands = code
            .operands
            .iter()
            .map(|operand| if call.creates { self.stored_value(operand) } else { self.value(operand) });
        let made = Expr::new(code.op.clone(), operands.collect(), code.ty.clone());
        let file = symbols.file_of(symbols[self.method].class);
        if let Some(check) = file.and_then(|file| library_check(symbols, file, call, code)) {
            return self.check(&check, call, &made);
        }
        if call.method.is_some_and(|method| symbols.is_main(symbols[method].class)) {
            self.record(call.at, Some((call.clone(), made.operands.clone())));
        }
        let heap = self.state.heap.clone();
        let substitution = Substitution::new(symbols, self.analyses, &heap, &made);
        match exact_summary(symbols, self.analyses, call) {
            Some(summary) => self.apply(summary, &substitution),
            None => self.apply_unseen(call, &made),
        }
        substitution.result(&made, 0).unwrap_or_else(|| self.unknown(&code.ty))
    }

    fn throw_if(&mut self, exception: Type, condition: &Expr) {
        let mut state = self.state.clone();
        state.assume(condition);
        if state.is_live {
            self.exits.push(Exit { jump: Jump::Throw(exception), state, value: None });
        }
    }

    fn apply(&mut self, summary: &Summary, substitution: &Substitution) {
        self.blind_calls += usize::from(summary.may_fail);
        if !self.is_dry_run {
            summary
                .throws
                .iter()
                .for_each(|(exception, when)| self.throw_if(exception.clone(), &substitution.apply(when)));
            substitution
                .apply(&summary.completes)
                .chain(Operator::And)
                .iter()
                .for_each(|holds| self.state.assume(holds));
        }
        if !summary.is_pure {
            for object in &summary.effects.disturbed {
                self.state.heap.scramble(&substitution.apply(object), self.symbols);
            }
            for (place, value) in &summary.effects.written {
                self.state.heap.write(place.map(|object| substitution.apply(object)), substitution.apply(value));
            }
        }
    }

    fn apply_unseen(&mut self, call: &Call, made: &Expr) {
        let symbols = self.symbols;
        self.blind_calls += usize::from(library::may_fail(symbols, call, made));
        if is_pure(symbols, self.analyses, call, made) || call.name.starts_with('<') {
            return;
        }
        let (receiver, arguments) = made.call_parts();
        let is_ours = call.method.is_some_and(|method| symbols.is_main(symbols[method].class));
        let arguments = if is_ours { arguments.iter().collect() } else { library::changed_arguments(call, made) };
        for object in
            receiver.into_iter().chain(arguments).filter(|object| !library::is_immutable(symbols, &object.uncast().ty))
        {
            self.state.heap.scramble(object, symbols);
        }
    }
}

/// The summary of the code that the call is sure to run.
pub(super) fn exact_summary<'a>(symbols: &Symbols, analyses: &'a Analyses, call: &Call) -> Option<&'a Summary> {
    let method = &symbols[call.method?];
    let has_code = method.span.is_some() || !method.modifiers.is_static || !method.null_checks.is_empty();
    let is_sure = has_code
        && !method.is_compiled
        && !method.modifiers.is_abstract
        && (!call.is_virtual || method.overriders.is_empty());
    analyses.summary(call.method?).filter(|_| is_sure)
}

fn is_pure(symbols: &Symbols, analyses: &Analyses, call: &Call, made: &Expr) -> bool {
    exact_summary(symbols, analyses, call)
        .map_or_else(|| library::is_pure(symbols, call, made), |summary| summary.is_pure)
}

/// Says a callee's terms in the terms of one call of it.
pub(super) struct Substitution<'a> {
    symbols: &'a Symbols,
    analyses: &'a Analyses,
    /// As it is just before the call.
    heap: &'a Heap,
    call: &'a Expr,
    depth: usize,
}

impl<'a> Substitution<'a> {
    pub fn new(symbols: &'a Symbols, analyses: &'a Analyses, heap: &'a Heap, call: &'a Expr) -> Self {
        Self { symbols, analyses, heap, call, depth: 0 }
    }

    pub fn apply(&self, term: &Expr) -> Expr {
        let Op::Call(call) = &self.call.op else { return term.clone() };
        let (receiver, arguments) = self.call.call_parts();
        let unknown = || Expr::unknown((term.fingerprint, call.at, self.call.fingerprint), term.ty.clone());
        let applied = match &term.op {
            Op::This if call.creates => Some(self.call.clone()),
            Op::This => receiver.cloned(),
            Op::Outer => receiver.filter(|receiver| matches!(receiver.op, Op::This)).map(|_| term.clone()),
            Op::Local(parameter) => arguments.get(*parameter).cloned(),
            Op::Unknown(_) => None,
            Op::Bound(_, name) => Some(Expr::leaf(Op::Bound(unknown().fingerprint, name.clone()), term.ty.clone())),
            Op::Field(..) | Op::Member(_) | Op::Index => {
                self.heap.read(&term.map(|operand| self.apply(operand)), self.symbols)
            }
            Op::Call(inner) if !inner.creates => self.result(&term.map(|operand| self.apply(operand)), self.depth),
            Op::Search => Some(term.map(|operand| self.apply(operand)))
                .filter(|search| !matches!(search.op, Op::Search) || !self.heap.touches(&search.operands[1])),
            _ => Some(term.map(|operand| self.apply(operand))),
        };
        applied.unwrap_or_else(unknown)
    }

    /// The value of a call made now: the call itself, if it would have given the same at the start of the method.
    fn result(&self, made: &Expr, depth: usize) -> Option<Expr> {
        let Op::Call(call) = &made.op else { return Some(made.clone()) };
        let (symbols, heap) = (self.symbols, self.heap);
        let owner = call.method.map(|method| symbols[method].class);
        let changed_static = |(place, _): &(Expr, Expr)| matches!(place.op, Op::Field(field, _) if place.operands.is_empty() && Some(symbols[field].class) == owner);
        let is_stale =
            made.operands.iter().any(|operand| heap.touches(operand)) || heap.written.iter().any(changed_static);
        let is_super = call.has_receiver && !call.is_virtual && matches!(made.operands[0].op, Op::This);
        if !is_stale && !is_super && (call.creates || is_pure(symbols, self.analyses, call, made)) {
            return Some(Expr::fold(made.op.clone(), made.operands.clone(), made.ty.clone()));
        }
        match exact_summary(symbols, self.analyses, call) {
            Some(summary) if depth < MAX_INLINING => {
                Some(Substitution { call: made, depth: depth + 1, ..*self }.apply(summary.returns.as_ref()?))
            }
            _ => library::result_of_change(symbols, call, made).filter(|_| !is_stale),
        }
    }
}
