//! `targets`: every place where the project decides to fail, with its entry methods, stacks and guards.

use clap::Args;
use exlong_gen::{ProjectSettings, Query, Result, Target, TargetKind};

use super::query::TargetArgs;
use super::settings::ExcludeArgs;
use super::{Console, Outcome};

#[derive(Args)]
pub(super) struct TargetsArgs {
    #[command(flatten)]
    target: TargetArgs,

    #[command(flatten)]
    exclude: ExcludeArgs,

    /// Print a JSON line for each pair of entry method and target
    #[arg(long, help_heading = "Output")]
    json: bool,
}

pub(super) fn run(args: &TargetsArgs, settings: Option<&ProjectSettings>, console: &Console) -> Result<Outcome> {
    let project = args.target.open(&console.progress())?;
    let targets = project.targets(&Query { exclude: args.exclude.after(settings), ..args.target.query() })?;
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
        let count = |kind| throws.iter().filter(|rows| rows[0].kind == kind).count();
        let others = TargetKind::ALL[1..].iter().filter(|&&kind| count(kind) > 0);
        let others: String = others.map(|&kind| format!("; {}: {}", kind.name(), count(kind))).collect();
        let plain = count(TargetKind::Throw);
        console.notice(&format!("throw statements: {plain}{others}; with no entry: {unreachable}{unread}"));
    }
    Ok(Outcome::Done)
}

/// The rows of one throw.
fn describe(rows: &[Target]) -> String {
    let simple = |class: &str| class.rsplit('.').next().unwrap_or_default().to_owned();
    let Target { file, line, exception, kind, .. } = &rows[0];
    let kind = if *kind == TargetKind::Throw { String::new() } else { format!("  ({})", kind.name()) };
    let mut text = format!("{file}:{line}  {exception}{kind}\n");
    for row in rows {
        let Some(signature) = &row.signature else { return text + "  no method that a test can call leads here\n" };
        text += &format!("  {}.{signature}", simple(&row.class));
        text.extend(row.stack[1..].iter().map(|frame| format!(" > {}.{}", simple(&frame.class), frame.method)));
        text += &if row.guard.is_empty() { "\n".to_owned() } else { format!("\n    when {}\n", row.guard) };
    }
    text
}
