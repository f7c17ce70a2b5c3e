//! LoRA training: rows in, a PEFT adapter out.

mod checkpoint;
mod cpu;
mod examples;
mod graph;
mod learner;
mod loss;
mod parameters;
mod random;
mod recipe;

use std::path::Path;
use std::time::Instant;

use exlong_base::digest::Digest;
use exlong_base::{Error, Progress, Result, storage};
use exlong_completion::{Settings, dataset};
use exlong_engine::ModelOptions;
use exlong_engine::model::Model;
use exlong_engine::model::preset::{self, SETTINGS_FILE};
use exlong_engine::model::weights::Weights;
use exlong_kernels::{AdamW, Cpu, squared_length};

pub use checkpoint::Record;
use checkpoint::{Folder, State};
use examples::{Data, Encoded};
pub use exlong_base::Budget;
use learner::{Backprop, Learner, Setup};
pub use loss::{Loss, loss};
use parameters::Branches;
use random::{Dropout, Purpose, draw};
pub use recipe::Recipe;

pub struct Job<'a> {
    pub rows: &'a Path,
    /// Without it, a share of `rows` is held back.
    pub validation: Option<&'a Path>,
    pub output: &'a Path,
    /// Training goes on from the adapter that these name, and never from a preset's own.
    pub options: ModelOptions,
    pub recipe: Recipe,
}

/// A run at its last checkpoint, or at its start.
pub struct Training {
    model: Model,
    recipe: Recipe,
    data: Data,
    branches: Branches,
    folder: Folder,
    /// A digest of all that decides the result.
    identity: String,
    state: State,
    learner: Box<dyn Learner>,
    cpu: Cpu,
}

impl Training {
    pub fn open(job: Job, progress: &Progress) -> Result<Self> {
        let Job { mut options, recipe, .. } = job;
        recipe.check()?;
        // A mistake in the files or the flags should not wait for a download.
        let rows = dataset::read(&exlong_engine::batch::local_file(job.rows, progress)?)?;
        let held = job
            .validation
            .map(|path| dataset::read(&exlong_engine::batch::local_file(path, progress)?).map(|rows| (rows, path)))
            .transpose()?;
        learner::card(options.device, &Progress::default())?;
        let folder = Folder::open(job.output)?;

        options.adapter.get_or_insert_with(|| "none".into());
        let model = exlong_engine::backend::fetch_model(&options, progress)?;
        let config = model.weights.config();
        let encode = |rows, path| examples::encode(rows, path, &model, recipe.max_tokens.min(config.context), progress);
        let data = match (encode(rows, job.rows)?, held) {
            (training, Some((rows, path))) => Data { training, validation: encode(rows, path)? },
            (all, None) => Data::split(all, &recipe),
        };

        let (branches, identity) = (Branches::new(config, &recipe)?, identity(&model, &recipe, &data));
        let state = match folder.load(&identity)? {
            Some(state) => state,
            None => State::new(branches.start(&model, recipe.seed)?),
        };
        let longest = data.all().map(|row| row.most_tokens(&model.tokenizer)).max().unwrap_or(0);
        let widest = branches.all.iter().map(|branch| branch.inputs).max().unwrap_or(0);
        let setup = Setup {
            weights: &model.weights,
            options: &options,
            branches: branches.clone(),
            dropout: Dropout::new(recipe.dropout, recipe.seed, longest * widest),
            longest,
            gradient_checkpointing: recipe.gradient_checkpointing,
        };
        let mut learner = learner::open(setup, progress)?;
        learner.set_parameters(&state.parameters)?;
        progress.notice(format!(
            "training {} parameters of {} on {}: {} rows of {} tokens in all, and {} for validation",
            branches.parameters(),
            model.name,
            learner.description(),
            data.training.len(),
            data.training.iter().map(Encoded::tokens).sum::<usize>(),
            data.validation.len()
        ));
        let (steps, warmup) = (data.steps(&recipe), recipe.warmup_steps);
        if steps <= warmup {
            progress.notice(format!("the run ends within its {warmup} warm-up steps, and so will learn little"));
        }
        let cpu = exlong_engine::backend::cpu::kernels(options.threads)?;
        Ok(Self { model, recipe, data, branches, folder, identity, state, learner, cpu })
    }

    pub fn steps(&self) -> usize {
        self.data.steps(&self.recipe)
    }

    pub fn done(&self) -> usize {
        self.state.done()
    }

    /// Trains to the last step, or until the budget is spent. However that ends, the whole steps are saved.
    pub fn run(&mut self, budget: &Budget, mut report: impl FnMut(&Record) -> Result<()>) -> Result<()> {
        let mut saved = Instant::now();
        let mut go_on = || {
            while self.done() < self.steps() && !budget.is_spent() {
                self.advance(budget)?;
                self.state.history.last().map_or(Ok(()), &mut report)?;
                if saved.elapsed().as_secs() >= self.recipe.save_seconds {
                    self.save()?;
                    saved = Instant::now();
                }
            }
            Ok(())
        };
        let outcome = go_on();
        self.save().and(outcome)?;
        budget.fail_if_interrupted()
    }

    /// Adds one record to the history. A failure never leaves the state in the middle of a step.
    fn advance(&mut self, budget: &Budget) -> Result<()> {
        let steps = self.steps();
        let is_start = self.state.history.is_empty() && !self.data.validation.is_empty();
        let record = if is_start { Record { steps, ..Record::default() } } else { self.step(budget)? };
        let is_due = record.step.is_multiple_of(self.recipe.validate_every) || record.step == steps;
        self.state.history.push(record);
        self.learner.set_parameters(&self.state.parameters)?;
        if is_due && !self.data.validation.is_empty() {
            let loss = self.validation_loss(budget)?;
            self.state.history.last_mut().into_iter().for_each(|record| record.validation_loss = Some(loss));
        }
        Ok(())
    }

    fn step(&mut self, budget: &Budget) -> Result<Record> {
        let (started, done, steps, recipe) = (Instant::now(), self.done(), self.steps(), &self.recipe);
        let batch = self.data.batch(recipe, done).into_iter().map(|row| row.example(&self.model.tokenizer));
        let batch = batch.collect::<Result<Vec<_>>>()?;
        let labels = batch.iter().map(|example| example.labels.len()).sum::<usize>() as f64;
        let mut loss = 0.0;
        for (index, example) in batch.iter().enumerate() {
            budget.fail_if_interrupted()?;
            let dropout_key = draw(recipe.seed, Purpose::Dropout, [done, index]);
            loss += self.learner.loss(example, Some(Backprop { weight: labels.recip() as f32, dropout_key }))? / labels;
        }
        let gradient = self.learner.gradient()?;
        let gradient_norm = squared_length(gradient).sqrt();
        if !(loss + gradient_norm).is_finite() {
            return Err(Error::input(format!(
                "training diverged: the loss or the gradient of step {} is not finite",
                done + 1
            ))
            .with_hint("lower --learning-rate, and give -o a new folder"));
        }
        let rule = AdamW {
            rate: recipe.rate(done, steps),
            betas: [0.9, 0.999],
            epsilon: 1e-8,
            weight_decay: recipe.weight_decay,
            step: done + 1,
            gradient_scale: if recipe.clip > 0.0 { (recipe.clip / (gradient_norm + 1e-6)).min(1.0) } else { 1.0 },
        };
        let State { parameters, moments: [mean, square], .. } = &mut self.state;
        self.cpu.update(rule, gradient, parameters, [mean, square]);
        Ok(Record {
            step: done + 1,
            steps,
            loss: Some(loss),
            validation_loss: None,
            gradient_norm,
            learning_rate: rule.rate,
            tokens: batch.iter().map(|example| example.tokens.len()).sum(),
            seconds: started.elapsed().as_secs_f64(),
        })
    }

    fn validation_loss(&mut self, budget: &Budget) -> Result<f64> {
        let (mut loss, mut labels) = (0.0, 0);
        for row in &self.data.validation {
            budget.fail_if_interrupted()?;
            let example = row.example(&self.model.tokenizer)?;
            loss += self.learner.loss(&example, None)?;
            labels += example.labels.len();
        }
        Ok(loss / labels as f64)
    }

    /// The checkpoint comes first: a folder with an adapter and no checkpoint would be taken for somebody else's.
    fn save(&self) -> Result<()> {
        if self.done() == 0 {
            return Ok(());
        }
        self.folder.save(&self.identity, &self.state)?;
        let scaffold = self.data.all().all(Encoded::is_scaffold);
        let settings = Settings { scaffold, brief: scaffold, ..self.model.settings.clone() };
        storage::write(&self.folder.path.join(SETTINGS_FILE), preset::settings_file(&settings).as_bytes())?;
        self.branches.save(&self.state.parameters, &self.recipe, &self.model, &self.folder.path)
    }
}

fn identity(model: &Model, recipe: &Recipe, data: &Data) -> String {
    let mut digest = Digest::of(&model.checkpoint_key);
    digest.add_part(serde_json::to_string(recipe).expect("a recipe is plain data"));
    data.stamp(&mut digest);
    digest.hex()
}
