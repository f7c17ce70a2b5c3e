//! What passes between a model and those who use it: the [`Completer`] trait, prompts, decoding settings, outputs, and
//! the rows of a data set. The engine and the test writers both depend on this, and neither on the other.

mod completer;
pub mod dataset;
mod decoding;
mod output;
mod prompt;
mod thinking;

pub use completer::{Capabilities, Completer, Constraint, ModelSource, Outline, Purpose, Request, StopRule};
pub use decoding::{Decoding, DecodingChoices, Techniques};
pub use output::{Finish, Output, Reply, Ticket};
pub use prompt::{EXLONG_FRAME, Prompt, PromptFormat, Prompter, Rendered, Settings, Template, Turns};
pub use thinking::{Parts, THINKING_TAGS, Thinking, unfinished_match};
