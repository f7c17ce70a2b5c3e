//! The tests that drive the real binary: one executable, since linking is slow, with a module for each feature.

mod batch;
mod caches;
mod checking;
mod cpu;
mod cuda;
mod dataset;
mod fallback;
mod gguf;
mod hub;
mod java;
mod kinds;
mod library;
mod models;
mod parity;
mod python;
mod released;
mod remote;
mod serve;
mod settings;
mod suite;
mod support;
mod train;
mod trust;
mod usage;
