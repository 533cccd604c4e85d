//! The syntax of job files and agent config.
