//! `join`: one output from the shards of a batch.

use std::path::PathBuf;

use clap::Args;
use exlong_gen::batch::{Input, Shards};
use exlong_gen::{Error, Result};

use super::Outcome;
use super::batch::to_file_or_stdout;
use super::console::Console;

#[derive(Args)]
pub(super) struct JoinArgs {
    /// The shards' outputs or journals, in any order
    #[arg(value_name = "SHARD", required = true)]
    shards: Vec<PathBuf>,

    /// The output; - is stdout
    #[arg(short, long, value_name = "OUT.jsonl", default_value = "-")]
    output: PathBuf,

    /// The batch's input, so that missing rows are named by id too
    #[arg(long, value_name = "IN.jsonl")]
    input: Option<PathBuf>,

    /// Write the rows that there are, even if some are missing
    #[arg(long)]
    partial: bool,
}

pub(super) fn run(args: &JoinArgs, console: &Console) -> Result<Outcome> {
    let shards = Shards::open(&args.shards)?;
    let input = args.input.as_deref().map(|input| Input::open(input, &console.progress())).transpose()?;
    let survey = shards.survey()?;
    let (missing, names) = (survey.missing(), shards.name_missing(&survey, input.as_ref())?);
    if missing > 0 {
        let message =
            format!("{missing} of {} rows are missing, counting from row 0\n  {}", survey.rows, names.join("\n  "));
        let partial = if args.partial { "" } else { "; --partial joins the rows that there are" };
        console.error(
            &Error::input(message)
                .with_hint(format!("run those shards again, and they go on where they stopped{partial}")),
        );
    }
    if missing == 0 || args.partial {
        to_file_or_stdout(&args.output, console, |output| shards.write(output, input.as_ref()))?;
        console.notice(&format!("joined {} rows, {} failed", survey.rows - missing, survey.failed));
    }
    Ok(if missing + survey.failed > 0 { Outcome::SomeFailed } else { Outcome::Done })
}
