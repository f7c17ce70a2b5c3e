//! The frame of a test, for a model too small to write one: it fills in only the set-up calls and the arguments.

use regex_syntax::escape;

use super::class::draft;
use super::fixture::Fixture;
use super::hints::Hints;
use super::names::Names;
use super::values::{Bindings, DEEPEST, Form, Values, any_of, limited};
use super::{Candidate, bind_last_method, reachability};
use crate::analysis::code::{Expr, Op};
use crate::analysis::guard::Reachability;
use crate::analysis::query::is_identifier;
use crate::analysis::source::SourceFile;
use crate::analysis::symbols::{CONSTRUCTOR, ClassKind, MethodId, Type};
use crate::generate::prompt::Task;
use crate::{Framework, Project};

const MOST_SET_UP_METHODS: usize = 8;
/// Of the constructors, and again of the set-up methods.
const MOST_NOTES: usize = 2;
/// Starts each statement, and nothing else in a sample has a line break.
const LINE: &str = "\n    ";

pub(crate) struct Scaffold<'a> {
    /// The start of the model's answer, which we write for it.
    pub opening: String,
    /// What it may write after that, as a regular expression.
    pub pattern: String,
    /// The comment with the whole guard, shown or not.
    #[cfg_attr(not(feature = "training-rows"), expect(dead_code))]
    pub(crate) guard: String,
    pub(crate) project: &'a Project,
    pub(crate) task: &'a Task,
    pub(crate) names: Names<'a>,
    fixture: Fixture,
    name: String,
    exception: String,
}

/// The patterns of one way to call the entry method.
struct Way {
    set_up: String,
    callee: String,
    arguments: Vec<Form>,
    /// Of an anonymous class.
    body: String,
    /// The constructors of the receiver, and then the methods that may set it up.
    preparing: [Vec<MethodId>; 2],
}

impl<'a> Scaffold<'a> {
    /// The error says why no test can be framed.
    pub(crate) fn new(project: &'a Project, task: &'a Task, shows_guard: bool) -> Result<Self, String> {
        Self::with_fixture(project, task, shows_guard, Fixture::of(project, task))
    }

    pub(crate) fn with_fixture(
        project: &'a Project,
        task: &'a Task,
        shows_guard: bool,
        fixture: Fixture,
    ) -> Result<Self, String> {
        project.pool.install(|| {
            let (symbols, entry, destination) = (&project.symbols, task.path.entry(), &task.destination);
            let file = SourceFile::parse(String::new(), destination.bare_context.clone())?;
            let names = Names::new(symbols, file, entry, destination.style.framework);
            let thrown = &project.throws[task.path.throw];
            let thrown = thrown.alternatives.first().unwrap_or(&thrown.exception).erased();
            let ancestors =
                thrown.class().into_iter().flat_map(|class| &symbols[class].ancestors).map(|&class| Type::raw(class));
            let nameable = [thrown.clone()].into_iter().chain(ancestors).find(|ty| names.can_name(ty));
            let exception = names.of_type(&nameable.unwrap_or_else(|| symbols.jdk("Exception")));

            let values = Values::new(symbols, &names, destination.style.has_assert_throws, &fixture);
            let hints =
                Hints::new(project, entry, &project.guard(&task.path).filter(|_| shows_guard).unwrap_or_default());
            let calls = fixture.calls(project, task);
            let (stubbed, stubs): (Vec<_>, String) =
                calls.iter().filter_map(|call| Some((call, fixture.stub(call, &values, LINE)?))).unzip();
            let ways = ways_to_call(project, task, &values, &hints.not_null, !stubs.is_empty());
            if ways.is_empty() {
                return Err(format!("no way was found for a test to make what {} needs", symbols.signature(entry)));
            }
            let guard = hints.whole();
            // With no receiver to prepare, the comments on the arguments say it all.
            let mut comments: Vec<_> = guard.iter().filter(|_| symbols[entry].needs_receiver()).cloned().collect();
            for methods in ways[0].preparing.iter().filter(|_| shows_guard) {
                let notes = methods.iter().filter_map(|&method| hints.on_call(method, &task.path.conditions));
                comments.extend(notes.take(MOST_NOTES));
            }
            comments.extend(stubbed.iter().map(|call| format!("// mocked: {}", call.signature(symbols))));
            let assertion = escape(&assertion_start(&exception));
            let frame = |Way { set_up, callee, arguments, body, .. }| {
                let declare = |(index, Form { pattern, ty })| {
                    let hint = hints.on_parameter(index).map(|hint| LINE.to_owned() + &hint).unwrap_or_default();
                    let name = &symbols[entry].parameters[index].name;
                    escape(&format!("{hint}{LINE}{} {name} = ", symbols.simple_name(&ty))) + &format!("{pattern};")
                };
                let declarations: String = Vec::into_iter(arguments).enumerate().map(declare).collect();
                format!(
                    "{set_up}{stubs}{declarations}{assertion}{callee}{}{body}",
                    escape(&parameter_list(project, entry))
                )
            };
            let pattern = any_of(ways.into_iter().map(frame)) + r"\);\n\}";
            let name = task.test_name.clone().unwrap_or_else(|| test_name(project, task));
            let comments: String = comments.iter().flat_map(|comment| [LINE, comment]).collect();
            let opening = format!("```java\n@Test\npublic void {name}() {{{comments}");
            Ok(Scaffold {
                opening,
                pattern,
                guard: guard.unwrap_or_default(),
                project,
                task,
                names,
                fixture,
                name,
                exception,
            })
        })
    }
}

pub(crate) fn parameter_list(project: &Project, method: MethodId) -> String {
    let names: Vec<_> = project.symbols[method].parameters.iter().map(|parameter| &*parameter.name).collect();
    format!("({})", names.join(", "))
}

fn test_name(project: &Project, task: &Task) -> String {
    let entry = &project.symbols[task.path.entry()];
    let stem =
        format!("{}Throws{}", if entry.is_constructor() { "constructor" } else { &entry.name }, task.target.exception);
    let numbered = (2..).map(|number| format!("{stem}{number}"));
    [stem.clone()]
        .into_iter()
        .chain(numbered)
        .find(|name| !project.is_taken(&task.destination, name))
        .unwrap_or_default()
}

fn ways_to_call(project: &Project, task: &Task, values: &Values, not_null: &[usize], has_stubs: bool) -> Vec<Way> {
    let (symbols, id) = (&project.symbols, task.path.entry());
    let (entry, own) = (&symbols[id], values.instance(symbols[id].class, Bindings::new()));
    let bindings = |ty: &Type, method: MethodId| match symbols[method].modifiers.is_static {
        true => Bindings::new(),
        false => values.bindings_in(ty, symbols[method].class),
    };
    let member = |on: &str, method: MethodId| format!(r"{on}\.{}", escape(&symbols[method].name));
    let calling = |set_up, callee, ty: &Type, body| {
        Some(Way {
            set_up,
            callee,
            arguments: values.each_argument(ty, id, bindings(ty, id), DEEPEST, not_null)?,
            body,
            preparing: Default::default(),
        })
    };
    if !values.can_call(id) || !values.names.can_name(&own) {
        return Vec::new();
    } else if entry.is_constructor() {
        let is_abstract = symbols[entry.class].modifiers.is_abstract;
        let body = if is_abstract { values.stub_body(&own) } else { Some(String::new()) };
        let made = values.new_of(&own, DEEPEST).zip(body).filter(|_| symbols[entry.class].kind != ClassKind::Enum);
        return made.and_then(|(new, body)| calling(String::new(), new, &own, body)).into_iter().collect();
    } else if !entry.needs_receiver() {
        return calling(String::new(), member(&values.name(&own.erased()), id), &own, String::new())
            .into_iter()
            .collect();
    }

    let way_on = |ty: Type, variable: String, declaration: String| {
        let class = ty.class()?;
        let set_up_methods = set_up_methods(project, task, &ty, values);
        let calls: Vec<_> = set_up_methods
            .iter()
            .filter_map(|&method| {
                Some(member(&variable, method) + &values.arguments(&ty, method, bindings(&ty, method), 1)?)
            })
            .collect();
        let calls = if calls.is_empty() { String::new() } else { format!("(?:{LINE}{};){{0,2}}", any_of(calls)) };
        let constructors = if declaration.is_empty() { Vec::new() } else { symbols.overloads(class, CONSTRUCTOR) };
        let preparing = [values.callable(constructors), set_up_methods];
        calling(declaration + &calls, member(&variable, id), &ty, String::new()).map(|way| Way { preparing, ..way })
    };
    let way = |ty: Type, makers: Vec<String>| {
        let class = ty.class().filter(|_| !makers.is_empty())?;
        let fields = values.fixture.fields.iter().map(|&field| &symbols[field].name);
        let is_free =
            |name: &String| entry.parameters.iter().map(|own| &own.name).chain(fields).all(|own| **own != **name);
        let variable = escape(&variable_for(&symbols[class].name).filter(is_free).unwrap_or("subject".into()));
        let declaration = format!("{LINE}{} {variable} = {};", values.name(&ty), any_of(makers));
        way_on(ty, variable, declaration)
    };
    let subject = values.fixture.subject(symbols, task).map(|field| &symbols[field]);
    let on_field = subject.and_then(|field| way_on(field.ty.clone(), escape(&field.name), String::new()));
    // Only the class's own object is sure to hold its mocks.
    if has_stubs && on_field.is_some() {
        return on_field.into_iter().collect();
    }
    let patterns = |forms: &[_]| limited(forms.to_vec(), DEEPEST).into_iter().map(|form| form.pattern).collect();
    let direct = |ty: Type| {
        let is_enum = ty.class().is_some_and(|class| symbols[class].kind == ClassKind::Enum);
        let makers =
            if is_enum { patterns(&values.forms(&ty, 0)) } else { patterns(&values.objects(&ty, DEEPEST, false)) };
        way(ty, makers)
    };
    // A subclass that overrides the method would not run it.
    let keeps_method =
        |heir: &Type| heir.class().is_some_and(|class| symbols.overloads(class, &entry.name).contains(&id));
    let mut ways: Vec<_> = direct(own.clone()).into_iter().collect();
    if ways.is_empty() || !entry.overriders.is_empty() {
        ways.extend(values.heirs(&own.erased()).into_iter().filter(keeps_method).filter_map(direct).take(2));
    }
    ways.extend(on_field);
    if ways.is_empty() {
        let stub = values.stub(&own, DEEPEST).filter(|_| !entry.modifiers.is_abstract);
        let forms = stub.map_or_else(|| values.objects(&own, DEEPEST, true), |stub| vec![stub]);
        ways.extend(way(own, patterns(&forms)));
    }
    ways
}

/// The methods that change what the guard looks at, or failing those, anything.
fn set_up_methods(project: &Project, task: &Task, receiver: &Type, values: &Values) -> Vec<MethodId> {
    let symbols = &project.symbols;
    let in_guard =
        |test: &mut dyn FnMut(&Expr) -> bool| task.path.conditions.iter().any(|term| term.any(&mut |part| test(part)));
    if !in_guard(&mut |part| matches!(part.op, Op::This | Op::Unknown(_))) {
        return Vec::new();
    }
    let members = receiver.class().map(|class| symbols.members(class)).unwrap_or_default().into_iter();
    let mut ranked: Vec<_> = members
        .filter(|&method| values.can_call(method) && symbols[method].needs_receiver())
        .filter_map(|method| {
            let effects = &project.analyses.summary(method).filter(|summary| !summary.is_pure)?.effects;
            let changed: Vec<_> = effects.written.iter().map(|(place, _)| place).chain(&effects.disturbed).collect();
            let matters = in_guard(&mut |part| matches!(part.op, Op::Field(..)) && changed.contains(&part));
            Some(((!matters, symbols[method].modifiers.is_deprecated, symbols[method].parameters.len()), method))
        })
        .collect();
    ranked.sort();
    let any_matters = ranked.first().is_some_and(|((matters_not, ..), _)| !matters_not);
    ranked.retain(|((matters_not, ..), _)| !(any_matters && *matters_not));
    ranked.into_iter().map(|(_, method)| method).take(MOST_SET_UP_METHODS).collect()
}

fn assertion_start(exception: &str) -> String {
    format!("{LINE}assertThrows({exception}.class, () -> ")
}

/// The last word of a class's name: `parser` for `CSVParser`.
fn variable_for(class: &str) -> Option<String> {
    let starts_word =
        |&(at, c): &(usize, char)| c.is_uppercase() && class[at + c.len_utf8()..].starts_with(char::is_lowercase);
    let word = class[class.char_indices().rfind(starts_word).map_or(0, |(at, _)| at)..].to_lowercase();
    // Shorter names are those of our lambdas' parameters, and these would hide a package.
    let clashes = word.len() <= 2 || word == class || ["java", "org", "com", "net"].contains(&word.as_str());
    (is_identifier(&word) && !clashes).then_some(word)
}

impl Scaffold<'_> {
    /// The set-up and the call. The model wrote each argument as a variable, since a name and a comment guide it.
    pub(crate) fn inlined(&self, sample: &str) -> Option<(String, String)> {
        let (before, call) = sample.strip_suffix(");\n}")?.split_once(&assertion_start(&self.exception))?;
        let entry = self.task.path.entry();
        let lines: Vec<_> = before.split(LINE).filter(|line| !line.starts_with("//")).collect();
        let (set_up, declarations) =
            lines.split_at(lines.len().checked_sub(self.project.symbols[entry].parameters.len())?);
        let values =
            declarations.iter().map(|line| line.split_once(" = ")?.1.strip_suffix(';')).collect::<Option<Vec<_>>>()?;
        let (callee, body) = call.rsplit_once(&parameter_list(self.project, entry))?;
        Some((set_up.join(LINE), format!("{callee}({}){body}", values.join(", "))))
    }

    /// `sample` matches the pattern.
    pub fn candidate(&self, sample: &str) -> Result<Candidate, String> {
        let Self { project, task, names, name, exception, .. } = self;
        let (set_up, call) = &self.inlined(sample).ok_or("the sample does not fit its frame")?;
        let destination = &task.destination;
        let has_fixture = self.fixture.is_used_by(&project.symbols, &format!("{set_up} {call}"));
        let class = |draft: &_| destination.standalone(draft, has_fixture);
        let body_of = |statements: &str| {
            let trial = draft(names, &format!("void trial() {{{statements}\n}}")).ok()?;
            bind_last_method(project, class(&trial).ok()?.source, destination.class.filter(|_| has_fixture))
        };

        let (style, plain) = (destination.style, format!("{set_up}{LINE}{call};"));
        let asserting = format!("{set_up}{}{call});", assertion_start(exception));
        let (annotation, statements, unprotected) = match style.framework {
            _ if style.has_assert_throws || style.framework == Framework::Junit5 => {
                (String::new(), &*asserting, &**set_up)
            }
            Framework::Testng => (format!("(expectedExceptions = {exception}.class)"), &*plain, &*plain),
            _ => (format!("(expected = {exception}.class)"), &*plain, &*plain),
        };
        let symbols = &project.symbols;
        let trial = body_of(&plain);
        let set_up = (unprotected != plain && !unprotected.is_empty()).then(|| body_of(unprotected)).flatten();
        let checked: Vec<_> = (if unprotected == plain { &trial } else { &set_up })
            .iter()
            .flat_map(|body| &body.calls)
            .filter_map(|call| call.method)
            .flat_map(|method| &symbols[method].throws)
            .filter(|ty| symbols.is_checked(ty))
            .collect();
        let throws = match checked.iter().any(|ty| symbols.jdk_name(ty) == Some("Throwable")) {
            false if checked.is_empty() => String::new(),
            true => format!(" throws {}", destination.shadows.of_java_lang("Throwable")),
            false => format!(" throws {}", destination.shadows.of_java_lang("Exception")),
        };
        let test = format!("@Test{annotation}\npublic void {name}(){throws} {{{statements}\n}}");
        let reachability =
            trial.map_or(Reachability::Misses, |body| project.pool.install(|| reachability(project, task, &body)));
        let draft = destination.shadows.avoided_by(draft(names, &test)?);
        Ok(Candidate { class: class(&draft)?, draft, has_fixture, reachability })
    }
}
