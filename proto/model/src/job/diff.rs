//! How two versions of a job differ, in the shape that `job plan` and `job history` show.
//!
//! It compares the versions' JSON, so a new setting shows up without being named here.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;
use serde_json::{Map, Value};

use super::Job;

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize)]
pub enum Change {
    #[default]
    None,
    Added,
    Deleted,
    Edited,
}

/// A job, a group, a task or a block.
#[derive(Debug, Clone, Default, PartialEq, Serialize)]
#[serde(rename_all = "PascalCase")]
pub struct Diff {
    #[serde(rename = "Type")]
    pub change: Change,
    /// Only the job has one.
    #[serde(rename = "ID", skip_serializing_if = "String::is_empty")]
    pub id: String,
    pub name: String,
    pub fields: Vec<FieldDiff>,
    pub objects: Vec<Diff>,
    #[serde(rename = "TaskGroups", skip_serializing_if = "Vec::is_empty")]
    pub groups: Vec<Diff>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub tasks: Vec<Diff>,
    /// What a plan would do to a task.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub annotations: Vec<&'static str>,
    /// What a plan would do to a group's allocations.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub updates: BTreeMap<&'static str, u32>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize)]
#[serde(rename_all = "PascalCase")]
pub struct FieldDiff {
    #[serde(rename = "Type")]
    pub change: Change,
    pub name: String,
    pub old: String,
    pub new: String,
    pub annotations: Vec<&'static str>,
}

/// Keys that say nothing of what a job does, or that are compared apart.
const LEFT_OUT: [&str; 7] = ["ID", "Version", "SubmitTime", "CreateIndex", "JobModifyIndex", "TaskGroups", "Tasks"];

/// Maps of strings, whose entries are fields such as `Env[HOME]`.
const STRING_MAPS: [&str; 5] = ["Env", "Meta", "CanaryMeta", "GetterOptions", "GetterHeaders"];

/// Free-form data, and lists whose order counts: blocks whose fields are paths such as `args[0]`.
const BY_PATH: [&str; 4] = ["Config", "Policy", "Header", "Args"];

/// The keys that tell a block from others of its kind.
const NAMING_KEYS: [&str; 8] = ["Name", "Label", "DestPath", "GetterSource", "Volume", "Attribute", "Value", "Mode"];

impl Job {
    /// How this version differs from an earlier one, or from nothing.
    pub fn diff_from(&self, old: Option<&Job>) -> Diff {
        let [old, new] = [old, Some(self)].map(|job| serde_json::to_value(job).expect("a job is valid JSON"));
        Diff { id: self.id.clone(), name: String::new(), ..part(&old, &new) }
    }
}

/// A job, a group or a task. It lists only the fields that changed, but all its groups or tasks.
fn part(old: &Value, new: &Value) -> Diff {
    let inner = |key: &str| {
        let by_name =
            |side: &Value| -> Map<_, _> { items(&side[key]).map(|it| (text(&it["Name"]), it.clone())).collect() };
        pairs(&by_name(old).into(), &by_name(new).into()).map(|(_, old, new)| part(old, new)).collect()
    };
    let name = text(if new.is_null() { &old["Name"] } else { &new["Name"] });
    let mut diff = Diff { groups: inner("TaskGroups"), tasks: inner("Tasks"), ..contents(&name, old, new) };
    diff.fields.retain(|field| field.change != Change::None);
    classify(diff, old, new)
}

fn contents(name: &str, old: &Value, new: &Value) -> Diff {
    let mut diff = Diff { name: name.to_owned(), ..Diff::default() };
    for (key, old, new) in pairs(old, new).filter(|(key, ..)| !LEFT_OUT.contains(key)) {
        let sample = if new.is_null() || new.as_array().is_some_and(Vec::is_empty) { old } else { new };
        match sample {
            _ if STRING_MAPS.contains(&key) => {
                diff.fields.extend(pairs(old, new).map(|(name, old, new)| field(format!("{key}[{name}]"), old, new)));
            }
            _ if BY_PATH.contains(&key) => diff.objects.push(by_path(key, old, new)),
            Value::Object(_) if key == "Volumes" => {
                diff.objects.extend(pairs(old, new).map(|(_, old, new)| block("Volume", old, new)));
            }
            Value::Object(_) => diff.objects.push(block(key, old, new)),
            Value::Array(_) if sample[0].is_object() => diff.objects.extend(blocks(singular(key), old, new)),
            Value::Array(_) => diff.objects.push(words(key, old, new)),
            Value::Null => {}
            _ => diff.fields.push(field(key.to_owned(), old, new)),
        }
    }
    diff.objects.retain(|object| object.change != Change::None);
    diff
}

/// A block shows its unchanged fields too, to say which of its kind it is.
fn block(name: &str, old: &Value, new: &Value) -> Diff {
    classify(contents(name, old, new), old, new)
}

fn classify(mut diff: Diff, old: &Value, new: &Value) -> Diff {
    let inner = diff.objects.iter().chain(&diff.groups).chain(&diff.tasks).map(|inner| inner.change);
    let is_edited = diff.fields.iter().map(|field| field.change).chain(inner).any(|change| change != Change::None);
    diff.change = match (is_absent(old), is_absent(new)) {
        (true, false) => Change::Added,
        (false, true) => Change::Deleted,
        _ if is_edited => Change::Edited,
        _ => Change::None,
    };
    if diff.change != Change::Edited {
        diff.fields.retain(|field| field.change != Change::None);
    }
    diff
}

fn field(name: String, old: &Value, new: &Value) -> FieldDiff {
    let (old, new, appears) = (text(old), text(new), old.is_null() != new.is_null() && name.ends_with(']'));
    let change = match (old.is_empty(), new.is_empty()) {
        _ if old == new && !appears => Change::None,
        (true, false) => Change::Added,
        (false, true) => Change::Deleted,
        _ => Change::Edited,
    };
    FieldDiff { change, name, old, new, annotations: Vec::new() }
}

/// Blocks that are on both sides are left out. Of the rest, those with the same name count as edited.
fn blocks(name: &str, old: &Value, new: &Value) -> Vec<Diff> {
    let only_in = |side: &'_ Value, other: &Value| {
        let others: BTreeSet<_> = items(other).map(Value::to_string).collect();
        let mut by_name = BTreeMap::<_, Vec<_>>::new();
        for item in items(side).filter(|item| !others.contains(&item.to_string())) {
            let name = NAMING_KEYS.iter().find_map(|key| item.get(key)).unwrap_or(item);
            by_name.entry(text(name)).or_default().push(item.clone());
        }
        Value::from_iter(by_name)
    };
    let same_name = |(_, old, new): (_, &Value, &Value)| -> Vec<_> {
        (0..items(old).len().max(items(new).len())).map(|index| block(name, &old[index], &new[index])).collect()
    };
    pairs(&only_in(old, new), &only_in(new, old)).flat_map(same_name).collect()
}

/// A list whose order does not count, such as a service's tags.
fn words(name: &str, old: &Value, new: &Value) -> Diff {
    let [old, new] = [old, new].map(|side| Value::from_iter(items(side).map(|word| (text(word), word.clone()))));
    let fields = pairs(&old, &new).map(|(_, old, new)| field(name.to_owned(), old, new)).collect();
    classify(Diff { name: name.to_owned(), fields, ..Diff::default() }, &old, &new)
}

fn by_path(name: &str, old: &Value, new: &Value) -> Diff {
    let [old, new] = [old, new].map(|side| {
        let mut leaves = Map::new();
        flatten(if side.is_array() { name } else { "" }, side, &mut leaves);
        Value::from(leaves)
    });
    let fields = pairs(&old, &new).map(|(path, old, new)| field(path.to_owned(), old, new)).collect();
    classify(Diff { name: name.to_owned(), fields, ..Diff::default() }, &old, &new)
}

fn flatten(path: &str, value: &Value, leaves: &mut Map<String, Value>) {
    let below = |step: &str| if path.is_empty() { step.to_owned() } else { format!("{path}[{step}]") };
    match value {
        Value::Null => {}
        Value::Array(items) => (0..).zip(items).for_each(|(at, item)| flatten(&below(&at.to_string()), item, leaves)),
        Value::Object(entries) => entries.iter().for_each(|(key, item)| flatten(&below(key), item, leaves)),
        leaf => drop(leaves.insert(path.to_owned(), leaf.clone())),
    }
}

fn singular(key: &str) -> &str {
    match key {
        "Affinities" => "Affinity",
        "ReservedPorts" => "Static Port",
        "DynamicPorts" => "Dynamic Port",
        _ => key.strip_suffix('s').unwrap_or(key),
    }
}

/// Each key of either object, in order, with its value on both sides.
fn pairs<'a>(old: &'a Value, new: &'a Value) -> impl Iterator<Item = (&'a str, &'a Value, &'a Value)> {
    let keys: BTreeSet<_> = [old, new].into_iter().filter_map(Value::as_object).flat_map(Map::keys).collect();
    keys.into_iter().map(move |key| (key.as_str(), &old[key], &new[key]))
}

fn items(list: &Value) -> std::slice::Iter<'_, Value> {
    list.as_array().map(|items| items.iter()).unwrap_or_default()
}

fn is_absent(block: &Value) -> bool {
    block.as_object().is_none_or(Map::is_empty)
}

fn text(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::String(text) => text.clone(),
        other => other.to_string(),
    }
}
