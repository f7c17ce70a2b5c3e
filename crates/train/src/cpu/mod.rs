//! Training on our own kernels. The backward pass is written out, so it makes no gradient for a frozen weight, and
//! uses the packed products of inference. `graph` is its reference.

mod frozen;
mod layer;

use exlong_base::{Error, Result, memory, size};
use exlong_engine::Precision;
use exlong_engine::backend::cpu::{check_shape, format_of, kernels};
use exlong_engine::backend::rounding::{Rounded, Widths};
use exlong_engine::model::config::ModelConfig;
use exlong_engine::model::weights::{Tensor, TensorId};
use exlong_kernels::{BlockType, Buffer, Format, Layout, Output};

use crate::examples::Example;
use crate::learner::{Backprop, Learner, Setup, angles};
use crate::parameters::Branches;
use crate::random::Dropout;
use frozen::{Frozen, Machine};
use layer::{Kept, Layer, Pass};

/// The logits of so many labels are held at a time.
const LABELS_AT_ONCE: usize = 96;
const NARROW: Format = Format::Blocks(BlockType::Q4_0);

struct Kernels {
    machine: Machine,
    config: ModelConfig,
    precision: Precision,
    embedding: Tensor<'static>,
    layers: Vec<Layer>,
    head: Head,
    angles: Vec<f32>,
    branches: Branches,
    dropout: Dropout,
    parameters: Buffer,
    gradient: Vec<f32>,
    /// Of each trained layer.
    inputs: Vec<Buffer>,
    /// Of each trained layer; or with gradient checkpointing just one, which each layer fills again.
    kept: Vec<Kept>,
    hidden: Buffer,
    d_hidden: Buffer,
    spare: [Buffer; 2],
}

pub(crate) fn open(setup: Setup) -> Result<Box<dyn Learner>> {
    let (precision, format) = format_of(setup.options.precision)?;
    let (weights, config) = (setup.weights, setup.weights.config().clone());
    let trained = config.layers.len() - setup.branches.first_layer;
    let widths = (precision == Precision::Q4).then(|| Widths::of(&config));
    let kept = layers_to_keep(&setup, format, widths.as_ref())?;
    let cpu = kernels(setup.options.threads)?;
    let rounded = widths.map(|widths| Rounded::new(weights, widths, &cpu).keeping_blocks().unmerged());
    let (weights, format) = rounded.as_ref().map_or((weights, format), |rounded| (rounded, NARROW));
    let head = Head {
        norm: weights.tensor(TensorId::FinalNorm)?.to_f32(),
        frozen: Frozen::new(&cpu, weights, &[TensorId::Head], format, true)?,
    };
    let layers = (0..config.layers.len()).map(|number| Layer::new(&cpu, weights, number, &setup.branches, format));
    let layers = layers.collect::<Result<_>>()?;
    drop(rounded);
    let embedding = setup.weights.tensor(TensorId::Embedding)?;
    Ok(Box::new(Kernels {
        layers,
        machine: Machine { cpu, ready: Default::default(), scratch: Buffer::default() },
        embedding: Tensor { dtype: embedding.dtype, bytes: embedding.bytes.to_vec().into() },
        angles: angles(&config, setup.longest),
        gradient: vec![0.0; setup.branches.parameters()],
        inputs: (0..trained).map(|_| Buffer::default()).collect(),
        kept: (0..kept).map(|_| Kept::default()).collect(),
        parameters: Buffer::default(),
        hidden: Buffer::default(),
        d_hidden: Buffer::default(),
        spare: Default::default(),
        branches: setup.branches,
        dropout: setup.dropout,
        config,
        precision,
        head,
    }))
}

/// How many layers keep their activations: all that are trained, or one. Fails if memory is short for that.
fn layers_to_keep(setup: &Setup, format: Format, widths: Option<&Widths>) -> Result<usize> {
    let (config, first_layer) = (setup.weights.config(), setup.branches.first_layer);
    check_shape(config)?;
    let packed = |id: TensorId, copies: usize| {
        let (outputs, inputs) = id.shape(config);
        let format = if widths.is_some_and(|widths| widths.is_narrow(id)) { NARROW } else { format };
        copies * Layout { format, outputs, inputs }.bytes()
    };
    let projections = TensorId::all(config).map(|id| match id {
        TensorId::Projection(layer, _) => packed(id, 1 + usize::from(layer >= first_layer)),
        _ => 0,
    });
    // The embedding, and the copies of the parameters that the learner and a save add.
    let tables = 4 * (config.vocab * config.hidden + 6 * setup.branches.parameters());
    let (fixed, trained) =
        (projections.sum::<usize>() + packed(TensorId::Head, 2) + tables, config.layers.len() - first_layer);
    let needs = |kept: usize| {
        (fixed + 4 * setup.longest * ((kept + 2) * Kept::floats_per_token(config) + trained * config.hidden)) as u64
    };
    let available = memory::available();
    let kept = if setup.gradient_checkpointing.unwrap_or(needs(trained) > available / 4 * 3) { 1 } else { trained };
    if needs(kept) > available {
        let (needed, available) = (size::decimal(needs(kept)), size::decimal(available));
        return Err(Error::environment(format!("training needs {needed} of memory, but {available} is available"))
            .with_hint("use --precision q8, a lower --max-tokens, gradient_checkpointing, or a smaller --model"));
    }
    Ok(kept)
}

impl Learner for Kernels {
    fn description(&self) -> String {
        let again = if self.kept.len() < self.inputs.len() { ", gradient checkpointing" } else { "" };
        format!("cpu ({}, {}{again})", self.machine.cpu.isa().name(), self.precision)
    }

    fn set_parameters(&mut self, parameters: &[f32]) -> Result<()> {
        self.parameters.first(parameters.len()).copy_from_slice(parameters);
        self.gradient = vec![0.0; parameters.len()];
        Ok(())
    }

    fn loss(&mut self, example: &Example, backprop: Option<Backprop>) -> Result<f64> {
        let Self { machine, config, branches, layers, kept, .. } = self;
        let pass = Pass {
            config,
            branches,
            parameters: self.parameters.first(branches.parameters()),
            angles: &self.angles,
            dropout: backprop.map(|backprop| (&self.dropout, backprop.dropout_key)),
            tokens: example.tokens.len(),
        };
        let hidden = self.hidden.first(pass.tokens * config.hidden);
        for (&token, row) in example.tokens.iter().zip(hidden.chunks_exact_mut(config.hidden)) {
            machine.cpu.widen(self.embedding.stored(), token as usize * config.hidden, row);
        }
        // Nothing reads the last layer's output for the prompt.
        let first_row = |number: usize| if number + 1 == layers.len() { example.labels[0].position } else { 0 };
        let places = kept.len();
        for (number, layer) in layers.iter().enumerate() {
            let place = number.checked_sub(branches.first_layer).filter(|_| backprop.is_some());
            if let Some(place) = place {
                self.inputs[place].first(hidden.len()).copy_from_slice(hidden);
            }
            layer.forward(pass, machine, &mut kept[place.unwrap_or(0) % places], first_row(number), hidden);
        }

        let d_hidden = self.d_hidden.first(hidden.len());
        d_hidden.fill(0.0);
        let loss = self.head.loss(pass, machine, example, backprop, hidden, (d_hidden, &mut self.spare));
        for (place, input) in self.inputs.iter_mut().enumerate().rev().filter(|_| backprop.is_some()) {
            let number = branches.first_layer + place;
            let (kept, input) = (&mut kept[place % places], input.first(hidden.len()));
            if places == 1 && number + 1 < layers.len() {
                hidden.copy_from_slice(input);
                layers[number].forward(pass, machine, kept, 0, hidden);
            }
            let from_forward = (kept, first_row(number), &*input);
            layers[number].backward(pass, machine, from_forward, &mut self.spare, [d_hidden, &mut self.gradient]);
        }
        Ok(loss)
    }

    fn gradient(&mut self) -> Result<&[f32]> {
        Ok(&self.gradient)
    }
}

struct Head {
    norm: Vec<f32>,
    frozen: Frozen,
}

impl Head {
    /// Only the labels' rows get logits, and with backpropagation, a gradient.
    fn loss(
        &self,
        pass: Pass,
        machine: &mut Machine,
        example: &Example,
        backprop: Option<Backprop>,
        hidden: &[f32],
        (d_hidden, [narrow, wide]): (&mut [f32], &mut [Buffer; 2]),
    ) -> f64 {
        let (width, vocab, norm, mut loss) = (pass.config.hidden, pass.config.vocab, pass.norm(&self.norm), 0.0);
        for labels in example.labels.chunks(LABELS_AT_ONCE) {
            let rows = labels.iter().map(|label| label.position * width..(label.position + 1) * width);
            let (normed, logits) = (narrow.first(labels.len() * width), wide.first(labels.len() * vocab));
            for (row, normed) in rows.clone().zip(normed.chunks_exact_mut(width)) {
                machine.cpu.normalise(norm, &hidden[row], normed);
            }
            self.frozen.forward(machine, normed, Output::Store, logits);
            for (label, logits) in labels.iter().zip(logits.chunks_exact_mut(vocab)) {
                let (allowed, weight) =
                    (label.allowed.as_ref().map(|mask| mask.words()), backprop.map(|backprop| backprop.weight));
                loss +=
                    f64::from(machine.cpu.cross_entropy(logits, label.token as usize, allowed, weight.unwrap_or(0.0)));
            }
            if backprop.is_some() {
                self.frozen.backward(machine, logits, normed);
                for (row, d_normed) in rows.zip(normed.chunks_exact_mut(width)) {
                    machine.cpu.normalise_backward(norm, &hidden[row.clone()], d_normed, &mut d_hidden[row]);
                }
            }
        }
        loss
    }
}
