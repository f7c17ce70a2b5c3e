//! Takes connections, drops those that stall, and stops gracefully.

use std::convert::Infallible;
use std::io;
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use exlong_base::{Cancel, Result};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio::time::{MissedTickBehavior, Sleep, sleep, timeout};

use crate::{State, routes};

/// How long a client may take to send its headers, to send its body, or to read on. An idle connection lasts as long.
pub(crate) const PATIENCE: Duration = Duration::from_secs(30);
/// Beyond those of the requests: for idle clients, for probes, and to say that the queue is full.
const SPARE_CONNECTIONS: usize = 256;
const MOST_HEADER_BYTES: usize = 64 << 10;
/// How long an interrupt or a failure of the engine may wait to be noticed.
const TICK: Duration = Duration::from_millis(100);
const GRACE: Duration = Duration::from_secs(5);

pub(crate) async fn serve(listener: TcpListener, state: &Arc<State>, cancel: &Cancel) -> Result<()> {
    let (mut connections, (stop, stopping)) = (JoinSet::new(), watch::channel(()));
    let mut ticks = tokio::time::interval(TICK);
    ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
    let outcome = loop {
        let has_room = connections.len() < state.max_requests + SPARE_CONNECTIONS;
        tokio::select! {
            accepted = listener.accept(), if has_room => match accepted {
                Ok((stream, _)) => drop(connections.spawn(converse(stream, state.clone(), stopping.clone()))),
                // Most likely the process is out of file handles for now.
                Err(_) => sleep(TICK).await,
            },
            Some(_) = connections.join_next() => {}
            _ = ticks.tick() => match discard_results(state) {
                Ok(()) if !cancel.is_cancelled() => {}
                outcome => break outcome,
            },
        }
    };

    drop((listener, stop));
    if timeout(GRACE, async { while connections.join_next().await.is_some() {} }).await.is_err() {
        // Each request that is left then tells its client.
        state.engine().cancel_all();
        let _ = timeout(GRACE, connections.join_all()).await;
    }
    outcome
}

/// Requests have had their tokens through their streams. Only the engine's failure is news.
fn discard_results(state: &State) -> Result<()> {
    let mut engine = state.engine();
    while engine.next_result_within(Duration::ZERO)?.is_some() {}
    Ok(())
}

/// When the client hangs up, hyper drops the request's future or its body, and that cancels its work.
async fn converse(stream: TcpStream, state: Arc<State>, mut stopping: watch::Receiver<()>) {
    let _ = stream.set_nodelay(true);
    let service = service_fn(move |request| {
        let state = state.clone();
        async move { Ok::<_, Infallible>(routes::respond(&state, request).await) }
    });
    let mut http = http1::Builder::new();
    http.timer(TokioTimer::new()).header_read_timeout(PATIENCE).max_buf_size(MOST_HEADER_BYTES);
    let mut connection = pin!(http.serve_connection(TokioIo::new(Socket { stream, stall: None }), service));
    tokio::select! {
        _ = connection.as_mut() => return,
        _ = stopping.changed() => connection.as_mut().graceful_shutdown(),
    }
    let _ = connection.await;
}

/// Its writes fail once the client has read nothing for too long.
struct Socket {
    stream: TcpStream,
    stall: Option<Pin<Box<Sleep>>>,
}

impl AsyncRead for Socket {
    fn poll_read(mut self: Pin<&mut Self>, task: &mut Context<'_>, buffer: &mut ReadBuf<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_read(task, buffer)
    }
}

impl AsyncWrite for Socket {
    fn poll_write(mut self: Pin<&mut Self>, task: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        let written = Pin::new(&mut self.stream).poll_write(task, bytes);
        if written.is_ready() {
            self.stall = None;
            return written;
        }
        let stall = self.stall.get_or_insert_with(|| Box::pin(sleep(PATIENCE)));
        stall.as_mut().poll(task).map(|()| Err(io::ErrorKind::TimedOut.into()))
    }

    fn poll_flush(mut self: Pin<&mut Self>, task: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(task)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, task: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(task)
    }
}
