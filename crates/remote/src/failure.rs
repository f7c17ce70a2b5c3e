//! The ways in which a request fails, told apart by what may mend them.

use std::time::Duration;

use exlong_base::Error;
use serde_json::Value;

/// What servers say when a prompt does not fit, in lower case.
const TOO_LONG: [&str; 6] =
    ["context length", "context size", "context window", "maximum model length", "prompt is too long", "n_ctx"];
/// What comes just before the size of the context in the messages of vLLM, llama-server and LM Studio.
const BEFORE_CONTEXT: [&str; 6] = [
    "maximum context length is ",
    "maximum model length of ",
    "context length is only ",
    "context size (",
    "context length of only ",
    "n_ctx: ",
];

/// Each message is the server's own, without the key.
#[derive(Debug)]
pub(crate) enum Failure {
    /// Asking again may mend it, after the wait if the server names one.
    Passing {
        message: String,
        wait: Option<Duration>,
    },
    Unreachable(String),
    /// The server objects to something in the request.
    Refused(String),
    /// With the size of the context, if that came out.
    TooLong {
        message: String,
        context: Option<usize>,
    },
    /// No request will do better.
    Status {
        status: u16,
        message: String,
    },
    /// The time limit passed with no text.
    Silent,
    /// What came is not OpenAI's API.
    Malformed(String),
}

impl Failure {
    pub fn of_status(status: u16, message: String, wait: Option<Duration>) -> Self {
        let lower = message.to_lowercase();
        let message = format!("HTTP {status}: {message}").trim_end_matches([':', ' ']).to_owned();
        match status {
            400 | 422 | 500 if TOO_LONG.iter().any(|words| lower.contains(words)) && !is_crowded(&lower) => {
                Self::TooLong { context: context_in(&lower), message }
            }
            413 => Self::TooLong { context: None, message },
            400 | 422 => Self::Refused(message),
            408 | 429 | 500 | 502.. => Self::Passing { message, wait },
            _ => Self::Status { status, message },
        }
    }

    /// `names` are the models that the server lists.
    pub fn into_error(self, url: &str, names: &[String]) -> Error {
        let listed = match names {
            [] => "the URL usually ends in /v1, and --model is the server's name for the model".into(),
            _ => format!("the server lists these models: {}", names.join(", ")),
        };
        let failed = |message| Error::environment(format!("the request to {url} failed")).with_source(message);
        match self {
            Self::Unreachable(message) => Error::environment(format!("cannot connect to {url}"))
                .with_source(message)
                .with_hint("start the server, or correct --endpoint"),
            Self::Passing { message, .. } => failed(message).with_hint("run the same command again later"),
            Self::Refused(message) | Self::Status { status: 404 | 405, message } => failed(message).with_hint(listed),
            Self::TooLong { message, .. } => failed(message).with_hint("give the server a longer context"),
            Self::Status { status: 401 | 403, message } => {
                failed(message).with_hint("set EXLONG_GEN_API_KEY to a key that the server accepts")
            }
            Self::Status { status: 300..=399, message } => {
                failed(message).with_hint("a redirect is never followed; give --endpoint the URL that it leads to")
            }
            Self::Status { message, .. } => failed(message),
            Self::Silent => failed("no text came within the time limit".into())
                .with_hint("raise --endpoint-timeout, or lower --endpoint-concurrency"),
            Self::Malformed(message) => failed(format!("the answer is not that of OpenAI's API: {message}"))
                .with_hint("the URL usually ends in /v1"),
        }
    }
}

/// llama-server's slots share one cache, and this is what it says when they fill it together.
fn is_crowded(message: &str) -> bool {
    message.contains("context size has been exceeded")
}

fn context_in(message: &str) -> Option<usize> {
    BEFORE_CONTEXT.iter().find_map(|before| {
        message.split_once(before)?.1.split(|letter: char| !letter.is_ascii_digit()).next()?.parse().ok()
    })
}

/// Servers put it in several places.
pub(crate) fn message_in(body: &Value) -> Option<String> {
    let places = [&body["error"]["message"], &body["error"], &body["message"], &body["detail"]];
    let message = places.into_iter().find(|place| !place.is_null())?;
    Some(message.as_str().map_or_else(|| message.to_string(), String::from))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_servers_words_for_a_short_context_are_known() {
        let cases = [
            ("This model's maximum context length is 6048 tokens. However, you requested 6616 tokens", Some(6048)),
            ("request (5000 tokens) exceeds the available context size (2048 tokens), try increasing it", Some(2048)),
            ("However, the model is loaded with context length of only 7866 tokens, which is not enough", Some(7866)),
            ("the initial prompt is greater than the context length (n_keep: 13055>= n_ctx: 4096)", Some(4096)),
            ("the initial prompt is greater than the context length. Try to load the model", None),
        ];
        for (message, expected) in cases {
            let failure = Failure::of_status(400, message.into(), None);
            assert!(matches!(failure, Failure::TooLong { context, .. } if context == expected), "{failure:?}");
        }
        let crowded = Failure::of_status(500, "Context size has been exceeded.".into(), None);
        assert!(matches!(crowded, Failure::Passing { .. }));
    }
}
