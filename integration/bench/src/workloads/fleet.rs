//! What operators do to a large cluster.

use anyhow::{Context, Result};
use serde_json::{Value, json};

use super::server::fill;
use crate::agent::Agent;
use crate::api::{Api, bytes_of, for_each};
use crate::jobs::{service, sized, with};
use crate::nodes::{Allocs, simulate};
use crate::trial::Trial;

/// Nomad's stand-in nodes run nothing, so it has less to do, and is left out of what needs their answers.
pub fn fleet(trial: &mut Trial) -> Result<()> {
    let (mut server, nodes) = (Agent::server(trial)?, 1000 * trial.times);
    let (api, status) = (&server.api.clone(), if trial.product.is_nomad { "Starting" } else { "Running" });
    let run = |job: &Value, count| {
        api.run(job)?;
        api.await_count(job["ID"].as_str().context("no ID")?, &[status], count)
    };
    let await_web = || (0..nodes / 5).try_for_each(|number| api.await_count(&format!("web{number}"), &[status], 100));
    simulate(trial, &server, nodes, Allocs::Run)?;
    fill(api, "web", 20 * nodes, json!([]))?;
    await_web()?;
    trial.product.await_rest()?;
    let snapshot = trial.time("Saving a snapshot", || bytes_of(api.send("GET", "/v1/operator/snapshot", b"")?))?;

    let (wide, plan) = (service("wide", nodes, "true"), "/v1/job/wide/plan");
    trial.time("Planning a job with a count of one for each node", || {
        api.put(plan, &json!({"Job": wide, "Diff": true}))
    })?;
    trial.time("Running that job", || run(&wide, nodes))?;
    trial.product.await_rest()?;
    look_around(trial, api)?;
    trial.time("A system job", || run(&everywhere("light", 1), nodes))?;
    if !trial.product.is_nomad {
        let busy = busy_nodes(api, 100)?;
        trial.time("Draining 100 busy nodes at once", || drain(api, &busy).and_then(|()| await_web()))?;
        trial.time("A system job that must preempt on every busy node", || {
            run(&everywhere("heavy", 4000), nodes - busy.len())
        })?;
    }

    trial.product.await_rest()?;
    trial.note_time("A server's restart", server.restart()?);
    trial.product.await_rest()?;
    trial.time("Restoring the snapshot", || api.drain("PUT", "/v1/operator/snapshot", &snapshot))?;
    api.await_count("web0", &[status], 100)
}

fn look_around(trial: &mut Trial, api: &Api) -> Result<()> {
    let both = [
        ("Listing every allocation", "/v1/allocations?task_states=false"),
        ("A page of 100 of them", "/v1/allocations?task_states=false&per_page=100"),
        ("Those that a filter picks", "/v1/allocations?filter=JobID==%22web7%22"),
    ];
    let ours = [
        ("The UI's map of the nodes", "/v1/nodes/usage"),
        ("The supervision tree, with an actor for each node", "/v1/agent/supervisors"),
    ];
    let is_ours = !trial.product.is_nomad;
    for (name, path) in both.into_iter().chain(ours.into_iter().filter(|_| is_ours)) {
        // Each has an address of its own, so that none is answered from the one before.
        let joint = if path.contains('?') { '&' } else { '?' };
        trial.time_median(name, 5, |number| api.drain("GET", &format!("{path}{joint}caller={number}"), b""))?;
    }
    let cli = trial.cli(api);
    for command in
        ["node status", "job status", "job status wide"].into_iter().chain(is_ours.then_some("supervisor tree"))
    {
        trial.time_median(format!("`{command}`"), 3, |_| cli(command))?;
    }
    Ok(())
}

/// A system job, which by default makes room for itself.
fn everywhere(name: &str, cpu: usize) -> Value {
    with(with(sized(service(name, 1, "true"), cpu, 32), "/Type", "system".into()), "/Priority", 90.into())
}

/// The addresses of nodes that run more than a system job.
fn busy_nodes(api: &Api, most: usize) -> Result<Vec<String>> {
    let busy = api.list("/v1/nodes/usage")?.into_iter().filter(|node| node["Allocs"].as_u64() > Some(1)).take(most);
    Ok(busy.filter_map(|node| Some(format!("/v1/node/{}", node["ID"].as_str()?))).collect())
}

fn drain(api: &Api, nodes: &[String]) -> Result<()> {
    let order = json!({"DrainSpec": {"Deadline": -1}});
    for_each(nodes.len(), |number| api.put(&format!("{}/drain", nodes[number]), &order).map(drop))?;
    nodes.iter().try_for_each(|node| api.watch(node, |node| node["Drain"] == false).map(drop))
}
