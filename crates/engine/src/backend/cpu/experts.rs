//! A routed MLP. Each expert that a step uses is read once, for all its rows.

use exlong_kernels::{Buffer, Output};

use super::multiplier::Multiplier;
use super::plan::{Layer, Linear};
use crate::model::config::Experts;

#[derive(Default)]
pub(super) struct Routing {
    choices: Vec<Choice>,
    normed: Buffer,
    /// The router's logits, and then one expert's rows, before it and after.
    rows: Buffer,
}

struct Choice {
    expert: usize,
    row: usize,
    share: f32,
}

impl Routing {
    /// Adds the layer's MLP to `hidden`. A row takes its experts in the order of their numbers, whatever the others do.
    pub fn add(
        &mut self,
        multiplier: &mut Multiplier,
        layer: &Layer,
        (router, experts): &(Linear, Experts),
        inner: &mut Buffer,
        hidden: &mut [f32],
    ) {
        let (norm, normed) = (multiplier.norm(&layer.mlp_norm), self.normed.first(hidden.len()));
        let width = norm.weights.len();
        multiplier.cpu.normalise(norm, hidden, normed);
        let logits = self.rows.first(hidden.len() / width * experts.count);
        multiplier.apply(normed, None, router, Output::Store, logits);
        self.choices.clear();
        for (row, logits) in logits.chunks_exact(experts.count).enumerate() {
            self.choices.extend(choose(logits, experts).map(|(expert, share)| Choice { expert, row, share }));
        }
        self.choices.sort_unstable_by_key(|choice| (choice.expert, choice.row));

        for group in self.choices.chunk_by(|a, b| a.expert == b.expert) {
            let (mlp, rows) = (&layer.mlps[group[0].expert], self.rows.first(group.len() * width));
            for (choice, row) in group.iter().zip(rows.chunks_exact_mut(width)) {
                row.copy_from_slice(&normed[choice.row * width..][..width]);
            }
            let inner = multiplier.gate(rows, None, mlp, inner);
            multiplier.apply(inner, None, &mlp.down, Output::Store, rows);
            for (choice, row) in group.iter().zip(rows.chunks_exact(width)) {
                hidden[choice.row * width..].iter_mut().zip(row).for_each(|(sum, value)| *sum += choice.share * value);
            }
        }
    }
}

/// The experts with the highest logits, and their shares of the softmax.
fn choose(logits: &[f32], experts: &Experts) -> impl Iterator<Item = (usize, f32)> {
    let mut order: Vec<_> = (0..logits.len()).collect();
    order.select_nth_unstable_by(experts.active - 1, |&a, &b| logits[b].total_cmp(&logits[a]).then(a.cmp(&b)));
    let top = logits.iter().copied().fold(f32::MIN, f32::max);
    let weight = move |expert: usize| (logits[expert] - top).exp();
    let counted = if experts.renormalised { experts.active } else { logits.len() };
    let total: f32 = order[..counted].iter().map(|&expert| weight(expert)).sum();
    order.into_iter().take(experts.active).map(move |expert| (expert, weight(expert) / total))
}
