//! `exlong-gen completions`

use clap::{Args, CommandFactory};
use clap_complete::Shell;
use exlong_gen::Result;

use super::console::Console;
use super::{Cli, Outcome};

#[derive(Args)]
pub(super) struct CompletionsArgs {
    /// The shell that will read the script
    shell: Shell,
}

pub(super) fn run(args: &CompletionsArgs, console: &Console) -> Result<Outcome> {
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut Cli::command(), "exlong-gen", &mut script);
    console.print(&String::from_utf8_lossy(&script))?;
    Ok(Outcome::Done)
}
