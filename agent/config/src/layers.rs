//! Turns files and flags into one tree of values, each of which remembers its place.

use std::error::Error;
use std::fs;
use std::path::{Path, PathBuf};

use config::{FileStoredFormat, Format, Map, Source, Value, ValueKind};
use troupe_jobspec::hcl1;

use crate::{AgentFlags, ConfigError};

pub(crate) type Table = Map<String, Value>;

const MAX_FILE_BYTES: u64 = 16 << 20;

/// Lists that later layers add to. Any other list is replaced.
const APPENDED: &[&str] = &["client.servers", "server.retry_join", "server.start_join"];
/// Once a layer has switched one of these on, no later one switches it off.
const STAYS_ON: &[&str] = &["server.enabled", "client.enabled", "acl.enabled", "vault.enabled", "tls.http", "tls.rpc"];
/// A later block with the same label replaces the earlier one whole.
const REPLACED_BY_LABEL: &[&str] = &["client.host_volume", "client.host_network"];
/// Tables of the user's own keys, in which empty text is a value like any other. Elsewhere it means "not set",
/// and never reaches the tree.
const FREE_FORM: &[&str] = &["client.meta", "client.options", "client.chroot_env"];

const DEV: &str = r#"
log_level = "DEBUG"
server { enabled = true, bootstrap_expect = 1 }
client { enabled = true, network_interface = "lo" }
plugin "raw_exec" { config { enabled = true } }
"#;

/// Merges `-dev`, then each `-config` in order, then the other flags.
pub(crate) fn merged(flags: &AgentFlags) -> Result<Table, ConfigError> {
    let mut tree = if flags.dev { parse("-dev", DEV)? } else { Table::new() };
    let mut problems = Vec::new();
    for path in &flags.config {
        for file in files_at(path).map_err(|error| format!("{}: {error}", path.display()))? {
            match read(&file) {
                Ok(layer) => merge(&mut tree, layer, ""),
                Err(problem) => problems.push(problem),
            }
        }
    }
    for (flag, path, value) in flags.given() {
        let origin = format!("-{}", flag.replace('_', "-"));
        let nest = |value, key: &&str| ValueKind::Table([(key.to_string(), Value::new(Some(&origin), value))].into());
        if let ValueKind::Table(layer) = path.iter().rev().fold(value, nest) {
            merge(&mut tree, layer, "");
        }
    }
    if problems.is_empty() { Ok(tree) } else { Err(ConfigError(problems)) }
}

/// The file itself, or a folder's `.hcl` and `.json` files by name, without those that editors leave behind.
fn files_at(path: &Path) -> std::io::Result<Vec<PathBuf>> {
    if !path.metadata()?.is_dir() {
        return Ok(vec![path.to_owned()]);
    }
    let mut files = Vec::new();
    for entry in fs::read_dir(path)? {
        let entry = entry?;
        let name = entry.file_name().to_string_lossy().into_owned();
        if (name.ends_with(".hcl") || name.ends_with(".json")) && !name.starts_with(".#") && !entry.path().is_dir() {
            files.push(entry.path());
        }
    }
    files.sort();
    Ok(files)
}

fn read(file: &Path) -> Result<Table, String> {
    let name = file.display().to_string();
    if file.metadata().is_ok_and(|about| about.len() > MAX_FILE_BYTES) {
        return Err(format!("{name}: a config file may hold at most {} MiB", MAX_FILE_BYTES >> 20));
    }
    parse(&name, &fs::read_to_string(file).map_err(|error| format!("{name}: {error}"))?)
}

fn parse(name: &str, text: &str) -> Result<Table, String> {
    config::File::from_str(text, Hcl1 { file: name.to_owned() }).collect().map_err(|error| error.to_string())
}

#[derive(Clone, Debug)]
struct Hcl1 {
    file: String,
}

impl Format for Hcl1 {
    fn parse(&self, _: Option<&String>, text: &str) -> Result<Table, Box<dyn Error + Send + Sync>> {
        let items = hcl1::parse(text).map_err(|error| format!("{}:{}: {}", self.file, error.line, error.message))?;
        Ok(self.table(items, ""))
    }
}

impl FileStoredFormat for Hcl1 {
    fn file_extensions(&self) -> &'static [&'static str] {
        &["hcl", "json"]
    }
}

impl Hcl1 {
    fn table(&self, items: Vec<hcl1::Item>, path: &str) -> Table {
        let mut table = Table::new();
        for item in items {
            let value = self.value(item.value, &format!("{}:{}", self.file, item.line), &join(path, &item.key));
            merge(&mut table, [(item.key, value)].into(), path);
        }
        table
    }

    fn value(&self, value: hcl1::Value, origin: &String, path: &str) -> Value {
        use hcl1::Value::*;
        let kind = match value {
            Null => ValueKind::Nil,
            Bool(flag) => flag.into(),
            Int(number) => number.into(),
            Float(number) => number.into(),
            String(text) => text.into(),
            Object(items) => ValueKind::Table(self.table(items, path)),
            // JSON may spell a block as a list of objects.
            List(blocks) if !blocks.is_empty() && blocks.iter().all(|block| matches!(block, Object(_))) => {
                let items = blocks.into_iter().flat_map(|block| if let Object(items) = block { items } else { vec![] });
                ValueKind::Table(self.table(items.collect(), path))
            }
            List(values) => ValueKind::Array(values.into_iter().map(|value| self.value(value, origin, path)).collect()),
        };
        Value::new(Some(origin), kind)
    }
}

pub(crate) fn join(path: &str, key: &str) -> String {
    if path.is_empty() { key.to_owned() } else { format!("{path}.{key}") }
}

fn merge(tree: &mut Table, layer: Table, path: &str) {
    for (key, new) in layer {
        let unset = match &new.kind {
            ValueKind::Nil => true,
            ValueKind::String(text) => text.is_empty() && !FREE_FORM.contains(&path),
            _ => false,
        };
        if unset {
            continue;
        }
        let setting = join(path, &key);
        match (tree.get_mut(&key).map(|old| &mut old.kind), &new.kind) {
            (Some(ValueKind::Table(old)), ValueKind::Table(more)) if !REPLACED_BY_LABEL.contains(&path) => {
                merge(old, more.clone(), &setting);
            }
            (Some(ValueKind::Array(old)), ValueKind::Array(more)) if APPENDED.contains(&setting.as_str()) => {
                old.extend_from_slice(more);
            }
            (Some(ValueKind::Boolean(true)), _) if STAYS_ON.contains(&setting.as_str()) => {}
            _ => drop(tree.insert(key, new)),
        }
    }
}
