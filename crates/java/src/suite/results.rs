//! What a run came to: as results, as a table, as a page and as rows for training.

use exlong_base::{Error, Result};
use exlong_completion::Prompter;
use exlong_completion::dataset::{Row, Target, TargetKind, Trace};
use exlong_testgen::strategy::Writer;
use exlong_testgen::{Changes, Item, Origin, Report, Section, Status};
use serde::Serialize;

use super::goal::Goal;
use crate::analysis::syntax::NodeExt;
use crate::generate::prompt::Content;
use crate::generate::repair::Checked;
use crate::mine::RowSource;
use crate::reason::Reason;
use crate::{Context, Project, ReasonCode};

/// What results call the model of a run that loaded none.
const NO_MODEL: &str = "none";
/// The report shows this many lines before a throw, and this many failed tests for it.
const LINES_BEFORE: usize = 24;
const MOST_ATTEMPTS: usize = 12;

/// The outcome for one target.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct GeneratedTest {
    #[serde(flatten)]
    pub target: Target,
    pub status: Status,
    pub origin: Origin,
    /// The model of the run that made it; `none` if that needed none.
    pub model: String,
    /// The test method; empty if there is none.
    pub test: String,
    /// A whole class with that method; empty if there is none.
    pub source: String,
    /// The file that it goes into, relative to the project, where tests are put into files.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub test_file: Option<String>,
    /// Why it is not verified.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    /// The same, as a word that stays the same from release to release.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason_code: Option<ReasonCode>,
}

/// Tests for the throws of a project, as changes to its files. Nothing has been written yet.
#[derive(Clone)]
pub struct Suite {
    /// One for each target. One that already had a test is `Skipped`.
    pub tests: Vec<GeneratedTest>,
    pub changes: Changes,
    /// Each throw that is left with its reason, and then the figures.
    pub summary: String,
    pub report: Report,
    /// How each JVM of ours ended that crashed.
    crashes: Vec<String>,
    /// The prompt and the answer of each verified test.
    examples: Vec<(String, Content, String, RowSource, Trace)>,
}

impl Suite {
    /// A patch for `git apply`, in the encodings of the files.
    pub fn diff(&self) -> Vec<u8> {
        self.changes.diff()
    }

    /// Puts the verified tests into the project. Nothing is written if one of the files has changed meanwhile,
    /// or if the build has no test framework.
    pub fn write(&self) -> Result<()> {
        self.changes.write()
    }

    /// The verified tests, as rows for training.
    pub fn rows(&self, prompter: &Prompter) -> Result<Vec<Row>> {
        let rows = self.examples.iter().cloned().map(|(id, content, test, source, trace)| {
            Ok(Row { id, ..source.apply(content.row(&test, prompter)?, trace) })
        });
        rows.collect()
    }

    /// What was found stands, but a run in which a JVM crashed is no success.
    pub fn fail_if_crashed(&self) -> Result<()> {
        self.crashes.first().map_or(Ok(()), |crash| {
            Err(Error::environment(format!("the search is incomplete, since {crash}"))
                .with_hint("the same command tries again, and -v shows what the JVM printed"))
        })
    }
}

impl std::fmt::Debug for Suite {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Suite").field("tests", &self.tests).finish_non_exhaustive()
    }
}

pub(super) struct Findings<'a> {
    project: &'a Project,
    goals: Vec<Goal>,
    /// One for each goal.
    results: Vec<GeneratedTest>,
    crashes: Vec<String>,
    model: String,
}

impl<'a> Findings<'a> {
    pub fn new(project: &'a Project, goals: Vec<Goal>, crashes: Vec<String>, model: Option<&str>) -> Self {
        let model = model.unwrap_or(NO_MODEL).to_owned();
        let results = project.pool.install(|| goals.iter().map(|goal| goal.result(project, &model)).collect());
        Self { project, goals, results, crashes, model }
    }

    pub fn into_suite(self, changes: Changes, context: Context) -> Suite {
        let (project, summary, report) = (self.project, self.table(), self.report());
        let example = |goal: &Goal| {
            let kept = goal.kept.as_ref().filter(|kept| kept.is_verified())?;
            let (task, trace) =
                (&kept.proposal.spec.task, if goal.has_real_path { Trace::Real } else { Trace::Static });
            let id = format!("{}/{}", project.name(), task.target.id);
            Some((
                id,
                Content::of(project, task, context),
                kept.class.test.clone(),
                RowSource::new(project, task),
                trace,
            ))
        };
        let examples = self.goals.iter().filter_map(example).collect();
        Suite { tests: self.results, changes, summary, report, crashes: self.crashes, examples }
    }

    /// Of the targets of one kind, or of all.
    fn counts(&self, kind: Option<TargetKind>) -> Vec<(String, String)> {
        let own = self.goals.iter().zip(&self.results);
        let own = own.filter(|(_, result)| kind.is_none_or(|kind| result.target.kind == kind));
        let total = own.clone().count();
        // A file that could not be read may hold any number of throws.
        let is_whole = self.project.passed_over.iter().all(|file| file.is_test);
        let share = |count: usize| match is_whole {
            true => format!("{count} ({}%)", (100 * count).checked_div(total).unwrap_or(0)),
            false => count.to_string(),
        };
        let before = own.clone().filter(|(goal, _)| goal.was_reached()).count();
        let with = |status| own.clone().map(|(_, result)| result).filter(move |result| result.status == status);
        let (verified, unchecked) = (with(Status::Verified).count(), with(Status::Unchecked).count());
        let label = if self.kinds().is_empty() { "throw statements" } else { "targets" };
        let mut figures = vec![(label.to_owned(), total.to_string())];
        if self.results.iter().any(|result| result.status == Status::Unchecked) {
            figures.push(("unchecked tests".into(), unchecked.to_string()));
        } else {
            figures.push(("reached before".into(), share(before)));
            let by = |origin| with(Status::Verified).filter(|result| result.origin == origin).count().to_string();
            figures.extend(Origin::ALL.map(|origin| (format!("new, by {}", origin.name()), by(origin))));
            figures.push(("reached after".into(), share(before + verified)));
        }
        figures.push(("left".into(), (total - before - verified - unchecked).to_string()));
        figures
    }

    /// Those that get a column: none if there are only `throw` statements.
    fn kinds(&self) -> Vec<TargetKind> {
        let occurs = |kind| self.results.iter().any(|result| result.target.kind == kind);
        let kinds = TargetKind::ALL.into_iter().filter(|&kind| kind == TargetKind::Throw || occurs(kind));
        Some(kinds.collect::<Vec<_>>()).filter(|kinds| kinds.len() > 1).unwrap_or_default()
    }

    /// A row for each count, with a column for all targets. If there are columns for kinds, headings come first.
    fn counts_by_kind(&self) -> Vec<Vec<String>> {
        let mut rows: Vec<_> = self.counts(None).into_iter().map(|(label, figure)| vec![label, figure]).collect();
        for kind in self.kinds() {
            rows.iter_mut().zip(self.counts(Some(kind))).for_each(|(row, (_, figure))| row.push(figure));
        }
        if !self.kinds().is_empty() {
            let headings = ["", "all"].into_iter().chain(self.kinds().into_iter().map(TargetKind::name));
            rows.insert(0, headings.map(String::from).collect());
        }
        rows
    }

    fn troubles(&self) -> impl Iterator<Item = (String, String)> {
        let troubles = [("files passed over", self.project.passed_over.len()), ("crashes", self.crashes.len())];
        troubles.into_iter().filter(|&(_, count)| count > 0).map(|(label, count)| (label.into(), count.to_string()))
    }

    fn table(&self) -> String {
        let left = self.goals.iter().zip(&self.results).filter(|(goal, _)| goal.kept.is_none() && !goal.was_reached());
        let left = left.map(|(_, GeneratedTest { target, reason, .. })| {
            format!(
                "{}:{} {}\n    {}\n",
                target.file,
                target.line,
                described(target),
                one_line(reason.as_deref().unwrap_or_default())
            )
        });
        let left: String = left.collect();
        let heading = if left.is_empty() { "" } else { "Left without a test:\n" };
        let rows = self.counts_by_kind().into_iter().chain(self.troubles().map(|(label, count)| vec![label, count]));
        let line = |row: Vec<String>| {
            let cells: String = row[1..].iter().map(|cell| format!("{cell:<13}")).collect();
            format!("\n{:<18}{}", row[0], cells.trim_end())
        };
        let figures: String = rows.map(line).collect();
        let unread = listed("Passed over:", self.project.passed_over.iter().map(|file| &*file.text));
        let crashes = listed("Crashed:", self.crashes.iter().map(String::as_str));
        format!("{heading}{left}{unread}{crashes}{figures}\n{:<18}{}", "model", self.model)
    }

    fn report(&self) -> Report {
        let item = |(goal, result): (&Goal, &GeneratedTest)| {
            let target = &result.target;
            let place = goal.place.as_ref().map(|(_, test)| format!(": {test}")).unwrap_or_default();
            Item {
                group: target.file.clone(),
                title: format!("line {}, {}", target.line, described(target)),
                badge: if goal.was_reached() { "tested" } else { result.status.name() }.into(),
                is_good: goal.was_reached() || result.status == Status::Verified,
                note: result.reason.as_deref().map_or_else(|| format!("by {}{place}", result.origin.name()), one_line),
                reason: result.reason_code.filter(|_| !goal.was_reached()).map(ReasonCode::name).unwrap_or_default(),
                is_open: goal.kept.is_some(),
                sections: self.sections(goal, result),
            }
        };
        Report {
            title: format!("Exceptional tests for {}", self.project.name()),
            about: format!("exlong-gen {}; model: {}", env!("CARGO_PKG_VERSION"), self.model),
            figures: self.counts(None).into_iter().chain(self.troubles()).collect(),
            table: if self.kinds().is_empty() { Vec::new() } else { self.counts_by_kind() },
            items: self.goals.iter().zip(&self.results).map(item).collect(),
        }
    }

    fn sections(&self, goal: &Goal, result: &GeneratedTest) -> Vec<Section> {
        let Target { guard, stack, .. } = &result.target;
        let frames = stack
            .iter()
            .rev()
            .map(|frame| format!("at {}.{}({}:{})\n", frame.class, frame.method, frame.file, frame.line));
        let mut sections = vec![self.source(goal.throw)];
        sections.extend((!guard.is_empty()).then(|| Section::code("Guard", guard)));
        sections.extend((!stack.is_empty()).then(|| Section::code("Trace", &frames.collect::<String>()).folded()));
        sections.extend(goal.kept.as_ref().map(|_| Section::code("Test", &result.test).beside()));
        let mut failed: Vec<_> = goal.attempts.iter().chain(&goal.withdrawn).enumerate().collect();
        let count = failed.len();
        failed.sort_by_key(|(_, attempt)| std::cmp::Reverse(attempt.nearness()));
        failed.truncate(MOST_ATTEMPTS);
        failed.sort_by_key(|&(at, _)| at);
        sections.extend(failed.into_iter().map(|(at, attempt)| {
            let heading = format!(
                "Attempt {} of {count}, by {}: {}",
                at + 1,
                attempt.proposal.origin.name(),
                attempt.status.name()
            );
            Section::code(heading, &attempt.class.test).with_note(attempt.diagnostic()).folded().beside()
        }));
        sections
    }

    /// The end of its method, as far as the throw.
    fn source(&self, throw: usize) -> Section {
        let (project, lines) = (self.project, self.project.lines(throw));
        let syntax = &project.symbols[project.throws[throw].file].syntax;
        let span = project.throws[throw].methods.first().and_then(|&method| project.symbols[method].span.as_ref());
        let method = span.map(|span| syntax.node(span).position().line).filter(|start| start <= lines.start());
        let first = method.unwrap_or(*lines.start()).max(lines.start().saturating_sub(LINES_BEFORE as u32));
        let shown: Vec<_> =
            syntax.text.lines().skip(first as usize - 1).take((lines.end() + 2 - first) as usize).collect();
        let margin = |line: &&str| line.len() - line.trim_start_matches([' ', '\t']).len();
        let least = shown.iter().filter(|line| !line.trim().is_empty()).map(margin).min().unwrap_or(0);
        let code: Vec<_> = shown.iter().map(|line| line.get(least..).unwrap_or_default()).collect();
        Section::code("Source", &code.join("\n")).numbered(first, &lines.collect::<Vec<_>>())
    }
}

impl Goal {
    fn was_reached(&self) -> bool {
        self.skipped.as_ref().is_some_and(|reason| reason.code == ReasonCode::AlreadyTested)
    }

    fn result(&self, project: &Project, model: &str) -> GeneratedTest {
        let shown = self.kept.as_ref().or(self.withdrawn.as_ref()).or(self.nearest());
        let spec = shown.map(|shown| &shown.proposal.spec).or(self.spec.as_ref());
        let nearest = || project.target(self.throw, project.nearest_paths(self.throw).first());
        let last_writer =
            if matches!(self.exhausted.last(), Some((Writer::Solver, _))) { Origin::Solver } else { Origin::Model };
        let (reason_code, reason) = self.reason().map(|Reason { code, text }| (code, text)).unzip();
        GeneratedTest {
            target: spec.map_or_else(nearest, |spec| spec.task.target.clone()),
            status: shown
                .map_or(if self.was_answered { Status::Broken } else { Status::Skipped }, |shown| shown.status),
            origin: shown.map_or(last_writer, |shown| shown.proposal.origin),
            model: model.into(),
            test: shown.map(|shown| shown.class.test.clone()).unwrap_or_default(),
            source: shown.map(|shown| shown.class.source.clone()).unwrap_or_default(),
            test_file: self.place.as_ref().map(|(file, _)| file.clone()),
            reason,
            reason_code,
        }
    }

    fn reason(&self) -> Option<Reason> {
        let fault = |checked: &Checked| format!("the test {}", checked.fault);
        let said = |(writer, Reason { text, .. }): &(Writer, Reason)| match (writer, &self.exhausted[..]) {
            (_, [_]) => text.clone(),
            (Writer::Model, _) => format!("model: {text}"),
            (Writer::Solver, _) => format!("solver: {text}"),
        };
        Some(match (&self.kept, &self.withdrawn, &self.skipped, self.exhausted.last()) {
            (Some(kept), ..) if kept.is_verified() => return None,
            (Some(unchecked), ..) => unchecked.code.because(format!("it {}", unchecked.fault)),
            (_, Some(withdrawn), ..) => withdrawn.code.because(fault(withdrawn)),
            (.., Some(skipped), _) => skipped.clone(),
            (.., Some((_, last))) => {
                // More time is the first thing to try; failing that, the code speaks of the test that is shown.
                let late = self.exhausted.iter().map(|(_, own)| own.code).find(|&code| code == ReasonCode::NoTime);
                let code = late.or(self.nearest().map(|nearest| nearest.code)).unwrap_or(last.code);
                code.because(self.exhausted.iter().map(said).collect::<Vec<_>>().join("; "))
            }
            _ => {
                let nearest = self.nearest().map(|nearest| format!("; {}", fault(nearest)));
                ReasonCode::NoTime.because(format!("the time ran out{}", nearest.unwrap_or_default()))
            }
        })
    }
}

/// Its exception, and its kind unless it is a `throw`.
pub(super) fn described(target: &Target) -> String {
    match target.kind {
        TargetKind::Throw => target.exception.clone(),
        kind => format!("{} ({})", target.exception, kind.name()),
    }
}

/// Nothing, if there are no lines.
fn listed<'t>(heading: &str, lines: impl ExactSizeIterator<Item = &'t str>) -> String {
    const MOST_LINES: usize = 20;
    let more = lines.len().saturating_sub(MOST_LINES);
    let mut text: String = lines.take(MOST_LINES).map(|line| one_line(line) + "\n").collect();
    text.extend((more > 0).then(|| format!("and {more} more\n")));
    if text.is_empty() { text } else { format!("{heading}\n{text}") }
}

/// An exception's message may be of any length, and hold anything.
pub(super) fn one_line(text: &str) -> String {
    const MOST_CHARACTERS: usize = 400;
    let mut line: String = text.chars().take(MOST_CHARACTERS).map(|c| if c.is_control() { ' ' } else { c }).collect();
    line.extend(text.chars().nth(MOST_CHARACTERS).map(|_| '…'));
    line
}
