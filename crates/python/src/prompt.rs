//! What the model is told about a segment, and about the weakest side of its tests.

use std::fmt::Write;

use exlong_completion::Turns;
use serde::{Deserialize, Serialize};

const SYSTEM: &str = "You write pytest tests for Python code. You answer with one block of Python.";
const RULES: &str = "Every test must assert exact results or exceptions. Use unittest.mock, monkeypatch and tmp_path \
    for the network, files, the clock and randomness, and leave no state behind.";
const DEFINITIONS: &str = "The code refers to these definitions";
const FIXTURES: &str = "A test can take these fixtures of the project. Prefer them to mocks";
/// Code takes at least this many bytes a token.
pub(crate) const BYTES_A_TOKEN: usize = 3;

/// The class of a segment's weakest score.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum State {
    Error,
    Failure,
    CoverageGap,
    SurvivingMutants,
    Done,
}

impl State {
    pub fn name(self) -> &'static str {
        match self {
            Self::Error => "error",
            Self::Failure => "failure",
            Self::CoverageGap => "coverage gap",
            Self::SurvivingMutants => "surviving mutants",
            Self::Done => "done",
        }
    }
}

#[derive(Debug, Clone, Copy, Deserialize)]
pub(crate) struct Scores {
    pub passing: f64,
    pub coverage: f64,
    pub mutation: f64,
}

#[derive(Debug, Clone, Deserialize)]
pub(crate) struct Failure {
    pub test: String,
    pub diagnostic: String,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Survivor {
    pub line: u32,
    pub kind: String,
    pub before: String,
    pub after: String,
}

/// A function, a method or the code outside them, and how its tests stand.
#[derive(Debug, Clone, Deserialize)]
pub(crate) struct Segment {
    pub name: String,
    pub state: State,
    pub scores: Scores,
    /// Each line with its number.
    pub code: Vec<(u32, String)>,
    pub missing_lines: Vec<u32>,
    /// From a line to a line, or to a negative number for leaving the function.
    missing_branches: Vec<(u32, i64)>,
    definitions: Vec<String>,
    /// The source of the project's own.
    fixtures: Vec<String>,
    import: String,
    /// How the body of a test would begin.
    opening: String,
    pub failures: Vec<Failure>,
    survivors: Vec<Survivor>,
    /// Tests of it that are kept.
    passing: Vec<String>,
}

impl Segment {
    /// A request of at most about `room` bytes. The task comes last, so that later rounds share the start.
    pub fn turns(&self, file: &str, room: usize) -> Turns {
        let task = cut(&self.task(), room / 2);
        let code = self.numbered_code(room.saturating_sub(task.len()));
        let mut request = format!("This code is in {file}:\n\n```python\n{code}```\n\n");
        request += &listed(FIXTURES, &self.fixtures, room.saturating_sub(request.len() + task.len()) / 2);
        request += &listed(DEFINITIONS, &self.definitions, room.saturating_sub(request.len() + task.len()));
        Turns { system: SYSTEM.into(), request: request + &task }
    }

    /// The start of the answer, for a model that only fills in the call.
    pub fn scaffold(&self) -> String {
        let name = self.name.split(':').next().unwrap_or_default().to_lowercase();
        let name = name.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty()).collect::<Vec<_>>();
        // A model that knows `("` as one token is lost after `(` alone.
        let opening = self.opening.strip_suffix('(').unwrap_or(&self.opening);
        let start =
            format!("```python\nimport pytest\n{}\n\n\ndef test_{}():\n    {opening}", self.import, name.join("_"));
        start.trim_end().to_owned()
    }

    pub fn source(&self) -> String {
        self.code.iter().map(|(_, text)| format!("{text}\n")).collect()
    }

    /// If it is too long, it loses lines from the end, once the first line that does not run is in.
    fn numbered_code(&self, room: usize) -> String {
        let lines: Vec<_> =
            self.code.iter().map(|(number, text)| format!("{number:>4} {}\n", cut(text, 200))).collect();
        let gap = self.missing_lines.first().copied().or(self.missing_branches.first().map(|branch| branch.0));
        let gap = self.code.iter().position(|(number, _)| Some(*number) == gap).unwrap_or_default();
        let size = |lines: &[String]| lines.iter().map(String::len).sum::<usize>();
        let head = lines.len().min(8);
        let is_whole = size(&lines) <= room || size(&lines[..gap]) <= room * 3 / 4;
        let resumed = if is_whole { head } else { gap.saturating_sub(10).max(head) };
        let mut text = lines[..head].concat() + if resumed > head { "     ...\n" } else { "" };
        for line in &lines[resumed..] {
            if text.len() + line.len() > room {
                return text + "     ...\n";
            }
            text += line;
        }
        text
    }

    fn task(&self) -> String {
        let mut task = String::new();
        if !self.passing.is_empty() {
            write!(task, "These tests pass, and are kept:\n\n```python\n{}\n```\n\n", self.passing.join("\n\n")).ok();
        }
        let ask = match self.state {
            State::Error | State::Failure => {
                for Failure { test, diagnostic } in &self.failures {
                    let shown = if test.is_empty() {
                        "Your answer".into()
                    } else {
                        format!("```python\n{test}\n```\n\nThis test")
                    };
                    write!(task, "{shown} does not work:\n\n{diagnostic}\n\n").ok();
                }
                if self.state == State::Error {
                    "Remove the cause of each error, and write those tests again."
                } else {
                    "The code is right and the expectation is wrong. Work out what it does, and write those tests again."
                }
            }
            State::SurvivingMutants => {
                task += "The tests still pass when the code is changed in these ways:\n\n";
                for Survivor { line, before, after, .. } in &self.survivors {
                    writeln!(task, "- line {line}: `{before}` becomes `{after}`").ok();
                }
                "\nWrite tests that pass now, and fail after each change."
            }
            State::CoverageGap | State::Done => {
                task += &self.gap();
                "Write tests that run them."
            }
        };
        format!("{task}{ask} Use `{}`. {RULES}", self.import)
    }

    fn gap(&self) -> String {
        let mut runs: Vec<(u32, u32)> = Vec::new();
        for &line in &self.missing_lines {
            match runs.last_mut() {
                Some((_, last)) if *last + 1 == line => *last = line,
                _ => runs.push((line, line)),
            }
        }
        let runs =
            runs.iter().map(|(first, last)| if first == last { first.to_string() } else { format!("{first}-{last}") });
        let branches = self.missing_branches.iter().map(|&(from, to)| match to {
            ..0 => format!("{from}->exit"),
            _ => format!("{from}->{to}"),
        });
        let lists = [("lines", runs.collect::<Vec<_>>()), ("branches", branches.collect())];
        let lists = lists.iter().filter(|(_, list)| !list.is_empty());
        let sentences: String =
            lists.map(|(kind, list)| format!("No test runs these {kind}: {}.\n", list.join(", "))).collect();
        if sentences.is_empty() { "Its lines need tests.\n".into() } else { sentences }
    }
}

/// One of the user's tests that fails.
#[derive(Debug, Clone, Deserialize)]
pub(crate) struct FailingTest {
    pub name: String,
    test: String,
    imports: Vec<String>,
    diagnostic: String,
    definitions: Vec<String>,
}

impl FailingTest {
    /// `refusal` says what was wrong with the last answer.
    pub fn turns(&self, refusal: &str, room: usize) -> Turns {
        let Self { test, imports, diagnostic, .. } = self;
        let mut task =
            format!("This test fails:\n\n```python\n{}\n\n\n{test}\n```\n\n{diagnostic}\n\n", imports.join("\n"));
        if !refusal.is_empty() {
            write!(task, "Your last repair was refused: {refusal}\n\n").ok();
        }
        let task = cut(&task, room * 2 / 3)
            + "The code under test is right and must not change. Write the test again with as few changes as make it \
               pass, and keep every assertion.";
        Turns {
            system: SYSTEM.into(),
            request: listed(DEFINITIONS, &self.definitions, room.saturating_sub(task.len())) + &task,
        }
    }

    pub fn length(&self) -> usize {
        self.test.len()
    }

    /// How much an answer changes.
    pub fn distance(&self, answer: &str) -> usize {
        strsim::levenshtein(&self.test, answer)
    }

    /// The start of the answer: the test up to its first line of code.
    pub fn scaffold(&self) -> String {
        let header = self.test.find(":\n").map_or(0, |end| end + 1);
        format!("```python\n{}", &self.test[..header])
    }
}

/// Those that fit.
fn listed(heading: &str, all: &[String], mut room: usize) -> String {
    let fitting = all.iter().filter(|text| room.checked_sub(text.len() + 2).inspect(|left| room = *left).is_some());
    match fitting.map(String::as_str).collect::<Vec<_>>().join("\n\n") {
        text if text.is_empty() => text,
        text => format!("{heading}:\n\n```python\n{text}\n```\n\n"),
    }
}

/// Without its middle, if it is too long.
fn cut(text: &str, room: usize) -> String {
    if text.len() <= room {
        return text.to_owned();
    }
    let (head, tail) = (text.floor_char_boundary(room / 2), text.ceil_char_boundary(text.len() - room / 2));
    format!("{} ... {}", &text[..head], &text[tail..])
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn segment(state: &str, lines: u32) -> Segment {
        let code: Vec<_> = (1..=lines).map(|line| (line, format!("    step_{line}('é')"))).collect();
        serde_json::from_value(json!({
            "name": "Cart.add", "state": state, "scores": {"passing": 1, "coverage": 0.5, "mutation": 1}, "code": code,
            "missing_lines": [lines - 3, lines - 2, lines], "missing_branches": [[lines - 1, -1]],
            "definitions": ["class Item: ..."], "import": "from shop import Cart", "opening": "instance = Cart(",
            "fixtures": ["def cart(): ..."],
            "failures": [{"test": "def test_a(): ...", "diagnostic": "assert 3 == 4"}], "passing": [],
            "survivors": [{"line": 2, "kind": "comparison", "before": "a < b", "after": "a <= b"}],
        }))
        .unwrap()
    }

    #[test]
    fn each_state_gets_its_own_diagnostic_and_no_other() {
        let diagnostics = [
            ("coverage_gap", "No test runs these lines: 7-8, 10.\nNo test runs these branches: 9->exit."),
            ("failure", "assert 3 == 4"),
            ("surviving_mutants", "line 2: `a < b` becomes `a <= b`"),
        ];
        for (state, own) in diagnostics {
            let request = segment(state, 10).turns("shop.py", 4000).request;
            assert!(request.contains("  10     step_10") && request.contains("class Item"), "{request}");
            assert!(request.contains("Prefer them to mocks:\n\n```python\ndef cart()"), "{request}");
            for (_, diagnostic) in diagnostics {
                assert_eq!(request.contains(diagnostic), diagnostic == own, "{request}");
            }
        }
    }

    #[test]
    fn a_long_function_keeps_its_start_and_what_does_not_run() {
        let request = segment("coverage_gap", 5000).turns("shop.py", 2000).request;
        assert!(request.len() < 2100, "{request}");
        assert!(request.contains("step_1(") && request.contains("step_4997("), "{request}");
    }
}
