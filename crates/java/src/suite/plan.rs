//! Which throws a run is about.

use exlong_base::Result;

use super::since::Changes;
use crate::analysis::paths::Path;
use crate::{Context, Job, Project};

pub(crate) struct Plan<'a> {
    pub job: &'a Job,
    pub context: Context,
    /// The one way to one throw that the user has asked for.
    pub path: Option<Path>,
    /// Indices into `Project::throws`.
    pub throws: Vec<usize>,
    /// The tests are wanted as changes to the project's files.
    pub places: bool,
}

impl<'a> Plan<'a> {
    pub fn new(project: &Project, job: &'a Job, context: Context) -> Result<Self> {
        let (query, places) = (&job.query, job.will_write || !job.single && !job.check);
        if job.single {
            let path = project.pool.install(|| {
                let path = project.select(query)?;
                project.destination(path.entry(), query).map(|_| path)
            })?;
            return Ok(Self { job, context, throws: vec![path.throw], path: Some(path), places });
        }
        let mut throws = project.without_left_out(&project.pool.install(|| project.throws_of(query))?, query)?;
        if let Some(revision) = &job.since {
            let changes = Changes::since(&project.root, revision)?;
            throws.retain(|&throw| is_changed(project, throw, &changes));
            if job.check && !throws.is_empty() {
                let added = super::added::added_throws(project, &changes)?;
                throws.retain(|throw| added.contains(throw));
            }
        }
        if let Some(shard) = job.shard {
            // By file, so that two shards rarely change the same test class.
            let mut files: Vec<_> = throws.iter().map(|&throw| project.throws[throw].file).collect();
            files.dedup();
            let files = shard.dealt(files);
            throws.retain(|&throw| files.binary_search(&project.throws[throw].file).is_ok());
        }
        Ok(Self { job, context, throws, path: None, places })
    }
}

/// A change anywhere in its method may have changed when it is reached.
fn is_changed(project: &Project, throw: usize, changes: &Changes) -> bool {
    let file = &project.symbols[project.throws[throw].file];
    let spans = project.throws[throw].methods.iter().filter_map(|&method| project.symbols[method].span.as_ref());
    let methods = spans.map(|span| file.syntax.node(span));
    let lines = methods.map(|method| method.start_position().row as u32 + 1..=method.end_position().row as u32 + 1);
    lines.chain([project.lines(throw)]).any(|lines| changes.touch(&file.path, lines))
}
