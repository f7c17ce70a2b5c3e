//! Writes terms as Java, with the names that they have at the start of the entry method.

use crate::analysis::code::{Call, Constant, Expr, Op, Operator};
use crate::analysis::symbols::{Access, ClassId, FieldId, MethodId, Primitive, Scope, Symbols, Type};

const CONDITIONAL: u8 = 1;
const UNARY: u8 = 12;
const PRIMARY: u8 = 13;

/// The conjuncts joined by `&&`; nothing if there are none.
pub(crate) fn print_guard(symbols: &Symbols, entry: MethodId, conjuncts: &[Expr]) -> String {
    let mut printer =
        Printer { symbols, entry, scope: symbols.method_scope(entry), bound: Vec::new(), in_domain: false };
    let needed = if conjuncts.len() > 1 { Operator::And.precedence() } else { 0 };
    conjuncts.iter().map(|conjunct| printer.at_least(needed, conjunct)).collect::<Vec<_>>().join(" && ")
}

/// A type as source code, with each class as `class_name` gives it. Type arguments stay only if all can be written.
pub(crate) fn type_name(ty: &Type, class_name: &mut dyn FnMut(ClassId) -> String) -> String {
    let mut name = match ty {
        Type::Class(class, _) => class_name(*class),
        Type::Named(name, _) => name.to_string(),
        Type::Primitive(primitive) => return primitive.keyword().to_owned(),
        Type::Array(element) => return type_name(element, class_name) + "[]",
        Type::Variable(_, bound) => return type_name(bound, class_name),
        Type::Extends(bound) => {
            return format!("? extends {}", type_name(bound, class_name)).replace("? extends Object", "?");
        }
        Type::Super(bound) => return format!("? super {}", type_name(bound, class_name)),
        Type::Void => return "void".to_owned(),
        Type::Function(_) | Type::Null | Type::Unknown => return "Object".to_owned(),
    };
    if !ty.arguments().is_empty() && !ty.any(&mut |part| matches!(part, Type::Variable(..) | Type::Unknown)) {
        name +=
            &format!("<{}>", ty.arguments().iter().map(|ty| type_name(ty, class_name)).collect::<Vec<_>>().join(", "));
    }
    name
}

struct Printer<'a> {
    symbols: &'a Symbols,
    entry: MethodId,
    scope: Scope<'a>,
    /// The variables of the searches around the present term, with what stands for them.
    bound: Vec<(Expr, String)>,
    /// The source of a stream is being written, where a raw type would make every element an `Object`.
    in_domain: bool,
}

impl Printer<'_> {
    fn at_least(&mut self, precedence: u8, term: &Expr) -> String {
        let (text, own) = self.print(term);
        if own < precedence { format!("({text})") } else { text }
    }

    /// For where the static type matters, so that even an implicit cast is shown.
    fn typed(&mut self, precedence: u8, term: &Expr) -> String {
        let is_needed = matches!(term.op, Op::Cast { implicit: true }) && term.uncast().ty != Type::Unknown;
        if is_needed {
            self.cast(&term.ty.erased(), &term.operands[0], precedence)
        } else {
            self.at_least(precedence, term)
        }
    }

    fn cast(&mut self, ty: &Type, operand: &Expr, precedence: u8) -> String {
        let operand = self.typed(UNARY, operand);
        // `(Integer) -1` would be a subtraction.
        let operand =
            if operand.starts_with('-') && ty.primitive().is_none() { format!("({operand})") } else { operand };
        let mut name = self.type_name(ty);
        if let (true, count @ 1..) = (self.in_domain, self.missing_arguments(ty, &name)) {
            name += &format!("<{}>", vec!["?"; count].join(", "));
        }
        let text = format!("({name}) {operand}");
        if precedence > UNARY { format!("({text})") } else { text }
    }

    /// How many type arguments `name` lacks.
    fn missing_arguments(&self, ty: &Type, name: &str) -> usize {
        ty.class().filter(|_| !name.ends_with('>')).map_or(0, |class| self.symbols[class].type_parameters.len())
    }

    fn list(&mut self, terms: &[Expr]) -> String {
        terms.iter().map(|term| self.at_least(0, term)).collect::<Vec<_>>().join(", ")
    }

    fn print(&mut self, term: &Expr) -> (String, u8) {
        let text = match (&term.op, term.operands.as_slice()) {
            (Op::Literal(value), _) => {
                let text = literal(value);
                let precedence = if text.starts_with(['-', '(']) { UNARY } else { PRIMARY };
                return (text, precedence);
            }
            (Op::Binary(operator), [left, right]) => {
                return (self.binary(*operator, left, right), operator.precedence());
            }
            (Op::Not, [operand]) => return (format!("!{}", self.at_least(UNARY, operand)), UNARY),
            (Op::Negate, [operand]) => return (format!("-{}", self.at_least(PRIMARY, operand)), UNARY),
            (Op::Conditional, [test, yes, no]) => {
                let [test, yes] = [test, yes].map(|part| self.at_least(CONDITIONAL + 1, part));
                return (format!("{test} ? {yes} : {}", self.at_least(CONDITIONAL, no)), CONDITIONAL);
            }
            (Op::Cast { implicit }, [operand]) => {
                let is_plain = match (&operand.ty, &term.ty) {
                    (Type::Unknown, ty) => {
                        ty.primitive().is_none_or(|ty| matches!(ty, Primitive::Int | Primitive::Boolean))
                    }
                    (from, to) => from.primitive().is_none() && to.primitive().is_none() && *from != Type::Null,
                };
                return if *implicit && is_plain {
                    self.print(operand)
                } else {
                    (self.cast(&term.ty, operand, UNARY), UNARY)
                };
            }
            (Op::InstanceOf(ty), [operand]) => {
                let precedence = Operator::Less.precedence();
                return (format!("{} instanceof {}", self.typed(precedence, operand), self.type_name(ty)), precedence);
            }
            (Op::This, _) => "this".to_owned(),
            (Op::Outer, _) => format!("{}.this", self.type_name(&term.ty.erased())),
            (Op::Local(parameter), _) => self.symbols[self.entry].parameters[*parameter].name.to_string(),
            (Op::TypeName, _) => self.type_name(&term.ty.erased()),
            (Op::ClassLiteral(ty), _) => format!("{}.class", self.type_name(&ty.erased())),
            (Op::Field(field, _), operands) => self.field(*field, operands.first()),
            (Op::Member(name), [object]) => format!("{}.{name}", self.at_least(PRIMARY, object)),
            (Op::Index, [array, index]) => format!("{}[{}]", self.at_least(PRIMARY, array), self.at_least(0, index)),
            (Op::Call(call), _) => self.call(call, term),
            (Op::Array { .. }, elements) => {
                return (format!("new {} {{{}}}", self.type_name(&term.ty.erased()), self.list(elements)), UNARY);
            }
            (Op::NewArray, lengths) => {
                let mut text = format!("new {}", self.type_name(&term.ty.erased()));
                lengths
                    .iter()
                    .for_each(|length| text = text.replacen("[]", &format!("[{}]", self.at_least(0, length)), 1));
                return (text, UNARY);
            }
            (Op::Search, [variable, domain, stops, test]) => self.search(variable, domain, stops, test),
            _ => self
                .bound
                .iter()
                .rev()
                .find(|(variable, _)| variable == term)
                .map_or("null", |(_, text)| text)
                .to_owned(),
        };
        (text, PRIMARY)
    }

    fn binary(&mut self, operator: Operator, left: &Expr, right: &Expr) -> String {
        let own = operator.precedence();
        let is_logical = matches!(operator, Operator::And | Operator::Or);
        let compares_objects =
            operator.compares() && left.ty.primitive().is_none() && left.is_null().or(right.is_null()) != Some(true);
        let [left, right] =
            [(left, own), (right, own + u8::from(!is_logical))].map(|(side, precedence)| match side.op {
                // Readers expect these brackets, although Java does not.
                Op::Binary(Operator::And) if operator == Operator::Or => self.at_least(PRIMARY, side),
                _ if compares_objects
                    && side.uncast().ty.class().is_some()
                    && left.uncast().ty != right.uncast().ty =>
                {
                    self.typed(precedence, side)
                }
                _ => self.at_least(precedence, side),
            });
        format!("{left} {} {right}", operator.symbol())
    }

    fn is_variable(&self, name: &str) -> bool {
        self.symbols[self.entry].parameters.iter().any(|parameter| &*parameter.name == name)
            || self.bound.iter().any(|(_, own)| own == name)
    }

    fn field(&mut self, id: FieldId, object: Option<&Expr>) -> String {
        let (symbols, field) = (self.symbols, &self.symbols[id]);
        let in_scope =
            symbols.enclosing(symbols[self.entry].class).find_map(|class| symbols.find_field(class, &field.name));
        let owner = match object {
            _ if in_scope == Some(id)
                && !self.is_variable(&field.name)
                && object.is_none_or(|object| matches!(object.op, Op::This | Op::Outer)) =>
            {
                return field.name.to_string();
            }
            None => self.class_name(field.class),
            Some(object)
                if object
                    .uncast()
                    .ty
                    .class()
                    .is_some_and(|class| symbols.find_field(class, &field.name) != Some(id)) =>
            {
                self.cast(&Type::raw(field.class), object.uncast(), PRIMARY)
            }
            Some(object) => self.at_least(PRIMARY, object),
        };
        format!("{owner}.{}", field.name)
    }

    fn call(&mut self, call: &Call, term: &Expr) -> String {
        let symbols = self.symbols;
        let (receiver, arguments) = term.call_parts();
        let is_varargs = call.method.is_some_and(|method| symbols[method].is_varargs);
        let mut arguments = match arguments.split_last().filter(|_| is_varargs) {
            Some((last, fixed)) if matches!(last.op, Op::Array { packed: true }) => [fixed, &last.operands].concat(),
            _ => arguments.to_vec(),
        };
        // These take a character as an `int`, so one that was written as a character has become a number.
        if matches!(&*call.name, "indexOf" | "lastIndexOf")
            && receiver.is_some_and(|text| symbols.jdk_name(&text.ty) == Some("String"))
            && let Some(first) = arguments.first_mut()
            && let Op::Literal(Constant::Integer(unit @ 32..127, _)) = first.op
        {
            *first = Expr::literal(Constant::Integer(unit, Primitive::Char), &first.ty);
        }
        let bare: Vec<_> = arguments.iter().map(without_implicit_casts).collect();
        let types: Vec<_> = bare.iter().map(|argument| argument.ty.clone()).collect();
        let means_the_same = call.method.is_none_or(|method| {
            let owner = Type::raw(symbols[method].class);
            let is_ambiguous =
                types.contains(&Type::Null) && symbols.overloads(symbols[method].class, &call.name).len() > 1;
            !is_ambiguous
                && symbols
                    .choose_overload(&owner, &call.name, &types, self.scope)
                    .is_some_and(|found| found.method == method)
        });
        let arguments = match means_the_same {
            true => self.list(&bare),
            false => arguments.iter().map(|argument| self.typed(0, argument)).collect::<Vec<_>>().join(", "),
        };
        let owner = match (receiver, call.method) {
            _ if call.creates => {
                let name = self.type_name(&term.ty);
                let diamond = if self.in_domain && self.missing_arguments(&term.ty, &name) > 0 { "<>" } else { "" };
                return format!("new {name}{diamond}({arguments})");
            }
            (Some(receiver), Some(method))
                if symbols[method].modifiers.access == Access::Private
                    && receiver.uncast().ty.class() != Some(symbols[method].class) =>
            {
                self.cast(&Type::raw(symbols[method].class), receiver.uncast(), PRIMARY)
            }
            (Some(receiver), _) if !matches!(receiver.op, Op::This) => self.at_least(PRIMARY, receiver),
            (None, Some(method)) if !symbols.overloads(symbols[self.entry].class, &call.name).contains(&method) => {
                self.class_name(symbols[method].class)
            }
            _ => return format!("{}({arguments})", call.name),
        };
        format!("{owner}.{}({arguments})", call.name)
    }

    fn search(&mut self, variable: &Expr, domain: &Expr, stops: &Expr, test: &Expr) -> String {
        let stem = if let Op::Bound(_, name) = &variable.op { name } else { "element" };
        let mut names = (1..).map(|n| if n == 1 { stem.to_owned() } else { format!("{stem}{n}") });
        let name = names.find(|name| !self.is_variable(name)).unwrap_or_default();
        let [ints, arrays, support] =
            ["IntStream", "Arrays", "StreamSupport"].map(|name| self.type_name(&self.symbols.jdk(name)));
        let mut element = name.clone();
        let was_in_domain = std::mem::replace(&mut self.in_domain, true);
        let stream = match (&domain.op, domain.ty.element().map(Type::primitive)) {
            (Op::Range { closed }, _) => {
                format!("{ints}.range{}({})", if *closed { "Closed" } else { "" }, self.list(&domain.operands))
            }
            (_, Some(None | Some(Primitive::Int | Primitive::Long | Primitive::Double))) => {
                format!("{arrays}.stream({})", self.at_least(0, domain))
            }
            (_, Some(_)) => {
                let array = self.at_least(PRIMARY, domain);
                element = format!("{array}[{name}]");
                format!("{ints}.range(0, {array}.length)")
            }
            _ if self.symbols.is_a(&domain.ty, "Collection") => format!("{}.stream()", self.at_least(PRIMARY, domain)),
            _ => format!("{support}.stream({}.spliterator(), false)", self.at_least(PRIMARY, domain)),
        };
        self.in_domain = was_in_domain;
        self.bound.extend([(variable.clone(), name.clone()), (variable.clone(), element)]);
        let first = match stops.truth() {
            Some(false) => String::new(),
            _ => format!(".filter({name} -> {}).limit(1)", self.at_least(0, &stops.or(test))),
        };
        let text = format!("{stream}{first}.anyMatch({name} -> {})", self.at_least(0, test));
        self.bound.truncate(self.bound.len() - 2);
        text
    }

    fn type_name(&self, ty: &Type) -> String {
        let imported = |name: &str| {
            self.scope
                .file
                .is_some_and(|file| file.imports.iter().any(|import| import.name == name && !import.on_demand))
        };
        match ty {
            Type::Named(name, _) if imported(name) => self.symbols.simple_name(ty),
            _ => type_name(ty, &mut |class| self.class_name(class)),
        }
    }

    /// The shortest name that means the class here.
    fn class_name(&self, class: ClassId) -> String {
        let own = &self.symbols[class];
        match own.outer {
            _ if self.symbols.find_class(&own.name, self.scope) == Some(class) => own.name.to_string(),
            Some(outer) => format!("{}.{}", self.class_name(outer), own.name),
            None => own.binary_name.clone(),
        }
    }
}

fn without_implicit_casts(term: &Expr) -> Expr {
    if matches!(term.op, Op::Cast { implicit: true }) { term.operands[0].clone() } else { term.clone() }
}

pub(crate) fn string_literal(text: &str) -> String {
    literal(&Constant::String(text.into()))
}

fn literal(value: &Constant) -> String {
    match *value {
        Constant::Null | Constant::Enum(_) => "null".to_owned(),
        Constant::Boolean(value) => value.to_string(),
        Constant::Integer(unit, Primitive::Char) => format!("'{}'", escaped(unit as u16, '\'')),
        Constant::Integer(value, Primitive::Long) => format!("{value}L"),
        Constant::Integer(value, Primitive::Int) => value.to_string(),
        Constant::Integer(value, ty) => format!("({}) {value}", ty.keyword()),
        Constant::Floating(value, ty) if value.is_nan() => format!("{}.NaN", ty.wrapper()),
        Constant::Floating(value, ty) if value.is_infinite() => {
            format!("{}.{}_INFINITY", ty.wrapper(), if value > 0.0 { "POSITIVE" } else { "NEGATIVE" })
        }
        Constant::Floating(value, Primitive::Float) => format!("{:?}f", value as f32),
        Constant::Floating(value, _) => format!("{value:?}"),
        Constant::String(ref text) => {
            format!("\"{}\"", text.encode_utf16().map(|unit| escaped(unit, '"')).collect::<String>())
        }
    }
}

/// In ASCII, so that it means the same in a file of any encoding.
fn escaped(unit: u16, quote: char) -> String {
    match char::from_u32(unit.into()) {
        Some('\n') => "\\n".to_owned(),
        Some('\r') => "\\r".to_owned(),
        Some('\t') => "\\t".to_owned(),
        Some(c) if c == quote || c == '\\' => format!("\\{c}"),
        Some(c @ ' '..='~') => c.to_string(),
        _ => format!("\\u{unit:04x}"),
    }
}
