//! One throw statement as it is written: its place, and the messages that it can give.

use std::ops::RangeInclusive;

use tree_sitter::Node;

use super::code::{Expr, Op, Operator, Statement};
use super::syntax::{NodeExt, Position};
use crate::Project;

impl Project {
    pub(crate) fn statement(&self, throw: usize) -> Node<'_> {
        let (throw, at) = (&self.throws[throw], self.throws[throw].at.offset as usize);
        let keyword = self.symbols[throw.file].syntax.node(&(at..at + "throw".len()));
        keyword.parent().unwrap_or(keyword)
    }

    /// The lines that it spans.
    pub(crate) fn lines(&self, throw: usize) -> RangeInclusive<u32> {
        let statement = self.statement(throw);
        statement.position().line..=statement.end_position().row as u32 + 1
    }

    /// The constant strings that it passes to any call. A message that is one of them is worth asserting.
    pub(crate) fn constant_arguments(&self, throw: usize) -> Vec<String> {
        let (throw, mut constants) = (&self.throws[throw], Vec::new());
        let mut statements = throw.methods.iter().flat_map(|method| &self.bodies[method.0].statements);
        if let Some(thrown) = statements.find_map(|statement| thrown_at(statement, throw.at)) {
            thrown.any(&mut |part| {
                if matches!(part.op, Op::Call(_)) {
                    constants.extend(part.call_parts().1.iter().filter_map(constant_text));
                }
                false
            });
        }
        constants
    }
}

/// Of a constant, or of a sum of them.
fn constant_text(value: &Expr) -> Option<String> {
    match value.op {
        Op::Binary(Operator::Add) => value.operands.iter().map(constant_text).collect(),
        _ => value.constant()?.text(),
    }
}

/// The expression of the throw at `at`, if that is within `statement`.
fn thrown_at(statement: &Statement, at: Position) -> Option<Expr> {
    let first =
        |statements: &mut dyn Iterator<Item = &Statement>| statements.filter_map(|own| thrown_at(own, at)).next();
    match statement {
        Statement::Throw(thrown, own) if *own == at => Some(thrown.clone()),
        Statement::Block(statements) => first(&mut statements.iter()),
        Statement::If(_, yes, no) => first(&mut [&**yes, no].into_iter()),
        Statement::Loop(repeated) => thrown_at(&repeated.body, at),
        Statement::Labelled(_, body) => thrown_at(body, at),
        Statement::Switch(switch) => first(&mut switch.cases.iter().map(|case| &case.body)),
        Statement::Try(tried) => {
            first(&mut tried.catches.iter().map(|catch| &catch.body).chain([&tried.body]).chain(&tried.finally))
        }
        Statement::Evaluate(value) | Statement::Return(Some(value)) | Statement::Yield(value) => {
            let mut found = None;
            value.any(&mut |part| {
                found = match &part.op {
                    Op::Lambda(lambda) => thrown_at(&lambda.body, at),
                    Op::Switch(switch) => first(&mut switch.cases.iter().map(|case| &case.body)),
                    _ => None,
                };
                found.is_some()
            });
            found
        }
        _ => None,
    }
}
