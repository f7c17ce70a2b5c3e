//! What the scheduler saves, counted in rows and steps.

use exlong_completion::{Decoding, Finish};

use super::fake::Fake;
use super::{Random, fixed_length, run};
use crate::Device;
use crate::engine::Request;
use crate::model::TokenId;

fn requests(prompts: impl IntoIterator<Item = Vec<TokenId>>, decoding: &Decoding) -> Vec<Request> {
    prompts.into_iter().enumerate().map(|(id, prompt)| Request::new(id.to_string(), prompt, decoding)).collect()
}

fn unrelated(count: usize, tokens: usize) -> Vec<Vec<TokenId>> {
    let mut random = Random(1);
    (0..count).map(|_| random.tokens(tokens)).collect()
}

fn like_a_gpu(blocks: usize) -> Fake {
    let mut fake = Fake::new(blocks, 16, 4096, 512);
    (fake.device, fake.reads_cache, fake.limits.cheap_rows) = (Device::Cuda(Some(0)), false, 128);
    fake
}

#[test]
fn a_prefix_is_computed_once_even_within_one_step() {
    let prefix = Random(0).tokens(64);
    let prompts = unrelated(6, 10).into_iter().map(|tail| [&prefix[..], &tail].concat());
    let (_, statistics) = run(&mut Fake::new(100, 16, 512, 64), requests(prompts, &fixed_length(1, 5)));
    assert_eq!((statistics.steps, statistics.rows, statistics.prefix_hits), (1, 64 + 6 * 10, 5 * 64));
}

#[test]
fn ordering_finds_prefixes_that_a_small_cache_would_lose() {
    let hits = |ordering| {
        let mut decoding = fixed_length(2, 1);
        decoding.techniques.ordering = ordering;
        let prompts = unrelated(8, 65).into_iter().cycle().take(24);
        run(&mut Fake::new(12, 16, 512, 64), requests(prompts, &decoding)).1.prefix_hits
    };
    assert_eq!((hits(true), hits(false)), (16 * 64, 0));
}

#[test]
fn samples_that_agree_share_their_rows() {
    let greedy = Decoding { temperature: 0.0, ..fixed_length(20, 5) };
    let (_, statistics) = run(&mut Fake::new(100, 16, 512, 64), requests(unrelated(1, 30), &greedy));
    assert_eq!((statistics.rows, statistics.output_tokens), (30 + 19, 100));
}

#[test]
fn a_full_cache_settles_into_mixed_steps_without_preemption() {
    let (_, statistics) = run(&mut like_a_gpu(7000), requests(unrelated(256, 2048), &fixed_length(128, 1)));
    assert_eq!((statistics.preemptions, statistics.rows), (0, 256 * (2048 + 127)));
    // Only the last prompts' decodes have no prefill to share a step with.
    assert!(statistics.steps - statistics.mixed_steps < 140 && statistics.steps < 900, "{statistics:?}");
}

#[test]
fn a_job_that_fits_the_cache_is_prefilled_at_full_speed() {
    let (_, statistics) = run(&mut like_a_gpu(7000), requests(unrelated(32, 2048), &fixed_length(128, 1)));
    assert!(statistics.steps <= 17 + 128, "{statistics:?}");
}

#[test]
fn requests_with_no_cap_of_their_own_start_together() {
    let backlog = super::backlog_of(requests(unrelated(4, 10), &fixed_length(4000, 1)));
    let mut fake = Fake::new(300, 16, 512, 64);
    let mut scheduler = super::Scheduler::new(&fake, &[]);
    scheduler.advance(&mut fake, &backlog).unwrap();
    assert_eq!(scheduler.statistics.output_tokens, 4);
}

#[test]
fn idle_prefixes_take_bounded_memory_on_the_cpu() {
    let mut fake = Fake::new(1_000_000, 16, 256, 8);
    run(&mut fake, requests(unrelated(150, 400), &fixed_length(1, 1)));
    assert!(fake.blocks_written() * 16 < 10_000, "{} blocks", fake.blocks_written());
}

#[test]
fn drafting_saves_steps_and_learns_from_earlier_outputs() {
    let mut greedy = Decoding { temperature: 0.0, ..fixed_length(200, 1) };
    greedy.techniques.batching = false;
    let steps = |decoding: &Decoding, repeats| {
        let prompts = unrelated(1, 100).into_iter().cycle().take(repeats);
        run(&mut Fake::new(100, 16, 512, 64), requests(prompts, decoding)).1.steps
    };
    assert_eq!(steps(&greedy, 1), 200);
    greedy.techniques.drafting = true;
    let (first, both) = (steps(&greedy, 1), steps(&greedy, 2));
    assert!(first < 170 && both - first < first / 2, "{first} steps, then {}", both - first);
}

#[test]
fn drafting_backs_off_where_guesses_fail() {
    let mut decoding = fixed_length(1000, 1);
    decoding.techniques.drafting = true;
    let (_, statistics) = run(&mut like_a_gpu(1000), requests(unrelated(4, 3000), &decoding));
    assert!(statistics.drafted > 0 && statistics.drafted < statistics.output_tokens / 20, "{statistics:?}");
}

#[test]
fn an_output_that_fills_the_cache_says_so() {
    let (outputs, _) = run(&mut Fake::new(5, 16, 512, 64), requests(unrelated(2, 30), &fixed_length(100, 2)));
    let ends: Vec<_> = outputs.iter().flatten().map(|(tokens, finish)| (tokens.len(), *finish)).collect();
    assert_eq!(ends, [(35, Finish::OutOfMemory); 4]);
}
