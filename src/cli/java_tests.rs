//! What the default command and `suite` share: their flags, the model that they load late, and their outputs.

use clap::Args;

use super::Console;
use super::checking::{CheckArgs, OutputArgs};
use super::decoding::DecodingArgs;
use super::interrupt::Interrupt;
use super::options::ModelArgs;
use crate::java::{Findings, Models, Plan};
use crate::model::Model;
use crate::refine::Budget;
use crate::{Checking, Decoding, Error, Generator, ModelOptions, Progress, Project, Result, Strategy, dataset};

#[derive(Args)]
pub(super) struct JavaTestArgs {
    #[command(flatten)]
    model: ModelArgs,

    #[command(flatten)]
    decoding: DecodingArgs,

    #[command(flatten)]
    check: CheckArgs,

    /// The libraries that the sources and tests need, in place of Maven or Gradle
    #[arg(long, value_name = "PATHS", help_heading = "Checking")]
    classpath: Option<String>,

    /// Neither build the project nor run any test: take the model's likeliest, as `unchecked`
    #[arg(long, help_heading = "Checking")]
    no_verify: bool,

    #[command(flatten)]
    pub output: OutputArgs,
}

impl JavaTestArgs {
    /// Finds mistakes in the flags, which should not wait for a build or a download. The time starts here.
    pub fn start(&self) -> Result<(Checking, Budget)> {
        self.decoding.resolve(Decoding::default())?;
        self.output.check()?;
        let checking = Checking { classpath: self.classpath.clone(), ..self.check.checking() };
        if self.no_verify && checking.strategy == Strategy::Solver {
            return Err(
                Error::input("the solver has to run the code").with_hint("drop --no-verify or --strategy solver")
            );
        }
        let budget = Budget::new(checking.time_limit, Interrupt::install().flag());
        Ok((checking, budget))
    }

    /// All that decides which tests are found, given the time.
    pub fn settings(&self, checking: &Checking) -> Result<String> {
        let chosen = self.decoding.resolve(Decoding::default())?;
        let (ModelOptions { model, adapter, .. }, Checking { strategy, rounds, .. }) = (self.model.options(), checking);
        Ok(format!("{model:?} {adapter:?} {:?} {:?} {strategy:?} {rounds}", chosen.decoding, chosen.context))
    }

    pub fn run<'p>(
        &self,
        project: &'p Project,
        mut plan: Plan,
        budget: &Budget,
        console: &Console,
    ) -> Result<Findings<'p>> {
        let (progress, chosen) = (console.progress(), self.decoding.resolve(Decoding::default())?);
        let options = ModelOptions { named_test: plan.names_test(), writes_java: true, ..self.model.options() };
        (plan.verifies, plan.saves, plan.seed) = (!self.no_verify, self.output.write, chosen.decoding.seed);
        plan.places |= self.output.write;
        let mut models = Late { options, decoding: &self.decoding, progress: &progress, generator: None };
        Interrupt::install().defer();
        let findings = project.write_tests(&plan, &mut models, budget)?;

        self.output.deliver(&findings.changes, project.root(), console)?;
        if self.output.json {
            findings.results.iter().try_for_each(|result| console.print_json(result))?;
        }
        if let Some(path) = &self.output.report {
            findings.report().write(path)?;
        }
        if let Some(path) = &self.output.export {
            let (settings, tokenizer) = match models.generator {
                Some(generator) => (generator.asker.settings, Some(generator.asker.tokenizer)),
                None => {
                    Model::outline(&models.options, &progress).map(|model| (model.settings, model.tokenizer.ok()))?
                }
            };
            dataset::write(path, &findings.rows(chosen.context(), &settings, tokenizer.as_deref())?)?;
        }
        Ok(findings)
    }
}

struct Late<'a> {
    options: ModelOptions,
    decoding: &'a DecodingArgs,
    progress: &'a Progress,
    generator: Option<Generator>,
}

impl Models for Late<'_> {
    fn generator(&mut self) -> Result<&mut Generator> {
        let generator = match self.generator.take() {
            Some(generator) => generator,
            None => {
                // A download does not look at the flag, and leaves nothing to save.
                let mut generator = Interrupt::install().at_once(|| Generator::load(&self.options, self.progress))?;
                let chosen = self.decoding.resolve(generator.decoding_mut().clone())?;
                generator.set_context(chosen.context());
                *generator.decoding_mut() = chosen.decoding;
                generator
            }
        };
        Ok(self.generator.insert(generator))
    }

    fn name(&self) -> Option<&str> {
        self.generator.as_ref().and_then(Models::name)
    }
}
