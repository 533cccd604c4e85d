//! Services, checks, templates and joining, with a real Consul agent.

use crate::harness::*;
use crate::reports::{assert_one_checker, check_actors, crash_task, script_runs, scripted_job};

fn ready(consul: &Consul) -> Agent {
    let mut agent = consul.agent("agent", Role::Both);
    agent.start();
    agent
}

fn with_consul(job: String) -> String {
    job.replace("provider = \"nomad\"", "")
}

/// The id and the status of each check of a service.
fn checks(consul: &Consul, service: &str) -> Vec<[Value; 2]> {
    let its = consul.all("checks").into_iter().filter(|check| check["ServiceName"] == service);
    its.map(|check| [check["CheckID"].clone(), check["Status"].clone()]).collect()
}

fn services(consul: &Consul, name: &str) -> Vec<Value> {
    consul.all("services").into_iter().filter(|service| service["Service"] == name).collect()
}

/// What `checks` gives when Consul has a passing one for each of `count` check actors.
fn one_for_each_actor(agent: &Agent, count: usize) -> Vec<[Value; 2]> {
    let ids = until("each check has an actor", || Some(check_actors(agent)).filter(|ids| ids.len() == count));
    ids.iter().map(|id| [json!(format!("_nomad-check-{}", id.trim_matches('"'))), json!("passing")]).collect()
}

#[test]
fn an_interpolated_script_check_is_not_doubled_in_consul_by_an_update_or_a_restart() {
    let Some(consul) = Consul::start() else { return };
    let mut agent = ready(&consul);
    agent.submit(&with_consul(scripted_job(&agent, 1, "first")));
    let (alloc, wanted) = (agent.allocs("scripted", "running", 1).remove(0), one_for_each_actor(&agent, 1));
    until_equal(|| checks(&consul, "scripted"), wanted.clone());

    agent.submit(&with_consul(scripted_job(&agent, 1, "second")));
    until_equal(|| services(&consul, "scripted")[0]["Tags"].clone(), json!(["second"]));
    crash_task(&agent, &agent.path("pids"));
    until_equal(|| checks(&consul, "scripted"), wanted.clone());
    for how in [Signal::SIGTERM, Signal::SIGKILL] {
        agent.stop(how);
        assert_eq!(checks(&consul, "scripted").len(), 1, "a task that runs on stays listed");
        agent.start();
        assert_one_checker(|| script_runs(&agent, &alloc));
        assert_eq!(checks(&consul, "scripted"), wanted);
    }
}

#[test]
fn an_interpolated_script_check_is_in_consul_for_every_allocation_of_a_growing_job() {
    let Some(consul) = Consul::start() else { return };
    let agent = ready(&consul);
    for count in 1..=3 {
        agent.submit(&with_consul(scripted_job(&agent, count, "same")));
        let allocs = agent.allocs("scripted", "running", count);
        until_equal(|| checks(&consul, "scripted"), one_for_each_actor(&agent, count));
        assert!(allocs.iter().all(|alloc| script_runs(&agent, alloc) > 0));
    }
}

#[test]
fn an_interpolated_script_check_is_in_consul_once_for_each_container_as_a_job_grows_and_changes() {
    let Some((image, consul)) = Image::import().zip(Consul::start()) else { return };
    let mut agent = consul.agent("agent", Role::Both);
    agent.configure("10-docker", &with_docker(""));
    agent.start();
    for (count, word) in [(1, "old"), (2, "old"), (3, "old"), (3, "new")] {
        let args = json!(["-c", format!("cat /.dockerenv && echo {word} $0"), "${NOMAD_PORT_http}"]);
        let service = format!(
            "kill_signal = \"SIGKILL\"\n service {{\n name = \"boxed\"\n port = \"http\"\n check {{\n type = \"script\"\n\
             command = \"/bin/sh\"\n args = {args}\n interval = \"1s\"\n timeout = \"10s\"\n }}\n}}"
        );
        let task = image.task("main", "sleep 600", "network_mode = \"none\"", &service);
        agent.submit(&format!(
            "job \"boxed\" {{\n update {{\n min_healthy_time = \"10ms\"\n }}\n group \"g\" {{\n count = {count}\n\
             network {{\n port \"http\" {{}}\n }}\n {task} }}\n}}"
        ));
        let wanted = one_for_each_actor(&agent, count);
        until("each script has said its own port", || {
            let (all, services) = (consul.all("checks"), services(&consul, "boxed"));
            let has_said = |service: &Value| {
                let words = format!("{word} {}\n", service["Port"]);
                all.iter().any(|check| check["ServiceID"] == service["ID"] && check["Output"] == words)
            };
            (services.len() == count && services.iter().all(has_said)).then_some(())
        });
        until_equal(|| checks(&consul, "boxed"), wanted);
    }
}

#[test]
fn an_empty_consul_is_refilled_and_a_stop_removes_only_our_entries() {
    let Some(mut consul) = Consul::start() else { return };
    let agent = ready(&consul);
    let more = "weights {\n passing = 5\n }\n tagged_addresses {\n wan = \"192.0.2.1:81\"\n }\n tags =";
    agent.submit(&with_consul(scripted_job(&agent, 1, "a")).replace("tags =", more));
    let wanted = one_for_each_actor(&agent, 1);
    consul.restart();
    until_equal(|| checks(&consul, "scripted"), wanted);
    let service = services(&consul, "scripted").remove(0);
    assert_eq!(service["Weights"], json!({"Passing": 5, "Warning": 1}));
    assert_eq!(service["TaggedAddresses"]["wan"], json!({"Address": "192.0.2.1", "Port": 81}));

    consul.put("/v1/agent/service/register", r#"{"ID": "_nomad-task-of-another-agent", "Name": "scripted"}"#);
    agent.delete("/v1/job/scripted");
    agent.allocs("scripted", "complete", 1);
    let left = || services(&consul, "scripted").iter().map(|it| it["ID"].clone()).collect::<Vec<_>>();
    until_equal(left, ["_nomad-task-of-another-agent"]);
}

#[test]
fn a_template_reads_keys_and_the_catalog_with_the_token_that_it_is_lent() {
    let Some(consul) = Consul::start() else { return };
    let mut agent = consul.agent("agent", Role::Both);
    agent.configure("10-lend", "client { template { use_client_consul_token = true } }");
    agent.start();
    let data =
        r#"{{ key "a b/c" }} {{ (node).Node.Node }} {{ len nodes }} {{ datacenters }} {{ (index services 0).Name }}"#;
    let template = format!("template {{\n data = {data:?}\n destination = \"local/out\"\n splay = \"0s\"\n}}");
    let script = format!("echo $(cat local/out) >> OUT/seen; {IDLE}");
    let job = Job::run(&agent, "reader", "service", &shell_task("t", &script, &template));
    job.event(&agent, "t", "kv.block(a b/c)");
    consul.put("/v1/kv/a%20b/c", "red");
    assert_eq!(job.lines("seen", 1), ["red lab 1 [dc1] consul"]);
}

#[test]
fn agents_find_their_servers_through_consul_and_leave_it_when_they_stop() {
    let Some(consul) = Consul::start() else { return };
    let mut agents = [("a", Role::Server), ("b", Role::Server), ("c", Role::Client)].map(|it| consul.agent(it.0, it.1));
    agents[..2].iter().for_each(|server| server.configure("10-cluster", "server { bootstrap_expect = 2 }"));
    agents.iter_mut().for_each(Agent::spawn);
    agents.iter_mut().for_each(Agent::await_health);
    assert_eq!(items(&agents[0].get("/v1/status/peers")).len(), 2);
    assert_eq!((services(&consul, "nomad").len(), services(&consul, "nomad-client").len()), (6, 1));

    agents[2].stop(Signal::SIGTERM);
    assert_eq!((services(&consul, "nomad").len(), services(&consul, "nomad-client").len()), (6, 0));
}
