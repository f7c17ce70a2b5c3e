//! The checks of libraries, whose sources are not in sight: a table of the well-known ones, and after a build whatever
//! their bytecode shows to be one.

use crate::analysis::code::{Call, Expr, Op};
use crate::analysis::source::SourceFile;
use crate::analysis::symbols::{Scope, Symbols, Type};

/// What is wrong with its subject when a check fails.
#[derive(Debug, Clone, Copy, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Failure {
    Null,
    NotNull,
    False,
    True,
    /// These three hold for `null` too.
    Empty,
    Blank,
    NullElement,
    /// It is negative, or reaches the next argument.
    Index,
    /// It is negative, or exceeds the next argument.
    Position,
    /// It is the third argument, and lies outside the first two.
    Outside,
    /// Or it equals one of them.
    NotInside,
    /// It is the second argument, and not of the class that the first is.
    NotInstance,
    /// The call never returns.
    Always,
    Other,
}

#[derive(Debug, Clone)]
pub(crate) struct Check {
    pub failure: Failure,
    /// The index of the argument that it judges.
    pub subject: usize,
    /// The usual one first.
    pub exceptions: Vec<Type>,
    /// Only its name speaks for it, which is enough for a guard but not for a target.
    pub is_guessed: bool,
}

const NULL: &str = "java.lang.NullPointerException";
const ARGUMENT: &str = "java.lang.IllegalArgumentException";
const STATE: &str = "java.lang.IllegalStateException";
const INDEX: &str = "java.lang.IndexOutOfBoundsException";
const VERIFY: &str = "com.google.common.base.VerifyException";

/// Methods, how they fail, and what they then throw.
type Rule = (&'static str, Failure, &'static [&'static str]);

const WELL_KNOWN: [(&str, &[Rule]); 6] = {
    use Failure::*;
    [
        (
            "java.util.Objects",
            &[
                ("requireNonNull", Null, &[NULL]),
                ("checkIndex", Index, &[INDEX]),
                ("checkFromToIndex checkFromIndexSize", Other, &[INDEX]),
            ],
        ),
        (
            "com.google.common.base.Preconditions",
            &[
                ("checkNotNull", Null, &[NULL]),
                ("checkArgument", False, &[ARGUMENT]),
                ("checkState", False, &[STATE]),
                ("checkElementIndex", Index, &[INDEX, ARGUMENT]),
                ("checkPositionIndex", Position, &[INDEX, ARGUMENT]),
                ("checkPositionIndexes", Other, &[INDEX, ARGUMENT]),
            ],
        ),
        ("com.google.common.base.Verify", &[("verify", False, &[VERIFY]), ("verifyNotNull", Null, &[VERIFY])]),
        (
            "org.springframework.util.Assert",
            &[
                ("state", False, &[STATE]),
                ("isTrue", False, &[ARGUMENT]),
                ("isNull", NotNull, &[ARGUMENT]),
                ("notNull", Null, &[ARGUMENT]),
                ("hasLength notEmpty", Empty, &[ARGUMENT]),
                ("hasText", Blank, &[ARGUMENT]),
                ("isInstanceOf", NotInstance, &[ARGUMENT]),
                ("doesNotContain noNullElements isAssignable", Other, &[ARGUMENT]),
            ],
        ),
        (
            "org.apache.commons.lang3.Validate",
            &[
                ("isTrue", False, &[ARGUMENT]),
                ("validState", False, &[STATE]),
                ("notNull", Null, &[NULL]),
                ("notEmpty", Empty, &[ARGUMENT, NULL]),
                ("notBlank", Blank, &[ARGUMENT, NULL]),
                ("noNullElements", NullElement, &[ARGUMENT, NULL]),
                ("validIndex", Other, &[INDEX, NULL]),
                ("inclusiveBetween", Outside, &[ARGUMENT]),
                ("exclusiveBetween", NotInside, &[ARGUMENT]),
                ("isInstanceOf", NotInstance, &[ARGUMENT]),
                ("matchesPattern notNaN finite isAssignableFrom", Other, &[ARGUMENT]),
            ],
        ),
        (
            "org.apache.commons.lang.Validate",
            &[
                ("isTrue", False, &[ARGUMENT]),
                ("notNull", Null, &[ARGUMENT]),
                ("notEmpty", Empty, &[ARGUMENT]),
                ("noNullElements", NullElement, &[ARGUMENT]),
                ("allElementsOfType", Other, &[ARGUMENT]),
            ],
        ),
    ]
};

/// What these names mean in any other library.
const BY_NAME: &[Rule] = &[
    ("requireNonNull checkNotNull notNull", Failure::Null, &[NULL]),
    ("checkArgument isTrue", Failure::False, &[ARGUMENT]),
    ("checkState validState", Failure::False, &[STATE]),
];

/// The check that a call in `file` is, if it calls a library.
pub(crate) fn library_check(symbols: &Symbols, file: &SourceFile, call: &Call, code: &Expr) -> Option<Check> {
    let (receiver, arguments) = code.call_parts();
    let owner = call.method.map(|method| &symbols[symbols[method].class]);
    if owner.is_some_and(|owner| owner.file.is_some()) {
        return None;
    }
    let imports_all =
        |name: &str, is_static| file.imports.iter().any(|i| i.on_demand && i.is_static == is_static && i.name == name);
    let is_called = |class: &str| match (owner, receiver.map(|receiver| (&receiver.op, &receiver.ty))) {
        (Some(owner), _) => owner.binary_name == class,
        (_, Some((Op::TypeName, Type::Named(name, _)))) => {
            **name == *class
                || class.rsplit_once('.').is_some_and(|(package, own)| **name == *own && imports_all(package, false))
        }
        (_, Some((Op::This | Op::Unknown(_), _))) => imports_all(class, true),
        _ => false,
    };
    let rule = |rules: &'static [Rule]| rules.iter().find(|(names, ..)| names.split(' ').any(|own| own == &*call.name));
    let known = WELL_KNOWN.iter().filter(|(class, _)| is_called(class)).find_map(|(_, rules)| rule(rules));
    let known = known.filter(|_| !arguments.is_empty());
    if let Some(method) = call.method.map(|method| &symbols[method]).filter(|own| own.is_compiled && known.is_none()) {
        let check = method.check.clone()?;
        let exceptions = check.exceptions.iter().map(|ty| symbols.resolve(ty, Scope::outside(file))).collect();
        return Some(Check { exceptions, ..check });
    }
    let first = arguments.first()?;
    let is_static = receiver.is_none_or(|receiver| matches!(receiver.op, Op::TypeName | Op::Unknown(_)));
    let guessed = || rule(BY_NAME).filter(|rule| is_static && (rule.1 == Failure::Null || first.ty == Type::BOOLEAN));
    let &(_, failure, exceptions) = known.or_else(guessed)?;
    let subject = match failure {
        Failure::Outside | Failure::NotInside => 2,
        Failure::NotInstance => 1,
        _ => 0,
    };
    let resolve = |name: &&str| symbols.find_qualified(name, file).map_or_else(|| Type::named(name), Type::raw);
    Some(Check { failure, subject, exceptions: exceptions.iter().map(resolve).collect(), is_guessed: known.is_none() })
}
