//! Writes and verifies Java and Python tests with a language model that runs locally. Its inference [`Engine`] also
//! runs any prompts. The command line is built on this API alone.
//!
//! ```no_run
//! use exlong_gen::{Decoding, Engine, ModelOptions, Progress};
//!
//! let mut engine = Engine::load(&ModelOptions::new("small"), &Progress::default())?;
//! for ticket in engine.submit_all([("a", "int gcd("), ("b", "int lcm(")], &Decoding::default()) {
//!     ticket?;
//! }
//! while let Some(done) = engine.next_result()? {
//!     println!("{}: {}", done.id, done.outputs[0].text);
//! }
//! # Ok::<(), exlong_gen::Error>(())
//! ```
//!
//! Without the default features it is only the engine. `java`, `python`, `train`, `remote` and `server` add those parts.

#[cfg(feature = "java")]
mod config;
#[cfg(all(feature = "java", feature = "python"))]
pub mod doctor;
#[cfg(any(feature = "java", feature = "python"))]
mod settings;

#[cfg(feature = "java")]
pub use config::Config;
pub use exlong_base::{Cancel, Error, ErrorKind, Event, Progress, Result, Shard};
pub use exlong_completion::dataset::{Frame, Target, TargetKind};
pub use exlong_completion::{Decoding, DecodingChoices, Finish, Output, Ticket};
pub use exlong_engine::{Completion, Device, Engine, ModelOptions, Precision, Statistics};
#[cfg(feature = "java")]
pub use exlong_java::{
    Checking, Context, Framework, GeneratedTest, Generator, Job, Project, Query, ReasonCode, Suite, eval, mine,
};
#[cfg(feature = "python")]
pub use exlong_python as python;
#[cfg(feature = "remote")]
pub use exlong_remote::Endpoint;
#[cfg(feature = "server")]
pub use exlong_server::{Server, ServerOptions};
#[cfg(any(feature = "java", feature = "python"))]
pub use exlong_testgen::{Changes, Exclusions, Origin, Report, RunOptions, Session, Status, Strategy, Variables};
#[cfg(feature = "train")]
pub use exlong_train as train;
#[cfg(any(feature = "java", feature = "python"))]
pub use settings::ProjectSettings;

/// Offline generation from a file of prompts, in a way that survives being stopped.
pub mod batch {
    pub use exlong_engine::batch::{Batch, Format, Input, Options, Shards, Survey, Tally, local_file};
    #[cfg(feature = "java")]
    pub use exlong_java::is_method_end;
}

/// What it takes to write tests with a model of your own.
pub mod completer {
    pub use exlong_completion::{
        Capabilities, Completer, Constraint, ModelSource, Outline, Prompt, PromptFormat, Prompter, Purpose, Rendered,
        Reply, Request, Settings, StopRule, Template, Turns,
    };
}

/// Rows of prompts and answers.
pub mod dataset {
    pub use exlong_base::json_rows::write;
    pub use exlong_completion::dataset::{Row, Split, read};
}

/// Presets, downloads and caches; merging an adapter; measuring a model and checking a card.
pub mod models {
    pub use exlong_base::caches::{CACHES, Cache};
    pub use exlong_base::storage::cache_dir;
    pub use exlong_engine::backend::cuda::{Variant, capability, check_kernels, compile_kernels};
    pub use exlong_engine::engine::{Speed, Workload};
    pub use exlong_engine::model::export::merge;
    pub use exlong_engine::model::inventory::{cached_bytes, download_dir, pull};
    pub use exlong_engine::model::preset::{DEFAULT, Preset};
    pub use exlong_engine::scoring::{Perplexity, logits, perplexity};
}

/// For the commands that only our tests and benchmarks use, and for scratch files.
#[cfg(feature = "cli")]
#[doc(hidden)]
pub mod internal {
    pub use exlong_java::run_checks;
    pub use exlong_testgen::contain::Scratch;
}
