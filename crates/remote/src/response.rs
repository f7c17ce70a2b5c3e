//! Reads a response, whether it is a stream of events or, though we asked for that, one JSON object.

use std::collections::BTreeMap;

use exlong_completion::Finish;
use serde_json::Value;
use tokio::time::{Instant, timeout_at};

use crate::client::Client;
use crate::failure::{Failure, message_in};
use crate::sample::Sample;

/// Far more than any answer takes, with an event for each token.
const MOST_BYTES: usize = 64 << 20;

pub(crate) struct Reading<'a> {
    pub client: &'a Client,
    /// How many choices were asked for.
    pub wanted: usize,
    pub new_sample: &'a (dyn Fn() -> Sample + Sync),
    /// Gets the first choice's answer.
    pub show: &'a (dyn Fn(&str) + Sync),
    /// Hang up once every choice is complete, which forgoes the counts of tokens.
    pub may_hang_up: bool,
}

#[derive(Default)]
pub(crate) struct Response {
    /// By their indices. There is at least one.
    pub samples: BTreeMap<u64, Sample>,
    pub prompt_tokens: Option<usize>,
    pub completion_tokens: Option<usize>,
    has_ended: bool,
    /// Bytes of thoughts and answers.
    written: usize,
}

impl Reading<'_> {
    pub async fn read(&self, mut http: reqwest::Response) -> Result<Response, Failure> {
        let (mut response, mut buffer, mut total) = (Response::default(), Vec::new(), 0);
        let (mut deadline, mut is_stream) = (Instant::now() + self.client.timeout, None);
        while !response.has_ended {
            let chunk = timeout_at(deadline, http.chunk()).await.map_err(|_| Failure::Silent)?;
            let Some(chunk) = chunk.map_err(|error| self.client.broken(error))? else { break };
            total += chunk.len();
            if total > MOST_BYTES {
                return Err(Failure::Malformed("it is over 64 MiB".into()));
            }
            buffer.extend_from_slice(&chunk);
            is_stream = is_stream.or(chunk.trim_ascii_start().first().map(|first| b":der".contains(first)));
            let Some(last) = chunk.iter().rposition(|&byte| byte == b'\n').filter(|_| is_stream == Some(true)) else {
                continue;
            };
            let (written, rest) = (response.written, buffer.split_off(buffer.len() - chunk.len() + last));
            self.take_lines(&std::mem::replace(&mut buffer, rest), &mut response)?;
            // A comment that only keeps the connection open is no progress.
            if response.written > written {
                deadline = Instant::now() + self.client.timeout;
            }
            let is_complete =
                response.samples.len() == self.wanted && response.samples.values().all(Sample::is_complete);
            if self.may_hang_up && is_complete && response.samples.values().any(|sample| sample.finish.is_none()) {
                return Ok(response);
            }
        }
        if is_stream == Some(false) {
            self.take(&buffer, &mut response)?;
        } else if !response.has_ended {
            // The last line may have no line end, or only half have come.
            let _ = self.take_lines(&buffer, &mut response);
            let is_finished = !response.samples.is_empty() && response.samples.values().all(Sample::is_complete);
            if !response.has_ended && !is_finished {
                return Err(Failure::Passing { message: "the answer broke off".into(), wait: None });
            }
        }
        if response.samples.is_empty() { Err(Failure::Malformed("it has no choices".into())) } else { Ok(response) }
    }

    fn take_lines(&self, lines: &[u8], response: &mut Response) -> Result<(), Failure> {
        for line in lines.split(|&byte| byte == b'\n') {
            match line.strip_prefix(b"data:").or(line.strip_prefix(b"error:")).map(<[u8]>::trim_ascii) {
                None | Some(b"") => {}
                Some(b"[DONE]") => response.has_ended = true,
                Some(json) => self.take(json, response)?,
            }
        }
        Ok(())
    }

    /// An event, or a whole response.
    fn take(&self, json: &[u8], response: &mut Response) -> Result<(), Failure> {
        let malformed = |_| Failure::Malformed(self.client.quoted(&String::from_utf8_lossy(json)));
        let event: Value = serde_json::from_slice(json).map_err(malformed)?;
        if let Some(message) = message_in(&event).filter(|_| event["choices"].is_null() || !event["error"].is_null()) {
            let status = [&event["error"]["code"], &event["code"]].into_iter().find_map(Value::as_u64);
            let is_ours = event["error"]["type"] == "invalid_request_error" || !event["error"].is_object();
            let status = status.and_then(|status| status.try_into().ok()).unwrap_or(if is_ours { 400 } else { 500 });
            return Err(Failure::of_status(status, self.client.quoted(&message), None));
        }
        let count = |name: &str| event["usage"][name].as_u64().and_then(|count| count.try_into().ok());
        response.prompt_tokens = count("prompt_tokens").or(response.prompt_tokens);
        response.completion_tokens = count("completion_tokens").or(response.completion_tokens);

        for (place, choice) in (0..).zip(event["choices"].as_array().into_iter().flatten()) {
            let index = choice["index"].as_u64().unwrap_or(place);
            if response.samples.len() == self.wanted && !response.samples.contains_key(&index) {
                continue;
            }
            let sample = response.samples.entry(index).or_insert_with(self.new_sample);
            let message = if choice["delta"].is_object() { &choice["delta"] } else { &choice["message"] };
            let thought = message["reasoning_content"].as_str().or(message["reasoning"].as_str()).unwrap_or_default();
            sample.has_thought |= !thought.trim().is_empty();
            let text = text_of(if message["content"].is_null() { &choice["text"] } else { &message["content"] });
            response.written += thought.len() + text.len();
            let shown = sample.push(&text);
            if index == 0 && !shown.is_empty() {
                (self.show)(&shown);
            }
            sample.finish = match choice["finish_reason"].as_str() {
                None | Some("") => sample.finish,
                Some("length" | "model_length") => Some(Finish::Length),
                Some(reason @ ("error" | "abort")) => {
                    return Err(Failure::Passing { message: format!("the answer ended with '{reason}'"), wait: None });
                }
                Some(_) => Some(Finish::Eos),
            };
        }
        // Some servers only count the thought.
        if event["usage"]["completion_tokens_details"]["reasoning_tokens"].as_u64().is_some_and(|count| count > 0) {
            response.samples.values_mut().for_each(|sample| sample.has_thought = true);
        }
        Ok(())
    }
}

/// Content is a string, or a list of parts, of which only those of text are the answer.
fn text_of(content: &Value) -> String {
    match content.as_array() {
        Some(parts) => {
            parts.iter().filter(|part| part["type"] == "text").filter_map(|part| part["text"].as_str()).collect()
        }
        None => content.as_str().unwrap_or_default().into(),
    }
}
