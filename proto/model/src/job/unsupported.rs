//! The one list of what a job file may say and Troupe does not do. `docs/compatibility.md` shows it.

use serde_json::Value;

use super::defaults::is_zero;
use super::validate::Findings;
use super::{Job, Propagation, VolumeKind};
use crate::named;

named! {
    /// Something that a job is refused for needing.
    pub enum Feature {
        1: Connect = "Consul Connect",
        2: Consul = "a job's own Consul token, namespace, partition or cluster",
        3: Vault = "a job's own Vault token or namespace, or vault_grace",
        4: Identity = "an identity for a service",
        5: Csi = "CSI",
        6: Devices = "devices",
        7: Numa = "NUMA scheduling",
        8: Multiregion = "multiregion deployment",
        9: TaskSchedule = "task schedules",
        10: VerticalScaling = "vertical scaling policies",
        11: Secrets = "secret blocks",
        12: Driver = "drivers other than raw_exec, exec and docker",
        13: NetworkDevice = "a network's device, cidr and ip",
        15: DynamicVolumes = "dynamic host volumes",
        16: SeLinux = "SELinux labels",
        17: CgroupOverride = "cgroup overrides",
        18: TaskDisk = "disk and IOPS reservations on a task",
        19: ArtifactSource = "artifacts from anywhere but HTTP, HTTPS and git",
        20: SharedMounts = "bidirectional mount propagation",
    }
}

impl Feature {
    pub fn refusal(self) -> String {
        format!("Troupe does not support {self}")
    }
}

/// The features that have no field in a `Job`: the struct that Nomad has them in, and their keys there.
const KEYS: &[(Feature, &str, &[&str])] = &[
    (Feature::Connect, "Service", &["Connect", "Kind"]),
    (Feature::Connect, "Check", &["Expose"]),
    (Feature::Connect, "Task", &["Kind"]),
    (Feature::Consul, "Job", &["ConsulNamespace", "ConsulToken"]),
    (Feature::Consul, "TaskGroup", &["Consul"]),
    (Feature::Consul, "Task", &["Consul"]),
    (Feature::Consul, "Service", &["Cluster"]),
    (Feature::Consul, "Check", &["Advertise"]),
    (Feature::Vault, "Job", &["VaultNamespace", "VaultToken"]),
    (Feature::Vault, "Template", &["VaultGrace"]),
    (Feature::Identity, "Service", &["Identity"]),
    (Feature::Identity, "Identity", &["ServiceName"]),
    (Feature::Csi, "Task", &["CSIPluginConfig"]),
    (Feature::Csi, "Volume", &["MountOptions"]),
    (Feature::Devices, "Resources", &["Devices"]),
    (Feature::Numa, "Resources", &["NUMA"]),
    (Feature::Multiregion, "Job", &["Multiregion"]),
    (Feature::TaskSchedule, "Task", &["Schedule"]),
    (Feature::Secrets, "Task", &["Secrets"]),
    (Feature::NetworkDevice, "Network", &["Device", "CIDR", "IP"]),
    (Feature::DynamicVolumes, "Volume", &["AccessMode", "AttachmentMode", "Sticky"]),
    (Feature::SeLinux, "VolumeMount", &["SELinuxLabel"]),
    (Feature::TaskDisk, "Resources", &["DiskMB", "IOPS"]),
];

pub(super) fn behind_key(owner: &str, key: &str) -> Option<Feature> {
    let is_listed = |keys: &[&str]| keys.iter().any(|listed| listed.eq_ignore_ascii_case(key));
    KEYS.iter().find(|(_, name, keys)| *name == owner && is_listed(keys)).map(|(feature, ..)| *feature)
}

/// Whether this is only the default that Nomad's own tools fill in, whatever the job needs.
pub(super) fn asks_nothing(key: &str, value: &Value) -> bool {
    let is_default = |value: &Value| is_zero(value) || value == "default" || value[0] == "nomadproject.io";
    match (key.to_ascii_lowercase().as_str(), value) {
        ("consul" | "identity", Value::Object(block)) => block.values().all(is_default),
        ("cluster", _) => is_default(value),
        _ => false,
    }
}

/// Refuses the features that a `Job` can express.
pub(super) fn refuse(job: &Job, found: &mut Findings) {
    for group in &job.groups {
        found.within("group", &group.name, |found| {
            for volume in group.volumes.values().filter(|volume| volume.kind == VolumeKind::Csi) {
                found.error(format_args!("volume {:?}: {}", volume.name, Feature::Csi.refusal()));
            }
            for task in &group.tasks {
                found.within("task", &task.name, |found| {
                    if !["raw_exec", "exec", "docker", ""].contains(&task.driver.as_str()) {
                        found.error(format_args!("driver {:?}: {}", task.driver, Feature::Driver.refusal()));
                    }
                    for key in task.config.keys().filter(|key| is_cgroup_override(key)) {
                        found.error(format_args!("{key}: {}", Feature::CgroupOverride.refusal()));
                    }
                    for artifact in task.artifacts.iter().filter(|artifact| !is_fetchable(&artifact.source)) {
                        found.error(format_args!(
                            "artifact {:?}: {}",
                            artifact.source,
                            Feature::ArtifactSource.refusal()
                        ));
                    }
                    if task.volume_mounts.iter().any(|mount| mount.propagation_mode == Propagation::Bidirectional) {
                        found.error(Feature::SharedMounts.refusal());
                    }
                    if !task.scaling_policies.is_empty() {
                        found.error(Feature::VerticalScaling.refusal());
                    }
                });
            }
        });
    }
}

/// What is filled in at run time is judged then.
fn is_fetchable(source: &str) -> bool {
    let starts = ["http:", "https:", "git::", "git@", "github.com/", "gitlab.com/", "bitbucket.org/", "${"];
    source.is_empty() || starts.iter().any(|start| source.to_ascii_lowercase().starts_with(start))
}

pub(super) fn is_cgroup_override(config_key: &str) -> bool {
    matches!(config_key, "cgroup_v1_override" | "cgroup_v2_override")
}
