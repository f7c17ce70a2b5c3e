//! `config.json`, in the spellings of every transformers version. What would change the maths is refused by name.

mod rope;

use exlong_base::{Error, Result};

use super::config::{Experts, LayerSpec, ModelConfig};
use super::files::JsonFile;

/// Far above any real model, and low enough that no product of sizes overflows.
const MAX_WIDTH: usize = 1 << 20;
const MAX_COUNT: usize = 1 << 10;
const MAX_CONTEXT: usize = 1 << 24;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Family {
    Llama,
    Mistral,
    Qwen2,
    Qwen3,
    Qwen3Moe,
}

/// With its `model_type`, and its class.
const FAMILIES: [(Family, &str, &str); 5] = [
    (Family::Llama, "llama", "LlamaForCausalLM"),
    (Family::Mistral, "mistral", "MistralForCausalLM"),
    (Family::Qwen2, "qwen2", "Qwen2ForCausalLM"),
    (Family::Qwen3, "qwen3", "Qwen3ForCausalLM"),
    (Family::Qwen3Moe, "qwen3_moe", "Qwen3MoeForCausalLM"),
];

pub(super) fn parse(file: &JsonFile) -> Result<ModelConfig> {
    let family = family(file)?;
    let hidden = size(file, "hidden_size", None, MAX_WIDTH)?;
    let heads = size(file, "num_attention_heads", None, MAX_COUNT)?;
    let kv_heads = size(file, "num_key_value_heads", Some(heads), MAX_COUNT)?;
    let usual_head = if family == Family::Qwen3 { 128 } else { hidden / heads };
    let head_dim = size(file, "head_dim", Some(usual_head), MAX_COUNT)?;
    if !heads.is_multiple_of(kv_heads) {
        return Err(file.error(format!("{heads} attention heads cannot share {kv_heads} `num_key_value_heads`")));
    }
    if !head_dim.is_multiple_of(2) {
        return Err(file.error(format!("the head size {head_dim} is odd, but RoPE turns pairs of dimensions")));
    }
    let usual_context = if family == Family::Llama { 2048 } else { 32_768 };
    let context = size(file, "max_position_embeddings", Some(usual_context), MAX_CONTEXT)?;
    let (rope, context) = rope::parse(file, head_dim, context)?;
    Ok(ModelConfig {
        vocab: size(file, "vocab_size", None, MAX_WIDTH)?,
        hidden,
        ffn: size(file, "intermediate_size", None, MAX_WIDTH)?,
        layers: layers(file, family)?,
        heads,
        kv_heads,
        head_dim,
        context,
        norm_eps: positive(file, "rms_norm_eps")?.unwrap_or(1e-6),
        tied_head: file.get("tie_word_embeddings")?.unwrap_or(false),
        rope,
    })
}

fn size(file: &JsonFile, key: &str, default: Option<usize>, most: usize) -> Result<usize> {
    let value = match default {
        Some(default) => file.get(key)?.unwrap_or(default),
        None => file.require(key)?,
    };
    if (1..=most).contains(&value) {
        Ok(value)
    } else {
        Err(file.error(format!("`{key}` is {value}, and must be from 1 to {most}")))
    }
}

fn positive(file: &JsonFile, key: &str) -> Result<Option<f32>> {
    match file.get::<f32>(key)? {
        Some(value) if value <= 0.0 || !value.is_finite() => Err(file.error(format!("`{key}` must be above zero"))),
        value => Ok(value),
    }
}

fn unsupported(file: &JsonFile, what: String) -> Error {
    file.error(format!("{what} is not supported")).with_hint(
        "use a Llama, Mistral, Qwen2, Qwen3 or Qwen3-MoE model, unquantised or as GGUF; --endpoint reaches any other",
    )
}

fn family(file: &JsonFile) -> Result<Family> {
    let classes: Vec<String> = file.list("architectures")?;
    let model_type: Option<String> = file.get("model_type")?;
    let found = FAMILIES.into_iter().find(|(_, own_type, class)| {
        let has_class = classes.iter().any(|written| written.eq_ignore_ascii_case(class));
        model_type.as_ref().map_or(has_class, |written| written == own_type && (has_class || classes.is_empty()))
    });
    let Some((family, ..)) = found else {
        let (classes, model_type) = (classes.join(", "), model_type.unwrap_or_else(|| "missing".into()));
        let classes = if classes.is_empty() { classes } else { classes + " " };
        return Err(unsupported(file, format!("the architecture {classes}(`model_type` {model_type})")));
    };
    let features = ["attention_bias", "mlp_bias", "quantization_config", "rope_interleaved"];
    // Qwen2 has its biases whatever the config says.
    let mut features = features.into_iter().skip(usize::from(family == Family::Qwen2));
    if let Some(feature) = features.find(|feature| file.is_set(feature)) {
        return Err(unsupported(file, format!("`{feature}`")));
    }
    match file.get::<String>("hidden_act")?.as_deref() {
        None | Some("silu" | "swish") => Ok(family),
        Some(other) => Err(unsupported(file, format!("the activation '{other}' (`hidden_act`)"))),
    }
}

fn layers(file: &JsonFile, family: Family) -> Result<Vec<LayerSpec>> {
    let windows = windows(file, family, size(file, "num_hidden_layers", None, MAX_COUNT)?)?;
    let experts = (family == Family::Qwen3Moe).then(|| experts(file)).transpose()?;
    let (dense, step) = (file.list("mlp_only_layers")?, size(file, "decoder_sparse_step", Some(1), MAX_COUNT)?);
    let spec = |(layer, window): (usize, _)| LayerSpec {
        qkv_bias: family == Family::Qwen2,
        qk_norm: matches!(family, Family::Qwen3 | Family::Qwen3Moe),
        window,
        experts: experts.filter(|_| (layer + 1).is_multiple_of(step) && !dense.contains(&layer)),
    };
    Ok(windows.into_iter().enumerate().map(spec).collect())
}

fn windows(file: &JsonFile, family: Family, layers: usize) -> Result<Vec<Option<usize>>> {
    let is_wanted = family == Family::Mistral || family != Family::Llama && file.is_set("use_sliding_window");
    // Here null means no window, and a missing key means the usual one.
    let is_wanted = is_wanted && !file.fields.get("sliding_window").is_some_and(|size| size.is_null());
    let window = is_wanted.then(|| size(file, "sliding_window", Some(4096), MAX_CONTEXT)).transpose()?;
    let types: Vec<String> = file.list("layer_types")?;
    if types.is_empty() {
        let is_dense_qwen = matches!(family, Family::Qwen2 | Family::Qwen3);
        let first = if is_dense_qwen { file.get("max_window_layers")?.unwrap_or(28) } else { 0 };
        return Ok((0..layers).map(|layer| window.filter(|_| layer >= first)).collect());
    }
    if types.len() != layers {
        return Err(file.error(format!("`layer_types` names {} layers, not {layers}", types.len())));
    }
    let of_type = |name: &String| match name.as_str() {
        "full_attention" => Ok(None),
        "sliding_attention" => Ok(window),
        other => Err(unsupported(file, format!("the layer type '{other}'"))),
    };
    types.iter().map(of_type).collect()
}

fn experts(file: &JsonFile) -> Result<Experts> {
    let key = if file.is_set("num_experts") { "num_experts" } else { "num_local_experts" };
    let count = size(file, key, Some(128), MAX_COUNT)?;
    Ok(Experts {
        count,
        active: size(file, "num_experts_per_tok", Some(8), count)?,
        ffn: size(file, "moe_intermediate_size", Some(768), MAX_WIDTH)?,
        renormalised: file.get("norm_topk_prob")?.unwrap_or(false),
    })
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
        let found = with(extra).unwrap().rope.frequencies;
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
    fn a_window_counts_only_where_its_family_uses_it() {
        let windows = |extra: &str| {
            let layers = with(&format!(r#""num_hidden_layers": 2, {extra}"#)).unwrap().layers;
            layers.iter().map(|spec| spec.window).collect::<Vec<_>>()
        };
        assert_eq!(windows(r#""sliding_window": 9"#), [None; 2]);
        assert_eq!(windows(r#""model_type": "mistral""#), [Some(4096); 2]);
        assert_eq!(windows(r#""model_type": "mistral", "sliding_window": null"#), [None; 2]);
        let qwen = r#""model_type": "qwen2", "sliding_window": 9, "max_window_layers": 1"#;
        assert_eq!(windows(qwen), [None; 2]);
        assert_eq!(windows(&format!(r#"{qwen}, "use_sliding_window": true"#)), [None, Some(9)]);
    }

    #[test]
    fn what_would_change_the_maths_is_named() {
        for (extra, named) in [
            (r#""model_type": "gemma2", "architectures": ["Gemma2ForCausalLM"]"#, "Gemma2ForCausalLM"),
            (r#""model_type": "qwen2", "architectures": ["Qwen3ForCausalLM"]"#, "Qwen3ForCausalLM"),
            (r#""model_type": "mistral", "sliding_window": 0"#, "sliding_window"),
            (r#""model_type": "qwen3", "layer_types": ["linear_attention"]"#, "linear_attention"),
            (r#""model_type": "qwen3", "layer_types": ["full_attention", "full_attention"]"#, "layer_types"),
            (r#""model_type": "qwen3_moe", "num_experts": 2, "num_experts_per_tok": 3"#, "num_experts_per_tok"),
            (r#""architectures": ["LlamaForSequenceClassification"]"#, "LlamaForSequenceClassification"),
            (r#""model_type": null"#, "model_type"),
            (r#""attention_bias": true"#, "attention_bias"),
            (r#""mlp_bias": true"#, "mlp_bias"),
            (r#""hidden_act": "gelu""#, "gelu"),
            (r#""quantization_config": {"bits": 4}"#, "quantization_config"),
            (r#""partial_rotary_factor": 0.5"#, "partial_rotary_factor"),
            (r#""rope_scaling": {"type": "longrope", "factor": 2}"#, "longrope"),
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
