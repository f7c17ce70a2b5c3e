//! What a server says of its models. Not every server says anything.

use std::time::Duration;

use exlong_base::{Progress, Result};
use serde_json::Value;

use crate::client::{Client, read_at_most};
use crate::failure::Failure;

const PATIENCE: Duration = Duration::from_secs(30);
const MOST_BYTES: usize = 8 << 20;
const MOST_NAMES: usize = 20;

#[derive(Default)]
pub(crate) struct Listing {
    /// The first few, for hints.
    pub names: Vec<String>,
    /// The server's own name for the model that will answer.
    pub served: Option<String>,
    pub context: Option<usize>,
}

impl Listing {
    /// Fails only if nothing listens at the URL.
    pub async fn fetch(client: &Client, model: &str, progress: &Progress) -> Result<Self> {
        let fetch = async { Ok(read_at_most(client.send("models", None).await?, MOST_BYTES).await) };
        let body = match tokio::time::timeout(PATIENCE, fetch).await {
            Ok(Ok(body)) => serde_json::from_slice(&body).unwrap_or(Value::Null),
            Ok(Err(failure @ Failure::Unreachable(_))) => return Err(failure.into_error(&client.url, &[])),
            _ => return Ok(Self::default()),
        };
        let entries = body["data"].as_array().map_or(&[][..], Vec::as_slice);
        let name = |entry: &Value| client.quoted(entry["id"].as_str().unwrap_or_default());
        let names: Vec<_> = entries.iter().take(MOST_NAMES).map(name).collect();
        let named = entries.iter().find(|entry| entry["id"] == model || entry["id"] == format!("{model}:latest"));
        // llama-server and LM Studio answer with the model that they have, whichever is asked for.
        if named.is_none() && !names.is_empty() {
            progress.notice(format!("the server does not list {model}; it lists {}", names.join(", ")));
        }
        let entry = named.or(entries.first().filter(|_| entries.len() == 1));
        let context = entry.and_then(|entry| {
            let places = [&entry["max_model_len"], &entry["meta"]["n_ctx"], &entry["context_length"]];
            places.into_iter().filter_map(Value::as_u64).find(|&tokens| tokens > 0)?.try_into().ok()
        });
        Ok(Self { names, served: entry.map(name), context })
    }
}
