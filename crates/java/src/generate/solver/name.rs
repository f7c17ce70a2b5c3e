//! A name for a test that says the behaviour: from the values that it passes, the guard, or the message.

use super::solution::{Answer, Cause, Find, Flaw, Stubbed, conditions};
use crate::Project;
use crate::analysis::code::{Constant, Expr, Op, Operator};
use crate::analysis::symbols::{CONSTRUCTOR, MethodId, Primitive};
use crate::analysis::syntax::NodeExt;
use crate::generate::edit::{Outcome, TestName};

/// A longer message makes no name.
const MAX_WORDS: usize = 9;

const NO_CAUSE: [&str; 13] = [
    "Must",
    "Should",
    "Cannot",
    "Cant",
    "CouldNot",
    "Unable",
    "Failed",
    "Error",
    "Exception",
    "Please",
    "Only",
    "Allowed",
    "Required",
];

/// What a test shows, as words that follow its subject and as words that follow "when".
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

/// `entry` is `None` if the method is not in the sources.
pub(super) fn name(project: &Project, find: &Find, entry: Option<MethodId>) -> TestName {
    let parameter = |cause: &Cause| {
        let name = &project.symbols[entry?].parameters.get(cause.parameter)?.name;
        Some(if name.len() > 1 { capitalised(name) } else { "Argument".to_owned() })
    };
    let by_value = |cause: Option<&Cause>| cause.and_then(|cause| Some(of_value(cause.flaw, &parameter(cause)?)));
    let only = find.causes.first().filter(|_| find.causes.len() == 1);
    // An empty or a small value may be there only to be less than another.
    let telling = find.causes.iter().find(|cause| match cause.flaw {
        Flaw::Zero | Flaw::Large | Flaw::Other => false,
        Flaw::Empty | Flaw::Blank => only.is_some(),
        _ => true,
    });
    let exception = find.exception.rsplit('.').next().unwrap_or_default();
    let of_failure = || find.stubbed.as_ref().filter(|own| own.outcome == Answer::Fails).and_then(of_stubbing);
    let of_absence = || {
        find.stubbed.as_ref().filter(|own| own.outcome == Answer::Empty && own.sought.is_some()).and_then(of_stubbing)
    };
    // A message that states a rule or gives advice, or only says that something failed, does not say why.
    let by_message = || {
        let own = of_message(project, find)?;
        let is_no_cause = NO_CAUSE.iter().any(|word| own.phrase.contains(word));
        let other = || {
            let by_cause = || by_value(find.causes.first()).or_else(|| of_catch(project, find.throw));
            of_guard(project, find.throw).or_else(by_cause).filter(|_| is_no_cause)
        };
        Some(Behaviour { condition: other().and_then(|other| other.condition).or(own.condition), ..own })
    };
    // A mock's answer reaches the guard through variables whose names tell little.
    let by_mock = || by_message().or_else(|| of_exception(exception)).or_else(|| of_stubbing(find.stubbed.as_ref()?));
    let Behaviour { mut phrase, condition } = find
        .violation
        .clone()
        .map(Behaviour::when)
        .or_else(|| of_bare_throw(project, find))
        .or_else(|| by_value(telling))
        .or_else(of_failure)
        .or_else(of_absence)
        .or_else(|| find.stubbed.as_ref().and_then(|_| by_mock()))
        .or_else(|| of_guard(project, find.throw))
        .or_else(by_message)
        .or_else(|| by_value(only))
        .or_else(|| of_catch(project, find.throw))
        .or_else(|| find.after.as_deref().map(capitalised).map(of_sequence))
        .unwrap_or_else(|| Behaviour { phrase: format!("Throws{exception}"), condition: None });
    if let Some(status) = &find.status {
        phrase = format!("Returns{status}{}", condition.as_ref().map(|own| format!("When{own}")).unwrap_or_default());
    }
    TestName {
        subject: if find.called == CONSTRUCTOR { "Constructor".into() } else { capitalised(&find.called) },
        behaviour: phrase,
        condition,
        outcome: find.status.clone().map_or_else(|| Outcome::Exception(exception.into()), Outcome::Status),
    }
}

fn of_sequence(method: String) -> Behaviour {
    Behaviour::new(format!("ThrowsAfter{method}"), format!("CalledAfter{method}"))
}

fn of_stubbing(Stubbed { method, outcome, sought }: &Stubbed) -> Option<Behaviour> {
    let outcome = match outcome {
        Answer::Fails if sought.is_some() => {
            let failure = sought.as_ref()?.trim_end_matches("Exception");
            return Some(Behaviour::when(format!("{}FailsWith{failure}", capitalised(method))));
        }
        Answer::Fails => "Fails",
        Answer::Empty if sought.is_some() => return Some(Behaviour::when(format!("{}IsNotFound", sought.as_ref()?))),
        Answer::Empty => "GivesNothing",
        Answer::True => "IsTrue",
        Answer::False => "IsFalse",
        Answer::Other => return None,
    };
    Some(Behaviour::when(capitalised(method) + outcome))
}

/// For a class that is named after what went wrong, as `OrderNotFoundException` is.
fn of_exception(class: &str) -> Option<Behaviour> {
    let stem = class.strip_suffix("Exception")?;
    let is_clause = ["NotFound", "Exists", "Already"].iter().any(|word| stem.find(word).is_some_and(|at| at > 0));
    is_clause.then(|| Behaviour::when(stem.into()))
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
    Behaviour::new(format!("Rejects{adjective}{parameter}"), format!("{parameter}Is{adjective}"))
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

fn of_guard(project: &Project, throw: usize) -> Option<Behaviour> {
    let (method, conditions) = conditions(project, throw)?;
    let last = conditions.last()?;
    let syntax = &project.symbols[project.throws[throw].file].syntax;
    let block = project.statement(throw).parent()?;
    let around = if block.kind() == "block" { block.parent()? } else { block };
    // Of several tests in one `if`, the last is seldom the point. After an `if` that returns, it is.
    let is_the_point = match around.kind() {
        "if_statement" => !syntax.field_text(around, "condition").contains("&&"),
        "method_declaration" => conditions.len() == 1 || last.any(&mut |part| matches!(part.op, Op::InstanceOf(_))),
        _ => false,
    };
    Phrases { project, method }.condition(last).filter(|_| is_the_point)
}

/// Puts the terms of one method into words.
struct Phrases<'a> {
    project: &'a Project,
    method: MethodId,
}

impl Phrases<'_> {
    fn condition(&self, condition: &Expr) -> Option<Behaviour> {
        let (holds, term) =
            if matches!(condition.op, Op::Not) { (false, &condition.operands[0]) } else { (true, condition) };
        let not = if holds { "" } else { "Not" };
        Some(Behaviour::when(match &term.op {
            Op::InstanceOf(ty) => {
                let class = capitalised(&self.project.symbols.simple_name(ty).replace("[]", "Array"));
                let phrase = format!("Rejects{}{class}", if holds { "" } else { "Non" });
                return Some(Behaviour::new(phrase, format!("ValueIs{not}{class}")));
            }
            Op::Binary(operator) if holds => self.comparison(*operator, &term.operands[0], &term.operands[1])?,
            Op::Field(..) | Op::Local(_) => {
                let flag = self.noun(term)?;
                format!("{not}{}", after_word(&flag, "Is").unwrap_or(&flag))
            }
            Op::Call(call) => {
                let (receiver, arguments) = term.call_parts();
                let subject =
                    match (receiver.filter(|receiver| !matches!(receiver.op, Op::This | Op::Outer)), arguments) {
                        (None, []) => String::new(),
                        (Some(subject), []) | (None, [subject]) if subject.constant().is_none() => {
                            self.noun(subject)?
                        }
                        _ => return None,
                    };
                match (after_word(&call.name, "is"), after_word(&call.name, "has")) {
                    (Some(quality), _) if subject.is_empty() => format!("{not}{quality}"),
                    (Some(quality), _) => format!("{subject}Is{not}{quality}"),
                    (_, Some(thing)) => format!("ThereIs{}{thing}", if holds { "" } else { "No" }),
                    _ => return None,
                }
            }
            _ => return None,
        }))
    }

    fn comparison(&self, operator: Operator, left: &Expr, right: &Expr) -> Option<String> {
        let is_zero = matches!(right.op, Op::Literal(Constant::Integer(0, _)));
        let relation = match operator {
            Operator::Less if is_zero => return Some(self.noun(left)? + "IsNegative"),
            Operator::LessOrEqual if is_zero => return Some(self.noun(left)? + "IsNotPositive"),
            Operator::Equal => "Is",
            Operator::NotEqual => "IsNot",
            Operator::Less => "IsBelow",
            Operator::LessOrEqual => "IsAtMost",
            Operator::Greater => "Exceeds",
            Operator::GreaterOrEqual => "Reaches",
            _ => return None,
        };
        let object = match &right.op {
            Op::Literal(Constant::Null) => "Null".to_owned(),
            Op::Literal(Constant::Integer(0, _)) => "Zero".to_owned(),
            Op::Literal(Constant::Integer(value @ 1.., ty)) if *ty != Primitive::Char => value.to_string(),
            _ => self.noun(right)?,
        };
        Some(format!("{}{relation}{object}", self.noun(left)?))
    }

    fn noun(&self, term: &Expr) -> Option<String> {
        let symbols = &self.project.symbols;
        let of =
            |owner: Option<&Expr>, part: &str| match owner.filter(|owner| !matches!(owner.op, Op::This | Op::Outer)) {
                Some(owner) => Some(self.noun(owner)? + &capitalised(part)),
                None => Some(capitalised(part)),
            };
        match &term.op {
            Op::Local(local) => Some(capitalised(&self.project.bodies[self.method.0].locals.get(*local)?.name)),
            Op::Field(field, _) if symbols[*field].modifiers.is_static => {
                of(None, &symbols[*field].name.to_lowercase())
            }
            Op::Field(field, _) => of(None, &symbols[*field].name),
            Op::Member(member) => of(term.operands.first(), member),
            Op::Cast { .. } => self.noun(&term.operands[0]),
            Op::Call(call) if !call.creates && term.call_parts().1.is_empty() => {
                of(term.call_parts().0, after_word(&call.name, "get").unwrap_or(&call.name))
            }
            _ => None,
        }
    }
}

/// The rest of a name in camel case that starts with `word`.
fn after_word<'a>(name: &'a str, word: &str) -> Option<&'a str> {
    name.strip_prefix(word).filter(|rest| rest.starts_with(char::is_uppercase))
}

/// From the first clause of the message, without its placeholders, brackets and articles.
fn of_message(project: &Project, find: &Find) -> Option<Behaviour> {
    let throw = find.throw;
    let syntax = &project.symbols[project.throws[throw].file].syntax;
    let literals = project.statement(throw).descendants().filter(|(node, _)| node.kind() == "string_literal");
    let literals: Vec<_> = literals.map(|(node, _)| syntax.text_of(node).trim_matches('"').to_owned()).collect();
    // A message with a constant part also holds the test's values, which are no part of a name.
    let seen = find.message_part.as_ref().filter(|_| literals.is_empty() || find.stubbed.is_some());
    let constant = find.message.as_ref().filter(|_| find.message_part.is_none());
    let message = constant.or(seen).or(find.message_elsewhere.as_ref()).cloned().unwrap_or_else(|| literals.join(" "));
    let mut depth = 0;
    let is_outside = |letter: &char| {
        depth += i32::from("([{".contains(*letter)) - i32::from(")]}".contains(*letter));
        depth <= 0
    };
    let message: String = message.chars().filter(is_outside).collect();
    if message.contains(['<', '>', '=']) {
        return None;
    }
    let mut clauses = message.split([':', '.', ',', ';', '\\']).map(words_of);
    let (first, second) = (clauses.next()?, clauses.next().unwrap_or_default());
    // A short first clause, as in "Syntax error: missing comma", is often shared by several throws.
    let words = if first.len() < second.len() && first.len() <= 3 && message.contains(':') && second.len() <= MAX_WORDS
    {
        second
    } else {
        first
    };
    let is_whole_word = words.len() == 1 && message.chars().all(char::is_alphabetic);
    let is_usable =
        (is_whole_word || (2..=MAX_WORDS).contains(&words.len())) && words.iter().all(|word| word.is_ascii());
    is_usable.then(|| Behaviour::new(format!("Reports{}", words.concat()), words.concat()))
}

fn words_of(clause: &str) -> Vec<String> {
    const DANGLING: [&str; 14] =
        ["Id", "By", "Of", "For", "In", "At", "To", "With", "Is", "Be", "Named", "But", "Was", "Got"];
    let words = clause.split_whitespace().filter(|word| !word.contains('%'));
    let mut words: Vec<_> = words.map(|word| capitalised(&word.replace('\'', ""))).collect();
    if words.first().is_some_and(|first| first == "You") {
        words.splice(..1, ["Caller".into()]);
        words.iter_mut().filter(|word| *word == "Dont").for_each(|word| *word = "DoesNot".into());
    }
    words.retain(|word| !["", "A", "An", "The"].contains(&word.as_str()));
    while words.pop_if(|word| DANGLING.contains(&word.as_str())).is_some() {}
    words
}

fn of_catch(project: &Project, throw: usize) -> Option<Behaviour> {
    let caught = caught_type(project, throw).filter(|name| !matches!(*name, "Exception" | "Throwable"))?;
    Some(Behaviour::new(format!("ThrowsOn{caught}"), format!("{caught}Occurs")))
}

/// The first type of the `catch` that a throw stands directly in.
fn caught_type(project: &Project, throw: usize) -> Option<&str> {
    let clause = project.statement(throw).parent()?.parent().filter(|node| node.kind() == "catch_clause")?;
    let ty = *clause.part("catch_formal_parameter")?.part("catch_type")?.parts().first()?;
    project.symbols[project.throws[throw].file].syntax.text_of(ty).rsplit('.').next()
}
