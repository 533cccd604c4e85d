use std::collections::BTreeMap;

use super::{Findings, placement, service, task};
use crate::Duration;
use crate::job::{
    DelayFunction, Disconnect, HealthCheck, Job, JobKind, Migrate, NetworkMode, ReschedulePolicy, Scaling, TaskGroup,
    UpdateStrategy,
};

pub(super) fn check(job: &Job, group: &TaskGroup, found: &mut Findings) {
    let kind = job.kind;
    found.require(!group.name.is_empty(), "it has no name");
    found.require(!group.name.contains('\0'), "its name holds a null character");
    if kind.is_system() && group.count > 1 {
        found.error(format_args!("count is {}, but a {kind} job runs once on each node", group.count));
    }
    placement::check(kind, &group.constraints, &group.affinities, &group.spreads, found);
    found.not_negative("shutdown_delay", group.shutdown_delay);
    found.require(group.ephemeral_disk.size_mb >= 10, "ephemeral_disk: size must be at least 10 MB");
    check_ports(group, found);

    found.within("reschedule", "", |found| check_reschedule(kind, &group.reschedule_policy, found));
    if let Some(update) = &group.update {
        found.require(!kind.is_batch(), format_args!("a {kind} job cannot have an update block"));
        found.within("update", "", |found| check_update(kind, update, found));
    }
    if let Some(migrate) = &group.migrate {
        found.require(kind == JobKind::Service, format_args!("a {kind} job cannot have a migrate block"));
        found.within("migrate", "", |found| check_migrate(migrate, found));
    }
    if let Some(disconnect) = &group.disconnect {
        found.within("disconnect", "", |found| check_disconnect(disconnect, found));
    }
    if let Some(scaling) = &group.scaling {
        found.within("scaling", "", |found| check_scaling(group.count, scaling, found));
    }
    for volume in group.volumes.values() {
        found.within("volume", &volume.name, |found| {
            found.require(!volume.source.is_empty(), "source is required");
            let has_canaries = group.rollout().is_some_and(|update| update.canary > 0);
            found.require(!(volume.per_alloc && has_canaries), "per_alloc cannot be used with canaries");
            found.require(!(volume.per_alloc && kind.is_system()), format_args!("a {kind} job cannot use per_alloc"));
        });
    }
    service::check_all(group, None, found);

    found.require(!group.tasks.is_empty(), "it has no tasks");
    found.distinct("task", group.tasks.iter().map(|task| &task.name));
    found.require(group.tasks.iter().filter(|task| task.leader).count() <= 1, "only one task may be the leader");
    let has_main = group.tasks.is_empty() || group.tasks.iter().any(|task| task.lifecycle.is_none());
    found.require(has_main, "every task has a lifecycle block, so none is the main task");
    for task in &group.tasks {
        found.within("task", &task.name, |found| task::check(job, group, task, found));
    }
}

fn check_ports(group: &TaskGroup, found: &mut Findings) {
    found.distinct("port", group.ports().map(|port| &port.label));
    let mut taken = BTreeMap::new();
    for port in group.ports() {
        found.within("port", &port.label, |found| {
            found.require(!port.label.is_empty(), "it has no label");
            found.require((-1..=65535).contains(&port.to), format_args!("to = {} is not a port", port.to));
            found.require(port.value != 0 || !port.ignore_collision, "only a static port can ignore collisions");
            if port.value != 0
                && let Some(other) = taken.insert((&port.host_network, port.value), &port.label)
            {
                found.error(format_args!("the static port {} is already taken by {other:?}", port.value));
            }
        });
    }
    found.require(group.networks.len() < 2, "its network blocks differ in mode, hostname, dns or cni");
    for network in &group.networks {
        for port in network.reserved_ports.iter().filter(|port| port.value == 0) {
            found.error(format_args!("port {:?}: a static port needs a number", port.label));
        }
        found.require(
            network.hostname.is_empty() || group.is_isolated(),
            "network: hostname needs a mode other than host",
        );
        let has_plugins = matches!(network.mode, NetworkMode::Bridge | NetworkMode::Cni(_));
        found.require(network.cni.is_none() || has_plugins, "network: cni needs the mode bridge or cni/NAME");
        let has_ports = group.ports().next().is_some();
        found.require(network.mode != NetworkMode::None || !has_ports, "network: the mode none can have no ports");
        for server in network.dns.iter().flat_map(|dns| &dns.servers).filter(|server| !server.contains("${")) {
            let is_address = server.split('%').next().is_some_and(|it| it.parse::<std::net::IpAddr>().is_ok());
            found.require(is_address, format_args!("network: the DNS server {server:?} is not an IP address"));
        }
        for task in group.tasks.iter().filter(|task| network.dns.is_some() && task.driver == "raw_exec") {
            found.warn(format_args!(
                "network: dns does not reach task {:?}, as raw_exec uses the host's files",
                task.name
            ));
        }
        if network.mbits > 0 {
            found.warn("network: mbits reserves nothing; remove it");
        }
    }
}

fn check_reschedule(kind: JobKind, policy: &ReschedulePolicy, found: &mut Findings) {
    if !policy.is_enabled() {
        return;
    }
    if kind.is_system() {
        return found.error(format_args!("a {kind} job cannot have a reschedule policy"));
    }
    let ReschedulePolicy { attempts, interval, delay, delay_function, max_delay, unlimited } = *policy;
    found.require(
        !(unlimited && attempts > 0),
        "attempts cannot be combined with unlimited = true, a service's default",
    );
    found.require(delay >= Duration::seconds(1), format_args!("delay {delay} is less than 1s"));
    if delay_function != DelayFunction::Constant {
        found.require(max_delay >= delay, format_args!("max_delay {max_delay} is less than delay {delay}"));
    }
    if !unlimited {
        found.require(interval >= Duration::seconds(15), format_args!("interval {interval} is less than 15s"));
        let fits = delay * attempts.into() <= interval;
        found
            .require(fits, format_args!("{attempts} attempts, {delay} apart, do not fit in an interval of {interval}"));
    }
}

fn check_update(kind: JobKind, update: &UpdateStrategy, found: &mut Findings) {
    if update.max_parallel == 0 {
        let idle = [("canary", update.canary > 0), ("auto_revert", update.auto_revert)];
        return found.have_no_effect(&idle, "with max_parallel = 0, which turns deployments off");
    }
    let UpdateStrategy { healthy_deadline, progress_deadline, .. } = *update;
    check_health_times(update.min_healthy_time, healthy_deadline, found);
    found.not_negative("progress_deadline", progress_deadline);
    found.require(
        progress_deadline.is_zero() || healthy_deadline < progress_deadline,
        format_args!("healthy_deadline {healthy_deadline} must be less than progress_deadline {progress_deadline}"),
    );
    found.require(update.canary > 0 || !update.auto_promote, "auto_promote needs a canary count above zero");
    found.require(update.canary <= 100 || !kind.is_system(), "canary is a percentage here, so at most 100");
    if update.stagger != UpdateStrategy::default().stagger {
        found.warn("stagger paces nothing; use min_healthy_time to slow a deployment down");
    }
}

fn check_migrate(migrate: &Migrate, found: &mut Findings) {
    found.require(migrate.health_check != HealthCheck::Manual, "health_check must be checks or task_states");
    check_health_times(migrate.min_healthy_time, migrate.healthy_deadline, found);
}

fn check_health_times(minimum: Duration, deadline: Duration, found: &mut Findings) {
    found.not_negative("min_healthy_time", minimum);
    found.require(
        minimum < deadline,
        format_args!("min_healthy_time {minimum} must be less than healthy_deadline {deadline}"),
    );
}

fn check_disconnect(disconnect: &Disconnect, found: &mut Findings) {
    let stop_after = disconnect.stop_on_client_after.unwrap_or_default();
    found.not_negative("lost_after", disconnect.lost_after);
    found.not_negative("stop_on_client_after", stop_after);
    let is_one = disconnect.lost_after.is_zero() || stop_after.is_zero();
    found.require(is_one, "set only one of lost_after and stop_on_client_after");
}

fn check_scaling(count: u32, scaling: &Scaling, found: &mut Findings) {
    let Scaling { min, max, .. } = *scaling;
    found.require(min <= max, format_args!("the maximum {max} is less than the minimum {min}"));
    found.require(count >= min, format_args!("count {count} is less than the minimum {min}"));
    found.require(count <= max, format_args!("count {count} is greater than the maximum {max}"));
}
