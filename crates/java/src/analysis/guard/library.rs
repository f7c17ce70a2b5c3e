//! What is assumed of methods whose code is not in sight.

use crate::analysis::code::{Call, Expr, Op};
use crate::analysis::symbols::{Symbols, Type};

/// Their methods change neither the receiver nor an argument.
const VALUE_CLASSES: &str = "String Character Boolean Number Byte Short Integer Long Float Double Math StrictMath \
    Objects Class Enum BigInteger BigDecimal Pattern Optional Duration Instant LocalDate LocalTime LocalDateTime \
    Locale Charset Path Paths UUID Modifier Arrays Collections List Set Map StringUtils Strings";
const READERS: &str = "size length equals equalsIgnoreCase compareTo compare indexOf lastIndexOf charAt codePointAt \
    startsWith endsWith matches peek peekFirst peekLast first last firstKey lastKey empty exists before after name \
    ordinal hashCode keySet values entrySet substring subSequence subList remaining capacity available signum clone \
    stream markSupported ofNullable findOne valueOf of";
const READER_PREFIXES: [&str; 10] =
    ["get", "is", "has", "can", "contains", "to", "findBy", "findAll", "existsBy", "countBy"];
/// Their result differs from call to call.
const UNSTABLE: &str = "random now randomUUID currentTimeMillis nanoTime iterator listIterator matcher";
/// Each with the argument that it changes.
const MUTATORS: [(&str, usize); 8] = [
    ("sort", 0),
    ("fill", 0),
    ("reverse", 0),
    ("shuffle", 0),
    ("swap", 0),
    ("addAll", 0),
    ("arraycopy", 2),
    ("getChars", 2),
];

fn lists(list: &str, name: &str) -> bool {
    let is_whole = |(at, _)| {
        (at == 0 || list[..at].ends_with(' ')) && list.as_bytes().get(at + name.len()).is_none_or(|&next| next == b' ')
    };
    list.contains(name) && list.match_indices(name).any(is_whole)
}

pub(super) fn is_immutable(symbols: &Symbols, ty: &Type) -> bool {
    let is_value_class = |name| lists(VALUE_CLASSES, name) && !matches!(name, "List" | "Set" | "Map");
    ty.primitive().is_some() || symbols.jdk_name(ty).is_some_and(is_value_class) || symbols.is_a(ty, "Enum")
}

/// Whether its name says that it only looks.
pub(super) fn is_reader(name: &str) -> bool {
    let has_prefix =
        |prefix: &&str| name.strip_prefix(prefix).is_some_and(|rest| !rest.starts_with(char::is_lowercase));
    !name.starts_with("getAnd")
        && (lists(READERS, name) || READER_PREFIXES.iter().any(has_prefix) || name.ends_with("Value"))
        && !name.starts_with("set")
}

/// Whether it changes nothing and gives the same result each time.
pub(crate) fn is_pure(symbols: &Symbols, call: &Call, made: &Expr) -> bool {
    let of_values = match made.call_parts().0 {
        _ if call.creates => true,
        Some(class) if matches!(class.op, Op::TypeName) => lists(VALUE_CLASSES, &symbols.simple_name(&class.ty)),
        Some(receiver) => is_immutable(symbols, &receiver.ty),
        None => call.method.is_some_and(|method| lists(VALUE_CLASSES, &symbols[symbols[method].class].name)),
    };
    // A buffer's `get()` moves on.
    let advances = made.call_parts().0.is_some_and(|receiver| symbols.is_a(&receiver.ty, "Buffer"))
        && call.name.starts_with("get");
    (of_values || is_reader(&call.name))
        && !advances
        && !lists(UNSTABLE, &call.name)
        && changed_arguments(call, made).is_empty()
}

/// Whether it may throw more than the JVM does by itself.
pub(super) fn may_fail(symbols: &Symbols, call: &Call, made: &Expr) -> bool {
    let builds = call.creates || call.name.starts_with('<');
    let is_plain =
        made.call_parts().1.is_empty() && call.method.is_some_and(|method| symbols[method].throws.is_empty());
    !(is_plain && is_reader(&call.name) || builds && made.call_parts().1.is_empty() || &*call.name == "equals")
}

pub(super) fn changed_arguments<'a>(call: &Call, made: &'a Expr) -> Vec<&'a Expr> {
    let (receiver, arguments) = made.call_parts();
    match MUTATORS.iter().find(|(name, _)| *name == &*call.name) {
        Some(&(_, index)) if receiver.is_none() || index > 0 => arguments.get(index).into_iter().collect(),
        _ if call.name.starts_with("read") => {
            arguments.iter().filter(|argument| argument.ty.element().is_some()).collect()
        }
        _ => Vec::new(),
    }
}

/// What a method that changes a collection returns, as a question that could have been asked before.
pub(super) fn result_of_change(symbols: &Symbols, call: &Call, made: &Expr) -> Option<Expr> {
    let (receiver, arguments) = made.call_parts();
    let is_a = |name| receiver.is_some_and(|receiver| symbols.is_a(&receiver.ty, name));
    let (question, kept) = match (&*call.name, arguments.len()) {
        ("add" | "remove", 1) if is_a("Set") => ("contains", 2),
        ("put" | "putIfAbsent", 2) | ("remove", 1) if is_a("Map") => ("get", 2),
        ("poll", 0) if is_a("Queue") => ("peek", 1),
        _ => return None,
    };
    let method = symbols.overloads(receiver?.ty.class()?, question).first().copied();
    let asked = Expr::new(
        Op::Call(Call { name: question.into(), method, ..call.clone() }),
        made.operands[..kept].to_vec(),
        made.ty.clone(),
    );
    Some(if &*call.name == "add" { asked.not() } else { asked })
}
