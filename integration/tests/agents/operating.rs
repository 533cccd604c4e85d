//! Namespaces, backups, recovery and the log.

use crate::harness::*;

fn idle_job(namespace: &str) -> String {
    format!("job \"twin\" {{\n namespace = \"{namespace}\"\n group \"g\" {{\n{}}}\n}}", shell_task("t", "true", ""))
}

#[test]
fn a_namespace_must_exist_to_be_used_and_be_unused_to_be_deleted() {
    let cluster = Cluster::start(1, 0, "");
    let server = &cluster.servers[0];
    assert!(!server.cli(&["job", "run", "-detach", "-"], &idle_job("blue")).status.success());
    assert_eq!(server.call("PUT", "/v1/var/a?namespace=blue", json!({"Items": {"a": "b"}})).0, 400);

    server.say(&["namespace", "apply", "-description", "the blue one", "blue"]);
    server.submit(&idle_job("blue"));

    assert!(server.say(&["namespace", "list"]).contains("the blue one"));
    assert_eq!(server.call("GET", "/v1/job/twin", Value::Null).0, 404);
    for name in ["blue", "default"] {
        assert_eq!(server.call("DELETE", &format!("/v1/namespace/{name}"), Value::Null).0, 400);
    }
    server.delete("/v1/job/twin?namespace=blue");
    server.say(&["namespace", "delete", "blue"]);
}

#[test]
fn a_snapshot_restores_into_a_new_cluster_and_a_damaged_one_changes_nothing() {
    let (source, mut fresh) = (Cluster::start(1, 0, ""), Cluster::start(3, 0, ""));
    let write = |server: &Agent, path: &str| server.put(&format!("/v1/var/{path}"), json!({"Items": {"word": path}}));
    (0..30).for_each(|_| _ = write(&source.servers[0], "saved"));
    let last = source.servers[0].get("/v1/var/saved");
    let file = source.servers[0].path("backup").display().to_string();
    source.servers[0].say(&["operator", "snapshot", "save", &file]);
    write(&fresh.servers[0], "replaced");

    let half = std::fs::read(&file).map(|whole| whole[..whole.len() / 2].to_vec()).unwrap();
    std::fs::write(format!("{file}.half"), half).unwrap();
    assert!(!fresh.servers[1].cli(&["operator", "snapshot", "restore", &format!("{file}.half")], "").status.success());
    fresh.servers[1].get("/v1/var/replaced");
    fresh.servers[1].say(&["operator", "snapshot", "restore", &file]);
    fresh.servers[2].stop(Signal::SIGKILL);
    fresh.servers[2].start();

    assert_eq!(items(&fresh.servers[2].get("/v1/vars")).len(), 1);
    assert_eq!(fresh.servers[2].get("/v1/var/saved"), last);
    assert!(write(&fresh.servers[2], "later")["ModifyIndex"].as_u64() > last["ModifyIndex"].as_u64());
}

#[test]
fn peers_json_lets_the_last_server_lead_alone() {
    let mut cluster = Cluster::start(3, 0, "");
    let leader = cluster.leader();
    cluster.servers[leader].put("/v1/var/kept", json!({"Items": {"a": "b"}}));
    cluster.servers.iter_mut().for_each(|server| _ = server.stop(Signal::SIGKILL));

    let survivor = &mut cluster.servers[leader];
    let (id, file) =
        (lines(&survivor.path("data/server/node-id")).remove(0), survivor.path("data/server/raft/peers.json"));
    std::fs::write(&file, json!([{"id": id, "address": format!("{}:4647", survivor.address)}]).to_string()).unwrap();
    survivor.start();

    assert!(survivor.get("/v1/var/kept")["Items"]["a"] == "b" && !file.exists());
    assert_eq!(survivor.get("/v1/operator/autopilot/health")["Voters"], json!([id]));
}

#[test]
fn the_log_gives_locations_and_names_what_a_reload_cannot_carry_out() {
    let mut agent = Agent::new("agent", Role::Server);
    agent.configure("log", "log_include_location = true");
    agent.start();
    agent.configure("later", "enable_syslog = true");
    signal(agent.pid(), Signal::SIGHUP);
    let notice = || agent.log().lines().find(|line| line.contains("enable_syslog: has no effect")).map(str::to_owned);
    assert!(until("the setting is named", notice).contains("reload.rs:"));
}
