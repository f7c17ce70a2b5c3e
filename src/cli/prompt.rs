//! `prompt`: exactly what a model would be asked.

use clap::Args;
use exlong_gen::completer::{ModelSource, Outline, PromptFormat, Purpose};
use exlong_gen::models::Preset;
use exlong_gen::{Error, Result};

use super::decoding::DecodingArgs;
use super::options::ModelArgs;
use super::query::TestArgs;
use super::{Console, Outcome};

#[derive(Args)]
pub(super) struct PromptArgs {
    #[command(flatten)]
    test: TestArgs,

    #[command(flatten)]
    model: ModelArgs,

    #[command(flatten)]
    decoding: DecodingArgs,

    /// Print the target's fields and `prompt` as a JSON line, which `batch` reads
    #[arg(long, help_heading = "Output")]
    json: bool,
}

#[derive(serde::Serialize)]
struct Row<'a> {
    #[serde(flatten)]
    target: &'a exlong_gen::Target,
    prompt: &'a str,
}

pub(super) fn run(args: &PromptArgs, console: &Console) -> Result<Outcome> {
    let (progress, context) = (console.progress(), args.decoding.resolve()?.context.unwrap_or_default());
    let (project, options) = (args.test.target.open(&progress)?, args.model.options());
    // As for `batch`, which reads these rows, the built-in adapter has to be named.
    let Outline { prompter, lack } = options.outline(Purpose::default(), &progress)?;
    let (target, prompt) = project.prompt(&args.test.query(), context, &prompter)?;
    let own =
        options.model.as_deref().and_then(Preset::named).and_then(|mut preset| preset.task_adapters.remove("java"));
    if let Some(adapter) = own.filter(|_| options.adapter.is_none()) {
        console.notice(&format!("this is the base model's prompt; tests are written with that of --adapter {adapter}"));
    }
    if let Some(cause) = lack.as_ref().map(Error::with_causes) {
        let is_chat = prompter.settings.prompt_format == PromptFormat::Chat;
        let template = if is_chat { " and the chat template is left out" } else { "" };
        console.notice(&format!("lengths are estimated{template}, since the tokenizer cannot be had: {cause}"));
    }
    if args.json {
        console.print_json(&Row { target: &target, prompt: &prompt })?;
    } else {
        console.print(&prompt)?;
        // On a terminal the shell's prompt would follow on the same line; a file gets the exact bytes.
        if std::io::IsTerminal::is_terminal(&std::io::stdout()) {
            console.print("\n")?;
        }
    }
    Ok(Outcome::Done)
}
