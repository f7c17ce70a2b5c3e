//! A checkpoint and its adapter, as the back ends' [`Weights`].

use std::sync::Arc;

use exlong_base::Result;
use exlong_completion::PromptFormat;
use exlong_kernels::BlockType;

use super::adapter::Adapter;
use super::checkpoint::BaseTensors;
use super::config::ModelConfig;
use super::weights::{Dtype, Lora, Tensor, TensorId, Weights};
use super::{TokenId, Tokenizer, calibration};

pub struct StoredWeights {
    config: ModelConfig,
    checkpoint: Arc<dyn BaseTensors>,
    adapter: Option<Adapter>,
    prompting: (Arc<Tokenizer>, PromptFormat),
    fingerprint: String,
}

impl StoredWeights {
    pub(super) fn new(
        mut config: ModelConfig,
        checkpoint: Arc<dyn BaseTensors>,
        adapter: Option<Adapter>,
        prompting: (Arc<Tokenizer>, PromptFormat),
        fingerprint: String,
    ) -> Self {
        config.tied_head &= !adapter.as_ref().is_some_and(Adapter::changes_embeddings);
        Self { config, checkpoint, adapter, prompting, fingerprint }
    }

    /// Whether `tensor` gives the base model's own numbers.
    pub fn has_only_low_rank_changes(&self) -> bool {
        self.adapter.as_ref().is_none_or(Adapter::leaves_all_to_backend)
    }

    /// How the base model stores this tensor.
    pub(super) fn base_dtype(&self, id: TensorId) -> Result<Dtype> {
        self.checkpoint.dtype(id)
    }
}

impl Weights for StoredWeights {
    fn config(&self) -> &ModelConfig {
        &self.config
    }

    fn tensor(&self, id: TensorId) -> Result<Tensor<'_>> {
        match &self.adapter {
            Some(adapter) => adapter.apply(id, || self.checkpoint.tensor(id)),
            None => self.checkpoint.tensor(id),
        }
    }

    fn blocks(&self, id: TensorId) -> Option<(BlockType, usize)> {
        let Ok(Dtype::Blocks(kind)) = self.checkpoint.dtype(id) else { return None };
        Some((kind, self.adapter.as_ref().map_or(Some(0), |adapter| adapter.rank_left_to_backend(id))?))
    }

    fn lora(&self, id: TensorId) -> Result<Option<Lora>> {
        self.adapter.as_ref().map_or(Ok(None), |adapter| adapter.lora(id))
    }

    fn calibration_text(&self) -> Vec<Vec<TokenId>> {
        calibration::passages(&self.prompting.0, self.prompting.1)
    }

    fn fingerprint(&self) -> Option<String> {
        Some(self.fingerprint.clone())
    }
}
