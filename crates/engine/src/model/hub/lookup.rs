//! Asking the hub what a file is, and what each refusal means.
//!
//! This is the one request that hf-hub does not make for us. Its `get_file_metadata` follows a large file's redirect
//! to the storage, which knows no commit, and its errors leave out the `RateLimit` header.

use std::time::Duration;

use exlong_base::{Error, Result};
use hf_hub::{HFError, HFResult};
use reqwest::{Response, Url};

use super::client::{Client, RETRIES, RateLimited, cause, within};
use super::{RepoId, is_commit};

const MAX_REDIRECTS: usize = 10;

/// What the hub says of a file.
pub(super) struct Remote {
    pub commit: String,
    /// The SHA-256 of a large file, or the Git hash of a small one.
    pub etag: String,
    pub size: u64,
    pub is_xet: bool,
}

impl Client {
    /// `None` if the revision has no such file.
    pub fn look_up(&self, repo: &RepoId, revision: &str, name: &str) -> Result<Option<Remote>> {
        let endpoint = &self.environment.endpoint;
        let url = repo.url(endpoint, revision, name).ok_or_else(|| {
            Error::environment(format!("HF_ENDPOINT is '{endpoint}', which is not a URL"))
                .with_hint("write it as https://HOST")
        })?;
        let token = self.token.borrow().clone();
        let mut answer = self.ask(&url, token.as_deref(), repo)?;
        // A stale token is refused even what anybody may read.
        if answer.status() == 401 && token.is_some() {
            let anonymous = self.ask(&url, None, repo)?;
            if anonymous.status() != 401 {
                let why = header(&answer, "x-error-message").unwrap_or("HTTP 401");
                self.progress.notice(format!("going on without your token, which the hub rejected: {why}"));
                self.token.take();
                self.disconnect();
                answer = anonymous;
            }
        }
        if answer.status() == 404 && header(&answer, "x-error-code").is_none_or(|code| code == "EntryNotFound") {
            return Ok(None);
        }
        if !answer.status().is_success() && !answer.status().is_redirection() {
            return Err(self.refusal(&answer, repo));
        }
        describe(&answer).map(Some).ok_or_else(|| {
            Error::environment(format!("{url} did not answer as a hub does, with a commit, an ETag and a size"))
                .with_hint("check HF_ENDPOINT, and any proxy or login page on the way")
        })
    }

    /// Tries again while the hub is busy or drops the connection. A machine with no network learns so at once.
    fn ask(&self, url: &Url, token: Option<&str>, repo: &RepoId) -> Result<Response> {
        let (patience, mut retry) = (self.environment.lookup_timeout, 0);
        loop {
            match self.run(|_, plain| head(plain, url, token, patience))? {
                Ok(answer) if retry < RETRIES && is_busy(&answer) => {
                    self.pause(retry, asked_wait(&answer), &format!("the hub answered {}", answer.status()));
                }
                Ok(answer) => return Ok(answer),
                Err(HFError::Request { source, .. })
                    if retry < RETRIES && source.is_request() && !source.is_connect() =>
                {
                    self.pause(retry, None, "the hub dropped the connection");
                }
                Err(error) => {
                    return Err(Error::environment(format!("cannot reach {} for {repo}", self.environment.endpoint))
                        .with_source(cause(error))
                        .with_hint("check the network, HTTPS_PROXY and HF_ENDPOINT, or give --model a folder"));
                }
            }
            retry += 1;
        }
    }

    fn refusal(&self, answer: &Response, repo: &RepoId) -> Error {
        let (status, endpoint) = (answer.status().as_u16(), &self.environment.endpoint);
        let has_token = self.token.borrow().is_some();
        let token = if has_token { "check that HF_TOKEN may read it" } else { "set HF_TOKEN" };
        let (problem, hint) = match (header(answer, "x-error-code"), status) {
            (Some("GatedRepo"), _) => {
                ("it is gated", format!("accept its terms at {endpoint}/{}, and {token}", repo.name))
            }
            (Some("RevisionNotFound"), _) => (
                "it has no such revision",
                "check the name after the @; `exlong-gen models pull` moves a cached model to the newest commit".into(),
            ),
            (_, 401) if has_token => (
                "it rejects the token, and shows nothing of that name without one",
                format!("check the spelling, and set HF_TOKEN to a new token from {endpoint}/settings/tokens"),
            ),
            (Some("RepoNotFound"), _) | (_, 401 | 404) => (
                "it does not exist, or is private",
                format!("check the spelling, or the path if you meant a folder; if it is private, {token}"),
            ),
            (_, 403) => (
                "access is forbidden",
                format!("check the name, or the path if you meant a folder; if it is restricted, {token}"),
            ),
            _ if is_busy(answer) => ("the hub is busy or failing", "try again later".into()),
            _ => ("the answer was unexpected", "check HF_ENDPOINT, and any proxy on the way".into()),
        };
        let message = header(answer, "x-error-message").map(|message| format!(": {message}")).unwrap_or_default();
        let error = Error::environment(format!("the hub refused {repo}: {problem} (HTTP {status}{message})"));
        if status == 429 { error.with_source(RateLimited) } else { error }.with_hint(hint)
    }
}

/// Follows redirects up to the one that describes a large file. The token goes to the hub's own host and no other.
async fn head(client: reqwest::Client, home: &Url, token: Option<&str>, patience: Duration) -> HFResult<Response> {
    let mut url = home.clone();
    for _ in 0..=MAX_REDIRECTS {
        let request = match token.filter(|_| url.origin() == home.origin()) {
            Some(token) => client.head(url.clone()).bearer_auth(token),
            None => client.head(url.clone()),
        };
        let answer = within(patience, request.send()).await??;
        let goes_on = answer.status().is_redirection() && header(&answer, "x-linked-size").is_none();
        match header(&answer, "location").filter(|_| goes_on) {
            Some(location) => url = url.join(location)?,
            None => return Ok(answer),
        }
    }
    Err(HFError::Other("too many redirects".into()))
}

/// The commit and the tag become paths, so they are checked.
fn describe(answer: &Response) -> Option<Remote> {
    let either = |linked, own| header(answer, linked).or(header(answer, own));
    let etag = either("x-linked-etag", "etag")?.trim_start_matches("W/").trim_matches('"');
    let is_name = |byte: u8| byte.is_ascii_alphanumeric() || b"-_".contains(&byte);
    Some(Remote {
        commit: header(answer, "x-repo-commit").filter(|commit| is_commit(commit))?.to_owned(),
        etag: Some(etag).filter(|etag| !etag.is_empty() && etag.bytes().all(is_name))?.to_owned(),
        size: either("x-linked-size", "content-length")?.parse().ok()?,
        is_xet: header(answer, "x-xet-hash").is_some(),
    })
}

fn header<'a>(answer: &'a Response, name: &str) -> Option<&'a str> {
    answer.headers().get(name)?.to_str().ok()
}

fn is_busy(answer: &Response) -> bool {
    answer.status() == 429 || answer.status().is_server_error()
}

/// `RateLimit: "resolvers";r=0;t=55` comes with every answer, but only after a 429 is its `t` a wait.
fn asked_wait(answer: &Response) -> Option<Duration> {
    let limit = header(answer, "ratelimit").filter(|_| answer.status() == 429).unwrap_or_default();
    let resets = limit.split([';', ',']).filter_map(|part| part.trim().strip_prefix("t="));
    resets.chain(header(answer, "retry-after")).filter_map(|text| text.parse().ok()).max().map(Duration::from_secs)
}
