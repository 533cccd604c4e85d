use super::Findings;
use crate::job::{AddressMode, Check, CheckKind, NetworkMode, OnUpdate, Protocol, Provider, Service, Task, TaskGroup};
use crate::{Duration, closest};

/// Checks the services of a task, or with none those of the group.
pub(super) fn check_all(group: &TaskGroup, task: Option<&Task>, found: &mut Findings) {
    let services = task.map_or(&group.services, |task| &task.services);
    let mut seen = std::collections::BTreeSet::new();
    for service in services {
        found.within("service", &service.name, |found| {
            let is_new = seen.insert((&service.name, &service.port, &service.task));
            found.require(is_new, "it is declared more than once with the same port");
            check_service(group, service, found);
            let modes = service.checks.iter().map(|check| check.address_mode).chain([service.address_mode]);
            modes
                .collect::<std::collections::BTreeSet<_>>()
                .into_iter()
                .for_each(|mode| check_mode(group, task, mode, found));
        });
    }
}

fn check_service(group: &TaskGroup, service: &Service, found: &mut Findings) {
    found.require(
        is_host_name(&service.name),
        "its name must be at most 63 letters, digits and dashes, with no dash at either end",
    );
    let is_free = service.address.is_empty() || service.address_mode == AddressMode::Auto;
    found.require(is_free, "address needs address_mode = \"auto\"");
    if service.address.is_empty() || service.port.parse::<u16>().is_err() {
        check_port(group, &service.port, found);
    }
    check_task_name(group, &service.task, found);
    if service.provider == Provider::Nomad && !(service.meta.is_empty() && service.canary_meta.is_empty()) {
        found.warn("meta stays in the job: the built-in catalog lists only tags");
    }
    let for_consul = [
        ("enable_tag_override", service.enable_tag_override),
        ("tagged_addresses", !service.tagged_addresses.is_empty()),
        ("weights", service.weights.is_some()),
    ];
    need_consul(service, &for_consul, found);
    for check in &service.checks {
        found.within("check", &check.name, |found| check_check(group, service, check, found));
    }
}

/// Each setting comes with whether it is set.
fn need_consul(service: &Service, settings: &[(&str, bool)], found: &mut Findings) {
    for (name, _) in settings.iter().filter(|(_, is_set)| *is_set) {
        found.require(service.provider == Provider::Consul, format_args!("{name} needs provider = \"consul\""));
    }
}

fn check_mode(group: &TaskGroup, task: Option<&Task>, mode: AddressMode, found: &mut Findings) {
    let is_wired = matches!(group.network_mode(), NetworkMode::Bridge | NetworkMode::Cni(_));
    let (holds, need) = match mode {
        AddressMode::Auto | AddressMode::Host => return,
        AddressMode::Alloc | AddressMode::AllocIpv6 => (is_wired, "a network whose mode is bridge or cni/NAME"),
        AddressMode::Driver => {
            let has_address = |task: &Task| is_wired || !["exec", "raw_exec"].contains(&task.driver.as_str());
            (task.is_some_and(has_address), "the service of a task that has an address of its own")
        }
    };
    found.require(holds, format_args!("address_mode \"{mode}\" needs {need}"));
}

/// A run-time reference stands for something valid.
fn is_host_name(name: &str) -> bool {
    let mut parts = name.split("${");
    let mut plain = parts.next().unwrap_or_default().to_owned();
    for part in parts {
        plain.push('x');
        plain.push_str(part.split_once('}').map_or("$", |(_, rest)| rest));
    }
    (1..=63).contains(&plain.len())
        && plain.bytes().all(|letter| letter.is_ascii_alphanumeric() || letter == b'-')
        && !plain.starts_with('-')
        && !plain.ends_with('-')
}

fn check_port(group: &TaskGroup, label: &str, found: &mut Findings) {
    let labels = || group.ports().map(|port| port.label.as_str());
    let is_number = label.parse::<u16>().is_ok_and(|number| number > 0);
    if label.is_empty() || is_number || label.contains("${") || labels().any(|declared| declared == label) {
        return;
    }
    let hint = closest(label, labels()).map(|meant| format!("; did you mean {meant:?}?")).unwrap_or_default();
    found.error(format_args!("the port label {label:?} is not declared in the group's network{hint}"));
}

fn check_task_name(group: &TaskGroup, name: &str, found: &mut Findings) {
    found.require(name.is_empty() || group.task(name).is_some(), format_args!("the group has no task {name:?}"));
}

fn check_check(group: &TaskGroup, service: &Service, check: &Check, found: &mut Findings) {
    for (name, length) in [("interval", check.interval), ("timeout", check.timeout)] {
        found.require(length >= Duration::seconds(1), format_args!("{name} must be 1s or more, and is {length}"));
    }
    check_port(group, &check.port, found);
    let thresholds = [
        ("success_before_passing", check.success_before_passing > 0),
        ("failures_before_warning", check.failures_before_warning > 0),
        ("failures_before_critical", check.failures_before_critical > 0),
    ];
    need_consul(service, &thresholds, found);
    need_consul(service, &[("initial_status", !check.initial_status.is_empty())], found);
    let is_status = ["", "passing", "warning", "critical"].contains(&check.initial_status.as_str());
    found.require(is_status, "initial_status must be passing, warning or critical");
    if check.task != service.task {
        check_task_name(group, &check.task, found);
    }
    if check.kind == CheckKind::Script {
        for (name, is_set) in thresholds {
            found.require(!is_set, format_args!("{name} does not apply to a script check"));
        }
        found.require(!check.command.is_empty(), "a script check needs a command");
        found.require(!check.task.is_empty(), "a script check in a group's service needs a task to run in");
    } else {
        let has_port = !check.port.is_empty() || !service.port.is_empty();
        found.require(has_port, format_args!("a check of type {} needs a port, here or in its service", check.kind));
    }
    if check.kind == CheckKind::Http {
        found.require(!check.path.is_empty(), "an http check needs a path");
        let is_relative = !check.path.starts_with("http://") && !check.path.starts_with("https://");
        found.require(is_relative, "path must not be a whole URL");
        let is_word = check.method.contains("${") || check.method.bytes().all(|letter| letter.is_ascii_alphabetic());
        found.require(is_word, format_args!("{:?} is not an HTTP method", check.method));
    }
    let (not_http, not_grpc, not_script) =
        (check.kind != CheckKind::Http, check.kind != CheckKind::Grpc, check.kind != CheckKind::Script);
    let of_other_kinds = [
        ("path", not_http && !check.path.is_empty()),
        ("method", not_http && !check.method.is_empty()),
        ("header", not_http && !check.header.is_empty()),
        ("body", not_http && !check.body.is_empty()),
        ("protocol", not_http && check.protocol == Protocol::Https),
        ("grpc_service", not_grpc && !check.grpc_service.is_empty()),
        ("grpc_use_tls", not_grpc && check.grpc_use_tls),
        ("command", not_script && !check.command.is_empty()),
    ];
    found.have_no_effect(&of_other_kinds, format_args!("on a check of type {}", check.kind));
    if let Some(restart) = check.check_restart.as_ref().filter(|restart| restart.limit > 0) {
        found.not_negative("check_restart: grace", restart.grace);
        let agrees = match check.on_update {
            OnUpdate::RequireHealthy => true,
            OnUpdate::IgnoreWarnings => restart.ignore_warnings,
            OnUpdate::Ignore => false,
        };
        found.require(agrees, format_args!("check_restart acts on what on_update = \"{}\" ignores", check.on_update));
    }
}
