//! Rows of prompts and answers, which `mine` and the exports write, and `train` and `eval` read.

mod file;
mod row;

pub(crate) use file::{json_rows, read, write};
pub(crate) use row::{Language, Row, TestClass, Trace, Turns};
