//! What the default command and `suite` share: their flags and their outputs.

use clap::Args;
use exlong_base::{Budget, Error, Result};

use super::Console;
use super::checking::{CheckArgs, OutputArgs};
use super::decoding::DecodingArgs;
use super::interrupt::Interrupt;
use super::late::Late;
use super::options::ModelArgs;
use crate::java::{Findings, Plan};
use crate::{Checking, Decoding, Generator, ModelOptions, Project, Strategy};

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

    /// With `afresh` the run is remembered, and goes on from earlier ones if that is false.
    pub fn run<'p>(
        &self,
        project: &'p Project,
        mut plan: Plan,
        afresh: Option<bool>,
        budget: &Budget,
        console: &Console,
    ) -> Result<Findings<'p>> {
        let (progress, chosen) = (console.progress(), self.decoding.resolve(Decoding::default())?);
        let options = ModelOptions { named_test: plan.names_test(), writes_java: true, ..self.model.options() };
        (plan.verifies, plan.saves, plan.seed) = (!self.no_verify, self.output.write, chosen.decoding.seed);
        plan.places |= self.output.write;
        let mut models = Late::<Generator>::new(options, &self.decoding, &progress, self.check.may_ask_model())?;
        if let Some(afresh) = afresh {
            plan.resumes = Some((models.key(&plan.checking)?, afresh));
        }
        Interrupt::install().defer();
        let findings = project.write_tests(&plan, &mut models, budget)?;

        self.output.deliver((&findings.changes, project.root()), &findings.results, || findings.report(), console)?;
        let export = self.output.export.as_deref();
        models.export(export, |settings, tokenizer| findings.rows(chosen.context(), settings, tokenizer))?;
        Ok(findings)
    }
}
