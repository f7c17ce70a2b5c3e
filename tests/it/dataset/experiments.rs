//! Each file of configs/experiments, on a miniature model and miniature sets.
#![cfg(unix)]

use super::importing::write_raw_set;
use super::{bank, read_rows, run, text};
use crate::support::Run;
use crate::support::jars::JUNIT4;

const FOLDER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/configs/experiments");
const VARIABLES: [(&str, &str); 9] = [
    ("EXLONG_GEN", env!("CARGO_BIN_EXE_exlong-gen")),
    ("SETS", "sets"),
    ("CHECKOUTS", "checkouts"),
    ("MODEL_7B", "model"),
    ("MODEL_13B", "model"),
    ("TRAIN_WITH_NAME", "named.jsonl"),
    ("TRAIN_NO_NAME", "unnamed.jsonl"),
    ("TRAIN_FLAGS", "--steps 1 --rank 2 --threads 1"),
    ("BATCH_FLAGS", "--max-new-tokens 4 --threads 1"),
];

#[test]
fn every_experiment_trains_generates_and_scores() {
    let sandbox = bank();
    for set in ["rq1-eval", "netest-diversity", "rq2"] {
        write_raw_set(&sandbox, &format!("sets/{set}"), set == "rq2");
    }
    run(&sandbox, "mine --import sets/rq1-eval --model model --with-name -o named.jsonl").success();
    run(&sandbox, "mine --import sets/rq1-eval --model model -o unnamed.jsonl").success();
    let experiments = [
        ("machine-view", "exLong"),
        ("method-only", "full,method-only"),
        ("no-guard", "full,no-guard"),
        ("no-name", "exLong"),
        ("no-stack", "full,no-stack"),
        ("related-tests", "same,different"),
        ("sizes", "7b full,7b method-only,13b full,13b method-only"),
        ("with-name", "exLong"),
    ];
    assert_eq!(std::fs::read_dir(FOLDER).unwrap().count(), experiments.len() + 1);
    for (name, columns) in experiments {
        // The machine view has no metric that needs no JVM.
        let checking = if name == "machine-view" { vec!["--classpath", JUNIT4.as_str()] } else { vec!["--no-verify"] };
        sandbox.program(format!("{FOLDER}/{name}.sh")).envs(VARIABLES).args(checking).run().success();
        let summaries = read_rows(&sandbox.path(&format!("experiments/{name}/summary.jsonl")));
        assert_eq!(Vec::from_iter(summaries.iter().map(|row| text(row, "run"))).join(","), columns);
    }
    let given = [("ADAPTER_WITH_NAME", "experiments/adapters/7b-with-name-no-stack"), ("OUT", "again")];
    sandbox.program(format!("{FOLDER}/with-name.sh")).envs(VARIABLES).envs(given).arg("--no-verify").run().success();
    assert!(sandbox.path("again/with-name/table.md").exists() && !sandbox.path("again/adapters").exists());
    let adapters =
        sandbox.list("experiments/adapters").into_iter().filter(|file| file.ends_with("adapter_config.json"));
    assert_eq!(adapters.count(), 7);
    let ablated = read_rows(&sandbox.path("experiments/rows/train-7b-with-name-no-guard.jsonl")).remove(0);
    assert!(
        text(&ablated, "instruction").contains("'testClosed'") && !text(&ablated, "instruction").contains("condition")
    );
}
