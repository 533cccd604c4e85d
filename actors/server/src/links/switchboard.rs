//! Reaching a client, which only ever dials out: it is asked over its link to call back with a ticket.

use std::collections::BTreeMap;
use std::io;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::{mpsc, oneshot};
use tokio::time::timeout;
use troupe_model::NodeId;
use troupe_transport::Stream;

const PATIENCE: Duration = Duration::from_secs(4);
const WAITING_CALLS: usize = 256;

/// Someone who waits for a client to call back.
pub type Call = oneshot::Sender<Stream>;

#[derive(Default)]
pub struct Switchboard {
    lines: Mutex<BTreeMap<NodeId, mpsc::Sender<Call>>>,
    tickets: Mutex<BTreeMap<u64, Call>>,
}

impl Switchboard {
    pub async fn call(&self, node: NodeId) -> io::Result<Stream> {
        let line = self.lines.lock().get(&node).cloned();
        let attempt = async {
            let (call, answer) = oneshot::channel();
            line?.send(call).await.ok()?;
            answer.await.ok()
        };
        let unreachable = || io::Error::new(io::ErrorKind::NotConnected, format!("node {node} is not connected"));
        timeout(PATIENCE, attempt).await.ok().flatten().ok_or_else(unreachable)
    }

    pub fn answered(&self, ticket: u64, stream: Stream) {
        if let Some(call) = self.tickets.lock().remove(&ticket) {
            _ = call.send(stream);
        }
    }

    /// The calls for a node. Its link takes them, until it drops the line.
    pub fn plug_in(&self, node: NodeId) -> Line<'_> {
        let (line, calls) = mpsc::channel(WAITING_CALLS);
        self.lines.lock().insert(node, line);
        Line { switchboard: self, node, calls }
    }
}

pub struct Line<'a> {
    switchboard: &'a Switchboard,
    node: NodeId,
    calls: mpsc::Receiver<Call>,
}

impl Line<'_> {
    /// Waits for a call, and holds it under a new ticket, which others must not be able to guess.
    pub async fn next_call(&mut self, new_ticket: impl FnOnce() -> u64) -> Option<u64> {
        let (call, ticket) = (self.calls.recv().await?, new_ticket());
        let mut tickets = self.switchboard.tickets.lock();
        tickets.retain(|_, call| !call.is_closed());
        tickets.insert(ticket, call);
        Some(ticket)
    }
}

impl Drop for Line<'_> {
    fn drop(&mut self) {
        self.switchboard.lines.lock().remove(&self.node);
    }
}
