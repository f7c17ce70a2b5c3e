//! Who may ask. A web page never may, though the user's browser can reach loopback.

use std::net::IpAddr;

use exlong_base::ApiKey;
use exlong_base::digest::Digest;
use hyper::header::{AUTHORIZATION, CONTENT_TYPE, HOST, ORIGIN};
use hyper::http::uri::Authority;
use hyper::{HeaderMap, StatusCode};
use subtle::ConstantTimeEq;

use crate::error::ApiError;

pub(crate) struct Access {
    /// Digests are compared, so that not even the key's length shows in the time that it takes.
    key: Option<[u8; 32]>,
}

impl Access {
    pub fn new(key: Option<&ApiKey>) -> Self {
        Self { key: key.map(|key| Digest::of(key.expose()).bytes()) }
    }

    pub fn check_source(&self, headers: &HeaderMap) -> Result<(), ApiError> {
        let forbidden = |message| Err(ApiError::new(StatusCode::FORBIDDEN, "forbidden", message));
        // `none` is an address that the user typed.
        if headers.contains_key(ORIGIN) || headers.get("sec-fetch-site").is_some_and(|site| site != "none") {
            return forbidden("requests from web pages are refused");
        }
        // A page whose name has been pointed at this machine still sends that name. It cannot know a key.
        let host = headers.get(HOST).and_then(|host| Authority::try_from(host.as_bytes()).ok());
        if self.key.is_none() && !host.is_some_and(|host| is_loopback(host.host())) {
            return forbidden("a server with no key answers only to localhost and loopback addresses");
        }
        Ok(())
    }

    pub fn check_key(&self, headers: &HeaderMap) -> Result<(), ApiError> {
        let Some(key) = &self.key else { return Ok(()) };
        let given = headers.get(AUTHORIZATION).and_then(|value| value.to_str().ok()?.split_once(' '));
        match given.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer")) {
            Some((_, given)) if Digest::of(given.trim()).bytes()[..].ct_eq(key).into() => Ok(()),
            _ => Err(ApiError::new(
                StatusCode::UNAUTHORIZED,
                "invalid_api_key",
                "send the server's key as `Authorization: Bearer KEY`",
            )),
        }
    }
}

/// A page can send this type only after a preflight request, which is refused.
pub(crate) fn check_json(headers: &HeaderMap) -> Result<(), ApiError> {
    let kind = headers.get(CONTENT_TYPE).and_then(|value| value.to_str().ok()?.split(';').next());
    if kind.is_some_and(|kind| kind.trim().eq_ignore_ascii_case("application/json")) {
        return Ok(());
    }
    let message = "send `Content-Type: application/json`";
    Err(ApiError::new(StatusCode::UNSUPPORTED_MEDIA_TYPE, "unsupported_media_type", message))
}

fn is_loopback(host: &str) -> bool {
    let address = host.trim_matches(['[', ']']).parse::<IpAddr>();
    host.eq_ignore_ascii_case("localhost") || address.is_ok_and(|address| address.to_canonical().is_loopback())
}
