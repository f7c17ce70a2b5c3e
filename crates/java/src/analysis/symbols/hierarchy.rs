//! Links the declarations: supertypes, the types of members, and what overrides what.

use super::{Access, ClassId, MethodId, Name, Parameter, Scope, Symbols, Type};

/// No real class comes near this; it bounds the work on generated code.
const MAX_ANCESTORS: usize = 256;

impl Symbols {
    pub(super) fn link(&mut self) {
        for class in self.class_ids() {
            self.classes[class.0].type_parameters =
                self.resolve_bounds(&self[class].type_parameters, self.class_scope(class));
        }
        for method in self.method_ids() {
            let scope = self.method_scope(method);
            self.methods[method.0].type_parameters = self.resolve_bounds(&self[method].type_parameters, scope);
        }
        // A supertype may be an inherited member class, which the first round cannot see.
        for _round in 0..2 {
            for class in self.class_ids() {
                let supertypes = self[class].supertypes.iter().map(|ty| self.resolve_supertype(ty, class));
                self.classes[class.0].supertypes = supertypes.collect();
            }
            self.class_ids().for_each(|class| self.list_ancestors(class));
        }
        for index in 0..self.fields.len() {
            self.fields[index].ty = self.resolve(&self.fields[index].ty, self.class_scope(self.fields[index].class));
        }
        self.method_ids().for_each(|method| self.resolve_signature(method));
        self.method_ids().for_each(|method| self.find_overridden(method));
    }

    fn resolve_bounds(&self, variables: &[Type], scope: Scope) -> Vec<Type> {
        let resolve = |variable: &Type| {
            let Type::Variable(name, _) = variable else { return variable.clone() };
            // A bound may be another variable, whose own bound may not be resolved yet.
            let bound = (0..3).fold(variable.clone(), |bound, _| self.resolve(bound.upper(), scope));
            Type::Variable(name.clone(), bound.erased().into())
        };
        variables.iter().map(resolve).collect()
    }

    /// In `class A extends B`, the name `B` is looked up outside `A`, and its type arguments inside.
    fn resolve_supertype(&self, ty: &Type, class: ClassId) -> Type {
        let inside = self.class_scope(class);
        let outside = Scope { class: self[class].outer, method: self.method_around(class), ..inside };
        let arguments = ty.arguments().iter().map(|argument| self.resolve(argument, inside)).collect();
        match self.resolve(&ty.erased(), outside) {
            Type::Class(parent, _) => Type::Class(parent, arguments),
            Type::Named(name, _) => Type::Named(name, arguments),
            _ => Type::Unknown,
        }
    }

    fn list_ancestors(&mut self, class: ClassId) {
        let (mut ancestors, mut next, mut has_unknown) = (vec![class], 0, false);
        while next < ancestors.len().min(MAX_ANCESTORS) {
            for parent in self[ancestors[next]].supertypes.iter().map(Type::class) {
                has_unknown |= parent.is_none();
                ancestors.extend(parent.filter(|parent| !ancestors.contains(parent)));
            }
            next += 1;
        }
        let object = self.jdk("Object").class();
        ancestors.extend(object.filter(|object| !ancestors.contains(object)));
        ancestors[1..].sort_by_key(|&ancestor| (Some(ancestor) == object, self.is_interface(ancestor)));
        (self.classes[class.0].ancestors, self.classes[class.0].has_unknown_ancestor) = (ancestors, has_unknown);
    }

    fn resolve_signature(&mut self, id: MethodId) {
        let resolve = |ty: &Type| self.resolve(ty, self.method_scope(id));
        let parameters = self[id].parameters.iter().map(|p| Parameter { name: p.name.clone(), ty: resolve(&p.ty) });
        let resolved = (parameters.collect(), resolve(&self[id].result), self[id].throws.iter().map(resolve).collect());
        let method = &mut self.methods[id.0];
        (method.parameters, method.result, method.throws) = resolved;
    }

    fn find_overridden(&mut self, id: MethodId) {
        let method = &self[id];
        if !method.needs_receiver() || !self.is_main(method.class) {
            return;
        }
        let ancestors = self[method.class].ancestors[1..].iter().filter(|&&ancestor| self.is_main(ancestor));
        let inherited = ancestors.flat_map(|&ancestor| self.declared(ancestor, &method.name)).copied();
        let overridden: Vec<_> = inherited
            .filter(|&other| {
                self[other].modifiers.access != Access::Private && self.same_parameters(id, other, method.class)
            })
            .collect();
        overridden.iter().for_each(|other| self.methods[other.0].overriders.push(id));
        self.methods[id.0].overrides = overridden;
    }

    /// Whether two methods take the same parameters, as members of `class`.
    pub fn same_parameters(&self, a: MethodId, b: MethodId, class: ClassId) -> bool {
        let erased = |method: MethodId| {
            let bindings = self.bindings(&self.this_type(class), self[method].class);
            self[method].parameters.iter().map(move |parameter| parameter.ty.substitute(&bindings).erased())
        };
        self[a].parameters.len() == self[b].parameters.len() && erased(a).eq(erased(b))
    }

    pub fn inherits(&self, class: ClassId, ancestor: ClassId) -> bool {
        self[class].ancestors.contains(&ancestor)
    }

    /// What the type parameters of `ancestor` stand for in `ty`. It is empty for a raw type.
    pub fn bindings(&self, ty: &Type, ancestor: ClassId) -> Vec<(Name, Type)> {
        let mut ty = ty.clone();
        for _ in 0..MAX_ANCESTORS {
            let Some(class) = ty.class().filter(|_| !self[ancestor].type_parameters.is_empty()) else { break };
            let pairs = self[class].type_parameters.iter().zip(ty.arguments());
            let own = pairs.filter_map(|(variable, argument)| match (variable, argument) {
                // A bare `?` still has the bound that the class declares.
                (Type::Variable(name, bound), Type::Extends(_)) if self.jdk_name(argument) == Some("Object") => {
                    Some((name.clone(), Type::Extends(bound.clone())))
                }
                (Type::Variable(name, _), _) => Some((name.clone(), argument.clone())),
                _ => None,
            });
            let own: Vec<_> = own.collect();
            if class == ancestor {
                return own;
            }
            let leads_there = |parent: &&Type| parent.class().is_some_and(|parent| self.inherits(parent, ancestor));
            let Some(parent) = self[class].supertypes.iter().find(leads_there) else { break };
            ty = parent.substitute(&own);
        }
        Vec::new()
    }

    /// The nearest class that both types inherit from.
    pub fn common_ancestor(&self, a: &Type, b: &Type) -> Type {
        let Some((class_a, class_b)) = a.class().zip(b.class()) else {
            return if a == b { a.clone() } else { Type::Unknown };
        };
        match self[class_a].ancestors.iter().find(|&&ancestor| self.inherits(class_b, ancestor)) {
            Some(&ancestor) if ancestor == class_a => a.clone(),
            Some(&ancestor) => Type::raw(ancestor),
            None => Type::Unknown,
        }
    }

    /// The static type of an exception that is one of `alternatives`.
    pub fn common_exception(&self, alternatives: &[Type]) -> Type {
        match alternatives.iter().cloned().reduce(|a, b| self.common_ancestor(&a, &b)) {
            Some(ty @ (Type::Class(..) | Type::Named(..))) if self.jdk_name(&ty) != Some("Object") => ty,
            _ => self.jdk(if alternatives.len() > 1 { "Exception" } else { "Throwable" }),
        }
    }

    /// The type of the elements of an array or an `Iterable`.
    pub fn element_type(&self, source: &Type) -> Type {
        let of_iterable = || Some(self.bindings(source, self.jdk("Iterable").class()?).pop()?.1.without_wildcard());
        source.element().cloned().or_else(of_iterable).unwrap_or(Type::Unknown)
    }

    /// Whether `catch (caught e)` is known to catch every `thrown`.
    pub fn catches(&self, caught: &Type, thrown: &Type) -> bool {
        let is_opaque = thrown.class().is_none_or(|class| self[class].has_unknown_ancestor);
        let by_name = |name: &Type| self.simple_name(name) == self.simple_name(caught);
        match (caught.class(), thrown.class()) {
            (Some(caught), Some(thrown)) if self.inherits(thrown, caught) => true,
            (Some(_), _) => is_opaque && matches!(self.jdk_name(caught), Some("Exception" | "Throwable")),
            (None, Some(thrown)) => {
                self[thrown].ancestors.iter().flat_map(|&class| &self[class].supertypes).any(by_name)
            }
            (None, None) => by_name(thrown),
        }
    }

    /// Whether a caller may have to declare it.
    pub fn is_checked(&self, exception: &Type) -> bool {
        !self.is_a(exception, "RuntimeException") && !self.is_a(exception, "Error")
    }
}
