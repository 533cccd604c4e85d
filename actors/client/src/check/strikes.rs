//! `check_restart`: when failures in a row call for a restart.

use troupe_model::Timestamp;
use troupe_model::job::CheckRestart;

use super::CheckStatus;

/// The failures in a row during one run.
#[derive(Default)]
pub struct Strikes {
    run_began: Option<Timestamp>,
    count: u32,
}

impl Strikes {
    /// `run_began` is when the checked tasks last started, or `None` while one is down. Each start gets a whole grace
    /// period and a count of zero.
    pub fn is_out(
        &mut self,
        rule: &CheckRestart,
        status: CheckStatus,
        run_began: Option<Timestamp>,
        now: Timestamp,
    ) -> bool {
        let is_bad = status == CheckStatus::Failure || (status == CheckStatus::Warning && !rule.ignore_warnings);
        let counts = is_bad && run_began.is_some_and(|began| now >= began + rule.grace);
        let earlier = if self.run_began == run_began { self.count } else { 0 };
        *self = Self { run_began, count: if counts { earlier.saturating_add(1) } else { 0 } };
        rule.limit > 0 && self.count >= rule.limit
    }
}

#[cfg(test)]
mod tests {
    use troupe_model::Duration;

    use super::*;

    #[test]
    fn only_failures_in_a_row_after_the_grace_of_the_current_run_count() {
        // One probe a second: `x` fails, `w` warns, `.` passes, and `S` fails just as the task has started again.
        for (probes, ignore_warnings, out_at) in [
            ("xxxxx", false, Some(4)),
            ("..xx.xx.xx", false, None),
            ("..xxSxxxx", false, Some(8)),
            ("..xwx", false, Some(4)),
            ("..xwx", true, None),
        ] {
            let rule = CheckRestart { limit: 3, grace: Duration::seconds(2), ignore_warnings };
            let (mut strikes, mut began) = (Strikes::default(), Timestamp(0));
            let found = (0..).zip(probes.chars()).position(|(second, probe)| {
                let now = Timestamp(0) + Duration::seconds(second);
                began = if probe == 'S' { now } else { began };
                let status = match probe {
                    '.' => CheckStatus::Success,
                    'w' => CheckStatus::Warning,
                    _ => CheckStatus::Failure,
                };
                strikes.is_out(&rule, status, Some(began), now)
            });
            assert_eq!(found, out_at, "{probes}");
        }
    }
}
