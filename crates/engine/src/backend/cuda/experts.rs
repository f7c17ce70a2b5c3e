//! The launches of a routed MLP. Each tile of rows reads one expert, so a token costs only its active weights.

use exlong_base::Result;
use exlong_kernels::cuda::EXPERT_TILE;

use super::blas::Output;
use super::forward::{DeviceModel, Pass};
use super::kernels::{Kernel, arguments};
use super::products::SmallProduct;
use super::weights::{MatrixId, next_norm};
use crate::model::config::{Experts, ModelConfig};
use crate::model::weights::TensorId;

/// Of so many rows.
pub(super) fn choices(config: &ModelConfig, rows: usize) -> usize {
    config.experts().map_or(0, |experts| rows * experts.active)
}

/// However so many rows choose, their tiles have no more slots. Each expert may have one tile that is not full.
pub(super) fn most_slots(config: &ModelConfig, rows: usize) -> usize {
    let choices = choices(config, rows);
    choices.min(config.experts().map_or(0, |experts| experts.count) + choices / EXPERT_TILE) * EXPERT_TILE
}

impl Pass<'_> {
    /// Leaves each row's choices, and completes its norm.
    pub(super) fn route(&mut self, layer: usize, experts: Experts) -> Result<()> {
        let DeviceModel { weights, scratch, .. } = self.model;
        if self.squares != 0 {
            self.add_norm(0, 0, TensorId::MlpNorm(layer))?;
        }
        let (router, logits) = (weights.matrix(MatrixId::Router(layer)), scratch.router_logits.address);
        self.large_product(router, scratch.normed.address, Output::F32(logits))?;
        let (chosen, shares, renormalised) =
            (scratch.chosen.address, scratch.shares.address, usize::from(experts.renormalised));
        let arguments =
            arguments![chosen, shares, logits, router.format.rows, experts.count, experts.active, renormalised];
        self.kernels.launch(Kernel::ChooseExperts, [self.rows, 1], arguments)
    }

    /// Adds the chosen experts' results to the residual, and applies the next norm.
    pub(super) fn add_experts(&mut self, layer: usize, experts: Experts) -> Result<()> {
        let DeviceModel { weights, scratch, .. } = self.model;
        let (kernels, config, hidden) = (self.kernels, &weights.config, weights.config.hidden);
        let (choices, most_tiles) = (choices(config, self.rows), most_slots(config, self.rows) / EXPERT_TILE);
        let (tiles, slots, rows) = (scratch.expert_tiles.address, scratch.slots.address, scratch.expert_rows.address);
        let sorting = arguments![tiles, slots, scratch.chosen.address, choices, experts.count, most_tiles];
        kernels.launch(Kernel::SortChoices, [1, 1], sorting)?;
        let scattering = arguments![rows, scratch.normed.address, slots, experts.active, hidden / 8];
        kernels.launch(Kernel::ScatterRows, [choices, 1], scattering)?;
        let activated = scratch.activated.address;
        for (kernel, id, input, output) in [
            (Kernel::ExpertSwiglu, MatrixId::GateUp(layer), rows, activated),
            (Kernel::ExpertDown, MatrixId::Down(layer), activated, rows),
        ] {
            let matrix = weights.matrix(id);
            let (width, rows) = (matrix.format.rows / experts.count, most_tiles * EXPERT_TILE);
            SmallProduct { matrix, width, input, rows, squares: 0, epsilon: 0.0, upcoming: None }.launch(
                kernels,
                kernel,
                &[tiles, output],
            )?;
        }
        let summing = arguments![scratch.product.address, rows, slots, scratch.shares.address, experts.active, hidden];
        kernels.launch(Kernel::SumExperts, [Kernel::SumExperts.blocks_for(hidden / 8), self.rows], summing)?;
        self.add_norm(scratch.product.address, 0, next_norm(config, layer))
    }
}
