//! A PEFT LoRA adapter, matched tensor by tensor to a base model. Nothing in it may go unused.

mod config;
mod experts;
mod file;

use std::collections::{BTreeMap, HashMap};

use exlong_base::{Error, Result};
use rayon::prelude::*;

use super::config::ModelConfig;
use super::weights::{Lora, Tensor, TensorId};
pub(super) use config::AdapterConfig;
pub(super) use file::{AdapterFile, FILE_NAMES};

pub(super) struct Adapter {
    origin: String,
    file: AdapterFile,
    /// The tensors that take the place of the base's: `modules_to_save`, and saved embeddings.
    replacements: HashMap<TensorId, String>,
    factors: HashMap<TensorId, Factors>,
    stacks: experts::Stacks,
}

/// The names of one module's tensors.
struct Factors {
    a: String,
    b: String,
    /// DoRA's length for each output.
    magnitude: Option<String>,
    rank: usize,
    scale: f32,
    /// Where the tensors are those of all the experts of a layer.
    share: Option<experts::Share>,
}

/// The tensors that no module has claimed yet, by their names without PEFT's wrapping.
struct Unclaimed(BTreeMap<String, (String, Vec<usize>)>);

impl Unclaimed {
    fn new(shapes: BTreeMap<String, Vec<usize>>) -> Self {
        let bare = |name: &str| {
            let parts = name.strip_prefix("base_model.model.").unwrap_or(name).split('.');
            let is_wrapping = |part: &&str| ["weight", "default", "base_layer", "modules_to_save"].contains(part);
            parts.filter(|part| !is_wrapping(part)).collect::<Vec<_>>().join(".")
        };
        let mut tensors = BTreeMap::new();
        // `original_module` is the untouched copy that PEFT keeps beside a module that it trains whole.
        for (name, shape) in shapes.into_iter().filter(|(name, _)| !name.contains(".original_module.")) {
            let key = if tensors.contains_key(&bare(&name)) { name.clone() } else { bare(&name) };
            tensors.insert(key, (name, shape));
        }
        Self(tensors)
    }

    /// The stored name of this tensor, if it is there.
    fn claim(&mut self, bare: &str, expected: &[usize]) -> Result<Option<String>, String> {
        match self.0.remove(bare) {
            Some((name, shape)) if shape != expected => {
                Err(format!("{name} has the shape {shape:?}, not {expected:?}"))
            }
            found => Ok(found.map(|(name, _)| name)),
        }
    }

    fn claim_factors(
        &mut self,
        id: TensorId,
        model: &ModelConfig,
        config: &AdapterConfig,
    ) -> Result<Option<Factors>, String> {
        let module = id.module();
        let (rank, scale) = config.rank_and_scale(&module);
        let (rows, columns) = id.shape(model);
        let (kind, inputs, outputs) =
            if id == TensorId::Embedding { ("lora_embedding", rows, columns) } else { ("lora", columns, rows) };
        let a = self.claim(&format!("{module}.{kind}_A"), &[rank, inputs])?;
        let b = self.claim(&format!("{module}.{kind}_B"), &[outputs, rank])?;
        let (a, b) = match (a, b, config.targets(id)) {
            (None, None, None | Some(false)) => return Ok(None),
            (None, None, Some(true)) => {
                return Err(format!("it has no tensors for {module}, which its config targets"));
            }
            (Some(name), _, Some(false)) => return Err(format!("{name} is not among the targets of its config")),
            (Some(a), Some(b), _) if rank > 0 => (a, b),
            _ => return Err(format!("it lacks A or B for {module}")),
        };
        let mut magnitude = None;
        if config.uses_dora {
            let found = self.claim(&format!("{module}.lora_magnitude_vector"), &[outputs])?;
            magnitude = Some(found.ok_or_else(|| format!("`use_dora` is set, but {module} has no magnitude vector"))?);
        }
        Ok(Some(Factors { a, b, magnitude, rank, scale, share: None }))
    }
}

impl Adapter {
    pub fn new(file: AdapterFile, config: &AdapterConfig, model: &ModelConfig, origin: String) -> Result<Self> {
        let (replacements, factors, stacks) = Default::default();
        let mut adapter = Self { origin, file, replacements, factors, stacks };
        adapter.match_tensors(config, model).map_err(|problem| {
            let trained_on = config.base.as_ref().map(|base| format!(", which its config gives as {base}"));
            Error::input(format!("the adapter {} does not fit the model: {problem}", adapter.origin))
                .with_hint(format!("give --model the model that it was trained on{}", trained_on.unwrap_or_default()))
        })?;
        if model.tied_head && config.ties_head && adapter.changes_embeddings() {
            return Err(Error::input(format!(
                "the adapter {} sets `ensure_weight_tying`, which is not supported",
                adapter.origin
            ))
            .with_hint("merge it with PEFT's merge_and_unload, save the result, and give that to --model"));
        }
        Ok(adapter)
    }

    fn match_tensors(&mut self, config: &AdapterConfig, model: &ModelConfig) -> Result<(), String> {
        let mut unclaimed = Unclaimed::new(self.file.shapes());
        let ids: Vec<_> = TensorId::all(&ModelConfig { tied_head: false, ..model.clone() }).collect();
        let modules: Vec<_> = ids.iter().map(|id| id.module()).collect();
        self.factors = experts::claim(&mut unclaimed, model, config)?;
        if self.factors.is_empty()
            && !unclaimed.0.keys().any(|name| modules.iter().any(|module| name.starts_with(module)))
        {
            let example =
                unclaimed.0.values().next().map(|(name, _)| format!("none of its tensors, such as {name}, matches"));
            return Err(example.unwrap_or_else(|| "it holds no tensors".into()));
        }
        for (id, module) in ids.into_iter().zip(modules) {
            match unclaimed.claim(&module, &id.dimensions(model))? {
                Some(name) => drop(self.replacements.insert(id, name)),
                None if config.saved_modules.iter().any(|saved| config::is_named(&module, saved)) => {
                    return Err(format!("it lacks {module}, which `modules_to_save` names"));
                }
                None => {}
            }
            if !self.factors.contains_key(&id) {
                self.factors.extend(unclaimed.claim_factors(id, model, config)?.map(|factors| (id, factors)));
            }
        }
        match unclaimed.0.values().next() {
            Some((name, _)) => Err(format!("{name} would go unused ({} tensors in all)", unclaimed.0.len())),
            None => Ok(()),
        }
    }

    /// PEFT changes the embedding and the head separately, even where the base ties them.
    pub fn changes_embeddings(&self) -> bool {
        [TensorId::Embedding, TensorId::Head]
            .iter()
            .any(|id| self.replacements.contains_key(id) || self.factors.contains_key(id))
    }

    pub fn leaves_all_to_backend(&self) -> bool {
        self.replacements.is_empty() && self.factors.iter().all(|(&id, factors)| is_left_to_backend(id, factors))
    }

    /// That of `lora`, or 0. `None` if `apply` changes the tensor.
    pub fn rank_left_to_backend(&self, id: TensorId) -> Option<usize> {
        let rank = self.factors.get(&id).map_or(Some(0), |own| is_left_to_backend(id, own).then_some(own.rank));
        rank.filter(|_| !self.replacements.contains_key(&id))
    }

    /// The tensor with every change but the one that `lora` leaves to the back end.
    pub fn apply<'a>(&self, id: TensorId, base: impl FnOnce() -> Result<Tensor<'a>>) -> Result<Tensor<'a>> {
        let tensor = match self.replacements.get(&id) {
            Some(name) => self.file.tensor(name)?,
            None => base()?,
        };
        let Some(factors) = self.factors.get(&id).filter(|factors| !is_left_to_backend(id, factors)) else {
            return Ok(tensor);
        };
        let mut values = tensor.to_f32();
        let lora = self.read_lora(id, factors)?;
        lora.add_to(&mut values);
        if let Some(name) = &factors.magnitude {
            let (lengths, columns) = (self.read(name)?, lora.a.len() / lora.rank);
            if id == TensorId::Embedding {
                let mut by_output = transposed(&values, columns);
                set_row_lengths(&mut by_output, &lengths);
                values = transposed(&by_output, values.len() / columns);
            } else {
                set_row_lengths(&mut values, &lengths);
            }
        }
        Ok(Tensor::from_f32(&values))
    }

    pub fn lora(&self, id: TensorId) -> Result<Option<Lora>> {
        let factors = self.factors.get(&id).filter(|factors| is_left_to_backend(id, factors));
        factors.map(|factors| self.read_lora(id, factors)).transpose()
    }

    fn read_lora(&self, id: TensorId, factors: &Factors) -> Result<Lora> {
        if let Some(share) = &factors.share {
            return self.stacks.lora(factors, share, |name| self.read(name));
        }
        let (a, b, rank) = (self.read(&factors.a)?, self.read(&factors.b)?, factors.rank);
        // An embedding is stored with a row for each input, so its change is the transpose of B * A.
        let (a, b) =
            if id == TensorId::Embedding { (transposed(&b, rank), transposed(&a, a.len() / rank)) } else { (a, b) };
        Ok(Lora { a, b, rank, scale: factors.scale })
    }

    fn read(&self, name: &str) -> Result<Vec<f32>> {
        let values = self.file.tensor(name)?.to_f32();
        if values.iter().all(|value| value.is_finite()) {
            return Ok(values);
        }
        Err(Error::input(format!("the adapter {} has NaN or infinite values in {name}", self.origin))
            .with_hint("its training diverged: use an earlier checkpoint"))
    }
}

fn is_left_to_backend(id: TensorId, factors: &Factors) -> bool {
    id.is_projection() && factors.magnitude.is_none()
}

fn transposed(values: &[f32], columns: usize) -> Vec<f32> {
    (0..columns).flat_map(|column| values[column..].iter().step_by(columns)).copied().collect()
}

/// DoRA: scales the weights of each output to the length that was trained for it.
fn set_row_lengths(values: &mut [f32], lengths: &[f32]) {
    let columns = values.len() / lengths.len();
    values.par_chunks_mut(columns).zip(lengths).for_each(|(row, length)| {
        let norm = row.iter().map(|&value| f64::from(value).powi(2)).sum::<f64>().sqrt() as f32;
        let factor = if norm > 0.0 { length / norm } else { 0.0 };
        row.iter_mut().for_each(|value| *value *= factor);
    });
}
