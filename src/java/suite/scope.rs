//! Which throws a run is about.

use exlong_base::Result;

use super::Plan;
use super::since::Changes;
use crate::Checking;
use crate::java::{Project, Query};

/// What narrows a suite, beside its query.
#[derive(Default)]
pub(crate) struct Scope {
    /// A Git revision.
    pub since: Option<String>,
    pub shard: Option<exlong_base::Shard>,
}

impl Project {
    pub(crate) fn plan_for_one(&self, query: &Query, checking: Checking) -> Result<Plan> {
        let path = self.pool.install(|| {
            let path = self.select(query)?;
            self.destination(path.entry(), query).map(|_| path)
        })?;
        Ok(Plan { throws: vec![path.throw], path: Some(path), ..Plan::new(query, checking) })
    }

    pub(crate) fn plan_for_suite(&self, query: &Query, scope: &Scope, checking: Checking) -> Result<Plan> {
        let mut throws = self.pool.install(|| self.throws_of(query))?;
        if let Some(revision) = &scope.since {
            let changes = Changes::since(&self.root, revision)?;
            throws.retain(|&throw| self.is_changed(throw, &changes));
        }
        if let Some(shard) = scope.shard {
            // By file, so that two shards rarely change the same test class.
            let mut files: Vec<_> = throws.iter().map(|&throw| self.throws[throw].file).collect();
            files.dedup();
            let files = shard.dealt(files);
            throws.retain(|&throw| files.binary_search(&self.throws[throw].file).is_ok());
        }
        Ok(Plan { throws, places: true, ..Plan::new(query, checking) })
    }

    /// A change anywhere in its method may have changed when it is reached.
    fn is_changed(&self, throw: usize, changes: &Changes) -> bool {
        let file = &self.symbols[self.throws[throw].file];
        let spans = self.throws[throw].methods.iter().filter_map(|&method| self.symbols[method].span.as_ref());
        let methods = spans.map(|span| file.syntax.node(span));
        let lines = methods.map(|method| method.start_position().row as u32 + 1..=method.end_position().row as u32 + 1);
        lines.chain([self.lines(throw)]).any(|lines| changes.touch(&file.path, lines))
    }
}

impl Plan {
    fn new(query: &Query, checking: Checking) -> Self {
        let (query, throws) = (query.clone(), Vec::new());
        Self {
            query,
            path: None,
            throws,
            checking,
            verifies: true,
            places: false,
            saves: false,
            seed: 0,
            resumes: None,
        }
    }
}
