//! All that can go wrong. Each run has only some of it, so that what is rare in a crowd of faults gets its turn.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use rand::RngExt;
use rand::seq::{IndexedRandom, IteratorRandom};
use troupe_drivers::End;
use troupe_supervision::Tree;

use super::users::Users;
use crate::sim::disk::{Ailment, FrailDisk};
use crate::sim::gremlin::{Gremlin, Prank, Trap};
use crate::sim::{Machine, Sim};

#[derive(Debug, Clone, Copy, PartialEq)]
enum Fault {
    Isolate,
    CutOneWay,
    CutBothWays,
    Delay,
    Garble,
    Reset,
    Clog,
    Kill,
    /// Unsynced writes are lost, and a client's tasks end.
    PowerCut,
    /// Of all servers at once.
    Blackout,
    Disk(Ailment),
    Skew,
    Trap(Prank),
    SlowDisk,
    TaskDies,
    HandOver,
    /// A server loses its disk. Once in a run, and never with a removal: the two could cost the quorum for good.
    Wipe,
    /// A server that runs is removed, and must find its way back.
    Remove,
}

const COMMON: [Fault; 21] = {
    use Fault::*;
    [
        Isolate,
        CutOneWay,
        CutBothWays,
        Delay,
        Garble,
        Reset,
        Clog,
        Kill,
        PowerCut,
        Blackout,
        Disk(Ailment::Full),
        Disk(Ailment::SyncFails),
        Skew,
        Trap(Prank::Panic),
        Trap(Prank::Panic),
        Trap(Prank::Panic),
        Trap(Prank::Stall),
        Trap(Prank::Freeze),
        SlowDisk,
        TaskDies,
        HandOver,
    ]
};

#[derive(Debug, Clone, Copy)]
enum Host {
    Server(usize),
    Client(usize),
}

/// What servers and clients have in common.
struct Parts {
    name: String,
    disk: Arc<FrailDisk>,
    gremlin: Arc<Gremlin>,
    tree: Option<Tree>,
    has_given_up: bool,
}

impl Parts {
    fn of<H: Clone + Unpin + 'static>(machine: &Machine<H>) -> Self {
        Self {
            name: machine.name.clone(),
            disk: machine.disk.clone(),
            gremlin: machine.gremlin.clone(),
            tree: machine.tree().cloned(),
            has_given_up: machine.has_given_up(),
        }
    }
}

impl Host {
    fn all(sim: &Sim) -> Vec<Self> {
        (0..sim.servers.len()).map(Self::Server).chain((0..sim.clients.len()).map(Self::Client)).collect()
    }

    /// The leader has more than its share.
    fn any(sim: &mut Sim) -> Self {
        let leader = sim.servers.iter().position(|it| it.handle().is_some_and(|it| it.status().leading.is_some()));
        let hosts = Self::all(sim).into_iter().chain(leader.map(Self::Server));
        hosts.choose(&mut sim.rng).expect("there are hosts")
    }

    fn parts(self, sim: &Sim) -> Parts {
        match self {
            Self::Server(number) => Parts::of(&sim.servers[number]),
            Self::Client(number) => Parts::of(&sim.clients[number]),
        }
    }

    async fn kill(self, sim: &mut Sim) {
        match self {
            Self::Server(number) => sim.kill_server(number).await,
            Self::Client(number) => sim.clients[number].kill().await,
        }
    }

    async fn cut_power(self, sim: &mut Sim) {
        self.kill(sim).await;
        self.parts(sim).disk.cut_power();
        if let Self::Client(number) = self {
            sim.workloads[number].end_all(End::Lost);
        }
    }

    /// Mends all but its clock, and starts its agent if that is down.
    async fn revive(self, sim: &mut Sim) {
        let Parts { disk, gremlin, tree, has_given_up, .. } = self.parts(sim);
        disk.ailment.lock().take();
        gremlin.relent();
        if has_given_up || tree.is_none() {
            self.kill(sim).await;
            tracing::info!(host = ?self, "an agent is started");
            match self {
                Self::Server(number) => sim.start_server(number),
                Self::Client(number) => sim.start_client(number),
            }
        }
    }
}

pub async fn revive_all(sim: &mut Sim) {
    for host in Host::all(sim) {
        host.revive(sim).await;
    }
}

pub struct Faults {
    kinds: Vec<Fault>,
    /// The chance of one at each step.
    rate: f64,
    /// Of the actors that were ever seen. Some live too briefly to be there when a trap is laid.
    actor_kinds: BTreeSet<(bool, &'static str)>,
}

impl Faults {
    pub fn choose(sim: &mut Sim) -> Self {
        let of_members = [Fault::Wipe, Fault::Remove].choose(&mut sim.rng).filter(|_| sim.servers.len() > 1);
        let (share, rate) = (sim.rng.random_range(0.2..1.0), sim.rng.random_range(0.1..0.6));
        let kinds = COMMON.iter().chain(of_members).copied().filter(|_| sim.rng.random_bool(share)).collect();
        let brief = [(true, "snapshot"), (true, "transfer"), (true, "caller"), (true, "deployment"), (true, "drain")];
        Self { kinds, rate, actor_kinds: brief.into() }
    }

    pub async fn step(&mut self, sim: &mut Sim, users: &mut Users) {
        for host in Host::all(sim) {
            if host.parts(sim).has_given_up {
                host.kill(sim).await;
            }
            if sim.rng.random_bool(0.08) {
                host.revive(sim).await;
            }
        }
        if sim.rng.random_bool(0.06) {
            tracing::info!("the network heals");
            sim.network.heal();
        }
        if let Some(&fault) = self.kinds.choose(&mut sim.rng).filter(|_| sim.rng.random_bool(self.rate)) {
            let (host, other) = (Host::any(sim), Host::any(sim));
            tracing::info!(?fault, ?host, ?other, "a fault");
            self.inflict(fault, (host, other), sim, users).await;
        }
    }

    async fn inflict(&mut self, fault: Fault, (host, other): (Host, Host), sim: &mut Sim, users: &mut Users) {
        let (Parts { name, disk, gremlin, tree, .. }, other) = (host.parts(sim), other.parts(sim).name);
        let some_server = sim.rng.random_range(0..sim.servers.len());
        let (asked, id) = (sim.servers.iter().find_map(Machine::handle).cloned(), sim.server_ids[some_server]);
        match fault {
            Fault::Isolate => sim.isolate(&name),
            Fault::CutOneWay => sim.network.cut(&name, &other),
            Fault::CutBothWays => [(&name, &other), (&other, &name)].iter().for_each(|(a, b)| sim.network.cut(a, b)),
            Fault::Delay => sim.network.set_delay(Duration::from_millis(sim.rng.random_range(5..400))),
            Fault::Garble => sim.network.garble(sim.rng.random_range(0.05..0.6)),
            Fault::Reset => (0..3).for_each(|_| sim.network.break_one()),
            Fault::Clog => {
                (0..3).for_each(|_| sim.network.clog_one(Duration::from_millis(sim.rng.random_range(0..5000))))
            }
            Fault::Kill => host.kill(sim).await,
            Fault::PowerCut => host.cut_power(sim).await,
            Fault::Blackout => {
                for server in (0..sim.servers.len()).map(Host::Server) {
                    server.cut_power(sim).await;
                    if sim.rng.random_bool(0.7) {
                        server.revive(sim).await;
                    }
                }
            }
            Fault::Disk(ailment) => *disk.ailment.lock() = Some(ailment),
            Fault::Skew => gremlin.skew(sim.rng.random_range(-20_000..20_000)),
            Fault::Trap(prank) => {
                let (is_server, root) = (matches!(host, Host::Server(_)), tree.and_then(|it| it.inspect("/agent")));
                self.actor_kinds.extend(root.iter().flat_map(|root| root.all()).map(|actor| (is_server, actor.kind)));
                let kinds = self.actor_kinds.iter().filter(|(of_server, _)| *of_server == is_server);
                for (_, kind) in kinds.sample(&mut sim.rng, 3) {
                    gremlin.lay(Trap { kind, after: sim.rng.random_range(0..6), prank });
                }
            }
            Fault::SlowDisk => gremlin.lay(Trap { kind: "journal", after: 0, prank: Prank::Stall }),
            Fault::TaskDies => {
                let runs = sim.workloads.iter().flat_map(|it| it.running().into_iter().map(move |run| (it, run)));
                runs.choose(&mut sim.rng).into_iter().for_each(|(machine, run)| machine.end(run, End::Exited(1)));
            }
            Fault::HandOver => users.request(async move { asked?.hand_over(id).await.ok() }),
            Fault::Remove => users.request(async move { asked?.remove(id).await.ok() }),
            Fault::Wipe => {
                self.kinds.retain(|&kind| kind != Fault::Wipe);
                sim.kill_server(some_server).await;
                sim.wipe_server(some_server);
            }
        }
    }

    pub async fn end(self, sim: &mut Sim) {
        sim.network.heal();
        Host::all(sim).into_iter().for_each(|host| host.parts(sim).gremlin.skew(0));
        revive_all(sim).await;
    }
}
