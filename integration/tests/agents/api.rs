//! The conventions of the API, and the endpoints that no other test has a use for.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::time::{Duration, Instant};

use crate::harness::*;

fn open(agent: &Agent, path: &str, encoding: &str) -> ureq::http::Response<ureq::Body> {
    let request = ureq::get(agent.url() + path).header("accept-encoding", encoding);
    request.config().proxy(None).build().call().unwrap()
}

#[test]
fn a_large_reply_is_compressed_for_those_who_ask_also_through_a_client() {
    let cluster = Cluster::start(1, 1, "");
    cluster.servers[0].put("/v1/var/long", json!({"Items": {"text": "troupe ".repeat(2000)}}));
    for agent in [&cluster.servers[0], &cluster.clients[0]] {
        let reply = open(agent, "/v1/var/long", "br, gzip;q=0.8");
        assert_eq!(reply.headers()["content-encoding"], "gzip");
        let mut text = String::new();
        flate2::read::GzDecoder::new(reply.into_body().into_reader()).read_to_string(&mut text).unwrap();
        assert_eq!(serde_json::from_str::<Value>(&text).unwrap(), agent.get("/v1/var/long"));
        for (path, encoding) in [("/v1/var/long", "gzip;q=0"), ("/v1/regions", "gzip"), ("/v1/event/stream", "gzip")] {
            assert_eq!(open(agent, path, encoding).headers().get("content-encoding"), None, "{path} {encoding}");
        }
    }
}

#[test]
fn a_monitor_sees_another_agents_log_at_a_level_of_its_own() {
    let cluster = Cluster::start(1, 1, "");
    let (server, client) = (&cluster.servers[0], &cluster.clients[0]);
    let path = "/v1/agent/monitor?server_id=leader&log_level=debug&log_json=true&plain=true";
    let lines = BufReader::new(open(client, path, "").into_body().into_reader()).lines();
    server.get("/v1/regions");
    let mut messages = lines.take(1000).map(|line| serde_json::from_str::<Value>(&line.unwrap()).unwrap());
    assert!(messages.any(|message| message["level"] == "DEBUG" && message["path"] == "/v1/regions"));
    assert!(!server.log().contains("DEBUG"));
}

#[test]
fn statuses_show_jobs_whole_and_an_operator_can_unlist_a_service() {
    let agent = Agent::ready();
    let service = "service {\n name = \"web\"\n provider = \"nomad\"\n}";
    let job = Job::run(
        &agent,
        "web",
        "service",
        &format!("{service}\n update {{\n min_healthy_time = \"0s\"\n}}\n{}", shell_task("t", IDLE, "")),
    );
    job.is(&agent, "running");
    let listed = &agent.get("/v1/jobs/statuses")[0];
    assert_eq!((&listed["Allocs"][0]["ID"], &listed["GroupCountSum"]), (&json!(job.alloc), &json!(1)));
    assert_eq!(agent.put("/v1/jobs/statuses", json!({"Jobs": [{"ID": "other"}]})), json!([]));

    let id = until("it is listed", || Some(agent.get("/v1/service/web")[0]["ID"].as_str()?.to_owned()));
    // Its next report would list it again, and this is its last.
    until_equal(|| agent.get("/v1/job/web/deployment")["Status"].clone(), "successful");
    agent.say(&["service", "delete", "web", &id]);
    assert_eq!(agent.get("/v1/service/web"), json!([]));
    assert_eq!(agent.call("DELETE", "/v1/service/web/nothing", Value::Null).0, 404);
    assert_eq!(agent.get("/v1/openapi.json")["paths"]["/v1/jobs"]["get"]["summary"], "List jobs");
}

#[test]
fn filters_and_bounds_hold_on_every_route_that_takes_them() {
    let agent = Agent::ready();
    let service = |tag| format!("service {{\n name = \"web\"\n provider = \"nomad\"\n tags = [\"{tag}\"]\n}}");
    let tasks = ["a", "b"].map(|name| shell_task(name, IDLE, &service(name))).concat();
    Job::run(
        &agent,
        "web",
        "service",
        &format!("scaling {{\n max = 1\n}}\n update {{\n max_parallel = 0\n}}\n{tasks}"),
    );
    until_equal(|| items(&agent.get("/v1/service/web")).len(), 2);
    let found =
        |path: &str, filter: &str| items(&agent.get(&format!("{path}&filter={}", filter.replace(' ', "%20")))).len();
    assert_eq!(found("/v1/service/web?choose=2%7Ckey", "a in Tags"), 1);
    assert_eq!(found("/v1/node/pool/default/jobs?stale", "TaskGroups is not empty"), 1);
    assert_eq!(found("/v1/node/pool/default/nodes?stale", "HTTPAddr is not empty"), 1);

    let order = json!({"Target": {"Group": "g"}, "Count": 2, "PolicyOverride": true});
    assert_eq!(agent.call("PUT", "/v1/job/web/scale", order).0, 400);

    agent.submit("job \"j\" {\n group \"g\" {\n count = 0\n task \"t\" {\n driver = \"docker\"\n config {\n image = \"redis\"\n}\n}\n}\n}");
    assert_eq!(agent.put("/v1/search/fuzzy", json!({"Text": "red"}))["Matches"]["images"][0]["ID"], "redis");
}

#[test]
fn a_token_cannot_be_made_global_later() {
    let cluster = Cluster::guarded(1, 0);
    let mut token = cluster.servers[0].put("/v1/acl/token", json!({"Type": "management"}));
    token["Global"] = true.into();
    let path = format!("/v1/acl/token/{}", token["AccessorID"].as_str().unwrap());
    let (status, reply) = cluster.servers[0].call("PUT", &path, token);
    assert!(status == 400 && reply.to_string().contains("Global"), "{reply}");
}

#[test]
fn a_body_may_name_the_namespace_and_then_needs_the_rights_there() {
    let cluster = Cluster::guarded(1, 0);
    let server = &cluster.servers[0];
    ["a", "b"].iter().for_each(|name| _ = server.put(&format!("/v1/namespace/{name}"), json!({"Name": name})));
    let token = server.token_with("a", r#"namespace "a" { variables { path "*" { capabilities = ["write"] } } }"#);
    let put = |path, namespace| {
        server.call_as(&token, "PUT", path, json!({"Namespace": namespace, "Items": {"key": "value"}})).0
    };
    assert_eq!([put("/v1/var/own", "a"), put("/v1/var/other?namespace=a", "b")], [200, 403]);
    assert_eq!(server.get("/v1/vars?namespace=*")[0]["Namespace"], "a");

    let hcl = format!("job \"j\" {{\n namespace = \"a\"\n group \"g\" {{\n {} }}\n}}", shell_task("t", IDLE, ""));
    let job = server.put("/v1/jobs/parse", json!({"JobHCL": hcl}));
    server.put("/v1/jobs", json!({"Job": job, "Namespace": "b"}));
    server.put("/v1/jobs?namespace=default", json!({"Job": job, "Namespace": "b"}));
    let listed = server.get("/v1/jobs?namespace=*");
    assert_eq!(items(&listed).iter().map(|job| &job["Namespace"]).collect::<Vec<_>>(), ["b", "default"]);
}

#[test]
fn like_blocking_queries_each_wait_their_time_outlive_the_first_and_keep_their_own_rights() {
    let cluster = Cluster::guarded(1, 0);
    let server = &cluster.servers[0];
    let write = |value: &str| server.put("/v1/var/watched", json!({"Items": {"key": value}}))["ModifyIndex"].clone();
    let reader = server.token_with("r", r#"namespace "*" { variables { path "*" { capabilities = ["read"] } } }"#);
    let path = format!("/v1/var/watched?index={}", write("old"));
    let ask = |token: &str, wait: &str| {
        let mut stream = TcpStream::connect(server.url().trim_start_matches("http://")).unwrap();
        let headers = format!("Host: localhost\r\nX-Nomad-Token: {token}\r\nConnection: close");
        let asked = Instant::now();
        write!(stream, "GET {path}&wait={wait} HTTP/1.1\r\n{headers}\r\n\r\n").unwrap();
        (asked, stream)
    };
    let hear = |(asked, stream): (Instant, TcpStream)| (std::io::read_to_string(stream).unwrap(), asked.elapsed());

    let mut patient: Vec<_> = (0..40).map(|number| ask([&server.token, &reader][number % 2], "5m")).collect();
    std::thread::scope(|threads| {
        for _ in 0..10 {
            std::thread::sleep(Duration::from_millis(10));
            threads.spawn(|| {
                let (reply, waited) = hear(ask(&reader, "320ms"));
                assert!(reply.contains(r#""key":"old""#) && waited.as_millis() >= 320, "{waited:?}: {reply}");
            });
        }
    });
    patient.drain(..20);
    server.delete("/v1/acl/policy/r");
    write("new");
    for (number, (reply, _)) in patient.into_iter().map(hear).enumerate() {
        assert!(reply.contains([r#""key":"new""#, "403 Forbidden"][number % 2]), "{reply}");
    }
}

#[test]
fn a_client_reuses_its_connection_to_a_server_closes_it_when_idle_and_replaces_a_dead_one() {
    let mut cluster = Cluster::start(1, 1, "");
    let client = &cluster.clients[0];
    // The client's ends of connections to the server's `rpc` port, and whether each is established.
    let port = format!("{:08X}:{:04X}", cluster.servers[0].address.to_bits().swap_bytes(), 4647);
    let connections = || -> Vec<bool> {
        let rows = lines("/proc/thread-self/net/tcp".as_ref());
        let columns = rows.iter().map(|row| row.split_whitespace().collect::<Vec<_>>());
        columns.filter(|row| row[2] == port).map(|row| row[3] == "01").collect()
    };
    let before = connections().len();
    (0..200).for_each(|_| assert_eq!(client.get("/v1/jobs"), json!([])));
    assert!(connections().len() < before + 50);
    until_equal(|| connections().into_iter().filter(|is_open| *is_open).count(), 1);

    client.get("/v1/jobs");
    cluster.servers[0].stop(Signal::SIGKILL);
    cluster.servers[0].start();
    assert_eq!(client.get("/v1/jobs"), json!([]));
}
