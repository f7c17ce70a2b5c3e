//! `exlong-gen train`

use std::path::PathBuf;
use std::time::{Duration, Instant};

use clap::Args;
use exlong_gen::Result;
use exlong_gen::train::{Budget, Job, Recipe, Record, Training};
use indicatif::HumanDuration;

use super::Outcome;
use super::console::Console;
use super::interrupt::Interrupt;
use super::options::ModelArgs;

/// Steps that end within this long of the last line get none, unless `-v` asks.
const QUIET_TIME: Duration = Duration::from_secs(5);

#[derive(Args)]
#[command(mut_arg("adapter", |arg| arg.help("A LoRA adapter to go on from [default: none]")))]
#[command(mut_arg("precision", |arg| arg.help("How the frozen weights are held; auto is q8 on the CPU, and bf16 on a GPU")))]
pub(super) struct TrainArgs {
    /// Rows with `instruction` and `output`: a file, or hf://datasets/ORG/NAME[@REV]/PATH
    #[arg(value_name = "ROWS.jsonl")]
    rows: PathBuf,

    /// The folder for the adapter and its checkpoint
    #[arg(short, long, value_name = "DIR")]
    output: PathBuf,

    /// Rows for the validation loss [default: 5% of ROWS, held back]
    #[arg(long, value_name = "ROWS.jsonl")]
    validation: Option<PathBuf>,

    /// Save and stop after the step in which this time runs out; the same command goes on
    #[arg(long, value_name = "SECONDS")]
    time_limit: Option<u64>,

    #[command(flatten)]
    recipe: RecipeArgs,

    #[command(flatten)]
    model: ModelArgs,

    /// Print each step as a JSON line
    #[arg(long, help_heading = "Output")]
    json: bool,
}

#[derive(Args)]
#[command(next_help_heading = "Recipe")]
struct RecipeArgs {
    /// A recipe, such as those of configs/train; a flag wins over it [default: exLong's]
    #[arg(long, value_name = "FILE.toml")]
    config: Option<PathBuf>,

    /// The rank of each low-rank change [default: 32]
    #[arg(long, value_name = "N")]
    rank: Option<usize>,

    /// Passes over the rows [default: 3]
    #[arg(long, value_name = "N")]
    epochs: Option<usize>,

    /// Updates, instead of a number of epochs
    #[arg(long, value_name = "N", conflicts_with = "epochs")]
    steps: Option<usize>,

    /// Rows whose gradients are accumulated for one update [default: 8]
    #[arg(long, value_name = "N")]
    batch: Option<usize>,

    /// The peak of the cosine schedule [default: 0.0002]
    #[arg(long, value_name = "RATE")]
    learning_rate: Option<f64>,

    /// Longer rows are left out [default: 4096]
    #[arg(long, value_name = "N")]
    max_tokens: Option<usize>,

    /// For the start, the order, the split and dropout [default: 0]
    #[arg(long, value_name = "N")]
    seed: Option<u64>,
}

impl RecipeArgs {
    fn resolve(&self) -> Result<Recipe> {
        let mut recipe = self.config.as_deref().map(Recipe::read).transpose()?.unwrap_or_default();
        recipe.rank = self.rank.unwrap_or(recipe.rank);
        recipe.epochs = self.epochs.unwrap_or(recipe.epochs);
        recipe.steps = self.steps.or(recipe.steps.filter(|_| self.epochs.is_none()));
        recipe.batch = self.batch.unwrap_or(recipe.batch);
        recipe.learning_rate = self.learning_rate.unwrap_or(recipe.learning_rate);
        recipe.max_tokens = self.max_tokens.unwrap_or(recipe.max_tokens);
        recipe.seed = self.seed.unwrap_or(recipe.seed);
        Ok(recipe)
    }
}

pub(super) fn run(args: &TrainArgs, console: &Console) -> Result<Outcome> {
    let interrupt = Interrupt::install();
    let mut budget = Budget::new(args.time_limit.map(Duration::from_secs), Default::default());
    let (options, recipe) = (args.model.options(), args.recipe.resolve()?);
    let job = Job { rows: &args.rows, validation: args.validation.as_deref(), output: &args.output, options, recipe };
    let mut training = Training::open(job, &console.progress())?;
    if training.done() > 0 {
        console.notice(&format!("the checkpoint is at step {} of {}", training.done(), training.steps()));
    }

    budget.cancel = interrupt.defer().clone();
    let (mut shown, mut pace) = (None::<Instant>, Pace::default());
    let outcome = training.run(&budget, |record| {
        pace.add(record);
        let is_notable = record.validation_loss.is_some() || record.step == record.steps;
        if console.verbose || is_notable || shown.is_none_or(|shown| shown.elapsed() > QUIET_TIME) {
            console.notice(&line(record, &pace));
            shown = Some(Instant::now());
        }
        if args.json { console.print_json(record) } else { Ok(()) }
    });
    let (done, steps, folder) = (training.done(), training.steps(), args.output.display());
    if done == steps && outcome.is_ok() {
        let model = args.model.options().model.map(|model| format!("--model {model} ")).unwrap_or_default();
        console.notice(&format!("wrote the adapter to {folder}; use it with {model}--adapter {folder}"));
    } else if budget.is_spent() {
        console.notice(&format!("stopped after step {done} of {steps}; the same command goes on from there"));
    }
    outcome.map(|()| Outcome::Done)
}

/// Of this run's steps. One alone says little, since rows differ in length.
#[derive(Default)]
struct Pace {
    steps: usize,
    seconds: f64,
}

impl Pace {
    fn add(&mut self, record: &Record) {
        self.steps += usize::from(record.tokens > 0);
        self.seconds += record.seconds;
    }
}

fn line(record: &Record, pace: &Pace) -> String {
    let mut parts = Vec::new();
    parts.extend(record.loss.map(|loss| format!("loss {loss:.4}")));
    parts.extend(record.validation_loss.map(|loss| format!("validation loss {loss:.4}")));
    if record.tokens > 0 {
        parts.push(format!("{:.0} tokens/s", record.tokens as f64 / record.seconds));
        let left = Duration::from_secs_f64(pace.seconds / pace.steps as f64 * (record.steps - record.step) as f64);
        parts.extend((record.step < record.steps).then(|| format!("about {} left", HumanDuration(left))));
    }
    format!("step {}/{}: {}", record.step, record.steps, parts.join(", "))
}
