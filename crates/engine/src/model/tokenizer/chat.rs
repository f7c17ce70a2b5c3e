//! A model's Jinja chat template, rendered as transformers renders it.

use aho_corasick::AhoCorasick;
use exlong_base::{Error, Result};
use minijinja::{Environment, ErrorKind, context};
use serde_json::Value;

use super::MarkedText;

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
        let source = source.replace("{% generation %}", "{% if true %}").replace("{% endgeneration %}", "{% endif %}");
        // Python's Jinja reads every line end as `\n`.
        Self { source: source.replace("\r\n", "\n"), bos, eos }
    }

    pub fn source(&self) -> &str {
        &self.source
    }

    /// The template must see the real content, since it may trim or test it. So whatever in the content spells a
    /// control token is fenced by a character that occurs nowhere else, and found again afterwards.
    pub fn render(&self, system: Option<&str>, user: &str, controls: &AhoCorasick) -> Result<MarkedText> {
        let texts = [self.source.as_str(), system.unwrap_or_default(), user];
        let used: std::collections::HashSet<char> =
            texts.iter().flat_map(|text| text.chars()).filter(|&letter| letter >= '\u{F0000}').collect();
        let fence = ('\u{F0000}'..=char::MAX).find(|letter| !used.contains(letter));
        let fence = fence.ok_or_else(|| Error::input("the prompt holds every private-use character"))?;
        let fenced = |text: &str| {
            let mut result = String::new();
            controls.replace_all_with(text, &mut result, |_, spelling, result| {
                result.push_str(&format!("{fence}{spelling}{fence}"));
                true
            });
            result
        };
        let user = fenced(user);
        let rendered = match system.map(fenced) {
            // Some templates refuse a system turn.
            Some(system) => self
                .run(&[("system", &system), ("user", &user)])
                .or_else(|_| self.run(&[("user", &format!("{system}\n\n{user}"))])),
            None => self.run(&[("user", &user)]),
        };
        let rendered = rendered.map_err(|error| Error::input("the model's chat template fails").with_source(error))?;
        let mut prompt = MarkedText::default();
        prompt.is_templated = true;
        for (number, part) in rendered.split(fence).enumerate() {
            if number % 2 == 0 {
                prompt.push_trusted(part);
            } else {
                prompt.push_text(part);
            }
        }
        Ok(prompt)
    }

    fn run(&self, turns: &[(&str, &str)]) -> Result<String, minijinja::Error> {
        let mut jinja = Environment::new();
        jinja.set_trim_blocks(true);
        jinja.set_lstrip_blocks(true);
        jinja.set_unknown_method_callback(minijinja_contrib::pycompat::unknown_method_callback);
        jinja.add_function("raise_exception", |message: String| -> Result<String, minijinja::Error> {
            Err(minijinja::Error::new(ErrorKind::InvalidOperation, message))
        });
        let messages: Vec<_> = turns.iter().map(|(role, content)| context! { role, content }).collect();
        let (bos_token, eos_token) = (&self.bos, &self.eos);
        jinja.render_str(&self.source, context! { messages, bos_token, eos_token, add_generation_prompt => true })
    }
}
