//! The pauses between tries to reach someone.

use std::time::Duration;

/// Each pause is twice the one before, from the first to the longest.
#[derive(Debug, Clone)]
pub struct Backoff {
    first: Duration,
    longest: Duration,
    next: Duration,
}

impl Backoff {
    pub const fn new(first: Duration, longest: Duration) -> Self {
        Self { first, longest, next: first }
    }

    /// Whether there has been no pause since the last success.
    pub fn is_fresh(&self) -> bool {
        self.next == self.first
    }

    pub fn is_at_longest(&self) -> bool {
        self.next == self.longest
    }

    /// Call it after a success.
    pub fn reset(&mut self) {
        self.next = self.first;
    }

    pub fn next_pause(&mut self) -> Duration {
        let pause = self.next;
        self.next = (pause * 2).min(self.longest);
        pause
    }
}
