//! One target as it is written: its place, and the messages that it can give.

use std::ops::RangeInclusive;

use tree_sitter::Node;

use super::code::{Expr, Op, Operator, Part, Statement};
use super::symbols::MethodId;
use super::throws::Trigger;
use crate::Project;

/// How many helpers deep a check's messages are looked for.
const MAX_DELEGATIONS: usize = 4;

impl Project {
    /// The `throw` statement, the call or the annotation.
    pub(crate) fn statement(&self, throw: usize) -> Node<'_> {
        let (throw, at) = (&self.throws[throw], self.throws[throw].at.offset as usize);
        let token = self.symbols[throw.file].syntax.node(&(at..at + 1));
        token.parent().unwrap_or(token)
    }

    /// The lines that it spans, without those of a call's receiver.
    pub(crate) fn lines(&self, throw: usize) -> RangeInclusive<u32> {
        self.throws[throw].at.line..=self.statement(throw).end_position().row as u32 + 1
    }

    /// The constant strings that it passes to any call, and those of the check that it calls. A message that is one of
    /// them is worth asserting.
    pub(crate) fn constant_arguments(&self, throw: usize) -> Vec<String> {
        let (throw, mut constants) = (&self.throws[throw], Vec::new());
        if let Trigger::NonNull(names) = &throw.trigger {
            return names.iter().map(|name| format!("{name} is marked non-null but is null")).collect();
        }
        for method in throw.methods.iter().take(1) {
            self.bodies[method.0].walk(&mut |part| {
                match part {
                    Part::Statement(Statement::Throw(thrown, at)) if *at == throw.at => {
                        add_constants(thrown, &mut constants)
                    }
                    Part::Expr(code) if matches!(&code.op, Op::Call(call) if call.at == throw.at) => {
                        for argument in code.call_parts().1 {
                            constants.extend(constant_text(argument));
                            add_constants(argument, &mut constants);
                        }
                    }
                    _ => {}
                }
                true
            });
        }
        throw.helper().into_iter().for_each(|helper| self.add_constants_of(helper, MAX_DELEGATIONS, &mut constants));
        constants
    }

    fn add_constants_of(&self, helper: MethodId, depth: usize, constants: &mut Vec<String>) {
        self.bodies[helper.0].walk(&mut |part| {
            let (Part::Statement(Statement::Throw(code, _) | Statement::Evaluate(code))
            | Part::Statement(Statement::Return(Some(code)))) = part
            else {
                return matches!(part, Part::Statement(_));
            };
            add_constants(code, constants);
            if let (Op::Call(call), 1..) = (&code.uncast().op, depth) {
                call.method.into_iter().for_each(|inner| self.add_constants_of(inner, depth - 1, constants));
            }
            false
        });
    }
}

/// The constant arguments of the calls within `code`, and what its lambdas give, as suppliers of messages do.
fn add_constants(code: &Expr, constants: &mut Vec<String>) {
    Part::Expr(code).walk(&mut |part| {
        match part {
            Part::Expr(code) if matches!(code.op, Op::Call(_)) => {
                constants.extend(code.call_parts().1.iter().filter_map(constant_text));
            }
            Part::Statement(Statement::Return(Some(value))) => constants.extend(constant_text(value)),
            _ => {}
        }
        true
    });
}

/// Of a constant, or of a sum of them.
fn constant_text(value: &Expr) -> Option<String> {
    match value.uncast().op {
        Op::Binary(Operator::Add) => value.uncast().operands.iter().map(constant_text).collect(),
        _ => value.constant()?.text(),
    }
}
