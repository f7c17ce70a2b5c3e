//! Turns expressions into terms, applying their side effects to the state.

use super::flow::Flow;
use super::state::join_states;
use crate::analysis::code::{Expr, Lambda, Op, Operator};
use crate::analysis::symbols::Type;

impl Flow<'_> {
    pub fn value(&mut self, code: &Expr) -> Expr {
        match (&code.op, code.operands.as_slice()) {
            (Op::Local(local), _) => {
                self.state.locals.get(*local).cloned().flatten().unwrap_or_else(|| self.unknown(&code.ty))
            }
            (Op::Field(_, Some(_)), _) => code.map(|object| self.value(object)),
            (Op::Field(..) | Op::Member(_) | Op::Index, _) => {
                let operands = self.values(&code.operands);
                self.read(code, operands)
            }
            (Op::Call(call), _) => self.call(call, code),
            (Op::Binary(Operator::And), [left, right]) => {
                let left = self.value(left);
                left.and(&self.either(&left, Some(right), None)[0])
            }
            (Op::Binary(Operator::Or), [left, right]) => {
                let left = self.value(left);
                left.or(&self.either(&left, None, Some(right))[1])
            }
            (Op::Conditional, [test, yes, no]) => {
                let test = self.value(test);
                let [yes, no] = self.either(&test, Some(yes), Some(no));
                Expr::fold(Op::Conditional, vec![test, yes, no], code.ty.clone())
            }
            (&Op::Assign { operator, gives_old }, [place, value]) => self.assign(place, value, operator, gives_old),
            (Op::Sequence, parts) => self.values(parts).pop().unwrap_or_else(|| self.unknown(&code.ty)),
            (Op::Lambda(lambda), _) => {
                self.maybe_run(lambda);
                self.unknown(&code.ty)
            }
            (Op::Switch(switch), _) => {
                self.switch(switch, true).map_or_else(|| self.unknown(&code.ty), |value| value.converted(&code.ty))
            }
            (_, []) => code.clone(),
            (op, operands) => Expr::fold(op.clone(), self.values(operands), code.ty.clone()),
        }
    }

    pub fn values(&mut self, codes: &[Expr]) -> Vec<Expr> {
        codes.iter().map(|code| self.value(code)).collect()
    }

    /// The value of something that is kept for later. If it is a lambda, this method does not run it.
    pub fn stored_value(&mut self, code: &Expr) -> Expr {
        if matches!(code.op, Op::Lambda(_)) { self.unknown(&code.ty) } else { self.value(code) }
    }

    fn read(&mut self, place: &Expr, operands: Vec<Expr>) -> Expr {
        let unfolded = Expr::new(place.op.clone(), operands, place.ty.clone());
        match self.state.heap.read(&unfolded, self.symbols) {
            Some(value) if value == unfolded => Expr::fold(value.op.clone(), value.operands.clone(), value.ty.clone()),
            Some(value) => value,
            None => self.unknown(&place.ty),
        }
    }

    /// Evaluates `yes` where `test` holds, and `no` where it does not.
    fn either(&mut self, test: &Expr, yes: Option<&Expr>, no: Option<&Expr>) -> [Expr; 2] {
        let has_effects = |code: &Expr| {
            code.any(&mut |part| matches!(part.op, Op::Call(_) | Op::Assign { .. } | Op::Switch(_) | Op::Lambda(_)))
        };
        let value = |flow: &mut Self, code: Option<&Expr>| code.map_or_else(|| test.clone(), |code| flow.value(code));
        if !yes.into_iter().chain(no).any(has_effects) {
            return [value(self, yes), value(self, no)];
        }
        let otherwise = self.split(test);
        let yes = value(self, yes);
        let after_yes = std::mem::replace(&mut self.state, otherwise);
        let no = value(self, no);
        self.state = join_states([after_yes, std::mem::take(&mut self.state)]);
        [yes, no]
    }

    fn assign(&mut self, place: &Expr, value: &Expr, operator: Option<Operator>, gives_old: bool) -> Expr {
        let operands = self.values(&place.operands);
        let is_local = matches!(place.op, Op::Local(_));
        let old = operator.map(|_| if is_local { self.value(place) } else { self.read(place, operands.clone()) });
        let mut new = if is_local { self.value(value) } else { self.stored_value(value) };
        if let Some((operator, old)) = operator.zip(old.clone()) {
            let numbers =
                self.symbols.unboxed(&old.ty).zip(self.symbols.unboxed(&new.ty)).filter(|_| old.ty != Type::BOOLEAN);
            let ty = numbers
                .map_or_else(|| place.ty.clone(), |(left, right)| Type::Primitive(operator.promoted(left, right)));
            new = Expr::fold(Op::Binary(operator), vec![old, new], ty);
            if place.ty.primitive().is_some() {
                new = Expr::fold(Op::Cast { implicit: false }, vec![new], place.ty.clone());
            }
        }
        match (&place.op, operands.first()) {
            (Op::Local(local), _) => self.state.set(*local, new.clone()),
            (Op::Field(..), _) => {
                self.state.heap.write(Expr::new(place.op.clone(), operands, place.ty.clone()), new.clone())
            }
            (_, Some(object)) => self.state.heap.disturb(object),
            _ => {}
        }
        old.filter(|_| gives_old).unwrap_or(new)
    }

    /// A lambda that is passed on may be run any number of times, with any arguments.
    fn maybe_run(&mut self, lambda: &Lambda) {
        let (before, mark) = (self.state.clone(), self.exits.len());
        let is_run = self.unknown(&Type::BOOLEAN);
        self.state.assume(&is_run);
        self.forget(&lambda.parameters);
        self.run(&lambda.body);
        let mut heaps: Vec<_> = self.exits.drain(mark..).map(|exit| exit.state.heap).collect();
        heaps.push(std::mem::replace(&mut self.state, before).heap);
        heaps.iter().for_each(|heap| self.forget_changes(heap));
        self.blind_calls += 1;
    }
}
