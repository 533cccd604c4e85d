//! What a driver is told about a run.

use std::collections::BTreeMap;

use troupe_drivers::network::namespace_path;
use troupe_drivers::{Limits, Logs, Mount, RunId, RunSpec};
use troupe_model::job::{Propagation, Task, VolumeMount};
use troupe_model::{Allocation, NodeInfo};

use crate::env::Env;
use crate::folders::{self, Layout};
use crate::{Settings, network};

const MB: u64 = 1 << 20;

pub struct Ingredients<'a> {
    pub alloc: &'a Allocation,
    pub task: &'a Task,
    pub layout: &'a Layout,
    pub env: &'a Env,
    pub node: &'a NodeInfo,
}

impl Ingredients<'_> {
    /// Whether the node's operator lets this run start. One that has started is not asked about again.
    pub fn permit(&self, settings: &Settings) -> Result<(), String> {
        let (Task { driver, volume_mounts, .. }, user) = (self.task, self.env.fill(&self.task.user));
        let is_denied = |name: &String| *name == user || (name == "root" && user.parse() == Ok(0));
        if settings.denied_users.get(driver).is_some_and(|names| names.iter().any(is_denied)) {
            return Err(format!("running as user {user:?} is disallowed by this node's user.denylist"));
        }
        volume_mounts.iter().try_for_each(|mount| self.volume(mount).map(drop))
    }

    pub fn spec(&self, id: RunId) -> RunSpec {
        let Self { task, layout, env, .. } = *self;
        let (resources, shared_folder) = (self.alloc.resources_of(task), layout.root.join(folders::SHARED));
        let logs = Logs {
            folder: shared_folder.join(folders::LOGS),
            task: task.name.clone(),
            max_files: task.log_config.max_files.into(),
            max_file_bytes: u64::from(task.log_config.max_file_size_mb.max(1)) * MB,
        };
        let max_mb = u64::try_from(resources.memory_max_mb).ok().map(|max| max.max(resources.memory_mb));
        RunSpec {
            id,
            config: env.fill_config(&task.config),
            env: env.variables.clone(),
            user: Some(env.fill(&task.user)).filter(|name| !name.is_empty()),
            task_folder: layout.root.join(&layout.task),
            shared_folder,
            logs: (!task.log_config.disabled).then_some(logs),
            limits: Limits {
                cpu_mhz: resources.cpu_mhz,
                cores: resources.cores.to_vec(),
                reserved_bytes: resources.memory_mb.saturating_mul(MB),
                max_bytes: max_mb.map(|max| max.saturating_mul(MB)),
            },
            volumes: task
                .volume_mounts
                .iter()
                .filter_map(|mount| self.volume(mount).ok())
                .chain(network::mounts(self.alloc, layout))
                .collect(),
            network: self.alloc.task_group().is_isolated().then(|| namespace_path(id.alloc)),
            hostname: network::hostname(self.alloc, env),
            ports: self.alloc.ports.to_vec(),
            mhz_per_core: self.node.total.cpu_mhz / u64::from(self.node.cores.max(1)),
            // Only containers are labelled, and every running task keeps its spec in memory.
            origin: if layout.own_env { self.origin() } else { BTreeMap::new() },
        }
    }

    fn origin(&self) -> BTreeMap<&'static str, String> {
        let job = &self.alloc.job;
        BTreeMap::from([
            ("job_id", job.id.to_string()),
            ("job_name", job.name.to_string()),
            ("parent_job_id", job.parent_id.to_string()),
            ("namespace", job.namespace.to_string()),
            ("task_group_name", self.alloc.group.to_string()),
            ("task_name", self.task.name.clone()),
            ("node_id", self.node.id.to_string()),
            ("node_name", self.node.name.clone()),
        ])
    }

    fn volume(&self, mount: &VolumeMount) -> Result<Mount, String> {
        let name = self.env.fill(&mount.volume);
        let asked =
            self.alloc.task_group().volumes.get(&name).ok_or_else(|| format!("the group has no volume {name:?}"))?;
        let source =
            if asked.per_alloc { format!("{}[{}]", asked.source, self.alloc.index) } else { asked.source.clone() };
        let offered = self.node.host_volumes.get(&source);
        let offered = offered.ok_or_else(|| format!("this node has no host volume {source:?}"))?;
        Ok(Mount {
            host: offered.path.clone().into(),
            inside: self.env.fill(&mount.destination).into(),
            read_only: offered.read_only || asked.read_only || mount.read_only,
            follows_host: mount.propagation_mode != Propagation::Private,
        })
    }
}
