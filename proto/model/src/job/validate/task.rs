use super::{Findings, driver, identity, placement, service};
use crate::job::{ChangeMode, Hook, Job, Operator, Resources, RestartMode, RestartPolicy, Task, TaskGroup, Template};
use crate::{Duration, closest};

pub(super) fn check(job: &Job, group: &TaskGroup, task: &Task, found: &mut Findings) {
    // The name becomes a folder beside the shared one.
    found.require(!task.name.is_empty(), "it has no name");
    found.require(!task.name.contains(['/', '\\', '\0']), "its name must not hold a slash or a null character");
    found.require(!["alloc", ".", ".."].contains(&task.name.as_str()), "that name is reserved");
    found.require(task.name.len() <= 200, "its name is longer than 200 bytes");
    driver::check(task, found);

    placement::check(job.kind, &task.constraints, &task.affinities, &[], found);
    for operator in task.constraints.iter().map(|constraint| constraint.operator) {
        let is_wider = matches!(operator, Operator::DistinctHosts | Operator::DistinctProperty);
        found.require(!is_wider, format_args!("{operator} belongs on the group or the job"));
    }
    found.within("resources", "", |found| check_resources(&task.resources, found));
    found.within("restart", "", |found| check_restart(&task.restart_policy, found));
    found.not_negative("kill_timeout", task.kill_timeout);
    found.not_negative("shutdown_delay", task.shutdown_delay);
    check_signal("kill_signal", &task.kill_signal, found);
    if let Some(deadline) = group.rollout().map(|update| update.progress_deadline).filter(|it| !it.is_zero()) {
        let timeout = task.kill_timeout;
        found.require(timeout <= deadline, format_args!("kill_timeout {timeout} is over progress_deadline {deadline}"));
    }
    let is_late_sidecar = task.lifecycle.as_ref().is_some_and(|it| it.sidecar && it.hook == Hook::Poststop);
    found.have_no_effect(&[("sidecar", is_late_sidecar)], "on a poststop task");
    check_logs(group, task, found);
    service::check_all(group, Some(task), found);
    check_files(group, task, found);
    identity::check(task, found);

    found.distinct("action", task.actions.iter().map(|action| &action.name));
    for action in &task.actions {
        found.within("action", &action.name, |found| {
            let is_plain = !action.name.contains(|letter: char| letter.is_whitespace() || letter.is_control());
            found.require(is_plain && (1..=128).contains(&action.name.len()), "its name must be one short word");
            found.require(!action.command.is_empty(), "command is required");
        });
    }
}

fn check_resources(resources: &Resources, found: &mut Findings) {
    /// Far above any machine, and far enough below the largest number that sums cannot overflow.
    const MOST: u64 = 1 << 40;
    let Resources { cpu, cores, memory_mb, memory_max_mb, secrets_mb } = *resources;
    found.require(cpu > 0 || cores > 0, "cpu must be at least 1");
    found.require(cpu == 0 || cores == 0, "set only one of cpu and cores");
    found.require(memory_mb >= 10, format_args!("memory must be at least 10 MB, and is {memory_mb}"));
    let is_above = matches!(memory_max_mb, -1 | 0) || u64::try_from(memory_max_mb).is_ok_and(|max| max >= memory_mb);
    found.require(is_above, format_args!("memory_max {memory_max_mb} is less than memory {memory_mb}"));
    found.require(secrets_mb <= memory_mb, format_args!("secrets {secrets_mb} is more than memory {memory_mb}"));
    let largest = cpu.max(memory_mb).max(memory_max_mb.unsigned_abs());
    found.require(largest <= MOST, format_args!("{largest} is more than any node has"));
}

fn check_restart(policy: &RestartPolicy, found: &mut Findings) {
    let RestartPolicy { attempts, interval, delay, mode, .. } = *policy;
    found.not_negative("delay", delay);
    found.require(attempts > 0 || mode == RestartMode::Fail, "mode = \"delay\" needs attempts above zero");
    found.require(interval >= Duration::seconds(5), format_args!("interval {interval} is less than 5s"));
    if delay * attempts.into() > interval {
        found.warn(format_args!(
            "{attempts} attempts, {delay} apart, outlast the interval of {interval}, so they never run out"
        ));
    }
}

fn check_logs(group: &TaskGroup, task: &Task, found: &mut Findings) {
    let logs = &task.log_config;
    found.require(logs.max_files >= 1, "logs: max_files must be at least 1");
    found.require(logs.max_file_size_mb >= 1, "logs: max_file_size must be at least 1");
    let (needed, disk) = (u64::from(logs.max_files) * u64::from(logs.max_file_size_mb), group.ephemeral_disk.size_mb);
    found.require(
        logs.disabled || needed < disk,
        format_args!("logs: they may take {needed} MB, which must be less than the ephemeral disk's {disk} MB"),
    );
}

pub(super) fn check_signal(setting: &str, signal: &str, found: &mut Findings) {
    const SIGNALS: &str = "ABRT ALRM BUS CHLD CONT FPE HUP ILL INT IO IOT KILL PIPE PROF PWR QUIT SEGV STOP SYS TERM \
                           TRAP TSTP TTIN TTOU URG USR1 USR2 VTALRM WINCH XCPU XFSZ";
    if !signal.is_empty() {
        let name = signal.to_ascii_uppercase();
        let is_known = SIGNALS.split(' ').any(|known| name.strip_prefix("SIG") == Some(known));
        found.require(is_known, format_args!("{setting}: {signal:?} is not a signal such as \"SIGHUP\""));
    }
}

fn check_files(group: &TaskGroup, task: &Task, found: &mut Findings) {
    found.distinct("template", task.templates.iter().map(|template| &template.destination));
    for template in &task.templates {
        found.within("template", &template.destination, |found| check_template(template, found));
    }
    for artifact in &task.artifacts {
        found.within("artifact", &artifact.source, |found| {
            found.require(!artifact.source.is_empty(), "source is required");
            found.require(!escapes(&artifact.destination, 1), "destination escapes the allocation's folder");
        });
    }
    if let Some(payload) = &task.dispatch_payload {
        found.require(!payload.file.is_empty(), "dispatch_payload: file is required");
        found.require(!escapes(&payload.file, 2), "dispatch_payload: file escapes the allocation's folder");
    }
    for mount in &task.volume_mounts {
        found.within("volume_mount", &mount.volume, |found| {
            found.require(!mount.destination.is_empty(), "destination is required");
            found.require(task.driver != "raw_exec", "raw_exec has no file system of its own to mount into");
            if !group.volumes.contains_key(&mount.volume) {
                let meant = closest(&mount.volume, group.volumes.keys().map(String::as_str));
                let hint = meant.map(|meant| format!("; did you mean {meant:?}?")).unwrap_or_default();
                found.error(format_args!("the group declares no such volume{hint}"));
            }
        });
    }
}

fn check_template(template: &Template, found: &mut Findings) {
    found.require(template.data.is_empty() != template.source.is_empty(), "set exactly one of data and source");
    found.require(!template.destination.is_empty(), "destination is required");
    found.require(!escapes(&template.destination, 1), "destination escapes the allocation's folder");
    found.require(template.mode().is_some(), format_args!("perms {:?} is not an octal file mode", template.perms));
    found.not_negative("splay", template.splay);
    match template.change_mode {
        ChangeMode::Signal => {
            found.require(!template.change_signal.is_empty(), "change_mode = \"signal\" needs a change_signal");
            found.require(!template.env, "a signal cannot change a task's environment, so env = true needs a restart");
            check_signal("change_signal", &template.change_signal, found);
        }
        ChangeMode::Script => {
            let has_command = template.change_script.as_ref().is_some_and(|script| !script.command.is_empty());
            found.require(has_command, "change_mode = \"script\" needs a change_script with a command");
        }
        ChangeMode::Restart | ChangeMode::Noop => {}
    }
    let of_other_modes = [
        ("change_signal", template.change_mode != ChangeMode::Signal && !template.change_signal.is_empty()),
        ("change_script", template.change_mode != ChangeMode::Script && template.change_script.is_some()),
    ];
    found.have_no_effect(&of_other_modes, format_args!("with change_mode = \"{}\"", template.change_mode));
    if let Some(wait) = &template.wait {
        let min = wait.min.unwrap_or_default();
        found.not_negative("wait: min", min);
        found.require(wait.max.is_none_or(|max| min <= max), "wait: min is greater than max");
    }
}

/// Whether a path leaves the allocation's folder, when it starts `depth` levels below it.
pub(super) fn escapes(path: &str, depth: usize) -> bool {
    let step = |depth: usize, part| match part {
        "" | "." => Some(depth),
        ".." => depth.checked_sub(1),
        _ => Some(depth + 1),
    };
    path.split('/').try_fold(depth, step).is_none()
}
