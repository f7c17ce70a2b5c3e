//! Guards: under what condition, on the values at a method's start, each call and throw in it is reached.
//!
//! Each method is run once on symbols, callees first. What cannot be said in those terms is an unknown, and
//! conditions on unknowns are left out at the very end, so that a guard stays true whenever its throw is reached.

mod calls;
mod failure;
mod flow;
mod library;
mod localize;
mod loops;
mod print;
mod reachability;
mod simplify;
mod state;
mod values;

pub(crate) use library::is_pure as only_reads;
pub(crate) use localize::localize;
pub(crate) use print::{print_guard, string_literal, type_name};
pub(crate) use reachability::Reachability;
pub(crate) use simplify::simplify;
pub(crate) use state::Heap;

use super::code::{Body, Call, Expr, Op, Operator};
use super::symbols::{MethodId, Symbols, Type};
use super::syntax::Position;
use calls::Substitution;

/// What a caller needs to know of a method.
pub(crate) struct Summary {
    /// When it returns normally.
    pub completes: Expr,
    /// When it throws, for each type.
    pub throws: Vec<(Type, Expr)>,
    pub returns: Option<Expr>,
    pub effects: Heap,
    /// It changes nothing that existed before the call.
    pub is_pure: bool,
    /// It runs code that we cannot see, which may throw.
    pub may_fail: bool,
}

/// A call or a throw, and the way to it from the start of its method.
pub(crate) struct Site {
    pub at: Position,
    /// With its operands as terms; `None` for a throw, and for the failure of a library's check.
    pub call: Option<(Call, Vec<Expr>)>,
    /// What the `try` statements around it catch for good.
    pub caught: Vec<Type>,
    reach: Vec<Expr>,
    /// The loops around it that run through a known domain, innermost first.
    loops: Vec<Iteration>,
    heap: Heap,
}

#[derive(Clone)]
struct Iteration {
    /// How many conditions were collected outside the loop.
    depth: usize,
    variable: Expr,
    domain: Expr,
    /// Each way in which an iteration can be the last.
    leaves: Vec<Expr>,
}

impl Iteration {
    /// Whether an iteration meets `test` before the loop is left in another way.
    fn search(&self, test: Expr) -> Expr {
        let ways = test.chain(Operator::Or);
        let others = self.leaves.iter().filter(|&way| *way != test && !ways.contains(way));
        let stops = others.fold(Expr::boolean(false), |any, way| any.or(way));
        Expr::fold(Op::Search, vec![self.variable.clone(), self.domain.clone(), stops, test], Type::BOOLEAN)
    }
}

pub(crate) struct Analysis {
    pub summary: Summary,
    pub sites: Vec<Site>,
}

/// The analysis of each method of the code under test.
pub(crate) struct Analyses(Vec<Option<Analysis>>);

impl Analyses {
    pub fn new(symbols: &Symbols, bodies: &[Body]) -> Self {
        let mut analyses = Self(bodies.iter().map(|_| None).collect());
        let mut started = vec![false; bodies.len()];
        // Depth first without recursion, since a chain of calls can be of any length.
        let mut pending: Vec<_> = (0..bodies.len()).rev().map(|method| (MethodId(method), false)).collect();
        while let Some((method, callees_done)) = pending.pop() {
            if callees_done {
                analyses.0[method.0] = Some(flow::analyse(symbols, &analyses, method, &bodies[method.0]));
            } else if symbols.is_main(symbols[method].class) && !std::mem::replace(&mut started[method.0], true) {
                pending.push((method, true));
                pending.extend(bodies[method.0].calls.iter().filter_map(|call| Some((call.method?, false))));
            }
        }
        analyses
    }

    /// `None` outside the code under test, and during a recursive call.
    pub fn summary(&self, method: MethodId) -> Option<&Summary> {
        self.0[method.0].as_ref().map(|analysis| &analysis.summary)
    }

    /// The method of the project that a call is sure to run.
    pub fn sure_callee(&self, symbols: &Symbols, call: &Call) -> Option<MethodId> {
        calls::exact_summary(symbols, self, call).and(call.method)
    }

    pub fn sites(&self, method: MethodId) -> &[Site] {
        self.0[method.0].as_ref().map_or(&[], |analysis| &analysis.sites)
    }

    /// The conditions under which a call at `site` enters `callee` with `inner` true. `None` if it never does.
    pub fn through_call(&self, symbols: &Symbols, site: &Site, callee: MethodId, inner: &[Expr]) -> Option<Vec<Expr>> {
        let (call, operands) = site.call.as_ref()?;
        let (mut operands, mut conditions) = (operands.clone(), Vec::new());
        if call.method != Some(callee) {
            let (receiver, class) = (operands.first()?.uncast().clone(), symbols[callee].class);
            let is_exact = matches!(&receiver.op, Op::Call(call) if call.creates);
            if !receiver.ty.class().is_some_and(|known| symbols.inherits(known, class)) {
                let is_possible = receiver.ty.class().is_none_or(|known| symbols.inherits(class, known));
                let own = receiver
                    .ty
                    .class()
                    .map(|known| symbols.bindings(&symbols.this_type(class), known))
                    .unwrap_or_default();
                let differs = |((_, own), given): (&(_, Type), &Type)| matches!((own, given), (Type::Class(a, _), Type::Class(b, _)) if a != b);
                if is_exact || !is_possible || own.iter().zip(receiver.ty.arguments()).any(differs) {
                    return None;
                }
                conditions.push(Expr::fold(Op::InstanceOf(Type::raw(class)), vec![receiver.clone()], Type::BOOLEAN));
                operands[0] = Expr::fold(Op::Cast { implicit: false }, vec![receiver], Type::raw(class));
            }
            for (argument, parameter) in operands[1..].iter_mut().zip(&symbols[callee].parameters) {
                if !symbols.is_subtype(&argument.uncast().ty, &parameter.ty) {
                    let classes = argument.uncast().ty.class().zip(parameter.ty.class());
                    let are_unrelated = |(given, wanted)| {
                        !symbols.inherits(wanted, given)
                            && !symbols.is_interface(given)
                            && !symbols.is_interface(wanted)
                    };
                    if classes.is_some_and(are_unrelated) {
                        return None;
                    }
                    *argument = Expr::fold(Op::Cast { implicit: false }, vec![argument.clone()], parameter.ty.erased());
                }
            }
        }
        let made = Expr::new(Op::Call(call.clone()), operands, Type::raw(symbols[callee].class));
        let substitution = Substitution::new(symbols, self, &site.heap, &made);
        conditions.extend(inner.iter().map(|condition| substitution.apply(condition)));
        site.conditions(conditions)
    }
}

impl Site {
    /// The conditions for getting here with `inner` true as well, outermost first. `None` if they cannot all hold.
    pub fn conditions(&self, inner: Vec<Expr>) -> Option<Vec<Expr>> {
        let mut conditions = [self.reach.clone(), inner].concat();
        for iteration in &self.loops {
            let test = Expr::all(&conditions.split_off(iteration.depth));
            conditions.push(iteration.search(test));
        }
        simplify(&conditions)
    }
}
