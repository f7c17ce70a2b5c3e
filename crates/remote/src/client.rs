//! HTTP to the one URL that the user gave.

use std::net::IpAddr;
use std::time::{Duration, SystemTime};

use exlong_base::{ApiKey, Error, Progress, Result};
use reqwest::header::{CONTENT_TYPE, RETRY_AFTER};
use reqwest::{Response, Url, redirect};
use serde_json::Value;

use crate::Endpoint;
use crate::failure::{self, Failure};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(15);
const MOST_ERROR_BYTES: usize = 1 << 16;
const MOST_MESSAGE_LETTERS: usize = 600;

pub(crate) struct Client {
    http: reqwest::Client,
    key: Option<ApiKey>,
    pub url: String,
    pub timeout: Duration,
}

impl Client {
    pub fn new(endpoint: &Endpoint, progress: &Progress) -> Result<Self> {
        let (key, url) = (ApiKey::from_env()?, endpoint.url().to_owned());
        let (is_encrypted, is_local) = (endpoint.url.scheme() == "https", is_loopback(&endpoint.url));
        let mut http = reqwest::Client::builder()
            .user_agent(concat!("exlong-gen/", env!("CARGO_PKG_VERSION")))
            .redirect(redirect::Policy::none())
            .connect_timeout(CONNECT_TIMEOUT);
        // A proxy cannot read what goes through an HTTPS tunnel. It could read all else.
        if is_local || !is_encrypted {
            http = http.no_proxy();
        }
        if !is_encrypted {
            http = http.tls_certs_only([]);
        }
        if !is_local && !is_encrypted {
            let what = if key.is_some() { "prompts and the key go" } else { "prompts go" };
            progress.notice(format!("{what} to {url} unencrypted"));
        }
        let http = http.build().map_err(|error| {
            Error::environment(format!("cannot connect to {url}"))
                .with_source(error)
                .with_hint("check that the system has certificates, or that SSL_CERT_FILE names some")
        })?;
        Ok(Self { http, key, url, timeout: endpoint.timeout.min(Duration::from_secs(u32::MAX.into())) })
    }

    /// A POST if there is a body. The response has a status of success.
    pub async fn send(&self, path: &str, body: Option<&Value>) -> Result<Response, Failure> {
        let url = format!("{}/{path}", self.url);
        let mut request = match body {
            Some(body) => self.http.post(url).header(CONTENT_TYPE, "application/json").body(body.to_string()),
            None => self.http.get(url),
        };
        if let Some(key) = &self.key {
            request = request.bearer_auth(key.expose());
        }
        let exchange = async {
            let response = request.send().await.map_err(|error| self.broken(error))?;
            if response.status().is_success() {
                return Ok(response);
            }
            let (status, wait) = (response.status().as_u16(), retry_after(&response));
            let body = read_at_most(response, MOST_ERROR_BYTES).await;
            let message = serde_json::from_slice(&body).ok().and_then(|body| failure::message_in(&body));
            let message = message.unwrap_or_else(|| String::from_utf8_lossy(&body).into_owned());
            Err(Failure::of_status(status, self.quoted(&message), wait))
        };
        tokio::time::timeout(self.timeout, exchange).await.unwrap_or(Err(Failure::Silent))
    }

    pub fn broken(&self, error: reqwest::Error) -> Failure {
        let is_unreachable = error.is_connect();
        let error = error.without_url();
        let root = std::iter::successors(Some(&error as &dyn std::error::Error), |error| error.source()).last();
        let message = self.quoted(&root.map(ToString::to_string).unwrap_or_default());
        if is_unreachable { Failure::Unreachable(message) } else { Failure::Passing { message, wait: None } }
    }

    /// A server's words, made fit for a terminal and a journal.
    pub fn quoted(&self, text: &str) -> String {
        let text = self.key.as_ref().map_or_else(|| text.into(), |key| key.redact(text));
        let words = text.split(|letter: char| letter.is_whitespace() || letter.is_control());
        words.filter(|word| !word.is_empty()).collect::<Vec<_>>().join(" ").chars().take(MOST_MESSAGE_LETTERS).collect()
    }
}

/// Stops soon after `most` bytes, or where the connection breaks.
pub(crate) async fn read_at_most(mut response: Response, most: usize) -> Vec<u8> {
    let mut body = Vec::new();
    while body.len() < most
        && let Ok(Some(chunk)) = response.chunk().await
    {
        body.extend_from_slice(&chunk);
    }
    body
}

fn is_loopback(url: &Url) -> bool {
    let host = url.host_str().unwrap_or_default().trim_matches(['[', ']']);
    let is_own = |address: IpAddr| address.to_canonical().is_loopback() || address.is_unspecified();
    host == "localhost" || host.parse().is_ok_and(is_own)
}

/// It is a number of seconds, or a date.
fn retry_after(response: &Response) -> Option<Duration> {
    let value = response.headers().get(RETRY_AFTER)?.to_str().ok()?.trim();
    match value.parse() {
        Ok(seconds) => Duration::try_from_secs_f64(seconds).ok(),
        Err(_) => Some(httpdate::parse_http_date(value).ok()?.duration_since(SystemTime::now()).unwrap_or_default()),
    }
}
