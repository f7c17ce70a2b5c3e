//! `suite`: a verified test for each throw statement that has none.

use std::path::PathBuf;

use clap::Args;
use exlong_gen::{Framework, Job, ProjectSettings, Query, Result, Shard};

use super::checking::check_writable;
use super::java_tests::JavaTestArgs;
use super::query::TargetArgs;
use super::settings::ExcludeArgs;
use super::{Console, Outcome, choices};

#[derive(Args)]
pub(super) struct SuiteArgs {
    #[command(flatten)]
    target: TargetArgs,

    #[command(flatten)]
    exclude: ExcludeArgs,

    /// Write no test and load no model: run the project's tests, and exit with 1 if they leave a target unasserted
    #[arg(long, conflicts_with_all = ["write", "export", "no_verify"], help_heading = "What")]
    check: bool,

    /// Only targets in methods that have changed since this Git revision; with --check, only those that are
    /// themselves new or changed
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

    /// Write the targets that have no test as SARIF 2.1.0, which code hosts show on a diff
    #[arg(long, value_name = "FILE", conflicts_with = "no_verify", help_heading = "Output")]
    sarif: Option<PathBuf>,

    /// Forget what earlier runs with these settings found, and what they gave up on
    #[arg(long, help_heading = "Checking")]
    fresh: bool,
}

pub(super) fn run(args: &SuiteArgs, settings: Option<&ProjectSettings>, console: &Console) -> Result<Outcome> {
    let query = Query { framework: args.framework, exclude: args.exclude.after(settings), ..args.target.query() };
    let job = Job { query, check: args.check, since: args.since.clone(), shard: args.shard, ..Job::default() };
    args.sarif.as_deref().map_or(Ok(()), check_writable)?;
    let ((project, suite), output) = (args.shared.run(&args.target, job, args.fresh, console)?, &args.shared.output);
    args.sarif.as_ref().map_or(Ok(()), |path| suite.write_sarif(path, &project, output.write))?;

    if args.check && !output.json {
        console.print(&format!("{}\n", suite.summary))?;
    } else {
        output.conclude(&suite.summary, &suite.changes, console)?;
    }
    let is_failure = args.check && suite.untested().next().is_some();
    if is_failure {
        let since = args.since.as_ref().map(|revision| format!(" --since {revision}")).unwrap_or_default();
        console.notice(&format!(
            "`exlong-gen suite --write{since}` looks for these tests; `// exlong-gen: ignore` leaves a statement out"
        ));
    } else if !args.check && suite.changes.paths().is_empty() {
        console.notice("there is no test to add");
    }
    suite.fail_if_crashed().map(|()| if is_failure { Outcome::SomeFailed } else { Outcome::Done })
}
