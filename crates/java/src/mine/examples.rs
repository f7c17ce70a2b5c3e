//! A project's own exceptional tests, or its throws, as rows.

use std::collections::HashSet;

use exlong_completion::dataset::{Row, Trace};
use rayon::prelude::*;

use super::found::{ExceptionalTest, exceptional_tests};
use super::inferred::Reach;
use super::leak::Answer;
use super::{Mined, Observations, Prompting, Route, RowSource, Skip, View};
use crate::generate::prompt::{Content, Task};
use crate::{Project, Query};

/// A row for each related test, and a key that a copy of the test would share.
type Example = (String, Vec<Row>);

pub(super) struct Miner<'a> {
    pub project: &'a Project,
    pub observations: &'a Observations,
    pub prompting: &'a Prompting,
}

impl Miner<'_> {
    /// The rows of one view. `seen` has the keys of the tests mined so far, from this project or from others.
    pub fn mine(&self, view: View, seen: &mut HashSet<String>) -> Mined {
        let examples = self.project.pool.install(|| match view {
            View::Developer => self.developer_examples(),
            View::Machine => self.machine_examples(),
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

    fn developer_examples(&self) -> Vec<(String, Result<Example, Skip>)> {
        let (tests, reach) = (exceptional_tests(self.project), Reach::new(self.project));
        let example = |test: &ExceptionalTest| {
            test.check(self.project)?;
            let route = match self.observations.route(self.project, test) {
                // A run shows only the throws of the test's own module.
                Some(Err(Skip::NoThrow)) => reach
                    .route(test)
                    .ok()
                    .filter(|route| self.observations.is_beyond(self.project, test, route))
                    .ok_or(Skip::NoThrow),
                seen => seen.unwrap_or_else(|| reach.route(test)),
            };
            self.example(test, route?)
        };
        tests.par_iter().map(|test| (test.name(self.project), example(test))).collect()
    }

    fn example(&self, test: &ExceptionalTest, route: Route) -> Result<Example, Skip> {
        let name = self.project.symbols[test.method].name.to_string();
        let test_file = Some(self.project.root.join(&test.file.path));
        let query = Query { test_file, test_name: self.prompting.with_name.then_some(name), ..Query::default() };
        let mut task = Task::new(self.project, route.path, &query).map_err(|_| Skip::Unreadable)?;
        task.target.exception = route.exception;
        let answer = Answer::new(self.project, test, &task);
        answer.hide_in(&mut task)?;
        let rows = self.rows(&task, &test.name(self.project), &answer.source, route.trace)?;
        if rows.iter().any(|row| answer.is_in(&row.instruction)) {
            return Err(Skip::Leak);
        }
        Ok((answer.key(&task), rows))
    }

    fn machine_examples(&self) -> Vec<(String, Result<Example, Skip>)> {
        let example = |throw: usize, place: &str| {
            let nearest = || Some((self.project.nearest_paths(throw).into_iter().next()?, Trace::Static));
            let seen = self.observations.path_to(self.project, throw).map(|path| (path, Trace::Real));
            let (path, trace) = seen.or_else(nearest).ok_or(Skip::NoEntry)?;
            let task = Task::new(self.project, path, &Query::default()).map_err(|_| Skip::Unreadable)?;
            let rows = self.rows(&task, place, "", trace)?;
            Ok((format!("{}/{place}", self.project.root.display()), rows))
        };
        let places =
            (0..self.project.throws.len()).into_par_iter().map(|throw| (throw, self.project.target(throw, None).id));
        places.map(|(throw, place)| (place.clone(), example(throw, &place))).collect()
    }

    fn rows(&self, task: &Task, name: &str, test: &str, trace: Trace) -> Result<Vec<Row>, Skip> {
        let related: Vec<_> = task.related.iter().map(|(_, source)| source.clone()).collect();
        let id = format!("{}/{name}", self.project.name());
        let rows = self.prompting.rows(&id, Content::of(self.project, task, self.prompting.context), &related, test)?;
        Ok(rows.into_iter().map(|row| RowSource::new(self.project, task).apply(row, trace)).collect())
    }
}
