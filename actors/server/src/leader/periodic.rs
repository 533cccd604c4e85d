//! Launching periodic jobs when they are due.

use std::collections::BTreeMap;

use futures_util::future::try_join_all;
use troupe_model::job::Schedule;
use troupe_model::{Duration, Index, JobKey, Timestamp};
use troupe_state::jobs::{JobCommand, JobHead};
use troupe_state::{Command, Record, Subject, Topic};
use troupe_supervision::Scope;

use super::{next_change, write_unless_refused};
use crate::{Server, Unavailable};

/// Launches that are at most this late are all made up for. After a longer outage, one stands for all that were missed.
const CATCH_UP: Duration = Duration::minutes(10);

/// A timer cannot tell when the clock is set or the machine has slept, so the clock is read at least this often.
const LONGEST_SLEEP: Duration = Duration::minutes(1);

const LAUNCHES_AT_ONCE: usize = 256;

/// The state says how far each schedule has come, so a new leader takes up exactly where the last left off.
pub async fn launch(server: Server, scope: Scope) -> Result<(), Unavailable> {
    let changes = server.store().watch([Topic::about::<JobHead>(&Subject::Open)]);
    // By the index of the job's last change, so that a schedule is worked out once for each launch.
    let mut next_times: BTreeMap<(JobKey, Index), Option<Timestamp>> = BTreeMap::new();
    loop {
        let (state, now) = (server.store().snapshot(), Timestamp::from(scope.now()));
        let (known, mut launches) = (std::mem::take(&mut next_times), Vec::new());
        for head in state.jobs.about(Subject::Open) {
            let place = (head.key(), head.stamps.modify_index);
            let next = known.get(&place).copied().unwrap_or_else(|| next_time(head));
            next_times.insert(place, next);
            if let Some(next) = next.filter(|next| *next <= now) {
                let due = if now - next > CATCH_UP { now } else { next };
                launches.push(JobCommand::Launch { job: head.key(), job_modify_index: head.job.job_modify_index, due });
            }
        }
        drop(state);
        for batch in launches.chunks(LAUNCHES_AT_ONCE) {
            try_join_all(batch.iter().map(|it| write_unless_refused(&server, Command::Job(it.clone())))).await?;
        }
        if launches.is_empty() {
            let first = next_times.values().flatten().min().map(|first| (*first).min(now + LONGEST_SLEEP));
            next_change(&changes, first, &scope).await;
        }
    }
}

fn next_time(head: &JobHead) -> Option<Timestamp> {
    // It was valid where it was submitted, but this server may lack its time zone.
    let complain = |error: &_| tracing::error!(job = %head.key(), %error, "cannot launch a periodic job");
    Schedule::new(head.job.periodic.as_ref()?).inspect_err(complain).ok()?.next_after(head.launched_until)
}
