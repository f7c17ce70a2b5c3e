//! A model's Jinja chat template, rendered as transformers renders it.

use std::collections::HashSet;
use std::sync::LazyLock;

use aho_corasick::AhoCorasick;
use exlong_base::{Error, Result};
use exlong_completion::{THINKING_TAGS, Thinking};
use fancy_regex::Regex;
use minijinja::context;
use serde::Serialize;
use serde_json::Value;

use super::{MarkedText, TokenId, Tokenizer, jinja};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Role {
    System,
    User,
    Assistant,
}

/// One turn of a chat. It stays text, whatever control tokens it spells.
#[derive(Debug, Clone, Serialize)]
pub struct Message {
    pub role: Role,
    pub content: String,
    /// What the assistant thought before it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reasoning_content: Option<String>,
}

impl Message {
    pub fn new(role: Role, content: impl Into<String>) -> Self {
        Self { role, content: content.into(), reasoning_content: None }
    }
}

impl Tokenizer {
    /// One request in the model's chat template, up to where the answer begins. The model is not to think first.
    pub fn chat(&self, system: Option<&str>, user: &str) -> Result<MarkedText> {
        let system = system.map(|system| Message::new(Role::System, system));
        let messages: Vec<_> = system.into_iter().chain([Message::new(Role::User, user)]).collect();
        self.conversation(&messages, Some(false))
    }

    /// The messages in the model's chat template, up to where the assistant speaks. By default the template decides
    /// whether it thinks.
    pub fn conversation(&self, messages: &[Message], enable_thinking: Option<bool>) -> Result<MarkedText> {
        let template = self.template.as_ref().ok_or_else(|| {
            Error::input("the model has no chat template").with_hint("use an instruction-tuned model")
        })?;
        let mut prompt = template.render(messages, enable_thinking, &self.controls)?;
        // Some templates have no switch, and always open a block.
        if let Some(closing) = Thinking::unclosed(prompt.text()).filter(|_| enable_thinking == Some(false)) {
            prompt.push_trusted(&format!("\n{closing}\n\n"));
        }
        Ok(prompt)
    }

    /// Some models' thinking tags are control tokens, which have no bytes.
    pub fn thinking_tag(&self, id: TokenId) -> Option<&'static str> {
        let spelling = self.is_control(id).then(|| self.plain.id_to_token(id))??;
        THINKING_TAGS.into_iter().flat_map(<[_; 2]>::from).find(|tag| *tag == spelling)
    }
}

/// `chat_template` is one template, or a list of named ones.
pub(super) fn default_source(written: &Value) -> Option<String> {
    let template = match written.as_array() {
        Some(named) => &named.iter().find(|entry| entry["name"] == "default")?["template"],
        None => written,
    };
    template.as_str().map(String::from)
}

pub(super) struct ChatTemplate {
    source: String,
    bos: String,
    eos: String,
}

impl ChatTemplate {
    pub fn new(source: String, bos: String, eos: String) -> Self {
        // `generation` marks the answers for training, and writes nothing.
        static MARKS: LazyLock<[Regex; 2]> = LazyLock::new(|| {
            ["generation", "endgeneration"]
                .map(|word| Regex::new(&format!(r"(\{{%[-+]?) *{word} *([-+]?%\}})")).expect("the expression is valid"))
        });
        let mut source = source;
        if source.contains("endgeneration") {
            source = MARKS[1].replace_all(&MARKS[0].replace_all(&source, "$1 if true $2"), "$1 endif $2").into_owned();
        }
        // Python's Jinja reads every line end as `\n`.
        Self { source: source.replace("\r\n", "\n"), bos, eos }
    }

    pub fn source(&self) -> &str {
        &self.source
    }

    /// The template must see the real content, since it may trim, test or split it. So each letter with which the content
    /// spells a control token is followed by a mark that occurs nowhere else, and is found again by that.
    fn render(
        &self,
        messages: &[Message],
        enable_thinking: Option<bool>,
        controls: &AhoCorasick,
    ) -> Result<MarkedText> {
        let texts =
            messages.iter().flat_map(|message| [&message.content].into_iter().chain(&message.reasoning_content));
        let letters = texts.chain([&self.source]).flat_map(|text| text.chars());
        let used: HashSet<char> = letters.filter(|&letter| letter >= '\u{F0000}').collect();
        let mark = ('\u{F0000}'..=char::MAX).find(|letter| !used.contains(letter));
        let mark = mark.ok_or_else(|| Error::input("the prompt holds every private-use character"))?;
        let marked = |text: &str| {
            let mut result = String::new();
            controls.replace_all_with(text, &mut result, |_, spelling, result| {
                result.extend(spelling.chars().flat_map(|letter| [letter, mark]));
                true
            });
            result
        };
        let messages = messages.iter().map(|Message { role, content, reasoning_content }| Message {
            role: *role,
            content: marked(content),
            reasoning_content: reasoning_content.as_deref().map(marked),
        });
        let messages: Vec<_> = messages.collect();
        let rendered = self.run(&messages, enable_thinking).or_else(|error| match &messages[..] {
            // Some templates refuse a system turn.
            [system, user, rest @ ..] if (system.role, user.role) == (Role::System, Role::User) => {
                let both = Message::new(Role::User, format!("{}\n\n{}", system.content, user.content));
                self.run(&[&[both], rest].concat(), enable_thinking)
            }
            _ => Err(error),
        });
        let rendered = rendered.map_err(|error| Error::input("the model's chat template fails").with_source(error))?;

        let mut prompt = MarkedText::default();
        prompt.is_templated = true;
        // A control token is never looked for across two parts, so only one of a single letter needs more care.
        for part in rendered.split_inclusive(mark) {
            let text = part.strip_suffix(mark).unwrap_or(part);
            let last = text.char_indices().next_back().map(|(at, _)| at);
            let spelt = last.filter(|&at| text.len() < part.len() && controls.is_match(&text[at..]));
            let (trusted, letter) = text.split_at(spelt.unwrap_or(text.len()));
            prompt.push_trusted(trusted).push_text(letter);
        }
        Ok(prompt)
    }

    fn run(&self, messages: &[Message], enable_thinking: Option<bool>) -> Result<String, minijinja::Error> {
        let variables = context! {
            messages,
            bos_token => self.bos,
            eos_token => self.eos,
            tools => (),
            documents => (),
            add_generation_prompt => true,
            enable_thinking => enable_thinking.map_or(minijinja::Value::UNDEFINED, minijinja::Value::from),
        };
        jinja::environment().render_str(&self.source, variables)
    }
}
