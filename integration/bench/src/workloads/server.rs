//! Servers alone.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use serde_json::json;

use crate::agent::Agent;
use crate::api::{Api, for_each, index_of, load};
use crate::jobs::{service, sized, template, with};
use crate::nodes::{Allocs, simulate};
use crate::trial::{PATIENCE, Trial, median, until};

pub fn writes(trial: &mut Trial) -> Result<()> {
    for (count, cluster) in [(1, "1 server"), (3, "3 servers")] {
        let mut servers = Agent::servers(trial, count)?;
        let (api, job) = (&servers[0].api, json!({"Job": template("job@", "true")}).to_string());
        let put = |path: &str, body: String| api.drain("PUT", path, body.as_bytes()).map(drop);
        let (jobs, time) = load(32, |number| put("/v1/jobs", job.replace('@', &number.to_string())))?;
        trial.note_rate(format!("Durable job writes, {cluster}"), jobs, time);
        let (variables, time) =
            load(32, |it| put(&format!("/v1/var/v{it}"), format!(r#"{{"Items":{{"n":"{it}"}}}}"#)))?;
        trial.note_rate(format!("Durable variable writes, {cluster}"), variables, time);
        ensure!(api.list("/v1/jobs")?.len() == jobs && api.list("/v1/vars")?.len() == variables, "writes were lost");
        servers.iter_mut().try_for_each(Agent::kill)?;
        std::fs::remove_dir_all(trial.home.join("agent0"))?;
    }
    Ok(())
}

/// Places `count` allocations as jobs of 100, of several sizes.
pub fn fill(api: &Api, name: &str, count: usize, spreads: serde_json::Value) -> Result<()> {
    let job = |number: usize| {
        sized(service(&format!("{name}{number}"), 100, "true"), 100 + number % 7 * 100, 128 << (number % 5))
    };
    for_each(count / 100, |number| api.run(&with(job(number), "/Spreads", spreads.clone())))?;
    (0..count / 100).try_for_each(|number| api.await_count(&format!("{name}{number}"), &["Starting", "Running"], 100))
}

pub fn reads(trial: &mut Trial) -> Result<()> {
    let (server, count) = (Agent::server(trial)?, 2000 * trial.times);
    let api = &server.api;
    simulate(trial, &server, count / 10, Allocs::StayPending)?;
    for_each(count, |number| api.run(&template(&format!("job{number}"), "true")))?;
    fill(api, "web", count, json!([]))?;
    // Troupe shares a reply that it has just written, unless the state has changed or, as with `caller`, the address.
    let get = |path: &str| api.drain("GET", path, b"").map(drop);

    let (cpu, (gets, _)) = trial
        .product
        .cpu_during(|| load(32, |number| get(&format!("/v1/job/job{}?caller={number}", number % count))))?;
    trial.note("CPU to get a job", cpu.as_secs_f64() * 1e6 / gets as f64, "µs");
    for noun in ["jobs", "allocations"] {
        let (lists, time) = load(4, |number| get(&format!("/v1/{noun}?caller={number}")))?;
        trial.note_rate(format!("Lists of {count} {noun}, each written afresh"), lists, time);
        let (lists, time) = load(4, |_| get(&format!("/v1/{noun}")))?;
        trial.note_rate(format!("The same list of {noun}, asked for again and again"), lists, time);
    }
    if !trial.is_secure {
        let watchers = 500 * trial.times;
        let time = median((0..5).map(|round| wake(api, watchers, round)))?;
        trial.note_time(format!("A write to the last of {watchers} blocking queries answered"), time);
    }
    Ok(())
}

fn wake(api: &Api, watchers: usize, round: usize) -> Result<Duration> {
    let index = index_of(&api.send("GET", "/v1/job/job0", b"")?)?;
    let park = |_| {
        let mut stream = TcpStream::connect(api.url.trim_start_matches("http://"))?;
        stream
            .write_all(format!("GET /v1/job/job0?index={index} HTTP/1.1\r\nHost: localhost\r\n\r\n").as_bytes())
            .map(|()| stream)
    };
    let mut parked = (0..watchers).map(park).collect::<Result<Vec<_>, _>>()?;
    std::thread::sleep(Duration::from_millis(300 + watchers as u64));
    let began = Instant::now();
    api.run(&template("job0", &format!(": {round}")))?;
    for stream in &mut parked {
        let mut start = [0; 12];
        stream.read_exact(&mut start)?;
        ensure!(start.ends_with(b"200"), "a watcher was refused");
    }
    Ok(began.elapsed())
}

/// Asks the agents that are not the leader, in a cluster of three servers.
pub fn relay(trial: &mut Trial) -> Result<()> {
    let servers = Agent::servers(trial, 3)?;
    let client = Agent::client_of(trial, &servers[0])?;
    client.api.run(&template("job", "true"))?;
    for (name, api) in [("a follower", &servers[1].api), ("a client agent", &client.api)] {
        let get = |number| api.drain("GET", &format!("/v1/job/job?caller={number}"), b"").map(drop);
        let put = |number| api.drain("PUT", &format!("/v1/var/v{number}"), br#"{"Items":{"a":"b"}}"#).map(drop);
        let (gets, time) = load(32, get)?;
        trial.note_rate(format!("Consistent reads through {name}"), gets, time);
        let (puts, time) = load(32, put)?;
        trial.note_rate(format!("Variable writes through {name}"), puts, time);
    }
    Ok(())
}

pub fn failover(trial: &mut Trial) -> Result<()> {
    let mut servers = Agent::servers(trial, 3)?;
    let outage = |round| {
        std::thread::sleep(Duration::from_millis(rand::random_range(500..1000)));
        let (job, began) = (template(&format!("job{round}"), "true"), Instant::now());
        servers[0].kill()?;
        until("a write is taken", PATIENCE, || servers[1].api.run(&job).is_ok())?;
        let outage = began.elapsed();
        servers[0].restart()?;
        Agent::settle(&mut servers).map(|()| outage)
    };
    trial.note_time("`kill -9` of the leader to the next write", median((0..5).map(outage))?);
    Ok(())
}

pub fn schedule(trial: &mut Trial) -> Result<()> {
    let (server, nodes) = (Agent::server(trial)?, 1000 * trial.times);
    simulate(trial, &server, nodes, Allocs::StayPending)?;
    let before = trial.product.memory();
    let by_rack = json!([{"Attribute": "${meta.rack}", "Weight": 100}]);
    for (name, count, spreads) in [("spread", 2 * nodes, by_rack), ("packed", 18 * nodes, json!([]))] {
        let began = Instant::now();
        fill(&server.api, name, count, spreads)?;
        trial.note_rate(format!("Placements on {nodes} nodes, {name}"), count, began.elapsed());
    }
    trial.note(
        "Server memory for each allocation",
        (trial.product.memory() - before) * 1024.0 / (20 * nodes) as f64,
        "kB",
    );
    Ok(())
}
