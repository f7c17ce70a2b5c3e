//! A GGUF file's keys, and the `config.json` that they stand for.

use std::collections::HashMap;

use candle_core::quantized::gguf_file::Value;
use exlong_base::{Error, Result};
use serde_json::json;

use crate::model::files::JsonFile;

pub(super) struct Metadata {
    pub origin: String,
    pub values: HashMap<String, Value>,
}

/// Without the architecture's name before them, and with their names in `config.json`.
const CONFIG_KEYS: [(&str, &str); 13] = [
    ("embedding_length", "hidden_size"),
    ("feed_forward_length", "intermediate_size"),
    ("block_count", "num_hidden_layers"),
    ("context_length", "max_position_embeddings"),
    ("attention.head_count", "num_attention_heads"),
    ("attention.head_count_kv", "num_key_value_heads"),
    ("attention.key_length", "head_dim"),
    ("attention.layer_norm_rms_epsilon", "rms_norm_eps"),
    ("attention.sliding_window", "sliding_window"),
    ("rope.freq_base", "rope_theta"),
    ("expert_count", "num_experts"),
    ("expert_used_count", "num_experts_per_tok"),
    ("expert_feed_forward_length", "moe_intermediate_size"),
];
const SCALING_KEYS: [(&str, &str); 7] = [
    ("rope.scaling.type", "rope_type"),
    ("rope.scaling.factor", "factor"),
    ("rope.scale_linear", "factor"),
    ("rope.scaling.original_context_length", "original_max_position_embeddings"),
    ("rope.scaling.yarn_attn_factor", "attention_factor"),
    ("rope.scaling.yarn_beta_fast", "beta_fast"),
    ("rope.scaling.yarn_beta_slow", "beta_slow"),
];

/// Of a number, a flag or a text.
fn plain(value: &Value) -> serde_json::Value {
    match value {
        Value::Bool(flag) => json!(flag),
        Value::String(text) => json!(text),
        Value::F32(number) => json!(number),
        Value::F64(number) => json!(number),
        Value::I8(number) => json!(number),
        Value::I16(number) => json!(number),
        Value::I32(number) => json!(number),
        Value::I64(number) => json!(number),
        Value::Array(_) => json!([]),
        unsigned => json!(unsigned.to_u64().ok()),
    }
}

impl Metadata {
    /// Null if it is absent.
    pub fn get(&self, key: &str) -> serde_json::Value {
        self.values.get(key).map(plain).unwrap_or_default()
    }

    pub fn text(&self, key: &str) -> Option<&str> {
        self.values.get(key)?.to_string().ok().map(String::as_str)
    }

    pub fn list<'a, T>(&'a self, key: &str, read: impl Fn(&'a Value) -> candle_core::Result<T>) -> Result<Vec<T>> {
        let items = self.values.get(key).and_then(|value| value.to_vec().ok());
        let items = items.and_then(|items| items.iter().map(read).collect::<Result<_, _>>().ok());
        items.ok_or_else(|| self.error(format!("`{key}` is missing or not valid")))
    }

    pub fn error(&self, problem: String) -> Error {
        Error::input(format!("{}: {problem}", self.origin))
    }

    pub fn architecture(&self) -> &str {
        self.text("general.architecture").unwrap_or("missing")
    }

    /// `vocab` and `is_tied` are told by the tensors.
    pub fn config(&self, vocab: Option<usize>, is_tied: bool) -> Result<JsonFile> {
        if self.text("general.type") == Some("adapter") {
            return Err(self
                .error("it is an adapter, not a model".into())
                .with_hint("give --model the base model, and --adapter the PEFT folder that this was made from"));
        }
        let architecture = self.architecture();
        let own = |key: &str| self.get(&format!("{architecture}.{key}"));
        let renamed = |keys: &[(&str, &str)]| -> serde_json::Map<_, _> {
            keys.iter().map(|(key, name)| (name.to_string(), own(key))).filter(|(_, value)| !value.is_null()).collect()
        };
        let model_type = match architecture {
            "llama" if own("expert_count").as_u64() > Some(0) => "mixtral",
            "llama" if own("attention.sliding_window").as_u64() > Some(0) => "mistral",
            "qwen3moe" => "qwen3_moe",
            other => other,
        };
        let (mut fields, mut scaling) = (renamed(&CONFIG_KEYS), renamed(&SCALING_KEYS));
        if scaling.contains_key("factor") {
            scaling.entry("rope_type").or_insert(json!("linear"));
        }
        if scaling.get("rope_type") == Some(&json!("none")) || scaling.get("factor") == Some(&json!(0.0)) {
            scaling.clear();
        }
        let added = [
            ("model_type", json!(model_type)),
            ("vocab_size", json!(vocab)),
            ("tie_word_embeddings", json!(is_tied)),
            ("rope_scaling", scaling.into()),
            // llama.cpp always does this for Qwen3's experts, and so has no key for it.
            ("norm_topk_prob", json!(true)),
        ];
        fields.extend(added.map(|(key, value)| (key.into(), value)));
        Ok(JsonFile::new(format!("{}, read as a config.json", self.origin), fields))
    }
}
