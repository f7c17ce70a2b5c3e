//! The named models of `models/*.toml`, and the settings that say how a model is prompted.

use std::collections::BTreeMap;
use std::path::Path;

use exlong_base::{Error, Result, text};
use exlong_completion::{PromptFormat, Settings};
use serde::{Deserialize, Serialize};

use super::files::read_text;

pub const DEFAULT: &str = "exlong-7b";
/// What test-writing commands go on with when the default cannot be had.
pub(crate) const FALLBACK: &str = "small";
/// Carries the settings in the folder of a model or an adapter.
pub const SETTINGS_FILE: &str = "exlong-gen.toml";
const VERSION: u32 = 1;

const FILES: [(&str, &str); 8] = [
    ("exlong-7b", include_str!("../../../../models/exlong-7b.toml")),
    ("exlong-13b", include_str!("../../../../models/exlong-13b.toml")),
    ("tiny", include_str!("../../../../models/tiny.toml")),
    ("small", include_str!("../../../../models/small.toml")),
    ("medium", include_str!("../../../../models/medium.toml")),
    ("qwen-1.5b", include_str!("../../../../models/qwen-1.5b.toml")),
    ("qwen-7b", include_str!("../../../../models/qwen-7b.toml")),
    ("qwen-30b", include_str!("../../../../models/qwen-30b.toml")),
];

#[derive(Debug, Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Preset {
    #[serde(skip)]
    pub name: &'static str,
    version: u32,
    pub description: String,
    pub licence: String,
    pub base: String,
    pub adapter: Option<String>,
    /// Takes the place of `adapter` when the prompt names the test.
    pub adapter_for_named_test: Option<String>,
    /// By task, a built-in adapter that suits nothing else.
    #[serde(default)]
    pub task_adapters: BTreeMap<String, String>,
    /// The user must say which adapter.
    #[serde(default)]
    pub needs_adapter: bool,
    pub settings: Settings,
}

impl Preset {
    pub fn all() -> impl Iterator<Item = Self> {
        FILES.into_iter().map(|(name, text)| {
            let preset: Self = toml::from_str(text).expect("the embedded presets are valid");
            debug_assert_eq!(preset.version, VERSION);
            Self { name, ..preset }
        })
    }

    pub fn named(name: &str) -> Option<Self> {
        Self::all().find(|preset| preset.name == name)
    }
}

/// What a settings file says, which may be any of the [`Settings`].
#[derive(Clone, Copy, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Overrides {
    prompt_format: Option<PromptFormat>,
    scaffold: Option<bool>,
    brief: Option<bool>,
    prompt_tokens: Option<usize>,
    added_bos: Option<u8>,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct SettingsFile<T> {
    version: u32,
    settings: T,
}

impl Overrides {
    /// Those kept in `folder`, if any.
    pub fn read(folder: &Path) -> Result<Option<Self>> {
        let path = folder.join(SETTINGS_FILE);
        if !path.is_file() {
            return Ok(None);
        }
        let invalid = || Error::input(format!("{} is not a settings file of version {VERSION}", path.display()));
        let file: SettingsFile<Self> =
            text::versioned_toml(&read_text(&path)?, VERSION.into()).map_err(|cause| invalid().with_source(cause))?;
        Ok(Some(file.settings))
    }

    /// A file with the format, the scaffold and the budget stands alone, as those that we write must.
    pub fn complete(self) -> Option<Settings> {
        Some(Settings {
            prompt_format: self.prompt_format?,
            scaffold: self.scaffold?,
            brief: self.brief.unwrap_or_default(),
            prompt_tokens: self.prompt_tokens?,
            added_bos: self.added_bos,
        })
    }

    pub fn over(self, base: Settings) -> Settings {
        self.complete().unwrap_or(Settings {
            prompt_format: self.prompt_format.unwrap_or(base.prompt_format),
            scaffold: self.scaffold.unwrap_or(base.scaffold),
            brief: self.brief.unwrap_or(base.brief),
            prompt_tokens: self.prompt_tokens.unwrap_or(base.prompt_tokens),
            added_bos: self.added_bos.or(base.added_bos),
        })
    }
}

/// The inverse of [`settings_file`], for a file that is built in.
pub(super) fn embedded_settings(text: &str) -> Settings {
    toml::from_str::<SettingsFile<Settings>>(text).expect("the embedded settings are valid").settings
}

/// The text of a [`SETTINGS_FILE`].
pub fn settings_file(settings: &Settings) -> String {
    toml::to_string(&SettingsFile { version: VERSION, settings }).expect("settings are plain data")
}
