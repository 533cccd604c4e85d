//! The `gc` actor: removes the folders and records of allocations that have ended.

use std::io;
use std::sync::Arc;

use tokio::sync::oneshot;
use tokio::time::{Instant, sleep_until};
use troupe_model::AllocId;
use troupe_supervision::Scope;

use crate::node::Node;
use crate::progress::Stage;
use crate::slot::{Slot, State};
use crate::{network, room};

/// An operator's order to remove one ended allocation, or all.
pub struct Demand {
    pub only: Option<AllocId>,
    pub done: oneshot::Sender<io::Result<()>>,
}

pub async fn keep(node: Arc<Node>, scope: Scope) -> io::Result<()> {
    let interval = || node.settings.borrow().gc.interval.to_std();
    let mut next_sweep = Instant::now() + interval();
    loop {
        let demands = std::mem::take(&mut *node.gc_demands.lock());
        for Demand { only, done } in demands {
            let wanted = |slot: &Arc<Slot>| only.is_none_or(|id| id == slot.id);
            let _ = done.send(remove_all(&node, &scope, collectable(&node).into_iter().filter(wanted)).await);
        }
        let is_unwanted = |slot: &Arc<Slot>| {
            let state = slot.read();
            state.is_forgotten && state.progress.stage == Stage::Ended
        };
        let mut outcome = remove_all(&node, &scope, node.all_slots().into_iter().filter(is_unwanted)).await;
        if Instant::now() >= next_sweep {
            outcome = outcome.and(sweep(&node, &scope).await);
            next_sweep = Instant::now() + interval();
        }
        if let Err(why) = outcome {
            tracing::warn!("{why}");
        }
        tokio::select! {
            biased;
            () = node.gc_wanted.notified() => {}
            () = sleep_until(next_sweep) => {}
        }
    }
}

fn collectable(node: &Node) -> Vec<Arc<Slot>> {
    let slots = node.all_slots();
    let states: Vec<_> = slots.iter().map(|slot| slot.read()).collect();
    let ids = room::collectable(&states.iter().map(|state| &**state).collect::<Vec<&State>>());
    ids.into_iter().filter_map(|id| node.slot(id)).collect()
}

/// Removes allocations until the node is within its limits.
async fn sweep(node: &Node, scope: &Scope) -> io::Result<()> {
    let (limits, mut outcome) = (node.settings.borrow().gc, Ok(()));
    for slot in collectable(node).into_iter().filter(|slot| slot.is_reported()) {
        if node.slots.lock().len() <= limits.max_allocs {
            let machine = node.seams.machine.clone();
            let usage = scope.blocking(move || machine.usage()).await?;
            if usage.disk_percent() <= limits.disk_percent && usage.inode_percent <= limits.inode_percent {
                break;
            }
        }
        outcome = outcome.and(remove(node, scope, slot).await);
    }
    outcome
}

/// One that cannot be removed holds up no other.
async fn remove_all(node: &Node, scope: &Scope, slots: impl Iterator<Item = Arc<Slot>>) -> io::Result<()> {
    let mut outcome = Ok(());
    for slot in slots {
        outcome = outcome.and(remove(node, scope, slot).await);
    }
    outcome
}

async fn remove(node: &Node, scope: &Scope, slot: Arc<Slot>) -> io::Result<()> {
    let id = slot.id;
    let runs: Vec<_> = slot.read().tasks().map(|(task, its)| (node.driver(&task.driver), its.latest_run(id))).collect();
    for (driver, run) in runs {
        // Usually done already, but not if an agent died just then.
        if let Ok(driver) = driver
            && run.run > 0
        {
            let _ = driver.forget(run).await;
        }
    }
    let unwired = network::remove(node, scope, &slot).await;
    unwired.map_err(|why| io::Error::other(format!("cannot remove the network of allocation {id}: {why}")))?;
    let removed = node.in_folders(scope, move |folders| folders.remove(id)).await;
    removed.map_err(|why| io::Error::other(format!("cannot remove the folder of allocation {id}: {why}")))?;
    // Until the servers know that it has ended, only its record keeps it from being run again.
    if slot.is_reported() || slot.read().is_forgotten {
        slot.update(|state| state.is_removed = true);
        node.slots.lock().remove(&id);
    }
    Ok(())
}
