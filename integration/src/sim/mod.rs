//! The real servers and clients in one thread, on a fake clock, network, disk and driver.
//!
//! Everything follows from one seed. A test runs several; `TROUPE_SEED=N` repeats one, and `TROUPE_SEEDS=N` runs more.

mod machine;
mod network;

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use tokio::time::{Instant, sleep};
use troupe_model::{Id, Member, ServerId};
use troupe_server::{Compaction, Joining, Server};
use troupe_state::State;
use troupe_supervision::ActorInfo;

pub use self::machine::Machine;
pub use self::network::Fabric;

pub const SECOND: Duration = Duration::from_secs(1);

/// Plays a scenario once for each of `count` seeds.
pub fn for_seeds(count: u64, scenario: impl AsyncFn(Sim)) {
    let number = |name| std::env::var(name).ok().map(|text| text.parse::<u64>().expect("a number"));
    let seeds = number("TROUPE_SEED").map_or(0..number("TROUPE_SEEDS").unwrap_or(count), |seed| seed..seed + 1);
    seeds.for_each(|seed| play(seed, &scenario));
}

pub fn play<T>(seed: u64, scenario: impl AsyncFnOnce(Sim) -> T) -> T {
    /// Names the seed if it is dropped by a panic.
    struct Culprit(u64);
    impl Drop for Culprit {
        fn drop(&mut self) {
            if std::thread::panicking() {
                eprintln!("repeat this with TROUPE_SEED={}", self.0);
            }
        }
    }
    let _culprit = Culprit(seed);
    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build();
    tokio::task::LocalSet::new().block_on(&runtime.expect("a runtime"), async { scenario(Sim::new(seed)).await })
}

pub struct Sim {
    pub rng: StdRng,
    pub network: Fabric,
    pub servers: Vec<Machine<Server>>,
    server_ids: Vec<ServerId>,
    /// How many servers found the cluster.
    founders: usize,
    began: Instant,
}

impl Sim {
    fn new(seed: u64) -> Self {
        let mut rng = StdRng::seed_from_u64(seed);
        let network = Fabric::new(rng.random());
        Self { rng, network, servers: Vec::new(), server_ids: Vec::new(), founders: 0, began: Instant::now() }
    }

    pub fn now(&self) -> SystemTime {
        SystemTime::UNIX_EPOCH + Duration::from_secs(2_000_000_000) + self.began.elapsed()
    }

    /// Starts servers, and waits for a leader. The first call founds the cluster, and later ones join it.
    pub async fn add_servers(&mut self, count: usize) {
        if self.founders == 0 {
            self.founders = count;
        }
        for _ in 0..count {
            self.servers.push(Machine::new(format!("server{}", self.servers.len())));
            self.server_ids.push(ServerId::random(&mut self.rng));
            self.start_server(self.servers.len() - 1);
        }
        self.leader().await;
    }

    pub fn start_server(&mut self, number: usize) {
        let (name, now) = (self.servers[number].name.clone(), self.now());
        let member = Member {
            id: self.server_ids[number],
            name: name.clone(),
            rpc_address: name.clone(),
            bootstrap_expect: self.founders as u32,
            ..Member::default()
        };
        let settings = troupe_server::Settings {
            member,
            joining: Joining { addresses: self.founder_names(), interval: SECOND, attempts: None },
            // Small, so that short runs take and send snapshots.
            compaction: Compaction { snapshot_threshold: 16, trailing_logs: 4 },
            ..Default::default()
        };
        let seams = troupe_server::Seams {
            disk: self.servers[number].disk.clone(),
            network: self.network.interface(&name),
            ports: vec![Arc::new(self.network.listen(&name))],
            http: Default::default(),
        };
        let start = |server: &Server, scope: &_| drop(server.start(scope));
        self.servers[number].boot(self.rng.random(), now, Server::new(settings, seams), start);
    }

    fn founder_names(&self) -> Vec<String> {
        (0..self.founders).map(|number| format!("server{number}")).collect()
    }

    pub async fn crash_server(&mut self, number: usize) {
        self.network.stop_listening(&self.servers[number].name);
        self.servers[number].crash().await;
    }

    /// Gives a crashed server an empty disk, and so a new identity.
    pub fn wipe_server(&mut self, number: usize) {
        self.servers[number].disk = Arc::default();
        self.server_ids[number] = ServerId::random(&mut self.rng);
    }

    /// Cuts a host off from all others, both ways.
    pub fn isolate(&self, host: &str) {
        for other in self.hosts().filter(|&other| other != host) {
            self.network.cut(host, other);
            self.network.cut(other, host);
        }
    }

    fn hosts(&self) -> impl Iterator<Item = &str> {
        self.servers.iter().map(|machine| machine.name.as_str())
    }

    pub fn server(&self, number: usize) -> &Server {
        self.servers[number].handle().expect("the server runs")
    }

    /// The server that leads the latest term, once there is one.
    pub async fn leader(&self) -> usize {
        self.until("a server leads", || {
            let terms = self.servers.iter().map(|machine| machine.handle()?.status().leading);
            terms.enumerate().filter(|(_, term)| term.is_some()).max_by_key(|&(_, term)| term).map(|(number, _)| number)
        })
        .await
    }

    pub async fn state(&self) -> Arc<State> {
        self.server(self.leader().await).read().await.expect("the leader has a quorum")
    }

    /// Lets time pass until `find` finds something, which must be within a few simulated minutes.
    pub async fn until<T>(&self, what: &str, mut find: impl FnMut() -> Option<T>) -> T {
        let began = Instant::now();
        loop {
            if let Some(found) = find() {
                return found;
            }
            assert!(began.elapsed() < SECOND * 600, "it never came true that {what}");
            sleep((began.elapsed() / 20).max(Duration::from_millis(5))).await;
        }
    }

    /// Waits until every running server has the same state, byte for byte.
    pub async fn converge(&self) {
        let contents = |server: &Server| {
            let state = server.store().snapshot();
            (state.index, troupe_state::snapshot::chunks(&state).collect::<Vec<_>>())
        };
        let states = self.until("the servers reach the same index", || {
            let states: Vec<_> = self.servers.iter().filter_map(Machine::handle).map(contents).collect();
            states.iter().all(|(index, _)| *index == states[0].0).then_some(states)
        });
        let states = states.await;
        assert!(states.iter().all(|state| *state == states[0]), "the servers differ at index {}", states[0].0);
    }

    /// A crash that supervision mended is a bug all the same.
    pub fn assert_no_actor_failed(&self) {
        let trees = self.servers.iter().filter_map(Machine::tree).filter_map(|tree| tree.inspect("/agent"));
        for tree in trees.collect::<Vec<ActorInfo>>() {
            tree.all().iter().for_each(|actor| assert_eq!(actor.last_failure, None, "{}", actor.path));
        }
    }
}
