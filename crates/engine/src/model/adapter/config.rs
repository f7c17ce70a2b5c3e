//! `adapter_config.json`: which modules have a LoRA, of what rank and scale. Unknown features are refused by name.

use std::fmt;

use exlong_base::{Error, Result};
use fancy_regex::Regex;
use serde::Deserialize;
use serde::de::{MapAccess, Visitor};
use serde_json::Value;

use crate::model::files::JsonFile;
use crate::model::weights::TensorId;

/// Read here, or shown by the tensors themselves.
const UNDERSTOOD: &str = "peft_type r lora_alpha use_rslora use_dora rank_pattern alpha_pattern target_modules \
    exclude_modules layers_to_transform layers_pattern modules_to_save bias init_lora_weights ensure_weight_tying \
    target_parameters";
/// These matter only to training or to book-keeping, or only together with a feature that is refused.
const HARMLESS: &str = "base_model_name_or_path revision task_type inference_mode auto_mapping peft_version \
    lora_dropout fan_in_fan_out megatron_core qalora_group_size runtime_config eva_config merge_weights";

pub(in crate::model) struct AdapterConfig {
    /// The model that it says it was trained on.
    pub base: Option<String>,
    pub uses_dora: bool,
    /// A change to the embedding is meant for a tied head too.
    pub ties_head: bool,
    pub saved_modules: Vec<String>,
    rank: usize,
    alpha: f64,
    uses_rslora: bool,
    rank_pattern: Vec<(Regex, f64)>,
    alpha_pattern: Vec<(Regex, f64)>,
    targets: Option<Modules>,
    excluded: Option<Modules>,
    layers: Vec<usize>,
}

enum Modules {
    AllLinear,
    Pattern(Regex),
    Names(Vec<String>),
}

impl Modules {
    fn read(file: &JsonFile, key: &str) -> Result<Option<Self>> {
        Ok(match file.fields.get(key) {
            Some(Value::String(all)) if all == "all-linear" => Some(Self::AllLinear),
            Some(Value::String(pattern)) => Some(Self::Pattern(regex(file, key, &format!("^(?:{pattern})$"))?)),
            _ => file.get(key)?.map(Self::Names),
        })
    }

    fn contain(&self, id: TensorId) -> bool {
        let module = id.module();
        match self {
            Self::AllLinear => id.is_projection(),
            Self::Pattern(pattern) => pattern.is_match(&module).unwrap_or(false),
            Self::Names(names) => names.iter().any(|name| is_named(&module, name)),
        }
    }
}

pub(super) fn is_named(module: &str, name: &str) -> bool {
    module.strip_suffix(name).is_some_and(|parent| parent.is_empty() || parent.ends_with('.'))
}

fn regex(file: &JsonFile, key: &str, pattern: &str) -> Result<Regex> {
    Regex::new(pattern).map_err(|error| file.error(format!("`{key}` holds a bad pattern")).with_source(error))
}

impl AdapterConfig {
    pub fn parse(origin: String, text: &str) -> Result<Self> {
        let file = JsonFile::parse(origin, text)?;
        check_features(&file)?;
        let patterns: Patterns = serde_json::from_str(text)
            .map_err(|error| file.error("`rank_pattern` and `alpha_pattern` must hold numbers").with_source(error))?;
        let compile = |key, entries: Option<InOrder>| -> Result<Vec<_>> {
            let entries = entries.unwrap_or_default().0.into_iter();
            entries.map(|(name, value)| Ok((regex(&file, key, &format!(r"^(.*\.)?({name})$"))?, value))).collect()
        };
        Ok(Self {
            base: file.get("base_model_name_or_path")?,
            uses_dora: file.get("use_dora")?.unwrap_or(false),
            ties_head: file.get("ensure_weight_tying")?.unwrap_or(false),
            saved_modules: file.list("modules_to_save")?,
            rank: file.require("r")?,
            alpha: file.require("lora_alpha")?,
            uses_rslora: file.get("use_rslora")?.unwrap_or(false),
            rank_pattern: compile("rank_pattern", patterns.rank_pattern)?,
            alpha_pattern: compile("alpha_pattern", patterns.alpha_pattern)?,
            targets: Modules::read(&file, "target_modules")?,
            excluded: Modules::read(&file, "exclude_modules")?,
            layers: file.list("layers_to_transform")?,
        })
    }

    /// Whether PEFT would give this module a LoRA; `None` if the config does not tell.
    pub fn targets(&self, id: TensorId) -> Option<bool> {
        // Whether a router counts as a module depends on the version of transformers.
        let (targets, module) = (self.targets.as_ref().filter(|_| !matches!(id, TensorId::Router(_)))?, id.module());
        let is_in_layers = match (targets, id.layer()) {
            _ if self.layers.is_empty() => true,
            (Modules::Names(names), _) if names.contains(&module) => true,
            (_, Some(layer)) => self.layers.contains(&layer),
            _ => false,
        };
        let is_saved = self.saved_modules.iter().any(|saved| format!(".{module}.").contains(&format!(".{saved}.")));
        let is_excluded = self.excluded.as_ref().is_some_and(|excluded| excluded.contain(id));
        Some(id.is_matrix() && targets.contain(id) && is_in_layers && !is_saved && !is_excluded)
    }

    pub fn rank_and_scale(&self, module: &str) -> (usize, f32) {
        let first_match = |patterns: &[(Regex, f64)]| {
            patterns.iter().find(|(pattern, _)| pattern.is_match(module).unwrap_or(false)).map(|&(_, value)| value)
        };
        let rank = first_match(&self.rank_pattern).unwrap_or(self.rank as f64);
        let alpha = first_match(&self.alpha_pattern).unwrap_or(self.alpha);
        (rank as usize, (alpha / if self.uses_rslora { rank.sqrt() } else { rank }) as f32)
    }
}

fn check_features(file: &JsonFile) -> Result<()> {
    let unsupported = |what: String| -> Error {
        file.error(format!("{what} is not supported"))
            .with_hint("merge this adapter with PEFT's merge_and_unload, save the result, and give that to --model")
    };
    if let Some(method) = file.get::<String>("peft_type")?.filter(|method| method != "LORA") {
        return Err(unsupported(format!("the method {method} (`peft_type`)")));
    }
    // The other initialisations, such as PiSSA, also change the base weights.
    if let Some(Value::String(method)) = file.fields.get("init_lora_weights")
        && !["gaussian", "eva", "orthogonal"].contains(&method.to_lowercase().as_str())
    {
        return Err(unsupported(format!("`init_lora_weights` = {method}")));
    }
    let is_known = |key: &str| UNDERSTOOD.split(' ').chain(HARMLESS.split(' ')).any(|known| known == key);
    match file.fields.keys().find(|key| file.is_set(key) && !is_known(key)) {
        Some(key) => Err(unsupported(format!("`{key}`"))),
        None => Ok(()),
    }
}

#[derive(Deserialize)]
struct Patterns {
    rank_pattern: Option<InOrder>,
    alpha_pattern: Option<InOrder>,
}

/// An object's entries in the file's order, since the first pattern that matches wins.
#[derive(Default)]
struct InOrder(Vec<(String, f64)>);

impl<'de> Deserialize<'de> for InOrder {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Self::default())
    }
}

impl<'de> Visitor<'de> for InOrder {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object of numbers")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut entries: A) -> Result<Self, A::Error> {
        while let Some(entry) = entries.next_entry()? {
            self.0.push(entry);
        }
        Ok(self)
    }
}
