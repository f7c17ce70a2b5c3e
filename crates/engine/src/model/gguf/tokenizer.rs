//! The `tokenizer.json` that a GGUF file's vocabulary stands for.

use std::cmp::Reverse;
use std::collections::HashMap;

use candle_core::quantized::gguf_file::Value;
use exlong_base::Result;
use serde::Serialize;
use serde_json::json;

use super::metadata::Metadata;
use crate::model::files::JsonFile;
use crate::model::tokenizer::{Setup, Tokenizer};

// The kinds of token.
const NORMAL: i32 = 1;
const UNKNOWN: i32 = 2;
const CONTROL: i32 = 3;
const USER_DEFINED: i32 = 4;
const UNUSED: i32 = 5;

/// A file names only one or two of the tokens that end an answer.
const ENDINGS: [&str; 4] = ["<|im_end|>", "<|endoftext|>", "<|eot_id|>", "<|end_of_text|>"];

// How each family cuts a text into words.
const QWEN2: &str =
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+";
const LLAMA3: &str = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+";
const TEKKEN: &str = concat!(
    r"[^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]*[\p{Ll}\p{Lm}\p{Lo}\p{M}]+|",
    r"[^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]+[\p{Ll}\p{Lm}\p{Lo}\p{M}]*|",
    r"\p{N}| ?[^\s\p{L}\p{N}]+[\r\n/]*|\s*[\r\n]+|\s+(?!\S)|\s+",
);

/// It borrows the vocabulary, which as JSON values would take several times the memory.
#[derive(Serialize)]
struct Model<'a> {
    r#type: &'static str,
    vocab: HashMap<&'a str, usize>,
    merges: Vec<(&'a str, &'a str)>,
    unk_token: Option<&'a str>,
    byte_fallback: bool,
    ignore_merges: bool,
}

#[derive(Serialize)]
struct File<'a> {
    added_tokens: Vec<serde_json::Value>,
    #[serde(flatten)]
    steps: serde_json::Value,
    model: Model<'a>,
}

pub(super) fn read(metadata: &Metadata, vocab: usize) -> Result<Tokenizer> {
    let tokens = metadata.list("tokenizer.ggml.tokens", |token| token.to_string().map(String::as_str))?;
    let kinds = metadata.list("tokenizer.ggml.token_type", Value::to_i32)?;
    let all = || tokens.iter().copied().zip(kinds.iter().copied().chain(std::iter::repeat(NORMAL))).enumerate();
    let used = all().filter(|(_, (_, kind))| *kind != UNUSED).map(|(id, (token, _))| (token, id));
    let (unk_token, byte_fallback, ignore_merges) = Default::default();
    let mut model =
        Model { r#type: "BPE", vocab: used.collect(), merges: vec![], unk_token, byte_fallback, ignore_merges };
    let steps = match metadata.text("tokenizer.ggml.model").unwrap_or("missing") {
        "gpt2" => byte_level(metadata, &mut model)?,
        "llama" => {
            let pieces: Vec<_> =
                all().filter(|(_, (_, kind))| *kind == NORMAL).map(|(id, (token, _))| (id, token)).collect();
            model.unk_token = all().find(|(_, (_, kind))| *kind == UNKNOWN).map(|(_, (token, _))| token);
            sentencepiece(metadata, &pieces, &mut model)?
        }
        other => return Err(unsupported(metadata, "tokenizer", other)),
    };
    let added = all().filter(|(_, (_, kind))| [UNKNOWN, CONTROL, USER_DEFINED].contains(kind));
    let added = added.map(|(id, (token, kind))| {
        json!({"id": id, "content": token, "special": kind != USER_DEFINED,
               "single_word": false, "lstrip": false, "rstrip": false, "normalized": false})
    });

    let id = |name: &str| metadata.get(&format!("tokenizer.ggml.{name}_token_id")).as_u64().map(|id| id as u32);
    let endings = all().filter(|(_, (token, kind))| *kind == CONTROL && ENDINGS.contains(token));
    let usually_adds_bos = model.byte_fallback || model.ignore_merges;
    let adds_bos = metadata.get("tokenizer.ggml.add_bos_token").as_bool().unwrap_or(usually_adds_bos);
    let setup = Setup {
        vocab,
        config: Some(JsonFile::new(String::new(), [("add_bos_token".into(), json!(adds_bos))].into_iter().collect())),
        template: metadata.text("tokenizer.chat_template").map(String::from),
        bos: id("bos"),
        eos: ["eos", "eot", "eom"].into_iter().filter_map(id).chain(endings.map(|(id, _)| id as u32)).collect(),
    };
    let json = serde_json::to_string(&File { added_tokens: added.collect(), steps, model }).expect("it is plain data");
    Tokenizer::parse(&json, setup).map_err(|error| metadata.error("cannot use its tokenizer".into()).with_source(error))
}

fn unsupported(metadata: &Metadata, what: &str, name: &str) -> exlong_base::Error {
    metadata
        .error(format!("the {what} '{name}' is not supported"))
        .with_hint("use the model's safetensors, or serve this file with llama-server and give --endpoint")
}

fn byte_level<'a>(metadata: &'a Metadata, model: &mut Model<'a>) -> Result<serde_json::Value> {
    let merges = metadata.list("tokenizer.ggml.merges", |merge| merge.to_string())?;
    model.merges = merges.into_iter().map(|merge| merge.split_once(' ').unwrap_or((merge, ""))).collect();
    let bytes = |use_regex| json!({"type": "ByteLevel", "add_prefix_space": false, "trim_offsets": false, "use_regex": use_regex});
    let split = |words| json!({"type": "Split", "pattern": {"Regex": words}, "behavior": "Isolated", "invert": false});
    let (name, mut normalizer) = (metadata.text("tokenizer.ggml.pre").unwrap_or("missing"), json!(null));
    let steps = match name {
        "gpt-2" => json!([bytes(true)]),
        "smollm" | "starcoder" | "refact" => json!([{"type": "Digits", "individual_digits": true}, bytes(true)]),
        "qwen2" | "deepseek-r1-qwen" => {
            normalizer = json!({"type": "NFC"});
            json!([split(QWEN2), bytes(false)])
        }
        "llama3" | "llama-v3" | "llama-bpe" | "tekken" => {
            model.ignore_merges = true;
            json!([split(if name == "tekken" { TEKKEN } else { LLAMA3 }), bytes(false)])
        }
        other => return Err(unsupported(metadata, "pre-tokenizer", other)),
    };
    Ok(
        json!({"normalizer": normalizer, "pre_tokenizer": {"type": "Sequence", "pretokenizers": steps}, "decoder": bytes(true)}),
    )
}

/// SentencePiece has no list of merges: it joins the neighbours that make the piece with the highest score.
fn sentencepiece<'a>(
    metadata: &Metadata,
    pieces: &[(usize, &'a str)],
    model: &mut Model<'a>,
) -> Result<serde_json::Value> {
    /// No real piece is near this long, and a longer one would take quadratic time.
    const LONGEST_PIECE: usize = 256;
    let scores = metadata.list("tokenizer.ggml.scores", Value::to_f32)?;
    let score = |id: usize| scores.get(id).copied().unwrap_or_default();
    let mut merges = Vec::new();
    for &(id, piece) in pieces.iter().filter(|(_, piece)| piece.len() <= LONGEST_PIECE) {
        let halves = piece.char_indices().skip(1).map(|(at, _)| piece.split_at(at));
        let known = halves.filter(|(left, right)| model.vocab.contains_key(left) && model.vocab.contains_key(right));
        merges.extend(known.map(|halves| (id, halves)));
    }
    // A file that was made from `tokenizer.json` gives every piece one score, and then ids tell the order.
    if pieces.iter().any(|&(id, _)| score(id) != score(pieces[0].0)) {
        // Runs of spaces tie. SentencePiece then takes the leftmost pair, so that a run grows from its start.
        let lengths = |(left, right): (&str, &str)| Reverse((left.len(), right.len()));
        merges.sort_by(|a, b| score(b.0).total_cmp(&score(a.0)).then(lengths(a.1).cmp(&lengths(b.1))));
    }
    (model.merges, model.byte_fallback) = (merges.into_iter().map(|(_, halves)| halves).collect(), true);

    let replace = |from, to| json!({"type": "Replace", "pattern": {"String": from}, "content": to});
    let (mut normalizers, mut decoders) =
        (vec![replace(" ", "▁")], vec![replace("▁", " "), json!({"type": "ByteFallback"}), json!({"type": "Fuse"})]);
    if metadata.get("tokenizer.ggml.add_space_prefix") != false {
        normalizers.insert(0, json!({"type": "Prepend", "prepend": "▁"}));
        decoders.push(json!({"type": "Strip", "content": " ", "start": 1, "stop": 0}));
    }
    Ok(
        json!({"normalizer": {"type": "Sequence", "normalizers": normalizers}, "decoder": {"type": "Sequence", "decoders": decoders}}),
    )
}
