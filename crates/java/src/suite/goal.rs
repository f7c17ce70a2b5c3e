//! What is known about one throw statement in the course of a run, and what of that outlives the run.

use std::sync::Arc;

use exlong_testgen::strategy::Writer;
use exlong_testgen::{Origin, Status};
use serde::{Deserialize, Serialize};

use crate::generate::edit::Draft;
use crate::generate::repair::{Checked, TestSpec};
use crate::reason::{Reason, ReasonCode};
use crate::verify::jvm::StackFrame;

pub(super) const NO_ENTRY: &str = "no method that a test can call was seen to lead to it";

#[derive(Default)]
pub(super) struct Goal {
    /// An index into `Project::throws`.
    pub throw: usize,
    /// An index into `Build::modules`.
    pub module: usize,
    /// The way to it that the model is asked about. The solver may find a way where we see none.
    pub spec: Option<Arc<TestSpec>>,
    /// Why it needs no test from us, or can get none.
    pub skipped: Option<Reason>,
    pub attempts: Vec<Checked>,
    /// The test that it gets.
    pub kept: Option<Checked>,
    /// That test goes into a class for exceptional tests, since the usual one did not suit it.
    pub is_apart: bool,
    /// The model answered, whether or not with a test.
    pub was_answered: bool,
    /// A test that was verified alone, and failed or did harm among the others.
    pub withdrawn: Option<Checked>,
    /// From the kept test down to the throw, as it ran in its file.
    pub stack: Vec<StackFrame>,
    /// The path of the kept test is that stack.
    pub has_real_path: bool,
    /// Where that test is put: the file, and `Class#method`.
    pub place: Option<(String, String)>,
    /// The writers that have tried all they had, each with its reason.
    pub exhausted: Vec<(Writer, Reason)>,
}

impl Goal {
    pub fn new(throw: usize) -> Self {
        Self { throw, ..Self::default() }
    }

    pub fn is_open(&self) -> bool {
        self.kept.is_none() && self.skipped.is_none()
    }

    pub fn is_open_to(&self, writer: Writer) -> bool {
        self.is_open() && self.exhausted.iter().all(|&(own, _)| own != writer)
    }

    /// `fault` completes "it ...".
    pub fn withdraw(&mut self, code: ReasonCode, fault: &str) {
        let Some(mut kept) = self.kept.take() else { return };
        (kept.status, kept.code, kept.fault) =
            (Status::Passes, code, format!("passes alone, but was withdrawn: it {fault}"));
        self.withdrawn = Some(kept);
    }

    /// The first of the attempts that got furthest.
    pub fn nearest(&self) -> Option<&Checked> {
        self.attempts.iter().rev().max_by_key(|attempt| attempt.nearness())
    }
}

/// A line of the journal. A throw is named by its id.
#[derive(Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub(super) enum Entry {
    /// `entry` is a class and a signature, and `package` that of the test.
    Found {
        throw: String,
        entry: (String, String),
        package: String,
        test_class: Option<String>,
        origin: Origin,
        draft: Draft,
        has_fixture: bool,
    },
    /// It holds as long as the module has this fingerprint.
    GaveUp { throw: String, writer: Writer, reason: Reason, fingerprint: String },
}
