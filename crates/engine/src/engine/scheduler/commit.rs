//! Takes in a step's draws: verifies drafts, consults guides, and parts samples that no longer agree.

use exlong_base::{Error, Result};
use exlong_completion::Finish;

use super::{Group, Scheduler};
use crate::engine::branch::{Branch, Sample, Turn};
use crate::engine::scores::Score;
use crate::model::TokenId;

impl Scheduler {
    pub(super) fn commit(&mut self, drawn: &[Option<TokenId>]) -> Result<()> {
        let is_sound = |(draw, token): (&crate::backend::Draw, &Option<TokenId>)| {
            token.map_or(draw.after_draft, |token| (token as usize) < self.limits.vocab)
        };
        if drawn.len() != self.step.draws.len() || !self.step.draws.iter().zip(drawn).all(is_sound) {
            return Err(Error::environment("the model gave no valid token")
                .with_hint("its weights may be damaged, or may overflow at this precision"));
        }

        self.pool.unpin_all();
        let capacity = self.running.len() + 8;
        let mut step = std::mem::take(&mut self.step);
        let mut spans = step.spans.iter_mut();
        let mut added = Vec::new();
        for mut branch in std::mem::replace(&mut self.running, Vec::with_capacity(capacity)) {
            let Some(turn) = branch.turn.take() else {
                self.running.push(branch);
                continue;
            };
            let span = spans.next().expect("each turn has a span");
            branch.blocks = std::mem::take(&mut span.blocks);
            branch.computed += turn.known;
            match turn.first_draw {
                Some(first) => {
                    let draft = &step.tokens[span.rows.end - turn.drafted..span.rows.end];
                    self.take_draws(branch, turn, draft, &drawn[first..], &mut added);
                }
                None => self.go_on(branch, &[], &[]),
            }
        }
        self.step = step;
        Ok(())
    }

    /// `added` is scratch space.
    fn take_draws(
        &mut self,
        mut branch: Branch,
        turn: Turn,
        draft: &[TokenId],
        drawn: &[Option<TokenId>],
        added: &mut Vec<TokenId>,
    ) {
        branch.steps += 1;
        let mut samples = std::mem::take(&mut branch.samples);
        let count = samples.len();
        self.learn(turn, draft, drawn, count);

        if let [sample] = &mut samples[..] {
            let finish = self.follow(&branch, sample, draft, drawn.iter(), added);
            let scores = self.scores(&branch, turn, (0, 1), added);
            if self.report(&branch, sample.number, added, scores, finish) {
                branch.samples = samples;
                self.go_on(branch, added, draft);
            } else {
                branch.release(&mut self.pool);
            }
            return;
        }

        let mut groups = Vec::new();
        for (place, mut sample) in samples.into_iter().enumerate() {
            let finish = self.follow(&branch, &mut sample, draft, drawn[place..].iter().step_by(count), added);
            let scores = self.scores(&branch, turn, (place, count), added);
            if self.report(&branch, sample.number, added, scores, finish) {
                self.join(&mut groups, &branch.terms, added.clone(), sample);
            }
        }
        let Some(last) = groups.pop() else { return branch.release(&mut self.pool) };
        for Group { added, samples } in groups {
            let fork = branch.fork(samples, &mut self.pool);
            self.go_on(fork, &added, draft);
        }
        branch.samples = last.samples;
        self.go_on(branch, &last.added, draft);
    }

    /// Of the tokens that the sample at `place` among `count` has drawn, if its request asks.
    fn scores(&self, branch: &Branch, turn: Turn, (place, count): (usize, usize), added: &[TokenId]) -> Vec<Score> {
        let Some((likeliest, first)) = branch.terms.scores.zip(turn.first_draw) else { return Vec::new() };
        let draws = (0..=turn.drafted).map(|offset| first + offset * count + place);
        draws.zip(added).map(|(draw, &token)| self.scorer.score(draw, token, likeliest)).collect()
    }

    /// Learns from the first sample's draws how far guesses can be trusted.
    fn learn(&mut self, turn: Turn, draft: &[TokenId], drawn: &[Option<TokenId>], samples: usize) {
        let Some(guess) = turn.guess else { return };
        self.statistics.drafted += draft.len() as u64;
        // Judging a guess that was not run costs nothing, and lets drafting start again after it has backed off.
        let guessed = if draft.is_empty() { &[guess.token] } else { draft };
        for (offset, &token) in guessed.iter().enumerate() {
            let was_right = drawn[offset * samples] == Some(token);
            self.drafter.learn(guess.matched + offset, was_right);
            if !was_right {
                break;
            }
            self.statistics.accepted += u64::from(!draft.is_empty());
        }
    }

    /// Puts in `added` what one sample writes in this step: its draws, for as long as they were made as assumed.
    fn follow<'a>(
        &self,
        branch: &Branch,
        sample: &mut Sample,
        draft: &[TokenId],
        draws: impl Iterator<Item = &'a Option<TokenId>>,
        added: &mut Vec<TokenId>,
    ) -> Option<Finish> {
        added.clear();
        for (offset, token) in draws.map_while(|&token| token).enumerate() {
            if !branch.terms.ignore_eos && self.eos.contains(&token) {
                return Some(Finish::Eos);
            }
            added.push(token);
            let finish = sample.consult(added, offset, branch.room());
            let was_steered = sample.mask.is_some() || added.len() > offset + 1;
            if finish.is_some() || was_steered || draft.get(offset) != Some(&token) {
                return finish;
            }
        }
        None
    }

    /// Adds tokens to a branch, which keeps the keys and values of the draft as far as it was right.
    fn go_on(&mut self, mut branch: Branch, added: &[TokenId], draft: &[TokenId]) {
        let block_tokens = self.limits.block_tokens;
        branch.tokens.extend(added);
        let kept = added.iter().zip(draft).take_while(|(added, drafted)| added == drafted).count();
        branch.computed = (branch.computed + kept).min(branch.tokens.len() - 1);
        let needed = branch.computed.div_ceil(block_tokens);
        self.pool.release(&branch.blocks[needed..]);
        branch.blocks.truncate(needed);
        branch.publish(branch.computed, &mut self.pool, block_tokens);
        self.running.push(branch);
    }
}
