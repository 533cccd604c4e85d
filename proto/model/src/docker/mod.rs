//! What a job and an operator may say to the Docker driver. Validation and the driver read it with the same code.

mod fields;
mod plugin;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use self::fields::Fields;
pub use self::fields::Stage;
pub use self::plugin::{Plugin, Strays};
use crate::job::Task;
use crate::{Duration, Value};

pub const DRIVER: &str = "docker";

/// A task's `config` block. The fields have the names of its keys.
#[derive(Debug, Clone)]
pub struct Config {
    pub image: String,
    pub image_pull_timeout: Option<Duration>,
    pub force_pull: bool,
    pub load: Option<String>,
    pub auth: Option<Auth>,
    pub auth_soft_fail: bool,
    pub container_exists_attempts: Option<i64>,

    pub entrypoint: Vec<String>,
    pub command: Option<String>,
    pub args: Vec<String>,
    pub work_dir: Option<String>,
    pub group_add: Vec<String>,
    pub init: bool,
    pub interactive: bool,
    pub tty: bool,
    pub labels: BTreeMap<String, String>,
    pub logging: Option<Logging>,
    pub disable_healthchecks: bool,
    pub runtime: Option<String>,

    pub network_mode: Option<String>,
    pub network_aliases: Vec<String>,
    pub hostname: Option<String>,
    pub ports: Vec<String>,
    pub port_map: BTreeMap<String, u16>,
    pub dns_servers: Vec<IpAddr>,
    pub dns_search_domains: Vec<String>,
    pub dns_options: Vec<String>,
    pub extra_hosts: Vec<String>,
    pub ipv4_address: Option<Ipv4Addr>,
    pub ipv6_address: Option<Ipv6Addr>,
    pub advertise_ipv6_address: bool,
    pub mac_address: Option<String>,

    pub volumes: Vec<Volume>,
    pub volume_driver: Option<String>,
    /// From both `mount` and `mounts`.
    pub mounts: Vec<Mount>,
    pub devices: Vec<Device>,
    pub readonly_rootfs: bool,
    pub storage_opt: BTreeMap<String, String>,
    pub shm_size: Option<i64>,

    pub privileged: bool,
    pub cap_add: Vec<String>,
    pub cap_drop: Vec<String>,
    pub security_opt: Vec<String>,
    pub sysctl: BTreeMap<String, String>,
    pub pid_mode: Option<String>,
    pub ipc_mode: Option<String>,
    pub uts_mode: Option<String>,
    pub userns_mode: Option<String>,
    pub cgroupns: Option<String>,

    pub cpu_hard_limit: bool,
    pub cpu_cfs_period: Option<i64>,
    pub cpuset_cpus: Option<String>,
    /// In MB.
    pub memory_hard_limit: Option<i64>,
    pub pids_limit: Option<i64>,
    pub oom_score_adj: Option<i64>,
    /// Soft and hard.
    pub ulimit: BTreeMap<String, (i64, i64)>,
}

#[derive(Debug, Clone)]
pub struct Auth {
    pub username: Option<String>,
    pub password: Option<String>,
    pub email: Option<String>,
    pub server_address: Option<String>,
}

#[derive(Debug, Clone)]
pub struct Logging {
    pub driver: Option<String>,
    pub options: BTreeMap<String, String>,
}

/// `source:target` or `source:target:options`.
#[derive(Debug, Clone)]
pub struct Volume {
    pub source: String,
    pub target: String,
    pub options: Option<String>,
}

#[derive(Debug, Clone)]
pub struct Mount {
    pub target: String,
    pub readonly: bool,
    pub kind: MountKind,
}

#[derive(Debug, Clone)]
pub enum MountKind {
    Bind { source: String, propagation: Option<String> },
    Volume { name: Option<String>, options: Option<VolumeOptions> },
    Tmpfs { size: Option<i64>, mode: Option<i64> },
}

#[derive(Debug, Clone)]
pub struct VolumeOptions {
    pub no_copy: bool,
    pub labels: BTreeMap<String, String>,
    /// Its name and options.
    pub driver: Option<(Option<String>, BTreeMap<String, String>)>,
}

#[derive(Debug, Clone)]
pub struct Device {
    pub host_path: String,
    pub container_path: Option<String>,
    pub cgroup_permissions: Option<String>,
}

impl Config {
    /// Gives all that is wrong at once.
    pub fn read(values: &BTreeMap<String, Value>, stage: Stage) -> Result<Self, Vec<String>> {
        let mut fields = Fields::new(values, stage);
        let config = Self::from_fields(&mut fields);
        if fields.text("isolation").is_some() {
            fields.error("isolation", "is for Windows, which Troupe does not support");
        }
        let errors = fields.finish();
        if errors.is_empty() { Ok(config) } else { Err(errors) }
    }

    fn from_fields(it: &mut Fields) -> Self {
        Self {
            image: it.required("image"),
            image_pull_timeout: it.parsed("image_pull_timeout", "a duration such as \"5m\""),
            force_pull: it.flag("force_pull"),
            load: it.text("load"),
            auth: it.block("auth", |auth| Auth {
                username: auth.text("username"),
                password: auth.text("password"),
                email: auth.text("email"),
                server_address: auth.text("server_address"),
            }),
            auth_soft_fail: it.flag("auth_soft_fail"),
            container_exists_attempts: it.number("container_exists_attempts", 1000),

            entrypoint: it.texts("entrypoint"),
            command: it.text("command"),
            args: it.texts("args"),
            work_dir: it.text("work_dir"),
            group_add: it.texts("group_add"),
            init: it.flag("init"),
            interactive: it.flag("interactive"),
            tty: it.flag("tty"),
            labels: it.map("labels"),
            logging: it.block("logging", |logging| Logging {
                driver: logging.text("type").or(logging.text("driver")),
                options: logging.map("config"),
            }),
            disable_healthchecks: it.block("healthchecks", |checks| checks.flag("disable")).unwrap_or(false),
            runtime: it.text("runtime"),

            network_mode: it.text("network_mode"),
            network_aliases: it.texts("network_aliases"),
            hostname: it.text("hostname"),
            ports: it.texts("ports"),
            port_map: port_map(it),
            dns_servers: it.each("dns_servers", "IP addresses", |text| text.parse().ok()),
            dns_search_domains: it.texts("dns_search_domains"),
            dns_options: it.texts("dns_options"),
            extra_hosts: it.each("extra_hosts", "like \"name:10.0.0.1\"", |text| text.find(':').map(|_| text.into())),
            ipv4_address: it.parsed("ipv4_address", "an IPv4 address"),
            ipv6_address: it.parsed("ipv6_address", "an IPv6 address"),
            advertise_ipv6_address: it.flag("advertise_ipv6_address"),
            mac_address: it.text("mac_address"),

            volumes: it.each("volumes", "like \"source:/target\" or \"source:/target:ro\"", Volume::read),
            volume_driver: it.text("volume_driver"),
            mounts: [it.blocks("mount", Mount::read), it.blocks("mounts", Mount::read)].concat(),
            devices: it.blocks("devices", |device| Device {
                host_path: device.required("host_path"),
                container_path: device.text("container_path"),
                cgroup_permissions: device.one("cgroup_permissions", "made of r, w and m", |text| {
                    text.chars().all(|letter| "rwm".contains(letter)).then(|| text.into())
                }),
            }),
            readonly_rootfs: it.flag("readonly_rootfs"),
            storage_opt: it.map("storage_opt"),
            shm_size: it.number("shm_size", i64::MAX),

            privileged: it.flag("privileged"),
            cap_add: it.texts("cap_add"),
            cap_drop: it.texts("cap_drop"),
            security_opt: it.texts("security_opt"),
            sysctl: it.map("sysctl"),
            pid_mode: it.text("pid_mode"),
            ipc_mode: it.text("ipc_mode"),
            uts_mode: it.choice("uts_mode", &["host"]),
            userns_mode: it.choice("userns_mode", &["host"]),
            cgroupns: it.choice("cgroupns", &["host", "private"]),

            cpu_hard_limit: it.flag("cpu_hard_limit"),
            cpu_cfs_period: it.number("cpu_cfs_period", 1_000_000),
            cpuset_cpus: it.text("cpuset_cpus"),
            memory_hard_limit: it.number("memory_hard_limit", i64::MAX >> 20),
            pids_limit: it.number("pids_limit", i32::MAX.into()),
            oom_score_adj: it.number("oom_score_adj", 1000),
            ulimit: it.map_of("ulimit", "a number or \"soft:hard\"", |text| {
                let (soft, hard) = text.split_once(':').unwrap_or((text, text));
                soft.parse().ok().zip(hard.parse().ok())
            }),
        }
    }
}

fn port_map(config: &mut Fields) -> BTreeMap<String, u16> {
    config.map_of("port_map", "a port's number", |text| text.parse().ok().filter(|port| *port > 0))
}

impl Task {
    /// The ports inside a container, by label, as its `port_map` has them.
    pub fn port_map(&self) -> BTreeMap<String, u16> {
        port_map(&mut Fields::new(self.config.get_key_value("port_map"), Stage::Submitted))
    }
}

impl Volume {
    fn read(text: &str) -> Option<Self> {
        let mut parts = text.splitn(3, ':').map(str::to_owned);
        let (source, target) = (parts.next().filter(|it| !it.is_empty())?, parts.next().filter(|it| !it.is_empty())?);
        Some(Self { source, target, options: parts.next().filter(|it| !it.is_empty()) })
    }
}

impl Mount {
    fn read(it: &mut Fields) -> Self {
        const PROPAGATIONS: [&str; 6] = ["private", "rprivate", "shared", "rshared", "slave", "rslave"];
        let kind = it.choice("type", &["bind", "volume", "tmpfs"]);
        let source = it.text("source");
        let propagation = it.block("bind_options", |bind| bind.choice("propagation", &PROPAGATIONS)).flatten();
        let tmpfs = it.block("tmpfs_options", |tmpfs| (tmpfs.number("size", i64::MAX), tmpfs.number("mode", 0o7777)));
        let options = it.block("volume_options", |volume| VolumeOptions {
            no_copy: volume.flag("no_copy"),
            labels: volume.map("labels"),
            driver: volume.block("driver_config", |driver| (driver.text("name"), driver.map("options"))),
        });
        let blocks = [("bind", propagation.is_some()), ("tmpfs", tmpfs.is_some()), ("volume", options.is_some())];
        for (other, _) in
            blocks.into_iter().filter(|&(name, is_given)| is_given && kind.as_deref().is_some_and(|kind| kind != name))
        {
            it.error_if_submitted(&format!("{other}_options"), &format!("needs the type {other}"));
        }
        let kind = match kind.as_deref() {
            Some("bind") => {
                if source.is_none() {
                    it.error("source", "is required");
                }
                MountKind::Bind { source: source.unwrap_or_default(), propagation }
            }
            Some("tmpfs") => {
                if source.is_some() {
                    it.error("source", "means nothing for a tmpfs");
                }
                let (size, mode) = tmpfs.unwrap_or_default();
                MountKind::Tmpfs { size, mode }
            }
            _ => MountKind::Volume { name: source, options },
        };
        Self { target: it.required("target"), readonly: it.flag("readonly"), kind }
    }
}
