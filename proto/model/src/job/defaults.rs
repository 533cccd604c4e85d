//! The defaults that depend on where a setting stands: on the job's type, or on the block around it.
//!
//! Those that need to know what was left unset are filled into the JSON. The rest are filled into the typed job.

use serde_json::{Map, Value};

use super::{ArtifactMode, Constraint, Identity, Job, Network, Operator, Service, Task, TaskGroup};
use crate::json::{get, get_mut, is_set, take};
use crate::{Duration, docker};

type Object = Map<String, Value>;

/// Stands in for a word that has no default, so that the error lists the words to choose from.
const REQUIRED: &str = "(not set)";

/// What a job hands down to each of its groups.
struct Inherited {
    update: Option<Object>,
    migrate: Option<Object>,
    reschedule: Option<Object>,
    restart: Option<Object>,
}

pub(super) fn fill_json(job: &mut Object) {
    let kind = get(job, "Type").and_then(Value::as_str).unwrap_or("service");
    let (is_service, is_system, is_batch) = (kind == "service", kind.starts_with("sys"), kind.ends_with("batch"));
    if get(job, "Priority").is_some_and(is_zero) {
        take(job, "Priority");
    }
    // Go prints a batch job's missing strategy as a struct of zeroes.
    if is_batch && block(job, "Update").is_some_and(|update| update.values().all(is_zero)) {
        take(job, "Update");
    }
    if get(job, "Datacenters").is_some_and(is_zero) {
        take(job, "Datacenters");
    }

    inherit_block(job, "Update", (!is_batch).then(Object::new).as_ref());
    inherit_block(job, "Migrate", is_service.then(Object::new).as_ref());
    inherit_block(job, "Reschedule", reschedule_defaults(is_system, is_batch).as_ref());
    let day = Duration::hours(24).0;
    let inherited = Inherited {
        update: block(job, "Update").cloned(),
        migrate: take_block(job, "Migrate"),
        reschedule: take_block(job, "Reschedule"),
        restart: is_batch.then(|| object([("Attempts", 3.into()), ("Interval", day.into())])),
    };
    spell_operators(job);
    blocks(job, "TaskGroups").for_each(|group| fill_group(group, &inherited));
}

/// Where they differ from a service job's.
fn reschedule_defaults(is_system: bool, is_batch: bool) -> Option<Object> {
    let limited = |attempts: u32, interval: Duration, delay: Duration| {
        object([
            ("Attempts", attempts.into()),
            ("Interval", interval.0.into()),
            ("Delay", delay.0.into()),
            ("DelayFunction", "constant".into()),
            ("MaxDelay", 0.into()),
            ("Unlimited", false.into()),
        ])
    };
    match (is_system, is_batch) {
        (true, _) => Some(limited(0, Duration::ZERO, Duration::ZERO)),
        (false, true) => Some(limited(1, Duration::hours(24), Duration::seconds(5))),
        (false, false) => None,
    }
}

fn fill_group(group: &mut Object, job: &Inherited) {
    inherit_block(group, "Update", job.update.as_ref());
    inherit_block(group, "Migrate", job.migrate.as_ref());
    inherit_block(group, "ReschedulePolicy", job.reschedule.as_ref());
    inherit_block(group, "RestartPolicy", job.restart.as_ref());
    gather_disconnect(group);
    spell_operators(group);

    // The count and the scaling minimum each default to the other.
    let minimum = block(group, "Scaling").and_then(|scaling| get(scaling, "Min")).cloned();
    let count = get(group, "Count").cloned().or(minimum).unwrap_or(1.into());
    if let Some(scaling) = block(group, "Scaling") {
        inherit(scaling, "Min", &count);
    }
    inherit(group, "Count", &count);

    blocks(group, "Services").for_each(fill_service);
    let restart = block(group, "RestartPolicy").cloned();
    let mut networks = Vec::new();
    for task in blocks(group, "Tasks") {
        inherit_block(task, "RestartPolicy", restart.as_ref());
        spell_operators(task);
        blocks(task, "Services").for_each(fill_service);
        if let Some(lifecycle) = block(task, "Lifecycle") {
            inherit(lifecycle, "Hook", &REQUIRED.into());
        }
        if let Some(logs) = block(task, "LogConfig")
            && let Some(Value::Bool(enabled)) = take(logs, "Enabled")
        {
            inherit(logs, "Disabled", &Value::Bool(!enabled));
        }
        let earlier = networks.len();
        if let Some(resources) = block(task, "Resources") {
            if get(resources, "Cores").is_some_and(|cores| !is_zero(cores)) {
                inherit(resources, "CPU", &0.into());
            }
            if let Some(Value::Array(own)) = get_mut(resources, "Networks") {
                networks.append(own);
            }
        }
        publish_ports(task, &networks[earlier..]);
    }
    if !networks.is_empty() {
        inherit(group, "Networks", &Value::Array(Vec::new()));
        if let Some(Value::Array(all)) = get_mut(group, "Networks") {
            all.append(&mut networks);
        }
    }
}

/// Moves the group's older settings into its `disconnect` block.
fn gather_disconnect(group: &mut Object) {
    let mut older = Object::new();
    for (from, to) in [("MaxClientDisconnect", "LostAfter"), ("StopAfterClientDisconnect", "StopOnClientAfter")] {
        older.extend(take(group, from).filter(|value| !is_zero(value)).map(|value| (to.to_owned(), value)));
    }
    if take(group, "PreventRescheduleOnLost") == Some(Value::Bool(true)) {
        older.insert("Replace".into(), false.into());
    }
    inherit_block(group, "Disconnect", Some(&older).filter(|older| !older.is_empty()));
}

fn fill_service(service: &mut Object) {
    let restart = take_block(service, "CheckRestart");
    let shared = ["OnUpdate", "TaskName"].map(|key| (key, get(service, key).cloned().unwrap_or_default()));
    for check in blocks(service, "Checks") {
        shared.iter().for_each(|(key, value)| inherit(check, key, value));
        // These two cannot be null in Go, so their zero means "not set".
        if let Some(own) = block(check, "CheckRestart") {
            own.retain(|key, value| key.eq_ignore_ascii_case("Grace") || !is_zero(value));
        }
        inherit_block(check, "CheckRestart", restart.as_ref());
        match get_mut(check, "Type") {
            Some(Value::String(kind)) => kind.make_ascii_lowercase(),
            _ => inherit(check, "Type", &REQUIRED.into()),
        }
    }
}

fn spell_operators(owner: &mut Object) {
    for list in ["Constraints", "Affinities"] {
        for operator in blocks(owner, list).filter_map(|condition| get_mut(condition, "Operand")) {
            *operator = match operator.as_str() {
                Some("==" | "is") => "=".into(),
                Some("not") => "!=".into(),
                Some("set_contains_all") => "set_contains".into(),
                _ => continue,
            };
        }
    }
}

pub(super) fn fill_typed(job: &mut Job) {
    if job.name.is_empty() {
        job.name.clone_from(&job.id);
    }
    drop_disabled(&mut job.constraints);
    for group in &mut job.groups {
        drop_disabled(&mut group.constraints);
        merge_networks(group);
        for (name, volume) in &mut group.volumes {
            volume.name.clone_from(name);
        }
        for service in &mut group.services {
            name_service(service, &job.namespace, &[&job.name, &group.name]);
        }
        for task in &mut group.tasks {
            for service in &mut task.services {
                name_service(service, &job.namespace, &[&job.name, &group.name, &task.name]);
                let owners = service.checks.iter_mut().map(|check| &mut check.task).chain([&mut service.task]);
                owners.filter(|owner| owner.is_empty()).for_each(|owner| owner.clone_from(&task.name));
            }
            fill_credentials(task);
            for artifact in &mut task.artifacts {
                if artifact.mode == ArtifactMode::File && artifact.destination == "local/" {
                    let address = artifact.source.split(['?', '#']).next().unwrap_or_default();
                    artifact.destination.push_str(address.rsplit('/').next().unwrap_or_default());
                }
            }
        }
    }
}

fn fill_credentials(task: &mut Task) {
    let is_default = |identity: &mut Identity| ["", Identity::DEFAULT].contains(&&*identity.name);
    if task.identity.is_none() {
        task.identity = task.identities.extract_if(.., is_default).next();
    }
    if let Some(identity) = &mut task.identity {
        Identity::DEFAULT.clone_into(&mut identity.name);
        if identity.audience.is_empty() {
            identity.audience.push(Identity::OWN_AUDIENCE.to_owned());
        }
    }
    task.identity.take_if(|identity| *identity == Identity::plain_default());
    if let Some(vault) = task.vault.as_mut().filter(|vault| vault.cluster.is_empty()) {
        "default".clone_into(&mut vault.cluster);
    }
}

/// Docker publishes every port of a task's own networks. Once those are the group's, only `ports` can say so.
fn publish_ports(task: &mut Object, networks: &[Value]) {
    let lists = networks.iter().filter_map(Value::as_object).flat_map(|network| {
        ["ReservedPorts", "DynamicPorts"].into_iter().filter_map(|key| get(network, key)?.as_array())
    });
    let labels: Vec<_> = lists.flatten().filter_map(|port| get(port.as_object()?, "Label")).cloned().collect();
    if !labels.is_empty()
        && get(task, "Driver").is_some_and(|driver| driver == docker::DRIVER)
        && let Some(config) = block(task, "Config")
        && let Value::Array(ports) = config.entry("ports").or_insert_with(|| Value::Array(Vec::new()))
    {
        ports.extend(labels);
    }
}

/// `distinct_hosts = false` constrains nothing.
fn drop_disabled(constraints: &mut Vec<Constraint>) {
    let is_off = |value: &str| ["false", "f", "0"].iter().any(|off| off.eq_ignore_ascii_case(value));
    constraints.retain(|it| it.operator != Operator::DistinctHosts || !is_off(&it.value));
}

/// Those that contradict each other stay apart, for validation to refuse.
fn merge_networks(group: &mut TaskGroup) {
    fn agree<T: PartialEq + Default>(networks: &[Network], setting: impl Fn(&Network) -> &T) -> bool {
        let mut given = networks.iter().map(setting).filter(|value| **value != T::default());
        given.next().is_none_or(|first| given.all(|value| value == first))
    }
    let all = &group.networks;
    if !(agree(all, |it| &it.mode)
        && agree(all, |it| &it.hostname)
        && agree(all, |it| &it.dns)
        && agree(all, |it| &it.cni))
    {
        return;
    }
    let merged = group.networks.drain(..).reduce(|mut all, mut next| {
        all.reserved_ports.append(&mut next.reserved_ports);
        all.dynamic_ports.append(&mut next.dynamic_ports);
        all.mbits = all.mbits.saturating_add(next.mbits);
        (all.dns, all.cni) = (all.dns.or(next.dns), all.cni.or(next.cni));
        if all.hostname.is_empty() {
            all.hostname = next.hostname;
        }
        if next.mode != Default::default() {
            all.mode = next.mode;
        }
        all
    });
    group.networks.extend(merged);
}

/// `owners` are the names of the job, the group and, for a task's service, the task.
fn name_service(service: &mut Service, namespace: &str, owners: &[&str]) {
    namespace.clone_into(&mut service.namespace);
    if service.name.is_empty() {
        service.name = owners.join("-");
    } else if service.name.contains("${") {
        let shorthands = ["${JOB}", "${TASKGROUP}", "${TASK}"].into_iter().zip(owners);
        let name = service.name.replace("${BASE}", &owners.join("-"));
        service.name = shorthands.fold(name, |name, (shorthand, owner)| name.replace(shorthand, owner));
    }
    for check in service.checks.iter_mut().filter(|check| check.name.is_empty()) {
        check.name = format!("service: \"{}\" check", service.name);
    }
}

/// Whether this is what Go writes for a field that nobody touched.
pub(super) fn is_zero(value: &Value) -> bool {
    match value {
        Value::Null => true,
        Value::Bool(value) => !value,
        Value::Number(number) => number.as_u64() == Some(0),
        Value::String(text) => text.is_empty(),
        Value::Array(items) => items.is_empty(),
        Value::Object(entries) => entries.is_empty(),
    }
}

fn object<const N: usize>(entries: [(&str, Value); N]) -> Object {
    entries.into_iter().map(|(key, value)| (key.to_owned(), value)).collect()
}

fn block<'a>(owner: &'a mut Object, key: &str) -> Option<&'a mut Object> {
    get_mut(owner, key)?.as_object_mut()
}

/// Anything but an object stays, to be refused by name.
fn take_block(owner: &mut Object, key: &str) -> Option<Object> {
    let taken = std::mem::take(block(owner, key)?);
    take(owner, key);
    Some(taken)
}

fn blocks<'a>(owner: &'a mut Object, key: &str) -> impl Iterator<Item = &'a mut Object> + use<'a> {
    get_mut(owner, key).and_then(Value::as_array_mut).into_iter().flatten().filter_map(Value::as_object_mut)
}

fn inherit(owner: &mut Object, key: &str, value: &Value) {
    if is_set(value) && get(owner, key).is_none() {
        owner.insert(key.to_owned(), value.clone());
    }
}

/// Gives the block at `key` whatever `outer` sets and it does not.
fn inherit_block(owner: &mut Object, key: &str, outer: Option<&Object>) {
    let Some(outer) = outer else { return };
    inherit(owner, key, &Value::Object(Object::new()));
    if let Some(own) = block(owner, key) {
        outer.iter().for_each(|(key, value)| inherit(own, key, value));
    }
}
