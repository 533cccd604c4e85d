//! What the machine is and how busy it is. Nothing here leaves the machine.

use std::net::IpAddr;
use std::path::PathBuf;
use std::{fs, io};

use troupe_drivers::Signal;
use troupe_model::{NodeInfo, NodeNetwork};
use troupe_transport::interfaces;

use crate::{NetworkChoice, Settings};

const MB: u64 = 1 << 20;

/// Both calls block.
pub trait Machine: Send + Sync {
    /// Completes `settings.node` with attributes, capacity and networks.
    fn describe(&self, settings: &Settings) -> io::Result<NodeInfo>;

    fn usage(&self) -> io::Result<HostUsage>;
}

/// Sizes are in bytes.
#[derive(Debug, Clone, Default)]
pub struct HostUsage {
    pub uptime_seconds: u64,
    pub memory_total: u64,
    pub memory_available: u64,
    pub memory_free: u64,
    /// For each core, the ticks since boot in user mode, in system mode and idle.
    pub core_ticks: Vec<[u64; 3]>,
    /// Of the disk that holds the allocations.
    pub disk_size: u64,
    pub disk_used: u64,
    pub disk_available: u64,
    pub inode_percent: f64,
}

impl HostUsage {
    pub fn disk_percent(&self) -> f64 {
        percent(self.disk_used, self.disk_used + self.disk_available)
    }
}

fn percent(part: u64, whole: u64) -> f64 {
    part as f64 * 100.0 / whole.max(1) as f64
}

pub struct LocalMachine {
    pub alloc_dir: PathBuf,
}

impl Machine for LocalMachine {
    fn describe(&self, settings: &Settings) -> io::Result<NodeInfo> {
        let (usage, cpu_info, os) = (self.usage()?, read("/proc/cpuinfo"), read("/etc/os-release"));
        let (cores, mhz) = (usage.core_ticks.len() as u64, core_mhz(&cpu_info));
        let mut info = settings.node.clone();
        let fill = |given: &mut u64, found: u64| *given = if *given == 0 { found } else { *given };
        fill(&mut info.total.cpu_mhz, cores * mhz);
        fill(&mut info.total.memory_mb, usage.memory_total / MB);
        fill(&mut info.total.disk_mb, usage.disk_size / MB);
        info.cores = cores as u16;
        info.reserved_cores.retain(|core| u64::from(*core) < cores);
        let of_reserved_cores = info.reserved_cores.len() as u64 * info.total.cpu_mhz / cores.max(1);
        info.reserved.cpu_mhz = info.reserved.cpu_mhz.max(of_reserved_cores);
        info.networks = networks(&settings.networks)?;

        let kernel = rustix::system::uname();
        let text = |text: &std::ffi::CStr| text.to_string_lossy().into_owned();
        let signals: Vec<_> = Signal::iterator().map(Signal::as_str).collect();
        let is_unified = fs::exists("/sys/fs/cgroup/cgroup.controllers")?;
        let attributes = [
            ("cpu.arch", go_architecture().to_owned()),
            ("cpu.frequency", mhz.to_string()),
            ("cpu.modelname", field(&cpu_info, "model name", ':').to_owned()),
            ("cpu.numcores", cores.to_string()),
            ("cpu.reservablecores", (cores - info.reserved_cores.len() as u64).to_string()),
            ("cpu.totalcompute", info.total.cpu_mhz.to_string()),
            ("cpu.usablecompute", info.total.cpu_mhz.saturating_sub(info.reserved.cpu_mhz).to_string()),
            ("kernel.arch", text(kernel.machine())),
            ("kernel.name", "linux".to_owned()),
            ("kernel.version", text(kernel.release())),
            ("memory.totalbytes", (info.total.memory_mb * MB).to_string()),
            ("nomad.service_discovery", "true".to_owned()),
            ("os.cgroups.version", if is_unified { "2" } else { "1" }.to_owned()),
            ("os.name", field(&os, "ID", '=').to_owned()),
            ("os.signals", signals.join(",")),
            ("os.version", field(&os, "VERSION_ID", '=').to_owned()),
            ("unique.advertise.address", info.http_address.clone()),
            ("unique.hostname", text(kernel.nodename())),
            ("unique.network.ip-address", info.networks.first().map(|it| it.address.to_string()).unwrap_or_default()),
            ("unique.storage.bytestotal", usage.disk_size.to_string()),
        ];
        let known = attributes.into_iter().filter(|(_, value)| !value.is_empty());
        info.attributes.extend(known.map(|(name, value)| (name.to_owned(), value)));
        Ok(info)
    }

    fn usage(&self) -> io::Result<HostUsage> {
        let (memory, disk) = (fs::read_to_string("/proc/meminfo")?, rustix::fs::statvfs(&self.alloc_dir)?);
        let bytes = |name| field(&memory, name, ':').trim_end_matches(" kB").parse::<u64>().unwrap_or(0) << 10;
        let ticks = |line: &str| {
            let numbers: Vec<u64> = line.split_whitespace().skip(1).filter_map(|word| word.parse().ok()).collect();
            let [user, nice, system, idle, waiting, irq, soft_irq, ..] = numbers[..] else { return None };
            Some([user + nice, system + irq + soft_irq, idle + waiting])
        };
        let stat = fs::read_to_string("/proc/stat")?;
        Ok(HostUsage {
            uptime_seconds: rustix::system::sysinfo().uptime as u64,
            memory_total: bytes("MemTotal"),
            memory_available: bytes("MemAvailable"),
            memory_free: bytes("MemFree"),
            core_ticks: stat.lines().skip(1).take_while(|line| line.starts_with("cpu")).filter_map(ticks).collect(),
            disk_size: disk.f_blocks * disk.f_frsize,
            disk_used: disk.f_blocks.saturating_sub(disk.f_bfree) * disk.f_frsize,
            disk_available: disk.f_bavail * disk.f_frsize,
            inode_percent: percent(disk.f_files.saturating_sub(disk.f_ffree), disk.f_files),
        })
    }
}

fn read(path: &str) -> String {
    fs::read_to_string(path).unwrap_or_default()
}

/// The value in the first line that reads `name separator value`, or nothing.
fn field<'a>(text: &'a str, name: &str, separator: char) -> &'a str {
    let mut pairs = text.lines().filter_map(|line| line.split_once(separator));
    pairs.find(|(key, _)| key.trim() == name).map_or("", |(_, value)| value.trim().trim_matches('"'))
}

/// The highest speed, since the current one drifts. Many ARM machines tell neither, and count as 1 GHz.
fn core_mhz(cpu_info: &str) -> u64 {
    let highest = read("/sys/devices/system/cpu/cpu0/cpufreq/cpuinfo_max_freq").trim().parse::<u64>();
    let nominal = || field(cpu_info, "cpu MHz", ':').parse::<f64>().map(|mhz| (mhz / 100.0).round() as u64 * 100);
    highest.map(|khz| khz / 1000).or_else(|_| nominal()).unwrap_or(1000)
}

/// Constraints in job files use Go's names.
fn go_architecture() -> &'static str {
    match std::env::consts::ARCH {
        "x86_64" => "amd64",
        "x86" => "386",
        "aarch64" => "arm64",
        "powerpc64" => "ppc64le",
        other => other,
    }
}

/// A named network that the machine lacks is left out, so that jobs which need it go elsewhere.
fn networks(choices: &[NetworkChoice]) -> io::Result<Vec<NodeNetwork>> {
    let is_link_local = |address| matches!(address, IpAddr::V6(address) if address.is_unicast_link_local());
    let mut addresses = interfaces::addresses()?;
    addresses.retain(|it| it.is_up() && !is_link_local(it.net.addr()));
    addresses.sort_by_key(|it| (!it.on_default_route, it.net.addr().is_loopback(), it.net.addr().is_ipv6()));

    let choose = |choice: &NetworkChoice| {
        let found = addresses.iter().find(|it| {
            choice.interface.as_ref().is_none_or(|name| *name == it.interface)
                && choice.cidr.is_none_or(|cidr| cidr.contains(&it.net.addr()))
        })?;
        let (name, reserved_ports) = (choice.name.clone(), choice.reserved_ports.clone());
        Some(NodeNetwork { name, device: found.interface.clone(), address: found.net.addr(), reserved_ports })
    };
    match choices.first().filter(|default| choose(default).is_none()) {
        Some(NetworkChoice { interface: Some(name), .. }) => {
            Err(io::Error::other(format!("client.network_interface: {name:?} is not up, or has no address")))
        }
        Some(_) => Err(io::Error::other("this machine has no address for tasks' ports")),
        None => Ok(choices.iter().filter_map(choose).collect()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_default_network_must_exist() {
        let on = |interface: &str| NetworkChoice { interface: Some(interface.into()), ..NetworkChoice::default() };
        let found = networks(&[on("lo"), on("absent0")]).unwrap();
        assert_eq!(found.iter().map(|network| network.address.to_string()).collect::<Vec<_>>(), ["127.0.0.1"]);
        assert!(networks(&[on("absent0")]).unwrap_err().to_string().contains("absent0"));
    }
}
