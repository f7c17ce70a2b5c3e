//! `config.json`, in the spellings of every transformers version. What would change the maths is refused by name.

use std::f32::consts::TAU;

use exlong_base::{Error, Result};

use super::config::{ModelConfig, rope_frequencies};
use super::files::JsonFile;

/// Far above any real model, and low enough that no product of sizes overflows.
const MAX_WIDTH: usize = 1 << 20;
const MAX_COUNT: usize = 1 << 10;

pub(super) fn parse(file: &JsonFile) -> Result<ModelConfig> {
    check_architecture(file)?;
    let size = |key: &str, default: Option<usize>, most: usize| {
        let value = match default {
            Some(default) => file.get(key)?.unwrap_or(default),
            None => file.require(key)?,
        };
        if (1..=most).contains(&value) {
            Ok(value)
        } else {
            Err(file.error(format!("`{key}` is {value}, and must be from 1 to {most}")))
        }
    };
    let hidden = size("hidden_size", None, MAX_WIDTH)?;
    let heads = size("num_attention_heads", None, MAX_COUNT)?;
    let kv_heads = size("num_key_value_heads", Some(heads), MAX_COUNT)?;
    let head_dim = size("head_dim", Some(hidden / heads), MAX_COUNT)?;
    if !heads.is_multiple_of(kv_heads) {
        return Err(file.error(format!("{heads} attention heads cannot share {kv_heads} `num_key_value_heads`")));
    }
    if !head_dim.is_multiple_of(2) {
        return Err(file.error(format!("the head size {head_dim} is odd, but RoPE turns pairs of dimensions")));
    }
    Ok(ModelConfig {
        vocab: size("vocab_size", None, MAX_WIDTH)?,
        hidden,
        ffn: size("intermediate_size", None, MAX_WIDTH)?,
        layers: size("num_hidden_layers", None, MAX_COUNT)?,
        heads,
        kv_heads,
        head_dim,
        context: size("max_position_embeddings", Some(2048), 1 << 24)?,
        norm_eps: positive(file, "rms_norm_eps")?.unwrap_or(1e-6),
        tied_head: file.get("tie_word_embeddings")?.unwrap_or(false),
        rope_frequencies: rope(file, head_dim)?,
    })
}

fn unsupported(file: &JsonFile, what: String) -> Error {
    file.error(format!("{what} is not supported"))
        .with_hint("use an unquantised LlamaForCausalLM checkpoint, such as CodeLlama or SmolLM2")
}

fn check_architecture(file: &JsonFile) -> Result<()> {
    let classes: Vec<String> = file.list("architectures")?;
    let model_type: Option<String> = file.get("model_type")?;
    let is_llama_class = classes.iter().any(|class| class.eq_ignore_ascii_case("LlamaForCausalLM"));
    let is_llama = model_type.as_ref().map_or(is_llama_class, |model_type| model_type == "llama");
    if !is_llama || !(is_llama_class || classes.is_empty()) {
        let (classes, model_type) = (classes.join(", "), model_type.unwrap_or_else(|| "missing".into()));
        let classes = if classes.is_empty() { classes } else { classes + " " };
        return Err(unsupported(file, format!("the architecture {classes}(`model_type` {model_type})")));
    }
    let features = ["attention_bias", "mlp_bias", "quantization_config", "rope_interleaved"];
    if let Some(feature) = features.into_iter().find(|feature| file.is_set(feature)) {
        return Err(unsupported(file, format!("`{feature}`")));
    }
    match file.get::<String>("hidden_act")?.as_deref() {
        None | Some("silu" | "swish") => Ok(()),
        Some(other) => Err(unsupported(file, format!("the activation '{other}' (`hidden_act`)"))),
    }
}

fn positive(file: &JsonFile, key: &str) -> Result<Option<f32>> {
    match file.get::<f32>(key)? {
        Some(value) if value <= 0.0 || !value.is_finite() => Err(file.error(format!("`{key}` must be above zero"))),
        value => Ok(value),
    }
}

/// transformers 4 writes `rope_theta` beside `rope_scaling`; version 5 writes both into `rope_parameters`.
fn rope(file: &JsonFile, head_dim: usize) -> Result<Vec<f32>> {
    let keys = ["rope_scaling", "rope_parameters"].into_iter().filter(|key| file.is_set(key));
    let sections: Vec<JsonFile> = keys.filter_map(|key| file.object(key).transpose()).collect::<Result<_>>()?;
    let number = |key| sections.iter().chain([file]).find_map(|place| positive(place, key).transpose()).transpose();
    if number("partial_rotary_factor")?.is_some_and(|share| share != 1.0) {
        return Err(unsupported(file, "`partial_rotary_factor`".into()));
    }
    let plain = rope_frequencies(number("rope_theta")?.unwrap_or(10_000.0), head_dim);
    let Some(section) = sections.first() else { return Ok(plain) };
    let required = |key| number(key)?.ok_or_else(|| section.error(format!("`{key}` is missing")));
    match section.get::<String>("rope_type")?.or(section.get("type")?).as_deref() {
        None if section.is_set("factor") => Err(section.error("`factor` is given without a `rope_type`")),
        None | Some("default") => Ok(plain),
        Some("linear") => {
            let factor = required("factor")?;
            Ok(plain.into_iter().map(|frequency| frequency / factor).collect())
        }
        Some("llama3") => {
            let (factor, trained) = (required("factor")?, required("original_max_position_embeddings")?);
            let (low, high) = (required("low_freq_factor")?, required("high_freq_factor")?);
            // Waves that turn few times within the trained context are slowed, fast ones kept, and the rest blended.
            let scale = |frequency: f32| match trained / (TAU / frequency) {
                turns if turns >= high => frequency,
                turns if turns <= low => frequency / factor,
                turns => {
                    let kept = (turns - low) / (high - low);
                    (1.0 - kept) * frequency / factor + kept * frequency
                }
            };
            Ok(plain.into_iter().map(scale).collect())
        }
        Some(other) => Err(section
            .error(format!("the RoPE scaling '{other}' is not supported"))
            .with_hint("use a model with no scaling, or with linear or llama3 scaling")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Later keys replace earlier ones.
    fn with(extra: &str) -> Result<ModelConfig> {
        let text = format!(
            r#"{{"model_type": "llama", "hidden_size": 16, "num_attention_heads": 2, "vocab_size": 9,
                "intermediate_size": 4, "num_hidden_layers": 1, {extra}}}"#
        );
        parse(&JsonFile::parse("config.json".into(), &text)?)
    }

    fn assert_frequencies(extra: &str, expected: [f32; 4]) {
        let found = with(extra).unwrap().rope_frequencies;
        assert!(found.iter().zip(expected).all(|(a, b)| (a / b - 1.0).abs() < 1e-5), "{extra}: {found:?}");
    }

    #[test]
    fn theta_is_found_in_every_spelling() {
        for spelling in [
            r#""rope_theta": 100000000, "rope_scaling": null"#,
            r#""rope_theta": 1e8, "rope_scaling": {}"#,
            r#""rope_parameters": {"rope_theta": 100000000.0, "rope_type": "default"}"#,
            r#""rope_theta": 5, "rope_parameters": {"rope_theta": 1e8}"#,
            r#""rope_theta": 1e8, "rope_parameters": {"rope_type": "default"}"#,
        ] {
            assert_frequencies(spelling, [1.0, 1e-2, 1e-4, 1e-6]);
        }
        assert_frequencies(r#""rope_theta": null"#, [1.0, 0.1, 0.01, 0.001]);
    }

    #[test]
    fn linear_scaling_slows_every_wave() {
        for spelling in [
            r#""rope_scaling": {"type": "linear", "factor": 4}"#,
            r#""rope_parameters": {"rope_type": "linear", "factor": 4.0, "rope_theta": 10000}"#,
        ] {
            assert_frequencies(spelling, [0.25, 0.025, 0.0025, 0.00025]);
        }
    }

    #[test]
    fn llama3_scaling_keeps_blends_or_slows() {
        let scaling = r#""rope_scaling": {"rope_type": "llama3", "factor": 8, "low_freq_factor": 1,
            "high_freq_factor": 4, "original_max_position_embeddings": 1024}"#;
        assert_frequencies(scaling, [1.0, 0.1, 0.003_086_761, 0.000_125]);
    }

    #[test]
    fn what_would_change_the_maths_is_named() {
        for (extra, named) in [
            (r#""model_type": "qwen2", "architectures": ["Qwen2ForCausalLM"]"#, "Qwen2ForCausalLM"),
            (r#""architectures": ["LlamaForSequenceClassification"]"#, "LlamaForSequenceClassification"),
            (r#""model_type": null"#, "model_type"),
            (r#""attention_bias": true"#, "attention_bias"),
            (r#""mlp_bias": true"#, "mlp_bias"),
            (r#""hidden_act": "gelu""#, "gelu"),
            (r#""quantization_config": {"bits": 4}"#, "quantization_config"),
            (r#""partial_rotary_factor": 0.5"#, "partial_rotary_factor"),
            (r#""rope_scaling": {"type": "yarn", "factor": 2}"#, "yarn"),
            (r#""rope_scaling": {"type": "linear"}"#, "factor"),
            (r#""rope_scaling": {"factor": 2}"#, "rope_type"),
            (r#""rope_theta": -1"#, "rope_theta"),
            (r#""num_attention_heads": 0"#, "num_attention_heads"),
            (r#""num_key_value_heads": 3"#, "num_key_value_heads"),
            (r#""hidden_size": "wide""#, "hidden_size"),
            (r#""num_hidden_layers": 99999999999"#, "num_hidden_layers"),
        ] {
            let error = with(extra).unwrap_err().to_string();
            assert!(error.contains(named), "{extra}: {error}");
        }
    }
}
