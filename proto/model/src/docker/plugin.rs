use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::Serialize;

use crate::Duration;

/// The operator's `plugin "docker"` config.
#[derive(Debug, Clone, Default, PartialEq, Serialize)]
#[serde(rename_all = "PascalCase")]
pub struct Plugin {
    /// `None` asks for `DOCKER_HOST`, or else the usual socket.
    pub endpoint: Option<String>,
    pub auth_config: Option<PathBuf>,
    pub auth_helper: Option<String>,
    /// Also allows devices and the host's namespaces.
    pub allow_privileged: bool,
    /// `None` asks for the driver's default.
    pub allow_caps: Option<Vec<String>>,
    pub allow_runtimes: Vec<String>,
    /// Whether tasks may mount the host's paths and Docker's volumes.
    pub allow_volumes: bool,
    pub selinux_label: Option<String>,
    /// Names, in which a final `*` stands for any ending.
    pub extra_labels: Vec<String>,
    pub log_driver: Option<String>,
    pub log_options: BTreeMap<String, String>,
    pub collects_logs: bool,
    pub infra_image: String,
    pub infra_image_pull_timeout: Duration,
    pub image_pull_timeout: Duration,
    pub pull_activity_timeout: Duration,
    pub pids_limit: u32,
    pub oom_score_adj: u16,
    pub container_exists_attempts: u32,
    pub removes_containers: bool,
    /// How long an unused image is kept. `None` keeps it for good.
    pub image_delay: Option<Duration>,
    pub strays: Option<Strays>,
}

/// The search for containers whose allocation has ended.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[serde(rename_all = "PascalCase")]
pub struct Strays {
    pub period: Duration,
    pub creation_grace: Duration,
    pub dry_run: bool,
}
