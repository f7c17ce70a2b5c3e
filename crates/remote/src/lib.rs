//! A model behind an OpenAI-compatible server, as a [`Completer`]. It knows no tensor and no programming language.

mod ask;
mod client;
mod dialect;
mod failure;
mod listing;
mod model;
mod response;
mod sample;

use std::time::Duration;

use exlong_base::{Error, Progress, Result};
use exlong_completion::{Completer, ModelSource, Outline, Prompter, Purpose};
use reqwest::Url;

use dialect::Api;
use model::RemoteModel;

/// A model that a server runs, such as Ollama, llama-server, LM Studio, vLLM or `exlong-gen serve`.
///
/// Prompts go to this URL alone. The key, if the server needs one, is read from `EXLONG_GEN_API_KEY`.
#[derive(Debug, Clone)]
pub struct Endpoint {
    url: Url,
    model: String,
    /// The most tokens in a prompt and its answer. By default what the server says, or else 4,096.
    pub context: Option<usize>,
    /// How many requests are open at once.
    pub concurrency: usize,
    /// How long a request may go without more text.
    pub timeout: Duration,
}

impl Endpoint {
    /// `url` usually ends in `/v1`, and `model` is the server's name for the model. Nothing is sent yet.
    pub fn new(url: &str, model: impl Into<String>) -> Result<Self> {
        // The URL is not repeated, since it may hold a password.
        let url = Url::parse(url).ok().filter(|url| ["http", "https"].contains(&url.scheme())).ok_or_else(|| {
            Error::input("the endpoint is not an http or https URL")
                .with_hint("write it like http://localhost:11434/v1")
        })?;
        if !url.username().is_empty() || url.password().is_some() || url.query().is_some() || url.fragment().is_some() {
            return Err(Error::input("the endpoint's URL has a login, a query or a fragment")
                .with_hint("end it with /v1, and put the key in EXLONG_GEN_API_KEY"));
        }
        Ok(Self { url, model: model.into(), context: None, concurrency: 4, timeout: Duration::from_secs(600) })
    }

    /// With no `/` at its end.
    pub fn url(&self) -> &str {
        self.url.as_str().trim_end_matches('/')
    }

    /// For a batch, whose prompts go to `/completions` as they stand. A short request tries the server first.
    pub fn connect(&self, progress: &Progress) -> Result<Box<dyn Completer>> {
        Ok(Box::new(RemoteModel::connect(self, Api::Completions, progress)?))
    }
}

impl ModelSource for Endpoint {
    fn identity(&self, _: Purpose) -> Result<String> {
        exlong_base::ApiKey::from_env()?;
        Ok(format!("{} {} {:?}", self.url(), self.model, self.context))
    }

    /// A server does not say when its weights change.
    fn stamp(&self, _: Purpose) -> String {
        String::new()
    }

    fn outline(&self, _: Purpose, _: &Progress) -> Result<Outline> {
        Ok(Outline { prompter: Prompter::chat(dialect::prompt_tokens(self.context)), lack: None })
    }

    fn load(&self, _: Purpose, progress: &Progress) -> Result<Box<dyn Completer>> {
        Ok(Box::new(RemoteModel::connect(self, Api::Chat, progress)?))
    }
}
