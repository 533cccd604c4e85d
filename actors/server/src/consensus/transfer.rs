//! Streaming a snapshot to a server that is too far behind for the log, on a connection of its own.

use std::io;
use std::time::Duration;

use protobuf::Message as _;
use raft::eraftpb::Message;
use tokio::time::timeout;
use troupe_state::{State, snapshot};
use troupe_transport::{Stream, frames};
use troupe_wire::Purpose;
use troupe_wire::peer::SnapshotPart;

use super::Event;
use crate::Server;

/// For each part, so that a large snapshot may take as long as it keeps moving.
const PATIENCE: Duration = Duration::from_secs(30);

pub async fn send(server: &Server, address: &str, message: Message, state: State) -> io::Result<()> {
    let stream = server.dial(address, Purpose::Snapshot(server.caller())).await?;
    let (mut incoming, mut outgoing) = frames::<(), SnapshotPart>(stream);
    let last = SnapshotPart::Raft(message.write_to_bytes()?);
    for part in snapshot::chunks(&state).map(SnapshotPart::Chunk).chain([last]) {
        timeout(PATIENCE, outgoing.send(&part)).await??;
    }
    timeout(PATIENCE, incoming.receive()).await?
}

pub async fn receive(server: &Server, stream: Stream) -> io::Result<()> {
    let (mut incoming, mut outgoing) = frames::<SnapshotPart, ()>(stream);
    let mut restore = snapshot::Restore::default();
    loop {
        match timeout(PATIENCE, incoming.receive()).await?? {
            SnapshotPart::Chunk(chunk) => restore.add(&chunk).map_err(io::Error::other)?,
            SnapshotPart::Raft(message) => {
                let message = Message::parse_from_bytes(&message)?;
                let state = restore.finish(message.get_snapshot().get_metadata().index);
                server.raft().send(Event::Snapshot(Box::new((message, state)))).await.map_err(io::Error::other)?;
                return outgoing.send(&()).await;
            }
        }
    }
}
