//! Prints the rows that the built-in adapter is trained on, or a model's scores on such tasks. `benches/` runs it:
//! `cargo run --release --example training_rows -- --help`.

use std::path::PathBuf;

use clap::Parser;
use exlong_gen::{Context, DecodingChoices, Generator, ModelOptions, Progress, Project, Result, Session};
use exlong_java::training_rows::Sample;

#[derive(Parser)]
struct Arguments {
    /// A project in Maven's layout
    #[arg(long)]
    project: PathBuf,

    /// Its libraries, with JUnit 4
    #[arg(long)]
    classpath: String,

    /// How many throws to take, in a fixed random order
    #[arg(long)]
    throws: usize,

    /// Print this model's test for each throw and its status, instead of rows for `train`
    #[arg(long)]
    model: Option<String>,

    #[arg(long)]
    adapter: Option<String>,

    #[arg(long)]
    threads: Option<usize>,

    #[arg(long)]
    temperature: Option<f32>,

    #[arg(long)]
    samples: Option<usize>,

    #[arg(long, default_value = "full", value_parser = |word: &str| serde_json::from_value::<Context>(word.into()))]
    context: Context,
}

fn print(row: impl serde::Serialize) -> Result<()> {
    println!("{}", serde_json::to_string(&row).expect("a row is JSON"));
    Ok(())
}

fn main() -> Result<()> {
    let Arguments { project, classpath, throws, model, adapter, threads, temperature, samples, context } =
        Arguments::parse();
    let progress = Progress::default();
    let project = Project::open(project, &progress)?;
    let mut sample = Sample::start(&project, &classpath, throws)?;
    if model.is_none() {
        return sample.rows(print);
    }
    let options = ModelOptions { model, adapter, threads, ..ModelOptions::default() };
    let mut generator = Generator::new(Session::new(options, &progress));
    generator.session.decoding = DecodingChoices { temperature, samples, ..Default::default() };
    generator.set_context(context);
    sample.scores(&mut generator, print)
}
