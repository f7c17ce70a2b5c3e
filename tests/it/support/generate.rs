//! Greedy text through `batch`: the plainest way to see what a loaded model computes.

use std::process::Command;

use serde_json::{Value, json};

use super::{Run, Sandbox};

pub const PROMPTS: [&str; 2] = [
    "<s>[INST] <<SYS>>\nYou write tests.\n<</SYS>>\n\nif (n < 0) throw new IllegalArgumentException(\"é\");\n[/INST]",
    "@Test public void rejectsNegative() { assertThrows(IllegalArgumentException.class, () -> factorial(",
];
pub const NEW_TOKENS: usize = 16;

impl Sandbox {
    /// A greedy batch at f32 on the CPU over these prompts, whose rows go to `out.jsonl`.
    pub fn greedy_command(&self, prompts: &[&str], arguments: &[&str]) -> Command {
        self.write(
            "in.jsonl",
            prompts.iter().map(|prompt| format!("{}\n", json!({"prompt": prompt}))).collect::<String>(),
        );
        let mut command =
            self.command(&["batch", "in.jsonl", "-o", "out.jsonl", "--device", "cpu", "--precision", "f32"]);
        command
            .args(["--overwrite", "--temperature", "0", "--max-new-tokens", &NEW_TOKENS.to_string()])
            .args(arguments);
        command
    }

    /// For each prompt of the last batch, its number of tokens and the text that followed.
    pub fn generated(&self) -> Value {
        let rows = std::fs::read_to_string(self.path("out.jsonl")).unwrap();
        let rows = rows.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
        rows.map(|row| json!({"prompt_tokens": row["prompt_tokens"], "text": row["outputs"][0]["text"]})).collect()
    }

    /// Six rows: after a prompt of 40 tokens, and after each of five more. `binary` has no arguments yet.
    pub fn logits(&self, mut binary: Command, arguments: &[&str]) -> Vec<f32> {
        let tokens = (0..45).map(|index| (index * 37 % 500).to_string()).collect::<Vec<_>>().join(",");
        binary.args(["logits", "--tokens", &tokens, "--decode", "5", "-o", "logits"]).args(arguments).run().success();
        let bytes = std::fs::read(self.path("logits")).unwrap();
        bytes.as_chunks().0.iter().map(|&word| f32::from_le_bytes(word)).collect()
    }

    #[track_caller]
    pub fn greedy(&self, arguments: &[&str]) -> Value {
        self.greedy_command(&PROMPTS, arguments).run().success();
        self.generated()
    }
}

/// What transformers and PEFT gave for a case of `parity.rs`.
pub fn expected(case: &str) -> Value {
    let recorded: Value = serde_json::from_str(include_str!("../../parity/expected.json")).unwrap();
    recorded["cases"].get(case).unwrap_or_else(|| panic!("run tests/parity/record.py to record '{case}'")).clone()
}
