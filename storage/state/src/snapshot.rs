//! The whole state as a run of chunks, so that it is never in memory twice.

use troupe_model::stored::{Reader, SharedValues, Writer};
use troupe_model::{DecodeError, Index};

use crate::State;

const CHUNK_BYTES: usize = 256 << 10;

pub fn chunks(state: &State) -> impl Iterator<Item = Vec<u8>> + Send {
    let (mut rows, mut out) = (state.rows(), Writer::default());
    std::iter::from_fn(move || {
        while out.pending() < CHUNK_BYTES
            && let Some(write_row) = rows.next()
        {
            write_row(&mut out);
        }
        Some(out.take()).filter(|chunk| !chunk.is_empty())
    })
}

/// Builds a state from its chunks, taken in order.
#[derive(Default)]
pub struct Restore {
    state: State,
    shared: SharedValues,
}

impl Restore {
    pub fn add(&mut self, chunk: &[u8]) -> Result<(), DecodeError> {
        let mut rows = Reader::new(chunk, &mut self.shared);
        while !rows.is_empty() {
            let (table, mut row) = rows.field()?;
            self.state.read_row(table, &mut row)?;
        }
        Ok(())
    }

    pub fn finish(mut self, log_index: Index) -> State {
        self.state.restored(log_index);
        self.state
    }
}
