//! x
mod parts;
pub(super) use parts::Parts;
