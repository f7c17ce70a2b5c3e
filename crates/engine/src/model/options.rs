//! What the user asks for, and the files that this stands for.

use exlong_base::{Error, Result};
use exlong_completion::Settings;

use super::built_in;
use super::config::ModelConfig;
use super::preset::{self, Overrides, Preset};
use super::source::Source;
use crate::{Device, Precision};

/// Which model to run, and how. The default is exLong on CodeLlama-7B, on the best device. A suite or a `cover` run
/// takes that only if it is cached, and otherwise `small`.
#[derive(Debug, Clone, Default)]
pub struct ModelOptions {
    /// A preset such as `small`, a hub id as `ORG/NAME[@REVISION]`, a folder, or a GGUF file: a path, or a hub id
    /// with `:QUANT` after it.
    pub model: Option<String>,
    /// A PEFT LoRA adapter: a hub id, a folder, the built-in `small-java`, or `none`. By default, the preset's.
    pub adapter: Option<String>,
    pub device: Device,
    pub precision: Precision,
    /// CPU threads; by default one for each core that this process may use.
    pub threads: Option<usize>,
    /// Prompts will name the test to write. exLong has a separate adapter for that.
    pub named_test: bool,
    /// What the model is for, which picks among a preset's `task_adapters`.
    #[doc(hidden)]
    pub task: &'static str,
}

impl ModelOptions {
    /// The defaults, with this preset, hub id or folder as the model.
    pub fn new(model: impl Into<String>) -> Self {
        Self { model: Some(model.into()), ..Self::default() }
    }

    /// The model that may stand in for this one. An adapter fits one base only, so naming it names the model.
    pub(crate) fn fallback(&self) -> Option<Self> {
        let is_default = self.model.is_none() && self.adapter.as_deref().is_none_or(|adapter| adapter == NO_ADAPTER);
        is_default.then(|| Self { model: Some(preset::FALLBACK.into()), ..self.clone() })
    }
}

const NO_ADAPTER: &str = "none";

/// [`ModelOptions`] resolved, without the network.
#[derive(Clone)]
pub(super) struct Choice {
    /// What results call the model.
    pub name: String,
    pub base: Source,
    pub adapter: Option<Source>,
    /// The user named no adapter.
    pub is_presets_adapter: bool,
    /// In place of `adapter`.
    pub has_built_in_adapter: bool,
    /// `None` where they must be judged from the model's files.
    pub settings: Option<Settings>,
    /// What the folders' files say, which then applies to the judged settings.
    pub changes: Vec<Overrides>,
    /// The preset wants an `--adapter`, and there was none.
    pub lacks_adapter: bool,
}

impl Choice {
    pub fn new(options: &ModelOptions) -> Result<Self> {
        let names_built_in = options.adapter.as_deref() == Some(built_in::NAME);
        let model = options.model.as_deref().unwrap_or(if names_built_in { preset::FALLBACK } else { preset::DEFAULT });
        let preset = Preset::named(model);
        let base = match &preset {
            Some(preset) => Source::hub(&preset.base),
            None => Source::parse_model(model),
        };
        let base = base.ok_or_else(|| unknown_model(model))?;
        let suits_built_in = preset.as_ref().is_some_and(|preset| preset.task_adapters.contains_key(options.task));
        let has_built_in_adapter = names_built_in || suits_built_in && options.adapter.is_none();
        let is_tuned =
            suits_built_in || preset.as_ref().is_some_and(|preset| preset.adapter.is_some() || preset.needs_adapter);
        let (name, adapter) = match options.adapter.as_deref() {
            None => (model.to_owned(), preset.as_ref().and_then(|preset| own_adapter(preset, options.named_test))),
            Some(NO_ADAPTER) if is_tuned => (base.to_string(), None),
            Some(NO_ADAPTER) => (model.to_owned(), None),
            Some(built_in::NAME) => (format!("{model}+{}", built_in::NAME), None),
            Some(adapter) => {
                (format!("{model}+{adapter}"), Some(Source::parse(adapter).ok_or_else(|| unknown_adapter(adapter))?))
            }
        };
        let lacks_adapter = options.adapter.is_none() && preset.as_ref().is_some_and(|preset| preset.needs_adapter);
        let mut settings = preset.or_else(|| preset_of(&base)).map(|preset| preset.settings);
        let mut changes = Vec::new();
        for source in [Some(&base), adapter.as_ref()] {
            if let Some(Source::Local(folder)) = source
                && let Some(own) = Overrides::read(folder)?
            {
                settings = settings.map(|settings| own.over(settings)).or(own.complete());
                changes.push(own);
            }
        }
        let settings = has_built_in_adapter.then(built_in::settings).or(settings);
        let is_presets_adapter = options.adapter.is_none();
        Ok(Self { name, base, adapter, is_presets_adapter, has_built_in_adapter, settings, changes, lacks_adapter })
    }

    /// The same, without a built-in adapter that nobody named and that was not made for this base.
    pub fn fitted(self, options: &ModelOptions, base: &ModelConfig) -> Result<Self> {
        match self.has_built_in_adapter && !built_in::fits(base) {
            true => Self::new(&ModelOptions { task: "", ..options.clone() }),
            false => Ok(self),
        }
    }
}

fn own_adapter(preset: &Preset, named_test: bool) -> Option<Source> {
    Source::hub(preset.adapter_for_named_test.as_ref().filter(|_| named_test).or(preset.adapter.as_ref())?)
}

fn preset_of(base: &Source) -> Option<Preset> {
    let Source::Hub(id) = base else { return None };
    Preset::all().find(|preset| preset.base.eq_ignore_ascii_case(&id.name))
}

fn unknown_model(model: &str) -> Error {
    let presets: Vec<_> = Preset::all().map(|preset| preset.name).collect();
    Error::input(format!("unknown model '{model}': it is not a preset, a folder, a file or a hub id"))
        .with_hint(format!("give one of {}, a folder, a GGUF file, or ORG/NAME[@REVISION][:QUANT]", presets.join(", ")))
}

fn unknown_adapter(adapter: &str) -> Error {
    Error::input(format!("the adapter '{adapter}' is not a folder or a hub id"))
        .with_hint("give the folder that holds adapter_config.json, ORG/NAME[@REVISION], small-java, or none")
}

#[cfg(test)]
mod tests {
    use exlong_completion::PromptFormat;

    use super::*;

    fn choose(model: Option<&str>, adapter: Option<&str>, named_test: bool) -> (String, Option<String>) {
        let (model, adapter) = (model.map(String::from), adapter.map(String::from));
        let choice = Choice::new(&ModelOptions { model, adapter, named_test, ..Default::default() }).unwrap();
        (choice.name, choice.adapter.map(|adapter| adapter.to_string()))
    }

    #[test]
    fn the_test_name_picks_the_revision_of_the_default_adapter() {
        let exlong = |revision| ("exlong-7b".to_owned(), Some(format!("EngineeringSoftware/exLong@{revision}")));
        assert_eq!(choose(None, None, false), exlong("no-etest-name"));
        assert_eq!(choose(None, None, true), exlong("with-etest-name"));
    }

    #[test]
    fn the_name_tells_when_the_adapter_is_not_the_presets() {
        assert_eq!(choose(None, Some("none"), false), ("codellama/CodeLlama-7b-Instruct-hf".into(), None));
        assert_eq!(choose(Some("tiny"), Some("none"), false), ("tiny".into(), None));
        assert_eq!(choose(Some("tiny"), Some("a/b@c"), true), ("tiny+a/b@c".into(), Some("a/b@c".into())));
    }

    #[test]
    fn the_built_in_adapter_is_the_default_of_small_for_java_alone() {
        let cases = [
            (Some("small"), None, "java", "small", true),
            (Some("small"), None, "python", "small", false),
            (Some("tiny"), None, "java", "tiny", false),
            (Some("small"), Some("none"), "java", "HuggingFaceTB/SmolLM2-360M-Instruct", false),
            (Some("small"), Some("a/b"), "java", "small+a/b", false),
            (None, Some("small-java"), "", "small+small-java", true),
        ];
        for (model, adapter, task, name, is_built_in) in cases {
            let (model, adapter) = (model.map(String::from), adapter.map(String::from));
            let choice = Choice::new(&ModelOptions { model, adapter, task, ..Default::default() }).unwrap();
            assert_eq!((&*choice.name, choice.has_built_in_adapter), (name, is_built_in));
            assert_eq!(choice.settings.unwrap().brief, is_built_in);
        }
    }

    #[test]
    fn a_presets_base_named_by_id_keeps_its_settings_but_not_its_adapter() {
        let choice = Choice::new(&ModelOptions::new("codellama/CodeLlama-7b-Instruct-hf@abc")).unwrap();
        assert_eq!(choice.settings.unwrap().prompt_format, PromptFormat::Exlong);
        assert!(choice.adapter.is_none());
    }

    #[test]
    fn a_settings_file_changes_only_what_it_names() {
        let folder = tempfile::tempdir().unwrap();
        let with = |text: &str| {
            std::fs::write(folder.path().join(preset::SETTINGS_FILE), format!("version = 1\n[settings]\n{text}"))
                .unwrap();
            let options = ModelOptions { adapter: folder.path().to_str().map(String::from), ..Default::default() };
            Choice::new(&options).unwrap().settings.unwrap()
        };
        let preset = Preset::named(preset::DEFAULT).unwrap().settings;
        assert_eq!(with("prompt_tokens = 9"), Settings { prompt_tokens: 9, ..preset.clone() });
        let whole = "prompt_format = 'exlong'\nscaffold = false\nprompt_tokens = 3584";
        assert_eq!(with(whole), Settings { added_bos: None, ..preset });
    }

    #[test]
    fn what_is_neither_a_preset_a_folder_nor_an_id_is_refused() {
        for model in ["smal", "", "./missing", "../missing", "/no/such", "a/b/c", "a/b@", "a/b@../c", "a b/c"] {
            let error = Choice::new(&ModelOptions::new(model)).err().unwrap();
            assert!(error.hint().unwrap().contains("tiny, small, medium"), "{model}");
        }
    }
}
