use super::Findings;
use crate::job::{Task, unsupported};
use crate::{Value, closest, docker};

#[derive(Clone, Copy)]
enum Shape {
    Text,
    Texts,
    Number,
    /// `private` or `host`.
    Namespace,
}

const RAW_EXEC: &[(&str, Shape)] = &[
    ("command", Shape::Text),
    ("args", Shape::Texts),
    ("work_dir", Shape::Text),
    ("oom_score_adj", Shape::Number),
    ("denied_envvars", Shape::Texts),
];

const EXEC: &[(&str, Shape)] = &[
    ("command", Shape::Text),
    ("args", Shape::Texts),
    ("work_dir", Shape::Text),
    ("pid_mode", Shape::Namespace),
    ("ipc_mode", Shape::Namespace),
    ("cap_add", Shape::Texts),
    ("cap_drop", Shape::Texts),
];

pub(super) fn check(task: &Task, found: &mut Findings) {
    let keys = match task.driver.as_str() {
        "" => return found.error("driver is required"),
        "raw_exec" => RAW_EXEC,
        "exec" => EXEC,
        docker::DRIVER => {
            let errors = docker::Config::read(&task.config, docker::Stage::Submitted).err().unwrap_or_default();
            return errors.iter().for_each(|error| found.error(format_args!("config: {error}")));
        }
        _ => return,
    };
    let has_command = task.config.get("command").is_some_and(|it| *it != Value::Null && it.as_str() != Some(""));
    found.require(has_command, "config: command is required");
    for (key, value) in task.config.iter().filter(|(key, _)| !unsupported::is_cgroup_override(key)) {
        match keys.iter().find(|(name, _)| name == key) {
            Some((_, shape)) => {
                found.require(shape.fits(value), format_args!("config: {key} must be {}", shape.name()))
            }
            None => {
                let meant = closest(key, keys.iter().map(|(name, _)| *name));
                let hint = meant.map(|meant| format!("; did you mean {meant:?}?")).unwrap_or_default();
                found.error(format_args!("config: {} has no setting {key:?}{hint}", task.driver));
            }
        }
    }
}

impl Shape {
    fn fits(self, value: &Value) -> bool {
        // As everywhere in HCL, a number or a boolean will do for text.
        let is_text = |value: &Value| !matches!(value, Value::Null | Value::List(_) | Value::Map(_));
        match (self, value) {
            (_, Value::Null) | (Self::Number, Value::Int(_)) => true,
            (Self::Text, _) => is_text(value),
            (Self::Texts, Value::List(items)) => items.iter().all(is_text),
            (Self::Namespace, Value::String(mode)) => ["", "private", "host"].contains(&mode.as_str()),
            _ => false,
        }
    }

    fn name(self) -> &'static str {
        match self {
            Self::Text => "a string",
            Self::Texts => "a list of strings",
            Self::Number => "a whole number",
            Self::Namespace => "\"private\" or \"host\"",
        }
    }
}
