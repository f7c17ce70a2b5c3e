//! `targets`: every throw statement, with its entry methods, stacks and guards.

use clap::Args;
use exlong_gen::{Result, Target};

use super::query::TargetArgs;
use super::{Console, Outcome};

#[derive(Args)]
pub(super) struct TargetsArgs {
    #[command(flatten)]
    target: TargetArgs,

    /// Print a JSON line for each pair of entry method and throw
    #[arg(long, help_heading = "Output")]
    json: bool,
}

pub(super) fn run(args: &TargetsArgs, console: &Console) -> Result<Outcome> {
    let project = args.target.open(&console.progress())?;
    let targets = project.targets(&args.target.query())?;
    let throws: Vec<_> = targets.chunk_by(|a, b| a.id.split('@').next() == b.id.split('@').next()).collect();
    if args.json {
        targets.iter().try_for_each(|target| console.print_json(target))?;
    } else {
        throws.iter().try_for_each(|rows| console.print(&describe(rows)))?;
    }
    if !args.json || targets.is_empty() {
        let unreachable = targets.iter().filter(|target| target.method.is_none()).count();
        let unread = Some(project.files_passed_over()).filter(|&count| count > 0);
        let unread = unread.map(|count| format!("; files passed over: {count}")).unwrap_or_default();
        console.notice(&format!("throw statements: {}; with no entry: {unreachable}{unread}", throws.len()));
    }
    Ok(Outcome::Done)
}

/// The rows of one throw.
fn describe(rows: &[Target]) -> String {
    let simple = |class: &str| class.rsplit('.').next().unwrap_or_default().to_owned();
    let mut text = format!("{}:{}  {}\n", rows[0].file, rows[0].line, rows[0].exception);
    for row in rows {
        let Some(signature) = &row.signature else { return text + "  no method that a test can call leads here\n" };
        text += &format!("  {}.{signature}", simple(&row.class));
        text.extend(row.stack[1..].iter().map(|frame| format!(" > {}.{}", simple(&frame.class), frame.method)));
        text += &if row.guard.is_empty() { "\n".to_owned() } else { format!("\n    when {}\n", row.guard) };
    }
    text
}
