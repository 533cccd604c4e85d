use serde_json::{Value, json};

use crate::job::Job;

/// The errors and then the warnings of a small job, whose group and task also have these settings.
fn findings(mut group: Value, settings: Value) -> Vec<String> {
    let mut task = json!({"Name": "t", "Driver": "raw_exec", "Config": {"command": "true"}});
    settings.as_object().unwrap().iter().for_each(|(key, value)| task[key] = value.clone());
    (group["Name"], group["Tasks"]) = (json!("g"), json!([task]));
    let report = Job::from_json(json!({"ID": "j", "TaskGroups": [group]})).map(|job| job.validate());
    report.map_or_else(|error| error.problems, |report| [report.errors, report.warnings].concat())
}

#[test]
fn raw_exec_takes_denied_envvars() {
    assert_eq!(findings(json!({}), json!({"Config": {"command": "true", "denied_envvars": ["A*"]}})), [""; 0]);
}

#[test]
fn a_setting_that_does_nothing_is_named() {
    let check = |key: &str, value: &str| {
        let check = json!({"Type": "tcp", "Interval": 1_000_000_000, "Timeout": 1_000_000_000, key: value});
        json!({"Services": [{"PortLabel": "80", "Checks": [check]}]})
    };
    let template = json!({"EmbeddedTmpl": "x", "DestPath": "x", "ChangeSignal": "SIGHUP"});
    let cases = [
        (json!({"Update": {"MaxParallel": 0, "Canary": 1}}), json!({}), "canary has no effect with max_parallel = 0"),
        (check("Path", "/"), json!({}), "path has no effect on a check of type tcp"),
        (check("Advertise", "a"), json!({}), "Advertise: Troupe does not support"),
        (json!({}), json!({"Templates": [template]}), "change_signal has no effect with change_mode = \"restart\""),
        (json!({}), json!({"Lifecycle": {"Hook": "poststop", "Sidecar": true}}), "sidecar has no effect"),
        (json!({}), json!({"Identity": {"ServiceName": "s"}}), "does not support an identity for a service"),
    ];
    for (group, task, words) in cases {
        let found = findings(group, task);
        assert!(found.iter().any(|it| it.contains(words)), "{words}: {found:?}");
    }
}
