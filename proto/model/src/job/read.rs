//! From the JSON that users submit to a canonical job.

use std::cell::RefCell;

use serde_json::Value;

use super::validate::MAX_FINDINGS;
use super::{Job, defaults, size, unsupported};
use crate::json::{self, Unknown};
use crate::{Timestamp, closest};

/// Why some JSON is not a job that Troupe can hold.
#[derive(Debug, Clone, PartialEq, thiserror::Error)]
#[error("{}", problems.join("\n"))]
pub struct JobError {
    pub problems: Vec<String>,
}

/// Keys that a reply adds to a job, so that one which is sent back has them.
const DERIVED: &[(&str, &[&str])] = &[
    ("Job", &["Status", "StatusDescription", "Stable", "ModifyIndex", "VersionTag", "NomadTokenID"]),
    ("Scaling", &["ID", "Namespace", "Type", "Target", "CreateIndex", "ModifyIndex"]),
];

impl Job {
    /// Reads a submitted job and fills in its defaults. What the server sets is cleared. The result has yet to pass
    /// [`Job::validate`].
    pub fn from_json(tree: Value) -> Result<Job, JobError> {
        let (job, mut problems) = Self::from_json_in_part(tree)?;
        if problems.is_empty() {
            return Ok(job);
        }
        problems.extend(job.validate().errors);
        Err(JobError { problems })
    }

    /// As much of a submitted job as a `Job` can hold, and a refusal for each setting that was left out.
    pub fn from_json_in_part(mut tree: Value) -> Result<(Job, Vec<String>), JobError> {
        if let Some(job) = tree.as_object_mut() {
            size::check(job).map_err(|problem| JobError { problems: vec![problem] })?;
            defaults::fill_json(job);
        }
        let refusals = RefCell::new(Vec::new());
        let read = json::read::<Job>(&tree, &|unknown| {
            let mut refusals = refusals.borrow_mut();
            if refusals.len() < MAX_FINDINGS {
                refusals.extend(refusal(&unknown));
            }
        });
        let mut problems = refusals.into_inner();
        match read {
            Ok(job) => {
                let (submit_time, parent_id) = (Timestamp::default(), String::new());
                let mut job = Job { version: 0, submit_time, create_index: 0, job_modify_index: 0, parent_id, ..job };
                job.dispatch_idempotency_token.clear();
                defaults::fill_typed(&mut job);
                Ok((job, problems))
            }
            Err(error) => {
                problems.push(error.to_string());
                Err(JobError { problems })
            }
        }
    }
}

fn refusal(unknown: &Unknown<'_>) -> Option<String> {
    let Unknown { owner, key, value, path, known } = *unknown;
    let is_derived =
        |(name, keys): &(&str, &[&str])| *name == owner && keys.iter().any(|it| it.eq_ignore_ascii_case(key));
    if (defaults::is_zero(value) && !value.is_object()) || DERIVED.iter().any(is_derived) {
        return None;
    }
    match unsupported::behind_key(owner, key) {
        Some(_) if unsupported::asks_nothing(key, value) => None,
        Some(feature) => Some(format!("{path}: {}", feature.refusal())),
        None if defaults::is_zero(value) => None,
        None => Some(match closest(key, known.iter().copied()) {
            Some(meant) => format!("{path}: unknown key; did you mean {meant:?}?"),
            None => format!("{path}: unknown key"),
        }),
    }
}
