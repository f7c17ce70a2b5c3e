//! The weights at `q4`, which are the same on every device: merged with the adapter, and then rounded to suit the
//! inputs that each matrix gets from a built-in text.

mod widths;

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::ops::Range;
use std::path::Path;
use std::sync::{Mutex, PoisonError};

use exlong_base::{Progress, Result};
use exlong_kernels::{BlockType, Cpu, Feedback, Source};

use super::cache::{self, Contents, Packed};
use super::cpu::Calibration;
use crate::model::TokenId;
use crate::model::config::ModelConfig;
use crate::model::weights::{Bytes, Dtype, Lora, Tensor, TensorId, Weights};
pub use widths::Widths;

/// Changes whenever the same weights come to be rounded differently.
const VERSION: u32 = 1;
const DTYPE: Dtype = Dtype::Blocks(BlockType::Q4_0);

/// Rounds a layer when one of its tensors is first asked for, so they are best asked for layer by layer.
pub struct Rounded<'a> {
    source: &'a dyn Weights,
    cpu: &'a Cpu,
    widths: Widths,
    keeps_blocks: bool,
    merges: bool,
    current: Mutex<Option<Current>>,
    saved: Option<(Packed, HashMap<TensorId, Range<usize>>)>,
}

/// The last layer that was rounded.
struct Current {
    calibration: Calibration,
    blocks: HashMap<TensorId, Vec<u8>>,
}

impl<'a> Rounded<'a> {
    pub fn new(source: &'a dyn Weights, widths: Widths, cpu: &'a Cpu) -> Self {
        Self { source, cpu, widths, keeps_blocks: false, merges: true, current: None.into(), saved: None }
    }

    /// Leaves alone what is stored in fewer than 8 bits. To round it again would lose as much as the first time.
    pub fn keeping_blocks(self) -> Self {
        Self { keeps_blocks: true, ..self }
    }

    /// Rounds the base model alone, and leaves the adapter's change to the caller.
    pub fn unmerged(self) -> Self {
        Self { merges: false, ..self }
    }

    /// Rounds everything now, or finds it in the folder from an earlier start.
    pub(super) fn saved(self, folder: &Path, progress: &Progress) -> Result<Self> {
        let (mut places, mut bytes) = (Vec::new(), 0);
        for id in TensorId::all(self.config()).filter(|&id| self.rounds(id)) {
            let ((rows, columns), start) = (id.shape(self.config()), bytes);
            bytes += DTYPE.bytes(rows * columns);
            places.push((id, start..bytes));
        }
        let fill = |write: cache::Write| {
            places.iter().try_for_each(|(id, at)| {
                write(at.start, &self.tensor(*id)?.bytes)?;
                cache::report(progress, "rounding the weights to 4 bits", at.end, bytes);
                Ok(())
            })
        };
        let contents =
            Contents { weights: &self, form: "q4blocks", cpu: self.cpu, bytes, resident: bytes, fill: &fill };
        let saved = Some((cache::load(&contents, folder, progress)?, places.into_iter().collect()));
        Ok(Self { current: None.into(), saved, ..self })
    }

    fn rounds(&self, id: TensorId) -> bool {
        let is_kept = self.keeps_blocks && self.source.blocks(id).is_some_and(|(kind, _)| kind.bits() < 8);
        self.widths.is_narrow(id) && !is_kept
    }

    fn round(&self, id: TensorId, feedback: &Feedback) -> Result<Vec<u8>> {
        let (tensor, lora) = (self.source.tensor(id)?, self.source.lora(id)?.filter(|_| self.merges));
        Ok(self.cpu.round(Source { values: tensor.stored(), change: lora.as_ref().map(Lora::change) }, feedback))
    }

    fn round_next_layer(&self, Current { calibration, blocks }: &mut Current) -> Result<()> {
        let (config, layer) = (self.config(), calibration.next_layer());
        blocks.clear();
        let mut take = |ids: &[TensorId], sample: &[f32]| {
            let mut feedback = None;
            for &id in ids.iter().filter(|&&id| self.rounds(id)) {
                let feedback = feedback.get_or_insert_with(|| self.cpu.feedback(sample, id.shape(config).1));
                blocks.insert(id, self.round(id, feedback)?);
            }
            Ok(())
        };
        calibration.run_layer(self.source, self.cpu, &mut take)?;
        // No token may have chosen an expert.
        for id in TensorId::all(config).filter(|&id| id.layer() == Some(layer) && self.rounds(id)) {
            if let Entry::Vacant(place) = blocks.entry(id) {
                place.insert(self.round(id, &self.cpu.feedback(&[], id.shape(config).1))?);
            }
        }
        Ok(())
    }
}

impl Weights for Rounded<'_> {
    fn config(&self) -> &ModelConfig {
        self.source.config()
    }

    fn tensor(&self, id: TensorId) -> Result<Tensor<'_>> {
        let Some(layer) = id.layer().filter(|_| self.rounds(id)) else { return self.source.tensor(id) };
        if let Some((packed, places)) = &self.saved {
            return Ok(Tensor { dtype: DTYPE, bytes: Bytes::Memory(packed.bytes[places[&id].clone()].into()) });
        }
        let mut kept = self.current.lock().unwrap_or_else(PoisonError::into_inner);
        let mut current = match kept.take().filter(|current| current.calibration.next_layer() <= layer + 1) {
            Some(current) => current,
            None => Current { calibration: Calibration::new(self.source, self.cpu)?, blocks: HashMap::new() },
        };
        while current.calibration.next_layer() <= layer {
            self.round_next_layer(&mut current)?;
        }
        Ok(Tensor { dtype: DTYPE, bytes: kept.insert(current).blocks[&id].clone().into() })
    }

    fn blocks(&self, id: TensorId) -> Option<(BlockType, usize)> {
        if self.rounds(id) { Some((BlockType::Q4_0, 0)) } else { self.source.blocks(id) }
    }

    fn lora(&self, id: TensorId) -> Result<Option<Lora>> {
        if self.rounds(id) && self.merges { Ok(None) } else { self.source.lora(id) }
    }

    fn calibration_text(&self) -> Vec<Vec<TokenId>> {
        self.source.calibration_text()
    }

    fn fingerprint(&self) -> Option<String> {
        Some(format!("{} rounded {VERSION} {} {}", self.source.fingerprint()?, self.keeps_blocks, self.merges))
    }
}
