//! `suite`: a verified test for each throw statement that has none.

use clap::Args;
use exlong_gen::{Framework, Job, Query, Result, Shard};

use super::java_tests::JavaTestArgs;
use super::query::TargetArgs;
use super::{Console, Outcome, choices};

#[derive(Args)]
pub(super) struct SuiteArgs {
    #[command(flatten)]
    target: TargetArgs,

    /// Only throws in methods that have changed since this Git revision
    #[arg(long, value_name = "REV", help_heading = "What")]
    since: Option<String>,

    /// Only part I of N of the source files, counted from 0
    #[arg(long, value_name = "I/N", help_heading = "What")]
    shard: Option<Shard>,

    /// The test framework [default: that of the tests, else of the build]
    #[arg(long, value_parser = choices::framework(), help_heading = "What")]
    framework: Option<Framework>,

    #[command(flatten)]
    shared: JavaTestArgs,

    /// Forget what earlier runs with these settings found, and what they gave up on
    #[arg(long, help_heading = "Checking")]
    fresh: bool,
}

pub(super) fn run(args: &SuiteArgs, console: &Console) -> Result<Outcome> {
    let query = Query { framework: args.framework, ..args.target.query() };
    let job = Job { query, since: args.since.clone(), shard: args.shard, ..Job::default() };
    let suite = args.shared.run(&args.target, job, args.fresh, console)?;

    args.shared.output.conclude(&suite.summary, &suite.changes, console)?;
    if suite.changes.paths().is_empty() {
        console.notice("there is no test to add");
    }
    suite.fail_if_crashed().map(|()| Outcome::Done)
}
