//! A sample's tokens depend on its prompt, its id, its guide and the seed alone.

use std::sync::{Arc, Mutex};

use exlong_base::digest::mix;
use exlong_completion::{Decoding, Finish, Techniques};

use super::fake::{self, EOS, Fake, VOCAB};
use super::{Outputs, Random, backlog_of, run};
use crate::backend::TokenMask;
use crate::engine::hash::sample_key;
use crate::engine::scheduler::Scheduler;
use crate::engine::{Guide, Next, Request, Statistics, Update};
use crate::model::TokenId;

/// Masks, forces and stops by a hash of all that it has been told, so a lost or repeated call changes the text.
struct HashedGuide(u64);

impl Guide for HashedGuide {
    fn advance(&mut self, added: &[TokenId]) -> Next {
        self.0 = added.iter().fold(mix(self.0, 99), |hash, &token| mix(hash, token.into()));
        let mut random = Random(self.0);
        let count = 1 + random.below(12);
        match random.below(40) {
            0 => Next::Stop,
            1..4 => Next::Forced(random.tokens(count)),
            4..9 => Next::Masked(Arc::new(TokenMask::new(VOCAB, random.tokens(count)))),
            _ => Next::Free,
        }
    }
}

#[derive(Clone)]
struct Case {
    id: String,
    prompt: Vec<TokenId>,
    decoding: Decoding,
    /// A seed for each sample's guide, or none.
    guides: Vec<u64>,
}

impl Case {
    fn request(&self, techniques: Techniques) -> Request {
        let mut request = Request::new(&*self.id, self.prompt.clone(), &Decoding { techniques, ..self.decoding });
        request.guides = self.guides.iter().map(|&seed| Box::new(HashedGuide(seed)) as _).collect();
        request
    }

    /// Decodes on the fake model one token at a time, with no cache.
    fn expected(&self, context: usize) -> Outputs {
        (0..self.decoding.samples).map(|sample| self.expected_sample(sample, context)).collect()
    }

    fn expected_sample(&self, sample: usize, context: usize) -> (Vec<TokenId>, Finish) {
        let (start, mut tokens) = (self.prompt.len(), self.prompt.clone());
        let end = context.min(start + self.decoding.max_new_tokens);
        let mut guide = self.guides.get(sample).map(|&seed| HashedGuide(seed));
        let mut told = start;
        let finish = loop {
            let next = guide.as_mut().map_or(Next::Free, |guide| guide.advance(&tokens[told..]));
            told = tokens.len();
            let mask = match next {
                Next::Stop => break Finish::Stop,
                _ if tokens.len() == end => break Finish::Length,
                Next::Forced(forced) => {
                    tokens.extend(forced);
                    if tokens.len() > end {
                        tokens.truncate(end);
                        break Finish::Length;
                    }
                    continue;
                }
                Next::Masked(mask) => Some(mask),
                Next::Free => None,
            };
            let key = mix(sample_key(self.decoding.seed, &self.id, sample), (tokens.len() - start) as u64);
            match fake::model(&tokens, self.decoding.temperature, key, mask.as_deref()) {
                EOS => break Finish::Eos,
                token => tokens.push(token),
            }
        };
        (tokens.split_off(start), finish)
    }
}

/// Prompts that share beginnings of every length, some of them identical.
fn cases(random: &mut Random, count: usize) -> Vec<Case> {
    let mut cases: Vec<Case> = Vec::new();
    for _ in 0..count {
        let mut prompt = cases.get(random.below(count)).map_or(Vec::new(), |case| case.prompt.clone());
        prompt.truncate(random.below(80));
        let added = random.below(2) * random.below(40) + usize::from(prompt.is_empty());
        prompt.extend(random.tokens(added));
        prompt.truncate(70);
        let (samples, max_new_tokens) = (random.pick(&[1, 1, 2, 5]), 1 + random.below(40));
        let (temperature, seed) = (random.pick(&[0.0, 0.3, 1.0]), random.below(3) as u64);
        let decoding = Decoding { samples, max_new_tokens, temperature, seed, ..Decoding::default() };
        let base = random.below(1000);
        let guides = (0..samples * random.below(2)).map(|_| (base + random.below(2)) as u64).collect();
        cases.push(Case { id: random.below(4).to_string(), prompt, decoding, guides });
    }
    cases
}

fn techniques(random: &mut Random) -> Techniques {
    let mut on = || random.below(5) > 0;
    Techniques { batching: on(), prefix_tree: on(), joint_samples: on(), drafting: on(), ordering: on() }
}

/// Often with barely enough blocks for one sequence.
fn cramped_fake(random: &mut Random) -> Fake {
    let block_tokens = random.pick(&[1, 4, 7, 16]);
    let blocks = 96usize.div_ceil(block_tokens) * random.pick(&[1, 1, 2, 9]) + 1;
    let mut fake = Fake::new(blocks, block_tokens, random.pick(&[3, 16, 200]), random.pick(&[2, 9, 100]));
    fake.limits.context = 96;
    fake
}

#[test]
fn every_schedule_gives_the_tokens_of_plain_decoding() {
    let mut totals = Statistics::default();
    for seed in 0..250 {
        let random = &mut Random(seed);
        let (cases, techniques, mut fake) = (cases(random, 14), techniques(random), cramped_fake(random));
        let streamed: Vec<_> =
            cases.iter().map(|case| Arc::new(Mutex::new(vec![vec![]; case.decoding.samples]))).collect();
        let requests = cases.iter().zip(streamed.clone()).map(|(case, streamed)| {
            let stream = move |update: Update| streamed.lock().unwrap()[update.sample].extend_from_slice(update.tokens);
            Request { stream: Some(Box::new(stream)), ..case.request(techniques) }
        });
        let (outputs, statistics) = run(&mut fake, requests);
        assert_eq!(outputs, cases.iter().map(|case| case.expected(96)).collect::<Vec<_>>(), "seed {seed}");
        for (outputs, streamed) in outputs.iter().zip(streamed) {
            assert!(outputs.iter().map(|output| &output.0).eq(streamed.lock().unwrap().iter()), "seed {seed}");
        }
        totals.add(&statistics);
    }
    let Statistics { preemptions, prefix_hits, drafted, accepted, .. } = totals;
    assert!(preemptions > 20 && prefix_hits > 1000 && accepted > 1000 && drafted > accepted, "{totals:?}");
}

#[test]
fn cancelling_some_changes_no_other_and_frees_their_blocks() {
    for seed in 0..60 {
        let random = &mut Random(seed);
        let (cases, mut fake) = (cases(random, 10), cramped_fake(random));
        let backlog = backlog_of(cases.iter().map(|case| case.request(Techniques::default())));
        let mut scheduler = Scheduler::new(&fake, &[EOS]);
        let mut cancelled = Vec::new();
        while scheduler.advance(&mut fake, &backlog).unwrap() {
            let victim = exlong_completion::Ticket(random.below(200) as u64);
            if scheduler.finished.iter().all(|job| job.ticket != victim) {
                backlog.cancel(victim);
                scheduler.cancel(|ticket| ticket == victim);
                cancelled.push(victim.0);
            }
        }
        assert!(scheduler.holds_nothing());
        for (ticket, case) in (0..).zip(&cases) {
            let outputs = scheduler.finished.iter().find(|job| job.ticket.0 == ticket).map(|job| job.outputs.clone());
            assert_eq!(outputs, (!cancelled.contains(&ticket)).then(|| case.expected(96)), "seed {seed}");
        }
    }
}
