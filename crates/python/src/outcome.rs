//! What a run found: as JSON, a summary, a page and rows for training.

use std::collections::BTreeMap;
use std::path::Path;

use exlong_base::{Error, Progress, Result};
use exlong_completion::Prompter;
use exlong_completion::dataset::{Language, PythonExample, Row};
use exlong_testgen::{Changes, FileChange, Item, Origin, Report, Section, Status};
use serde::{Deserialize, Serialize};

use crate::asking::Attempt;
use crate::prompt::{BYTES_A_TOKEN, Failure, Segment, Survivor};

const TOP_LEVEL: &str = "<module>";
const MOST_STOPPED_NAMED: usize = 10;
const REMEMBERED: &str = " (remembered from an earlier run; --fresh tries again)";
const PINNED: &str = "Recorded values pin what the code does now, which may not be what it should: read the tests.";

#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Tally {
    pub lines: u32,
    pub covered_lines: u32,
    pub branches: u32,
    pub covered_branches: u32,
}

#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize)]
struct Mutants {
    /// Those in covered code that were tried.
    total: u32,
    killed: u32,
    /// There was no time to run them; they are no part of the score.
    untried: u32,
    killed_before: u32,
    killed_by_model: u32,
}

#[derive(Debug, Serialize, Deserialize)]
struct Test {
    name: String,
    subject: String,
    /// Of its cases' origins, the one that claims least for the model.
    origin: Origin,
    pinned: bool,
    comment: String,
    /// One for each row, if it is parametrised.
    cases: Vec<Case>,
    assertions: u32,
    kills: u32,
    test: String,
}

#[derive(Debug, Serialize, Deserialize)]
struct Case {
    origin: Origin,
    pinned: bool,
}

#[derive(Debug, Serialize, Deserialize)]
struct Withdrawn {
    test: String,
    reason: String,
    reason_code: String,
}

#[derive(Debug, Deserialize)]
struct NewFile {
    path: String,
    bytes: Vec<u8>,
}

/// A function with code that no test runs.
#[derive(Debug, Serialize, Deserialize)]
struct Left {
    subject: String,
    line: u32,
    reason: String,
    reason_code: String,
    /// The reason is an earlier run's.
    remembered: bool,
}

/// What stands after the user's own pytest has run.
#[derive(Deserialize)]
pub(crate) struct Confirmed {
    summaries: BTreeMap<String, Summary>,
    conftest: Option<NewFile>,
    advice: Vec<String>,
}

/// The worker's summary of a module.
#[derive(Debug, Default, Serialize, Deserialize)]
pub(crate) struct Summary {
    test_file: Option<String>,
    tests: Vec<Test>,
    before: Tally,
    after: Tally,
    /// With the project's tests and the model's, but not the solver's.
    by_model: Tally,
    missing_lines: Vec<u32>,
    missing_branches: Vec<(u32, i64)>,
    mutants: Mutants,
    survivors: Vec<Survivor>,
    withdrawn: Vec<Withdrawn>,
    left: Vec<Left>,
    /// The new test file, as bytes, which no redaction touches.
    #[serde(skip_serializing)]
    file: Vec<u8>,
    /// By subject, the imports and helpers of its tests.
    #[serde(skip_serializing)]
    headers: BTreeMap<String, String>,
}

/// The outcome for one module. As JSON it also has its tests, coverage and mutants.
#[derive(Debug, Serialize)]
pub struct ModuleResult {
    /// Relative to the project, with `/`.
    pub file: String,
    pub module: String,
    pub status: Status,
    /// Why it has no new test.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    /// The same, as a word that stays the same from release to release.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason_code: Option<String>,
    /// Nothing was searched for, since an earlier run with the same code had found all that it could.
    #[serde(rename = "remembered")]
    pub(crate) is_remembered: bool,
    /// How the worker failed on it.
    #[serde(skip_serializing_if = "Option::is_none")]
    crash: Option<String>,
    /// The model that was asked, if any was.
    pub model: Option<String>,
    /// The new test file.
    pub source: String,
    #[serde(flatten)]
    summary: Option<Summary>,
    #[serde(skip)]
    pub(crate) code: String,
    /// As they stood at the start.
    #[serde(skip)]
    pub(crate) segments: Vec<Segment>,
    #[serde(skip)]
    pub(crate) attempts: Vec<Attempt>,
    #[serde(skip)]
    pub(crate) has_searched: bool,
}

fn percent(part: u32, whole: u32) -> String {
    // Rounded down, so that 100% means all.
    (100 * part).checked_div(whole).map_or("-".into(), |share| format!("{share}%"))
}

fn coverage<'a>(tallies: impl Iterator<Item = &'a Tally> + Clone) -> String {
    let covered = tallies.clone().map(|tally| tally.covered_lines + tally.covered_branches).sum();
    percent(covered, tallies.map(|tally| tally.lines + tally.branches).sum())
}

impl ModuleResult {
    pub(crate) fn skipped(file: &str, module: &str, code: &str, reason: String) -> Self {
        Self {
            file: file.into(),
            module: module.into(),
            status: Status::Skipped,
            reason: Some(reason),
            reason_code: Some(code.into()),
            is_remembered: false,
            crash: None,
            model: None,
            source: String::new(),
            summary: None,
            code: String::new(),
            segments: Vec::new(),
            attempts: Vec::new(),
            has_searched: false,
        }
    }

    pub(crate) fn crashed(file: &str, module: &str, error: &Error) -> Self {
        let mut result = Self { status: Status::Broken, ..Self::skipped(file, module, "crashed", error.with_causes()) };
        result.note_crash(error);
        result
    }

    /// Of a traceback it keeps the last line.
    pub(crate) fn note_crash(&mut self, error: &Error) {
        self.crash = error.with_causes().lines().last().map(String::from);
    }

    pub(crate) fn finish(&mut self, summary: Summary, only_measured: bool) {
        let is_whole = summary.missing_lines.is_empty() && summary.missing_branches.is_empty();
        let because = |code: &str, text: &str| Some((code.to_owned(), text.to_owned()));
        // A rule that refused a test says more than a search that found none.
        let is_vague = |left: &&Left| matches!(left.reason_code.as_str(), "no_test_found" | "no_entry" | "no_time");
        let (status, reason) = match (&summary.test_file, summary.left.iter().find(|left| !is_vague(left))) {
            (Some(_), _) => (Status::Verified, None),
            _ if only_measured => (Status::Skipped, because("only_measured", "it was only measured")),
            _ if is_whole => {
                (Status::Skipped, because("already_tested", "its tests cover it, and no new test kills more mutants"))
            }
            (_, Some(Left { subject, reason, reason_code, .. })) => {
                (Status::Broken, because(reason_code, &format!("no test of {subject} was kept: {reason}")))
            }
            _ => (Status::Broken, because("no_test_found", "no test was found that adds coverage or kills a mutant")),
        };
        let remark = if self.is_remembered { REMEMBERED } else { "" };
        (self.reason_code, self.reason) = reason.map(|(code, text)| (code, text + remark)).unzip();
        (self.status, self.source) = (status, String::from_utf8_lossy(&summary.file).into());
        self.summary = Some(summary);
    }

    /// The rows of the summary that say what of it was not done, each with its label.
    fn shortfalls(&self) -> Vec<(&'static str, String)> {
        let mut rows: Vec<_> = self.crash.iter().map(|crash| ("crashed", format!("{}: {crash}", self.file))).collect();
        let Some(summary) = &self.summary else {
            let reason = self.reason.as_deref().unwrap_or_default().split_whitespace().collect::<Vec<_>>().join(" ");
            rows.extend(self.crash.is_none().then(|| ("passed over", format!("{}: {reason}", self.file))));
            return rows;
        };
        rows.extend(summary.left.iter().map(|Left { subject, line, reason, remembered, .. }| {
            ("left", format!("{}:{line} {subject}: {reason}{}", self.file, if *remembered { REMEMBERED } else { "" }))
        }));
        rows
    }

    pub(crate) fn line(&self) -> String {
        format!("{}: {}", self.file, self.note())
    }

    fn note(&self) -> String {
        let reason = self.reason.as_deref().unwrap_or_default();
        let Some(Summary { tests, before, after, mutants, .. }) = &self.summary else {
            return format!("{}: {reason}", if self.crash.is_some() { "crashed" } else { "skipped" });
        };
        let [before, after] = [before, after].map(|tally| coverage([tally].into_iter()));
        let Mutants { killed, total, untried, .. } = mutants;
        let untried = if *untried > 0 { format!(" ({untried} more untried)") } else { String::new() };
        match tests.len() {
            0 => format!("coverage {before}, {killed} of {total} mutants killed{untried}; {reason}"),
            new => {
                format!("coverage {before} to {after}, {killed} of {total} mutants killed{untried}, new tests: {new}")
            }
        }
    }

    fn sections(&self, summary: &Summary) -> Vec<Section> {
        let uncovered =
            summary.missing_branches.iter().map(|branch| branch.0).chain(summary.missing_lines.iter().copied());
        let marked: Vec<_> = uncovered.collect();
        let heading = if marked.is_empty() { "Source" } else { "Source, marked where a line or a branch does not run" };
        let mut sections = vec![Section::code(heading, &self.code).numbered(1, &marked).folded()];
        let survivors = summary
            .survivors
            .iter()
            .map(|Survivor { line, before, after, .. }| format!("line {line}: {before}  →  {after}\n"));
        if !summary.survivors.is_empty() {
            let heading = format!("{} surviving mutants", summary.survivors.len());
            sections.push(Section::code(heading, &survivors.collect::<String>()).folded());
        }
        sections.extend(self.attempts.iter().map(|Attempt { segment, round, answer, verdict }| {
            Section::code(format!("The model on {segment}, round {round}"), answer).with_note(verdict).folded()
        }));
        let withdrawn = summary.withdrawn.iter();
        sections.extend(
            withdrawn.map(|Withdrawn { test, reason, .. }| Section::code("Withdrawn", test).with_note(reason).folded()),
        );
        sections
    }

    fn items(&self) -> Vec<Item> {
        let item = |title: &str, badge: &str, is_good, note, sections| Item {
            group: self.file.clone(),
            title: title.into(),
            badge: badge.into(),
            is_good,
            note,
            sections,
            ..Item::default()
        };
        let source_of = |subject: &str, marked: &[u32]| {
            let segment = self.segments.iter().find(|segment| segment.name == subject);
            Vec::from_iter(segment.map(|segment| Section::excerpt(subject, &segment.code, marked)))
        };
        let sections = self.summary.as_ref().map(|summary| self.sections(summary)).unwrap_or_default();
        let is_good = self.summary.is_some() && self.status != Status::Broken;
        let module = item("the module", self.status.name(), is_good, self.note(), sections);
        let mut items = vec![Item { reason: self.reason_code.clone().unwrap_or_default(), ..module }];
        if let Some(Summary { left, missing_lines, .. }) = &self.summary {
            items.extend(left.iter().map(|Left { subject, reason, reason_code, .. }| Item {
                reason: reason_code.clone(),
                ..item(subject, "left", false, reason.clone(), source_of(subject, missing_lines))
            }));
        }
        for test in self.summary.iter().flat_map(|summary| &summary.tests) {
            let values = if test.pinned { "recorded values" } else { "its own values" };
            let origins: Vec<_> = test.cases.iter().map(|case| case.origin.name()).collect();
            let is_mixed = test.cases.iter().any(|case| case.origin != test.origin);
            let rows = if is_mixed { format!("; rows by {}", origins.join(", ")) } else { String::new() };
            let note = format!("{values}; kills {}{rows}", test.kills);
            let sections = [source_of(&test.subject, &[]), vec![Section::code("Test", &test.test).beside()]].concat();
            items.push(Item { is_open: true, ..item(&test.name, test.origin.name(), true, note, sections) });
        }
        items
    }

    fn rows(&self, project: &str, prompter: &Prompter) -> Result<Vec<Row>> {
        let Some(Summary { tests, headers, .. }) = &self.summary else { return Ok(Vec::new()) };
        let named = |name: &str| self.segments.iter().find(|segment| segment.name == name);
        let mut rows = Vec::new();
        for (subject, header) in headers {
            let Some(segment) = named(subject).or_else(|| named(TOP_LEVEL)) else { continue };
            let own: Vec<_> = tests.iter().filter(|test| test.subject == *subject).collect();
            let reasoning: String = own.iter().map(|test| format!("- {}\n", test.comment)).collect();
            let tests = own.iter().fold(header.clone(), |text, test| format!("{text}\n\n\n{}", test.test)) + "\n";
            let turns = segment.turns(&self.file, BYTES_A_TOKEN * prompter.settings.prompt_tokens);
            let (id, answer) = (format!("{}::{subject}", self.file), format!("{reasoning}\n```python\n{tests}```"));
            let row = Row::new(id, project.into(), turns, &answer, prompter)?;
            let python = Some(PythonExample { source: segment.source(), reasoning, tests });
            rows.push(Row { language: Language::Python, python, ..row });
        }
        Ok(rows)
    }
}

/// New tests, as changes to the project. Nothing has been written yet.
#[derive(Debug, Default)]
pub struct Covered {
    pub results: Vec<ModuleResult>,
    pub changes: Changes,
    project: String,
    /// The project's own tests that fail.
    pub(crate) failing: Vec<Failure>,
    /// Those that containment keeps from passing.
    pub(crate) stopped: Vec<Failure>,
    advice: Vec<String>,
    only_measured: bool,
}

impl Covered {
    pub(crate) fn new(project: String, only_measured: bool) -> Self {
        Self { project, only_measured, ..Self::default() }
    }

    /// Only now are there changes, since only now is a test verified.
    pub(crate) fn confirm(
        &mut self,
        Confirmed { mut summaries, conftest, advice }: Confirmed,
        root: &Path,
        progress: &Progress,
    ) {
        let new = |path: &str, bytes: &[u8]| FileChange { path: path.into(), before: None, after: bytes.into() };
        let mut files = Vec::from_iter(conftest.map(|file| new(&file.path, &file.bytes)));
        self.advice = advice;
        for result in &mut self.results {
            let Some(summary) = summaries.remove(&result.file) else { continue };
            files.extend(summary.test_file.as_ref().map(|path| new(path, &summary.file)));
            let before = result.line();
            result.finish(summary, false);
            if result.line() != before {
                progress.notice(format!("after your own pytest, {}", result.line()));
            }
        }
        // Another shard may have written the same conftest.py meanwhile.
        files.retain(|new| !std::fs::read(root.join(&new.path)).is_ok_and(|old| old == new.after));
        self.changes = Changes::new(root, files, None);
    }

    /// What was found stands, but a run in which Python crashed is no success.
    pub fn fail_if_crashed(&self) -> Result<()> {
        self.results.iter().find(|result| result.crash.is_some()).map_or(Ok(()), |ModuleResult { file, .. }| {
            Err(Error::environment(format!("the search is incomplete, since Python crashed on {file}"))
                .with_hint("the same command tries again; to go without that module, name the others"))
        })
    }

    fn summaries(&self) -> impl Iterator<Item = &Summary> + Clone {
        self.results.iter().filter_map(|result| result.summary.as_ref())
    }

    fn model(&self) -> &str {
        self.results.iter().find_map(|result| result.model.as_deref()).unwrap_or("none")
    }

    fn figures(&self) -> Vec<(String, String)> {
        let tests = || self.summaries().flat_map(|summary| &summary.tests);
        let cases = || tests().flat_map(|test| &test.cases);
        let mutants = |count: fn(&Mutants) -> u32| self.summaries().map(|summary| count(&summary.mutants)).sum::<u32>();
        let covered = |tally: fn(&Summary) -> &Tally| coverage(self.summaries().map(tally));
        let origins =
            Origin::ALL.map(|own| format!("{} {}", cases().filter(|case| case.origin == own).count(), own.name()));
        let (total, killed, untried) = (mutants(|m| m.total), mutants(|m| m.killed), mutants(|m| m.untried));
        let untried = if untried > 0 { format!("; no time to try {untried} more") } else { String::new() };
        let score = format!("{} ({killed} of {total} in covered code{untried})", percent(killed, total));
        if self.only_measured {
            return vec![("coverage".into(), covered(|summary| &summary.before)), ("mutation score".into(), score)];
        }
        let figures = [
            ("tests", format!("{} (cases: {})", tests().count(), cases().count())),
            ("cases by origin", origins.join(", ")),
            ("assertions", tests().map(|test| test.assertions).sum::<u32>().to_string()),
            ("coverage before", covered(|summary| &summary.before)),
            ("coverage after", covered(|summary| &summary.after)),
            ("mutation score", score),
            ("killed before", mutants(|m| m.killed_before).to_string()),
            (
                "without the solver",
                format!(
                    "{} coverage, {} more killed",
                    covered(|summary| &summary.by_model),
                    mutants(|m| m.killed_by_model)
                ),
            ),
        ];
        figures.into_iter().map(|(label, figure)| (label.into(), figure)).collect()
    }

    pub fn summary(&self) -> String {
        let mut figures = self.figures();
        figures.extend((!self.only_measured).then(|| ("model".into(), self.model().into())));
        let mut lines: Vec<_> = figures.iter().map(|(label, figure)| format!("{label:<20}{figure}")).collect();
        lines.extend(
            self.results.iter().flat_map(ModuleResult::shortfalls).map(|(label, text)| format!("{label:<20}{text}")),
        );
        for Failure { test, diagnostic } in self.stopped.iter().take(MOST_STOPPED_NAMED) {
            lines.push(format!("{:<20}{test}: {diagnostic}", "cannot run here"));
        }
        let more = self.stopped.len().saturating_sub(MOST_STOPPED_NAMED);
        lines.extend((more > 0).then(|| format!("{:<20}{more} more, which --report names", "cannot run here")));
        lines.extend(self.advice.iter().cloned());
        let pins = self.summaries().flat_map(|summary| &summary.tests).any(|test| test.pinned);
        lines.extend(pins.then(|| PINNED.into()));
        lines.join("\n")
    }

    pub fn report(&self) -> Report {
        let groups = [("Tests that already fail", &self.failing), ("Tests that cannot run here", &self.stopped)];
        let failing = groups.into_iter().flat_map(|(group, tests)| tests.iter().map(move |test| (group, test)));
        let failing = failing.map(|(group, Failure { test, diagnostic })| Item {
            group: group.into(),
            title: test.clone(),
            badge: "failing".into(),
            is_good: false,
            note: "passed over".into(),
            sections: vec![Section::code("Diagnostic", diagnostic)],
            ..Item::default()
        });
        Report {
            table: Vec::new(),
            title: format!("Python tests for {}", self.project),
            about: format!("Model: {}. Coverage counts lines and branches. {PINNED}", self.model()),
            figures: self.figures(),
            items: self.results.iter().flat_map(ModuleResult::items).chain(failing).collect(),
        }
    }

    /// One for each function or method that has new tests.
    pub fn rows(&self, prompter: &Prompter) -> Result<Vec<Row>> {
        let rows = self.results.iter().map(|result| result.rows(&self.project, prompter));
        Ok(rows.collect::<Result<Vec<_>>>()?.concat())
    }
}
