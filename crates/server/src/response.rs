//! A generation as OpenAI's JSON: one object, or a stream of events.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use exlong_completion::Finish;
use exlong_engine::engine::Score;
use exlong_engine::model::TokenId;
use futures_util::Stream;
use serde_json::{Map, Value, json};

use crate::State;
use crate::error::ApiError;
use crate::generation::{Delta, Generation};
use crate::request::{Api, Request, random};

/// A stream that waits in the queue sends a comment this often, so that nothing on its way closes it.
const KEEP_ALIVE: Duration = Duration::from_secs(15);
/// JSON has no infinity, and OpenAI writes this.
const LEAST_LOG_PROBABILITY: f32 = -9999.0;

pub(crate) fn now() -> u64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs()
}

pub(crate) struct Shape {
    api: Api,
    state: Arc<State>,
    id: String,
    created: u64,
    streams: bool,
    streams_usage: bool,
    has_scores: bool,
    /// For each choice that has begun, how many letters its scored tokens have had.
    offsets: Vec<Option<usize>>,
}

impl Shape {
    pub fn new(request: &Request, state: &Arc<State>) -> Self {
        let prefix = if request.api == Api::Chat { "chatcmpl" } else { "cmpl" };
        Self {
            api: request.api,
            state: state.clone(),
            id: format!("{prefix}-{:016x}", random()),
            created: now(),
            streams: request.streams,
            streams_usage: request.streams_usage,
            has_scores: request.scores.is_some(),
            offsets: vec![None; request.prompts.len() * request.decoding.samples],
        }
    }

    pub async fn whole(mut self, mut generation: Generation) -> Result<Value, ApiError> {
        let mut choices: Vec<_> = (0..generation.choices()).map(|index| Delta { index, ..Delta::default() }).collect();
        while let Some(delta) = generation.next().await? {
            let choice = &mut choices[delta.index];
            choice.add_text(&delta.text);
            choice.scores.extend(delta.scores);
            choice.finish = delta.finish;
        }
        let choices = choices.iter().map(|choice| self.choice(choice)).collect();
        Ok(self.envelope(choices, Some(&generation)))
    }

    pub fn events(self, generation: Generation) -> impl Stream<Item = String> {
        futures_util::stream::unfold(Some((self, generation)), |open| async {
            let (mut shape, mut generation) = open?;
            let event = |value: Value| format!("data: {value}\n\n");
            let more = loop {
                match tokio::time::timeout(KEEP_ALIVE, generation.next()).await {
                    Err(_) => break ": waiting\n\n".into(),
                    Ok(Ok(Some(delta))) if says_nothing(&delta) => {}
                    Ok(Ok(Some(delta))) => {
                        let choice = shape.choice(&delta);
                        break event(shape.envelope(vec![choice], None));
                    }
                    Ok(Ok(None)) => {
                        let usage = shape.streams_usage.then(|| event(shape.envelope(Vec::new(), Some(&generation))));
                        return Some((usage.unwrap_or_default() + "data: [DONE]\n\n", None));
                    }
                    Ok(Err(error)) => return Some((event(error.json()), None)),
                }
            };
            Some((more, Some((shape, generation))))
        })
    }

    fn envelope(&self, choices: Vec<Value>, finished: Option<&Generation>) -> Value {
        let object = match self.api {
            Api::Chat if self.streams => "chat.completion.chunk",
            Api::Chat => "chat.completion",
            Api::Completions => "text_completion",
        };
        let usage = finished.map(|&Generation { prompt_tokens, completion_tokens, .. }| {
            json!({"prompt_tokens": prompt_tokens, "completion_tokens": completion_tokens,
                   "total_tokens": prompt_tokens + completion_tokens})
        });
        let mut envelope =
            json!({"id": self.id, "object": object, "created": self.created, "model": self.state.name, "usage": usage});
        envelope["choices"] = choices.into();
        envelope
    }

    fn choice(&mut self, delta: &Delta) -> Value {
        let finish =
            delta.finish.map(|finish| if matches!(finish, Finish::Eos | Finish::Stop) { "stop" } else { "length" });
        let mut choice = json!({"index": delta.index, "finish_reason": finish, "logprobs": null});
        let is_first = self.offsets[delta.index].is_none();
        let mut offset = self.offsets[delta.index].unwrap_or_default();
        if self.api == Api::Chat {
            let mut message = json!({"content": delta.text.answer});
            if is_first {
                message["role"] = "assistant".into();
            }
            if !delta.text.thought.is_empty() {
                message["reasoning_content"] = delta.text.thought.as_str().into();
            }
            choice[if self.streams { "delta" } else { "message" }] = message;
        } else {
            choice["text"] = delta.text.answer.as_str().into();
        }
        if self.has_scores {
            choice["logprobs"] = match self.api {
                Api::Chat => self.chat_scores(&delta.scores),
                Api::Completions => self.completion_scores(&delta.scores, &mut offset),
            };
        }
        self.offsets[delta.index] = Some(offset);
        choice
    }

    fn spelling(&self, token: TokenId) -> String {
        String::from_utf8_lossy(self.state.tokenizer.token_bytes(token)).into_owned()
    }

    fn chat_scores(&self, scores: &[(TokenId, Score)]) -> Value {
        let entry = |token, value: f32| {
            let bytes = self.state.tokenizer.token_bytes(token);
            json!({"token": self.spelling(token), "logprob": value.max(LEAST_LOG_PROBABILITY), "bytes": bytes})
        };
        let content = scores.iter().map(|(token, score)| {
            let mut own = entry(*token, score.log_probability);
            own["top_logprobs"] = score.likeliest.iter().map(|&(token, value)| entry(token, value)).collect();
            own
        });
        Value::from_iter([("content", content.collect()), ("refusal", Value::Null)])
    }

    /// Offsets count from the start of the choice's text.
    fn completion_scores(&self, scores: &[(TokenId, Score)], offset: &mut usize) -> Value {
        let tokens: Vec<_> = scores.iter().map(|(token, _)| self.spelling(*token)).collect();
        let offsets = tokens.iter().map(|token| std::mem::replace(offset, *offset + token.chars().count()));
        let offsets: Vec<_> = offsets.collect();
        let own: Vec<_> = scores.iter().map(|(_, score)| score.log_probability.max(LEAST_LOG_PROBABILITY)).collect();
        // The drawn token is always among them. Of tokens that are spelt alike, the likeliest counts.
        let likeliest = scores.iter().map(|(token, score)| {
            let mut entries = Map::new();
            for &(token, value) in score.likeliest.iter().chain([&(*token, score.log_probability)]) {
                entries.entry(self.spelling(token)).or_insert(value.max(LEAST_LOG_PROBABILITY).into());
            }
            entries
        });
        let mut all = json!({"tokens": tokens, "token_logprobs": own, "text_offset": offsets});
        all["top_logprobs"] = likeliest.collect();
        all
    }
}

/// Its tokens are being held back.
fn says_nothing(delta: &Delta) -> bool {
    delta.text == Default::default() && delta.scores.is_empty() && delta.finish.is_none()
}
