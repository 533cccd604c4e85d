//! A client, from the agent's config.

use std::sync::Arc;

use tokio::sync::watch;
use troupe_client::{Client, GcSettings, NetworkChoice, Seams, Settings};
use troupe_config::{Config, NamespaceMode, Ranges};
use troupe_disk::{DataFolder, RocksDisk};
use troupe_drivers::{DeniedIds, Exec, RawExec};
use troupe_model::{Capacity, HostVolume, NodeInfo};
use troupe_transport::{Handover, Tcp};

/// Gives a running client the settings of a reloaded config.
pub struct Reconfigure(watch::Sender<Settings>);

impl Reconfigure {
    pub fn adopt(&self, config: &Config) {
        self.0.send_replace(settings(config));
    }
}

pub fn assemble(config: &Config, folder: &DataFolder, http: Handover) -> anyhow::Result<(Client, Reconfigure)> {
    let disk = Arc::new(RocksDisk::open(&folder.private("client")?.join("db"))?);
    let seams = Seams::real(folder.path(), disk, Arc::new(Tcp), http, drivers(config))?;
    let settings = watch::Sender::new(settings(config));
    Ok((Client::open(settings.subscribe(), seams, &mut rand::rng())?, Reconfigure(settings)))
}

fn drivers(config: &Config) -> (Option<RawExec>, Option<Exec>) {
    let pairs = |ids: &Ranges| ids.0.iter().map(|range| (*range.start(), *range.end())).collect();
    let (raw_exec, exec) = (&config.plugins.raw_exec, &config.plugins.exec);
    let raw_exec = RawExec {
        enabled: raw_exec.enabled,
        denied_envvars: raw_exec.denied_envvars.clone(),
        denied: DeniedIds { users: pairs(&raw_exec.denied_host_uids), groups: pairs(&raw_exec.denied_host_gids) },
    };
    let exec = Exec {
        chroot_env: config.client.chroot_env.iter().map(|(host, task)| (host.into(), task.into())).collect(),
        allow_caps: exec.allow_caps.clone(),
        share_pids: exec.default_pid_mode == NamespaceMode::Host,
        share_ipc: exec.default_ipc_mode == NamespaceMode::Host,
        denied: DeniedIds { users: pairs(&exec.denied_host_uids), groups: pairs(&exec.denied_host_gids) },
    };
    let is_allowed = |name| config.client.options.drivers.allows(name);
    (is_allowed("raw_exec").then_some(raw_exec), is_allowed("exec").then_some(exec))
}

fn settings(config: &Config) -> Settings {
    let client = &config.client;
    let own_server = config.server.enabled.then(|| config.network.advertise.rpc.to_string());
    let default_network = NetworkChoice {
        name: "default".to_owned(),
        interface: client.network_interface.clone(),
        cidr: None,
        reserved_ports: client.reserved.ports.to_u16s().into_iter().collect(),
    };
    let host_networks = client.host_networks.iter().map(|(name, network)| NetworkChoice {
        name: name.clone(),
        interface: network.interface.clone(),
        cidr: network.cidr,
        reserved_ports: network.reserved_ports.to_u16s().into_iter().collect(),
    });
    Settings {
        region: config.region.clone(),
        servers: own_server.into_iter().chain(client.servers.iter().cloned()).collect(),
        node: description(config),
        networks: [default_network].into_iter().chain(host_networks).collect(),
        max_kill_timeout: client.max_kill_timeout,
        disable_remote_exec: client.disable_remote_exec,
        gc: GcSettings {
            interval: client.gc.interval,
            max_allocs: client.gc.max_allocs as usize,
            disk_percent: client.gc.disk_usage_threshold,
            inode_percent: client.gc.inode_usage_threshold,
        },
        ..Settings::default()
    }
}

fn description(config: &Config) -> NodeInfo {
    let (client, reserved) = (&config.client, &config.client.reserved);
    let given = |amount: Option<u32>| amount.unwrap_or(0).into();
    let volumes = client.host_volumes.iter().map(|(name, volume)| {
        let path = volume.path.display().to_string();
        (name.clone(), HostVolume { name: name.clone(), path, read_only: volume.read_only })
    });
    NodeInfo {
        name: config.name.clone(),
        datacenter: config.datacenter.clone(),
        pool: client.node_pool.clone(),
        class: client.node_class.clone(),
        http_address: config.network.advertise.http.to_string(),
        meta: client.meta.clone(),
        total: Capacity {
            cpu_mhz: given(client.cpu_total_compute),
            memory_mb: given(client.memory_total_mb),
            disk_mb: given(client.disk_total_mb),
        },
        reserved: Capacity {
            cpu_mhz: reserved.cpu.into(),
            memory_mb: reserved.memory_mb.into(),
            disk_mb: reserved.disk_mb.into(),
        },
        reserved_cores: reserved.cores.to_u16s().into_iter().collect(),
        max_allocs: client.node_max_allocs,
        dynamic_ports: (client.min_dynamic_port, client.max_dynamic_port),
        host_volumes: volumes.collect(),
        ..NodeInfo::default()
    }
}
