//! All that remembered work rests on, apart from the project: the program, the model, the decoding and the checking.

use std::sync::{Arc, OnceLock};

use exlong_base::checksum;
use exlong_base::digest::Digest;

use crate::model::Model;
use crate::{Checking, ModelOptions, Strategy, backend};

/// Says which earlier runs this one may go on from. Making one neither loads nor downloads a model.
///
/// The model's bytes are no part of the journal's name, since they may be downloaded in the middle of a run. Each entry
/// that is written once the model is loaded carries their stamp instead; an earlier one owes them nothing.
#[derive(Clone, Default)]
pub(crate) struct RunKey {
    pub(super) settings: String,
    model: ModelOptions,
    loaded: Arc<OnceLock<String>>,
}

impl RunKey {
    /// `decoding` spells out the user's choices, the seed among them.
    pub fn new(model: &ModelOptions, decoding: &str, checking: &Checking) -> Self {
        // What the time limit cut short is not remembered, and the class path counts by its contents.
        let checking = Checking { time_limit: None, classpath: None, ..checking.clone() };
        let mut settings = format!("{} {checking:?} {decoding}", program());
        if checking.strategy != Strategy::Solver {
            let has_card = model.device != crate::Device::Cpu && backend::cuda::has_driver();
            settings += &format!(" {:?} {has_card}", ModelOptions { threads: None, ..model.clone() });
        }
        Self { settings, model: model.clone(), loaded: Arc::default() }
    }

    /// For work in which no model has a part.
    pub fn without_model() -> Self {
        Self { settings: program().into(), ..Self::default() }
    }

    /// Holds for every clone.
    pub fn note_that_model_is_loaded(&self) {
        self.loaded.get_or_init(|| self.model_on_disk());
    }

    pub(super) fn loaded_model(&self) -> Option<&str> {
        self.loaded.get().map(String::as_str)
    }

    pub(super) fn model_on_disk(&self) -> String {
        self.loaded.get().cloned().unwrap_or_else(|| Model::stamp(&self.model))
    }
}

/// The executable holds the workers, the presets and the built-in adapter, which may change within a version.
fn program() -> &'static str {
    static STAMP: OnceLock<String> = OnceLock::new();
    STAMP.get_or_init(|| {
        let bytes = std::env::current_exe().and_then(|path| checksum::of_file(&path)).unwrap_or_default();
        Digest::of_parts([env!("CARGO_PKG_VERSION").as_bytes(), &bytes]).short_hex(24)
    })
}
