//! The client's records on disk. Whatever changed during one write goes into the next, and nothing is reported to the
//! servers before it is written.

use std::collections::BTreeMap;
use std::io;
use std::sync::Arc;

use troupe_model::{AllocId, Allocation, Id, NodeId, NodeSecret, Stored, stored};
use troupe_state::disk::{Disk, Durability, Write};
use troupe_supervision::Scope;

use crate::DynamicMeta;
use crate::backlog::Entry;
use crate::node::Node;
use crate::progress::Progress;

const IDENTITY: &[u8] = b"client/identity";
const SERVERS: &[u8] = b"client/servers";
const META: &[u8] = b"client/meta";
const ALLOCS: &[u8] = b"client/alloc/";
const PROGRESS: &[u8] = b"client/progress/";

#[derive(Debug, Clone, Copy, Default)]
pub struct Identity {
    pub id: NodeId,
    pub secret: NodeSecret,
}
stored!(Identity { 1: id, 2: secret });

/// What an earlier agent left.
pub struct Records {
    pub identity: Identity,
    pub servers: Vec<String>,
    pub meta: DynamicMeta,
    pub allocs: Vec<(Arc<Allocation>, Progress)>,
}

impl Records {
    /// On a new disk, this gives the node its identity.
    pub fn open(disk: &dyn Disk, rng: &mut impl rand::Rng) -> io::Result<Self> {
        let identity = match read_all(disk, IDENTITY)?.pop() {
            Some(identity) => identity,
            None => {
                let identity = Identity { id: Id::random(rng), secret: Id::random(rng) };
                disk.write(vec![Write::Put(IDENTITY.into(), identity.to_bytes())], Durability::Synced)?;
                identity
            }
        };
        // The two are written and deleted together, under the same id.
        let allocs = read_all(disk, ALLOCS)?.into_iter().map(Arc::new).zip(read_all(disk, PROGRESS)?).collect();
        let (servers, meta) = (read_all(disk, SERVERS)?.pop(), read_all(disk, META)?.pop());
        Ok(Self { identity, servers: servers.unwrap_or_default(), meta: meta.unwrap_or_default(), allocs })
    }
}

fn read_all<T: Stored>(disk: &dyn Disk, prefix: &[u8]) -> io::Result<Vec<T>> {
    let mut found = Vec::new();
    disk.scan(prefix, &mut |key, value| {
        let unreadable = |why| io::Error::other(format!("cannot read the record {}: {why}", key.escape_ascii()));
        found.push(T::from_bytes(value).map_err(unreadable)?);
        Ok(())
    })?;
    Ok(found)
}

pub fn remember_servers(disk: &dyn Disk, servers: &Vec<String>) -> io::Result<()> {
    disk.write(vec![Write::Put(SERVERS.into(), servers.to_bytes())], Durability::Buffered)
}

pub fn remember_meta(disk: &dyn Disk, meta: &DynamicMeta) -> io::Result<()> {
    disk.write(vec![Write::Put(META.into(), meta.to_bytes())], Durability::Synced)
}

/// What to tell the operator of a client that cannot trust its records.
pub fn unusable_data(cause: impl std::fmt::Display) -> String {
    format!(
        "the client's data cannot be used: {cause}. Its tasks run on. If the disk is full or failing, mend that and \
         start again. If the data is damaged, end the tasks (a reboot does), remove the `client` and `alloc` folders in \
         data_dir and start again: it then joins as a new node"
    )
}

/// The `journal` actor.
pub async fn keep(node: Arc<Node>, scope: Scope) -> io::Result<()> {
    // An assignment is large and seldom changes, so it is written only when it has.
    let mut written: BTreeMap<AllocId, Arc<Allocation>> = BTreeMap::new();
    loop {
        let entries = node.unsaved.peek().await;
        let turn = node.disk_turn.clone().lock_owned().await;
        let (mut batch, mut saved) = (Vec::new(), Vec::new());
        for Entry { slot, .. } in entries {
            let state = slot.read();
            let key = |prefix: &[u8]| [prefix, slot.id.to_string().as_bytes()].concat();
            if state.is_removed {
                written.remove(&slot.id);
                batch.extend([Write::Delete(key(ALLOCS)), Write::Delete(key(PROGRESS))]);
            } else {
                if written.insert(slot.id, state.alloc.clone()).is_none_or(|old| !Arc::ptr_eq(&old, &state.alloc)) {
                    batch.push(Write::Put(key(ALLOCS), Allocation::to_bytes(&state.alloc)));
                }
                batch.push(Write::Put(key(PROGRESS), state.progress.to_bytes()));
            }
            let is_news = !state.is_removed && !state.is_forgotten;
            saved.push((slot.clone(), state.progress.version, is_news.then(|| state.progress.report(&state.alloc))));
        }

        let disk = node.seams.disk.clone();
        let write = move || {
            let _turn = turn;
            disk.write(batch, Durability::Synced)
        };
        scope.blocking(write).await.inspect_err(|cause| {
            // After any other failure, nobody knows what the disk holds.
            if cause.kind() != io::ErrorKind::StorageFull {
                scope.fail_tree(unusable_data(cause));
            }
        })?;

        for (slot, version, report) in saved {
            node.unsaved.settle(slot.id, version);
            slot.marks.send_modify(|marks| marks.saved = version);
            match report {
                Some(report) => node.unreported.put(&slot, version, report),
                None => slot.marks.send_modify(|marks| marks.reported = version),
            }
        }
    }
}
