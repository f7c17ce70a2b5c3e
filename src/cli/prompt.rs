//! `prompt`: exactly what a model would be asked.

use clap::Args;

use super::decoding::DecodingArgs;
use super::options::ModelArgs;
use super::query::TestArgs;
use super::{Console, Outcome};
use crate::model::{Model, PromptFormat};
use crate::{Decoding, Result};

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
    target: &'a crate::Target,
    prompt: &'a str,
}

pub(super) fn run(args: &PromptArgs, console: &Console) -> Result<Outcome> {
    let (progress, context) = (console.progress(), args.decoding.resolve(Decoding::default())?.context());
    let project = args.test.target.open(&progress)?;
    let task = project.task(&args.test.query())?;
    let outline = Model::outline(&crate::ModelOptions { writes_java: true, ..args.model.options() }, &progress)?;
    if let Err(error) = &outline.tokenizer {
        let template = if outline.settings.prompt_format == PromptFormat::Chat {
            " and the chat template is left out"
        } else {
            ""
        };
        console.notice(&format!(
            "lengths are estimated{template}, since the tokenizer cannot be had: {}",
            error.with_causes()
        ));
    }
    let prompt = project.prompt(&task, context, &outline.settings, outline.tokenizer.as_deref().ok())?;
    if args.json {
        console.print_json(&Row { target: &task.target, prompt: prompt.text() })?;
    } else {
        console.print(prompt.text())?;
        // On a terminal the shell's prompt would follow on the same line; a file gets the exact bytes.
        if std::io::IsTerminal::is_terminal(&std::io::stdout()) {
            console.print("\n")?;
        }
    }
    Ok(Outcome::Done)
}
