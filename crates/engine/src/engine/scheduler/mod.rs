//! Continuous batching for one back end: `plan` fills a step, and `commit` takes in what it drew.

mod commit;
mod plan;

use std::collections::{HashMap, VecDeque};
use std::time::Instant;

use exlong_base::{Error, Result};
use exlong_completion::{Decoding, Finish, Ticket};

use super::blocks::Pool;
use super::branch::{Branch, Sample, Terms};
use super::draft::Drafter;
use super::forecast::Forecast;
use super::hash::sample_key;
use super::job::{Backlog, Finished, Job, TokenStream, Update};
use super::scores::{Score, Scorer};
use super::statistics::Statistics;
use crate::Device;
use crate::backend::{Backend, Limits, Sampling, Step};
use crate::model::TokenId;
use crate::scoring::surprise;

/// On the CPU a block costs memory from its first use, so only this much is kept for prefixes that nobody holds.
const IDLE_TOKENS_ON_CPU: usize = 8192;
/// A CPU is at full speed with this many sequences. More would only take memory, and put off the first results.
const BRANCHES_ON_CPU: usize = 64;

/// The longest sequence that fits the cache. One block is kept for the copy that a shared last block needs.
pub(super) fn cache_tokens(limits: &Limits) -> usize {
    limits.blocks.saturating_sub(1) * limits.block_tokens
}

/// A job that has been taken from the backlog and has not finished.
struct OpenJob {
    outputs: Vec<Option<(Vec<TokenId>, Finish)>>,
    unfinished: usize,
    started: bool,
    stream: Option<TokenStream>,
}

/// Samples that go on with the same tokens.
struct Group {
    added: Vec<TokenId>,
    samples: Vec<Sample>,
}

pub(super) struct Scheduler {
    limits: Limits,
    /// No prompt starts while this many are running.
    enough_branches: usize,
    eos: Vec<TokenId>,
    pool: Pool,
    drafter: Drafter,
    forecast: Forecast,
    scorer: Scorer,
    jobs: HashMap<Ticket, OpenJob>,
    waiting: VecDeque<Branch>,
    /// Oldest first, and forks next to their origin.
    running: Vec<Branch>,
    step: Step,
    /// These two grow until the owner takes them.
    pub finished: Vec<Finished>,
    pub statistics: Statistics,
}

impl Scheduler {
    pub fn new(backend: &dyn Backend, eos: &[TokenId]) -> Self {
        let limits = backend.limits();
        let on_cpu = backend.description().device == Device::Cpu;
        let most_idle = if on_cpu { IDLE_TOKENS_ON_CPU / limits.block_tokens } else { limits.blocks };
        Self {
            limits,
            enough_branches: if on_cpu { BRANCHES_ON_CPU } else { usize::MAX },
            eos: eos.to_vec(),
            pool: Pool::new(limits.blocks, limits.block_tokens, most_idle),
            drafter: Drafter::new(),
            forecast: Forecast::new(),
            scorer: Scorer::default(),
            jobs: HashMap::new(),
            waiting: VecDeque::new(),
            running: Vec::new(),
            step: Step::default(),
            finished: Vec::new(),
            statistics: Statistics::default(),
        }
    }

    /// Runs one step; `false` if there was nothing to run. After an error the scheduler is of no further use.
    pub fn advance(&mut self, backend: &mut dyn Backend, backlog: &Backlog) -> Result<bool> {
        let began = Instant::now();
        self.plan(backlog);
        if self.step.spans.is_empty() {
            return Ok(false);
        }
        self.statistics.scheduling += began.elapsed();
        let is_scored =
            |branch: &Branch| branch.terms.scores.and(branch.turn).is_some_and(|turn| turn.first_draw.is_some());
        let drawn = match self.running.iter().any(is_scored) {
            true => self.scorer.step(backend, &self.step)?,
            false => backend.step(&self.step)?,
        };
        let began = Instant::now();
        self.commit(&drawn)?;
        self.scorer.end_step();
        self.statistics.scheduling += began.elapsed();
        Ok(true)
    }

    pub fn cancel(&mut self, is_cancelled: impl Fn(Ticket) -> bool) {
        self.jobs.retain(|&ticket, _| !is_cancelled(ticket));
        self.waiting.retain(|branch| !is_cancelled(branch.terms.ticket));
        for mut branch in self.running.extract_if(.., |branch| is_cancelled(branch.terms.ticket)) {
            branch.release(&mut self.pool);
        }
    }

    /// Between two steps, on borrowed blocks. Each sequence overwrites the last one's tokens after the first `given`.
    pub fn log_probabilities(
        &mut self,
        backend: &mut dyn Backend,
        sequences: &[Vec<TokenId>],
        given: usize,
    ) -> Result<Vec<f64>> {
        let needed = sequences.iter().map(Vec::len).max().unwrap_or(0).div_ceil(self.limits.block_tokens);
        if needed > self.pool.available() {
            return Err(Error::environment("the running prompts leave no memory to score a text"));
        }
        let blocks: Vec<_> = (0..needed).map(|_| self.pool.allocate()).collect();
        let score = |(index, tokens): (usize, &Vec<TokenId>)| {
            surprise(backend, &blocks, tokens, if index == 0 { 0 } else { given - 1 }, given).map(|nats| -nats)
        };
        let scores = sequences.iter().enumerate().map(score).collect();
        self.pool.release(&blocks);
        scores
    }

    #[cfg(test)]
    pub fn holds_nothing(&self) -> bool {
        self.jobs.is_empty() && self.pool.available() == self.limits.blocks
    }

    /// With no more running samples than this, every one of them can decode in every step.
    fn most_samples(&self) -> usize {
        self.limits.step_draws.min(self.limits.step_rows)
    }

    /// Turns a job into waiting branches.
    fn open(&mut self, Job { ticket, request }: Job) {
        let (decoding, prompt_tokens) = (request.decoding, request.prompt.len());
        let terms = Terms {
            ticket,
            prompt_tokens,
            most_new: decoding.max_new_tokens.min(self.limits.context - prompt_tokens),
            sampling: sampling(&decoding),
            ignore_eos: decoding.ignore_eos,
            streams: request.stream.is_some(),
            scores: request.scores,
            techniques: decoding.techniques,
        };
        let outputs = vec![None; decoding.samples];
        self.jobs
            .insert(ticket, OpenJob { outputs, unfinished: decoding.samples, started: false, stream: request.stream });

        let trunk = Branch::new(terms, request.prompt, Vec::new());
        let (mut guides, mut groups) = (request.guides.into_iter(), Vec::new());
        for number in 0..decoding.samples {
            let key = sample_key(decoding.seed, &request.id, number);
            let mut sample = Sample { number, key, guide: guides.next(), mask: None };
            let mut added = Vec::new();
            let finish = sample.consult(&mut added, 0, trunk.room());
            if self.report(&trunk, number, &added, Vec::new(), finish) {
                self.join(&mut groups, &terms, added, sample);
            }
        }
        for Group { added, samples } in groups {
            self.waiting.push_back(Branch::new(terms, [&trunk.tokens[..], &added].concat(), samples));
        }
    }

    fn join(&self, groups: &mut Vec<Group>, terms: &Terms, added: Vec<TokenId>, sample: Sample) {
        let most = if terms.techniques.joint_samples { self.most_samples() } else { 1 };
        match groups.iter_mut().find(|group| group.samples.len() < most && group.added == added) {
            Some(group) => group.samples.push(sample),
            None => groups.push(Group { added, samples: vec![sample] }),
        }
    }

    /// Passes on the tokens that a sample adds to `branch`, and says whether the sample goes on.
    fn report(
        &mut self,
        branch: &Branch,
        number: usize,
        added: &[TokenId],
        scores: Vec<Score>,
        finish: Option<Finish>,
    ) -> bool {
        let Terms { ticket, prompt_tokens, streams, techniques, .. } = branch.terms;
        self.statistics.output_tokens += added.len() as u64;
        let overflows = branch.tokens.len() + added.len() > cache_tokens(&self.limits);
        let finish = finish.or(overflows.then_some(Finish::OutOfMemory));
        if finish.is_none() && !streams {
            return true;
        }
        let job = self.jobs.get_mut(&ticket).expect("a branch's job is open");
        if let Some(stream) = job.stream.as_mut().filter(|_| !added.is_empty() || finish.is_some()) {
            stream(Update { sample: number, tokens: added, scores, finish });
        }
        let Some(finish) = finish else { return true };

        let tokens = [&branch.tokens[..], added].concat();
        let output = tokens[prompt_tokens..].to_vec();
        if techniques.drafting && !job.outputs.iter().flatten().any(|(twin, _)| *twin == output) {
            self.drafter.remember(&tokens, prompt_tokens);
        }
        self.forecast.finished(branch, output.len());
        job.outputs[number] = Some((output, finish));
        job.unfinished -= 1;
        if job.unfinished == 0 {
            let outputs = job.outputs.drain(..).flatten().collect();
            self.finished.push(Finished { ticket, prompt_tokens, outputs });
            self.jobs.remove(&ticket);
        }
        false
    }
}

fn sampling(decoding: &Decoding) -> Sampling {
    // Dividing a logit by less could overflow, and the draw would be greedy in all but name.
    if decoding.temperature < 1e-6 {
        return Sampling::GREEDY;
    }
    Sampling { temperature: decoding.temperature, top_k: decoding.top_k, top_p: decoding.top_p }
}
