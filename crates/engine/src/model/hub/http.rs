//! Requests to the hub: redirects, the token, retries, and what each refusal means.

use std::cell::OnceCell;
use std::sync::Arc;
use std::time::Duration;

use exlong_base::{Error, Progress, Result};
use ureq::http::{Method, Request, Response, Uri};
use ureq::tls::{RootCerts, TlsConfig};
use ureq::{Agent, Body};

use super::{Environment, RepoId, is_commit};

const MAX_REDIRECTS: usize = 10;
pub(super) const RETRIES: u32 = 3;
const LONGEST_PAUSE: Duration = Duration::from_secs(60);

/// What the hub says of a file.
pub(super) struct Remote {
    pub commit: String,
    /// The SHA-256 of a large file, or the Git hash of a small one.
    pub etag: String,
    pub size: u64,
}

pub(super) enum Lookup {
    Found(Remote),
    Absent,
}

pub(super) struct Client {
    pub environment: Environment,
    pub progress: Progress,
    agent: OnceCell<Agent>,
}

impl Client {
    pub fn new(environment: Environment, progress: Progress) -> Self {
        Self { environment, progress, agent: OnceCell::new() }
    }

    pub fn look_up(&self, url: &str, repo: &RepoId) -> Result<Lookup> {
        let hops = self.send(&Method::HEAD, url, 0, repo)?;
        let last = hops.last().expect("a request has an answer");
        if last.status() == 404 && header(last, "x-error-code").is_none_or(|code| code == "EntryNotFound") {
            return Ok(Lookup::Absent);
        }
        if !last.status().is_success() && !last.status().is_redirection() {
            return Err(self.refusal(last, repo));
        }
        // The hub describes a large file in its redirect; the storage behind that has other tags.
        let first = |name| hops.iter().find_map(|hop| header(hop, name));
        let describe = || {
            let etag = first("x-linked-etag").or(header(last, "etag"))?.trim_start_matches("W/").trim_matches('"');
            let is_name = |byte: u8| byte.is_ascii_alphanumeric() || b"-_".contains(&byte);
            Some(Remote {
                commit: first("x-repo-commit").filter(|commit| is_commit(commit))?.to_owned(),
                etag: Some(etag).filter(|etag| !etag.is_empty() && etag.bytes().all(is_name))?.to_owned(),
                size: first("x-linked-size").or(header(last, "content-length"))?.parse().ok()?,
            })
        };
        describe().map(Lookup::Found).ok_or_else(|| {
            Error::environment(format!("{url} did not answer as a hub does, with a commit, an ETag and a size"))
                .with_hint("check HF_ENDPOINT, and any proxy or login page on the way")
        })
    }

    /// The file's body, and the offset at which it starts: `from`, or 0 where the server ignores ranges.
    pub fn get(&self, url: &str, from: u64, repo: &RepoId) -> Result<(Body, u64)> {
        let response = self.send(&Method::GET, url, from, repo)?.pop().expect("a request has an answer");
        let range = header(&response, "content-range");
        match response.status().as_u16() {
            200 => Ok((response.into_body(), 0)),
            206 if range.is_some_and(|range| range.starts_with(&format!("bytes {from}-"))) => {
                Ok((response.into_body(), from))
            }
            _ => Err(self.refusal(&response, repo)),
        }
    }

    /// Waits before the retry with this number, counted from 0.
    pub fn pause(&self, retry: u32, asked: Option<Duration>, reason: &str) {
        let pause = asked.unwrap_or(Duration::from_millis(250 << (2 * retry))).min(LONGEST_PAUSE);
        let line = format!("{reason}; trying again in {:.1} s", pause.as_secs_f32());
        if pause.as_secs() > 1 {
            self.progress.notice(line);
        } else {
            self.progress.detail(line);
        }
        std::thread::sleep(pause);
    }

    /// Every answer on the way to the last one, with retries while the hub is busy or drops the connection.
    fn send(&self, method: &Method, url: &str, from: u64, repo: &RepoId) -> Result<Vec<Response<Body>>> {
        let mut retry = 0;
        loop {
            let outcome = self.follow(method, url, from);
            let (asked, reason) = match outcome.as_ref().map(|hops| &hops[hops.len() - 1]) {
                Ok(last) if retry < RETRIES && is_busy(last) => {
                    let asked = header(last, "retry-after").and_then(|seconds| seconds.parse().ok());
                    (asked.map(Duration::from_secs), format!("the hub answered {}", last.status()))
                }
                Err(error) if retry < RETRIES && is_passing(error, method) => (None, error.to_string()),
                _ => return outcome.map_err(|error| self.unreachable(error, repo)),
            };
            self.pause(retry, asked, &reason);
            retry += 1;
        }
    }

    fn follow(&self, method: &Method, url: &str, from: u64) -> Result<Vec<Response<Body>>, ureq::Error> {
        let parse = |url: &str| url.parse::<Uri>().map_err(|_| ureq::Error::BadUri(url.to_owned()));
        let mut uri = parse(url)?;
        let home = origin(&uri);
        let mut hops = Vec::new();
        while hops.len() <= MAX_REDIRECTS {
            let mut request = Request::builder().method(method).uri(&uri).header("accept-encoding", "identity");
            if let Some(token) = self.environment.token.as_ref().filter(|_| origin(&uri) == home) {
                request = request.header("authorization", format!("Bearer {token}"));
            }
            if from > 0 {
                request = request.header("range", format!("bytes={from}-"));
            }
            let Environment { lookup_timeout, download_timeout, .. } = self.environment;
            let patience = Some(if method == Method::HEAD { lookup_timeout } else { download_timeout });
            let request = self.agent().configure_request(request.body(())?).timeout_per_read(patience).build();
            let response = self.agent().run(request)?;
            let is_described = method == Method::HEAD
                && ["x-linked-etag", "x-linked-size"].iter().all(|name| header(&response, name).is_some());
            let location =
                header(&response, "location").filter(|_| response.status().is_redirection() && !is_described);
            let next = location.map(|location| resolve(&uri, location));
            hops.push(response);
            match next {
                Some(next) => uri = parse(&next)?,
                None => return Ok(hops),
            }
        }
        Err(ureq::Error::TooManyRedirects)
    }

    fn agent(&self) -> &Agent {
        self.agent.get_or_init(|| {
            #[allow(deprecated, reason = "rustls would rather have aws-lc, which is a far larger C build than ring")]
            let provider = Arc::new(rustls::crypto::ring::default_provider());
            let tls = TlsConfig::builder()
                .root_certs(RootCerts::PlatformVerifier)
                .unversioned_rustls_crypto_provider(provider);
            Agent::config_builder()
                .tls_config(tls.build())
                .user_agent(concat!("exlong-gen/", env!("CARGO_PKG_VERSION")))
                .http_status_as_error(false)
                .max_redirects(0)
                .timeout_resolve(Some(self.environment.lookup_timeout))
                .timeout_connect(Some(self.environment.lookup_timeout))
                .build()
                .new_agent()
        })
    }

    fn unreachable(&self, error: ureq::Error, repo: &RepoId) -> Error {
        Error::environment(format!("cannot reach {} for {repo}", self.environment.endpoint))
            .with_source(error)
            .with_hint("check the network, HTTPS_PROXY and HF_ENDPOINT, or give --model a folder")
    }

    fn refusal(&self, response: &Response<Body>, repo: &RepoId) -> Error {
        let (status, endpoint) = (response.status(), &self.environment.endpoint);
        let token = if self.environment.token.is_some() { "check that HF_TOKEN may read it" } else { "set HF_TOKEN" };
        let (problem, hint) = match (header(response, "x-error-code"), status.as_u16()) {
            (Some("GatedRepo"), _) => {
                ("it is gated", format!("accept its terms at {endpoint}/{}, and {token}", repo.name))
            }
            (Some("RevisionNotFound"), _) => (
                "it has no such revision",
                "check the name after the @; `exlong-gen models pull` moves a cached model to the newest commit".into(),
            ),
            (Some("RepoNotFound"), _) | (_, 401 | 404) => (
                "it does not exist, or is private",
                format!("check the spelling, or the path if you meant a folder; if it is private, {token}"),
            ),
            (_, 403) => (
                "access is forbidden",
                format!("check the name, or the path if you meant a folder; if it is restricted, {token}"),
            ),
            _ if is_busy(response) => ("the hub is busy or failing", "try again later".into()),
            _ => ("the answer was unexpected", "check HF_ENDPOINT, and any proxy on the way".into()),
        };
        Error::environment(format!("the hub refused {repo}: {problem} (HTTP {})", status.as_u16())).with_hint(hint)
    }
}

fn header<'a>(response: &'a Response<Body>, name: &str) -> Option<&'a str> {
    response.headers().get(name)?.to_str().ok()
}

fn is_busy(response: &Response<Body>) -> bool {
    response.status() == 429 || response.status().is_server_error()
}

/// A machine with no network should learn so at once, but a download that has begun is worth some patience.
fn is_passing(error: &ureq::Error, method: &Method) -> bool {
    use std::io::ErrorKind::{BrokenPipe, ConnectionAborted, ConnectionReset, UnexpectedEof};
    match error {
        ureq::Error::Io(error)
            if [BrokenPipe, ConnectionAborted, ConnectionReset, UnexpectedEof].contains(&error.kind()) =>
        {
            true
        }
        ureq::Error::Io(_) | ureq::Error::Timeout(_) | ureq::Error::HostNotFound | ureq::Error::ConnectionFailed => {
            method == Method::GET
        }
        _ => false,
    }
}

/// The scheme, host and port: a token goes to the hub's own and to no other.
fn origin(uri: &Uri) -> String {
    let authority = uri.authority().map_or("", |authority| authority.as_str());
    format!("{}://{authority}", uri.scheme_str().unwrap_or_default()).to_ascii_lowercase()
}

/// The URL that a `Location` header means.
fn resolve(base: &Uri, location: &str) -> String {
    if location.starts_with("//") {
        format!("{}:{location}", base.scheme_str().unwrap_or_default())
    } else if location.starts_with('/') {
        origin(base) + location
    } else if location.parse::<Uri>().is_ok_and(|uri| uri.scheme().is_some()) {
        location.to_owned()
    } else {
        format!("{}{}/{location}", origin(base), base.path().rsplit_once('/').map_or("", |(folder, _)| folder))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_location_may_be_relative() {
        let base = "https://hub.example:8/a/b?q".parse().unwrap();
        assert_eq!(resolve(&base, "/c?d=http://e"), "https://hub.example:8/c?d=http://e");
        assert_eq!(resolve(&base, "c/d"), "https://hub.example:8/a/c/d");
        assert_eq!(resolve(&base, "//files.example/c"), "https://files.example/c");
        assert_eq!(resolve(&base, "http://files.example/c"), "http://files.example/c");
    }
}
