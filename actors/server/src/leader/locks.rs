//! Freeing the locks whose holders have gone quiet.

use std::collections::BTreeMap;

use tokio::time::{Instant, timeout_at};
use troupe_model::Index;
use troupe_state::variables::{Lock, VariableCommand, VariableKey};
use troupe_state::{Command, Topic};
use troupe_supervision::Scope;

use crate::{Server, WriteError};

/// A hold is timed from when this leader first saw its last renewal. No other machine's clock is trusted, and a change
/// of leader can only lengthen a hold.
pub async fn expire(server: Server, _: Scope) -> Result<(), WriteError> {
    let changes = server.store().watch([Topic::table::<Lock>()]);
    let mut deadlines: BTreeMap<(VariableKey, Index), Instant> = BTreeMap::new();
    loop {
        let next = deadlines.iter().min_by_key(|&(_, deadline)| deadline).map(|(hold, &due)| (hold.clone(), due));
        let state = match next {
            None => changes.next().await,
            Some(((key, renewed_at), due)) => match timeout_at(due, changes.next()).await {
                Ok(state) => state,
                Err(_) => {
                    server.write(Command::Variable(VariableCommand::Expire { key, renewed_at })).await?;
                    server.store().snapshot()
                }
            },
        };
        let timed = state.locks.iter().map(|lock| {
            let hold = (lock.key.clone(), lock.stamps.modify_index);
            let due = deadlines.get(&hold).copied().unwrap_or(Instant::now() + (lock.ttl + lock.delay).to_std());
            (hold, due)
        });
        deadlines = timed.collect();
    }
}
