//! Continues several prompts at once, and prints each as it finishes: `cargo run --release --example batch`.

use exlong_gen::{Decoding, Engine, ModelOptions, Progress, Result};

fn main() -> Result<()> {
    let mut engine = Engine::load(&ModelOptions::new("tiny"), &Progress::default())?;
    let decoding = Decoding { max_new_tokens: 48, ..Decoding::default() };

    let prompts = ["gcd", "max", "min"].map(|name| (name, format!("public static int {name}(int a, int b) {{")));
    let tickets = engine.submit_all(prompts, &decoding).into_iter().collect::<Result<Vec<_>>>()?;
    engine.cancel(tickets[2]);

    while let Some(completion) = engine.next_result()? {
        println!("--- {}\n{}", completion.id, completion.outputs[0].text);
    }
    println!("--- {} tokens written", engine.statistics().output_tokens);
    Ok(())
}
