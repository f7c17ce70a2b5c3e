//! BLEU, and the two variants of it within CodeBLEU. Neither list of tokens is empty.

use std::collections::HashMap;

const ORDERS: usize = 4;
/// Takes the place of a count of 0 in CodeBLEU, as in NLTK's smoothing method 1.
const EPSILON: f64 = 0.1;
const PLAIN_WORD_WEIGHT: f64 = 0.2;
/// CodeBLEU's list, which lacks the literals.
const KEYWORDS: &str = "abstract assert boolean break byte case catch char class const continue default do double else \
    enum extends final finally float for goto if implements import instanceof int interface long native new package \
    private protected public return short static strictfp super switch synchronized this throw throws transient try \
    void volatile while";

/// NLTK's sentence BLEU, with smoothing method 2 and `auto_reweigh`.
pub(super) fn bleu(reference: &[&str], test: &[&str]) -> f64 {
    let overlaps = (1..=ORDERS.min(test.len())).map(|order| overlap(test, reference, order, |_| 1.0));
    let smooth = |order, found, all| if order == 1 { found / all } else { (found + 1.0) / (all + 1.0) };
    brevity(reference.len(), test.len()) * geometric_mean(overlaps, smooth)
}

pub(super) fn precision(reference: &[&str], test: &[&str]) -> f64 {
    let overlaps = (1..=ORDERS).map(|order| overlap(test, reference, order, |_| 1.0));
    brevity(reference.len(), test.len()) * geometric_mean(overlaps, with_epsilon)
}

/// Keywords count five times as much as other words.
pub(super) fn weighted_recall(reference: &[&str], test: &[&str]) -> f64 {
    let weight = |gram: &[&str]| match gram {
        [word] if !KEYWORDS.split(' ').any(|keyword| keyword == *word) => PLAIN_WORD_WEIGHT,
        _ => 1.0,
    };
    let overlaps = (1..=ORDERS).map(|order| overlap(reference, test, order, weight));
    // CodeBLEU measures the pair of tokens and weights here, so every reference has the length 2.
    brevity(2, test.len()) * geometric_mean(overlaps, with_epsilon)
}

fn with_epsilon(_order: usize, found: f64, all: f64) -> f64 {
    (if found == 0.0 { EPSILON } else { found }) / all
}

/// The weight of the n-grams of `own` that `other` has as often, and that of them all, which is at least 1.
fn overlap(own: &[&str], other: &[&str], order: usize, weight: impl Fn(&[&str]) -> f64) -> (f64, f64) {
    let mut left = HashMap::new();
    other.windows(order).for_each(|gram| *left.entry(gram).or_insert(0) += 1);
    let (mut found, mut all) = (0.0, 0.0);
    for gram in own.windows(order) {
        all += weight(gram);
        if let Some(count) = left.get_mut(gram).filter(|count| **count > 0) {
            *count -= 1;
            found += weight(gram);
        }
    }
    (found, f64::max(all, 1.0))
}

/// It is 0 where no word is shared.
fn geometric_mean(overlaps: impl Iterator<Item = (f64, f64)>, ratio: impl Fn(usize, f64, f64) -> f64) -> f64 {
    let overlaps: Vec<_> = overlaps.collect();
    if overlaps[0].0 == 0.0 {
        return 0.0;
    }
    let logarithms = (1..).zip(&overlaps).map(|(order, &(found, all))| ratio(order, found, all).ln());
    (logarithms.sum::<f64>() / overlaps.len() as f64).exp()
}

fn brevity(reference: usize, test: usize) -> f64 {
    (1.0 - reference as f64 / test as f64).exp().min(1.0)
}
