//! Loops. One that runs through a known domain gives a search of it; of any other, only the first test is kept.

use super::Iteration;
use super::flow::{Flow, Jump};
use super::state::State;
use crate::analysis::code::{Expr, Lambda, LocalId, Loop, LoopKind, Op, Operator, Statement};
use crate::analysis::symbols::{Name, Type};
use crate::analysis::syntax::Position;

/// What loops and `forEach` have in common.
struct Repetition<'a> {
    body: &'a Statement,
    label: Option<&'a Name>,
    /// The body is a lambda's, in which `return` ends one iteration.
    is_lambda: bool,
    /// What runs between iterations.
    between: Vec<&'a Expr>,
    at: Position,
}

impl Flow<'_> {
    pub fn repeat(&mut self, code: &Loop) {
        let mut repetition = Repetition {
            body: &code.body,
            label: code.label.as_ref(),
            is_lambda: false,
            between: code.update.iter().collect(),
            at: code.at,
        };
        let assigned = [code.assigned.as_slice(), &code.updated].concat();
        match &code.kind {
            LoopKind::Each(variable, source) => {
                let source = self.value(source);
                self.each(&repetition, *variable, source, &assigned);
            }
            LoopKind::DoWhile(test) => {
                repetition.between.push(test);
                self.forget_effects(&repetition, &assigned);
                self.iterate(&repetition, &Expr::boolean(true), None, test.truth() == Some(true));
            }
            LoopKind::While(test) => {
                repetition.between.push(test);
                let first_test = self.value(test);
                let start =
                    self.counter(code).and_then(|counter| Some((counter, self.state.locals.get(counter)?.clone()?)));
                self.forget_effects(&repetition, &assigned);
                let domain = start.and_then(|(counter, start)| Some((counter, self.range(test, counter, start)?)));
                let enters = if domain.is_some() { Expr::boolean(true) } else { first_test };
                self.iterate(&repetition, &enters, domain, test.truth() == Some(true));
            }
        }
    }

    /// `source.forEach(lambda)`
    pub fn for_each(&mut self, source: Expr, lambda: &Lambda) {
        let repetition =
            Repetition { body: &lambda.body, label: None, is_lambda: true, between: Vec::new(), at: lambda.at };
        self.each(&repetition, lambda.parameters[0], source, &[]);
    }

    fn each(&mut self, repetition: &Repetition, variable: LocalId, source: Expr, assigned: &[LocalId]) {
        self.forget(&[variable]);
        self.forget_effects(repetition, assigned);
        let is_listable = source.ty.element().is_some() || self.symbols.is_a(&source.ty, "Iterable");
        if is_listable && !source.has_unknown && !self.state.heap.touches(&source) {
            self.iterate(repetition, &Expr::boolean(true), Some((variable, source)), false);
        } else {
            let enters = self.unknown(&Type::BOOLEAN);
            self.iterate(repetition, &enters, None, false);
        }
    }

    /// The `int` that the update alone changes, by adding one.
    fn counter(&self, code: &Loop) -> Option<LocalId> {
        code.update.iter().find_map(|update| match (&update.op, update.operands.as_slice()) {
            (Op::Assign { operator: Some(Operator::Add), .. }, [counter, step])
                if *step == Expr::int(1) && counter.ty == Type::INT =>
            {
                if let Op::Local(local) = counter.op {
                    Some(local).filter(|local| !code.assigned.contains(local))
                } else {
                    None
                }
            }
            _ => None,
        })
    }

    /// The values of a counter that is tested against a limit which the loop leaves alone.
    fn range(&mut self, test: &Expr, counter: LocalId, start: Expr) -> Option<Expr> {
        let Op::Binary(operator @ (Operator::Less | Operator::LessOrEqual)) = test.op else { return None };
        if !matches!(test.operands[0].op, Op::Local(local) if local == counter) {
            return None;
        }
        let limit = self.dry_run(|flow| flow.value(&test.operands[1])).0;
        let range =
            Expr::new(Op::Range { closed: operator == Operator::LessOrEqual }, vec![start, limit], Type::INT.array());
        (range.operands[1].ty == Type::INT && !range.has_unknown).then_some(range)
    }

    /// Runs code and then undoes it, giving its result and the states in which it ended.
    fn dry_run<T>(&mut self, run: impl FnOnce(&mut Self) -> T) -> (T, Vec<State>) {
        let (before, mark) = (self.state.clone(), self.exits.len());
        let was_dry_run = std::mem::replace(&mut self.is_dry_run, true);
        let result = run(self);
        self.is_dry_run = was_dry_run;
        let ends = self.exits.drain(mark..).filter(|exit| !matches!(exit.jump, Jump::Throw(_))).map(|exit| exit.state);
        (result, ends.chain([std::mem::replace(&mut self.state, before)]).collect())
    }

    /// Makes unknown all that an iteration may change.
    fn forget_effects(&mut self, repetition: &Repetition, assigned: &[LocalId]) {
        self.forget(assigned);
        let once = |flow: &mut Self| {
            let start = flow.state.clone();
            flow.run(repetition.body);
            flow.leave(Jump::Continue(None), None);
            flow.state = start;
            repetition.between.iter().for_each(|code| drop(flow.value(code)));
        };
        for end in self.dry_run(once).1 {
            self.forget_changes(&end.heap);
        }
    }

    fn iterate(&mut self, repetition: &Repetition, enters: &Expr, domain: Option<(LocalId, Expr)>, is_endless: bool) {
        if self.is_dry_run || !self.state.is_live {
            return;
        }
        let (before, mark, first_site) = (self.state.clone(), self.exits.len(), self.sites.len());
        let depth = before.reach.len();
        self.state.assume(enters);
        let domain = domain.map(|(local, domain)| {
            let declared = &self.body.locals[local];
            let ty = Some(self.symbols.element_type(&domain.ty))
                .filter(|ty| *ty != Type::Unknown)
                .unwrap_or(declared.ty.clone());
            let variable = Expr::leaf(Op::Bound(repetition.at.offset.into(), declared.name.clone()), ty);
            self.state.set(local, variable.converted(&declared.ty));
            (variable, domain)
        });
        self.run(repetition.body);
        let is_own = |label: &Option<Name>| label.is_none() || label.as_ref() == repetition.label;
        self.arrive(mark, |jump| {
            matches!(jump, Jump::Continue(label) if is_own(label))
                || (repetition.is_lambda && matches!(jump, Jump::Return))
        });
        if domain.is_none() && self.state.is_live {
            repetition.between.iter().for_each(|code| drop(self.value(code)));
        }

        let mut exits = self.exits.split_off(mark);
        let leaves = exits.iter().map(|exit| exit.state.reach_since(depth)).collect();
        let iteration = domain.map(|(variable, domain)| Iteration { depth, variable, domain, leaves });
        let count = exits.len();
        exits.retain(|exit| !matches!(&exit.jump, Jump::Break(label) if is_own(label)));
        let mut escapes = exits.iter().fold(Expr::boolean(false), |any, exit| any.or(&exit.state.reach_since(depth)));
        if let Some(iteration) = &iteration {
            escapes = iteration.search(escapes);
            self.sites[first_site..].iter_mut().for_each(|site| site.loops.push(iteration.clone()));
            for exit in &mut exits {
                let found = iteration.search(exit.state.reach_since(depth));
                exit.state = before.clone();
                exit.state.assume(&found);
                let varies = |value: &Expr| value.any(&mut |part| *part == iteration.variable);
                exit.value =
                    exit.value.take().map(|value| if varies(&value) { self.unknown(&value.ty) } else { value });
            }
        }
        self.state = before;
        self.state.assume(&escapes.not());
        self.state.is_live &= !is_endless || exits.len() < count;
        self.exits.extend(exits);
    }
}
