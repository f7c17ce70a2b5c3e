//! The self-check: a tiny model runs on the card, and each stage is compared with a plain reference.

mod fixture;
mod stages;
mod stored;

use std::time::Instant;

use exlong_base::{Error, Progress, Result, storage};
use exlong_kernels::cuda::reference::worst_error;
use serde::Serialize;

use super::kernels::Kernels;
use super::plan::Sharing;
use super::runner::{RUNS_BEFORE_GRAPH, Runner};
use crate::backend::rounding::Rounded;
use crate::backend::{BackendOptions, Step, cpu};
use crate::model::weights::Weights;
use crate::{Device, Precision};
use stored::StoredWeights;
pub(super) use stored::product_on_host;

/// One rounding to bf16 moves a vector by about 0.002 of its length, and a stage has up to four.
const STAGE_TOLERANCE: f32 = 0.012;
const MODEL_TOLERANCE: f32 = 0.04;
/// One rounding to fp8 moves it by about 0.027, which the tiny model makes ten times as much. Wrong logits are off by 1.
const FP8_TOLERANCE: f32 = 0.08;
const FP8_MODEL_TOLERANCE: f32 = 0.5;

/// The worst that a kernel did, as a share of the length of the right result.
#[derive(Debug, Clone, Serialize)]
pub struct Finding {
    pub kernel: String,
    pub error: f32,
    pub tolerance: f32,
    pub passed: bool,
}

#[derive(Default)]
struct Findings(Vec<Finding>);

impl Findings {
    fn add(&mut self, kernel: &str, error: f32, tolerance: f32) {
        let finding = Finding { kernel: kernel.into(), error, tolerance, passed: error <= tolerance };
        match self.0.iter_mut().find(|earlier| earlier.kernel == kernel) {
            Some(earlier) if earlier.error < error => *earlier = finding,
            Some(_) => {}
            None => self.0.push(finding),
        }
    }

    /// What follows a failure would fail too, and blame the wrong kernel.
    fn failed(&self) -> bool {
        self.0.iter().any(|finding| !finding.passed)
    }
}

/// Returns once the kernels are known to be right, having switched to the plain ones if need be.
pub(super) fn ensure(kernels: &mut Kernels, progress: &Progress) -> Result<()> {
    let passed = exlong_base::caches::CUDA.path().join(format!("{}.checked", kernels.identity));
    if passed.exists() {
        return Ok(());
    }
    let started = Instant::now();
    let name = kernels.gpu.name.clone();
    let failure = |kernels: &mut Kernels| -> Result<_> {
        let failed = run(kernels)?.into_iter().find(|finding| !finding.passed);
        Ok(failed.map(|finding| format!("on the {name}, {} disagrees with the CPU reference", finding.kernel)))
    };
    let Some(first) = failure(kernels)? else {
        progress.detail(format!("checked the kernels on the {name} in {:.2} s", started.elapsed().as_secs_f64()));
        // Without the mark, the next start only checks again.
        let _ = storage::write_atomically(&passed, |_| Ok(()));
        return Ok(());
    };
    kernels.plain = true;
    if let Some(second) = failure(kernels)? {
        return Err(Error::environment(second).with_hint("report this with the output of `exlong-gen check-gpu`"));
    }
    progress.notice(format!("{first}; using plainer kernels, which passed"));
    Ok(())
}

/// Stops at the first failure.
pub(super) fn run(kernels: &mut Kernels) -> Result<Vec<Finding>> {
    // So that each block has as much to loop over as with a real model.
    kernels.multiprocessors = 1;
    let findings = compare(kernels);
    kernels.multiprocessors = kernels.gpu.multiprocessors;
    findings
}

fn compare(kernels: &Kernels) -> Result<Vec<Finding>> {
    let mut findings = Findings::default();
    let (floats, cpu) = (fixture::weights(kernels.variant), cpu::kernels(Some(1))?);
    let rounded = Rounded::new(&floats, fixture::widths(), &cpu);
    let source: &dyn Weights = if kernels.variant.bits == 4 { &rounded } else { &floats };
    let mut runner = Runner::new(kernels, source, fixture::CAPACITY, &Progress::default())?;
    // One block for all tiles, which is still at work when the splits start.
    runner.planner.sharing = Some(Sharing { multiprocessors: 1, tile_cost: f32::EPSILON });
    let stored = StoredWeights::read(kernels, &runner.model, source, &mut findings)?;
    let steps = fixture::steps();
    // Rounding may swap two experts that nearly tie. A stage's check follows the card's choice, but that of the whole
    // model could not, and so has all of them active.
    let whole = runner.model.weights.config.clone();
    for (number, step) in steps.iter().enumerate() {
        for experts in runner.model.weights.config.layers.iter_mut().filter_map(|spec| spec.experts.as_mut()) {
            (experts.active, experts.renormalised) = (2, number % 2 == 0);
        }
        if !findings.failed() {
            stages::check(kernels, &mut runner, &stored, step, &mut findings)?;
        }
    }
    runner.model.weights.config = whole;
    if !findings.failed() && kernels.blas.is_some() {
        check_whole_model(kernels, &mut runner, &stored, &steps, &mut findings)?;
    }
    Ok(findings.0)
}

/// Runs the steps as the engine would, with no pause between kernels, against the CPU back end at f32.
fn check_whole_model(
    kernels: &Kernels,
    runner: &mut Runner,
    stored: &StoredWeights,
    steps: &[Step],
    findings: &mut Findings,
) -> Result<()> {
    let options =
        BackendOptions { device: Device::Cpu, precision: Precision::F32, threads: Some(1), kv_bytes: Some(32 << 20) };
    let mut cpu = cpu::open(stored, &options, &Progress::default())?;
    let cache = &runner.model.scratch.cache;
    kernels.gpu.zero(cache.address, cache.bytes)?;
    let (mut logits, tolerance) = (Vec::new(), if kernels.variant.fp8 { FP8_MODEL_TOLERANCE } else { MODEL_TOLERANCE });
    for (step, expected) in steps.iter().zip(fixture::logits_from_scratch(cpu.as_mut(), steps)?) {
        logits = runner.logits(kernels, step)?;
        findings.add("the whole model", worst_error(&logits, &expected, fixture::VOCAB), tolerance);
    }
    if let Some(decode) = steps.last().filter(|_| !kernels.plain) {
        for _ in 0..RUNS_BEFORE_GRAPH {
            let results = &runner.model.scratch.logits;
            kernels.gpu.zero(results.address, results.bytes)?;
            let again = runner.logits(kernels, decode)?;
            findings.add("a replayed graph", worst_error(&again, &logits, fixture::VOCAB), 0.0);
        }
    }
    Ok(())
}
