//! A file of decoding settings, such as those in `configs/`.

use std::path::Path;

use exlong_base::text;
use exlong_completion::Techniques;
use serde::Deserialize;

use crate::{Context, Decoding, DecodingChoices, Error, Result};

const VERSION: i64 = 1;
const MOST_BYTES: u64 = 1 << 20;

/// What a settings file chooses.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Config {
    pub decoding: DecodingChoices,
    pub context: Option<Context>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct File {
    #[serde(rename = "version")]
    _version: i64,
    decoding: Table,
    engine: Techniques,
}

/// A key may be spelt as its flag is.
#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
struct Table {
    temperature: Option<f32>,
    #[serde(alias = "top-k")]
    top_k: Option<u32>,
    #[serde(alias = "top-p")]
    top_p: Option<f32>,
    #[serde(alias = "max-new-tokens")]
    max_new_tokens: Option<usize>,
    samples: Option<usize>,
    seed: Option<u64>,
    context: Option<Context>,
}

impl Config {
    pub fn read(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let invalid = |cause| Error::input(format!("cannot use the settings in {}", path.display())).with_source(cause);
        Self::parse(&text::decode(&text::read_at_most(path, MOST_BYTES)?)).map_err(invalid)
    }

    fn parse(text: &str) -> Result<Self, Box<dyn std::error::Error + Send + Sync>> {
        let File { decoding, engine: techniques, .. } = text::versioned_toml(text, VERSION)?;
        let Table { temperature, top_k, top_p, max_new_tokens, samples, seed, context } = decoding;
        let decoding = DecodingChoices { temperature, top_k, top_p, max_new_tokens, samples, seed, techniques };
        decoding.over(Decoding::default())?;
        Ok(Self { decoding, context })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_shipped_file_is_read_and_changes_something() {
        let files =
            ignore::Walk::new(concat!(env!("CARGO_MANIFEST_DIR"), "/configs")).map(|entry| entry.unwrap().into_path());
        let files: Vec<_> =
            files.filter(|path| path.extension().is_some_and(|extension| extension == "toml")).collect();
        let files: Vec<_> = files.into_iter().filter(|path| !path.parent().unwrap().ends_with("train")).collect();
        assert!(files.len() >= 10);
        for path in files {
            assert_ne!(Config::read(&path).unwrap(), Config::default(), "{path:?}");
        }
    }

    #[test]
    fn mistakes_in_a_file_are_named() {
        let cases = [
            ("version = 2\nnew_key = 1", "version is 2"),
            ("[decoding]\ntemprature = 1", "unknown field `temprature`"),
            ("temperature = 1", "`decoding`"),
            ("[decoding]\ntop_p = 0", "top-p must be above 0"),
            ("[decoding]\ntemperature = nan", "temperature must be"),
            ("[decoding]\ncontext = 'none'", "expected one of `full`, `no-stack`"),
        ];
        for (text, cause) in cases {
            let error = Config::parse(text).err().unwrap().to_string();
            assert!(error.contains(cause), "{error}");
        }
    }
}
