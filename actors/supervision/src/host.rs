use std::time::SystemTime;

use parking_lot::Mutex;
use rand::SeedableRng;
use rand::rngs::StdRng;

/// Where the actors that ask for a thread of their own run.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Threads {
    Many,
    /// Everything stays on the caller's thread, which paused time and repeatable runs need.
    One,
}

/// What a tree takes from the machine, so that a simulation can stand in for it.
pub struct Host {
    pub(crate) clock: Box<dyn Fn() -> SystemTime + Send + Sync>,
    pub(crate) threads: Threads,
    rng: Mutex<StdRng>,
}

impl Host {
    pub fn real() -> Self {
        Self { clock: Box::new(SystemTime::now), threads: Threads::Many, rng: Mutex::new(rand::make_rng()) }
    }

    /// One thread, randomness from `seed`, and a clock that reads `now` at first and follows tokio's.
    pub fn simulated(seed: u64, now: SystemTime) -> Self {
        let began = tokio::time::Instant::now();
        let rng = Mutex::new(StdRng::seed_from_u64(seed));
        Self { clock: Box::new(move || now + began.elapsed()), threads: Threads::One, rng }
    }

    pub(crate) fn rng(&self) -> StdRng {
        StdRng::from_rng(&mut *self.rng.lock())
    }
}
