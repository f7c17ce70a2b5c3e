//! A miniature checkpoint as llama.cpp's converter would write it, quantised by candle.

use std::collections::BTreeMap;
use std::io::Cursor;

use candle_core::quantized::gguf_file::{self, Value};
use candle_core::quantized::{GgmlDType, QTensor};
use candle_core::{DType, Device, Tensor};

use super::checkpoint::Checkpoint;
use super::{tensors, tokenizer};

const NAMES: [(&str, &str); 14] = [
    ("model.embed_tokens", "token_embd"),
    ("model.norm", "output_norm"),
    ("lm_head", "output"),
    ("model.layers", "blk"),
    ("input_layernorm", "attn_norm"),
    ("post_attention_layernorm", "ffn_norm"),
    ("self_attn.o_proj", "attn_output"),
    ("self_attn.", "attn_"),
    ("mlp.gate.", "ffn_gate_inp."),
    ("mlp.experts.gate_proj", "ffn_gate_exps"),
    ("mlp.experts.up_proj", "ffn_up_exps"),
    ("mlp.experts.down_proj", "ffn_down_exps"),
    ("mlp.", "ffn_"),
    ("_proj", ""),
];

pub struct Gguf {
    pub metadata: BTreeMap<String, Value>,
    pub tensors: BTreeMap<String, QTensor>,
    /// The numbers that the file stands for, under the checkpoint's names.
    pub rounded: tensors::Tensors,
}

impl Gguf {
    /// `type_of` is asked about each matrix but the routers, by its name in the checkpoint.
    pub fn new(checkpoint: &Checkpoint, type_of: impl Fn(&str) -> GgmlDType) -> Self {
        let family = checkpoint.config["model_type"].as_str().unwrap();
        let architecture = family.replace("mistral", "llama").replace('_', "");
        let (mut stacks, mut rounded) = (BTreeMap::<_, (_, Vec<_>)>::new(), tensors::Tensors::new());
        for (name, stored) in checkpoint.tensors().into_iter().filter(|(name, _)| !name.ends_with("inv_freq")) {
            let tensor = Tensor::from_raw_buffer(&stored.bytes, DType::BF16, &stored.shape, &Device::Cpu).unwrap();
            let mut tensor = tensor.to_dtype(DType::F32).unwrap();
            let dtype = if tensor.rank() == 1 || name.contains("mlp.gate.") { GgmlDType::F32 } else { type_of(&name) };
            let values = QTensor::quantize(&tensor, dtype).unwrap().dequantize(&Device::Cpu).unwrap();
            let bytes = bytemuck::cast_slice(&values.flatten_all().unwrap().to_vec1::<f32>().unwrap()).to_vec();
            rounded.insert(name.clone(), tensors::Tensor { dtype: safetensors::Dtype::F32, bytes, ..stored });
            if architecture == "llama" && (name.contains("q_proj") || name.contains("k_proj")) {
                let halves = tensor.reshape(((), 2, checkpoint.head_size() / 2, tensor.dim(1).unwrap())).unwrap();
                tensor = halves.transpose(1, 2).unwrap().reshape(tensor.shape()).unwrap();
            }
            // Miniatures have fewer than ten experts, so they come in order.
            let name = name
                .split_once("experts.")
                .map_or(name.clone(), |(before, after)| format!("{before}experts{}", &after[1..]));
            let name = NAMES.iter().fold(name, |name, (from, to)| name.replace(from, to));
            stacks.entry(name).or_insert((dtype, Vec::new())).1.push(tensor);
        }
        let quantised = stacks.into_iter().map(|(name, (dtype, all))| {
            let tensor = if name.contains("_exps") { Tensor::stack(&all, 0).unwrap() } else { all[0].clone() };
            (name, QTensor::quantize(&tensor, dtype).unwrap())
        });
        let mut metadata = vocabulary(checkpoint.size("vocab_size"));
        metadata.extend(shape(checkpoint).map(|(key, value)| (format!("{architecture}.{key}"), value)));
        metadata.insert("general.architecture".into(), Value::String(architecture));
        Self { metadata, tensors: quantised.collect(), rounded }
    }

    pub fn with(mut self, key: &str, value: Value) -> Self {
        self.metadata.insert(key.into(), value);
        self
    }

    pub fn bytes(&self) -> Vec<u8> {
        self.part(0, 1)
    }

    /// Only the first has the model's keys.
    pub fn part(&self, number: u16, count: u16) -> Vec<u8> {
        let split = [("split.no", &Value::U16(number)), ("split.count", &Value::U16(count))];
        let keys = self.metadata.iter().filter(|_| number == 0).map(|(key, value)| (key.as_str(), value));
        let keys: Vec<_> = keys.chain(split.into_iter().filter(|_| count > 1)).collect();
        let tensors = self.tensors.iter().skip(number.into()).step_by(count.into());
        let mut file = Cursor::new(Vec::new());
        gguf_file::write(&mut file, &keys, &Vec::from_iter(tensors.map(|(name, tensor)| (name.as_str(), tensor))))
            .unwrap();
        file.into_inner()
    }
}

fn shape(checkpoint: &Checkpoint) -> impl Iterator<Item = (&'static str, Value)> {
    let window = if checkpoint.config["model_type"] == "mistral" { "/sliding_window" } else { "/none" };
    let keys = [
        ("embedding_length", "/hidden_size"),
        ("feed_forward_length", "/intermediate_size"),
        ("block_count", "/num_hidden_layers"),
        ("context_length", "/max_position_embeddings"),
        ("attention.head_count", "/num_attention_heads"),
        ("attention.head_count_kv", "/num_key_value_heads"),
        ("attention.key_length", "/head_dim"),
        ("attention.layer_norm_rms_epsilon", "/rms_norm_eps"),
        ("attention.sliding_window", window),
        ("rope.freq_base", "/rope_theta"),
        ("rope.scaling.type", "/rope_scaling/rope_type"),
        ("rope.scaling.factor", "/rope_scaling/factor"),
        ("rope.scaling.original_context_length", "/rope_scaling/original_max_position_embeddings"),
        ("expert_count", "/num_experts"),
        ("expert_used_count", "/num_experts_per_tok"),
        ("expert_feed_forward_length", "/moe_intermediate_size"),
    ];
    keys.into_iter().filter_map(|(key, place)| {
        let value = checkpoint.config.pointer(place)?;
        let number =
            value.as_u64().map(|whole| Value::U32(whole as u32)).or(value.as_f64().map(|real| Value::F32(real as f32)));
        Some((key, number.or(value.as_str().map(|text| Value::String(text.into())))?))
    })
}

fn vocabulary(size: usize) -> BTreeMap<String, Value> {
    let mut tokens = vec![Value::Bool(false); size];
    for (piece, id) in tokenizer::sentencepiece(size)["model"]["vocab"].as_object().unwrap() {
        tokens[id.as_u64().unwrap() as usize] = Value::String(piece.clone());
    }
    let kind = |id| match id {
        0 => 2,
        1 | 2 => 3,
        3..259 => 6,
        _ => 1,
    };
    let keys = [
        ("model", Value::String("llama".into())),
        ("tokens", Value::Array(tokens)),
        ("token_type", Value::Array((0..size).map(|id| Value::I32(kind(id))).collect())),
        ("scores", Value::Array((0..size).map(|id| Value::F32(-(id as f32))).collect())),
        ("bos_token_id", Value::U32(1)),
        ("eos_token_id", Value::U32(2)),
    ];
    keys.into_iter().map(|(key, value)| (format!("tokenizer.ggml.{key}"), value)).collect()
}
