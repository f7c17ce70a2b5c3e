//! `suite`: a verified test for each throw statement that has none.

use clap::Args;
use exlong_base::{Result, Shard};

use super::java_tests::JavaTestArgs;
use super::query::TargetArgs;
use super::{Console, Outcome};
use crate::java::Scope;
use crate::{Framework, Query};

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
    #[arg(long, help_heading = "What")]
    framework: Option<Framework>,

    #[command(flatten)]
    shared: JavaTestArgs,

    /// Forget what earlier runs with these settings found, and what they gave up on
    #[arg(long, help_heading = "Checking")]
    fresh: bool,
}

pub(super) fn run(args: &SuiteArgs, console: &Console) -> Result<Outcome> {
    let (checking, budget) = args.shared.start()?;
    let project = args.target.open(&console.progress())?;
    let query = Query { framework: args.framework, ..args.target.query() };
    let scope = Scope { since: args.since.clone(), shard: args.shard };
    let plan = project.plan_for_suite(&query, &scope, checking)?;
    let findings = args.shared.run(&project, plan, Some(args.fresh), &budget, console)?;

    args.shared.output.conclude(&findings.table(), &findings.changes, console)?;
    if findings.changes.is_empty() {
        console.notice("there is no test to add");
    }
    findings.fail_if_crashed().map(|()| Outcome::Done)
}
