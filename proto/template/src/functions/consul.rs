//! The functions that ask Consul, and those that rearrange its answers.

use std::collections::BTreeMap;
use std::sync::Arc;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::Value as Json;

use super::world::{ask, items, number, tags, text};
use super::{Call, Function, ok};
use crate::exec::Outcome;
use crate::value::{Entries, Value};
use crate::{ConsulQuery, ConsulSubject as Subject, Source};

pub const ALL: &[Function] = &[
    Function("key", 1..=1, |call| {
        let (source, value) = key(call)?;
        call.run.lacking.extend(value.is_none().then_some(source));
        ok(value.unwrap_or_default())
    }),
    Function("keyExists", 1..=1, |call| ok(key(call)?.1.is_some())),
    Function("keyOrDefault", 2..=2, |call| {
        ok(key(call)?.1.filter(|value| !value.is_empty()).unwrap_or(call.text(1)?.to_owned()))
    }),
    Function("ls", 1..=1, |call| pairs(call, is_top_level).map(|(_, pairs)| pairs)),
    Function("tree", 1..=1, |call| pairs(call, is_no_folder).map(|(_, pairs)| pairs)),
    Function("safeLs", 1..=1, |call| some_pairs(call, is_top_level)),
    Function("safeTree", 1..=1, |call| some_pairs(call, is_no_folder)),
    Function("service", 1..=2, service),
    Function("services", 0..=1, |call| {
        let all = catalog(call, Subject::Services)?;
        let all: BTreeMap<_, _> = all.as_object().into_iter().flatten().collect();
        let named = |(name, its_tags): (&String, &Json)| {
            Value::record([("Name", name.as_str().into()), ("Tags", tags(&serde_json::json!({"Tags": its_tags})))])
        };
        Ok(all.into_iter().map(named).collect())
    }),
    Function("node", 0..=1, node),
    Function("nodes", 0..=1, |call| Ok(items(&*catalog(call, Subject::Nodes)?).map(describe_node).collect())),
    Function("datacenters", 0..=0, |call| {
        let all = ask(call, Place::default().source(Subject::Datacenters))?;
        let mut names: Vec<_> = items(&all).filter_map(Json::as_str).collect();
        names.sort_unstable();
        Ok(names.into_iter().collect())
    }),
    Function("byKey", 1..=1, by_key),
    Function("byMeta", 2..=2, by_meta),
    Function("explode", 1..=1, explode),
];

/// The parts of `name@datacenter~near`.
#[derive(Default)]
struct Place<'a> {
    name: &'a str,
    datacenter: &'a str,
    near: &'a str,
}

impl<'a> Place<'a> {
    fn of_key(given: &'a str) -> Outcome<Self> {
        if given.contains('?') {
            return Err(format!("{given:?}: Troupe does not support Consul's namespaces, partitions and peers"));
        }
        let (name, datacenter) = given.split_once('@').unwrap_or((given, ""));
        Ok(Self { name: name.trim_start_matches('/'), datacenter, near: "" })
    }

    fn in_catalog(given: &'a str) -> Outcome<Self> {
        let (rest, near) = given.split_once('~').unwrap_or((given, ""));
        Ok(Self { near, ..Self::of_key(rest)? })
    }

    fn source(&self, subject: Subject) -> Source {
        Source::Consul(ConsulQuery { subject, datacenter: self.datacenter.to_owned(), near: self.near.to_owned() })
    }
}

fn catalog(call: &mut Call, subject: Subject) -> Outcome<Arc<Json>> {
    let place = Place::in_catalog(call.text_or(0, "")?)?;
    if !place.name.is_empty() {
        return Err(format!("write a datacenter as \"@{}\"", place.name));
    }
    ask(call, place.source(subject))
}

fn decoded(pair: &Json) -> String {
    let bytes = BASE64_STANDARD.decode(pair["Value"].as_str().unwrap_or_default()).unwrap_or_default();
    String::from_utf8_lossy(&bytes).into_owned()
}

/// The key's value, if it exists.
fn key(call: &mut Call) -> Outcome<(Source, Option<String>)> {
    let place = Place::of_key(call.text(0)?)?;
    if place.name.is_empty() {
        return Err("give the name of a key".to_owned());
    }
    let source = place.source(Subject::Key(place.name.to_owned()));
    let value = ask(call, source.clone())?.get(0).map(decoded);
    Ok((source, value))
}

fn is_top_level(key: &str) -> bool {
    !key.contains('/')
}

fn is_no_folder(key: &str) -> bool {
    !key.ends_with('/')
}

/// The pairs in a folder whose keys, from there on, are wanted.
fn pairs(call: &mut Call, is_wanted: fn(&str) -> bool) -> Outcome<(Source, Value)> {
    let place = Place::of_key(call.text(0)?)?;
    let folder = place.name.trim_end_matches('/');
    let prefix = if folder.is_empty() { String::new() } else { format!("{folder}/") };
    let source = place.source(Subject::Keys(prefix.clone()));
    let all = ask(call, source.clone())?;
    call.run.spend(items(&all).map(|pair| pair["Value"].as_str().map_or(0, str::len) / 64).sum())?;
    let pair = |pair: &Json| {
        let key = pair["Key"].as_str()?.strip_prefix(&prefix).filter(|key| !key.is_empty() && is_wanted(key))?;
        Some(Value::record([
            ("Path", text(pair, "Key")),
            ("Key", key.into()),
            ("Value", decoded(pair).into()),
            ("CreateIndex", number(pair, "CreateIndex").into()),
            ("ModifyIndex", number(pair, "ModifyIndex").into()),
            ("LockIndex", number(pair, "LockIndex").into()),
            ("Flags", number(pair, "Flags").into()),
            ("Session", text(pair, "Session")),
        ]))
    };
    Ok((source, items(&all).filter_map(pair).collect()))
}

/// Waits while there are none.
fn some_pairs(call: &mut Call, is_wanted: fn(&str) -> bool) -> Outcome {
    let (source, pairs) = pairs(call, is_wanted)?;
    call.run.lacking.extend((!pairs.is_true()).then_some(source));
    Ok(pairs)
}

/// A map, also where Consul gives null.
fn map(record: &Json, field: &str) -> Value {
    let entries = record[field].as_object().into_iter().flatten();
    entries.map(|(key, value)| (key.clone(), Value::from_json(value))).collect()
}

/// The worst of an instance's checks, and those of its node.
fn status(instance: &Json) -> &'static str {
    let is_maintenance = |id: &str| id == "_node_maintenance" || id.starts_with("_service_maintenance:");
    let checks = || items(&instance["Checks"]);
    if checks().filter_map(|check| check["CheckID"].as_str()).any(is_maintenance) {
        return "maintenance";
    }
    ["critical", "warning"].into_iter().find(|it| checks().any(|check| check["Status"] == *it)).unwrap_or("passing")
}

/// `service "tag.name@datacenter~near|statuses"`. The statuses may be a second argument.
fn service(call: &mut Call) -> Outcome {
    let given = call.text(0)?;
    let (given, statuses) = given.split_once('|').unwrap_or((given, "passing"));
    let statuses = call.text_or(1, statuses)?;
    let statuses: Vec<_> = statuses.split(',').map(str::trim).collect();
    let known = ["any", "passing", "warning", "critical", "maintenance"];
    if let Some(unknown) = statuses.iter().find(|status| !known.contains(status)) {
        return Err(format!("{unknown:?} is not one of {}", known.join(", ")));
    }
    let place = Place::in_catalog(given)?;
    let (tag, name) = place.name.rsplit_once('.').map_or((None, place.name), |(tag, name)| (Some(tag), name));
    if name.is_empty() {
        return Err("give a service's name".to_owned());
    }
    let all = ask(call, place.source(Subject::Service(name.to_owned())))?;
    let mut wanted: Vec<_> = items(&all)
        .filter(|it| tag.is_none_or(|tag| items(&it["Service"]["Tags"]).any(|its| its == tag)))
        .filter(|it| statuses.contains(&"any") || statuses.contains(&status(it)))
        .collect();
    if place.near.is_empty() {
        wanted.sort_by_key(|it| (it["Node"]["Node"].as_str(), it["Service"]["ID"].as_str()));
    }
    Ok(wanted.into_iter().map(describe_instance).collect())
}

fn describe_instance(instance: &Json) -> Value {
    let (node, service) = (&instance["Node"], &instance["Service"]);
    let address = Some(text(service, "Address")).filter(Value::is_true).unwrap_or_else(|| text(node, "Address"));
    let weight = |status| (status, number(&service["Weights"], status).into());
    Value::record([
        ("Node", text(node, "Node")),
        ("NodeID", text(node, "ID")),
        ("NodeAddress", text(node, "Address")),
        ("NodeTaggedAddresses", map(node, "TaggedAddresses")),
        ("NodeMeta", map(node, "Meta")),
        ("ServiceMeta", map(service, "Meta")),
        ("ServiceTaggedAddresses", map(service, "TaggedAddresses")),
        ("Address", address),
        ("ID", text(service, "ID")),
        ("Name", text(service, "Service")),
        ("Tags", tags(service)),
        ("Port", number(service, "Port").into()),
        ("Checks", items(&instance["Checks"]).map(Value::from_json).collect()),
        ("Status", status(instance).into()),
        ("Weights", Value::record(["Passing", "Warning"].map(weight))),
    ])
}

fn describe_node(node: &Json) -> Value {
    Value::record([
        ("ID", text(node, "ID")),
        ("Node", text(node, "Node")),
        ("Address", text(node, "Address")),
        ("Datacenter", text(node, "Datacenter")),
        ("TaggedAddresses", map(node, "TaggedAddresses")),
        ("Meta", map(node, "Meta")),
    ])
}

/// With no name, the node of the Consul agent that is asked.
fn node(call: &mut Call) -> Outcome {
    let place = Place::in_catalog(call.text_or(0, "")?)?;
    let name = match place.name {
        "" => ask(call, Place::default().source(Subject::Agent))?["Config"]["NodeName"].as_str().map(str::to_owned),
        name => Some(name.to_owned()),
    };
    let Some(name) = name else { return Ok(Value::Nil) };
    let found = ask(call, place.source(Subject::Node(name)))?;
    if found.is_null() {
        return Ok(Value::Nil);
    }
    let services: BTreeMap<_, _> = found["Services"].as_object().into_iter().flatten().collect();
    let services = services.into_values().map(|service| {
        Value::record([
            ("ID", text(service, "ID")),
            ("Service", text(service, "Service")),
            ("Tags", tags(service)),
            ("Meta", map(service, "Meta")),
            ("Port", number(service, "Port").into()),
            ("Address", text(service, "Address")),
            ("EnableTagOverride", (service["EnableTagOverride"] == true).into()),
        ])
    });
    Ok(Value::record([("Node", describe_node(&found["Node"])), ("Services", services.collect())]))
}

/// The fields of each item of the last argument, all of which must have `field`.
fn records<'a>(call: &Call<'a, '_>, field: &str, wanted: &str) -> Outcome<Vec<&'a Entries>> {
    let fields = |item: &'a Value| match item {
        Value::Object(object) if object.fields.contains_key(field) => Ok(&object.fields),
        _ => call.wrong(call.last(), wanted),
    };
    call.list(call.last())?.iter().map(fields).collect()
}

/// Groups pairs by their first folder, which their keys lose.
fn by_key(call: &mut Call) -> Outcome {
    let mut folders: BTreeMap<String, Entries> = BTreeMap::new();
    for pair in records(call, "Key", "a list of pairs")? {
        if let Some((folder, rest)) = pair["Key"].to_string().split_once('/') {
            let mut pair = pair.clone();
            pair.insert("Key".to_owned(), rest.into());
            folders.entry(folder.to_owned()).or_default().insert(rest.to_owned(), Value::record(pair));
        }
    }
    Ok(folders.into_iter().map(|(folder, pairs)| (folder, Value::from(pairs))).collect())
}

/// Groups instances by the values of some keys of their meta. `key|int` pads a number, so that it sorts as one.
fn by_meta(call: &mut Call) -> Outcome {
    let mut groups: BTreeMap<String, Vec<Value>> = BTreeMap::new();
    for (fields, instance) in records(call, "ServiceMeta", "a list of services")?.into_iter().zip(call.list(1)?) {
        let part = |key: &str| {
            let (key, is_number) = key.strip_suffix("|int").map_or((key, false), |key| (key, true));
            let Value::Map(meta) = &fields["ServiceMeta"] else { return call.wrong(1, "a list of services") };
            let value = meta.borrow().get(key).map(Value::to_string).filter(|value| !value.is_empty());
            if !is_number {
                return Ok(value.unwrap_or_else(|| format!("_no_{key}_")));
            }
            let number = value.map_or(Ok(0), |value| value.parse::<i64>());
            number.map(|number| format!("{number:05}")).map_err(|_| format!("the meta {key:?} is not a number"))
        };
        let parts = call.text(0)?.split(',').map(part).collect::<Outcome<Vec<_>>>()?;
        groups.entry(parts.join("_")).or_default().push(instance.clone());
    }
    Ok(groups.into_iter().map(|(name, instances)| (name, instances.into_iter().collect::<Value>())).collect())
}

/// Turns pairs into maps within maps, one for each folder.
fn explode(call: &mut Call) -> Outcome {
    const DEEPEST: usize = 64;
    let top = Value::from(Entries::new());
    for pair in records(call, "Key", "a list of pairs")? {
        let (key, mut here) = (pair["Key"].to_string(), top.clone());
        let names: Vec<_> = key.splitn(DEEPEST, '/').collect();
        for (depth, name) in (1..).zip(&names) {
            let Value::Map(folder) = here else { return Err(format!("{key:?} lies below a key that has a value")) };
            let fresh = || if depth == names.len() { pair.get("Value").cloned() } else { Some(Entries::new().into()) };
            here = folder.borrow_mut().entry(name.to_string()).or_insert_with(|| fresh().unwrap_or_default()).clone();
        }
    }
    Ok(top)
}
