//! Simplifies each condition by those that are tested before it.

use crate::analysis::code::{Expr, Op, Operator};
use crate::analysis::symbols::Type;

/// The most nodes in a guard. Past it, the largest conditions but the last are left out.
const MAX_GUARD_SIZE: u32 = 1000;

/// The same conditions, each a single conjunct. `None` if they contradict each other.
pub(crate) fn simplify(conditions: &[Expr]) -> Option<Vec<Expr>> {
    let (mut facts, mut kept) = (Facts::default(), Vec::<Expr>::new());
    for condition in conditions.iter().flat_map(|condition| condition.chain(Operator::And)) {
        for part in facts.reduce(&condition).chain(Operator::And) {
            match part.truth() {
                Some(false) => return None,
                Some(true) => continue,
                None => facts.learn(&part),
            }
            kept.retain(|earlier| !is_implied(earlier, &part));
            kept.push(part);
        }
    }
    while kept.len() > 1 && kept.iter().map(|part| part.size).sum::<u32>() > MAX_GUARD_SIZE {
        let largest = (0..kept.len() - 1).rev().max_by_key(|&at| kept[at].size)?;
        kept.remove(largest);
    }
    Some(kept)
}

/// The subject and the constant of `x == CONSTANT`, or of `"constant".equals(x)`.
fn equation(term: &Expr) -> Option<(&Expr, &Expr)> {
    let sides = match (&term.op, term.operands.as_slice()) {
        (Op::Binary(Operator::Equal), [subject, constant]) => (subject, constant),
        (Op::Call(call), [constant, subject]) if &*call.name == "equals" => (subject.uncast(), constant),
        _ => return None,
    };
    sides.1.constant().map(|_| sides)
}

/// Whether two equations give one subject different values.
fn excludes(a: &Expr, b: &Expr) -> bool {
    equation(a).zip(equation(b)).is_some_and(|((x, first), (y, second))| {
        x == y && first.compare(Operator::Equal, second).truth() == Some(false)
    })
}

/// `x != 1` says nothing beside `x == 2`. A test for null stays, since it protects what follows.
fn is_implied(earlier: &Expr, later: &Expr) -> bool {
    equation(later).is_some()
        && earlier
            .not()
            .chain(Operator::Or)
            .iter()
            .all(|denied| excludes(denied, later) && denied.operands[1].is_null() != Some(true))
}

/// Terms that are known to be true or false.
#[derive(Default)]
struct Facts(Vec<(Expr, bool)>);

impl Facts {
    fn learn(&mut self, truth: &Expr) {
        for part in truth.chain(Operator::And) {
            self.0.extend([(part.not(), false), (part, true)]);
        }
    }

    fn assuming(&mut self, truth: &Expr, term: &Expr) -> Expr {
        let known = self.0.len();
        self.learn(truth);
        let reduced = self.reduce(term);
        self.0.truncate(known);
        reduced
    }

    fn reduce(&mut self, term: &Expr) -> Expr {
        if let Some(truth) = self.lookup(term) {
            return Expr::boolean(truth);
        }
        let reduced = match (&term.op, term.operands.as_slice()) {
            (&Op::Binary(operator @ (Operator::And | Operator::Or)), _) => {
                let (known, is_and) = (self.0.len(), operator == Operator::And);
                let reduced = term.chain(operator).iter().fold(Expr::boolean(is_and), |so_far, link| {
                    let link = self.reduce(link);
                    self.learn(&if is_and { link.clone() } else { link.not() });
                    if is_and { so_far.and(&link) } else { so_far.or(&link) }
                });
                self.0.truncate(known);
                reduced
            }
            (Op::Conditional, [test, yes, no]) => {
                let test = self.reduce(test);
                let operands = vec![test.clone(), self.assuming(&test, yes), self.assuming(&test.not(), no)];
                Expr::fold(Op::Conditional, operands, term.ty.clone())
            }
            _ => term.map(|operand| self.reduce(operand)),
        };
        self.lookup(&reduced).map_or(reduced, Expr::boolean)
    }

    fn lookup(&self, term: &Expr) -> Option<bool> {
        if term.ty != Type::BOOLEAN && term.ty != Type::Unknown {
            return None;
        }
        let known = self.0.iter().find(|(fact, _)| fact == term).map(|&(_, truth)| truth);
        let is_excluded = |term: &Expr| self.0.iter().any(|(fact, truth)| *truth && excludes(fact, term));
        known.or_else(|| match term.op {
            Op::Binary(Operator::NotEqual) => is_excluded(&term.not()).then_some(true),
            _ => (equation(term).is_some() && is_excluded(term)).then_some(false),
        })
    }
}
