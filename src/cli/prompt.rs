//! `prompt`: exactly what a model would be asked.

use clap::Args;
use exlong_base::Result;

use super::decoding::DecodingArgs;
use super::options::ModelArgs;
use super::query::TestArgs;
use super::{Console, Outcome};
use crate::model::preset::Preset;
use crate::model::{Model, PromptFormat};
use crate::{Context, Decoding};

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
    // As for `batch`, which reads these rows, the built-in adapter has to be named.
    let options = args.model.options();
    let outline = Model::outline(&options, &progress)?;
    let own = options.model.as_deref().and_then(Preset::named).and_then(|preset| preset.java_adapter);
    if let Some(adapter) = own.filter(|_| options.adapter.is_none()) {
        console.notice(&format!("this is the base model's prompt; tests are written with that of --adapter {adapter}"));
    }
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
    let mut prompt = project.prompt(&task, context, &outline.settings, outline.tokenizer.as_deref().ok())?;
    if outline.settings.scaffold && outline.settings.brief {
        // Its guard is in the frame of the test.
        let scaffold = project.scaffold(&task, matches!(context, Context::Full | Context::NoStack));
        prompt.push_text(&scaffold.map(|scaffold| scaffold.opening).unwrap_or_default());
    }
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
