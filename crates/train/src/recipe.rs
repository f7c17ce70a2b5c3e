//! The settings of a run. The defaults are exLong's.

use std::path::Path;

use exlong_base::{Error, Result, text};
use exlong_engine::model::weights::{Projection, TensorId};
use serde::{Deserialize, Serialize};

const VERSION: u32 = 1;
const MOST_BYTES: u64 = 1 << 20;
const MOST_RANK: usize = 1024;
const MOST_STEPS: usize = 1 << 30;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Recipe {
    version: u32,
    pub rank: usize,
    pub alpha: f64,
    pub dropout: f64,
    pub targets: Vec<String>,
    /// The layers below it stay as they are, and need no backward pass.
    pub first_layer: usize,
    pub epochs: usize,
    /// Takes the place of `epochs`.
    pub steps: Option<usize>,
    /// The examples whose gradients are accumulated for one update.
    pub batch: usize,
    pub learning_rate: f64,
    pub warmup_steps: usize,
    pub weight_decay: f64,
    /// The greatest length of a gradient; 0 for no limit.
    pub clip: f64,
    pub max_tokens: usize,
    pub seed: u64,
    pub validation_share: f64,
    // The rest leave the result as it is, so a run may go on with other values.
    #[serde(skip_serializing)]
    pub validate_every: usize,
    #[serde(skip_serializing)]
    pub save_seconds: u64,
    /// By default, on a GPU, and on the CPU where memory is short.
    #[serde(skip_serializing)]
    pub gradient_checkpointing: Option<bool>,
}

impl Default for Recipe {
    fn default() -> Self {
        Self {
            version: VERSION,
            rank: 32,
            alpha: 16.0,
            dropout: 0.05,
            targets: Projection::ALL.map(name_of).into(),
            first_layer: 0,
            epochs: 3,
            steps: None,
            batch: 8,
            learning_rate: 2e-4,
            warmup_steps: 10,
            weight_decay: 0.0,
            clip: 1.0,
            max_tokens: 4096,
            seed: 0,
            validation_share: 0.05,
            validate_every: 100,
            save_seconds: 120,
            gradient_checkpointing: None,
        }
    }
}

/// As in PEFT's `target_modules`.
fn name_of(projection: Projection) -> String {
    TensorId::Projection(0, projection).module().rsplit('.').next().unwrap_or_default().to_owned()
}

impl Recipe {
    pub fn read(path: &Path) -> Result<Self> {
        let text = text::decode(&text::read_at_most(path, MOST_BYTES)?);
        Self::parse(&text)
            .map_err(|cause| Error::input(format!("cannot use the recipe in {}", path.display())).with_source(cause))
    }

    fn parse(text: &str) -> Result<Self, Box<dyn std::error::Error + Send + Sync>> {
        let recipe: Self = exlong_base::text::versioned_toml(text, VERSION.into())?;
        recipe.check()?;
        Ok(recipe)
    }

    pub fn check(&self) -> Result<()> {
        let is_positive = |value: f64| value > 0.0 && value.is_finite();
        let is_count = |value: usize| (1..=MOST_STEPS).contains(&value);
        let known = Projection::ALL.map(name_of);
        let targets = format!("targets must be one or more of {}", known.join(", "));
        let rules = [
            ((1..=MOST_RANK).contains(&self.rank), "rank must be from 1 to 1024"),
            (is_positive(self.alpha), "alpha must be above 0"),
            ((0.0..1.0).contains(&self.dropout), "dropout must be at least 0, and below 1"),
            (!self.targets.is_empty() && self.targets.iter().all(|target| known.contains(target)), &targets),
            (is_count(self.epochs) && self.steps.is_none_or(is_count), "epochs and steps must be from 1 to 2^30"),
            (is_count(self.batch), "batch must be from 1 to 2^30"),
            (is_positive(self.learning_rate), "learning_rate must be above 0"),
            ((0.0..=1.0).contains(&self.weight_decay), "weight_decay must be from 0 to 1"),
            (self.clip >= 0.0, "clip must be 0 or more"),
            (self.max_tokens >= 2, "max_tokens must be at least 2"),
            ((0.0..1.0).contains(&self.validation_share), "validation_share must be at least 0, and below 1"),
            (self.validate_every > 0, "validate_every must be at least 1"),
        ];
        rules.into_iter().find(|(holds, _)| !holds).map_or(Ok(()), |(_, rule)| Err(Error::input(rule)))
    }

    pub fn adapts(&self, projection: Projection) -> bool {
        self.targets.contains(&name_of(projection))
    }

    pub fn scale(&self) -> f32 {
        (self.alpha / self.rank as f64) as f32
    }

    /// The rate of the update that follows `done` others: transformers' cosine schedule with warm-up.
    pub fn rate(&self, done: usize, steps: usize) -> f64 {
        let share = match done.checked_sub(self.warmup_steps) {
            None => done as f64 / self.warmup_steps as f64,
            Some(past) => (1.0 + (std::f64::consts::PI * past as f64 / (steps - self.warmup_steps) as f64).cos()) / 2.0,
        };
        self.learning_rate * share
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_defaults_are_the_shipped_recipe_of_exlong() {
        let shipped = Recipe::parse(include_str!("../../../configs/train/exlong.toml")).unwrap();
        assert_eq!(shipped, Recipe { gradient_checkpointing: Some(true), ..Recipe::default() });
        for own in [
            include_str!("../../../configs/train/small.toml"),
            include_str!("../../../configs/train/small-finish.toml"),
            include_str!("../../../configs/train/cpu.toml"),
        ] {
            assert_eq!(Recipe::parse(own).unwrap().rank, 8);
        }
    }

    #[test]
    fn mistakes_are_named() {
        let cases = [
            ("version = 2\nnew_key = 1", "version is 2"),
            ("lora_r = 8", "unknown field `lora_r`"),
            ("rank = 0", "rank must"),
            ("dropout = 1", "dropout must"),
            ("learning_rate = nan", "learning_rate must"),
            ("clip = nan", "clip must"),
            ("targets = ['lm_head']", "q_proj, k_proj"),
            ("steps = 0", "steps must"),
        ];
        for (text, cause) in cases {
            let error = Recipe::parse(text).unwrap_err().to_string();
            assert!(error.contains(cause), "{error}");
        }
    }
}
