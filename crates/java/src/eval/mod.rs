//! Scores generated tests with exLong's metrics, and compares runs.

mod behaviour;
mod examples;
mod job;
mod metrics;
mod plot;
mod report;
mod running;
mod runs;
mod similarity;

use exlong_base::{Error, Progress, Result};
use exlong_completion::dataset::TargetKind;
use rayon::prelude::*;

use crate::eval::behaviour::Behaviour;
use crate::mine::View;
use examples::Example;
use examples::Examples;
pub use job::{Job, evaluate};
use metrics::Metric;
pub use report::Report;
use report::{ScoredExample, ScoredSample, Scores};
use running::Running;
use runs::Run;
use runs::Sample;
use similarity::Similarity;

/// Without `running`, only likeness to the references is scored.
fn score_runs(
    examples: &Examples,
    runs: &[Run],
    running: Option<&Running>,
    seed: u64,
    progress: &Progress,
) -> Result<Report> {
    let (samples, faults): (Vec<_>, Vec<_>) = runs.iter().map(|run| run.samples(examples)).unzip();
    let mut report = Report::new(examples.view, examples.problems.clone());
    let trials = running.map(|running| running.run(examples, &samples, progress)).transpose()?.unwrap_or_default();
    report.problems.extend(trials.problems.iter().cloned());
    let units = examples.units();
    for (number, (run, faults)) in runs.iter().zip(faults).enumerate() {
        let scored = units.par_iter().map(|(id, places)| {
            let of_example = |&place: &usize| {
                let example = &examples.all[place];
                let behaviour = |sample| trials.behaviours.get(&(number, place, sample));
                let samples = samples[number][place].iter().enumerate();
                Vec::from_iter(samples.map(|(at, sample)| score(example, examples.view, sample, behaviour(at))))
            };
            ScoredExample::new(&run.name, id, places.iter().flat_map(of_example).collect())
        });
        report.add(&run.name, scored.collect(), faults, seed);
    }
    if report.metrics().is_empty() {
        let nothing = || Error::input("there is nothing to score: no reference is compared, and no test could be run");
        let hint = "the machine view needs rows with a project and a target, and cannot go with --no-verify";
        return Err(trials.failure.unwrap_or_else(|| nothing().with_hint(hint)));
    }
    Ok(report)
}

fn score(
    example: &Example,
    view: View,
    sample: &Sample,
    behaviour: Option<&Result<Behaviour, String>>,
) -> ScoredSample {
    let mut scores = Scores::new();
    if let Some(reference) = example.reference.as_ref().filter(|_| view == View::Developer) {
        let Similarity { exact, bleu, code_bleu, edit } = Similarity::of(reference, &sample.test);
        let metrics = [Metric::ExactMatch, Metric::Bleu, Metric::CodeBleu, Metric::EditSimilarity];
        scores.extend(metrics.into_iter().zip([exact, bleu, code_bleu, edit]));
    }
    if let Some(Ok(behaviour)) = behaviour {
        let percent = |holds: bool| if holds { 100.0 } else { 0.0 };
        scores.insert(Metric::Compilable, percent(behaviour.compiles));
        scores.extend(behaviour.compiles.then_some((Metric::MatchedE, percent(behaviour.expects))));
        scores.insert(Metric::Runnable, percent(behaviour.expects && behaviour.passes));
        let is_plain = example.target.as_ref().is_none_or(|target| target.kind == TargetKind::Throw);
        let coverage = if is_plain { Metric::ThrowCov } else { Metric::CheckCov };
        scores.insert(coverage, percent(behaviour.expects && behaviour.passes && behaviour.covers));
    }
    let reason = behaviour
        .and_then(|behaviour| behaviour.as_ref().map_or_else(|why| Some(why.clone()), |own| own.reason.clone()));
    ScoredSample { test: sample.test.clone(), scores, reason }
}
