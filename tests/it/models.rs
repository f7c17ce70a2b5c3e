//! Model and adapter folders that are wrong or unusual, and the commands that look after models.

use safetensors::Dtype;
use serde_json::json;

use crate::support::adapter::Adapter;
use crate::support::checkpoint::Checkpoint;
use crate::support::generate::{PROMPTS, expected};
use crate::support::tensors::{Tensor, torch_archive};
use crate::support::{Files, Ran, Run, Sandbox};

const WEIGHTS: &str = "model.safetensors";
const BOTH: [&str; 4] = ["--model", "model", "--adapter", "adapter"];
const Q0: &str = "model.layers.0.self_attn.q_proj";

fn lora() -> Adapter {
    Adapter::new(&Checkpoint::tiny(), 4, "adapter")
}

fn sandbox_with(model: &Files, adapter: &Files) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write_folder("model", model);
    sandbox.write_folder("adapter", adapter);
    sandbox
}

fn replaced(mut files: Files, name: &str, content: impl AsRef<[u8]>) -> Files {
    files.insert(name.into(), content.as_ref().into());
    files
}

/// Loads what must be refused, and sees that nothing is cached from it.
fn load(model: &Files, adapter: &Files) -> Ran {
    let sandbox = sandbox_with(model, adapter);
    let ran = sandbox.greedy_command(&PROMPTS, &BOTH).run();
    assert_eq!(sandbox.list("cache"), [""; 0]);
    ran
}

#[test]
fn a_bad_checkpoint_gets_one_error_that_names_its_fault() {
    let (tiny, files) = (Checkpoint::tiny(), Checkpoint::tiny().files());
    let file = |name: &str, content: &[u8]| replaced(files.clone(), name, content);
    let config = |keys| file("config.json", Checkpoint::tiny().with(keys).config.to_string().as_bytes());
    let without = |mut files: Files, name: &str| files.remove(name).map(|_| files).unwrap();
    let tensor = |name: &str, tensor| {
        let mut tensors = tiny.tensors();
        tensors.insert(name.into(), tensor);
        tiny.files_with(&tensors)
    };
    let (sharded, shard) = (Checkpoint { shards: 2, ..tiny.clone() }.files(), "model-00002-of-00002.safetensors");
    let index = r#"{"weight_map": {"lm_head.weight": "../adapter/adapter_model.safetensors"}}"#;
    let integers = Tensor { dtype: Dtype::I16, ..Tensor::seeded("", Dtype::F16, &[64], 0.0, 1.0) };
    let cases: [(Files, &[&str]); 17] = [
        (replaced(sharded.clone(), shard, &sharded[shard][..50_000]), &[shard, "truncated", "download the file again"]),
        (without(sharded.clone(), shard), &["has no", shard]),
        (replaced(sharded, "model.safetensors.index.json", index), &["outside the model's folder"]),
        (file(WEIGHTS, &files[WEIGHTS][..100]), &["truncated"]),
        (file(WEIGHTS, b""), &["truncated"]),
        (file(WEIGHTS, b"<html>Please log in</html>"), &["not a safetensors file"]),
        (file(WEIGHTS, b"version https://git-lfs.github.com/spec/v1\n"), &["git lfs pull"]),
        (without(files.clone(), WEIGHTS), &["only safetensors"]),
        (without(files.clone(), "tokenizer.json"), &["has no tokenizer.json"]),
        (file("tokenizer.json", &files["tokenizer.json"][..900]), &["cannot use the tokenizer"]),
        (
            file("tokenizer.json", &tiny.clone().with(json!({"vocab_size": 1200})).files()["tokenizer.json"]),
            &["1200 tokens"],
        ),
        (file("config.json", b"{\"a\": "), &["config.json is not a JSON object"]),
        (config(json!({"model_type": "gpt2", "architectures": ["GPT2LMHeadModel"]})), &["GPT2LMHeadModel", "Llama"]),
        (config(json!({"vocab_size": 1001})), &["embed_tokens", "[1000, 64], not [1001, 64]"]),
        (tensor(&format!("{Q0}.bias"), Tensor::seeded("", Dtype::F32, &[64], 0.0, 1.0)), &["q_proj.bias"]),
        (tensor("model.norm.weight", integers), &["model.norm.weight as I16"]),
        (lora().files(), &["has no config.json", "--adapter"]),
    ];
    for (model, phrases) in cases {
        load(&model, &lora().files()).failure(2, phrases);
    }
}

#[test]
fn a_bad_adapter_gets_one_error_that_names_its_fault() {
    let for_model = |keys| Adapter::new(&Checkpoint::tiny().with(keys), 4, "other");
    let not_a_number = Tensor::seeded("", Dtype::F32, &[64, 4], f32::NAN, 0.0);
    let cases: [(Adapter, &[&str]); 16] = [
        (for_model(json!({"hidden_size": 128})), &["does not fit", "[4, 128], not [4, 64]", "example/base"]),
        (for_model(json!({"num_hidden_layers": 3})), &["layers.2", "unused"]),
        (for_model(json!({"num_hidden_layers": 1})), &["no tensors for model.layers.1"]),
        (lora().without("model.").lora("transformer.h.0.attn", 4, 64, 64), &["none of its tensors"]),
        (lora().without("0.self_attn.q_proj.lora_B"), &["lacks A or B", Q0]),
        (lora().with(json!({"r": 8})), &["[4, 64], not [8, 64]"]),
        (lora().with(json!({"target_modules": ["q_proj"]})), &["k_proj", "not among the targets"]),
        (lora().with(json!({"use_dora": true})), &["use_dora", "magnitude"]),
        (lora().vector(&format!("{Q0}.lora_magnitude_vector"), 64), &["lora_magnitude_vector", "unused"]),
        (lora().with(json!({"modules_to_save": ["lm_head"]})), &["lm_head", "modules_to_save"]),
        (lora().matrix("lm_head.weight", 1001, 64), &["lm_head", "[1001, 64]"]),
        (lora().with(json!({"peft_type": "IA3"})), &["IA3", "not supported"]),
        (lora().with(json!({"init_lora_weights": "pissa"})), &["pissa", "not supported"]),
        (lora().with(json!({"layer_replication": [[0, 2], [1, 2]]})), &["layer_replication", "merge_and_unload"]),
        (lora().with(json!({"a_future_feature": true})), &["a_future_feature"]),
        (lora().tensor(&format!("{Q0}.lora_B.weight"), not_a_number), &["NaN", Q0]),
    ];
    let model = Checkpoint::tiny().files();
    for (adapter, phrases) in cases {
        load(&model, &adapter.files()).failure(2, phrases);
    }
}

#[test]
fn a_pickle_is_read_as_data() {
    let mut adapter = lora();
    adapter.is_pickle = true;
    let (model, files, name) = (Checkpoint::tiny().files(), adapter.files(), "adapter_model.bin");
    load(&model, &replaced(files.clone(), name, &files[name][..9000])).failure(2, &[name, "truncated"]);
    // candle panics on a tensor that is rebuilt from no arguments.
    let bare = torch_archive(b"\x80\x02}X\x01\0\0\0actorch._utils\n_rebuild_tensor_v2\n)Rs.", []);
    load(&model, &replaced(files.clone(), name, bare)).failure(2, &[name, "not a file that torch.save wrote"]);
    // Python would call os.mkdir("ran") on loading this.
    let call = torch_archive(b"\x80\x02}X\x01\0\0\0acos\nmkdir\nX\x03\0\0\0ran\x85Rs.", []);
    let sandbox = sandbox_with(&model, &replaced(files, name, call));
    sandbox.greedy_command(&PROMPTS, &BOTH).run().failure(2, &["holds no tensors"]);
    assert!(!sandbox.path("ran").exists());
}

#[test]
fn files_as_editors_and_other_versions_save_them_change_nothing() {
    let mut adapter = lora().with(json!({"unknown": null, "unknown_too": false, "lora_alpha": 2.0}));
    let named = |(name, tensor): (String, _)| (name.replace(".weight", ".default.weight"), tensor);
    adapter.tensors = adapter.tensors.into_iter().map(named).collect();
    let sandbox = Sandbox::new();
    for (folder, mut files) in [("mo dèl", Checkpoint::tiny().files()), ("a@b", adapter.files())] {
        for (_, content) in files.iter_mut().filter(|(name, _)| name.ends_with(".json")) {
            *content = format!("\u{feff}{}", String::from_utf8_lossy(content).replace('\n', "\r\n")).into();
        }
        sandbox.write_folder(folder, &files);
    }
    assert_eq!(sandbox.greedy(&["--model", "mo dèl/", "--adapter", "a@b"]), expected("lora"));
}

#[test]
fn every_listed_end_of_sequence_stops_the_text() {
    let text = expected("grouped heads")[0]["text"].as_str().unwrap().to_owned();
    let (before, word) = text.rsplit_once(" w").unwrap();
    let id: u32 = word.split(|letter: char| !letter.is_ascii_digit()).next().unwrap().parse().unwrap();
    let generation = json!({"eos_token_id": [2, id]}).to_string();
    let sandbox =
        sandbox_with(&replaced(Checkpoint::tiny().files(), "generation_config.json", generation), &Files::new());
    let stopped = sandbox.greedy(&BOTH[..2])[0]["text"].as_str().unwrap().to_owned();
    assert!(!stopped.is_empty() && before.starts_with(&stopped), "{stopped}");
}

#[test]
fn packed_weights_follow_the_adapter_and_are_cleared_alone() {
    let sandbox = sandbox_with(&Checkpoint::tiny().files(), &Adapter::new(&Checkpoint::tiny(), 4, "earlier").files());
    assert_ne!(sandbox.greedy(&BOTH), expected("lora"));
    sandbox.write_folder("adapter", &lora().files());
    assert_eq!(sandbox.greedy(&BOTH), expected("lora"));
    let packed_bytes = || {
        let rows = sandbox.run(&["models", "--json"]).success().rows();
        rows.iter().find(|row| row["name"] == "packed").unwrap()["bytes"].as_u64().unwrap()
    };
    assert!(packed_bytes() > 0);
    sandbox.write("cache/notes.txt", "the user's");
    sandbox.run(&["models", "clear"]).success();
    assert_eq!((packed_bytes(), sandbox.list("cache")), (0, vec!["notes.txt".into()]));
}

#[test]
fn merge_keeps_the_stored_type_and_overwrites_nothing() {
    let sandbox = sandbox_with(&Checkpoint::tiny().files(), &lora().files());
    let merge = |folder| [&["merge", "-o", folder][..], &BOTH].concat();
    #[cfg(unix)]
    {
        sandbox.with_full_disk(&merge("merged")).failure(3, &[WEIGHTS, "free some disk space"]);
        assert!(!sandbox.path("merged").exists());
    }
    sandbox.write("merged/.merge.part/left-by-a-killed-run", "");
    sandbox.run(&merge("merged")).success();
    let names = [
        "config.json",
        "exlong-gen.toml",
        "generation_config.json",
        WEIGHTS,
        "tokenizer.json",
        "tokenizer_config.json",
    ];
    assert_eq!(sandbox.list("merged"), names);
    let bytes = std::fs::read(sandbox.path("merged/model.safetensors")).unwrap();
    let merged = safetensors::SafeTensors::deserialize(&bytes).unwrap();
    for (name, tensor) in merged.iter() {
        let is_changed = tensor.data() != Checkpoint::tiny().tensors()[name].bytes;
        assert_eq!((tensor.dtype(), is_changed), (Dtype::BF16, name.contains("_proj")), "{name}");
    }
    sandbox.run(&merge("model")).failure(2, &["not empty"]);
    sandbox.run(&["merge", "-o", "new", "--precision", "q4"]).failure(2, &["q4"]);
    sandbox.run(&["merge", "-o", "new", "--model", "exlong-13b"]).failure(2, &["--adapter"]);
    sandbox.run(&["merge", "-o", "new"]).failure(3, &["CodeLlama-7b", "HF_HUB_OFFLINE"]);
}

#[test]
fn models_lists_every_preset_with_its_licence() {
    let listing = Sandbox::new().run(&["models"]).success().stdout;
    for (name, licence) in [
        ("exlong-7b", "Llama 2"),
        ("exlong-13b", "Llama 2"),
        ("tiny", "Apache"),
        ("small", "Apache"),
        ("medium", "Apache"),
    ] {
        assert!(listing.lines().any(|line| line.trim().starts_with(name) && line.contains(licence)), "{listing}");
    }
}

#[test]
fn completions_know_the_commands_and_their_flags() {
    for shell in ["bash", "zsh", "fish", "powershell"] {
        let script = Sandbox::new().run(&["completions", shell]).success().stdout;
        assert!(script.contains("pull") && script.contains("adapter"), "{shell}");
    }
}

#[cfg(unix)]
#[test]
fn doctor_tells_working_broken_and_missing_tools_apart() {
    let sandbox = Sandbox::new();
    sandbox.write("bin/javac", "#!/bin/sh\necho 'Picked up JAVA_TOOL_OPTIONS' >&2; echo 'javac 1.8.0_402' >&2\n");
    sandbox.write("bin/mvn", "#!/bin/sh\necho 'JAVA_HOME is not defined correctly'; exit 1\n");
    sandbox.program("chmod").args(["+x", "bin/javac", "bin/mvn"]).run().success();
    let mut doctor = sandbox.command(&["doctor", "--json"]);
    let rows = doctor.env("PATH", sandbox.path("bin")).env_remove("JAVA_HOME").run().success().rows();
    for (name, usable, detail) in [
        ("CPU", true, "portable"),
        ("memory", true, "available"),
        ("JDK", true, "javac 1.8.0_402"),
        ("Maven", false, "JAVA_HOME is not defined"),
        ("Gradle", false, "not found"),
        ("Python", false, "not found"),
    ] {
        let row = rows.iter().find(|row| row["name"] == name).unwrap();
        assert!(row["usable"] == usable && row["detail"].as_str().unwrap().contains(detail), "{row}");
        assert!(usable || row["remedy"].is_string(), "{row}");
    }
}
