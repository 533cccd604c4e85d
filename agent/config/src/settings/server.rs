//! The `server` block.

use serde::Serialize;
use troupe_model::{AutopilotConfig, Duration, Preemption, SchedulerConfig};

use super::network::{SERF_PORT, peers};
use crate::section::Section;

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "PascalCase")]
pub struct ServerConfig {
    pub enabled: bool,
    /// Zero for a server that only ever joins a running cluster.
    pub bootstrap_expect: u32,
    #[serde(rename = "ServerJoin")]
    pub join: Join,
    pub heartbeat_grace: Duration,
    #[serde(rename = "MinHeartbeatTTL")]
    pub min_heartbeat_ttl: Duration,
    #[serde(rename = "FailoverHeartbeatTTL")]
    pub failover_heartbeat_ttl: Duration,
    pub raft_snapshot_threshold: u64,
    pub raft_snapshot_interval: Duration,
    pub raft_trailing_logs: u64,
    #[serde(flatten)]
    pub gc: GcConfig,
    pub job_tracked_versions: u32,
    /// The `iss` of workload identities, under which others find their keys.
    #[serde(rename = "OIDCIssuer")]
    pub oidc_issuer: Option<String>,
    pub root_key_rotation_threshold: Duration,
    /// In force until an operator sets another through the API.
    pub default_scheduler_config: SchedulerConfig,
}

/// How a server finds the others.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "PascalCase")]
pub struct Join {
    /// As `host:port`, to be looked up at each try.
    #[serde(rename = "RetryJoin")]
    pub addresses: Vec<String>,
    /// The agent gives up after so many failed tries. `None` is never.
    #[serde(rename = "RetryMaxAttempts")]
    pub retry_max: Option<u32>,
    pub retry_interval: Duration,
}

/// How long finished records are kept.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct GcConfig {
    #[serde(rename = "JobGCInterval")]
    pub interval: Duration,
    #[serde(rename = "JobGCThreshold")]
    pub job_threshold: Duration,
    #[serde(rename = "EvalGCThreshold")]
    pub eval_threshold: Duration,
    #[serde(rename = "BatchEvalGCThreshold")]
    pub batch_eval_threshold: Duration,
    #[serde(rename = "DeploymentGCThreshold")]
    pub deployment_threshold: Duration,
    #[serde(rename = "NodeGCThreshold")]
    pub node_threshold: Duration,
}

impl ServerConfig {
    pub(super) fn read(server: &mut Section) -> Self {
        let (enabled, join) = (server.or("enabled", false), Join::read(server));
        if !enabled && !join.addresses.is_empty() {
            server.notice("retry_join", "has no effect: this agent is no server, and a client goes by client.servers");
        }
        Self {
            enabled,
            bootstrap_expect: server.or("bootstrap_expect", 0),
            join,
            heartbeat_grace: server.nonzero("heartbeat_grace", Duration::seconds(10)),
            min_heartbeat_ttl: server.nonzero("min_heartbeat_ttl", Duration::seconds(10)),
            failover_heartbeat_ttl: server.nonzero("failover_heartbeat_ttl", Duration::minutes(5)),
            raft_snapshot_threshold: server.nonzero("raft_snapshot_threshold", 8192),
            raft_snapshot_interval: server.nonzero("raft_snapshot_interval", Duration::seconds(10)),
            raft_trailing_logs: server.or("raft_trailing_logs", 10240),
            gc: GcConfig {
                interval: server.nonzero("job_gc_interval", Duration::minutes(5)),
                job_threshold: server.or("job_gc_threshold", Duration::hours(4)),
                eval_threshold: server.or("eval_gc_threshold", Duration::hours(1)),
                batch_eval_threshold: server.or("batch_eval_gc_threshold", Duration::hours(24)),
                deployment_threshold: server.or("deployment_gc_threshold", Duration::hours(1)),
                node_threshold: server.or("node_gc_threshold", Duration::hours(24)),
            },
            job_tracked_versions: server.nonzero("job_tracked_versions", 6),
            oidc_issuer: server.get("oidc_issuer"),
            root_key_rotation_threshold: server.nonzero("root_key_rotation_threshold", Duration::hours(720)),
            default_scheduler_config: server.block("default_scheduler_config", scheduler),
        }
    }
}

impl Join {
    /// The same keys may stand in `server` itself, and in `server_join`, which wins.
    fn read(server: &mut Section) -> Self {
        let defaults = Self { addresses: Vec::new(), retry_max: None, retry_interval: Duration::seconds(30) };
        let outer = defaults.extended_by(server);
        server.block("server_join", |inner| outer.extended_by(inner))
    }

    fn extended_by(self, block: &mut Section) -> Self {
        let more = ["start_join", "retry_join"].into_iter().flat_map(|key| peers(block, key, SERF_PORT));
        Self {
            addresses: self.addresses.into_iter().chain(more).collect(),
            retry_max: block.get("retry_max").or(self.retry_max).filter(|&most| most > 0),
            retry_interval: block.nonzero("retry_interval", self.retry_interval),
        }
    }
}

fn scheduler(block: &mut Section) -> SchedulerConfig {
    let usual = Preemption::default();
    SchedulerConfig {
        algorithm: block.or_default("scheduler_algorithm"),
        memory_oversubscription: block.or("memory_oversubscription_enabled", false),
        reject_job_registration: block.or("reject_job_registration", false),
        paused: block.or("pause_eval_broker", false),
        preemption: block.block("preemption_config", |block| Preemption {
            service: block.or("service_scheduler_enabled", usual.service),
            batch: block.or("batch_scheduler_enabled", usual.batch),
            system: block.or("system_scheduler_enabled", usual.system),
            sysbatch: block.or("sysbatch_scheduler_enabled", usual.sysbatch),
        }),
        ..SchedulerConfig::default()
    }
}

pub(super) fn read_autopilot(block: &mut Section) -> AutopilotConfig {
    let usual = AutopilotConfig::default();
    AutopilotConfig {
        cleanup_dead_servers: block.or("cleanup_dead_servers", usual.cleanup_dead_servers),
        last_contact_threshold: block.nonzero("last_contact_threshold", usual.last_contact_threshold),
        max_trailing_logs: block.nonzero("max_trailing_logs", usual.max_trailing_logs),
        min_quorum: block.or("min_quorum", usual.min_quorum),
        server_stabilization_time: block.nonzero("server_stabilization_time", usual.server_stabilization_time),
        ..usual
    }
}
