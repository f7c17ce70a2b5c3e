//! Writes and verifies Java tests for the throw statements that nobody tests, with a language model that runs locally.
//! Its inference [`Engine`] also runs any prompts. Python tests are written by the command line alone.

mod backend;
mod batch;
#[doc(hidden)]
pub mod cli;
mod contain;
mod dataset;
mod doctor;
mod engine;
mod eval;
mod generator;
mod java;
mod memory;
mod model;
mod python;
mod refine;
mod train;

pub use backend::{Device, Precision};
pub use contain::Variables;
pub use engine::{Completion, Decoding, Engine, Finish, Output, Statistics, Ticket};
pub use exlong_base::{Error, ErrorKind, Result};
pub use exlong_base::{Event, Progress};
pub use generator::{GeneratedTest, Generator, Suite};
pub use java::{Context, Frame, Framework, Project, Query, Target};
pub use model::ModelOptions;
pub use refine::{Checking, Origin, Status, Strategy};
