//! Servers and clients together: jobs reach their counts, and nothing is doubled or left behind.

use std::time::Duration;

use rand::RngExt;
use rand::seq::IndexedRandom;
use tokio::time::sleep;
use troupe_drivers::End;
use troupe_integration::sim::{SECOND, Sim, for_seeds, play};
use troupe_model::JobKey;
use troupe_state::jobs::JobCommand;
use troupe_supervision::ActorInfo;

/// A service with a check on its group and one on its task. Another `version` replaces the allocations.
pub fn web(name: &str, count: usize, version: u32) -> String {
    let service = |level: &str| {
        format!(
            "service {{\n name = \"{name}-{level}\"\n provider = \"nomad\"\n port = \"http\"\n\
             check {{\n type = \"http\"\n path = \"/{level}\"\n interval = \"3s\"\n timeout = \"1s\"\n }}\n }}"
        )
    };
    let (of_group, of_task) = (service("group"), service("task"));
    format!(
        r#"job "{name}" {{
          update {{
            min_healthy_time = "1s"
          }}
          reschedule {{
            unlimited      = true
            delay          = "5s"
            delay_function = "constant"
          }}
          group "main" {{
            count = {count}
            network {{
              port "http" {{}}
            }}
            restart {{
              attempts = 2
              delay    = "50ms"
              interval = "15s"
              mode     = "fail"
            }}
            {of_group}
            task "web" {{
              driver = "raw_exec"
              config {{
                command = "web-{version}"
              }}
              {of_task}
            }}
          }}
        }}"#
    )
}

async fn cluster(sim: &mut Sim) {
    sim.add_servers(3).await;
    sim.add_clients(2);
}

/// Gives the number of the client that runs it.
async fn cluster_with_one_task(sim: &mut Sim) -> usize {
    cluster(sim).await;
    assert!(sim.submit(&web("web", 1, 0)).await);
    sim.settle().await;
    sim.workloads.iter().position(|machine| !machine.running().is_empty()).unwrap()
}

fn starts(sim: &Sim) -> usize {
    sim.workloads.iter().map(|machine| machine.starts()).sum()
}

#[test]
fn a_service_that_is_restarted_and_rescheduled_many_times_keeps_one_probe_for_each_interval() {
    for_seeds(2, async |mut sim| {
        cluster(&mut sim).await;
        assert!(sim.submit(&web("web", 1, 0)).await);
        for _ in 0..20 {
            sim.settle().await;
            sim.workloads.iter().for_each(|machine| machine.end_all(End::Signalled(9)));
        }

        assert!(sim.settle().await.allocs.len() > 3, "it was not rescheduled");
        let probes = |path| sim.workloads.iter().map(|machine| machine.probes(path)).sum::<usize>();
        let before = [probes("/group"), probes("/task")];
        sleep(SECOND * 60).await;
        for more in [probes("/group") - before[0], probes("/task") - before[1]] {
            assert!((19..=21).contains(&more), "{more} probes in a minute");
        }
    });
}

#[test]
fn no_crash_of_an_agent_or_restart_of_an_actor_touches_a_running_task() {
    for_seeds(3, async |mut sim| {
        cluster(&mut sim).await;
        assert!(sim.submit(&web("web", 4, 0)).await);
        sim.settle().await;
        for _ in 0..20 {
            disturb_an_agent(&mut sim).await;
            sleep(Duration::from_millis(sim.rng.random_range(0..2000))).await;
        }
        sim.settle().await;
        assert_eq!(starts(&sim), 4);
    });
}

#[test]
fn the_work_of_a_node_that_is_cut_off_moves_and_is_stopped_there_when_it_returns() {
    for_seeds(2, async |mut sim| {
        let host = cluster_with_one_task(&mut sim).await;

        sim.isolate(&sim.clients[host].name);
        sim.until("the other node takes over", || sim.workloads[1 - host].running().pop()).await;
        sim.network.heal();

        assert_eq!(sim.settle().await.services.len(), 2);
        assert!(sim.workloads[host].running().is_empty());
    });
}

#[test]
fn a_node_that_returns_from_a_power_cut_starts_nothing_that_has_moved() {
    for_seeds(6, async |mut sim| {
        let host = cluster_with_one_task(&mut sim).await;

        sim.clients[host].crash().await;
        sim.workloads[host].end_all(End::Lost);
        sim.until("the other node takes over", || sim.workloads[1 - host].running().pop()).await;
        // So that the task is ready to start again by the time that the servers' word comes.
        sim.network.set_delay(SECOND / 5);
        sim.start_client(host);

        sleep(SECOND * 5).await;
        sim.settle().await;
        assert_eq!(starts(&sim), 2);
    });
}

/// Kills an agent and starts it again, or restarts any one of its actors.
async fn disturb_an_agent(sim: &mut Sim) {
    let (server, client) = (sim.rng.random_range(0..3), sim.rng.random_range(0..2));
    sim.assert_safe();
    match sim.rng.random_range(0..5) {
        0 => {
            sim.crash_server(server).await;
            sim.start_server(server);
        }
        1 => {
            sim.clients[client].crash().await;
            sim.start_client(client);
        }
        other => {
            let tree = if other == 2 { sim.servers[server].tree() } else { sim.clients[client].tree() }.unwrap();
            let root = tree.inspect("/agent").unwrap();
            // Raft would count that as a failure, rightly: the batch that was under way is in doubt.
            let is_fair = |actor: &&ActorInfo| !actor.path.ends_with("/raft/journal");
            let actors: Vec<_> = root.all().into_iter().filter(is_fair).collect();
            drop(tree.restart(&actors.choose(&mut sim.rng).unwrap().path));
        }
    }
}

/// Deploys, scales, stops and purges jobs while tasks, agents and the network fail.
async fn churn(mut sim: Sim) -> Vec<Vec<u8>> {
    cluster(&mut sim).await;
    let hosts: Vec<_> = sim.hosts().map(str::to_owned).collect();
    for _ in 0..60 {
        let (name, count) = (["a", "b"][sim.rng.random_range(0..2)], sim.rng.random_range(1..5));
        let (key, version) = (JobKey::new("default", name), sim.rng.random_range(0..3));
        let host = hosts.choose(&mut sim.rng).unwrap();
        match sim.rng.random_range(0..12) {
            0..3 => _ = sim.submit(&web(name, count, version)).await,
            3 => _ = sim.write(if version == 0 { JobCommand::purge(key) } else { JobCommand::stop(key) }).await,
            4 | 5 => {
                let machine = sim.workloads[count % 2].clone();
                machine.running().choose(&mut sim.rng).into_iter().for_each(|&run| machine.end(run, End::Exited(1)));
            }
            6 => sim.isolate(host),
            7 | 8 => sim.network.heal(),
            _ => disturb_an_agent(&mut sim).await,
        }
        let longest = [20, 20, 1000, 15_000][sim.rng.random_range(0..4)];
        sleep(Duration::from_millis(sim.rng.random_range(0..longest))).await;
    }
    sim.network.heal();
    sleep(SECOND * 10).await;
    let state = sim.settle().await;
    sim.converge().await;
    troupe_state::snapshot::chunks(&state).collect()
}

#[test]
fn jobs_settle_after_any_churn() {
    for_seeds(6, async |sim| drop(churn(sim).await));
}

#[test]
fn a_seed_repeats_its_run_exactly() {
    assert!(play(3, churn) == play(3, churn));
}
