//! Binds calls, `new`, lambdas and method references.

use std::sync::Arc;

use tree_sitter::Node;

use super::bind::Binder;
use super::bind_expression::convert;
use super::{Call, Expr, Lambda, Op, Statement};
use crate::analysis::symbols::{CONSTRUCTOR, MethodId, Name, Resolved, Type, read_parameters};
use crate::analysis::syntax::{NodeExt, Position};

/// A lambda or a method reference gets its types from the method that it is passed to, so it is bound later.
enum Argument<'t> {
    Value(Expr),
    Function(Node<'t>),
}

/// What a call says besides its arguments.
struct Callee<'a> {
    /// `None` for a name alone. For a constructor it is the class.
    receiver: Option<Expr>,
    name: &'a str,
    is_virtual: bool,
    at: Position,
}

impl Binder<'_> {
    pub fn method_call(&mut self, node: Node) -> Expr {
        let is_super = node.part("super").is_some();
        let receiver = node.field("object").map(|object| self.expression(object));
        // `Interface.super.method()`
        let receiver = receiver.map(|object| if is_super { Expr::leaf(Op::This, object.ty.clone()) } else { object });
        let name = node.field("name").unwrap_or(node);
        let callee = Callee { receiver, name: self.syntax.text_of(name), is_virtual: !is_super, at: name.position() };
        let arguments = self.arguments(Some(node));
        self.call(callee, arguments)
    }

    /// A `new` if it `creates`; else `this(…)` or `super(…)`. `node` has the arguments.
    pub fn constructor_call(&mut self, class: Type, node: Option<Node>, creates: bool, at: Position) -> Expr {
        let receiver = Expr::leaf(if creates { Op::TypeName } else { Op::This }, class);
        // In `outer.new Inner()`, the outer object comes first.
        let outer = node.filter(|node| creates && node.part(".").is_some()).and_then(|node| node.named_child(0));
        let outer = outer.map(|outer| self.expression(outer));
        let arguments = self.arguments(node);
        let call = self.call(Callee { receiver: Some(receiver), name: CONSTRUCTOR, is_virtual: false, at }, arguments);
        // An anonymous or inner object cannot be made again from the class's name and the arguments.
        if node.is_some_and(|node| creates && node.part("class_body").is_some()) || outer.is_some() {
            let ty = call.ty.clone();
            return Expr::new(
                Op::Sequence,
                outer.into_iter().chain([call, Expr::unknown(at, ty.clone())]).collect(),
                ty,
            );
        }
        call
    }

    fn arguments<'t>(&mut self, call: Option<Node<'t>>) -> Vec<Argument<'t>> {
        let nodes = call.and_then(|call| call.field("arguments")).map(NodeExt::parts).unwrap_or_default();
        let bind = |node: Node<'t>| match node.kind() {
            "lambda_expression" | "method_reference" => Argument::Function(node),
            _ => Argument::Value(self.expression(node)),
        };
        nodes.into_iter().map(bind).collect()
    }

    fn call(&mut self, Callee { receiver, name, is_virtual, at }: Callee, arguments: Vec<Argument>) -> Expr {
        let symbols = self.symbols;
        let type_of = |argument: &Argument| match argument {
            Argument::Value(value) => value.ty.clone(),
            Argument::Function(node) => {
                Type::Function(node.field("parameters").map(|_| read_parameters(self.syntax, *node).0.len()))
            }
        };
        let types: Vec<_> = arguments.iter().map(type_of).collect();
        let receiver = receiver.unwrap_or_else(|| self.implicit_receiver(name, at));
        let resolved = symbols.choose_overload(&receiver.ty, name, &types, self.scope);
        let method = resolved.as_ref().map(|resolved| resolved.method);
        let creates = name == CONSTRUCTOR && matches!(receiver.op, Op::TypeName);
        let (mut operands, result) = match resolved {
            Some(resolved) => self.pass(&resolved, &receiver.ty, arguments, &types),
            None => (
                arguments.into_iter().map(|argument| self.finish(argument, &Type::Unknown)).collect(),
                guess_result(name, &receiver),
            ),
        };
        let ty = if creates { receiver.ty.clone() } else { result };
        let has_receiver = !creates && method.is_none_or(|method| !symbols[method].modifiers.is_static);
        if has_receiver {
            operands.insert(0, receiver);
        }
        let call =
            Call { name: name.into(), method, has_receiver, is_virtual: is_virtual && has_receiver, creates, at };
        self.body.calls.push(call.clone());
        Expr::new(Op::Call(call), operands, ty)
    }

    /// What a call by name alone is made on: the innermost class with such a method, or a static import.
    fn implicit_receiver(&self, name: &str, at: Position) -> Expr {
        let has_method = |&class: &_| !self.symbols.overloads(class, name).is_empty();
        let mut around = self.scope.class.into_iter().flat_map(|class| self.symbols.enclosing(class));
        if let Some(class) = around.find(has_method) {
            return self.instance_of_class(class);
        }
        let file = self.scope.file.into_iter();
        let importer =
            file.clone().flat_map(|file| self.symbols.static_importers(name, file)).find(has_method).map(Type::raw);
        let library = file.flat_map(|file| &file.imports).find(|import| import.is_static && import.names(name));
        match importer.or_else(|| Some(Type::named(library?.name.rsplit_once('.')?.0))) {
            Some(class) => Expr::leaf(Op::TypeName, class),
            None if self.scope.class.is_some_and(|class| self.symbols[class].has_unknown_ancestor) => self.this(),
            None => Expr::unknown(at, Type::Unknown),
        }
    }

    /// The arguments as the method receives them, and the type of its result.
    fn pass(
        &mut self,
        resolved: &Resolved,
        receiver: &Type,
        arguments: Vec<Argument>,
        types: &[Type],
    ) -> (Vec<Expr>, Type) {
        let (symbols, method) = (self.symbols, &self.symbols[resolved.method]);
        let declared = |index| symbols.parameter_type(resolved.method, index, resolved.packs_varargs);
        let mut bindings =
            if method.modifiers.is_static { Vec::new() } else { symbols.bindings(receiver, method.class) };
        let of_receiver = bindings.clone();
        types.iter().enumerate().for_each(|(index, actual)| symbols.infer(declared(index), actual, &mut bindings));
        let mut operands = Vec::new();
        for (index, argument) in arguments.into_iter().enumerate() {
            let known = if matches!(argument, Argument::Function(_)) { &bindings } else { &of_receiver };
            operands.push(self.finish(argument, &declared(index).substitute(known)));
        }
        if let Some(last) = method.parameters.last().filter(|_| resolved.packs_varargs) {
            let rest = operands.split_off(method.parameters.len() - 1);
            operands.push(Expr::new(Op::Array { packed: true }, rest, last.ty.erased()));
        }
        (operands, self.result_type(resolved.method, &bindings))
    }

    fn result_type(&self, method: MethodId, bindings: &[(Name, Type)]) -> Type {
        let is_free =
            |ty: &Type| matches!(ty, Type::Variable(name, _) if bindings.iter().all(|(bound, _)| bound != name));
        match &self.symbols[method].result {
            result if is_free(result) && self.symbols.jdk_name(result) == Some("Object") => Type::Unknown,
            result => result.substitute(bindings).without_wildcard(),
        }
    }

    fn finish(&mut self, argument: Argument, parameter: &Type) -> Expr {
        match argument {
            Argument::Value(value) => convert(value, parameter),
            Argument::Function(node) => self.function(node, parameter),
        }
    }

    /// A lambda or a method reference that implements `target`.
    pub fn function(&mut self, node: Node, target: &Type) -> Expr {
        let symbols = self.symbols;
        let expected: Vec<_> = symbols.functional_method(target).map_or_else(Vec::new, |method| {
            let bindings = symbols.bindings(target, symbols[method].class);
            symbols[method].parameters.iter().map(|p| p.ty.substitute(&bindings).without_wildcard()).collect()
        });
        let result = std::mem::replace(&mut self.result, Type::Unknown);
        let lambda = self.scoped(|binder| match node.field("body") {
            Some(body) => binder.lambda(node, body, &expected),
            None => binder.method_reference(node, &expected),
        });
        self.result = result;
        Expr::leaf(Op::Lambda(Arc::new(lambda)), target.clone())
    }

    fn lambda(&mut self, node: Node, body: Node, expected: &[Type]) -> Lambda {
        let mut parameters = Vec::new();
        for (index, parameter) in read_parameters(self.syntax, node).0.into_iter().enumerate() {
            let is_inferred = parameter.ty == Type::Unknown || parameter.ty == Type::named("var");
            let ty = if is_inferred {
                expected.get(index).cloned()
            } else {
                Some(self.symbols.resolve(&parameter.ty, self.scope))
            };
            self.declare(&parameter.name, ty.unwrap_or(Type::Unknown));
            parameters.push(self.last_local());
        }
        let body =
            if body.kind() == "block" { self.statement(body) } else { Statement::Return(Some(self.expression(body))) };
        Lambda { parameters, body, at: node.position() }
    }

    /// Binds `a::b` as the lambda that it stands for.
    fn method_reference(&mut self, node: Node, expected: &[Type]) -> Lambda {
        let (parts, at) = (node.parts(), node.position());
        let mut receiver = match parts.first() {
            Some(&ty) if ty.kind().ends_with("_type") || ty.kind().ends_with("type_identifier") => {
                Expr::leaf(Op::TypeName, self.type_at(Some(ty)))
            }
            object => self.optional(object.copied()),
        };
        let named = parts.last().filter(|_| node.part("new").is_none());
        let name = named.map_or(CONSTRUCTOR, |&name| self.syntax.text_of(name));
        let first = self.body.locals.len();
        let mut values: Vec<_> = expected.iter().map(|ty| self.declare("element", ty.clone())).collect();
        let parameters = (first..first + values.len()).collect();
        let takes_all = self.symbols.choose_overload(&receiver.ty, name, expected, self.scope);
        let is_static = takes_all.is_some_and(|found| !self.symbols[found.method].needs_receiver());
        if matches!(receiver.op, Op::TypeName) && named.is_some() && !is_static && !values.is_empty() {
            receiver = convert(values.remove(0), &receiver.ty);
        }
        let callee = Callee { receiver: Some(receiver), name, is_virtual: named.is_some(), at };
        let call = self.call(callee, values.into_iter().map(Argument::Value).collect());
        Lambda { parameters, body: Statement::Return(Some(call)), at }
    }
}

/// The result of a method that is not in sight, by the conventions of its name.
fn guess_result(name: &str, receiver: &Expr) -> Type {
    match name {
        "size" | "length" | "compareTo" | "indexOf" => Type::INT,
        "clone" if receiver.ty.element().is_some() => receiver.ty.clone(),
        "toString" | "getMessage" => Type::named("java.lang.String"),
        _ => Type::Unknown,
    }
}
