//! Expressions: both those of bound code, and the side-effect-free terms that guards are made of.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::ops::Deref;
use std::sync::Arc;

use super::{Constant, Lambda, LocalId, Switch};
use crate::analysis::symbols::{FieldId, MethodId, Name, Primitive, Type};
use crate::analysis::syntax::Position;

/// Cheap to clone and to compare: equal structure gives an equal 64-bit fingerprint.
#[derive(Clone)]
pub(crate) struct Expr(Arc<Node>);

pub(crate) struct Node {
    pub op: Op,
    pub operands: Vec<Expr>,
    pub ty: Type,
    pub fingerprint: u64,
    /// The nodes that it would print, shared or not.
    pub size: u32,
    pub has_unknown: bool,
}

#[derive(Clone)]
pub(crate) enum Op {
    Literal(Constant),
    This,
    /// `Outer.this`, where the node's type is `Outer`.
    Outer,
    /// In a term: a parameter, as it is on entry.
    Local(LocalId),
    /// A value that no expression can give at the start of the method. The number tells one from another.
    Unknown(u64),
    /// The node's type, used as the receiver of a static member that is not resolved.
    TypeName,
    ClassLiteral(Type),
    /// Of its operand, or static if it has none. A constant comes with its value.
    Field(FieldId, Option<Constant>),
    /// A member of its operand that has no declaration in sight, as `length` has none.
    Member(Name),
    Index,
    Call(Call),
    /// An array of the operands. A packed one holds variadic arguments.
    Array {
        packed: bool,
    },
    /// An array whose operands are its lengths.
    NewArray,
    Not,
    Negate,
    Binary(Operator),
    Conditional,
    /// An implicit cast is printed only where leaving it out would change the meaning.
    Cast {
        implicit: bool,
    },
    InstanceOf(Type),
    /// Only in code. Gives the old value for `x++`.
    Assign {
        operator: Option<Operator>,
        gives_old: bool,
    },
    /// Only in code: evaluates every operand, and gives the last.
    Sequence,
    Lambda(Arc<Lambda>),
    Switch(Arc<Switch>),
    /// Only in terms: the variable of a `Search`.
    Bound(u64, Name),
    /// Only in terms, with operands `[variable, domain, stops, test]`: an element passes `test` before any `stops`.
    Search,
    /// Only as a domain: the integers from the first operand up to the second, which may be included.
    Range {
        closed: bool,
    },
}

#[derive(Clone)]
pub(crate) struct Call {
    pub name: Name,
    pub method: Option<MethodId>,
    /// The first operand is the receiver.
    pub has_receiver: bool,
    /// An overriding method may run instead.
    pub is_virtual: bool,
    /// It is a `new`, and the node's type is the class.
    pub creates: bool,
    pub at: Position,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Operator {
    Or,
    And,
    BitOr,
    Xor,
    BitAnd,
    Equal,
    NotEqual,
    Less,
    GreaterOrEqual,
    Greater,
    LessOrEqual,
    ShiftLeft,
    ShiftRight,
    ShiftRightUnsigned,
    Add,
    Subtract,
    Multiply,
    Divide,
    Remainder,
}

impl Operator {
    /// Each with its symbol and precedence.
    const ALL: [(Self, &str, u8); 19] = [
        (Self::Or, "||", 2),
        (Self::And, "&&", 3),
        (Self::BitOr, "|", 4),
        (Self::Xor, "^", 5),
        (Self::BitAnd, "&", 6),
        (Self::Equal, "==", 7),
        (Self::NotEqual, "!=", 7),
        (Self::Less, "<", 8),
        (Self::GreaterOrEqual, ">=", 8),
        (Self::Greater, ">", 8),
        (Self::LessOrEqual, "<=", 8),
        (Self::ShiftLeft, "<<", 9),
        (Self::ShiftRight, ">>", 9),
        (Self::ShiftRightUnsigned, ">>>", 9),
        (Self::Add, "+", 10),
        (Self::Subtract, "-", 10),
        (Self::Multiply, "*", 11),
        (Self::Divide, "/", 11),
        (Self::Remainder, "%", 11),
    ];

    pub fn parse(symbol: &str) -> Option<Self> {
        Self::ALL.iter().find(|(_, own, _)| *own == symbol).map(|&(operator, ..)| operator)
    }

    pub fn symbol(self) -> &'static str {
        Self::ALL[self as usize].1
    }

    pub fn precedence(self) -> u8 {
        Self::ALL[self as usize].2
    }

    pub fn compares(self) -> bool {
        matches!(self.precedence(), 7 | 8)
    }

    /// The type in which it works on two numbers.
    pub fn promoted(self, left: Primitive, right: Primitive) -> Primitive {
        let is_shift = self.precedence() == Self::ShiftLeft.precedence();
        if is_shift { left } else { left.max(right) }.max(Primitive::Int)
    }
}

impl Deref for Expr {
    type Target = Node;

    fn deref(&self) -> &Node {
        &self.0
    }
}

impl PartialEq for Expr {
    fn eq(&self, other: &Self) -> bool {
        self.fingerprint == other.fingerprint
    }
}

pub(super) fn fingerprint(value: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}

impl Expr {
    /// The node as it stands; [`Expr::fold`] simplifies too.
    pub fn new(op: Op, operands: Vec<Self>, ty: Type) -> Self {
        let detail = match &op {
            Op::Literal(value) => fingerprint(value),
            Op::Local(local) => *local as u64,
            Op::Unknown(id) | Op::Bound(id, _) => *id,
            Op::Outer | Op::TypeName | Op::Cast { .. } | Op::Array { .. } | Op::NewArray => fingerprint(&ty),
            Op::ClassLiteral(ty) | Op::InstanceOf(ty) => fingerprint(ty),
            Op::Field(field, _) => field.0 as u64,
            Op::Member(name) => fingerprint(name),
            // Each `new` gives another object.
            Op::Call(call) => fingerprint((&call.name, call.method, call.creates.then_some(call.at))),
            Op::Binary(operator) => *operator as u64,
            Op::Range { closed } => u64::from(*closed),
            _ => 0,
        };
        let mix = |hash: u64, part: u64| (hash.rotate_left(23) ^ part).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        let own = fingerprint((std::mem::discriminant(&op), detail));
        Self(Arc::new(Node {
            fingerprint: operands.iter().map(|operand| operand.fingerprint).fold(own, mix),
            size: operands.iter().map(|operand| operand.size).fold(1, u32::saturating_add),
            has_unknown: matches!(op, Op::Unknown(_)) || operands.iter().any(|operand| operand.has_unknown),
            op,
            operands,
            ty,
        }))
    }

    pub fn leaf(op: Op, ty: Type) -> Self {
        Self::new(op, Vec::new(), ty)
    }

    pub fn unknown(identity: impl Hash, ty: Type) -> Self {
        Self::leaf(Op::Unknown(fingerprint(identity)), ty)
    }

    /// `ty` is used unless the value is primitive.
    pub fn literal(value: Constant, ty: &Type) -> Self {
        let ty = if value == Constant::Null {
            Type::Null
        } else {
            value.primitive().map_or_else(|| ty.clone(), Type::Primitive)
        };
        Self::leaf(Op::Literal(value), ty)
    }

    pub fn boolean(value: bool) -> Self {
        Self::literal(Constant::Boolean(value), &Type::BOOLEAN)
    }

    pub fn int(value: i64) -> Self {
        Self::literal(Constant::int(value), &Type::INT)
    }

    pub fn constant(&self) -> Option<&Constant> {
        match &self.op {
            Op::Literal(value) | Op::Field(_, Some(value)) => Some(value),
            Op::Cast { .. } if self.ty.primitive().is_none() => self.operands[0].constant(),
            _ => None,
        }
    }

    pub fn truth(&self) -> Option<bool> {
        if let Some(Constant::Boolean(value)) = self.constant() { Some(*value) } else { None }
    }

    /// The same object, without the casts around it.
    pub fn uncast(&self) -> &Self {
        if matches!(self.op, Op::Cast { .. }) && self.ty.primitive().is_none() {
            self.operands[0].uncast()
        } else {
            self
        }
    }

    /// The receiver and the arguments of a call.
    pub fn call_parts(&self) -> (Option<&Self>, &[Self]) {
        match (&self.op, self.operands.split_first()) {
            (Op::Call(call), Some((receiver, arguments))) if call.has_receiver => (Some(receiver), arguments),
            _ => (None, &self.operands),
        }
    }

    /// Whether `test` holds for this node or any below it.
    pub fn any(&self, test: &mut impl FnMut(&Self) -> bool) -> bool {
        test(self) || self.operands.iter().any(|operand| operand.any(test))
    }

    /// The same operation on other operands, simplified.
    pub fn map(&self, operand: impl FnMut(&Self) -> Self) -> Self {
        let operands: Vec<_> = self.operands.iter().map(operand).collect();
        let unchanged = operands.iter().zip(&self.operands).all(|(new, old)| Arc::ptr_eq(&new.0, &old.0));
        if unchanged { self.clone() } else { Self::fold(self.op.clone(), operands, self.ty.clone()) }
    }
}
