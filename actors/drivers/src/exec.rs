//! `exec`: a process in namespaces of its own, with its task's folder as its root.

use std::collections::BTreeMap;
use std::path::PathBuf;

use rustix::thread::CapabilitySet;
use troupe_wire::keeper::{Jail, Launch};

use crate::config::{Config, invalid};
use crate::keeper::cgroups;
use crate::process::{Launcher, plain_launch};
use crate::{DeniedIds, DriverError, Mount, RunSpec, Signal, Traits};

const SYSTEM_FOLDERS: [&str; 9] =
    ["/bin", "/etc", "/lib", "/lib32", "/lib64", "/run/resolvconf", "/run/systemd/resolve", "/sbin", "/usr"];

/// What a task that runs as root holds, and what any task may ask for, unless the operator says otherwise.
const USUAL_CAPS: CapabilitySet = CapabilitySet::AUDIT_WRITE
    .union(CapabilitySet::CHOWN)
    .union(CapabilitySet::DAC_OVERRIDE)
    .union(CapabilitySet::FOWNER)
    .union(CapabilitySet::FSETID)
    .union(CapabilitySet::KILL)
    .union(CapabilitySet::NET_BIND_SERVICE)
    .union(CapabilitySet::SETFCAP)
    .union(CapabilitySet::SETGID)
    .union(CapabilitySet::SETPCAP)
    .union(CapabilitySet::SETUID)
    .union(CapabilitySet::SYS_CHROOT);

/// The operator's settings for `exec`. Where one is empty or `None`, the default holds.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Exec {
    /// The host's paths, and where a task sees them.
    pub chroot_env: BTreeMap<PathBuf, PathBuf>,
    pub allow_caps: Option<Vec<String>>,
    pub share_pids: bool,
    pub share_ipc: bool,
    pub denied: DeniedIds,
}

impl Launcher for Exec {
    const TRAITS: Traits = Traits { name: "exec", own_root: true, own_env: false, stop_signal: Signal::SIGINT };

    fn health(&self) -> Result<(), DriverError> {
        let lack = if !rustix::process::geteuid().is_root() {
            "the agent must run as root to isolate tasks"
        } else if !cgroups::can_limit_memory() {
            "no memory cgroup can be made under /sys/fs/cgroup"
        } else {
            return Ok(());
        };
        Err(DriverError::Refused(lack.to_owned()))
    }

    fn launch(&self, spec: &RunSpec) -> Result<Launch, DriverError> {
        let known = ["command", "args", "work_dir", "pid_mode", "ipc_mode", "cap_add", "cap_drop"];
        let config = Config::new(&spec.config, &known)?;
        let is_private = |key, shared_by_default: bool| match config.text(key)?.as_deref() {
            None => Ok(!shared_by_default),
            Some("private") => Ok(true),
            Some("host") => Ok(false),
            Some(_) => Err(invalid(key, "must be \"private\" or \"host\"")),
        };
        let (bounding, ambient) = self.capabilities(&config.list("cap_add")?, &config.list("cap_drop")?)?;
        let jail = Jail {
            shared_folder: spec.shared_folder.clone(),
            system: self.system(),
            volumes: spec.volumes.clone(),
            own_pids: is_private("pid_mode", self.share_pids)?,
            own_ipc: is_private("ipc_mode", self.share_ipc)?,
            bounding_caps: bounding.bits(),
            ambient_caps: ambient.bits(),
        };
        Ok(Launch {
            command: config.command()?,
            work_dir: config.work_dir()?.unwrap_or_else(|| "/".to_owned()).into(),
            user: Some(spec.user.clone().unwrap_or_else(|| "nobody".to_owned())),
            jail: Some(jail),
            denied: self.denied.clone(),
            ..plain_launch(spec)
        })
    }
}

impl Exec {
    fn system(&self) -> Vec<Mount> {
        let mount = |host, inside| Mount { host, inside, read_only: true, follows_host: false };
        if self.chroot_env.is_empty() {
            return SYSTEM_FOLDERS.map(|path| mount(path.into(), path.into())).into();
        }
        self.chroot_env.iter().map(|(host, inside)| mount(host.clone(), inside.clone())).collect()
    }

    /// What the task may ever hold, and what it holds without being root.
    fn capabilities(&self, add: &[String], drop: &[String]) -> Result<(CapabilitySet, CapabilitySet), DriverError> {
        let allowed = match &self.allow_caps {
            Some(names) => parse_caps(names, CapabilitySet::all())?,
            None => USUAL_CAPS | CapabilitySet::MKNOD,
        };
        let (added, dropped) = (parse_caps(add, allowed)?, parse_caps(drop, CapabilitySet::all())?);
        if let Some((name, _)) = (added - allowed).iter_names().next() {
            let name = name.to_lowercase();
            return Err(invalid("cap_add", &format!("asks for {name}, which the exec plugin's allow_caps lacks")));
        }
        let kept = (USUAL_CAPS & allowed) - dropped;
        Ok((kept | added, (kept & CapabilitySet::NET_BIND_SERVICE) | added))
    }
}

fn parse_caps(names: &[String], all: CapabilitySet) -> Result<CapabilitySet, DriverError> {
    let parse = |name: &String| {
        let upper = name.to_ascii_uppercase();
        let known = if upper == "ALL" { Some(all) } else { CapabilitySet::from_name(upper.trim_start_matches("CAP_")) };
        known.ok_or_else(|| DriverError::Refused(format!("{name:?} is not a capability")))
    };
    names.iter().map(parse).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn names(text: &str) -> Vec<String> {
        text.split_whitespace().map(String::from).collect()
    }

    #[test]
    fn a_task_holds_only_what_it_asks_for_and_the_operator_allows() {
        let ask = |exec: &Exec, add, drop| exec.capabilities(&names(add), &names(drop));
        let usual = Exec::default();
        assert_eq!(ask(&usual, "", ""), Ok((USUAL_CAPS, CapabilitySet::NET_BIND_SERVICE)));
        assert_eq!(ask(&usual, "CAP_CHOWN", "all"), Ok((CapabilitySet::CHOWN, CapabilitySet::CHOWN)));
        assert!(ask(&usual, "net_raw", "").unwrap_err().to_string().contains("net_raw"));
        assert!(ask(&usual, "flying", "").unwrap_err().to_string().contains("flying"));

        let narrow = Exec { allow_caps: Some(names("net_raw")), ..Exec::default() };
        assert_eq!(ask(&narrow, "net_raw", ""), Ok((CapabilitySet::NET_RAW, CapabilitySet::NET_RAW)));
    }
}
