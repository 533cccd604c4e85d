//! `troupe operator simulate`: nodes without machines, which speak to the servers as real clients do.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::io;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use anyhow::Context;
use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use tokio::sync::Semaphore;
use tokio::time::{Instant, sleep, sleep_until, timeout};
use troupe_model::{
    AllocReport, Allocation, Capacity, ClientStatus, DEFAULT_NODE_POOL, DriverInfo, Health, Id, NodeId, NodeInfo,
    NodeNetwork, NodeSecret,
};
use troupe_transport::tls::{Credentials, Pems, Policy};
use troupe_transport::{Dialer, Network, Tcp, frames};
use troupe_wire::Purpose;
use troupe_wire::link::{ToClient, ToServer};

/// How many nodes register at once. More would overflow a server's queue of connections.
const JOINING_AT_ONCE: usize = 256;
const PATIENCE: Duration = Duration::from_secs(15);
const RETRY_AFTER: Duration = Duration::from_secs(1);
const SPARE_FILES: u64 = 32;

/// Register nodes that have no machines, and keep them alive until interrupted
#[derive(clap::Args)]
pub struct Simulate {
    /// The servers' RPC addresses
    #[arg(long, value_name = "HOST:PORT", value_delimiter = ',', default_value = "127.0.0.1:4647")]
    servers: Vec<String>,
    /// The servers' region
    #[arg(long, default_value = "global")]
    region: String,
    /// How many nodes. They are named sim-0, sim-1 and so on
    #[arg(long, default_value_t = 100, value_parser = clap::value_parser!(u32).range(1..))]
    nodes: u32,
    /// Each node's CPU
    #[arg(long, value_name = "MHZ", default_value_t = 10_000)]
    cpu: u64,
    /// Each node's memory
    #[arg(long, value_name = "MB", default_value_t = 16_384)]
    memory: u64,
    /// The datacenters that the nodes take in turn
    #[arg(long, value_delimiter = ',', default_value = "dc1")]
    datacenters: Vec<String>,
    /// How many values of meta.rack the nodes take in turn: r0, r1 and so on
    #[arg(long, default_value_t = 1, value_parser = clap::value_parser!(u32).range(1..))]
    racks: u32,
    /// Report allocations as running and healthy. Otherwise they stay pending
    #[arg(long)]
    run_allocs: bool,
    /// For servers that ask for TLS: the authority's certificate
    #[arg(long, value_name = "FILE", requires_all = ["client_cert", "client_key"])]
    ca_cert: Option<PathBuf>,
    /// A client agent's certificate
    #[arg(long, value_name = "FILE", requires = "ca_cert")]
    client_cert: Option<PathBuf>,
    /// Its key
    #[arg(long, value_name = "FILE", requires = "ca_cert")]
    client_key: Option<PathBuf>,
}

impl Simulate {
    /// Returns only if it cannot go on.
    pub fn run(self) -> anyhow::Result<()> {
        let (_, most) = getrlimit(Resource::RLIMIT_NOFILE)?;
        anyhow::ensure!(
            u64::from(self.nodes) + SPARE_FILES <= most,
            "each node needs an open file, and the limit is {most}"
        );
        setrlimit(Resource::RLIMIT_NOFILE, most, most)?;
        let fleet = Fleet {
            dialer: Dialer { network: self.network()?, region: self.region.clone() },
            joining: Semaphore::new(JOINING_AT_ONCE),
            settings: self,
        };
        tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(async {
            let mut nodes: FuturesUnordered<_> = (0..fleet.settings.nodes).map(|number| fleet.live(number)).collect();
            println!("Simulating {} nodes until interrupted", nodes.len());
            nodes.next().await.expect("there is at least one node")
        })
    }

    fn network(&self) -> anyhow::Result<Arc<dyn Network>> {
        let (Some(authorities), Some(chain), Some(key)) = (&self.ca_cert, &self.client_cert, &self.client_key) else {
            return Ok(Arc::new(Tcp));
        };
        let read = |file: &PathBuf| std::fs::read(file).with_context(|| format!("cannot read {}", file.display()));
        let pems = Pems { authorities: read(authorities)?, chain: read(chain)?, key: read(key)? };
        let policy = Policy { region: self.region.clone(), verify_api_callers: false, allow_tls12: false };
        Ok(Credentials::new(policy, &pems)?.over(Tcp))
    }

    fn describe(&self, number: u32) -> NodeInfo {
        let driver = DriverInfo { detected: true, healthy: true, ..DriverInfo::default() };
        NodeInfo {
            id: NodeId::random(&mut rand::rng()),
            name: format!("sim-{number}"),
            datacenter: self.datacenters[number as usize % self.datacenters.len()].clone(),
            pool: DEFAULT_NODE_POOL.to_owned(),
            attributes: [("kernel.name".to_owned(), "linux".to_owned())].into(),
            meta: [("rack".to_owned(), format!("r{}", number % self.racks))].into(),
            drivers: ["raw_exec", "exec"].map(|name| (name.to_owned(), driver.clone())).into(),
            total: Capacity { cpu_mhz: self.cpu, memory_mb: self.memory, disk_mb: 100 * 1024 },
            networks: vec![NodeNetwork::default()],
            dynamic_ports: (20_000, 32_000),
            ..NodeInfo::default()
        }
    }
}

struct Fleet {
    settings: Simulate,
    dialer: Dialer,
    joining: Semaphore,
}

impl Fleet {
    /// Keeps one node linked to some server. It gives up only if it has never been.
    async fn live(&self, number: u32) -> anyhow::Result<()> {
        let (node, secret) = (Arc::new(self.settings.describe(number)), NodeSecret::random(&mut rand::rng()));
        let (registration, servers) = (ToServer::Register { node, secret }, &self.settings.servers);
        let mut has_joined = false;
        for (tries, server) in (1..).zip(servers.iter().cycle().skip(number as usize % servers.len())) {
            let Err(error) = self.link(server, &registration, &mut has_joined).await;
            if !has_joined && tries == 3 * servers.len() {
                return Err(error).with_context(|| format!("sim-{number} cannot register with {server}"));
            }
            sleep(RETRY_AFTER).await;
        }
        Ok(())
    }

    async fn link(&self, server: &str, registration: &ToServer, has_joined: &mut bool) -> io::Result<Infallible> {
        let turn = self.joining.acquire().await;
        let (mut incoming, mut outgoing) = frames(self.dialer.dial(server, Purpose::Link).await?);
        outgoing.send(registration).await?;
        let every = match timeout(PATIENCE, incoming.receive()).await?? {
            ToClient::Registered { heartbeat_every, .. } => heartbeat_every.to_std(),
            ToClient::Refused(why) => return Err(io::Error::other(why)),
            _ => return Err(io::Error::other("the server did not answer the registration")),
        };
        drop(turn);
        *has_joined = true;

        let (mut next_beat, mut unsent, mut is_reporting) = (Instant::now() + every, BTreeMap::new(), false);
        loop {
            tokio::select! {
                biased;
                () = sleep_until(next_beat) => {
                    outgoing.send(&ToServer::Heartbeat).await?;
                    next_beat = Instant::now() + every;
                }
                message = incoming.receive() => match message? {
                    ToClient::Assignments(news) if self.settings.run_allocs => {
                        let unfinished = news.allocs.iter().filter(|alloc| !alloc.client_status.has_ended());
                        unsent.extend(unfinished.map(|alloc| (alloc.id, pretend(alloc))));
                    }
                    ToClient::Reported => is_reporting = false,
                    _ => {}
                },
            }
            if !is_reporting && !unsent.is_empty() {
                outgoing.send(&ToServer::Report(std::mem::take(&mut unsent).into_values().collect())).await?;
                is_reporting = true;
            }
        }
    }
}

fn pretend(alloc: &Allocation) -> AllocReport {
    let health = Health { deployment_id: alloc.deployment_id, healthy: true, at: SystemTime::now().into() };
    let status = if alloc.is_live() { ClientStatus::Running } else { ClientStatus::Complete };
    AllocReport { id: alloc.id, status, health: Some(health), ..AllocReport::default() }
}
