//! Variables and their locks. Nothing here sees a variable's items in the clear.

use troupe_model::{Duration, Index, LockId, Name, Stamps, stored};

use crate::command::Transaction;
use crate::keys::{Key, Sealed};
use crate::table::stamped;
use crate::{Record, Refusal, State};

#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct VariableKey {
    pub namespace: Name,
    pub path: Name,
}
stored!(VariableKey { 1: namespace, 2: path });

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Variable {
    pub key: VariableKey,
    pub items: Sealed,
    pub stamps: Stamps,
}
stored!(Variable { 1: key, 2: items, 3: stamps });

impl Record for Variable {
    type Key = VariableKey;
    stamped!();

    fn key(&self) -> VariableKey {
        self.key.clone()
    }
}

/// A hold on a variable. It has its own row so that a renewal does not count as a change of the variable.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Lock {
    pub key: VariableKey,
    pub id: LockId,
    /// How long the hold lasts without a renewal.
    pub ttl: Duration,
    /// How much longer others must wait after that, so that the holder has surely noticed.
    pub delay: Duration,
    pub stamps: Stamps,
}
stored!(Lock { 1: key, 2: id, 3: ttl, 4: delay, 5: stamps });

impl Record for Lock {
    type Key = VariableKey;
    stamped!();

    fn key(&self) -> VariableKey {
        self.key.clone()
    }
}

/// `check_index` is the `modify_index` that the variable must have; 0 stands for no such variable.
#[derive(Debug, Clone, PartialEq)]
pub enum VariableCommand {
    /// Does nothing if there is a key already.
    FirstKey(Key),
    /// A locked variable takes only its `holder`'s writes.
    Put {
        key: VariableKey,
        items: Sealed,
        check_index: Option<Index>,
        holder: Option<LockId>,
    },
    Delete {
        key: VariableKey,
        check_index: Option<Index>,
    },
    Acquire {
        lock: Lock,
        items: Sealed,
    },
    Renew {
        key: VariableKey,
        holder: LockId,
    },
    Release {
        key: VariableKey,
        holder: LockId,
    },
    /// Frees a lock that has not been renewed since `renewed_at`.
    Expire {
        key: VariableKey,
        renewed_at: Index,
    },
}
stored!(enum VariableCommand {
    1: FirstKey(key), 2: Put { key, items, check_index, holder }, 3: Delete { key, check_index },
    4: Acquire { lock, items }, 5: Renew { key, holder }, 6: Release { key, holder }, 7: Expire { key, renewed_at },
});

impl VariableCommand {
    pub(crate) fn apply(self, tx: &mut Transaction<'_>) -> Result<(), Refusal> {
        let (state, at) = (&mut *tx.state, tx.at);
        match self {
            Self::FirstKey(key) if state.keys.is_empty() => state.keys.put(key, at),
            Self::FirstKey(_) => {}
            Self::Put { key, items, check_index, holder } => {
                state.require_namespace(&key.namespace)?;
                state.require_key(&items)?;
                state.check_index(&key, check_index)?;
                if state.locks.get(&key).is_some() {
                    state.check_holder(&key, holder)?;
                }
                state.variables.put(Variable { key, items, ..Variable::default() }, at);
            }
            Self::Delete { key, check_index } => {
                state.check_index(&key, check_index)?;
                state.check_holder(&key, None)?;
                state.variables.remove(&key, at);
            }
            Self::Acquire { lock, items } => {
                state.require_namespace(&lock.key.namespace)?;
                state.require_key(&items)?;
                state.check_holder(&lock.key, None)?;
                state.variables.put(Variable { key: lock.key(), items, ..Variable::default() }, at);
                state.locks.put(lock, at);
            }
            Self::Renew { key, holder } => {
                state.check_holder(&key, Some(holder))?;
                state.locks.update(&key, at, |_| ());
            }
            Self::Release { key, holder } => {
                state.check_holder(&key, Some(holder))?;
                tx.unlock(&key);
            }
            Self::Expire { key, renewed_at } => {
                if state.locks.get(&key).is_some_and(|lock| lock.stamps.modify_index == renewed_at) {
                    tx.unlock(&key);
                }
            }
        }
        Ok(())
    }
}

impl State {
    fn check_index(&self, key: &VariableKey, expected: Option<Index>) -> Result<(), Refusal> {
        let index = self.variables.get(key).map_or(0, |variable| variable.stamps.modify_index);
        match expected {
            Some(expected) if expected != index => {
                Err(Refusal::Conflict(format!("the variable's modify index is {index}, not {expected}")))
            }
            _ => Ok(()),
        }
    }

    fn check_holder(&self, key: &VariableKey, expected: Option<LockId>) -> Result<(), Refusal> {
        match self.locks.get(key).map(|lock| lock.id) {
            holder if holder == expected => Ok(()),
            Some(_) => Err(Refusal::Conflict("the variable is locked by another holder".to_owned())),
            None => Err(Refusal::Conflict("the variable is not locked".to_owned())),
        }
    }
}

impl Transaction<'_> {
    fn unlock(&mut self, key: &VariableKey) {
        self.state.locks.remove(key, self.at);
        // Those who wait for the lock watch the variable.
        self.state.variables.update(key, self.at, |_| ());
    }
}
