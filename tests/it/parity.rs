//! At f32, greedy text equals that of transformers and PEFT, which `tests/parity/record.py` recorded.

use safetensors::Dtype;
use serde_json::{Value, json};

use crate::support::adapter::Adapter;
use crate::support::checkpoint::Checkpoint;
use crate::support::generate::{NEW_TOKENS, PROMPTS, expected};
use crate::support::hub::{EXLONG_FILES, MockHub};
use crate::support::{Files, Run, Sandbox};

pub const SMOL_LM: &str = "HuggingFaceTB/SmolLM2-135M-Instruct";
const SMOL_LM_PROMPTS: [&str; 2] = [
    "<|im_start|>user\nWrite a JUnit test that expects factorial(-1) to throw.<|im_end|>\n<|im_start|>assistant\n",
    "public static long factorial(int n) {\n    if (n < 0) {\n        throw new",
];
const Q0: &str = "model.layers.0.self_attn.q_proj";

/// Seeded, for the shapes of SmolLM2-135M.
pub fn smol_lm_adapter() -> Files {
    let shape = json!({"hidden_size": 576, "intermediate_size": 1536, "num_hidden_layers": 30,
                       "num_attention_heads": 9, "num_key_value_heads": 3});
    Adapter::new(&Checkpoint::tiny().with(shape), 4, "SmolLM2").files()
}

pub fn checkpoints() -> Vec<(&'static str, Checkpoint)> {
    let tiny = |keys: Value| Checkpoint::tiny().with(keys);
    let llama3 = json!({"rope_type": "llama3", "factor": 8.0, "low_freq_factor": 1.0, "high_freq_factor": 4.0,
                        "original_max_position_embeddings": 64});
    let yarn = json!({"rope_type": "yarn", "factor": 4.0, "original_max_position_embeddings": 4096});
    let mut version_5 = tiny(json!({"rope_parameters": {"rope_type": "default", "rope_theta": 500.0}}));
    version_5.config.as_object_mut().unwrap().retain(|key, _| !["rope_theta", "rope_scaling"].contains(&key.as_str()));
    vec![
        ("grouped heads", tiny(json!({}))),
        ("tied f16", Checkpoint { dtype: Dtype::F16, ..tiny(json!({"tie_word_embeddings": true})) }),
        ("sharded f32", Checkpoint { dtype: Dtype::F32, shards: 3, ..tiny(json!({"num_key_value_heads": 2})) }),
        ("rope_parameters", version_5),
        ("head_dim", tiny(json!({"head_dim": 64}))),
        ("linear scaling", tiny(json!({"rope_scaling": {"type": "linear", "factor": 3.0}}))),
        ("llama3 scaling", tiny(json!({"rope_scaling": llama3}))),
        ("mistral", Checkpoint::family("mistral")),
        ("qwen2", Checkpoint::family("qwen2")),
        (
            "qwen2 with windows",
            Checkpoint::family("qwen2").with(json!({"use_sliding_window": true, "max_window_layers": 1})),
        ),
        ("qwen3", Checkpoint::family("qwen3")),
        ("qwen3 with yarn", Checkpoint::family("qwen3").with(json!({"rope_scaling": yarn}))),
        ("qwen3_moe", Checkpoint::family("qwen3_moe")),
        (
            "qwen3_moe, partly dense",
            Checkpoint::family("qwen3_moe").with(json!({"mlp_only_layers": [0], "norm_topk_prob": false})),
        ),
    ]
}

fn adapters() -> Vec<(&'static str, Checkpoint, Adapter)> {
    let (base, tied) = (Checkpoint::tiny(), Checkpoint::tiny().with(json!({"tie_word_embeddings": true})));
    let plain = || Adapter::new(&base, 4, "adapter");
    let mut patterns = plain().with(json!({"rank_pattern": {r"0\.self_attn\.q_proj": 8}})).lora(Q0, 8, 64, 64);
    patterns = patterns.with(json!({"alpha_pattern": {"layers.1.mlp.up_proj": 1, "up_proj|v_proj": 7}}));
    let mut embeddings = plain().matrix("model.embed_tokens.lora_embedding_A", 4, 1000);
    embeddings = embeddings.matrix("model.embed_tokens.lora_embedding_B", 64, 4).lora("lm_head", 4, 1000, 64);
    embeddings = embeddings.with(json!({"target_modules": ".*(_proj|embed_tokens|lm_head)"}));
    let lengths = base.projections().into_iter().map(|(module, rows, _)| (module, rows));
    let lengths = lengths.chain([("model.embed_tokens".into(), 64), ("lm_head".into(), 1000)]);
    let dora = lengths.fold(embeddings.clone().with(json!({"use_dora": true})), |adapter, (module, length)| {
        adapter.vector(&format!("{module}.lora_magnitude_vector"), length)
    });
    let saved = plain().matrix("lm_head.weight", 1000, 64).vector("model.norm.weight", 64);
    let some_layers = plain().without("layers.0.").without("k_proj");
    let [qwen2, moe] = ["qwen2", "qwen3_moe"].map(Checkpoint::family);
    let each_expert = Adapter::new(&moe, 4, "experts");
    let mut stacked = each_expert.clone().without(".experts.").with(json!({
        "target_modules": ["q_proj", "k_proj", "v_proj", "o_proj"], "lora_dropout": 0.0,
        "target_parameters": ["mlp.experts.gate_up_proj", "mlp.experts.down_proj", "mlp.gate.weight"],
    }));
    for mlp in ["model.layers.0.mlp", "model.layers.1.mlp"] {
        stacked = stacked.lora(&format!("{mlp}.experts.base_layer"), 6 * 4, 2 * 96, 64);
        stacked = stacked.lora(&format!("{mlp}.experts"), 6 * 4, 64, 96).lora(&format!("{mlp}.gate"), 4, 6, 64);
    }
    vec![
        ("qwen2 with an adapter", qwen2.clone(), Adapter::new(&qwen2, 4, "qwen2")),
        ("qwen3_moe with an adapter for each expert", moe.clone(), each_expert.with(json!({"lora_dropout": 0.0}))),
        ("qwen3_moe with stacked adapters", moe, stacked),
        ("lora", base.clone(), plain()),
        ("rslora", base.clone(), plain().with(json!({"use_rslora": true, "target_modules": "all-linear"}))),
        ("patterns", base.clone(), patterns),
        (
            "some layers",
            base.clone(),
            some_layers.with(json!({"layers_to_transform": 1, "exclude_modules": ["k_proj"]})),
        ),
        ("embeddings", base.clone(), embeddings.clone()),
        ("tied embeddings", tied.clone(), embeddings),
        ("dora", base.clone(), dora),
        ("saved modules", tied, saved.with(json!({"modules_to_save": ["lm_head", "model.norm"]}))),
    ]
}

/// Runs our back end, and the reference too unless the case needs what candle's Llama lacks.
#[track_caller]
fn assert_parity(sandbox: &Sandbox, case: &str, prompts: &[&str], arguments: &[&str]) {
    let has_reference =
        !case.ends_with("scaling") && !["head_dim", "mistral", "qwen"].iter().any(|own| case.starts_with(own));
    for backend in [""].into_iter().chain(has_reference.then_some("reference")) {
        let ran = sandbox.greedy_command(prompts, arguments).env("EXLONG_GEN_BACKEND", backend).run().success();
        assert_eq!(ran.stderr.contains("(reference)"), !backend.is_empty(), "{}", ran.stderr);
        assert_eq!(sandbox.generated(), expected(case), "{case} {backend}");
    }
}

#[test]
fn smol_lm() {
    assert_parity(&Sandbox::with_real_hub(), "SmolLM2", &SMOL_LM_PROMPTS, &["--model", "tiny"]);
}

#[test]
fn smol_lm_with_an_adapter() {
    let sandbox = Sandbox::with_real_hub();
    sandbox.write_folder("adapter", &smol_lm_adapter());
    assert_parity(&sandbox, "SmolLM2 with an adapter", &SMOL_LM_PROMPTS, &["--model", "tiny", "--adapter", "adapter"]);
}

#[test]
fn the_default_preset_on_a_miniature_of_code_llama() {
    let sandbox = Sandbox::with_hub(&MockHub::with_exlong());
    assert_parity(&sandbox, "no-etest-name", &PROMPTS, &[]);
    let named = ["--model", "exlong-7b", "--adapter", "EngineeringSoftware/exLong@with-etest-name"];
    assert_eq!(sandbox.greedy(&named), expected("with-etest-name"));
    assert_eq!(sandbox.greedy(&["--adapter", "none"]), expected("CodeLlama"));
}

#[test]
fn every_kind_of_checkpoint() {
    for (case, checkpoint) in checkpoints() {
        let sandbox = Sandbox::new();
        sandbox.write_folder("model", &checkpoint.files());
        assert_parity(&sandbox, case, &PROMPTS, &["--model", "model"]);
    }
}

#[test]
fn every_kind_of_adapter_and_its_merge() {
    for (case, base, adapter) in adapters() {
        let sandbox = Sandbox::new();
        sandbox.write_folder("model", &base.files());
        sandbox.write_folder("adapter", &adapter.files());
        assert_parity(&sandbox, case, &PROMPTS, &["--model", "model", "--adapter", "adapter"]);
        sandbox
            .run(&["merge", "-o", "merged", "--model", "model", "--adapter", "adapter", "--precision", "f32"])
            .success();
        assert_eq!(sandbox.greedy(&["--model", "merged"]), expected(case), "{case}, merged");
    }
}

#[test]
fn the_reference_draws_the_same_samples_as_our_kernels() {
    let sandbox = Sandbox::new();
    sandbox.write_folder("model", &Checkpoint::tiny().files());
    sandbox.write("in.jsonl", json!({"prompt": PROMPTS[1]}).to_string());
    let flags = "--model model --device cpu --precision f32 --temperature 0.9 --top-k 40 --top-p 0.8 --samples 3";
    let [ours, reference] = ["", "reference"].map(|backend| {
        let mut batch =
            sandbox.command(&["batch", "in.jsonl", "-o", "out.jsonl", "--overwrite", "--max-new-tokens", "24"]);
        batch.args(flags.split(' ')).env("EXLONG_GEN_BACKEND", backend).run().success();
        serde_json::from_slice::<Value>(&std::fs::read(sandbox.path("out.jsonl")).unwrap()).unwrap()
    });
    assert_eq!(ours, reference);
    assert_ne!(ours["outputs"][0], ours["outputs"][1]);
}

#[test]
#[ignore = "not a test: tests/parity/record.py runs it to get the models that it records"]
fn write_inputs() {
    let root = std::path::PathBuf::from(std::env::var_os("PARITY_INPUTS").expect("record.py sets PARITY_INPUTS"));
    let write = |folder: String, files: &Files| {
        std::fs::create_dir_all(root.join(&folder)).unwrap();
        files.iter().for_each(|(name, content)| std::fs::write(root.join(&folder).join(name), content).unwrap());
        root.join(folder)
    };
    let [code_llama, unnamed, named] = EXLONG_FILES.clone();
    let mut miniatures = vec![
        ("CodeLlama", code_llama.clone(), None),
        ("no-etest-name", code_llama.clone(), Some(unnamed)),
        ("with-etest-name", code_llama, Some(named)),
    ];
    miniatures.extend(checkpoints().into_iter().map(|(case, base)| (case, base.files(), None)));
    miniatures.extend(adapters().into_iter().map(|(case, base, adapter)| (case, base.files(), Some(adapter.files()))));
    let adapter = write("SmolLM2".into(), &smol_lm_adapter());
    let mut cases = vec![
        json!({"name": "SmolLM2", "model": SMOL_LM, "adapter": null, "prompts": SMOL_LM_PROMPTS}),
        json!({"name": "SmolLM2 with an adapter", "model": SMOL_LM, "adapter": adapter, "prompts": SMOL_LM_PROMPTS}),
    ];
    for (case, model, adapter) in miniatures {
        let adapter = adapter.map(|files| write(format!("{case}/adapter"), &files));
        cases.push(json!({"name": case, "model": write(format!("{case}/model"), &model), "adapter": adapter, "prompts": PROMPTS}));
    }
    let manifest = json!({"new_tokens": NEW_TOKENS, "cases": cases, "binary": env!("CARGO_BIN_EXE_exlong-gen")});
    std::fs::write(root.join("manifest.json"), manifest.to_string()).unwrap();
}
