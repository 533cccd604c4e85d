//! A connection to each other server, for what this one sends. What they send comes on connections of theirs.

use std::collections::{BTreeMap, BTreeSet};
use std::convert::Infallible;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{Mutex, mpsc};
use tokio::time::{Instant, sleep, timeout};
use troupe_model::{Member, ServerId};
use troupe_state::State;
use troupe_supervision::{Scope, Spec};
use troupe_transport::{Backoff, Stream, frames};
use troupe_wire::Purpose;
use troupe_wire::peer::PeerMessage;

use super::Event;
use super::membership::raft_id;
use crate::Server;

/// Messages past this many are dropped, and raft sends them again.
const QUEUE: usize = 1024;
/// Shorter than an election, so that a server that comes back hears its leader before it looks for another.
const PAUSES: Backoff = Backoff::new(Duration::from_millis(5), Duration::from_millis(250));
/// After a partition TCP may take minutes to try again, so a connection that gets no answer for this long is replaced.
const SILENCE: Duration = Duration::from_secs(3);
/// How long one write may take.
const STALL: Duration = Duration::from_secs(30);

/// What became of the connection to a peer.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Contact {
    Made,
    Lost,
    /// Its machine says that nothing listens there, so its process is gone.
    Refused,
}

struct Peer {
    member: Member,
    /// Dropping it ends the connection, once what is queued has been sent.
    queue: mpsc::Sender<PeerMessage>,
    is_connected: bool,
    unanswered_since: Option<Instant>,
}

/// By raft's ids.
pub struct Peers {
    server: Server,
    scope: Scope,
    peers: BTreeMap<u64, Peer>,
    /// The servers that the table listed when it was last looked at.
    listed: BTreeMap<u64, Member>,
}

impl Peers {
    pub fn new(server: Server, scope: Scope) -> Self {
        Self { server, scope, peers: BTreeMap::new(), listed: BTreeMap::new() }
    }

    pub fn member(&self, id: u64) -> Option<&Member> {
        self.peers.get(&id).map(|peer| &peer.member)
    }

    pub fn connected(&self) -> BTreeSet<ServerId> {
        self.peers.values().filter(|peer| peer.is_connected).map(|peer| peer.member.id).collect()
    }

    /// Follows the table of servers.
    pub fn match_table(&mut self, state: &State) {
        let members = state.servers.iter().map(|server| (raft_id(server.member.id), server.member.clone()));
        let earlier = std::mem::replace(&mut self.listed, members.collect());
        self.peers.retain(|id, _| self.listed.contains_key(id) || !earlier.contains_key(id));
        let changed: Vec<_> = self.listed.iter().filter(|&(id, member)| earlier.get(id) != Some(member)).collect();
        let changed: Vec<_> = changed.into_iter().map(|(_, member)| member.clone()).collect();
        changed.into_iter().for_each(|member| self.learn(member));
    }

    /// Notes where a server is. One that calls may be ahead of the table: new to it, or at a new address.
    pub fn learn(&mut self, member: Member) {
        let is_known = self.member(raft_id(member.id)).is_some_and(|known| known.rpc_address == member.rpc_address);
        if !is_known && member.id != self.server.member().id {
            self.connect(member);
        }
    }

    pub fn heard(&mut self, id: u64) {
        self.peers.entry(id).and_modify(|peer| peer.unanswered_since = None);
    }

    pub fn note(&mut self, id: u64, contact: Contact) {
        self.peers.entry(id).and_modify(|peer| peer.is_connected = contact == Contact::Made);
        // One that the table does not list will call again if it matters.
        if contact != Contact::Made && !self.listed.contains_key(&id) {
            self.peers.remove(&id);
        }
    }

    /// Whether the message is on its way.
    pub fn send(&mut self, id: u64, message: PeerMessage) -> bool {
        let Some(peer) = self.peers.get_mut(&id) else { return false };
        let is_queued = peer.queue.try_send(message).is_ok();
        if peer.unanswered_since.get_or_insert_with(Instant::now).elapsed() > SILENCE {
            let member = peer.member.clone();
            self.connect(member);
        }
        is_queued
    }

    fn connect(&mut self, member: Member) {
        let (queue, queued) = mpsc::channel(QUEUE);
        let (server, peer, queued) = (self.server.clone(), member.clone(), Arc::new(Mutex::new(queued)));
        let spec = Spec::named("peer", member.id).contained().side_by_side();
        self.scope.run(spec, move |_| keep_connected(server.clone(), peer.clone(), queued.clone()));
        let peer = Peer { member, queue, is_connected: false, unanswered_since: None };
        self.peers.insert(raft_id(peer.member.id), peer);
    }
}

async fn keep_connected(
    server: Server,
    peer: Member,
    queued: Arc<Mutex<mpsc::Receiver<PeerMessage>>>,
) -> Result<(), Infallible> {
    let (mut queued, mut pauses) = (queued.lock().await, PAUSES);
    let report = async |contact| _ = server.raft().send(Event::Contact(raft_id(peer.id), contact)).await;
    while !queued.is_closed() {
        let error = match server.dial(&peer.rpc_address, Purpose::Peer(server.caller())).await {
            Ok(stream) => {
                report(Contact::Made).await;
                pauses.reset();
                let Err(error) = pass_on(&mut queued, stream).await else { break };
                tracing::info!(server = peer.name, "lost the connection to a server: {error}");
                error
            }
            Err(error) => error,
        };
        tracing::trace!(server = peer.name, "no connection: {error}");
        while queued.try_recv().is_ok() {}
        report(if error.kind() == io::ErrorKind::ConnectionRefused { Contact::Refused } else { Contact::Lost }).await;
        sleep(pauses.next_pause()).await;
    }
    Ok(())
}

async fn pass_on(queued: &mut mpsc::Receiver<PeerMessage>, stream: Stream) -> io::Result<()> {
    let (mut incoming, mut outgoing) = frames::<(), PeerMessage>(stream);
    let mut batch = Vec::new();
    loop {
        tokio::select! {
            biased;
            // Nothing comes this way. Reading is how the end of the connection is noticed at once.
            received = incoming.receive() => received?,
            count = queued.recv_many(&mut batch, QUEUE) => match count {
                0 => return Ok(()),
                _ => timeout(STALL, outgoing.send_all(&std::mem::take(&mut batch))).await??,
            },
        }
    }
}
