//! The main job: from throw statements to tests for them.

use std::ops::{Deref, DerefMut};

use exlong_base::{Error, Progress, Result, Shard};
use exlong_completion::{Decoding, ModelSource, Purpose};
use exlong_testgen::{RunOptions, Session, Strategy};

use crate::generate::model::Asker;
use crate::suite;
use crate::{Context, GeneratedTest, Project, Query, Suite};

pub(crate) const PURPOSE: Purpose = Purpose { task: "java", names_test: false, is_bulk: false };

/// How Java tests are checked and repaired. The fields of [`RunOptions`] are its own too.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Checking {
    pub options: RunOptions,
    /// The class path for the tests, in place of the build tool's.
    pub classpath: Option<String>,
}

impl Deref for Checking {
    type Target = RunOptions;

    fn deref(&self) -> &RunOptions {
        &self.options
    }
}

impl DerefMut for Checking {
    fn deref_mut(&mut self) -> &mut RunOptions {
        &mut self.options
    }
}

/// All that can be asked of a [`Generator`]. The default is a verified test for each throw that has none.
#[derive(Debug, Clone, Default)]
pub struct Job {
    pub query: Query,
    pub checking: Checking,
    /// One test, for the throw that the query picks, even if that has a test already.
    pub single: bool,
    /// Look for no test and load no model: only find the targets that are [untested](Suite::untested).
    pub check: bool,
    /// Only throws in methods that have changed since this Git revision. For a check, only those that are themselves
    /// new or changed.
    pub since: Option<String>,
    /// Only this part of the source files.
    pub shard: Option<Shard>,
    /// Neither build the project nor run any test: take the model's likeliest.
    pub no_verify: bool,
    /// The changes are to be written. A single test is then put into a file too, and a build with no test framework is
    /// an error at the start.
    pub will_write: bool,
}

/// Writes exceptional-behaviour tests, with the model of its session.
#[derive(Debug)]
pub struct Generator {
    pub session: Session,
    pub(crate) context: Context,
    /// Takes the place of the session's choices.
    decoding: Option<Decoding>,
}

impl Generator {
    pub fn new(session: Session) -> Self {
        Self { session, context: Context::Full, decoding: None }
    }

    /// With a new [`Session`]. A mistake in the model's name shows now; its weights load when a test first needs them.
    pub fn load(model: &(impl ModelSource + Clone), progress: &Progress) -> Result<Self> {
        model.identity(PURPOSE).map(|_| Self::new(Session::new(model.clone(), progress)))
    }

    /// All the settings for later tests. They start as those that suit the model, which is loaded to learn them.
    pub fn decoding_mut(&mut self) -> &mut Decoding {
        self.decoding.get_or_insert_with(|| {
            let run = self.session.start(PURPOSE, &RunOptions::default());
            // A model that cannot be loaded is the error of the first run that needs it.
            let asker = run.and_then(|(mut model, _)| Asker::new(&mut model, self.context));
            asker.map(|asker| asker.decoding).unwrap_or_default()
        })
    }

    /// Chooses what later prompts show.
    pub fn set_context(&mut self, context: Context) {
        self.context = context;
    }

    /// Writes a test for the throw that the query picks, and neither compiles nor runs it.
    pub fn write(&mut self, project: &Project, query: &Query) -> Result<GeneratedTest> {
        let job = Job { query: query.clone(), single: true, no_verify: true, ..Job::default() };
        Ok(self.run(project, &job)?.tests.remove(0))
    }

    /// As [`write`](Self::write), but builds a copy of the project, and checks and repairs the test until it is
    /// verified. With no JDK or no build it stays unchecked.
    pub fn write_verified(&mut self, project: &Project, query: &Query, checking: &Checking) -> Result<GeneratedTest> {
        let job = Job { query: query.clone(), checking: checking.clone(), single: true, ..Job::default() };
        Ok(self.run(project, &job)?.tests.remove(0))
    }

    /// Writes a verified test for each throw that matches the query and has none; the default query matches all.
    pub fn write_suite(&mut self, project: &Project, query: &Query, checking: &Checking) -> Result<Suite> {
        self.run(project, &Job { query: query.clone(), checking: checking.clone(), ..Job::default() })
    }

    /// Nothing in the project changes. A suite goes on from earlier runs with the same settings.
    pub fn run(&mut self, project: &Project, job: &Job) -> Result<Suite> {
        // A mistake in the query is the run's to name, since the build may mend it.
        if let Some(Ok(throws)) = (!job.single).then(|| project.pool.install(|| project.throws_of(&job.query))) {
            project.leave_out(&throws, &job.query)?;
        }
        if job.check {
            return self.check(project, job);
        }
        if job.no_verify && job.checking.strategy == Strategy::Solver {
            return Err(
                Error::input("the solver has to run the code").with_hint("drop --no-verify or --strategy solver")
            );
        }
        if let Some(decoding) = &self.decoding {
            self.session.decoding = decoding.into();
        }
        let purpose = Purpose { names_test: job.query.test_name.is_some(), is_bulk: !job.single, ..PURPOSE };
        let (mut model, budget) = self.session.start(purpose, &job.checking)?;
        suite::write_tests(project, job, self.context, &mut model, &budget)
    }

    fn check(&mut self, project: &Project, job: &Job) -> Result<Suite> {
        if job.single || job.no_verify || job.will_write {
            return Err(Error::input("a check runs the project's tests, and writes none")
                .with_hint("set none of `single`, `no_verify` and `will_write` with `check`"));
        }
        let mut options = job.checking.options.clone();
        options.strategy = Strategy::Solver;
        let (mut model, budget) = self.session.start(PURPOSE, &options)?;
        suite::write_tests(project, job, self.context, &mut model, &budget).map(|suite| suite.into_check(job))
    }
}
