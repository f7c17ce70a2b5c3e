//! What the test calls each type, and which imports that takes.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};

use crate::Framework;
use crate::analysis::guard::type_name;
use crate::analysis::source::{Import, SourceFile};
use crate::analysis::symbols::{ClassId, MethodId, Scope, Symbols, Type};
use crate::analysis::syntax::{NodeExt, Syntax};

/// A project may have other functions of these names, such as Hamcrest's `any`.
const MOCKITO: [(&str, &str); 3] = [
    ("Mockito", "mock when doThrow"),
    ("BDDMockito", "given willThrow"),
    ("ArgumentMatchers", "any anyBoolean anyByte anyChar anyShort anyInt anyLong anyFloat anyDouble anyString"),
];

pub(crate) struct Names<'a> {
    symbols: &'a Symbols,
    /// The file that the test goes into.
    pub file: SourceFile,
    entry: MethodId,
    framework: Framework,
    /// The simple names that have been given out, and the class that each then means.
    claimed: RefCell<BTreeMap<String, String>>,
}

impl<'a> Names<'a> {
    pub fn new(symbols: &'a Symbols, file: SourceFile, entry: MethodId, framework: Framework) -> Self {
        let test = ("Test".to_owned(), format!("{}.Test", framework.package()));
        Self { symbols, file, entry, framework, claimed: RefCell::new([test].into()) }
    }

    pub fn scope(&self) -> Scope<'_> {
        Scope::outside(&self.file)
    }

    pub fn can_name(&self, ty: &Type) -> bool {
        !ty.any(&mut |part| match part {
            Type::Class(class, _) => !self.symbols.can_name(*class, self.scope()),
            // A name that came from an import on demand, or from a class that we cannot see.
            Type::Named(name, _) => !name.contains('.'),
            Type::Unknown | Type::Function(_) => true,
            _ => false,
        })
    }

    pub fn of_type(&self, ty: &Type) -> String {
        type_name(ty, &mut |class| self.of_class(class))
    }

    /// Simple unless that name means something else here.
    pub fn of_class(&self, class: ClassId) -> String {
        let own = &self.symbols[class];
        if let Some(outer) = own.outer {
            return format!("{}.{}", self.of_class(outer), own.name);
        }
        let is_ours = match self.symbols.find_class(&own.name, self.scope()) {
            Some(meant) => meant == class && !self.claimed.borrow().contains_key(&*own.name),
            None => {
                *self.claimed.borrow_mut().entry(own.name.to_string()).or_insert(own.binary_name.clone())
                    == own.binary_name
            }
        };
        if is_ours { own.name.to_string() } else { own.binary_name.clone() }
    }

    /// The imports that `code`, a class with one method, needs and the file lacks.
    pub fn missing_imports(&self, code: &Syntax) -> BTreeSet<Import> {
        let declared = |name: &str| {
            let is_declaration = |kind: &str| kind.ends_with("_declaration") || kind == "variable_declarator";
            [&self.file.syntax, code].into_iter().any(|syntax| {
                syntax
                    .root()
                    .descendants()
                    .any(|(node, _)| is_declaration(node.kind()) && syntax.field_text(node, "name") == name)
            }) || self.file.imports.iter().any(|import| import.names(name))
        };
        let (mut types, mut functions) = (BTreeSet::new(), BTreeSet::new());
        for (node, _) in code.root().descendants() {
            let Some(parent) = node.parent().filter(|_| matches!(node.kind(), "identifier" | "type_identifier")) else {
                continue;
            };
            let is_qualified = node.prev_sibling().is_some_and(|before| matches!(before.kind(), "." | "::"));
            let (name, is_call) =
                (code.text_of(node), parent.kind() == "method_invocation" && parent.field("name") == Some(node));
            match is_call {
                true if parent.field("object").is_none() => drop(functions.insert(name)),
                false if !is_qualified && name.starts_with(char::is_uppercase) => drop(types.insert(name)),
                _ => {}
            }
        }
        let types = types.into_iter().filter(|name| !declared(name)).filter_map(|name| self.import_type(name));
        let functions =
            functions.into_iter().filter(|name| !declared(name)).filter_map(|name| self.import_function(name));
        types.chain(functions).collect()
    }

    fn import_type(&self, name: &str) -> Option<Import> {
        let symbols = self.symbols;
        if let Some(qualified) = self.claimed.borrow().get(name) {
            return Some(Import::single(qualified, false));
        } else if let Some(class) = symbols.find_class(name, self.scope()) {
            // It takes no import here, but the class that the test goes into may give the name another meaning.
            return Some(Import::single(symbols.qualified_name(class), false));
        }
        let import = |class: ClassId| {
            symbols.can_name(class, self.scope()).then(|| Import::single(symbols.qualified_name(class), false))
        };
        let of_framework = [self.framework.assertions(), "org.junit.Rule", "org.junit.rules.ExpectedException"];
        let named = |is_main: bool| {
            let classes =
                symbols.class_ids().filter(|&class| &*symbols[class].name == name && symbols.is_main(class) == is_main);
            classes.filter_map(import).next()
        };
        // As the code under test means it, then as the project's other files do.
        (of_framework.into_iter().map(|class| Import::single(class, false)).find(|import| import.names(name)))
            .or_else(|| symbols.find_class(name, symbols.method_scope(self.entry)).and_then(import))
            .or_else(|| self.as_imported(name, symbols.file_of(symbols[self.entry].class)))
            .or_else(|| named(true))
            .or_else(|| self.as_imported(name, symbols.files.iter().filter(|file| file.is_test)))
            .or_else(|| named(false))
    }

    fn import_function(&self, name: &str) -> Option<Import> {
        let symbols = self.symbols;
        let of = |class: &str| Import::single(format!("{class}.{name}"), true);
        let is_assertion =
            (name.starts_with("assert") && !name.starts_with("assertThat")) || matches!(name, "fail" | "expectThrows");
        if is_assertion {
            let is_known =
                self.file.imports.iter().any(|import| import.on_demand && import.name == self.framework.assertions());
            return (!is_known).then(|| of(self.framework.assertions()));
        }
        let class = symbols[self.entry].class;
        let is_static = |&method: &MethodId| symbols[method].modifiers.is_static && symbols.is_entry(method);
        if symbols.declared(class, name).iter().any(is_static) && !symbols[class].package.is_empty() {
            return Some(of(&symbols.qualified_name(class)));
        }
        let tests = || symbols.files.iter().filter(|file| file.is_test);
        let uses_mockito =
            || tests().flat_map(|file| &file.imports).any(|import| import.name.starts_with("org.mockito"));
        let of_mockito = MOCKITO.iter().find(|(_, members)| members.split(' ').any(|member| member == name));
        match of_mockito.filter(|_| uses_mockito()) {
            Some((class, _)) => Some(of(&format!("org.mockito.{class}"))),
            None => self.as_imported(name, tests()),
        }
    }

    fn as_imported<'f>(&self, name: &str, files: impl IntoIterator<Item = &'f SourceFile>) -> Option<Import> {
        let mut imports = files.into_iter().flat_map(|file| &file.imports);
        imports
            .find(|import| import.names(name) && Framework::of_import(import).is_none_or(|used| used == self.framework))
            .cloned()
    }
}
