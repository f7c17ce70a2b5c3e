//! Lists the targets: each place where the project decides to fail.

use std::collections::{BTreeMap, HashMap};

use exlong_completion::dataset::TargetKind;

use super::checks::{FailingCall, OwnChecks};
use super::code::Body;
use super::guard::Analyses;
use super::source::SourceFile;
use super::symbols::{ClassId, FileId, MethodId, Name, Scope, Symbols, Type};
use super::syntax::{NodeExt, Position};
use super::web::{REJECTION, validated_parameters};

/// A target: a `throw` statement, or a call or an annotation that throws.
pub(crate) struct Throw {
    pub file: FileId,
    /// Of the keyword, the call's name, or the annotation.
    pub at: Position,
    pub trigger: Trigger,
    /// The innermost class around it.
    pub class: Option<ClassId>,
    /// Its static type, and the alternatives of a multi-catch that it rethrows. Of a check's types, the usual one.
    pub exception: Type,
    pub alternatives: Vec<Type>,
    /// The methods that hold it: several constructors share an initialiser, and a field has several setters.
    pub methods: Vec<MethodId>,
}

pub(crate) enum Trigger {
    /// In `throw error(…)`, the call may never return.
    Statement(Option<FailingCall>),
    Call(FailingCall),
    /// Lombok's `@NonNull`, with the names of the variables that it stands on.
    NonNull(Vec<Name>),
    /// `@Valid` or `@Validated`, on the parameter with this index of a request handler.
    Validated(usize),
}

impl Throw {
    pub fn kind(&self) -> TargetKind {
        match &self.trigger {
            Trigger::Statement(_) => TargetKind::Throw,
            Trigger::Call(call) => call.kind,
            Trigger::NonNull(_) | Trigger::Validated(_) => TargetKind::Annotation,
        }
    }

    /// All that it may throw.
    pub fn types(&self) -> impl Iterator<Item = &Type> {
        self.alternatives.iter().chain([&self.exception])
    }

    /// The project's own method whose call it is.
    pub fn helper(&self) -> Option<MethodId> {
        if let Trigger::Call(call) = &self.trigger { call.helper } else { None }
    }
}

/// In the order of files and lines. On one line the `throw` statements come first.
pub(super) fn list_throws(
    symbols: &Symbols,
    bodies: &[Body],
    analyses: &Analyses,
    callers: &HashMap<MethodId, Vec<(MethodId, usize)>>,
) -> Vec<Throw> {
    let mut list = List { symbols, throws: BTreeMap::new() };
    let mut checks = OwnChecks::new(symbols, bodies, analyses);
    for method in symbols.method_ids().filter(|&method| symbols.is_main(symbols[method].class)) {
        let own = &symbols[method];
        let Some(file) = symbols[own.class].file else { continue };
        for (at, types) in &bodies[method.0].throws {
            let marked = own.null_checks.iter().filter(|(_, annotation)| annotation == at);
            let names: Vec<_> = marked.map(|&(index, _)| own.parameters[index].name.clone()).collect();
            let trigger = if names.is_empty() { Trigger::Statement(None) } else { Trigger::NonNull(names) };
            list.add(file, *at, Some(method), trigger, types.clone());
        }
        for call in checks.targets_in(method, callers.contains_key(&method)) {
            match call.operand_of.and_then(|statement| list.throws.get_mut(&(file, statement))) {
                Some(throw) => throw.trigger = Trigger::Statement(Some(call)),
                None => list.add(file, call.at, Some(method), Trigger::Call(call.clone()), call.exceptions),
            }
        }
        for (index, at) in validated_parameters(symbols, method) {
            list.add(file, at, Some(method), Trigger::Validated(index), vec![Type::named(REJECTION)]);
        }
    }
    for file in (0..symbols.files.len()).map(FileId).filter(|&file| !symbols[file].is_test) {
        for &at in &symbols[file].syntax.throws {
            if !list.throws.contains_key(&(file, at)) {
                let types = Vec::from_iter(created_at(symbols, &symbols[file], at));
                list.add(file, at, None, Trigger::Statement(None), types);
            }
        }
    }
    let mut throws: Vec<_> = list.throws.into_values().collect();
    throws.sort_by_key(|throw| (throw.file, throw.at.line, throw.kind() != TargetKind::Throw));
    throws
}

struct List<'a> {
    symbols: &'a Symbols,
    throws: BTreeMap<(FileId, Position), Throw>,
}

impl List<'_> {
    fn add(&mut self, file: FileId, at: Position, method: Option<MethodId>, trigger: Trigger, alternatives: Vec<Type>) {
        let symbols = self.symbols;
        let is_check = matches!(&trigger, Trigger::Call(call) if call.kind == TargetKind::Check);
        let exception = symbols.common_exception(&alternatives[..if is_check { 1 } else { alternatives.len() }]);
        let class = method.map(|method| symbols[method].class).or(symbols.classes_by_file[file.0].first().copied());
        let names = if let Trigger::NonNull(names) = &trigger { names.clone() } else { Vec::new() };
        let new = Throw { file, at, trigger, class, exception, alternatives, methods: Vec::new() };
        let throw = self.throws.entry((file, at)).or_insert(new);
        throw.methods.extend(method.filter(|method| throw.methods.last() != Some(method)));
        if let Trigger::NonNull(known) = &mut throw.trigger {
            names.into_iter().for_each(|name| known.extend((!known.contains(&name)).then_some(name)));
        }
    }
}

/// What `throw new` makes, outside the methods of classes.
fn created_at(symbols: &Symbols, file: &SourceFile, throw: Position) -> Option<Type> {
    let keyword = throw.offset as usize..throw.offset as usize + "throw".len();
    let ty = file.syntax.node(&keyword).parent()?.part("object_creation_expression")?.field("type")?;
    Some(symbols.resolve(&Type::read(&file.syntax, ty), Scope::outside(file)))
}
