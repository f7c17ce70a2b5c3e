//! Builds terms and simplifies them on the way. No rule changes the order in which the rest is evaluated.

use super::{Constant, Expr, Op, Operator};
use crate::analysis::symbols::{Primitive, Type};

/// A larger term helps no reader, and counts as unknown. This also bounds all work on terms.
const MAX_SIZE: u32 = 600;

impl Expr {
    /// A node of a term, simplified.
    pub fn fold(op: Op, operands: Vec<Self>, ty: Type) -> Self {
        let simpler = match (&op, operands.as_slice()) {
            (Op::Not, [operand]) => Some(operand.not()),
            (Op::Negate, [operand]) => operand
                .constant()
                .and_then(|value| Constant::int(-1).binary(Operator::Multiply, value))
                .map(|value| Self::literal(value, &ty)),
            (Op::Binary(Operator::And), [left, right]) => Some(left.and(right)),
            (Op::Binary(Operator::Or), [left, right]) => Some(left.or(right)),
            (Op::Binary(operator), [left, right]) => fold_binary(*operator, left, right, &ty),
            (Op::Conditional, [test, yes, no]) => fold_conditional(test, yes, no),
            (Op::Cast { .. }, [operand]) => fold_cast(operand, &ty),
            (Op::InstanceOf(_), [operand]) if operand.is_null() == Some(true) => Some(Self::boolean(false)),
            (Op::Member(name), [array]) if &**name == "length" => match array.uncast().op {
                Op::Array { .. } => Some(Self::int(array.uncast().operands.len() as i64)),
                Op::NewArray => array.uncast().operands.first().cloned(),
                _ => None,
            },
            (Op::Index, [array, index]) => match (&array.uncast().op, index.constant()) {
                (Op::Array { .. }, Some(&Constant::Integer(index, _))) => {
                    array.uncast().operands.get(index as usize).cloned()
                }
                _ => None,
            },
            (Op::Search, [variable, domain, stops, test]) => fold_search(variable, domain, stops, test),
            _ => None,
        };
        simpler.unwrap_or_else(|| Self::new(op, operands, ty).capped())
    }

    fn capped(self) -> Self {
        if self.size > MAX_SIZE { Self::unknown(self.fingerprint, self.ty.clone()) } else { self }
    }

    pub fn compare(&self, operator: Operator, other: &Self) -> Self {
        Self::fold(Op::Binary(operator), vec![self.clone(), other.clone()], Type::BOOLEAN)
    }

    pub fn not_null(&self) -> Self {
        self.compare(Operator::NotEqual, &Self::literal(Constant::Null, &Type::Null))
    }

    /// `self ? yes : no`
    pub fn choose(&self, yes: &Self, no: &Self) -> Self {
        let ty = if yes.ty == Type::Null { &no.ty } else { &yes.ty };
        Self::fold(Op::Conditional, vec![self.clone(), yes.clone(), no.clone()], ty.clone())
    }

    /// The value as a variable of another type would hold it.
    pub fn converted(&self, to: &Type) -> Self {
        let to = match to {
            Type::Variable(..) | Type::Extends(_) | Type::Super(_) => to.upper(),
            _ => to,
        };
        let same = self.ty.erased() == to.erased() || matches!(to, Type::Unknown | Type::Void);
        if same || matches!(self.op, Op::Lambda(_)) {
            return self.clone();
        }
        Self::fold(Op::Cast { implicit: true }, vec![self.clone()], to.clone())
    }

    pub fn is_null(&self) -> Option<bool> {
        let value = self.uncast();
        match &value.op {
            _ if value.constant().is_some() => Some(value.constant() == Some(&Constant::Null)),
            Op::This | Op::Outer | Op::Array { .. } | Op::NewArray | Op::ClassLiteral(_) | Op::Binary(_) => Some(false),
            Op::Call(call) if call.creates => Some(false),
            _ => value.ty.primitive().map(|_| false),
        }
    }

    pub fn not(&self) -> Self {
        use Operator::*;
        if let Some(value) = self.truth() {
            return Self::boolean(!value);
        }
        // With NaN, `!(a < b)` is not `a >= b`.
        let ordered = || self.operands.iter().all(|side| side.ty.primitive().is_some_and(|ty| !ty.is_floating()));
        let opposite = match self.op {
            Op::Not => return self.operands[0].clone(),
            Op::Binary(And) => return self.operands[0].not().or(&self.operands[1].not()),
            Op::Binary(Or) => return self.operands[0].not().and(&self.operands[1].not()),
            Op::Binary(Equal) => NotEqual,
            Op::Binary(NotEqual) => Equal,
            Op::Binary(Less) if ordered() => GreaterOrEqual,
            Op::Binary(GreaterOrEqual) if ordered() => Less,
            Op::Binary(Greater) if ordered() => LessOrEqual,
            Op::Binary(LessOrEqual) if ordered() => Greater,
            _ => return Self::new(Op::Not, vec![self.clone()], Type::BOOLEAN),
        };
        Self::new(Op::Binary(opposite), self.operands.clone(), Type::BOOLEAN)
    }

    pub fn and(&self, other: &Self) -> Self {
        self.connect(Operator::And, other)
    }

    pub fn or(&self, other: &Self) -> Self {
        self.connect(Operator::Or, other)
    }

    fn connect(&self, operator: Operator, other: &Self) -> Self {
        let neutral = operator == Operator::And;
        match (self.truth(), other.truth()) {
            (Some(value), _) => if value == neutral { other } else { self }.clone(),
            (_, Some(value)) => if value == neutral { self } else { other }.clone(),
            _ if self == other => self.clone(),
            _ => Self::new(Op::Binary(operator), vec![self.clone(), other.clone()], Type::BOOLEAN).capped(),
        }
    }

    pub fn all<'a>(terms: impl IntoIterator<Item = &'a Self>) -> Self {
        terms.into_iter().fold(Self::boolean(true), |all, term| all.and(term))
    }

    /// The operands of a chain of one operator, from left to right.
    pub fn chain(&self, operator: Operator) -> Vec<Self> {
        let (mut pending, mut links) = (vec![self], Vec::new());
        while let Some(next) = pending.pop() {
            match next.op {
                Op::Binary(own) if own == operator => pending.extend(next.operands.iter().rev()),
                _ => links.push(next.clone()),
            }
        }
        links
    }

    pub fn replace(&self, old: &Self, new: &Self) -> Self {
        if self == old { new.clone() } else { self.map(|operand| operand.replace(old, new)) }
    }
}

fn fold_binary(operator: Operator, left: &Expr, right: &Expr, ty: &Type) -> Option<Expr> {
    use Operator::*;
    if let Some(value) = left.constant().zip(right.constant()).and_then(|(a, b)| a.binary(operator, b)) {
        return Some(Expr::literal(value, ty));
    }
    let is_integral = |side: &Expr| side.ty.primitive().is_some_and(|ty| !ty.is_floating());
    let is_equality = matches!(operator, Equal | NotEqual);
    // Comparing integers widens them anyway.
    let narrow = |side: &Expr| {
        let operand = side.operands.first().filter(|_| matches!(side.op, Op::Cast { implicit: true }))?;
        let harmless = (is_integral(side) && is_integral(operand))
            || (right.is_null() == Some(true) && side.ty.primitive().is_none());
        (operator.compares() && harmless && (is_integral(side) || operand.ty.primitive().is_none()))
            .then(|| operand.clone())
    };
    if let Some(left) = narrow(left) {
        return Some(left.compare(operator, right));
    } else if let Some(right) = narrow(right).filter(|_| is_integral(right)) {
        return Some(left.compare(operator, &right));
    }
    match (left.is_null(), right.is_null()) {
        (Some(a), Some(b)) if is_equality && a != b => Some(Expr::boolean(operator == NotEqual)),
        _ if left == right && is_integral(left) && operator.compares() => {
            Some(Expr::boolean(matches!(operator, Equal | LessOrEqual | GreaterOrEqual)))
        }
        _ if is_integral(left) && left.ty == *ty && matches!(operator, Add | Subtract) && *right == Expr::int(0) => {
            Some(left.clone())
        }
        // Distributing pays when it decides one side.
        _ if matches!(left.op, Op::Conditional) && operator.compares() && right.constant().is_some() => {
            let [yes, no] = [1, 2].map(|side| left.operands[side].converted(&left.ty).compare(operator, right));
            (yes.truth().or(no.truth()).is_some()).then(|| left.operands[0].choose(&yes, &no))
        }
        _ => None,
    }
}

fn fold_conditional(test: &Expr, yes: &Expr, no: &Expr) -> Option<Expr> {
    let is_primitive = |side: &Expr| side.ty == Type::BOOLEAN;
    match (test.truth(), yes.truth(), no.truth()) {
        (Some(value), ..) => Some(if value { yes } else { no }.clone()),
        _ if yes == no => Some(yes.clone()),
        _ if !is_primitive(yes) || !is_primitive(no) => None,
        (_, Some(value), _) => Some(if value { test.or(no) } else { test.not().and(no) }),
        (_, _, Some(value)) => Some(if value { test.not().or(yes) } else { test.and(yes) }),
        _ => None,
    }
}

fn fold_cast(operand: &Expr, ty: &Type) -> Option<Expr> {
    if operand.ty == *ty {
        return Some(operand.clone());
    }
    match (ty.primitive(), operand.constant(), &operand.op) {
        (Some(Primitive::Boolean), Some(value), _) => {
            value.cast(Primitive::Boolean).map(|value| Expr::literal(value, ty))
        }
        (Some(primitive), Some(value), Op::Literal(_)) => value.cast(primitive).map(|value| Expr::literal(value, ty)),
        (_, _, Op::Cast { implicit: true }) if operand.uncast().ty == *ty => Some(operand.uncast().clone()),
        _ => None,
    }
}

/// A search of a short list that is written out becomes a plain condition.
fn fold_search(variable: &Expr, domain: &Expr, stops: &Expr, test: &Expr) -> Option<Expr> {
    if test.truth() == Some(false) {
        return Some(test.clone());
    } else if let (Op::Range { closed }, Some(true)) = (&domain.op, test.truth()) {
        let operator = if *closed { Operator::LessOrEqual } else { Operator::Less };
        return Some(domain.operands[0].compare(operator, &domain.operands[1]));
    } else if stops.has_unknown || test.has_unknown {
        return None;
    }
    let elements =
        match (&domain.uncast().op, domain.operands.iter().map(Expr::constant).collect::<Vec<_>>().as_slice()) {
            (Op::Array { .. }, _) if domain.uncast().operands.len() <= 8 => domain.uncast().operands.clone(),
            (Op::Range { closed }, [Some(Constant::Integer(from, _)), Some(Constant::Integer(to, _))])
                if to.saturating_sub(*from) <= 4 =>
            {
                (*from..to + i64::from(*closed)).map(Expr::int).collect()
            }
            _ => return None,
        };
    Some(elements.iter().rev().fold(Expr::boolean(false), |later, element| {
        let [stops, test] = [stops, test].map(|term| term.replace(variable, element));
        test.or(&stops.not().and(&later))
    }))
}
