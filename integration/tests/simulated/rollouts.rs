//! Deployments and drains keep their limits, and finish, while leaders die under them.

use std::time::Duration;

use rand::RngExt;
use tokio::time::sleep;
use troupe_integration::sim::{Sim, for_seeds};
use troupe_model::{Drain, DrainStatus};
use troupe_state::nodes::NodeCommand;
use troupe_state::{Command, State};

use crate::jobs::web;

async fn four_instances(sim: &mut Sim) {
    sim.add_servers(3).await;
    sim.add_clients(3);
    assert!(sim.submit(&web("web", 4, 0)).await);
    sim.settle().await;
}

/// Kills leaders until `is_done`, and all the while counts the processes.
async fn one_down_at_most_until(sim: &mut Sim, is_done: impl Fn(&State) -> bool) {
    for _ in 0..100 {
        for _ in 0..sim.rng.random_range(1..150) {
            sleep(Duration::from_millis(10)).await;
            assert!(sim.workloads.iter().map(|machine| machine.running().len()).sum::<usize>() >= 3);
        }
        if is_done(&*sim.state().await) {
            return;
        }
        let leader = sim.leader().await;
        sim.crash_server(leader).await;
        sim.start_server(leader);
    }
    panic!("it never finished");
}

#[test]
fn a_deployment_carries_on_under_new_leaders() {
    for_seeds(3, async |mut sim| {
        four_instances(&mut sim).await;
        assert!(sim.submit(&web("web", 4, 1)).await);
        one_down_at_most_until(&mut sim, |state| state.job_versions.iter().all(|version| version.stable)).await;
        let state = sim.settle().await;
        assert_eq!((state.deployments.len(), state.allocs.len()), (2, 8));
    });
}

#[test]
fn drains_carry_on_under_new_leaders() {
    for_seeds(3, async |mut sim| {
        four_instances(&mut sim).await;
        let state = sim.state().await;
        let mut nodes: Vec<_> = state.nodes.iter().map(|node| node.id()).collect();
        nodes.sort_by_key(|&node| state.unfinished_on(node).count());
        for &node in &nodes[1..] {
            let drain = NodeCommand::Drain { node, drain: Drain::default(), meta: Default::default() };
            sim.server(sim.leader().await).write(Command::Node(drain)).await.unwrap();
        }
        one_down_at_most_until(&mut sim, |state| state.draining_nodes().next().is_none()).await;
        let state = sim.settle().await;
        let drains = state.nodes.iter().filter_map(|node| Some(node.last_drain.as_ref()?.status));
        assert_eq!(drains.collect::<Vec<_>>(), [DrainStatus::Complete; 2]);
        assert_eq!(state.unfinished_on(nodes[0]).count(), 4);
    });
}
