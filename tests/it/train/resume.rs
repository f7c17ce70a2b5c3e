//! A run that is stopped in any way ends with the bytes of one that was not.

use std::io::{BufRead, BufReader};
use std::process::Stdio;

use serde_json::Value;

use super::{ADAPTER, command, numbers, prepared, train};
use crate::support::{Run, Sandbox};

const WORDS: &str = "rows.jsonl --model model --validation rows.jsonl -o";

fn read(sandbox: &Sandbox, folder: &str, name: &str) -> Vec<u8> {
    std::fs::read(sandbox.path(folder).join(name)).unwrap()
}

fn losses(sandbox: &Sandbox, folder: &str) -> Vec<f64> {
    let text = String::from_utf8(read(sandbox, folder, "history.jsonl")).unwrap();
    numbers(&text.lines().map(|line| serde_json::from_str(line).unwrap()).collect::<Vec<Value>>(), "loss")
}

#[cfg(unix)]
#[test]
fn kills_and_interrupts_change_nothing() {
    // Its lines overfill a pipe, so a run that nobody reads from cannot finish before the signal.
    const RECIPE: &str = "rank = 2\nbatch = 2\nsteps = 900\nvalidate_every = 7\n";
    let sandbox = prepared(RECIPE);
    train(&sandbox, &format!("{WORDS} whole")).success();
    let mut reached = 0;
    for (signal, code) in [("KILL", None), ("INT", Some(130)), ("KILL", None), ("TERM", Some(130))] {
        sandbox.write("recipe.toml", format!("{RECIPE}save_seconds = {}", if code.is_none() { 0 } else { 1000 }));
        let mut command = command(&sandbox, &format!("{WORDS} parts"));
        let mut child = command.stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
        let mut lines = BufReader::new(child.stdout.take().unwrap()).lines();
        let rows: Vec<Value> =
            lines.by_ref().take(4).map(|line| serde_json::from_str(&line.unwrap()).unwrap()).collect();
        assert!(numbers(&rows, "step")[0] >= reached as f64, "{signal} began again");
        reached += 3;
        if code.is_some() {
            train(&sandbox, &format!("{WORDS} parts")).failure(2, &["another run"]);
        }
        sandbox.program("sh").args(["-c", &format!("kill -{signal} {}", child.id())]).run().success();
        lines.for_each(drop);
        assert_eq!(child.wait().unwrap().code(), code);
    }
    sandbox.write("parts/.tmp123.part", "half a checkpoint");
    let ran = train(&sandbox, &format!("{WORDS} parts --threads 2")).success();
    assert!(ran.stderr.contains("the checkpoint is at step"), "{}", ran.stderr);
    assert!(read(&sandbox, "parts", ADAPTER) == read(&sandbox, "whole", ADAPTER));
    assert_eq!(losses(&sandbox, "parts"), losses(&sandbox, "whole"));
    assert_eq!(sandbox.list("parts"), sandbox.list("whole"));
    assert_eq!(train(&sandbox, &format!("{WORDS} parts")).success().stdout, "");
}

#[test]
fn a_checkpoint_of_another_run_or_a_damaged_one_is_refused_and_kept() {
    let sandbox = prepared("rank = 2\nsteps = 2");
    train(&sandbox, &format!("{WORDS} out")).success();
    let (adapter, mut checkpoint) = (read(&sandbox, "out", ADAPTER), read(&sandbox, "out", "checkpoint.safetensors"));
    train(&sandbox, &format!("{WORDS} out --seed 1")).failure(2, &["another recipe", "new folder"]);
    *checkpoint.last_mut().unwrap() ^= 1;
    for damaged in [&checkpoint[..], &checkpoint[..checkpoint.len() / 2], b""] {
        sandbox.write("out/checkpoint.safetensors", damaged);
        train(&sandbox, &format!("{WORDS} out")).failure(2, &["is damaged"]);
    }
    std::fs::remove_file(sandbox.path("out/checkpoint.safetensors")).unwrap();
    train(&sandbox, &format!("{WORDS} out")).failure(2, &["already holds"]);
    assert!(read(&sandbox, "out", ADAPTER) == adapter);
    train(&sandbox, &format!("{WORDS} more --adapter out")).success();
}

#[cfg(unix)]
#[test]
fn a_full_disk_is_named_and_leaves_no_part() {
    let sandbox = prepared("");
    sandbox.with_full_disk(&["train", "rows.jsonl", "--model", "model", "-o", "out"]).failure(3, &["disk space"]);
    assert_eq!(sandbox.list("out"), [".lock"]);
}

#[test]
fn the_slurm_job_trains() {
    let sandbox = prepared("");
    let job = concat!(env!("CARGO_MANIFEST_DIR"), "/configs/slurm/train.sbatch");
    let mut bash = sandbox.program("bash");
    bash.args([job, "rows.jsonl", "out", "--model", "model", "--steps", "2", "--device", "cpu"]);
    bash.env("EXLONG_GEN", env!("CARGO_BIN_EXE_exlong-gen")).run().success();
    assert_eq!(losses(&sandbox, "out").len(), 2);
}
