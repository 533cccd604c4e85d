//! Servers and clients as separate processes.

use crate::harness::*;

#[test]
fn the_example_runs_on_a_cluster_and_outlives_its_leader() {
    let mut cluster = Cluster::start(3, 2, "");
    let example = concat!(env!("CARGO_MANIFEST_DIR"), "/../../examples/hello.nomad.hcl");
    assert!(cluster.clients[0].say(&["job", "run", example]).contains("successful"));
    let first = cluster.clients[1].allocs("hello", "running", 1);

    let leader = cluster.leader();
    cluster.servers[leader].stop(Signal::SIGKILL);

    let survivor = &cluster.servers[(leader + 1) % 3];
    survivor.say(&["job", "scale", "hello", "2"]);
    assert!(survivor.allocs("hello", "running", 2).contains(&first[0]));
    let entries = survivor.get("/v1/service/hello");
    assert_eq!(items(&entries).len(), 2);
    for entry in items(&entries) {
        let page = ureq::get(format!("http://127.0.0.1:{}/", entry["Port"])).config().proxy(None).build().call();
        assert!(page.unwrap().body_mut().read_to_string().unwrap().starts_with("Hello from hello.site["));
        let log = || survivor.say(&["alloc", "logs", "-stderr", entry["AllocID"].as_str().unwrap()]);
        until("the request is in the task's log", || log().contains("GET / HTTP").then_some(()));
    }
}

#[test]
fn any_agent_shows_and_restarts_the_tree_of_any_other() {
    let cluster = Cluster::start(3, 2, "");
    let node = cluster.clients[1].get("/v1/agent/self")["stats"]["client"]["node_id"].clone();
    let node = node.as_str().unwrap();
    let server = "/v1/agent/supervisors?path=/agent/server/raft";
    let client = "/v1/agent/supervisors?path=/agent/client";
    for agent in cluster.servers.iter().chain(&cluster.clients) {
        assert_eq!(
            agent.get(&format!("{server}&server_id=server2"))["StartedAt"],
            cluster.servers[2].get(server)["StartedAt"]
        );
        assert_eq!(
            agent.get(&format!("{client}&node_id={node}"))["StartedAt"],
            cluster.clients[1].get(client)["StartedAt"]
        );
        assert_eq!(agent.call("GET", &format!("{server}&server_id=nobody"), Value::Null).0, 404);
    }

    cluster.clients[0].say(&["supervisor", "restart", "-server-id", "server2", "/agent/server/raft"]);
    cluster.clients[0].say(&["supervisor", "restart", "-node-id", node, "/agent/client"]);

    assert_eq!(cluster.servers[2].get(server)["Restarts"], 1);
    until_equal(|| cluster.clients[1].get(client)["Restarts"].clone(), 1);
    assert!(cluster.clients[0].say(&["supervisor", "tree", "-server-id", "leader"]).contains("heartbeats"));
}

#[test]
fn acknowledged_writes_survive_the_death_of_every_server_and_stay_secret_on_disk() {
    let mut cluster = Cluster::start(3, 0, r#"server { raft_snapshot_threshold = 10 raft_snapshot_interval = "1ms" }"#);
    for number in 0..40 {
        cluster.servers[number % 3].put(&format!("/v1/var/{number}"), json!({"Items": {"word": "xyzzy-plugh"}}));
    }

    cluster.servers.iter_mut().for_each(|server| _ = server.stop(Signal::SIGKILL));
    cluster.servers.iter_mut().for_each(Agent::spawn);
    cluster.servers.iter_mut().for_each(Agent::await_health);

    assert_eq!(items(&cluster.servers[0].get("/v1/vars")).len(), 40);
    assert_eq!(cluster.servers[1].get("/v1/var/39")["Items"]["word"], "xyzzy-plugh");
    for file in std::fs::read_dir(cluster.servers[2].path("data/server/raft/db")).unwrap().flatten() {
        assert!(!String::from_utf8_lossy(&std::fs::read(file.path()).unwrap_or_default()).contains("xyzzy"));
    }
}

#[test]
fn a_blocking_query_through_a_client_is_woken_by_its_own_key() {
    let cluster = Cluster::start(1, 1, "");
    let write = |path: &str| cluster.servers[0].put(&format!("/v1/var/{path}"), json!({"Items": {"a": "b"}}));
    let index = write("watched")["ModifyIndex"].clone();
    std::thread::scope(|threads| {
        let waiter = threads.spawn(|| cluster.clients[0].get(&format!("/v1/var/watched?index={index}")));
        (0..20).for_each(|_| _ = write("other"));
        let changed = write("watched")["ModifyIndex"].clone();
        assert_eq!(waiter.join().unwrap()["ModifyIndex"], changed);
    });
}
