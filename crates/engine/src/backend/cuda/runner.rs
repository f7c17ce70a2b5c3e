//! Runs steps: one copy to the card, the launches or their graph, and one copy back.

use std::collections::HashMap;

use exlong_base::{Progress, Result};

use super::driver::{Address, Buffer, Graph, Pinned};
use super::forward::{DeviceModel, Pass};
use super::kernels::Kernels;
use super::memory::{Capacity, Scratch};
use super::plan::{NONE, PARTIALS_PER_ROW, Planner, SPLIT_QUERIES, Shape, Sharing};
use super::weights::{DeviceWeights, MatrixId};
use crate::backend::Step;
use crate::model::TokenId;
use crate::model::weights::Weights;

/// Recording a graph costs as much as launching a few steps, so a shape must first prove common.
pub(super) const RUNS_BEFORE_GRAPH: usize = 2;
const MOST_SHAPES: usize = 64;
const DECODE_BLOCKS_PER_MULTIPROCESSOR: usize = 3;

/// `Sharing::tile_cost` for one query head and one byte a number, as measured on an H100.
const TILE_COST: f32 = 12.0;

#[derive(Default)]
struct History {
    runs: usize,
    graph: Option<Graph>,
}

pub(super) struct Runner {
    shapes: HashMap<Shape, History>,
    pub model: DeviceModel,
    pub planner: Planner,
    plan: Buffer,
    outgoing: Pinned,
    incoming: Pinned,
}

impl Runner {
    pub fn new(kernels: &Kernels, source: &dyn Weights, capacity: Capacity, progress: &Progress) -> Result<Self> {
        const FIRST_PLAN_WORDS: usize = 1024;
        let (gpu, config) = (&kernels.gpu, source.config());
        let weights = DeviceWeights::load(kernels, source, progress)?;
        let scratch = Scratch::new(gpu, config, kernels.variant, capacity)?;
        let planner = Planner {
            split_rows: SPLIT_QUERIES / kernels.variant.group,
            wanted_splits: (DECODE_BLOCKS_PER_MULTIPROCESSOR * gpu.multiprocessors / config.kv_heads).max(1),
            partials: PARTIALS_PER_ROW * capacity.rows,
            heads: config.heads,
            sharing: kernels.overlap().then(|| Sharing {
                multiprocessors: gpu.multiprocessors,
                tile_cost: TILE_COST * kernels.variant.group as f32 / kernels.variant.cached_bytes() as f32,
            }),
        };
        Ok(Self {
            shapes: HashMap::new(),
            model: DeviceModel { weights, scratch, capacity },
            planner,
            plan: gpu.allocate(4 * FIRST_PLAN_WORDS)?,
            outgoing: gpu.allocate_pinned(FIRST_PLAN_WORDS)?,
            incoming: gpu.allocate_pinned(capacity.draws)?,
        })
    }

    /// Sends the step's plan to the card, and says where it is.
    pub fn send_plan(&mut self, kernels: &Kernels, step: &Step) -> Result<(Shape, Address)> {
        let Capacity { rows, draws, .. } = self.model.capacity;
        assert!(step.tokens.len() <= rows && step.draws.len() <= draws, "a step must keep to the back end's limits");
        let plan = self.planner.plan(step);
        if plan.words.len() > self.outgoing.words {
            // The graphs hold the old address.
            self.shapes.clear();
            self.plan = kernels.gpu.allocate(8 * plan.words.len())?;
            self.outgoing = kernels.gpu.allocate_pinned(2 * plan.words.len())?;
        }
        self.outgoing.send(self.plan.address, &plan.words)?;
        Ok((plan.shape, self.plan.address))
    }

    fn enqueue(&mut self, kernels: &Kernels, step: &Step) -> Result<()> {
        let (shape, plan) = self.send_plan(kernels, step)?;
        let launch = || Pass::new(kernels, &self.model, shape, plan).run_all();
        // A prefill is long enough to hide its launches.
        if shape.tiles > 0 || kernels.plain {
            return launch();
        }
        if self.shapes.len() >= MOST_SHAPES && !self.shapes.contains_key(&shape) {
            self.shapes.clear();
        }
        let history = self.shapes.entry(shape).or_default();
        history.runs += 1;
        match &history.graph {
            Some(graph) => graph.launch(),
            None if history.runs <= RUNS_BEFORE_GRAPH => launch(),
            None => history.graph.insert(kernels.gpu.capture(launch)?).launch(),
        }
    }

    pub fn step(&mut self, kernels: &Kernels, step: &Step) -> Result<Vec<Option<TokenId>>> {
        self.enqueue(kernels, step)?;
        let tokens = &mut self.incoming.as_mut_slice()[..step.draws.len()];
        kernels.gpu.download(self.model.scratch.verified.address, bytemuck::cast_slice_mut(tokens))?;
        Ok(tokens.iter().map(|&token| (token != NONE).then_some(token)).collect())
    }

    pub fn logits(&mut self, kernels: &Kernels, step: &Step) -> Result<Vec<f32>> {
        self.enqueue(kernels, step)?;
        let (vocab, stride) = (self.model.weights.config.vocab, self.model.weights.matrix(MatrixId::Head).format.rows);
        let outputs = step.draws.chunk_by(|left, right| left.row == right.row);
        let mut padded = vec![0.0f32; outputs.clone().count() * stride];
        kernels.gpu.download(self.model.scratch.logits.address, bytemuck::cast_slice_mut(&mut padded))?;
        Ok(outputs.zip(padded.chunks(stride)).flat_map(|(draws, row)| row[..vocab].repeat(draws.len())).collect())
    }
}
