//! Training by candle's automatic differentiation: on a GPU, and on the CPU as the reference for our kernels.
//! Each layer is a graph of its own, which gradient checkpointing drops and builds again.

mod frozen;
mod layer;

use candle_core::backprop::GradStore;
use candle_core::{DType, Device, Tensor, Var};
use exlong_base::{Error, Result};
use exlong_engine::Precision;
use exlong_engine::model::config::{LayerSpec, ModelConfig};
use exlong_engine::model::weights::{Projection, TensorId};

use crate::examples::Example;
use crate::learner::{Backprop, Learner, Setup, angles};
use crate::parameters::{Branch, Branches};
use crate::random::Dropout;
use frozen::Frozen;
use layer::{Layer, Positions, normalised, shifted};

/// Added to a score or a logit that must get no weight.
const HIDDEN: f32 = -1e30;

struct Graph {
    device: Device,
    config: ModelConfig,
    embedding: Tensor,
    layers: Vec<Layer>,
    final_norm: Tensor,
    head: Frozen,
    angles: Tensor,
    branches: Branches,
    dropout: Dropout,
    dropout_table: Option<Tensor>,
    recomputes: bool,
    /// A and transposed B of each branch, in f32, each with the sum of its gradients.
    factors: Vec<[(Var, Tensor); 2]>,
    gradient: Vec<f32>,
}

fn failed(error: candle_core::Error) -> Error {
    Error::environment("a tensor operation failed")
        .with_source(error)
        .with_hint("if memory ran out, lower --max-tokens, and use gradient_checkpointing")
}

pub(crate) fn open(setup: Setup, device: Device) -> Result<Box<dyn Learner>> {
    let dtype = match setup.options.precision {
        Precision::Auto if device.is_cpu() => DType::F32,
        Precision::Auto | Precision::Bf16 => DType::BF16,
        Precision::F32 => DType::F32,
        other => {
            return Err(Error::input(format!("a GPU does not train on {other} weights"))
                .with_hint("use --precision bf16 or f32"));
        }
    };
    let config = setup.weights.config().clone();
    let load = |id: TensorId, dtype| {
        let values = setup.weights.tensor(id)?.to_f32();
        Tensor::from_vec(values, id.shape(&config), &device).and_then(|tensor| tensor.to_dtype(dtype)).map_err(failed)
    };
    let layer = |number| {
        let projections =
            Projection::ALL.map(|projection| load(TensorId::Projection(number, projection), dtype).map(Frozen));
        let spec: LayerSpec = config.layers[number];
        let biases = Projection::QKV.into_iter().filter(|_| spec.qkv_bias);
        let head_norms = TensorId::head_norms(number).into_iter().filter(|_| spec.qk_norm);
        Ok(Layer {
            biases: biases.map(|own| load(TensorId::Bias(number, own), dtype)).collect::<Result<_>>()?,
            head_norms: head_norms.map(|id| load(id, DType::F32)).collect::<Result<_>>()?,
            window: spec.window,
            norms: [load(TensorId::AttentionNorm(number), DType::F32)?, load(TensorId::MlpNorm(number), DType::F32)?],
            projections: projections.into_iter().collect::<Result<_>>()?,
        })
    };
    let upload =
        |values: &[f32]| Tensor::new(values, &device).and_then(|tensor| tensor.to_dtype(dtype)).map_err(failed);
    let (embedding, table) = (load(TensorId::Embedding, dtype)?, &setup.dropout.table);
    Ok(Box::new(Graph {
        layers: (0..config.layers.len()).map(layer).collect::<Result<_>>()?,
        final_norm: load(TensorId::FinalNorm, DType::F32)?,
        head: Frozen(if config.tied_head { embedding.clone() } else { load(TensorId::Head, dtype)? }),
        angles: upload(&angles(&config, setup.longest))?.reshape(((), config.head_dim)).map_err(failed)?,
        dropout_table: (!table.is_empty()).then(|| upload(table)).transpose()?,
        recomputes: setup.gradient_checkpointing.unwrap_or(true),
        factors: Vec::new(),
        gradient: Vec::new(),
        branches: setup.branches,
        dropout: setup.dropout,
        embedding,
        config,
        device,
    }))
}

impl Learner for Graph {
    fn description(&self) -> String {
        let again = if self.recomputes { ", gradient checkpointing" } else { "" };
        let device = if self.device.is_cpu() { "cpu" } else { "cuda" };
        format!("{device} (candle, {}{again})", self.embedding.dtype().as_str())
    }

    fn set_parameters(&mut self, parameters: &[f32]) -> Result<()> {
        let factor = |values: &[f32]| {
            let factor =
                Var::from_slice(values, (self.branches.rank, values.len() / self.branches.rank), &self.device)?;
            factor.zeros_like().map(|zeros| (factor, zeros))
        };
        let both =
            |Branch { a, b, .. }: &Branch| Ok([factor(&parameters[a.clone()])?, factor(&parameters[b.clone()])?]);
        self.factors = self.branches.all.iter().map(both).collect::<Result<_, _>>().map_err(failed)?;
        Ok(())
    }

    fn loss(&mut self, example: &Example, backprop: Option<Backprop>) -> Result<f64> {
        self.run(example, backprop).map_err(failed)
    }

    fn gradient(&mut self) -> Result<&[f32]> {
        self.gradient.clear();
        for (_, sum) in self.factors.iter().flatten() {
            self.gradient.extend(sum.flatten_all().and_then(|sum| sum.to_vec1::<f32>()).map_err(failed)?);
        }
        Ok(&self.gradient)
    }
}

impl Graph {
    fn run(&mut self, example: &Example, backprop: Option<Backprop>) -> candle_core::Result<f64> {
        let positions = self.positions(example.tokens.len())?;
        let mut hidden = self.embedding.index_select(&Tensor::new(&example.tokens[..], &self.device)?, 0)?;
        let mut trained = Vec::new();
        for number in 0..self.layers.len() {
            let input = Var::from_tensor(&hidden)?;
            let output = self.layer(number, &positions, &input, backprop)?;
            hidden = output.detach();
            if backprop.is_some() && number >= self.branches.first_layer {
                trained.push((number, input, Some(output).filter(|_| !self.recomputes)));
            }
        }
        let hidden = Var::from_tensor(&hidden)?;
        let loss = self.head_loss(example, &hidden)?;
        if let Some(Backprop { weight, .. }) = backprop {
            let mut d_hidden = taken(&mut (&loss * f64::from(weight))?.backward()?, &hidden)?;
            while let Some((number, input, output)) = trained.pop() {
                let output = output.map_or_else(|| self.layer(number, &positions, &input, backprop), Ok)?;
                let mut gradients = (output * d_hidden)?.sum_all()?.backward()?;
                d_hidden = taken(&mut gradients, &input)?;
                for (branch, factors) in self.branches.all.iter().zip(&mut self.factors) {
                    for (factor, sum) in factors
                        .iter_mut()
                        .filter(|_| matches!(branch.id, TensorId::Projection(layer, _) if layer == number))
                    {
                        *sum = (&*sum + taken(&mut gradients, factor)?)?;
                    }
                }
            }
        }
        Ok(loss.to_scalar::<f32>()?.into())
    }

    fn positions(&self, tokens: usize) -> candle_core::Result<Positions> {
        let (angles, half) = (self.angles.narrow(0, 0, tokens)?, self.config.head_dim / 2);
        let places = Tensor::arange(0.0, tokens as f32, &self.device)?;
        Ok(Positions {
            cosines: angles.narrow(1, 0, half)?.contiguous()?,
            sines: angles.narrow(1, half, half)?.contiguous()?,
            distances: places.unsqueeze(1)?.broadcast_sub(&places.unsqueeze(0)?)?,
        })
    }

    fn layer(
        &self,
        number: usize,
        positions: &Positions,
        x: &Tensor,
        backprop: Option<Backprop>,
    ) -> candle_core::Result<Tensor> {
        self.layers[number].forward(&self.config, positions, x, |projection, x| {
            let mut all = self.branches.all.iter().zip(&self.factors);
            let Some((branch, [(a, _), (b, _)])) =
                all.find(|(branch, _)| branch.id == TensorId::Projection(number, projection))
            else {
                return Ok(None);
            };
            let start = backprop.and_then(|backprop| self.dropout.start(backprop.dropout_key, branch.a.start));
            let kept = match start.zip(self.dropout_table.as_ref()) {
                Some((start, table)) => (x * table.narrow(0, start, x.elem_count())?.reshape(x.shape())?)?,
                None => x.clone(),
            };
            let middle = (kept.matmul(&a.to_dtype(x.dtype())?.t()?)? * f64::from(self.branches.scale))?;
            middle.matmul(&b.to_dtype(x.dtype())?).map(Some)
        })
    }

    /// The sum over the labels. Only their rows get logits.
    fn head_loss(&self, example: &Example, hidden: &Tensor) -> candle_core::Result<Tensor> {
        let (labels, vocab) = (&example.labels, self.config.vocab);
        let rows = Tensor::from_iter(labels.iter().map(|label| label.position as u32), &self.device)?;
        let normed = normalised(&hidden.index_select(&rows, 0)?, &self.final_norm, self.config.norm_eps)?;
        let mut logits = self.head.apply(&normed)?.to_dtype(DType::F32)?;
        if labels.iter().any(|label| label.allowed.is_some()) {
            let allowed = labels.iter().flat_map(|label| {
                (0..vocab as u32).map(|token| label.allowed.as_ref().is_none_or(|mask| mask.allows(token)))
            });
            let bias =
                Tensor::from_iter(allowed.map(|is_allowed| if is_allowed { 0.0 } else { HIDDEN }), &self.device)?;
            logits = (logits + bias.reshape((labels.len(), vocab))?)?;
        }
        let tokens = Tensor::from_iter(labels.iter().map(|label| label.token), &self.device)?;
        let logits = shifted(&logits)?;
        (logits.exp()?.sum_keepdim(1)?.log()? - logits.gather(&tokens.unsqueeze(1)?, 1)?)?.sum_all()
    }
}

/// A missing gradient means that an operation has no backward pass, which must not go unseen.
fn taken(gradients: &mut GradStore, of: &Var) -> candle_core::Result<Tensor> {
    gradients
        .remove(of)
        .map(|gradient| gradient.detach())
        .ok_or_else(|| candle_core::Error::msg("a gradient is missing"))
}
