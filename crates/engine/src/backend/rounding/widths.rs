//! Which matrices `q4` rounds to 4 bits, and which it leaves at 8.

use std::collections::HashSet;

use crate::model::config::ModelConfig;
use crate::model::weights::{Projection, TensorId};

/// With their scales, in sixteenths of a bit a weight.
const NARROW: usize = 72;
const WIDE: usize = 136;
/// Weights that share a scale.
const GROUP: usize = 32;

/// The projections that keep 8 bits. So do the head and the embedding, always.
#[derive(Debug, Clone, Default)]
pub struct Widths(HashSet<TensorId>);

impl Widths {
    /// Spends the bytes that llama.cpp's Q4_K_M would take for this model, first where 4 bits hurt most for their size.
    pub fn of(config: &ModelConfig) -> Self {
        let count = |id: TensorId| id.shape(config).0 * id.shape(config).1;
        let matrices = || TensorId::all(config).filter(|&id| id.is_matrix() && !matches!(id, TensorId::Router(_)));
        let mut wide: HashSet<_> =
            matrices().filter(|id| !id.is_projection() || !id.shape(config).1.is_multiple_of(GROUP)).collect();
        let allowed: usize = matrices().map(|id| count(id) * q4_k_m_width(config, id)).sum();
        let used = matrices().map(|id| count(id) * if wide.contains(&id) { WIDE } else { NARROW }).sum();
        let mut left = allowed.saturating_sub(used);

        // The first and the last layers suffer most. A GPU multiplies by a layer's first three matrices as one.
        let last = config.layers.len() - 1;
        let mut layers: Vec<_> = (0..=last).collect();
        layers.sort_by_key(|&layer| layer.min(last - layer));
        for part in [&Projection::QKV[..], &[Projection::Down], &[Projection::Output]] {
            for &layer in &layers {
                let ids = part.iter().map(|&own| TensorId::Projection(layer, own));
                let cost = ids.clone().filter(|id| !wide.contains(id)).map(count).sum::<usize>() * (WIDE - NARROW);
                let exists = part != [Projection::Down] || config.layers[layer].experts.is_none();
                if exists && cost <= left {
                    left -= cost;
                    wide.extend(ids);
                }
            }
        }
        Self(wide)
    }

    pub fn with_wide(wide: impl IntoIterator<Item = TensorId>) -> Self {
        Self(wide.into_iter().collect())
    }

    pub fn is_narrow(&self, id: TensorId) -> bool {
        id.is_projection() && !self.0.contains(&id)
    }
}

/// Q4_K_M gives 6 bits to the head, and to the values and the down projections of half the layers. Rows that do not
/// divide into its blocks of 256 get wider types.
fn q4_k_m_width(config: &ModelConfig, id: TensorId) -> usize {
    let layers = config.layers.len();
    let gets_more = match id {
        TensorId::Projection(layer, Projection::Value | Projection::Down)
        | TensorId::Expert(layer, _, Projection::Down) => {
            layer < layers / 8 || layer >= 7 * layers / 8 || (layer - layers / 8) % 3 == 2
        }
        _ => id == TensorId::Head || (id == TensorId::Embedding && config.tied_head),
    };
    match (id.shape(config).1.is_multiple_of(256), gets_more) {
        (true, false) => NARROW,
        (true, true) => 105,
        (false, false) => 88,
        (false, true) => WIDE,
    }
}
