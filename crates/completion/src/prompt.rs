//! What a model is asked, and how one model wants it spelt.

use std::sync::Arc;

use exlong_base::Result;
use serde::{Deserialize, Serialize};

/// Llama 2's instruction frame: before the system message, between it and the request, and after that.
pub const EXLONG_FRAME: [&str; 3] = ["<s>[INST] <<SYS>>\n", "\n<</SYS>>\n\n", "[/INST]"];

/// A prompt before any template. All of it stays text, whatever control tokens it spells.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Prompt {
    /// With none, the model simply continues the opening.
    pub turns: Option<Turns>,
    /// The start of the answer, which outputs do not repeat.
    pub opening: String,
}

impl From<Turns> for Prompt {
    fn from(turns: Turns) -> Self {
        Self { turns: Some(turns), opening: String::new() }
    }
}

/// The system message and the user's.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Turns {
    pub system: String,
    pub request: String,
}

impl Turns {
    /// Those of a prompt in exLong's frame.
    pub fn in_exlong_frame(prompt: &str) -> Option<(&str, &str)> {
        let [before, between, after] = EXLONG_FRAME;
        prompt.strip_prefix(before)?.strip_suffix(after)?.split_once(between)
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum PromptFormat {
    /// The wording that exLong's adapter was trained on, with its `[INST]` frame.
    Exlong,
    /// The same content in the model's own chat template.
    Chat,
}

/// How a model is asked for a test.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Settings {
    pub prompt_format: PromptFormat,
    /// We write the frame of the test, and the model fills it in.
    pub scaffold: bool,
    /// A scaffold's prompt is only the lines that lead to the throw, with no template.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub brief: bool,
    /// The token budget of a prompt.
    pub prompt_tokens: usize,
    /// BOS ids put before a raw prompt, besides any that it spells out. By default, what the tokenizer adds.
    pub added_bos: Option<u8>,
}

/// A model's chat template and tokenizer.
pub trait Template: Send + Sync {
    fn render(&self, prompt: &Prompt, format: PromptFormat) -> Result<Rendered>;

    /// The number of tokens in part of an answer.
    fn count(&self, text: &str) -> usize;
}

/// A prompt as a model gets it.
pub struct Rendered {
    pub text: String,
    /// Counted only where there is a tokenizer.
    pub tokens: Option<usize>,
}

impl Rendered {
    /// In tokens. An estimate errs on the long side: no tokenizer needs one for every three bytes of ordinary code.
    pub fn length(&self) -> usize {
        self.tokens.unwrap_or(self.text.len().div_ceil(3))
    }
}

/// How one model is prompted.
#[derive(Clone)]
pub struct Prompter {
    pub settings: Settings,
    /// Without it, a chat template is left out and lengths are estimated.
    pub template: Option<Arc<dyn Template>>,
}

impl Prompter {
    /// For a chat model that writes whole tests, and takes prompts of so many tokens.
    pub fn chat(prompt_tokens: usize) -> Self {
        let prompt_format = PromptFormat::Chat;
        Self {
            settings: Settings { prompt_format, scaffold: false, brief: false, prompt_tokens, added_bos: None },
            template: None,
        }
    }

    pub fn render(&self, prompt: &Prompt) -> Result<Rendered> {
        let (format, [before, between, after]) = (self.settings.prompt_format, EXLONG_FRAME);
        if let Some(template) = &self.template {
            return template.render(prompt, format);
        }
        let turns = prompt.turns.as_ref().map(|Turns { system, request }| match format {
            PromptFormat::Exlong => format!("{before}{system}{between}{request}{after}"),
            PromptFormat::Chat => format!("{system}\n\n{request}"),
        });
        Ok(Rendered { text: turns.unwrap_or_default() + &prompt.opening, tokens: None })
    }
}
