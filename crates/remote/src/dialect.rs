//! What one server understands, learnt from its answers, and the request that suits it.

use std::collections::BTreeSet;

use exlong_completion::{Decoding, Prompt, Turns};
use serde_json::{Value, json};

/// Ollama's default, and it does not say so.
const ASSUMED_CONTEXT: usize = 4096;
const MOST_PROMPT_TOKENS: usize = 3584;
const ANSWER_TOKENS: usize = 1024;
/// For a model that thinks though it is asked not to, beyond the tokens of its answer.
pub(crate) const THINKING_TOKENS: usize = 8192;

/// Fields that we can do without, in the order in which they are left out when a server does not say which it minds.
const DISPENSABLE: [&str; 5] = ["n", "reasoning_effort", "chat_template_kwargs", "stream_options", "top_k"];
/// These are left out only when the server names them as unsupported.
const WANTED: [&str; 5] = ["max_tokens", "temperature", "top_p", "seed", "stream"];

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Api {
    Chat,
    Completions,
}

impl Api {
    pub fn of(prompt: &Prompt) -> Self {
        if prompt.turns.is_some() { Self::Chat } else { Self::Completions }
    }

    pub fn path(self) -> &'static str {
        match self {
            Self::Chat => "chat/completions",
            Self::Completions => "completions",
        }
    }
}

/// Whether a chat's text can begin inside a thinking block, whose opening tag the template wrote.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Start {
    Unknown,
    Outside,
    Inside,
}

#[derive(Clone)]
pub(crate) struct Dialect {
    /// The fields that the server refuses or ignores, and `system` if its template takes no such message.
    pub left_out: BTreeSet<&'static str>,
    pub start: Start,
    pub thinks: bool,
    /// The estimated length that a prompt may have.
    pub prompt_tokens: usize,
    /// The bytes of the longest prompt that is known to fit.
    pub longest_whole: usize,
}

pub(crate) fn prompt_tokens(context: Option<usize>) -> usize {
    let context = context.unwrap_or(ASSUMED_CONTEXT);
    (context - ANSWER_TOKENS.min(context / 2)).clamp(1, MOST_PROMPT_TOKENS)
}

impl Dialect {
    pub fn new(context: Option<usize>) -> Self {
        Self {
            left_out: BTreeSet::new(),
            start: Start::Unknown,
            thinks: false,
            prompt_tokens: prompt_tokens(context),
            longest_whole: if context.is_some() { usize::MAX } else { 0 },
        }
    }

    pub fn body(&self, model: &str, prompt: &Prompt, decoding: &Decoding) -> Value {
        // An f32 of 0.2 would be sent as 0.20000000298.
        let decimal = |number: f32| number.to_string().parse::<f64>().unwrap_or_default();
        let mut body = json!({
            "model": model,
            "temperature": decimal(decoding.temperature),
            "top_p": decimal(decoding.top_p),
            "top_k": decoding.top_k,
            "seed": decoding.seed,
            "stream": true,
            "stream_options": {"include_usage": true},
        });
        let mut most = decoding.max_new_tokens;
        match &prompt.turns {
            Some(Turns { system, request }) => {
                body["messages"] = match self.left_out.contains("system") {
                    true => json!([{"role": "user", "content": format!("{system}\n\n{request}")}]),
                    false => json!([{"role": "system", "content": system}, {"role": "user", "content": request}]),
                };
                // Thinking is turned off by the first for vLLM and llama-server, and by the second for Ollama.
                body["chat_template_kwargs"] = json!({"enable_thinking": false});
                body["reasoning_effort"] = "none".into();
                most = most.saturating_add(if self.thinks { THINKING_TOKENS } else { 0 });
            }
            None => body["prompt"] = prompt.opening.as_str().into(),
        }
        body[if self.left_out.contains("max_tokens") { "max_completion_tokens" } else { "max_tokens" }] = most.into();
        if decoding.samples > 1 {
            body["n"] = decoding.samples.into();
        }
        let fields = body.as_object_mut().expect("it is an object");
        fields.retain(|name, _| !self.left_out.contains(name.as_str()));
        if !fields.contains_key("stream") {
            fields.remove("stream_options");
        }
        body
    }

    /// Leaves out the field of `body` that the server's refusal is likeliest about; `false` if none is left.
    pub fn adapt(&mut self, body: &Value, refusal: &str) -> bool {
        let words: Vec<_> = refusal.split(|letter: char| !letter.is_alphanumeric() && letter != '_').collect();
        let is_sent = |field: &&str| body.get(field).is_some();
        let is_unsupported = refusal.to_lowercase().contains("support");
        let mut suspects = DISPENSABLE.into_iter().chain(WANTED.into_iter().filter(|_| is_unsupported));
        let named = suspects.find(|field| is_sent(field) && words.contains(field));
        let is_of_roles =
            body["messages"][0]["role"] == "system" && words.iter().any(|word| ["role", "roles"].contains(word));
        let named = named.or(is_of_roles.then_some("system"));
        named.or_else(|| DISPENSABLE.into_iter().find(is_sent)).is_some_and(|field| self.left_out.insert(field))
    }

    /// After a prompt of this estimated length has not fitted.
    pub fn shrink(&mut self, refused: usize, context: Option<usize>) {
        let fitting = context.map(|context| prompt_tokens(Some(context))).filter(|&tokens| tokens < refused);
        self.prompt_tokens = self.prompt_tokens.min(fitting.unwrap_or(refused * 3 / 4)).max(1);
    }
}

/// Whether a server that counted so many tokens has dropped part of the text. Ollama does, and says nothing: it keeps
/// as many tokens as its context has, or half of that, give or take a few.
pub(crate) fn was_truncated(text: &str, tokens: usize) -> bool {
    // A run of one letter may be one token, however long it is.
    let bytes = text.as_bytes().chunk_by(|a, b| a == b).filter(|run| run[0].is_ascii()).count();
    // Code has about four bytes a token, and prose five.
    let is_round = tokens.saturating_add(4) % 512 <= 8;
    tokens >= 500 && bytes / tokens >= if is_round { 6 } else { 12 }
}
