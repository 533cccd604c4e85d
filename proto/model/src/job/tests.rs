use serde_json::{Value, json};

use super::*;
use crate::Duration;

fn task() -> Value {
    json!({"Name": "t", "Driver": "raw_exec", "Config": {"command": "true"}})
}

/// A small valid job, with each value put at its JSON pointer.
fn tree(edits: &[(&str, Value)]) -> Value {
    let mut job = json!({"ID": "j", "TaskGroups": [{"Name": "g", "Tasks": [task()]}]});
    for (pointer, value) in edits {
        let pointer = pointer.replace("task/", "group/Tasks/0/").replace("group/", "/TaskGroups/0/");
        let (parent, key) = pointer.rsplit_once('/').unwrap_or(("", &pointer));
        job.pointer_mut(parent).unwrap()[key] = value.clone();
    }
    job
}

fn job(edits: &[(&str, Value)]) -> Job {
    Job::from_json(tree(edits)).unwrap()
}

fn errors(edits: &[(&str, Value)]) -> String {
    Job::from_json(tree(edits)).map_or_else(|error| error.problems, |job| job.validate().errors).join("\n")
}

#[test]
fn defaults_follow_the_job_type_and_survive_a_round_trip() {
    for (kind, restarts, reschedules, deploys) in [
        ("service", 2, true, true),
        ("batch", 3, true, false),
        ("system", 2, false, true),
        ("sysbatch", 3, false, false),
    ] {
        let job = job(&[("Type", kind.into())]);
        let group = &job.groups[0];
        assert_eq!(job.validate(), Report::default(), "{kind}");
        assert_eq!(group.tasks[0].restart_policy.attempts, restarts, "{kind}");
        assert_eq!((group.reschedule_policy.is_enabled(), group.rollout().is_some()), (reschedules, deploys), "{kind}");
        assert_eq!(Job::from_json(serde_json::to_value(&job).unwrap()).unwrap(), job, "{kind}");
    }
}

#[test]
fn inner_blocks_override_outer_ones_setting_by_setting() {
    let job = job(&[
        ("update", json!({"maxparallel": 3, "Canary": 2})),
        ("group/Update", json!({"Canary": 0, "MaxParallel": null})),
        ("group/RestartPolicy", json!({"Attempts": 7, "Mode": "delay"})),
        ("task/RestartPolicy", json!({"Attempts": 1, "Mode": ""})),
    ]);
    let (update, restart) = (job.groups[0].rollout().unwrap(), &job.groups[0].tasks[0].restart_policy);
    assert_eq!((update.max_parallel, update.canary), (3, 0));
    assert_eq!((restart.attempts, restart.mode), (1, RestartMode::Delay));
}

#[test]
fn a_check_inherits_from_its_service() {
    let check = json!({"Type": "HTTP", "CheckRestart": {"Limit": 0, "Grace": 0}});
    let service = json!({"OnUpdate": "ignore", "CheckRestart": {"Limit": 3, "Grace": 9}, "Checks": [check]});
    let job = job(&[("task/Services", json!([service]))]);
    let check = &job.groups[0].tasks[0].services[0].checks[0];
    assert_eq!((check.name.as_str(), check.task.as_str()), ("service: \"j-g-t\" check", "t"));
    assert_eq!(check.on_update, OnUpdate::Ignore);
    assert_eq!(check.check_restart, Some(CheckRestart { limit: 3, grace: Duration::ZERO, ignore_warnings: false }));
}

#[test]
fn older_settings_move_to_where_they_now_belong() {
    let job = job(&[
        ("task/Resources", json!({"Cores": 2, "Networks": [{"DynamicPorts": [{"Label": "db"}]}]})),
        ("group/Networks", json!([{"DynamicPorts": [{"Label": "http"}]}])),
        ("group/MaxClientDisconnect", 5.into()),
    ]);
    let group = &job.groups[0];
    assert_eq!((group.networks.len(), group.ports().count(), group.tasks[0].resources.cpu), (1, 2, 0));
    assert_eq!(group.disconnect.as_ref().unwrap().lost_after, Duration(5));
}

#[test]
fn what_go_clients_fill_in_by_default_is_accepted() {
    let edits = [
        ("Status", "running".into()),
        ("group/Consul", json!({"Cluster": "default", "Namespace": ""})),
        ("task/Identity", json!({"Name": "default", "Audience": ["nomadproject.io"], "Env": false})),
        ("task/Resources", json!({"DiskMB": 0, "Devices": null})),
    ];
    assert_eq!(errors(&edits), "");
}

#[test]
fn each_fault_is_named_with_its_place() {
    let service = |extra: Value| json!([{"Name": "s", "Provider": "nomad", "PortLabel": "htp", "Connect": extra}]);
    let cases = [
        ("Name", "x".repeat(2000).into(), "Name: it is longer than the limit"),
        ("group/Tasks", vec![task(); 10_000].into(), "10000 groups, tasks"),
        ("group/Services", json!([{"Checks": [{}]}]), "Checks[0].Type: \"(not set)\" is not one of"),
        ("Type", "cronjob".into(), "Type: \"cronjob\" is not one of"),
        ("Priority", 500.into(), "priority 500"),
        ("group/Count", (-1).into(), "TaskGroups[\"g\"].Count: invalid value"),
        ("group/Cuont", 2.into(), "Cuont: unknown key; did you mean \"Count\"?"),
        ("group/Scaling", json!({"Max": 0}), "count 1 is greater than the maximum 0"),
        ("group/Services", service(json!({"SidecarService": {}})), "Connect: Troupe does not support Consul Connect"),
        ("group/Services", service(Value::Null), "service \"s\": the port label \"htp\" is not declared"),
        ("group/Services", json!([{"Provider": "nomad", "Weights": {}}]), "weights needs provider = \"consul\""),
        ("group/Consul", json!({"Namespace": "a"}), "does not support a job's own Consul token, namespace"),
        ("task/Vault", json!({"Cluster": "far"}), "vault: Troupe talks to one Vault cluster"),
        ("task/Identities", json!([{"Name": "a", "File": true, "Filepath": "../../x"}]), "filepath escapes"),
        ("task/Driver", "qemu".into(), "task \"t\": driver \"qemu\""),
        ("task/Config", json!({"comand": "x"}), "did you mean \"command\"?"),
        ("task/Templates", json!([{"EmbeddedTmpl": "x", "DestPath": "local/../../../x"}]), "escapes"),
        ("Constraints", json!([{"LTarget": "a", "Operand": "regexp", "RTarget": "("}]), "regular expression"),
    ];
    for (pointer, value, expected) in cases {
        let found = errors(&[(pointer, value)]);
        assert!(found.contains(expected), "{pointer}: {found}");
    }
}

/// Each changed field, as `path: old -> new`.
fn changes(diff: &Diff, path: &str) -> Vec<String> {
    let changed = diff.fields.iter().filter(|field| field.change != Change::None);
    let own = changed.map(|field| format!("{path}{}: {} -> {}", field.name, field.old, field.new));
    let inner = diff.objects.iter().chain(&diff.groups).chain(&diff.tasks);
    own.chain(inner.flat_map(|inner| changes(inner, &format!("{path}{}/", inner.name)))).collect()
}

#[test]
fn a_diff_names_each_changed_field_and_pairs_blocks_by_name() {
    let services = |tag: &str| json!([{"Name": "same"}, {"Name": "web", "Tags": ["a", tag]}]);
    let old = job(&[("group/Services", services("b"))]);
    let new = job(&[
        ("group/Services", services("c")),
        ("group/Count", 3.into()),
        ("task/Env", json!({"A": "1"})),
        ("task/Config", json!({"command": "true", "args": ["-v"]})),
    ]);
    let expected = [
        "g/Count: 1 -> 3",
        "g/Service/Tags/Tags: b -> ",
        "g/Service/Tags/Tags:  -> c",
        "g/t/Env[A]:  -> 1",
        "g/t/Config/args[0]:  -> -v",
    ];
    assert_eq!(changes(&new.diff_from(Some(&old)), ""), expected);
    let kinds = [Some(&old), Some(&Job { version: 7, ..new.clone() }), None].map(|old| new.diff_from(old).change);
    assert_eq!(kinds, [Change::Edited, Change::None, Change::Added]);
}

#[test]
fn the_manual_lists_every_feature_that_is_refused() {
    let manual = include_str!("../../../../docs/compatibility.md");
    let missing: Vec<_> = Feature::ALL.iter().filter(|feature| !manual.contains(&format!("| {feature} |"))).collect();
    assert!(missing.is_empty(), "{missing:?}");
}

#[test]
fn network_blocks_are_merged_unless_they_contradict_each_other() {
    let networks = |second: Value| [("group/Networks", json!([{"Mode": "bridge", "Hostname": "a"}, second]))];
    assert_eq!(job(&networks(json!({"Mode": "bridge"}))).groups[0].networks.len(), 1);
    assert!(errors(&networks(json!({"Hostname": "b"}))).contains("network blocks differ"));
}
