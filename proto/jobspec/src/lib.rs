//! The syntax of job files and agent config.

pub mod hcl1;
