//! hf-hub's client as our variables configure it, and the way to wait for it.
//!
//! Its blocking interface has no stream and cannot be cancelled, so neither a time-out nor going on with a broken
//! download can be built on it. Its futures are run to their end here instead.

use std::cell::RefCell;
use std::fmt;
use std::time::Duration;

use exlong_base::{Error, Progress, Result};
use hf_hub::{HFClient, HFClientBuilder, HFError, HFResult};
use reqwest::header::{ACCEPT_ENCODING, HeaderMap, HeaderValue};

use super::Environment;

pub(super) const RETRIES: u32 = 3;
/// The hub counts requests in windows of this length.
const LONGEST_PAUSE: Duration = Duration::from_secs(5 * 60);
const USER_AGENT: &str = concat!("exlong-gen/", env!("CARGO_PKG_VERSION"));
/// Given no token, hf-hub looks for one by itself; given one that no header can hold, it sends none.
const NO_TOKEN: &str = "\n";

pub(super) struct Client {
    pub environment: Environment,
    pub progress: Progress,
    /// `None` too once the hub has rejected it.
    pub token: RefCell<Option<String>>,
    /// Made on first use, so that a cached model starts no thread and reads no certificate.
    connections: RefCell<Option<Connections>>,
}

struct Connections {
    runtime: Runtime,
    hub: HFClient,
    /// Follows no redirect.
    plain: reqwest::Client,
}

impl Client {
    pub fn new(environment: Environment, progress: Progress) -> Self {
        Self { token: RefCell::new(environment.token.clone()), environment, progress, connections: RefCell::default() }
    }

    /// Runs the future that `call` makes of hf-hub's client and of a plain one.
    pub fn run<F>(&self, call: impl FnOnce(HFClient, reqwest::Client) -> F) -> Result<F::Output>
    where
        F: Future<Output: Send> + Send,
    {
        let connections = self.connections.take().map_or_else(|| self.connect(), Ok)?;
        let output = connections.runtime.block_on(call(connections.hub.clone(), connections.plain.clone()));
        self.connections.replace(Some(connections));
        Ok(output)
    }

    /// Drops the connections, which may have stalled or carry an old token.
    pub fn disconnect(&self) {
        self.connections.take();
    }

    /// Waits before the retry with this number, counted from 0.
    pub fn pause(&self, retry: u32, asked: Option<Duration>, reason: &str) {
        let pause = Duration::from_millis(250 << (2 * retry)).max(asked.unwrap_or_default()).min(LONGEST_PAUSE);
        let line = format!("{reason}; trying again in {} s", pause.as_secs_f32());
        if asked.is_some() || pause.as_secs() > 1 {
            self.progress.notice(line);
        } else {
            self.progress.detail(line);
        }
        std::thread::sleep(pause);
    }

    pub fn builder(&self) -> HFClientBuilder {
        HFClient::builder()
            .endpoint(&self.environment.endpoint)
            .cache_dir(&self.environment.cache)
            .token(self.token.borrow().as_deref().unwrap_or(NO_TOKEN))
            .user_agent(USER_AGENT)
            .headers(uncompressed())
            // Its own retries are silent, and heed no wait that the hub asks for.
            .retry_max_attempts(0)
    }

    fn connect(&self) -> Result<Connections> {
        self.environment.check_proxy()?;
        if self.token.borrow().as_ref().is_some_and(|token| !token.bytes().all(|byte| byte.is_ascii_graphic())) {
            return Err(Error::environment(
                "the hub token holds a space, a line break or a character that is not ASCII",
            )
            .with_hint("copy it again into HF_TOKEN, or into the file `token` in HF_HOME"));
        }
        let connect = || {
            let plain = reqwest::Client::builder().user_agent(USER_AGENT).default_headers(uncompressed());
            let plain = plain.redirect(reqwest::redirect::Policy::none()).build()?;
            Ok(Connections { runtime: Runtime::new()?, hub: self.builder().build()?, plain })
        };
        connect().map_err(|error| {
            Error::environment(format!("cannot connect to {}", self.environment.endpoint))
                .with_source(cause(error))
                .with_hint("check HF_ENDPOINT, and that the system has certificates or SSL_CERT_FILE names some")
        })
    }
}

/// Sizes and ranges are of the file as it is stored.
fn uncompressed() -> HeaderMap {
    HeaderMap::from_iter([(ACCEPT_ENCODING, HeaderValue::from_static("identity"))])
}

/// A tokio runtime that may be used and dropped inside the caller's, where tokio's own would panic.
pub(super) struct Runtime(Option<tokio::runtime::Runtime>);

impl Runtime {
    pub fn new() -> std::io::Result<Self> {
        Ok(Self(Some(tokio::runtime::Builder::new_multi_thread().worker_threads(4).enable_all().build()?)))
    }

    pub fn block_on<F: Future<Output: Send> + Send>(&self, future: F) -> F::Output {
        let runtime = self.0.as_ref().expect("it is taken only when dropped");
        std::thread::scope(|scope| scope.spawn(|| runtime.block_on(future)).join())
            .unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    }
}

impl Drop for Runtime {
    fn drop(&mut self) {
        if let Some(runtime) = self.0.take() {
            runtime.shutdown_background();
        }
    }
}

pub(super) async fn within<T>(patience: Duration, future: impl Future<Output = T>) -> HFResult<T> {
    tokio::time::timeout(patience, future).await.map_err(|_| timed_out(patience))
}

pub(super) fn timed_out(patience: Duration) -> HFError {
    HFError::Other(format!("timeout after {} s", patience.as_secs()))
}

/// The cause of a failure that waiting will mend, and another model will not.
#[derive(Debug)]
pub(super) struct RateLimited;

impl fmt::Display for RateLimited {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("too many requests have come from this account or address")
    }
}

impl std::error::Error for RateLimited {}

/// Without the URL, which the hub may have signed.
pub(super) fn cause(error: HFError) -> Box<dyn std::error::Error + Send + Sync> {
    match error {
        HFError::Request { source, .. } => source.without_url().into(),
        HFError::RateLimited { .. } => RateLimited.into(),
        HFError::Http { context } | HFError::AuthRequired { context } | HFError::Forbidden { context } => {
            format!("HTTP {}", context.status).into()
        }
        other => other.into(),
    }
}
