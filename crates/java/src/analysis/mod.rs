//! Reads sources, and finds each throw, the calls that lead to it and the conditions on the way. It runs nothing.

pub(crate) mod checks;
pub(crate) mod code;
pub(crate) mod frames;
pub(crate) mod guard;
mod left_out;
pub(crate) mod paths;
pub(crate) mod project;
pub(crate) mod query;
pub(crate) mod select;
pub(crate) mod source;
pub(crate) mod statement;
pub(crate) mod symbols;
pub(crate) mod syntax;
pub(crate) mod target;
pub(crate) mod testing;
pub(crate) mod text;
pub(crate) mod throws;
pub(crate) mod trace;
pub(crate) mod web;
