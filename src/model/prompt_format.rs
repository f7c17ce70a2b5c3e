//! How a system message and a request become a model's prompt.

use exlong_base::Result;
use serde::{Deserialize, Serialize};

use super::{Prompt, Tokenizer};

/// Llama 2's instruction frame: before the system message, between it and the request, and after that.
const EXLONG_FRAME: [&str; 3] = ["<s>[INST] <<SYS>>\n", "\n<</SYS>>\n\n", "[/INST]"];

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum PromptFormat {
    /// The wording that exLong's adapter was trained on, with its `[INST]` frame.
    Exlong,
    /// The same content in the model's own chat template.
    Chat,
}

impl PromptFormat {
    /// Both turns stay text. With no tokenizer a chat template is unknown, and is left out.
    pub fn prompt(self, system: &str, request: &str, tokenizer: Option<&Tokenizer>) -> Result<Prompt> {
        let ([before, between, after], mut prompt) = (EXLONG_FRAME, Prompt::default());
        match (self, tokenizer) {
            (Self::Exlong, _) => prompt
                .push_trusted(before)
                .push_text(system)
                .push_trusted(between)
                .push_text(request)
                .push_trusted(after),
            (Self::Chat, Some(tokenizer)) => return tokenizer.chat(Some(system), request.trim_end()),
            (Self::Chat, None) => prompt.push_text(&format!("{system}\n\n{request}")),
        };
        Ok(prompt)
    }

    /// The system message and the request of a prompt in exLong's frame.
    pub fn exlong_turns(prompt: &str) -> Option<(&str, &str)> {
        let [before, between, after] = EXLONG_FRAME;
        prompt.strip_prefix(before)?.strip_suffix(after)?.split_once(between)
    }
}
