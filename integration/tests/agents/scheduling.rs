//! The scheduler's commands, as an operator types them.

use std::process::{Child, Command, Stdio};

use crate::harness::*;

/// `operator simulate`, for as long as this is held.
struct Fleet(Child);

impl Drop for Fleet {
    fn drop(&mut self) {
        _ = self.0.kill();
        _ = self.0.wait();
    }
}

/// A server with nodes that report whatever they are given as healthy.
fn simulated(nodes: usize) -> (Agent, Fleet) {
    let mut server = Agent::new("server", Role::Server);
    server.configure("10-spread", "server { default_scheduler_config { scheduler_algorithm = \"spread\" } }");
    server.start();
    let mut command = Command::new(env!("CARGO_BIN_EXE_troupe"));
    command.args(["operator", "simulate", "-run-allocs", "-datacenters", "a,b", "-racks", "3"]);
    command.args(["-servers", &format!("{}:4647", server.address), "-nodes", &nodes.to_string()]);
    let fleet = Fleet(command.stdout(Stdio::null()).spawn().unwrap());
    until_equal(|| items(&server.get("/v1/nodes")).len(), nodes);
    (server, fleet)
}

fn web(version: &str, in_job: &str) -> String {
    format!("job \"web\" {{\n {in_job}\n group \"g\" {{\n count = 2\n {} }}\n}}", shell_task("t", version, ""))
}

#[track_caller]
fn refusal(agent: &Agent, args: &[&str]) -> String {
    let output = agent.cli(args, "");
    assert_eq!(output.status.code(), Some(1), "{args:?}: {output:?}");
    String::from_utf8(output.stderr).unwrap()
}

#[test]
fn a_deployment_is_paused_promoted_and_failed() {
    let (server, _fleet) = simulated(3);
    let canary = "update {\n canary = 1\n auto_revert = true\n}";
    let on_trial = |version: &str| {
        server.submit(&web(version, canary));
        until("the canary is healthy", || {
            let latest = server.get("/v1/job/web/deployment");
            let is_ready = latest["Status"] == "running" && latest["TaskGroups"]["g"]["HealthyAllocs"] == 1;
            latest["ID"].as_str().filter(|_| is_ready).map(str::to_owned)
        })
    };
    assert!(server.cli(&["job", "run", "-"], &web("1", canary)).status.success());

    let second = on_trial("2");
    server.say(&["deployment", "pause", &second[..8]]);
    assert!(server.say(&["deployment", "status", &second]).contains("Deployment is paused"));
    server.say(&["deployment", "resume", "-detach", &second]);
    assert!(refusal(&server, &["job", "promote", "-group", "h", "web"]).contains("no task group \"h\""));
    server.say(&["job", "promote", "-detach", "web"]);
    until_equal(|| server.get(&format!("/v1/deployment/{second}"))["Status"].clone(), "successful");

    let third = on_trial("3");
    assert!(server.say(&["deployment", "fail", "-detach", &third]).contains("Auto-reverted to job version 1"));
    assert!(refusal(&server, &["deployment", "promote", &third]).contains("terminal deployment"));
    server.allocs("web", "running", 2);
}

#[test]
fn a_node_is_drained_and_an_allocation_stopped() {
    let (server, _fleet) = simulated(3);
    server.submit(&web("1", ""));
    let first = server.allocs("web", "running", 2).remove(0);
    let node = server.get(&format!("/v1/allocation/{first}"))["NodeID"].as_str().unwrap().to_owned();

    assert!(server.say(&["node", "drain", "-enable", &node[..8]]).contains("Canceling"));
    assert!(server.say(&["node", "drain", "-enable", "-m", "new kernel", &node]).contains("Drain complete"));
    assert_eq!(server.allocs("web", "complete", 1), [first]);
    assert_eq!(server.get(&format!("/v1/node/{node}"))["LastDrain"]["Meta"], json!({"message": "new kernel"}));
    server.say(&["node", "eligibility", "-enable", &node]);
    assert!(!server.say(&["node", "status"]).contains("ineligible"));

    let second = server.allocs("web", "running", 2).remove(0);
    server.say(&["alloc", "stop", &second[..8]]);
    let next = server.get(&format!("/v1/allocation/{second}"))["NextAllocation"].clone();
    assert!(server.allocs("web", "running", 2).iter().any(|id| *id == next));
}

#[test]
fn a_paused_scheduler_keeps_evaluations_waiting_and_lets_them_be_deleted() {
    let (server, _fleet) = simulated(1);
    until("the configured default applies", || server.say(&["operator", "scheduler", "get-config"]).find("= spread"));
    let set = |flag| server.say(&["operator", "scheduler", "set-config", flag]);
    set("-pause-eval-broker=true");
    assert!(refusal(&server, &["operator", "scheduler", "set-config", "-check-index", "1"]).contains("has changed"));
    let [first, second] = ["1", "2"].map(|it| server.submit(&web(it, ""))["EvalID"].as_str().unwrap().to_owned());

    server.say(&["eval", "delete", &first]);
    let waiting = server.say(&["eval", "list", "-verbose", "-status", "pending", "-job", "web"]);
    assert!(waiting.contains(&second) && !waiting.contains(&first), "{waiting}");

    set("-pause-eval-broker=false");
    server.allocs("web", "running", 2);
    assert!(refusal(&server, &["eval", "delete", &second]).contains("must be paused"));
}

#[test]
fn a_pool_must_exist_to_be_used_and_be_unused_to_be_deleted() {
    let (server, _fleet) = simulated(2);
    let job = web("1", "node_pool = \"edge\"");
    assert_eq!(server.cli(&["job", "run", "-detach", "-"], &job).status.code(), Some(1));
    let pool = "node_pool \"edge\" {\n description = \"Far away\"\n}";
    assert!(server.cli(&["node", "pool", "apply", "-"], pool).status.success());
    server.submit(&job);

    assert!(server.say(&["node", "pool", "list"]).contains("Far away"));
    assert!(server.say(&["node", "pool", "jobs", "edge"]).contains("web"));
    assert_eq!(["edge", "all"].map(|it| server.say(&["node", "pool", "nodes", it]).matches("sim-").count()), [0, 2]);
    assert!(refusal(&server, &["node", "pool", "delete", "edge"]).contains("non-terminal jobs"));
    assert!(refusal(&server, &["node", "pool", "delete", "default"]).contains("built in"));
    server.delete("/v1/job/web");
    server.say(&["node", "pool", "delete", "edge"]);
}
