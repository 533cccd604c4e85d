//! A client, from the agent's config.

use std::collections::BTreeMap;
use std::sync::Arc;

use tokio::sync::watch;
use troupe_client::consul::Consul;
use troupe_client::{ArtifactSettings, Client, GcSettings, NetworkChoice, Seams, Settings, TemplateSettings};
use troupe_config::{ClientConfig, Config, NameFilter, NamespaceMode, Ranges, Wait};
use troupe_disk::{Contents, DataFolder, RocksDisk};
use troupe_docker::Docker;
use troupe_drivers::network::CniSettings;
use troupe_drivers::{DeniedIds, Exec, RawExec};
use troupe_model::{Capacity, HostVolume, NodeInfo};
use troupe_transport::{Handover, Network};

/// What tasks do not inherit, unless `env.denylist` replaces this list.
const SECRET_VARIABLES: &str = "AWS_ACCESS_KEY_ID AWS_SECRET_ACCESS_KEY AWS_SESSION_TOKEN CONSUL_HTTP_TOKEN \
    CONSUL_TOKEN GOOGLE_APPLICATION_CREDENTIALS NOMAD_LICENSE NOMAD_TOKEN TROUPE_TOKEN VAULT_TOKEN";

/// They describe the agent's own unit. A task that used them would speak to systemd in the agent's name.
const SYSTEMD_VARIABLES: &str = "CACHE_DIRECTORY CONFIGURATION_DIRECTORY CREDENTIALS_DIRECTORY INVOCATION_ID \
    JOURNAL_STREAM LISTEN_FDNAMES LISTEN_FDS LISTEN_PID LOGS_DIRECTORY MAINPID MEMORY_PRESSURE_WATCH \
    MEMORY_PRESSURE_WRITE NOTIFY_SOCKET RUNTIME_DIRECTORY STATE_DIRECTORY SYSTEMD_EXEC_PID WATCHDOG_PID WATCHDOG_USEC";

/// What `git` sees of the agent's environment, besides what `set_environment_variables` names.
const DOWNLOAD_VARIABLES: &str = "HTTPS_PROXY HTTP_PROXY NO_PROXY PATH SSL_CERT_DIR SSL_CERT_FILE http_proxy \
    https_proxy no_proxy";

/// Nomad's fingerprinters, and how the attributes of each begin.
const FINGERPRINTS: [(&str, &str); 8] = [
    ("arch", "cpu.arch"),
    ("cgroup", "os.cgroups."),
    ("cpu", "cpu.frequency cpu.modelname cpu.numcores cpu.reservablecores cpu.totalcompute cpu.usablecompute"),
    ("host", "kernel. os.name os.version unique.hostname"),
    ("memory", "memory."),
    ("network", "unique.network."),
    ("signal", "os.signals"),
    ("storage", "unique.storage."),
];

/// More than any kernel is built for.
const MOST_CORES: u16 = 8192;

/// Hands reloaded settings to the client.
pub struct Reconfigure(watch::Sender<Settings>);

impl Reconfigure {
    pub fn adopt(&self, config: &Config) {
        self.0.send_replace(settings(config));
    }
}

pub fn assemble(
    config: &Config,
    folder: &DataFolder,
    network: Arc<dyn Network>,
    http: Handover,
    consul: Option<Consul>,
) -> anyhow::Result<(Client, Reconfigure)> {
    let unusable = |cause| anyhow::Error::msg(troupe_client::unusable_data(cause));
    let disk = Arc::new(RocksDisk::open(&folder.private("client")?.join("db"), Contents::Records).map_err(unusable)?);
    let mut seams = Seams::real(folder.path(), disk, network, http, drivers(config), cni(&config.client))?;
    if config.client.options.drivers.allows("docker") {
        seams.drivers.push(Arc::new(Docker::new(config.plugins.docker.clone(), folder.path())));
    }
    let settings = watch::Sender::new(settings(config));
    let seams = Seams { consul, vault: super::neighbours::vault(config)?, ..seams };
    Ok((Client::open(settings.subscribe(), seams, &mut rand::rng()).map_err(unusable)?, Reconfigure(settings)))
}

fn drivers(Config { client, plugins, .. }: &Config) -> (Option<RawExec>, Option<Exec>) {
    let pairs = |ranges: &Ranges| ranges.0.iter().map(|range| (*range.start(), *range.end())).collect();
    let denied = |users, groups| DeniedIds { users: pairs(users), groups: pairs(groups) };
    let raw_exec = RawExec {
        enabled: plugins.raw_exec.enabled,
        denied_envvars: plugins.raw_exec.denied_envvars.clone(),
        denied: denied(&plugins.raw_exec.denied_host_uids, &plugins.raw_exec.denied_host_gids),
    };
    let exec = Exec {
        chroot_env: client.chroot_env.iter().map(|(host, inside)| (host.into(), inside.into())).collect(),
        allow_caps: plugins.exec.allow_caps.clone(),
        share_pids: plugins.exec.default_pid_mode == NamespaceMode::Host,
        share_ipc: plugins.exec.default_ipc_mode == NamespaceMode::Host,
        denied: denied(&plugins.exec.denied_host_uids, &plugins.exec.denied_host_gids),
    };
    let allowed = &client.options.drivers;
    (allowed.allows("raw_exec").then_some(raw_exec), allowed.allows("exec").then_some(exec))
}

fn cni(ClientConfig { cni, host_networks, .. }: &ClientConfig) -> CniSettings {
    CniSettings {
        path: cni.path.clone(),
        config_dir: cni.config_dir.clone(),
        bridge_name: cni.bridge_name.clone(),
        subnet: cni.subnet.clone(),
        subnet_ipv6: cni.subnet_ipv6.clone(),
        hairpin: cni.hairpin,
        maps_on_every_address: cni.bind_wildcard && host_networks.is_empty(),
    }
}

fn settings(config: &Config) -> Settings {
    let (client, options) = (&config.client, &config.client.options);
    let own_server = config.server.enabled.then(|| config.network.advertise.rpc.to_string());
    let withheld =
        [options.env_denylist.clone().unwrap_or_else(|| words(SECRET_VARIABLES)), words(SYSTEMD_VARIABLES)].concat();
    let for_downloads = [words(DOWNLOAD_VARIABLES), client.artifact.set_environment_variables.clone()].concat();
    let denied_users = options.user_denylist.clone().unwrap_or_else(|| words("root"));
    let checked_drivers = options.user_checked_drivers.clone().unwrap_or_else(|| words("exec"));
    let bounds = |wait: Wait| (wait.min, wait.max);
    Settings {
        region: config.region.clone(),
        servers: client.servers.iter().cloned().chain(own_server).collect(),
        node: node(config),
        networks: networks(client),
        hidden_attributes: hidden_attributes(&options.fingerprints),
        host_env: environment(|name| !withheld.contains(name)),
        denied_users: checked_drivers.into_iter().map(|driver| (driver, denied_users.clone())).collect(),
        max_kill_timeout: client.max_kill_timeout,
        disable_remote_exec: client.disable_remote_exec,
        gc: GcSettings {
            interval: client.gc.interval,
            max_allocs: client.gc.max_allocs as usize,
            disk_percent: client.gc.disk_usage_threshold,
            inode_percent: client.gc.inode_usage_threshold,
        },
        artifacts: ArtifactSettings {
            http_timeout: client.artifact.http_read_timeout,
            git_timeout: client.artifact.git_timeout,
            max_download_bytes: client.artifact.http_max_size,
            max_unpacked_bytes: client.artifact.decompression_size_limit,
            max_unpacked_files: client.artifact.decompression_file_count_limit,
            env: environment(|name| for_downloads.contains(name)),
        },
        templates: TemplateSettings {
            denied_functions: client.template.function_denylist.clone(),
            wait: client.template.wait.map(bounds),
            wait_bounds: client.template.wait_bounds.map(bounds),
        },
    }
}

fn node(config: &Config) -> NodeInfo {
    let (client, reserved) = (&config.client, &config.client.reserved);
    let capacity = |sizes: [u32; 3]| {
        let [cpu_mhz, memory_mb, disk_mb] = sizes.map(u64::from);
        Capacity { cpu_mhz, memory_mb, disk_mb }
    };
    let is_reserved = |core: &u16| {
        let core = u32::from(*core);
        reserved.cores.contains(core) || client.reservable_cores.as_ref().is_some_and(|cores| !cores.contains(core))
    };
    let host_volumes = client.host_volumes.iter().map(|(name, volume)| {
        let path = volume.path.display().to_string();
        (name.clone(), HostVolume { name: name.clone(), path, read_only: volume.read_only })
    });
    NodeInfo {
        name: config.name.clone(),
        datacenter: config.datacenter.clone(),
        pool: client.node_pool.clone(),
        class: client.node_class.clone(),
        http_address: config.network.advertise.http.to_string(),
        attributes: config.tls.http.then(|| (NodeInfo::HTTPS.to_owned(), "true".to_owned())).into_iter().collect(),
        meta: client.meta.clone(),
        total: capacity(
            [client.cpu_total_compute, client.memory_total_mb, client.disk_total_mb].map(Option::unwrap_or_default),
        ),
        reserved: capacity([reserved.cpu, reserved.memory_mb, reserved.disk_mb]),
        reserved_cores: (0..MOST_CORES).filter(is_reserved).collect(),
        max_allocs: client.node_max_allocs,
        dynamic_ports: (client.min_dynamic_port, client.max_dynamic_port),
        host_volumes: host_volumes.collect(),
        ..NodeInfo::default()
    }
}

fn networks(client: &ClientConfig) -> Vec<NetworkChoice> {
    let everywhere = client.reserved.ports.to_u16s();
    let named = client.host_networks.iter().map(|(name, network)| NetworkChoice {
        name: name.clone(),
        interface: network.interface.clone(),
        cidr: network.cidr,
        reserved_ports: everywhere.iter().copied().chain(network.reserved_ports.to_u16s()).collect(),
    });
    let (configured, others): (Vec<_>, Vec<_>) = named.partition(|network| network.name == "default");
    let default = configured.into_iter().next().unwrap_or_else(|| NetworkChoice {
        name: "default".to_owned(),
        interface: client.network_interface.clone(),
        cidr: None,
        reserved_ports: everywhere.iter().copied().collect(),
    });
    [vec![default], others].concat()
}

fn hidden_attributes(fingerprints: &NameFilter) -> Vec<String> {
    FINGERPRINTS
        .iter()
        .filter(|(name, _)| !fingerprints.allows(name))
        .flat_map(|(_, prefixes)| words(prefixes))
        .collect()
}

fn environment(is_wanted: impl Fn(&String) -> bool) -> BTreeMap<String, String> {
    let as_text = std::env::vars_os().filter_map(|(name, value)| name.into_string().ok().zip(value.into_string().ok()));
    as_text.filter(|(name, _)| is_wanted(name)).collect()
}

fn words(text: &str) -> Vec<String> {
    text.split_whitespace().map(str::to_owned).collect()
}
