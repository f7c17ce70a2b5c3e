//! Arguments and printing, a file for each command.

mod batch;
mod bench;
mod check_gpu;
mod check_tests;
mod checking;
mod choices;
mod completions;
mod console;
mod cover;
mod decoding;
mod doctor;
mod endpoint;
mod eval;
mod interrupt;
mod java_tests;
mod join;
mod logits;
mod merge;
mod mine;
mod models;
mod options;
mod prompt;
mod query;
mod serve;
mod settings;
mod suite;
mod targets;
mod train;
mod write;

use std::process::ExitCode;

use clap::parser::ValueSource;
use clap::{ArgMatches, CommandFactory, FromArgMatches, Parser, Subcommand};
use exlong_gen::{ErrorKind, ProjectSettings, Result};

use console::Console;

/// Writes and verifies tests with a model that runs on this machine: Java tests for the throw statements that nobody
/// tests, and pytest tests that raise coverage. With no command, it writes one Java test.
#[derive(Parser)]
#[command(name = "exlong-gen", version, arg_required_else_help = true, after_help = decoding::OWN_DEFAULTS)]
#[command(
    override_usage = "exlong-gen --method <METHOD> --exception <EXCEPTION> [OPTIONS]\n       exlong-gen <COMMAND>"
)]
struct Cli {
    #[command(subcommand)]
    command: Option<Command>,

    #[command(flatten)]
    write: write::WriteArgs,

    /// Say more about what is happening
    #[arg(short, long, global = true, conflicts_with = "quiet", help_heading = "Output")]
    verbose: bool,

    /// Print only results and errors
    #[arg(short, long, global = true, help_heading = "Output")]
    quiet: bool,
}

#[derive(Subcommand)]
enum Command {
    /// Write a verified Java test for each throw statement that has none
    #[command(after_help = decoding::OWN_DEFAULTS)]
    Suite(suite::SuiteArgs),
    /// Write pytest tests that cover Python code and kill its mutants, or repair failing ones
    #[command(after_help = decoding::OWN_DEFAULTS)]
    Cover(cover::CoverArgs),
    /// List each throw statement with its entry methods, stacks and guards
    Targets(targets::TargetsArgs),
    /// Print the exact prompt for one throw
    Prompt(prompt::PromptArgs),
    /// Generate for each prompt of a file; a run that was stopped goes on where it was
    Batch(batch::BatchArgs),
    /// Join the shards of a batch, and name any missing rows
    Join(join::JoinArgs),
    /// Serve a model to other programs, with OpenAI's API
    Serve(serve::ServeArgs),
    /// Turn the exceptional tests of Java projects into a data set
    Mine(mine::MineArgs),
    /// Train a LoRA adapter on rows of prompts and answers; a run that was stopped goes on where it was
    Train(train::TrainArgs),
    /// Score generated tests with exLong's metrics, and compare runs
    Eval(eval::EvalArgs),
    /// List the presets and what is cached, fetch a model, or clear the caches
    Models(models::ModelsArgs),
    /// Write a base model and its adapter as one checkpoint that transformers loads
    Merge(merge::MergeArgs),
    /// Measure prefill and decode speed on this machine
    Bench(bench::BenchArgs),
    /// Compare every CUDA kernel with its reference
    CheckGpu(check_gpu::CheckGpuArgs),
    /// Say what is usable on this machine, and how to mend the rest
    Doctor(doctor::DoctorArgs),
    /// Print the script that completes this command in a shell
    Completions(completions::CompletionsArgs),
    #[command(hide = true)]
    Logits(logits::LogitsArgs),
    #[command(hide = true)]
    CheckTests(check_tests::CheckTestsArgs),
}

/// How a command that ran to its end went.
enum Outcome {
    Done,
    /// A requested test failed its checks, a checked target has no test, or a row of a batch failed.
    SomeFailed,
}

/// Reads the command line again, with the project's settings as its defaults.
fn with_settings(matches: &ArgMatches, console: &Console) -> Result<(Cli, Option<ProjectSettings>)> {
    let found = settings::find(matches)?;
    let again = found.as_ref().map(|found| settings::as_defaults(found, program(), matches)).transpose()?;
    found.iter().for_each(|found| console.notice(&format!("using the settings in {}", found.file.display())));
    let cli = Cli::from_arg_matches(again.map(clap::Command::get_matches).as_ref().unwrap_or(matches));
    Ok((cli.unwrap_or_else(|error| error.exit()), found))
}

fn run(matches: &ArgMatches, console: &Console) -> Result<Outcome> {
    let (cli, settings) = with_settings(matches, console)?;
    match cli.command {
        Some(Command::Suite(args)) => suite::run(&args, settings.as_ref(), console),
        Some(Command::Cover(args)) => cover::run(&args, settings.as_ref(), console),
        Some(Command::Targets(args)) => targets::run(&args, settings.as_ref(), console),
        Some(Command::Prompt(args)) => prompt::run(&args, console),
        Some(Command::Batch(args)) => batch::run(&args, console),
        Some(Command::Serve(args)) => serve::run(&args, console),
        Some(Command::Mine(args)) => mine::run(&args, console),
        Some(Command::Train(args)) => train::run(&args, console),
        Some(Command::Eval(args)) => eval::run(&args, console),
        Some(Command::Join(args)) => join::run(&args, console),
        Some(Command::CheckGpu(args)) => check_gpu::run(&args, console),
        Some(Command::Logits(args)) => logits::run(&args, console),
        Some(Command::CheckTests(args)) => check_tests::run(&args, console),
        Some(Command::Bench(args)) => bench::run(&args, console),
        Some(Command::Merge(args)) => merge::run(&args, console),
        Some(Command::Models(args)) => models::run(&args, console),
        Some(Command::Doctor(args)) => doctor::run(&args, console),
        Some(Command::Completions(args)) => completions::run(&args, console),
        None => write::run(&cli.write, console),
    }
}

/// So that `--threads -1` is a bad value of that flag, and not an unknown flag.
fn with_negative_values(command: clap::Command) -> clap::Command {
    let allow = |flag: clap::Arg| {
        let takes_values = flag.get_action().takes_values();
        flag.allow_negative_numbers(takes_values)
    };
    command.mut_args(allow).mut_subcommands(with_negative_values)
}

fn program() -> clap::Command {
    with_negative_values(Cli::command())
}

/// Only `-v` and `-q` may come before a command: any other flag there is the default command's, and would be ignored.
fn parse() -> ArgMatches {
    let mut program = program();
    let matches = program.get_matches_mut();
    let is_given = |flag: &&clap::Arg| matches.value_source(flag.get_id().as_str()) == Some(ValueSource::CommandLine);
    // A command's global flag shows among the matches here too.
    let command = matches.subcommand_name().and_then(|name| program.find_subcommand(name));
    let all = program.get_arguments().chain(command.into_iter().flat_map(clap::Command::get_arguments));
    let global: Vec<_> = all.filter(|flag| flag.is_global_set()).map(clap::Arg::get_id).collect();
    let own = program.get_arguments().filter(|flag| !global.contains(&flag.get_id()));
    let misplaced = own.filter(is_given).find_map(|flag| flag.get_long()).map(str::to_owned);
    if let Some((flag, command)) = misplaced.zip(matches.subcommand_name()) {
        program.error(clap::error::ErrorKind::ArgumentConflict, format!("put --{flag} after '{command}'")).exit();
    }
    matches
}

/// The whole program.
pub fn main() -> ExitCode {
    let matches = parse();
    let console = Console::new(matches.get_flag("verbose"), matches.get_flag("quiet"));
    ExitCode::from(match run(&matches, &console) {
        Ok(Outcome::Done) => 0,
        Ok(Outcome::SomeFailed) => 1,
        Err(error) => {
            console.error(&error);
            match error.kind() {
                ErrorKind::Input => 2,
                ErrorKind::Interrupted => 130,
                _ => 3,
            }
        }
    })
}
