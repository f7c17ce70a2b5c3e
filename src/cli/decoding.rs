//! The decoding flags, and the settings file that `--config` names. A flag wins over the file.

use std::path::{Path, PathBuf};

use clap::Args;
use exlong_base::{Error, Result, text};
use serde::Deserialize;

use crate::Decoding;
use crate::engine::Techniques;

/// For the help of the commands that write tests.
pub(super) const OWN_DEFAULTS: &str = "A small model, such as tiny, small or medium, completes a test that is begun for \
    it. It then has decoding defaults of its own, with more samples at a higher temperature.";

const CONTEXTS: [&str; 4] = ["full", "no-stack", "no-guard", "method-only"];
const CONFIG_VERSION: i64 = 1;
const MOST_CONFIG_BYTES: u64 = 1 << 20;

#[derive(Args)]
#[command(next_help_heading = "Decoding")]
pub(super) struct DecodingArgs {
    #[command(flatten)]
    flags: Choices,

    /// Read decoding settings from this file; flags win over it
    #[arg(long, value_name = "FILE.toml")]
    config: Option<PathBuf>,
}

/// The flags, which are also the keys of the file's `[decoding]` table.
#[derive(Args, Debug, Default, Deserialize)]
#[serde(deny_unknown_fields)]
struct Choices {
    /// 0 is greedy [default: 0.2]
    #[arg(long, value_name = "T")]
    temperature: Option<f32>,

    /// Draw from the K likeliest tokens; 0 is no limit [default: 50]
    #[arg(long, value_name = "K")]
    #[serde(alias = "top-k")]
    top_k: Option<u32>,

    /// Draw from the likeliest tokens that hold this much probability; 1 is no limit [default: 0.95]
    #[arg(long, value_name = "P")]
    #[serde(alias = "top-p")]
    top_p: Option<f32>,

    /// The most tokens in one output [default: 512]
    #[arg(long, value_name = "N")]
    #[serde(alias = "max-new-tokens")]
    max_new_tokens: Option<usize>,

    /// Outputs to draw for each prompt [default: 1]
    #[arg(long, value_name = "N")]
    samples: Option<usize>,

    /// The same seed gives the same text [default: 0]
    #[arg(long, value_name = "N")]
    seed: Option<u64>,

    /// What a Java test's prompt shows beside the method [default: full]
    #[arg(long, value_parser = CONTEXTS)]
    context: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct ConfigFile {
    #[serde(rename = "version")]
    _version: i64,
    decoding: Choices,
    engine: Techniques,
}

/// The flags and the file together.
pub(super) struct Chosen {
    pub decoding: Decoding,
    /// One of `CONTEXTS`, if the user chose.
    pub context: Option<String>,
}

impl Chosen {
    pub fn context(&self) -> crate::Context {
        self.context.as_ref().and_then(|name| clap::ValueEnum::from_str(name, false).ok()).unwrap_or_default()
    }
}

impl DecodingArgs {
    /// The context that a settings file chooses.
    pub fn context_in(config: Option<PathBuf>) -> Result<crate::Context> {
        Ok(Self { flags: Choices::default(), config }.resolve(Decoding::default())?.context())
    }

    /// What the user chose, and no default: those depend on the model.
    pub fn spelt_out(&self) -> Result<String> {
        let file = self.config.as_deref().map(ConfigFile::read).transpose()?.unwrap_or_default();
        Ok(format!("{:?} {:?}", self.flags, file.decoding))
    }

    /// What the user left open is as in `defaults`.
    pub fn resolve(&self, defaults: Decoding) -> Result<Chosen> {
        let file = self.config.as_deref().map(ConfigFile::read).transpose()?.unwrap_or_default();
        let decoding = self.flags.over(file.decoding.over(Decoding { techniques: file.engine, ..defaults }));
        decoding.check()?;
        Ok(Chosen { decoding, context: self.flags.context.clone().or(file.decoding.context) })
    }
}

impl Choices {
    fn over(&self, base: Decoding) -> Decoding {
        Decoding {
            temperature: self.temperature.unwrap_or(base.temperature),
            top_k: self.top_k.unwrap_or(base.top_k),
            top_p: self.top_p.unwrap_or(base.top_p),
            max_new_tokens: self.max_new_tokens.unwrap_or(base.max_new_tokens),
            samples: self.samples.unwrap_or(base.samples),
            seed: self.seed.unwrap_or(base.seed),
            ..base
        }
    }
}

impl ConfigFile {
    fn read(path: &Path) -> Result<Self> {
        let bytes = text::read_at_most(path, MOST_CONFIG_BYTES)?;
        let invalid = |cause: Box<dyn std::error::Error + Send + Sync>| {
            Error::input(format!("cannot use the settings in {}", path.display())).with_source(cause)
        };
        Self::parse(&text::decode(&bytes)).map_err(invalid)
    }

    fn parse(text: &str) -> Result<Self, Box<dyn std::error::Error + Send + Sync>> {
        let file: Self = text::versioned_toml(text, CONFIG_VERSION)?;
        file.decoding.over(Decoding::default()).check()?;
        match &file.decoding.context {
            Some(context) if !CONTEXTS.contains(&context.as_str()) => {
                Err(format!("unknown context '{context}': choose one of {}", CONTEXTS.join(", ")).into())
            }
            _ => Ok(file),
        }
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
            let chosen = DecodingArgs { flags: Choices::default(), config: Some(path.clone()) }
                .resolve(Decoding::default())
                .unwrap();
            assert!(chosen.decoding != Decoding::default() || chosen.context.is_some(), "{path:?}");
        }
    }

    #[test]
    fn a_flag_wins_over_the_file_and_the_file_over_the_default() {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, "\u{feff}[decoding]\r\nseed = 3\r\ntop-k = 7\r\ntemperature = 1\r\n").unwrap();
        let args =
            DecodingArgs { flags: Choices { seed: Some(4), ..Choices::default() }, config: Some(file.path().into()) };
        let Decoding { seed, top_k, temperature, samples, .. } =
            args.resolve(Decoding { samples: 9, ..Decoding::default() }).unwrap().decoding;
        assert_eq!((seed, top_k, temperature, samples), (4, 7, 1.0, 9));
    }

    #[test]
    fn mistakes_in_a_file_are_named() {
        let cases = [
            ("version = 2\nnew_key = 1", "version is 2"),
            ("[decoding]\ntemprature = 1", "unknown field `temprature`"),
            ("temperature = 1", "`decoding`"),
            ("[decoding]\ntop_p = 0", "top-p must be above 0"),
            ("[decoding]\ntemperature = nan", "temperature must be"),
            ("[decoding]\ncontext = 'none'", "unknown context"),
        ];
        for (text, cause) in cases {
            let error = ConfigFile::parse(text).err().unwrap().to_string();
            assert!(error.contains(cause), "{error}");
        }
    }
}
