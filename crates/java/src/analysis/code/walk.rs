//! Visits every statement and expression of a body, those of its lambdas too.

use super::{Body, Expr, LoopKind, Op, Statement, Switch};

#[derive(Clone, Copy)]
pub(crate) enum Part<'a> {
    Statement(&'a Statement),
    Expr(&'a Expr),
}

impl Body {
    /// Each part before those in it, which are left out if `visit` gives false.
    pub fn walk<'a>(&'a self, visit: &mut impl FnMut(Part<'a>) -> bool) {
        self.statements.iter().for_each(|statement| Part::Statement(statement).walk(visit));
    }
}

impl<'a> Part<'a> {
    pub fn walk(self, visit: &mut impl FnMut(Part<'a>) -> bool) {
        if visit(self) {
            self.children().into_iter().for_each(|child| child.walk(visit));
        }
    }

    /// What the `return` statements in it give, those of inner lambdas aside.
    pub fn returned(self) -> Vec<&'a Expr> {
        let mut values = Vec::new();
        self.walk(&mut |part| {
            if let Part::Statement(Statement::Return(Some(value))) = part {
                values.push(value);
            }
            matches!(part, Part::Statement(_))
        });
        values
    }

    fn children(self) -> Vec<Self> {
        let statement = match self {
            Self::Statement(statement) => statement,
            Self::Expr(code) => {
                return match &code.op {
                    Op::Lambda(lambda) => vec![Self::Statement(&lambda.body)],
                    Op::Switch(switch) => Self::of_switch(switch),
                    _ => code.operands.iter().map(Self::Expr).collect(),
                };
            }
        };
        match statement {
            Statement::Evaluate(value)
            | Statement::Return(Some(value))
            | Statement::Yield(value)
            | Statement::Throw(value, _) => vec![Self::Expr(value)],
            Statement::Block(statements) => statements.iter().map(Self::Statement).collect(),
            Statement::If(test, yes, no) => vec![Self::Expr(test), Self::Statement(yes), Self::Statement(no)],
            Statement::Loop(repeated) => {
                let (LoopKind::While(head) | LoopKind::DoWhile(head) | LoopKind::Each(_, head)) = &repeated.kind;
                let update = repeated.update.iter().map(Self::Expr);
                [Self::Expr(head), Self::Statement(&repeated.body)].into_iter().chain(update).collect()
            }
            Statement::Switch(switch) => Self::of_switch(switch),
            Statement::Try(tried) => {
                let catches = tried.catches.iter().map(|catch| &catch.body);
                [&tried.body].into_iter().chain(catches).chain(&tried.finally).map(Self::Statement).collect()
            }
            Statement::Labelled(_, body) => vec![Self::Statement(body)],
            Statement::Break(_) | Statement::Continue(_) | Statement::Return(None) => Vec::new(),
        }
    }

    fn of_switch(switch: &'a Switch) -> Vec<Self> {
        let cases =
            switch.cases.iter().flat_map(|case| case.test.iter().map(Self::Expr).chain([Self::Statement(&case.body)]));
        [Self::Expr(&switch.selector)].into_iter().chain(cases).collect()
    }
}
