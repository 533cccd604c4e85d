//! The real servers and clients in one thread, on a fake clock, network, disk and driver.

mod chaos;
mod disk;
mod gremlin;
mod invariants;
mod machine;
mod network;
mod seeds;
mod turns;
mod watchman;
mod workloads;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use tokio::sync::watch;
use tokio::time::{Instant, sleep};
use troupe_client::Client;
use troupe_model::job::Job;
use troupe_model::{Id, Member, ServerId};
use troupe_server::{Compaction, Joining, Server};
use troupe_state::jobs::JobCommand;
use troupe_state::{Command, State};

pub use self::chaos::chaos;
pub use self::machine::Machine;
pub use self::network::Fabric;
pub use self::seeds::{for_seeds, play};
pub use self::workloads::Workloads;

pub const SECOND: Duration = Duration::from_secs(1);
/// Longer than a new leader waits for a node, and than a deployment for progress.
const PATIENCE: Duration = Duration::from_secs(1200);

pub struct Sim {
    pub rng: StdRng,
    pub network: Fabric,
    pub servers: Vec<Machine<Server>>,
    pub clients: Vec<Machine<Client>>,
    /// What runs on each client's machine.
    pub workloads: Vec<Arc<Workloads>>,
    /// For the servers that are started from now on.
    pub server_settings: troupe_server::Settings,
    /// What each client's machine has.
    pub memory_mb: u64,
    client_settings: BTreeMap<usize, watch::Sender<troupe_client::Settings>>,
    server_ids: Vec<ServerId>,
    /// How many servers found the cluster.
    founders: usize,
    began: Instant,
}

impl Sim {
    fn new(seed: u64) -> Self {
        let mut rng = StdRng::seed_from_u64(seed);
        let network = Fabric::new(rng.random());
        Self {
            rng,
            network,
            servers: Vec::new(),
            clients: Vec::new(),
            workloads: Vec::new(),
            server_settings: troupe_server::Settings {
                member: Member { version: Member::own_version(), ..Member::default() },
                region: "global".to_owned(),
                // Small, so that short runs take and send snapshots.
                compaction: Compaction { snapshot_threshold: 16, snapshot_interval: Duration::ZERO, trailing_logs: 4 },
                ..Default::default()
            },
            memory_mb: 8192,
            client_settings: BTreeMap::new(),
            server_ids: Vec::new(),
            founders: 0,
            began: Instant::now(),
        }
    }

    /// Starts servers, and waits for a leader. The first call founds the cluster, and later ones join it.
    pub async fn add_servers(&mut self, count: usize) {
        if self.founders == 0 {
            self.founders = count;
        }
        for _ in 0..count {
            self.servers.push(Machine::new(format!("server{}", self.servers.len()), self.began, self.rng.random()));
            self.server_ids.push(ServerId::random(&mut self.rng));
            self.start_server(self.servers.len() - 1);
        }
        self.leader().await;
    }

    pub fn start_server(&mut self, number: usize) {
        let name = self.servers[number].name.clone();
        let member = Member {
            id: self.server_ids[number],
            name: name.clone(),
            rpc_address: name.clone(),
            bootstrap_expect: self.founders as u32,
            ..self.server_settings.member.clone()
        };
        let settings = troupe_server::Settings {
            member,
            joining: Joining { addresses: self.founder_names(), interval: SECOND, attempts: None },
            ..self.server_settings.clone()
        };
        let seams = troupe_server::Seams {
            disk: self.servers[number].disk.clone(),
            network: self.network.interface(&name),
            ports: vec![Arc::new(self.network.listen(&name))],
            tls: None,
            http: Default::default(),
        };
        let start = |server: &Server, scope: &_| drop(server.start(scope));
        self.servers[number].boot(self.rng.random(), Server::new(settings, seams), start);
    }

    pub fn add_clients(&mut self, count: usize) {
        for _ in 0..count {
            let machine = Machine::new(format!("client{}", self.clients.len()), self.began, self.rng.random());
            self.workloads.push(Workloads::new(machine.gremlin.clone(), self.memory_mb));
            self.clients.push(machine);
            self.start_client(self.clients.len() - 1);
        }
    }

    pub fn start_client(&mut self, number: usize) {
        let (machine, workloads) = (&self.clients[number], &self.workloads[number]);
        workloads.note_new_agent();
        let mut settings = troupe_client::Settings { servers: self.founder_names(), ..Default::default() };
        settings.node.name.clone_from(&machine.name);
        let seams = troupe_client::Seams {
            disk: machine.disk.clone(),
            network: self.network.interface(&machine.name),
            handover: Default::default(),
            drivers: vec![workloads.clone()],
            folders: workloads.clone(),
            machine: workloads.clone(),
            prober: workloads.clone(),
            consul: None,
            vault: None,
            networks: None,
        };
        let settings = watch::Sender::new(settings);
        let client = Client::open(settings.subscribe(), seams, &mut self.rng).expect("the disk is readable");
        self.client_settings.insert(number, settings);
        let start = |client: &Client, scope: &_| drop(client.start(scope));
        self.clients[number].boot(self.rng.random(), client, start);
    }

    /// Registers a job file through some server that runs. Says whether that was acknowledged.
    pub async fn submit(&self, hcl: &str) -> bool {
        self.write(JobCommand::register(parse_job(hcl))).await
    }

    pub async fn write(&self, command: JobCommand) -> bool {
        let Some(server) = self.servers.iter().find_map(Machine::handle) else { return false };
        server.write(Command::Job(command)).await.is_ok()
    }

    fn founder_names(&self) -> Vec<String> {
        (0..self.founders).map(|number| format!("server{number}")).collect()
    }

    /// Ends it as `kill -9` would, and loses all that it had not synced.
    pub async fn crash_server(&mut self, number: usize) {
        self.kill_server(number).await;
        self.servers[number].disk.cut_power();
    }

    async fn kill_server(&mut self, number: usize) {
        self.network.stop_listening(&self.servers[number].name);
        self.servers[number].kill().await;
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

    pub fn hosts(&self) -> impl Iterator<Item = &str> {
        self.servers.iter().map(|it| it.name.as_str()).chain(self.clients.iter().map(|it| it.name.as_str()))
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
            assert!(began.elapsed() < PATIENCE, "it never came true that {what}");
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

    /// Waits until every job has its count, and nothing else is left anywhere.
    pub async fn settle(&self) -> Arc<State> {
        let began = Instant::now();
        loop {
            self.assert_safe();
            let state = self.server(self.leader().await).read().await.ok();
            match (state.as_ref().map_or(Some("there is no quorum".to_owned()), |it| self.unsettled(it)), state) {
                (None, Some(state)) => return state,
                (why, _) => assert!(began.elapsed() < PATIENCE, "the cluster did not settle: {why:?}"),
            }
            sleep(SECOND).await;
        }
    }
}

fn parse_job(hcl: &str) -> Job {
    let tree = troupe_jobspec::parse("job.hcl", hcl, &Default::default()).unwrap_or_else(|why| panic!("{why}"));
    let job = Job::from_json(tree).expect("the job is well formed");
    assert_eq!(job.validate().errors, [""; 0]);
    job
}
