//! The `raft` actor. It connects the [`Replica`] to the clock, the disk and the other servers.

mod autopilot;
mod entries;
mod journal;
mod log;
mod membership;
mod patience;
mod peers;
mod proposals;
mod reads;
mod recovery;
mod replica;
mod roster;
mod snapshots;
pub mod transfer;

use std::collections::BTreeMap;
use std::time::Duration;

use actix::{Actor, AsyncContext, Context, Handler};
use protobuf::Message as _;
use raft::SnapshotStatus;
use raft::eraftpb::{Message, MessageType};
use tokio::sync::oneshot;
use tokio::time::Instant;
use troupe_model::{Index, Member, ServerId, Timestamp};
use troupe_state::State;
use troupe_supervision::{Address, Child, ContextExt, Scope, Spec, Starting};
use troupe_wire::peer::PeerMessage;

use self::autopilot::Autopilot;
pub use self::autopilot::Health;
use self::journal::{Journal, Saved};
use self::membership::raft_id;
use self::peers::{Contact, Peers};
pub use self::proposals::Proposal;
use self::reads::Reader;
pub use self::recovery::recover;
use self::replica::{Replica, TICK};
use crate::leader::Heard;
use crate::{Server, Status};

/// A server with no peers has only housekeeping to do.
const LONE_TICK: Duration = Duration::from_secs(1);
/// When the leader has died, the others stand for election this far apart, so that they do not split the vote.
const TURN: Duration = Duration::from_millis(40);

/// What cannot be read, written or applied. It must stop the server, or its state would differ from the others'.
pub type Fault = Box<dyn std::error::Error>;

pub enum Event {
    Propose(Proposal),
    Read(Reader),
    /// Only the leader answers.
    Health(oneshot::Sender<BTreeMap<ServerId, Health>>),
    /// Begin a new cluster with these servers.
    Found(Vec<Member>),
    /// A server has connected.
    Called(Box<Member>),
    /// From that server.
    Peer(ServerId, PeerMessage),
    /// From this server, for whichever leads.
    ForLeader(PeerMessage),
    Snapshot(Box<(Message, State)>),
    SnapshotSent(u64, SnapshotStatus),
    SnapshotWritten(Saved),
    Contact(u64, Contact),
}

impl actix::Message for Event {
    type Result = ();
}

/// Holds the actor's place when the disk cannot be read, while the tree stops.
pub struct Raft(Option<Running>);

struct Running {
    server: Server,
    scope: Scope,
    replica: Replica,
    journal: Address<Journal>,
    peers: Peers,
    /// The index of the table of servers that `peers` reflects.
    servers_seen: Index,
    autopilot: Autopilot,
    snapshotter: Option<Child>,
    snapshot_considered: Instant,
    next_application: Instant,
    flush_is_due: bool,
    /// A new cluster, or one of a single server, has no reason to wait out a timeout before its first election.
    is_eager: bool,
    /// Until the log on disk has been applied, stale reads would go back in time.
    replaying: Option<Starting>,
}

impl Raft {
    pub fn new(server: Server, scope: Scope) -> Self {
        let running = Running::load(server, scope.clone());
        Self(running.inspect_err(|fault| give_up(&scope, fault)).ok())
    }

    /// Runs `action`, and then has the replica do all that follows, once the mailbox has had its turn. So whatever
    /// arrives together is proposed, written and applied together.
    fn act(
        &mut self,
        ctx: &mut Context<Self>,
        action: impl FnOnce(&mut Running, &mut Context<Self>) -> Result<(), Fault>,
    ) {
        self.attempt(|running| {
            action(running, ctx)?;
            if !std::mem::replace(&mut running.flush_is_due, true) {
                ctx.after(async {}, |raft, (), ctx| raft.attempt(|running| running.flush(ctx)));
            }
            Ok(())
        });
    }

    fn attempt(&mut self, action: impl FnOnce(&mut Running) -> Result<(), Fault>) {
        if let Some(Err(fault)) = self.0.as_mut().map(action) {
            self.0.take().inspect(|running| give_up(&running.scope, &fault));
        }
    }

    fn tick(&mut self, ctx: &mut Context<Self>) {
        self.act(ctx, |running, ctx| {
            running.tick()?;
            ctx.run_later(if running.replica.is_alone() { LONE_TICK } else { TICK }, Self::tick);
            Ok(())
        });
    }
}

/// A server that cannot trust its disk or its log must not vote or answer, and a restart would not help.
fn give_up(scope: &Scope, fault: &Fault) {
    scope.fail_tree(unusable_data(fault));
}

/// What to tell the operator of such a server.
pub fn unusable_data(cause: impl std::fmt::Display) -> String {
    format!(
        "the server's data cannot be used: {cause}. If the disk is full or failing, mend that and start again. If the \
         data is damaged, move the `server` folder out of data_dir and start again: the server then catches up from \
         the others or, if it is the only one, is ready for `operator snapshot restore`"
    )
}

impl Actor for Raft {
    type Context = Context<Self>;

    fn started(&mut self, ctx: &mut Context<Self>) {
        self.tick(ctx);
    }
}

impl Handler<Event> for Raft {
    type Result = ();

    fn handle(&mut self, event: Event, ctx: &mut Context<Self>) {
        self.act(ctx, |running, ctx| running.handle(event, ctx));
    }
}

impl Running {
    fn load(server: Server, scope: Scope) -> Result<Self, Fault> {
        let disk = server.disk();
        let replica = Replica::new(server.member().id, journal::load(&*disk)?, server.store().clone(), scope.rng())?;
        let (_, journal) = scope.start(Spec::new("journal").on_own_thread(), move |_| Journal(disk.clone()));
        Ok(Self {
            peers: Peers::new(server.clone(), scope.clone()),
            replaying: Some(scope.starting()),
            server,
            scope,
            replica,
            journal,
            servers_seen: 0,
            autopilot: Autopilot::default(),
            snapshotter: None,
            snapshot_considered: Instant::now(),
            next_application: Instant::now(),
            flush_is_due: false,
            is_eager: false,
        })
    }

    fn now(&self) -> Timestamp {
        self.scope.now().into()
    }

    fn handle(&mut self, event: Event, ctx: &mut Context<Raft>) -> Result<(), Fault> {
        match event {
            Event::Propose(proposal) => self.replica.proposals.add(proposal),
            Event::Read(reader) => self.replica.reads.add(reader),
            Event::Health(reply) => {
                self.tend_servers();
                if self.replica.leading().is_some() {
                    _ = reply.send(self.autopilot.health.clone());
                }
            }
            Event::Found(founders) => {
                self.replica.found(founders, self.now())?;
                self.is_eager = true;
            }
            Event::Called(member) => self.peers.learn(*member),
            Event::Peer(from, message) => {
                self.peers.heard(raft_id(from));
                self.autopilot.heard(from, Instant::now());
                self.take(message)?;
            }
            Event::ForLeader(message) => self.tell_leader(message)?,
            Event::Snapshot(parts) => self.replica.receive_snapshot(parts.0, parts.1),
            Event::SnapshotSent(peer, status) => self.replica.snapshot_sent(peer, status),
            Event::SnapshotWritten(saved) => self.replica.snapshot_written(saved, self.server.settings().compaction),
            Event::Contact(peer, contact) => {
                self.peers.note(peer, contact);
                if contact != Contact::Made {
                    self.replica.unreachable(peer);
                }
                if contact == Contact::Refused && self.replica.leader() == Some(peer) {
                    self.replace_leader(peer, ctx);
                }
            }
        }
        Ok(())
    }

    fn take(&mut self, message: PeerMessage) -> Result<(), Fault> {
        match message {
            PeerMessage::Raft(bytes) => match Message::parse_from_bytes(&bytes) {
                Ok(message) => self.replica.receive(message)?,
                Err(error) => tracing::warn!("dropping a raft message that cannot be read: {error}"),
            },
            // The others are repeated until they reach a leader.
            _ if self.replica.leading().is_none() => {}
            PeerMessage::Heard(nodes) => _ = self.server.heartbeats().tell(Heard(nodes)),
            PeerMessage::Admit(member) => self.autopilot.consider(*member),
            PeerMessage::HandOver(heir) => self.replica.hand_over(heir),
            PeerMessage::Dismiss(server) => self.replica.dismiss(server, self.now()),
        }
        Ok(())
    }

    fn tell_leader(&mut self, message: PeerMessage) -> Result<(), Fault> {
        match self.replica.leader() {
            Some(leader) if leader == raft_id(self.replica.me) => self.take(message)?,
            Some(leader) => _ = self.peers.send(leader, message),
            None => {}
        }
        Ok(())
    }

    /// Each survivor gets two turns, since one whose log is behind cannot win. After them, the usual timeout applies.
    fn replace_leader(&mut self, dead: u64, ctx: &mut Context<Raft>) {
        self.replica.forget_leader();
        let survivors = || self.replica.state.servers.iter().map(|it| it.member.id).filter(|&id| raft_id(id) != dead);
        let (place, count) = (survivors().filter(|&id| id < self.replica.me).count(), survivors().count());
        for turn in [place, place + count + 1] {
            ctx.run_later(TURN / 4 + TURN * turn as u32, |raft, ctx| {
                raft.act(ctx, |running, _| {
                    running.replica.campaign();
                    Ok(())
                });
            });
        }
    }

    fn tick(&mut self) -> Result<(), Fault> {
        self.replica.tick();
        self.apply_for_membership()?;
        self.tend_servers();
        Ok(())
    }

    fn flush(&mut self, ctx: &mut Context<Raft>) -> Result<(), Fault> {
        self.flush_is_due = false;
        self.replica.advance(self.now())?;
        self.replaying = None;
        // Before the table is looked at, so that a server that was removed is told so.
        self.send_messages(ctx)?;
        if self.servers_seen != self.replica.state.servers.index() {
            self.servers_seen = self.replica.state.servers.index();
            self.peers.match_table(&self.replica.state);
        }
        if (self.is_eager || self.replica.is_alone()) && self.replica.campaign() {
            self.is_eager = false;
            self.replica.advance(self.now())?;
            self.send_messages(ctx)?;
        }
        if let Some(batch) = self.replica.batch() {
            let journal = self.journal.clone();
            ctx.after(async move { journal.ask(batch).await }, |raft, answer, ctx| {
                raft.act(ctx, |running, _| {
                    match answer {
                        Ok(written) => running.replica.saved(written?),
                        // Only a new look at the disk can tell what became of the batch.
                        Err(error) => running.scope.fail(format!("the journal did not answer: {error}")),
                    }
                    Ok(())
                });
            });
        }
        self.snapshot_if_due();
        self.publish_status();
        Ok(())
    }

    fn send_messages(&mut self, ctx: &mut Context<Raft>) -> Result<(), Fault> {
        self.replica.messages().into_iter().try_for_each(|message| self.send(message, ctx))
    }

    fn send(&mut self, message: Message, ctx: &mut Context<Raft>) -> Result<(), Fault> {
        if message.msg_type == MessageType::MsgSnapshot {
            self.send_snapshot(message, ctx);
        } else if !self.peers.send(message.to, PeerMessage::Raft(message.write_to_bytes()?)) {
            self.replica.unreachable(message.to);
        }
        Ok(())
    }

    fn publish_status(&self) {
        let mut servers = self.replica.state.servers.iter().map(|server| server.member.id);
        let leader = servers.find(|&id| Some(raft_id(id)) == self.replica.leader());
        self.server.set_status(Status { leader, leading: self.replica.leading(), connected: self.peers.connected() });
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        self.server.set_status(Status::default());
    }
}
