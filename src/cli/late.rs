//! The model of a command that writes tests. It is loaded when it is first needed, which it may never be.

use std::path::Path;
use std::sync::Arc;

use exlong_base::{Progress, Result};

use super::decoding::DecodingArgs;
use super::interrupt::Interrupt;
use crate::dataset::Row;
use crate::model::{Model, Settings, Tokenizer};
use crate::python::{self, Writer};
use crate::refine::RunKey;
use crate::{Checking, Generator, ModelOptions, java};

pub(super) trait Loaded: Sized {
    /// With the user's decoding settings over its own.
    fn open(options: &ModelOptions, decoding: &DecodingArgs, progress: &Progress) -> Result<Self>;
    fn into_prompting(self) -> (Settings, Arc<Tokenizer>);
}

pub(super) struct Late<'a, T> {
    options: ModelOptions,
    decoding: &'a DecodingArgs,
    progress: &'a Progress,
    loaded: Option<T>,
    key: Option<RunKey>,
}

impl<'a, T: Loaded> Late<'a, T> {
    /// If the model `may_be_asked`, a mistake in its name does not wait for a build or a search.
    pub fn new(
        options: ModelOptions,
        decoding: &'a DecodingArgs,
        progress: &'a Progress,
        may_be_asked: bool,
    ) -> Result<Self> {
        if may_be_asked {
            Model::check_names(&options)?;
        }
        Ok(Self { options, decoding, progress, loaded: None, key: None })
    }

    /// The key of the journals of a run with this model.
    pub fn key(&mut self, checking: &Checking) -> Result<RunKey> {
        Ok(self.key.insert(RunKey::new(&self.options, &self.decoding.spelt_out()?, checking)).clone())
    }

    fn get(&mut self) -> Result<&mut T> {
        let loaded = match self.loaded.take() {
            Some(loaded) => loaded,
            // A download does not look at the flag, and leaves nothing to save.
            None => Interrupt::install().at_once(|| T::open(&self.options, self.decoding, self.progress))?,
        };
        self.key.iter().for_each(RunKey::note_that_model_is_loaded);
        Ok(self.loaded.insert(loaded))
    }

    /// Writes rows in the model's template, for which its weights are not needed.
    pub fn export(
        self,
        path: Option<&Path>,
        rows: impl FnOnce(&Settings, Option<&Tokenizer>) -> Result<Vec<Row>>,
    ) -> Result<()> {
        let Some(path) = path else { return Ok(()) };
        let (settings, tokenizer) = match self.loaded.map(T::into_prompting) {
            Some((settings, tokenizer)) => (settings, Some(tokenizer)),
            None => Model::outline(&self.options, self.progress).map(|model| (model.settings, model.tokenizer.ok()))?,
        };
        exlong_base::json_rows::write(path, &rows(&settings, tokenizer.as_deref())?)
    }
}

impl Loaded for Generator {
    fn open(options: &ModelOptions, decoding: &DecodingArgs, progress: &Progress) -> Result<Self> {
        let mut generator = Self::load(options, progress)?;
        let chosen = decoding.resolve(generator.decoding_mut().clone())?;
        generator.set_context(chosen.context());
        *generator.decoding_mut() = chosen.decoding;
        Ok(generator)
    }

    fn into_prompting(self) -> (Settings, Arc<Tokenizer>) {
        (self.asker.settings, self.asker.tokenizer)
    }
}

impl java::Models for Late<'_, Generator> {
    fn generator(&mut self) -> Result<&mut Generator> {
        self.get()
    }

    fn name(&self) -> Option<&str> {
        self.loaded.as_ref().and_then(java::Models::name)
    }
}

impl Loaded for Writer {
    fn open(options: &ModelOptions, decoding: &DecodingArgs, progress: &Progress) -> Result<Self> {
        let mut writer = Self::load(options, progress)?;
        writer.asker.decoding = decoding.resolve(writer.asker.decoding.clone())?.decoding;
        Ok(writer)
    }

    fn into_prompting(self) -> (Settings, Arc<Tokenizer>) {
        (self.asker.settings, self.asker.tokenizer)
    }
}

impl python::Models for Late<'_, Writer> {
    fn writer(&mut self) -> Result<&mut Writer> {
        self.get()
    }
}
