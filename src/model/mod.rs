//! Finding, reading and describing a model. Nothing here runs it.

mod adapter;
mod checkpoint;
pub(crate) mod config;
mod config_file;
pub(crate) mod export;
mod files;
pub(crate) mod hub;
pub(crate) mod inventory;
mod open;
mod options;
pub(crate) mod preset;
mod prompt_format;
mod shipped;
mod source;
mod stored;
pub(crate) mod synthetic;
mod tensor_file;
mod tokenizer;
pub(crate) mod weights;

use std::sync::Arc;

use exlong_base::{Error, ErrorKind, Progress, Result};

use crate::backend::{self, TokenId};
use hub::Hub;
use open::Base;
use options::Choice;
pub use options::ModelOptions;
pub(crate) use preset::Settings;
pub(crate) use prompt_format::PromptFormat;
use stored::StoredWeights;
pub(crate) use tokenizer::{Prompt, TextStream, Tokenizer};

/// A model whose files are all on this machine and have been checked. No weights have been read yet.
pub(crate) struct Model {
    /// What results call it.
    pub name: String,
    /// The hub id or the folder of the base model.
    pub base: String,
    pub settings: Settings,
    pub tokenizer: Arc<Tokenizer>,
    pub eos: Vec<TokenId>,
    pub weights: StoredWeights,
}

/// Enough of a model to write its prompts.
pub(crate) struct Outline {
    pub settings: Settings,
    /// Or why it cannot be had. Without it, a chat template is unknown too.
    pub tokenizer: Result<Arc<Tokenizer>>,
}

impl Model {
    /// The model that the options name, downloaded if need be, and never another.
    pub fn open(options: &ModelOptions, progress: &Progress) -> Result<Self> {
        let (choice, hub) = (Self::choose(options)?, Hub::new(progress));
        let base = Base::open(&choice.base, &hub)?;
        let choice = choice.fitted(options, &base.config)?;
        open::assemble(&choice, &base, &hub, || backend::check_fit(&base.config, &options.backend()))
    }

    /// Gives the model to `start`, which opens a back end. If the user named none, and the default cannot be had or
    /// started on this machine, says why and goes on with the small preset.
    pub fn start_or_fall_back<T>(
        options: &ModelOptions,
        progress: &Progress,
        start: impl Fn(Self) -> Result<T>,
    ) -> Result<T> {
        match Self::open(options, progress).and_then(&start) {
            Err(error) if error.kind() == ErrorKind::Environment && options.may_swap() => {
                let (default, fallback) = (preset::DEFAULT, preset::FALLBACK);
                progress.notice(format!("using {fallback}, since {default} cannot be had: {}", error.with_causes()));
                start(Self::open(&ModelOptions { model: Some(fallback.into()), ..options.clone() }, progress)?)
            }
            outcome => outcome,
        }
    }

    /// Downloads no weights. Where the settings are known without the hub, a hub that refuses is no failure.
    pub fn outline(options: &ModelOptions, progress: &Progress) -> Result<Outline> {
        let choice = Choice::new(options)?;
        let read = Base::open(&choice.base, &Hub::new(progress))
            .and_then(|base| base.read_prompting(&choice.clone().fitted(options, &base.config)?));
        match (read, choice.settings) {
            (Ok((tokenizer, settings)), _) => Ok(Outline { settings, tokenizer: Ok(tokenizer) }),
            (Err(error), Some(settings)) if error.kind() == ErrorKind::Environment => {
                Ok(Outline { settings, tokenizer: Err(error) })
            }
            (Err(error), _) => Err(error),
        }
    }

    /// Finds the mistakes that take no network to find.
    pub fn check_names(options: &ModelOptions) -> Result<()> {
        Self::choose(options).map(drop)
    }

    /// Changes when the bytes of the model or its adapter do. It asks no hub, and loads nothing.
    pub fn stamp(options: &ModelOptions) -> String {
        inventory::stamp(options)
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
