//! Chooses between the GPUs and the CPU.

use exlong_base::{Error, Progress, Result};

use super::cuda::{self, Card};
use super::{Backend, BackendOptions, cpu, reference};
use crate::model::Model;
use crate::model::config::ModelConfig;
use crate::model::weights::Weights;
use crate::{Device, ModelOptions, Precision};

/// One back end, on the first usable card or on the CPU.
pub(crate) fn open(weights: &dyn Weights, options: &BackendOptions, progress: &Progress) -> Result<Box<dyn Backend>> {
    Ok(open_up_to(1, weights, options, progress)?.remove(0))
}

/// Fails as [`open`] would on a model of this shape, so that its weights need not be downloaded to find out.
fn check_fit(config: &ModelConfig, options: &BackendOptions) -> Result<()> {
    let on_card = || usable_cards(1, config, options, &Progress::default()).map(drop);
    match options.device {
        Device::Cpu => cpu::check_fit(config, options),
        _ if options.precision == Precision::Fp8 => on_card().map_err(suggest_q8),
        Device::Cuda(_) => on_card().map_err(suggest_cpu),
        Device::Auto => cpu::check_fit(config, options).or_else(|error| on_card().map_err(|_| error)),
    }
}

/// A back end on each usable card, or one on the CPU.
pub(crate) fn open_up_to(
    most: usize,
    weights: &dyn Weights,
    options: &BackendOptions,
    progress: &Progress,
) -> Result<Vec<Box<dyn Backend>>> {
    if reference::is_requested()? {
        return Ok(vec![reference::open(weights)?]);
    }
    if options.device != Device::Cpu {
        match usable_cards(most, weights.config(), options, progress) {
            Ok(cards) => return cards.into_iter().map(|card| card.load(weights, progress)).collect(),
            Err(error) if options.precision == Precision::Fp8 => return Err(suggest_q8(error)),
            Err(error) if options.device != Device::Auto => return Err(suggest_cpu(error)),
            // Most machines have no card, and need no advice about it.
            Err(error) if !cuda::has_driver() => progress.notice(format!("{error}; using the CPU")),
            Err(error) => progress.notice(format!("{}; using the CPU", with_remedy(&error))),
        }
    }
    Ok(vec![cpu::open(weights, options, progress)?])
}

fn suggest_cpu(error: Error) -> Error {
    suggest(error, "use --device cpu")
}

fn suggest_q8(error: Error) -> Error {
    suggest(error, "use --precision q8, which the CPU runs too")
}

fn suggest(error: Error, remedy: &str) -> Error {
    let hint = error.hint().map_or(remedy.into(), |hint| format!("{hint}; or {remedy}"));
    error.with_hint(hint)
}

fn with_remedy(error: &Error) -> String {
    let remedy = error.hint().map(|hint| format!(" ({hint})")).unwrap_or_default();
    format!("{}{remedy}", error.with_causes())
}

/// At least one card, or the first card's reason.
fn usable_cards(most: usize, config: &ModelConfig, options: &BackendOptions, progress: &Progress) -> Result<Vec<Card>> {
    let ordinals = match options.device {
        Device::Cuda(Some(ordinal)) => ordinal..=ordinal,
        _ => 0..=cuda::count_cards()? - 1,
    };
    let (mut options, mut cards, mut failures) = (options.clone(), Vec::new(), Vec::new());
    for ordinal in ordinals {
        match Card::open(ordinal, config, &options, progress) {
            Ok(card) => {
                // Rows of one batch must not differ in precision.
                options.precision = card.precision;
                cards.push(card);
            }
            Err(error) => failures.push((ordinal, error)),
        }
        if cards.len() == most {
            break;
        }
    }
    if cards.is_empty() {
        return Err(failures.remove(0).1);
    }
    for (ordinal, error) in failures {
        progress.notice(format!("not using cuda:{ordinal}: {}", with_remedy(&error)));
    }
    Ok(cards)
}

/// The model that the options name, and never another. No weights are downloaded for a device that cannot hold them.
pub fn fetch_model(options: &ModelOptions, progress: &Progress) -> Result<Model> {
    Model::fetch(options, progress, |config| check_fit(config, &options.into()))
}
