//! What runs share: a model that loads when it is first needed, the user's decoding, and a way to cancel.

use std::sync::Arc;
use std::sync::mpsc::{RecvTimeoutError, channel};
use std::time::Duration;

use exlong_base::{Budget, Cancel, Error, Progress, Result};
use exlong_completion::{Completer, Decoding, DecodingChoices, ModelSource, Prompter, Purpose};

use crate::strategy::Writer;
use crate::{RunKey, RunOptions};

/// A model and its settings, for one run or several. Nothing is downloaded or loaded until a run asks the model, so a
/// run in which the solver finds every test needs none.
pub struct Session {
    pub decoding: DecodingChoices,
    /// Give a clone to whoever may want to stop a run. Once used, it stops every later run until it is replaced.
    pub cancel: Cancel,
    progress: Progress,
    /// `None` if the completer was handed over.
    source: Option<Arc<dyn ModelSource>>,
    loaded: Option<Loaded>,
    /// Of the last run.
    purpose: Purpose,
}

struct Loaded {
    completer: Box<dyn Completer>,
    identity: String,
    stamp: String,
}

impl Session {
    /// If `ModelOptions` name no model and the default cannot be had, a run says why and goes on with `small`.
    pub fn new(model: impl ModelSource, progress: &Progress) -> Self {
        Self::with(Some(Arc::new(model)), None, progress)
    }

    /// With a model of the caller's own. Nothing tells when that changes, so a run that may ask it resumes no other.
    pub fn with_completer(completer: impl Completer + 'static, progress: &Progress) -> Self {
        let loaded = Loaded { completer: Box::new(completer), identity: String::new(), stamp: String::new() };
        Self::with(None, Some(loaded), progress)
    }

    fn with(source: Option<Arc<dyn ModelSource>>, loaded: Option<Loaded>, progress: &Progress) -> Self {
        let (decoding, cancel, purpose) = Default::default();
        Self { decoding, cancel, progress: progress.clone(), source, loaded, purpose }
    }

    /// How the model of the last run is prompted. This loads no weights.
    pub fn prompter(&self) -> Result<Prompter> {
        match (&self.loaded, &self.source) {
            (Some(loaded), _) => Ok(loaded.completer.prompter()),
            (None, source) => {
                let source = source.as_ref().expect("a session has a source or a completer");
                Ok(source.outline(self.purpose, &self.progress)?.prompter)
            }
        }
    }

    /// Begins a run, whose time starts now. A mistake in the model's name does not wait for a build or a search.
    #[doc(hidden)]
    pub fn start(&mut self, purpose: Purpose, options: &RunOptions) -> Result<(LazyModel<'_>, Budget)> {
        let seed = self.decoding.over(Decoding::default())?.seed;
        let may_ask = options.strategy.uses(Writer::Model);
        let source = self.source.clone().filter(|_| may_ask);
        let identity = source.as_ref().map(|source| source.identity(purpose)).transpose()?.unwrap_or_default();
        // Another purpose may take another adapter.
        self.loaded.take_if(|loaded| may_ask && loaded.identity != identity);
        self.purpose = purpose;
        let mut key = RunKey::new(options, &self.decoding, &identity);
        key.is_fresh |= may_ask && source.is_none();
        key.source = source.map(|source| (source, purpose));
        let (budget, progress) = (Budget::new(options.time_limit, self.cancel.clone()), self.progress.clone());
        Ok((LazyModel { session: self, identity, key, seed, progress }, budget))
    }

    /// On a thread of its own, since a download does not look whether it has been cancelled.
    fn load(&self, identity: String) -> Result<Loaded> {
        let source = self.source.clone().expect("a session has a source or a completer");
        let (purpose, progress, (sender, loaded)) = (self.purpose, self.progress.clone(), channel());
        let load = move || {
            let completer = source.load(purpose, &progress);
            sender.send(completer.map(|completer| Loaded { completer, identity, stamp: source.stamp(purpose) })).ok();
        };
        let thread = std::thread::Builder::new().stack_size(8 << 20).spawn(load);
        thread.map_err(|error| Error::environment("cannot start a thread").with_source(error))?;
        while !self.cancel.is_cancelled() {
            match loaded.recv_timeout(Duration::from_millis(50)) {
                Err(RecvTimeoutError::Timeout) => {}
                outcome => return outcome.unwrap_or_else(|_| Err(Error::environment("loading the model failed"))),
            }
        }
        Err(Error::interrupted())
    }
}

impl std::fmt::Debug for Session {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let loaded = self.loaded.as_ref().map(|loaded| loaded.completer.model_name());
        f.debug_struct("Session").field("loaded", &loaded).finish_non_exhaustive()
    }
}

/// A session's model, during one run.
pub struct LazyModel<'a> {
    session: &'a mut Session,
    identity: String,
    /// Says which earlier runs this one may go on from.
    pub key: RunKey,
    pub seed: u64,
    pub progress: Progress,
}

impl LazyModel<'_> {
    pub fn get(&mut self) -> Result<&mut dyn Completer> {
        let loaded = self.session.loaded.take().map_or_else(|| self.session.load(self.identity.clone()), Ok)?;
        self.key.loaded.get_or_init(|| loaded.stamp.clone());
        Ok(&mut *self.session.loaded.insert(loaded).completer)
    }

    /// `None` until this run has needed it.
    pub fn name(&self) -> Option<&str> {
        self.key.loaded.get().and(self.session.loaded.as_ref()).map(|loaded| loaded.completer.model_name())
    }

    /// With the user's choices over these defaults.
    pub fn decoding(&self, defaults: Decoding) -> Result<Decoding> {
        self.session.decoding.over(defaults)
    }
}

#[cfg(test)]
mod tests {
    use exlong_base::ErrorKind;
    use exlong_completion::Outline;

    use super::*;
    use crate::Strategy;

    /// Its download never ends, and the user gives up meanwhile.
    struct Stalled(Cancel);

    impl ModelSource for Stalled {
        fn identity(&self, purpose: Purpose) -> Result<String> {
            if purpose.task.is_empty() { Err(Error::input("unknown model")) } else { Ok(purpose.task.into()) }
        }

        fn stamp(&self, _: Purpose) -> String {
            String::new()
        }

        fn outline(&self, _: Purpose, _: &Progress) -> Result<Outline> {
            Err(Error::environment("offline"))
        }

        fn load(&self, _: Purpose, _: &Progress) -> Result<Box<dyn Completer>> {
            self.0.cancel();
            loop {
                std::thread::park();
            }
        }
    }

    #[test]
    fn a_name_is_checked_only_if_the_model_may_be_asked_and_loading_can_be_cancelled() {
        let cancel = Cancel::default();
        let mut session = Session::new(Stalled(cancel.clone()), &Progress::default());
        session.cancel = cancel;
        let (best, solver) = (RunOptions::default(), RunOptions { strategy: Strategy::Solver, ..Default::default() });
        assert!(session.start(Purpose::default(), &solver).is_ok());
        assert!(session.start(Purpose::default(), &best).is_err());

        let (mut model, budget) = session.start(Purpose { task: "any", names_test: false }, &best).unwrap();
        assert!(!budget.is_spent() && model.name().is_none());
        assert_eq!(model.get().err().unwrap().kind(), ErrorKind::Interrupted);
    }
}
