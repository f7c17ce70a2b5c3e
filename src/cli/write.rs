//! The default command: one test for one throw statement.

use exlong_gen::{Error, GeneratedTest, Job, Origin, Result, Status};

use super::java_tests::JavaTestArgs;
use super::query::TestArgs;
use super::{Console, Outcome};

#[derive(clap::Args)]
pub(super) struct WriteArgs {
    #[command(flatten)]
    test: TestArgs,

    #[command(flatten)]
    shared: JavaTestArgs,
}

pub(super) fn run(args: &WriteArgs, console: &Console) -> Result<Outcome> {
    let job = Job { query: args.test.query(), single: true, ..Job::default() };
    let (_, suite) = args.shared.run(&args.test.target, job, false, console)?;

    let GeneratedTest { target, status, origin, model, source, test_file, reason, .. } = &suite.tests[0];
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
    suite.fail_if_crashed().map(|()| Outcome::Done)
}
