//! Gets all the samples of one request, with as many exchanges as this server needs for that.

use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use exlong_base::Progress;
use exlong_base::digest::Digest;
use exlong_completion::{Decoding, Finish, Output, Prompt, Prompter, StopRule, Turns};
use futures_util::future::try_join_all;
use tokio::sync::Semaphore;

use crate::client::Client;
use crate::dialect::{Api, Dialect, Start, THINKING_TOKENS, was_truncated};
use crate::failure::Failure;
use crate::response::{Reading, Response};
use crate::sample::Sample;

const MOST_CHOICES: usize = 16;
/// The pauses double from this, and so add up to about a minute.
const FIRST_PAUSE: Duration = Duration::from_millis(500);
const RETRIES: u32 = 7;
/// Where the server says how long to wait.
const RETRIES_AS_TOLD: u32 = 30;
const LONGEST_WAIT: Duration = Duration::from_secs(600);
/// Enough for a model that thinks to finish a trivial thought.
const TRIAL_TOKENS: usize = 1024;

pub(crate) struct Question {
    pub id: String,
    pub prompt: Prompt,
    pub decoding: Decoding,
    pub rule: StopRule,
    pub show: Box<dyn Fn(&str) + Send + Sync>,
}

impl Question {
    fn text(&self) -> String {
        Prompter::chat(0).render(&self.prompt).map(|rendered| rendered.text).unwrap_or_default()
    }
}

pub(crate) struct Answers {
    pub outputs: Vec<Output>,
    pub prompt_tokens: Option<usize>,
}

pub(crate) struct Asker {
    pub client: Client,
    model: String,
    progress: Progress,
    dialect: Mutex<Dialect>,
    /// Questions start in order, and one that has started gets its further exchanges before the next starts.
    questions: Semaphore,
    exchanges: Semaphore,
}

impl Asker {
    pub fn new(client: Client, model: String, dialect: Dialect, concurrency: usize, progress: Progress) -> Self {
        let (questions, exchanges) = (Semaphore::new(concurrency), Semaphore::new(concurrency));
        Self { client, model, progress, dialect: Mutex::new(dialect), questions, exchanges }
    }

    pub fn dialect(&self) -> MutexGuard<'_, Dialect> {
        self.dialect.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// A question with none of the user's text in it. It finds a wrong key or name, and shows how the model thinks.
    pub async fn try_out(&self, api: Api) -> Result<(), Failure> {
        let request = "Reply with one word: is snow white?".to_owned();
        let (prompt, max_new_tokens) = match api {
            Api::Chat => (Turns { system: "You answer briefly.".into(), request }.into(), TRIAL_TOKENS),
            Api::Completions => (Prompt { turns: None, opening: request }, 1),
        };
        let decoding = Decoding { max_new_tokens, ..Decoding::default() };
        let question = Question { id: String::new(), prompt, decoding, rule: |_, _| false, show: Box::new(|_| {}) };
        self.exchange(&question, 0, 1).await.map(drop)
    }

    pub async fn answer(&self, question: Question) -> Result<Answers, Failure> {
        let _turn = self.questions.acquire().await;
        let samples = question.decoding.samples;
        // Greedy samples are all alike, and some servers refuse to draw several.
        let wanted = if question.decoding.temperature == 0.0 { 1 } else { samples };
        let (mut answers, mut asked) = (Answers { outputs: Vec::new(), prompt_tokens: None }, 0);
        while answers.outputs.len() < wanted {
            let missing = wanted - answers.outputs.len();
            let size = if self.dialect().left_out.contains("n") { 1 } else { MOST_CHOICES };
            let firsts = (0..missing).step_by(size);
            let exchanges = firsts.map(|first| self.exchange(&question, asked + first, size.min(missing - first)));
            for response in try_join_all(exchanges.collect::<Vec<_>>()).await? {
                let tokens = response.completion_tokens.filter(|_| response.samples.len() == 1);
                answers.prompt_tokens = answers.prompt_tokens.or(response.prompt_tokens);
                answers.outputs.extend(response.samples.into_values().map(|sample| sample.into_output(tokens)));
            }
            // No seed is used twice.
            asked += if missing <= size { answers.outputs.len() + missing - wanted } else { missing };
        }
        answers.outputs = answers.outputs.iter().cycle().take(samples).cloned().collect();
        Ok(answers)
    }

    /// At least one of the `count` samples from `first` on.
    async fn exchange(&self, question: &Question, first: usize, count: usize) -> Result<Response, Failure> {
        let _turn = self.exchanges.acquire().await;
        let seed = seed(question.decoding.seed, &question.id, first);
        let decoding = Decoding { samples: count, seed, ..question.decoding.clone() };
        let (api, text) = (Api::of(&question.prompt), question.text());
        // Changes to this copy count for other requests only once they have helped.
        let mut dialect = self.dialect().clone();
        let (mut retries, mut waited, mut is_capped) = (0, Duration::ZERO, true);
        loop {
            let mut body = dialect.body(&self.model, &question.prompt, &decoding);
            if let Some(fields) = body.as_object_mut().filter(|_| !is_capped) {
                fields.retain(|name, _| !name.starts_with("max_"));
            }
            let start = dialect.start;
            let reading = Reading {
                client: &self.client,
                wanted: if body["n"].is_null() { 1 } else { count },
                new_sample: &|| Sample::new(api, start, question.rule),
                show: if first == 0 { &*question.show } else { &|_| {} },
                may_hang_up: text.len() <= dialect.longest_whole,
            };
            let outcome = async { reading.read(self.client.send(api.path(), Some(&body)).await?).await }.await;
            let failure = match outcome.and_then(|response| whole(response, &text)) {
                Ok(response) => {
                    if response.samples.len() < reading.wanted {
                        dialect.left_out.insert("n");
                    }
                    let learnt = self.learn(&dialect, api, &response, text.len());
                    if learnt.thinks && !dialect.thinks && response.samples.values().any(Sample::is_cut_off) {
                        dialect = learnt;
                        continue;
                    }
                    return Ok(response);
                }
                Err(failure) => failure,
            };
            match &failure {
                // The tokens that were added for thinking may be more than it allows.
                Failure::Refused(message) if is_capped && dialect.thinks && blames_the_answer(message) => {
                    is_capped = false
                }
                Failure::Refused(message) if dialect.adapt(&body, message) => {}
                // vLLM wants room for the longest answer. With no limit it takes what room there is.
                Failure::TooLong { message, .. } if is_capped && blames_the_answer(message) => is_capped = false,
                Failure::TooLong { context, .. } => {
                    self.dialect().shrink(text.len().div_ceil(3), *context);
                    return Err(failure);
                }
                Failure::Passing { message, .. } | Failure::Unreachable(message) => {
                    let told = if let Failure::Passing { wait, .. } = failure { wait } else { None };
                    let pause = told.unwrap_or_else(|| FIRST_PAUSE * (1 << retries.min(RETRIES)));
                    waited = waited.saturating_add(pause);
                    if retries >= told.map_or(RETRIES, |_| RETRIES_AS_TOLD) || waited > LONGEST_WAIT {
                        return Err(failure);
                    }
                    let line = format!("{}: {message}; trying again in {:.1} s", self.client.url, pause.as_secs_f32());
                    if pause.as_secs() >= 2 {
                        self.progress.notice(line)
                    } else {
                        self.progress.detail(line)
                    }
                    tokio::time::sleep(pause).await;
                    retries += 1;
                }
                _ => return Err(failure),
            }
        }
    }

    /// Takes in what a response to a request in the dialect `used` has shown, and gives all that is now known.
    fn learn(&self, used: &Dialect, api: Api, response: &Response, prompt_bytes: usize) -> Dialect {
        let mut known = self.dialect();
        for field in &used.left_out {
            if known.left_out.insert(field) {
                let line = format!("the server does not take `{field}`, so requests leave it out");
                let is_chosen = ["temperature", "top_p", "seed"].contains(field);
                if is_chosen { self.progress.notice(line) } else { self.progress.detail(line) }
            }
        }
        known.longest_whole = known.longest_whole.max(prompt_bytes);
        for sample in response.samples.values().filter(|_| api == Api::Chat) {
            known.start = match (known.start, sample.start) {
                (_, Start::Inside) => Start::Inside,
                (Start::Unknown, _) if sample.has_thought || sample.finish == Some(Finish::Eos) => Start::Outside,
                (start, _) => start,
            };
            if sample.has_thought && !std::mem::replace(&mut known.thinks, true) {
                self.progress
                    .notice(format!("the model thinks aloud, so each answer gets {THINKING_TOKENS} more tokens"));
            }
        }
        known.clone()
    }
}

/// An answer to part of a prompt is of no use.
fn whole(response: Response, prompt: &str) -> Result<Response, Failure> {
    match response.prompt_tokens.filter(|&tokens| was_truncated(prompt, tokens)) {
        Some(tokens) => Err(Failure::TooLong {
            message: format!("the server read only {tokens} tokens of a prompt of {} bytes", prompt.len()),
            context: Some(tokens),
        }),
        None => Ok(response),
    }
}

fn blames_the_answer(message: &str) -> bool {
    ["completion", "max_tokens", "output tokens"].iter().any(|words| message.contains(words))
}

/// Every server takes 31 bits. Requests with one seed would draw alike.
fn seed(seed: u64, id: &str, first: usize) -> u64 {
    let digest = Digest::of(format!("{seed} {first} {id}")).bytes();
    u64::from(u32::from_le_bytes(std::array::from_fn(|byte| digest[byte])) >> 1)
}
