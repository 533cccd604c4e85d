//! Takes typed settings out of the merged tree, and accounts for whatever nobody takes.

use std::collections::BTreeMap;
use std::fmt::{Debug, Display};
use std::str::FromStr;

use config::{Value, ValueKind};

use crate::layers::{Table, join};
use crate::unsupported::{self, Verdict};

#[derive(Default)]
pub(crate) struct Findings {
    /// Whether host names may be looked up. Checking a file sends nothing anywhere.
    pub uses_dns: bool,
    /// The config is malformed.
    pub errors: Vec<String>,
    /// The config is well-formed, but an agent must not start with it here.
    pub refusals: Vec<String>,
    pub notices: Vec<String>,
    /// What each setting came to, for telling what a reload changes.
    pub values: BTreeMap<String, String>,
}

/// One block of the config. Reading never fails: it notes the problem and goes on, so that all are found at once.
pub(crate) struct Section<'a> {
    path: String,
    origin: Option<String>,
    entries: Table,
    /// The keys asked for, with the place of those that were set.
    asked: BTreeMap<String, Option<String>>,
    findings: &'a mut Findings,
}

impl<'a> Section<'a> {
    pub fn read_root<T>(entries: Table, findings: &'a mut Findings, read: impl FnOnce(&mut Section) -> T) -> T {
        Self { path: String::new(), origin: None, entries, asked: BTreeMap::new(), findings }.read(read)
    }

    fn read<T>(mut self, read: impl FnOnce(&mut Section) -> T) -> T {
        let result = read(&mut self);
        self.account_for_the_rest();
        result
    }

    fn take(&mut self, key: &str) -> Option<Value> {
        let value = self.entries.remove(key);
        self.asked.insert(key.to_owned(), value.as_ref().and_then(Value::origin).map(str::to_owned));
        value
    }

    fn convert<T: Setting>(&mut self, key: &str, default: Option<T>) -> Option<T> {
        let given = self.take(key).and_then(|value| T::from_value(value).map_err(|why| self.error(key, why)).ok());
        let value = given.or(default)?;
        self.findings.values.insert(join(&self.path, key), format!("{value:?}"));
        Some(value)
    }

    pub fn get<T: Setting>(&mut self, key: &str) -> Option<T> {
        self.convert(key, None)
    }

    pub fn or<T: Setting>(&mut self, key: &str, default: T) -> T {
        self.convert(key, Some(default)).expect("there is a default")
    }

    pub fn or_default<T: Setting + Default>(&mut self, key: &str) -> T {
        self.or(key, T::default())
    }

    /// For settings where zero, as in Nomad, asks for the default.
    pub fn nonzero<T: Setting + Default + PartialEq + Copy>(&mut self, key: &str, default: T) -> T {
        Some(self.or(key, default)).filter(|value| *value != T::default()).unwrap_or(default)
    }

    /// Reads a nested block, which is empty if it was not written.
    pub fn block<T>(&mut self, key: &str, read: impl FnOnce(&mut Section) -> T) -> T {
        let entries = match self.take(key).map(|value| value.kind) {
            Some(ValueKind::Table(entries)) => entries,
            None => Table::new(),
            Some(_) => {
                self.error(key, "must be a block");
                Table::new()
            }
        };
        let (path, origin) = (join(&self.path, key), self.asked[key].clone());
        Section { path, origin, entries, asked: BTreeMap::new(), findings: self.findings }.read(read)
    }

    /// Reads every `key "label" { … }`.
    pub fn labelled<T>(&mut self, key: &str, mut read: impl FnMut(&mut Section) -> T) -> BTreeMap<String, T> {
        self.block(key, |all| {
            all.keys().into_iter().map(|label| (label.clone(), all.block(&label, &mut read))).collect()
        })
    }

    /// Whether `key` is set and has not been read yet.
    pub fn has(&self, key: &str) -> bool {
        self.entries.contains_key(key)
    }

    pub fn uses_dns(&self) -> bool {
        self.findings.uses_dns
    }

    fn keys(&self) -> Vec<String> {
        let mut keys: Vec<_> = self.entries.keys().cloned().collect();
        keys.sort();
        keys
    }

    fn about(&self, key: &str, what: impl Display) -> String {
        let origin = self.asked.get(key).and_then(Option::as_ref).or(self.origin.as_ref());
        let place = origin.map(|origin| format!("{origin}: ")).unwrap_or_default();
        format!("{place}{}: {what}", join(&self.path, key))
    }

    pub fn error(&mut self, key: &str, why: impl Display) {
        self.findings.errors.push(self.about(key, why));
    }

    pub fn refuse(&mut self, key: &str, why: impl Display) {
        self.findings.refusals.push(self.about(key, why));
    }

    pub fn notice(&mut self, key: &str, what: impl Display) {
        self.findings.notices.push(self.about(key, what));
    }

    fn account_for_the_rest(&mut self) {
        let known = unsupported::within(&self.path);
        let mut idle: BTreeMap<&str, Vec<String>> = BTreeMap::new();
        for key in self.keys() {
            let Some(entry) = known.iter().find(|entry| entry.covers(&key)) else {
                if unsupported::has_block(&join(&self.path, &key)) {
                    self.block(&key, |_| ());
                } else {
                    self.unknown(&key, &known);
                }
                continue;
            };
            let setting = join(&self.path, &key);
            match entry.verdict {
                _ if !self.take(&key).is_some_and(|value| unsupported::is_asked_for(&setting, &value)) => {}
                Verdict::Refused => self.refuse(&key, entry.reason),
                Verdict::Notice => idle.entry(entry.reason).or_default().push(key),
            }
        }
        for (reason, keys) in idle {
            let others = if keys.len() > 1 { format!(" (likewise {})", keys[1..].join(", ")) } else { String::new() };
            self.notice(&keys[0], format!("has no effect{others}: {reason}"));
        }
    }

    fn unknown(&mut self, key: &str, known: &[&unsupported::Entry]) {
        let names = self.asked.keys().map(String::as_str).chain(known.iter().flat_map(|entry| entry.keys()));
        let others = names.chain(unsupported::blocks_within(&self.path)).filter(|name| *name != key);
        let hint =
            troupe_model::closest(key, others).map(|name| format!("; did you mean `{name}`?")).unwrap_or_default();
        self.take(key);
        self.error(key, format!("there is no such setting{hint}"));
    }
}

/// A type that a setting can have. As in Nomad, `"1"` is a number and `1` is text where those are wanted.
pub(crate) trait Setting: Debug + Sized {
    fn from_value(value: Value) -> Result<Self, String>;
}

impl Setting for bool {
    fn from_value(value: Value) -> Result<Self, String> {
        value.into_bool().map_err(|_| "must be true or false".into())
    }
}

/// Reads a single value through its type's `FromStr`.
pub(crate) fn parsed<T: FromStr<Err: Display>>(value: Value) -> Result<T, String> {
    let text = value.into_string().map_err(|_| "must be a single value, not a list or a block")?;
    text.parse().map_err(|why: T::Err| why.to_string())
}

macro_rules! whole_numbers {
    ($($kind:ty),*) => {$(
        impl Setting for $kind {
            fn from_value(value: Value) -> Result<Self, String> {
                parsed(value).map_err(|_| format!("must be a whole number from 0 to {}", <$kind>::MAX))
            }
        }
    )*};
}
whole_numbers!(u16, u32, u64);

macro_rules! settings_from_text {
    ($($kind:ty),*) => {$(
        impl $crate::section::Setting for $kind {
            fn from_value(value: config::Value) -> Result<Self, String> {
                $crate::section::parsed(value)
            }
        }
    )*};
}
pub(crate) use settings_from_text;
settings_from_text!(String, f64, std::path::PathBuf, troupe_model::SchedulerAlgorithm);

impl Setting for troupe_model::Duration {
    fn from_value(value: Value) -> Result<Self, String> {
        Some(parsed(value)?).filter(|length| *length >= Self::ZERO).ok_or_else(|| "must not be negative".into())
    }
}

impl<T: Setting> Setting for Vec<T> {
    fn from_value(value: Value) -> Result<Self, String> {
        value.into_array().map_err(|_| "must be a list")?.into_iter().map(T::from_value).collect()
    }
}

impl<T: Setting> Setting for BTreeMap<String, T> {
    fn from_value(value: Value) -> Result<Self, String> {
        let entry = |(key, value): (String, Value)| match T::from_value(value) {
            Ok(value) => Ok((key, value)),
            Err(why) => Err(format!("`{key}` {why}")),
        };
        value.into_table().map_err(|_| "must be a block")?.into_iter().map(entry).collect()
    }
}
