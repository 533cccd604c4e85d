//! Services and their health checks.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::{DEFAULT_NAMESPACE, Duration, named, stored};

/// An entry in the service catalog.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub struct Service {
    /// May hold run-time references such as `${NOMAD_JOB_NAME}`, as may most text here.
    pub name: String,
    pub provider: Provider,
    pub namespace: String,
    /// A port's label or a number; empty for none.
    #[serde(rename = "PortLabel")]
    pub port: String,
    /// Overrides the address that is advertised.
    pub address: String,
    pub address_mode: AddressMode,
    pub tags: Vec<String>,
    pub canary_tags: Vec<String>,
    pub meta: BTreeMap<String, String>,
    pub canary_meta: BTreeMap<String, String>,
    pub checks: Vec<Check>,
    /// The task that the service belongs to; may be empty in a group's service.
    #[serde(rename = "TaskName")]
    pub task: String,
    /// What the checks inherit.
    pub on_update: OnUpdate,
    /// Whether others may change its tags in Consul. This and the next two need that provider.
    pub enable_tag_override: bool,
    pub tagged_addresses: BTreeMap<String, String>,
    pub weights: Option<Weights>,
}

stored!(Service {
    1: name,
    2: provider,
    3: namespace,
    4: port,
    5: address,
    6: address_mode,
    7: tags,
    8: canary_tags,
    9: meta,
    10: canary_meta,
    11: checks,
    12: task,
    13: on_update,
    14: enable_tag_override,
    15: tagged_addresses,
    16: weights,
});

impl Default for Service {
    fn default() -> Self {
        Self {
            name: String::new(),
            provider: Provider::default(),
            namespace: DEFAULT_NAMESPACE.into(),
            port: String::new(),
            address: String::new(),
            address_mode: AddressMode::default(),
            tags: Vec::new(),
            canary_tags: Vec::new(),
            meta: BTreeMap::new(),
            canary_meta: BTreeMap::new(),
            checks: Vec::new(),
            task: String::new(),
            on_update: OnUpdate::default(),
            enable_tag_override: false,
            tagged_addresses: BTreeMap::new(),
            weights: None,
        }
    }
}

/// An instance's share in Consul's DNS answers, by its health. Zero stands for 1.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub struct Weights {
    pub passing: u16,
    pub warning: u16,
}

stored!(Weights { 1: passing, 2: warning });

named! {
    pub enum Provider {
        1: Consul = "consul",
        2: Nomad = "nomad",
    }
}

named! {
    pub enum AddressMode {
        1: Auto = "auto",
        2: Host = "host",
        3: Driver = "driver",
        4: Alloc = "alloc",
        5: AllocIpv6 = "alloc_ipv6",
    }
}

named! {
    /// How a check counts towards a deployment's health.
    pub enum OnUpdate {
        1: RequireHealthy = "require_healthy",
        2: IgnoreWarnings = "ignore_warnings",
        3: Ignore = "ignore",
    }
}

/// A health check, with its service's `task`, `on_update` and `check_restart` filled in.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub struct Check {
    pub name: String,
    #[serde(rename = "Type")]
    pub kind: CheckKind,
    pub interval: Duration,
    pub timeout: Duration,
    /// A port's label or a number; empty for the service's port.
    #[serde(rename = "PortLabel")]
    pub port: String,
    pub address_mode: AddressMode,
    pub protocol: Protocol,
    /// Empty for GET.
    pub method: String,
    pub path: String,
    pub header: BTreeMap<String, Vec<String>>,
    pub body: String,
    #[serde(rename = "TLSSkipVerify")]
    pub tls_skip_verify: bool,
    #[serde(rename = "TLSServerName")]
    pub tls_server_name: String,
    #[serde(rename = "GRPCService")]
    pub grpc_service: String,
    #[serde(rename = "GRPCUseTLS")]
    pub grpc_use_tls: bool,
    pub command: String,
    pub args: Vec<String>,
    /// The task that a script runs in, and that `check_restart` restarts; empty for the whole group.
    #[serde(rename = "TaskName")]
    pub task: String,
    pub check_restart: Option<CheckRestart>,
    pub on_update: OnUpdate,
    /// Only Consul has one, so it is empty with the built-in provider.
    pub initial_status: String,
    pub notes: String,
    /// How many results in a row change its status in Consul; zero for one.
    pub success_before_passing: u32,
    pub failures_before_warning: u32,
    pub failures_before_critical: u32,
}

stored!(Check {
    1: name,
    2: kind,
    3: interval,
    4: timeout,
    5: port,
    6: address_mode,
    7: protocol,
    8: method,
    9: path,
    10: header,
    11: body,
    12: tls_skip_verify,
    13: tls_server_name,
    14: grpc_service,
    15: grpc_use_tls,
    16: command,
    17: args,
    18: task,
    19: check_restart,
    20: on_update,
    21: initial_status,
    22: notes,
    23: success_before_passing,
    24: failures_before_warning,
    25: failures_before_critical,
});

named! {
    pub enum CheckKind {
        1: Tcp = "tcp",
        2: Http = "http",
        3: Grpc = "grpc",
        4: Script = "script",
    }
}

named! {
    pub enum Protocol {
        1: Http = "http",
        2: Https = "https",
    }
}

/// Restarts a task whose check keeps failing.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub struct CheckRestart {
    /// Failures in a row; zero for never.
    pub limit: u32,
    /// How long after each start failures do not count.
    pub grace: Duration,
    pub ignore_warnings: bool,
}

stored!(CheckRestart { 1: limit, 2: grace, 3: ignore_warnings });

impl Default for CheckRestart {
    fn default() -> Self {
        Self { limit: 0, grace: Duration::seconds(1), ignore_warnings: false }
    }
}
