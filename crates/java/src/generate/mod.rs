//! Candidate tests: from a model or the solver, repaired by rule, and edited into a test class.

pub(crate) mod edit;
pub(crate) mod method_end;
pub(crate) mod model;
pub(crate) mod prompt;
pub(crate) mod repair;
pub(crate) mod solver;
