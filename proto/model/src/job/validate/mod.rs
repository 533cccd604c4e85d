//! Everything that is wrong with a job, at once.

mod driver;
mod group;
mod identity;
mod placement;
mod service;
mod task;
#[cfg(test)]
mod tests;

use std::collections::BTreeSet;
use std::fmt::{Display, Write};

use super::{Job, Parameterized, Periodic, Schedule, unsupported};
use crate::Duration;

/// The most allocations that one job may ask for.
pub const MAX_JOB_COUNT: u64 = 50_000;

/// How many errors, and how many warnings, are worth listing.
pub(super) const MAX_FINDINGS: usize = 200;

const MAX_CRONS: usize = 64;

/// What validation found. A job with no errors may be stored.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Report {
    pub errors: Vec<String>,
    pub warnings: Vec<String>,
}

impl Job {
    /// Checks all that can be checked without the cluster's state.
    pub fn validate(&self) -> Report {
        let mut found = Findings::default();
        unsupported::refuse(self, &mut found);
        check_job(self, &mut found);
        found.report
    }
}

/// A report under way, and the place that it has reached.
#[derive(Default)]
pub(super) struct Findings {
    report: Report,
    place: String,
}

impl Findings {
    pub(super) fn within(&mut self, noun: &str, name: &str, check: impl FnOnce(&mut Self)) {
        let outer = self.place.len();
        let _ =
            if name.is_empty() { write!(self.place, "{noun}: ") } else { write!(self.place, "{noun} \"{name}\": ") };
        check(self);
        self.place.truncate(outer);
    }

    pub(super) fn error(&mut self, message: impl Display) {
        if self.report.errors.len() < MAX_FINDINGS {
            self.report.errors.push(format!("{}{message}", self.place));
        }
    }

    fn warn(&mut self, message: impl Display) {
        if self.report.warnings.len() < MAX_FINDINGS {
            self.report.warnings.push(format!("{}{message}", self.place));
        }
    }

    /// Warns of those that are set. Each setting comes with whether it is.
    fn have_no_effect(&mut self, settings: &[(&str, bool)], when: impl Display) {
        for (name, _) in settings.iter().filter(|(_, is_set)| *is_set) {
            self.warn(format_args!("{name} has no effect {when}"));
        }
    }

    fn require(&mut self, holds: bool, message: impl Display) {
        if !holds {
            self.error(message);
        }
    }

    fn not_negative(&mut self, name: &str, length: Duration) {
        self.require(length >= Duration::ZERO, format_args!("{name} must not be negative"));
    }

    fn distinct<'a>(&mut self, noun: &str, names: impl IntoIterator<Item = &'a String>) {
        let mut seen = BTreeSet::new();
        for name in names {
            self.require(seen.insert(name), format_args!("{noun} {name:?} is declared more than once"));
        }
    }
}

fn check_job(job: &Job, found: &mut Findings) {
    found.require(!job.id.is_empty(), "the job has no ID");
    let is_plain = !job.id.contains(|letter: char| letter.is_whitespace() || letter.is_control());
    found.require(is_plain, format_args!("the job ID {:?} holds a space or a control character", job.id));
    found.require(!job.name.contains('\0'), "the job's name holds a null character");
    found.require(job.namespace != "*", "a job cannot be in the wildcard namespace");
    found.require((1..=100).contains(&job.priority), format_args!("priority {} is not from 1 to 100", job.priority));
    found.require(!job.datacenters.contains(&String::new()), "a datacenter's name is empty");
    found.require(!job.dispatched, "Dispatched is set: only dispatching a parameterized job may do that");
    if job.all_at_once {
        found.warn("all_at_once has no effect: what fits is placed, and the rest waits for room");
    }
    placement::check(job.kind, &job.constraints, &job.affinities, &job.spreads, found);

    if let Some(periodic) = &job.periodic {
        found.require(job.kind.is_batch(), "only batch and sysbatch jobs can be periodic");
        found.within("periodic", "", |found| check_periodic(periodic, found));
    }
    if let Some(parameterized) = &job.parameterized {
        found.require(job.kind.is_batch(), "only batch and sysbatch jobs can be parameterized");
        check_parameterized(parameterized, found);
    }

    found.require(!job.groups.is_empty(), "the job has no task groups");
    found.distinct("group", job.groups.iter().map(|group| &group.name));
    let total: u64 = job.groups.iter().map(|group| u64::from(group.count)).sum();
    found.require(total <= MAX_JOB_COUNT, format_args!("the total count {total} is over the limit of {MAX_JOB_COUNT}"));
    for group in &job.groups {
        found.within("group", &group.name, |found| group::check(job, group, found));
    }
}

fn check_periodic(periodic: &Periodic, found: &mut Findings) {
    found.require(periodic.cron.is_empty() || periodic.crons.is_empty(), "set only one of cron and crons");
    found.require(periodic.schedules().next().is_some() || !periodic.enabled, "crons is required");
    if periodic.crons.len() > MAX_CRONS {
        found.error(format_args!("crons may have at most {MAX_CRONS} expressions"));
    } else if let Err(error) = Schedule::new(periodic) {
        found.error(error);
    }
}

fn check_parameterized(parameterized: &Parameterized, found: &mut Findings) {
    let required: BTreeSet<_> = parameterized.meta_required.iter().collect();
    for key in parameterized.meta_optional.iter().filter(|key| required.contains(key)) {
        found.error(format_args!("parameterized: the meta key {key:?} is both required and optional"));
    }
}
