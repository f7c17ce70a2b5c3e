use std::collections::BTreeMap;
use std::fs;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};

use exlong_base::{ErrorKind, Event};

use super::*;
use crate::backend::{Sampling, Span, TokenMask};
use crate::model::config::{Experts, LayerSpec, Rope};
use crate::model::synthetic::{SyntheticWeights, uniform};
use crate::model::weights::{Lora, Tensor, TensorId};

const PRECISIONS: [Precision; 4] = [Precision::F32, Precision::Bf16, Precision::Q8, Precision::Q4];

/// No width is a whole number of chunks, and only the hidden one of strips, so that q4 can round some matrices.
fn config() -> ModelConfig {
    ModelConfig {
        vocab: 203,
        hidden: 96,
        ffn: 170,
        layers: vec![LayerSpec::default(); 2],
        heads: 6,
        kv_heads: 2,
        head_dim: 16,
        context: 1024,
        norm_eps: 1e-5,
        tied_head: false,
        rope: Rope::plain(10_000.0, 16),
    }
}

fn weights() -> SyntheticWeights {
    SyntheticWeights::new(config(), 1).with_lora(3)
}

fn machine(cache: &Path) -> Machine<'_> {
    Machine { isa: Isa::best(), memory: 1 << 32, cache }
}

/// With everything that a layer can have.
fn mixed_weights() -> SyntheticWeights {
    let experts = Some(Experts { count: 5, active: 2, ffn: 40, renormalised: false });
    let first = LayerSpec { qkv_bias: true, qk_norm: true, window: Some(70), experts };
    let layers = vec![first, LayerSpec { window: Some(300), ..first }];
    SyntheticWeights::new(ModelConfig { layers, ..config() }, 1).with_lora(3)
}

fn backend(weights: &SyntheticWeights, precision: Precision, threads: usize) -> CpuBackend {
    let options = BackendOptions { precision, threads: Some(threads), ..Default::default() };
    CpuBackend::open(weights, &options, &machine(Path::new("unused")), &Progress::default()).unwrap()
}

fn below(seed: impl std::hash::Hash, count: usize, limit: usize) -> Vec<usize> {
    uniform(seed, count, 0.5).into_iter().map(|value| ((value + 0.5) * limit as f32) as usize % limit).collect()
}

fn tokens(seed: usize, count: usize) -> Vec<TokenId> {
    below(("tokens", seed), count, config().vocab).into_iter().map(|token| token as TokenId).collect()
}

fn greedy(row: usize) -> Draw {
    Draw { row, sampling: Sampling::GREEDY, key: 0, mask: None, after_draft: false }
}

/// One sequence in one step, with a draw for every row.
fn alone(tokens: &[TokenId]) -> Step {
    let blocks = (0..tokens.len().div_ceil(BLOCK_TOKENS) as u32).collect();
    let spans = vec![Span { rows: 0..tokens.len(), start: 0, blocks }];
    Step { copies: Vec::new(), tokens: tokens.to_vec(), spans, draws: (0..tokens.len()).map(greedy).collect() }
}

fn bits(values: &[f32]) -> Vec<u32> {
    values.iter().map(|value| value.to_bits()).collect()
}

fn relative_error(values: &[f32], expected: &[f32]) -> f32 {
    let squares: f32 = values.iter().zip(expected).map(|(value, expected)| (value - expected).powi(2)).sum();
    (squares / expected.iter().map(|value| value * value).sum::<f32>()).sqrt()
}

#[test]
fn every_precision_is_close_to_the_reference_back_end() {
    let step = alone(&tokens(0, 70));
    let mut reference = crate::backend::reference::open(&weights()).unwrap();
    let blocks = (0..70usize.div_ceil(reference.limits().block_tokens) as u32).collect();
    let expected =
        reference.logits(&Step { spans: vec![Span { rows: 0..70, start: 0, blocks }], ..step.clone() }).unwrap();
    for (precision, tolerance) in PRECISIONS.into_iter().zip([1e-5, 0.01, 0.05, 0.35]) {
        for isa in Isa::available() {
            let options = BackendOptions { precision, threads: Some(2), ..Default::default() };
            let machine = Machine { isa, ..machine(Path::new("unused")) };
            let mut backend = CpuBackend::open(&weights(), &options, &machine, &Progress::default()).unwrap();
            let error = relative_error(&backend.logits(&step).unwrap(), &expected);
            assert!(error < tolerance, "{precision} is off by {error} with {}", isa.name());
        }
    }
}

/// Four sequences fork from a trunk at random places, and advance together by random amounts.
#[test]
fn logits_do_not_depend_on_batch_chunks_sharing_or_threads() {
    let vocab = config().vocab;
    for seed in 0..12 {
        let (precision, weights) = (PRECISIONS[seed % 4], if seed < 8 { weights() } else { mixed_weights() });
        let trunk = tokens(seed, 530);
        let forks = below(("forks", seed), 4, trunk.len());
        let branch = |(index, &fork): (usize, &usize)| [&trunk[..fork], &tokens(100 * seed + index, 40)].concat();
        let sequences: Vec<_> = [trunk.clone()].into_iter().chain(forks.iter().enumerate().map(branch)).collect();
        let mut single = backend(&weights, precision, 1);
        let expected: Vec<_> = sequences.iter().map(|tokens| single.logits(&alone(tokens)).unwrap()).collect();

        let mut batched = backend(&weights, precision, 2 + seed % 3);
        let block = |sequence: usize, index: usize| {
            let is_shared = sequence > 0 && index < forks[sequence - 1] / BLOCK_TOKENS;
            (index * sequences.len() + if is_shared { 0 } else { sequence }) as u32
        };
        let (mut done, mut compared) = (BTreeMap::from([(0, 0)]), 0);
        for turn in 0.. {
            let mut step = Step::default();
            for (sequence, &fork) in (1..).zip(&forks) {
                if !done.contains_key(&sequence) && done[&0] >= fork {
                    done.insert(sequence, fork);
                    step.copies.push((block(0, fork / BLOCK_TOKENS), block(sequence, fork / BLOCK_TOKENS)));
                }
            }
            let mut places = Vec::new();
            for (&sequence, start) in &mut done {
                let length = [1, 1, 2, 5, 13, 90][below((seed, turn, sequence), 1, 6)[0]];
                let (end, first) = (sequences[sequence].len().min(*start + length), step.tokens.len());
                if end > *start {
                    step.tokens.extend(&sequences[sequence][*start..end]);
                    let blocks = (0..end.div_ceil(BLOCK_TOKENS)).map(|index| block(sequence, index)).collect();
                    step.spans.push(Span { rows: first..step.tokens.len(), start: *start, blocks });
                    places.extend((*start..end).map(|position| (sequence, position)));
                    *start = end;
                }
            }
            if step.tokens.is_empty() {
                break;
            }
            let wanted = below((seed, turn), places.len(), 3);
            step.draws = (0..places.len()).flat_map(|row| vec![greedy(row); wanted[row]]).collect();
            for (draw, logits) in step.draws.iter().zip(batched.logits(&step).unwrap().chunks(vocab)) {
                let (sequence, position) = places[draw.row];
                let expected = &expected[sequence][position * vocab..][..vocab];
                assert_eq!(bits(logits), bits(expected), "seed {seed}, sequence {sequence}, position {position}");
                compared += 1;
            }
        }
        assert!(done.len() == sequences.len() && compared > 500);
    }
}

#[test]
fn draws_follow_masks_and_stop_at_a_wrong_draft() {
    let mut backend = backend(&weights(), Precision::Q8, 2);
    let mut text = tokens(0, 5);
    for _ in 0..4 {
        text.push(backend.step(&alone(&text)).unwrap().pop().flatten().unwrap());
    }
    let mut drafted = text.clone();
    drafted[7] = (text[7] + 1) % 203;
    let mut step = alone(&drafted);
    step.draws = (4..9).map(|row| Draw { after_draft: row > 4, ..greedy(row) }).collect();
    step.draws.push(Draw { mask: Some(Arc::new(TokenMask::new(203, [202]))), ..greedy(8) });
    assert_eq!(backend.step(&step).unwrap(), [Some(text[5]), Some(text[6]), Some(text[7]), None, None, Some(202)]);
}

/// Weights that can be cached, that count their reads, and whose adapter can be spoiled.
struct Watched {
    inner: SyntheticWeights,
    fingerprint: Option<&'static str>,
    reads: AtomicUsize,
    lora_scale: f32,
    readable: bool,
}

impl Watched {
    fn new(fingerprint: Option<&'static str>) -> Self {
        Self { inner: weights(), fingerprint, reads: 0.into(), lora_scale: 0.5, readable: true }
    }

    /// The logits, whether any tensor was read, and the notices.
    fn run(&self, cache: &Path) -> (Vec<u32>, bool, Vec<String>) {
        let notices = Arc::new(Mutex::new(Vec::new()));
        let heard = Arc::clone(&notices);
        let progress = Progress::new(move |event| {
            if let Event::Notice(line) = event {
                heard.lock().unwrap().push(line.to_owned());
            }
        });
        let mut backend = CpuBackend::open(self, &BackendOptions::default(), &machine(cache), &progress).unwrap();
        let logits = bits(&backend.logits(&alone(&tokens(0, 3))).unwrap());
        (logits, self.reads.swap(0, Ordering::Relaxed) > 0, notices.lock().unwrap().clone())
    }
}

impl Weights for Watched {
    fn config(&self) -> &ModelConfig {
        self.inner.config()
    }

    fn tensor(&self, id: TensorId) -> Result<Tensor<'_>> {
        self.reads.fetch_add(1, Ordering::Relaxed);
        if self.readable || id != TensorId::Head { self.inner.tensor(id) } else { Err(Error::input("unreadable")) }
    }

    fn lora(&self, id: TensorId) -> Result<Option<Lora>> {
        Ok(self.inner.lora(id)?.map(|lora| Lora { scale: self.lora_scale, ..lora }))
    }

    fn fingerprint(&self) -> Option<String> {
        self.fingerprint.map(Into::into)
    }
}

fn files(folder: &Path) -> Vec<std::path::PathBuf> {
    fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()).collect()
}

#[test]
fn the_packed_file_is_reused_until_it_is_damaged_or_the_weights_change() {
    let cache = tempfile::tempdir().unwrap();
    let (expected, ..) = Watched::new(None).run(cache.path());
    assert!(files(cache.path()).is_empty());

    let weights = Watched::new(Some("aa"));
    assert_eq!(weights.run(cache.path()), (expected.clone(), true, vec![]));
    assert_eq!(weights.run(cache.path()), (expected.clone(), false, vec![]));
    let [path] = &files(cache.path())[..] else { panic!("expected one file") };
    let whole = fs::read(path).unwrap();
    let mut holed = whole.clone();
    holed[whole.len() / 2..][..4096].fill(0);
    let notice = format!("{} is damaged; packing the weights again", path.display());
    for damaged in [&whole[..0], &whole[..whole.len() / 2], &whole[..whole.len() - 1], &vec![0; whole.len()], &holed] {
        fs::write(path, damaged).unwrap();
        assert_eq!(weights.run(cache.path()), (expected.clone(), true, vec![notice.clone()]));
        assert!(fs::read(path).unwrap() == whole);
    }
    assert_ne!(Watched { lora_scale: 1.0, ..Watched::new(Some("bb")) }.run(cache.path()).0, expected);
}

#[test]
fn a_cache_that_cannot_be_written_costs_one_notice() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let (logits, _, notices) = Watched::new(Some("aa")).run(&file.path().join("packed"));
    assert_eq!(logits, Watched::new(None).run(file.path()).0);
    assert!(matches!(&notices[..], [notice] if notice.starts_with("not caching")), "{notices:?}");
}

#[test]
fn unreadable_weights_are_an_error_and_leave_no_file() {
    let cache = tempfile::tempdir().unwrap();
    let weights = Watched { readable: false, ..Watched::new(Some("aa")) };
    let opened = CpuBackend::open(&weights, &BackendOptions::default(), &machine(cache.path()), &Progress::default());
    assert_eq!(opened.err().unwrap().to_string(), "unreadable");
    assert!(files(cache.path()).is_empty());
}

#[test]
fn weights_that_are_not_numbers_are_an_error_at_every_precision() {
    for precision in PRECISIONS {
        let weights = Watched { lora_scale: f32::NAN, ..Watched::new(None) };
        let options = BackendOptions { precision, ..Default::default() };
        let mut backend = CpuBackend::open(&weights, &options, &machine(Path::new("unused")), &Progress::default());
        let error = backend.as_mut().unwrap().step(&alone(&tokens(0, 3))).unwrap_err();
        assert!(error.to_string().contains("not numbers"), "{precision}");
    }
}

#[test]
fn too_little_memory_is_refused_before_any_weight_is_read() {
    let weights = Watched::new(None);
    let machine = Machine { memory: 1_000_000, ..machine(Path::new("unused")) };
    let error = CpuBackend::open(&weights, &BackendOptions::default(), &machine, &Progress::default()).err().unwrap();
    assert_eq!((error.kind(), weights.reads.into_inner()), (ErrorKind::Environment, 0));
    assert!(error.to_string().contains("1 MB is available") && error.hint().unwrap().contains("q4"));
}

#[test]
fn the_kv_cache_fits_beside_a_7b_model() {
    let layers = vec![LayerSpec::default(); 32];
    let sizes = ModelConfig { vocab: 32016, hidden: 4096, ffn: 11008, layers, context: 16384, ..config() };
    let config = ModelConfig { heads: 32, kv_heads: 32, head_dim: 128, ..sizes };
    for (precision, available) in
        [(Precision::Q8, 10_000_000_000), (Precision::Q4, 6_000_000_000), (Precision::Q8, 1 << 36)]
    {
        let plan = plan_for(&config, precision).unwrap();
        let blocks = budget::kv_blocks(&config, &plan, None, available).unwrap();
        assert!(blocks * BLOCK_TOKENS >= 2048);
        assert!((plan.bytes + blocks * plan.kv.block_bytes()) as u64 + 300_000_000 <= available);
    }
}

/// The sizes are those of the tensors in llama.cpp's files of SmolLM2-360M and 1.7B.
#[test]
fn q4_takes_no_more_bytes_than_q4_k_m() {
    for ([vocab, hidden, ffn, layers, heads, kv_heads], most) in
        [([49152, 960, 2560, 32, 15, 5], 268_803_840), ([49152, 2048, 8192, 24, 32, 32], 1_053_827_072)]
    {
        let (layers, head_dim) = (vec![LayerSpec::default(); layers], hidden / heads);
        let config = ModelConfig { vocab, hidden, ffn, layers, heads, kv_heads, head_dim, tied_head: true, ..config() };
        let bytes = plan_for(&config, Precision::Q4).unwrap().bytes;
        assert!((most / 20 * 19..=most).contains(&bytes), "{bytes}");
    }
}

#[test]
fn a_tied_head_serves_as_the_embedding_at_q4() {
    let weights = SyntheticWeights::new(ModelConfig { tied_head: true, ..config() }, 1);
    let step = alone(&tokens(0, 20));
    let [exact, rounded] = [Precision::F32, Precision::Q4].map(|own| backend(&weights, own, 2).logits(&step).unwrap());
    assert!(relative_error(&rounded, &exact) < 0.2);
}

#[test]
fn impossible_shapes_and_thread_counts_are_refused() {
    let refusal = |config, threads| {
        let options = BackendOptions { threads, ..Default::default() };
        let weights = SyntheticWeights::new(config, 0);
        CpuBackend::open(&weights, &options, &machine(Path::new("unused")), &Progress::default()).err().unwrap()
    };
    assert!(refusal(ModelConfig { head_dim: 512, ..config() }, None).to_string().contains("head size is 512"));
    assert!(refusal(ModelConfig { ffn: 70_000, ..config() }, None).to_string().contains("70000 wide"));
    assert!(refusal(config(), Some(0)).to_string().contains("0 threads"));
}
