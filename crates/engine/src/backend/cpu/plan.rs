//! Where each tensor lies in the packed weights.

use std::ops::Range;

use exlong_kernels::{Arrangement, Format, KvLayout, Layout, Matrix};

use crate::model::config::ModelConfig;
use crate::model::weights::{Projection, TensorId};

/// Some tensors of the checkpoint, as one matrix.
#[derive(Clone)]
pub(super) struct Product {
    pub tensors: Vec<TensorId>,
    pub arrangement: Arrangement,
    pub layout: Layout,
    pub at: Range<usize>,
}

impl Product {
    pub fn within<'a>(&self, packed: &'a [u8]) -> Matrix<'a> {
        Matrix { layout: self.layout, bytes: &packed[self.at.clone()] }
    }
}

/// A tensor that is read a row at a time.
#[derive(Clone)]
pub(super) struct Table {
    pub tensor: TensorId,
    /// Else bf16.
    pub is_f32: bool,
    pub at: Range<usize>,
}

pub(super) struct Layer {
    pub attention_norm: Table,
    pub qkv: Product,
    pub output: Product,
    pub mlp_norm: Table,
    pub gate_up: Product,
    pub down: Product,
}

pub(super) enum Section {
    Product(Product),
    Table(Table),
}

pub(super) struct Plan {
    pub format: Format,
    pub layers: Vec<Layer>,
    pub final_norm: Table,
    pub head: Product,
    /// Last, since only the rows in use need ever be in memory.
    pub embedding: Table,
    /// All the above, in the order of their bytes, which is the order of their use.
    pub sections: Vec<Section>,
    pub bytes: usize,
    pub kv: KvLayout,
}

impl Plan {
    pub fn new(config: &ModelConfig, format: Format) -> Self {
        use Projection::*;
        let mut planner = Planner { config, sections: Vec::new(), bytes: 0 };
        let mut layer = |layer| {
            let ids = |parts: &[Projection]| parts.iter().map(|&part| TensorId::Projection(layer, part)).collect();
            Layer {
                attention_norm: planner.table(TensorId::AttentionNorm(layer), true),
                qkv: planner.product(ids(&[Query, Key, Value]), Arrangement::Stacked, format),
                output: planner.product(ids(&[Output]), Arrangement::Stacked, format),
                mlp_norm: planner.table(TensorId::MlpNorm(layer), true),
                gate_up: planner.product(ids(&[Gate, Up]), Arrangement::Gated, format),
                down: planner.product(ids(&[Down]), Arrangement::Stacked, format),
            }
        };
        let layers = (0..config.layers).map(&mut layer).collect();
        let final_norm = planner.table(TensorId::FinalNorm, true);
        // Errors in the head reach the logits undamped, so it never has fewer than 8 bits.
        let head_format = if format == Format::Q4 { Format::Q8 } else { format };
        let head = planner.product(vec![TensorId::Head], Arrangement::Stacked, head_format);
        let exact = format == Format::F32;
        let embedding = planner.table(TensorId::Embedding, exact);
        let ModelConfig { heads, kv_heads, head_dim, .. } = *config;
        let kv = KvLayout { layers: config.layers, heads, kv_heads, head_dim, exact };
        Self { format, layers, final_norm, head, embedding, sections: planner.sections, bytes: planner.bytes, kv }
    }
}

struct Planner<'a> {
    config: &'a ModelConfig,
    sections: Vec<Section>,
    bytes: usize,
}

impl Planner<'_> {
    /// Every section starts on a cache line.
    fn place(&mut self, bytes: usize) -> Range<usize> {
        let start = self.bytes.next_multiple_of(64);
        self.bytes = start + bytes;
        start..self.bytes
    }

    fn table(&mut self, tensor: TensorId, is_f32: bool) -> Table {
        let (rows, columns) = tensor.shape(self.config);
        let table = Table { tensor, is_f32, at: self.place(rows * columns * if is_f32 { 4 } else { 2 }) };
        self.sections.push(Section::Table(table.clone()));
        table
    }

    fn product(&mut self, tensors: Vec<TensorId>, arrangement: Arrangement, format: Format) -> Product {
        let (first_outputs, inputs) = tensors[0].shape(self.config);
        let layout = match arrangement {
            Arrangement::Gated => Layout::gated(format, first_outputs, inputs),
            Arrangement::Stacked => {
                Layout { format, outputs: tensors.iter().map(|id| id.shape(self.config).0).sum(), inputs }
            }
        };
        let product = Product { tensors, arrangement, layout, at: self.place(layout.bytes()) };
        self.sections.push(Section::Product(product.clone()));
        product
    }
}
