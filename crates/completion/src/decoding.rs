//! How tokens are chosen, and which of the engine's techniques may speed that up.

use exlong_base::{Error, Result};
use serde::Deserialize;

const MOST_SAMPLES: usize = 1024;

/// How a prompt is continued. The defaults are exLong's.
#[derive(Debug, Clone, PartialEq)]
pub struct Decoding {
    /// 0 is greedy.
    pub temperature: f32,
    /// Draw from this many of the likeliest tokens; 0 is no limit.
    pub top_k: u32,
    /// Draw from the likeliest tokens that together hold this much probability; 1 is no limit.
    pub top_p: f32,
    /// The most tokens in one output.
    pub max_new_tokens: usize,
    /// The number of outputs for each prompt, at most 1,024.
    pub samples: usize,
    /// With the prompt's id, this fixes every random draw.
    pub seed: u64,
    /// Treats end-of-sequence tokens like any other, for benchmarks.
    #[doc(hidden)]
    pub ignore_eos: bool,
    #[doc(hidden)]
    pub techniques: Techniques,
}

impl Default for Decoding {
    fn default() -> Self {
        Self {
            temperature: 0.2,
            top_k: 50,
            top_p: 0.95,
            max_new_tokens: 512,
            samples: 1,
            seed: 0,
            ignore_eos: false,
            techniques: Techniques::default(),
        }
    }
}

impl Decoding {
    /// Names the first setting that is out of range.
    pub fn check(&self) -> Result<()> {
        let problem = if !(self.temperature.is_finite() && self.temperature >= 0.0) {
            format!("the temperature must be 0 or more, not {}", self.temperature)
        } else if !(self.top_p > 0.0 && self.top_p <= 1.0) {
            format!("top-p must be above 0 and at most 1, not {}", self.top_p)
        } else if self.max_new_tokens == 0 {
            "max-new-tokens must be at least 1".to_owned()
        } else if !(1..=MOST_SAMPLES).contains(&self.samples) {
            format!("the number of samples must be from 1 to {MOST_SAMPLES}, not {}", self.samples)
        } else {
            return Ok(());
        };
        Err(Error::input(problem))
    }
}

/// The user's choices. What is left open is as suits the model and the job.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct DecodingChoices {
    pub temperature: Option<f32>,
    pub top_k: Option<u32>,
    pub top_p: Option<f32>,
    pub max_new_tokens: Option<usize>,
    pub samples: Option<usize>,
    pub seed: Option<u64>,
    #[doc(hidden)]
    pub techniques: Techniques,
}

impl DecodingChoices {
    /// `defaults` with these choices, which are checked.
    pub fn over(&self, defaults: Decoding) -> Result<Decoding> {
        let decoding = Decoding {
            temperature: self.temperature.unwrap_or(defaults.temperature),
            top_k: self.top_k.unwrap_or(defaults.top_k),
            top_p: self.top_p.unwrap_or(defaults.top_p),
            max_new_tokens: self.max_new_tokens.unwrap_or(defaults.max_new_tokens),
            samples: self.samples.unwrap_or(defaults.samples),
            seed: self.seed.unwrap_or(defaults.seed),
            techniques: self.techniques,
            ..defaults
        };
        decoding.check().map(|()| decoding)
    }
}

impl From<&Decoding> for DecodingChoices {
    fn from(decoding: &Decoding) -> Self {
        Self {
            temperature: Some(decoding.temperature),
            top_k: Some(decoding.top_k),
            top_p: Some(decoding.top_p),
            max_new_tokens: Some(decoding.max_new_tokens),
            samples: Some(decoding.samples),
            seed: Some(decoding.seed),
            techniques: decoding.techniques,
        }
    }
}

/// Switches for measuring what each technique is worth. None of them changes the text.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Techniques {
    /// Several sequences share a step.
    pub batching: bool,
    /// Blocks with the same history are computed once.
    pub prefix_tree: bool,
    /// The samples of a prompt are one sequence until they draw different tokens.
    pub joint_samples: bool,
    /// Tokens guessed from the prompt and from earlier outputs are verified along with each draw.
    pub drafting: bool,
    /// Prompts that are submitted together run next to those with the same beginning.
    pub ordering: bool,
}

impl Default for Techniques {
    fn default() -> Self {
        Self { batching: true, prefix_tree: true, joint_samples: true, drafting: true, ordering: true }
    }
}
