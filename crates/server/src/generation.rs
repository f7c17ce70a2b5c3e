//! One request while it is in the engine. Dropping it cancels its work.

use std::sync::Arc;
use std::time::Instant;

use exlong_completion::{Finish, Parts, Ticket};
use exlong_engine::engine::{self, Score, Update};
use exlong_engine::model::TokenId;
use tokio::sync::OwnedSemaphorePermit;
use tokio::sync::mpsc::{UnboundedReceiver, unbounded_channel};

use crate::State;
use crate::choice::ChoiceText;
use crate::error::ApiError;
use crate::request::Request;

/// More of one choice, or all of it.
#[derive(Default)]
pub(crate) struct Delta {
    pub index: usize,
    pub text: Parts,
    pub scores: Vec<(TokenId, Score)>,
    pub finish: Option<Finish>,
}

impl Delta {
    pub fn add_text(&mut self, more: &Parts) {
        self.text.thought.push_str(&more.thought);
        self.text.answer.push_str(&more.answer);
    }
}

struct Drawn {
    index: usize,
    tokens: Vec<TokenId>,
    scores: Vec<Score>,
    finish: Option<Finish>,
}

pub(crate) struct Generation {
    state: Arc<State>,
    tickets: Vec<Ticket>,
    /// The engine must never wait for a client. The request's cap on tokens bounds this.
    drawn: UnboundedReceiver<Drawn>,
    choices: Vec<ChoiceText>,
    unfinished: usize,
    began: Instant,
    has_begun: bool,
    pub prompt_tokens: usize,
    pub completion_tokens: usize,
    _slot: OwnedSemaphorePermit,
}

impl Generation {
    pub fn start(
        state: &Arc<State>,
        mut request: Request,
        slot: OwnedSemaphorePermit,
        began: Instant,
    ) -> Result<Self, ApiError> {
        let (prompts, samples) = (std::mem::take(&mut request.prompts), request.decoding.samples);
        let (sender, drawn) = unbounded_channel();
        let choice = |_| ChoiceText::new(&request, &state.tokenizer);
        let mut generation = Self {
            state: state.clone(),
            tickets: Vec::new(),
            drawn,
            choices: (0..prompts.len() * samples).map(choice).collect(),
            unfinished: 0,
            began,
            has_begun: false,
            prompt_tokens: prompts.iter().map(Vec::len).sum(),
            completion_tokens: 0,
            _slot: slot,
        };
        for (number, prompt) in prompts.into_iter().enumerate() {
            let mut job = engine::Request::new(number.to_string(), prompt, &request.decoding);
            if !request.stops.is_empty() {
                job.guides = (0..samples).map(|sample| Box::new(choice(sample)) as _).collect();
            }
            let sender = sender.clone();
            job.scores = request.scores;
            job.stream = Some(Box::new(move |Update { sample, tokens, scores, finish }: Update| {
                let _ = sender.send(Drawn { index: number * samples + sample, tokens: tokens.into(), scores, finish });
            }));
            let ticket = state.engine().submit_request(job);
            generation.tickets.push(ticket.map_err(|error| ApiError::invalid(request.api.prompt_field(), error))?);
        }
        generation.unfinished = generation.choices.len();
        Ok(generation)
    }

    pub fn choices(&self) -> usize {
        self.choices.len()
    }

    /// `None` once every choice has finished. Nothing is lost if the wait is given up.
    pub async fn next(&mut self) -> Result<Option<Delta>, ApiError> {
        if self.unfinished == 0 {
            return Ok(None);
        }
        let Drawn { index, tokens, scores, finish } = self.drawn.recv().await.ok_or_else(ApiError::stopped)?;
        if !std::mem::replace(&mut self.has_begun, true) {
            self.state.metrics().first_token.observe(self.began.elapsed());
        }
        self.completion_tokens += tokens.len();
        let mut delta =
            Delta { index, scores: tokens.iter().copied().zip(scores).collect(), finish, ..Delta::default() };
        tokens.iter().for_each(|&token| delta.add_text(&self.choices[index].push(token)));
        if finish.is_some() {
            delta.add_text(&self.choices[index].finish());
            self.unfinished -= 1;
        }
        if self.unfinished == 0 {
            self.state.metrics().duration.observe(self.began.elapsed());
        }
        Ok(Some(delta))
    }
}

impl Drop for Generation {
    fn drop(&mut self) {
        self.tickets.iter().for_each(|&ticket| self.state.engine().cancel(ticket));
        self.state.metrics().abandoned += u64::from(self.unfinished > 0);
    }
}
