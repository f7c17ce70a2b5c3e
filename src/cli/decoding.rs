//! The decoding flags, and the settings file that `--config` names. A flag wins over the file.

use std::path::PathBuf;

use clap::Args;
use exlong_gen::{Config, Context, Decoding, DecodingChoices, Result};

use super::choices;

/// For the help of the commands that write tests.
pub(super) const OWN_DEFAULTS: &str = "A small model, such as tiny, small or medium, completes a test that is begun for \
    it. It then has decoding defaults of its own, with more samples at a higher temperature.";

#[derive(Args)]
#[command(next_help_heading = "Decoding")]
pub(super) struct DecodingArgs {
    /// 0 is greedy [default: 0.2]
    #[arg(long, value_name = "T")]
    temperature: Option<f32>,

    /// Draw from the K likeliest tokens; 0 is no limit [default: 50]
    #[arg(long, value_name = "K")]
    top_k: Option<u32>,

    /// Draw from the likeliest tokens that hold this much probability; 1 is no limit [default: 0.95]
    #[arg(long, value_name = "P")]
    top_p: Option<f32>,

    /// The most tokens in one output [default: 512]
    #[arg(long, value_name = "N")]
    max_new_tokens: Option<usize>,

    /// Outputs to draw for each prompt [default: 1]
    #[arg(long, value_name = "N")]
    samples: Option<usize>,

    /// The same seed gives the same text [default: 0]
    #[arg(long, value_name = "N")]
    seed: Option<u64>,

    /// What a Java test's prompt shows beside the method [default: full]
    #[arg(long, value_parser = choices::context())]
    context: Option<Context>,

    /// Read decoding settings from this file; flags win over it
    #[arg(long, value_name = "FILE.toml")]
    config: Option<PathBuf>,
}

impl DecodingArgs {
    /// The flags and the file together. A mistake in them does not wait for a build or a download.
    pub fn resolve(&self) -> Result<Config> {
        let Config { decoding: file, context } =
            self.config.as_ref().map(Config::read).transpose()?.unwrap_or_default();
        let decoding = DecodingChoices {
            temperature: self.temperature.or(file.temperature),
            top_k: self.top_k.or(file.top_k),
            top_p: self.top_p.or(file.top_p),
            max_new_tokens: self.max_new_tokens.or(file.max_new_tokens),
            samples: self.samples.or(file.samples),
            seed: self.seed.or(file.seed),
            ..file
        };
        decoding.over(Decoding::default())?;
        Ok(Config { decoding, context: self.context.or(context) })
    }
}

#[cfg(test)]
mod tests {
    use clap::{Command, FromArgMatches};

    use super::*;

    #[test]
    fn a_flag_wins_over_the_file_and_the_file_over_the_default() {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, "\u{feff}[decoding]\r\nseed = 3\r\ntop-k = 7\r\ntemperature = 1\r\n").unwrap();
        let flags = ["x", "--seed", "4", "--config", file.path().to_str().unwrap()];
        let args =
            DecodingArgs::from_arg_matches(&DecodingArgs::augment_args(Command::new("x")).get_matches_from(flags));
        let Decoding { seed, top_k, temperature, samples, .. } =
            args.unwrap().resolve().unwrap().decoding.over(Decoding { samples: 9, ..Decoding::default() }).unwrap();
        assert_eq!((seed, top_k, temperature, samples), (4, 7, 1.0, 9));
    }
}
