//! `raw_exec`: a process on the host, with no isolation.

use troupe_wire::keeper::Launch;

use crate::config::{Config, invalid};
use crate::process::{Launcher, plain_launch};
use crate::{DeniedIds, DriverError, RunSpec, Signal, Traits};

/// The operator's settings for `raw_exec`.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct RawExec {
    pub enabled: bool,
    /// Variables that no task gets. `*` stands for any text.
    pub denied_envvars: Vec<String>,
    pub denied: DeniedIds,
}

impl Launcher for RawExec {
    const TRAITS: Traits = Traits { name: "raw_exec", own_root: false, own_env: false, stop_signal: Signal::SIGINT };

    fn health(&self) -> Result<(), DriverError> {
        if self.enabled { Ok(()) } else { Err(DriverError::Refused("disabled".to_owned())) }
    }

    fn launch(&self, spec: &RunSpec) -> Result<Launch, DriverError> {
        if !spec.volumes.is_empty() {
            return Err(DriverError::Refused("the raw_exec driver cannot mount volumes".to_owned()));
        }
        let config = Config::new(&spec.config, &["command", "args", "work_dir", "oom_score_adj", "denied_envvars"])?;
        let oom_score_adj = config.text("oom_score_adj")?.map_or(Ok(0), |text| text.parse::<u16>());
        let mut launch = Launch {
            command: config.command()?,
            work_dir: config.work_dir()?.map_or_else(|| spec.task_folder.clone(), Into::into),
            oom_score_adj: match oom_score_adj {
                Ok(score @ ..=1000) => score.into(),
                _ => return Err(invalid("oom_score_adj", "must be from 0 to 1000")),
            },
            denied: self.denied.clone(),
            ..plain_launch(spec)
        };
        let denied = [config.list("denied_envvars")?, self.denied_envvars.clone()].concat();
        launch.env.retain(|name, _| !denied.iter().any(|pattern| matches(pattern, name)));
        Ok(launch)
    }
}

fn matches(pattern: &str, name: &str) -> bool {
    let Some((head, tail)) = pattern.rsplit_once('*') else { return pattern == name };
    let mut parts = head.split('*');
    let middle = name.strip_suffix(tail).and_then(|rest| rest.strip_prefix(parts.next()?));
    middle.and_then(|rest| parts.try_fold(rest, |rest, part| Some(rest.split_once(part)?.1))).is_some()
}

#[cfg(test)]
mod tests {
    use troupe_model::Value;

    use super::*;

    fn launch(config: &str) -> Result<Launch, String> {
        let config = config.split(' ').filter_map(|pair| pair.split_once('='));
        let spec = RunSpec {
            config: config.map(|(key, value)| (key.to_owned(), Value::String(value.to_owned()))).collect(),
            env: ["AWS_KEY", "A_TOKEN_B", "TOKEN", "PATH"].map(|name| (name.to_owned(), String::new())).into(),
            ..RunSpec::default()
        };
        let denied_envvars = ["AWS_*", "*_TOKEN_*", "TOKE"].map(String::from).into();
        RawExec { enabled: true, denied_envvars, ..RawExec::default() }.launch(&spec).map_err(|why| why.to_string())
    }

    #[test]
    fn denied_variables_are_left_out() {
        assert!(launch("command=true").unwrap().env.keys().eq(["PATH", "TOKEN"]));
    }

    #[test]
    fn a_bad_config_names_its_key() {
        for (config, key) in [
            ("", "command"),
            ("command=true image=redis", "image"),
            ("command=true args=one", "args"),
            ("command=true work_dir=local", "work_dir"),
            ("command=true oom_score_adj=-5", "oom_score_adj"),
        ] {
            assert!(launch(config).unwrap_err().starts_with(&format!("config.{key} ")), "{config}");
        }
    }
}
