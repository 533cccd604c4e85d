//! What an agent refuses.

use crate::harness::*;

#[track_caller]
fn assert_refuses_to_start(agent: &mut Agent, naming: &str) {
    agent.spawn();
    assert_eq!(agent.wait().code(), Some(1));
    assert!(agent.log().contains(naming), "the log does not name {naming}");
}

#[test]
fn an_agent_does_not_serve_beyond_loopback_unprotected() {
    let mut agent = Agent::new("agent", Role::Both);
    agent.configure("90-open", "bind_addr = \"0.0.0.0\"");
    assert_refuses_to_start(&mut agent, "allow_unauthenticated_network");
}

#[test]
fn a_data_folder_of_a_newer_release_is_left_untouched() {
    let mut agent = Agent::new("agent", Role::Both);
    std::fs::create_dir(agent.path("data")).unwrap();
    std::fs::write(agent.path("data/troupe-format"), "999\n").unwrap();
    assert_refuses_to_start(&mut agent, "format 999");
    assert_eq!(std::fs::read_dir(agent.path("data")).unwrap().count(), 1);
}

#[test]
fn raw_exec_is_off_unless_it_is_enabled() {
    let mut agent = Agent::new("agent", Role::Both);
    let base = std::fs::read_to_string(agent.path("config/00-base.hcl")).unwrap();
    agent.configure("00-base", &base[..base.find("plugin").unwrap()]);
    agent.start();

    let submitted = agent.submit(&format!("job \"a\" {{\n group \"g\" {{\n{}}}\n}}", shell_task("t", "true", "")));

    let eval = format!("/v1/evaluation/{}", submitted["EvalID"].as_str().unwrap());
    until_equal(|| agent.get(&eval)["FailedTGAllocs"]["g"]["NodesFiltered"].clone(), 1);
}

#[test]
fn a_bad_request_is_told_its_cause_and_stores_nothing() {
    let agent = Agent::ready();
    let job = |group: Value| json!({"Job": {"ID": "bad", "TaskGroups": [group]}});
    let task = json!({"Name": "t", "Driver": "raw_exec", "Config": {"command": "true"}});
    let cases = [
        ("PUT", "/v1/jobs", json!({}), 400, "no Job"),
        ("PUT", "/v1/jobs", job(json!({"Name": "g", "Count": -1, "Tasks": [task]})), 400, "Count"),
        ("PUT", "/v1/jobs", job(json!({"Name": "g", "Tasks": [task], "Cuont": 2})), 400, "Cuont"),
        ("PUT", "/v1/jobs?namespace=other", job(json!({"Name": "g", "Tasks": [task]})), 400, "other"),
        ("PUT", "/v1/job/other", job(json!({"Name": "g", "Tasks": [task]})), 400, "other"),
        ("PUT", "/v1/jobs/parse", json!({"JobHCL": "job \"a\" {"}), 400, "input.hcl"),
        ("GET", "/v1/jobs?index=soon", Value::Null, 400, "index"),
        ("GET", "/v1/jobs?region=mars", Value::Null, 400, "mars"),
        ("GET", "/v1/allocation/nonsense", Value::Null, 404, "nonsense"),
        ("DELETE", "/v1/nodes", Value::Null, 405, "DELETE"),
    ];
    for (method, path, body, status, cause) in cases {
        let reply = agent.call(method, path, body);
        assert!(reply.0 == status && reply.1.to_string().contains(cause), "{method} {path} gave {reply:?}");
    }
    assert_eq!((agent.get("/v1/jobs"), agent.get("/v1/evaluations")), (json!([]), json!([])));
}
