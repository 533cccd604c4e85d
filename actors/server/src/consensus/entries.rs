//! What Troupe puts in raft's entries.

use protobuf::Message as _;
use raft::eraftpb::{ConfChangeV2, Entry, EntryType};
use troupe_model::{Stored, Timestamp, stored};
use troupe_state::Command;

use super::Fault;

pub type Seed = [u8; 16];

/// An entry's context. Its data is a command, or raft's form of a change of members with the command inside.
#[derive(Default)]
pub struct Label {
    /// That in which it was proposed.
    pub term: u64,
    pub time: Timestamp,
    /// Random, so it also tells the proposer that the entry is its own.
    pub seed: Seed,
}
stored!(Label { 1: term, 2: time, 3: seed });

/// What to apply to the state and, for a change of members, to raft. `known` may give the command that has a seed.
pub fn read(
    entry: &Entry,
    known: impl FnOnce(&Seed) -> Option<Command>,
) -> Result<(troupe_state::Entry, Option<ConfChangeV2>), Fault> {
    // A new leader begins its term with an empty entry.
    if entry.data.is_empty() {
        return Ok(Default::default());
    }
    let Label { term, time, seed } = Label::from_bytes(&entry.context)?;
    let (command, change) = match entry.entry_type {
        // Its proposer has given it up for lost.
        EntryType::EntryNormal if term != entry.term => return Ok(Default::default()),
        EntryType::EntryNormal => {
            let decode = || Command::from_bytes(&entry.data);
            let known = known(&seed).inspect(|known| debug_assert_eq!(Some(known), decode().as_ref().ok()));
            (known.map_or_else(decode, Ok)?, None)
        }
        EntryType::EntryConfChange | EntryType::EntryConfChangeV2 => {
            let change = ConfChangeV2::parse_from_bytes(&entry.data)?;
            (Command::from_bytes(&change.context)?, Some(change))
        }
    };
    Ok((troupe_state::Entry { time, seed, command }, change))
}
