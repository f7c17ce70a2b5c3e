//! Which method a call means, by the three phases of JLS 15.12.2, and the types that follow from it.

use super::{CONSTRUCTOR, ClassId, MethodId, Name, Scope, Symbols, Type};

/// Whether a value suits a parameter. `Maybe` is for types that we cannot see.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Fit {
    No,
    Maybe,
    Yes,
}

impl From<bool> for Fit {
    fn from(fits: bool) -> Self {
        if fits { Self::Yes } else { Self::No }
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Phase {
    Strict,
    Boxing,
    Varargs,
}

pub(crate) struct Resolved {
    pub method: MethodId,
    /// The trailing arguments are to be packed into an array.
    pub packs_varargs: bool,
}

impl Symbols {
    /// The methods of a name that a class declares or inherits, without those that are overridden.
    pub fn overloads(&self, class: ClassId, name: &str) -> Vec<MethodId> {
        let mut found = self.declared(class, name).to_vec();
        for &ancestor in self[class].ancestors.iter().skip(1).filter(|_| name != CONSTRUCTOR) {
            for &method in self.declared(ancestor, name) {
                let is_inherited = !(self[method].modifiers.is_static && self.is_interface(ancestor));
                match found.iter().position(|&nearer| self.same_parameters(nearer, method, class)) {
                    Some(at) if self[method].overrides.contains(&found[at]) => found[at] = method,
                    None if is_inherited => found.push(method),
                    _ => {}
                }
            }
        }
        found
    }

    /// Every method that can be called on a class, constructors aside.
    pub fn members(&self, class: ClassId) -> Vec<MethodId> {
        let mut seen = std::collections::HashSet::new();
        let all = self[class].ancestors.iter().flat_map(|&ancestor| &self[ancestor].methods);
        let names = all.map(|&method| &*self[method].name).filter(|name| !name.starts_with('<') && seen.insert(*name));
        names.flat_map(|name| self.overloads(class, name)).collect()
    }

    /// The methods that a subclass must implement.
    pub fn abstract_methods(&self, class: ClassId) -> Vec<MethodId> {
        let object = self.jdk("Object").class().unwrap_or(class);
        let is_objects = |method: MethodId| {
            self.is_interface(self[method].class)
                && self.declared(object, &self[method].name).iter().any(|&own| self.same_parameters(own, method, class))
        };
        self.members(class)
            .into_iter()
            .filter(|&method| self[method].modifiers.is_abstract && !is_objects(method))
            .collect()
    }

    /// The one method that a lambda of this type implements.
    pub fn functional_method(&self, ty: &Type) -> Option<MethodId> {
        let class = ty.class().filter(|&class| self.is_interface(class))?;
        if let [method] = *self.abstract_methods(class) { Some(method) } else { None }
    }

    pub fn choose_overload(&self, receiver: &Type, name: &str, arguments: &[Type], scope: Scope) -> Option<Resolved> {
        let mut candidates = self.overloads(receiver.class()?, name);
        candidates.retain(|&method| self.allows(self[method].modifiers.access, self[method].class, scope));
        [Phase::Strict, Phase::Boxing, Phase::Varargs].into_iter().find_map(|phase| {
            let fits: Vec<_> =
                candidates.iter().map(|&m| (m, self.applicability(m, receiver, arguments, phase))).collect();
            let best = fits.iter().map(|&(_, fit)| fit).max().filter(|&fit| fit > Fit::No)?;
            let applicable: Vec<_> = fits.iter().filter(|&&(_, fit)| fit == best).map(|&(method, _)| method).collect();
            let beaten = |&a: &MethodId| applicable.iter().filter(|&&b| self.is_as_specific(a, b, phase)).count();
            // With an argument of unknown type, the most general overload is the safest guess.
            let method = if arguments.contains(&Type::Unknown) {
                applicable.iter().copied().min_by_key(beaten)?
            } else {
                applicable.iter().rev().copied().max_by_key(beaten)?
            };
            Some(Resolved { method, packs_varargs: phase == Phase::Varargs })
        })
    }

    /// The declared type of the parameter that takes argument number `index`.
    pub fn parameter_type(&self, method: MethodId, index: usize, packs_varargs: bool) -> &Type {
        let parameters = &self[method].parameters;
        match parameters.last() {
            Some(last) if packs_varargs && index + 1 >= parameters.len() => last.ty.element().unwrap_or(&Type::Unknown),
            _ => parameters.get(index).map_or(&Type::Unknown, |parameter| &parameter.ty),
        }
    }

    fn applicability(&self, method: MethodId, receiver: &Type, arguments: &[Type], phase: Phase) -> Fit {
        let count = self[method].parameters.len();
        let arity_fits = match phase {
            Phase::Varargs => self[method].is_varargs && arguments.len() + 1 >= count,
            _ => arguments.len() == count,
        };
        if !arity_fits {
            return Fit::No;
        }
        let bindings = self.bindings(receiver, self[method].class);
        let fits = arguments.iter().enumerate().map(|(index, argument)| {
            let parameter = self.parameter_type(method, index, phase == Phase::Varargs).substitute(&bindings);
            self.fit(argument, &parameter, phase != Phase::Strict)
        });
        fits.min().unwrap_or(Fit::Yes)
    }

    fn is_as_specific(&self, a: MethodId, b: MethodId, phase: Phase) -> bool {
        let packs = phase == Phase::Varargs;
        (0..self[a].parameters.len().max(self[b].parameters.len()))
            .all(|i| self.fit(self.parameter_type(a, i, packs), self.parameter_type(b, i, packs), false) == Fit::Yes)
    }

    /// Whether a value of one type is known to be of the other, type arguments aside.
    pub fn is_subtype(&self, from: &Type, to: &Type) -> bool {
        self.fit(from, to, false) == Fit::Yes
    }

    fn fit(&self, from: &Type, to: &Type, boxing: bool) -> Fit {
        let maybe = |possible: bool| if possible { Fit::Maybe } else { Fit::No };
        match (from.upper(), to.upper()) {
            (Type::Unknown, _) | (_, Type::Unknown) => Fit::Maybe,
            (Type::Primitive(from), Type::Primitive(to)) => from.widens_to(*to).into(),
            (Type::Primitive(_), _) if boxing => self.fit(&self.boxed(from), to, false),
            (_, Type::Primitive(to)) => (boxing && self.unboxed(from).is_some_and(|from| from.widens_to(*to))).into(),
            (Type::Primitive(_) | Type::Void, _) => Fit::No,
            (Type::Null, _) => Fit::Yes,
            (Type::Function(_), Type::Named(..)) => Fit::Maybe,
            (Type::Function(arity), _) => {
                let takes = self.functional_method(to).map(|method| self[method].parameters.len());
                takes.is_some_and(|takes| arity.is_none_or(|arity| arity == takes)).into()
            }
            (_, to) if self.jdk_name(to) == Some("Object") => Fit::Yes,
            (Type::Array(from), Type::Array(to)) if from.primitive().or(to.primitive()).is_some() => {
                (from == to).into()
            }
            (Type::Array(from), Type::Array(to)) => self.fit(from, to, false),
            (Type::Array(_), to) => matches!(self.jdk_name(to), Some("Cloneable" | "Serializable")).into(),
            (Type::Class(from, _), Type::Class(to, _)) if self.inherits(*from, *to) => Fit::Yes,
            (Type::Class(from, _), Type::Class(to, _)) => {
                maybe(self[*from].has_unknown_ancestor && self[*to].file.is_none())
            }
            (Type::Class(from, _), Type::Named(..)) => maybe(self[*from].has_unknown_ancestor),
            (Type::Named(..), Type::Class(to, _)) => maybe(self[*to].file.is_none() && !self[*to].modifiers.is_final),
            (Type::Named(from, _), Type::Named(to, _)) if from == to => Fit::Yes,
            (Type::Named(..), Type::Named(..)) => Fit::Maybe,
            _ => Fit::No,
        }
    }

    /// Adds what `actual` says about the variables in `declared`. Earlier bindings stand.
    pub fn infer(&self, declared: &Type, actual: &Type, bindings: &mut Vec<(Name, Type)>) {
        match (declared, actual) {
            (_, Type::Unknown | Type::Null | Type::Function(_)) => {}
            (Type::Variable(name, _), _) => bindings.push((name.clone(), self.boxed(actual).without_wildcard())),
            (Type::Array(declared), Type::Array(actual)) => self.infer(declared, actual, bindings),
            (Type::Extends(declared) | Type::Super(declared), _) => self.infer(declared, actual, bindings),
            (Type::Class(class, declared), _) => {
                for (declared, (_, actual)) in declared.iter().zip(self.bindings(actual, *class)) {
                    self.infer(declared, &actual, bindings);
                }
            }
            _ => {}
        }
    }
}
