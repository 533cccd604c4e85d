use std::sync::Arc;
use std::time::Duration;

use troupe_model::{AutopilotConfig, Member, SchedulerConfig};
use troupe_state::disk::Disk;
use troupe_state::garbage::Retention;
use troupe_transport::tls::Credentials;
use troupe_transport::{Handover, Listener, Network};

#[derive(Debug, Clone, Default)]
pub struct Settings {
    pub member: Member,
    pub region: String,
    pub joining: Joining,
    pub heartbeats: HeartbeatTimes,
    pub compaction: Compaction,
    /// In force until an operator sets another.
    pub autopilot: AutopilotConfig,
    pub gc: GcSettings,
    /// For the jobs that are registered through this server.
    pub job_versions_kept: Option<u32>,
    /// In force until an operator sets others.
    pub scheduler: SchedulerConfig,
    /// The most connections from one address that have yet to say what they are for. Those that have are not counted,
    /// since each stream has a connection of its own.
    pub connections_per_address: Option<usize>,
}

/// How other servers are looked for, until this one is in a cluster.
#[derive(Debug, Clone)]
pub struct Joining {
    pub addresses: Vec<String>,
    /// The longest wait between two rounds of tries.
    pub interval: Duration,
    /// After this many intervals in which no address answered, the agent stops.
    pub attempts: Option<u32>,
}

impl Default for Joining {
    fn default() -> Self {
        Self { addresses: Vec::new(), interval: Duration::from_secs(30), attempts: None }
    }
}

#[derive(Debug, Clone, Copy)]
pub struct HeartbeatTimes {
    /// A node must be heard this often. It is asked to try twice as often.
    pub ttl: Duration,
    /// How late it may be.
    pub grace: Duration,
    /// How long a new leader gives the nodes to find it.
    pub after_failover: Duration,
}

impl Default for HeartbeatTimes {
    fn default() -> Self {
        Self { ttl: Duration::from_secs(10), grace: Duration::from_secs(10), after_failover: Duration::from_secs(300) }
    }
}

#[derive(Debug, Clone, Copy)]
pub struct Compaction {
    /// How many entries call for a snapshot.
    pub snapshot_threshold: u64,
    /// How often to see whether one is called for. A snapshot in the middle of a burst would be outdated at once.
    pub snapshot_interval: Duration,
    /// How many entries before a snapshot stay in memory, for followers that lag.
    pub trailing_logs: u64,
}

impl Default for Compaction {
    fn default() -> Self {
        Self { snapshot_threshold: 8192, snapshot_interval: Duration::from_secs(10), trailing_logs: 10240 }
    }
}

#[derive(Debug, Clone, Copy)]
pub struct GcSettings {
    pub interval: Duration,
    pub retention: Retention,
}

impl Default for GcSettings {
    fn default() -> Self {
        Self { interval: Duration::from_secs(300), retention: Retention::default() }
    }
}

/// All that a server reaches outside the process through.
pub struct Seams {
    pub disk: Arc<dyn Disk>,
    pub network: Arc<dyn Network>,
    /// The `rpc` and `serf` ports, which serve alike.
    pub ports: Vec<Arc<dyn Listener>>,
    /// With these, callers must prove their role.
    pub tls: Option<Credentials>,
    /// Takes the connections on which other agents pass HTTP requests here.
    pub http: Handover,
}
