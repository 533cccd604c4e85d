//! Reads a task's `config` block.

use std::collections::BTreeMap;

use troupe_model::Value;

use crate::DriverError;

pub struct Config<'a>(&'a BTreeMap<String, Value>);

impl<'a> Config<'a> {
    /// Refuses any key that is not `known`.
    pub fn new(values: &'a BTreeMap<String, Value>, known: &[&str]) -> Result<Self, DriverError> {
        match values.keys().find(|key| !known.contains(&key.as_str())) {
            Some(key) => Err(invalid(key, &format!("is not supported; the driver takes {}", known.join(", ")))),
            None => Ok(Self(values)),
        }
    }

    /// `command` followed by `args`.
    pub fn command(&self) -> Result<Vec<String>, DriverError> {
        let program = self.text("command")?.ok_or_else(|| invalid("command", "is required"))?;
        Ok([vec![program], self.list("args")?].concat())
    }

    /// An empty text counts as absent.
    pub fn text(&self, key: &str) -> Result<Option<String>, DriverError> {
        match self.0.get(key) {
            None | Some(Value::Null) => Ok(None),
            Some(value) => Ok(Some(scalar(key, value)?).filter(|text| !text.is_empty())),
        }
    }

    pub fn list(&self, key: &str) -> Result<Vec<String>, DriverError> {
        match self.0.get(key) {
            None | Some(Value::Null) => Ok(Vec::new()),
            Some(Value::List(items)) => items.iter().map(|item| scalar(key, item)).collect(),
            Some(_) => Err(invalid(key, "must be a list")),
        }
    }

    pub fn work_dir(&self) -> Result<Option<String>, DriverError> {
        match self.text("work_dir")? {
            Some(path) if !path.starts_with('/') => Err(invalid("work_dir", "must be an absolute path")),
            path => Ok(path),
        }
    }
}

fn scalar(key: &str, value: &Value) -> Result<String, DriverError> {
    match value {
        Value::String(text) => Ok(text.clone()),
        Value::Int(number) => Ok(number.to_string()),
        Value::Float(number) => Ok(number.to_string()),
        Value::Bool(flag) => Ok(flag.to_string()),
        _ => Err(invalid(key, "must hold text")),
    }
}

pub fn invalid(key: &str, why: &str) -> DriverError {
    DriverError::Refused(format!("config.{key} {why}"))
}
