//! A task's environment, and the filling in of `${…}` at run time.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::path::Path;
use std::sync::Arc;

use troupe_drivers::{Address, RunSpec};
use troupe_model::job::Task;
use troupe_model::{Allocation, NodeInfo, Value};

use crate::Settings;
use crate::folders::{self, Layout};

const USUAL_PATH: &str = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";
/// How many bytes references may add to one text, or to all of a block's values; those after that stay as written.
/// Meta values can refer to each other, so a few dozen could otherwise ask for all memory. Linux starts no program
/// with a text of this length.
const MAX_FILLED: usize = 2 << 20;

/// What `${…}` can name: variables, and facts about the node.
#[derive(Clone)]
pub struct Env {
    pub variables: BTreeMap<String, String>,
    /// Where a running task is, in a network of its driver's.
    pub driver_address: Option<Address>,
    node: Arc<NodeInfo>,
    region: String,
}

impl Env {
    /// What a group's services see.
    pub fn of_group(alloc: &Allocation, node: Arc<NodeInfo>, settings: &Settings) -> Self {
        let mut env = Self { variables: BTreeMap::new(), driver_address: None, node, region: settings.region.clone() };
        env.describe(alloc);
        env.add_meta(alloc.job.meta.iter().chain(&alloc.task_group().meta));
        env
    }

    /// What a task sees, apart from what its templates add. Its own `env` block may refer to its `tokens`.
    pub fn of_task(
        alloc: &Allocation,
        task: &Task,
        layout: &Layout,
        tokens: &[(String, String)],
        node: Arc<NodeInfo>,
        settings: &Settings,
    ) -> Self {
        let mut env =
            Self { variables: settings.host_env.clone(), driver_address: None, node, region: settings.region.clone() };
        // The driver fills in those of the task's own user.
        let is_the_agents = |name: &str| match name {
            "HOME" | "USER" | "LOGNAME" => layout.own_root || !task.user.is_empty(),
            "TMPDIR" => layout.own_root,
            _ => false,
        };
        env.variables.retain(|name, _| !is_the_agents(name));
        env.variables.entry("PATH".to_owned()).or_insert_with(|| USUAL_PATH.to_owned());
        if layout.own_env {
            env.variables.clear();
        }
        env.describe(alloc);
        for (label, inside) in task.port_map() {
            env.set(&format!("NOMAD_PORT_{label}"), inside);
        }

        let seen = |path: &Path| layout.as_seen(path).display().to_string();
        env.set("NOMAD_ALLOC_DIR", seen(Path::new(folders::SHARED)));
        env.set("NOMAD_TASK_DIR", seen(&layout.task.join(folders::LOCAL)));
        env.set("NOMAD_SECRETS_DIR", seen(&layout.task.join(folders::SECRETS)));
        env.set(
            "NOMAD_UNIX_ADDR",
            format!("unix://{}", seen(&layout.task.join(folders::SECRETS).join(folders::SOCKET))),
        );
        tokens.iter().for_each(|(name, token)| env.set(name, token));
        if let Some(vault) = task.vault.as_ref().filter(|vault| vault.env && !vault.namespace.is_empty()) {
            env.set("VAULT_NAMESPACE", &vault.namespace);
        }
        env.set("NOMAD_TASK_NAME", &task.name);
        let resources = alloc.resources_of(task);
        env.set("NOMAD_CPU_LIMIT", resources.cpu_mhz);
        env.set("NOMAD_MEMORY_LIMIT", resources.memory_mb);
        if resources.memory_max_mb > 0 {
            env.set("NOMAD_MEMORY_MAX_LIMIT", resources.memory_max_mb);
        }
        if !resources.cores.is_empty() {
            env.set("NOMAD_CPU_CORES", resources.cores.iter().map(u16::to_string).collect::<Vec<_>>().join(","));
        }
        env.add_meta(alloc.job.meta_for(alloc.task_group(), task).iter());
        let mut room = MAX_FILLED;
        let mut fill = |text: &str| env.fill_within(text, &mut room);
        let own: Vec<_> = task.env.iter().map(|(name, value)| (fill(name), fill(value))).collect();
        own.into_iter().for_each(|(name, value)| env.set(&name, value));
        env
    }

    /// What a running task was started with.
    pub fn of_run(spec: &RunSpec, node: Arc<NodeInfo>, settings: &Settings) -> Self {
        Self { variables: spec.env.clone(), driver_address: None, node, region: settings.region.clone() }
    }

    fn describe(&mut self, alloc: &Allocation) {
        let (id, job) = (alloc.id.to_string(), &alloc.job);
        self.set("NOMAD_ALLOC_ID", &id);
        self.set("NOMAD_SHORT_ALLOC_ID", &id[..8]);
        self.set("NOMAD_ALLOC_NAME", alloc.name());
        self.set("NOMAD_ALLOC_INDEX", alloc.index);
        self.set("NOMAD_GROUP_NAME", &alloc.group);
        self.set("NOMAD_JOB_ID", &job.id);
        self.set("NOMAD_JOB_NAME", &job.name);
        self.set("NOMAD_NAMESPACE", &job.namespace);
        self.set("NOMAD_DC", self.node.datacenter.clone());
        self.set("NOMAD_REGION", self.region.clone());
        if !job.parent_id.is_empty() {
            self.set("NOMAD_JOB_PARENT_ID", &job.parent_id);
        }
        for port in &alloc.ports {
            let mut set = |kinds: &[&str], value: String| {
                kinds.iter().for_each(|kind| self.set(&format!("NOMAD_{kind}_{}", port.label), &value));
            };
            set(&["IP", "HOST_IP", if port.host_ip.is_ipv4() { "IPv4" } else { "IPv6" }], port.host_ip.to_string());
            set(&["ADDR", "HOST_ADDR"], SocketAddr::new(port.host_ip, port.value).to_string());
            set(&["HOST_PORT"], port.value.to_string());
            set(&["PORT", "ALLOC_PORT"], port.inside().to_string());
            if let Some((network, address)) = alloc.network.as_ref().and_then(|it| Some((it, it.address?))) {
                set(&["ALLOC_INTERFACE"], network.interface.clone());
                set(&["ALLOC_IP"], address.to_string());
                set(&["ALLOC_ADDR"], SocketAddr::new(address, port.inside()).to_string());
            }
        }
    }

    fn add_meta<'a>(&mut self, meta: impl Iterator<Item = (&'a String, &'a String)>) {
        let mut room = MAX_FILLED;
        for (key, value) in meta {
            let (key, value) = (self.fill_within(key, &mut room), self.fill_within(value, &mut room));
            self.set(&format!("NOMAD_META_{}", key.to_uppercase()), &value);
            self.set(&format!("NOMAD_META_{key}"), value);
        }
    }

    pub fn set(&mut self, name: &str, value: impl ToString) {
        self.variables.insert(variable_name(name), value.to_string());
    }

    pub fn get(&self, name: &str) -> Option<String> {
        let node = &self.node;
        let fact = match name.split_once('.') {
            Some(("attr", key)) => node.attributes.get(key),
            Some(("meta", key)) => node.meta.get(key),
            Some(("env", key)) => self.variables.get(key),
            Some(("node", "unique.id")) => return Some(node.id.to_string()),
            Some(("node", "unique.name")) => Some(&node.name),
            Some(("node", "datacenter")) => Some(&node.datacenter),
            Some(("node", "class")) => Some(&node.class),
            Some(("node", "pool")) => Some(&node.pool),
            Some(("node", "region")) => Some(&self.region),
            _ => None,
        };
        // `${HOME:-/root}` is for a shell, and does not name `HOME___root`.
        fact.or_else(|| self.variables.get(&name.replace('-', "_"))).cloned()
    }

    /// What it does not know stays as it is written, for a shell to fill in.
    pub fn fill(&self, text: &str) -> String {
        let mut room = MAX_FILLED;
        self.fill_within(text, &mut room)
    }

    fn fill_within(&self, text: &str, room: &mut usize) -> String {
        let (mut filled, mut rest) = (String::new(), text);
        while *room > 0
            && let Some((before, after)) = rest.split_once("${")
        {
            filled.push_str(before);
            let reference =
                after.find(['}', '$']).and_then(|end| Some((&after[..end], after[end..].strip_prefix('}')?)));
            // `meta["a-b"]` is `meta.a-b`.
            let look_up = |name: &str| self.get(&name.replace("[\"", ".").replace("\"]", ""));
            let known = reference.and_then(|(name, later)| Some((look_up(name)?, later)));
            let (value, later) = known.unwrap_or(("${".to_owned(), after));
            *room = room.saturating_sub(value.len());
            filled.push_str(&value);
            rest = later;
        }
        filled + rest
    }

    pub fn fill_all(&self, texts: &[String]) -> Vec<String> {
        let mut room = MAX_FILLED;
        texts.iter().map(|text| self.fill_within(text, &mut room)).collect()
    }

    /// In a driver's config, `$${` stands for a plain `${`.
    pub fn fill_config(&self, config: &BTreeMap<String, Value>) -> BTreeMap<String, Value> {
        config.iter().map(|(key, value)| (self.fill(key), self.fill_value(value))).collect()
    }

    fn fill_value(&self, value: &Value) -> Value {
        match value {
            Value::String(text) => {
                Value::String(text.split("$${").map(|part| self.fill(part)).collect::<Vec<_>>().join("${"))
            }
            Value::List(items) => Value::List(items.iter().map(|item| self.fill_value(item)).collect()),
            Value::Map(entries) => Value::Map(self.fill_config(entries)),
            other => other.clone(),
        }
    }
}

pub fn variable_name(text: &str) -> String {
    text.replace(|letter: char| !letter.is_ascii_alphanumeric() && letter != '.', "_")
}

#[cfg(test)]
mod tests {
    use troupe_model::AllocatedPort;

    use super::*;
    use crate::testing::state;

    #[test]
    fn references_are_filled_in_and_the_rest_is_left_for_a_shell() {
        let mut alloc = Allocation::clone(&state("main").alloc);
        alloc.ports =
            vec![AllocatedPort { label: "admin-ui".into(), value: 80, to: 8080, host_ip: "::1".parse().unwrap() }];
        let node = NodeInfo { meta: [("a-b".into(), "${NOMAD_DC}".into())].into(), ..NodeInfo::default() };
        let task = Task { env: [("CONF".into(), "${NOMAD_TASK_DIR}/conf".into())].into(), ..Task::default() };
        let layout = Layout { root: "/data/id".into(), task: "web".into(), own_root: false, own_env: false };
        let env = Env::of_task(&alloc, &task, &layout, &[], Arc::new(node), &Settings::default());
        for (written, filled) in [
            ("${NOMAD_ALLOC_NAME} in ${node.region}", "job.g[0] in global"),
            ("${NOMAD_PORT_admin-ui} ${NOMAD_ADDR_admin_ui}", "8080 [::1]:80"),
            ("${CONF}", "/data/id/web/local/conf"),
            ("${meta[\"a-b\"]}", "${NOMAD_DC}"),
            ("${UNSET} ${CONF:-x} ${", "${UNSET} ${CONF:-x} ${"),
            ("${UNSET:-${NOMAD_JOB_ID}}", "${UNSET:-job}"),
        ] {
            assert_eq!(env.fill(written), filled);
        }
        assert_eq!(env.fill_value(&Value::String("$${CONF}".into())), Value::String("${CONF}".into()));
    }

    #[test]
    fn meta_values_that_double_each_other_stop_growing() {
        let mut alloc = Allocation::clone(&state("main").alloc);
        let doubling =
            (11..37).map(|number| (format!("K{number}"), format!("${{NOMAD_META_K{}}}", number - 1).repeat(2)));
        Arc::make_mut(&mut alloc.job).meta = doubling.chain([("K10".into(), "x".into())]).collect();
        let env = Env::of_group(&alloc, Arc::default(), &Settings::default());
        assert_eq!(env.fill("${NOMAD_META_K12}"), "xxxx");
        assert!(env.variables.values().map(String::len).sum::<usize>() < 2 * MAX_FILLED);
    }
}
