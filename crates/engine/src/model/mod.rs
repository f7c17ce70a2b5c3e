//! Finding, reading and describing a model. Nothing here runs it.

mod adapter;
mod built_in;
mod calibration;
mod checkpoint;
pub mod config;
mod config_file;
pub mod export;
mod files;
mod fingerprint;
mod gguf;
pub mod hub;
pub mod identity;
pub mod inventory;
mod open;
mod options;
pub mod preset;
mod source;
mod stored;
pub(crate) mod synthetic;
mod tensor_file;
mod tensor_id;
mod tokenizer;
pub mod weights;

use std::sync::Arc;

use exlong_base::{Error, ErrorKind, Progress, Result};
use exlong_completion::{Outline, Prompter, Settings};

use hub::Hub;
use open::Base;
use options::Choice;
pub use options::ModelOptions;
use stored::StoredWeights;
pub use tokenizer::TokenId;
pub use tokenizer::{Message, Role, TextStream, Tokenizer};

/// A model whose files are all on this machine and have been checked. No weights have been read yet.
pub struct Model {
    /// What results call it.
    pub name: String,
    /// The hub id or the folder of the base model.
    pub base: String,
    pub settings: Settings,
    pub tokenizer: Arc<Tokenizer>,
    pub eos: Vec<TokenId>,
    pub weights: StoredWeights,
    /// By which a training checkpoint knows the files that it was made from.
    pub checkpoint_key: String,
}

impl Model {
    /// The model that the options name, downloaded if need be, and never another. `check_fit` may object first.
    pub fn fetch(
        options: &ModelOptions,
        progress: &Progress,
        check_fit: impl FnOnce(&config::ModelConfig) -> Result<()>,
    ) -> Result<Self> {
        let (choice, hub) = (Self::choose(options)?, Hub::new(progress));
        let base = Base::open(&choice.base, &hub)?;
        let choice = choice.fitted(options, &base.config)?;
        open::assemble(&choice, &base, &hub, || check_fit(&base.config))
    }

    /// If the user named no model, and the default cannot be had or started on this machine, says why and gives `start`
    /// the small preset.
    pub fn start_or_fall_back<T>(
        options: &ModelOptions,
        progress: &Progress,
        start: impl Fn(&ModelOptions) -> Result<T>,
    ) -> Result<T> {
        match (start(options), options.fallback()) {
            (Err(error), Some(other)) if error.kind() == ErrorKind::Environment && !hub::is_rate_limit(&error) => {
                let (default, fallback) = (preset::DEFAULT, preset::FALLBACK);
                let why = error.with_causes() + &error.hint().map(|hint| format!("; {hint}")).unwrap_or_default();
                progress.notice(format!("using {fallback}, since {default} cannot be had: {why}"));
                start(&other)
            }
            (outcome, _) => outcome,
        }
    }

    /// Downloads no weights. Where the settings are known without the hub, a hub that refuses is no failure.
    pub fn outline(options: &ModelOptions, progress: &Progress) -> Result<Outline> {
        let choice = Choice::new(options)?;
        // A GGUF file's tokenizer comes only with its weights.
        let hub = if choice.base.is_gguf() { Hub::offline() } else { Hub::new(progress) };
        let read = Base::open(&choice.base, &hub)
            .and_then(|base| base.read_prompting(&choice.clone().fitted(options, &base.config)?));
        match (read, choice.settings) {
            (Ok((tokenizer, settings)), _) => {
                Ok(Outline { prompter: Prompter { settings, template: Some(tokenizer) }, lack: None })
            }
            (Err(error), Some(settings)) if error.kind() == ErrorKind::Environment => {
                Ok(Outline { prompter: Prompter { settings, template: None }, lack: Some(error) })
            }
            (Err(error), None) if error.kind() == ErrorKind::Environment && choice.base.is_gguf() => {
                Err(Error::environment(format!("the tokenizer of {} is in its file, which is not cached", choice.base))
                    .with_hint(format!("run `exlong-gen models pull {}`", choice.base)))
            }
            (Err(error), _) => Err(error),
        }
    }

    /// What the options stand for, and what may stand in for that. It finds the mistakes that take no network to find.
    pub fn identity(options: &ModelOptions) -> Result<String> {
        let spelt = |options: &ModelOptions| {
            let Choice { name, base, adapter, has_built_in_adapter, .. } = Self::choose(options)?;
            Ok(format!("{name} {base} {adapter:?} {has_built_in_adapter} "))
        };
        [options].into_iter().chain(&options.fallback()).map(spelt).collect()
    }

    fn choose(options: &ModelOptions) -> Result<Choice> {
        let choice = Choice::new(options)?;
        if choice.lacks_adapter {
            return Err(Error::input(format!("{} has no adapter of its own", choice.name))
                .with_hint("give --adapter the folder of yours, or `none` for the base model alone"));
        }
        Ok(choice)
    }
}
