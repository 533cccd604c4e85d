//! Services and checks, as Consul is told of them.

use std::collections::{BTreeMap, BTreeSet};
use std::net::SocketAddr;

use serde_json::{Value, json};
use troupe_model::job::{Check, Provider, Service};
use troupe_model::{Allocation, Duration, NodeInfo, ServiceEntry};

use crate::check::{self, CheckId, Target};
use crate::env::Env;
use crate::services;

/// How the id of each of our checks begins.
pub const CHECK_PREFIX: &str = "_nomad-check-";

/// How late a script's result may be before Consul takes it for failed. An agent restarts well within it.
const SCRIPT_SLACK: Duration = Duration::seconds(30);

/// One service with its checks, in the JSON of `/v1/agent/service/register`.
#[derive(Debug, Clone, PartialEq)]
pub struct Registration {
    pub id: String,
    pub service: Value,
    /// By their ids.
    pub checks: BTreeMap<String, Value>,
}

pub fn check_id(id: CheckId) -> String {
    format!("{CHECK_PREFIX}{id}")
}

/// The registrations for the Consul services of a task, or with none for those of the group.
pub fn of_services(alloc: &Allocation, task: Option<&str>, env: &Env, node: &NodeInfo) -> Vec<Registration> {
    let (group, declared) = (alloc.task_group(), check::declared(alloc));
    let services = task.and_then(|name| group.task(name)).map_or(&group.services, |task| &task.services);
    let mut declared = declared.iter().filter(|it| it.owner.as_deref() == task && it.provider == Provider::Consul);
    let (mut all, mut ids) = (Vec::new(), BTreeSet::new());
    for service in services.iter().filter(|service| service.provider == Provider::Consul) {
        // They are in the order of their services.
        let own = declared.by_ref().take(service.checks.len());
        let checks = own.map(|it| (check_id(it.id), check(&it.check, it.target(alloc, node, env), env))).collect();
        let Some(entry) = services::entry(alloc, task, service, env, node) else { continue };
        let mut id = entry.id.clone();
        // Two that are declared apart may be filled in alike.
        while !ids.insert(id.clone()) {
            id.push('-');
        }
        all.push(Registration { id, service: describe(alloc, service, &entry, env), checks });
    }
    all
}

fn describe(alloc: &Allocation, service: &Service, entry: &ServiceEntry, env: &Env) -> Value {
    let meta = if alloc.canary && !service.canary_meta.is_empty() { &service.canary_meta } else { &service.meta };
    let meta: BTreeMap<_, _> = meta.iter().map(|(key, value)| (env.fill(key), env.fill(value))).collect();
    let tagged = service.tagged_addresses.iter().map(|(tag, address)| {
        let (address, port) = split_port(env.fill(address), entry.port);
        (env.fill(tag), json!({"Address": address, "Port": port}))
    });
    without_blanks(json!({
        "Name": entry.name,
        "Address": entry.address,
        "Port": entry.port,
        "Tags": entry.tags,
        "Meta": meta,
        "TaggedAddresses": tagged.collect::<BTreeMap<_, _>>(),
        "EnableTagOverride": service.enable_tag_override,
        "Weights": service.weights.map(|it| json!({"Passing": it.passing.max(1), "Warning": it.warning.max(1)})),
    }))
}

fn split_port(address: String, otherwise: u16) -> (String, u16) {
    let named = address.split_once(':').and_then(|(host, port)| Some((host.to_owned(), port.parse().ok()?)));
    let numeric = address.parse::<SocketAddr>().ok().map(|it| (it.ip().to_string(), it.port()));
    numeric.or(named).unwrap_or((address, otherwise))
}

/// Consul itself probes what has a target, so those checks go on while this agent is away.
fn check(check: &Check, target: Option<Target>, env: &Env) -> Value {
    let is_script = target.is_none();
    let mut all = match target {
        None => json!({"TTL": (check.interval + check.timeout + SCRIPT_SLACK).to_string()}),
        Some(Target::Tcp { address }) => json!({"TCP": address}),
        Some(Target::Grpc { address, tls, service }) => {
            json!({"GRPC": format!("{address}/{service}"), "GRPCUseTLS": tls.is_some()})
        }
        Some(Target::Http(http)) => {
            let mut headers: BTreeMap<String, Vec<String>> = BTreeMap::new();
            http.headers.into_iter().for_each(|(name, value)| headers.entry(name).or_default().push(value));
            let scheme = if http.tls.is_some() { "https" } else { "http" };
            let url = format!("{scheme}://{}/{}", http.address, http.path.strip_prefix('/').unwrap_or(&http.path));
            json!({"HTTP": url, "Method": http.method, "Header": headers, "Body": http.body})
        }
    };
    all["Name"] = env.fill(&check.name).into();
    all["Notes"] = env.fill(&check.notes).into();
    all["Status"] = check.initial_status.as_str().into();
    if !is_script {
        all["Interval"] = check.interval.to_string().into();
        all["Timeout"] = check.timeout.to_string().into();
        all["TLSSkipVerify"] = check.tls_skip_verify.into();
        all["TLSServerName"] = env.fill(&check.tls_server_name).into();
        all["SuccessBeforePassing"] = check.success_before_passing.into();
        all["FailuresBeforeWarning"] = check.failures_before_warning.into();
        all["FailuresBeforeCritical"] = check.failures_before_critical.into();
    }
    without_blanks(all)
}

/// A Consul refuses the keys of later versions, so only what asks for something is sent.
pub fn without_blanks(mut object: Value) -> Value {
    let blanks = [json!(null), json!(false), json!(0), json!(""), json!([]), json!({})];
    object.as_object_mut().into_iter().for_each(|fields| fields.retain(|_, value| !blanks.contains(value)));
    object
}

#[test]
fn a_tagged_address_may_bring_its_own_port() {
    for (given, host, port) in
        [("a.b", "a.b", 1), ("a.b:2", "a.b", 2), ("fd00::2", "fd00::2", 1), ("[::1]:2", "::1", 2)]
    {
        assert_eq!(split_port(given.to_owned(), 1), (host.to_owned(), port));
    }
}
