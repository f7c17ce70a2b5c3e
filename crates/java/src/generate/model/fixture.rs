//! What the test class already has, and the calls on collaborators that lead to the target.

use regex_syntax::escape;

use super::on_the_way::{Step, steps_along};
use super::values::{Values, any_of};
use crate::Project;
use crate::analysis::code::Op;
use crate::analysis::symbols::{Access, ClassId, FieldId, MethodId, Symbols, Type};
use crate::analysis::syntax::NodeExt;
use crate::generate::prompt::Task;

const MOCK_ANNOTATIONS: [&str; 3] = ["Mock", "MockBean", "MockitoBean"];
/// Those nearest to the target.
const MOST_CALLS: usize = 4;

/// The fields of a test class that a new test can use.
#[derive(Default)]
pub(crate) struct Fixture {
    pub fields: Vec<FieldId>,
    pub mocks: Vec<FieldId>,
    /// The class stubs with `given`, and not with `when`.
    is_bdd: bool,
}

/// A call on a field of the code under test, whose type is an interface or is mocked.
pub(crate) struct CollaboratorCall {
    field: FieldId,
    method: MethodId,
    mock: Option<FieldId>,
    /// Every way to the target makes it, so a stub of it cannot go unused.
    is_sure: bool,
    /// What a `try` around it catches.
    caught: Option<Type>,
}

impl Fixture {
    pub fn of(project: &Project, task: &Task) -> Self {
        let (symbols, Some(class)) = (&project.symbols, task.destination.class) else { return Self::default() };
        let is_test = |&owner: &ClassId| symbols.file_of(owner).is_some_and(|file| file.is_test);
        let owners = symbols[class].ancestors.iter().copied().filter(is_test);
        let is_visible =
            |&field: &FieldId| symbols[field].class == class || symbols[field].modifiers.access != Access::Private;
        let fields: Vec<_> =
            owners.flat_map(|owner| symbols[owner].fields.iter().copied()).filter(is_visible).collect();
        let mocks = fields.iter().copied().filter(|&field| is_mock(symbols, field)).collect();
        let is_bdd = symbols.file_of(class).is_some_and(|file| file.syntax.text.contains("BDDMockito"));
        Self { fields, mocks, is_bdd }
    }

    /// A word in a string may pass for a field, which does no harm.
    pub fn is_used_by(&self, symbols: &Symbols, code: &str) -> bool {
        let mut words = code.split(|c: char| !c.is_alphanumeric() && !"_$".contains(c));
        words.any(|word| self.fields.iter().any(|&field| *symbols[field].name == *word))
    }

    /// The field that holds the object under test. A mock on the way would keep the call from the target.
    pub fn subject(&self, symbols: &Symbols, task: &Task) -> Option<FieldId> {
        let entry = task.path.entry();
        let runs = |field: FieldId, method: MethodId| {
            symbols[field]
                .ty
                .class()
                .is_some_and(|class| symbols.overloads(class, &symbols[method].name).contains(&method))
        };
        let is_mocked = |&(method, _): &(MethodId, u32)| {
            let stands_in =
                |&mock: &FieldId| symbols.is_subtype(&Type::raw(symbols[method].class), &symbols[mock].ty.erased());
            symbols[method].class != symbols[entry].class
                && symbols[method].needs_receiver()
                && self.mocks.iter().any(stands_in)
        };
        let mut real = self.fields.iter().copied().filter(|field| !self.mocks.contains(field));
        real.find(|&field| runs(field, entry)).filter(|_| !task.path.frames.iter().any(is_mocked))
    }

    /// In the order in which they run, each method once.
    pub fn calls(&self, project: &Project, task: &Task) -> Vec<CollaboratorCall> {
        let mut calls: Vec<CollaboratorCall> = Vec::new();
        for call in steps_along(project, &task.path).iter().filter_map(|step| self.call_at(&project.symbols, step)) {
            let is_on_the_path = task.path.frames.iter().any(|frame| frame.0 == call.method);
            match calls.iter_mut().find(|own| (own.field, own.method) == (call.field, call.method)) {
                Some(known) => known.is_sure |= call.is_sure,
                None if is_on_the_path => {}
                None => calls.push(call),
            }
        }
        calls.split_off(calls.len().saturating_sub(MOST_CALLS))
    }

    fn call_at(&self, symbols: &Symbols, &Step { code, call, is_sure, caught }: &Step) -> Option<CollaboratorCall> {
        let receiver = code.call_parts().0?.uncast();
        let (Op::Field(field, _), [owner]) = (&receiver.op, receiver.operands.as_slice()) else { return None };
        let (field, method, ty) = (*field, call.method?, &symbols[*field].ty);
        let fitting = self.mocks.iter().copied().filter(|&mock| symbols.is_subtype(&symbols[mock].ty, ty));
        let mock = fitting.min_by_key(|&mock| symbols[mock].name != symbols[field].name);
        // A collection of the class's own is its state.
        let is_foreign =
            |class: ClassId| symbols.is_interface(class) && !symbols[class].binary_name.starts_with("java.");
        let matters = symbols[method].result != Type::Void || caught.is_some();
        (matches!(owner.op, Op::This) && matters && (mock.is_some() || ty.class().is_some_and(is_foreign)))
            .then(|| CollaboratorCall { field, method, mock, is_sure, caught: caught.cloned() })
    }

    /// The statement that stubs a call, as a pattern that starts with `line`. It may be left out where it could go unused.
    pub fn stub(&self, call: &CollaboratorCall, values: &Values, line: &str) -> Option<String> {
        let (symbols, method) = (values.symbols, &values.symbols[call.method]);
        let (mock, [when, then, throws, on]) = match self.is_bdd {
            true => (&symbols[call.mock?], ["given", "willReturn", "willThrow", "given"]),
            false => (&symbols[call.mock?], ["when", "thenReturn", "doThrow", "when"]),
        };
        let is_rival = |other: &&MethodId| symbols[**other].parameters.len() == method.parameters.len();
        let is_overloaded = symbols.overloads(mock.ty.class()?, &method.name).iter().filter(is_rival).count() > 1;
        let bindings = values.bindings_in(&mock.ty, method.class);
        let matcher = |ty: Type| match ty.primitive() {
            Some(primitive) => {
                format!(r"any{}{}\(\)", primitive.keyword()[..1].to_uppercase(), &primitive.keyword()[1..])
            }
            None if is_overloaded && values.names.can_name(&ty) => format!(r"any\({}\.class\)", values.name(&ty)),
            None => r"any\(\)".into(),
        };
        let matchers: Vec<_> =
            method.parameters.iter().map(|own| matcher(own.ty.substitute(&bindings).erased())).collect();
        let (name, member) = (escape(&mock.name), format!(r"\.{}\({}\)", escape(&method.name), matchers.join(", ")));

        let result = call.result(symbols).rewrite(&|part| matches!(part, Type::Variable(..)).then(|| part.erased()));
        let value = (result != Type::Void).then(|| values.value(&result, &[], 1, true)).flatten();
        let returning = value.map(|value| format!(r"{when}\({name}{member}\)\.{then}\({value}\)"));
        let caught = call.caught.as_ref().filter(|caught| values.names.can_name(caught));
        let throwing =
            caught.map(|caught| format!(r"{throws}\({}\.class\)\.{on}\({name}\){member}", values.name(caught)));
        let forms: Vec<_> = returning.into_iter().chain(throwing).collect();
        let optional = if call.is_sure && caught.is_none() { "" } else { "?" };
        (!forms.is_empty()).then(|| format!("(?:{line}{};){optional}", any_of(forms)))
    }
}

impl CollaboratorCall {
    fn result(&self, symbols: &Symbols) -> Type {
        let (method, receiver) = (&symbols[self.method], &symbols[self.mock.unwrap_or(self.field)].ty);
        method.result.substitute(&symbols.bindings(receiver, method.class)).without_wildcard()
    }

    /// `boolean repo.exists(String)`, by the name of the test's mock if it has one.
    pub fn signature(&self, symbols: &Symbols) -> String {
        let (result, receiver) = (self.result(symbols), &symbols[self.mock.unwrap_or(self.field)].name);
        let arguments: Vec<_> = result.arguments().iter().map(|ty| symbols.simple_name(ty)).collect();
        let arguments = if arguments.is_empty() { String::new() } else { format!("<{}>", arguments.join(", ")) };
        format!("{}{arguments} {receiver}.{}", symbols.simple_name(&result), symbols.signature(self.method))
    }
}

/// What an instruct model is told before the request: the request shows the test class, but not these signatures.
pub(crate) fn preface(project: &Project, task: &Task) -> String {
    let describe = |call: &CollaboratorCall| {
        let remark = if call.mock.is_some() { " // a Mockito mock in the test class" } else { "" };
        format!("{};{remark}\n", call.signature(&project.symbols))
    };
    match Fixture::of(project, task).calls(project, task).iter().map(describe).collect::<String>() {
        calls if calls.is_empty() => calls,
        calls => format!("On its way to the exception, the code calls these collaborators:\n```java\n{calls}```\n"),
    }
}

/// By its annotation, or since the class assigns it a `mock(...)`.
fn is_mock(symbols: &Symbols, field: FieldId) -> bool {
    let (name, class) = (&*symbols[field].name, symbols[field].class);
    let Some(syntax) = symbols.file_of(class).map(|file| &file.syntax) else { return false };
    syntax.node(&symbols[class].span).descendants().any(|(node, _)| {
        let (place, value) = match node.kind() {
            "variable_declarator" => (syntax.field_text(node, "name"), node.field("value")),
            "assignment_expression" => {
                (syntax.field_text(node, "left").trim_start_matches("this."), node.field("right"))
            }
            _ => return false,
        };
        let declaration = node.parent().filter(|parent| parent.kind() == "field_declaration");
        let is_marked =
            declaration.is_some_and(|own| syntax.annotations(own).iter().any(|own| MOCK_ANNOTATIONS.contains(own)));
        let is_made = value
            .is_some_and(|value| value.kind() == "method_invocation" && syntax.field_text(value, "name") == "mock");
        let is_local = node.parent().is_some_and(|parent| parent.kind() == "local_variable_declaration");
        place == name && (is_marked || is_made && !is_local)
    })
}
