//! The prompt that exLong's adapter was trained on. It is an input format: every byte counts, stray quote included.

use crate::Context;

pub(crate) const SYSTEM: &str = "You are a helpful programming assistant and an expert Java programmer. \
    You are helping a user writing exceptional-behavior tests for their Java code.";
pub(super) const EXECUTED: &str = "  // this line is executed";
/// A longer trace is left out.
pub(super) const MAX_FRAMES: usize = 6;

#[derive(Clone)]
pub(crate) struct SourceFrame {
    pub method: String,
    /// From column 0.
    pub source: String,
    /// The index of the executed line in `source`.
    pub line_offset: usize,
}

/// All that a prompt says.
#[derive(Clone)]
pub(crate) struct Content {
    pub context: Context,
    pub class: String,
    pub exception: String,
    /// The method under test first.
    pub stack: Vec<SourceFrame>,
    pub guard: String,
    pub related_test: Option<String>,
    pub test_name: Option<String>,
    pub test_class: String,
    pub test_context: String,
    /// Takes the place of `test_context` in a prompt that is too long.
    pub bare_test_context: String,
    /// A test to repair, and its diagnostic. It comes last, so that the rest stays as it was trained and is cached.
    pub failure: Option<(String, String)>,
}

fn fenced(code: &str) -> String {
    format!("```java\n{code}\n```\n")
}

impl SourceFrame {
    fn marked(&self) -> String {
        let mark = |(index, line): (usize, &str)| {
            if index == self.line_offset && index > 0 { format!("{line}{EXECUTED}") } else { line.to_owned() }
        };
        self.source.split('\n').enumerate().map(mark).collect::<Vec<_>>().join("\n")
    }
}

impl Content {
    /// What the user's turn says.
    pub fn request(&self) -> String {
        let (entry, exception) = (&self.stack[0], &self.exception);
        let is_bare = self.context == Context::MethodOnly;
        let has_guard = self.context.shows_guard();
        let (verb, class) = if is_bare {
            ("write", self.class.rsplit('.').next().unwrap_or_default())
        } else {
            ("complete", self.class.as_str())
        };
        let mut text = format!(
            "Please {verb} an exceptional behavior test method in Java to test the method '{}' in class '{class}' \
             for the exception '{exception}'.\nThe method to be tested is defined as:\n",
            entry.method
        );
        text += &fenced(&if has_guard { entry.marked() } else { entry.source.clone() });
        if has_guard && !self.guard.is_empty() {
            text += &format!(
                "The following condition should be satisfied to trigger the exception:\n{}",
                fenced(&self.guard)
            );
        }
        if self.context == Context::Full {
            text += &format!("\n{}", self.trace());
        }
        if let Some(test) = self.related_test.as_ref().filter(|_| !is_bare) {
            text += &format!("Here is a related non-exceptional test method for reference:\n{}", fenced(test));
        }
        let name = self.test_name.as_ref().map(|name| format!(" '{name}'")).unwrap_or_default();
        let test_class = if is_bare { format!(" '{}'", self.test_class) } else { String::new() };
        text += &format!(
            "Please only give the new exceptional-behavior test method{name} to complete the following test class{test_class}. \
             Do NOT use extra libraries or define new helper methods. Return **only** the code in the completion:\n"
        );
        text += &fenced(&self.test_context);
        if let Some((test, diagnostic)) = &self.failure {
            text += &format!(
                "This attempt did not work:\n{}{diagnostic}\nPlease give a corrected test method.\n",
                fenced(test)
            );
        }
        text
    }

    fn trace(&self) -> String {
        let (entry, exception) = (&self.stack[0].method, &self.exception);
        match &self.stack[1..] {
            [] => format!("The '{exception}' can be thrown within the tested method '{entry}'.\n"),
            callees @ [.., last] if self.stack.len() <= MAX_FRAMES => {
                let sources: Vec<_> =
                    callees.iter().enumerate().map(|(n, frame)| format!("//method-{n}\n{}", frame.marked())).collect();
                let last = &last.method;
                format!(
                    "The '{exception}' can be thrown within the '{last}' method by invoking the '{entry}' method.' {last}' \
                     can be invoked indirectly by the '{entry}' through a sequence of method calls. \
                     Consider the following sequence of method calls:\n{}",
                    fenced(&sources.join("\n"))
                )
            }
            _ => String::new(),
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::Value;

    use super::*;

    #[test]
    fn matches_the_trained_prompts_byte_for_byte() {
        let cases: Vec<Value> = include_str!("../../../../../tests/data/prompts.jsonl")
            .lines()
            .map(|line| serde_json::from_str(line).unwrap())
            .collect();
        assert_eq!(cases.len(), 8);
        for case in cases {
            let optional = |key: &str| case[key].as_str().map(str::to_owned);
            let text = |key: &str| optional(key).unwrap();
            let frame = |frame: &Value| SourceFrame {
                method: frame["method"].as_str().unwrap().into(),
                source: frame["source"].as_str().unwrap().into(),
                line_offset: frame["line_offset"].as_u64().unwrap() as usize,
            };
            let content = Content {
                context: match text("setup").as_str() {
                    "conditionnestack2e" => Context::Full,
                    "conditionne2e" => Context::NoStack,
                    "ne2e" => Context::NoGuard,
                    _ => Context::MethodOnly,
                },
                class: text("class"),
                exception: text("exception"),
                stack: case["stack"].as_array().unwrap().iter().map(frame).collect(),
                guard: text("guard"),
                related_test: optional("related_test"),
                test_name: optional("test_name"),
                test_class: text("test_class"),
                test_context: text("test_context"),
                bare_test_context: String::new(),
                failure: None,
            };
            let [before, between, after] = exlong_completion::EXLONG_FRAME;
            assert_eq!(
                [before, SYSTEM, between, &content.request(), after].concat(),
                text("prompt"),
                "{}",
                text("case")
            );
        }
    }
}
