//! The functions that ask the world.

use std::collections::BTreeMap;
use std::sync::Arc;

use aws_lc_rs::digest::{SHA256, digest};
use serde_json::Value as Json;
use troupe_model::Timestamp;

use super::time::moment;
use super::{Call, Function, ok};
use crate::Source;
use crate::exec::Outcome;
use crate::value::{Entries, Value};

/// It asks the kernel, and compiles patterns.
const SOCKADDR_STEPS: usize = 20_000;

pub const ALL: &[Function] = &[
    Function("sockaddr", 1..=1, |call| {
        call.run.spend(SOCKADDR_STEPS)?;
        ok(call.run.world.sockaddr(call.text(0)?)?)
    }),
    Function("env", 1..=1, |call| ok(call.run.world.env(call.text(0)?).unwrap_or_default())),
    Function("envOrDefault", 2..=2, |call| ok(call.run.world.env(call.text(0)?).unwrap_or(call.text(1)?.to_owned()))),
    Function("mustEnv", 1..=1, |call| {
        let name = call.text(0)?;
        let value = call.run.world.env(name).filter(|value| !value.is_empty());
        value.map(Value::from).ok_or_else(|| format!("the variable {name} is required, and is empty"))
    }),
    Function("file", 1..=1, |call| {
        let path = call.text(0)?;
        call.run.spend(1000)?;
        call.run.world.file(path).map(Value::from)
    }),
    Function("executeTemplate", 1..=2, |call| {
        call.run.named_template(call.text(0)?, call.args.get(1).cloned().unwrap_or_default()).map(Value::from)
    }),
    Function("nomadVar", 1..=1, variable),
    Function("nomadVarExists", 1..=1, |call| {
        let (path, namespace) = place(call)?;
        ok(!ask(call, Source::Variable { namespace, path })?.is_null())
    }),
    Function("nomadVarList", 0..=1, |call| variables(call, false)),
    Function("nomadVarListSafe", 0..=1, |call| variables(call, true)),
    Function("nomadService", 1..=3, service),
    Function("nomadServices", 0..=0, |call| {
        let namespace = call.run.world.namespace().to_owned();
        let named = |it: &Json| Value::record([("Name", text(it, "ServiceName")), ("Tags", tags(it))]);
        Ok(items(&ask(call, Source::Services { namespace })?[0]["Services"]).map(named).collect())
    }),
    Function("byTag", 1..=1, |call| {
        let mut by_tag: BTreeMap<String, Vec<Value>> = BTreeMap::new();
        for service in call.list(0)? {
            let Value::Object(object) = service else { return call.wrong(0, "a list of services") };
            if let Some(Value::List(tags)) = object.fields.get("Tags") {
                tags.iter().for_each(|tag| by_tag.entry(tag.to_string()).or_default().push(service.clone()));
            }
        }
        Ok(by_tag.into_iter().map(|(tag, services)| (tag, services.into_iter().collect())).collect())
    }),
];

/// Null while it is not known, so that one rendering finds as much as it can of what it lacks.
pub(super) fn ask(call: &mut Call, source: Source) -> Outcome<Arc<Json>> {
    let Some(data) = call.run.world.data(&source) else {
        // Each is a connection to a server.
        call.run.spend(10_000)?;
        call.run.lacking.insert(source);
        return Ok(Arc::default());
    };
    call.afford_items(4 * (items(&data).count() + data["Items"].as_object().map_or(0, serde_json::Map::len)))?;
    Ok(data)
}

pub(super) fn items(list: &Json) -> impl Iterator<Item = &Json> {
    list.as_array().into_iter().flatten()
}

pub(super) fn text(record: &Json, field: &str) -> Value {
    record[field].as_str().unwrap_or_default().into()
}

pub(super) fn number(record: &Json, field: &str) -> i64 {
    record[field].as_i64().unwrap_or_default()
}

pub(super) fn tags(service: &Json) -> Value {
    let mut tags: Vec<&str> = items(&service["Tags"]).filter_map(Json::as_str).collect();
    tags.sort_unstable();
    tags.into_iter().collect()
}

/// Reads `path` or `path@namespace`.
fn place(call: &Call) -> Outcome<(String, String)> {
    let given = call.text_or(0, "")?;
    let (path, namespace) = given.split_once('@').unwrap_or((given, call.run.world.namespace()));
    Ok((path.trim_start_matches('/').to_owned(), namespace.to_owned()))
}

fn metadata(variable: &Json) -> Value {
    Value::object(
        text(variable, "Path"),
        [
            ("Namespace", text(variable, "Namespace")),
            ("Path", text(variable, "Path")),
            ("CreateIndex", number(variable, "CreateIndex").into()),
            ("ModifyIndex", number(variable, "ModifyIndex").into()),
            ("CreateTime", moment(Timestamp(number(variable, "CreateTime")))),
            ("ModifyTime", moment(Timestamp(number(variable, "ModifyTime")))),
        ],
    )
}

fn variable(call: &mut Call) -> Outcome {
    let (path, namespace) = place(call)?;
    let source = Source::Variable { namespace, path };
    let data = ask(call, source.clone())?;
    let Some(stored) = data["Items"].as_object() else {
        call.run.lacking.insert(source);
        return Ok(Value::Nil);
    };
    let about = metadata(&data);
    let item = |key: &str, value: &str| {
        Value::object(value, [("Key", key.into()), ("Value", value.into()), ("Metadata", about.clone())])
    };
    let pairs: BTreeMap<&str, &str> =
        stored.iter().map(|(key, value)| (&**key, value.as_str().unwrap_or_default())).collect();
    let entries: Entries = pairs.iter().map(|(key, value)| (key.to_string(), item(key, value))).collect();
    Ok(Value::object(
        entries,
        [
            ("", item("", "")),
            ("Keys", pairs.keys().copied().collect()),
            ("Values", pairs.values().copied().collect()),
            (
                "Tuples",
                pairs
                    .iter()
                    .map(|(key, value)| Value::record([("K", (*key).into()), ("V", (*value).into())]))
                    .collect(),
            ),
            ("ItemsMap", pairs.iter().map(|(key, value)| (key.to_string(), (*value).into())).collect()),
            ("Metadata", about.clone()),
        ],
    ))
}

/// A list that `must_have_some` is waited for while it is empty.
fn variables(call: &mut Call, must_have_some: bool) -> Outcome {
    let (prefix, namespace) = place(call)?;
    let source = Source::Variables { namespace, prefix };
    let listed: Value = items(&*ask(call, source.clone())?).map(metadata).collect();
    call.run.lacking.extend((must_have_some && !listed.is_true()).then_some(source));
    Ok(listed)
}

/// `nomadService "tag.name"`, or `nomadService COUNT KEY "tag.name"` for the few that rank first for that key.
fn service(call: &mut Call) -> Outcome {
    let query = call.text(call.last())?;
    let (tag, name) = query.rsplit_once('.').map_or((None, query), |(tag, name)| (Some(tag), name));
    if name.is_empty() || call.args.len() == 2 {
        return Err("give a service's name, alone or after a count and a key".to_owned());
    }
    let data = ask(call, Source::Service { namespace: call.run.world.namespace().to_owned(), name: name.to_owned() })?;
    let has_tag = |entry: &&Json| tag.is_none_or(|tag| items(&entry["Tags"]).any(|it| it == tag));
    let mut entries: Vec<&Json> = items(&data).filter(has_tag).collect();
    if call.args.len() == 3 {
        // Each key ranks the instances its own way, so its choice moves only when one of the chosen goes.
        let key = call.text(1)?;
        entries
            .sort_by_cached_key(|entry| digest(&SHA256, format!("{key}{}", entry["ID"]).as_bytes()).as_ref().to_vec());
        entries.truncate(call.count(0)?);
    }
    entries.sort_by_key(|entry| entry["ID"].as_str());
    let instance = |entry: &Json| {
        Value::record([
            ("ID", text(entry, "ID")),
            ("Name", text(entry, "ServiceName")),
            ("Node", text(entry, "NodeID")),
            ("Address", text(entry, "Address")),
            ("Port", number(entry, "Port").into()),
            ("Datacenter", text(entry, "Datacenter")),
            ("Tags", tags(entry)),
            ("JobID", text(entry, "JobID")),
            ("AllocID", text(entry, "AllocID")),
        ])
    };
    Ok(entries.into_iter().map(instance).collect())
}
