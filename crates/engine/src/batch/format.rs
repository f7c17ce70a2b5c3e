//! The lines of the output.

use exlong_completion::{Finish, Output};
use serde::Serialize;
use serde_json::value::{RawValue, to_raw_value};

use super::record::Record;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Format {
    /// An object for each row: id, outputs and prompt_tokens, or id and error
    Jsonl,
    /// [id, text] for each output, the prompt included, as exLong's evaluation reads them
    Exlong,
}

/// exLong pairs lines with data set rows by position, and takes what follows this mark as the answer.
/// So a failed row keeps its line, with an empty answer.
const EMPTY_EXLONG_ANSWER: &str = "[/INST]";

/// What must be remembered of a row while it runs.
pub(super) struct Place {
    pub number: u64,
    pub line: u64,
    pub id: Box<RawValue>,
}

#[derive(Serialize)]
struct Answered<'a> {
    id: &'a RawValue,
    outputs: Vec<Answer<'a>>,
    prompt_tokens: Option<usize>,
}

#[derive(Serialize)]
struct Answer<'a> {
    text: &'a str,
    tokens: Option<usize>,
    finish: Finish,
}

#[derive(Serialize)]
struct Failed<'a> {
    id: &'a RawValue,
    error: &'a str,
}

fn line(value: impl Serialize) -> Box<RawValue> {
    to_raw_value(&value).expect("an output line is JSON")
}

impl Format {
    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Jsonl => "jsonl",
            Self::Exlong => "exlong",
        }
    }

    pub(super) fn answered(self, place: &Place, outputs: &[Output], prompt_tokens: Option<usize>) -> Record {
        let outputs = outputs.iter();
        let lines = match self {
            Self::Jsonl => {
                let outputs = outputs.map(|output| Answer {
                    text: &output.text,
                    tokens: output.token_count,
                    finish: output.finish,
                });
                vec![line(Answered { id: &place.id, outputs: outputs.collect(), prompt_tokens })]
            }
            Self::Exlong => outputs.map(|output| line((&place.id, &output.text))).collect(),
        };
        Record::new(place.number, lines, None)
    }

    pub(super) fn failed(self, place: &Place, cause: &str, samples: usize) -> Record {
        let error = format!("line {}: {cause}", place.line);
        let lines = match self {
            Self::Jsonl => vec![line(Failed { id: &place.id, error: &error })],
            Self::Exlong => vec![line((&place.id, EMPTY_EXLONG_ANSWER)); samples],
        };
        Record::new(place.number, lines, Some(error))
    }
}
