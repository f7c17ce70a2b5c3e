//! The main job through the library: `cargo run --release --example write_test`.

use exlong_gen::{Checking, Generator, ModelOptions, Progress, Project, Query};

fn main() -> exlong_gen::Result<()> {
    let progress = Progress::default();
    let project = Project::open("examples/factorial", &progress)?;
    let mut generator = Generator::load(&ModelOptions::new("small"), &progress)?;
    let query = Query::new("factorial", "IllegalArgumentException");
    let test = generator.write_verified(&project, &query, &Checking::default())?;
    print!("// {:?}\n{}", test.status, test.source);
    Ok(())
}
