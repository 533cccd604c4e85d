//! The `plugin` blocks of the built-in drivers.

use serde::Serialize;
use troupe_model::docker::Plugin;

use super::values::Ranges;
use super::{Options, docker};
use crate::section::{Section, settings_from_text};

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "PascalCase")]
pub struct Plugins {
    pub raw_exec: RawExecConfig,
    pub exec: ExecConfig,
    /// Skipped because the options of a log driver may hold a token.
    #[serde(skip)]
    pub docker: Plugin,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "PascalCase")]
pub struct RawExecConfig {
    pub enabled: bool,
    pub denied_host_uids: Ranges,
    pub denied_host_gids: Ranges,
    /// Names, in which `*` stands for anything.
    pub denied_envvars: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "PascalCase")]
pub struct ExecConfig {
    pub default_pid_mode: NamespaceMode,
    pub default_ipc_mode: NamespaceMode,
    /// The capabilities that a task may have. `None` asks for the driver's default.
    pub allow_caps: Option<Vec<String>>,
    pub denied_host_uids: Ranges,
    pub denied_host_gids: Ranges,
}

troupe_model::named! {
    /// Whether a task gets a kernel namespace of its own.
    pub enum NamespaceMode { 1: Private = "private", 2: Host = "host" }
}
settings_from_text!(NamespaceMode);

impl Plugins {
    /// The client's options hold an older spelling of some settings.
    pub(super) fn read(plugins: &mut Section, older: &Options) -> Self {
        Self {
            raw_exec: config_of(plugins, "raw_exec", |config| RawExecConfig {
                enabled: config.or("enabled", older.raw_exec_enabled),
                denied_host_uids: config.or_default("denied_host_uids"),
                denied_host_gids: config.or_default("denied_host_gids"),
                denied_envvars: config.or_default("denied_envvars"),
            }),
            docker: config_of(plugins, "docker", |config| docker::read(config, older.docker.clone())),
            exec: config_of(plugins, "exec", |config| ExecConfig {
                default_pid_mode: config.or_default("default_pid_mode"),
                default_ipc_mode: config.or_default("default_ipc_mode"),
                allow_caps: config.get("allow_caps"),
                denied_host_uids: config.or_default("denied_host_uids"),
                denied_host_gids: config.or_default("denied_host_gids"),
            }),
        }
    }
}

fn config_of<T>(plugins: &mut Section, name: &str, read: impl FnOnce(&mut Section) -> T) -> T {
    plugins.block(name, |plugin| plugin.block("config", read))
}
