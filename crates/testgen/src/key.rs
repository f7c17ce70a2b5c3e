//! All that remembered work rests on, apart from the project: the program, the model, the decoding and the checking.

use std::sync::{Arc, OnceLock};

use exlong_base::checksum;
use exlong_base::digest::Digest;
use exlong_completion::{DecodingChoices, ModelSource, Purpose};

use crate::RunOptions;

/// Says which earlier runs this one may go on from. Making one neither loads nor downloads a model. The default is for
/// work in which no model has a part.
///
/// The model's bytes are no part of the journal's name, since they may be downloaded in the middle of a run. Each entry
/// that is written once the model is loaded carries their stamp instead; an earlier one owes them nothing.
#[derive(Clone, Default)]
pub struct RunKey {
    settings: String,
    pub is_fresh: bool,
    pub source: Option<(Arc<dyn ModelSource>, Purpose)>,
    /// The stamp of the model, once the run has needed it. Clones share it.
    pub loaded: Arc<OnceLock<String>>,
}

impl RunKey {
    pub fn new(options: &RunOptions, decoding: &DecodingChoices, model: &str) -> Self {
        // What the time limit cut short is not remembered, and neither jobs nor the engine's techniques change a test.
        let counted = RunOptions { time_limit: None, jobs: None, fresh: false, ..options.clone() };
        let decoding = DecodingChoices { techniques: Default::default(), ..decoding.clone() };
        Self { settings: format!("{counted:?} {decoding:?} {model}"), is_fresh: options.fresh, ..Self::default() }
    }

    pub fn digest(&self, subject: &str) -> String {
        Digest::of_parts([program(), &self.settings, subject]).short_hex(32)
    }

    pub(crate) fn model_on_disk(&self) -> Option<String> {
        self.loaded.get().cloned().or_else(|| self.source.as_ref().map(|(source, purpose)| source.stamp(*purpose)))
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
