//! Random histories, each from a seed, checked after every entry of the log.

use std::collections::{BTreeMap, BTreeSet};

use rand::RngExt;
use rand::seq::{IndexedRandom, IteratorRandom};
use troupe_model::job::Job;
use troupe_model::{Capacity, ClientStatus, Drain, Duration, NodeStatus};
use troupe_state::allocs::AllocCommand;
use troupe_state::deployments::{DeploymentAction, DeploymentCommand};
use troupe_state::jobs::JobCommand;
use troupe_state::nodes::NodeCommand;
use troupe_state::{Command, State, Subject};

use super::lab::*;

const NODES: [&str; 5] = ["a rack=1", "b rack=1 size=500", "c rack=2", "d rack=2 size=2000", "e rack=3"];
/// Each job's name says what it asks for, in every version.
const JOBS: [(&str, &str, &str); 6] = [
    ("plain", "priority = 20", r#"network { port "p" {} }"#),
    ("apart", "priority = 50", "constraint { distinct_hosts = true }"),
    (
        "racked",
        "priority = 80",
        r#"constraint { attribute = "${meta.rack}"; value = "2" }; network { port "p" { static = 80 } }"#,
    ),
    ("patient", "", r#"disconnect { lost_after = "5m" }; spread { attribute = "${meta.rack}" }"#),
    ("batch", r#"type = "batch""#, ""),
    ("system", r#"type = "system""#, ""),
];

fn random_job(lab: &mut Lab) -> Job {
    let rng = &mut lab.rng;
    let (name, in_job, in_group) = *JOBS.choose(rng).unwrap();
    let count = if name == "system" { 1 } else { rng.random_range(0..6) };
    let updates =
        ["max_parallel = 0", "max_parallel = 2", "canary = 1", "canary = 2; auto_promote = true", "auto_revert = true"];
    let update = if name == "batch" { String::new() } else { format!("update {{ {} }}", updates.choose(rng).unwrap()) };
    let resources = ["memory = 100", "memory = 400", "cores = 1; memory = 50"].choose(rng).unwrap();
    let version = ["1", "2", "bad"].choose(rng).unwrap();
    sized_job(name, in_job, &format!("count = {count}; {in_group}; {update}"), version, resources)
}

fn random_event(lab: &mut Lab) -> Option<Command> {
    let description = *NODES.choose(&mut lab.rng)?;
    let (name, traits) = description.split_once(' ')?;
    let job = JOBS.choose(&mut lab.rng)?.0;
    let is_heard = |node| lab.state.nodes.get(&node).is_some_and(|node| node.status == NodeStatus::Ready);
    let unfinished =
        lab.state.allocs.iter().filter(|alloc| !alloc.client_status.has_ended() && is_heard(alloc.node_id));
    let alloc = unfinished.choose(&mut lab.rng).cloned();
    let (id, meta) = (node_id(name), BTreeMap::new());
    Some(match lab.rng.random_range(0..30) {
        0..5 => register(random_job(lab)),
        5 => stop(job),
        6 => Command::Job(JobCommand::purge(key(job))),
        7 => Command::Node(NodeCommand::Silent(vec![id])),
        8..11 => Command::Node(NodeCommand::Register { info: node(name, traits).into(), secret: Default::default() }),
        11 => Command::Node(NodeCommand::Drain {
            node: id,
            drain: Drain { deadline: Duration::minutes(3), ..Drain::default() },
            meta,
        }),
        12..14 => Command::Node(NodeCommand::CancelDrain { node: id, mark_eligible: true, meta }),
        14 => Command::Node(NodeCommand::Purge(id)),
        15 => Command::Alloc(AllocCommand::Stop { alloc: alloc?.id, no_shutdown_delay: false }),
        16..18 => report(&*alloc?, ClientStatus::Failed, None, lab.now),
        18..20 => {
            let actions = [DeploymentAction::Pause, DeploymentAction::Resume, DeploymentAction::Promote(Vec::new())];
            let deployment = lab.state.latest_deployment(&key(job))?.id;
            Command::Deployment(DeploymentCommand { deployment, action: actions.choose(&mut lab.rng)?.clone() })
        }
        _ => match alloc? {
            alloc if alloc.is_live() => report(&alloc, ClientStatus::Running, Some(version(&alloc) != "bad"), lab.now),
            alloc => report(&alloc, ClientStatus::Complete, None, lab.now),
        },
    })
}

fn assert_sound(state: &State, seed: u64) {
    for node in state.nodes.iter() {
        let live: Vec<_> = state.allocs.about(Subject::Node(node.id())).filter(|alloc| alloc.is_live()).collect();
        let used = live.iter().fold(Capacity::default(), |sum, alloc| sum + alloc.size());
        assert_eq!(used.exceeds(node.info.for_tasks()), None, "seed {seed}");
        assert_eq!(state.loads.get(&node.id()).map(|row| row.load.used).unwrap_or_default(), used, "seed {seed}");

        let ports = live.iter().flat_map(|alloc| &alloc.ports).map(|port| ("port", port.value));
        let cores = live.iter().flat_map(|alloc| &alloc.grant.cores).map(|&core| ("core", core));
        let alone =
            live.iter().map(|alloc| (alloc.job.id.as_str(), 0)).filter(|(job, _)| ["apart", "system"].contains(job));
        let claims: Vec<_> = ports.chain(cores).chain(alone).collect();
        assert_eq!(claims.len(), claims.iter().collect::<BTreeSet<_>>().len(), "seed {seed}: {claims:?}");
        assert!(node.info.meta["rack"] == "2" || live.iter().all(|alloc| alloc.job.id != "racked"), "seed {seed}");
    }
}

/// Plans are applied late, after other things have happened, as they are when the log is busy.
#[test]
fn whatever_happens_no_node_is_oversubscribed_constraints_hold_and_planning_comes_to_rest() {
    for seed in 0..60 {
        let mut lab = Lab::seeded(seed, &NODES.join(","));
        lab.configure(|config| config.preemption.service = seed % 2 == 0);
        for _ in 0..120 {
            let duty = lab.next_duty();
            let event = lab.rng.random_bool(0.6).then(|| random_event(&mut lab)).flatten();
            for command in event.into_iter().chain(duty) {
                _ = lab.apply(command);
                assert_sound(&lab.state, seed);
            }
            lab.now = lab.now + Duration::seconds(lab.rng.random_range(0..20));
        }
        lab.settle();

        // A new leader that looks at every job finds nothing to do. A system job's failures would be tried again.
        lab.scheduler = Default::default();
        let allocs = lab.state.allocs.index();
        for (name, ..) in JOBS.iter().filter(|job| job.0 != "system") {
            _ = lab.apply(Command::Job(JobCommand::Evaluate(key(name))));
        }
        lab.settle();
        assert_eq!(lab.state.allocs.index(), allocs, "seed {seed}");
    }
}

#[test]
fn an_update_never_takes_down_more_than_allowed_and_finishes() {
    for seed in 0..60 {
        let mut lab = Lab::seeded(seed, "a size=9000,b size=9000,c size=9000,d size=9000");
        let (parallel, canaries) = (lab.rng.random_range(1..4), lab.rng.random_range(0..3));
        let (kind, count, total) = match lab.rng.random_range(0..9) {
            0..2 => ("system", 1, 4),
            count => ("service", count, count),
        };
        let update = format!("max_parallel = {parallel}; canary = {canaries}; auto_promote = {}", canaries > 0);
        let web = |version| {
            job("web", &format!(r#"type = "{kind}"; update {{ {update} }}"#), &format!("count = {count}"), version)
        };
        lab.establish(web("1"));
        lab.run(web("2"));
        while let Some(alloc) = lab.live("web").into_iter().filter(|alloc| alloc.health.is_none()).choose(&mut lab.rng)
        {
            let healthy = lab.live("web").iter().filter(|alloc| alloc.is_healthy()).count();
            assert!(healthy + parallel >= total, "seed {seed}");
            lab.evaluate("web");
            lab.report(&alloc, ClientStatus::Running, Some(true));
        }
        assert_eq!(lab.versions("web"), vec!["2"; total].join(" "), "seed {seed}");
        assert_eq!(lab.deployments("web"), "0:successful 1:successful", "seed {seed}");
    }
}
