//! A layer in candle's differentiable operations. Its fused norm, RoPE and softmax give no gradient, so none is used.

use candle_core::{D, DType, Result, Tensor};
use exlong_engine::model::config::ModelConfig;
use exlong_engine::model::weights::Projection;

use super::HIDDEN;
use super::frozen::Frozen;

pub(super) struct Layer {
    pub norms: [Tensor; 2],
    /// In the order of [`Projection::ALL`].
    pub projections: Vec<Frozen>,
    /// Of the first so many projections.
    pub biases: Vec<Tensor>,
    pub head_norms: Vec<Tensor>,
    pub window: Option<usize>,
}

/// What depends only on the length of the sequence.
pub(super) struct Positions {
    /// `[tokens, head_dim / 2]` each.
    pub cosines: Tensor,
    pub sines: Tensor,
    /// `[tokens, tokens]`: how far each key is behind each query.
    pub distances: Tensor,
}

/// `weights` are f32, in which the arithmetic is done too.
pub(super) fn normalised(x: &Tensor, weights: &Tensor, epsilon: f32) -> Result<Tensor> {
    let wide = x.to_dtype(DType::F32)?;
    let size = (wide.sqr()?.mean_keepdim(D::Minus1)? + f64::from(epsilon))?.sqrt()?;
    wide.broadcast_div(&size)?.broadcast_mul(weights)?.to_dtype(x.dtype())
}

/// The largest score does not change the result, so it needs no gradient.
pub(super) fn shifted(scores: &Tensor) -> Result<Tensor> {
    scores.broadcast_sub(&scores.detach().max_keepdim(D::Minus1)?)
}

impl Positions {
    /// Added to the scores, to hide later tokens and those outside the window.
    fn mask(&self, window: Option<usize>) -> Result<Tensor> {
        let is_far = self.distances.ge(window.map_or(f64::from(f32::MAX), |window| window as f64))?;
        (self.distances.lt(0.0)? + is_far)?.to_dtype(DType::F32)? * f64::from(HIDDEN)
    }

    /// `x` is `[heads, tokens, head_dim]`.
    fn turned(&self, x: &Tensor) -> Result<Tensor> {
        let half = x.dim(2)? / 2;
        let (low, high) = (x.narrow(2, 0, half)?, x.narrow(2, half, half)?);
        let new_low = (low.broadcast_mul(&self.cosines)? - high.broadcast_mul(&self.sines)?)?;
        let new_high = (high.broadcast_mul(&self.cosines)? + low.broadcast_mul(&self.sines)?)?;
        Tensor::cat(&[new_low, new_high], 2)?.contiguous()
    }
}

impl Layer {
    /// `branch` gives the adapter's part of a projection's output, if it has one.
    pub fn forward(
        &self,
        config: &ModelConfig,
        positions: &Positions,
        x: &Tensor,
        branch: impl Fn(Projection, &Tensor) -> Result<Option<Tensor>>,
    ) -> Result<Tensor> {
        let project = |projection: Projection, x: &Tensor| {
            let y = self.projections[projection as usize].apply(x)?;
            let y = self.biases.get(projection as usize).map_or(Ok(y.clone()), |bias| y.broadcast_add(bias))?;
            branch(projection, x)?.map_or(Ok(y.clone()), |change| y + change)
        };
        let (tokens, size, normed) = (x.dim(0)?, config.head_dim, normalised(x, &self.norms[0], config.norm_eps)?);
        let heads = |projection| {
            let heads = project(projection, &normed)?.reshape((tokens, (), size))?.transpose(0, 1)?.contiguous()?;
            let norm = self.head_norms.get(projection as usize);
            norm.map_or(Ok(heads.clone()), |weights| normalised(&heads, weights, config.norm_eps))
        };
        // The queries that share a key head are rows of one product.
        let queries = positions.turned(&heads(Projection::Query)?)?.reshape((config.kv_heads, (), size))?;
        let keys = positions.turned(&heads(Projection::Key)?)?;
        let scores = (queries / (size as f64).sqrt())?.matmul(&keys.t()?)?.reshape((config.heads, tokens, tokens))?;
        let powers = shifted(&scores.to_dtype(DType::F32)?.broadcast_add(&positions.mask(self.window)?)?)?.exp()?;
        let weights = powers.broadcast_div(&powers.sum_keepdim(2)?)?.to_dtype(x.dtype())?;
        let attended = weights.reshape((config.kv_heads, (), tokens))?.matmul(&heads(Projection::Value)?)?;
        let attended = attended.reshape((config.heads, tokens, size))?.transpose(0, 1)?.reshape((tokens, ()))?;
        let x = (x + project(Projection::Output, &attended)?)?;

        let normed = normalised(&x, &self.norms[1], config.norm_eps)?;
        let inner = (project(Projection::Gate, &normed)?.silu()? * project(Projection::Up, &normed)?)?;
        x + project(Projection::Down, &inner)?
    }
}
