//! The flags whose value is one of a few words.

use clap::builder::{PossibleValue, PossibleValuesParser, TypedValueParser};
use exlong_gen::batch::Format;
use exlong_gen::mine::View;
use exlong_gen::{Context, Framework, Strategy};

/// Each is a word, its value and its help.
fn one_of<T: Copy + Send + Sync>(all: &'static [(&str, T, &str)]) -> impl TypedValueParser<Value = T> {
    let words = all.iter().map(|&(word, _, help)| match help {
        "" => PossibleValue::new(word),
        _ => PossibleValue::new(word).help(help),
    });
    let value = |word: String| all.iter().find(|own| own.0 == word).expect("clap has checked the word").1;
    PossibleValuesParser::new(words).map(value)
}

pub(super) fn strategy() -> impl TypedValueParser<Value = Strategy> {
    one_of(&[
        ("auto", Strategy::Auto, "fast for suite and cover where the model would run on a CPU, else best"),
        ("best", Strategy::Best, "The model, with repairs; then the solver"),
        ("fast", Strategy::Fast, "The solver; then the model, for what is left"),
        ("model", Strategy::Model, "The model alone"),
        ("solver", Strategy::Solver, "The solver alone, which loads no model"),
    ])
}

pub(super) fn context() -> impl TypedValueParser<Value = Context> {
    one_of(&[
        ("full", Context::Full, "The stack, the guard and a related test"),
        ("no-stack", Context::NoStack, "All but the stack"),
        ("no-guard", Context::NoGuard, "Neither the stack nor the guard"),
        ("method-only", Context::MethodOnly, "Nothing else"),
    ])
}

pub(super) fn framework() -> impl TypedValueParser<Value = Framework> {
    one_of(&[("junit4", Framework::Junit4, ""), ("junit5", Framework::Junit5, ""), ("testng", Framework::Testng, "")])
}

pub(super) fn view() -> impl TypedValueParser<Value = View> {
    one_of(&[
        ("developer", View::Developer, "Each exceptional test that the project has, with that test as the answer"),
        ("machine", View::Machine, "Each target, with no answer"),
    ])
}

pub(super) fn format() -> impl TypedValueParser<Value = Format> {
    one_of(&[
        ("jsonl", Format::Jsonl, "An object for each row: id, outputs and prompt_tokens, or id and error"),
        (
            "exlong",
            Format::Exlong,
            "[id, text] for each output, the prompt included, as exLong's evaluation reads them",
        ),
    ])
}
