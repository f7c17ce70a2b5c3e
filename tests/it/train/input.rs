//! Rows, recipes and adapters as users bring them.

use serde_json::json;

use super::{ADAPTER, PAIRS, numbers, prepared, rows, train};
use crate::support::adapter::Adapter;
use crate::support::checkpoint::Checkpoint;

#[test]
fn rows_give_the_same_adapter_however_they_were_saved() {
    let sandbox = prepared("\u{feff}rank = 2\r\nsteps = 2\r\n");
    let clean = rows(&PAIRS);
    let wide: Vec<_> = "\u{feff}".encode_utf16().chain(clean.encode_utf16()).flat_map(u16::to_le_bytes).collect();
    let as_exlong = clean.replace("\"}\n", "</s>\"}\n");
    let forms =
        [clean.clone().into_bytes(), format!("\u{feff}{clean}\n").replace('\n', "\r\n").into(), wide, as_exlong.into()];
    let adapters = forms.iter().enumerate().map(|(number, bytes)| {
        sandbox.write("rows.jsonl", bytes);
        train(&sandbox, &format!("rows.jsonl --model model -o {number}")).success();
        std::fs::read(sandbox.path(&format!("{number}/{ADAPTER}"))).unwrap()
    });
    let adapters: Vec<_> = adapters.collect();
    assert!(adapters.iter().all(|adapter| *adapter == adapters[0]));
}

#[test]
fn what_is_left_out_or_held_back_is_said() {
    let sandbox = prepared("rank = 2\nepochs = 2\nbatch = 2\nvalidation_share = 0.34");
    sandbox.write("rows.jsonl", rows(&PAIRS) + &rows(&[("no answer", ""), (&"long ".repeat(200), "x")]));
    let ran = train(&sandbox, "rows.jsonl --model model -o out --max-tokens 200").success();
    for phrase in
        ["1 with no `output`, such as '3'", "1 of over 200 tokens, such as '4'", "2 rows of", "1 for validation"]
    {
        assert!(ran.stderr.contains(phrase), "{}", ran.stderr);
    }
    assert_eq!(numbers(&ran.rows(), "step"), [0.0, 1.0, 2.0]);
    assert_eq!(numbers(&ran.rows(), "validation_loss").len(), 2);
}

#[test]
fn mistakes_name_their_cause() {
    let (sandbox, base) = (prepared("rank = 4\nsteps = 30"), Checkpoint::tiny());
    sandbox.write("empty.jsonl", "");
    sandbox.write("broken.jsonl", rows(&PAIRS) + "{\"instruction\": ");
    sandbox.write_folder("wider", &Adapter::new(&base, 8, "a").files());
    let whole_head = Adapter::new(&base, 4, "a").matrix("lm_head.weight", 1000, 64);
    sandbox.write_folder("head", &whole_head.with(json!({"modules_to_save": ["lm_head"]})).files());
    sandbox.write("project/exlong-gen.toml", "rounds = 1");
    let cases = [
        ("missing.jsonl -o a", 2, "missing.jsonl"),
        ("empty.jsonl -o a", 2, "it is empty"),
        ("broken.jsonl -o a", 2, "line 4"),
        ("rows.jsonl -o a --max-tokens 5", 2, "3 of over 5 tokens"),
        ("rows.jsonl -o a --rank 0", 2, "rank must"),
        ("rows.jsonl -o a --adapter wider", 2, "its rank is 8"),
        ("rows.jsonl -o a --adapter head", 2, "more than plain LoRA"),
        ("rows.jsonl -o model", 2, "already holds a model"),
        ("rows.jsonl -o project", 2, "would be overwritten"),
        ("rows.jsonl -o rows.jsonl", 2, "not a directory"),
        ("rows.jsonl -o a --device cuda", 3, "train-cuda"),
        ("rows.jsonl -o b --learning-rate 1e38", 2, "diverged"),
    ];
    for (words, code, cause) in cases {
        train(&sandbox, &format!("{words} --model model")).failure(code, &[cause]);
    }
    // The default model is not cached here, and no other takes its place.
    train(&sandbox, "rows.jsonl -o a").failure(3, &["CodeLlama"]);
    sandbox.write("recipe.toml", "first_layer = 2");
    train(&sandbox, "rows.jsonl -o a --model model").failure(2, &["has 2 layers"]);
}
