//! Runs one CNI plugin, as the specification says a runtime does.

use std::fs::File;
use std::io::{self, Read, Seek, Write};
use std::net::IpAddr;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use rustix::fs::MemfdFlags;
use rustix::process::{Pid, Signal};
use serde_json::{Value, json};
use troupe_model::job::Dns;
use troupe_model::{AllocId, NetworkStatus};

use super::Record;
use crate::Context;

const INTERFACE: &str = "eth0";
const PATIENCE: Duration = Duration::from_secs(60);

/// Plugins run `iptables`, which a service's `PATH` may not lead to.
const SYSTEM_PATH: &str = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";

fn first_in(folders: &str, name: &str) -> io::Result<PathBuf> {
    let candidates = std::env::split_paths(folders).map(|folder| folder.join(name));
    let found = candidates.into_iter().find(|path| !name.contains('/') && path.is_file());
    found.ok_or_else(|| io::Error::other(format!("there is no program {name:?} in {folders}")))
}

pub fn system_program(name: &str) -> io::Result<PathBuf> {
    first_in(SYSTEM_PATH, name)
}

/// `path` holds folders, separated by colons.
pub fn find(path: &str, plugin: &Value) -> io::Result<PathBuf> {
    first_in(path, plugin["type"].as_str().unwrap_or_default())
}

/// For what the kernel can wait for only without a limit.
pub fn wait_for<T>(mut look: impl FnMut() -> io::Result<Option<T>>) -> io::Result<T> {
    let began = Instant::now();
    while began.elapsed() < PATIENCE {
        if let Some(found) = look()? {
            return Ok(found);
        }
        std::thread::sleep(Duration::from_millis(1) + began.elapsed() / 20);
    }
    Err(io::Error::new(io::ErrorKind::TimedOut, format!("it took more than {PATIENCE:?}")))
}

/// Returns a program's output, or an error with what it said. One that takes too long is killed.
pub fn output(command: &mut Command) -> io::Result<Result<String, String>> {
    // Files and not pipes, so that a program whose agent has died can still finish.
    let capture = || rustix::fs::memfd_create("output", MemfdFlags::CLOEXEC).map(File::from);
    let (stdout, stderr) = (capture()?, capture()?);
    command.env("PATH", SYSTEM_PATH).stdout(stdout.try_clone()?).stderr(stderr.try_clone()?).process_group(0);
    let mut child = command.spawn()?;
    let status = wait_for(|| child.try_wait()).inspect_err(|_| {
        let _ = rustix::process::kill_process_group(Pid::from_child(&child), Signal::KILL);
        let _ = child.wait();
    })?;
    let text = |mut file: File| {
        let mut text = String::new();
        file.rewind().and_then(|()| file.read_to_string(&mut text)).map(|_| text)
    };
    Ok(if status.success() { Ok(text(stdout)?) } else { Err(text(stdout)? + &text(stderr)?) })
}

pub struct Call<'a> {
    pub path: &'a str,
    pub alloc: AllocId,
    pub namespace: &'a Path,
    pub record: &'a Record,
    pub input: &'a File,
}

impl Call<'_> {
    /// Returns the plugin's result, or null if it has none.
    pub fn run(&self, verb: &str, plugin: &Value) -> io::Result<Value> {
        let (program, mut input) = (find(self.path, plugin)?, self.input);
        input.set_len(0).and_then(|()| input.rewind())?;
        input.write_all(self.config(plugin).to_string().as_bytes()).and_then(|()| input.rewind())?;
        let mut command = Command::new(&program);
        command.env_clear().stdin(Stdio::from(input.try_clone()?)).env("CNI_NETNS", self.namespace).envs([
            ("CNI_COMMAND", verb),
            ("CNI_CONTAINERID", &self.alloc.to_string()),
            ("CNI_IFNAME", INTERFACE),
            ("CNI_ARGS", &self.record.args),
            ("CNI_PATH", self.path),
        ]);
        let complaint = |said: String| {
            let error = serde_json::Deserializer::from_str(&said).into_iter::<Value>().next().and_then(Result::ok);
            io::Error::other(error.as_ref().and_then(|error| error["msg"].as_str()).unwrap_or(said.trim()))
        };
        let said = output(&mut command).and_then(|said| said.map_err(complaint));
        let said = said.cannot(format_args!("{verb} with the CNI plugin {}", program.display()))?;
        Ok(if said.trim().is_empty() { Value::Null } else { serde_json::from_str(&said)? })
    }

    fn config(&self, plugin: &Value) -> Value {
        let (Record { list, port_mappings, result, .. }, mut config) = (self.record, plugin.clone());
        config["name"] = list["name"].clone();
        config["cniVersion"] = list["cniVersion"].clone();
        if plugin["capabilities"]["portMappings"] == true {
            config["runtimeConfig"] = json!({"portMappings": port_mappings});
        }
        if !result.is_null() {
            config["prevResult"] = result.clone();
        }
        config
    }
}

/// What the last plugin's result says of the allocation's side.
pub fn status(result: &Value) -> NetworkStatus {
    let items = |list: &Value| list.as_array().cloned().unwrap_or_default();
    let interface = |ip: &Value| ip["interface"].as_u64().map(|place| &result["interfaces"][place as usize]);
    let inside = items(&result["ips"]).into_iter().filter_map(|ip| {
        let address: IpAddr = ip["address"].as_str()?.split('/').next()?.parse().ok()?;
        let is_inside = interface(&ip).is_none_or(|it| it["sandbox"].as_str().is_some_and(|path| !path.is_empty()));
        let name = interface(&ip).and_then(|it| it["name"].as_str()).unwrap_or(INTERFACE);
        (is_inside && !address.is_loopback()).then_some((address, name))
    });
    let inside: Vec<_> = inside.collect();
    let (v4, v6) = (inside.iter().find(|(it, _)| it.is_ipv4()), inside.iter().find(|(it, _)| it.is_ipv6()));
    let texts = |key: &str| items(&result["dns"][key]).iter().filter_map(|it| Some(it.as_str()?.to_owned())).collect();
    let dns = Dns { servers: texts("nameservers"), searches: texts("search"), options: texts("options") };
    NetworkStatus {
        interface: v4.or(v6).map(|(_, name)| name.to_string()).unwrap_or_default(),
        address: v4.or(v6).map(|(address, _)| *address),
        address_ipv6: v6.map(|(address, _)| *address),
        dns: Some(dns).filter(|dns| *dns != Dns::default()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_allocations_address_is_the_one_inside_its_namespace() {
        let found = status(&json!({
            "interfaces": [{"name": "br0"}, {"name": "lo", "sandbox": "/ns"}, {"name": "net1", "sandbox": "/ns"}],
            "ips": [
                {"interface": 0, "address": "10.0.0.1/24"},
                {"interface": 1, "address": "127.0.0.1/8"},
                {"interface": 2, "address": "fd00::7/64"},
                {"interface": 2, "address": "10.0.0.7/24"},
            ],
            "dns": {},
        }));
        let (address, address_ipv6) = ("10.0.0.7".parse().ok(), "fd00::7".parse().ok());
        assert_eq!(found, NetworkStatus { interface: "net1".into(), address, address_ipv6, dns: None });
        assert_eq!(status(&Value::Null), NetworkStatus::default());
    }
}
