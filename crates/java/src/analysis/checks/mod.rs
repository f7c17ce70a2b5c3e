//! The calls that decide to fail: of a check, which only validates, and of `orElseThrow` and its like.

mod library;
mod own;

pub(crate) use library::{Check, Failure, library_check};
pub(crate) use own::{ACTIONS, FailingCall, OwnChecks};

use super::code::{Call, Expr, Op, Part};
use super::symbols::{Symbols, Type};

const UNWRAPPERS: [&str; 4] = ["orElseThrow", "getOrElseThrow", "getOrThrow", "orThrow"];

/// Whether a call takes the value out of an `Optional` or its like, and throws if there is none.
pub(crate) fn unwraps(call: &Call, code: &Expr) -> bool {
    let (receiver, arguments) = code.call_parts();
    UNWRAPPERS.contains(&&*call.name)
        && receiver.is_some_and(|receiver| !matches!(receiver.op, Op::TypeName))
        && arguments.len() <= 1
}

/// What such a call throws, as far as the call itself tells. A lambda that never returns has `throw`s of its own.
pub(crate) fn thrown_if_absent(symbols: &Symbols, call: &Call, code: &Expr) -> Vec<Type> {
    let is_ours = call.method.is_some_and(|method| symbols.is_main(symbols[method].class));
    match code.call_parts().1.first().map(Expr::uncast) {
        None if &*call.name == "orElseThrow" && !is_ours => vec![symbols.jdk("NoSuchElementException")],
        None => Vec::new(),
        Some(supplier) => match (&supplier.op, supplier.ty.arguments().last()) {
            (Op::Lambda(lambda), _) => {
                Part::Statement(&lambda.body).returned().iter().map(|made| made.uncast().ty.erased()).collect()
            }
            (_, Some(supplied)) => vec![supplied.erased()],
            _ if &*call.name == "orElseThrow" && !is_ours => vec![Type::Unknown],
            _ => Vec::new(),
        },
    }
}
