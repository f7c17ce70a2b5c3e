//! Rows of prompts and answers, which `mine` and the exports write, and `train` and `eval` read.

mod file;
mod row;
mod split;
mod target;

pub use file::read;
pub use row::{Language, PythonExample, Row, TestClass, Trace, id_of};
pub use split::Split;
pub use target::{Frame, Target, TargetKind};
