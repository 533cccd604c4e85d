//! One machine, with real tasks.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use serde_json::json;

use crate::agent::Agent;
use crate::api::for_each;
use crate::jobs::{service, template, with};
use crate::meter::Doorbell;
use crate::trial::{PATIENCE, Trial, median, until};

pub const STAY: &str = "exec sleep 86400";
const SECOND: u64 = 1_000_000_000;

pub fn start(trial: &mut Trial) -> Result<()> {
    let (mut agent, bell) = (Agent::node(trial)?, Doorbell::new()?);
    trial.note_time("Agent start to ready", median((0..3).map(|_| agent.restart()))?);
    agent.api.run(&with(service("once", 1, &bell.script("true")?), "/Type", "batch".into()))?;
    bell.hear(1)?;
    agent.api.await_count("once", &["Complete"], 1)?;
    std::thread::sleep(Duration::from_secs(1));
    trial.note("Idle CPU", trial.product.cpu_at_rest(), "ms/s");
    trial.note("Idle memory", trial.product.memory(), "MB");

    let jobs = 2000 * trial.times;
    for_each(jobs, |number| agent.api.run(&template(&format!("job{number}"), "true")))?;
    trial.note_time(format!("Agent start to ready, {jobs} jobs stored"), median((0..3).map(|_| agent.restart()))?);
    ensure!(agent.api.list("/v1/jobs?prefix=job")?.len() == jobs, "jobs were lost");
    Ok(())
}

pub fn launch(trial: &mut Trial) -> Result<()> {
    let (agent, bell) = (Agent::node(trial)?, Doorbell::new()?);
    let sample = |number| {
        // So that the samples meet a product's timers in every phase.
        std::thread::sleep(Duration::from_millis(rand::random_range(100..1100)));
        let began = Instant::now();
        agent.api.run(&service(&format!("job{number}"), 1, &bell.script(STAY)?))?;
        bell.hear(1).map(|()| began.elapsed())
    };
    trial.note_time("Submit to process running", median((0..11).map(sample))?);

    let cli = trial.cli(&agent.api);
    trial.time_median("`job status`", 15, |_| {
        ensure!(cli("job status job10")?.contains("running"), "the job does not run");
        Ok(())
    })
}

pub fn density(trial: &mut Trial) -> Result<()> {
    let (Agent { api, .. }, bell, count) = (Agent::node(trial)?, Doorbell::new()?, 100 * trial.times);
    // The first task brings in code that all share.
    api.run(&service("first", 1, &bell.script(STAY)?))?;
    bell.hear(1)?;
    let before = trial.product.memory();
    trial.time(format!("{count} tasks all running"), || {
        api.run(&service("many", count, &bell.script(STAY)?))?;
        bell.hear(count)
    })?;
    api.await_count("many", &["Running"], count)?;
    trial.note("CPU while they sleep", trial.product.cpu_at_rest(), "ms/s");
    trial.note("Memory for each task", (trial.product.memory() - before) / count as f64, "MB");
    trial.time("Stopping them all", || {
        api.drain("DELETE", "/v1/job/many", b"")?;
        api.await_count("many", &["Complete"], count)
    })
}

pub fn batch(trial: &mut Trial) -> Result<()> {
    let (Agent { api, .. }, bell, count) = (Agent::node(trial)?, Doorbell::new()?, 150 * trial.times);
    api.run(&template("work", &bell.script("true")?))?;
    let began = Instant::now();
    for_each(count, |_| api.put("/v1/job/work/dispatch", &json!({})).map(drop))?;
    bell.hear(count)?;
    api.watch("/v1/job/work/summary", |summary| summary["Children"]["Dead"] == count)?;
    trial.note_rate("Batch tasks, dispatch to complete", count, began.elapsed());
    Ok(())
}

static PROBES: AtomicUsize = AtomicUsize::new(0);

#[expect(clippy::disallowed_methods, reason = "the threads end with the trial")]
fn answer_probes(listener: TcpListener) {
    let answer = |stream: std::net::TcpStream| {
        for _ in BufReader::new(&stream).lines().map_while(Result::ok).filter(String::is_empty) {
            PROBES.fetch_add(1, Relaxed);
            _ = (&stream).write_all(b"HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n");
        }
    };
    std::thread::spawn(move || {
        listener.incoming().flatten().for_each(|it| drop(std::thread::spawn(move || answer(it))))
    });
}

pub fn checks(trial: &mut Trial) -> Result<()> {
    let (Agent { api, .. }, jobs) = (Agent::node(trial)?, 10 * trial.times);
    for number in 0..jobs {
        let (listener, name) = (TcpListener::bind("127.0.0.1:0")?, format!("job{number}"));
        let network = json!([{"ReservedPorts": [{"Label": "http", "Value": listener.local_addr()?.port()}]}]);
        answer_probes(listener);
        let check =
            |it| json!({"Name": format!("c{it}"), "Type": "http", "Path": "/", "Interval": SECOND, "Timeout": SECOND});
        let services = json!([{"Name": name, "Provider": "nomad", "PortLabel": "http", "Checks": (0..100).map(check).collect::<Vec<_>>()}]);
        api.run(&with(
            with(service(&name, 1, STAY), "/TaskGroups/0/Networks", network),
            "/TaskGroups/0/Services",
            services,
        ))?;
        api.await_count(&name, &["Running"], 1)?;
    }
    let rounds = |count| {
        let before = PROBES.load(Relaxed);
        until("the checks run", PATIENCE, || PROBES.load(Relaxed) >= before + count * jobs * 100)?;
        Ok(PROBES.load(Relaxed) - before)
    };
    rounds(3)?;
    let (cpu, probes) = trial.product.cpu_during(|| rounds(6))?;
    trial.note(
        format!("CPU for one HTTP probe, of {} checks", jobs * 100),
        cpu.as_secs_f64() * 1e6 / probes as f64,
        "µs",
    );
    Ok(())
}

pub fn logs(trial: &mut Trial) -> Result<()> {
    let (Agent { api, .. }, bell, megabytes) = (Agent::node(trial)?, Doorbell::new()?, 200 * trial.times);
    let (gate, bytes) = (trial.home.join("gate"), megabytes as u64 * 1_000_000);
    let flood = format!("yes {} | head -c {bytes}; {}", "words ".repeat(20), bell.script(STAY)?);
    let job = service("noisy", 1, &format!("until [ -e {} ]; do sleep 0.01; done; {flood}", gate.display()));
    let job =
        with(job, "/TaskGroups/0/Tasks/0/LogConfig", json!({"MaxFiles": megabytes / 10 + 2, "MaxFileSizeMB": 10}));
    api.run(&with(job, "/TaskGroups/0/EphemeralDisk/SizeMB", (megabytes + 100).into()))?;
    api.await_count("noisy", &["Running"], 1)?;
    let (cpu, ()) = trial.product.cpu_during(|| {
        std::fs::write(gate, "")?;
        bell.hear(1)
    })?;
    trial.note_time(format!("CPU to log {megabytes} MB"), cpu);

    let alloc = api.get("/v1/job/noisy/allocations")?[0]["ID"].as_str().context("no allocation")?.to_owned();
    let cli = trial.cli(&api);
    trial.time("`alloc logs` of it all", || {
        ensure!(cli(&format!("alloc logs {alloc}"))?.len() as u64 == bytes, "output was lost");
        Ok(())
    })?;
    trial.time("Following that log from its start", || {
        let path = format!("/v1/client/fs/logs/{alloc}?task=task&type=stdout&follow=true&plain=true");
        let mut log =
            BufReader::with_capacity(64 << 10, api.send("GET", &path, b"")?.into_body().into_reader().take(bytes));
        ensure!(std::io::copy(&mut log, &mut std::io::sink())? == bytes, "output was lost");
        Ok(())
    })
}

pub fn rollout(trial: &mut Trial) -> Result<()> {
    let (Agent { api, .. }, waves) = (Agent::node(trial)?, 4);
    let deploy = |version: u32| {
        let update = json!({"MaxParallel": 3 * trial.times, "MinHealthyTime": SECOND, "HealthCheck": "task_states"});
        let (job, began) = (service("web", 3 * trial.times * waves, &format!(": {version}; {STAY}")), Instant::now());
        api.run(&with(job, "/Update", update))?;
        let is_done = |it: &serde_json::Value| it["JobVersion"] == version && it["Status"] == "successful";
        api.watch("/v1/job/web/deployment", is_done).map(|_| began.elapsed())
    };
    deploy(0)?;
    let extra = deploy(1)?.checked_sub(Duration::from_secs(waves as u64)).context("it did not wait for health")?;
    trial.note_time("Rolling update, time over the 4 s that it must take", extra);
    Ok(())
}
