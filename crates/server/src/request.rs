//! From the body of a request to prompts as tokens, and how to continue them.

use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;

use exlong_completion::{Decoding, Thinking};
use exlong_engine::engine::check_prompt;
use exlong_engine::model::{Message, Role, TokenId};
use hyper::StatusCode;
use serde::Deserialize;
use serde_json::Value;

use crate::State;
use crate::error::ApiError;
use crate::fields::Fields;

/// `n` times the number of prompts.
const MOST_CHOICES: usize = 128;
const MOST_MESSAGES: usize = 2048;
const MOST_STOPS: usize = 16;
const MOST_STOP_BYTES: usize = 256;
const MOST_LIKELIEST: usize = 20;
/// These bound the memory of one response: its tokens, and its log-probabilities.
const MOST_TOKENS: usize = 1 << 20;
const MOST_SCORES: usize = 1 << 18;
/// OpenAI's default for `/completions`. A chat may fill the context.
const COMPLETION_TOKENS: usize = 16;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Api {
    Chat,
    Completions,
}

impl Api {
    pub fn prompt_field(self) -> &'static str {
        if self == Self::Chat { "messages" } else { "prompt" }
    }
}

pub(crate) struct Request {
    pub api: Api,
    pub prompts: Vec<Vec<TokenId>>,
    pub decoding: Decoding,
    pub stops: Arc<[String]>,
    /// Only in a chat.
    pub thinking: Option<Thinking>,
    /// Log-probabilities are wanted, with so many of the likeliest tokens.
    pub scores: Option<usize>,
    pub streams: bool,
    pub streams_usage: bool,
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "give a string or a list of strings")]
enum Texts {
    One(String),
    Several(Vec<String>),
}

impl From<Texts> for Vec<String> {
    fn from(texts: Texts) -> Self {
        match texts {
            Texts::One(text) => vec![text],
            Texts::Several(texts) => texts,
        }
    }
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "give a string, a list of token ids, or a list of either")]
enum Prompts {
    Texts(Texts),
    Tokens(Vec<TokenId>),
    TokenLists(Vec<Vec<TokenId>>),
}

pub(crate) fn check_model(name: &str, state: &State) -> Result<(), ApiError> {
    if name == state.name {
        return Ok(());
    }
    let message = format!("this server has only the model `{}`", state.name);
    Err(ApiError::new(StatusCode::NOT_FOUND, "model_not_found", message))
}

pub(crate) fn parse(api: Api, body: &[u8], state: &State) -> Result<Request, ApiError> {
    let mut fields = Fields(serde_json::from_slice(body).map_err(|error| {
        ApiError::new(StatusCode::BAD_REQUEST, "invalid_json", format!("the body is not a JSON object: {error}"))
    })?);
    fields.take::<String>("model")?.map_or(Ok(()), |name| check_model(&name, state))?;
    let mut decoding = decoding(&mut fields, state)?;
    let old_cap = fields.within("max_tokens", 1..=usize::MAX)?;
    let cap = fields.within("max_completion_tokens", 1..=usize::MAX)?.or(old_cap);
    let (stops, scores) = (stops(&mut fields)?, scores(api, &mut fields)?);
    let streams = fields.take("stream")?.unwrap_or_default();
    let streams_usage = fields.switch("stream_options", "include_usage")?.unwrap_or_default();
    let (prompts, thinking) = match api {
        Api::Chat => chat(fields, state).map(|(prompt, thinking)| (vec![prompt], Some(thinking)))?,
        Api::Completions => (prompts(fields, MOST_CHOICES / decoding.samples, state)?, None),
    };

    let (lengths, context) = (prompts.iter().map(Vec::len), state.context);
    if let Some(tokens) = lengths.clone().find(|&tokens| tokens >= context) {
        let message = format!("this model's maximum context length is {context} tokens, and the prompt has {tokens}");
        return Err(ApiError::of_field(api.prompt_field(), "context_length_exceeded", message));
    }
    let room = context - lengths.min().unwrap_or_default();
    let most =
        scores.map_or(MOST_TOKENS, |likeliest| MOST_SCORES / (likeliest + 1)) / (prompts.len() * decoding.samples);
    decoding.max_new_tokens = cap.unwrap_or(if api == Api::Chat { most } else { COMPLETION_TOKENS }).min(room);
    if decoding.max_new_tokens > most {
        return Err(ApiError::invalid("max_tokens", format!("with these choices and logprobs, the most is {most}")));
    }
    Ok(Request { api, prompts, decoding, stops, thinking, scores, streams, streams_usage })
}

/// With OpenAI's defaults, and all but the cap on tokens.
fn decoding(fields: &mut Fields, state: &State) -> Result<Decoding, ApiError> {
    let (temperature, top_p) = (fields.within("temperature", 0.0..=2.0)?, fields.within("top_p", 0.0..=1.0)?);
    let top_k = fields.within("top_k", -1..=i64::from(u32::MAX))?.and_then(|count| u32::try_from(count).ok());
    let seed = fields.take::<serde_json::Number>("seed")?.map(|seed| {
        seed.as_u64()
            .or(seed.as_i64().map(i64::cast_unsigned))
            .ok_or_else(|| ApiError::invalid("seed", "give an integer"))
    });
    let is_greedy = top_p.is_some_and(|share: f32| share < 1e-6);
    Ok(Decoding {
        temperature: if is_greedy { 0.0 } else { temperature.unwrap_or(1.0) },
        top_p: top_p.filter(|_| !is_greedy).unwrap_or(1.0),
        top_k: top_k.filter(|&count| (count as usize) < state.tokenizer.vocab()).unwrap_or(0),
        samples: fields.within("n", 1..=MOST_CHOICES)?.unwrap_or(1),
        seed: seed.transpose()?.unwrap_or_else(random),
        ignore_eos: fields.take("ignore_eos")?.unwrap_or_default(),
        ..Decoding::default()
    })
}

pub(crate) fn random() -> u64 {
    RandomState::new().hash_one(())
}

fn stops(fields: &mut Fields) -> Result<Arc<[String]>, ApiError> {
    let stops: Vec<String> = fields.take::<Texts>("stop")?.map(Vec::from).unwrap_or_default();
    if stops.len() > MOST_STOPS || stops.iter().any(|stop| stop.len() > MOST_STOP_BYTES) {
        return Err(ApiError::invalid("stop", format!("give at most {MOST_STOPS} strings of {MOST_STOP_BYTES} bytes")));
    }
    Ok(stops.into_iter().filter(|stop| !stop.is_empty()).collect())
}

fn scores(api: Api, fields: &mut Fields) -> Result<Option<usize>, ApiError> {
    if api == Api::Completions {
        return fields.within("logprobs", 0..=MOST_LIKELIEST);
    }
    match (fields.take("logprobs")?, fields.within("top_logprobs", 0..=MOST_LIKELIEST)?) {
        (Some(true), likeliest) => Ok(likeliest.or(Some(0))),
        (_, None | Some(0)) => Ok(None),
        _ => Err(ApiError::invalid("top_logprobs", "it needs `logprobs` to be true")),
    }
}

/// They are taken as they stand, with their control tokens, as those of a batch are.
fn prompts(mut fields: Fields, most: usize, state: &State) -> Result<Vec<Vec<TokenId>>, ApiError> {
    let prompts = fields.require("prompt")?;
    fields.refuse_rest()?;
    let check_count = |count: usize| match (1..=most).contains(&count) {
        true => Ok(()),
        false => Err(ApiError::invalid("prompt", format!("give from 1 to {most} prompts with this `n`"))),
    };
    let encode = |text: &String| {
        check_prompt(text)
            .map(|()| state.tokenizer.encode_raw(text))
            .map_err(|error| ApiError::invalid("prompt", error))
    };
    match prompts {
        Prompts::Texts(texts) => {
            let texts = Vec::from(texts);
            check_count(texts.len())?;
            texts.iter().map(encode).collect()
        }
        Prompts::Tokens(tokens) => Ok(vec![tokens]),
        Prompts::TokenLists(lists) => check_count(lists.len()).map(|()| lists),
    }
}

fn chat(mut fields: Fields, state: &State) -> Result<(Vec<TokenId>, Thinking), ApiError> {
    let messages: Vec<Value> = fields.require("messages")?;
    let mut enable_thinking = fields.switch("chat_template_kwargs", "enable_thinking")?;
    match fields.take::<String>("reasoning_effort")?.as_deref() {
        None => {}
        Some("none") => enable_thinking = Some(false),
        Some(_) => return Err(ApiError::unsupported("reasoning_effort")),
    }
    fields.refuse_rest()?;
    if !(1..=MOST_MESSAGES).contains(&messages.len()) {
        return Err(ApiError::invalid("messages", format!("give from 1 to {MOST_MESSAGES}")));
    }
    let messages = messages.iter().enumerate().map(message).collect::<Result<Vec<_>, _>>()?;
    let prompt = state.tokenizer.conversation(&messages, enable_thinking);
    let prompt = prompt.and_then(|prompt| check_prompt(prompt.text()).map(|()| prompt));
    let prompt = prompt.map_err(|error| ApiError::invalid("messages", error.with_causes()))?;
    Ok((state.tokenizer.encode(&prompt), Thinking::after(prompt.text())))
}

fn message((number, given): (usize, &Value)) -> Result<Message, ApiError> {
    let field = |name: &str| format!("messages[{number}].{name}");
    let role = match given["role"].as_str() {
        Some("system" | "developer") => Role::System,
        Some("user") => Role::User,
        Some("assistant") => Role::Assistant,
        _ => return Err(ApiError::invalid(&field("role"), "give system, developer, user or assistant")),
    };
    let is_used = |name: &&str| !given[name].is_null() && given[name].as_array().is_none_or(|items| !items.is_empty());
    if let Some(name) = ["tool_calls", "function_call", "audio"].into_iter().find(is_used) {
        return Err(ApiError::unsupported(&field(name)));
    }
    let content = match &given["content"] {
        Value::String(text) => Some(text.clone()),
        Value::Null if role == Role::Assistant => Some(String::new()),
        Value::Array(parts) => {
            let texts = parts.iter().map(|part| part["text"].as_str().filter(|_| part["type"] == "text"));
            texts.collect::<Option<Vec<_>>>().map(|texts| texts.join("\n"))
        }
        _ => None,
    };
    let content =
        content.ok_or_else(|| ApiError::invalid(&field("content"), "give a string, or parts of type text"))?;
    let reasoning_content = given["reasoning_content"].as_str().or(given["reasoning"].as_str()).map(String::from);
    Ok(Message { role, content, reasoning_content })
}
