//! The engine as a [`Completer`]: it turns text into tokens and constraints into guides, and back.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use exlong_base::{Progress, Result};
use exlong_completion::{
    Capabilities, Completer, Constraint, Finish, ModelSource, Outline, Output, Prompt, Prompter, Purpose, Request,
    Thinking, Ticket,
};

use crate::engine::{self, Pattern, Reader, Stop, Update};
use crate::model::preset::{DEFAULT, FALLBACK};
use crate::model::{Model, TokenId, inventory};
use crate::{Device, Engine, ModelOptions, backend};

struct LocalModel {
    engine: Engine,
    /// Of the requests that are running.
    patterns: HashMap<Ticket, Arc<Pattern>>,
    /// The running requests whose answers may begin with a thinking block.
    chats: HashSet<Ticket>,
    /// Requests with one pattern come in a row, and share the masks that it has worked out.
    last_pattern: Option<(String, Arc<Pattern>)>,
}

impl Completer for LocalModel {
    fn model_name(&self) -> &str {
        self.engine.model_name()
    }

    fn prompter(&self) -> Prompter {
        Prompter { settings: self.engine.settings.clone(), template: Some(self.engine.tokenizer().clone()) }
    }

    fn capabilities(&self) -> Capabilities {
        let mut capabilities = Capabilities::default();
        capabilities.patterns = true;
        // A CPU is busy with few requests, and each one more is work that an early success would have saved.
        capabilities.concurrency = if self.engine.description().device == Device::Cpu { 2 } else { 64 };
        capabilities
    }

    fn submit(&mut self, Request { id, prompt, decoding, constraint, stream, .. }: Request) -> Result<Ticket> {
        let (tokenizer, mut pattern) = (self.engine.tokenizer().clone(), None);
        let tokens = tokenizer.encode(&tokenizer.marked(&prompt, self.engine.settings.prompt_format)?);
        let mut request = engine::Request::new(id, tokens, &decoding);
        let is_chat = prompt.turns.is_some() && prompt.opening.is_empty() && matches!(constraint, Constraint::Stop(_));
        let reader = || Reader::new(&tokenizer, is_chat.then(Thinking::default));
        if let Constraint::Stop(rule) = constraint {
            request.guides = Stop::guides(rule, reader, decoding.samples);
        } else if let Constraint::Pattern(expression) = constraint {
            let known = self.last_pattern.take().filter(|(last, _)| *last == expression);
            let own = known.map_or_else(|| Pattern::new(&expression, tokenizer.clone()), |(_, own)| Ok(own))?;
            request.guides = (0..decoding.samples).map(|_| own.guide()).collect();
            (self.last_pattern, pattern) = (Some((expression, own.clone())), Some(own));
        }
        request.stream = stream.map(|mut show| {
            let mut reader = reader();
            Box::new(move |update: Update| {
                if update.sample == 0 {
                    show(&reader.push(update.tokens).answer);
                }
            }) as _
        });
        let ticket = self.engine.submit_request(request)?;
        self.patterns.extend(pattern.map(|pattern| (ticket, pattern)));
        self.chats.extend(is_chat.then_some(ticket));
        Ok(ticket)
    }

    fn poll(&mut self, patience: Duration) -> Result<Option<(Ticket, Vec<Output>)>> {
        let Some(mut done) = self.engine.next_result_within(patience)? else { return Ok(None) };
        if let Some(pattern) = self.patterns.remove(&done.ticket) {
            for output in &mut done.outputs {
                match pattern.complete_text(&output.tokens) {
                    Some(text) => (output.text, output.finish) = (text, Finish::Stop),
                    None => output.finish = Finish::Length,
                }
            }
        }
        if self.chats.remove(&done.ticket) {
            for output in &mut done.outputs {
                let mut reader = Reader::new(self.engine.tokenizer(), Some(Thinking::default()));
                let answer = reader.push(&output.tokens).answer + &reader.finish().answer;
                if reader.has_thought() {
                    (output.text, output.tokens) = (answer, Vec::new());
                }
            }
        }
        Ok(Some((done.ticket, done.outputs)))
    }

    fn cancel(&mut self, ticket: Ticket) {
        self.patterns.remove(&ticket);
        self.chats.remove(&ticket);
        self.engine.cancel(ticket);
    }

    fn log_probabilities(&mut self, prompt: &Prompt, texts: &[&str]) -> Result<Option<Vec<f64>>> {
        let tokenizer = self.engine.tokenizer();
        let prompt = tokenizer.marked(prompt, self.engine.settings.prompt_format)?;
        let sequences: Vec<_> = texts.iter().map(|text| tokenizer.encode(prompt.clone().push_text(text))).collect();
        // A text may merge with the prompt's last token, which is then scored for all of them.
        let start = tokenizer.encode(&prompt);
        let shared = |sequence: &Vec<TokenId>| start.iter().zip(sequence).take_while(|(a, b)| a == b).count();
        let given = sequences.iter().map(shared).min().unwrap_or(0).max(1);
        self.engine.log_probabilities(sequences, given).map(Some)
    }
}

impl ModelOptions {
    fn with_purpose(&self, Purpose { task, names_test, .. }: Purpose) -> Self {
        Self { task, named_test: self.named_test || names_test, ..self.clone() }
    }

    /// The small preset, where a bulk run would otherwise download the default.
    fn stand_in(&self, purpose: Purpose) -> Option<Self> {
        let options = self.with_purpose(purpose);
        options.fallback().filter(|_| purpose.is_bulk && inventory::cached_bytes_of(&options).is_none())
    }
}

impl ModelSource for ModelOptions {
    fn identity(&self, purpose: Purpose) -> Result<String> {
        let has_card = self.device != Device::Cpu && backend::cuda::has_driver();
        let options = self.stand_in(purpose).unwrap_or_else(|| self.with_purpose(purpose));
        Ok(format!("{}{} {} {has_card}", Model::identity(&options)?, self.device, self.precision))
    }

    fn stamp(&self, purpose: Purpose) -> String {
        inventory::stamp(&self.with_purpose(purpose))
    }

    fn outline(&self, purpose: Purpose, progress: &Progress) -> Result<Outline> {
        Model::outline(&self.with_purpose(purpose), progress)
    }

    fn load(&self, purpose: Purpose, progress: &Progress) -> Result<Box<dyn Completer>> {
        let start = |options: &Self| Engine::load_on_one_device(options, progress);
        let stand_in = self.stand_in(purpose);
        if stand_in.is_some() {
            progress.notice(format!("using {FALLBACK}, since {DEFAULT} is not cached; --model {DEFAULT} downloads it"));
        } else if purpose.is_bulk && self.is_default() {
            progress.notice(format!("using {DEFAULT}, which is cached; --model {FALLBACK} is quicker"));
        }
        let options = stand_in.unwrap_or_else(|| self.with_purpose(purpose));
        let engine = Model::start_or_fall_back(&options, progress, start)?;
        Ok(Box::new(LocalModel { engine, patterns: HashMap::new(), chats: HashSet::new(), last_pattern: None }))
    }

    fn is_default(&self) -> bool {
        self.fallback().is_some()
    }

    fn runs_on_cpu(&self) -> bool {
        let is_usable = |card| backend::cuda::describe(card).is_ok();
        self.device == Device::Cpu
            || self.device == Device::Auto && !(0..backend::cuda::count_cards().unwrap_or(0)).any(is_usable)
    }
}
