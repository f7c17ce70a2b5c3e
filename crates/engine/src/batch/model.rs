//! What a batch needs of a model, which is our engine or any [`Completer`].

use std::collections::HashMap;
use std::time::Duration;

use exlong_base::{Error, Result};
use exlong_completion::{Completer, Constraint, Finish, Prompt, Reply, Request, Ticket};

use super::{Format, Options};
use crate::Engine;
use crate::engine::{self, Reader, Stop};
use crate::model::TokenId;

pub(super) trait Model {
    type Request;

    fn replicas(&self) -> usize {
        1
    }

    /// With about how many tokens its prompt has.
    fn request(&self, id: &str, prompt: String, options: &Options) -> Result<(Self::Request, usize)>;

    fn submit(&mut self, requests: Vec<Result<Self::Request>>, format: Format) -> Vec<Result<Ticket>>;

    /// Where the format repeats the prompt, each output's text begins with it.
    fn next(&mut self, patience: Duration) -> Result<Option<(Ticket, Reply)>>;
}

pub(super) struct Local<'a> {
    pub engine: &'a mut Engine,
    /// Only where the format repeats them.
    pub prompts: HashMap<Ticket, Vec<TokenId>>,
}

impl Model for Local<'_> {
    type Request = engine::Request;

    fn replicas(&self) -> usize {
        self.engine.replicas()
    }

    fn request(&self, id: &str, prompt: String, options: &Options) -> Result<(Self::Request, usize)> {
        let mut request = self.engine.request(id, &prompt, &options.decoding)?;
        if let Some(rule) = options.stop {
            request.guides =
                Stop::guides(rule, || Reader::new(self.engine.tokenizer(), None), request.decoding.samples);
        }
        let tokens = request.prompt.len();
        Ok((request, tokens))
    }

    fn submit(&mut self, requests: Vec<Result<Self::Request>>, format: Format) -> Vec<Result<Ticket>> {
        let repeated = requests.iter().flatten().filter(|_| format == Format::Exlong);
        let prompts: Vec<_> = repeated.map(|request| request.prompt.clone()).collect();
        let were_sound: Vec<_> = requests.iter().map(Result::is_ok).collect();
        let tickets = self.engine.submit_requests(requests);
        let of_sound = tickets.iter().zip(were_sound).filter_map(|(ticket, was_sound)| was_sound.then_some(ticket));
        self.prompts
            .extend(of_sound.zip(prompts).filter_map(|(ticket, prompt)| Some((*ticket.as_ref().ok()?, prompt))));
        tickets
    }

    fn next(&mut self, patience: Duration) -> Result<Option<(Ticket, Reply)>> {
        let Some(mut done) = self.engine.next_result_within(patience)? else { return Ok(None) };
        if let Some(prompt) = self.prompts.remove(&done.ticket) {
            for output in &mut done.outputs {
                output.text = self.engine.tokenizer().decode(&[&prompt[..], &output.tokens].concat());
            }
        }
        let reply = match done.outputs.iter().any(|output| output.finish == Finish::OutOfMemory) {
            true => Reply::Refused("the prompt and its answer are too long for the memory that is free".into()),
            false => Reply::Answered { outputs: done.outputs, prompt_tokens: Some(done.prompt_tokens) },
        };
        Ok(Some((done.ticket, reply)))
    }
}

pub(super) struct Other<'a> {
    pub completer: &'a mut dyn Completer,
    /// Only where the format repeats them.
    pub prompts: HashMap<Ticket, String>,
}

impl Model for Other<'_> {
    type Request = Request;

    fn request(&self, id: &str, opening: String, options: &Options) -> Result<(Request, usize)> {
        engine::check_prompt(&opening)?;
        let (tokens, end) = (opening.len() / 3, Constraint::Stop(options.stop.unwrap_or(|_, _| false)));
        Ok((Request::new(id.into(), Prompt { turns: None, opening }, options.decoding.clone(), end), tokens))
    }

    fn submit(&mut self, requests: Vec<Result<Request>>, format: Format) -> Vec<Result<Ticket>> {
        let submit = |request: Result<Request>| {
            let request = request?;
            let prompt = (format == Format::Exlong).then(|| request.prompt.opening.clone());
            let ticket = self.completer.submit(request)?;
            self.prompts.extend(prompt.map(|prompt| (ticket, prompt)));
            Ok::<_, Error>(ticket)
        };
        requests.into_iter().map(submit).collect()
    }

    fn next(&mut self, patience: Duration) -> Result<Option<(Ticket, Reply)>> {
        let Some((ticket, mut reply)) = self.completer.poll_reply(patience)? else { return Ok(None) };
        if let (Some(prompt), Reply::Answered { outputs, .. }) = (self.prompts.remove(&ticket), &mut reply) {
            outputs.iter_mut().for_each(|output| output.text.insert_str(0, &prompt));
        }
        Ok(Some((ticket, reply)))
    }
}
