//! One layer, forward and backward.

use exlong_base::Result;
use exlong_engine::model::config::ModelConfig;
use exlong_engine::model::weights::{Projection, TensorId, Weights};
use exlong_kernels::{Buffer, Columns, Cpu, Factors, Format, Heads, Norm, Output};

use super::frozen::{Frozen, Machine};
use crate::parameters::{Branch, Branches};
use crate::random::Dropout;

/// What is the same for every layer while one example is worked on.
#[derive(Clone, Copy)]
pub(super) struct Pass<'a> {
    pub config: &'a ModelConfig,
    pub branches: &'a Branches,
    pub parameters: &'a [f32],
    pub angles: &'a [f32],
    /// With the key of this pass.
    pub dropout: Option<(&'a Dropout, u64)>,
    pub tokens: usize,
}

impl<'a> Pass<'a> {
    /// For the last rows of the sequence, which `x` holds.
    fn factors(self, branch: &Branch, x: &[f32]) -> Factors<'a> {
        let mask = |(dropout, key): (&'a Dropout, u64)| {
            let end = dropout.start(key, branch.a.start)? + self.tokens * branch.inputs;
            Some(&dropout.table[end - x.len()..end])
        };
        let (a, b) = (&self.parameters[branch.a.clone()], &self.parameters[branch.b.clone()]);
        Factors { a, b, rank: self.branches.rank, scale: self.branches.scale, keep: self.dropout.and_then(mask) }
    }

    pub fn norm<'w>(self, weights: &'w [f32]) -> Norm<'w> {
        Norm { weights, epsilon: self.config.norm_eps }
    }
}

/// Projections that share their input.
struct Linear {
    frozen: Frozen,
    inputs: usize,
    branches: Vec<(Branch, Columns)>,
}

/// What a [`Linear`] keeps for its backward pass.
#[derive(Default)]
struct Input {
    x: Buffer,
    middles: [Buffer; 3],
}

impl Linear {
    fn forward(&self, pass: Pass, machine: &mut Machine, input: &mut Input, output: Output, y: &mut [f32]) {
        let rows = y.len() / self.frozen.outputs();
        let x = input.x.first(rows * self.inputs);
        self.frozen.forward(machine, x, output, y);
        for ((branch, at), middle) in self.branches.iter().zip(&mut input.middles) {
            machine.cpu.low_rank(pass.factors(branch, x), x, middle.first(rows * pass.branches.rank), y, *at);
        }
    }

    /// Stores `dx`, which is empty where no gradient has to pass.
    fn backward(
        &self,
        pass: Pass,
        machine: &mut Machine,
        input: &mut Input,
        dy: &[f32],
        [dx, gradient]: [&mut [f32]; 2],
    ) {
        let rows = dy.len() / self.frozen.outputs();
        let x = input.x.first(rows * self.inputs);
        self.frozen.backward(machine, dy, dx);
        for ((branch, at), middle) in self.branches.iter().zip(&mut input.middles) {
            let (middle, gradient) =
                (middle.first(rows * pass.branches.rank), &mut gradient[branch.a.start..branch.b.end]);
            machine.cpu.low_rank_backward(
                pass.factors(branch, x),
                [x, middle],
                (dy, *at),
                [dx, gradient],
                &mut machine.scratch,
            );
        }
    }
}

pub(super) struct Layer {
    norms: [Vec<f32>; 2],
    heads: Heads,
    qkv: Linear,
    bias: Option<Vec<f32>>,
    head_norms: Option<[Vec<f32>; 2]>,
    output: Linear,
    gate_up: Linear,
    down: Linear,
    /// Whether a layer below it is trained.
    passes_gradient: bool,
}

/// A layer's activations, from its forward pass to its backward one.
#[derive(Default)]
pub(super) struct Kept {
    inputs: [Input; 4],
    /// Only where the heads have norms.
    before_norms: Buffer,
    qkv: Buffer,
    after_attention: Buffer,
    gate_up: Buffer,
}

impl Kept {
    pub fn floats_per_token(config: &ModelConfig) -> usize {
        let normed = if config.layers[0].qk_norm { config.heads + 2 * config.kv_heads } else { 0 };
        3 * config.hidden + (2 * (config.heads + config.kv_heads) + normed) * config.head_dim + 3 * config.ffn
    }
}

impl Layer {
    pub fn new(cpu: &Cpu, weights: &dyn Weights, number: usize, branches: &Branches, format: Format) -> Result<Self> {
        let (config, is_trained) = (weights.config(), number >= branches.first_layer);
        let linear = |projections: &[Projection], passes_gradient| -> Result<Linear> {
            let ids: Vec<_> = projections.iter().map(|&projection| TensorId::Projection(number, projection)).collect();
            let frozen = Frozen::new(cpu, weights, &ids, format, passes_gradient)?;
            let (mut own, mut at) = (Vec::new(), Columns { first: 0, stride: frozen.outputs() });
            for &id in &ids {
                own.extend(branches.of(id).map(|branch| (branch.clone(), at)));
                at.first += id.shape(config).0;
            }
            Ok(Linear { frozen, inputs: ids[0].shape(config).1, branches: own })
        };
        let vector = |id| weights.tensor(id).map(|tensor| tensor.to_f32());
        let (spec, [query_norm, key_norm]) = (config.layers[number], TensorId::head_norms(number));
        let biases = Projection::QKV.into_iter().map(|own| vector(TensorId::Bias(number, own)));
        let passes_gradient = number > branches.first_layer;
        Ok(Self {
            norms: [vector(TensorId::AttentionNorm(number))?, vector(TensorId::MlpNorm(number))?],
            heads: Heads { queries: config.heads, keys: config.kv_heads, size: config.head_dim, reach: spec.reach() },
            qkv: linear(&Projection::QKV, passes_gradient)?,
            bias: if spec.qkv_bias { Some(biases.collect::<Result<Vec<_>>>()?.concat()) } else { None },
            head_norms: if spec.qk_norm { Some([vector(query_norm)?, vector(key_norm)?]) } else { None },
            output: linear(&[Projection::Output], is_trained)?,
            gate_up: linear(&[Projection::Gate, Projection::Up], is_trained)?,
            down: linear(&[Projection::Down], is_trained)?,
            passes_gradient,
        })
    }

    /// Changes the rows of `hidden` from `first` on. The earlier ones only give their keys and values.
    pub fn forward(&self, pass: Pass, machine: &mut Machine, kept: &mut Kept, first: usize, hidden: &mut [f32]) {
        let (ffn, rows) = (pass.config.ffn, pass.tokens - first);
        let [normed, attended, mlp_normed, inner] = &mut kept.inputs;
        machine.cpu.normalise(pass.norm(&self.norms[0]), hidden, normed.x.first(hidden.len()));
        let qkv = kept.qkv.first(pass.tokens * self.qkv.frozen.outputs());
        self.qkv.forward(pass, machine, normed, Output::Store, qkv);
        if let Some(bias) = &self.bias {
            machine.cpu.add_bias(bias, qkv);
        }
        if let Some(norms) = &self.head_norms {
            kept.before_norms.first(qkv.len()).copy_from_slice(qkv);
            machine.cpu.normalise_heads(self.heads, norms.each_ref().map(|norm| pass.norm(norm)), qkv);
        }
        machine.cpu.turn(self.heads, pass.angles, 1.0, qkv);
        machine.cpu.attend_causally(self.heads, qkv, attended.x.first(rows * self.output.inputs), &mut machine.scratch);
        let hidden = &mut hidden[first * pass.config.hidden..];
        self.output.forward(pass, machine, attended, Output::Add, hidden);

        kept.after_attention.first(hidden.len()).copy_from_slice(hidden);
        machine.cpu.normalise(pass.norm(&self.norms[1]), hidden, mlp_normed.x.first(hidden.len()));
        let gate_up = kept.gate_up.first(rows * 2 * ffn);
        self.gate_up.forward(pass, machine, mlp_normed, Output::Store, gate_up);
        machine.cpu.gate(gate_up, ffn, inner.x.first(rows * ffn));
        self.down.forward(pass, machine, inner, Output::Add, hidden);
    }

    /// Turns `d_hidden` from the gradient of the output into that of `input`, and adds to `gradient`.
    pub fn backward(
        &self,
        pass: Pass,
        machine: &mut Machine,
        (kept, first, input): (&mut Kept, usize, &[f32]),
        [narrow, wide]: &mut [Buffer; 2],
        [d_hidden, gradient]: [&mut [f32]; 2],
    ) {
        let (ffn, rows) = (pass.config.ffn, pass.tokens - first);
        let [normed, attended, mlp_normed, inner] = &mut kept.inputs;
        let d_out = &mut d_hidden[first * pass.config.hidden..];
        let (d_inner, d_gate_up) = (narrow.first(rows * ffn), wide.first(rows * 2 * ffn));
        self.down.backward(pass, machine, inner, d_out, [d_inner, gradient]);
        machine.cpu.gate_backward(kept.gate_up.first(d_gate_up.len()), ffn, d_inner, d_gate_up);
        let d_normed = narrow.first(d_out.len());
        self.gate_up.backward(pass, machine, mlp_normed, d_gate_up, [d_normed, gradient]);
        machine.cpu.normalise_backward(
            pass.norm(&self.norms[1]),
            kept.after_attention.first(d_out.len()),
            d_normed,
            d_out,
        );

        let (d_attended, d_qkv) =
            (narrow.first(rows * self.output.inputs), wide.first(pass.tokens * self.qkv.frozen.outputs()));
        self.output.backward(pass, machine, attended, d_out, [d_attended, gradient]);
        machine.cpu.attend_backward(self.heads, kept.qkv.first(d_qkv.len()), d_attended, d_qkv, &mut machine.scratch);
        machine.cpu.turn(self.heads, pass.angles, -1.0, d_qkv);
        if let Some(norms) = &self.head_norms {
            let (norms, before) = (norms.each_ref().map(|norm| pass.norm(norm)), kept.before_norms.first(d_qkv.len()));
            machine.cpu.normalise_heads_backward(self.heads, norms, before, d_qkv);
        }
        let d_normed = narrow.first(if self.passes_gradient { input.len() } else { 0 });
        self.qkv.backward(pass, machine, normed, d_qkv, [d_normed, gradient]);
        if self.passes_gradient {
            machine.cpu.normalise_backward(pass.norm(&self.norms[0]), input, d_normed, d_hidden);
        }
    }
}
