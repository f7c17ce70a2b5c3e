//! Fills a step: a row for each decode, then drafts and chunks of prompts in the rows that are left.

use exlong_base::digest::mix;

use super::Scheduler;
use crate::backend::{Draw, Span};
use crate::engine::branch::Turn;
use crate::engine::draft::least_chance;
use crate::engine::job::Backlog;

/// What is left of a step once every running sample has its one row and draw.
struct Budget {
    rows: usize,
    draws: usize,
    /// Blocks that running branches are expected to take; new ones must leave these.
    reserved: usize,
    least_chance: f32,
}

impl Scheduler {
    pub(super) fn plan(&mut self, backlog: &Backlog) {
        self.step.copies.clear();
        self.step.tokens.clear();
        self.step.spans.clear();
        self.step.draws.clear();

        let preemptions = self.statistics.preemptions;
        let mut budget = self.budget(backlog);
        let mut index = 0;
        while index < self.running.len()
            || (self.statistics.preemptions == preemptions && self.admit(backlog, &mut budget))
        {
            let alone = !self.running[index].terms.techniques.batching;
            self.give_turn(index, &mut budget);
            index += 1;
            if alone {
                break;
            }
        }

        let (mut decodes, mut prefills) = (false, false);
        for branch in &mut self.running {
            let Some(turn) = branch.turn else { continue };
            *if turn.known == 1 && turn.first_draw.is_some() { &mut decodes } else { &mut prefills } = true;
            let first = self.step.spans.last().map_or(0, |span| span.rows.end);
            let rows = first..first + turn.known + turn.drafted;
            self.step.spans.push(Span { rows, start: branch.computed, blocks: std::mem::take(&mut branch.blocks) });
        }
        self.statistics.steps += u64::from(decodes || prefills);
        self.statistics.mixed_steps += u64::from(decodes && prefills);
        self.statistics.rows += self.step.tokens.len() as u64;
    }

    fn budget(&self, backlog: &Backlog) -> Budget {
        let (mut decodes, mut samples, mut pending, mut reserved) = (0, 0, 0, 0);
        for branch in &self.running {
            decodes += usize::from(branch.pending() == 1);
            samples += branch.samples.len();
            pending += branch.pending();
            reserved += self.forecast.growth(branch, branch.blocks.len(), self.limits.block_tokens);
        }
        let waiting = self.waiting.len() + backlog.len();
        let spare = self.pool.available().saturating_sub(reserved);
        let rows = self.forecast.step_rows(decodes, waiting, spare, &self.limits);
        Budget {
            rows: rows - decodes,
            draws: self.limits.step_draws - samples,
            reserved,
            least_chance: least_chance(pending.min(rows), self.limits.cheap_rows),
        }
    }

    /// Starts the next waiting branch, if the step has room for it and the cache is likely to last.
    fn admit(&mut self, backlog: &Backlog, budget: &mut Budget) -> bool {
        if budget.rows == 0 || self.running.len() >= self.enough_branches {
            return false;
        }
        while self.waiting.is_empty() {
            let jobs = backlog.take();
            if jobs.is_empty() {
                return false;
            }
            jobs.into_iter().for_each(|job| self.open(job));
        }
        let next = &self.waiting[0];
        let samples: usize = self.running.iter().map(|branch| branch.samples.len()).sum();
        if next.samples.len() > budget.draws.min(self.most_samples() - samples) {
            return false;
        }
        let block_tokens = self.limits.block_tokens;
        let (blocks, node) = next.cached_prefix(&self.pool, block_tokens);
        let growth = self.forecast.growth(next, blocks.len(), block_tokens);
        let revived = blocks.iter().filter(|&&block| self.pool.is_idle(block)).count();
        if !self.running.is_empty() && budget.reserved + growth + revived > self.pool.available() {
            return false;
        }

        let mut branch = self.waiting.pop_front().expect("a branch is waiting");
        blocks.iter().for_each(|&block| self.pool.hold(block));
        (branch.computed, branch.published, branch.node) = (blocks.len() * block_tokens, blocks.len(), node);
        branch.blocks = blocks;
        let job = self.jobs.get_mut(&branch.terms.ticket).expect("a branch's job is open");
        if !std::mem::replace(&mut job.started, true) {
            self.statistics.prompt_tokens += branch.terms.prompt_tokens as u64;
            self.statistics.prefix_hits += branch.computed.min(branch.terms.prompt_tokens) as u64;
            self.forecast.admitted(&branch, growth + revived);
        }
        budget.reserved += growth;
        budget.draws -= branch.samples.len();
        budget.rows -= usize::from(branch.pending() == 1);
        self.running.push(branch);
        true
    }

    fn give_turn(&mut self, index: usize, budget: &mut Budget) {
        let pending = self.running[index].pending();
        let known = if pending == 1 { 1 } else { pending.min(budget.rows) };
        if known == 0 || !self.make_room(index, known) {
            return;
        }
        budget.rows -= if pending == 1 { 0 } else { known };

        let (block_tokens, available) = (self.limits.block_tokens, self.pool.available());
        let branch = &mut self.running[index];
        let end = branch.computed + known;
        if !branch.computed.is_multiple_of(block_tokens)
            && let Some(last) = branch.blocks.last_mut().filter(|last| !self.pool.is_writable(**last))
        {
            let shared = std::mem::replace(last, self.pool.allocate());
            self.pool.pin(shared);
            self.step.copies.push((shared, *last));
        }
        branch.blocks.resize_with(end.div_ceil(block_tokens), || self.pool.allocate());
        // Published before they are computed, so that a prompt admitted later in this step shares them.
        branch.publish(end, &mut self.pool, block_tokens);
        budget.reserved = budget.reserved.saturating_sub(available - self.pool.available());
        self.step.tokens.extend(&branch.tokens[branch.computed..end]);

        branch.turn = Some(Turn { known, drafted: 0, first_draw: None, guess: None });
        if known == pending {
            self.add_draft_and_draws(index, budget);
        }
    }

    /// Pre-empts the youngest branches until this one can add `rows`; `false` if it had to go itself.
    fn make_room(&mut self, index: usize, rows: usize) -> bool {
        let block_tokens = self.limits.block_tokens;
        while let Some(branch) = self.running.get(index) {
            let copies = !branch.computed.is_multiple_of(block_tokens)
                && branch.blocks.last().is_some_and(|&last| !self.pool.is_writable(last));
            let needed = (branch.computed + rows).div_ceil(block_tokens) - branch.blocks.len() + usize::from(copies);
            if needed <= self.pool.available() {
                return true;
            }
            let mut youngest = self.running.pop().expect("a branch is running");
            youngest.release(&mut self.pool);
            self.waiting.push_front(youngest);
            self.statistics.preemptions += 1;
        }
        false
    }

    /// For the branch whose last token is the step's last row so far.
    fn add_draft_and_draws(&mut self, index: usize, budget: &mut Budget) {
        let block_tokens = self.limits.block_tokens;
        let branch = &mut self.running[index];
        let turn = branch.turn.as_mut().expect("the branch has a turn");
        let (last_row, samples) = (self.step.tokens.len() - 1, branch.samples.len());
        let written = branch.tokens.len() - branch.terms.prompt_tokens;

        // After a masked draw the next is most likely masked too, and its mask is not known yet.
        if branch.terms.techniques.drafting && branch.samples.iter().all(|sample| sample.mask.is_none()) {
            let spare_blocks = self.pool.available().saturating_sub(budget.reserved / 2);
            let in_cache = (branch.blocks.len() + spare_blocks) * block_tokens - branch.tokens.len();
            let most = (branch.terms.most_new - written - 1).min(in_cache).min(budget.rows).min(budget.draws / samples);
            let draft = &mut self.step.tokens;
            turn.guess = self.drafter.propose(&branch.tokens, &mut branch.index, most, budget.least_chance, draft);
            turn.drafted = self.step.tokens.len() - 1 - last_row;
            branch
                .blocks
                .resize_with((branch.tokens.len() + turn.drafted).div_ceil(block_tokens), || self.pool.allocate());
            budget.rows -= turn.drafted;
            budget.draws -= turn.drafted * samples;
        }

        turn.first_draw = Some(self.step.draws.len());
        for offset in 0..=turn.drafted {
            self.step.draws.extend(branch.samples.iter().map(|sample| Draw {
                row: last_row + offset,
                sampling: branch.terms.sampling,
                key: mix(sample.key, (written + offset) as u64),
                mask: sample.mask.clone(),
                // The draws of joint samples interleave, so for them only `commit` can tell which ones count.
                after_draft: offset > 0 && samples == 1,
            }));
        }
    }
}
