//! The declarations of a project, of the JDK and, after a build, of its libraries: classes, fields and methods,
//! with resolved types.

mod compiled;
mod declare;
mod hierarchy;
mod jdk;
mod lombok;
mod names;
mod overloads;
mod types;

use std::collections::HashMap;
use std::ops::{Index, Range};
use std::sync::Arc;

pub(crate) use compiled::CompiledClass;
pub(crate) use declare::read_parameters;
pub(crate) use lombok::LombokConfig;
pub(crate) use names::Scope;
pub(crate) use overloads::Resolved;
pub(crate) use types::{Primitive, Type};

use super::checks::Check;
use super::source::SourceFile;
use super::syntax::Position;

pub(crate) type Name = Arc<str>;

pub(crate) const CONSTRUCTOR: &str = "<init>";
/// Stands for all the static initialisers of a class.
pub(crate) const STATIC_INITIALIZER: &str = "<clinit>";

macro_rules! ids {
    ($($id:ident => $table:ident: $item:ty),*) => {$(
        #[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
        pub(crate) struct $id(pub usize);

        impl Index<$id> for Symbols {
            type Output = $item;

            fn index(&self, id: $id) -> &$item {
                &self.$table[id.0]
            }
        }
    )*};
}
ids!(FileId => files: SourceFile, ClassId => classes: Class, MethodId => methods: Method, FieldId => fields: Field);

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Default)]
pub(crate) enum Access {
    #[default]
    Public,
    Protected,
    Package,
    Private,
}

#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Modifiers {
    pub access: Access,
    pub is_static: bool,
    pub is_final: bool,
    pub is_abstract: bool,
    pub is_sealed: bool,
    pub is_deprecated: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Default)]
pub(crate) enum ClassKind {
    #[default]
    Class,
    Interface,
    Annotation,
    Enum,
    Record,
}

#[derive(Default)]
pub(crate) struct Class {
    /// Empty for an anonymous class.
    pub name: Name,
    /// As in a stack trace: `demo.Outer$Inner`.
    pub binary_name: String,
    pub package: Name,
    /// `None` for the JDK, and for a class that only the build has: a library's, or a generated one.
    pub file: Option<FileId>,
    pub is_jdk: bool,
    pub span: Range<usize>,
    pub body_start: usize,
    pub outer: Option<ClassId>,
    /// Declared in a body, where nothing else can name it.
    pub is_local: bool,
    pub kind: ClassKind,
    pub modifiers: Modifiers,
    /// Each is a `Type::Variable`.
    pub type_parameters: Vec<Type>,
    /// The superclass comes first.
    pub supertypes: Vec<Type>,
    /// The class itself, then its superclasses, then its interfaces.
    pub ancestors: Vec<ClassId>,
    /// It inherits from a class that we cannot see.
    pub has_unknown_ancestor: bool,
    pub nested: Vec<ClassId>,
    pub fields: Vec<FieldId>,
    pub methods: Vec<MethodId>,
    fields_by_name: HashMap<Name, FieldId>,
    methods_by_name: HashMap<Name, Vec<MethodId>>,
}

pub(crate) struct Field {
    pub name: Name,
    pub class: ClassId,
    pub modifiers: Modifiers,
    pub ty: Type,
    pub initializer: Option<Range<usize>>,
    pub is_enum_constant: bool,
}

#[derive(Clone)]
pub(crate) struct Parameter {
    pub name: Name,
    pub ty: Type,
}

pub(crate) struct Method {
    pub name: Name,
    pub class: ClassId,
    pub modifiers: Modifiers,
    pub type_parameters: Vec<Type>,
    pub parameters: Vec<Parameter>,
    pub is_varargs: bool,
    pub result: Type,
    pub throws: Vec<Type>,
    /// `None` where the compiler supplies the method, and for the JDK.
    pub span: Option<Range<usize>>,
    /// The line of its name, or of its class's.
    pub line: u32,
    /// The project's methods that this one overrides, and those that override it.
    pub overrides: Vec<MethodId>,
    pub overriders: Vec<MethodId>,
    /// The index of each parameter that Lombok checks for null, with the place of the annotation that asks for it.
    pub null_checks: Vec<(usize, Position)>,
    /// Where Lombok supplies the method: the field that it gives, or those in which it keeps its parameters.
    pub fields: Vec<FieldId>,
    /// Only a class file declares it, so its code is not in sight.
    pub is_compiled: bool,
    /// What its bytecode shows of it, if it is such a method and a check.
    pub check: Option<Check>,
}

impl Method {
    fn new(name: &str, class: ClassId, modifiers: Modifiers, result: Type) -> Self {
        Self {
            name: name.into(),
            class,
            modifiers,
            type_parameters: Vec::new(),
            parameters: Vec::new(),
            is_varargs: false,
            result,
            throws: Vec::new(),
            span: None,
            line: 0,
            overrides: Vec::new(),
            overriders: Vec::new(),
            null_checks: Vec::new(),
            fields: Vec::new(),
            is_compiled: false,
            check: None,
        }
    }

    pub fn is_constructor(&self) -> bool {
        &*self.name == CONSTRUCTOR
    }

    /// Whether it is called on an object that already exists.
    pub fn needs_receiver(&self) -> bool {
        !self.modifiers.is_static && !self.is_constructor()
    }
}

#[derive(Default)]
pub(crate) struct Symbols {
    pub files: Vec<SourceFile>,
    pub classes: Vec<Class>,
    pub methods: Vec<Method>,
    fields: Vec<Field>,
    /// The classes of each file, in source order.
    pub classes_by_file: Vec<Vec<ClassId>>,
    /// Top-level classes by qualified name. The modules of one project may repeat a name.
    top_level: HashMap<String, Vec<ClassId>>,
    jdk_by_name: HashMap<Name, ClassId>,
}

impl Symbols {
    pub fn new(files: Vec<SourceFile>, compiled: &[CompiledClass]) -> Self {
        let mut symbols = Self::default();
        symbols.declare_jdk();
        for (index, file) in files.iter().enumerate() {
            symbols.declare_file(FileId(index), file);
        }
        symbols.files = files;
        symbols.declare_compiled(compiled);
        symbols.link();
        symbols
    }

    fn add_class(&mut self, class: Class) -> ClassId {
        let id = ClassId(self.classes.len());
        match class.outer {
            Some(outer) => self.classes[outer.0].nested.push(id),
            None => self.top_level.entry(class.binary_name.clone()).or_default().push(id),
        }
        self.classes.push(class);
        id
    }

    fn add_method(&mut self, method: Method) {
        let (id, class) = (MethodId(self.methods.len()), &mut self.classes[method.class.0]);
        class.methods.push(id);
        class.methods_by_name.entry(method.name.clone()).or_default().push(id);
        self.methods.push(method);
    }

    fn add_field(&mut self, field: Field) {
        let (id, class) = (FieldId(self.fields.len()), &mut self.classes[field.class.0]);
        class.fields.push(id);
        class.fields_by_name.insert(field.name.clone(), id);
        self.fields.push(field);
    }

    pub fn class_ids(&self) -> impl Iterator<Item = ClassId> + Clone + use<> {
        (0..self.classes.len()).map(ClassId)
    }

    pub fn method_ids(&self) -> impl Iterator<Item = MethodId> + use<> {
        (0..self.methods.len()).map(MethodId)
    }

    pub fn file_of(&self, class: ClassId) -> Option<&SourceFile> {
        self[class].file.map(|file| &self[file])
    }

    /// Whether it belongs to the code under test: neither to the JDK nor to the tests.
    pub fn is_main(&self, class: ClassId) -> bool {
        self.file_of(class).is_some_and(|file| !file.is_test)
    }

    /// The class, then each class around it.
    pub fn enclosing(&self, class: ClassId) -> impl Iterator<Item = ClassId> {
        std::iter::successors(Some(class), |&class| self[class].outer)
    }

    /// The name that source code uses: `demo.Outer.Inner`.
    pub fn qualified_name(&self, class: ClassId) -> String {
        match self[class].outer {
            Some(outer) => format!("{}.{}", self.qualified_name(outer), self[class].name),
            None => self[class].binary_name.clone(),
        }
    }

    /// The type of `this`.
    pub fn this_type(&self, class: ClassId) -> Type {
        Type::Class(class, self[class].type_parameters.as_slice().into())
    }

    /// The name of a type with no package and no type arguments.
    pub fn simple_name(&self, ty: &Type) -> String {
        match ty {
            Type::Class(class, _) => self[*class].name.to_string(),
            Type::Named(name, _) => name.rsplit('.').next().unwrap_or(name).to_owned(),
            Type::Variable(name, _) => name.to_string(),
            Type::Primitive(primitive) => primitive.keyword().to_owned(),
            Type::Array(element) => self.simple_name(element) + "[]",
            Type::Extends(bound) | Type::Super(bound) => self.simple_name(bound),
            Type::Void => "void".to_owned(),
            Type::Function(_) | Type::Null | Type::Unknown => "Object".to_owned(),
        }
    }

    /// `name(int, String...)`
    pub fn signature(&self, id: MethodId) -> String {
        let method = &self[id];
        let mut types = method.parameters.iter().map(|p| self.simple_name(&p.ty)).collect::<Vec<_>>().join(", ");
        if method.is_varargs {
            types.replace_range(types.len() - "[]".len().., "...");
        }
        format!("{}({types})", method.name)
    }
}
