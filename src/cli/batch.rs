//! `batch`: offline generation over a file of prompts.

use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::time::Instant;

use clap::Args;
use exlong_gen::batch::{Batch, Format, Input, Options, Tally, is_method_end};
use exlong_gen::{Decoding, Device, Engine, Error, Result, Shard, Statistics};
use indicatif::{HumanCount, HumanDuration, ProgressBar, ProgressFinish, ProgressStyle};

use super::console::{Console, LOG_INTERVAL};
use super::decoding::DecodingArgs;
use super::endpoint::AnyModelArgs;
use super::interrupt::Interrupt;
use super::{Outcome, choices};

#[derive(Args)]
pub(super) struct BatchArgs {
    /// Rows with `prompt` or `instruction`: a JSON Lines file, - for stdin, or hf://datasets/ORG/NAME/PATH
    #[arg(value_name = "IN.jsonl")]
    input: PathBuf,

    /// The output. A run that was stopped goes on from OUT.jsonl.journal; - is stdout, and keeps no journal
    #[arg(short, long, value_name = "OUT.jsonl", default_value = "-")]
    output: PathBuf,

    /// The layout of the output
    #[arg(long, value_parser = choices::format(), default_value = "jsonl")]
    format: Format,

    /// Also stop at the closing brace of the Java test method
    #[arg(long)]
    stop_at_method_end: bool,

    /// Run part I of N, counted from 0 [default: this task of a Slurm job array, else all]
    #[arg(long, value_name = "I/N")]
    shard: Option<Shard>,

    /// Start again, replacing the output and its journal
    #[arg(long)]
    overwrite: bool,

    /// The output is JSON Lines in any case
    #[arg(long, hide = true)]
    json: bool,

    #[command(flatten)]
    model: AnyModelArgs,

    #[command(flatten)]
    decoding: DecodingArgs,
}

pub(super) fn run(args: &BatchArgs, console: &Console) -> Result<Outcome> {
    let chosen = args.decoding.resolve()?;
    let decoding = chosen.decoding.over(Decoding::default())?;
    if chosen.context.is_some() {
        console.notice("the context setting has no effect here: batch sends each prompt as it stands");
    }
    if args.format == Format::Exlong && decoding.samples > 1 {
        console
            .notice("each sample gets its own line; exLong's evaluation expects one line for each row of its data set");
    }
    let shard = match args.shard {
        Some(shard) => shard,
        None => Shard::from_slurm(|name| std::env::var(name).ok())?
            .inspect(|shard| console.notice(&format!("running shard {shard}, as a task of a Slurm job array")))
            .unwrap_or(Shard::WHOLE),
    };
    let stop = args.stop_at_method_end.then_some(is_method_end as _);
    let options = Options { decoding, format: args.format, shard, stop, overwrite: args.overwrite };

    let (progress, endpoint) = (console.progress(), args.model.endpoint()?);
    let interrupt = Interrupt::install();
    let input = Input::open(&args.input, &progress)?;
    if input.count == 0 {
        console.notice("the input has no rows");
    }
    let tally = to_file_or_stdout(&args.output, console, |output| {
        let batch = Batch::claim(input, output, options, &progress)?;
        if let Some(endpoint) = &endpoint {
            let mut model = endpoint.connect(&progress)?;
            let mut meter = Meter::new(console, &format!("{} at {}", model.model_name(), endpoint.url()));
            let tally = batch.run_with(&mut *model, interrupt.defer(), |tally| meter.show(tally, None));
            return tally.inspect(|tally| meter.summarise(tally, None));
        }
        let mut engine = Engine::load(&args.model.local.options(), &progress)?;
        let mut meter = Meter::new(console, &describe(&engine));
        let tally = batch.run(&mut engine, interrupt.defer(), |tally, engine| meter.show(tally, Some(engine)));
        match &tally {
            Ok(tally) => meter.summarise(tally, Some(&engine.statistics())),
            // Dropping it would wait for the step that is running, which for a large model on a CPU is long.
            Err(_) if engine.description().device == Device::Cpu => std::mem::forget(engine),
            Err(_) => {}
        }
        tally
    })?;
    Ok(if tally.failed > 0 { Outcome::SomeFailed } else { Outcome::Done })
}

/// Gives `write` the path, or for `-` a scratch file that is printed afterwards.
pub(super) fn to_file_or_stdout<T>(
    path: &Path,
    console: &Console,
    write: impl FnOnce(&Path) -> Result<T>,
) -> Result<T> {
    if path != "-" && path != "/dev/stdout" {
        return write(path);
    }
    let folder = exlong_gen::internal::Scratch::new()?;
    let path = folder.path().join("output.jsonl");
    let value = write(&path).map_err(|error| match error.kind() {
        exlong_gen::ErrorKind::Interrupted => {
            error.with_hint("with -o FILE, finished rows are kept and a run can go on")
        }
        _ => error,
    })?;
    let failed = |error| Error::io("read", &path, error);
    for line in BufReader::new(std::fs::File::open(&path).map_err(failed)?).lines() {
        console.print(&(line.map_err(failed)? + "\n"))?;
    }
    Ok(value)
}

fn describe(engine: &Engine) -> String {
    let description = engine.description();
    let copies = if engine.replicas() > 1 { format!(", {} replicas", engine.replicas()) } else { String::new() };
    let (name, precision) = (engine.model_name(), description.precision);
    format!("{name} at {precision} on {} ({}{copies})", description.device, description.kernel)
}

/// The progress bar and the closing summary.
struct Meter<'a> {
    console: &'a Console,
    bar: ProgressBar,
    began: Instant,
    logged: Option<Instant>,
}

impl<'a> Meter<'a> {
    fn new(console: &'a Console, model: &str) -> Self {
        console.notice(model);
        let bar = if console.is_interactive() { ProgressBar::no_length() } else { ProgressBar::hidden() };
        let style = ProgressStyle::with_template("{wide_bar} {msg}").expect("the template is valid");
        Self {
            console,
            bar: bar.with_style(style).with_finish(ProgressFinish::AndClear),
            began: Instant::now(),
            logged: None,
        }
    }

    fn show(&mut self, tally: &Tally, engine: Option<&Engine>) {
        if self.logged.is_none() && tally.from_earlier_runs > 0 {
            self.console.notice(&format!("going on from {} of {} rows", tally.from_earlier_runs, tally.rows));
        }
        let (elapsed, fresh) = (self.began.elapsed(), tally.finished - tally.from_earlier_runs);
        let mut line = format!("{}/{} rows", tally.finished, tally.rows);
        if let Some(engine) = engine {
            let rate = engine.statistics().output_tokens as f64 / elapsed.as_secs_f64().max(1e-3);
            line += &format!(", {rate:.0} tokens/s");
        }
        if fresh > 0 {
            line += &format!(
                ", {} left",
                HumanDuration(elapsed.mul_f64((tally.rows - tally.finished) as f64 / fresh as f64))
            );
        }
        let logged = self.logged.get_or_insert(self.began);
        if self.bar.is_hidden() && logged.elapsed() >= LOG_INTERVAL {
            *logged = Instant::now();
            self.console.notice(&line);
        }
        self.bar.set_length(tally.rows);
        self.bar.set_position(tally.finished);
        self.bar.set_message(line);
    }

    fn summarise(&self, tally: &Tally, statistics: Option<&Statistics>) {
        self.bar.finish_and_clear();
        for error in &tally.errors {
            self.console.error(&Error::input(error));
        }
        let seconds = self.began.elapsed().as_secs_f64();
        let Tally { rows, from_earlier_runs, failed, .. } = tally;
        self.console
            .notice(&format!("rows: {rows} in {seconds:.1} s, {from_earlier_runs} from earlier runs, {failed} failed"));
        let Some(statistics) = statistics else { return };
        let share =
            |part: u64, whole: u64| format!("{} ({:.0}%)", HumanCount(part), 100.0 * part as f64 / whole.max(1) as f64);
        let Statistics { prompt_tokens, prefix_hits, output_tokens, drafted, accepted, preemptions, .. } = *statistics;
        let rate = output_tokens as f64 / seconds;
        let lines = [
            format!("prompt tokens: {}, prefix hits {}", HumanCount(prompt_tokens), share(prefix_hits, prompt_tokens)),
            format!("output tokens: {}, {rate:.1} a second", HumanCount(output_tokens)),
            format!("draft tokens: {}, accepted {}", HumanCount(drafted), share(accepted, drafted)),
        ];
        self.console.notice(&lines.join("\n"));
        if self.console.verbose {
            let Statistics { steps, mixed_steps, rows, scheduling, .. } = *statistics;
            self.console.notice(&format!(
                "steps: {steps}, {mixed_steps} mixed, {rows} rows, {preemptions} pre-emptions, {scheduling:.1?} of scheduling"
            ));
        }
    }
}
