//! Files that an earlier release wrote must open and go on. `tests/data/released/README.md` says how they were made.

use std::path::Path;
use std::time::{Duration, UNIX_EPOCH};

use serde_json::Value;

use crate::support::checkpoint::Checkpoint;
use crate::support::{Ran, Run, Sandbox};

const MODEL: &str = "--model model --device cpu --precision f32 --threads 1";

/// With those files, and the model that they were made with.
fn released() -> Sandbox {
    let (sandbox, data) = (Sandbox::new(), Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/data/released/335b536"));
    for file in ignore::Walk::new(&data).flatten().filter(|entry| entry.path().is_file()) {
        sandbox.write(file.path().strip_prefix(&data).unwrap().to_str().unwrap(), std::fs::read(file.path()).unwrap());
    }
    sandbox.write_folder("model", &Checkpoint::tiny().files());
    // A checkpoint knows a model in a folder by its time too.
    let weights = std::fs::File::options().write(true).open(sandbox.path("model/model.safetensors")).unwrap();
    weights.set_modified(UNIX_EPOCH + Duration::from_secs(1_700_000_000)).unwrap();
    sandbox
}

fn run(sandbox: &Sandbox, line: &str) -> Ran {
    sandbox.command(&line.split(' ').collect::<Vec<_>>()).run()
}

fn read(sandbox: &Sandbox, name: &str) -> String {
    std::fs::read_to_string(sandbox.path(name)).unwrap()
}

#[test]
fn a_batch_goes_on_from_its_journal_with_its_adapter_and_its_settings() {
    let sandbox = released();
    let joined = run(&sandbox, "join out.jsonl --partial").failure(1, &["2 of 4 rows are missing"]);
    assert!(read(&sandbox, "whole.jsonl").starts_with(&joined.stdout) && joined.rows().len() == 2);
    let batch = format!("batch rows.jsonl -o out.jsonl --config decoding.toml --adapter adapter {MODEL}");
    assert!(run(&sandbox, &batch).success().stderr.contains("going on from 2 of 4 rows"));
    assert_eq!(read(&sandbox, "out.jsonl"), read(&sandbox, "whole.jsonl"));
}

#[test]
fn training_goes_on_from_its_checkpoint_with_its_recipe_and_its_mined_rows() {
    let sandbox = released();
    let (before, train) = (read(&sandbox, "adapter/history.jsonl"), "train rows.jsonl --config recipe.toml --json");
    let steps = run(&sandbox, &format!("{train} -o adapter {MODEL}")).success().rows();
    assert_eq!(steps[0]["step"], before.lines().count() + 1);
    assert!(read(&sandbox, "adapter/history.jsonl").starts_with(&before[..30]));

    let unbroken: Value = serde_json::from_str(&read(&sandbox, "last-step.json")).unwrap();
    let [loss, wanted] = [steps.last().unwrap(), &unbroken].map(|step| step["loss"].as_f64().unwrap());
    assert!((loss - wanted).abs() < 1e-3, "{loss} is not {wanted}");
}

#[test]
fn results_without_a_reason_code_are_scored_as_they_were() {
    let ran = run(&released(), "eval results.jsonl --no-verify");
    assert!(ran.stderr.contains("leaving out 5 throws that had a test already"), "{}", ran.stderr);
}
