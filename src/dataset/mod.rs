//! Rows of prompts and answers, which `mine` and the exports write, and `train` and `eval` read.

mod file;
mod mined;
mod row;
mod split;

pub(crate) use file::read;
pub(crate) use mined::{Mined, Skip, View};
pub(crate) use row::{Language, PythonExample, Row, TestClass, Trace, Turns, id_of};
pub(crate) use split::Split;
