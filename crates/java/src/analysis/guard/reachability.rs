//! Runs a test on symbols, to see whether its literals decide the guard.

use super::calls::{Substitution, exact_summary};
use super::{Analyses, Heap, Site, flow};
use crate::analysis::code::{Body, Constant, Expr, Op, Operator};
use crate::analysis::symbols::{MethodId, Primitive, Symbols};

/// How many calls deep a result is worked out.
const MAX_INLINING: usize = 4;

/// What can be said of a test without running it. The better comes first.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Reachability {
    /// Its set-up completes and the guard holds.
    Reaches,
    /// So many conditions cannot be worked out.
    Open(usize),
    Misses,
}

impl Analyses {
    /// Judges the last call of `entry` in `test`; `conditions` are those of a path from `entry`.
    pub fn reachability(&self, symbols: &Symbols, test: &Body, entry: MethodId, conditions: &[Expr]) -> Reachability {
        let sites = flow::analyse(symbols, self, entry, test).sites;
        let calls_entry = |method: MethodId| method == entry || symbols[entry].overrides.contains(&method);
        let last_call = test.calls.iter().filter(|call| call.method.is_some_and(calls_entry)).map(|call| call.at).max();
        // With no site the call is dead code: the set-up throws.
        let site = sites.iter().rfind(|site| {
            Some(site.at) == last_call
                && site.call.as_ref().is_some_and(|(call, _)| call.method.is_some_and(calls_entry))
        });
        site.map_or(Reachability::Misses, |site| self.reachability_at(symbols, site, entry, conditions))
    }

    /// The calls that a passing test makes, in the order in which they run. Each is taken to be reached.
    pub fn calls_of_test(&self, symbols: &Symbols, test: MethodId, body: &Body) -> Vec<Site> {
        let sites = flow::analyse(symbols, self, test, body).sites.into_iter().filter(|site| site.call.is_some());
        sites.map(|site| Site { reach: Vec::new(), loops: Vec::new(), ..site }).collect()
    }

    /// Judges one call of a test.
    pub fn reachability_at(
        &self,
        symbols: &Symbols,
        site: &Site,
        entry: MethodId,
        conditions: &[Expr],
    ) -> Reachability {
        let Some(left) = self.through_call(symbols, site, entry, conditions) else { return Reachability::Misses };
        let left = self.settle(symbols, &Expr::all(&left), 0);
        match left.truth() {
            Some(true) => Reachability::Reaches,
            Some(false) => Reachability::Misses,
            None => Reachability::Open(left.chain(Operator::And).len()),
        }
    }

    /// Works out the calls that a guard leaves as they are, since now their arguments are known.
    fn settle(&self, symbols: &Symbols, term: &Expr, depth: usize) -> Expr {
        let term = term.map(|operand| self.settle(symbols, operand, depth));
        let Op::Call(call) = &term.op else { return term };
        let returned = exact_summary(symbols, self, call)
            .filter(|_| depth < MAX_INLINING && !call.creates)
            .and_then(|summary| summary.returns.as_ref());
        match returned {
            Some(value) => {
                self.settle(symbols, &Substitution::new(symbols, self, &Heap::default(), &term).apply(value), depth + 1)
            }
            None => jdk_result(symbols, &call.name, &term).map_or(term.clone(), |value| Expr::literal(value, &term.ty)),
        }
    }
}

/// The result of a common JDK method on literals.
fn jdk_result(symbols: &Symbols, name: &str, call: &Expr) -> Option<Constant> {
    use Constant::{Boolean, Floating, Integer, String as Text};
    let (receiver, arguments) = call.call_parts();
    if let Some(size) = receiver.and_then(|collection| size_of(symbols, collection.uncast())) {
        return match name {
            "size" => Some(Constant::int(size as i64)),
            "isEmpty" => Some(Boolean(size == 0)),
            "contains" | "containsKey" if size == 0 => Some(Boolean(false)),
            "get" if size == 0 && symbols.is_a(&receiver?.ty, "Map") => Some(Constant::Null),
            _ => None,
        };
    }
    let Op::Call(called) = &call.op else { return None };
    let owner = &symbols[symbols[called.method?].class];
    let values = receiver
        .into_iter()
        .chain(arguments)
        .map(|operand| operand.uncast().constant().cloned())
        .collect::<Option<Vec<_>>>()?;
    let index = |found: Option<usize>| Constant::int(found.map_or(-1, |at| at as i64));
    // Java counts UTF-16 units, which are bytes only in ASCII.
    if !owner.is_jdk || values.iter().any(|value| matches!(value, Text(text) if !text.is_ascii())) {
        return None;
    }
    Some(match (name, values.as_slice()) {
        ("length", [Text(text)]) => Constant::int(text.len() as i64),
        ("isEmpty", [Text(text)]) => Boolean(text.is_empty()),
        ("isBlank", [Text(text)]) => Boolean(text.trim().is_empty()),
        ("trim" | "strip", [Text(text)]) => Text(text.trim().into()),
        ("toString", [Text(text)]) => Text(text.clone()),
        ("toLowerCase", [Text(text)]) => Text(text.to_lowercase().into()),
        ("toUpperCase", [Text(text)]) => Text(text.to_uppercase().into()),
        ("charAt", [Text(text), Integer(at, _)]) => {
            Integer((*text.as_bytes().get(usize::try_from(*at).ok()?)?).into(), Primitive::Char)
        }
        ("substring", [Text(text), Integer(from, _)]) => Text(text.get(usize::try_from(*from).ok()?..)?.into()),
        ("startsWith", [Text(text), Text(part)]) => Boolean(text.starts_with(&**part)),
        ("endsWith", [Text(text), Text(part)]) => Boolean(text.ends_with(&**part)),
        ("contains", [Text(text), Text(part)]) => Boolean(text.contains(&**part)),
        ("indexOf", [Text(text), part @ (Text(_) | Integer(_, Primitive::Char))]) => index(text.find(&part.text()?)),
        ("indexOf", [Text(text), Integer(unit, _)]) => index(text.find(char::from_u32(u32::try_from(*unit).ok()?)?)),
        ("equalsIgnoreCase", [Text(text), Text(other)]) => Boolean(text.eq_ignore_ascii_case(other)),
        ("equals", [left @ (Text(_) | Constant::Enum(_) | Constant::Null), right]) => Boolean(left == right),
        ("isNull", [value]) => Boolean(*value == Constant::Null),
        ("nonNull", [value]) => Boolean(*value != Constant::Null),
        ("isNaN", [Floating(value, _)]) => Boolean(value.is_nan()),
        ("isInfinite", [Floating(value, _)]) => Boolean(value.is_infinite()),
        ("isFinite", [Floating(value, _)]) => Boolean(value.is_finite()),
        ("abs", [Integer(value, ty)]) => Integer(value.wrapping_abs(), *ty).cast(*ty)?,
        ("min", [Integer(a, ty), Integer(b, _)]) => Integer(*a.min(b), *ty),
        ("max", [Integer(a, ty), Integer(b, _)]) => Integer(*a.max(b), *ty),
        ("isDigit", [Integer(unit @ 0..128, _)]) => Boolean((*unit as u8).is_ascii_digit()),
        ("isLetter", [Integer(unit @ 0..128, _)]) => Boolean((*unit as u8).is_ascii_alphabetic()),
        ("isLetterOrDigit", [Integer(unit @ 0..128, _)]) => Boolean((*unit as u8).is_ascii_alphanumeric()),
        _ => return None,
    })
}

/// Of a collection that is written out, and has not changed since.
fn size_of(symbols: &Symbols, collection: &Expr) -> Option<usize> {
    let Op::Call(call) = &collection.op else { return None };
    symbols
        .jdk_name(&collection.ty)
        .filter(|_| symbols.is_a(&collection.ty, "Collection") || symbols.is_a(&collection.ty, "Map"))?;
    match (&*call.name, collection.call_parts().1) {
        (_, []) if call.creates => Some(0),
        ("singleton" | "singletonList" | "singletonMap", _) => Some(1),
        ("asList", [elements]) if matches!(elements.op, Op::Array { .. }) => Some(elements.operands.len()),
        _ => None,
    }
}
