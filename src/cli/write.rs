//! The default command: one test for one throw statement.

use exlong_base::{Error, Result};

use super::java_tests::JavaTestArgs;
use super::query::TestArgs;
use super::{Console, Outcome};
use crate::{GeneratedTest, Origin, Status};

#[derive(clap::Args)]
pub(super) struct WriteArgs {
    #[command(flatten)]
    test: TestArgs,

    #[command(flatten)]
    shared: JavaTestArgs,
}

pub(super) fn run(args: &WriteArgs, console: &Console) -> Result<Outcome> {
    let (checking, budget) = args.shared.start()?;
    let project = args.test.target.open(&console.progress())?;
    let plan = project.plan_for_one(&args.test.query(), checking)?;
    let findings = args.shared.run(&project, plan, None, &budget, console)?;

    let GeneratedTest { target, status, origin, model, source, test_file, reason, .. } = &findings.results[0];
    if !args.shared.output.json && test_file.is_none() {
        console.print(source)?;
    }
    let (place, reason) = (format!("{}:{}", target.file, target.line), reason.as_deref().unwrap_or_default());
    let writer = match origin {
        Origin::Solver => "the solver".into(),
        Origin::Repair => format!("{model}, after repair,"),
        _ => model.clone(),
    };
    match status {
        Status::Verified => console.notice(&format!("verified: {writer} wrote this test for {place}")),
        Status::Unchecked => console.notice(&format!("unchecked: {writer} wrote this test for {place}; {reason}")),
        _ => {
            let what = if source.is_empty() { "no test" } else { "no verified test" };
            console.error(&Error::input(format!("{}: {writer} wrote {what} for {place}: {reason}", status.name())));
            return Ok(Outcome::SomeFailed);
        }
    }
    test_file.iter().for_each(|file| console.notice(&format!("it is now in {file}")));
    findings.fail_if_crashed().map(|()| Outcome::Done)
}
