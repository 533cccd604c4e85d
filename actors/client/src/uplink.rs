//! The `uplink` actor: the client's connection to a server.

use std::convert::Infallible;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use rand::RngExt;
use rand::seq::SliceRandom;
use tokio::time::{Instant, sleep, sleep_until, timeout};
use troupe_model::{AllocReport, Index, NodeInfo};
use troupe_supervision::{Address, Scope, Spec};
use troupe_transport::{Backoff, Incoming, Outgoing, frames};
use troupe_wire::Purpose;
use troupe_wire::link::{ToClient, ToServer};

use crate::backlog::Entry;
use crate::client::{Assigned, ClientActor};
use crate::journal::remember_servers;
use crate::node::Node;
use crate::progress::Stage;

const LONGEST_PAUSE: Duration = Duration::from_secs(2);
/// For when all servers have been tried in vain.
const BACKOFF: Backoff = Backoff::new(Duration::from_millis(5), LONGEST_PAUSE);

/// How long a server may take to register the node, which may need an election, or to take a message.
const PATIENCE: Duration = Duration::from_secs(15);

pub async fn keep(node: Arc<Node>, client: Address<ClientActor>, scope: Scope) -> Result<(), Infallible> {
    let _ = node.info.subscribe().wait_for(Option::is_some).await;
    let (mut rng, mut backoff, mut has_warned) = (scope.rng(), BACKOFF, false);
    loop {
        let mut servers = [node.settings.borrow().servers.clone(), node.known_servers.lock().clone()].concat();
        servers.sort();
        servers.dedup();
        servers.shuffle(&mut rng);
        let mut failure = "no server is configured".to_owned();
        for address in servers {
            let began = Instant::now();
            let Err(why) = Link::run(&node, &client, &scope, &address).await;
            failure = format!("{address}: {why}");
            if node.server.send_replace(None).is_some() {
                tracing::warn!(server = address, "lost the connection to a server: {why}");
                // A server that takes the node and drops it at once is not tried ever faster.
                if began.elapsed() > LONGEST_PAUSE {
                    backoff.reset();
                    has_warned = false;
                }
            }
        }
        if backoff.is_at_longest() && !std::mem::replace(&mut has_warned, true) {
            tracing::warn!("cannot reach a server, and will keep trying: {failure}");
        }
        sleep(backoff.next_pause().mul_f64(rng.random_range(0.5..1.0))).await;
    }
}

struct Link<'a> {
    node: &'a Arc<Node>,
    client: &'a Address<ClientActor>,
    scope: &'a Scope,
    address: &'a str,
    outgoing: Outgoing<ToServer>,
    /// `None` until the node is registered.
    heartbeat_every: Option<Duration>,
    next_heartbeat: Instant,
    /// Whether the server owes an answer by `next_heartbeat`.
    is_owed: bool,
    in_flight: Vec<Entry<()>>,
    latest_index: Index,
}

impl<'a> Link<'a> {
    async fn run(
        node: &'a Arc<Node>,
        client: &'a Address<ClientActor>,
        scope: &'a Scope,
        address: &'a str,
    ) -> io::Result<Infallible> {
        let (incoming, outgoing) = frames(node.dialer().dial(address, Purpose::Link).await?);
        let mut link = Self {
            node,
            client,
            scope,
            address,
            outgoing,
            heartbeat_every: None,
            next_heartbeat: Instant::now() + PATIENCE,
            is_owed: true,
            in_flight: Vec::new(),
            latest_index: 0,
        };
        link.serve(incoming).await
    }

    async fn serve(&mut self, mut incoming: Incoming<ToClient>) -> io::Result<Infallible> {
        let mut descriptions = self.node.info.subscribe();
        descriptions.mark_changed();
        loop {
            let may_report = self.heartbeat_every.is_some() && self.in_flight.is_empty();
            tokio::select! {
                biased;
                Ok(()) = descriptions.changed() => self.register(self.node.description()).await?,
                message = incoming.receive() => self.hear(message?).await?,
                () = sleep_until(self.next_heartbeat) => self.beat().await?,
                entries = self.node.unreported.peek(), if may_report => self.report(entries).await?,
            }
        }
    }

    async fn send(&mut self, message: ToServer) -> io::Result<()> {
        timeout(PATIENCE, self.outgoing.send(&message)).await?
    }

    async fn register(&mut self, node: Arc<NodeInfo>) -> io::Result<()> {
        self.send(ToServer::Register { node, secret: self.node.identity.secret }).await
    }

    async fn beat(&mut self) -> io::Result<()> {
        let Some(every) = self.heartbeat_every.filter(|_| !self.is_owed) else {
            return Err(io::Error::new(io::ErrorKind::TimedOut, "the server does not answer"));
        };
        (self.next_heartbeat, self.is_owed) = (Instant::now() + every, true);
        self.send(ToServer::Heartbeat).await
    }

    async fn report(&mut self, entries: Vec<Entry<AllocReport>>) -> io::Result<()> {
        let split = |Entry { slot, version, work }| (Entry { slot, version, work: () }, work);
        let reports;
        (self.in_flight, reports) = entries.into_iter().map(split).unzip();
        self.send(ToServer::Report(reports)).await
    }

    async fn hear(&mut self, message: ToClient) -> io::Result<()> {
        match message {
            ToClient::Registered { heartbeat_every, servers } => {
                self.registered(heartbeat_every.to_std(), servers).await
            }
            ToClient::Refused(reason) => return Err(io::Error::other(reason)),
            ToClient::Heard => self.is_owed = false,
            ToClient::Reported => {
                for Entry { slot, version, .. } in self.in_flight.drain(..) {
                    self.node.unreported.settle(slot.id, version);
                    slot.marks.send_modify(|marks| marks.reported = marks.reported.max(version));
                }
            }
            ToClient::Assignments(assignments) if assignments.index < self.latest_index => {}
            ToClient::Assignments(assignments) => {
                self.latest_index = assignments.index;
                self.client.send(Assigned(assignments)).await.map_err(io::Error::other)?;
            }
            ToClient::Dial { ticket } => self.answer(ticket),
        }
        Ok(())
    }

    async fn registered(&mut self, heartbeat_every: Duration, servers: Vec<String>) {
        (self.next_heartbeat, self.is_owed) = (Instant::now() + heartbeat_every, false);
        if self.heartbeat_every.replace(heartbeat_every).is_none() {
            tracing::info!(server = self.address, node_id = %self.node.identity.id, "node registered");
            self.node.server.send_replace(Some(self.address.to_owned()));
            // The servers may have drawn their own conclusions while the node was away.
            let slots = self.node.all_slots().into_iter();
            slots.filter(|slot| slot.read().progress.stage != Stage::Ended).for_each(|slot| slot.update(|_| ()));
        }
        if std::mem::replace(&mut *self.node.known_servers.lock(), servers.clone()) != servers {
            let disk = self.node.seams.disk.clone();
            if let Err(why) = self.scope.blocking(move || remember_servers(&*disk, &servers)).await {
                tracing::warn!("cannot note the cluster's servers on disk: {why}");
            }
        }
    }

    /// Opens a connection on which the server will call this client's API.
    fn answer(&self, ticket: u64) {
        let (dialer, address) = (self.node.dialer(), self.address.to_owned());
        let handover = self.node.seams.handover.clone();
        self.scope.run_once(Spec::named("answer", ticket).side_by_side(), async move |_| {
            match dialer.dial(&address, Purpose::Answer { ticket }).await {
                Ok(stream) => handover.give(stream),
                Err(why) => tracing::warn!(server = address, "cannot answer a server's call: {why}"),
            }
        });
    }
}
