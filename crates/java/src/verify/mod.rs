//! What decides on a test: the project's own build, and a contained JVM that runs one test at a time.

pub(crate) mod build;
pub(crate) mod jvm;
