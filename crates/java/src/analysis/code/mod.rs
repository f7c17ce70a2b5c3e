//! Method bodies as small typed trees, with every name and call resolved and most sugar removed.

mod bind;
mod bind_call;
mod bind_expression;
mod bind_statement;
mod constant;
mod expr;
mod logic;
mod walk;

pub(crate) use bind::{Constants, bind_method, bind_test};
pub(crate) use constant::Constant;
pub(crate) use expr::{Call, Expr, Op, Operator};
pub(crate) use walk::Part;

use super::symbols::{Name, Type};
use super::syntax::Position;

/// An index into [`Body::locals`]. The parameters come first.
pub(crate) type LocalId = usize;

#[derive(Default)]
pub(crate) struct Body {
    pub statements: Vec<Statement>,
    pub locals: Vec<Local>,
    /// Every `throw` in it, reachable or not, with the types that it may throw.
    pub throws: Vec<(Position, Vec<Type>)>,
    pub calls: Vec<Call>,
}

pub(crate) struct Local {
    pub name: Name,
    pub ty: Type,
    /// A parameter that is assigned cannot be used in a lambda.
    pub is_assigned: bool,
}

pub(crate) enum Statement {
    Evaluate(Expr),
    Block(Vec<Statement>),
    If(Expr, Box<Statement>, Box<Statement>),
    Loop(Box<Loop>),
    Switch(Switch),
    Try(Box<Try>),
    Labelled(Name, Box<Statement>),
    Break(Option<Name>),
    Continue(Option<Name>),
    Return(Option<Expr>),
    Yield(Expr),
    Throw(Expr, Position),
}

pub(crate) struct Loop {
    pub label: Option<Name>,
    pub kind: LoopKind,
    pub body: Statement,
    pub update: Vec<Expr>,
    /// The locals that the condition and the body assign, and those that the update does.
    pub assigned: Vec<LocalId>,
    pub updated: Vec<LocalId>,
    pub at: Position,
}

pub(crate) enum LoopKind {
    While(Expr),
    DoWhile(Expr),
    Each(LocalId, Expr),
}

pub(crate) struct Switch {
    /// Assigns the selector to the local that the cases test.
    pub selector: Expr,
    pub cases: Vec<Case>,
    /// No case takes `null`, which therefore does not reach `default`.
    pub rejects_null: bool,
}

pub(crate) struct Case {
    /// `None` for `default`.
    pub test: Option<Expr>,
    /// Falls through, unless it jumps.
    pub body: Statement,
}

pub(crate) struct Try {
    pub body: Statement,
    pub catches: Vec<Catch>,
    pub finally: Option<Statement>,
    /// The locals that any part of it assigns.
    pub assigned: Vec<LocalId>,
}

pub(crate) struct Catch {
    pub types: Vec<Type>,
    pub variable: LocalId,
    pub body: Statement,
}

pub(crate) struct Lambda {
    pub parameters: Vec<LocalId>,
    pub body: Statement,
    pub at: Position,
}

impl Statement {
    /// The statement that a block ends with.
    pub fn last(&self) -> &Self {
        match self {
            Self::Block(statements) => statements.last().map_or(self, Self::last),
            _ => self,
        }
    }
}

impl Catch {
    /// Whether it ends by throwing what it caught.
    pub fn rethrows(&self) -> bool {
        matches!(self.body.last(), Statement::Throw(thrown, _) if matches!(thrown.op, Op::Local(local) if local == self.variable))
    }
}
