//! Allocations' own networks: a namespace for each, wired to the host by CNI plugins.
//!
//! What was asked of the plugins is in a record before any of them runs, and what each answered is added at once. So
//! whatever a crash interrupts can be taken apart again, and setting up begins by doing that.

mod cni;
mod configs;
mod namespace;

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use troupe_model::job::NetworkMode;
use troupe_model::{AllocId, AllocatedPort, NetworkStatus};

use self::cni::Call;
pub use self::configs::CniSettings;
pub use self::namespace::path as namespace_path;
use crate::Context;

/// Plugins that run side by side can trip over each other as they make the first bridge or chain.
const ATTEMPTS: u32 = 3;

/// Every call blocks, and may be repeated.
pub trait Networks: Send + Sync {
    /// Those that the node offers besides `host`, as a job names them.
    fn modes(&self) -> BTreeSet<String>;

    /// Has a working network at [`namespace_path`]. One that is there already is left alone.
    fn connect(&self, wiring: &Wiring) -> io::Result<NetworkStatus>;

    /// Leaves no namespace, link, rule or lease.
    fn disconnect(&self, alloc: AllocId) -> io::Result<()>;

    /// The host's `resolv.conf`, as it works on the host or from another namespace.
    fn resolver(&self, is_isolated: bool) -> String;
}

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Wiring {
    pub alloc: AllocId,
    pub mode: NetworkMode,
    pub ports: Vec<AllocatedPort>,
    /// For `CNI_ARGS`.
    pub args: BTreeMap<String, String>,
    /// A namespace that a driver has made, to use in place of a new one.
    pub held: Option<PathBuf>,
}

#[derive(Default, Serialize, Deserialize)]
struct Record {
    /// A CNI configuration list. The operator's file may have changed by the time that it is undone.
    list: Value,
    args: String,
    port_mappings: Value,
    /// The answer of the last plugin that gave one.
    result: Value,
    is_whole: bool,
}

pub struct HostNetworks {
    pub settings: CniSettings,
    /// Holds the records.
    pub folder: PathBuf,
}

impl Networks for HostNetworks {
    fn modes(&self) -> BTreeSet<String> {
        if !rustix::process::geteuid().is_root() {
            return BTreeSet::new();
        }
        let custom = self.settings.custom().into_iter().map(|(name, list)| (NetworkMode::Cni(name), list));
        let all = custom.chain([(NetworkMode::Bridge, self.settings.bridge()), (NetworkMode::None, Value::Null)]);
        let is_runnable = |list: &Value| plugins(list).all(|plugin| cni::find(&self.settings.path, plugin).is_ok());
        let has_firewall = |mode: &NetworkMode| *mode != NetworkMode::Bridge || cni::system_program("iptables").is_ok();
        all.filter(|(mode, list)| is_runnable(list) && has_firewall(mode)).map(|(mode, _)| mode.into()).collect()
    }

    fn connect(&self, wiring: &Wiring) -> io::Result<NetworkStatus> {
        let desk = Desk::open(self, wiring.alloc)?;
        let is_current = namespace::is_pinned(wiring.alloc, wiring.held.as_deref());
        if let Some(record) = desk.load()?.filter(|record| record.is_whole && is_current) {
            return Ok(cni::status(&record.result));
        }
        let mut attempt = 1;
        loop {
            desk.undo()?;
            match desk.wire(wiring) {
                Err(_) if attempt < ATTEMPTS => attempt += 1,
                outcome => return outcome,
            }
        }
    }

    fn disconnect(&self, alloc: AllocId) -> io::Result<()> {
        let desk = Desk::open(self, alloc)?;
        desk.undo()?;
        fs::remove_dir_all(&desk.folder)
    }

    fn resolver(&self, is_isolated: bool) -> String {
        // The usual file then names a stub on the host's loopback, and this one the servers behind it.
        let behind_stub = is_isolated.then(|| fs::read_to_string("/run/systemd/resolve/resolv.conf").ok()).flatten();
        let usual = fs::read_to_string("/etc/resolv.conf").unwrap_or_default();
        behind_stub.filter(|_| usual.contains("127.0.0.53")).unwrap_or(usual)
    }
}

fn plugins(list: &Value) -> impl DoubleEndedIterator<Item = &Value> {
    list["plugins"].as_array().into_iter().flatten()
}

/// The sole right to work on one allocation's network.
struct Desk<'a> {
    settings: &'a CniSettings,
    alloc: AllocId,
    folder: PathBuf,
    /// Each plugin reads this as its standard input, and so holds its lock: even one whose agent has died.
    input: File,
}

impl<'a> Desk<'a> {
    fn open(networks: &'a HostNetworks, alloc: AllocId) -> io::Result<Self> {
        let folder = networks.folder.join(alloc.to_string());
        fs::create_dir_all(&folder).cannot(format_args!("make {folder:?}"))?;
        let input = File::options().read(true).write(true).create(true).truncate(false).open(folder.join("input"))?;
        cni::wait_for(|| Ok(input.try_lock().ok())).cannot("outwait a CNI plugin that still runs")?;
        Ok(Self { settings: &networks.settings, alloc, folder, input })
    }

    fn record(&self) -> PathBuf {
        self.folder.join("record.json")
    }

    /// A power cut may have torn it, and has then taken the network too.
    fn load(&self) -> io::Result<Option<Record>> {
        match fs::read(self.record()) {
            Err(why) if why.kind() == io::ErrorKind::NotFound => Ok(None),
            bytes => Ok(serde_json::from_slice(&bytes?).ok()),
        }
    }

    fn save(&self, record: &Record) -> io::Result<()> {
        let draft = self.folder.join("draft");
        fs::write(&draft, serde_json::to_vec(record)?).and_then(|()| fs::rename(draft, self.record()))
    }

    fn call<'b>(&'b self, record: &'b Record, namespace: &'b Path) -> Call<'b> {
        Call { path: &self.settings.path, alloc: self.alloc, namespace, record, input: &self.input }
    }

    fn wire(&self, wiring: &Wiring) -> io::Result<NetworkStatus> {
        let list = match &wiring.mode {
            NetworkMode::Bridge => self.settings.bridge(),
            NetworkMode::Cni(name) => self.settings.custom().remove(name).ok_or_else(|| {
                io::Error::other(format!("{} holds no network named {name:?}", self.settings.config_dir.display()))
            })?,
            NetworkMode::Host | NetworkMode::None => Value::Null,
        };
        let args = wiring.args.iter().map(|(name, value)| format!(";{name}={value}"));
        let mut record = Record {
            list,
            args: ["IgnoreUnknown=true".to_owned()].into_iter().chain(args).collect(),
            port_mappings: port_mappings(&wiring.ports, self.settings.maps_on_every_address),
            ..Record::default()
        };
        self.save(&record)?;
        let namespace = namespace::pin(self.alloc, wiring.held.as_deref()).cannot("make a network namespace")?;
        for plugin in plugins(&record.list.clone()) {
            record.result = self.call(&record, &namespace).run("ADD", plugin)?;
            self.save(&record)?;
        }
        if wiring.mode == NetworkMode::Bridge {
            self.settings.let_traffic_in()?;
        }
        record.is_whole = true;
        self.save(&record).map(|()| cni::status(&record.result))
    }

    /// Every plugin gets its turn, whatever the others did. The record stays until all have succeeded.
    fn undo(&self) -> io::Result<()> {
        if let Some(record) = self.load()? {
            // After a reboot there is no namespace, and a plugin then frees only what it keeps on disk.
            let namespace = Some(namespace_path(self.alloc)).filter(|_| namespace::is_pinned(self.alloc, None));
            let namespace = namespace.unwrap_or_default();
            let deleted = plugins(&record.list).rev().map(|plugin| self.call(&record, &namespace).run("DEL", plugin));
            deleted.collect::<Vec<_>>().into_iter().try_for_each(|outcome| outcome.map(drop))?;
            fs::remove_file(self.record())?;
        }
        namespace::unpin(self.alloc).cannot("remove a network namespace")
    }
}

fn port_mappings(ports: &[AllocatedPort], on_every_address: bool) -> Value {
    let both_protocols = |port: &AllocatedPort| {
        let host_ip = if on_every_address { String::new() } else { port.host_ip.to_string() };
        ["tcp", "udp"].map(|protocol| {
            json!({"hostPort": port.value, "containerPort": port.inside(), "protocol": protocol, "hostIP": host_ip})
        })
    };
    ports.iter().flat_map(both_protocols).collect()
}
