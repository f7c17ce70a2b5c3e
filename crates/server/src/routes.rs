//! From an HTTP request to its response.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::Bytes;
use futures_util::StreamExt;
use http_body_util::combinators::UnsyncBoxBody;
use http_body_util::{BodyExt, Full, LengthLimitError, Limited, StreamBody};
use hyper::body::{Body, Frame, Incoming};
use hyper::header::{CACHE_CONTROL, CONTENT_TYPE, HeaderValue, RETRY_AFTER, WWW_AUTHENTICATE, X_CONTENT_TYPE_OPTIONS};
use hyper::http::request::Parts;
use hyper::{Method, StatusCode};
use serde_json::{Value, json};
use tokio::time::timeout;

use crate::connection::PATIENCE;
use crate::error::ApiError;
use crate::generation::Generation;
use crate::request::{self, Api};
use crate::{State, access, response};

const MOST_BODY_BYTES: usize = 4 << 20;
/// Closing with a body unread resets the connection, and the client would not see why it was refused.
const DRAINING: Duration = Duration::from_secs(1);

type Response = hyper::Response<UnsyncBoxBody<Bytes, Infallible>>;

pub(crate) async fn respond(state: &Arc<State>, request: hyper::Request<Incoming>) -> Response {
    let (head, mut body) = request.into_parts();
    let response = match route(state, &head, &mut body).await {
        Ok(response) => response,
        Err(error) => {
            let _ = timeout(DRAINING, async { while let Some(Ok(_)) = body.frame().await {} }).await;
            refusal(&error)
        }
    };
    state.metrics().count_response(response.status());
    // Neither the query nor the body is logged, since they are the client's own.
    state.progress.detail(format!("{} {}: {}", head.method, head.uri.path().escape_debug(), response.status()));
    response
}

async fn route(state: &Arc<State>, head: &Parts, body: &mut Incoming) -> Result<Response, ApiError> {
    let path = head.uri.path();
    state.access.check_source(&head.headers)?;
    if path != "/health" {
        state.access.check_key(&head.headers)?;
    }
    let only = |method: Method| match head.method == method {
        true => Ok(()),
        false => Err(ApiError::new(StatusCode::METHOD_NOT_ALLOWED, "method_not_allowed", format!("use {method}"))),
    };
    let api = match path {
        "/v1/chat/completions" => Api::Chat,
        "/v1/completions" => Api::Completions,
        _ => return describe(state, path).and_then(|response| only(Method::GET).map(|()| response)),
    };
    only(Method::POST)?;
    access::check_json(&head.headers)?;
    generate(state, api, body).await
}

fn describe(state: &State, path: &str) -> Result<Response, ApiError> {
    let model = || {
        json!({"id": state.name, "object": "model", "created": state.started, "owned_by": "exlong-gen",
               "max_model_len": state.context})
    };
    match path {
        "/health" => Ok(json_response(&json!({"status": "ok"}))),
        "/metrics" => {
            let (statistics, open) =
                (state.engine().statistics(), state.max_requests - state.slots.available_permits());
            let text = state.metrics().text(&statistics, open);
            Ok(response_of("text/plain; version=0.0.4; charset=utf-8", Full::from(text)))
        }
        "/v1/models" => Ok(json_response(&json!({"object": "list", "data": [model()]}))),
        _ => match path.strip_prefix("/v1/models/") {
            Some(name) => request::check_model(&name.replace("%2F", "/"), state).map(|()| json_response(&model())),
            None => Err(ApiError::new(
                StatusCode::NOT_FOUND,
                "unknown_url",
                "this server has /v1/models, /v1/completions, /v1/chat/completions, /health and /metrics",
            )),
        },
    }
}

async fn generate(state: &Arc<State>, api: Api, body: &mut Incoming) -> Result<Response, ApiError> {
    let began = Instant::now();
    let slot = state.slots.clone().try_acquire_owned().map_err(|_| {
        let message = format!("the queue is full: the server takes {} requests at once", state.max_requests);
        ApiError::new(StatusCode::TOO_MANY_REQUESTS, "queue_full", message)
    })?;
    let (bytes, shared) = (read(body).await?, state.clone());
    // The slot goes along, so that a client that hangs up cannot heap up work here.
    let parsed = tokio::task::spawn_blocking(move || (request::parse(api, &bytes, &shared), slot)).await;
    let (request, slot) = parsed.map_err(|_| {
        ApiError::new(StatusCode::INTERNAL_SERVER_ERROR, "internal_error", "the request cannot be read")
    })?;
    let request = request?;
    let (shape, streams) = (response::Shape::new(&request, state), request.streams);
    let generation = Generation::start(state, request, slot, began)?;
    if !streams {
        return Ok(json_response(&shape.whole(generation).await?));
    }
    let frames = shape.events(generation).map(|text| Ok(Frame::data(Bytes::from(text))));
    Ok(response_of("text/event-stream", StreamBody::new(frames)))
}

async fn read(body: &mut Incoming) -> Result<Bytes, ApiError> {
    let too_large = || ApiError::new(StatusCode::PAYLOAD_TOO_LARGE, "body_too_large", "the body is over 4 MiB");
    if body.size_hint().lower() > MOST_BODY_BYTES as u64 {
        return Err(too_large());
    }
    match timeout(PATIENCE, Limited::new(body, MOST_BODY_BYTES).collect()).await {
        Ok(Ok(collected)) => Ok(collected.to_bytes()),
        Ok(Err(error)) if error.is::<LengthLimitError>() => Err(too_large()),
        Ok(Err(_)) => Err(ApiError::new(StatusCode::BAD_REQUEST, "invalid_body", "the body broke off")),
        Err(_) => Err(ApiError::new(StatusCode::REQUEST_TIMEOUT, "slow_body", "the body took too long to arrive")),
    }
}

fn refusal(error: &ApiError) -> Response {
    let mut response = json_response(&error.json());
    *response.status_mut() = error.status;
    response.headers_mut().extend(match error.status {
        StatusCode::TOO_MANY_REQUESTS => Some((RETRY_AFTER, HeaderValue::from_static("2"))),
        StatusCode::UNAUTHORIZED => Some((WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"))),
        _ => None,
    });
    response
}

fn json_response(value: &Value) -> Response {
    response_of("application/json", Full::from(value.to_string()))
}

fn response_of(kind: &'static str, body: impl Body<Data = Bytes, Error = Infallible> + Send + 'static) -> Response {
    let mut response = Response::new(body.boxed_unsync());
    let headers = [(CONTENT_TYPE, kind), (CACHE_CONTROL, "no-store"), (X_CONTENT_TYPE_OPTIONS, "nosniff")];
    response.headers_mut().extend(headers.map(|(name, value)| (name, HeaderValue::from_static(value))));
    response
}
