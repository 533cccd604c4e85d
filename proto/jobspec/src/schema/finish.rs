//! What a block's JSON needs beyond its fields: shorthands spelled out, and settings handed down.

use serde_json::{Value, json};
use troupe_model::Duration;

use super::Object;

type Outcome = Result<(), String>;

pub(super) fn job(job: &mut Object) -> Outcome {
    let label = job.remove("Label").unwrap_or_default();
    default(job, "ID", label);
    default(job, "Name", job["ID"].clone());
    job.insert("Dispatched".into(), false.into());

    // A task that stands directly in the job gets a group of its own.
    let own_group = |task: Value| json!({ "Name": task["Name"], "Tasks": [task] });
    let mut groups: Vec<_> = take_list(job, "Tasks").into_iter().map(own_group).collect();
    groups.extend(take_list(job, "TaskGroups"));
    hand_down(job, groups.iter_mut().filter_map(|group| group["Tasks"].as_array_mut()).flatten())?;
    put_list(job, "TaskGroups", groups);
    Ok(())
}

pub(super) fn group(group: &mut Object) -> Outcome {
    let mut tasks = take_list(group, "Tasks");
    hand_down(group, &mut tasks)?;
    put_list(group, "Tasks", tasks);
    Ok(())
}

/// `vault` and `secret` blocks apply to every task below them.
fn hand_down<'a>(owner: &mut Object, tasks: impl IntoIterator<Item = &'a mut Value>) -> Outcome {
    let (vault, secrets) = (owner.remove("Vault").unwrap_or_default(), take_list(owner, "Secrets"));
    let size = json!([vault, secrets]).to_string().len();
    for (count, task) in tasks.into_iter().filter_map(Value::as_object_mut).enumerate() {
        crate::limits::check_weight(count * size)?;
        default(task, "Vault", vault.clone());
        let all = [take_list(task, "Secrets"), secrets.clone()].concat();
        put_list(task, "Secrets", all);
    }
    Ok(())
}

/// The identity with no name of its own is the default one, and has a key to itself.
pub(super) fn task(task: &mut Object) -> Outcome {
    let is_default = |identity: &Value| identity["Name"] == "" || identity["Name"] == "default";
    let (mut defaults, others): (Vec<_>, _) = take_list(task, "Identities").into_iter().partition(is_default);
    task.insert("Identity".into(), defaults.pop().into());
    put_list(task, "Identities", others);
    if defaults.is_empty() { Ok(()) } else { Err("a task has at most one identity with no name".into()) }
}

pub(super) fn condition(condition: &mut Object) -> Outcome {
    let shorthands: Vec<_> = condition.keys().filter(|key| key.starts_with(char::is_lowercase)).cloned().collect();
    for operator in shorthands {
        let Some(value) = condition.remove(&operator).filter(|value| !value.is_null()) else { continue };
        match operator.as_str() {
            "is_set" | "is_not_set" if value == "true" => None,
            "is_set" | "is_not_set" | "distinct_property" => condition.insert("LTarget".into(), value),
            _ => condition.insert("RTarget".into(), value),
        };
        condition.insert("Operand".into(), operator.into());
    }
    if condition["Operand"] == "" {
        condition.insert("Operand".into(), "=".into());
    }
    Ok(())
}

pub(super) fn network(network: &mut Object) -> Outcome {
    let ports = [take_list(network, "ReservedPorts"), take_list(network, "Ports")].concat();
    let (dynamic, reserved) = ports.into_iter().partition(|port| port["Value"] == 0);
    put_list(network, "DynamicPorts", dynamic);
    put_list(network, "ReservedPorts", reserved);
    Ok(())
}

pub(super) fn periodic(periodic: &mut Object) -> Outcome {
    let has_cron = !periodic["Spec"].is_null() || !periodic["Specs"].is_null();
    periodic.insert("SpecType".into(), has_cron.then_some("cron").into());
    Ok(())
}

pub(super) fn group_scaling(policy: &mut Object) -> Outcome {
    match policy["Type"].as_str() {
        Some("" | "horizontal") => scaling(policy, "horizontal"),
        _ => Err("a group's scaling policy must have the type \"horizontal\"".into()),
    }
}

pub(super) fn task_scaling(policy: &mut Object) -> Outcome {
    match policy["Type"].as_str() {
        Some("cpu") => scaling(policy, "vertical_cpu"),
        Some("mem") => scaling(policy, "vertical_mem"),
        _ => Err("a task's scaling policy must have the label \"cpu\" or \"mem\"".into()),
    }
}

fn scaling(policy: &mut Object, kind: &str) -> Outcome {
    policy.extend([("Type".into(), kind.into()), ("CreateIndex".into(), 0.into()), ("ModifyIndex".into(), 0.into())]);
    if kind == "horizontal" && policy["Max"].is_null() { Err("a scaling block needs max".into()) } else { Ok(()) }
}

pub(super) fn template(template: &mut Object) -> Outcome {
    default(template, "ChangeMode", "restart".into());
    default(template, "Perms", "0644".into());
    default(template, "Splay", Duration::seconds(5).0.into());
    Ok(())
}

pub(super) fn change_script(script: &mut Object) -> Outcome {
    default(script, "Timeout", Duration::seconds(5).0.into());
    Ok(())
}

pub(super) fn vault(vault: &mut Object) -> Outcome {
    default(vault, "Env", true.into());
    default(vault, "ChangeMode", "restart".into());
    Ok(())
}

fn default(object: &mut Object, key: &str, value: Value) {
    let slot = object.entry(key).or_insert(Value::Null);
    if slot.is_null() {
        *slot = value;
    }
}

fn take_list(object: &mut Object, key: &str) -> Vec<Value> {
    match object.remove(key) {
        Some(Value::Array(items)) => items,
        _ => Vec::new(),
    }
}

fn put_list(object: &mut Object, key: &str, items: Vec<Value>) {
    object.insert(key.into(), Some(items).filter(|items| !items.is_empty()).into());
}
