//! What the default command and `suite` share: their flags and their outputs.

use std::time::Instant;

use clap::Args;
use exlong_gen::{Generator, Job, Project, Result, Suite};

use super::Console;
use super::checking::{CheckArgs, OutputArgs};
use super::decoding::DecodingArgs;
use super::endpoint::AnyModelArgs;
use super::interrupt::Interrupt;
use super::query::TargetArgs;

#[derive(Args)]
pub(super) struct JavaTestArgs {
    #[command(flatten)]
    model: AnyModelArgs,

    #[command(flatten)]
    decoding: DecodingArgs,

    #[command(flatten)]
    check: CheckArgs,

    /// The libraries that the sources and tests need, in place of Maven or Gradle
    #[arg(long, value_name = "PATHS", help_heading = "Checking")]
    classpath: Option<String>,

    /// Neither build the project nor run any test: take the model's likeliest, as `unchecked`
    #[arg(long, help_heading = "Checking")]
    no_verify: bool,

    #[command(flatten)]
    pub output: OutputArgs,
}

impl JavaTestArgs {
    /// Of `job`, only what picks the throws counts.
    pub fn run(&self, target: &TargetArgs, mut job: Job, fresh: bool, console: &Console) -> Result<(Project, Suite)> {
        // Mistakes in the flags should not wait for a build or a download.
        let config = self.decoding.resolve()?;
        self.output.check()?;
        let (started, interrupt, progress) = (Instant::now(), Interrupt::install(), console.progress());
        let session = self.model.session(&progress)?;
        let project = target.open(&progress)?;
        (job.no_verify, job.will_write) = (self.no_verify, self.output.write);
        (job.checking.options, job.checking.classpath) = (self.check.options(fresh), self.classpath.clone());
        job.checking.time_limit = job.checking.time_limit.map(|limit| limit.saturating_sub(started.elapsed()));

        let mut generator = Generator::new(session);
        generator.set_context(config.context.unwrap_or_default());
        (generator.session.decoding, generator.session.cancel) = (config.decoding, interrupt.defer().clone());
        let suite = generator.run(&project, &job)?;
        self.output.deliver(&suite.changes, &suite.tests, &suite.report, console)?;
        self.output.export(&generator.session, |prompter| suite.rows(prompter))?;
        Ok((project, suite))
    }
}
