//! The model's part: a conversation about each segment, in the loop that Java uses too.

use std::time::Duration;

use exlong_base::{Budget, Progress, Result};
use exlong_completion::{Constraint, Decoding, Output, Prompt, Prompter, Request, Turns};
use exlong_testgen::repair_loop::{self, Author, Decision};
use exlong_testgen::{LazyModel, Origin};
use serde::Deserialize;
use serde_json::json;

use crate::prompt::{BYTES_A_TOKEN, Segment, State};
use crate::worker::Worker;

/// A small model gains nothing from a longer prompt, which takes most of its time on a CPU.
const SCAFFOLD_PROMPT_TOKENS: usize = 700;
/// A model that cannot mend a test in this many rounds gets its values recorded.
const ROUNDS_BEFORE_RECORDING: usize = 2;

/// How one model is asked.
pub(crate) struct Asker {
    prompter: Prompter,
    decoding: Decoding,
}

impl Asker {
    /// Loads the model.
    pub fn new(model: &mut LazyModel) -> Result<Self> {
        let prompter = model.get()?.prompter();
        let decoding = model.decoding(match prompter.settings.scaffold {
            true => Decoding { temperature: 0.8, samples: 6, max_new_tokens: 96, ..Decoding::default() },
            false => Decoding { max_new_tokens: 1024, ..Decoding::default() },
        })?;
        Ok(Self { prompter, decoding })
    }

    pub fn is_scaffold(&self) -> bool {
        self.prompter.settings.scaffold
    }

    /// `turns` is given a size in bytes. `opening` starts the answer, and makes it end with its test function.
    pub fn request(&self, id: String, turns: impl Fn(usize) -> Turns, opening: &str) -> Result<Request> {
        let most = self.prompter.settings.prompt_tokens;
        let mut room = BYTES_A_TOKEN * if opening.is_empty() { most } else { most.min(SCAFFOLD_PROMPT_TOKENS) };
        let prompt = loop {
            let prompt = Prompt { turns: Some(turns(room)), opening: opening.into() };
            if self.prompter.render(&prompt)?.length() <= most || room < 200 {
                break prompt;
            }
            room /= 2;
        };
        let end = match opening {
            "" => Constraint::Stop(|text, _| text.matches("```").count() >= 2),
            _ => Constraint::Stop(|text, _| function_end(text).is_some()),
        };
        Ok(Request::new(id, prompt, self.decoding.clone(), end))
    }
}

/// Where the first line that is not indented begins.
fn function_end(body: &str) -> Option<usize> {
    let mut starts = body.match_indices('\n').map(|(at, _)| at + 1);
    starts.find(|&start| body[start..].starts_with(|first: char| !first.is_whitespace() && !")]}\"'".contains(first)))
}

/// The whole answer, of which `opening` was given.
pub(crate) fn answer(opening: &str, output: &Output) -> String {
    let end = function_end(&output.text).filter(|_| !opening.is_empty());
    format!("{opening}{}\n", &output.text[..end.unwrap_or(output.text.len())])
}

/// One round of one segment, for the report.
#[derive(Debug, Clone)]
pub(crate) struct Attempt {
    pub segment: String,
    pub round: usize,
    pub answer: String,
    pub verdict: String,
}

struct Answers {
    segment: String,
    round: usize,
    texts: Vec<String>,
}

#[derive(Deserialize)]
struct Verdict {
    kept: usize,
    segment: Segment,
}

#[derive(Deserialize)]
struct Segments {
    segments: Vec<Segment>,
}

/// With `everything`, also those that need no more tests.
pub(crate) fn segments(worker: &mut Worker, everything: bool, budget: &Budget) -> Result<Vec<Segment>> {
    worker.ask_patiently::<Segments>("segments", json!({"everything": everything}), budget)?.map(|list| list.segments)
}

/// A model's work on one module.
pub(crate) struct Conversation<'a> {
    pub file: &'a str,
    pub rounds: usize,
    pub test_timeout: Duration,
    pub progress: &'a Progress,
    pub attempts: &'a mut Vec<Attempt>,
}

struct SelfDebugging<'a, 'c> {
    conversation: &'a mut Conversation<'c>,
    asker: &'a Asker,
    segments: Vec<Segment>,
    /// By segment, the rounds since one gave a test.
    idle_rounds: Vec<usize>,
    /// Keeps these draws apart from those of an earlier pass over the module.
    pass: usize,
    kept: usize,
}

impl Conversation<'_> {
    /// How many tests were kept.
    pub fn hold(
        &mut self,
        model: &mut LazyModel,
        asker: &Asker,
        worker: &mut Worker,
        budget: &Budget,
    ) -> Result<usize> {
        let segments = segments(worker, false, budget)?;
        let (count, rounds, timeout, pass) = (segments.len(), self.rounds, self.test_timeout, self.attempts.len());
        let is_scaffold = asker.is_scaffold();
        let check = |_, answers: &Answers| {
            let record = match answers.round >= ROUNDS_BEFORE_RECORDING.min(rounds) {
                _ if is_scaffold => "calls",
                true => "values",
                false => "",
            };
            let origin = if answers.round == 0 { Origin::Model } else { Origin::Repair };
            let seconds =
                budget.left().clamp(Duration::from_secs(1), Duration::from_secs(60) + 6 * timeout).as_secs_f64();
            let offer = json!({
                "segment": answers.segment, "answers": answers.texts, "origin": origin, "record": record, "seconds": seconds
            });
            worker.ask_patiently("offer", offer, budget)
        };
        let mut author =
            SelfDebugging { conversation: self, asker, segments, idle_rounds: vec![0; count], pass, kept: 0 };
        repair_loop::run(model.with_patience()?, &mut author, [check], (count, rounds), budget)?;
        Ok(author.kept)
    }
}

impl Author for SelfDebugging<'_, '_> {
    /// The round, and the opening of the answer.
    type Question = (usize, String);
    type Candidate = Answers;
    type Verdict = Result<Verdict>;

    fn ask(&mut self, target: usize, round: usize) -> Result<Vec<(Self::Question, Request)>> {
        let (segment, is_scaffold) = (&self.segments[target], self.asker.is_scaffold());
        // A gap may be unreachable and a mutant equivalent, but a diagnostic is always worth showing a capable model.
        let is_stuck = match segment.state {
            _ if is_scaffold => self.idle_rounds[target] > 0,
            State::Error | State::Failure => false,
            _ => self.idle_rounds[target] > 1,
        };
        if is_stuck {
            return Ok(Vec::new());
        }
        let (file, opening) = (self.conversation.file, if is_scaffold { segment.scaffold() } else { String::new() });
        let id = format!("{file} {} {} {round}", segment.name, self.pass);
        let request = self.asker.request(id, |room| segment.turns(file, room), &opening)?;
        Ok(vec![((round, opening), request)])
    }

    fn read(&mut self, target: usize, (round, opening): Self::Question, outputs: Vec<Output>) -> Result<Vec<Answers>> {
        let texts = outputs.iter().map(|output| answer(&opening, output)).collect();
        Ok(vec![Answers { segment: self.segments[target].name.clone(), round, texts }])
    }

    fn judge(&mut self, target: usize, answers: Answers, verdict: Self::Verdict) -> Result<Decision<Answers>> {
        let Conversation { file, progress, attempts, .. } = self.conversation;
        let Verdict { kept, segment } = match verdict {
            Ok(verdict) => verdict,
            Err(error) => {
                progress.notice(format!("{file}: an answer could not be judged: {}", error.with_causes()));
                return Ok(Decision::Done);
            }
        };
        let [passing, coverage, mutation] =
            [segment.scores.passing, segment.scores.coverage, segment.scores.mutation].map(|score| 100.0 * score);
        let summary = format!(
            "kept {kept}; passing {passing:.0}%, coverage {coverage:.0}%, mutation {mutation:.0}%: {}",
            segment.state.name()
        );
        progress.detail(format!("{file}: {}, round {}: {summary}", answers.segment, answers.round));
        let diagnostics = segment.failures.iter().map(|failure| format!("\n{}", failure.diagnostic));
        attempts.push(Attempt {
            segment: answers.segment,
            round: answers.round,
            answer: answers.texts.join("\n"),
            verdict: summary + &diagnostics.collect::<String>(),
        });
        self.kept += kept;
        self.idle_rounds[target] = if kept == 0 { self.idle_rounds[target] + 1 } else { 0 };
        self.segments[target] = segment;
        Ok(if self.segments[target].state == State::Done { Decision::Done } else { Decision::GoOn(Vec::new()) })
    }

    fn gains(&self) -> usize {
        self.kept
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_function_ends_at_the_first_line_that_starts_something_else() {
        let body = "([\n    1,\n])\n\n    assert result == 2\n";
        assert_eq!(function_end(body), None);
        for next in ["def test_b", "```", "# more", "@pytest"] {
            assert_eq!(function_end(&format!("{body}{next}")), Some(body.len()));
        }
    }
}
