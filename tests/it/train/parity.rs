//! Gradients and losses equal those of PyTorch and PEFT, which `tests/parity/record_training.py` recorded.

use serde_json::{Value, json};

use super::{PAIRS, command, first_gradient, numbers, prepared, relative_error, rows};
use crate::parity::{SMOL_LM, smol_lm_adapter};
use crate::support::adapter::Adapter;
use crate::support::checkpoint::Checkpoint;
use crate::support::{Files, Run, Sandbox};

const RECORDED: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/parity/training.json");
const SCHEDULE: &str = "rank = 4\nalpha = 2\nlearning_rate = 0.0003\nwarmup_steps = 3\nweight_decay = 0.1\n";

struct Case {
    name: &'static str,
    /// None for the real SmolLM2-135M.
    model: Option<Checkpoint>,
    start: Files,
    recipe: &'static str,
}

fn cases() -> [Case; 5] {
    let tiny = Checkpoint::tiny();
    let odd = json!({"num_hidden_layers": 3, "num_attention_heads": 4, "num_key_value_heads": 2, "head_dim": 24,
                     "intermediate_size": 100, "vocab_size": 33000, "tie_word_embeddings": true});
    let odd = Checkpoint::tiny().with(odd);
    let some = Adapter::new(&odd, 4, "some")
        .with(json!({"layers_to_transform": [1, 2], "target_modules": ["k_proj", "up_proj"]}));
    let some =
        ["layers.0.", "q_proj", "v_proj", "o_proj", "gate_proj", "down_proj"].into_iter().fold(some, Adapter::without);
    let of_family =
        |name, model| Case { name, start: Adapter::new(&model, 4, "all").files(), model: Some(model), recipe: "" };
    let windows = json!({"use_sliding_window": true, "sliding_window": 5, "max_window_layers": 1});
    let yarn = json!({"rope_scaling": {"rope_type": "yarn", "factor": 4.0, "original_max_position_embeddings": 4096}});
    [
        Case { name: "miniature", start: Adapter::new(&tiny, 4, "all").files(), model: Some(tiny), recipe: "" },
        Case {
            name: "odd sizes and some layers",
            model: Some(odd),
            start: some.files(),
            recipe: "first_layer = 1\ntargets = ['k_proj', 'up_proj']\n",
        },
        Case { name: "SmolLM2", model: None, start: smol_lm_adapter(), recipe: "" },
        of_family("biases and a window", Checkpoint::family("qwen2").with(windows)),
        of_family("norms of heads and yarn", Checkpoint::family("qwen3").with(yarn)),
    ]
}

impl Case {
    fn files(&self) -> Files {
        let folders =
            [("model", self.model.iter().flat_map(Checkpoint::files).collect()), ("start", self.start.clone())];
        let within = |(folder, files): (&'static str, Files)| {
            files.into_iter().map(move |(name, bytes)| (format!("{folder}/{name}"), bytes))
        };
        let recipe = format!("{SCHEDULE}{}dropout = 0\n", self.recipe);
        let own = [("rows.jsonl".into(), rows(&PAIRS).into()), ("recipe.toml".into(), recipe.into())];
        folders.into_iter().flat_map(within).chain(own).collect()
    }

    fn model(&self) -> &str {
        if self.model.is_some() { "model" } else { SMOL_LM }
    }
}

fn floats(values: &Value) -> Vec<f64> {
    serde_json::from_value(values.clone()).unwrap()
}

fn assert_parity(case: &Case, backend: &str) {
    let recorded: Value = serde_json::from_slice(&std::fs::read(RECORDED).unwrap()).unwrap();
    let (expected, sandbox) = (&recorded["cases"][case.name], Sandbox::with_real_hub());
    sandbox.write_folder(".", &case.files());
    let run = |more: &str| {
        let words = format!("rows.jsonl --model {} --adapter start --precision f32 --device cpu {more}", case.model());
        let ran = command(&sandbox, &words).env("EXLONG_GEN_BACKEND", backend).run().success();
        assert_eq!(ran.stderr.contains("candle"), !backend.is_empty(), "{}", ran.stderr);
        ran.rows()
    };
    let history = run("--steps 20 -o twenty --validation rows.jsonl");
    for (key, tolerance) in
        [("loss", 1e-4), ("validation_loss", 1e-4), ("gradient_norm", 1e-3), ("learning_rate", 1e-9)]
    {
        let (found, expected) = (&numbers(&history, key), floats(&expected[key]));
        // Step 0 only validates.
        let found = &found[found.len() - expected.len()..];
        let is_close = |(found, expected): (&f64, &f64)| (found - expected).abs() <= tolerance * expected;
        assert!(
            found.iter().zip(&expected).all(is_close),
            "{} {backend} {key}: {found:?}, not {expected:?}",
            case.name
        );
    }

    sandbox.write("recipe.toml", format!("{SCHEDULE}{}dropout = 0\nclip = 0", case.recipe));
    run("--steps 1 -o one");
    let mut gradient = first_gradient(&sandbox, "one").into_iter();
    for (number, tensor) in expected["gradients"].as_array().unwrap().iter().map(floats).enumerate() {
        let (own, [length, along]) = (gradient.by_ref().take(tensor[0] as usize), [tensor[1], tensor[2]]);
        let sums = own.zip(0..).fold([0.0; 2], |[squares, along], (value, at)| {
            [squares + value * value, along + value * f64::from(at).sin()]
        });
        let error = (sums[0].sqrt() - length).abs().max((sums[1] - along).abs());
        assert!(error < 1e-3 * length, "{} {backend}, tensor {number}: off by {error} of {length}", case.name);
    }
    assert_eq!(gradient.len(), 0);
}

#[test]
fn miniatures_on_our_kernels_and_on_candle() {
    for case in cases().iter().filter(|case| case.model.is_some()) {
        ["", "reference"].into_iter().for_each(|backend| assert_parity(case, backend));
    }
}

#[test]
fn smol_lm() {
    assert_parity(&cases()[2], "");
}

/// Dropout cannot be compared with PyTorch's, whose masks differ.
#[test]
fn every_way_to_the_gradient_agrees_under_dropout() {
    let sandbox = prepared("");
    sandbox.write_folder("start", &Adapter::new(&Checkpoint::tiny(), 4, "all").files());
    let mut runs = 0;
    let mut gradient = |recipe: &str, backend: &str, flags: &str| {
        runs += 1;
        sandbox.write("recipe.toml", format!("{SCHEDULE}steps = 1\nclip = 0\n{recipe}"));
        let words = format!("rows.jsonl -o {runs} --model model --adapter start --device cpu --precision {flags}");
        command(&sandbox, &words).env("EXLONG_GEN_BACKEND", backend).run().success();
        first_gradient(&sandbox, &runs.to_string())
    };
    let (kept, recomputed) = ("gradient_checkpointing = false", "gradient_checkpointing = true");
    let exact = gradient(kept, "", "f32");
    assert_eq!(gradient(recomputed, "", "f32 --threads 3"), exact);
    assert!(relative_error(&gradient("dropout = 0", "", "f32"), &exact) > 0.1);
    let others = [(kept, "reference", "f32", 1e-5), (recomputed, "reference", "f32", 1e-5), (kept, "", "bf16", 1e-5)];
    for (recipe, backend, precision, bound) in
        others.into_iter().chain([(kept, "reference", "bf16", 0.06), (kept, "", "q8", 0.15), (kept, "", "q4", 0.6)])
    {
        let error = relative_error(&gradient(recipe, backend, precision), &exact);
        assert!(error < bound, "{recipe} {backend} {precision}: {error}");
    }
}

#[test]
#[ignore = "writes the inputs of tests/parity/record_training.py"]
fn write_inputs() {
    let root = std::path::PathBuf::from(std::env::var_os("PARITY_INPUTS").expect("the script sets PARITY_INPUTS"));
    for case in cases() {
        for (name, bytes) in case.files() {
            let path = root.join(case.name).join(name);
            std::fs::create_dir_all(path.parent().unwrap()).unwrap();
            std::fs::write(path, bytes).unwrap();
        }
    }
    let models: serde_json::Map<_, _> = cases().iter().map(|case| (case.name.into(), case.model().into())).collect();
    let manifest = json!({"models": models, "binary": env!("CARGO_BIN_EXE_exlong-gen")});
    std::fs::write(root.join("manifest.json"), manifest.to_string()).unwrap();
}
