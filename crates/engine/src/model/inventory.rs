//! Which presets are on this machine, and fetching a model for offline use.

use exlong_base::digest::Digest;
use exlong_base::{Progress, Result};

use super::adapter::FILE_NAMES;
use super::hub::Hub;
use super::open::{Base, assemble};
use super::options::Choice;
use super::preset::{self, Preset};
use super::source::{Folder, Source};
use super::{ModelOptions, files};

/// The hub's cache, which Python shares.
pub fn download_dir() -> std::path::PathBuf {
    Hub::offline().cache().into()
}

/// The size of a preset's weights in the hub's cache, if it can run without the hub.
pub fn cached_bytes(preset: &Preset) -> Option<u64> {
    cached_bytes_of(&ModelOptions::new(preset.name))
}

pub(crate) fn cached_bytes_of(options: &ModelOptions) -> Option<u64> {
    let (choice, hub) = (Choice::new(options).ok()?, Hub::offline());
    let base = Base::open(&choice.base, &hub).ok()?.folder;
    base.require(&["tokenizer.json"]).ok()?;
    let mut files = choice.base.weight_files(&base).ok()?;
    if let Some(adapter) = &choice.adapter {
        let folder = adapter.open(&hub);
        folder.require(&["adapter_config.json"]).ok()?;
        files.push(folder.adapter_weights(true, &hub).ok()?.0);
    }
    files.iter().map(|file| Some(file.path().metadata().ok()?.len())).sum()
}

/// Of every file that decides what the model writes, as far as this machine has them.
pub fn stamp(options: &ModelOptions) -> String {
    const SMALL_FILES: [&str; 7] = [
        "config.json",
        "generation_config.json",
        "tokenizer.json",
        "tokenizer_config.json",
        "chat_template.jinja",
        "adapter_config.json",
        preset::SETTINGS_FILE,
    ];
    let fallback = options.fallback();
    let (hub, mut digest) = (Hub::offline(), Digest::default());
    for choice in [options].into_iter().chain(&fallback).filter_map(|options| Choice::new(options).ok()) {
        for source in [&choice.base].into_iter().chain(&choice.adapter) {
            let folder = source.open(&hub);
            let named = SMALL_FILES.iter().chain(&FILE_NAMES).filter_map(|name| folder.require(&[name]).ok());
            let weights = folder.adapter_weights(choice.is_presets_adapter, &hub).ok();
            let of_main = weights.and_then(|(file, other_folder)| other_folder.and(Some(file)));
            for file in named.chain(of_main).chain(source.weight_files(&folder).unwrap_or_default()) {
                // Loading the model will say what is wrong with a file that cannot be read.
                let _ = files::stamp(file.path(), &mut digest);
            }
        }
    }
    digest.short_hex(24)
}

/// Fetches the newest commit of a model and of its adapters, and replaces cached files that are damaged.
/// The hub id of an adapter may stand in the model's place.
pub fn pull(options: &ModelOptions, progress: &Progress) -> Result<()> {
    let (choice, hub) = (Choice::new(options)?, Hub::refreshing(progress));
    let folder = choice.base.open(&hub);
    if !choice.base.is_gguf()
        && folder.require(&["config.json", "adapter_config.json"])?.path().ends_with("adapter_config.json")
    {
        return pull_adapter(&choice.base, false, &hub);
    }
    assemble(&choice, &Base::open(&choice.base, &hub)?, &hub, || Ok(()))?;
    match Choice::new(&ModelOptions { named_test: true, ..options.clone() })?.adapter {
        Some(second) if Some(&second) != choice.adapter.as_ref() => pull_adapter(&second, true, &hub),
        _ => Ok(()),
    }
}

fn pull_adapter(source: &Source, is_presets: bool, hub: &Hub) -> Result<()> {
    let folder = source.open(hub);
    folder.require(&["adapter_config.json"])?.fetch()?;
    let (weights, other_folder) = folder.adapter_weights(is_presets, hub)?;
    weights.fetch()?;
    other_folder.iter().chain([&folder]).try_for_each(Folder::keep)
}
