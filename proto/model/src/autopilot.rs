use crate::{Duration, Stamps, stored};

/// How the leader judges, promotes and removes servers.
#[derive(Debug, Clone, PartialEq)]
pub struct AutopilotConfig {
    pub cleanup_dead_servers: bool,
    /// A server that the leader has not heard for longer is unhealthy.
    pub last_contact_threshold: Duration,
    /// So is one that lacks more entries than this.
    pub max_trailing_logs: u64,
    /// Clean-up never leaves fewer voters than this, nor than `bootstrap_expect`.
    pub min_quorum: u32,
    /// How long a newcomer must have been healthy before it votes.
    pub server_stabilization_time: Duration,
    pub stamps: Stamps,
}
stored!(AutopilotConfig {
    1: cleanup_dead_servers,
    2: last_contact_threshold,
    3: max_trailing_logs,
    4: min_quorum,
    5: server_stabilization_time,
    6: stamps,
});

impl Default for AutopilotConfig {
    fn default() -> Self {
        Self {
            cleanup_dead_servers: true,
            last_contact_threshold: Duration::millis(200),
            max_trailing_logs: 250,
            min_quorum: 0,
            server_stabilization_time: Duration::seconds(10),
            stamps: Stamps::default(),
        }
    }
}
