//! How like the reference a test reads, as exLong measures it. Every score is from 0 to 100.

mod code_bleu;
mod data_flow;
mod ngrams;

use ngrams::bleu;

/// Parsing and edit distance take more than linear time, so only this much of a text is compared.
pub(super) const MOST_CHARACTERS: usize = 20_000;

#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub(super) struct Similarity {
    pub exact: f64,
    pub bleu: f64,
    pub code_bleu: f64,
    pub edit: f64,
}

impl Similarity {
    pub fn of(reference: &str, test: &str) -> Self {
        let exact = if reference.split_whitespace().eq(test.split_whitespace()) { 100.0 } else { 0.0 };
        let (reference, test) = (tokens(reference), tokens(test));
        if reference.is_empty() || test.is_empty() {
            return Self::default();
        }
        Self {
            exact,
            bleu: 100.0 * bleu(&reference, &test),
            code_bleu: 100.0 * code_bleu::code_bleu(&reference, &test),
            edit: edit_similarity(&reference.join(" "), &test.join(" ")),
        }
    }
}

fn tokens(text: &str) -> Vec<&str> {
    let end = text.char_indices().nth(MOST_CHARACTERS).map_or(text.len(), |(at, _)| at);
    text[..end].split_whitespace().collect()
}

/// `fuzz.ratio`: the share of characters that need be neither inserted nor deleted, as a whole number.
fn edit_similarity(a: &str, b: &str) -> f64 {
    let (a, b): (Vec<_>, Vec<_>) = (a.chars().collect(), b.chars().collect());
    let total = a.len() + b.len();
    let distance = total - 2 * common_subsequence(&a, &b);
    (100.0 * (1.0 - distance as f64 / total as f64)).round_ties_even()
}

/// The length of the longest one.
fn common_subsequence(a: &[char], b: &[char]) -> usize {
    let mut lengths = vec![0; b.len()];
    for own in a {
        let (mut diagonal, mut left) = (0, 0);
        for (other, above) in b.iter().zip(&mut lengths) {
            left = if own == other { diagonal + 1 } else { left.max(*above) };
            diagonal = std::mem::replace(above, left);
        }
    }
    lengths.last().copied().unwrap_or(0)
}

#[cfg(test)]
mod tests {
    use serde::Deserialize;

    use super::*;
    use crate::generate::method_end::test_in_answer;

    /// The scores are those of exLong's own code. Its CodeBLEU depends on Python's hash seed, so that is a range.
    #[derive(Deserialize)]
    struct Pair {
        case: String,
        reference: String,
        answer: String,
        exact: f64,
        bleu: f64,
        edit: f64,
        code_bleu: [f64; 2],
        /// Ours, where it is known to be another.
        our_code_bleu: Option<f64>,
    }

    #[test]
    fn scores_agree_with_those_of_exlong() {
        // Scored by exLong's commit be2e41b, with NLTK 3.6.7, fuzzywuzzy 0.18 on Levenshtein and tree-sitter-java 0.23.5.
        let lines = include_str!("../../../../../tests/data/metrics/pairs.jsonl").lines();
        let pairs: Vec<Pair> = lines.map(|line| serde_json::from_str(line).unwrap()).collect();
        assert!(pairs.len() >= 30);
        let differing = pairs.iter().filter_map(|pair| {
            let ours = Similarity::of(&pair.reference, &test_in_answer(&pair.answer, None));
            let [low, high] = pair.our_code_bleu.map_or(pair.code_bleu, |own| [own; 2]);
            let agrees = (ours.exact, ours.edit) == (pair.exact, pair.edit)
                && (ours.bleu - pair.bleu).abs() < 1e-4
                && (low - 1e-4..high + 1e-4).contains(&ours.code_bleu);
            let theirs = (pair.exact, pair.bleu, pair.code_bleu, pair.edit);
            (!agrees).then(|| format!("{}: {ours:?}, not {theirs:?}\n", pair.case))
        });
        let differing: String = differing.collect();
        assert!(differing.is_empty(), "{differing}");
    }

    #[test]
    fn runaway_answers_get_a_low_score() {
        let reference = "@Test void t() { int a = 1; f(a); }";
        for answer in ["(".repeat(1 << 20), format!("void t() {{ {} a = a; }}", "while (a) ".repeat(60))] {
            let scores = Similarity::of(reference, &answer);
            assert!((0.0..30.0).contains(&scores.code_bleu) && scores.edit < 30.0, "{scores:?}");
        }
    }
}
