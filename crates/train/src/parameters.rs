//! What is trained: one flat vector of every A and B, and its form as a PEFT adapter.

use std::ops::Range;
use std::path::Path;

use exlong_base::{Error, Result, storage};
use exlong_engine::model::Model;
use exlong_engine::model::config::ModelConfig;
use exlong_engine::model::weights::{Projection, TensorId, Weights};
use exlong_kernels::transpose;
use safetensors::Dtype;
use safetensors::tensor::TensorView;
use serde_json::json;

use crate::Recipe;
use crate::random::{Purpose, draw, uniform};

pub(crate) const ADAPTER_FILE: &str = "adapter_model.safetensors";

/// One adapted projection. Its parameters are A as `[rank, inputs]`, then B transposed, as `[rank, outputs]`.
#[derive(Clone)]
pub(crate) struct Branch {
    pub id: TensorId,
    pub inputs: usize,
    pub outputs: usize,
    pub a: Range<usize>,
    pub b: Range<usize>,
}

#[derive(Clone)]
pub(crate) struct Branches {
    pub all: Vec<Branch>,
    pub rank: usize,
    pub scale: f32,
    pub first_layer: usize,
}

impl Branches {
    pub fn new(config: &ModelConfig, recipe: &Recipe) -> Result<Self> {
        let &Recipe { rank, first_layer, .. } = recipe;
        if config.experts().is_some() {
            return Err(Error::input("a mixture of experts cannot be trained here")
                .with_hint("choose a dense model; or train with PEFT, whose adapter --adapter loads"));
        }
        if first_layer >= config.layers.len() {
            let layers = config.layers.len();
            return Err(Error::input(format!("first_layer is {first_layer}, and the model has {layers} layers"))
                .with_hint("layers are counted from 0"));
        }
        let (mut all, mut start) = (Vec::new(), 0);
        for layer in first_layer..config.layers.len() {
            for projection in Projection::ALL.into_iter().filter(|&projection| recipe.adapts(projection)) {
                let id = TensorId::Projection(layer, projection);
                let (outputs, inputs) = id.shape(config);
                let (middle, end) = (start + rank * inputs, start + rank * (inputs + outputs));
                all.push(Branch { id, inputs, outputs, a: start..middle, b: middle..end });
                start = end;
            }
        }
        Ok(Self { all, rank, scale: recipe.scale(), first_layer })
    }

    pub fn parameters(&self) -> usize {
        self.all.last().map_or(0, |last| last.b.end)
    }

    pub fn of(&self, id: TensorId) -> Option<&Branch> {
        self.all.iter().find(|branch| branch.id == id)
    }

    /// The model's adapter where it has one, and elsewhere as PEFT starts: A uniform, and B zero.
    pub fn start(&self, model: &Model, seed: u64) -> Result<Vec<f32>> {
        let unfit = |problem: String| {
            Error::input(format!("cannot go on from the adapter of {}: {problem}", model.name))
                .with_hint("give a recipe that fits it; or `merge` it, and train on the result")
        };
        if !model.weights.has_only_low_rank_changes() {
            return Err(unfit("it has more than plain LoRA on the layers' projections".into()));
        }
        let (config, mut values) = (model.weights.config(), vec![0.0; self.parameters()]);
        for id in TensorId::all(config) {
            match (self.of(id), model.weights.lora(id)?) {
                (None, None) => {}
                (None, Some(_)) => return Err(unfit(format!("it changes {}, and the recipe does not", id.module()))),
                (Some(branch), None) => {
                    let bound = (branch.inputs as f32).sqrt().recip();
                    let draws = uniform(draw(seed, Purpose::Start, [branch.a.start]));
                    values[branch.a.clone()]
                        .iter_mut()
                        .zip(draws)
                        .for_each(|(a, draw)| *a = bound * (2.0 * draw - 1.0));
                }
                (Some(_), Some(lora)) if lora.rank != self.rank => {
                    return Err(unfit(format!("its rank is {}, and the recipe's is {}", lora.rank, self.rank)));
                }
                (Some(branch), Some(lora)) => {
                    values[branch.a.clone()].copy_from_slice(&lora.a);
                    let b = &mut values[branch.b.clone()];
                    transpose(&lora.b, self.rank, b, branch.outputs);
                    b.iter_mut().for_each(|b| *b *= lora.scale / self.scale);
                }
            }
        }
        Ok(values)
    }

    /// Writes the two files of PEFT's `save_pretrained`.
    pub fn save(&self, values: &[f32], recipe: &Recipe, model: &Model, folder: &Path) -> Result<()> {
        let mut tensors = Vec::new();
        for branch in &self.all {
            let name = |factor| format!("base_model.model.{}.lora_{factor}.weight", branch.id.module());
            let mut b = vec![0.0; branch.b.len()];
            transpose(&values[branch.b.clone()], branch.outputs, &mut b, self.rank);
            tensors.push((name("A"), vec![self.rank, branch.inputs], values[branch.a.clone()].to_vec()));
            tensors.push((name("B"), vec![branch.outputs, self.rank], b));
        }
        let tensors = tensors.iter().map(|(name, shape, values)| (name.as_str(), shape.clone(), &values[..]));
        write_tensors(&folder.join(ADAPTER_FILE), tensors, ("format", "pt".into()))?;

        let layers = self.first_layer..model.weights.config().layers.len();
        let config = json!({
            "peft_type": "LORA", "task_type": "CAUSAL_LM", "base_model_name_or_path": model.base,
            "r": self.rank, "lora_alpha": recipe.alpha, "lora_dropout": recipe.dropout, "bias": "none",
            "target_modules": recipe.targets, "inference_mode": true,
            "layers_to_transform": (self.first_layer > 0).then(|| layers.collect::<Vec<_>>()),
        });
        storage::write(&folder.join("adapter_config.json"), format!("{config:#}\n").as_bytes())
    }
}

/// Each tensor has a name, a shape and values.
pub(crate) fn write_tensors<'a>(
    path: &Path,
    tensors: impl Iterator<Item = (&'a str, Vec<usize>, &'a [f32])>,
    (key, note): (&str, String),
) -> Result<()> {
    let views = tensors
        .map(|(name, shape, values)| Ok((name, TensorView::new(Dtype::F32, shape, bytemuck::cast_slice(values))?)));
    let bytes = views
        .collect::<Result<Vec<_>, _>>()
        .and_then(|views| safetensors::serialize(views, Some([(key.to_owned(), note)].into())))
        .map_err(|error| Error::environment(format!("cannot write {}", path.display())).with_source(error))?;
    storage::write(path, &bytes)
}
