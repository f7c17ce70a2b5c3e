//! A written test harms nothing, leaks nothing, and passes in the user's own build.

mod build;
