//! Nomad's settings that Troupe knows and does not carry out.
//!
//! To carry one out, read it in `settings` and take it out of here. A value of false, zero or nothing asks for no
//! feature, and passes in silence, except in [`NEVER_SILENT`].

use Verdict::{Notice, Refused};
use config::{Value, ValueKind};

#[derive(Clone, Copy)]
pub(crate) enum Verdict {
    /// Safety or correctness would rest on it, so the agent does not start.
    Refused,
    /// The agent logs one line and goes on.
    Notice,
}

pub(crate) struct Entry {
    block: &'static str,
    /// Separated by spaces. A final `*` stands for any ending.
    keys: &'static str,
    pub verdict: Verdict,
    pub reason: &'static str,
}

const fn entry(verdict: Verdict, block: &'static str, keys: &'static str, reason: &'static str) -> Entry {
    Entry { block, keys, verdict, reason }
}

const TUNING: &str = "it tunes a part of Nomad that Troupe does not have";
const ENTERPRISE: &str = "it belongs to Nomad Enterprise";
const NO_PLUGINS: &str = "Troupe's only drivers are raw_exec, exec and docker, and it loads no plugins";
const NO_DOCKER_TLS: &str = "Troupe reaches Docker through its socket or plain TCP only";
const OWN_LOG: &str = "Troupe logs to its standard output";
const FIXED_FOLDERS: &str = "Troupe keeps everything under data_dir";

#[rustfmt::skip]
const TABLE: &[Entry] = &[
    entry(Notice, "", "log_file log_rotate_bytes log_rotate_duration log_rotate_max_files \
        enable_syslog syslog_facility eventlog", OWN_LOG),
    entry(Notice, "", "plugin_dir", NO_PLUGINS),
    entry(Notice, "", "enable_debug rpc", TUNING),
    entry(Notice, "", "http_api_response_headers", "Troupe adds no headers of yours to its replies"),
    entry(Notice, "", "reporting sentinel", ENTERPRISE),
    entry(Refused, "", "keyring", "Troupe cannot wrap its keys with an outside service"),
    entry(Refused, "audit", "enabled", "Troupe keeps no audit log"),
    entry(Notice, "audit", "sink filter", ENTERPRISE),
    entry(Notice, "acl", "token_ttl policy_ttl role_ttl", "a client believes what it knows of a token for 2 s"),
    entry(Notice, "acl", "replication_token", "a Troupe cluster is one region"),
    entry(Refused, "tls", "rpc_upgrade_mode", "a port takes either TLS or plain connections, never both"),
    entry(Notice, "tls", "tls_cipher_suites tls_prefer_server_cipher_suites",
        "Troupe offers only suites with forward secrecy and AEAD"),
    entry(Notice, "limits", "https_handshake_timeout rpc_handshake_timeout", TUNING),
    entry(Notice, "autopilot", "enable_redundancy_zones disable_upgrade_migration enable_custom_upgrades", ENTERPRISE),
    entry(Notice, "ui", "content_security_policy", "Troupe's own policy is stricter, and is always used"),
    entry(Notice, "ui", "show_cli_hints", "Troupe's CLI prints no hints about the UI"),
    entry(Refused, "consul", "namespace", "Troupe does not support Consul's namespaces"),
    entry(Notice, "consul", "grpc_address grpc_ca_file share_ssl", "Troupe does not support Consul Connect"),
    entry(Notice, "consul", "allow_unauthenticated service_identity task_identity service_auth_method \
        task_auth_method", "Troupe calls Consul with the agent's token"),
    entry(Notice, "vault", "token allow_unauthenticated task_token_ttl",
        "each task logs in with its own identity, and its role in Vault decides the rest"),
    entry(Notice, "telemetry", "in_memory_collection_interval in_memory_retention_period \
        disable_quota_utilization_metrics disable_rpc_rate_metrics_labels disable_allocation_hook_metrics \
        disable_tagged_metrics backwards_compatible_metrics", TUNING),
    entry(Notice, "telemetry", "statsite_address statsd_address datadog_address datadog_tags circonus_*",
        "Troupe sends its metrics nowhere: have them collected from /v1/metrics"),
    entry(Notice, "plugin", "*", NO_PLUGINS),
    entry(Notice, "plugin.raw_exec", "args", TUNING),
    entry(Notice, "plugin.raw_exec.config", "no_cgroups", TUNING),
    entry(Notice, "plugin.exec", "args", TUNING),
    entry(Notice, "plugin.exec.config", "no_pivot_root", TUNING),
    entry(Notice, "plugin.docker", "args", TUNING),
    entry(Refused, "plugin.docker.config", "tls", NO_DOCKER_TLS),
    entry(Notice, "plugin.docker.config", "nvidia_runtime", "Troupe schedules no devices"),
    entry(Notice, "plugin.docker.config", "windows_allow_insecure_container_admin", "Troupe runs on Linux only"),

    entry(Refused, "server", "data_dir", FIXED_FOLDERS),
    entry(Refused, "server", "non_voting_server", "every Troupe server votes"),
    entry(Refused, "server", "enabled_schedulers", "the leader schedules every type of job"),
    entry(Refused, "server", "job_default_priority job_max_priority", "priorities run from 1 to 100, and default to 50"),
    entry(Refused, "server.client_introduction", "enforcement", "Troupe has no introduction tokens"),
    entry(Notice, "server.client_introduction", "default_identity_ttl max_identity_ttl", TUNING),
    entry(Notice, "server", "authoritative_region", "a Troupe cluster is one region"),
    entry(Notice, "server", "encrypt", "Troupe has no gossip to encrypt"),
    entry(Notice, "server", "job_max_source_size job_max_count", "Troupe's limits on jobs are fixed"),
    entry(Notice, "server", "root_key_gc_interval root_key_gc_threshold", "a key stays until an operator removes it"),
    entry(Notice, "server", "license_path redundancy_zone upgrade_version", ENTERPRISE),
    entry(Notice, "server", "num_schedulers protocol_version raft_protocol raft_multiplier raft_boltdb \
        rejoin_after_leave max_heartbeats_per_second plan_rejection_tracker search \
        deploy_query_rate_limit enable_event_broker event_buffer_size start_timeout acl_token_gc_threshold \
        csi_plugin_gc_threshold csi_volume_claim_gc_interval csi_volume_claim_gc_threshold", TUNING),

    entry(Refused, "client", "state_dir alloc_dir", FIXED_FOLDERS),
    entry(Refused, "client", "drain_on_shutdown", "Troupe does not drain a node when its agent stops"),
    entry(Refused, "client", "cgroup_parent", "Troupe chooses its own cgroups"),
    entry(Notice, "client", "alloc_mounts_dir host_volumes_dir host_volume_plugin_dir gc_volumes_on_node_gc",
        "Troupe has no dynamic host volumes"),
    entry(Notice, "client", "preferred_address_family", "Troupe takes an interface's IPv4 address if it has one"),
    entry(Notice, "client", "common_plugin_dir", NO_PLUGINS),
    entry(Notice, "client", "network_speed no_host_uuid cpu_disable_dmidecode client_min_port client_max_port \
        disk_free_mb gc_parallel_destroys nomad_service_discovery fingerprint users", TUNING),
    entry(Notice, "client.reserved", "iops", TUNING),
    entry(Notice, "client.server_join", "retry_max retry_interval", "a client never stops trying to reach a server"),
    entry(Refused, "client.options", "docker.tls.*", NO_DOCKER_TLS),
    entry(Notice, "client.options", "*", "Troupe does not have this option"),
    entry(Notice, "client.artifact", "gcs_timeout hg_timeout s3_timeout", "artifacts come over HTTP and git only"),
    entry(Notice, "client.artifact", "disable_artifact_inspection disable_filesystem_isolation \
        filesystem_isolation_extra_paths", TUNING),
    entry(Refused, "client.template", "disable_file_sandbox", "a template reads only its allocation's files"),
    entry(Notice, "client.template", "max_stale block_query_wait consul_retry vault_retry nomad_retry", TUNING),
];

/// Here false, zero or an empty block asks for something too: an event stream switched off, say, or no limit.
const NEVER_SILENT: &str = "acl.token_ttl acl.policy_ttl acl.role_ttl limits.https_handshake_timeout \
    limits.rpc_handshake_timeout server.num_schedulers server.enable_event_broker server.event_buffer_size \
    server.search server.job_max_source_size server.job_max_count client.drain_on_shutdown client.no_host_uuid \
    client.nomad_service_discovery";

/// Switching off what Troupe lacks is carried out already.
pub(crate) fn is_asked_for(setting: &str, value: &Value) -> bool {
    NEVER_SILENT.split(' ').any(|name| name == setting) || !is_off(value)
}

fn is_off(value: &Value) -> bool {
    match &value.kind {
        ValueKind::Array(values) => values.is_empty(),
        ValueKind::Table(entries) => entries.values().all(is_off),
        _ => value.clone().into_bool().is_ok_and(|is_on| !is_on),
    }
}

impl Entry {
    pub fn keys(&self) -> impl Iterator<Item = &str> {
        self.keys.split_whitespace()
    }

    pub fn covers(&self, key: &str) -> bool {
        self.keys().any(|name| name.strip_suffix('*').map_or(name == key, |start| key.starts_with(start)))
    }
}

pub(crate) fn within(block: &str) -> Vec<&'static Entry> {
    TABLE.iter().filter(|entry| entry.block == block).collect()
}

pub(crate) fn has_block(block: &str) -> bool {
    !block.is_empty() && TABLE.iter().any(|entry| entry.block == block)
}

pub(crate) fn blocks_within(parent: &str) -> impl Iterator<Item = &str> {
    let split = |entry: &Entry| entry.block.rsplit_once('.').unwrap_or(("", entry.block));
    TABLE.iter().map(split).filter(move |&(above, name)| above == parent && !name.is_empty()).map(|(_, name)| name)
}
