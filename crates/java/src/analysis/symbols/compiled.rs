//! What only a build shows: the classes of libraries and of generated sources, and members that a processor has added.

use std::collections::HashMap;

use serde::{Deserialize, Serialize};

use super::{Access, Class, ClassId, ClassKind, Field, Method, Modifiers, Parameter, Primitive, Symbols, Type};
use crate::analysis::checks::{Check, Failure};

/// As the worker's `Signatures` reads it from a class file, with names and signatures as they are there.
#[derive(Serialize, Deserialize)]
pub(crate) struct CompiledClass {
    pub name: String,
    access: u32,
    signature: String,
    outer: Option<String>,
    fields: Vec<Member>,
    methods: Vec<Member>,
}

#[derive(Serialize, Deserialize)]
struct Member {
    name: String,
    access: u32,
    signature: String,
    #[serde(default)]
    throws: Vec<String>,
    check: Option<CompiledCheck>,
}

#[derive(Serialize, Deserialize)]
struct CompiledCheck {
    failure: Failure,
    subject: usize,
    exceptions: Vec<String>,
}

// JVMS 4.1, 4.5 and 4.6; the last is ASM's own.
const PUBLIC: u32 = 0x1;
const PRIVATE: u32 = 0x2;
const PROTECTED: u32 = 0x4;
const STATIC: u32 = 0x8;
const FINAL: u32 = 0x10;
const VARARGS: u32 = 0x80;
const INTERFACE: u32 = 0x200;
const ABSTRACT: u32 = 0x400;
const ANNOTATION: u32 = 0x2000;
const ENUM: u32 = 0x4000;
const DEPRECATED: u32 = 0x20000;

impl Symbols {
    /// Adds what the sources have not declared. A class comes before those in it.
    pub(super) fn declare_compiled(&mut self, compiled: &[CompiledClass]) {
        let mut known: HashMap<_, Vec<_>> = HashMap::new();
        self.class_ids().for_each(|class| known.entry(self[class].binary_name.clone()).or_default().push(class));
        for own in compiled {
            let binary_name = own.name.replace('/', ".");
            let outer = own.outer.as_ref().map(|outer| known.get(&outer.replace('/', ".")).map(|same| same[0]));
            // Which of several modules' classes this one is, its name does not say.
            match (known.get(&binary_name).map(Vec::as_slice), outer) {
                (Some(&[class]), _) if !self[class].is_jdk => self.add_missing_members(class, own),
                (Some(_), _) | (_, Some(None)) => {}
                (None, outer) => {
                    let class = self.add_class(self.read_compiled(own, binary_name.clone(), outer.flatten()));
                    known.insert(binary_name, vec![class]);
                    self.add_missing_members(class, own);
                }
            }
        }
    }

    fn read_compiled(&self, own: &CompiledClass, binary_name: String, outer: Option<ClassId>) -> Class {
        let (package, name) = binary_name.rsplit_once('.').unwrap_or(("", &binary_name));
        let within = outer.and_then(|outer| binary_name.strip_prefix(&self[outer].binary_name)?.strip_prefix('$'));
        let kinds = [(ANNOTATION, ClassKind::Annotation), (INTERFACE, ClassKind::Interface), (ENUM, ClassKind::Enum)];
        let mut signature = Signature(&own.signature);
        Class {
            name: within.unwrap_or(name).into(),
            package: package.into(),
            outer,
            kind: kinds.into_iter().find(|(flag, _)| own.access & flag != 0).map_or(ClassKind::Class, |(_, kind)| kind),
            modifiers: modifiers(own.access),
            type_parameters: signature.type_parameters(),
            supertypes: signature.types_until(')'),
            binary_name: binary_name.clone(),
            ..Class::default()
        }
    }

    fn add_missing_members(&mut self, class: ClassId, own: &CompiledClass) {
        let has_source = self[class].file.is_some();
        for field in own.fields.iter().filter(|field| has_source || field.access & PRIVATE == 0) {
            if !self[class].fields_by_name.contains_key(&*field.name) {
                self.add_field(Field {
                    name: field.name.as_str().into(),
                    class,
                    modifiers: modifiers(field.access),
                    ty: Signature(&field.signature).ty(),
                    initializer: None,
                    is_enum_constant: field.access & ENUM != 0,
                });
            }
        }
        // Types are not resolved yet, so overloads are told apart by their arity, as Lombok does.
        let is_missing = |method: &Method| {
            let namesakes = self.declared(class, &method.name).iter();
            let is_objects = has_source && matches!(&*method.name, "equals" | "hashCode" | "toString");
            !is_objects && namesakes.map(|&own| &self[own]).all(|own| own.parameters.len() != method.parameters.len())
        };
        let missing: Vec<_> = own.methods.iter().map(|method| method.declared_in(class)).filter(is_missing).collect();
        missing.into_iter().for_each(|method| self.add_method(method));
    }
}

impl Member {
    fn declared_in(&self, class: ClassId) -> Method {
        let mut signature = Signature(&self.signature);
        let type_parameters = signature.type_parameters();
        signature.take('(');
        let parameters = signature.types_until(')').into_iter().map(|ty| Parameter { name: "value".into(), ty });
        let parameters: Vec<_> = parameters.collect();
        let check = |own: &CompiledCheck| Check {
            failure: own.failure,
            subject: own.subject,
            exceptions: own.exceptions.iter().map(|name| Type::named(&dotted(name))).collect(),
            is_guessed: false,
        };
        Method {
            type_parameters,
            is_varargs: self.access & VARARGS != 0 && parameters.last().is_some_and(|last| last.ty.element().is_some()),
            parameters,
            throws: self.throws.iter().map(|name| Type::named(&dotted(name))).collect(),
            is_compiled: true,
            check: self.check.as_ref().map(check),
            ..Method::new(&self.name, class, modifiers(self.access), signature.ty())
        }
    }
}

fn modifiers(flags: u32) -> Modifiers {
    let levels = [(PUBLIC, Access::Public), (PROTECTED, Access::Protected), (PRIVATE, Access::Private)];
    Modifiers {
        access: levels.into_iter().find(|(flag, _)| flags & flag != 0).map_or(Access::Package, |(_, access)| access),
        is_static: flags & STATIC != 0,
        is_final: flags & FINAL != 0,
        is_abstract: flags & ABSTRACT != 0,
        is_sealed: false,
        is_deprecated: flags & DEPRECATED != 0,
    }
}

fn dotted(name: &str) -> String {
    name.replace(['/', '$'], ".")
}

/// What is left to read of a descriptor or a generic signature (JVMS 4.7.9.1). What makes no sense is unknown.
struct Signature<'a>(&'a str);

impl<'a> Signature<'a> {
    fn take(&mut self, mark: char) -> bool {
        self.0.strip_prefix(mark).map(|rest| self.0 = rest).is_some()
    }

    fn word(&mut self) -> &'a str {
        let word;
        (word, self.0) = self.0.split_at(self.0.find([';', '<', '.', ':']).unwrap_or(self.0.len()));
        word
    }

    /// Or until the end.
    fn types_until(&mut self, end: char) -> Vec<Type> {
        std::iter::from_fn(|| (!self.take(end) && !self.0.is_empty()).then(|| self.ty())).collect()
    }

    fn type_parameters(&mut self) -> Vec<Type> {
        let (is_generic, mut variables) = (self.take('<'), Vec::new());
        while is_generic && !self.take('>') && self.0.contains(':') {
            let (name, mut bounds) = (self.word(), Vec::new());
            while self.take(':') {
                bounds.extend((!self.0.starts_with(':')).then(|| self.ty()));
            }
            let Some(bound) = bounds.first() else { break };
            variables.push(Type::Variable(name.into(), bound.erased().into()));
        }
        variables
    }

    fn ty(&mut self) -> Type {
        let mut letters = self.0.chars();
        let first = letters.next();
        self.0 = letters.as_str();
        match first {
            Some('V') => Type::Void,
            Some('[') => self.ty().array(),
            Some('*') => Type::Extends(Type::named("java.lang.Object").into()),
            Some('+') => Type::Extends(self.ty().into()),
            Some('-') => Type::Super(self.ty().into()),
            Some('L' | 'T') => self.named(),
            // In the order of `Primitive::ALL`.
            letter => letter
                .and_then(|own| "ZBSCIJFD".find(own))
                .map_or(Type::Unknown, |at| Type::Primitive(Primitive::ALL[at].0)),
        }
    }

    /// Of `Outer<T>.Inner<U>`, only the last arguments are kept.
    fn named(&mut self) -> Type {
        let mut name = dotted(self.word());
        loop {
            let arguments = if self.take('<') { self.types_until('>') } else { Vec::new() };
            if !self.take('.') {
                self.take(';');
                return Type::Named(name.into(), arguments.into());
            }
            name = format!("{name}.{}", self.word());
        }
    }
}
