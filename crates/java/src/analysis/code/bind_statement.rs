//! Binds statements.

use tree_sitter::Node;

use super::bind::Binder;
use super::{Call, Case, Catch, Constant, Expr, LocalId, Loop, LoopKind, Op, Operator, Statement, Switch, Try};
use crate::analysis::symbols::{Name, Type};
use crate::analysis::syntax::NodeExt;

impl Binder<'_> {
    pub fn statement(&mut self, node: Node) -> Statement {
        let first = || node.parts().first().copied();
        let label = || node.part("identifier").map(|label| Name::from(self.syntax.text_of(label)));
        match node.kind() {
            "block" => self.scoped(|binder| binder.statements(node.parts())),
            "expression_statement" => match first() {
                Some(switch) if switch.kind() == "switch_expression" => self.statement(switch),
                expression => Statement::Evaluate(self.optional(expression)),
            },
            "local_variable_declaration" => {
                let ty = self.type_at(node.field("type"));
                Statement::Block(
                    node.fields("declarator").into_iter().filter_map(|d| self.declarator(d, &ty)).collect(),
                )
            }
            "if_statement" => {
                let test = self.child(node, "condition");
                Statement::If(test, self.branch(node, "consequence").into(), self.branch(node, "alternative").into())
            }
            "while_statement" | "do_statement" | "for_statement" | "enhanced_for_statement" => {
                self.repetition(node, None)
            }
            "labeled_statement" => match (label(), node.parts().pop()) {
                (Some(label), Some(inner)) if is_loop(inner) => self.repetition(inner, Some(label)),
                (Some(label), Some(inner)) => Statement::Labelled(label, self.statement(inner).into()),
                _ => Statement::Block(Vec::new()),
            },
            "switch_expression" => Statement::Switch(self.switch(node, false)),
            "try_statement" | "try_with_resources_statement" => self.attempt(node),
            "synchronized_statement" => {
                Statement::Block(vec![Statement::Evaluate(self.optional(first())), self.branch(node, "body")])
            }
            "break_statement" => Statement::Break(label()),
            "continue_statement" => Statement::Continue(label()),
            "return_statement" => {
                Statement::Return(first().map(|value| self.expression_for(value, &self.result.clone())))
            }
            "yield_statement" => self.give(first()),
            "throw_statement" => {
                let thrown = self.optional(first());
                let alternatives =
                    if let Op::Local(local) = thrown.op { self.caught.get(&local).cloned() } else { None };
                self.body.throws.push((node.position(), alternatives.unwrap_or_else(|| vec![thrown.ty.erased()])));
                Statement::Throw(thrown, node.position())
            }
            // Assertions are off by default, but a lambda in one may hold a throw, whose type is wanted.
            "assert_statement" => {
                node.parts().into_iter().for_each(|part| drop(self.expression(part)));
                Statement::Block(Vec::new())
            }
            _ => Statement::Block(Vec::new()),
        }
    }

    fn statements(&mut self, nodes: Vec<Node>) -> Statement {
        Statement::Block(nodes.into_iter().map(|node| self.statement(node)).collect())
    }

    fn branch(&mut self, node: Node, field: &str) -> Statement {
        node.field(field).map_or(Statement::Block(Vec::new()), |branch| self.scoped(|binder| binder.statement(branch)))
    }

    fn give(&mut self, value: Option<Node>) -> Statement {
        let value = self.optional(value);
        self.yielded.push(value.ty.clone());
        Statement::Yield(value)
    }

    fn declarator(&mut self, node: Node, ty: &Type) -> Option<Statement> {
        let ty = ty.clone().with_dimensions(node.field("dimensions"));
        let value = node.field("value").map(|value| self.expression_for(value, &ty));
        let ty = value.as_ref().filter(|_| ty == Type::Unknown).map_or(ty, |value| value.ty.clone());
        let local = self.declare(self.syntax.field_text(node, "name"), ty);
        Some(self.initialize(local, value?))
    }

    fn assigned_since(&self, mark: usize) -> Vec<LocalId> {
        let mut locals = self.assigned[mark..].to_vec();
        locals.sort_unstable();
        locals.dedup();
        locals
    }

    fn repetition(&mut self, node: Node, label: Option<Name>) -> Statement {
        let depth = self.visible.len();
        let mut statements = Vec::new();
        for init in node.fields("init") {
            let declares = init.kind() == "local_variable_declaration";
            statements.push(if declares { self.statement(init) } else { Statement::Evaluate(self.expression(init)) });
        }
        let mark = self.assigned.len();
        let kind = match node.kind() {
            "enhanced_for_statement" => {
                let source = self.child(node, "value");
                let ty = match self.type_at(node.field("type")).with_dimensions(node.field("dimensions")) {
                    Type::Unknown => self.symbols.element_type(&source.ty),
                    declared => declared,
                };
                self.declare(self.syntax.field_text(node, "name"), ty);
                LoopKind::Each(self.last_local(), source)
            }
            "do_statement" => LoopKind::DoWhile(self.child(node, "condition")),
            _ => LoopKind::While(node.field("condition").map_or(Expr::boolean(true), |test| self.expression(test))),
        };
        let body = self.branch(node, "body");
        let (assigned, mark) = (self.assigned_since(mark), self.assigned.len());
        let update = node.fields("update").into_iter().map(|update| self.expression(update)).collect();
        let (updated, at) = (self.assigned_since(mark), node.position());
        statements.push(Statement::Loop(Box::new(Loop { label, kind, body, update, assigned, updated, at })));
        self.visible.truncate(depth);
        Statement::Block(statements)
    }

    fn attempt(&mut self, node: Node) -> Statement {
        let mark = self.assigned.len();
        let body = self.scoped(|binder| {
            let resources = node.field("resources").map(NodeExt::parts).unwrap_or_default();
            let declared = resources.into_iter().filter(|resource| resource.field("value").is_some());
            let mut statements: Vec<_> =
                declared.filter_map(|r| binder.declarator(r, &binder.type_at(r.field("type")))).collect();
            statements.push(binder.branch(node, "body"));
            Statement::Block(statements)
        });
        let clauses =
            node.parts().into_iter().filter_map(|clause| Some((clause, clause.part("catch_formal_parameter")?)));
        let catches =
            clauses.map(|(clause, parameter)| self.scoped(|binder| binder.handler(clause, parameter))).collect();
        let finally =
            node.part("finally_clause").and_then(|clause| clause.part("block")).map(|block| self.statement(block));
        Statement::Try(Box::new(Try { body, catches, finally, assigned: self.assigned_since(mark) }))
    }

    fn handler(&mut self, clause: Node, parameter: Node) -> Catch {
        let written = parameter.part("catch_type").map(NodeExt::parts).unwrap_or_default();
        let types: Vec<_> = written.into_iter().map(|ty| self.type_at(Some(ty))).collect();
        self.declare(self.syntax.field_text(parameter, "name"), self.symbols.common_exception(&types));
        let variable = self.last_local();
        self.caught.insert(variable, types.clone());
        Catch { types, variable, body: self.branch(clause, "body") }
    }

    pub fn switch(&mut self, node: Node, gives_value: bool) -> Switch {
        let depth = self.visible.len();
        let value = self.child(node, "condition");
        let subject = self.declare("", value.ty.clone());
        let mut switch = Switch {
            selector: self.assign(subject.clone(), value, None, false),
            cases: Vec::new(),
            rejects_null: true,
        };
        for group in node.field("body").map(NodeExt::parts).unwrap_or_default() {
            let (labels, rest): (Vec<_>, Vec<_>) =
                group.parts().into_iter().partition(|part| part.kind() == "switch_label");
            switch.rejects_null &= labels.iter().all(|label| label.part("null_literal").is_none());
            let tests: Option<Vec<_>> = labels.into_iter().map(|label| self.label(label, &subject)).collect();
            let test = tests.and_then(|tests| self.either(&tests));
            let body = match (group.kind(), rest.first()) {
                ("switch_rule", Some(value)) if gives_value && value.kind() == "expression_statement" => {
                    self.give(value.parts().pop())
                }
                ("switch_rule", _) if rest.iter().all(|only| only.kind() != "throw_statement") => {
                    Statement::Block(vec![self.statements(rest), Statement::Break(None)])
                }
                _ => self.statements(rest),
            };
            switch.cases.push(Case { test, body });
        }
        self.visible.truncate(depth);
        switch
    }

    /// The tests joined by `||`, in a balanced tree: a label may list thousands.
    fn either(&self, tests: &[Expr]) -> Option<Expr> {
        if tests.len() < 2 {
            return tests.first().cloned();
        }
        let (left, right) = tests.split_at(tests.len().div_ceil(2));
        Some(self.binary(Operator::Or, self.either(left)?, self.either(right)?))
    }

    /// `None` for `default`.
    fn label(&mut self, node: Node, subject: &Expr) -> Option<Expr> {
        let choices: Vec<_> = node.parts().into_iter().filter(|part| part.kind() != "guard").collect();
        if node.part("default").is_some() {
            return None;
        }
        let tests: Vec<_> = choices.into_iter().map(|choice| self.choice(choice, subject.clone())).collect();
        let test = self.either(&tests)?;
        Some(match node.part("guard") {
            Some(guard) => {
                let guard = self.optional(guard.parts().pop());
                self.binary(Operator::And, test, guard)
            }
            None => test,
        })
    }

    fn choice(&mut self, node: Node, subject: Expr) -> Expr {
        if node.kind() == "pattern" {
            return self.pattern(node, subject, false);
        }
        let (symbols, name) = (self.symbols, self.syntax.text_of(node));
        let enum_constant = subject
            .ty
            .class()
            .and_then(|class| symbols.find_field(class, name))
            .filter(|&f| symbols[f].is_enum_constant);
        let mut label = enum_constant.map_or_else(
            || self.expression(node),
            |field| Expr::leaf(Op::Field(field, Some(Constant::Enum(field))), subject.ty.clone()),
        );
        if matches!((&label.op, &subject.ty), (Op::Unknown(_), Type::Named(..))) && node.kind() == "identifier" {
            label = Expr::new(
                Op::Member(name.into()),
                vec![Expr::leaf(Op::TypeName, subject.ty.clone())],
                subject.ty.clone(),
            );
        }
        if symbols.jdk_name(&label.ty) != Some("String") {
            return self.binary(Operator::Equal, subject, label);
        }
        let method = label.ty.class().and_then(|string| symbols.declared(string, "equals").first().copied());
        let equals = Call {
            name: "equals".into(),
            method,
            has_receiver: true,
            is_virtual: false,
            creates: false,
            at: node.position(),
        };
        Expr::new(Op::Call(equals), vec![label, subject], Type::BOOLEAN)
    }
}

fn is_loop(node: Node) -> bool {
    matches!(node.kind(), "while_statement" | "do_statement" | "for_statement" | "enhanced_for_statement")
}
