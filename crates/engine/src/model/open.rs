//! From a choice to a model: small files first, so that nothing large is downloaded for a model that cannot run.

use std::fmt::Display;
use std::path::PathBuf;
use std::sync::Arc;

use exlong_base::Result;
use exlong_completion::{PromptFormat, Settings};

use super::adapter::{Adapter, AdapterConfig, AdapterFile};
use super::checkpoint::{BaseTensors, Checkpoint};
use super::config::ModelConfig;
use super::files::{JsonFile, check_disk, read_text};
use super::fingerprint::Fingerprint;
use super::gguf::Gguf;
use super::hub::{Hub, RepoFile};
use super::options::Choice;
use super::source::{Folder, Source};
use super::stored::StoredWeights;
use super::tokenizer::{Setup, Tokenizer};
use super::{Model, built_in, config_file};

/// Below this size an untuned model copies the related test, and so gets a scaffold.
const SCAFFOLDED_PARAMETERS: u64 = 3_000_000_000;
const MOST_PROMPT_TOKENS: usize = 3584;
const ANSWER_TOKENS: usize = 512;

/// A base model whose config has been read.
pub(super) struct Base {
    pub folder: Folder,
    pub files: Files,
    pub config: ModelConfig,
}

pub(super) enum Files {
    /// With its `config.json`.
    Transformers(JsonFile),
    Gguf(Gguf),
}

impl Base {
    /// A GGUF file holds its own config, so it is downloaded here.
    pub fn open(source: &Source, hub: &Hub) -> Result<Self> {
        let folder = source.open(hub);
        if source.is_gguf() {
            let parts = source.weight_files(&folder)?;
            check_room(source, parts.iter(), hub)?;
            let gguf = Gguf::open(&parts.iter().map(RepoFile::fetch).collect::<Result<Vec<_>>>()?, &source.remedy())?;
            return Ok(Self { config: gguf.tensors.config.clone(), folder, files: Files::Gguf(gguf) });
        }
        let json = JsonFile::read(&folder.require(&["config.json"])?.fetch()?)?;
        Ok(Self { config: config_file::parse(&json)?, folder, files: Files::Transformers(json) })
    }

    fn tokenizer(&self) -> Result<Tokenizer> {
        let json = match &self.files {
            Files::Gguf(gguf) => return gguf.tokenizer(),
            Files::Transformers(json) => json,
        };
        let path = self.folder.require(&["tokenizer.json"])?.fetch()?;
        let optional_json = |name| self.folder.optional(name)?.map(|path| JsonFile::read(&path)).transpose();
        let mut eos = json.list("eos_token_id")?;
        if let Some(generation) = optional_json("generation_config.json")? {
            eos.extend(generation.list::<u32>("eos_token_id")?);
        }
        let setup = Setup {
            vocab: self.config.vocab,
            config: optional_json("tokenizer_config.json")?,
            template: self.folder.optional("chat_template.jinja")?.map(|path| read_text(&path)).transpose()?,
            bos: json.get("bos_token_id")?,
            eos,
        };
        Tokenizer::read(&path, setup)
    }

    /// The tokenizer, and the settings, which may depend on it.
    pub fn read_prompting(&self, choice: &Choice) -> Result<(Arc<Tokenizer>, Settings)> {
        let mut tokenizer = self.tokenizer()?;
        let judged = || choice.changes.iter().fold(self.judge_settings(choice, &tokenizer), |base, own| own.over(base));
        let mut settings = choice.settings.clone().unwrap_or_else(judged);
        let context = self.config.context;
        settings.prompt_tokens = settings.prompt_tokens.min(context - ANSWER_TOKENS.min(context / 2));
        tokenizer.added_bos = settings.added_bos.map_or(tokenizer.added_bos, usize::from);
        Ok((Arc::new(tokenizer), settings))
    }

    fn judge_settings(&self, choice: &Choice, tokenizer: &Tokenizer) -> Settings {
        // exLong's format is CodeLlama's own chat format, so a local copy of that model is prompted like the preset.
        let has_other_template = tokenizer.chat_template().is_some_and(|template| !template.contains("<<SYS>>"));
        Settings {
            prompt_format: if has_other_template { PromptFormat::Chat } else { PromptFormat::Exlong },
            scaffold: choice.adapter.is_none() && self.config.parameters() < SCAFFOLDED_PARAMETERS,
            brief: false,
            prompt_tokens: MOST_PROMPT_TOKENS,
            added_bos: None,
        }
    }
}

/// An adapter whose config has been read, and whose tensors have been found.
struct FoundAdapter {
    origin: String,
    folder: Folder,
    config_text: String,
    config: AdapterConfig,
    file: RepoFile,
    /// Where `file` is, if not beside the config.
    weights_folder: Option<Folder>,
}

impl FoundAdapter {
    fn find(source: &Source, is_presets: bool, hub: &Hub) -> Result<Self> {
        let folder = source.open(hub);
        let path = folder.require(&["adapter_config.json"])?.fetch()?;
        let config_text = read_text(&path)?;
        let config = AdapterConfig::parse(path.display().to_string(), &config_text)?;
        let (file, weights_folder) = folder.adapter_weights(is_presets, hub)?;
        Ok(Self { origin: source.to_string(), folder, config_text, config, file, weights_folder })
    }

    fn open(self, model: &ModelConfig, fingerprint: &mut Fingerprint) -> Result<Adapter> {
        let path = self.file.fetch()?;
        let weights_folder = self.weights_folder.as_ref().unwrap_or(&self.folder);
        let adapter = Adapter::new(
            AdapterFile::open(&path, &weights_folder.source().remedy())?,
            &self.config,
            model,
            self.origin,
        )?;
        fingerprint.add(&self.config_text);
        fingerprint.add_file(&path)?;
        weights_folder.keep()?;
        self.folder.keep()?;
        Ok(adapter)
    }
}

fn check_room<'a>(model: &dyn Display, files: impl Iterator<Item = &'a RepoFile>, hub: &Hub) -> Result<()> {
    let missing = files.map(RepoFile::missing_bytes).fold(0, u64::saturating_add);
    let hint = "free some disk space, or point HF_HUB_CACHE at a larger disk";
    check_disk(&format!("downloading {model}"), missing, hub.cache(), hint)
}

/// Downloads what is missing, and checks all of it. `check_fit` may object before weights are downloaded.
pub(super) fn assemble(
    choice: &Choice,
    base: &Base,
    hub: &Hub,
    check_fit: impl FnOnce() -> Result<()>,
) -> Result<Model> {
    let find_adapter = |source| FoundAdapter::find(source, choice.is_presets_adapter, hub);
    let adapter = choice.adapter.as_ref().map(find_adapter).transpose()?;
    let shards = choice.base.weight_files(&base.folder)?;
    let large_files = shards.iter().chain(adapter.as_ref().map(|adapter| &adapter.file));
    if large_files.clone().any(|file| file.missing_bytes() > 0) {
        check_fit()?;
        check_room(&choice.name, large_files, hub)?;
    }
    let (tokenizer, settings) = base.read_prompting(choice)?;

    let mut fingerprint = Fingerprint::default();
    fingerprint.add(base.config.identity());
    let adapter = match adapter {
        Some(adapter) => Some(adapter.open(&base.config, &mut fingerprint)?),
        None => choice.has_built_in_adapter.then(|| built_in::open(&base.config, &mut fingerprint)).transpose()?,
    };
    let (paths, checkpoint): (Vec<PathBuf>, Arc<dyn BaseTensors>) = match &base.files {
        Files::Gguf(gguf) => (gguf.tensors.paths().cloned().collect(), gguf.tensors.clone()),
        Files::Transformers(_) => {
            let paths: Vec<_> = shards.iter().map(RepoFile::fetch).collect::<Result<_>>()?;
            let checkpoint = Checkpoint::open(&paths, &base.config, &choice.base.to_string(), &choice.base.remedy())?;
            (paths, Arc::new(checkpoint))
        }
    };
    paths.iter().try_for_each(|path| fingerprint.add_file(path))?;
    base.folder.keep()?;
    let prompting = (tokenizer.clone(), settings.prompt_format);
    let weights = StoredWeights::new(base.config.clone(), checkpoint, adapter, prompting, fingerprint.for_caches.hex());
    Ok(Model {
        name: choice.name.clone(),
        base: choice.base.to_string(),
        settings,
        eos: tokenizer.eos.clone(),
        tokenizer,
        weights,
        checkpoint_key: fingerprint.for_checkpoints.hex(),
    })
}
