//! Seeded random weights, for checking one back end against another.

use std::hash::{DefaultHasher, Hash, Hasher};

use exlong_base::Result;
use half::bf16;

use super::TokenId;
use super::config::ModelConfig;
use super::weights::{Dtype, Lora, Tensor, TensorId, Weights};

/// `count` numbers, uniform in `-bound..bound`, that depend on `seed` alone.
pub fn uniform(seed: impl Hash, count: usize, bound: f32) -> Vec<f32> {
    let mut hasher = DefaultHasher::new();
    seed.hash(&mut hasher);
    let mut state = hasher.finish();
    let mut values = vec![0.0; count];
    for value in &mut values {
        state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
        *value = ((state >> 40) as f32 / (1 << 23) as f32 - 1.0) * bound;
    }
    values
}

/// bf16 weights, scaled so that every layer matters to the logits.
pub(crate) struct SyntheticWeights {
    config: ModelConfig,
    seed: u64,
    rank: Option<usize>,
}

impl SyntheticWeights {
    pub fn new(config: ModelConfig, seed: u64) -> Self {
        Self { config, seed, rank: None }
    }

    /// Adds an adapter on every projection.
    pub fn with_lora(self, rank: usize) -> Self {
        Self { rank: Some(rank), ..self }
    }
}

impl Weights for SyntheticWeights {
    fn config(&self) -> &ModelConfig {
        &self.config
    }

    fn tensor(&self, id: TensorId) -> Result<Tensor<'_>> {
        let id = if id == TensorId::Head && self.config.tied_head { TensorId::Embedding } else { id };
        let (rows, columns) = id.shape(&self.config);
        let (centre, bound) = if rows == 1 { (1.0, 0.5) } else { (0.0, (3.0 / columns as f32).sqrt()) };
        let values = uniform((self.seed, id), rows * columns, bound);
        let bytes: Vec<u8> = values.iter().flat_map(|value| bf16::from_f32(centre + value).to_le_bytes()).collect();
        Ok(Tensor { dtype: Dtype::Bf16, bytes: bytes.into() })
    }

    fn lora(&self, id: TensorId) -> Result<Option<Lora>> {
        let (rows, columns) = id.shape(&self.config);
        Ok(self.rank.filter(|_| id.is_projection()).map(|rank| Lora {
            a: uniform((self.seed, id, 'a'), rank * columns, (3.0 / columns as f32).sqrt()),
            b: uniform((self.seed, id, 'b'), rows * rank, (3.0 / rank as f32).sqrt()),
            rank,
            scale: 0.5,
        }))
    }

    fn calibration_text(&self) -> Vec<Vec<TokenId>> {
        let token = |value: f32| ((value + 0.5) * self.config.vocab as f32) as TokenId % self.config.vocab as TokenId;
        [70, 20].map(|length| uniform((self.seed, length), length, 0.5).into_iter().map(token).collect()).into()
    }

    fn fingerprint(&self) -> Option<String> {
        None
    }
}
