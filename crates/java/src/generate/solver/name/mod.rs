//! A name for a test that says the behaviour: from the values that it passes, its mocks, the guard, or the message.

mod guard;
mod message;

use super::solution::{Answer, Cause, Find, Flaw, Stubbed};
use crate::Project;
use crate::analysis::symbols::{CONSTRUCTOR, MethodId};
use crate::analysis::syntax::NodeExt;
use crate::generate::edit::{Outcome, TestName};
use guard::of_guard;

/// Parts of the names of the exceptions with which text is refused.
const MALFORMED: [&str; 9] =
    ["Parse", "SAX", "NumberFormat", "Syntax", "Malformed", "Corrupt", "EOF", "Mismatch", "Decod"];

/// What a test shows, as words that follow its subject and as words that follow "when".
#[derive(Clone)]
struct Behaviour {
    phrase: String,
    condition: Option<String>,
}

impl Behaviour {
    fn new(phrase: String, condition: String) -> Self {
        Self { phrase, condition: Some(condition) }
    }

    fn when(condition: String) -> Self {
        Self::new(format!("ThrowsWhen{condition}"), condition)
    }
}

/// The best comes first. The others may tell it from a test that has the same. `entry` is `None` if the method is not in
/// the sources.
pub(super) fn names(project: &Project, find: &Find, entry: Option<MethodId>) -> Vec<TestName> {
    let exception = find.exception.rsplit('.').next().unwrap_or_default();
    let named = |subject: &str, Behaviour { phrase, condition }: Behaviour| TestName {
        subject: subject.into(),
        behaviour: match &find.status {
            Some(status) => {
                format!("Returns{status}{}", condition.iter().flat_map(|own| ["When", own]).collect::<String>())
            }
            None => phrase,
        },
        condition,
        outcome: find.status.clone().map_or_else(|| Outcome::Exception(exception.into()), Outcome::Status),
    };
    let mut behaviours = behaviours(project, find, entry, exception);
    behaviours.push(Behaviour { phrase: format!("Throws{exception}"), condition: None });
    let subject = if find.called == CONSTRUCTOR { "Constructor".into() } else { capitalised(&find.called) };
    let overload = entry.and_then(|entry| own_parameter(project, entry)).map(|own| format!("{subject}With{own}"));
    let subjects = [Some(&subject), overload.as_ref()];
    behaviours.iter().flat_map(|own| subjects.iter().flatten().map(|subject| named(subject, own.clone()))).collect()
}

/// All that can be said of a find, the most telling first.
fn behaviours(project: &Project, find: &Find, entry: Option<MethodId>, exception: &str) -> Vec<Behaviour> {
    let parameter = |index: usize| parameter_name(project, entry?, index);
    let by_value = |cause: Option<&Cause>| cause.and_then(|own| Some(of_value(own.flaw, &parameter(own.parameter)?)));
    let only = find.causes.first().filter(|_| find.causes.len() == 1);
    // An empty or a small value may be there only to be less than another.
    let telling = find.causes.iter().find(|cause| match cause.flaw {
        Flaw::Zero | Flaw::Large | Flaw::Other => false,
        Flaw::Empty | Flaw::Blank => only.is_some(),
        _ => true,
    });
    let stubbed = |outcome: Answer| find.stubbed.as_ref().filter(|own| own.outcome == outcome);
    let failing = stubbed(Answer::Fails).map(|own| (culprit(own, &find.called), own.sought.as_deref()));
    let wording = find.message_elsewhere.as_deref().or(find.wording.as_deref()).unwrap_or_default();
    let state = message::state(wording).map(Behaviour::when).or_else(|| of_exception(exception));
    let caught = caught_type(project, find.throw).filter(|name| !matches!(*name, "Exception" | "Throwable"));
    let failure = find
        .failure
        .as_ref()
        .and_then(|own| of_failure(own.exception.as_deref().or(caught)?, own.parameter.and_then(parameter).as_deref()));
    let all = [
        find.violation.clone().map(Behaviour::when),
        of_bare_throw(project, find),
        failing.as_ref().map(|(who, _)| Behaviour::when(format!("{who}Fails"))),
        failing.as_ref().and_then(|(who, thrown)| Some(Behaviour::when(format!("{who}Throws{}", (*thrown)?)))),
        by_value(telling),
        stubbed(Answer::Empty).and_then(|own| Some(Behaviour::when(format!("{}IsNotFound", own.sought.as_ref()?)))),
        // A mock's answer reaches the guard through variables whose names tell little.
        state.clone().filter(|_| find.stubbed.is_some()),
        of_guard(project, find.throw),
        failure,
        state,
        find.stubbed.as_ref().and_then(of_answer),
        message::inability(wording).map(Behaviour::when),
        by_value(only),
        caught.map(|caught| Behaviour::new(format!("ThrowsOn{caught}"), format!("{caught}Occurs"))),
        find.after.as_deref().map(capitalised).map(of_sequence),
    ];
    all.into_iter().flatten().collect()
}

/// An abbreviation gives way to its type.
fn parameter_name(project: &Project, method: MethodId, index: usize) -> Option<String> {
    let parameter = project.symbols[method].parameters.get(index)?;
    Some(match &*parameter.name {
        "cls" | "clazz" | "klass" => "Class".into(),
        "str" | "cs" => "String".into(),
        "obj" => "Object".into(),
        name if name.len() > 1 => capitalised(name),
        _ => "Argument".into(),
    })
}

/// The parameter by which a method differs from its overloads, if it has any.
fn own_parameter(project: &Project, method: MethodId) -> Option<String> {
    let (symbols, own) = (&project.symbols, &project.symbols[method]);
    let type_at =
        |method: MethodId, at: usize| Some(symbols.simple_name(&symbols[method].parameters.get(at)?.ty.erased()));
    let others: Vec<_> = symbols.declared(own.class, &own.name).iter().filter(|&&other| other != method).collect();
    let sharers = |&at: &usize| others.iter().filter(|&&&other| type_at(other, at) == type_at(method, at)).count();
    let at = (0..own.parameters.len()).min_by_key(sharers).filter(|_| !others.is_empty())?;
    let name = parameter_name(project, method, at)?;
    let is_shared = others.iter().any(|&&other| parameter_name(project, other, at).as_ref() == Some(&name));
    let ty = capitalised(&type_at(method, at)?.replace("[]", "Array"));
    Some(if is_shared || ty.ends_with(&name) || name == "Argument" { ty } else { name })
}

fn of_sequence(method: String) -> Behaviour {
    Behaviour::new(format!("ThrowsAfter{method}"), format!("CalledAfter{method}"))
}

/// The stubbed method, or its mock where that would only repeat the method under test.
fn culprit(stubbed: &Stubbed, called: &str) -> String {
    let (method, called) = (capitalised(&stubbed.method), capitalised(called));
    let is_vague = method.contains(&called) || called.contains(&method);
    if is_vague { capitalised(stubbed.mock.trim_end_matches("Impl")) } else { method }
}

fn of_answer(Stubbed { mock, method, outcome, .. }: &Stubbed) -> Option<Behaviour> {
    let (quality, key) = (after_word(method, "is"), after_word(method, "existsBy"));
    Some(Behaviour::when(match (outcome, quality, key) {
        (Answer::True, Some(quality), _) => format!("{mock}Is{quality}"),
        (Answer::False, Some(quality), _) => format!("{mock}IsNot{quality}"),
        (Answer::True, _, Some(key)) => format!("{key}AlreadyExists"),
        (Answer::False, _, Some(key)) => format!("{key}DoesNotExist"),
        (Answer::True, ..) => capitalised(method) + "ReturnsTrue",
        (Answer::False, ..) => capitalised(method) + "ReturnsFalse",
        (Answer::Empty, ..) => match after_word(method, "get") {
            Some(property) => is(property) + "Missing",
            None => capitalised(method) + "ReturnsNothing",
        },
        (Answer::Fails | Answer::Other, ..) => return None,
    }))
}

/// From the exception with which a `try` block failed, and the parameter that made it.
fn of_failure(exception: &str, parameter: Option<&str>) -> Option<Behaviour> {
    let flawed = |flaw: &str, noun: &str| Behaviour::new(format!("Rejects{flaw}{noun}"), is(noun) + flaw);
    match exception.trim_end_matches("Exception") {
        "NotSerializable" => Some(Behaviour::when("ValueIsNotSerializable".into())),
        stem if stem.ends_with("NotFound") => of_exception(exception),
        stem if MALFORMED.iter().any(|part| stem.contains(part)) => {
            Some(flawed("Malformed", parameter.unwrap_or("Input")))
        }
        _ => parameter.map(|noun| flawed("Invalid", noun)),
    }
}

/// For a class that is named after what went wrong, as `OrderNotFoundException` is.
fn of_exception(class: &str) -> Option<Behaviour> {
    let stem = class.strip_suffix("Exception")?;
    let is_clause = ["NotFound", "Exists", "Already"].iter().any(|word| stem.find(word).is_some_and(|at| at > 0));
    is_clause.then(|| Behaviour::when(stem.strip_suffix("NotFound").map_or(stem.into(), |noun| is(noun) + "NotFound")))
}

/// `max_size`, `MAX_SIZE` and `maxSize` all give `MaxSize`.
fn capitalised(name: &str) -> String {
    let is_shouted = name.contains('_') && !name.contains(char::is_lowercase);
    let words = name.split(|c: char| !c.is_alphanumeric());
    let letters = words.flat_map(|word| word.chars().enumerate());
    let cased = |(at, letter): (usize, char)| match at {
        0 => letter.to_ascii_uppercase(),
        _ if is_shouted => letter.to_ascii_lowercase(),
        _ => letter,
    };
    letters.map(cased).collect()
}

/// The noun with its form of "to be".
fn is(noun: &str) -> String {
    let is_plural = noun.ends_with('s') && !["ss", "us", "is", "Alias", "Millis"].iter().any(|end| noun.ends_with(end));
    format!("{noun}{}", if is_plural { "Are" } else { "Is" })
}

fn of_value(flaw: Flaw, parameter: &str) -> Behaviour {
    let adjective = match flaw {
        Flaw::Failing => return Behaviour::when(format!("{parameter}Fails")),
        Flaw::Null => "Null",
        Flaw::NullElement => {
            return Behaviour::new(format!("RejectsNullIn{parameter}"), format!("{parameter}HoldsNull"));
        }
        Flaw::Empty => "Empty",
        Flaw::Blank => "Blank",
        Flaw::Nan => "NaN",
        Flaw::Infinite => "Infinite",
        Flaw::Negative => "Negative",
        Flaw::Zero => "Zero",
        Flaw::Large | Flaw::Other => "Invalid",
    };
    Behaviour::new(format!("Rejects{adjective}{parameter}"), is(parameter) + adjective)
}

/// For a method that does nothing else.
fn of_bare_throw(project: &Project, find: &Find) -> Option<Behaviour> {
    let body = project.statement(find.throw).parent().filter(|body| body.parts().len() == 1)?;
    let syntax = &project.symbols[project.throws[find.throw].file].syntax;
    let is_unsupported = find.exception.ends_with("UnsupportedOperationException");
    let phrase = if is_unsupported { "IsUnsupported" } else { "AlwaysThrows" }.to_owned();
    let is_throw = project.statement(find.throw).kind() == "throw_statement";
    (is_throw && syntax.field_text(body.parent()?, "name") == find.called)
        .then_some(Behaviour { phrase, condition: None })
}

/// The rest of a name in camel case that starts with `word`.
fn after_word<'a>(name: &'a str, word: &str) -> Option<&'a str> {
    name.strip_prefix(word).filter(|rest| rest.starts_with(char::is_uppercase))
}

/// The first type of the `catch` that a throw stands directly in.
fn caught_type(project: &Project, throw: usize) -> Option<&str> {
    let clause = project.statement(throw).parent()?.parent().filter(|node| node.kind() == "catch_clause")?;
    let ty = *clause.part("catch_formal_parameter")?.part("catch_type")?.parts().first()?;
    project.symbols[project.throws[throw].file].syntax.text_of(ty).rsplit('.').next()
}
