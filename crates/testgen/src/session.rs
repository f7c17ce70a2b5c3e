//! What runs share: a model that loads when it is first needed, the user's decoding, and a way to cancel.

use std::sync::Arc;
use std::sync::mpsc::{RecvTimeoutError, channel};
use std::time::Duration;

use exlong_base::{Budget, Cancel, Error, ErrorKind, Progress, Result};
use exlong_completion::{Completer, Decoding, DecodingChoices, ModelSource, Prompter, Purpose};

use crate::jobs::Jobs;
use crate::repair_loop::Patience;
use crate::strategy::Writer;
use crate::{RunKey, RunOptions, Strategy};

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
    /// If `ModelOptions` name no model and the default cannot be had, a run says why and goes on with `small`. Failing
    /// that too, a suite or a `cover` run goes on with the solver alone.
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
        let is_slow = || self.source.as_ref().is_some_and(|source| source.runs_on_cpu());
        let strategy = match options.strategy {
            Strategy::Auto if purpose.is_bulk && is_slow() => Strategy::Fast,
            Strategy::Auto => Strategy::Best,
            chosen => chosen,
        };
        let may_ask = strategy.uses(Writer::Model);
        let source = self.source.clone().filter(|_| may_ask);
        let identity = source.as_ref().map(|source| source.identity(purpose)).transpose()?.unwrap_or_default();
        // Another purpose may take another adapter.
        self.loaded.take_if(|loaded| may_ask && loaded.identity != identity);
        self.purpose = purpose;
        let mut key = RunKey::new(&RunOptions { strategy, ..options.clone() }, &self.decoding, &identity);
        key.is_fresh |= may_ask && source.is_none();
        let jobs = Jobs::new(options.jobs, may_ask && source.as_ref().is_none_or(|source| source.runs_on_cpu()));
        let has_solver = strategy.uses(Writer::Solver);
        let is_optional = purpose.is_bulk && has_solver && source.as_ref().is_some_and(|source| source.is_default());
        key.source = source.map(|source| (source, purpose));
        let (budget, progress) = (Budget::new(options.time_limit, self.cancel.clone()), self.progress.clone());
        let need = if is_optional { Need::Optional(budget.clone()) } else { Need::Required };
        let patience = purpose.is_bulk.then(|| Patience::new(!has_solver));
        Ok((LazyModel { session: self, identity, need, key, seed, strategy, jobs, patience, progress }, budget))
    }

    /// On a thread of its own, since a download does not look whether it has been cancelled.
    fn load(&self, identity: String, budget: &Budget) -> Result<Loaded> {
        let source = self.source.clone().expect("a session has a source or a completer");
        let (purpose, progress, (sender, loaded)) = (self.purpose, self.progress.clone(), channel());
        let load = move || {
            let completer = source.load(purpose, &progress);
            sender.send(completer.map(|completer| Loaded { completer, identity, stamp: source.stamp(purpose) })).ok();
        };
        let thread = std::thread::Builder::new().stack_size(8 << 20).spawn(load);
        thread.map_err(|error| Error::environment("cannot start a thread").with_source(error))?;
        while !budget.is_spent() {
            match loaded.recv_timeout(Duration::from_millis(50)) {
                Err(RecvTimeoutError::Timeout) => {}
                outcome => return outcome.unwrap_or_else(|_| Err(Error::environment("loading the model failed"))),
            }
        }
        budget.fail_if_interrupted()?;
        Err(Error::environment("the time ran out before it was loaded"))
    }
}

impl std::fmt::Debug for Session {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let loaded = self.loaded.as_ref().map(|loaded| loaded.completer.model_name());
        f.debug_struct("Session").field("loaded", &loaded).finish_non_exhaustive()
    }
}

/// Whether a run can do without its model.
enum Need {
    Required,
    /// The run waits for it only within this budget.
    Optional(Budget),
    /// It was optional, and could not be had.
    Waived,
}

/// A session's model, during one run.
pub struct LazyModel<'a> {
    session: &'a mut Session,
    identity: String,
    need: Need,
    /// Says which earlier runs this one may go on from.
    pub key: RunKey,
    pub seed: u64,
    /// Never `Auto`.
    pub strategy: Strategy,
    pub jobs: Jobs,
    /// `None` for a single test, which gets all its rounds.
    patience: Option<Patience>,
    pub progress: Progress,
}

impl LazyModel<'_> {
    pub fn get(&mut self) -> Result<&mut dyn Completer> {
        self.get_within(&Budget::new(None, self.session.cancel.clone()))
    }

    /// Loads it. A default model that cannot be had must not cost the solver's tests, so then this says why, once.
    pub fn is_available(&mut self) -> Result<bool> {
        let budget = match &self.need {
            Need::Required => return self.get().map(|_| true),
            Need::Optional(budget) => budget.clone(),
            Need::Waived => return Ok(false),
        };
        match self.get_within(&budget).map(drop) {
            Err(error) if error.kind() == ErrorKind::Environment => {
                let hint = error.hint().map(|hint| format!("; {hint}")).unwrap_or_default();
                self.progress.notice(format!("going on without a model: {}{hint}", error.with_causes()));
                self.need = Need::Waived;
                Ok(false)
            }
            outcome => outcome.map(|()| true),
        }
    }

    /// The model, and the patience for [`repair_loop::run`](crate::repair_loop::run) to use up.
    pub fn with_patience(&mut self) -> Result<(&mut dyn Completer, Option<&mut Patience>)> {
        self.get()?;
        let loaded = self.session.loaded.as_mut().expect("it has just been loaded");
        Ok((&mut *loaded.completer, self.patience.as_mut()))
    }

    fn get_within(&mut self, budget: &Budget) -> Result<&mut dyn Completer> {
        let loaded = self.session.loaded.take().map_or_else(|| self.session.load(self.identity.clone(), budget), Ok)?;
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
    use exlong_completion::Outline;

    use super::*;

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

        fn is_default(&self) -> bool {
            true
        }

        fn runs_on_cpu(&self) -> bool {
            true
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

        let (mut model, budget) = session.start(Purpose { task: "any", ..Purpose::default() }, &best).unwrap();
        assert!(!budget.is_spent() && model.name().is_none());
        assert_eq!(model.get().err().unwrap().kind(), ErrorKind::Interrupted);
    }

    #[test]
    fn on_a_cpu_many_tests_start_with_the_solver_and_do_not_wait_for_the_default_model_beyond_the_limit() {
        let mut session = Session::new(Stalled(Cancel::default()), &Progress::default());
        let cases = [
            (true, Strategy::Auto, Strategy::Fast),
            (false, Strategy::Auto, Strategy::Best),
            (true, Strategy::Best, Strategy::Best),
        ];
        for (is_bulk, strategy, expected) in cases {
            let options = RunOptions { strategy, time_limit: Some(Duration::ZERO), ..Default::default() };
            let (mut model, _) = session.start(Purpose { task: "any", names_test: false, is_bulk }, &options).unwrap();
            assert_eq!(model.strategy, expected);
            assert!(!is_bulk || !model.is_available().unwrap());
        }
    }
}
