//! `mine`: a data set from projects' own tests.

use std::path::PathBuf;
use std::time::Duration;

use clap::Args;
use exlong_gen::batch::local_file;
use exlong_gen::dataset::{self, Row, Split};
use exlong_gen::mine::{self, Job, View};
use exlong_gen::{Config, Context, Error, Result};

use super::checking::seconds;
use super::interrupt::Interrupt;
use super::options::WeightsArgs;
use super::{Console, Outcome, choices};

#[derive(Args)]
pub(super) struct MineArgs {
    /// The projects' folders [default: .]
    #[arg(value_name = "PROJECT")]
    projects: Vec<PathBuf>,

    /// The same, as the other commands take it
    #[arg(long, value_name = "DIR", help_heading = "What")]
    project: Vec<PathBuf>,

    /// Instead of mining, write the prompts of these rows again, or those of one of exLong's raw sets
    #[arg(long, value_name = "FILE|DIR", conflicts_with_all = ["projects", "project", "view"], help_heading = "What")]
    import: Option<PathBuf>,

    /// What gets a row
    #[arg(long, value_parser = choices::view(), default_value = "developer", help_heading = "What")]
    view: View,

    #[command(flatten)]
    prompts: PromptArgs,

    #[command(flatten)]
    model: WeightsArgs,

    /// Build and run nothing: take every trace from the call graph
    #[arg(long, help_heading = "Checking")]
    no_verify: bool,

    /// Compile and run against these jars and folders, instead of asking Maven or Gradle
    #[arg(long, help_heading = "Checking")]
    classpath: Option<String>,

    #[command(flatten)]
    env: super::checking::EnvArgs,

    /// Stop running a project's tests after this time; the rest get traces from the call graph
    #[arg(long, value_name = "SECONDS", value_parser = seconds, help_heading = "Checking")]
    time_limit: Option<Duration>,

    /// The file of rows, or with --split their folder [default: standard output]
    #[arg(short, long, value_name = "PATH", help_heading = "Output")]
    output: Option<PathBuf>,

    /// Share the projects out among train.jsonl, valid.jsonl and test.jsonl, as in 80,10,10
    #[arg(long, value_name = "TRAIN,VALID,TEST", requires = "output", help_heading = "Output")]
    split: Option<Split>,

    /// Picks the split
    #[arg(long, value_name = "N", default_value_t = 0, help_heading = "Output")]
    seed: u64,

    /// Rows are JSON Lines with or without this
    #[arg(long, hide = true)]
    json: bool,
}

#[derive(Args)]
#[command(next_help_heading = "Prompts")]
struct PromptArgs {
    /// Name the test in its prompt
    #[arg(long)]
    with_name: bool,

    /// What a prompt shows beside the method [default: full]
    #[arg(long, value_parser = choices::context())]
    context: Option<Context>,

    /// Up to N rows for each example, each with another related test
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = clap::value_parser!(u8).range(1..))]
    related: u8,

    /// Give all the rows of an example the same related test
    #[arg(long, requires = "related")]
    same_related: bool,

    /// Shorten prompts to this many tokens [default: the model's budget]
    #[arg(long, value_name = "N")]
    prompt_tokens: Option<usize>,

    /// Take the context from this settings file; the flag wins over it
    #[arg(long, value_name = "FILE.toml")]
    config: Option<PathBuf>,
}

pub(super) fn run(args: &MineArgs, console: &Console) -> Result<Outcome> {
    let (progress, prompts) = (console.progress(), &args.prompts);
    let config = prompts.config.as_ref().map(Config::read).transpose()?.unwrap_or_default();
    let mut projects = [args.projects.as_slice(), &args.project].concat();
    projects.extend((projects.is_empty() && args.import.is_none()).then(|| ".".into()));
    args.split.filter(|_| args.import.is_none()).map(|split| split.check(projects.len())).transpose()?;
    if let Some(output) =
        args.output.as_ref().filter(|output| output.exists() && output.is_dir() != args.split.is_some())
    {
        return Err(Error::input(format!("cannot write to {}", output.display()))
            .with_hint("-o names a file, and with --split a folder"));
    }

    let job = Job {
        projects,
        import: args.import.as_ref().map(|source| local_file(source, &progress)).transpose()?,
        view: args.view,
        context: prompts.context.or(config.context).unwrap_or_default(),
        with_name: prompts.with_name,
        related: prompts.related.into(),
        same_related: prompts.same_related,
        prompt_tokens: prompts.prompt_tokens,
        no_verify: args.no_verify,
        classpath: args.classpath.clone(),
        env: args.env.variables(),
        time_limit: args.time_limit,
    };
    let mined = mine::mine(&job, &args.model.options(), Interrupt::install().defer(), &progress)?;
    args.deliver(&mined.rows, console)?;
    mined.failure.map_or(Ok(Outcome::Done), Err)
}

impl MineArgs {
    fn deliver(&self, rows: &[Row], console: &Console) -> Result<()> {
        match (&self.output, self.split) {
            (None, _) => rows.iter().try_for_each(|row| console.print_json(row)),
            (Some(file), None) => dataset::write(file, rows),
            (Some(folder), Some(split)) => split.apply(rows, self.seed)?.into_iter().try_for_each(|(part, rows)| {
                let file = folder.join(format!("{part}.jsonl"));
                console.notice(&format!("{}: {} rows", file.display(), rows.len()));
                dataset::write(&file, rows)
            }),
        }
    }
}
