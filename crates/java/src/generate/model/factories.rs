//! The ways in which a test can get an object of one of the project's own classes.

use regex_syntax::escape;

use super::values::{Bindings, Form, Values, any_of};
use crate::analysis::symbols::{CONSTRUCTOR, ClassId, ClassKind, MethodId, Primitive, Type};

const MOST_HEIRS: usize = 3;
const MOST_BUILDER_SETTERS: usize = 12;
const MOST_STUBBED_METHODS: usize = 6;

impl Values<'_> {
    /// With `must`, it goes on to subclasses, other classes' methods and stubs until it has something.
    pub fn objects(&self, ty: &Type, depth: usize, must: bool) -> Vec<Form> {
        let mut forms = self.own_makers(ty, depth);
        if forms.is_empty() && must {
            let of_heir = |heir: &Type| self.forms(heir, depth.min(1)).iter().take(2).cloned().collect::<Vec<_>>();
            forms = self
                .heirs(ty)
                .iter()
                .map(of_heir)
                .filter(|forms| !forms.is_empty())
                .take(MOST_HEIRS)
                .flatten()
                .collect();
        }
        if forms.is_empty() && must {
            forms.extend(self.stub(ty, depth).into_iter().chain(self.other_makers(ty, depth)));
        }
        forms
    }

    pub fn can_call(&self, method: MethodId) -> bool {
        let own = &self.symbols[method];
        self.symbols.is_main(own.class) && self.symbols.allows(own.modifiers.access, own.class, self.names.scope())
    }

    /// Those that can be called, the simplest first.
    pub fn callable(&self, methods: impl IntoIterator<Item = MethodId>) -> Vec<MethodId> {
        let mut methods: Vec<_> = methods.into_iter().filter(|&method| self.can_call(method)).collect();
        methods.sort_by_key(|&method| {
            let own = &self.symbols[method];
            (own.modifiers.is_deprecated, own.modifiers.access, own.parameters.len())
        });
        methods
    }

    /// The concrete subclasses that can stand for `ty`.
    pub fn heirs(&self, ty: &Type) -> Vec<Type> {
        let symbols = self.symbols;
        let Some(parent) = ty.class() else { return Vec::new() };
        let is_heir = |&class: &ClassId| {
            class != parent && symbols.is_main(class) && symbols.inherits(class, parent) && self.is_concrete(class)
        };
        let instance = |class: ClassId| {
            let (open, mut bindings) = (symbols.this_type(class), Bindings::new());
            for ((_, declared), actual) in symbols.bindings(&open, parent).iter().zip(ty.arguments()) {
                symbols.infer(declared, actual, &mut bindings);
            }
            Some(self.instance(class, bindings)).filter(|heir| self.names.can_name(heir) && self.suits(heir, ty))
        };
        symbols.class_ids().filter(is_heir).filter_map(instance).collect()
    }

    /// The class with type arguments; raw where a bound refers to itself.
    pub fn instance(&self, class: ClassId, mut bindings: Bindings) -> Type {
        let symbols = self.symbols;
        self.bind_rest(&symbols[class].type_parameters, &mut bindings);
        let ty = symbols.this_type(class).substitute(&bindings);
        let is_raw = |of: &Type| {
            of.arguments().is_empty() && of.class().is_some_and(|of| !symbols[of].type_parameters.is_empty())
        };
        let in_generic = symbols.enclosing(class).skip(1).any(|outer| !symbols[outer].type_parameters.is_empty());
        if ty.arguments().iter().any(is_raw) || !self.names.can_name(&ty) || (in_generic && self.is_inner(class)) {
            ty.erased()
        } else {
            ty
        }
    }

    fn is_concrete(&self, class: ClassId) -> bool {
        !self.symbols[class].modifiers.is_abstract && !self.symbols.is_interface(class)
    }

    fn is_inner(&self, class: ClassId) -> bool {
        self.symbols[class].outer.is_some() && !self.symbols[class].modifiers.is_static
    }

    /// What the type variables of a member of `owner` stand for.
    pub fn bindings_in(&self, ty: &Type, owner: ClassId) -> Bindings {
        let bindings = self.symbols.bindings(ty, owner).into_iter();
        bindings.map(|(name, bound)| (name, bound.without_wildcard())).collect()
    }

    /// `new` with one constructor. An abstract class still needs its body.
    fn construction(&self, ty: &Type, constructor: MethodId, depth: usize) -> Option<String> {
        Some(self.new_of(ty, depth)? + &self.arguments(ty, constructor, self.bindings_in(ty, ty.class()?), depth)?)
    }

    /// A call of a constructor, up to its arguments.
    pub fn new_of(&self, ty: &Type, depth: usize) -> Option<String> {
        let class = ty.class()?;
        let types = match ty.arguments() {
            [] => String::new(),
            _ if self.is_concrete(class) => "<>".into(),
            types => format!("<{}>", types.iter().map(|of| self.name(of.upper())).collect::<Vec<_>>().join(", ")),
        };
        match self.symbols[class].outer.filter(|_| self.is_inner(class)) {
            Some(outer) => {
                let outer = self.forms(&Type::raw(outer), depth.min(1)).first()?.pattern.clone();
                Some(format!(r"{outer}\.new {}{types}", escape(&self.symbols[class].name)))
            }
            None => Some(format!("new {}{types}", self.name(&ty.erased()))),
        }
    }

    /// Constructors, constants, factories and builders, taken in turn so that each kind gets a place.
    fn own_makers(&self, ty: &Type, depth: usize) -> Vec<Form> {
        let symbols = self.symbols;
        let Some(class) = ty.class() else { return Vec::new() };
        let (own, inner) = (&symbols[class], depth.saturating_sub(1));
        let is_affordable =
            |&method: &MethodId| depth > 0 || symbols[method].parameters.iter().all(|p| self.is_plain(&p.ty));
        let constructors = self.callable(symbols.overloads(class, CONSTRUCTOR)).into_iter().filter(is_affordable);
        let constructors = constructors.filter(|_| self.is_concrete(class) && own.kind != ClassKind::Enum);
        let constructors = constructors.filter_map(|constructor| self.construction(ty, constructor, inner));

        let constants = own.fields.iter().map(|&field| &symbols[field]).filter(|field| {
            let is_visible = symbols.allows(field.modifiers.access, class, self.names.scope());
            field.modifiers.is_static
                && field.modifiers.is_final
                && is_visible
                && symbols.is_subtype(&field.ty, ty)
                && self.suits(&field.ty, ty)
        });
        let constants: Vec<_> = constants.map(|field| escape(&field.name)).collect();
        let constants = (!constants.is_empty()).then(|| format!(r"{}\.{}", self.name(&ty.erased()), any_of(constants)));

        let near = symbols.enclosing(class).flat_map(|class| symbols[class].methods.iter().copied());
        let factories =
            self.callable(near.filter(|&method| symbols[method].modifiers.is_static)).into_iter().filter(is_affordable);
        let factories = factories.filter_map(|factory| self.result_of(factory, ty, inner));

        let same_type = |pattern| Form { pattern, ty: ty.clone() };
        let kinds: [Vec<_>; 4] = [
            constructors.take(6).map(same_type).collect(),
            constants.map(same_type).into_iter().collect(),
            self.built(ty, depth).map(same_type).into_iter().collect(),
            factories.take(6).collect(),
        ];
        (0..6).flat_map(|turn| kinds.iter().filter_map(move |kind| kind.get(turn).cloned())).collect()
    }

    fn is_plain(&self, ty: &Type) -> bool {
        ty.class().is_none_or(|class| self.symbols[class].file.is_none() || self.symbols[class].kind == ClassKind::Enum)
    }

    /// A call of `method`, if that gives a `ty`.
    fn result_of(&self, method: MethodId, ty: &Type, depth: usize) -> Option<Form> {
        let (symbols, own) = (self.symbols, &self.symbols[method]);
        if own.is_constructor() || matches!(own.result, Type::Variable(..)) || !symbols.is_subtype(&own.result, ty) {
            return None;
        }
        let mut bindings = Bindings::new();
        for ((_, declared), actual) in symbols.bindings(&own.result, ty.class()?).iter().zip(ty.arguments()) {
            symbols.infer(declared, actual, &mut bindings);
        }
        let made = own.result.substitute(&bindings);
        let owner = self.instance(own.class, bindings.clone());
        if !self.suits(&made, ty) || !self.names.can_name(&owner) {
            return None;
        }
        let receiver = match own.needs_receiver() {
            true if owner.arguments().is_empty() => {
                self.forms(&owner, depth).iter().find(|form| form.ty.class().is_some())?.pattern.clone()
            }
            true => return None,
            false => self.name(&owner.erased()),
        };
        let arguments = self.arguments(&owner, method, bindings, depth)?;
        Some(Form { pattern: format!(r"{receiver}\.{}{arguments}", escape(&own.name)), ty: made })
    }

    /// A builder, up to three of its setters, and its last call.
    fn built(&self, ty: &Type, depth: usize) -> Option<String> {
        let (symbols, class) = (self.symbols, ty.class()?);
        let beside = symbols
            .file_of(class)
            .and_then(|file| symbols.find_qualified(&format!("{}Builder", symbols.qualified_name(class)), file));
        symbols[class].nested.iter().copied().chain(beside).filter(|_| depth > 0).find_map(|builder| {
            let own = Type::raw(builder);
            if !symbols[builder].name.ends_with("Builder") || !self.names.can_name(&own) {
                return None;
            }
            let members =
                self.callable(symbols.members(builder).into_iter().filter(|&method| symbols[method].needs_receiver()));
            let gives = |method: MethodId, class| symbols[method].result.class() == Some(class);
            let finish =
                members.iter().find(|&&method| gives(method, class) && symbols[method].parameters.is_empty())?;
            let starts: Vec<_> = self.forms(&own, depth - 1).iter().map(|form| form.pattern.clone()).collect();
            let setter = |&method: &MethodId| {
                Some(escape(&symbols[method].name) + &self.arguments(&own, method, Bindings::new(), 0)?)
            };
            let setters: Vec<_> = members
                .iter()
                .filter(|&&method| gives(method, builder))
                .filter_map(setter)
                .take(MOST_BUILDER_SETTERS)
                .collect();
            let setters = if setters.is_empty() { String::new() } else { format!(r"(?:\.{}){{0,3}}", any_of(setters)) };
            (!starts.is_empty())
                .then(|| format!(r"{}{setters}\.{}\(\)", any_of(starts), escape(&symbols[*finish].name)))
        })
    }

    /// Any method of the project that returns one, as a parser gives its result.
    fn other_makers(&self, ty: &Type, depth: usize) -> Vec<Form> {
        let symbols = self.symbols;
        let is_outside =
            |method: MethodId| ty.class().is_some_and(|class| !symbols.inherits(symbols[method].class, class));
        let gives = |&method: &MethodId| {
            symbols[method].result.class().is_some() && symbols.is_subtype(&symbols[method].result, ty)
        };
        let mut methods =
            self.callable(symbols.method_ids().filter(gives).filter(|&method| depth > 0 && is_outside(method)));
        methods.sort_by_key(|&method| symbols[method].needs_receiver());
        methods.into_iter().take(12).filter_map(|method| self.result_of(method, ty, depth - 1)).take(3).collect()
    }

    /// An anonymous subclass whose methods do nothing.
    pub fn stub(&self, ty: &Type, depth: usize) -> Option<Form> {
        let (symbols, class) = (self.symbols, ty.class()?);
        let start = match symbols.is_interface(class) {
            true => format!(
                r"new {}\(\)",
                self.name(&ty.rewrite(&|part| {
                    matches!(part, Type::Extends(_) | Type::Super(_)).then(|| part.upper().clone())
                }))
            ),
            false => {
                let constructors = self.callable(symbols.overloads(class, CONSTRUCTOR)).into_iter();
                constructors
                    .filter_map(|constructor| self.construction(ty, constructor, depth.saturating_sub(1)))
                    .next()?
            }
        };
        Some(Form { pattern: start + &self.stub_body(ty)?, ty: ty.clone() })
    }

    /// Whether it may have abstract methods that neither the sources nor our table of the JDK list.
    pub fn has_unseen_methods(&self, class: ClassId) -> bool {
        let is_opaque = |&ancestor: &ClassId| {
            let own = &self.symbols[ancestor];
            own.file.is_none()
                && own.methods.is_empty()
                && own.modifiers.is_abstract
                && !matches!(&*own.name, "Serializable" | "Cloneable" | "EventListener" | "RandomAccess")
        };
        self.symbols[class].has_unknown_ancestor || self.symbols[class].ancestors.iter().any(is_opaque)
    }

    /// What follows `new` for an abstract class.
    pub fn stub_body(&self, ty: &Type) -> Option<String> {
        let (symbols, class) = (self.symbols, ty.class()?);
        let (own, missing) = (&symbols[class], symbols.abstract_methods(class));
        let is_open = !self.is_concrete(class)
            && !own.modifiers.is_sealed
            && matches!(own.kind, ClassKind::Class | ClassKind::Interface);
        if !is_open || self.has_unseen_methods(class) || missing.len() > MOST_STUBBED_METHODS {
            return None;
        }
        let mut body = String::new();
        for method in missing.into_iter().map(|method| &symbols[method]) {
            let bindings = self.bindings_in(ty, method.class);
            let is_raw =
                ty.arguments().is_empty() && !own.type_parameters.is_empty() || !method.type_parameters.is_empty();
            let name = |of: &Type| {
                let of = if is_raw { of.erased() } else { of.substitute(&bindings) };
                self.names.can_name(&of).then(|| self.names.of_type(&of))
            };
            let parameters =
                method.parameters.iter().enumerate().map(|(index, p)| Some(format!("{} p{index}", name(&p.ty)?)));
            let result = match (&method.result, method.result.primitive()) {
                (Type::Void, _) => "",
                (_, Some(Primitive::Boolean)) => " return false;",
                (_, Some(_)) => " return 0;",
                _ => " return null;",
            };
            let parameters = parameters.collect::<Option<Vec<_>>>()?.join(", ");
            body += &format!(" public {} {}({parameters}) {{{result} }}", name(&method.result)?, method.name);
        }
        Some(escape(&format!(" {{{body} }}")))
    }
}
