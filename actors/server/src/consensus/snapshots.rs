//! Writing and sending snapshots, each on a thread of its own.

use actix::{Context, Handler};
use raft::SnapshotStatus;
use raft::eraftpb::Message;
use tokio::sync::oneshot;
use tokio::time::Instant;
use troupe_supervision::{ContextExt, Spec};

use super::{Event, Raft, Running, give_up, journal, transfer};

impl Running {
    pub(super) fn snapshot_if_due(&mut self) {
        let compaction = self.server.settings().compaction;
        let is_time = self.snapshot_considered.elapsed() >= compaction.snapshot_interval;
        if !(is_time || self.replica.needs_snapshot_soon())
            || self.snapshotter.as_ref().is_some_and(|it| !it.has_ended())
        {
            return;
        }
        self.snapshot_considered = Instant::now();
        if let Some((state, term)) = self.replica.snapshot_due(compaction) {
            let server = self.server.clone();
            self.snapshotter = Some(self.scope.run_once(Spec::new("snapshot").on_own_thread(), async move |scope| {
                match journal::write_chunks(&*server.disk(), &state, term) {
                    Ok(saved) => _ = server.raft().send(Event::SnapshotWritten(saved)).await,
                    Err(error) => give_up(&scope, &error.into()),
                }
            }));
        }
    }

    pub(super) fn send_snapshot(&mut self, message: Message, ctx: &mut Context<Raft>) {
        let to = message.to;
        let Some(peer) = self.peers.member(to).cloned() else {
            return self.replica.snapshot_sent(to, SnapshotStatus::Failure);
        };
        let (server, state) = (self.server.clone(), self.replica.state.clone());
        let (reply, sent) = oneshot::channel();
        let spec = Spec::named("transfer", peer.id).on_own_thread();
        self.scope.run_once(spec, async move |_| {
            match transfer::send(&server, &peer.rpc_address, message, state).await {
                Ok(()) => _ = reply.send(()),
                Err(error) => tracing::warn!(server = peer.name, "cannot send a snapshot: {error}"),
            }
        });
        // Raft sends that server nothing more until it learns how the transfer ended, however it did.
        ctx.after(sent, move |raft, sent, ctx| {
            let status = if sent.is_ok() { SnapshotStatus::Finish } else { SnapshotStatus::Failure };
            raft.handle(Event::SnapshotSent(to, status), ctx);
        });
    }
}
