//! `mine`: a data set from projects' own tests.

use std::collections::HashSet;
use std::path::PathBuf;
use std::time::Duration;

use clap::Args;
use exlong_base::{Budget, Error, ErrorKind, Result};

use super::checking::seconds;
use super::decoding::DecodingArgs;
use super::interrupt::Interrupt;
use super::options::WeightsArgs;
use super::{Console, Outcome};
use crate::dataset::{Mined, Row, Split, View};
use crate::java::{Observations, Prompting, import};
use crate::model::{Model, PromptFormat, Settings};
use crate::{Context, Project};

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
    #[arg(long, value_enum, default_value_t, help_heading = "What")]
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
    #[arg(long, value_enum)]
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
    let context = prompts.context.unwrap_or(DecodingArgs::context_in(prompts.config.clone())?);
    let folders = args.folders()?;
    args.split.filter(|_| args.import.is_none()).map(|split| split.check(folders.len())).transpose()?;
    if let Some(output) =
        args.output.as_ref().filter(|output| output.exists() && output.is_dir() != args.split.is_some())
    {
        return Err(Error::input(format!("cannot write to {}", output.display()))
            .with_hint("-o names a file, and with --split a folder"));
    }

    let outline = Model::outline(&args.model.options(), &progress)?;
    let tokenizer = match outline.tokenizer {
        Ok(tokenizer) => Some(tokenizer),
        // Without its template the rows would suit no model.
        Err(error) if outline.settings.prompt_format == PromptFormat::Chat => return Err(error),
        Err(error) => {
            console
                .notice(&format!("lengths are estimated, since the tokenizer cannot be had: {}", error.with_causes()));
            None
        }
    };
    let prompt_tokens = prompts.prompt_tokens.unwrap_or(outline.settings.prompt_tokens);
    let prompting = Prompting {
        context,
        with_name: prompts.with_name,
        related: prompts.related.into(),
        same_related: prompts.same_related,
        settings: &Settings { prompt_tokens, ..outline.settings },
        tokenizer: tokenizer.as_deref(),
    };

    let mut rows = Vec::new();
    let mut add = |name: &str, mined: Mined| {
        mined.skipped.iter().for_each(|(name, skip)| progress.detail(format!("leaving out {name}: {}", skip.reason())));
        console.notice(&format!("{name}: {}", mined.summary()));
        rows.extend(mined.rows);
    };
    let (mut seen, mut failure) = (HashSet::new(), None);
    if let Some(source) = &args.import {
        add(&source.display().to_string(), import(source, &prompting, &progress)?);
    }
    for folder in &folders {
        let project = Project::open(folder, &progress)?;
        // One project that does not build should not cost the rows of the others.
        let observations = match args.observe(&project) {
            Err(error) if error.kind() == ErrorKind::Environment => {
                console.notice(&format!("{}: taking traces from the call graph, since {error}", project.name()));
                failure.get_or_insert(error);
                Observations::default()
            }
            outcome => outcome?,
        };
        add(&project.name(), project.mine(args.view, &observations, &prompting, &mut seen));
    }
    args.deliver(&rows, console)?;
    failure.map_or(Ok(Outcome::Done), Err)
}

impl MineArgs {
    fn folders(&self) -> Result<Vec<PathBuf>> {
        let mut folders = [self.projects.as_slice(), &self.project].concat();
        if folders.is_empty() && self.import.is_none() {
            folders.push(".".into());
        }
        let mut names = HashSet::new();
        for folder in &folders {
            let full = folder.canonicalize().map_err(|error| Error::io("open the project", folder, error))?;
            let name = full.file_name().unwrap_or_default().to_string_lossy().into_owned();
            if !names.insert(name.clone()) {
                return Err(Error::input(format!("two projects are called {name}"))
                    .with_hint("rows name a project by its folder, so rename one"));
            }
        }
        Ok(folders)
    }

    fn observe(&self, project: &Project) -> Result<Observations> {
        if self.no_verify {
            return Ok(Observations::default());
        }
        project.observe(
            self.classpath.as_deref(),
            &self.env.variables(),
            &Budget::new(self.time_limit, Interrupt::install().defer().clone()),
        )
    }

    fn deliver(&self, rows: &[Row], console: &Console) -> Result<()> {
        match (&self.output, self.split) {
            (None, _) => rows.iter().try_for_each(|row| console.print_json(row)),
            (Some(file), None) => exlong_base::json_rows::write(file, rows),
            (Some(folder), Some(split)) => split.apply(rows, self.seed)?.into_iter().try_for_each(|(part, rows)| {
                let file = folder.join(format!("{part}.jsonl"));
                console.notice(&format!("{}: {} rows", file.display(), rows.len()));
                exlong_base::json_rows::write(&file, rows)
            }),
        }
    }
}
