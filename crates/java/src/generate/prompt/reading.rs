//! From a request in the full wording back to what it says.

use super::wording::{Content, EXECUTED, MAX_FRAMES, SourceFrame};
use crate::analysis::source::SourceFile;
use crate::analysis::testing::bare_class;
use crate::{Context, Framework};

/// The text that is left to read.
struct Rest<'a>(&'a str);

impl<'a> Rest<'a> {
    /// What comes before the mark.
    fn until(&mut self, mark: &str) -> Option<&'a str> {
        let (before, after) = self.0.split_once(mark)?;
        self.0 = after;
        Some(before)
    }

    fn code(&mut self) -> Option<&'a str> {
        self.until("```java\n")?;
        self.until("\n```\n")
    }

    /// The next block of code, if the text goes on with these words.
    fn code_after(&mut self, opening: &str) -> Option<&'a str> {
        self.0.starts_with(opening).then(|| self.code())?
    }
}

impl Content {
    /// `None` unless writing the result gives this very request, so nothing is ever misread.
    pub fn of_request(request: &str) -> Option<Self> {
        let mut rest = Rest(request);
        rest.until("the method '")?;
        let (method, class) = (rest.until("' in class '")?, rest.until("' for the exception '")?);
        let exception = rest.until("'")?;
        let mut stack = vec![unmarked(method, rest.code()?)];
        let guard = rest.code_after("The following condition").unwrap_or_default();
        rest.until("\n")?;
        match rest.0.strip_prefix(&format!("The '{exception}' can be thrown within the ")) {
            Some(place) if place.starts_with("tested") => drop(rest.until("\n")),
            Some(place) => {
                let last = place.split('\'').nth(1)?;
                let mut callees = Rest(rest.code()?.strip_prefix("//method-0\n")?);
                while let Some(source) = callees.until(&format!("\n//method-{}\n", stack.len())) {
                    stack.push(unmarked(last, source));
                }
                stack.push(unmarked(last, callees.0));
            }
            // The stack was too long to be shown.
            None => stack.resize(MAX_FRAMES + 1, unmarked("", "")),
        }
        let related_test = rest.code_after("Here is a related").map(str::to_owned);
        let test_name = rest.until(" to complete")?.split('\'').nth(1).map(str::to_owned);
        rest.until("```java\n")?;
        let test_context = rest.0.strip_suffix("\n```\n")?.to_owned();
        let (test_class, framework) = class_of(&test_context).unwrap_or((format!("{class}Test"), None));
        let content = Self {
            context: Context::Full,
            class: class.into(),
            exception: exception.into(),
            stack,
            guard: guard.into(),
            related_test,
            test_name,
            bare_test_context: bare_class(&test_class, framework.unwrap_or(Framework::Junit4), false),
            test_class,
            test_context,
            failure: None,
        };
        (content.request() == request).then_some(content)
    }
}

fn unmarked(method: &str, source: &str) -> SourceFrame {
    let mut lines: Vec<_> = source.split('\n').collect();
    let line_offset = lines.iter().position(|line| line.ends_with(EXECUTED)).unwrap_or(0);
    lines[line_offset] = lines[line_offset].strip_suffix(EXECUTED).unwrap_or(lines[line_offset]);
    SourceFrame { method: method.into(), source: lines.join("\n"), line_offset }
}

fn class_of(context: &str) -> Option<(String, Option<Framework>)> {
    let file = SourceFile::parse(String::new(), context.to_owned()).ok()?;
    let name = file.syntax.field_text(file.syntax.node(file.syntax.classes.first()?), "name");
    let class = format!("{}.{name}", file.package).trim_start_matches('.').to_owned();
    Some((class, file.imports.iter().find_map(Framework::of_import)))
}

#[cfg(test)]
mod tests {
    use serde_json::Value;

    use super::*;
    use exlong_completion::Turns;

    #[test]
    fn every_trained_prompt_in_the_full_wording_is_read_and_no_other() {
        for line in include_str!("../../../../../tests/data/prompts.jsonl").lines() {
            let case: Value = serde_json::from_str(line).unwrap();
            let content = Content::of_request(Turns::in_exlong_frame(case["prompt"].as_str().unwrap()).unwrap().1);
            let Some(content) = content else {
                assert_ne!(case["setup"], "conditionnestack2e", "{}", case["case"]);
                continue;
            };
            assert_eq!(case["setup"], "conditionnestack2e", "{}", case["case"]);
            assert_eq!((&case["guard"], &case["test_class"]), (&content.guard.into(), &content.test_class.into()));
            assert_eq!(case["stack"][0]["source"], content.stack[0].source);
            assert_eq!(case["related_test"].as_str(), content.related_test.as_deref());
        }
    }
}
