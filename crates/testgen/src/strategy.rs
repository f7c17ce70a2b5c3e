//! Who writes tests, and in which order.

use exlong_base::{Budget, Result};
use serde::{Deserialize, Serialize};

/// Who gets to write a test, and in which order.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Default)]
#[non_exhaustive]
pub enum Strategy {
    /// `Fast` for many tests where the model would run on a CPU, and otherwise `Best`.
    #[default]
    Auto,
    /// The model, with repairs; then the solver.
    Best,
    /// The solver; then the model, for what is left.
    Fast,
    /// The model alone.
    Model,
    /// The solver alone, which loads no model.
    Solver,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Writer {
    Model,
    Solver,
}

impl Strategy {
    fn order(self) -> (Writer, Option<Writer>) {
        match self {
            Self::Auto | Self::Best => (Writer::Model, Some(Writer::Solver)),
            Self::Fast => (Writer::Solver, Some(Writer::Model)),
            Self::Model => (Writer::Model, None),
            Self::Solver => (Writer::Solver, None),
        }
    }

    #[doc(hidden)]
    pub fn uses(self, writer: Writer) -> bool {
        let (first, second) = self.order();
        first == writer || second == Some(writer)
    }
}

/// One language's model and solver, at work on the same code.
pub trait Writers {
    /// The fraction of the time that is left which a writer gets, as the first or the second of two.
    fn share(&mut self, writer: Writer, is_first: bool, budget: &Budget) -> Result<f64>;

    fn take_turn(&mut self, writer: Writer, budget: &Budget) -> Result<Turn>;
}

/// How a writer's turn ended.
#[derive(Debug, Clone, Copy)]
pub struct Turn {
    /// More time would find no more.
    pub is_finished: bool,
    /// It added tests from which the other writer can go on.
    pub left_seeds: bool,
}

impl Turn {
    pub const FINISHED: Self = Self { is_finished: true, left_seeds: false };
}

/// Each writer of the strategy gets a turn, and the first gets what time is left if it has a use for it.
/// Returns whether more time would find no more.
pub fn run(strategy: Strategy, writers: &mut impl Writers, budget: &Budget) -> Result<bool> {
    let (first, second) = strategy.order();
    let Some(second) = second else { return Ok(writers.take_turn(first, budget)?.is_finished) };
    let mut turn = |writer, is_first| {
        let share = writers.share(writer, is_first, budget)?;
        writers.take_turn(writer, &budget.share(share))
    };
    let (mut early, late) = (turn(first, true)?, turn(second, false)?);
    // The model is dear, and gets more time only once the solver has no use for it.
    if late.left_seeds || !early.is_finished && (late.is_finished || first == Writer::Solver) {
        early = writers.take_turn(first, budget)?;
    }
    Ok(early.is_finished && late.is_finished)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each turn ends as its letter says: `f`inished, `c`ut short, or finished with `s`eeds.
    struct Script(std::str::Chars<'static>, String);

    impl Writers for Script {
        fn share(&mut self, _: Writer, _: bool, _: &Budget) -> Result<f64> {
            Ok(0.5)
        }

        fn take_turn(&mut self, writer: Writer, _: &Budget) -> Result<Turn> {
            self.1.push(if writer == Writer::Model { 'M' } else { 'S' });
            let end = self.0.next().unwrap();
            Ok(Turn { is_finished: end != 'c', left_seeds: end == 's' })
        }
    }

    #[test]
    fn the_first_writer_goes_again_only_if_it_has_something_to_gain() {
        let cases = [
            (Strategy::Solver, "c", "S", false),
            (Strategy::Model, "f", "M", true),
            (Strategy::Fast, "ff", "SM", true),
            (Strategy::Fast, "fsf", "SMS", true),
            (Strategy::Fast, "ccf", "SMS", false),
            (Strategy::Best, "sf", "MS", true),
            (Strategy::Best, "cff", "MSM", true),
            (Strategy::Best, "cc", "MS", false),
        ];
        for (strategy, ends, order, is_finished) in cases {
            let mut script = Script(ends.chars(), String::new());
            assert_eq!(run(strategy, &mut script, &Budget::new(None, Default::default())).unwrap(), is_finished);
            assert_eq!(script.1, order, "{strategy:?} {ends}");
        }
    }
}
