//! From a choice to a model: small files first, so that nothing large is downloaded for a model that cannot run.

use std::path::PathBuf;
use std::sync::Arc;

use exlong_base::Result;
use exlong_completion::{PromptFormat, Settings};

use super::adapter::{Adapter, AdapterConfig, AdapterFile};
use super::checkpoint::{self, Checkpoint};
use super::config::ModelConfig;
use super::files::{JsonFile, check_disk, read_text};
use super::fingerprint::Fingerprint;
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
    pub json: JsonFile,
    pub config: ModelConfig,
}

impl Base {
    pub fn open(source: &Source, hub: &Hub) -> Result<Self> {
        let folder = source.open(hub);
        let json = JsonFile::read(&folder.require(&["config.json"])?.fetch()?)?;
        Ok(Self { config: config_file::parse(&json)?, folder, json })
    }

    /// The tokenizer, and the settings, which may depend on it.
    pub fn read_prompting(&self, choice: &Choice) -> Result<(Arc<Tokenizer>, Settings)> {
        let path = self.folder.require(&["tokenizer.json"])?.fetch()?;
        let optional_json = |name| self.folder.optional(name)?.map(|path| JsonFile::read(&path)).transpose();
        let mut eos = self.json.list("eos_token_id")?;
        if let Some(generation) = optional_json("generation_config.json")? {
            eos.extend(generation.list::<u32>("eos_token_id")?);
        }
        let setup = Setup {
            vocab: self.config.vocab,
            config: optional_json("tokenizer_config.json")?,
            template: self.folder.optional("chat_template.jinja")?.map(|path| read_text(&path)).transpose()?,
            bos: self.json.get("bos_token_id")?,
            eos,
        };
        let mut tokenizer = Tokenizer::read(&path, setup)?;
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
        let adapter =
            Adapter::new(AdapterFile::open(&path, &weights_folder.remedy())?, &self.config, model, self.origin)?;
        fingerprint.add(&self.config_text);
        fingerprint.add_file(&path)?;
        weights_folder.keep()?;
        self.folder.keep()?;
        Ok(adapter)
    }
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
    let shards = checkpoint::locate(&base.folder)?;
    let large_files = shards.iter().chain(adapter.as_ref().map(|adapter| &adapter.file));
    let missing = large_files.map(RepoFile::missing_bytes).fold(0, u64::saturating_add);
    if missing > 0 {
        check_fit()?;
        let hint = "free some disk space, or point HF_HUB_CACHE at a larger disk";
        check_disk(&format!("downloading {}", choice.name), missing, hub.cache(), hint)?;
    }
    let (tokenizer, settings) = base.read_prompting(choice)?;

    let mut fingerprint = Fingerprint::default();
    fingerprint.add(format!("{:?}", base.config));
    let adapter = match adapter {
        Some(adapter) => Some(adapter.open(&base.config, &mut fingerprint)?),
        None => choice.has_built_in_adapter.then(|| built_in::open(&base.config, &mut fingerprint)).transpose()?,
    };
    let paths: Vec<PathBuf> = shards.iter().map(RepoFile::fetch).collect::<Result<_>>()?;
    let checkpoint = Checkpoint::open(&paths, &base.config, &choice.base.to_string(), &base.folder.remedy())?;
    paths.iter().try_for_each(|path| fingerprint.add_file(path))?;
    base.folder.keep()?;
    let weights = StoredWeights::new(base.config.clone(), checkpoint, adapter, fingerprint.for_caches.hex());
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
