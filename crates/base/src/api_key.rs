//! The key that `--endpoint` sends and that `serve` asks for.

use std::fmt;

use crate::{Error, Result};

/// It has no `Display`, and `Debug` hides it.
#[derive(Clone)]
pub struct ApiKey(String);

impl ApiKey {
    /// The only place that a key comes from. No child process gets this variable.
    pub const VARIABLE: &str = "EXLONG_GEN_API_KEY";
    /// A shorter text turns up in any message by chance.
    const SHORTEST_SECRET: usize = 4;

    pub fn from_env() -> Result<Option<Self>> {
        let value = std::env::var_os(Self::VARIABLE).unwrap_or_default();
        match value.to_str().map(str::trim).filter(|key| key.bytes().all(|byte| byte.is_ascii_graphic())) {
            Some(key) => Ok((!key.is_empty()).then(|| Self(key.into()))),
            None => Err(Error::input(format!("{} holds a space or a character that is not ASCII", Self::VARIABLE))
                .with_hint("set it to the key alone, without `Bearer`")),
        }
    }

    pub fn expose(&self) -> &str {
        &self.0
    }

    /// For a message from a server, which may repeat the key.
    pub fn redact(&self, text: &str) -> String {
        if self.0.len() < Self::SHORTEST_SECRET { text.into() } else { text.replace(&self.0, "<key>") }
    }
}

impl fmt::Debug for ApiKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("ApiKey(..)")
    }
}
