//! The targets that have no test, as SARIF 2.1.0, which code hosts show on the lines of a diff.

use std::path::Path;

use exlong_base::Result;
use exlong_base::storage::{self, repository_of, slashed};
use exlong_completion::dataset::{Frame, TargetKind};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value, json};

use super::check::Standing;
use super::results::one_line;
use super::{GeneratedTest, Suite};
use crate::{Project, ReasonCode};

const SCHEMA: &str = "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json";
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'/').remove(b'.').remove(b'-').remove(b'_');
const HELP: &str = "Add a test that reaches this line and asserts its exception; `exlong-gen suite --write` looks for \
    one. To go without, put the comment `// exlong-gen: ignore` on or above the statement.";

impl Suite {
    /// Paths are relative to the top of the project's Git repository, or else to the project. If `is_written`, a target
    /// that has just got its test is left out.
    pub fn sarif(&self, project: &Project, is_written: bool) -> Value {
        let top = repository_of(&project.root).unwrap_or(&project.root);
        let folder = project.root.strip_prefix(top).unwrap_or(Path::new(""));
        let place = |file: &str, line: u32| {
            let uri = utf8_percent_encode(&slashed(&folder.join(file)), ESCAPED).to_string();
            json!({"artifactLocation": {"uri": uri, "uriBaseId": "%SRCROOT%"}, "region": {"startLine": line.max(1)}})
        };
        let result = |test: &GeneratedTest| {
            let target = &test.target;
            let mut result = json!({
                "ruleId": rule_id(target.kind),
                "ruleIndex": TargetKind::ALL.iter().position(|&kind| kind == target.kind),
                "level": if test.standing() == Standing::InDoubt { "warning" } else { "error" },
                "message": {"text": message(test)},
                "locations": [{"physicalLocation": place(&target.file, target.line)}],
                "properties": {"exception": target.exception, "status": test.status, "reason_code": test.reason_code},
            });
            if target.stack.len() > 1 {
                let step = |Frame { class, method, file, line }: &Frame| {
                    let message = json!({"text": format!("{class}.{method}")});
                    json!({"location": {"physicalLocation": place(file, *line), "message": message}})
                };
                let steps: Vec<_> = target.stack.iter().filter(|frame| !frame.file.is_empty()).map(step).collect();
                result["codeFlows"] = json!([{"threadFlows": [{"locations": steps}]}]);
            }
            result
        };
        let is_open =
            |test: &&GeneratedTest| test.standing() != Standing::Asserted && !(is_written && test.test_file.is_some());
        let driver =
            json!({"name": "exlong-gen", "version": env!("CARGO_PKG_VERSION"), "rules": TargetKind::ALL.map(rule)});
        let results: Vec<_> = self.tests.iter().filter(is_open).map(result).collect();
        json!({"$schema": SCHEMA, "version": "2.1.0", "runs": [{"tool": {"driver": driver}, "results": results}]})
    }

    pub fn write_sarif(&self, path: &Path, project: &Project, is_written: bool) -> Result<()> {
        storage::write(path, format!("{:#}\n", self.sarif(project, is_written)))
    }
}

fn rule_id(kind: TargetKind) -> String {
    format!("untested-{}", kind.name())
}

fn rule(kind: TargetKind) -> Value {
    let what = match kind {
        TargetKind::Check => "a call of a check",
        TargetKind::Absent => "the exception for an absent value",
        TargetKind::Annotation => "a validating annotation",
        _ => "a throw statement",
    };
    json!({
        "id": rule_id(kind),
        "shortDescription": {"text": format!("No test asserts {what}")},
        "fullDescription": {"text": format!("No test reaches {what} and asserts the failure.")},
        "help": {"text": HELP},
        "defaultConfiguration": {"level": "error"},
    })
}

fn message(test: &GeneratedTest) -> String {
    let GeneratedTest { target, reason, .. } = test;
    let guard =
        if target.guard.is_empty() { String::new() } else { format!(", thrown when {}", one_line(&target.guard)) };
    let (subject, reason) =
        (format!("this {}{guard}", target.exception), one_line(reason.as_deref().unwrap_or_default()));
    let text = match test.reason_code {
        _ if test.standing() == Standing::InDoubt => {
            format!("It is not known whether a test asserts {subject}: {reason}.")
        }
        None => format!("No test asserts {subject}. `exlong-gen suite --write` adds a verified one."),
        Some(ReasonCode::Untested) => format!("No test asserts {subject}."),
        Some(_) => format!("No test asserts {subject}. It got no verified test: {reason}."),
    };
    // SARIF would take `[a](b)` in the user's code for a link, and `{0}` for an argument.
    let text = text.replace('{', "{{").replace('}', "}}");
    if text.contains("](") { text.replace('[', "\\[").replace(']', "\\]") } else { text }
}
