//! Where each tensor lies in the packed weights.

use std::ops::Range;

use exlong_base::Result;
use exlong_kernels::{Arrangement, BlockType, Format, KvLayout, Layout, Matrix};

use super::format_of;
use crate::Precision;
use crate::model::config::{Experts, LayerSpec, ModelConfig};
use crate::model::weights::{Projection, TensorId};

/// What a product takes of its tensors.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Content {
    Merged,
    /// Without the adapter's change.
    Base,
    FactorA,
    /// With the adapter's scale.
    FactorB,
}

/// Some tensors of the checkpoint, as one matrix.
#[derive(Clone)]
pub(super) struct Product {
    pub tensors: Vec<TensorId>,
    pub content: Content,
    pub arrangement: Arrangement,
    pub layout: Layout,
    pub at: Range<usize>,
}

impl Product {
    pub fn within<'a>(&self, packed: &'a [u8]) -> Matrix<'a> {
        Matrix { layout: self.layout, bytes: &packed[self.at.clone()] }
    }
}

/// Projections that share their input. The numbers are the columns at which outputs start.
pub(super) struct Linear {
    /// One, unless a GGUF file gives the projections different types.
    pub parts: Vec<(usize, Product)>,
    /// A and B of each change that is kept apart, since rounding to a few bits would lose it.
    pub changes: Vec<(usize, [Product; 2])>,
    pub outputs: usize,
}

/// Tensors that are read a row at a time, one after another.
#[derive(Clone)]
pub(super) struct Table {
    pub tensors: Vec<TensorId>,
    /// Else bf16.
    pub is_f32: bool,
    pub at: Range<usize>,
}

impl Table {
    pub fn floats<'a>(&self, packed: &'a [u8]) -> &'a [f32] {
        bytemuck::cast_slice(&packed[self.at.clone()])
    }
}

pub(super) struct Mlp {
    pub gate_up: Linear,
    pub down: Linear,
}

pub(super) struct Layer {
    /// As the kernels take it.
    pub reach: usize,
    pub attention_norm: Table,
    pub qkv: Linear,
    pub bias: Option<Table>,
    pub head_norms: Option<[Table; 2]>,
    pub output: Linear,
    pub mlp_norm: Table,
    pub router: Option<(Linear, Experts)>,
    /// The experts; or, with no router, one.
    pub mlps: Vec<Mlp>,
}

pub(super) enum Section {
    Product(Product),
    Table(Table),
}

impl Section {
    pub fn at(&self) -> &Range<usize> {
        let (Self::Product(Product { at, .. }) | Self::Table(Table { at, .. })) = self;
        at
    }
}

pub(super) enum Embedding {
    Table(Table),
    /// At q8, and the head itself where the two are tied.
    Product(Product),
}

pub(super) struct Plan {
    /// What reports call it.
    pub precision: Precision,
    /// Of the matrices that do not keep their blocks.
    pub format: Format,
    pub has_blocks: bool,
    pub layers: Vec<Layer>,
    pub final_norm: Table,
    pub head: Linear,
    pub embedding: Embedding,
    /// All the above, in the order of their bytes, which is the order of their use.
    pub sections: Vec<Section>,
    pub bytes: usize,
    /// The bytes before the embedding, which is last since only its rows in use need ever be in memory.
    pub resident: usize,
    pub kv: KvLayout,
}

/// As [`Weights::blocks`](crate::model::weights::Weights::blocks), for the tensors that may keep theirs.
pub(super) type Blocks<'a> = &'a dyn Fn(TensorId) -> Option<(BlockType, usize)>;

impl Plan {
    pub fn new(config: &ModelConfig, precision: Precision, blocks: Blocks) -> Result<Self> {
        let (precision, format) = format_of(precision)?;
        let mut planner = Planner::new(config, blocks);
        let layers = config.layers.iter().enumerate().map(|(layer, spec)| planner.layer(layer, spec, format)).collect();
        let final_norm = planner.table(&[TensorId::FinalNorm], true);
        let head = planner.linear(&[TensorId::Head], Arrangement::Stacked, format);
        let (exact, resident, tied) = (format == Format::F32, planner.bytes, &head.parts[0].1);
        let embedding = match precision {
            Precision::Q4 if config.tied_head && tied.layout.format == format => Embedding::Product(tied.clone()),
            Precision::Q4 => {
                let layout = Layout { format, outputs: config.vocab, inputs: config.hidden };
                Embedding::Product(planner.product(
                    &[TensorId::Embedding],
                    Content::Merged,
                    Arrangement::Stacked,
                    layout,
                ))
            }
            _ => Embedding::Table(planner.table(&[TensorId::Embedding], exact)),
        };
        let (Planner { sections, bytes, has_blocks, .. }, kv) = (planner, Self::kv_layout(config, exact));
        let precision = if has_blocks && precision == Precision::Q8 { Precision::Stored } else { precision };
        Ok(Self { precision, format, has_blocks, layers, final_norm, head, embedding, sections, bytes, resident, kv })
    }

    /// One layer alone at q8, with its sections and their bytes.
    pub fn of_layer(config: &ModelConfig, number: usize) -> (Layer, Vec<Section>, usize) {
        let mut planner = Planner::new(config, &|_| None);
        (planner.layer(number, &config.layers[number], Format::Q8), planner.sections, planner.bytes)
    }

    pub fn kv_layout(config: &ModelConfig, exact: bool) -> KvLayout {
        let ModelConfig { heads, kv_heads, head_dim, .. } = *config;
        KvLayout { layers: config.layers.len(), heads, kv_heads, head_dim, exact }
    }
}

struct Planner<'a> {
    config: &'a ModelConfig,
    blocks: Blocks<'a>,
    sections: Vec<Section>,
    bytes: usize,
    has_blocks: bool,
}

impl<'a> Planner<'a> {
    fn new(config: &'a ModelConfig, blocks: Blocks<'a>) -> Self {
        Self { config, blocks, sections: Vec::new(), bytes: 0, has_blocks: false }
    }

    fn layer(&mut self, layer: usize, spec: &LayerSpec, format: Format) -> Layer {
        let dense = |own| TensorId::Projection(layer, own);
        Layer {
            reach: spec.reach(),
            attention_norm: self.table(&[TensorId::AttentionNorm(layer)], true),
            qkv: self.linear(&Projection::QKV.map(dense), Arrangement::Stacked, format),
            bias: spec.qkv_bias.then(|| self.table(&Projection::QKV.map(|own| TensorId::Bias(layer, own)), true)),
            head_norms: spec.qk_norm.then(|| TensorId::head_norms(layer).map(|id| self.table(&[id], true))),
            output: self.linear(&[dense(Projection::Output)], Arrangement::Stacked, format),
            mlp_norm: self.table(&[TensorId::MlpNorm(layer)], true),
            // A small error there would choose other experts.
            router: spec
                .experts
                .map(|experts| (self.linear(&[TensorId::Router(layer)], Arrangement::Stacked, Format::F32), experts)),
            mlps: match spec.experts {
                Some(Experts { count, .. }) => {
                    (0..count).map(|expert| self.mlp(|own| TensorId::Expert(layer, expert, own), format)).collect()
                }
                None => vec![self.mlp(dense, format)],
            },
        }
    }

    fn mlp(&mut self, id: impl Fn(Projection) -> TensorId, format: Format) -> Mlp {
        let [gate, up, down] = Projection::MLP.map(id);
        Mlp {
            gate_up: self.linear(&[gate, up], Arrangement::Gated, format),
            down: self.linear(&[down], Arrangement::Stacked, format),
        }
    }

    /// Every section starts on a cache line.
    fn place(&mut self, bytes: usize) -> Range<usize> {
        let start = self.bytes.next_multiple_of(64);
        self.bytes = start + bytes;
        start..self.bytes
    }

    fn table(&mut self, tensors: &[TensorId], is_f32: bool) -> Table {
        let count: usize = tensors.iter().map(|id| id.shape(self.config)).map(|(rows, columns)| rows * columns).sum();
        let table = Table { tensors: tensors.to_vec(), is_f32, at: self.place(count * if is_f32 { 4 } else { 2 }) };
        self.sections.push(Section::Table(table.clone()));
        table
    }

    /// `wanted` gives way to stacking where the tensors cannot be one product.
    fn linear(&mut self, tensors: &[TensorId], wanted: Arrangement, format: Format) -> Linear {
        let (config, blocks) = (self.config, self.blocks);
        let kept = |id| blocks(id).filter(|(kind, _)| kind.bits() < 8);
        let format_of = |id| kept(id).map_or(format, |(kind, _)| Format::Blocks(kind));
        let rank_of = |id| kept(id).map_or(0, |(_, rank)| rank);
        let is_one = tensors.iter().all(|&id| format_of(id) == format_of(tensors[0]) && rank_of(id) == 0);
        let (first_outputs, inputs) = tensors[0].shape(config);
        let mut linear = Linear { parts: Vec::new(), changes: Vec::new(), outputs: 0 };
        for alike in tensors.chunk_by(|&a, &b| format_of(a) == format_of(b)) {
            let (format, outputs) = (format_of(alike[0]), alike.iter().map(|id| id.shape(config).0).sum());
            let content = if kept(alike[0]).is_some() { Content::Base } else { Content::Merged };
            self.has_blocks |= content == Content::Base;
            let product = match wanted {
                Arrangement::Gated if is_one => {
                    self.product(alike, content, wanted, Layout::gated(format, first_outputs, inputs))
                }
                _ => self.product(alike, content, Arrangement::Stacked, Layout { format, outputs, inputs }),
            };
            linear.parts.push((linear.outputs, product));
            linear.outputs += outputs;
        }
        let mut column = 0;
        for &id in tensors {
            let (outputs, rank) = (id.shape(config).0, rank_of(id));
            if rank > 0 {
                let factors = [(Content::FactorA, rank, inputs), (Content::FactorB, outputs, rank)];
                let factors = factors.map(|(content, outputs, inputs)| {
                    self.product(&[id], content, Arrangement::Stacked, Layout { format: Format::Q8, outputs, inputs })
                });
                linear.changes.push((column, factors));
            }
            column += outputs;
        }
        linear
    }

    fn product(&mut self, tensors: &[TensorId], content: Content, arrangement: Arrangement, layout: Layout) -> Product {
        let product =
            Product { tensors: tensors.to_vec(), content, arrangement, layout, at: self.place(layout.bytes()) };
        self.sections.push(Section::Product(product.clone()));
        product
    }
}
