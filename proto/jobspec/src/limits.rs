//! How much a job file may ask of us. `docs/jobs.md` states these.

use std::cell::Cell;

/// The size of a job file, a variable file or a file that a job reads, in bytes.
pub const MAX_FILE_SIZE: usize = 4 << 20;

/// How deeply blocks, expressions and values may nest.
pub const MAX_NESTING: usize = 64;

pub const MAX_LABELS: usize = 4;

/// The weight of any one value: roughly its size in bytes.
pub const MAX_WEIGHT: usize = 16 << 20;

/// The work of reading one job: the weight of all that is computed, and [`STEP`] for each expression evaluated.
const MAX_WORK: usize = 128 << 20;

pub const STEP: usize = 64;

pub const MAX_PROBLEMS: usize = 50;

/// The work that is left. Once it has run out, everything fails.
pub struct Budget(Cell<usize>);

impl Default for Budget {
    fn default() -> Self {
        Self(Cell::new(MAX_WORK))
    }
}

impl Budget {
    pub fn spend(&self, work: usize) -> Result<(), String> {
        self.0.set(self.0.get().saturating_sub(work));
        if self.is_spent() {
            return Err("this file takes too much work to evaluate: look for a large range or nested loops".into());
        }
        Ok(())
    }

    pub fn is_spent(&self) -> bool {
        self.0.get() == 0
    }
}

/// To be asked before a value of this weight is built.
pub fn check_weight(weight: usize) -> Result<(), String> {
    if weight > MAX_WEIGHT {
        return Err(format!("this value is larger than the limit of {} MiB", MAX_WEIGHT >> 20));
    }
    Ok(())
}
