//! `train`, on miniatures unless a test says otherwise.

mod adapter;
mod input;
mod parity;
mod resume;

use std::process::Command;

use safetensors::SafeTensors;
use serde_json::{Value, json};

use crate::support::checkpoint::Checkpoint;
use crate::support::{Ran, Run, Sandbox};

const ADAPTER: &str = "adapter_model.safetensors";
const PAIRS: [(&str, &str); 3] = [
    ("if (n < 0) throw new IllegalArgumentException();\n", "factorial(-1);"),
    ("if (name == null) throw new NullPointerException(\"name\");\n", "new Account(null, 1);"),
    ("if (items.isEmpty())\n", "stack.pop(); // nothing was pushed"),
];

fn rows(pairs: &[(&str, &str)]) -> String {
    pairs
        .iter()
        .map(|(instruction, output)| format!("{}\n", json!({"instruction": instruction, "output": output})))
        .collect()
}

/// With `model`, `rows.jsonl` and `recipe.toml`.
fn prepared(recipe: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write_folder("model", &Checkpoint::tiny().files());
    sandbox.write("rows.jsonl", rows(&PAIRS));
    sandbox.write("recipe.toml", recipe);
    sandbox
}

fn command(sandbox: &Sandbox, words: &str) -> Command {
    let mut command = sandbox.command(&["train", "--config", "recipe.toml", "--json"]);
    command.args(words.split(' '));
    if !words.contains("--threads") {
        command.args(["--threads", "1"]);
    }
    command
}

fn train(sandbox: &Sandbox, words: &str) -> Ran {
    command(sandbox, words).run()
}

fn numbers(rows: &[Value], key: &str) -> Vec<f64> {
    rows.iter().filter_map(|row| row[key].as_f64()).collect()
}

/// Of a run of one step with no clipping, where Adam's running mean is a tenth of it.
fn first_gradient(sandbox: &Sandbox, folder: &str) -> Vec<f64> {
    let bytes = std::fs::read(sandbox.path(folder).join("checkpoint.safetensors")).unwrap();
    let mean = SafeTensors::deserialize(&bytes).unwrap().tensor("gradient_mean").unwrap();
    mean.data().as_chunks().0.iter().map(|&word| 10.0 * f64::from(f32::from_le_bytes(word))).collect()
}

fn relative_error(found: &[f64], expected: &[f64]) -> f64 {
    assert_eq!(found.len(), expected.len());
    let squares: f64 = found.iter().zip(expected).map(|(found, expected)| (found - expected).powi(2)).sum();
    (squares / expected.iter().map(|value| value * value).sum::<f64>()).sqrt()
}

#[test]
fn a_trained_adapter_gives_the_answers_and_then_stops() {
    let sandbox = prepared("rank = 8\nlearning_rate = 0.01\nsteps = 120");
    train(&sandbox, "rows.jsonl -o out --model model").success();
    let flags = ["batch", "rows.jsonl", "--model", "model", "--adapter", "out", "--temperature", "0", "--threads", "1"];
    for (row, (_, answer)) in sandbox.run(&flags).success().rows().iter().zip(PAIRS) {
        assert_eq!((&row["outputs"][0]["text"], &row["outputs"][0]["finish"]), (&json!(answer), &json!("eos")));
    }
    let settings = std::fs::read_to_string(sandbox.path("out/exlong-gen.toml")).unwrap();
    assert!(settings.contains("scaffold = false"), "{settings}");
}

#[test]
fn bench_gives_the_loss_that_training_starts_from_and_sees_what_an_adapter_has_learnt() {
    let sandbox = prepared("rank = 8\nlearning_rate = 0.01\nsteps = 40\ndropout = 0");
    let steps = train(&sandbox, "rows.jsonl -o out --model model --precision f32").success().rows();
    let loss = |adapter, precision| {
        let flags = ["bench", "--json", "--loss", "rows.jsonl", "--model", "model", "--precision", precision];
        let report = sandbox.run(&[&flags[..], &["--adapter", adapter]].concat()).success().rows().remove(0);
        assert_eq!(report["rows"].as_array().unwrap().len(), PAIRS.len());
        report["loss"].as_f64().unwrap()
    };
    let (base, exact) = (loss("none", "f32"), loss("out", "f32"));
    assert!((base - numbers(&steps, "loss")[0]).abs() < 1e-3 && exact < base / 2.0, "{base} and {exact}");
    assert!(base - loss("out", "q4") > 0.9 * (base - exact));
    sandbox.write("rows.jsonl", rows(&[("a", "")]));
    sandbox.run(&["bench", "--loss", "rows.jsonl", "--model", "model"]).failure(2, &["rows.jsonl", "`output`"]);
}

#[test]
fn a_pattern_leaves_a_loss_only_on_its_choices() {
    let sandbox = prepared("steps = 1");
    let loss = |name: &str, output: &str, pattern: &str| {
        sandbox.write(name, json!({"instruction": "Choose.", "output": output, "pattern": pattern}).to_string());
        train(&sandbox, &format!("{name} -o {name}-out --model model --precision f32"))
    };
    let cases = [("1", "1;", "[12];"), ("forced", "1; // as ever", "[12]; // as ever"), ("wide", "1;", "[0-9];")];
    let [plain, forced, wide] =
        cases.map(|(name, output, pattern)| numbers(&loss(name, output, pattern).success().rows(), "loss")[0]);
    assert!(plain > 0.0 && plain == forced && plain < wide, "{plain} {forced} {wide}");
    assert!(std::fs::read_to_string(sandbox.path("1-out/exlong-gen.toml")).unwrap().contains("brief = true"));
    loss("3", "int n = 3;", "int n = [12];").failure(2, &["`pattern` of the row '0'", "does not match"]);
}

#[test]
fn an_alternative_does_not_compete_where_it_first_differs() {
    let sandbox = prepared("steps = 1");
    let loss = |name: &str, pattern: &str, alternatives: &[&str]| {
        let row =
            json!({"instruction": "Choose.", "output": "1, 1;", "pattern": pattern, "alternatives": alternatives});
        sandbox.write(name, row.to_string());
        let run = train(&sandbox, &format!("{name} -o {name}-out --model model --precision f32")).success();
        numbers(&run.rows(), "loss")[0]
    };
    let spared = loss("spared", "[123], [123];", &["3, 2;"]);
    assert!(spared < loss("all", "[123], [123];", &[]));
    assert_eq!(spared, loss("first", "[123], [123];", &["3, 1;"]));
    assert!(loss("both", "[123], [123];", &["3, 1;", "1, 2;"]) < spared);
}
