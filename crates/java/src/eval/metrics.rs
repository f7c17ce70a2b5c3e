//! The metrics, the four ways to sum up an example's samples, and intervals for their means.

use exlong_base::digest::mix;
use serde::Serialize;

const RESAMPLES: usize = 2000;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Metric {
    ExactMatch,
    Bleu,
    CodeBleu,
    EditSimilarity,
    Compilable,
    MatchedE,
    Runnable,
    /// Of `throw` statements only, as in exLong.
    ThrowCov,
    /// The same, of the other kinds of target.
    CheckCov,
}

impl Metric {
    pub const ALL: [Self; 9] = [
        Self::ExactMatch,
        Self::Bleu,
        Self::CodeBleu,
        Self::EditSimilarity,
        Self::Compilable,
        Self::MatchedE,
        Self::Runnable,
        Self::ThrowCov,
        Self::CheckCov,
    ];

    pub fn title(self) -> &'static str {
        match self {
            Self::ExactMatch => "exact match",
            Self::Bleu => "BLEU",
            Self::CodeBleu => "CodeBLEU",
            Self::EditSimilarity => "edit similarity",
            Self::Compilable => "Compilable",
            Self::MatchedE => "Matched-E",
            Self::Runnable => "Runnable",
            Self::ThrowCov => "ThrowCov",
            Self::CheckCov => "CheckCov",
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Aggregate {
    Top1,
    Max,
    Min,
    Mean,
}

impl Aggregate {
    pub const ALL: [Self; 4] = [Self::Top1, Self::Max, Self::Min, Self::Mean];

    pub fn title(self) -> &'static str {
        match self {
            Self::Top1 => "top-1",
            Self::Max => "max",
            Self::Min => "min",
            Self::Mean => "mean",
        }
    }

    /// A sample has no value where the metric does not apply to it, as Matched-E to one that does not compile.
    pub fn of(self, samples: &[Option<f64>]) -> Option<f64> {
        let values = samples.iter().flatten().copied();
        match self {
            Self::Top1 => *samples.first()?,
            Self::Max => values.reduce(f64::max),
            Self::Min => values.reduce(f64::min),
            Self::Mean => mean(values),
        }
    }
}

fn mean(values: impl Iterator<Item = f64>) -> Option<f64> {
    let (sum, count) = values.fold((0.0, 0), |(sum, count), value| (sum + value, count + 1));
    (count > 0).then(|| sum / f64::from(count))
}

/// A mean over examples, with its 95% percentile bootstrap interval.
#[derive(Debug, Clone, Copy, PartialEq, Serialize)]
pub(super) struct Estimate {
    pub value: f64,
    pub low: f64,
    pub high: f64,
    /// The examples that have a value.
    pub examples: usize,
}

impl Estimate {
    pub fn of(values: &[Option<f64>], seed: u64) -> Option<Self> {
        let examples = values.iter().flatten().count();
        Self::bootstrap(values.len(), examples, seed, |drawn| mean(drawn.iter().filter_map(|&at| values[at])))
    }

    /// Both runs get the same draws, so what makes an example hard for both cancels out.
    pub fn of_difference(values: &[Option<f64>], base: &[Option<f64>], seed: u64) -> Option<Self> {
        let examples = values.iter().zip(base).filter(|(own, other)| own.is_some() || other.is_some()).count();
        Self::bootstrap(values.len(), examples, seed, |drawn| {
            Some(mean(drawn.iter().filter_map(|&at| values[at]))? - mean(drawn.iter().filter_map(|&at| base[at]))?)
        })
    }

    fn bootstrap(
        count: usize,
        examples: usize,
        seed: u64,
        statistic: impl Fn(&[usize]) -> Option<f64>,
    ) -> Option<Self> {
        let value = statistic(&Vec::from_iter(0..count))?;
        let resample = |round: usize| {
            let key = mix(seed, round as u64);
            statistic(&Vec::from_iter((0..count as u64).map(|draw| (mix(key, draw) % count as u64) as usize)))
        };
        let mut values: Vec<_> = (0..RESAMPLES).filter_map(resample).collect();
        values.sort_by(f64::total_cmp);
        let tail = values.len() / 40;
        Some(Self { value, low: *values.get(tail)?, high: values[values.len() - 1 - tail], examples })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn samples_without_a_value_do_not_count() {
        let all = |samples: &[Option<f64>]| Aggregate::ALL.map(|aggregate| aggregate.of(samples));
        assert_eq!(all(&[Some(20.0), None, Some(70.0), Some(0.0)]), [20.0, 70.0, 0.0, 30.0].map(Some));
        assert_eq!(all(&[None, Some(5.0)]), [None, Some(5.0), Some(5.0), Some(5.0)]);
        assert_eq!(all(&[None]), [None; 4]);
    }

    #[test]
    fn the_interval_of_a_share_is_near_the_normal_one_and_pairing_narrows_it() {
        let passes = |count: usize| Vec::from_iter((0..400).map(|n| Some(if n < count { 100.0 } else { 0.0 })));
        let Estimate { value, low, high, examples } = Estimate::of(&passes(120), 0).unwrap();
        let half = 196.0 * (0.3 * 0.7 / 400.0f64).sqrt();
        assert_eq!((value, examples), (30.0, 400));
        assert!((low - (30.0 - half)).abs() < 0.5 && (high - (30.0 + half)).abs() < 0.5, "{low} {high}");
        let gain = Estimate::of_difference(&passes(128), &passes(120), 0).unwrap();
        assert!(gain.value == 2.0 && gain.low > 0.0 && gain.high < 4.0, "{gain:?}");
    }
}
