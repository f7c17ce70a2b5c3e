//! A project's own exceptional tests as rows of a data set.

mod found;
mod inferred;
mod leak;
mod observed;
mod raw;
mod reword;
mod row;

use std::collections::HashSet;

use rayon::prelude::*;

use super::paths::Path;
use super::{Project, Query, Task};
use crate::dataset::{Mined, Row, Skip, Trace, View};
use found::ExceptionalTest;
use inferred::Reach;
use leak::Answer;
pub(crate) use observed::Observations;
pub(crate) use raw::raw_examples;
pub(crate) use reword::import;
pub(crate) use row::Prompting;

/// A row for each related test, and a key that a copy of the test would share.
type Example = (String, Vec<Row>);

/// The way from a test to the throw that it is about.
struct Aim {
    path: Path,
    /// As the test names it.
    exception: String,
    trace: Trace,
}

impl Project {
    /// The rows of one view. `seen` has the keys of the tests mined so far, from this project or from others.
    pub(crate) fn mine(
        &self,
        view: View,
        observations: &Observations,
        prompting: &Prompting,
        seen: &mut HashSet<String>,
    ) -> Mined {
        let examples = self.pool.install(|| match view {
            View::Developer => self.developer_examples(observations, prompting),
            View::Machine => self.machine_examples(observations, prompting),
        });
        let mut mined = Mined::default();
        for (name, example) in examples {
            match example.and_then(|(key, rows)| seen.insert(key).then_some(rows).ok_or(Skip::Duplicate)) {
                Ok(rows) => mined.rows.extend(rows),
                Err(skip) => mined.skipped.push((name, skip)),
            }
        }
        mined
    }

    fn developer_examples(
        &self,
        observations: &Observations,
        prompting: &Prompting,
    ) -> Vec<(String, Result<Example, Skip>)> {
        let (tests, reach) = (self.exceptional_tests(), Reach::new(self));
        let example = |test: &ExceptionalTest| {
            test.check(self)?;
            let aim = match observations.aim(self, test) {
                // A run shows only the throws of the test's own module.
                Some(Err(Skip::NoThrow)) => {
                    reach.aim(test).ok().filter(|aim| observations.is_beyond(self, test, aim)).ok_or(Skip::NoThrow)
                }
                seen => seen.unwrap_or_else(|| reach.aim(test)),
            };
            self.example(test, aim?, prompting)
        };
        tests.par_iter().map(|test| (test.name(self), example(test))).collect()
    }

    fn example(&self, test: &ExceptionalTest, aim: Aim, prompting: &Prompting) -> Result<Example, Skip> {
        let name = self.symbols[test.method].name.to_string();
        let test_file = Some(self.root.join(&test.file.path));
        let query = Query { test_file, test_name: prompting.with_name.then_some(name), ..Query::default() };
        let mut task = self.task_on(aim.path, &query).map_err(|_| Skip::Unreadable)?;
        task.target.exception = aim.exception;
        let answer = Answer::new(self, test, &task);
        answer.hide_in(&mut task)?;
        let rows = self.rows(&task, &test.name(self), &answer.source, aim.trace, prompting)?;
        if rows.iter().any(|row| answer.is_in(&row.instruction)) {
            return Err(Skip::Leak);
        }
        Ok((answer.key(&task), rows))
    }

    fn machine_examples(
        &self,
        observations: &Observations,
        prompting: &Prompting,
    ) -> Vec<(String, Result<Example, Skip>)> {
        let example = |throw: usize, place: &str| {
            let nearest = || Some((self.nearest_paths(throw).into_iter().next()?, Trace::Static));
            let seen = observations.path_to(self, throw).map(|path| (path, Trace::Real));
            let (path, trace) = seen.or_else(nearest).ok_or(Skip::NoEntry)?;
            let task = self.task_on(path, &Query::default()).map_err(|_| Skip::Unreadable)?;
            let rows = self.rows(&task, place, "", trace, prompting)?;
            Ok((format!("{}/{place}", self.root.display()), rows))
        };
        let places = (0..self.throws.len()).into_par_iter().map(|throw| (throw, self.target(throw, None).id));
        places.map(|(throw, place)| (place.clone(), example(throw, &place))).collect()
    }

    fn rows(&self, task: &Task, name: &str, test: &str, trace: Trace, prompting: &Prompting) -> Result<Vec<Row>, Skip> {
        let related: Vec<_> = task.related.iter().map(|(_, source)| source.clone()).collect();
        let id = format!("{}/{name}", self.name());
        let rows = prompting.rows(&id, self.content(task, prompting.context), &related, test)?;
        Ok(rows.into_iter().map(|row| Row { trace: Some(trace), ..self.placed(row, task) }).collect())
    }
}
