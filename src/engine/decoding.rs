//! How tokens are chosen, and which of the engine's techniques may speed that up.

use exlong_base::{Error, Result};
use serde::Deserialize;

use crate::backend::Sampling;

const MOST_SAMPLES: usize = 1024;

/// How a prompt is continued. The defaults are exLong's.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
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
    pub(crate) ignore_eos: bool,
    pub(crate) techniques: Techniques,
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
    pub(crate) fn check(&self) -> Result<()> {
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

    pub(super) fn sampling(&self) -> Sampling {
        // Dividing a logit by less could overflow, and the draw would be greedy in all but name.
        if self.temperature < 1e-6 {
            return Sampling::GREEDY;
        }
        Sampling { temperature: self.temperature, top_k: self.top_k, top_p: self.top_p }
    }
}

/// Switches for measuring what each technique is worth. None of them changes the text.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Techniques {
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
