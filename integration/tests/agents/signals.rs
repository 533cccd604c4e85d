//! Signals, reloads and systemd.

use std::os::unix::net::UnixDatagram;
use std::time::Duration;

use crate::harness::*;

/// Spawns the agent, and returns as soon as its `main` has begun, which shows in its mask of blocked signals.
pub fn spawn_into_main(agent: &mut Agent) {
    agent.spawn();
    let status = format!("/proc/{}/status", agent.pid());
    while !lines(status.as_ref()).iter().any(|line| line.starts_with("SigBlk:") && line.ends_with("4003")) {
        assert!(!lines(status.as_ref()).iter().any(|line| line.contains("zombie")), "the agent exited");
    }
}

pub fn log_level(agent: &Agent) -> Value {
    agent.call("GET", "/v1/agent/self", Value::Null).1["config"]["LogLevel"].clone()
}

#[test]
fn a_request_to_stop_is_a_clean_exit_at_any_moment() {
    let mut agent = Agent::new("agent", Role::Both);
    for (pause, how) in [0, 1, 5, 20, 50, 150].into_iter().zip([Signal::SIGTERM, Signal::SIGINT].into_iter().cycle()) {
        spawn_into_main(&mut agent);
        std::thread::sleep(Duration::from_millis(pause));
        assert_eq!(agent.stop(how).code(), Some(0), "{how} after {pause} ms");
    }
    agent.start();
}

#[test]
fn systemd_hears_of_each_reload_and_a_bad_one_changes_nothing() {
    let mut agent = Agent::new("agent", Role::Server);
    let systemd = UnixDatagram::bind(agent.path("notify")).unwrap();
    systemd.set_read_timeout(Some(Duration::from_secs(60))).unwrap();
    let expect = |words: &str| {
        let mut message = [0; 256];
        let length = systemd.recv(&mut message).unwrap();
        assert!(message[..length].starts_with(words.as_bytes()), "{}", String::from_utf8_lossy(&message[..length]));
    };
    let reload = |agent: &Agent, hcl: &str| {
        agent.configure("90-change", hcl);
        signal(agent.pid(), Signal::SIGHUP);
        expect("RELOADING=1\nMONOTONIC_USEC=");
        expect("READY=1");
    };
    agent.env.push(("NOTIFY_SOCKET", agent.path("notify").display().to_string()));
    agent.spawn();
    expect("READY=1");

    reload(&agent, "log_level = \"WARN\"\nno_such_setting = 1");
    assert!(log_level(&agent) == "INFO" && agent.log().contains("90-change.hcl"));

    reload(&agent, "log_level = \"WARN\"\ndatacenter = \"elsewhere\"");
    assert!(log_level(&agent) == "WARN" && agent.log().contains("datacenter has changed"));
    assert_eq!(agent.get("/v1/agent/self")["config"]["Datacenter"], "dc1");

    assert!(agent.stop(Signal::SIGTERM).success());
    expect("STOPPING=1");
}

#[test]
fn every_line_of_a_json_log_is_json() {
    let mut agent = Agent::new("agent", Role::Both);
    agent.configure("90-json", "log_json = true\nlog_level = \"DEBUG\"");
    agent.start();
    agent.stop(Signal::SIGINT);
    let entries: Vec<Value> = agent.log().lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    assert!(entries.iter().any(|entry| entry["message"] == "the agent is ready"));
}
