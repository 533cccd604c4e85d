//! Takes typed values out of a free-form block, and notes all that is wrong with it.

use std::collections::BTreeMap;
use std::str::FromStr;

use crate::{Value, closest};

/// Whether `${…}` has been filled in. Until it has, a value that holds one cannot be judged.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Stage {
    Submitted,
    Interpolated,
}

pub(super) struct Fields<'a> {
    entries: BTreeMap<&'a str, &'a Value>,
    /// Leads to this block, as in `mount.bind_options.`.
    path: String,
    stage: Stage,
    asked: Vec<&'static str>,
    errors: Vec<String>,
}

/// As everywhere in HCL, a number or a boolean will do for text.
fn as_text(value: &Value) -> Option<String> {
    match value {
        Value::String(text) => Some(text.clone()),
        Value::Int(number) => Some(number.to_string()),
        Value::Float(number) => Some(number.to_string()),
        Value::Bool(flag) => Some(flag.to_string()),
        Value::Null | Value::List(_) | Value::Map(_) => None,
    }
}

/// Blocks arrive as a list of maps, and `name = { … }` as one map.
fn as_blocks(value: &Value) -> Option<Vec<&BTreeMap<String, Value>>> {
    match value {
        Value::Map(entries) => Some(vec![entries]),
        Value::List(items) => items.iter().map(as_blocks).collect::<Option<Vec<_>>>().map(|blocks| blocks.concat()),
        _ => None,
    }
}

impl<'a> Fields<'a> {
    pub fn new(entries: impl IntoIterator<Item = (&'a String, &'a Value)>, stage: Stage) -> Self {
        let entries = entries.into_iter().map(|(key, value)| (key.as_str(), value)).collect();
        Self { entries, path: String::new(), stage, asked: Vec::new(), errors: Vec::new() }
    }

    /// The errors, with one for each key that nobody asked for.
    pub fn finish(mut self) -> Vec<String> {
        for key in self.entries.keys() {
            let meant = closest(key, self.asked.iter().copied());
            let hint = meant.map(|meant| format!("; did you mean {meant:?}?")).unwrap_or_default();
            self.errors.push(format!("docker has no setting \"{}{key}\"{hint}", self.path));
        }
        self.errors
    }

    pub fn error(&mut self, key: &str, why: &str) {
        self.errors.push(format!("{}{key} {why}", self.path));
    }

    /// For what does no harm, so that a job which was once accepted goes on running.
    pub fn error_if_submitted(&mut self, key: &str, why: &str) {
        if self.stage == Stage::Submitted {
            self.error(key, why);
        }
    }

    fn take<T: Default>(&mut self, key: &'static str, kind: &str, read: impl FnOnce(&'a Value) -> Option<T>) -> T {
        self.asked.push(key);
        let Some(value) = self.entries.remove(key).filter(|value| **value != Value::Null) else { return T::default() };
        read(value).unwrap_or_else(|| {
            self.error(key, &format!("must be {kind}"));
            T::default()
        })
    }

    fn judge<T>(&mut self, key: &str, kind: &str, text: &str, read: impl FnOnce(&str) -> Option<T>) -> Option<T> {
        let value = read(text);
        if value.is_none() && (self.stage == Stage::Interpolated || !text.contains("${")) {
            self.error(key, &format!("must be {kind}, not {text:?}"));
        }
        value
    }

    /// Here and below, an empty text counts as absent.
    pub fn one<T>(&mut self, key: &'static str, kind: &str, read: impl FnOnce(&str) -> Option<T>) -> Option<T> {
        let text = Some(self.take(key, kind, as_text)).filter(|text| !text.is_empty())?;
        self.judge(key, kind, &text, read)
    }

    pub fn parsed<T: FromStr>(&mut self, key: &'static str, kind: &str) -> Option<T> {
        self.one(key, kind, |text| text.parse().ok())
    }

    pub fn text(&mut self, key: &'static str) -> Option<String> {
        self.parsed(key, "a string")
    }

    pub fn required(&mut self, key: &'static str) -> String {
        let known = self.errors.len();
        let text = self.text(key);
        if text.is_none() && self.errors.len() == known {
            self.error(key, "is required");
        }
        text.unwrap_or_default()
    }

    pub fn choice(&mut self, key: &'static str, choices: &[&str]) -> Option<String> {
        self.one(key, &format!("one of {}", choices.join(", ")), |text| choices.contains(&text).then(|| text.into()))
    }

    pub fn flag(&mut self, key: &'static str) -> bool {
        self.parsed(key, "true or false").unwrap_or(false)
    }

    /// Zero counts as absent.
    pub fn number(&mut self, key: &'static str, most: i64) -> Option<i64> {
        let read = |text: &str| text.parse().ok().filter(|number| (0..=most).contains(number));
        self.one(key, &format!("a whole number from 0 to {most}"), read).filter(|number| *number > 0)
    }

    pub fn texts(&mut self, key: &'static str) -> Vec<String> {
        self.take(key, "a list of strings", |value| match value {
            Value::List(items) => items.iter().map(as_text).collect(),
            _ => None,
        })
    }

    pub fn each<T>(&mut self, key: &'static str, kind: &str, read: impl Fn(&str) -> Option<T>) -> Vec<T> {
        self.texts(key).iter().filter_map(|text| self.judge(key, kind, text, &read)).collect()
    }

    pub fn map(&mut self, key: &'static str) -> BTreeMap<String, String> {
        self.take(key, "a map of strings", |value| {
            as_blocks(value)?.into_iter().flatten().map(|(key, value)| Some((key.clone(), as_text(value)?))).collect()
        })
    }

    pub fn map_of<T>(
        &mut self,
        key: &'static str,
        kind: &str,
        read: impl Fn(&str) -> Option<T>,
    ) -> BTreeMap<String, T> {
        let entries = self.map(key);
        let judge = |(name, text): (String, String)| {
            self.judge(&format!("{key}.{name}"), kind, &text, &read).map(|value| (name, value))
        };
        entries.into_iter().filter_map(judge).collect()
    }

    pub fn blocks<T>(&mut self, key: &'static str, read: impl Fn(&mut Fields<'a>) -> T) -> Vec<T> {
        let blocks = self.take(key, "a block", as_blocks);
        let read = |entries| {
            let mut inner = Fields { path: format!("{}{key}.", self.path), ..Fields::new(entries, self.stage) };
            let value = read(&mut inner);
            self.errors.extend(inner.finish());
            value
        };
        blocks.into_iter().map(read).collect()
    }

    pub fn block<T>(&mut self, key: &'static str, read: impl Fn(&mut Fields<'a>) -> T) -> Option<T> {
        let mut blocks = self.blocks(key, read);
        if blocks.len() > 1 {
            self.error(key, "may be given only once");
        }
        blocks.pop()
    }
}
