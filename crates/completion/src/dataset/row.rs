//! One example. It has exLong's four fields, so that its tools read our rows and ours read its.

use exlong_base::Result;
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::Value;

use super::Target;
use crate::{Prompt, PromptFormat, Prompter, Turns};

pub(super) const VERSION: u32 = 1;
/// exLong's answers spell out the token that ends them.
const EXLONG_END: &str = "</s>";

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Row {
    /// 0 in exLong's rows.
    pub version: u32,
    /// The row's number, from 0, if the file gives none.
    #[serde(deserialize_with = "text_or_number")]
    pub id: String,
    /// Shared by the rows that ask for one test with different prompts.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub example: Option<String>,
    pub project_name: String,
    /// The whole prompt, in the template of the model that it was made for.
    #[serde(alias = "prompt")]
    pub instruction: String,
    /// Empty where there is no reference. [`Row::answer`] gives it without an end token.
    pub output: String,
    /// The regular expression under which a scaffold is filled. `train` then teaches only the choices that it leaves.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pattern: Option<String>,
    /// Other fillings of the pattern that are as good as `output`. `train` does not count their choices as mistakes.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub alternatives: Vec<String>,
    /// What `instruction` was made from.
    #[serde(flatten)]
    pub turns: Option<Turns>,
    pub language: Language,
    /// The project's folder when the row was made.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub project: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub target: Option<Target>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub trace: Option<Trace>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub test: Option<TestClass>,
    #[serde(flatten)]
    pub python: Option<PythonExample>,
    /// Counted only where the tokenizer could be had.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub prompt_tokens: Option<usize>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub output_tokens: Option<usize>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Language {
    #[default]
    Java,
    Python,
}

/// The parts of a Python row, whose answer is the reasoning and then the tests.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct PythonExample {
    pub source: String,
    pub reasoning: String,
    pub tests: String,
}

/// Where a target's stack comes from.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Trace {
    /// A test was seen to take it.
    Real,
    /// The call graph allows it.
    Static,
}

/// The class in which an answer is compiled and run.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct TestClass {
    /// Qualified.
    pub class: String,
    /// The name of the reference test.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub method: Option<String>,
    /// The class without its tests, in full even where the prompt had to shorten it.
    pub context: String,
}

impl Row {
    /// A Java row with no target. `answer` is what the model should write, fence included, or empty.
    pub fn new(id: String, project_name: String, turns: Turns, answer: &str, prompter: &Prompter) -> Result<Self> {
        let (prompt, format) = (prompter.render(&turns.clone().into())?, prompter.settings.prompt_format);
        let end = if format == PromptFormat::Exlong && !answer.is_empty() { EXLONG_END } else { "" };
        Ok(Self {
            version: VERSION,
            id,
            project_name,
            instruction: prompt.text,
            output: format!("{answer}{end}"),
            turns: Some(turns),
            prompt_tokens: prompt.tokens,
            output_tokens: prompter.template.as_ref().map(|template| template.count(answer)),
            ..Self::default()
        })
    }

    /// The id of what the row asks for.
    pub fn example(&self) -> &str {
        self.example.as_deref().unwrap_or(&self.id)
    }

    /// What the model should write before it ends its turn.
    pub fn answer(&self) -> &str {
        self.output.trim_end().strip_suffix(EXLONG_END).unwrap_or(&self.output)
    }

    /// What a test-writing command would send, whichever model the row was made for. `None` if its turns are unknown.
    pub fn prompt(&self) -> Option<Prompt> {
        self.known_turns().map(|(system, request)| Turns { system: system.into(), request: request.into() }.into())
    }

    /// The user's turn, where it is known.
    pub fn request(&self) -> Option<&str> {
        self.known_turns().map(|(_, request)| request)
    }

    fn known_turns(&self) -> Option<(&str, &str)> {
        // Somebody who edits an instruction means the edit to count.
        let own = self.turns.as_ref().map(|turns| (turns.system.as_str(), turns.request.as_str()));
        let own = own.filter(|turns| [turns.0, turns.1].iter().all(|turn| self.instruction.contains(turn.trim())));
        own.or_else(|| Turns::in_exlong_frame(&self.instruction))
    }
}

/// `7`, `"7"` and the `7.0` that pandas makes of them are one id.
pub fn id_of(value: &Value) -> Option<String> {
    let number = || Some(value.as_number()?.to_string().trim_end_matches(".0").to_owned());
    value.as_str().map(String::from).or_else(number)
}

fn text_or_number<'de, D: Deserializer<'de>>(deserializer: D) -> Result<String, D::Error> {
    let id = Option::<Value>::deserialize(deserializer)?.map_or(Some(String::new()), |id| id_of(&id));
    id.ok_or_else(|| serde::de::Error::custom("`id` must be a string or a number"))
}
