//! What is put into a task's folder before it starts.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::{Duration, named, stored};

/// A file that is rendered for a task, and kept up to date.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub struct Template {
    /// The template's text. Exactly one of this and `source` is set.
    #[serde(rename = "EmbeddedTmpl")]
    pub data: String,
    #[serde(rename = "SourcePath")]
    pub source: String,
    #[serde(rename = "DestPath")]
    pub destination: String,
    pub change_mode: ChangeMode,
    pub change_signal: String,
    pub change_script: Option<ChangeScript>,
    pub once: bool,
    pub splay: Duration,
    /// In octal: see [`Template::mode`].
    pub perms: String,
    pub uid: Option<u32>,
    pub gid: Option<u32>,
    #[serde(rename = "LeftDelim")]
    pub left_delimiter: String,
    #[serde(rename = "RightDelim")]
    pub right_delimiter: String,
    /// Whether the result is read into the task's environment.
    #[serde(rename = "Envvars")]
    pub env: bool,
    pub wait: Option<Wait>,
    #[serde(rename = "ErrMissingKey")]
    pub error_on_missing_key: bool,
}

stored!(Template {
    1: data,
    2: source,
    3: destination,
    4: change_mode,
    5: change_signal,
    6: change_script,
    7: once,
    8: splay,
    9: perms,
    10: uid,
    11: gid,
    12: left_delimiter,
    13: right_delimiter,
    14: env,
    15: wait,
    16: error_on_missing_key,
});

impl Default for Template {
    fn default() -> Self {
        Self {
            data: String::new(),
            source: String::new(),
            destination: String::new(),
            change_mode: ChangeMode::default(),
            change_signal: String::new(),
            change_script: None,
            once: false,
            splay: Duration::seconds(5),
            perms: "0644".into(),
            uid: None,
            gid: None,
            left_delimiter: "{{".into(),
            right_delimiter: "}}".into(),
            env: false,
            wait: None,
            error_on_missing_key: false,
        }
    }
}

impl Template {
    /// The file mode that `perms` spells, which it does in every valid job.
    pub fn mode(&self) -> Option<u32> {
        u32::from_str_radix(&self.perms, 8).ok().filter(|mode| *mode <= 0o7777)
    }
}

named! {
    /// What happens to a task when one of its templates changes.
    pub enum ChangeMode {
        1: Restart = "restart",
        2: Noop = "noop",
        3: Signal = "signal",
        4: Script = "script",
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub struct ChangeScript {
    pub command: String,
    pub args: Vec<String>,
    pub timeout: Duration,
    pub fail_on_error: bool,
}

stored!(ChangeScript { 1: command, 2: args, 3: timeout, 4: fail_on_error });

impl Default for ChangeScript {
    fn default() -> Self {
        Self { command: String::new(), args: Vec::new(), timeout: Duration::seconds(5), fail_on_error: false }
    }
}

/// How long a template's data must be quiet before it is rendered again, and the longest that this may delay it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub struct Wait {
    pub min: Option<Duration>,
    pub max: Option<Duration>,
}

stored!(Wait { 1: min, 2: max });

/// Something that is downloaded for a task.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub struct Artifact {
    #[serde(rename = "GetterSource")]
    pub source: String,
    #[serde(rename = "GetterOptions")]
    pub options: BTreeMap<String, String>,
    #[serde(rename = "GetterHeaders")]
    pub headers: BTreeMap<String, String>,
    #[serde(rename = "GetterMode")]
    pub mode: ArtifactMode,
    #[serde(rename = "GetterInsecure")]
    pub insecure: bool,
    #[serde(rename = "RelativeDest")]
    pub destination: String,
    pub chown: bool,
}

stored!(Artifact { 1: source, 2: options, 3: headers, 4: mode, 5: insecure, 6: destination, 7: chown });

impl Default for Artifact {
    fn default() -> Self {
        Self {
            source: String::new(),
            options: BTreeMap::new(),
            headers: BTreeMap::new(),
            mode: ArtifactMode::default(),
            insecure: false,
            destination: "local/".into(),
            chown: false,
        }
    }
}

named! {
    pub enum ArtifactMode {
        1: Any = "any",
        2: File = "file",
        3: Dir = "dir",
    }
}

/// Where under `local/` a dispatched job's payload is written.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub struct DispatchPayload {
    pub file: String,
}

stored!(DispatchPayload { 1: file });

/// Where a task sees one of its group's volumes.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub struct VolumeMount {
    pub volume: String,
    pub destination: String,
    pub read_only: bool,
    pub propagation_mode: Propagation,
}

stored!(VolumeMount { 1: volume, 2: destination, 3: read_only, 4: propagation_mode });

named! {
    pub enum Propagation {
        1: Private = "private",
        2: HostToTask = "host-to-task",
        3: Bidirectional = "bidirectional",
    }
}
