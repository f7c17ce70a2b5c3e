//! `--endpoint`, against servers with the habits of real ones.

mod batches;
mod library;
mod writing;

use std::process::Command;

use serde_json::{Value, json};

use crate::support::endpoint::{MockEndpoint, chat_stream, refusal, reply};
use crate::support::{Run, Sandbox};

const KEY: &str = "made-up-key";

/// The binary with arguments that hold no spaces.
fn command(sandbox: &Sandbox, url: &str, line: &str) -> Command {
    let mut command = sandbox.command(&line.split(' ').collect::<Vec<_>>());
    command.args(["--model", "coder", "--endpoint", url]).env("EXLONG_GEN_API_KEY", KEY);
    command
}
