//! The settings of an agent: flags, files, merging and validation.
