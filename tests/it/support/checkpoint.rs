//! Miniature checkpoints with seeded weights. They write nonsense, quickly and reproducibly.

use safetensors::Dtype;
use serde_json::{Map, Value, json};

use super::tensors::{self, Tensor, Tensors};
use super::{Files, tokenizer};

#[derive(Clone)]
pub struct Checkpoint {
    pub config: Value,
    pub dtype: Dtype,
    pub shards: usize,
}

impl Checkpoint {
    /// CodeLlama's layout at a fraction of its width and depth.
    pub fn code_llama() -> Self {
        let config = json!({
            "architectures": ["LlamaForCausalLM"], "model_type": "llama", "hidden_act": "silu",
            "hidden_size": 64, "intermediate_size": 192, "num_hidden_layers": 2,
            "num_attention_heads": 2, "num_key_value_heads": 2, "vocab_size": 32016,
            "max_position_embeddings": 16384, "rms_norm_eps": 1e-5, "rope_scaling": null, "rope_theta": 1_000_000,
            "bos_token_id": 1, "eos_token_id": 2, "pretraining_tp": 1, "tie_word_embeddings": false,
            "torch_dtype": "bfloat16", "use_cache": true,
        });
        Self { config, dtype: Dtype::BF16, shards: 2 }
    }

    /// The quickest model: `sandbox.write_folder("model", &Checkpoint::tiny().files())`, then `--model model`.
    /// A letter is about one token.
    pub fn tiny() -> Self {
        Self { shards: 1, ..Self::code_llama() }.with(json!({"vocab_size": 1000, "num_key_value_heads": 1}))
    }

    /// `tiny` as another architecture. Windows are shorter than the tests' prompts.
    pub fn family(model_type: &str) -> Self {
        let (class, keys) = match model_type {
            "mistral" => ("Mistral", json!({"sliding_window": 40})),
            "qwen2" => {
                ("Qwen2", json!({"use_sliding_window": false, "sliding_window": 9, "tie_word_embeddings": true}))
            }
            "qwen3" => ("Qwen3", json!({"head_dim": 64})),
            _ => (
                "Qwen3Moe",
                json!({"head_dim": 64, "num_experts": 6, "num_experts_per_tok": 2,
                                    "moe_intermediate_size": 96, "norm_topk_prob": true}),
            ),
        };
        Self::tiny()
            .with(json!({"model_type": model_type, "architectures": [format!("{class}ForCausalLM")]}))
            .with(keys)
    }

    /// Sets keys of `config.json`, which the tensors then follow.
    pub fn with(mut self, keys: Value) -> Self {
        set_keys(&mut self.config, keys);
        self
    }

    pub fn size(&self, key: &str) -> usize {
        self.config[key].as_u64().unwrap() as usize
    }

    pub fn head_size(&self) -> usize {
        let usual = self.size("hidden_size") / self.size("num_attention_heads");
        self.config["head_dim"].as_u64().map_or(usual, |size| size as usize)
    }

    fn is_routed(&self, layer: usize) -> bool {
        let dense = self.config["mlp_only_layers"].as_array();
        self.config["num_experts"].is_u64() && !dense.is_some_and(|dense| dense.contains(&layer.into()))
    }

    /// The module, rows and columns of every projection.
    pub fn projections(&self) -> Vec<(String, usize, usize)> {
        let [hidden, heads, kv_heads] =
            ["hidden_size", "num_attention_heads", "num_key_value_heads"].map(|key| self.size(key));
        let (queries, keys, mut all) = (heads * self.head_size(), kv_heads * self.head_size(), Vec::new());
        for layer in 0..self.size("num_hidden_layers") {
            let mut add = |module: &str, parts: &[(&str, usize, usize)]| {
                let named =
                    |&(part, rows, columns)| (format!("model.layers.{layer}.{module}.{part}_proj"), rows, columns);
                all.extend(parts.iter().map(named));
            };
            add(
                "self_attn",
                &[("q", queries, hidden), ("k", keys, hidden), ("v", keys, hidden), ("o", hidden, queries)],
            );
            let mlp = |ffn| [("gate", ffn, hidden), ("up", ffn, hidden), ("down", hidden, ffn)];
            if self.is_routed(layer) {
                let ffn = self.size("moe_intermediate_size");
                (0..self.size("num_experts")).for_each(|expert| add(&format!("mlp.experts.{expert}"), &mlp(ffn)));
            } else {
                add("mlp", &mlp(self.size("intermediate_size")));
            }
        }
        all
    }

    pub fn tensors(&self) -> Tensors {
        let (vocab, hidden) = (self.size("vocab_size"), self.size("hidden_size"));
        let mut matrices = self.projections();
        matrices.push(("model.embed_tokens".into(), vocab, hidden));
        if self.config["tie_word_embeddings"] != true {
            matrices.push(("lm_head".into(), vocab, hidden));
        }
        let routed = (0..self.size("num_hidden_layers")).filter(|&layer| self.is_routed(layer));
        matrices
            .extend(routed.map(|layer| (format!("model.layers.{layer}.mlp.gate"), self.size("num_experts"), hidden)));
        let (mut tensors, family) = (Tensors::new(), self.config["model_type"].as_str().unwrap());
        for (module, rows, columns) in matrices {
            let is_one_of = |parts: &[&str]| parts.iter().any(|part| module.ends_with(&format!(".{part}_proj")));
            if family == "qwen2" && is_one_of(&["q", "k", "v"]) {
                let name = format!("{module}.bias");
                tensors.insert(name.clone(), Tensor::seeded(&name, self.dtype, &[rows], 0.0, 1.0));
            } else if family.starts_with("qwen3") && is_one_of(&["q", "k"]) {
                let name = module.replace("_proj", "_norm.weight");
                tensors.insert(name.clone(), Tensor::seeded(&name, self.dtype, &[self.head_size()], 1.5, 1.0));
            }
            tensors.insert(format!("{module}.weight"), Tensor::matrix(&module, self.dtype, rows, columns));
        }
        let norms_of = |layer| ["input", "post_attention"].map(|part| format!("model.layers.{layer}.{part}_layernorm"));
        for module in (0..self.size("num_hidden_layers")).flat_map(norms_of).chain(["model.norm".into()]) {
            tensors.insert(format!("{module}.weight"), Tensor::seeded(&module, self.dtype, &[hidden], 1.5, 0.5));
        }
        let unused_table = Tensor::seeded("", Dtype::F32, &[16], 0.5, 0.5);
        tensors.insert("model.layers.0.self_attn.rotary_emb.inv_freq".into(), unused_table);
        tensors
    }

    pub fn files(&self) -> Files {
        self.files_with(&self.tensors())
    }

    pub fn files_with(&self, tensors: &Tensors) -> Files {
        let mut files = Files::from([
            ("config.json".into(), serde_json::to_vec_pretty(&self.config).unwrap()),
            ("generation_config.json".into(), br#"{"bos_token_id": 1, "eos_token_id": 2}"#.into()),
            ("tokenizer.json".into(), tokenizer::sentencepiece(self.size("vocab_size")).to_string().into()),
            ("tokenizer_config.json".into(), tokenizer::CONFIG.into()),
        ]);
        if self.shards == 1 {
            files.insert("model.safetensors".into(), tensors::safetensors(tensors));
            return files;
        }
        let mut weight_map = Map::new();
        for shard in 0..self.shards {
            let file = format!("model-{:05}-of-{:05}.safetensors", shard + 1, self.shards);
            let share = tensors.iter().skip(shard).step_by(self.shards);
            weight_map.extend(share.clone().map(|(name, _)| (name.clone(), file.clone().into())));
            files.insert(file, tensors::safetensors(share));
        }
        let total_size: usize = tensors.values().map(|tensor| tensor.bytes.len()).sum();
        let index = json!({"metadata": {"total_size": total_size}, "weight_map": weight_map});
        files.insert("model.safetensors.index.json".into(), index.to_string().into());
        files
    }
}

pub fn set_keys(object: &mut Value, keys: Value) {
    let Value::Object(keys) = keys else { panic!("keys come as an object") };
    object.as_object_mut().unwrap().extend(keys);
}
