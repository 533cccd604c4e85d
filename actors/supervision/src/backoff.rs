//! How long to wait after a crash, and when to give up.

use std::time::Duration;

const FIRST_PAUSE: Duration = Duration::from_millis(10);
const LONGEST_PAUSE: Duration = Duration::from_secs(30);
/// An actor that lived this long is forgiven its earlier crashes.
const STABLE: Duration = Duration::from_secs(30);
const TOLERATED_CRASHES: u32 = 5;

/// Counts the crashes that came in quick succession.
#[derive(Default)]
pub(crate) struct Backoff {
    crashes: u32,
}

impl Backoff {
    /// Notes a crash and gives the pause before the next try. `jitter`, from 0 to 1, keeps siblings out of step.
    pub fn crashed(&mut self, lived: Duration, jitter: f64) -> Duration {
        self.crashes = if lived >= STABLE { 1 } else { self.crashes.saturating_add(1) };
        let pause = FIRST_PAUSE.saturating_mul(2u32.saturating_pow(self.crashes - 1));
        pause.min(LONGEST_PAUSE).mul_f64(1.0 - jitter / 4.0)
    }

    pub fn is_exhausted(&self) -> bool {
        self.crashes > TOLERATED_CRASHES
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pauses_double_up_to_a_cap_and_a_long_life_resets_them() {
        let mut backoff = Backoff::default();
        let pauses: Vec<_> = (0..50).map(|_| backoff.crashed(Duration::ZERO, 0.0)).collect();
        assert_eq!(pauses[..3], [FIRST_PAUSE, FIRST_PAUSE * 2, FIRST_PAUSE * 4]);
        assert!(pauses[49] == LONGEST_PAUSE && backoff.is_exhausted());
        assert!(backoff.crashed(STABLE, 0.0) == FIRST_PAUSE && !backoff.is_exhausted());
    }
}
