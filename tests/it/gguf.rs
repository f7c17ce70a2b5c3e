//! Models in GGUF files, on disk and on the hub.

use candle_core::quantized::GgmlDType::{self, *};
use candle_core::quantized::gguf_file::Value;
use exlong_kernels::cuda::reference::worst_error;
use serde_json::json;

use crate::parity::checkpoints;
use crate::support::adapter::Adapter;
use crate::support::checkpoint::Checkpoint;
use crate::support::generate::{PROMPTS, expected};
use crate::support::gguf::Gguf;
use crate::support::hub::MockHub;
use crate::support::{Files, Run, Sandbox};

fn tiny() -> Gguf {
    Gguf::new(&Checkpoint::tiny(), |_| BF16)
}

#[test]
fn each_architecture_writes_what_transformers_does() {
    let cases = ["grouped heads", "mistral", "qwen2", "qwen3 with yarn", "qwen3_moe"];
    for (case, checkpoint) in checkpoints().into_iter().filter(|(case, _)| cases.contains(case)) {
        let sandbox = Sandbox::new();
        sandbox.write("model.gguf", Gguf::new(&checkpoint, |_| BF16).bytes());
        assert_eq!(sandbox.greedy(&["--model", "model.gguf"]), expected(case), "{case}");
    }
}

/// As in real files, projections with one input differ in type.
fn mixed_types(name: &str) -> GgmlDType {
    let first = [("q_", Q4_0), ("k_", Q4_1), ("v_", Q8_0), ("o_", Q5_1), ("gate_", Q4K), ("up_", Q4K), ("down_", Q6K)];
    let second = [("q_", Q5K), ("k_", Q5K), ("v_", Q6K), ("o_", F16), ("gate_", Q5_0), ("up_", Q4K), ("down_", Q4_0)];
    let types = if name.contains("layers.0") { first } else { second };
    types.into_iter().find(|(part, _)| name.contains(&format!(".{part}proj"))).map_or(Q6K, |(_, dtype)| dtype)
}

#[test]
fn every_type_keeps_its_numbers_and_even_a_faint_adapter_its_effect() {
    let sizes = json!({"hidden_size": 256, "intermediate_size": 256, "vocab_size": 500});
    let (sandbox, checkpoint) = (Sandbox::new(), Checkpoint::tiny().with(sizes));
    let gguf = Gguf::new(&checkpoint, mixed_types);
    sandbox.write("model.gguf", gguf.bytes());
    sandbox.write_folder("rounded", &checkpoint.files_with(&gguf.rounded));
    // Its change to a weight is a tenth of a step of 4 bits.
    sandbox.write_folder("adapter", &Adapter::new(&checkpoint, 4, "faint").with(json!({"lora_alpha": 0.1})).files());
    let logits = |model, adapter, precision| {
        let flags = ["--device", "cpu", "--model", model, "--adapter", adapter, "--precision", precision];
        sandbox.logits(sandbox.command(&[]), &flags)
    };
    let [base, adapted] = ["none", "adapter"].map(|adapter| logits("rounded", adapter, "f32"));
    assert!(worst_error(&logits("model.gguf", "adapter", "f32"), &adapted, 500) < 1e-4);
    let effect = worst_error(&base, &adapted, base.len());
    for (adapter, expected) in [("none", &base), ("adapter", &adapted)] {
        let error = worst_error(&logits("model.gguf", adapter, "auto"), expected, base.len());
        assert!(error < effect / 3.0, "with {adapter}: off by {error}, and the adapter's effect is {effect}");
    }
    let bench =
        ["bench", "--json", "--model", "model.gguf", "--device", "cpu", "--prompt-tokens", "2", "--new-tokens", "1"];
    assert_eq!(sandbox.run(&bench).success().rows()[0]["precision"], "stored");
}

#[test]
fn a_split_file_on_the_hub_is_found_by_its_quantisation_and_then_needs_no_hub() {
    let (hub, gguf) = (MockHub::new(), tiny());
    let mut files = Files::from([("m-Q8_0.gguf".into(), vec![0; 9]), ("README.md".into(), vec![])]);
    files.extend((0..2).map(|part| (format!("BF16/m-BF16-0000{}-of-00002.gguf", part + 1), gguf.part(part, 2))));
    hub.add("org/m-GGUF", "main", &files);
    let sandbox = Sandbox::with_hub(&hub);
    let refused = |model| sandbox.greedy_command(&PROMPTS, &["--model", model]).run();
    refused("org/m-GGUF:Q4_K_M").failure(2, &["no GGUF file for 'Q4_K_M'", "choose from BF16, Q8_0"]);
    refused("org/m-GGUF").failure(3, &["no config.json", ":QUANT"]);
    refused("org/other:Q4_0").failure(3, &["does not exist"]);
    sandbox.run(&["models", "pull", "org/m-GGUF:bf16"]).success();
    assert!(hub.take_requests().iter().all(|request| !request.path.contains("Q8_0")));
    assert_eq!(sandbox.greedy(&["--model", "org/m-GGUF:bf16"]), expected("grouped heads"));
    assert!(hub.take_requests().is_empty());
}

#[test]
fn a_bad_file_gets_one_error_that_names_its_fault() {
    let whole = tiny().bytes();
    let with = |key, value| tiny().with(key, value).bytes();
    let text = |text: &str| Value::String(text.into());
    // The last tensor's entry: its name, the number of its dimensions, each of them, its type and its offset.
    let entry = whole.windows(17).position(|name| name == b"token_embd.weight").unwrap() + 17 + 4;
    let patched = |at: usize, bytes: &[u8]| [&whole[..at], bytes, &whole[at + bytes.len()..]].concat();
    let mut lacking = tiny();
    lacking.tensors.remove("blk.1.ffn_up.weight");
    let cases: [(Vec<u8>, &[&str]); 16] = [
        (vec![], &["not a GGUF file"]),
        (b"version https://git-lfs.github.com/spec/v1\n".into(), &["git lfs pull"]),
        (whole[..5000].into(), &["truncated", "download the file again"]),
        (whole[..whole.len() - 40].into(), &["truncated", "its header describes"]),
        (patched(8, &u64::MAX.to_le_bytes()), &["damaged", "tensor_count"]),
        (patched(entry, &[0xff; 16]), &["damaged", "token_embd.weight has the shape"]),
        (patched(entry + 16, &[11]), &["Q3_K", "not supported", "Q4_K_M"]),
        (patched(entry + 16, &[23]), &["IQ4_XS", "not supported"]),
        (patched(entry + 20, &[0xff; 8]), &["truncated"]),
        (with("general.alignment", Value::U32(0)), &["alignment"]),
        (with("general.architecture", text("gemma3")), &["gemma3", "--endpoint"]),
        (with("llama.block_count", Value::U32(4_000_000_000)), &["num_hidden_layers", "from 1 to"]),
        (with("llama.block_count", Value::U32(1)), &["blk.1.", "has no place"]),
        (with("tokenizer.ggml.model", text("t5")), &["tokenizer 't5'"]),
        (lacking.bytes(), &["blk.1.ffn_up.weight is missing"]),
        (tiny().part(0, 2), &["part 1 of 2", "-00001-of-"]),
    ];
    let sandbox = Sandbox::new();
    for (bytes, phrases) in cases {
        sandbox.write("model.gguf", bytes);
        sandbox.greedy_command(&PROMPTS, &["--model", "model.gguf"]).run().failure(2, phrases);
    }
    sandbox.write("m-00001-of-00002.gguf", tiny().part(0, 2));
    let ran = sandbox.greedy_command(&PROMPTS, &["--model", "m-00001-of-00002.gguf"]).run();
    ran.failure(2, &["has no m-00002-of-00002.gguf"]);
    sandbox.run(&["merge", "--model", "model.gguf", "-o", "merged"]).failure(2, &["cannot merge into the GGUF"]);
}
