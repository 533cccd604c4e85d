//! What follows a run: a job's `restart` policy.

use troupe_model::job::{RestartMode, RestartPolicy};
use troupe_model::{Duration, Timestamp};

use crate::progress::{Attempts, Interrupt, RestartKind};

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Outcome {
    Succeeded,
    Failed,
    /// It went with the machine, through no fault of its own.
    Lost,
    /// Trying again would end the same way.
    Hopeless,
}

#[derive(Debug, Clone, PartialEq)]
pub enum Next {
    Finish,
    GiveUp(String),
    RestartIn(Duration, &'static str),
    AwaitTurn,
}

pub struct Case<'a> {
    pub policy: &'a RestartPolicy,
    /// Whether the task is meant to finish: one of a batch job, or a hook that is no sidecar.
    pub is_finite: bool,
    pub outcome: Outcome,
    pub interrupt: Option<Interrupt>,
}

/// `jitter` is from 0 to 1. It lengthens the delay by up to a quarter, so that instances do not restart in step.
pub fn decide(case: &Case, attempts: &mut Attempts, now: Timestamp, jitter: f64) -> Next {
    let RestartPolicy { attempts: allowed, interval, delay, mode, .. } = *case.policy;
    match (case.interrupt, case.outcome) {
        (Some(Interrupt::Stop), _) => return Next::Finish,
        (Some(Interrupt::Restart(RestartKind::FromTheTop)), _) => return Next::AwaitTurn,
        (Some(Interrupt::Restart(RestartKind::Asked)), _) => return Next::RestartIn(Duration::ZERO, ""),
        (None, Outcome::Hopeless) => return Next::GiveUp("Error was unrecoverable".to_owned()),
        (None, Outcome::Succeeded) if case.is_finite => return Next::Finish,
        (None, Outcome::Lost) if !case.is_finite => return Next::RestartIn(Duration::ZERO, "Task was lost"),
        _ => {}
    }
    if now >= attempts.since + interval {
        *attempts = Attempts { since: now, count: 0 };
    }
    attempts.count = attempts.count.saturating_add(1);
    match mode {
        _ if attempts.count <= allowed => {
            Next::RestartIn(delay + Duration((delay.0 as f64 * jitter / 4.0) as i64), "Restart within policy")
        }
        RestartMode::Delay => {
            Next::RestartIn(attempts.since + interval - now, "Exceeded allowed attempts, applying a delay")
        }
        RestartMode::Fail if allowed == 0 => Next::GiveUp("Policy allows no restarts".to_owned()),
        RestartMode::Fail => {
            Next::GiveUp(format!("Exceeded allowed attempts {allowed} in interval {interval} and mode is \"fail\""))
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Decides after runs that end at the given seconds, under two attempts a minute with a delay of four seconds.
    fn after(mode: RestartMode, is_finite: bool, runs: &[(i64, Outcome, Option<RestartKind>)]) -> String {
        let (interval, delay) = (Duration::minutes(1), Duration::seconds(4));
        let (policy, mut attempts) =
            (RestartPolicy { attempts: 2, interval, delay, mode, ..Default::default() }, Attempts::default());
        let next = |&(at, outcome, kind): &(i64, Outcome, Option<RestartKind>)| {
            let case = Case { policy: &policy, is_finite, outcome, interrupt: kind.map(Interrupt::Restart) };
            match decide(&case, &mut attempts, Timestamp(0) + Duration::seconds(at), 1.0) {
                Next::RestartIn(delay, _) => delay.to_string(),
                Next::GiveUp(_) => "fail".to_owned(),
                other => format!("{other:?}"),
            }
        };
        runs.iter().map(next).collect::<Vec<_>>().join(" ")
    }

    #[test]
    fn attempts_are_counted_within_each_interval() {
        let crashes = |times: &[i64]| times.iter().map(|at| (*at, Outcome::Failed, None)).collect::<Vec<_>>();
        assert_eq!(after(RestartMode::Fail, false, &crashes(&[1, 10, 20])), "5s 5s fail");
        assert_eq!(after(RestartMode::Fail, false, &crashes(&[1, 10, 70, 80, 90])), "5s 5s 5s 5s fail");
        assert_eq!(after(RestartMode::Delay, false, &crashes(&[1, 10, 20, 61])), "5s 5s 40s 5s");
    }

    #[test]
    fn only_a_tasks_own_faults_use_up_attempts() {
        for (is_finite, outcome, kind, decisions) in [
            (true, Outcome::Succeeded, None, "Finish Finish Finish"),
            (false, Outcome::Succeeded, None, "5s 5s fail"),
            (false, Outcome::Hopeless, None, "fail fail fail"),
            (false, Outcome::Lost, None, "0s 0s 0s"),
            (true, Outcome::Lost, None, "5s 5s fail"),
            (true, Outcome::Failed, Some(RestartKind::Asked), "0s 0s 0s"),
            (true, Outcome::Succeeded, Some(RestartKind::Unhealthy), "5s 5s fail"),
            (false, Outcome::Failed, Some(RestartKind::FromTheTop), "AwaitTurn AwaitTurn AwaitTurn"),
        ] {
            assert_eq!(
                after(RestartMode::Fail, is_finite, &[(1, outcome, kind); 3]),
                decisions,
                "{outcome:?} {kind:?}"
            );
        }
    }
}
