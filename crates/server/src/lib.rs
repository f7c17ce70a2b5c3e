//! OpenAI's API over our engine. The requests of all clients share its steps and its prefix tree.

mod access;
mod choice;
mod connection;
mod error;
mod fields;
mod generation;
mod metrics;
mod request;
mod response;
mod routes;

use std::net::{SocketAddr, TcpListener, ToSocketAddrs};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use exlong_base::{ApiKey, Cancel, Error, Progress, Result};
use exlong_engine::Engine;
use exlong_engine::model::Tokenizer;
use tokio::sync::Semaphore;

use access::Access;
use metrics::Metrics;

const MOST_REQUESTS: usize = 10_000;
/// Prompts are tokenized on this many threads at the most, since that takes a hundred times their memory.
const TOKENIZING_THREADS: usize = 2;

/// Where a [`Server`] listens, and how much it takes on.
#[derive(Debug, Clone)]
pub struct ServerOptions {
    /// Any address but loopback needs a key in `EXLONG_GEN_API_KEY`.
    pub host: String,
    /// 0 takes a free one.
    pub port: u16,
    /// What clients call the model; by default what the engine does.
    pub name: Option<String>,
    /// The most requests that may be running or waiting. One more is answered with 429.
    pub max_requests: usize,
}

impl Default for ServerOptions {
    fn default() -> Self {
        Self { host: "127.0.0.1".into(), port: 8000, name: None, max_requests: 256 }
    }
}

/// A port that has been taken. If `EXLONG_GEN_API_KEY` is set, clients must send that key.
#[derive(Debug)]
pub struct Server {
    listener: TcpListener,
    address: SocketAddr,
    key: Option<ApiKey>,
    options: ServerOptions,
}

impl Server {
    /// Makes every check that needs no model, since loading one can take minutes.
    pub fn bind(options: &ServerOptions) -> Result<Self> {
        let (host, port, key) = (options.host.trim_matches(['[', ']']), options.port, ApiKey::from_env()?);
        if !(1..=MOST_REQUESTS).contains(&options.max_requests) {
            return Err(Error::input(format!("the most requests must be from 1 to {MOST_REQUESTS}")));
        }
        let addresses = (host, port).to_socket_addrs().map_err(|error| {
            Error::input(format!("'{host}' is not an address"))
                .with_source(error)
                .with_hint("give one such as 127.0.0.1, without a port")
        })?;
        let addresses: Vec<_> = addresses.collect();
        if key.is_none() && !addresses.iter().all(|address| address.ip().to_canonical().is_loopback()) {
            return Err(Error::input(format!("other machines could reach {host}, so the server needs a key"))
                .with_hint("set EXLONG_GEN_API_KEY to a long random text, or listen on 127.0.0.1"));
        }
        let listen = || {
            let listener = TcpListener::bind(&addresses[..])?;
            listener.set_nonblocking(true)?;
            std::io::Result::Ok((listener.local_addr()?, listener))
        };
        let (address, listener) = listen().map_err(|error| {
            Error::environment(format!("cannot listen on {host}, port {port}"))
                .with_source(error)
                .with_hint("choose another --port; 0 takes a free one")
        })?;
        Ok(Self { listener, address, key, options: options.clone() })
    }

    pub fn address(&self) -> SocketAddr {
        self.address
    }

    pub fn has_key(&self) -> bool {
        self.key.is_some()
    }

    /// Serves until it is cancelled, and then gives open requests a few seconds to finish. An error means that the
    /// device failed.
    pub fn run(self, engine: Engine, cancel: &Cancel, progress: &Progress) -> Result<()> {
        let state = Arc::new(State {
            name: self.options.name.unwrap_or_else(|| engine.model_name().into()),
            context: engine.context(),
            tokenizer: engine.tokenizer().clone(),
            engine: Mutex::new(engine),
            access: Access::new(self.key.as_ref()),
            max_requests: self.options.max_requests,
            slots: Arc::new(Semaphore::new(self.options.max_requests)),
            metrics: Mutex::default(),
            started: response::now(),
            progress: progress.clone(),
        });
        let serve = || {
            let failed = |error| Error::environment("cannot start the server").with_source(error);
            let mut runtime = tokio::runtime::Builder::new_current_thread();
            let runtime = runtime.enable_all().max_blocking_threads(TOKENIZING_THREADS).build().map_err(failed)?;
            runtime.block_on(async {
                let listener = tokio::net::TcpListener::from_std(self.listener).map_err(failed)?;
                connection::serve(listener, &state, cancel).await
            })
        };
        // The caller's thread may belong to a runtime already.
        std::thread::scope(|scope| scope.spawn(serve).join()).unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    }
}

/// What all requests share.
struct State {
    name: String,
    context: usize,
    tokenizer: Arc<Tokenizer>,
    engine: Mutex<Engine>,
    access: Access,
    max_requests: usize,
    /// A request holds one from before its body is read until its answer is written.
    slots: Arc<Semaphore>,
    metrics: Mutex<Metrics>,
    started: u64,
    progress: Progress,
}

impl State {
    fn engine(&self) -> MutexGuard<'_, Engine> {
        self.engine.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn metrics(&self) -> MutexGuard<'_, Metrics> {
        self.metrics.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
