//! What is known at one point of a method, and how that is joined where paths meet.

use crate::analysis::code::{Expr, Op};
use crate::analysis::symbols::Symbols;

/// Past these, the rest counts as unknown.
const MAX_CONDITIONS: usize = 256;
const MAX_EFFECTS: usize = 48;
const MAX_SUMMARY_VALUE: u32 = 60;

/// How objects differ from what they were at the start. Two different terms are taken for different objects.
#[derive(Clone, Default)]
pub(crate) struct Heap {
    /// Fields, and their new values.
    pub written: Vec<(Expr, Expr)>,
    /// Objects that may have changed in any way.
    pub disturbed: Vec<Expr>,
}

/// The object, then the one it was reached from, and so on.
pub(super) fn owners(object: &Expr) -> impl Iterator<Item = &Expr> {
    std::iter::successors(Some(object.uncast()), |part| {
        let owner = match part.op {
            Op::Field(..) | Op::Member(_) | Op::Index => part.operands.first(),
            _ => part.call_parts().0,
        };
        owner.map(Expr::uncast)
    })
}

impl Heap {
    pub fn write(&mut self, place: Expr, value: Expr) {
        let place = place.map(|object| object.uncast().clone());
        self.written.retain(|(old, _)| *old != place);
        match place.operands.first() {
            Some(object) if self.written.len() >= MAX_EFFECTS => self.disturb(object),
            _ => self.written.push((place, value)),
        }
    }

    pub fn disturb(&mut self, object: &Expr) {
        let object = object.uncast();
        if !self.disturbed.contains(object) && self.disturbed.len() < 4 * MAX_EFFECTS {
            self.disturbed.push(object.clone());
        }
    }

    /// Disturbs an object, and forgets what was written to it.
    pub fn scramble(&mut self, object: &Expr, symbols: &Symbols) {
        let is_final = |place: &Expr| matches!(place.op, Op::Field(field, _) if symbols[field].modifiers.is_final);
        self.written
            .retain(|(place, _)| is_final(place) || owners(place).skip(1).all(|owner| owner != object.uncast()));
        self.disturb(object);
    }

    /// Drops what is of little use to callers, each of which pays for all that is kept.
    pub fn shed(&mut self) {
        self.disturbed.retain(|object| !object.has_unknown);
        self.written.retain(|(place, _)| !place.has_unknown);
        for (_, value) in self.written.iter_mut().filter(|(_, value)| value.size > MAX_SUMMARY_VALUE) {
            *value = Expr::unknown(value.fingerprint, value.ty.clone());
        }
    }

    pub fn is_disturbed(&self, object: &Expr) -> bool {
        !self.disturbed.is_empty() && owners(object).any(|owner| self.disturbed.contains(owner))
    }

    /// Whether the object, or anything reached from it, has changed.
    pub fn touches(&self, object: &Expr) -> bool {
        let object = object.uncast();
        self.is_disturbed(object)
            || self.disturbed.iter().any(|changed| owners(changed).any(|owner| owner == object))
            || self.written.iter().any(|(place, _)| owners(place).skip(1).any(|owner| owner == object))
    }

    fn value(&self, place: &Expr) -> Option<&Expr> {
        self.written.iter().find(|(own, _)| own == place).map(|(_, value)| value)
    }

    /// The present value of a field or an element; `None` if it is unknown.
    pub fn read(&self, place: &Expr, symbols: &Symbols) -> Option<Expr> {
        let is_fixed = match &place.op {
            Op::Field(field, _) => {
                let written =
                    (!self.written.is_empty()).then(|| self.value(&place.map(|object| object.uncast().clone())));
                if let Some(value) = written.flatten() {
                    return Some(value.clone());
                }
                symbols[*field].modifiers.is_final
            }
            Op::Member(name) => &**name == "length",
            _ => false,
        };
        (is_fixed || !place.operands.first().is_some_and(|object| self.is_disturbed(object))).then(|| place.clone())
    }

    fn merge(mut self, other: Self, selector: &Expr) -> Self {
        let unwritten = |heap: &Self, place: &Expr| match place.operands.first() {
            Some(object) if heap.is_disturbed(object) => {
                Expr::unknown((place.fingerprint, selector.fingerprint), place.ty.clone())
            }
            _ => place.clone(),
        };
        let only_other = other.written.iter().filter(|(place, _)| self.value(place).is_none());
        let only_other: Vec<_> = only_other
            .map(|(place, value)| (place.clone(), selector.choose(&unwritten(&self, place), value)))
            .collect();
        for (place, value) in &mut self.written {
            *value = selector.choose(value, &other.value(place).cloned().unwrap_or_else(|| unwritten(&other, place)));
        }
        only_other.into_iter().for_each(|(place, value)| self.write(place, value));
        other.disturbed.iter().for_each(|object| self.disturb(object));
        self
    }
}

#[derive(Clone, Default)]
pub(super) struct State {
    /// False where no path leads.
    pub is_live: bool,
    /// All of these hold here, and are in the order in which the code tested them.
    pub reach: Vec<Expr>,
    /// It grows as locals are assigned.
    pub locals: Vec<Option<Expr>>,
    pub heap: Heap,
}

impl State {
    pub fn assume(&mut self, condition: &Expr) {
        if condition.truth() == Some(true) || self.reach.contains(condition) {
            return;
        }
        self.is_live &= condition.truth().is_none() && !self.reach.contains(&condition.not());
        if self.reach.len() < MAX_CONDITIONS {
            self.reach.push(condition.clone());
        } else if let Some(last) = self.reach.last_mut() {
            *last = Expr::unknown((last.fingerprint, condition.fingerprint), condition.ty.clone());
        }
    }

    pub fn set(&mut self, local: usize, value: Expr) {
        self.locals.resize(self.locals.len().max(local + 1), None);
        self.locals[local] = Some(value);
    }

    /// What was tested after the first `depth` conditions.
    pub fn reach_since(&self, depth: usize) -> Expr {
        Expr::all(self.reach.iter().skip(depth))
    }

    fn shared(&self, other: &Self) -> usize {
        self.reach.iter().zip(&other.reach).take_while(|(a, b)| a == b).count()
    }

    /// The state where two paths meet, and the condition under which it came by `self`.
    fn merge(mut self, other: Self) -> (Self, Expr) {
        let shared = self.shared(&other);
        let (selector, either) = match (self.reach.get(shared), other.reach.get(shared)) {
            (Some(a), Some(b)) if a.not() == *b || b.not() == *a => {
                (a.clone(), a.choose(&self.reach_since(shared + 1), &other.reach_since(shared + 1)))
            }
            (Some(_), Some(_)) => (self.reach_since(shared), self.reach_since(shared).or(&other.reach_since(shared))),
            _ => (
                Expr::unknown(Expr::all(&self.reach).fingerprint, crate::analysis::symbols::Type::BOOLEAN),
                Expr::boolean(true),
            ),
        };
        self.reach.truncate(shared);
        self.reach.extend(either.truth().is_none().then_some(either));
        self.locals.resize(self.locals.len().max(other.locals.len()), None);
        for (own, theirs) in self.locals.iter_mut().zip(other.locals) {
            if *own != theirs {
                *own = merge_values(own.take(), theirs, &selector);
            }
        }
        self.heap = self.heap.merge(other.heap, &selector);
        (self, selector)
    }
}

fn merge_values(a: Option<Expr>, b: Option<Expr>, selector: &Expr) -> Option<Expr> {
    match (a, b) {
        (Some(a), Some(b)) => Some(selector.choose(&a, &b)),
        (a, b) => a.or(b),
    }
}

/// A path, and the value that it gives.
pub(super) type Arrival = (State, Option<Expr>);

/// Joins paths that come in source order. Those that parted last meet first, so that `c` and `!c` cancel.
pub(super) fn join(arrivals: impl IntoIterator<Item = Arrival>) -> Arrival {
    let merge = |(a, value_a): Arrival, (b, value_b): Arrival| {
        let (state, selector) = a.merge(b);
        (state, merge_values(value_a, value_b, &selector))
    };
    let mut stack: Vec<Arrival> = Vec::new();
    for arrival in arrivals.into_iter().filter(|(state, _)| state.is_live) {
        while matches!(&stack[..], [.., (a, _), (b, _)] if a.shared(b) > b.shared(&arrival.0)) {
            let merged = stack.split_off(stack.len() - 2).into_iter().reduce(merge);
            stack.extend(merged);
        }
        stack.push(arrival);
    }
    stack.into_iter().rev().reduce(|later, earlier| merge(earlier, later)).unwrap_or_default()
}

pub(super) fn join_states(states: impl IntoIterator<Item = State>) -> State {
    join(states.into_iter().map(|state| (state, None))).0
}
