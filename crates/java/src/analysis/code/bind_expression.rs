//! Binds expressions, and gives each its static type.

use std::sync::Arc;

use tree_sitter::Node;

use super::bind::Binder;
use super::{Constant, Expr, Op, Operator};
use crate::analysis::symbols::{ClassId, Primitive, Type};
use crate::analysis::syntax::NodeExt;

impl Binder<'_> {
    /// An expression where a value of type `target` is wanted.
    pub fn expression_for(&mut self, node: Node, target: &Type) -> Expr {
        match node.kind() {
            "lambda_expression" | "method_reference" => self.function(node, target),
            "array_initializer" => {
                let element = target.element().unwrap_or(&Type::Unknown);
                let elements = node.parts().into_iter().map(|part| self.expression_for(part, element)).collect();
                Expr::new(Op::Array { packed: false }, elements, target.clone())
            }
            _ => convert(self.expression(node), target),
        }
    }

    pub fn child(&mut self, node: Node, field: &str) -> Expr {
        self.optional(node.field(field))
    }

    pub fn optional(&mut self, node: Option<Node>) -> Expr {
        node.map_or_else(|| Expr::unknown(0, Type::Unknown), |node| self.expression(node))
    }

    pub fn expression(&mut self, node: Node) -> Expr {
        let text = self.syntax.text_of(node);
        match node.kind() {
            "parenthesized_expression" => self.optional(node.parts().pop()),
            "identifier" => self.variable(text).unwrap_or_else(|| self.unresolved(node, text)),
            "this" => self.this(),
            "super" => {
                let parent = self.scope.class.map_or(Type::Unknown, |class| self.symbols[class].supertypes[0].clone());
                Expr::leaf(Op::This, parent)
            }
            "field_access" => self.field_access(node),
            "method_invocation" => self.method_call(node),
            "object_creation_expression" => {
                self.constructor_call(self.type_at(node.field("type")), Some(node), true, node.position())
            }
            "lambda_expression" | "method_reference" | "array_initializer" => self.expression_for(node, &Type::Unknown),
            "array_access" => {
                let (array, index) = (self.child(node, "array"), self.child(node, "index"));
                let ty = array.ty.element().cloned().unwrap_or(Type::Unknown);
                Expr::new(Op::Index, vec![array, index], ty)
            }
            "array_creation_expression" => self.array_creation(node),
            "class_literal" => {
                let named = self.type_at(node.parts().pop());
                let ty = self
                    .symbols
                    .jdk("Class")
                    .class()
                    .map(|class| Type::Class(class, [self.symbols.boxed(&named)].into()));
                Expr::leaf(Op::ClassLiteral(named), ty.unwrap_or(Type::Unknown))
            }
            "cast_expression" => {
                let ty = self.type_at(node.fields("type").first().copied());
                match node.field("value") {
                    Some(value) if matches!(value.kind(), "lambda_expression" | "method_reference") => {
                        self.function(value, &ty)
                    }
                    value => Expr::new(Op::Cast { implicit: false }, vec![self.optional(value)], ty),
                }
            }
            "unary_expression" => self.unary(node),
            "binary_expression" => {
                let (left, right) = (self.child(node, "left"), self.child(node, "right"));
                self.binary(
                    Operator::parse(self.syntax.field_text(node, "operator")).unwrap_or(Operator::Add),
                    left,
                    right,
                )
            }
            "ternary_expression" => self.conditional(node),
            "instanceof_expression" => {
                let value = self.child(node, "left");
                match node.field("pattern") {
                    None if node.field("name").is_none() => instance_of(value, self.type_at(node.field("right"))),
                    pattern => {
                        let subject = self.declare("", value.ty.clone());
                        let keep = self.assign(subject.clone(), value, None, false);
                        Expr::new(
                            Op::Sequence,
                            vec![keep, self.pattern(pattern.unwrap_or(node), subject, false)],
                            Type::BOOLEAN,
                        )
                    }
                }
            }
            "assignment_expression" => {
                let place = self.child(node, "left");
                let operator = Operator::parse(self.syntax.field_text(node, "operator").trim_end_matches('='));
                let target = if operator.is_none() { place.ty.clone() } else { Type::Unknown };
                let value = self.expression_for(node.field("right").unwrap_or(node), &target);
                self.assign(place, value, operator, false)
            }
            "update_expression" => {
                let place = self.optional(node.parts().pop());
                let operator = if node.part("++").is_some() { Operator::Add } else { Operator::Subtract };
                self.assign(place, Expr::int(1), Some(operator), !text.starts_with(['+', '-']))
            }
            "switch_expression" => {
                let earlier = self.yielded.len();
                let switch = self.switch(node, true);
                let types = self.yielded.split_off(earlier).into_iter();
                let ty = types.reduce(|a, b| self.either_type(&a, &b)).unwrap_or(Type::Unknown);
                Expr::leaf(Op::Switch(Arc::new(switch)), ty)
            }
            kind => {
                let string = self.symbols.jdk("String");
                let unknown = || {
                    Expr::unknown(
                        node.start_byte(),
                        if kind == "string_literal" { string.clone() } else { Type::Unknown },
                    )
                };
                Constant::parse(kind, text).map_or_else(unknown, |value| Expr::literal(value, &string))
            }
        }
    }

    pub fn assign(&mut self, place: Expr, value: Expr, operator: Option<Operator>, gives_old: bool) -> Expr {
        if let Op::Local(local) = place.op {
            self.assigned.push(local);
            self.body.locals[local].is_assigned = true;
        }
        let ty = place.ty.clone();
        let value = if operator.is_none() { convert(value, &ty) } else { value };
        Expr::new(Op::Assign { operator, gives_old }, vec![place, value], ty)
    }

    /// A local, or a field of this class, of one around it, or of a static import.
    fn variable(&self, name: &str) -> Option<Expr> {
        if let Some((_, local)) = self.visible.iter().rev().find(|(own, _)| &**own == name) {
            return Some(local.clone());
        }
        let mut around = self.scope.class.into_iter().flat_map(|class| self.symbols.enclosing(class));
        let in_class = |class| Some(self.field(self.symbols.find_field(class, name)?, self.instance_of_class(class)));
        around
            .find_map(in_class)
            .or_else(|| self.symbols.static_importers(name, self.scope.file?).into_iter().find_map(in_class))
    }

    /// `this`, or `Outer.this`.
    pub fn instance_of_class(&self, class: ClassId) -> Expr {
        Expr::leaf(if Some(class) == self.scope.class { Op::This } else { Op::Outer }, self.symbols.this_type(class))
    }

    /// A dotted name that is no variable: a class, a package, or something inherited from a library.
    fn unresolved(&self, node: Node, name: &str) -> Expr {
        let ty = self.symbols.resolve(&Type::named(name), self.scope);
        let last = name.rsplit('.').next().unwrap_or(name);
        let looks_like_class = last.starts_with(char::is_uppercase) && last.contains(char::is_lowercase);
        if ty.class().is_some() || looks_like_class {
            Expr::leaf(Op::TypeName, ty)
        } else {
            Expr::unknown(node.start_byte(), Type::Unknown)
        }
    }

    fn field_access(&mut self, node: Node) -> Expr {
        let (object, name) = (self.child(node, "object"), self.syntax.field_text(node, "field"));
        if name == "this" {
            return object.ty.class().map_or(object, |class| self.instance_of_class(class));
        } else if let Some(field) = object.ty.class().and_then(|class| self.symbols.find_field(class, name)) {
            return self.field(field, object);
        } else if matches!(object.op, Op::TypeName | Op::Unknown(_)) && object.ty.element().is_none() {
            let dotted: String = self.syntax.text_of(node).split_whitespace().collect();
            let class = self.unresolved(node, &dotted);
            if matches!(class.op, Op::TypeName) {
                return class;
            }
        }
        let ty = if name == "length" { Type::INT } else { Type::Unknown };
        Expr::new(Op::Member(name.into()), vec![object], ty)
    }

    fn array_creation(&mut self, node: Node) -> Expr {
        let (mut ty, mut lengths) = (self.type_at(node.field("type")), Vec::new());
        for dimension in node.fields("dimensions") {
            if dimension.kind() == "dimensions_expr" {
                lengths.push(self.optional(dimension.parts().pop()));
                ty = if lengths.len() <= 255 { ty.array() } else { ty };
            } else {
                ty = ty.with_dimensions(Some(dimension));
            }
        }
        match node.field("value") {
            Some(initializer) => self.expression_for(initializer, &ty),
            None => Expr::new(Op::NewArray, lengths, ty),
        }
    }

    fn unary(&mut self, node: Node) -> Expr {
        let operand = self.child(node, "operand");
        let promoted =
            self.symbols.unboxed(&operand.ty).map_or(Type::Unknown, |ty| Type::Primitive(ty.max(Primitive::Int)));
        match self.syntax.field_text(node, "operator") {
            "!" => Expr::new(Op::Not, vec![operand], Type::BOOLEAN),
            "-" if matches!(operand.op, Op::Literal(_)) => Expr::fold(Op::Negate, vec![operand], promoted),
            "-" => Expr::new(Op::Negate, vec![operand], promoted),
            "~" => self.binary(Operator::Xor, operand, Expr::int(-1)),
            _ => convert(operand, &promoted),
        }
    }

    pub fn binary(&self, operator: Operator, left: Expr, right: Expr) -> Expr {
        let is_string = |side: &Expr| self.symbols.jdk_name(&side.ty) == Some("String");
        let ty = match (self.symbols.unboxed(&left.ty), self.symbols.unboxed(&right.ty)) {
            _ if operator.compares() || matches!(operator, Operator::And | Operator::Or) => Type::BOOLEAN,
            _ if is_string(&left) || is_string(&right) => self.symbols.jdk("String"),
            (Some(Primitive::Boolean), _) | (_, Some(Primitive::Boolean)) => Type::BOOLEAN,
            (Some(left), Some(right)) => Type::Primitive(operator.promoted(left, right)),
            _ => Type::Unknown,
        };
        Expr::new(Op::Binary(operator), vec![left, right], ty)
    }

    fn conditional(&mut self, node: Node) -> Expr {
        let [test, yes, no] = ["condition", "consequence", "alternative"].map(|field| self.child(node, field));
        let is_int_literal = |side: &Expr| side.constant().and_then(Constant::primitive) == Some(Primitive::Int);
        let narrow = [(&yes, &no), (&no, &yes)]
            .into_iter()
            .find(|(a, b)| is_int_literal(a) && b.ty.primitive().is_some_and(|ty| ty < Primitive::Int));
        let ty = narrow.map_or_else(|| self.either_type(&yes.ty, &no.ty), |(_, other)| other.ty.clone());
        Expr::new(Op::Conditional, vec![test, convert(yes, &ty), convert(no, &ty)], ty)
    }

    fn either_type(&self, a: &Type, b: &Type) -> Type {
        match (a, b, self.symbols.unboxed(a).zip(self.symbols.unboxed(b))) {
            _ if a == b => a.clone(),
            (.., Some((a, b))) => Type::Primitive(a.max(b)),
            (Type::Null, other, _) | (other, Type::Null, _) => self.symbols.boxed(other),
            _ => self.symbols.common_ancestor(&self.symbols.boxed(a), &self.symbols.boxed(b)),
        }
    }

    /// The test of `subject` against a pattern, which assigns the pattern's variables as it succeeds.
    pub fn pattern(&mut self, node: Node, subject: Expr, is_component: bool) -> Expr {
        let parts: Vec<_> = node.parts().into_iter().filter(|part| part.kind() != "modifiers").collect();
        let (ty, rest) = match (node.kind(), parts.as_slice()) {
            ("pattern", [inner]) => return self.pattern(*inner, subject, is_component),
            ("instanceof_expression", [_, ty, name]) | (_, [ty, name]) => (self.type_at(Some(*ty)), *name),
            _ => return Expr::boolean(true),
        };
        let ty = if ty == Type::Unknown { subject.ty.clone() } else { ty };
        let is_record = rest.kind() == "record_pattern_body";
        let is_total = is_component && !is_record && self.symbols.is_subtype(&subject.ty, &ty);
        let mut test = if is_total { Expr::boolean(true) } else { instance_of(subject.clone(), ty.clone()) };
        let value = Expr::new(Op::Cast { implicit: false }, vec![subject], ty.clone());
        if !is_record {
            let variable = self.declare(self.syntax.text_of(rest), ty);
            let bind = vec![self.assign(variable, value, None, false), Expr::boolean(true)];
            return self.binary(Operator::And, test, Expr::new(Op::Sequence, bind, Type::BOOLEAN));
        }
        for (index, component) in rest.parts().into_iter().enumerate() {
            let field = ty.class().and_then(|record| self.symbols[record].fields.get(index));
            let part = field.map_or_else(
                || Expr::unknown(component.start_byte(), Type::Unknown),
                |&field| self.field(field, value.clone()),
            );
            let matches = self.pattern(component, part, true);
            test = self.binary(Operator::And, test, matches);
        }
        test
    }
}

fn instance_of(value: Expr, ty: Type) -> Expr {
    Expr::new(Op::InstanceOf(ty.erased()), vec![value], Type::BOOLEAN)
}

/// Like [`Expr::converted`], for code: nothing is simplified away.
pub(super) fn convert(value: Expr, to: &Type) -> Expr {
    let same = value.ty.erased() == to.erased() || matches!(to, Type::Unknown | Type::Void);
    if same || matches!(value.op, Op::Lambda(_)) {
        value
    } else {
        Expr::new(Op::Cast { implicit: true }, vec![value], to.upper().clone())
    }
}
