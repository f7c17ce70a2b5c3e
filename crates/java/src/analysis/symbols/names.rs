//! What a name means in a given place, and what may be used from there.

use super::{Access, ClassId, ClassKind, FieldId, MethodId, Symbols, Type};
use crate::analysis::source::SourceFile;

/// A place in the code. With no file, it is inside the JDK or a library.
#[derive(Clone, Copy)]
pub(crate) struct Scope<'a> {
    pub file: Option<&'a SourceFile>,
    pub class: Option<ClassId>,
    pub method: Option<MethodId>,
}

impl<'a> Scope<'a> {
    /// In a file, but in none of the project's classes.
    pub fn outside(file: &'a SourceFile) -> Self {
        Self { file: Some(file), class: None, method: None }
    }

    pub fn package(&self) -> &'a str {
        self.file.map_or("java.lang", |file| &file.package)
    }
}

impl Symbols {
    pub fn class_scope(&self, class: ClassId) -> Scope<'_> {
        Scope { file: self.file_of(class), class: Some(class), method: None }
    }

    pub fn method_scope(&self, method: MethodId) -> Scope<'_> {
        Scope { method: Some(method), ..self.class_scope(self[method].class) }
    }

    pub fn is_interface(&self, class: ClassId) -> bool {
        matches!(self[class].kind, ClassKind::Interface | ClassKind::Annotation)
    }

    /// Resolves every name in a type. One that stays unknown is qualified by its import.
    pub fn resolve(&self, ty: &Type, scope: Scope) -> Type {
        ty.rewrite(&|part| {
            let Type::Named(name, arguments) = part else { return None };
            if let Some(variable) = self.find_variable(name, scope) {
                return Some(variable.clone());
            }
            let arguments = arguments.iter().map(|argument| self.resolve(argument, scope)).collect();
            Some(match self.find_class(name, scope) {
                Some(class) => Type::Class(class, arguments),
                None => {
                    let head = name.split('.').next().unwrap_or(name);
                    let import = scope.file.and_then(|file| file.imports.iter().find(|import| import.names(head)));
                    let qualified = import.map(|import| format!("{}{}", import.name, &name[head.len()..]).into());
                    Type::Named(qualified.unwrap_or_else(|| name.clone()), arguments)
                }
            })
        })
    }

    fn find_variable(&self, name: &str, scope: Scope) -> Option<&Type> {
        let of_method = scope.method.into_iter().flat_map(|method| &self[method].type_parameters);
        let classes = scope.class.into_iter().flat_map(|class| self.enclosing(class));
        let of_classes = classes.flat_map(|class| {
            let around = self.method_around(class).into_iter().flat_map(|method| &self[method].type_parameters);
            self[class].type_parameters.iter().chain(around)
        });
        of_method.chain(of_classes).find(|variable| matches!(variable, Type::Variable(own, _) if &**own == name))
    }

    /// The method in whose body a local class is declared.
    pub fn method_around(&self, class: ClassId) -> Option<MethodId> {
        let outer = self[class].outer.filter(|_| self[class].is_local)?;
        let holds =
            |&method: &MethodId| self[method].span.as_ref().is_some_and(|span| span.contains(&self[class].span.start));
        self[outer].methods.iter().copied().find(holds)
    }

    /// The class that a simple or dotted name means.
    pub fn find_class(&self, name: &str, scope: Scope) -> Option<ClassId> {
        let Some(file) = scope.file else {
            return self.jdk_by_name.get(name).copied().or_else(|| self.find_from(name, None));
        };
        let mut parts = name.split('.');
        match self.find_simple(parts.next()?, file, scope) {
            Some(head) => parts.try_fold(head, |class, part| self.member_class(class, part)),
            None if name.contains('.') => self.find_qualified(name, file),
            None => None,
        }
    }

    fn find_simple(&self, name: &str, file: &SourceFile, scope: Scope) -> Option<ClassId> {
        let within = scope.class.into_iter().flat_map(|class| self.enclosing(class));
        let is_visible_local = |&class: &ClassId| {
            self[class].is_local && &*self[class].name == name && self.method_around(class) == scope.method
        };
        let in_class = |class: ClassId| {
            let local = self[class].nested.iter().copied().find(is_visible_local);
            local.or_else(|| self.member_class(class, name)).or((&*self[class].name == name).then_some(class))
        };
        if let Some(class) = within.filter_map(in_class).next() {
            return Some(class);
        }
        if let Some(import) = file.imports.iter().find(|import| import.names(name)) {
            return self.find_qualified(&import.name, file);
        }
        let on_demand = file.imports.iter().filter(|import| import.on_demand && !import.is_module);
        let packages = std::iter::once(&file.package).chain(on_demand.map(|import| &import.name)).map(String::as_str);
        let in_package = packages.chain(["java.lang"]).find_map(|package| match package {
            "" => self.nearest(name, Some(file)),
            _ => self.find_qualified(&format!("{package}.{name}"), file),
        });
        in_package.or_else(|| self.find_in_modules(name, file))
    }

    /// No descriptor is read: code that compiles names only what its modules export. A compact file has `java.base`.
    fn find_in_modules(&self, name: &str, file: &SourceFile) -> Option<ClassId> {
        let modules = || file.imports.iter().filter(|import| import.is_module).map(|import| import.name.as_str());
        let is_exported = |&class: &ClassId| {
            let own = &self[class];
            &*own.name == name && own.outer.is_none() && own.modifiers.access == Access::Public && self.is_main(class)
        };
        let has_own = modules().any(|module| !module.starts_with("java.") && !module.starts_with("jdk."));
        let own = has_own.then(|| self.class_ids().find(is_exported)).flatten();
        let of_jdk = self.jdk_by_name.get(name).copied();
        own.or(of_jdk.filter(|_| modules().next().is_some() || file.syntax.is_compact))
    }

    /// A class by its full name, as seen from `file`.
    pub fn find_qualified(&self, name: &str, file: &SourceFile) -> Option<ClassId> {
        self.find_from(name, Some(file))
    }

    fn find_from(&self, name: &str, file: Option<&SourceFile>) -> Option<ClassId> {
        let mut ends = name.match_indices('.').map(|(dot, _)| dot).chain([name.len()]);
        let (end, top) = ends.find_map(|end| Some((end, self.nearest(&name[..end], file)?)))?;
        name[end..].split('.').skip(1).try_fold(top, |class, part| self.member_class(class, part))
    }

    fn nearest(&self, top_level_name: &str, file: Option<&SourceFile>) -> Option<ClassId> {
        match self.top_level.get(top_level_name)?.as_slice() {
            [only] => Some(*only),
            several => several.iter().rev().copied().max_by_key(|&class| Some(self.file_of(class)?.nearness(file?))),
        }
    }

    fn member_class(&self, class: ClassId, name: &str) -> Option<ClassId> {
        let owners = std::iter::once(class).chain(self[class].ancestors.iter().skip(1).copied());
        owners.flat_map(|owner| &self[owner].nested).copied().find(|&nested| {
            let inherited = self[nested].modifiers.access != Access::Private || self[nested].outer == Some(class);
            &*self[nested].name == name && !self[nested].is_local && inherited
        })
    }

    /// A field that a class declares or inherits.
    pub fn find_field(&self, class: ClassId, name: &str) -> Option<FieldId> {
        let mut fields =
            self[class].ancestors.iter().filter_map(|&owner| self[owner].fields_by_name.get(name).copied());
        fields.find(|&field| self[field].class == class || self[field].modifiers.access != Access::Private)
    }

    /// The methods of a name that a class itself declares.
    pub fn declared(&self, class: ClassId, name: &str) -> &[MethodId] {
        self[class].methods_by_name.get(name).map_or(&[], Vec::as_slice)
    }

    /// The classes from which a file imports static members called `name`.
    pub fn static_importers(&self, name: &str, file: &SourceFile) -> Vec<ClassId> {
        let imports = file.imports.iter().filter(|import| import.is_static);
        let named =
            imports.clone().filter(|i| i.names(name)).map(|import| &import.name[..import.name.len() - name.len() - 1]);
        let on_demand = imports.filter(|import| import.on_demand).map(|import| import.name.as_str());
        named.chain(on_demand).filter_map(|class| self.find_qualified(class, file)).collect()
    }

    /// Whether a member of `owner` with this access may be used in `scope`.
    pub fn allows(&self, access: Access, owner: ClassId, scope: Scope) -> bool {
        let in_package = &*self[owner].package == scope.package();
        let mut around = scope.class.into_iter().flat_map(|class| self.enclosing(class));
        match access {
            Access::Public => true,
            Access::Protected => in_package || around.any(|class| self.inherits(class, owner)),
            Access::Package => in_package,
            Access::Private => around.last() == self.enclosing(owner).last(),
        }
    }

    pub fn can_name(&self, class: ClassId, scope: Scope) -> bool {
        let in_default_package = self[class].package.is_empty() && !scope.package().is_empty();
        !in_default_package
            && self
                .enclosing(class)
                .all(|class| !self[class].is_local && self.allows(self[class].modifiers.access, class, scope))
    }

    /// Whether a test in the method's own package can call it.
    pub fn is_entry(&self, method: MethodId) -> bool {
        let class = self[method].class;
        self.is_main(class)
            && self[method].modifiers.access != Access::Private
            && self.can_name(class, Scope { class: None, ..self.class_scope(class) })
    }
}
