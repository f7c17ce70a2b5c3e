//! The determinism property on the real CPU back end, where it also rests on the kernels' order of summation.

use exlong_base::Progress;
use exlong_completion::{Decoding, Techniques};

use super::{Random, run};
use crate::backend::{self, Backend, BackendOptions};
use crate::engine::{Request, Statistics};
use crate::model::config::{LayerSpec, ModelConfig, Rope};
use crate::model::synthetic::SyntheticWeights;
use crate::{Device, Precision};

/// With room for about `tokens` in its cache.
fn open(precision: Precision, threads: usize, tokens: u64) -> Box<dyn Backend> {
    let config = ModelConfig {
        vocab: 80,
        hidden: 128,
        ffn: 192,
        layers: vec![LayerSpec::default(); 2],
        heads: 2,
        kv_heads: 1,
        head_dim: 64,
        context: 1024,
        norm_eps: 1e-5,
        tied_head: false,
        rope: Rope::plain(10_000.0, 64),
    };
    let bytes_per_token = 2 * 2 * 64 * if precision == Precision::F32 { 4 } else { 2 };
    let kv_bytes = Some(tokens * bytes_per_token);
    let options = BackendOptions { device: Device::Cpu, precision, threads: Some(threads), kv_bytes };
    backend::open(&SyntheticWeights::new(config, 1), &options, &Progress::default()).unwrap()
}

#[test]
fn text_depends_on_no_batch_mate_order_thread_count_draft_or_cache_hit() {
    let plain =
        Techniques { batching: false, prefix_tree: false, joint_samples: false, drafting: false, ordering: false };
    let mut totals = Statistics::default();
    for (seed, precision) in (0..).zip([Precision::Q8, Precision::Q4, Precision::Bf16, Precision::F32]) {
        let random = &mut Random(seed);
        let trunk = random.tokens(330);
        let mut cases = Vec::new();
        for id in 0..8 {
            let (shared, own) = (random.below(330), 1 + random.below(40));
            let temperature = random.pick(&[0.0, 0.2, 1.0]);
            let decoding = Decoding { temperature, seed, samples: 3, max_new_tokens: 40, ..Decoding::default() };
            cases.push((id.to_string(), [&trunk[..shared], &random.tokens(own)].concat(), decoding));
        }
        let request = |techniques| {
            move |(id, prompt, decoding): &(String, Vec<u32>, Decoding)| {
                Request::new(id, prompt.clone(), &Decoding { techniques, ..*decoding })
            }
        };
        let (expected, _) = run(&mut *open(precision, 1, 4096), cases.iter().map(request(plain)));

        for (threads, tokens, ordering) in [(2, 8192, true), (3, 576, false)] {
            let techniques = Techniques { ordering, ..Techniques::default() };
            let (outputs, statistics) =
                run(&mut *open(precision, threads, tokens), cases.iter().rev().map(request(techniques)));
            assert!(outputs.iter().rev().eq(&expected), "{precision}, {threads} threads");
            totals.add(&statistics);
        }
    }
    assert!(totals.prefix_hits > 1000 && totals.accepted > 50 && totals.mixed_steps > 10, "{totals:?}");
}
