//! The CPU back end through the binary: its choice of kernels, its packed cache, and what a precision costs.

use std::fs::{File, FileTimes};
use std::process::Stdio;
use std::time::{Duration, SystemTime};

use serde_json::Value;

use crate::support::checkpoint::Checkpoint;
use crate::support::{Ran, Run, Sandbox};

const TEXT: &str = "class Café {\n    int size() {\n        throw new IllegalStateException();\n    }\n}\n";
pub const SCORE: [&str; 8] = ["bench", "--json", "--device", "cpu", "--model", "model", "--perplexity", "text"];

pub fn sandbox() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write_folder("model", &Checkpoint::code_llama().files());
    sandbox.write("text", TEXT);
    sandbox
}

fn report(ran: Ran) -> Value {
    ran.success().rows().remove(0)
}

fn perplexity(report: &Value) -> f64 {
    report["perplexity"].as_f64().unwrap()
}

#[test]
fn the_kernels_can_be_forced() {
    let sandbox = sandbox();
    let with = |kernel| sandbox.command(&SCORE).env("EXLONG_GEN_KERNEL", kernel).run();
    let (fastest, portable) = (report(with("")), report(with("portable")));
    assert_eq!(portable["kernel"], "portable");
    assert!((perplexity(&portable) / perplexity(&fastest) - 1.0).abs() < 0.02);
    with("mmx").failure(2, &["EXLONG_GEN_KERNEL is 'mmx'", "portable"]);
}

#[test]
#[cfg(unix)]
fn a_full_disk_costs_the_cache_but_not_the_run() {
    let sandbox = sandbox();
    let full = sandbox.with_full_disk(&SCORE);
    assert!(full.stderr.contains("not caching the packed weights"), "{}", full.stderr);
    assert_eq!(sandbox.list("cache/packed"), [""; 0]);
    assert_eq!(report(full), report(sandbox.run(&SCORE)));
}

#[test]
fn processes_that_start_together_share_one_packed_file() {
    let sandbox = sandbox();
    let start = |_| sandbox.command(&SCORE).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    let outputs = [0; 4].map(start).map(|child| child.wait_with_output().unwrap());
    assert!(outputs.iter().all(|output| output.status.success() && output.stdout == outputs[0].stdout));
    assert!(outputs.iter().all(|output| !String::from_utf8_lossy(&output.stderr).contains("not caching")));
    assert_eq!(sandbox.list("cache/packed").len(), 1);
}

#[test]
fn packing_deletes_the_packed_files_that_nobody_has_used_for_a_month() {
    let sandbox = sandbox();
    let at = |precision| sandbox.run(&[&SCORE[..], &["--precision", precision]].concat()).success();
    at("q4");
    at("q8");
    let long_ago = SystemTime::now() - Duration::from_secs(31 * 24 * 3600);
    for name in sandbox.list("cache/packed") {
        let file = File::open(sandbox.path("cache/packed").join(name)).unwrap();
        file.set_times(FileTimes::new().set_accessed(long_ago).set_modified(long_ago)).unwrap();
    }
    at("q8");
    at("f32");
    let left = sandbox.list("cache/packed");
    assert!(left.len() == 2 && left.iter().any(|name| name.contains("-q8")), "{left:?}");
}

#[test]
fn perplexity_reads_text_however_it_was_saved() {
    let sandbox = sandbox();
    let expected = report(sandbox.run(&SCORE));
    let windows = format!("\u{feff}{}", TEXT.replace('\n', "\r\n"));
    let utf16 = windows.encode_utf16().flat_map(u16::to_le_bytes).collect();
    for bytes in [utf16, windows.into_bytes()] {
        sandbox.write("text", bytes);
        assert_eq!(report(sandbox.run(&SCORE)), expected);
    }
    sandbox.write("text", TEXT.chars().map(|letter| letter as u8).collect::<Vec<_>>());
    sandbox.run(&SCORE).failure(2, &["is not UTF-8", "save it as UTF-8"]);
    sandbox.write("text", "");
    sandbox.run(&SCORE).failure(2, &["text leaves no token to predict"]);
    sandbox.write("text", vec![b' '; 16_000_001]);
    sandbox.run(&SCORE).failure(2, &["over the limit of 16 MB"]);
}

/// A real model, since only trained weights have the outliers that make quantising hard.
#[test]
fn q8_keeps_a_real_models_perplexity_on_java() {
    let sandbox = Sandbox::with_real_hub();
    sandbox.write("text", include_str!("../parity/Ledger.java"));
    let [exact, q8] = ["f32", "q8"].map(|precision| {
        let options = ["--device", "cpu", "--model", "tiny", "--precision", precision];
        perplexity(&report(sandbox.run(&[&["bench", "--json", "--perplexity", "text"][..], &options].concat())))
    });
    // The loss of transformers at f32 gives this, over the same windows of 512 tokens.
    assert!((exact / 4.04612 - 1.0).abs() < 1e-4, "{exact}");
    assert!((q8 / exact - 1.0).abs() < 0.01, "{q8} against {exact}");
}
