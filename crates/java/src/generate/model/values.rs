//! The Java expressions that a model may write for a type, as regular expressions.

use std::cell::RefCell;
use std::collections::HashMap;
use std::rc::Rc;

use regex_syntax::escape;

use super::fixture::Fixture;
use super::jdk_values::JDK_VALUES;
use super::names::Names;
use crate::analysis::symbols::{ClassKind, FieldId, MethodId, Name, Primitive, Symbols, Type};

/// For `getBytes()`, which gives other bytes for other text on another machine.
pub(crate) const ASCII: &str = r#""(?:[ !#-\[\]-~]|\\[nt"\\]){0,24}""#;
/// Unicode escapes start at U+1000, since javac would read that of a quote or a line break as the character itself.
pub(crate) const STRING: &str = r#""(?:[ !#-\[\]-~]|\\[nt"\\]|\\u[1-9a-f][0-9a-f]{3}){0,24}""#;
pub(crate) const CHARACTER: &str = r"'(?:[ -&(-\[\]-~]|\\[nrt0'\\]|\\u[1-9a-f][0-9a-f]{3})'";
pub(crate) const INTEGER: &str = "(?:0|-?[1-9][0-9]{0,6})";
pub(crate) const SMALL: &str = "(?:0|-?[1-9][0-9]?)";
pub(crate) const COUNT: &str = "(?:0|[1-9][0-9]?)";
pub(crate) const DECIMAL: &str = r"-?(?:0|[1-9][0-9]{0,5})\.[0-9]{1,3}";

/// How many objects deep an argument may be built.
pub(crate) const DEEPEST: usize = 2;
/// By depth: the most forms of a value, and the length past which no more are added.
const MOST_FORMS: [(usize, usize); DEEPEST + 1] = [(3, 1000), (4, 5000), (8, 25_000)];

/// Of the test class, for one value.
const MOST_FIELDS: usize = 3;

/// What each type variable stands for.
pub(crate) type Bindings = Vec<(Name, Type)>;

type FormsByTypeAndDepth = HashMap<(Type, usize), Rc<[Form]>>;

/// One way to write a value, and its static type.
#[derive(Clone)]
pub(crate) struct Form {
    pub pattern: String,
    pub ty: Type,
}

pub(crate) fn any_of(patterns: impl IntoIterator<Item = String>) -> String {
    format!("(?:{})", patterns.into_iter().collect::<Vec<_>>().join("|"))
}

pub(crate) struct Values<'a> {
    pub symbols: &'a Symbols,
    pub names: &'a Names<'a>,
    pub has_lambdas: bool,
    pub fixture: &'a Fixture,
    known: RefCell<FormsByTypeAndDepth>,
}

impl<'a> Values<'a> {
    pub fn new(symbols: &'a Symbols, names: &'a Names<'a>, has_lambdas: bool, fixture: &'a Fixture) -> Self {
        Self { symbols, names, has_lambdas, fixture, known: RefCell::default() }
    }

    pub fn name(&self, ty: &Type) -> String {
        escape(&self.names.of_type(ty))
    }

    /// Gives each of `variables` that is still free a type for which values are easy to write.
    pub fn bind_rest(&self, variables: &[Type], bindings: &mut Bindings) {
        for variable in variables {
            let Type::Variable(name, bound) = variable else { continue };
            let easy = ["String", "Integer", "RuntimeException", "TimeUnit"].map(|name| self.symbols.jdk(name));
            let ty =
                easy.into_iter().find(|easy| self.symbols.is_subtype(easy, bound)).unwrap_or_else(|| (**bound).clone());
            bindings.push((name.clone(), ty));
        }
    }

    /// The bracketed arguments of a call.
    pub fn arguments(&self, owner: &Type, method: MethodId, bindings: Bindings, depth: usize) -> Option<String> {
        let each = self.each_argument(owner, method, bindings, depth, &[])?.into_iter().map(|form| form.pattern);
        Some(format!(r"\({}\)", each.collect::<Vec<_>>().join(", ")))
    }

    /// A value for each parameter, written so that the compiler chooses this overload of those of `owner`.
    /// Those listed in `not_null` may be null only if nothing else can be written.
    pub fn each_argument(
        &self,
        owner: &Type,
        method: MethodId,
        mut bindings: Bindings,
        depth: usize,
        not_null: &[usize],
    ) -> Option<Vec<Form>> {
        let (symbols, own) = (self.symbols, &self.symbols[method]);
        self.bind_rest(&own.type_parameters, &mut bindings);
        let count = own.parameters.len();
        let mut rivals = symbols.overloads(owner.class()?, &own.name);
        rivals.retain(|&other| {
            other != method && (symbols[other].parameters.len() == count || symbols[other].is_varargs)
        });
        let mut arguments = Vec::new();
        for (index, parameter) in own.parameters.iter().enumerate() {
            let ty = parameter.ty.substitute(&bindings).without_wildcard();
            let ty = ty.rewrite(&|part| matches!(part, Type::Variable(..)).then(|| part.erased()));
            let is_variadic = own.is_varargs && index + 1 == count;
            let mut others: Vec<_> = rivals
                .iter()
                .filter_map(|&rival| symbols[rival].parameters.get(index))
                .map(|p| p.ty.erased())
                .collect();
            others.retain(|other| *other != parameter.ty.erased());
            // A bare `null` there could be the array or its element.
            others.extend(is_variadic.then(|| symbols.jdk("Object")));
            arguments.push(Form { pattern: self.value(&ty, &others, depth, !not_null.contains(&index))?, ty });
        }
        Some(arguments)
    }

    /// Any value of a type. Where one of `rivals`, the types that other overloads take here, could win, it gets a cast.
    pub fn value(&self, ty: &Type, rivals: &[Type], depth: usize, nullable: bool) -> Option<String> {
        let symbols = self.symbols;
        let ty = &ty.clone().without_wildcard();
        let exact = |form: &Form| {
            let is_contested = |rival: &Type| {
                let is_nearer = symbols.is_subtype(&symbols.boxed(&form.ty), rival) && !symbols.is_subtype(ty, rival);
                let needs_boxing = form.ty.primitive().is_some() && ty.primitive().is_none();
                is_nearer && ty.primitive().is_none()
                    || symbols.is_subtype(&form.ty, rival) && (needs_boxing || !symbols.is_subtype(ty, rival))
                    || matches!(form.ty, Type::Function(_)) && rival.primitive().is_none()
            };
            if form.ty.erased() == ty.erased() || !rivals.iter().any(is_contested) {
                return Some(form.pattern.clone());
            }
            // A cast hides the target from type inference, but a lambda needs all of it.
            let to = if matches!(form.ty, Type::Function(_)) { ty.clone() } else { ty.erased() };
            // `(Object) -1` would be a subtraction.
            let [open, close] =
                if form.ty.primitive().is_some() && ty.primitive().is_none() { [r"\(", r"\)"] } else { ["", ""] };
            self.names.can_name(&to).then(|| format!(r"\({}\) {open}{}{close}", self.name(&to), form.pattern))
        };
        let mut patterns: Vec<_> = self.forms(ty, depth).iter().filter_map(exact).collect();
        patterns.extend(self.null(ty, rivals).filter(|_| nullable || patterns.is_empty()));
        (!patterns.is_empty()).then(|| any_of(patterns))
    }

    fn null(&self, ty: &Type, rivals: &[Type]) -> Option<String> {
        if ty.primitive().is_some() {
            None
        } else if rivals.iter().all(|rival| rival.primitive().is_some()) {
            Some("null".into())
        } else {
            [ty.clone(), ty.erased()]
                .iter()
                .find(|ty| self.names.can_name(ty))
                .map(|ty| format!(r"\({}\) null", self.name(ty)))
        }
    }

    /// The ways to write a value that is not null.
    pub fn forms(&self, ty: &Type, depth: usize) -> Rc<[Form]> {
        // While a type is being worked out it has no forms, which ends every cycle.
        let key = (ty.clone(), depth);
        if let Some(known) = self.known.borrow().get(&key) {
            return known.clone();
        }
        self.known.borrow_mut().insert(key.clone(), Rc::default());
        let fits = |field: &&FieldId| self.stands_for(&self.symbols[**field].ty, ty);
        let named =
            |&field: &FieldId| Form { pattern: escape(&self.symbols[field].name), ty: self.symbols[field].ty.clone() };
        // A stub is of use only if the code gets that very mock.
        let mut forms: Vec<_> = self.fixture.mocks.iter().filter(fits).take(MOST_FIELDS).map(named).collect();
        if forms.is_empty() {
            forms = limited(self.all_forms(ty, depth), depth);
            forms.extend(self.fixture.fields.iter().filter(fits).take(MOST_FIELDS).map(named));
        }
        let forms: Rc<[Form]> = forms.into();
        self.known.borrow_mut().insert(key, forms.clone());
        forms
    }

    /// Any object would do for an `Object`, and a mock is no good choice there.
    fn stands_for(&self, given: &Type, wanted: &Type) -> bool {
        let symbols = self.symbols;
        let is_specific = wanted.class().is_some() && symbols.jdk_name(wanted) != Some("Object");
        given == wanted || is_specific && symbols.is_subtype(given, wanted) && self.suits(given, wanted)
    }

    fn all_forms(&self, ty: &Type, depth: usize) -> Vec<Form> {
        let symbols = self.symbols;
        let form = |pattern| vec![Form { pattern, ty: ty.clone() }];
        if let Some(primitive) = symbols.unboxed(ty) {
            return vec![Form { pattern: literal(primitive), ty: Type::Primitive(primitive) }];
        } else if !self.names.can_name(&ty.erased()) {
            return Vec::new();
        } else if let Some(element) = ty.element() {
            return form(self.array(element, depth));
        }
        let Some(class) = ty.class() else { return Vec::new() };
        if symbols[class].kind == ClassKind::Enum {
            let constants =
                symbols[class].fields.iter().map(|&field| &symbols[field]).filter(|field| field.is_enum_constant);
            let constants: Vec<_> = constants.map(|field| escape(&field.name)).collect();
            return if constants.is_empty() {
                Vec::new()
            } else {
                form(format!(r"{}\.{}", self.name(&ty.erased()), any_of(constants)))
            };
        } else if symbols.jdk_name(ty) == Some("Class") {
            return self.class_literals(ty.arguments().first()).map_or_else(Vec::new, form);
        }
        let mut forms = if symbols[class].is_jdk { self.jdk_forms(ty, depth) } else { Vec::new() };
        if forms.is_empty() {
            forms.extend(self.lambda(ty));
        }
        if symbols.is_main(class) {
            forms.extend(self.objects(ty, depth, forms.is_empty()));
        }
        forms
    }

    fn array(&self, element: &Type, depth: usize) -> String {
        let name = self.name(&element.erased());
        let (base, dimensions) = name.split_at(name.find(r"\[").unwrap_or(name.len()));
        let listed = self
            .value(element, &[], depth.saturating_sub(1), true)
            .map(|one| format!(r"new {name}\[\] \{{{one}(?:, {one}){{0,2}}\}}"));
        let from_text = match element.primitive() {
            Some(Primitive::Byte) => Some(format!(r"{ASCII}\.getBytes\(\)")),
            Some(Primitive::Char) => Some(format!(r"{STRING}\.toCharArray\(\)")),
            _ => None,
        };
        any_of([format!(r"new {base}\[{COUNT}\]{dimensions}")].into_iter().chain(listed).chain(from_text))
    }

    fn class_literals(&self, argument: Option<&Type>) -> Option<String> {
        let symbols = self.symbols;
        let choices = match argument {
            Some(Type::Extends(bound)) => {
                let common = ["String", "Integer", "Object", "List"].map(|name| symbols.jdk(name));
                common.into_iter().filter(|ty| symbols.is_subtype(ty, bound)).chain([bound.erased()]).collect()
            }
            Some(exact) => vec![exact.erased()],
            None => vec![symbols.jdk("String"), symbols.jdk("Object")],
        };
        let names: Vec<_> = choices.iter().filter(|ty| self.names.can_name(ty)).map(|ty| self.name(ty)).collect();
        (!names.is_empty()).then(|| any_of(names) + r"\.class")
    }

    fn jdk_forms(&self, ty: &Type, depth: usize) -> Vec<Form> {
        let symbols = self.symbols;
        let argument = |index: usize| {
            let of = ty.arguments().get(index).map_or(symbols.jdk("String"), |of| of.upper().clone());
            let forms = self.forms(&of, depth.saturating_sub(1));
            forms
                .first()
                .filter(|form| !matches!(form.ty, Type::Function(_) | Type::Array(_)))
                .map(|form| form.pattern.clone())
        };
        let fill = |code: &str| {
            let mut parts = code.split_inclusive(['#', '$']);
            let (mut pattern, mut marker) = (String::new(), None);
            for part in &mut parts {
                let text = part.trim_end_matches(['#', '$']);
                let (word, rest) = text
                    .split_at(marker.map_or(0, |_| text.find(|c: char| !c.is_alphanumeric()).unwrap_or(text.len())));
                pattern += &match (marker, word) {
                    (None, _) => String::new(),
                    (Some('#'), class) => self.name(&symbols.jdk(class)),
                    (_, "s") => STRING.into(),
                    (_, "a") => ASCII.into(),
                    (_, "i") => INTEGER.into(),
                    (_, "n") => COUNT.into(),
                    (_, index) => argument(index.parse().ok()?)?,
                };
                pattern += &escape(rest);
                marker = part.chars().last();
            }
            Some(pattern)
        };
        let fitting = JDK_VALUES.iter().map(|(name, code)| (symbols.jdk(name), code)).filter(|(made, _)| {
            let is_generic = made.class().is_some_and(|class| !symbols[class].type_parameters.is_empty());
            symbols.is_subtype(made, ty) && (is_generic || self.suits(made, ty))
        });
        let static_type = |made: Type| symbols.unboxed(&made).map_or(made, Type::Primitive);
        fitting.filter_map(|(made, code)| Some(Form { pattern: fill(code)?, ty: static_type(made) })).take(4).collect()
    }

    /// Whether the type arguments of `made` are those that `wanted` asks for.
    pub fn suits(&self, made: &Type, wanted: &Type) -> bool {
        let symbols = self.symbols;
        let given = wanted.class().map(|class| symbols.bindings(made, class)).unwrap_or_default();
        given.iter().zip(wanted.arguments()).all(|((_, given), wanted)| match wanted {
            Type::Extends(bound) => symbols.is_subtype(given, bound),
            Type::Super(bound) => symbols.is_subtype(bound, given),
            _ => given == wanted,
        })
    }

    /// One that does nothing.
    fn lambda(&self, ty: &Type) -> Option<Form> {
        let method = &self.symbols[self.symbols.functional_method(ty).filter(|_| self.has_lambdas)?];
        let class = ty.class()?;
        if !method.type_parameters.is_empty()
            || self.symbols[class].modifiers.is_sealed
            || self.has_unseen_methods(class)
        {
            return None;
        }
        let count = method.parameters.len();
        let parameters = ["x", "y", "z", "w"].get(..count)?.join(", ");
        let parameters = if count == 1 { parameters } else { format!(r"\({parameters}\)") };
        let body = if method.result == Type::Void {
            r"\{ \}".into()
        } else {
            method.result.primitive().map_or("null".into(), literal)
        };
        Some(Form { pattern: format!("{parameters} -> {body}"), ty: Type::Function(Some(count)) })
    }
}

/// The first few, so that a pattern stays small whatever the project.
pub(crate) fn limited(mut forms: Vec<Form>, depth: usize) -> Vec<Form> {
    let (most, mut room) = MOST_FORMS[depth];
    forms.truncate(most);
    forms.retain(|form| {
        let had_room = room > 0;
        room = room.saturating_sub(form.pattern.len());
        had_room && form.pattern.len() < 8 * MOST_FORMS[depth].1
    });
    forms
}

fn literal(primitive: Primitive) -> String {
    let wrapper = primitive.wrapper();
    let limits = format!(r"{wrapper}\.M(?:AX|IN)_VALUE");
    let special = format!(r"{wrapper}\.(?:NaN|(?:POSI|NEGA)TIVE_INFINITY|MAX_VALUE)");
    match primitive {
        Primitive::Boolean => "(?:true|false)".into(),
        Primitive::Char => CHARACTER.into(),
        Primitive::Byte | Primitive::Short => any_of([format!(r"\({}\) {SMALL}", primitive.keyword()), limits]),
        Primitive::Int => any_of([INTEGER.into(), limits]),
        Primitive::Long => any_of([format!("{INTEGER}L"), limits]),
        Primitive::Float => any_of([format!("{DECIMAL}f"), special]),
        Primitive::Double => any_of([DECIMAL.into(), special]),
    }
}
