//! The calls that a method may make before it gets to a target, those into libraries too.

use crate::Project;
use crate::analysis::code::{Call, Expr, LoopKind, Op, Operator, Statement};
use crate::analysis::paths::Path;
use crate::analysis::symbols::{MethodId, Type};

pub(super) struct Step<'a> {
    pub code: &'a Expr,
    pub call: &'a Call,
    /// It is in no branch that the way to the target could miss.
    pub is_sure: bool,
    /// What a `try` around it catches, if the target is in that `catch`.
    pub caught: Option<&'a Type>,
}

/// In the order in which they run.
pub(super) fn steps_along<'a>(project: &'a Project, path: &Path) -> Vec<Step<'a>> {
    let mut steps = Vec::new();
    for &(method, line) in &path.frames {
        Walk { project, path, method, line: Some(line), steps: &mut steps }.method(true, None);
    }
    steps
}

struct Walk<'w, 'a> {
    project: &'a Project,
    path: &'w Path,
    method: MethodId,
    /// Where the path leaves the method. `None` in a helper that is called on the way.
    line: Option<u32>,
    steps: &'w mut Vec<Step<'a>>,
}

impl<'a> Walk<'_, 'a> {
    fn method(&mut self, is_sure: bool, caught: Option<&'a Type>) {
        self.project.bodies[self.method.0].statements.iter().for_each(|own| self.statement(own, is_sure, caught));
    }

    fn statement(&mut self, statement: &'a Statement, is_sure: bool, caught: Option<&'a Type>) {
        let (expressions, inner) = parts(statement);
        expressions.into_iter().for_each(|code| self.expression(code, is_sure, caught));
        for (index, part) in inner.into_iter().enumerate() {
            let (is_entered, own) = match statement {
                Statement::Block(_) | Statement::Labelled(..) => (true, None),
                Statement::Try(attempt) if index == 0 => {
                    let handler = attempt.catches.iter().find(|catch| self.leads_on(&catch.body));
                    (handler.is_none(), handler.and_then(|catch| catch.types.first()))
                }
                _ => (self.leads_on(part), None),
            };
            self.statement(part, is_sure && is_entered, own.or(caught));
        }
    }

    fn expression(&mut self, code: &'a Expr, is_sure: bool, caught: Option<&'a Type>) {
        let branches = matches!(code.op, Op::Binary(Operator::And | Operator::Or) | Op::Conditional);
        for (index, operand) in code.operands.iter().enumerate() {
            self.expression(operand, is_sure && !(branches && index > 0), caught);
        }
        let Op::Call(call) = &code.op else { return };
        if self.line.is_some_and(|line| call.at.line > line) {
            return;
        }
        self.steps.push(Step { code, call, is_sure, caught });
        let (project, path) = (self.project, self.path);
        let is_helper = |&method: &MethodId| {
            project.symbols[method].class == project.symbols[self.method].class
                && path.frames.iter().all(|frame| frame.0 != method)
        };
        if let Some(method) = call.method.filter(is_helper).filter(|_| self.line.is_some()) {
            Walk { project, path, method, line: None, steps: self.steps }.method(is_sure, caught);
        }
    }

    /// Whether the path leaves the method within this statement.
    fn leads_on(&self, statement: &Statement) -> bool {
        let mut is_there = |code: &Expr| matches!(&code.op, Op::Call(call) if Some(call.at.line) == self.line);
        let (expressions, inner) = parts(statement);
        matches!(statement, Statement::Throw(_, at) if Some(at.line) == self.line)
            || expressions.into_iter().any(|code| code.any(&mut is_there))
            || inner.into_iter().any(|part| self.leads_on(part))
    }
}

/// What it evaluates first, and the statements within it.
fn parts(statement: &Statement) -> (Vec<&Expr>, Vec<&Statement>) {
    match statement {
        Statement::Evaluate(code) | Statement::Yield(code) | Statement::Throw(code, _) => (vec![code], Vec::new()),
        Statement::Return(value) => (value.iter().collect(), Vec::new()),
        Statement::Break(_) | Statement::Continue(_) => Default::default(),
        Statement::Block(statements) => (Vec::new(), statements.iter().collect()),
        Statement::Labelled(_, body) => (Vec::new(), vec![body]),
        Statement::If(test, yes, no) => (vec![test], vec![yes, no]),
        Statement::Loop(own) => {
            let (LoopKind::While(head) | LoopKind::DoWhile(head) | LoopKind::Each(_, head)) = &own.kind;
            (vec![head], vec![&own.body])
        }
        Statement::Switch(own) => (vec![&own.selector], own.cases.iter().map(|case| &case.body).collect()),
        Statement::Try(own) => {
            let handlers = own.catches.iter().map(|catch| &catch.body);
            (Vec::new(), [&own.body].into_iter().chain(handlers).chain(&own.finally).collect())
        }
    }
}
