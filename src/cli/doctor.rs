//! `exlong-gen doctor`

use clap::Args;
use exlong_gen::{Result, doctor};

use super::Outcome;
use super::console::Console;

#[derive(Args)]
pub(super) struct DoctorArgs {
    /// Print JSON Lines
    #[arg(long)]
    json: bool,
}

pub(super) fn run(args: &DoctorArgs, console: &Console) -> Result<Outcome> {
    for check in doctor::examine() {
        if args.json {
            console.print_json(&check)?;
            continue;
        }
        let state = if check.usable { "ok" } else { "no" };
        console.print(&format!("{state}  {:<7} {}\n", check.name, check.detail))?;
        if let Some(remedy) = check.remedy {
            console.print(&format!("{:12}hint: {remedy}\n", ""))?;
        }
    }
    Ok(Outcome::Done)
}
