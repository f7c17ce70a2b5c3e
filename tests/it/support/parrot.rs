//! A model with two answers, so that a test decides what the model writes.

use safetensors::Dtype;

use super::Files;
use super::checkpoint::Checkpoint;
use super::tensors::Tensor;

const ANSWERS: [usize; 2] = [900, 901];

/// It says `first`, unless its prompt holds a tilde. With one in `first`, it says `second` when asked for a repair.
pub fn parrot(first: &str, second: &str) -> Files {
    let checkpoint = Checkpoint::tiny();
    let mut files = checkpoint.files();
    let mut tokenizer: serde_json::Value = serde_json::from_slice(&files["tokenizer.json"]).unwrap();
    let vocabulary = tokenizer["model"]["vocab"].as_object_mut().unwrap();
    for (id, answer) in ANSWERS.into_iter().zip([first.to_owned(), format!("{second}\n")]) {
        vocabulary.retain(|_, own| *own != id);
        vocabulary.insert(answer.replace(' ', "▁"), id.into());
    }
    let tilde = vocabulary["~"].as_u64().unwrap() as usize;

    // Attention averages the whole prompt, and so copies the tilde's mark from dimension 1 to dimension 2.
    let value = |name: &str, row: usize, column: usize| match (name.rsplit('.').nth(1).unwrap(), row, column) {
        ("embed_tokens", _, 0) => 1.0,
        ("embed_tokens", _, 1) if row == tilde => 1.0,
        ("v_proj", 0, 1) | ("o_proj", 2, 0) => 100.0,
        ("lm_head", _, 0) if row == ANSWERS[0] => 10.0,
        ("lm_head", _, 2) if row == ANSWERS[1] => 10.0,
        _ => f32::from(u8::from(name.contains("norm"))),
    };
    let mut tensors = checkpoint.tensors();
    for (name, tensor) in &mut tensors {
        let (shape, columns) = (tensor.shape.clone(), *tensor.shape.last().unwrap());
        let values = (0..shape.iter().product()).map(|at: usize| value(name, at / columns, at % columns));
        *tensor = Tensor { dtype: Dtype::F32, bytes: values.flat_map(f32::to_le_bytes).collect(), shape };
    }
    files = checkpoint.files_with(&tensors);
    files.insert("tokenizer.json".into(), tokenizer.to_string().into());
    let settings = "version = 1\n[settings]\nprompt_format = 'exlong'\nscaffold = false\nprompt_tokens = 8000\n";
    files.insert("exlong-gen.toml".into(), settings.into());
    files
}
