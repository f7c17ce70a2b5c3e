//! A project's own exceptional tests as rows of a data set.

mod row;
