//! The fields of a JSON object, each taken once. One that nobody takes is refused, unless it changes no answer.

use std::fmt::Display;
use std::ops::RangeInclusive;

use serde::de::DeserializeOwned;
use serde_json::{Map, Value, json};

use crate::error::ApiError;

/// Bookkeeping, hints for speed, and options of features that are refused anyway.
const HARMLESS: [&str; 12] = [
    "user",
    "metadata",
    "store",
    "service_tier",
    "safety_identifier",
    "prompt_cache_key",
    "prompt_cache_retention",
    "prediction",
    "parallel_tool_calls",
    "include_obfuscation",
    "cache_prompt",
    "keep_alive",
];

/// Whether a field that we lack has the value that turns it off.
fn is_off(name: &str, value: &Value) -> bool {
    match name {
        "frequency_penalty" | "presence_penalty" | "min_p" => value.as_f64() == Some(0.0),
        "repetition_penalty" | "repeat_penalty" | "best_of" => value.as_f64() == Some(1.0),
        "tools" | "functions" => *value == json!([]),
        "tool_choice" | "function_call" => value == "none" || value == "auto",
        "logit_bias" => *value == json!({}),
        "response_format" => value["type"] == "text",
        "modalities" => *value == json!(["text"]),
        "echo" => *value == false,
        "suffix" => value == "",
        _ => false,
    }
}

#[derive(Default)]
pub(crate) struct Fields(pub Map<String, Value>);

impl Fields {
    /// A null counts as absent.
    pub fn take<T: DeserializeOwned>(&mut self, name: &str) -> Result<Option<T>, ApiError> {
        let value = self.0.remove(name).unwrap_or_default();
        serde_json::from_value(value).map_err(|error| ApiError::invalid(name, error))
    }

    pub fn require<T: DeserializeOwned>(&mut self, name: &str) -> Result<T, ApiError> {
        let missing = || ApiError::of_field(name, "missing_required_parameter", format!("`{name}` is required"));
        self.take(name)?.ok_or_else(missing)
    }

    pub fn within<T>(&mut self, name: &str, range: RangeInclusive<T>) -> Result<Option<T>, ApiError>
    where
        T: DeserializeOwned + PartialOrd + Display,
    {
        match self.take(name)? {
            Some(value) if !range.contains(&value) => {
                Err(ApiError::invalid(name, format!("it must be from {} to {}", range.start(), range.end())))
            }
            value => Ok(value),
        }
    }

    /// The one switch that an inner object may hold.
    pub fn switch(&mut self, object: &str, name: &str) -> Result<Option<bool>, ApiError> {
        let mut inner = Self(self.take(object)?.unwrap_or_default());
        let value = inner.take(name)?;
        inner.refuse_rest().map(|()| value)
    }

    pub fn refuse_rest(self) -> Result<(), ApiError> {
        let matters = |(name, value): &(String, Value)| {
            !value.is_null() && !HARMLESS.contains(&name.as_str()) && !is_off(name, value)
        };
        self.0.into_iter().find(matters).map_or(Ok(()), |(name, _)| Err(ApiError::unsupported(&name)))
    }
}
