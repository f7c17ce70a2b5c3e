//! Everything that knows Java: from sources to targets, prompts and verified tests. It knows no tensor.

mod analysis;
pub mod eval;
mod generate;
mod generator;
pub mod mine;
mod reason;
mod suite;
#[cfg(feature = "training-rows")]
pub mod training_rows;
mod verify;

pub use analysis::project::Project;
pub use analysis::query::{Context, Query};
pub use analysis::testing::Framework;
pub use generate::method_end::is_method_end;
pub use generator::{Checking, Generator, Job};
pub use reason::ReasonCode;
pub use suite::{GeneratedTest, Suite};
pub use verify::jvm::run_checks;
