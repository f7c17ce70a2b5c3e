//! Turns the syntax of a method into a [`Body`]: scopes, and what the compiler adds to constructors.

use std::collections::HashMap;
use std::sync::Mutex;

use tree_sitter::Node;

use super::{Body, Constant, Expr, Local, LocalId, Op, Operator, Statement};
use crate::analysis::source::SourceFile;
use crate::analysis::symbols::{
    ClassId, ClassKind, FieldId, MethodId, Name, Parameter, STATIC_INITIALIZER, Scope, Symbols, Type, read_parameters,
};
use crate::analysis::syntax::{NodeExt, Position, Syntax};

/// How many constants may be defined one in terms of the next. It also ends a circular definition.
const MAX_CONSTANT_CHAIN: usize = 32;

/// The values of the final fields that have been looked at.
#[derive(Default)]
pub(crate) struct Constants(Mutex<HashMap<FieldId, Option<Constant>>>);

pub(super) struct Binder<'a> {
    pub symbols: &'a Symbols,
    pub syntax: &'a Syntax,
    pub scope: Scope<'a>,
    pub body: Body,
    /// The locals in scope, innermost last. Those that a local class captures have unknown values.
    pub visible: Vec<(Name, Expr)>,
    /// A log of assignments to locals.
    pub assigned: Vec<LocalId>,
    /// The alternatives of each multi-catch parameter.
    pub caught: HashMap<LocalId, Vec<Type>>,
    /// The type that `return` converts to.
    pub result: Type,
    /// The types of the values that switch expressions have yielded.
    pub yielded: Vec<Type>,
    constants: &'a Constants,
    constant_chain: Vec<FieldId>,
}

/// The code of a method of the project. An abstract one has none.
pub(crate) fn bind_method(symbols: &Symbols, constants: &Constants, id: MethodId) -> Body {
    let method = &symbols[id];
    let Some(mut binder) = Binder::new(symbols, constants, symbols.method_scope(id)) else { return Body::default() };
    binder.declare_captured(method.class);
    let captured = binder.visible.len();
    let parameters: Vec<_> = method.parameters.iter().map(|p| binder.declare(&p.name, p.ty.clone())).collect();
    binder.result = method.result.clone();
    let node = method.span.as_ref().map(|span| binder.syntax.node(span));
    let statements = if method.is_constructor() {
        binder.constructor(id, node, &parameters, captured)
    } else if &*method.name == STATIC_INITIALIZER {
        binder.initializers(method.class, true)
    } else if let Some(node) = node {
        let mut statements = binder.null_checks(id, &parameters);
        statements.extend(node.field("body").map(|body| binder.statement(body)));
        statements
    } else if parameters.is_empty() {
        let component = symbols.find_field(method.class, &method.name).filter(|_| method.needs_receiver());
        let field = method.fields.first().copied().or(component);
        field.map(|field| Statement::Return(Some(binder.own_field(field)))).into_iter().collect()
    } else {
        let mut statements = binder.null_checks(id, &parameters);
        statements.extend(binder.keep(&method.fields, &parameters));
        statements
    };
    Body { statements, ..binder.body }
}

/// The statements of a test method. `class` is its class, if that is part of the project.
pub(crate) fn bind_test(
    symbols: &Symbols,
    constants: &Constants,
    (file, class): (&SourceFile, Option<ClassId>),
    method: Node,
) -> Body {
    let scope = Scope { class, ..Scope::outside(file) };
    let Some(mut binder) = Binder::new(symbols, constants, scope) else { return Body::default() };
    binder.declare_parameters(method);
    let statements = method.field("body").map(NodeExt::parts).unwrap_or_default();
    let statements = statements.into_iter().map(|statement| binder.statement(statement)).collect();
    Body { statements, ..binder.body }
}

impl<'a> Binder<'a> {
    fn new(symbols: &'a Symbols, constants: &'a Constants, scope: Scope<'a>) -> Option<Self> {
        Some(Self {
            symbols,
            syntax: &scope.file?.syntax,
            scope,
            body: Body::default(),
            visible: Vec::new(),
            assigned: Vec::new(),
            caught: HashMap::new(),
            result: Type::Unknown,
            yielded: Vec::new(),
            constants,
            constant_chain: Vec::new(),
        })
    }

    pub fn declare(&mut self, name: &str, ty: Type) -> Expr {
        let local = Expr::leaf(Op::Local(self.body.locals.len()), ty.clone());
        self.body.locals.push(Local { name: name.into(), ty, is_assigned: false });
        self.visible.push((name.into(), local.clone()));
        local
    }

    pub fn last_local(&self) -> LocalId {
        self.body.locals.len() - 1
    }

    pub fn scoped<T>(&mut self, bind: impl FnOnce(&mut Self) -> T) -> T {
        let depth = self.visible.len();
        let bound = bind(self);
        self.visible.truncate(depth);
        bound
    }

    /// The type at `node`; `var` is unknown.
    pub fn type_at(&self, node: Option<Node>) -> Type {
        let written = node.filter(|&node| self.syntax.text_of(node) != "var");
        written.map_or(Type::Unknown, |node| self.symbols.resolve(&Type::read(self.syntax, node), self.scope))
    }

    fn declare_parameters(&mut self, declaration: Node) {
        for Parameter { name, ty } in read_parameters(self.syntax, declaration).0 {
            self.declare(&name, self.symbols.resolve(&ty, self.scope));
        }
    }

    /// Makes the variables around a local class visible in it, unless one of its fields hides them.
    fn declare_captured(&mut self, class: ClassId) {
        if !self.symbols[class].is_local {
            return;
        }
        let own = self.syntax.node(&self.symbols[class].span);
        let mut around = self.syntax.root();
        while around != own {
            let mut variables = read_parameters(self.syntax, around).0;
            let earlier = around.parts().into_iter().filter(|part| part.end_byte() <= own.start_byte());
            for part in earlier.chain([around]) {
                let (ty, declarators) = match part.kind() {
                    "local_variable_declaration" => (part.field("type"), part.fields("declarator")),
                    "enhanced_for_statement" => (part.field("type"), vec![part]),
                    "catch_formal_parameter" => {
                        (part.part("catch_type").and_then(|types| types.parts().pop()), vec![part])
                    }
                    _ => continue,
                };
                let names = declarators.into_iter().map(|declarator| self.syntax.field_text(declarator, "name"));
                variables.extend(names.map(|name| Parameter { name: name.into(), ty: self.type_at(ty) }));
            }
            for Parameter { name, ty } in
                variables.into_iter().filter(|v| self.symbols.find_field(class, &v.name).is_none())
            {
                self.visible.push((name.clone(), Expr::unknown(name, self.symbols.resolve(&ty, self.scope))));
            }
            let Some(inner) = around.child_with_descendant(own) else { break };
            around = inner;
        }
    }

    /// As javac writes it: the other constructor, the field initialisers, then the constructor's own code.
    fn constructor(
        &mut self,
        id: MethodId,
        node: Option<Node>,
        parameters: &[Expr],
        captured: usize,
    ) -> Vec<Statement> {
        let (symbols, class) = (self.symbols, self.symbols[id].class);
        let mut parts = node.and_then(|node| node.field("body")).map(NodeExt::parts).unwrap_or_default();
        let call = parts.iter().position(|part| part.kind() == "explicit_constructor_invocation");
        let mut prologue: Vec<_> = parts.drain(..call.map_or(0, |at| at + 1)).collect();
        let explicit = prologue.pop();
        let delegates = explicit.is_some_and(|call| self.syntax.field_text(call, "constructor") == "this");
        let fields: Vec<_> =
            symbols[class].fields.iter().copied().filter(|&field| !symbols[field].modifiers.is_static).collect();
        let mut statements = Vec::new();
        for &field in fields.iter().filter(|&&field| !delegates && !symbols[field].modifiers.is_final) {
            let default = Expr::literal(Constant::default_of(symbols[field].ty.primitive()), &Type::Null);
            statements.push(self.initialize(self.own_field(field), default));
        }
        statements.extend(prologue.into_iter().map(|part| self.statement(part)));
        let at = explicit.map_or(Position { offset: 0, line: symbols[id].line }, NodeExt::position);
        let other = if delegates { symbols.this_type(class) } else { symbols[class].supertypes[0].clone() };
        statements.push(Statement::Evaluate(self.constructor_call(other, explicit, false, at)));
        if !delegates {
            let hidden = self.visible.split_off(captured);
            statements.extend(self.initializers(class, false));
            self.visible.extend(hidden);
        }
        statements.extend(self.null_checks(id, parameters));
        statements.extend(parts.into_iter().map(|part| self.statement(part)));
        let is_canonical =
            symbols[class].kind == ClassKind::Record && node.is_none_or(|node| node.field("parameters").is_none());
        statements.extend(self.keep(if is_canonical { &fields } else { &symbols[id].fields }, parameters));
        statements
    }

    /// Assigns each parameter to its field.
    fn keep(&mut self, fields: &[FieldId], parameters: &[Expr]) -> Vec<Statement> {
        let pairs = fields.iter().zip(parameters);
        pairs.map(|(&field, parameter)| self.initialize(self.own_field(field), parameter.clone())).collect()
    }

    /// What Lombok writes for `@NonNull`: a throw, at the place of the annotation.
    fn null_checks(&mut self, id: MethodId, parameters: &[Expr]) -> Vec<Statement> {
        let symbols = self.symbols;
        let exception = self.scope.file.map_or(Type::Unknown, |file| symbols.jdk(file.lombok.exception()));
        let check = |&(index, at): &(usize, Position)| {
            self.body.throws.push((at, vec![exception.clone()]));
            let null = Expr::literal(Constant::Null, &Type::Null);
            let is_null = self.binary(Operator::Equal, parameters[index].clone(), null);
            let throw = Statement::Throw(Expr::unknown(at, exception.clone()), at);
            Statement::If(is_null, throw.into(), Statement::Block(Vec::new()).into())
        };
        symbols[id].null_checks.iter().map(check).collect()
    }

    fn initializers(&mut self, class: ClassId, of_class: bool) -> Vec<Statement> {
        let mut statements = Vec::new();
        for member in self.syntax.node(&self.symbols[class].span).members() {
            match member.kind() {
                "block" if !of_class => statements.push(self.statement(member)),
                "static_initializer" if of_class => {
                    statements.extend(member.part("block").map(|block| self.statement(block)))
                }
                "enum_constant" if of_class => {
                    statements.push(Statement::Evaluate(self.constructor_call(
                        Type::raw(class),
                        Some(member),
                        true,
                        member.position(),
                    )));
                }
                "field_declaration" | "constant_declaration" => {
                    for declarator in member.fields("declarator") {
                        let field = self.symbols.find_field(class, self.syntax.field_text(declarator, "name"));
                        let field = field.filter(|&field| self.symbols[field].modifiers.is_static == of_class);
                        if let Some((field, value)) = field.zip(declarator.field("value")) {
                            let value = self.expression_for(value, &self.symbols[field].ty);
                            statements.push(self.initialize(self.own_field(field), value));
                        }
                    }
                }
                _ => {}
            }
        }
        statements
    }

    pub fn initialize(&mut self, place: Expr, value: Expr) -> Statement {
        Statement::Evaluate(self.assign(place, value, None, false))
    }

    pub fn this(&self) -> Expr {
        Expr::leaf(Op::This, self.scope.class.map_or(Type::Unknown, |class| self.symbols.this_type(class)))
    }

    fn own_field(&self, field: FieldId) -> Expr {
        self.field(field, self.this())
    }

    /// `object` is ignored for a static field.
    pub fn field(&self, id: FieldId, object: Expr) -> Expr {
        let field = &self.symbols[id];
        let ty = field.ty.substitute(&self.symbols.bindings(&object.ty, field.class));
        let operands = if field.modifiers.is_static { Vec::new() } else { vec![object] };
        Expr::new(Op::Field(id, self.constant_of(id)), operands, ty)
    }

    fn constant_of(&self, id: FieldId) -> Option<Constant> {
        let field = &self.symbols[id];
        if field.is_enum_constant {
            return Some(Constant::Enum(id));
        } else if let Some(primitive) = self.symbols.unboxed(&Type::raw(field.class)) {
            return Constant::of_wrapper(primitive, &field.name);
        }
        let is_simple = field.ty.primitive().is_some() || self.symbols.jdk_name(&field.ty) == Some("String");
        let initializer = field.initializer.as_ref().filter(|_| field.modifiers.is_final && is_simple)?;
        if let Some(known) = self.constants.0.lock().ok()?.get(&id) {
            return known.clone();
        } else if self.constant_chain.contains(&id) || self.constant_chain.len() >= MAX_CONSTANT_CHAIN {
            return None;
        }
        let mut binder = Binder::new(self.symbols, self.constants, self.symbols.class_scope(field.class))?;
        binder.constant_chain = [self.constant_chain.as_slice(), &[id]].concat();
        let value = evaluate(&binder.expression_for(binder.syntax.node(initializer), &field.ty)).constant().cloned();
        self.constants.0.lock().ok()?.insert(id, value.clone());
        value
    }
}

fn evaluate(code: &Expr) -> Expr {
    match code.constant() {
        Some(value) => Expr::literal(value.clone(), &code.ty),
        None => Expr::fold(code.op.clone(), code.operands.iter().map(evaluate).collect(), code.ty.clone()),
    }
}
