//! The CUDA back end with no GPU: the real NVRTC compiles its kernels, and the emulated device runs them.

use std::path::Path;
use std::process::Command;

use candle_core::quantized::GgmlDType;
use exlong_kernels::cuda::reference::worst_error;
use serde_json::{Value, json};

use crate::support::adapter::Adapter;
use crate::support::checkpoint::Checkpoint;
use crate::support::gguf::Gguf;
use crate::support::{Ran, Run, Sandbox};

const MODEL: [&str; 4] = ["--model", "model", "--adapter", "adapter"];

fn with_model() -> Sandbox {
    let checkpoint = Checkpoint::tiny().with(json!({"num_attention_heads": 3, "hidden_size": 192, "vocab_size": 500}));
    let sandbox = Sandbox::new();
    sandbox.write_folder("model", &checkpoint.files());
    sandbox.write_folder("adapter", &Adapter::new(&checkpoint, 32, "cuda").files());
    sandbox
}

fn bench<'a>(more: &[&'a str]) -> Vec<&'a str> {
    [&["bench", "--json", "--prompt-tokens", "3", "--new-tokens", "1", "--repeats", "1"], &MODEL[..], more].concat()
}

fn kernel_of(ran: &Ran) -> String {
    ran.rows()[0]["kernel"].as_str().unwrap().to_owned()
}

fn plant<'a>(command: &'a mut Command, file: &str, from: &str, to: &str) -> &'a mut Command {
    command.envs([("EMULATOR_FAULT_IN", file), ("EMULATOR_FAULT_FROM", from), ("EMULATOR_FAULT_TO", to)])
}

#[test]
fn nvrtc_from_a_pip_wheel_compiles_every_kernel_for_ampere_and_hopper() {
    let site = Path::new(env!("CARGO_TARGET_TMPDIR")).join("nvrtc-13.0.88");
    if !site.join("nvidia").exists() {
        let install = ["-m", "pip", "install", "-q", "--no-deps", "nvidia-cuda-nvrtc==13.0.88", "--target"];
        Command::new("python3").args(install).arg(&site).run().success();
    }
    let sandbox = Sandbox::new();
    let compile = |(heads, precision, capabilities)| {
        let mut command = sandbox.command(&["check-gpu", "--json", "--compile-for", capabilities, "--heads", heads]);
        command.args(["--precision", precision]).env("PYTHONPATH", &site).run().success().rows()
    };
    let rows = [("128x1", "fp8", "89"), ("64x3", "bf16", "80,90"), ("128x8+", "q4", "80,90")].map(compile).concat();
    assert_eq!(rows.len(), 5);
    assert!(rows.iter().all(|row| row["bytes"].as_u64().unwrap() > 100_000), "{rows:?}");

    let mut command = sandbox.command(&["check-gpu", "--compile-for", "999"]);
    command.env("PYTHONPATH", &site).run().failure(3, &["sm_999", "at least as recent as the card"]);

    // The emulated one is first on the loader's path. It is too old for the driver, or else for the card.
    for (version, capability) in [("11", "80"), ("12", "120")] {
        let arguments = ["check-gpu", "--json", "--compile-for", capability, "--heads", "64x3", "--precision", "bf16"];
        let mut command = sandbox.with_libraries(&["nvrtc"], &arguments);
        let ran = command.env("EMULATOR_NVRTC", version).env("CUDA_HOME", site.join("nvidia/cu13")).run().success();
        assert!(ran.rows()[0]["bytes"].as_u64().unwrap() > 100_000, "{}", ran.stdout);
    }
}

#[test]
fn every_kernel_and_the_whole_model_match_their_references() {
    let sandbox = Sandbox::new();
    let mut checked = String::new();
    for (heads, precision, capability) in
        [("128x1", "q4", "90"), ("64x3", "bf16", "80"), ("64x7+", "q8", "90"), ("64x3", "fp8", "89")]
    {
        let mut command = sandbox.on_gpu(&["check-gpu", "--heads", heads, "--precision", precision]);
        let ran = command.env("EMULATOR_CAPABILITY", capability).run();
        assert_eq!(ran.code, Some(0), "{}{}", ran.stdout, ran.stderr);
        checked += &ran.stdout;
    }
    let sources = exlong_kernels::cuda::MODULES.map(|source| source.text).concat();
    for name in sources.split("KERNEL(").skip(1).map(|rest| rest.split([',', '#']).next().unwrap()) {
        assert!(checked.contains(name), "{name} was never checked");
    }
    assert!(checked.contains("the whole model") && checked.contains("a replayed graph"));
}

#[test]
fn our_kernels_can_be_checked_where_cublas_is_absent() {
    let flags = ["check-gpu", "--heads", "64x3", "--precision", "bf16", "--without-cublas"];
    let ran = Sandbox::new().with_libraries(&["cuda", "nvrtc"], &flags).run().success();
    assert!(ran.stdout.contains("rope_store") && !ran.stdout.contains("cuBLAS"), "{}", ran.stdout);
}

/// Each fault is the kernel to blame, a file, a piece of it, and what to put in its place.
fn assert_found([heads, precision]: [&str; 2], faults: &[[&str; 4]]) {
    for &[kernel, file, from, to] in faults {
        let sandbox = Sandbox::new();
        let mut command = sandbox.on_gpu(&["check-gpu", "--heads", heads, "--precision", precision]);
        let ran = plant(&mut command, file, from, to).run();
        let blamed = match ran.code {
            Some(1) => ran.stdout.lines().find(|line| line.ends_with("FAILED")).unwrap(),
            Some(70) => &ran.stderr,
            _ => panic!("'{from}' as '{to}' went unnoticed: {ran:?}"),
        };
        assert!(blamed.contains(kernel), "'{from}' as '{to}' should blame {kernel}: {blamed}");
    }
}

#[test]
fn a_fault_in_a_weight_or_row_kernel_is_found() {
    assert_found(
        ["64x3", "q8"],
        &[
            ["merge_lora", "weights.cu", "fmaf(scale, change", "fmaf(1.0f, change"],
            ["unpack", "weights.cu", "scales[vector * COUNT / SCALE_GROUP]", "scales[vector / 4]"],
            ["embed", "rows.cu", "(float)positions[row]", "(float)row"],
            ["add_norm", "rows.cu", "*= gain[i] * scale", "*= scale"],
            ["rope_store", "rows.cu", "if (!heads.is_value(head))", "if (true)"],
            ["swiglu", "rows.cu", "load8(up, gates + ffn)", "load8(up, gates)"],
            ["gather_rows", "rows.cu", "(u64)kept[blockIdx.x]", "(u64)blockIdx.x"],
            ["copy_blocks", "rows.cu", "kv_heads * 2 * PAGE", "kv_heads * PAGE"],
        ],
    );
}

#[test]
fn a_fault_in_a_product_is_found() {
    assert_found(
        ["64x3", "bf16"],
        &[
            ["product_qkv_16", "product.cu", "slot = slots[row];", "slot = slots[0];"],
            ["product_residual_16", "product.cu", "sum_over<8>(after.x", "sum_over<4>(after.x"],
            ["product_swiglu_16", "product.cu", "gated(gate, up)", "gated(up, gate)"],
            ["product_logits_16", "product.cu", "float2{first, second};", "float2{second, first};"],
            ["product_qkv_8", "product.cu", "wait_for_copies<DEPTH - 1>", "wait_for_copies<DEPTH - TILES + 1>"],
            ["", "cuBLAS", "", ""],
            ["graph", "graphs", "", ""],
        ],
    );
}

#[test]
fn a_fault_in_attention_or_sampling_is_found() {
    assert_found(
        ["64x3", "bf16"],
        &[
            ["attend_prefill", "attention.cu", "lane / 4 - first_key)", "lane / 4 - first_key + 1)"],
            ["attend_prefill", "attention.cu", "work += gridDim.x", "work += 2"],
            ["attend_decode", "attention.cu", "wait_for_copies<STAGES>();\n    __syncthreads();", ""],
            ["join_splits", "attention.cu", "total * shrink + weight", "total + weight"],
            ["sample", "sample.cu", "histogram, draw.top_k,", "histogram, draw.top_k + 3,"],
            ["sample", "sample.cu", "draw.top_p * whole", "draw.top_p * whole * 1.3f"],
            ["verify_drafts", "sample.cu", "draws[at].draft == NONE ?", "at < own || draws[at].draft == NONE ?"],
        ],
    );
}

#[test]
fn a_fault_in_a_window_a_head_norm_or_an_expert_is_found() {
    assert_found(
        ["64x7+", "q8"],
        &[
            ["attend_prefill", "attention.cu", "position + 1 - reach", "position - reach"],
            ["rope_store", "rows.cu", "? 0 : HEAD_DIM", "? 0 : 0"],
            ["choose_experts", "experts.cu", "|| !renormalised", ""],
            ["sum_experts", "experts.cu", "fmaf(shares[choice]", "fmaf(0.5f"],
        ],
    );
}

#[test]
fn a_fault_in_an_fp8_scale_or_layout_is_found() {
    assert_found(
        ["64x3", "fp8"],
        &[
            ["rope_store", "rows.cu", "scale_of(scales, row);", "scale_of(scales, 0);"],
            ["attend_prefill", "attention.cu", "0, 0x3120", "0, 0x3210"],
        ],
    );
}

#[test]
fn fp8_is_refused_where_it_cannot_run_or_would_ruin_the_keys() {
    let (sandbox, fp8) = (with_model(), bench(&["--precision", "fp8"]));
    sandbox.on_gpu(&fp8).env("EMULATOR_CAPABILITY", "86").run().failure(3, &["capability 8.9", "--precision bf16"]);
    sandbox.on_gpu(&fp8).env("EMULATOR_CARDS", "0").run().failure(3, &["no NVIDIA GPU", "--precision q8"]);
    sandbox.on_gpu(&fp8).args(["--device", "cpu"]).run().failure(2, &["CPU does not run fp8", "--precision q8"]);
    sandbox.write_folder("biased", &Checkpoint::family("qwen2").files());
    let flags = ["bench", "--model", "biased", "--precision", "fp8"];
    sandbox.on_gpu(&flags).run().failure(2, &["keys have a bias", "--precision bf16"]);
}

#[test]
fn the_emulator_stops_a_write_out_of_bounds() {
    assert_found(
        ["64x3", "bf16"],
        &[["bounds or misaligned in verify_drafts", "sample.cu", "verified[own] =", "verified[own + 99] ="]],
    );
}

#[test]
fn logits_match_the_reference_back_end() {
    let (sandbox, flags) = (with_model(), |more: [&'static str; 4]| [&MODEL[..], &more].concat());
    let mut reference = sandbox.command(&[]);
    reference.env("EXLONG_GEN_BACKEND", "reference");
    let expected = sandbox.logits(reference, &flags(["--device", "cpu", "--precision", "f32"]));
    assert_eq!(expected.len(), 6 * 500);
    for (precision, most) in [("bf16", 0.03), ("q8", 0.05)] {
        let actual = sandbox.logits(sandbox.on_gpu(&[]), &flags(["--device", "cuda", "--precision", precision]));
        let error = worst_error(&actual, &expected, 500);
        assert!(error < most, "{error} at {precision}");
    }
}

#[test]
fn both_devices_round_to_the_same_4_bits_and_the_card_keeps_them_for_its_next_start() {
    let keys = json!({"num_attention_heads": 3, "hidden_size": 192, "vocab_size": 500, "tie_word_embeddings": true});
    let (sandbox, checkpoint) = (Sandbox::new(), Checkpoint::tiny().with(keys));
    sandbox.write_folder("model", &checkpoint.files());
    sandbox.write_folder("adapter", &Adapter::new(&checkpoint, 32, "cuda").files());
    let [exact, on_cpu, on_card, again] =
        [["cpu", "f32"], ["cpu", "q4"], ["cuda", "q4"], ["cuda", "q4"]].map(|[device, precision]| {
            sandbox.logits(sandbox.on_gpu(&[]), &[&MODEL[..], &["--device", device, "--precision", precision]].concat())
        });
    let (between, rounding) = (worst_error(&on_card, &on_cpu, 500), worst_error(&on_cpu, &exact, 500));
    assert!(between < 0.4 * rounding && rounding < 0.4, "{between} and {rounding}");
    assert_eq!(on_card, again);
    assert_eq!(sandbox.list("cache/packed").iter().filter(|name| name.contains("q4blocks")).count(), 1);
}

/// The CPU's are those of transformers. Every expert is active, since rounding may swap two that nearly tie.
#[test]
fn a_quantised_mixture_of_experts_with_an_adapter_has_the_logits_of_the_cpu() {
    let keys = json!({"num_attention_heads": 7, "num_experts": 3, "num_experts_per_tok": 3});
    let (sandbox, checkpoint) = (Sandbox::new(), Checkpoint::family("qwen3_moe").with(keys));
    sandbox.write("model", Gguf::new(&checkpoint, |_| GgmlDType::Q5_0).bytes());
    sandbox.write_folder("adapter", &Adapter::new(&checkpoint, 4, "cuda").files());
    let [expected, actual] = [["cpu", "f32"], ["cuda", "q8"]].map(|[device, precision]| {
        sandbox.logits(sandbox.on_gpu(&[]), &[&MODEL[..], &["--device", device, "--precision", precision]].concat())
    });
    let error = worst_error(&actual, &expected, 1000);
    assert!(error < 0.08, "{error}");
}

#[test]
fn a_batch_runs_on_every_card_and_writes_what_one_card_would() {
    let sandbox = with_model();
    let prompts = (0..6).map(|n| json!({"prompt": format!("{n} int gcd(int a, int b) {{ return")}).to_string() + "\n");
    sandbox.write("in.jsonl", prompts.collect::<String>());
    let batch = |output: &str, cards: &str| {
        let settings = ["batch", "in.jsonl", "-o", output, "-v", "--max-new-tokens", "2", "--temperature", "0"];
        let ran = sandbox.on_gpu(&[&settings[..], &MODEL].concat()).env("EMULATOR_CARDS", cards).run().success();
        let rows = std::fs::read_to_string(sandbox.path(output)).unwrap();
        (
            ran.stderr,
            rows.lines().map(|row| serde_json::from_str::<Value>(row).unwrap()["outputs"].clone()).collect::<Vec<_>>(),
        )
    };
    let ((log, on_two), (_, on_one)) = (batch("two.jsonl", "2"), batch("one.jsonl", "1"));
    assert!(log.contains("GPU 0 runs the model") && log.contains("GPU 1 runs the model"), "{log}");
    assert_eq!(on_two.len(), 6);
    assert_eq!(on_two, on_one);
}

#[test]
fn a_card_is_checked_on_first_use_only() {
    let sandbox = with_model();
    let checks = |driver: &str| {
        let ran = sandbox.on_gpu(&bench(&["-v"])).env("EMULATOR_DRIVER", driver).run().success();
        assert_eq!(kernel_of(&ran), "cuda-sm_90");
        ran.stderr.contains("checked the kernels")
    };
    assert!(checks("13000"));
    for cubin in sandbox.list("cache/cuda").iter().filter(|name| name.ends_with(".cubin")) {
        sandbox.write(&format!("cache/cuda/{cubin}"), [7; 100]);
    }
    assert!(!checks("13000"));
    assert!(checks("13010"));
}

#[test]
fn a_wrong_kernel_is_named_and_never_used() {
    let sandbox = with_model();
    let ran =
        plant(&mut sandbox.on_gpu(&bench(&[])), "product.cu", "gated(gate, up)", "gated(up, gate)").run().success();
    assert!(ran.stderr.contains("product_swiglu_16 disagrees") && ran.stderr.contains("plainer"), "{}", ran.stderr);
    assert_eq!(kernel_of(&ran), "cuda-sm_90-plain");

    let sandbox = with_model();
    let run = |more| plant(&mut sandbox.on_gpu(&bench(more)), "rows.cu", "*= gain[i] * scale", "*= scale").run();
    let ran = run(&[]).success();
    assert!(ran.stderr.contains("add_norm disagrees") && ran.stderr.contains("using the CPU"), "{}", ran.stderr);
    assert_eq!(ran.rows()[0]["device"], "cpu");
    assert_eq!(run(&["--device", "cuda"]).failure(3, &["add_norm disagrees", "--device cpu"]).stdout, "");
}

#[test]
fn a_machine_that_will_not_do_gets_its_remedy() {
    let sandbox = with_model();
    for (variable, value, cause, remedy) in [
        ("EMULATOR_DRIVER", "11080", "supports CUDA 11.8", "driver 525"),
        ("EMULATOR_DRIVER", "12040", "cuBLAS 13 does not suit", "nvidia-cublas-cu12"),
        ("EMULATOR_NVRTC", "11", "NVRTC 11 does not suit", "nvidia-cuda-nvrtc==13"),
        ("EMULATOR_CARDS", "0", "no NVIDIA GPU", "CUDA_VISIBLE_DEVICES"),
        ("EMULATOR_CAPABILITY", "75", "compute capability 7.5", "Ampere"),
        ("EMULATOR_MEMORY_MIB", "200", "of GPU memory", "smaller model"),
    ] {
        let run = |more| sandbox.on_gpu(&bench(more)).env(variable, value).run();
        run(&["--device", "cuda"]).failure(3, &[cause, remedy, "--device cpu"]);
        let ran = run(&[]).success();
        let notices: Vec<_> = ran.stderr.lines().filter(|line| line.ends_with("using the CPU")).collect();
        assert!(matches!(notices[..], [line] if line.contains(cause) && line.contains(remedy)), "{}", ran.stderr);
        assert_eq!(ran.rows()[0]["device"], "cpu");
    }
    sandbox.on_gpu(&bench(&["--device", "cuda:3"])).run().failure(3, &["no GPU number 3", "cuda:0"]);
    sandbox.on_gpu(&bench(&["--device", "cuda", "--precision", "f32"])).run().failure(2, &["f32", "--device cpu"]);
}

/// A library that this machine really has would be found, so its case is passed over.
#[test]
fn a_missing_library_is_named() {
    let sandbox = with_model();
    let installed = |library: &str| {
        let listed = Command::new("sh").args(["-c", "PATH=$PATH:/sbin ldconfig -p"]).run().stdout;
        listed.contains(&format!("lib{library}.so"))
            || ["/usr/local/cuda", "/opt/cuda"].iter().any(|root| Path::new(root).exists())
    };
    for (missing, present, phrases) in [
        ("cuda", ["nvrtc", "cublas"], ["no NVIDIA driver", "525"]),
        ("nvrtc", ["cuda", "cublas"], ["NVRTC library was not found", "pip install"]),
        ("cublas", ["cuda", "nvrtc"], ["cuBLAS library was not found", "CUDA_HOME"]),
    ] {
        if !installed(missing) {
            let mut command = sandbox.with_libraries(&present, &bench(&["--device", "cuda"]));
            let bare =
                command.env("PATH", "").env_remove("CUDA_HOME").env_remove("CUDA_PATH").env_remove("CONDA_PREFIX");
            bare.run().failure(3, &[phrases[0], phrases[1], "--device cpu"]);
        }
    }
}
