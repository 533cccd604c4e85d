//! The faults of Nomad that Troupe is built to rule out, each as its users met it.

use std::time::{Duration, Instant};

use crate::harness::*;
use crate::signals::{log_level, spawn_into_main};

const RESTART_AT_ONCE: &str = "restart {\n attempts = 1000\n delay = \"10ms\"\n interval = \"1h\"\n}";

/// A service of one check, which runs every second.
fn service(name: &str, check: &str, more: &str) -> String {
    format!(
        "service {{\n name = \"{name}\"\n provider = \"nomad\"\n port = \"http\"\n {more}\n\
         check {{\n name = \"{name}\"\n interval = \"1s\"\n timeout = \"10s\"\n {check}\n }}\n}}\n"
    )
}

pub fn check_actors(agent: &Agent) -> Vec<String> {
    let tree = agent.get("/v1/agent/supervisors");
    let checks = actors(&tree).into_iter().filter(|actor| actor["Kind"] == "check");
    let mut names: Vec<_> = checks.map(|actor| actor["Name"].to_string()).collect();
    names.sort();
    names
}

/// Waits for four more runs. Load can only make them slower, while a second checker would make them twice as fast.
#[track_caller]
pub fn assert_one_checker(runs: impl Fn() -> usize) {
    let (before, began) = (runs(), Instant::now());
    until("the check has run four times", || (runs() >= before + 4).then_some(()));
    assert!(began.elapsed() > Duration::from_millis(2100), "four runs took only {:?}", began.elapsed());
}

/// Kills the agent's only task, and waits for its next run.
pub fn crash_task(agent: &Agent, pids: &std::path::Path) {
    let known = until("the task has started", || Some(lines(pids)).filter(|pids| !pids.is_empty()));
    signal(known.last().unwrap().parse().unwrap(), Signal::SIGKILL);
    until("the task runs again", || (lines(pids).len() > known.len()).then_some(()));
    assert_eq!(agent.call("GET", "/v1/agent/health", Value::Null).0, 200);
}

#[test]
fn checks_do_not_leak_over_crashes_and_resubmissions() {
    let (agent, endpoint) = (Agent::ready(), Endpoint::start());
    let (pids, port) = (agent.path("pids"), endpoint.port);
    let http = |name: &str| service(name, &format!("type = \"http\"\n path = \"/{name}\""), "");
    let task = shell_task("web", &format!("echo $$ >> {}; exec sleep 600", pids.display()), &http("task"));
    let network = format!("network {{\n port \"http\" {{ static = {port} }}\n}}");
    let job =
        format!("job \"leaky\" {{\n group \"g\" {{\n {network}\n {RESTART_AT_ONCE}\n {} {task} }}\n}}", http("group"));

    for purge in [false, true] {
        agent.submit(&job);
        (0..10).for_each(|_| crash_task(&agent, &pids));
        agent.delete(&format!("/v1/job/leaky?purge={purge}"));
        until_equal(|| (check_actors(&agent).len(), agent.task_processes().len()), (0, 0));
        std::fs::remove_file(&pids).unwrap();
    }
    agent.submit(&job);
    (0..10).for_each(|_| crash_task(&agent, &pids));

    until_equal(|| check_actors(&agent).len(), 2);
    assert_one_checker(|| endpoint.probes("/group"));
    assert_one_checker(|| endpoint.probes("/task"));
    assert_eq!(items(&agent.get("/v1/job/leaky/services")).len(), 2);
}

/// A job whose script check has arguments that differ from one allocation to the next. Each run notes its allocation.
pub fn scripted_job(agent: &Agent, count: usize, tag: &str) -> String {
    let args = json!(["-c", format!("echo $0 >> {}", agent.path("runs").display()), "${NOMAD_ALLOC_ID}"]);
    let check = format!("type = \"script\"\n task = \"main\"\n command = \"/bin/sh\"\n args = {args}");
    let service = service("scripted", &check, &format!("tags = [\"{tag}\"]"));
    let task = shell_task("main", &format!("echo $$ >> {}; exec sleep 600", agent.path("pids").display()), "");
    format!(
        "job \"scripted\" {{\n update {{\n min_healthy_time = \"10ms\"\n }}\n group \"g\" {{\n count = {count}\n\
         network {{\n port \"http\" {{}}\n }}\n {RESTART_AT_ONCE}\n {service} {task} }}\n}}"
    )
}

pub fn script_runs(agent: &Agent, alloc: &str) -> usize {
    lines(&agent.path("runs")).iter().filter(|line| *line == alloc).count()
}

#[test]
fn an_interpolated_script_check_is_not_doubled_by_an_update_or_a_restart() {
    let mut agent = Agent::ready();
    agent.submit(&scripted_job(&agent, 1, "first"));
    let alloc = agent.allocs("scripted", "running", 1).remove(0);
    let ids = until("the check has an actor", || Some(check_actors(&agent)).filter(|ids| ids.len() == 1));

    agent.submit(&scripted_job(&agent, 1, "second"));
    until_equal(|| agent.get("/v1/service/scripted")[0]["Tags"].clone(), json!(["second"]));
    crash_task(&agent, &agent.path("pids"));
    agent.stop(Signal::SIGKILL);
    agent.start();

    until_equal(|| check_actors(&agent), ids);
    assert_one_checker(|| script_runs(&agent, &alloc));
}

#[test]
fn an_interpolated_script_check_runs_in_every_allocation_of_a_growing_job() {
    let agent = Agent::ready();
    for count in 1..=3 {
        agent.submit(&scripted_job(&agent, count, "same"));
        for alloc in agent.allocs("scripted", "running", count) {
            let results = || agent.get(&format!("/v1/client/allocation/{alloc}/checks"));
            let statuses =
                || results().as_object().unwrap().values().map(|it| it["Status"].clone()).collect::<Vec<_>>();
            until_equal(statuses, ["success"]);
            assert!(script_runs(&agent, &alloc) > 0);
        }
    }
}

#[test]
fn a_sighup_during_the_start_is_neither_fatal_nor_lost() {
    let mut agent = Agent::new("agent", Role::Both);
    for pause in [0, 1, 3, 10, 30, 100] {
        agent.configure("90-level", "log_level = \"INFO\"");
        spawn_into_main(&mut agent);
        std::thread::sleep(Duration::from_millis(pause));

        agent.configure("90-level", "log_level = \"WARN\"");
        signal(agent.pid(), Signal::SIGHUP);

        agent.await_health();
        until_equal(|| log_level(&agent), "WARN");
        assert!(agent.stop(Signal::SIGTERM).success());
    }
}

#[test]
fn a_broken_system_version_reaches_one_node_and_is_reverted_every_time() {
    let cluster = Cluster::start(1, 3, "");
    let (server, starts) = (&cluster.servers[0], cluster.servers[0].path("starts"));
    let job = |version: &str, then: &str| {
        let task = shell_task("t", &format!("echo {version} >> {}; {then}", starts.display()), "");
        format!(
            "job \"proxy\" {{\n type = \"system\"\n update {{\n auto_revert = true\n min_healthy_time = \"1s\"\n }}\n\
             group \"g\" {{\n restart {{\n attempts = 0\n mode = \"fail\"\n }}\n {task} }}\n}}"
        )
    };
    let run = |text: String| server.cli(&["job", "run", "-"], &text).status.code();
    until_equal(|| items(&server.get("/v1/nodes")).len(), 3);
    assert_eq!(run(job("good", "exec sleep 600")), Some(0));

    for broken in ["first", "second"] {
        assert_eq!(run(job(broken, "exit 1")), Some(1));
        assert_eq!(server.get("/v1/job/proxy/deployment")["Status"], "successful");
    }

    assert_eq!(lines(&starts), ["good", "good", "good", "first", "good", "second", "good"]);
    server.allocs("proxy", "running", 3);
}

#[test]
fn a_system_container_with_a_broken_config_reaches_one_node_and_is_reverted() {
    let Some(image) = Image::import() else { return };
    let cluster = Cluster::start(1, 2, &with_docker(""));
    let server = &cluster.servers[0];
    let job = |config: &str| {
        let check = "check = {\n type = \"http\"\n path = \"/proxy.conf\"\n interval = \"1s\"\n timeout = \"5s\"\n}";
        let more = format!(
            "service {{\n provider = \"nomad\"\n port = \"http\"\n {check}\n}}\n kill_signal = \"SIGKILL\"\n\
             template {{\n destination = \"local/proxy.conf\"\n data = \"{config}\"\n}}"
        );
        let task = image.task("proxy", ". /local/proxy.conf", "port_map { http = 80 }", &more);
        let task = task.replace("cpu = 10", "cpu = 10\n network {\n port \"http\" {}\n }");
        format!(
            "job \"proxy\" {{\n type = \"system\"\n update {{\n max_parallel = 1\n health_check = \"checks\"\n\
             min_healthy_time = \"1s\"\n auto_revert = true\n }}\n\
             group \"g\" {{\n restart {{\n attempts = 0\n mode = \"fail\"\n }}\n {task} }}\n}}"
        )
    };
    let run = |text: String| server.cli(&["job", "run", "-"], &text).status.code();
    until_equal(|| items(&server.get("/v1/nodes")).len(), 2);
    assert_eq!(run(job("httpd -f -p 80 -h /local")), Some(0));

    assert_eq!(run(job("httpd -f -p 80 -h /local )")), Some(1));

    assert_eq!(server.get("/v1/job/proxy/deployment")["Status"], "successful");
    assert_eq!(server.get("/v1/job/proxy")["Version"], 2);
    let allocs = server.get("/v1/job/proxy/allocations");
    assert_eq!(items(&allocs).iter().filter(|alloc| alloc["JobVersion"] == 1).count(), 1);
    server.allocs("proxy", "running", 2);
}
