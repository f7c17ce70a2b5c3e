//! Mends the user's own failing tests: mechanically where that is enough, and otherwise with the model.

use exlong_base::{Budget, Error, Result, text};
use exlong_completion::{Output, Request};
use exlong_testgen::repair_loop::{self, Author, Decision};
use exlong_testgen::strategy::Writer;
use exlong_testgen::{Changes, FileChange, Item, LazyModel, Origin, Report, Section, Session, Status};
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::asking::{Asker, answer};
use crate::cover::MOST_FILE_BYTES;
use crate::job::{Job, PURPOSE};
use crate::prompt::FailingTest;
use crate::scope::{Scope, Wanted};
use crate::worker::Worker;

#[derive(Debug, Serialize, Deserialize)]
struct ChangedExpectation {
    line: u32,
    before: String,
    after: String,
}

/// A test that failed at the start.
#[derive(Debug, Serialize, Deserialize)]
pub struct Repair {
    #[serde(default)]
    pub file: String,
    pub name: String,
    pub status: Status,
    origin: Option<Origin>,
    #[serde(default)]
    model: Option<String>,
    /// Why it failed.
    diagnostic: String,
    /// Why the last repair that was tried was refused.
    #[serde(skip_serializing_if = "Option::is_none")]
    reason: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    reason_code: Option<String>,
    /// As it now stands.
    pub test: String,
    changed_expectations: Vec<ChangedExpectation>,
}

/// Mended tests, as changes to the project. Nothing has been written yet.
#[derive(Debug)]
pub struct Repaired {
    pub results: Vec<Repair>,
    pub changes: Changes,
    project: String,
}

#[derive(Deserialize)]
struct Questions {
    questions: Vec<FailingTest>,
}

#[derive(Deserialize)]
struct Verdict {
    problem: String,
}

#[derive(Deserialize)]
struct Summary {
    file: Vec<u8>,
    tests: Vec<Repair>,
}

/// Mends the failing tests in the job's paths, and never the code under test. Nothing in the project changes.
pub fn repair(session: &mut Session, job: &Job) -> Result<Repaired> {
    let (mut model, budget) = session.start(PURPOSE, &job.options)?;
    let scope = &Scope::new(job, Wanted::Tests, &model.progress)?;
    let (budget, read) = (&budget, |file: &String| text::read_at_most(&scope.root.join(file), MOST_FILE_BYTES));
    scope.named.iter().try_for_each(|file| read(file).map(drop))?;
    let (mut worker, mut results, mut changes) =
        (job.start_worker(scope, &[], model.seed, &model.progress, budget)?, Vec::new(), Vec::new());
    let tests: Vec<String> = worker.ask("test_files", json!({"files": scope.files}), budget)?;
    let files: Vec<_> = scope.files.iter().filter(|file| tests.contains(file) || scope.named.contains(file)).collect();
    if files.is_empty() {
        return Err(Error::input("pytest would find no test in the named folders")
            .with_hint("give --repair a file of tests, or a folder that holds some"));
    }
    let files = job.shard().dealt(files);
    let originals = files.iter().copied().map(read).collect::<Result<Vec<_>>>()?;
    for (file, original) in files.into_iter().zip(originals).take_while(|_| !budget.is_interrupted()) {
        let (strategy, seconds) = (job.options.strategy, budget.left().as_secs_f64());
        let begin = json!({"file": file, "mechanically": strategy.uses(Writer::Solver), "seconds": seconds});
        let Questions { questions } = worker.ask_patiently("begin_repair", begin, budget)??;
        let is_asked =
            strategy.uses(Writer::Model) && !questions.is_empty() && !budget.is_spent() && model.is_available()?;
        if is_asked {
            ask(&mut model, &mut worker, &questions, job.options.rounds, budget)?;
        }
        let model = model.name().filter(|_| is_asked).map(String::from);
        let Summary { file: after, tests } = worker.ask_patiently("finish_repair", json!({}), budget)??;
        changes.push(FileChange { path: file.clone(), before: Some(original), after });
        results.extend(tests.into_iter().map(|test| Repair { file: file.clone(), model: model.clone(), ..test }));
    }
    Ok(Repaired { results, changes: Changes::new(&scope.root, changes, None), project: scope.name() })
}

fn ask(
    model: &mut LazyModel,
    worker: &mut Worker,
    tests: &[FailingTest],
    rounds: usize,
    budget: &Budget,
) -> Result<()> {
    let check = |target: usize, answer: &String| {
        worker.ask_patiently::<Verdict>(
            "offer_repair",
            json!({"name": tests[target].name, "answer": answer}),
            budget,
        )?
    };
    let mut author = Repairing { asker: &Asker::new(model)?, tests, refusals: vec![String::new(); tests.len()] };
    repair_loop::run((model.get()?, None), &mut author, [check], (tests.len(), rounds.saturating_sub(1)), budget)
}

struct Repairing<'a> {
    asker: &'a Asker,
    tests: &'a [FailingTest],
    /// By test, what was wrong with the last answer.
    refusals: Vec<String>,
}

impl Author for Repairing<'_> {
    /// The opening of the answer.
    type Question = String;
    type Candidate = String;
    type Verdict = Verdict;

    fn ask(&mut self, target: usize, round: usize) -> Result<Vec<(String, Request)>> {
        let test = &self.tests[target];
        let opening = if self.asker.is_scaffold() { test.scaffold() } else { String::new() };
        let turns = |room| test.turns(&self.refusals[target], room);
        let mut request = self.asker.request(format!("{} {round}", test.name), turns, &opening)?;
        // The answer is as long as the test, which a scaffold's usual cap does not allow for.
        request.decoding.max_new_tokens = request.decoding.max_new_tokens.max(test.length() / 2);
        Ok(vec![(opening, request)])
    }

    fn read(&mut self, target: usize, opening: String, outputs: Vec<Output>) -> Result<Vec<String>> {
        let mut answers: Vec<_> = outputs.iter().map(|output| answer(&opening, output)).collect();
        // The least change is the best repair.
        answers.sort_by_cached_key(|answer| (self.tests[target].distance(answer), answer.clone()));
        answers.dedup();
        Ok(answers)
    }

    fn judge(&mut self, target: usize, _: String, verdict: Verdict) -> Result<Decision<String>> {
        self.refusals[target] = verdict.problem;
        Ok(if self.refusals[target].is_empty() { Decision::Done } else { Decision::GoOn(Vec::new()) })
    }
}

/// The line that names the exception, which follows the frames and comes before pytest's comparison.
fn gist(diagnostic: &str) -> &str {
    let is_name = |text: &str| !text.is_empty() && text.chars().all(|c| c.is_alphanumeric() || "._".contains(c));
    let is_exception = |line: &&str| is_name(line.split_once(": ").map_or(line, |(name, _)| name));
    let unindented = || diagnostic.lines().rfind(|line| !line.starts_with(char::is_whitespace));
    diagnostic.lines().find(is_exception).or_else(unindented).unwrap_or_default()
}

impl Repair {
    fn flags(&self) -> String {
        let flag = |ChangedExpectation { line, before, after }: &ChangedExpectation| {
            format!("\n    CHANGED EXPECTATION at line {line}: {before}  →  {after}")
        };
        self.changed_expectations.iter().map(flag).collect()
    }

    fn note(&self) -> String {
        match (self.status, self.origin) {
            (Status::Verified, Some(Origin::Repair)) => {
                format!("repaired by {}", self.model.as_deref().unwrap_or("the model"))
            }
            (Status::Verified, _) => "repaired mechanically".into(),
            _ => {
                let refusal = self.reason.as_deref().map(|reason| format!("; a repair was refused: {}", gist(reason)));
                format!("still fails: {}{}", gist(&self.diagnostic), refusal.unwrap_or_default())
            }
        }
    }
}

impl Repaired {
    /// Whether every failing test now passes.
    pub fn is_whole(&self) -> bool {
        self.results.iter().all(|repair| repair.status == Status::Verified)
    }

    fn figures(&self) -> Vec<(String, String)> {
        let figures = [
            ("failing tests", self.results.len()),
            ("repaired", self.results.iter().filter(|repair| repair.status == Status::Verified).count()),
            ("changed expectations", self.results.iter().map(|repair| repair.changed_expectations.len()).sum()),
        ];
        figures.into_iter().map(|(label, count)| (label.into(), count.to_string())).collect()
    }

    pub fn summary(&self) -> String {
        let line = |repair: &Repair| format!("{}::{}: {}{}\n", repair.file, repair.name, repair.note(), repair.flags());
        let figures = self.figures().into_iter().map(|(label, figure)| format!("{label:<22}{figure}"));
        let warning =
            "A changed expectation accepts what the code does now. If the old one was right, the code has a bug.";
        let warning = self.results.iter().any(|repair| !repair.changed_expectations.is_empty()).then(|| warning.into());
        self.results.iter().map(line).collect::<String>() + &figures.chain(warning).collect::<Vec<_>>().join("\n")
    }

    pub fn report(&self) -> Report {
        let item = |repair: &Repair| Item {
            group: repair.file.clone(),
            title: repair.name.clone(),
            badge: repair.status.name().into(),
            is_good: repair.status == Status::Verified,
            note: repair.note(),
            reason: repair.reason_code.clone().unwrap_or_default(),
            is_open: true,
            sections: vec![
                Section::code("The failure", &repair.diagnostic),
                Section::code("The test now", &repair.test).with_note(repair.flags().trim()).beside(),
            ],
        };
        Report {
            table: Vec::new(),
            title: format!("Repaired tests of {}", self.project),
            about: "The code under test is unchanged.".into(),
            figures: self.figures(),
            items: self.results.iter().map(item).collect(),
        }
    }
}
