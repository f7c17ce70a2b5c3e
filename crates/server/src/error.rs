//! Failures in OpenAI's shape.

use hyper::StatusCode;
use serde_json::{Value, json};

#[derive(Debug)]
pub(crate) struct ApiError {
    pub status: StatusCode,
    code: &'static str,
    message: String,
    /// The field of the request that is at fault.
    param: Option<String>,
}

impl ApiError {
    pub fn new(status: StatusCode, code: &'static str, message: impl Into<String>) -> Self {
        Self { status, code, message: message.into(), param: None }
    }

    pub fn of_field(param: &str, code: &'static str, message: impl Into<String>) -> Self {
        Self { param: Some(param.into()), ..Self::new(StatusCode::BAD_REQUEST, code, message) }
    }

    pub fn invalid(param: &str, problem: impl std::fmt::Display) -> Self {
        Self::of_field(param, "invalid_value", format!("`{param}`: {problem}"))
    }

    /// Ignoring it would give another answer than was asked for.
    pub fn unsupported(param: &str) -> Self {
        Self::of_field(param, "unsupported_parameter", format!("`{param}` is not supported, or not with this value"))
    }

    pub fn stopped() -> Self {
        Self::new(StatusCode::SERVICE_UNAVAILABLE, "server_stopped", "the server stopped before the answer was whole")
    }

    pub fn json(&self) -> Value {
        let kind = match self.status {
            StatusCode::TOO_MANY_REQUESTS => "rate_limit_error",
            status if status.is_server_error() => "server_error",
            _ => "invalid_request_error",
        };
        json!({"error": {"message": self.message, "type": kind, "param": self.param, "code": self.code}})
    }
}
