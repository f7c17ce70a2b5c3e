//! From transformers 5 on, a layer's experts are two tensors, and PEFT stacks their factors likewise. Each expert's
//! A is a run of rows, and its B takes every so many columns. Gates and ups are one matrix.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::{Mutex, PoisonError};

use exlong_base::Result;

use super::{AdapterConfig, Factors, Unclaimed};
use crate::model::config::ModelConfig;
use crate::model::weights::{Lora, Projection, TensorId};

/// One projection's part of the stacked factors.
pub(super) struct Share {
    expert: usize,
    experts: usize,
    rows: Range<usize>,
}

/// Each stack is known by its shape: whether its name holds `base_layer` depends on what else was targeted.
pub(super) fn claim(
    unclaimed: &mut Unclaimed,
    model: &ModelConfig,
    config: &AdapterConfig,
) -> Result<HashMap<TensorId, Factors>, String> {
    let mut claimed = HashMap::new();
    for (layer, spec) in model.layers.iter().enumerate() {
        let Some(experts) = spec.experts else { continue };
        let module = format!("model.layers.{layer}.mlp.experts");
        for (parameter, parts) in [("gate_up_proj", &Projection::MLP[..2]), ("down_proj", &Projection::MLP[2..])] {
            let (rank, scale) = config.rank_and_scale(&format!("{module}.{parameter}"));
            let (rows, columns) = TensorId::Expert(layer, 0, parts[0]).shape(model);
            let stacked = rank.saturating_mul(experts.count);
            let key = |wrapping: &str, factor: &str, shape: [usize; 2]| {
                let name = format!("{module}{wrapping}.lora_{factor}.");
                let found = unclaimed.0.iter().find(|(_, (stored, own))| stored.contains(&name) && *own == shape);
                found.map(|(key, _)| key.clone())
            };
            let both = |wrapping| {
                key(wrapping, "A", [stacked, columns]).zip(key(wrapping, "B", [parts.len() * rows, stacked]))
            };
            let Some((a, b)) = [".base_layer", ""].into_iter().find_map(both).filter(|_| rank > 0) else { continue };
            if config.uses_dora {
                return Err(format!("`use_dora` is set, but {module} has no magnitude vector"));
            }
            let [a, b] = [a, b].map(|key| unclaimed.0.remove(&key).expect("it has just been found").0);
            for expert in 0..experts.count {
                for (index, &part) in parts.iter().enumerate() {
                    let share = Some(Share { expert, experts: experts.count, rows: index * rows..(index + 1) * rows });
                    let factors = Factors { a: a.clone(), b: b.clone(), magnitude: None, rank, scale, share };
                    claimed.insert(TensorId::Expert(layer, expert, part), factors);
                }
            }
        }
    }
    Ok(claimed)
}

/// The stacks of one layer, by name. A back end asks for the experts of a layer together.
#[derive(Default)]
pub(super) struct Stacks(Mutex<HashMap<String, Vec<f32>>>);

impl Stacks {
    pub fn lora(&self, factors: &Factors, share: &Share, read: impl Fn(&str) -> Result<Vec<f32>>) -> Result<Lora> {
        let mut stacks = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if !stacks.contains_key(&factors.a) {
            if stacks.len() >= 4 {
                stacks.clear();
            }
            stacks.extend([(factors.a.clone(), read(&factors.a)?), (factors.b.clone(), read(&factors.b)?)]);
        }
        let (a, b, width) = (&stacks[&factors.a], &stacks[&factors.b], factors.rank * share.experts);
        let b = &b[share.rows.start * width..share.rows.end * width];
        Ok(Lora {
            a: a[share.expert * (a.len() / share.experts)..][..a.len() / share.experts].to_vec(),
            b: b[share.expert..].iter().step_by(share.experts).copied().collect(),
            rank: factors.rank,
            scale: factors.scale,
        })
    }
}
